"""Cuts a text into its functions, each with what it needs to stand alone. The text need not parse."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttlit.base.errors import BadTest
from ttlit.ir import scanner

_SYMBOL = rf"@([\w$.-]+|{scanner.STRING})"
_FUNCTION = re.compile(rf"\btt\.func\s+(?:(public|private|nested)\s+)?{_SYMBOL}\s*\(")
_MODULE = re.compile(r"^[ \t]*module\s*(?:@\S+\s*)?(?:attributes\s*)?(?=\{)", re.M)
_ALIAS = re.compile(r"^[ \t]*([#!][\w$.-]+)\s*=", re.M)
_ALIAS_USE = re.compile(r"[#!][\w$.-]+")
_TOKEN = re.compile(rf"{scanner.STRING}|[{{}}()\[\]\n]|\btt\.func\b")
_SPLIT = re.compile(r"^[ \t]*// -{5,}[ \t\r]*$", re.M)
# What a quotation or a log puts before every line.
_MARGIN = re.compile(r"^([ \t]*(?:[>|][ \t]?)+|E {3})(?=[ \t]*(?:module\b|tt\.func\b))", re.M)

Span = tuple[int, int]


@dataclass(frozen=True)
class Function:
    """Places in a text that has no comments."""

    name: str
    is_public: bool
    start: int
    parameters: Span  # between the parentheses
    body: Span | None  # between the braces
    end: int


@dataclass(frozen=True)
class Piece:
    """A function that no other calls, with its module, aliases and callees. Each line keeps its number."""

    name: str
    line: int
    ir: str
    is_refused: bool  # its chunk expects an error of Triton's


def _groups(code: str, start: int) -> Iterator[tuple[str, int, int]]:
    """Each token outside all brackets. A bracket's span takes in what it encloses."""
    depth, opened = 0, start
    for token in _TOKEN.finditer(code, start):
        if token[0] in ("{", "(", "["):
            opened, depth = opened if depth else token.start(), depth + 1
        elif depth and token[0] in ("}", ")", "]"):
            if not (depth := depth - 1):
                yield code[opened], opened, token.end()
        elif not depth:
            yield token[0], *token.span()
    if depth:
        message = "this module is cut off before its closing `}`; paste all of it"
        raise BadTest(message, scanner.line_at(code, start))


def find(code: str) -> list[Function]:
    return [_function(code, head) for head in _FUNCTION.finditer(code)]


def _function(code: str, head: re.Match[str]) -> Function:
    groups = _groups(code, head.end() - 1)
    _, opening, end = next(groups)
    facts = head[2].strip('"'), head[1] in (None, "public"), head.start(), (opening + 1, end - 1)
    for token, start, stop in groups:
        if token in ("}", "tt.func"):
            break
        is_part_of_the_head = code[end:start].rstrip().endswith(("attributes", "<"))
        if token == "{" and not is_part_of_the_head:
            return Function(*facts, (start + 1, stop - 1), stop)
        end = end if token == "\n" else stop
    return Function(*facts, None, max(end, code.find("\n", end)))


def module_head(code: str) -> re.Match[str] | None:
    return _MODULE.search(code)


def _modules(code: str) -> Iterator[tuple[Span, Span]]:
    """Each module's head, and its closing brace."""
    for head in _MODULE.finditer(code):
        braces = (group for group in _groups(code, head.end()) if group[0] == "{")
        if "attributes" in head[0]:
            next(braces)
        if body := next(braces, None):
            yield (head.start(), body[1] + 1), (body[2] - 1, body[2])


def _aliases(code: str) -> Iterator[tuple[str, Span]]:
    for head in _ALIAS.finditer(code):
        ends = (start for token, start, _ in _groups(code, head.end()) if token == "\n")
        yield head[1], (head.start(), next((at for at in ends if code[head.end() : at].strip()), len(code)))


def pieces(text: str) -> list[Piece]:
    if margin := _MARGIN.search(text):
        text = re.sub(rf"^{re.escape(margin[1].rstrip())}", "", text, flags=re.M)
    found, lines_before = list[Piece](), 0
    for chunk in _SPLIT.split(text):
        code = "\n" * lines_before + scanner.without_comments(chunk)
        found += _pieces_of_chunk(code, is_refused=bool(re.search(r"//\s*expected-error", chunk)))
        lines_before += chunk.count("\n")
    return found


def _pieces_of_chunk(code: str, *, is_refused: bool) -> Iterator[Piece]:
    modules, aliases, functions = list(_modules(code)), list(_aliases(code)), find(code)

    def module_of(function: Function) -> tuple[Span, ...]:
        around = [module for module in modules if module[0][0] < function.start < module[1][0]]
        return around[-1] if around else ()

    def callees(caller: Function) -> list[Function]:
        names = {name.strip('"') for name in re.findall(_SYMBOL, code[slice(*caller.body or (0, 0))])}
        return [f for f in functions if f.name in names and f != caller and module_of(f) == module_of(caller)]

    called = {callee for function in functions for callee in callees(function)}
    for root in (function for function in functions if function.body and function not in called):
        needed = [root]
        for function in needed:
            needed += [callee for callee in callees(function) if callee not in needed]
        spans = [*module_of(root), *((function.start, function.end) for function in needed)]
        for span in spans:
            for name in set(_ALIAS_USE.findall(code[slice(*span)])):
                # The last one before its use; only a location's alias may come after.
                places = [place for alias, place in aliases if alias == name]
                chosen = [place for place in places if place[0] < span[0]][-1:] or places[:1]
                spans += [place for place in chosen if place not in spans]
        ir = _FUNCTION.sub(functools.partial(_with_visibility, root), _only(code, spans))
        yield Piece(root.name, scanner.line_at(code, root.start), ir, is_refused)


def _with_visibility(root: Function, head: re.Match[str]) -> str:
    """Triton compiles the one function that is public."""
    visibility = "public" if head[2].strip('"') == root.name else "private"
    return f"tt.func {visibility} @{head[2]}(" + "\n" * head[0].count("\n")


def _only(code: str, spans: Sequence[Span]) -> str:
    kept, done = [], 0
    for start, end in sorted(spans):
        *lines, before = code[done:start].split("\n")
        kept += ["\n" * len(lines), "" if before.strip() else before, code[start:end]]
        done = end
    return "".join(kept) + "\n"
