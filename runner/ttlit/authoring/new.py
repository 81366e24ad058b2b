"""From a dump or a crash reproducer to the text of a test."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.authoring import dumps, functions
from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.base.targets import DEFAULT_TARGET, Target
from ttlit.capture.code import escape_strings
from ttlit.compiler import diagnostics, stages
from ttlit.compiler.model import Request, Signature, Unparsable
from ttlit.compiler.signature import kernels, the_kernel
from ttlit.header import comments, keywords
from ttlit.header.model import TestFile
from ttlit.header.parse import read_text
from ttlit.header.variants import module_target
from ttlit.ir import scanner
from ttlit.ir.model import Module
from ttlit.ir.respell import Respelled
from ttlit.running.host import Host
from ttlit.running.options import Options

_HEADER = re.compile(rf"^[ \t]*//\s*(RUN:.*\bttlit\b|({'|'.join(keywords.KEYWORDS)}):)", re.M)


@dataclass(frozen=True)
class NewTest:
    name: str
    content: bytes
    stage: str
    drops_text: bool
    remarks: tuple[str, ...]  # on what it does not check
    is_numeric: bool


@dataclass(frozen=True)
class LeftOut:
    name: str
    problem: Problem


def new_tests(path: Path, target: Target | None, host: Host) -> Iterator[NewTest | LeftOut]:
    """One for each function that no other calls. A log gives only the module that it shows first."""
    text = read_text(path)
    if header := _HEADER.search(text):
        message = "the file already has a header; edit it, or remove its directives to start again"
        raise BadTest(message, scanner.line_at(text, header.start()))
    if not re.search(r"tt\.func", text):
        raise BadTest(
            "there is no `tt.func` here; give Triton's IR, or all that it printed when it crashed", 1
        )
    host.compiler.service.start()
    whole = dumps.Dump(text)
    if dumps.has_pipeline(text) or "IR Dump " in text:
        whole = dumps.extract(text) or whole
    pieces = functions.pieces(whole.ir)
    if len(pieces) > 1 and not (whole.pipeline and len(kernels(scanner.without_comments(whole.ir))) == 1):
        for piece in pieces:
            try:
                yield new_test(piece, path, target, host)
            except Problem as problem:
                problem.line = problem.line or piece.line
                yield LeftOut(piece.name, problem)
        return
    # The text as it stands comes first, so that a bare dump keeps its bytes.
    candidates = [whole] if kernels(whole.ir) or not pieces else []
    if whole.ir == text and (extracted := dumps.extract(text)) and kernels(extracted.ir):
        candidates.append(extracted)
    candidates += [replace(whole, ir=piece.ir) for piece in pieces]
    yield _test_of(*_first_parsable(candidates, host), path, target, host, text)


def new_test(piece: functions.Piece, path: Path, target: Target | None, host: Host) -> NewTest:
    try:
        found = _first_parsable([dumps.Dump(piece.ir)], host)
    except Unparsable as refusal:
        if piece.is_refused:
            raise BadTest(
                "it is there to be refused; a test of that has EXPECT-ERROR", refusal.line
            ) from None
        raise
    return _test_of(*found, path, target, host)


def _first_parsable(candidates: list[dumps.Dump], host: Host) -> tuple[dumps.Dump, str]:
    """Also gives the IR in the syntax of the Triton in use."""
    for dump in candidates:
        code = scanner.bare(scanner.without_comments(dump.ir))
        translated = host.compiler.translate(code)
        if isinstance(translated, Respelled):
            return dump, translated.text
    # A compile words the parser's complaint, and finds its line.
    host.compiler.compile(Request(code, "ttir", DEFAULT_TARGET), Options.timeout)
    raise BadTest(f"Triton {host.triton.version} cannot parse the IR; try --triton with its release", 1)


def _read(parsable: str, host: Host) -> tuple[Module, Signature]:
    printed = host.compiler.reprint(parsable)
    module = host.compiler.read_module(parsable, respell=False)
    if not printed or not module:
        raise CannotJudge("Triton stopped while it read the IR", 1)
    return module, the_kernel(scanner.without_locations(printed), parsable)


def _test_of(
    dump: dumps.Dump, parsable: str, path: Path, chosen: Target | None, host: Host, text: str = ""
) -> NewTest:
    """`text` is the whole file's, if the test is to take its place."""
    from ttlit.authoring import arguments, expecting, wrapping  # torch, which loads while the compiler starts

    stage = dump.stage(path.suffix)
    target = _target(dump, path, chosen, host)
    module, signature = _read(parsable, host)
    wrapped, is_log = wrapping.Wrapped(dump.ir, {}, ()), bool(dump.pipeline or dump.complaint)
    drops_values = not is_log and wrapping.writes_nothing(module) and wrapping.unused_values(module.kernel)
    if drops_values or not wrapping.is_kernel(module.kernel):
        wrapped = wrapping.wrap(parsable, module)
        if error := host.compiler.parse_error(wrapped.ir):
            first = diagnostics.read(error).first_error
            reason = first.text[:200] if first else "it aborts"
            raise BadTest(f"Triton refuses the kernel that would be made of it: {reason}", signature.line)
        module, signature = _read(wrapped.ir, host)
    ir = wrapped.ir if stage == "ttir" or is_log else _with_module_attributes(wrapped.ir, target)

    guessing = functools.partial(arguments.made_up_arguments, signature, module, ir, wrapped.buffers)
    expected = expecting.expected(guessing, module, target, host)
    remarks = [f"nothing checks {result}" for result in wrapped.unchecked]
    remarks += [f"no numbers are expected yet, because {expected.gap}"] if expected.gap else []
    lines = _prose(dump, is_wrapped=wrapped.ir != dump.ir)
    lines += ["", "RUN: ttlit run %s", *_compile_lines(dump, stage, path, target), "GRID: 1", *expected.lines]
    heading = "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"

    keeps_text = ir == text and escape_strings(text) == text and not _reads_as_directives(text)
    if keeps_text:
        data = path.read_bytes()
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        heading = heading.replace("\n", "\r\n") if b"\r\n" in data else heading
        content = mark + heading.encode() + data.removeprefix(mark)
    else:
        content = (heading + escape_strings(stages.clean(stage, ir))).encode()
    return NewTest(signature.name, content, stage, not keeps_text, tuple(remarks), not expected.gap)


