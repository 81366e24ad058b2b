"""Reads a test file, and reports every fault that needs no variant to be seen."""

from __future__ import annotations

import ast
import codecs
import functools
import itertools
import keyword
import os
import re
from pathlib import Path
from typing import TypeVar, cast

from ttlit.base import limits
from ttlit.base.errors import KINDS, BadTest, did_you_mean
from ttlit.base.targets import Target, parse_target
from ttlit.base.waivers import WAIVABLE, Waiver
from ttlit.header import comments, comparisons, features, keywords
from ttlit.header.calls import parse_calls
from ttlit.header.checks import parse_check
from ttlit.header.expects import parse_expect_error, parse_expects
from ttlit.header.expressions import syntax, vocabulary
from ttlit.header.model import Definition, Directive, FailsWith, Located, Param, Role, TestFile
from ttlit.header.scope import constant_text, template_lines
from ttlit.header.splits import Split
from ttlit.ir import scanner
from ttlit.ir.pipelines import parse_pipeline

SUFFIXES = (".ttir", ".ttgir", ".glir", ".mlir")
_Name = TypeVar("_Name", bound=str)
_ONCE = ("TARGETS", "GRID", "FRONTEND-PASSES")
_ROLES = ("LET", "WHEN", "INPUT", "OUTPUT", "SCRATCH")


