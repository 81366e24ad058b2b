"""From a dump or a crash reproducer to the text of a test."""

from __future__ import annotations

import codecs
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ttlit.authoring import dumps
from ttlit.base.errors import BadTest, CannotJudge
from ttlit.base.targets import DEFAULT_TARGET, Target
from ttlit.capture.code import escape_strings
from ttlit.compiler import stages
from ttlit.compiler.model import Request
from ttlit.compiler.signature import the_kernel
from ttlit.header import comments, keywords
from ttlit.header.model import TestFile
from ttlit.header.parse import read_text
from ttlit.header.variants import module_target
from ttlit.ir import scanner
from ttlit.ir.respell import Respelled
from ttlit.running.host import Host
from ttlit.running.options import Options

_HEADER = re.compile(rf"^[ \t]*//\s*(RUN:.*\bttlit\b|({'|'.join(keywords.KEYWORDS)}):)", re.M)


@dataclass(frozen=True)
class NewTest:
    content: bytes
    stage: str
    drops_text: bool


def new_test(path: Path, target: Target | None, host: Host) -> NewTest:
    text = read_text(path)
    if header := _HEADER.search(text):
        message = "the file already has a header; edit it, or remove its directives to start again"
        raise BadTest(message, scanner.line_at(text, header.start()))
    if not re.search(r"tt\.func", text):
        raise BadTest(
            "there is no `tt.func` here; give Triton's IR, or all that it printed when it crashed", 1
        )
    host.compiler.service.start()
    from ttlit.authoring.arguments import argument_lines  # imports torch while the compiler starts

    dump, parsable = _find_ir(text, host)
    printed = host.compiler.reprint(parsable)
    module = host.compiler.read_module(parsable, respell=False)
    if not printed or not module:
        raise CannotJudge("Triton stopped while it read the IR", 1)
    signature = the_kernel(scanner.without_locations(printed), parsable)
    stage = dump.stage(path.suffix)
    lines = [*_prose(dump), "", "RUN: ttlit run %s", *_compile_lines(dump, stage, path, target, host)]
    lines += ["GRID: 1", *argument_lines(signature, module, dump.ir)]
    heading = "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"

    if dump.ir == text and escape_strings(text) == text and not _reads_as_directives(text):
        data = path.read_bytes()
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        heading = heading.replace("\n", "\r\n") if b"\r\n" in data else heading
        return NewTest(mark + heading.encode() + data.removeprefix(mark), stage, drops_text=False)
    code = escape_strings(stages.clean(stage, dump.ir))
    return NewTest((heading + code).encode(), stage, drops_text=True)


def _find_ir(text: str, host: Host) -> tuple[dumps.Dump, str]:
    """Also gives the IR in the syntax of the Triton in use."""
    whole = dumps.Dump(text)
    candidates: list[Callable[[], dumps.Dump]] = [lambda: dumps.extract(text) or whole]
    # Several modules in a row parse as one, but they are the same kernel after one pass and another.
    if not dumps.has_pipeline(text) and "IR Dump " not in text:
        candidates.insert(0, lambda: whole)
    for candidate in candidates:
        dump = candidate()
        code = scanner.bare(scanner.without_comments(dump.ir))
        translated = host.compiler.translate(code)
        if isinstance(translated, Respelled):
            return dump, translated.text
    # A compile words the parser's complaint, and finds its line.
    host.compiler.compile(Request(code, "ttir", DEFAULT_TARGET), Options.timeout)
    raise BadTest(f"Triton {host.triton.version} cannot parse the IR; try --triton with its release", 1)


def _reads_as_directives(text: str) -> bool:
    """Whether the IR's own comments would mean something to lit or ttlit, as those for triton-opt do."""
    try:
        return bool(comments.scan(text, Path()))
    except BadTest:
        return True


def _prose(dump: dumps.Dump) -> list[str]:
    lines = ["The grid and the arguments are guesses that fit the signature."]
    if not dump.complaint:
        return lines
    # Every line is a quotation with no colon, so that none can be read as a directive.
    quoted = re.sub(r"[^ -~]", "?", dump.complaint[:400]).replace(":", ";").replace("\\", "/")
    quoted = quoted.replace("END.", "END .")
    return ["Triton stopped with", *(f"> {line}" for line in textwrap.wrap(quoted, 100)), *lines]


def _compile_lines(dump: dumps.Dump, stage: str, path: Path, chosen: Target | None, host: Host) -> list[str]:
    if in_module := module_target(TestFile(path, dump.ir, ())):
        if chosen not in (None, in_module[0]):
            raise BadTest(f"the module is for {in_module[0]}; drop --target, or edit it", in_module[1])
        chosen = in_module[0]
    target = chosen or dump.target or host.default_target()
    lines = [f"TARGETS: {target}"]
    if stage == "ttir" and dump.options:
        lines.append("OPTIONS: " + ", ".join(f"{name}={value}" for name, value in dump.options.items()))
    if stage == "ttir" and dump.needs_frontend_passes(target, path.suffix):
        lines.append("FRONTEND-PASSES: on")
    return lines