def _with_module_attributes(ir: str, target: Target) -> str:
    """Those that a test for one pass can leave out, but a whole compile needs."""
    needed = {"ttg.target": f'"{target.module_attribute}"', "ttg.num-ctas": "1 : i32"}
    code = scanner.without_comments(ir)
    missing = [
        f'"{key}" = {value}, ' for key, value in needed.items() if not scanner.module_attribute(code, key)
    ]
    return re.sub(
        r"^[ \t]*module\b[^{]*attributes\s*\{", lambda m: m[0] + "".join(missing), ir, count=1, flags=re.M
    )


def _reads_as_directives(text: str) -> bool:
    """Whether the IR's own comments would mean something to lit or ttlit, as those for triton-opt do."""
    try:
        return bool(comments.scan(text, Path()))
    except BadTest:
        return True


def _prose(dump: dumps.Dump, *, is_wrapped: bool) -> list[str]:
    lines = ["The grid and the arguments are guesses that fit the signature."]
    if is_wrapped:
        lines.insert(0, "A function, made into a kernel that loads its arguments and stores its results.")
    if not dump.complaint:
        return lines
    return ["Triton stopped with", *comments.quotation(dump.complaint), *lines]


def _target(dump: dumps.Dump, path: Path, chosen: Target | None, host: Host) -> Target:
    if in_module := module_target(TestFile(path, dump.ir, ())):
        if chosen not in (None, in_module[0]):
            raise BadTest(f"the module is for {in_module[0]}; drop --target, or edit it", in_module[1])
        chosen = in_module[0]
    return chosen or dump.target or host.default_target()


def _compile_lines(dump: dumps.Dump, stage: str, path: Path, target: Target) -> list[str]:
    lines = [f"TARGETS: {target}"]
    if stage == "ttir" and dump.options:
        lines.append("OPTIONS: " + ", ".join(f"{name}={value}" for name, value in dump.options.items()))
    if stage == "ttir" and dump.needs_frontend_passes(target, path.suffix):
        lines.append("FRONTEND-PASSES: on")
    return lines + [f"PASSES: {each}" for each in dump.passes_on_ttgir]