def read_text(path: Path) -> str:
    """The file's text, with no byte-order mark and with "\\n" line ends."""
    try:
        if path.is_dir():
            raise BadTest("this is a folder; name the files in it, or run `lit` on it")
        with open(path, "rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise BadTest(f"cannot read the file: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise BadTest(f"the file is over {limits.FILE_BYTES >> 20} MiB; keep data in a file for `load`", 1)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadTest("the file is UTF-16, which lit and MLIR do not read; save it as UTF-8", 1)
    if b"\0" in data:
        raise BadTest("this is a binary file; give the IR as text", data.count(b"\n", 0, data.index(0)) + 1)
    text = data.decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_test(path: Path | str) -> TestFile:
    """Of a file that is one test."""
    return parse_test(read_text(Path(path)), Path(path))


def parse_test(text: str, path: Path, split: Split | None = None) -> TestFile:
    file = _parse(text, path, os.path.abspath(path), split.number if split else 0)
    own = (d for d in file.directives if d.keyword not in keywords.LIT_KEYWORDS)
    if split and split.number and not file.is_for_other_tools and all(d in file.classic_checks for d in own):
        raise BadTest(
            "this part of the file has no header; give it its own INPUT, OUTPUT and EXPECT, "
            "or leave it to other tools with `// UNSUPPORTED: true`",
            split.first_line,
        )
    return file


@functools.lru_cache(maxsize=8)
def _parse(text: str, path: Path, _location: str, split: int) -> TestFile:
    """Cached, because under lit a warm worker reads one file for each of its variants."""
    if path.suffix not in SUFFIXES:
        raise BadTest(
            "the file's name must end in .ttir or .ttgir, which tells Triton where to start, or in .mlir", 1
        )
    if not text.strip():
        raise BadTest("the file is empty; it needs a header and one `tt.func` kernel", 1)
    directives = comments.scan(text, path)
    prefixes = comments.filecheck_prefixes(directives, path)
    stage = scanner.stage_of(scanner.without_comments(text)) if path.suffix == ".mlir" else path.suffix[1:]

    def named(*words: str) -> list[Directive]:
        return [
            d for d in directives if d.keyword in words and not keywords.is_classic_check(d.keyword, prefixes)
        ]

    for word in _ONCE:
        if len(found := named(word)) > 1:
            raise BadTest(f"`{word}:` is already given on line {found[0].line}; keep one", found[1].line)
    for directive in named(*keywords.KEYWORDS):
        if not directive.text:
            raise BadTest(f"`{directive.keyword}:` has no value", directive.line)

    definitions = tuple(map(_definition, named(*_ROLES)))
    whens = [definition.name for definition in definitions if definition.role == "WHEN"]
    runs = tuple(Located(directive.text, directive.line) for directive in named("RUN"))
    passes = tuple(Located(directive.text, directive.line) for directive in named("PASSES"))
    for listed in (listed for listed in passes if "${" not in listed.text):
        parse_pipeline(listed.text, listed.line)
    grid = next((Located(directive.text, directive.line) for directive in named("GRID")), None)
    file = TestFile(
        path=path,
        text=text,
        directives=tuple(directives),
        stage=stage,
        split=split,
        targets=tuple(target for directive in named("TARGETS") for target in _targets(directive)),
        params=tuple(map(_param, named("PARAM"))),
        skips=tuple(Located(directive.text, directive.line) for directive in named("SKIP")),
        definitions=definitions,
        options=_options(named("OPTIONS")),
        frontend_passes=any(_frontend_passes(directive, stage) for directive in named("FRONTEND-PASSES")),
        passes=passes,
        grid=grid,
        calls=parse_calls(named("LAUNCH"), text, grid),
        expects=tuple(e for directive in named("EXPECT") for e in parse_expects(directive, definitions)),
        expect_errors=tuple(map(parse_expect_error, named("EXPECT-ERROR"))),
        fails_with=_fails_with(named("FAILS-WITH")),
        allow=frozenset(map(_allow, named("ALLOW"))),
        checks=tuple(
            parse_check(directive, whens, is_input=stage == "ttgir" and not passes)
            for directive in directives
            if keywords.is_stage_check(directive.keyword)
            and not keywords.is_classic_check(directive.keyword, prefixes)
        ),
        classic_checks=tuple(d for d in directives if keywords.is_classic_check(d.keyword, prefixes)),
        runs=runs,
        requires=features.parse(named("REQUIRES")),
        unsupported=features.parse(named("UNSUPPORTED")),
        xfails=features.parse(named("XFAIL")),
    )
    _check_names(file)
    return file


def _targets(directive: Directive) -> list[Target]:
    targets = [parse_target(word, directive.line) for word in directive.text.replace(",", " ").split()]
    if not targets or len(set(targets)) < len(targets):
        raise BadTest("name each target once, as in `TARGETS: sm_90, sm_100`", directive.line)
    return targets


def _assignment(directive: Directive, example: str) -> tuple[list[str], str]:
    found = re.fullmatch(r"\(?([^=()]*?)\)?\s*=(?!=)(.*)", directive.text)
    names = [name.strip() for name in found[1].split(",")] if found else [""]
    if not found or not all(name.isidentifier() and name.isascii() for name in names):
        raise BadTest(f"write `{directive.keyword}: {example}`", directive.line)
    for name in names:
        if name in vocabulary.RESERVED or keyword.iskeyword(name):
            raise BadTest(f"`{name}` has a meaning of its own; choose another name", directive.line)
    return names, found[2].strip()


def _definition(directive: Directive) -> Definition:
    names, text = _assignment(directive, "name = expression")
    if len(names) > 1:
        raise BadTest(f"`{directive.keyword}:` defines one name; use a line for each", directive.line)
    syntax.parse_expression(text, directive.line)
    return Definition(cast(Role, directive.keyword), names[0], text, directive.line)


def _param(directive: Directive) -> Param:
    names, text = _assignment(directive, "NAME = value, value")
    listed = syntax.parse_expression(f"[{text}\n]", directive.line)
    if not isinstance(listed, ast.List) or not listed.elts:
        raise BadTest("write `PARAM: NAME = value, value`", directive.line)
    rows = []
    for item in listed.elts:
        parts = [item] if len(names) == 1 else item.elts if isinstance(item, ast.Tuple) else []
        if len(parts) != len(names):
            raise BadTest(
                f"`{ast.unparse(item)}` does not fit `{', '.join(names)}`: "
                f"each value must be a tuple of {len(names)}, in parentheses",
                directive.line,
            )
        rows.append(tuple(constant_text(part, directive.line) for part in parts))
    if len(set(rows)) < len(rows):
        raise BadTest("a value is listed twice; keep one", directive.line)
    return Param(tuple(names), tuple(rows), directive.line)


def _options(directives: list[Directive]) -> tuple[tuple[str, Located], ...]:
    options: dict[str, Located] = {}
    for directive in directives:
        usage = BadTest("write `OPTIONS: name=value, name=value`", directive.line)
        try:
            call = syntax.parse_expression(f"options({directive.text}\n)", directive.line)
        except BadTest:
            raise usage from None
        if not isinstance(call, ast.Call) or call.args:
            raise usage
        for option in call.keywords:
            if option.arg in options:
                raise BadTest(f"the option `{option.arg}` is given twice; keep one", directive.line)
            options[str(option.arg)] = Located(ast.unparse(option.value), directive.line)
    return tuple(options.items())


def _frontend_passes(directive: Directive, stage: str) -> bool:
    if directive.text not in ("on", "off"):
        raise BadTest("write `FRONTEND-PASSES: on` or `FRONTEND-PASSES: off`", directive.line)
    if directive.text == "on" and stage != "ttir":
        raise BadTest("the front-end passes apply only to a .ttir file; remove the line", directive.line)
    return directive.text == "on"


def _kind(text: str, known: tuple[_Name, ...], directive: Directive) -> _Name:
    words = " ".join(text.strip("\"'").replace("-", " ").split())
    if words not in known:
        raise BadTest(
            f"`{directive.keyword}:` takes one of {', '.join(known)}; "
            f"not `{text}`{did_you_mean(words, known)}",
            directive.line,
        )
    return words


def _fails_with(directives: list[Directive]) -> tuple[FailsWith, ...]:
    """The last line has no condition, so that no variant is left to absorb any failure."""
    lines = []
    for directive, following in itertools.zip_longest(directives, directives[1:]):
        kind, *condition = re.split(r"\s+if\s+", directive.text, maxsplit=1)
        if following and not condition:
            raise BadTest(
                f"`FAILS-WITH:` is already given on line {directive.line}; "
                "keep one, or end that line with `if CONDITION`",
                following.line,
            )
        if condition and not following:
            raise BadTest("add a last `FAILS-WITH:` with no `if`, for the other variants", directive.line)
        lines.append(FailsWith(_kind(kind, KINDS, directive), "".join(condition) or "True", directive.line))
    return tuple(lines)


def _allow(directive: Directive) -> Waiver:
    found = re.fullmatch(r'([^"]+?)\s*"(.*\S.*)"', directive.text)
    if not found:
        raise BadTest('a waiver needs its reason: write `ALLOW: race "why it is harmless"`', directive.line)
    return _kind(found[1], WAIVABLE, directive)


def _check_names(file: TestFile) -> None:
    """Finds unknown names also where evaluation would never reach them."""
    defined: dict[str, int] = {}
    named = [(name, param.line) for param in file.params for name in param.names]
    for name, line in sorted(named + [(d.name, d.line) for d in file.definitions], key=lambda pair: pair[1]):
        if name in defined:
            raise BadTest(f"`{name}` is already defined on line {defined[name]}; choose another name", line)
        defined[name] = line
    params = {name for name, _ in named}

    def check(text: str, line: int, *, ordered: bool = False) -> None:
        comparisons.require_possible(syntax.parse_expression(text, line), file, line)
        for name, called in syntax.free_names(syntax.parse_expression(text, line)):
            if called:
                if name not in vocabulary.CALLABLE:
                    hint = did_you_mean(name, vocabulary.CALLABLE)
                    raise BadTest(
                        f"unknown function `{name}`{hint or '; a header can only compute values'}", line
                    )
            elif name in defined:
                if ordered and name not in params and defined[name] >= line:
                    where = f"line {defined[name]}; move that above" if defined[name] > line else "this line"
                    raise BadTest(f"`{name}` is used before it is defined, on {where}", line)
            elif name not in vocabulary.VALUES and not re.search(rf"device\s*=\s*{name}\b", text):
                hint = vocabulary.suggestion(name, defined) or "; define it with LET or PARAM"
                raise BadTest(f"unknown name `{name}`{hint}", line)

    for definition in file.definitions:
        check(definition.text, definition.line, ordered=definition.role != "WHEN")
    for located in (*file.skips, *(value for _, value in file.options), *filter(None, [file.grid])):
        check(located.text, located.line)
    for call in file.calls:
        settings = filter(None, [call.grid, *dict(call.options).values()])
        for text in (*call.arguments, *(setting.text for setting in settings)):
            if text.isidentifier() and text not in (*defined, *vocabulary.VALUES):
                hint = did_you_mean(text, defined) or "; define it with INPUT, OUTPUT, SCRATCH or LET"
                raise BadTest(f"unknown name `{text}`{hint}", call.line)
            check(text, call.line)
    for error in file.expect_errors:
        check(error.condition, error.line)
    for failure in file.fails_with:
        check(failure.condition, failure.line)
    for expect in file.expects:
        for text in (expect.subject, expect.reference or "0", *(text for _, text in expect.keywords)):
            check(text, expect.line)
        for name, _ in expect.keywords if expect.form == "same" else ():
            if name not in file.overridable:
                hint = did_you_mean(name, file.overridable)
                raise BadTest(
                    f"`same` overrides a PARAM or a LET, and `{name}` is neither{hint}", expect.line
                )
    for line, text in template_lines(file):
        for _, _, expression in syntax.placeholders(text, line):
            check(expression, line)
