"""Reads PTX text. Whatever it does not understand, it names and refuses."""

from __future__ import annotations

import re
import struct
from functools import lru_cache

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.ptx.syntax import (
    WIDTHS,
    Bracketed,
    Function,
    Instruction,
    Module,
    Name,
    Number,
    Operand,
    Scope,
    Several,
    Variable,
)

_NAME = r"[A-Za-z_$%][\w$]*"
_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?\*/', re.S)
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.S)
_LOCATION = re.compile(r"\.loc\s[^\n]*")
_LINKAGE = r"(?:\.(?:visible|extern|weak|common)\s+)*"
_STATEMENT = re.compile(
    rf"""\s*(?:
      \.loc\s+\d+\s+(?P<loc>\d+)[^\n]*
    | (?P<label>{_NAME})\s*:(?!:)
    | (?P<instruction>(?:@\s*(?P<not>!?)\s*(?P<guard>{_NAME})\s+)?
        (?P<name>[a-z][\w.]*(?:::[\w.]+)*)(?P<operands>[^;]*);)
    | (?P<open>\{{) | (?P<close>\}})
    | \.target\s+(?P<target>\w+)[^\n]*
    | (?P<ignored>\.(?:version|address_size|file)\b[^\n]* | \.section\b[^{{]*\{{[^}}]*\}}
        | \.pragma\b[^;]*; | ;)
    | {_LINKAGE}(?P<function>\.(?:entry|func)\b[^{{;]*[{{;])
    | {_LINKAGE}(?P<declaration>\.[^;]*);
    | (?P<end>\Z))""",
    re.X,
)
_HEADER = re.compile(
    rf"\.(entry|func)\s*(?:\(([^)]*)\))?\s*({_NAME})\s*(?:\(([^)]*)\))?([^{{;]*)([{{;])", re.S
)
_DECLARATOR = re.compile(rf"\s*({_NAME})\s*(?:<\s*(\d+)\s*>|((?:\[\s*\d*\s*\]\s*)*))\s*")
_QUALIFIER = re.compile(r"\s*\.(?:align\s+(\d+)|([\w:]+))")
_TOKEN = re.compile(r"\d+\.\d*(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|[\w$%][\w$.]*|\S")
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_SPACES = ("reg", "shared", "global", "const", "local", "param")
_MAX_NESTING = 64


class _Unreadable(Exception):
    pass


def _blank(found: re.Match[str]) -> str:
    """Of the same length, so that spans still point into the caller's text."""
    return " " * len(found[0])


def parse(text: str) -> Module:
    # Within inline assembly, newer LLVMs count the lines of the assembly as lines of the source.
    text = _INLINE_ASSEMBLY.sub(lambda found: _LOCATION.sub(_blank, found[0]), text)
    text = _COMMENT.sub(_blank, text)
    reader = _Reader()
    position = 0
    try:
        while (found := _STATEMENT.match(text, position)) and found.lastgroup != "end":
            reader.read(found)
            position = found.end()
        if found is None or reader.function is not None:
            raise _Unreadable
    except _Unreadable:
        excerpt = text[position:].strip().partition("\n")[0][:120] or "(the end of the text)"
        raise CannotJudge(f"the emulator cannot read this PTX: `{excerpt}`", reader.line) from None
    return reader.module


class _Reader:
    def __init__(self) -> None:
        self.module = Module()
        self.scope = self.module.scope
        self.function: Function | None = None
        self.body: list[Instruction] = []
        self.depth = 0
        self.line: int | None = None
        self.last_label = ""

    def read(self, found: re.Match[str]) -> None:
        kind = found.lastgroup
        if kind == "loc":
            self.line = int(found["loc"]) or self.line  # 0 marks code that has no line of its own
        elif kind == "target":
            self.module.target = found["target"]
        elif kind == "function":
            self._begin_function(found["function"])
        elif kind == "declaration":
            self._declare(found["declaration"])
        elif kind == "ignored":
            pass
        elif self.function is None:
            raise _Unreadable
        elif kind == "instruction":
            guard = Name(found["guard"], bool(found["not"])) if found["guard"] else None
            operands = _operands(found["operands"])
            span = found.span("instruction")
            self.body.append(Instruction(found["name"], operands, guard, self.line, self.scope, span))
        elif kind == "label":
            self.last_label = found["label"]
            self.scope.labels[self.last_label] = len(self.body)
        elif kind == "open":
            self._open()
        else:
            assert self.scope.parent is not None
            self.scope = self.scope.parent
            self.depth -= 1
            if not self.depth:
                self.function = None

    def _open(self) -> None:
        self.scope = Scope(self.scope)
        self.depth += 1
        if self.depth > _MAX_NESTING:
            raise _Unreadable

    def _begin_function(self, text: str) -> None:
        header = _HEADER.fullmatch(text)
        if header is None or self.function is not None:
            raise _Unreadable
        kind, results, name, parameters, tail, end = header.groups()
        directives = {
            key: tuple(int(number) for number in re.findall(r"\d+", numbers))
            for key, numbers in re.findall(r"\.(\w+)([\d\s,]*)", tail)
        }
        function = Function(name, kind == "entry", _parameters(parameters), _parameters(results), directives)
        if end == ";":
            self.module.functions.setdefault(name, function)
            return
        self.function = self.module.functions[name] = function
        self.body = function.body = []
        self.line = None
        self._open()
        self.scope.variables.update({each.name: each for each in function.parameters + function.results})

    def _declare(self, text: str) -> None:
        if text.startswith(".branchtargets"):
            self.scope.labels.pop(self.last_label, None)
            self.scope.tables[self.last_label] = tuple(re.findall(_NAME, text[len(".branchtargets") :]))
            return
        for variable, is_range in _variables(text):
            (self.scope.ranges if is_range else self.scope.variables)[variable.name] = variable


def _parameters(text: str | None) -> list[Variable]:
    return [_variables(part)[0][0] for part in (text or "").split(",") if part.strip()]


def _variables(text: str) -> list[tuple[Variable, bool]]:
    """The variables of one declaration, each with whether it is a range such as `%r<9>`."""
    text, _, initializer = text.partition("=")
    words, align, position = [], 1, 0
    while qualifier := _QUALIFIER.match(text, position):
        position = qualifier.end()
        if qualifier[2]:
            words.append(qualifier[2])
        elif "ptr" not in words:  # after `.ptr`, it is the alignment of what is pointed to
            align = int(qualifier[1])
    if len(words) < 2 or words[0] not in _SPACES or words[1] not in WIDTHS:
        raise _Unreadable
    initial = _operands(re.sub(r"[{}]", " ", initializer))
    variables = []
    for part in text[position:].split(","):
        declarator = _DECLARATOR.fullmatch(part)
        if declarator is None:
            raise _Unreadable
        count = int(declarator[2] or 1)
        for extent in re.findall(r"\[\s*(\d*)", declarator[3] or ""):
            count *= int(extent or len(initial))
        alignment = max(align, WIDTHS[words[1]] // 8)
        variable = Variable(declarator[1], words[0], words[1], count, alignment, initial)
        variables.append((variable, declarator[2] is not None))
    return variables


@lru_cache(maxsize=1 << 13)  # the variants of a test have much the same lines
def _operands(text: str) -> tuple[Operand, ...]:
    tokens = _TOKEN.findall(text)
    tokens.append("")
    tokens.reverse()
    return _list(tokens, "", 0)


def _list(tokens: list[str], closer: str, depth: int) -> tuple[Operand, ...]:
    """Takes operands from the end of `tokens`, up to and including `closer`."""
    if tokens[-1] == closer:
        tokens.pop()
        return ()
    items = []
    while True:
        item = _operand(tokens, depth)
        if tokens[-1] == "|":
            tokens.pop()
            item = Several((item, _operand(tokens, depth)), "|")
        items.append(item)
        token = tokens.pop()
        if token == closer:
            return tuple(items)
        if token != ",":
            raise _Unreadable


def _operand(tokens: list[str], depth: int) -> Operand:
    token = tokens.pop()
    if token in _CLOSERS:
        if depth > 2:
            raise _Unreadable
        items = _list(tokens, _CLOSERS[token], depth + 1)
        if token != "[":
            return Several(items, token)
        if items and isinstance(base := items[0], Name):
            return Bracketed(Name(base.text), base.offset, items[1:])
        if items and isinstance(items[0], Number):
            return Bracketed(items[0], 0, items[1:])
        raise _Unreadable
    if token == "!":
        negated = _atom(tokens.pop())
        if isinstance(negated, Name):
            return Name(negated.text, negated=True)
        return Number(int(not negated.value))
    atom = _negative(tokens.pop()) if token == "-" else _atom(token)
    while tokens[-1] in ("+", "-"):
        sign = tokens.pop()
        if tokens[-1] == "-":
            sign = "+" if tokens.pop() == sign else "-"
        term = _negative(tokens.pop()) if sign == "-" else _atom(tokens.pop())
        if not isinstance(term, Number) or term.float_bits:
            raise _Unreadable
        if isinstance(atom, Name):
            atom = Name(atom.text, offset=atom.offset + term.value)
        else:
            atom = Number(atom.value + term.value)
    return atom


def _negative(token: str) -> Name | Number:
    number = _atom(token)
    if not isinstance(number, Number):
        raise _Unreadable
    if number.float_bits:
        return Number(number.value ^ 1 << number.float_bits - 1, number.float_bits)
    return Number(-number.value)


@lru_cache(maxsize=1 << 16)
def _atom(token: str) -> Name | Number:
    if re.match(_NAME, token):
        return Name(token)
    try:
        if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", token):
            return Number(int(token[2:], 16), 4 * (len(token) - 2))
        if re.fullmatch(r"\d+\.\d*([eE][-+]?\d+)?|\d+[eE][-+]?\d+", token):
            return Number(int.from_bytes(struct.pack("<d", float(token)), "little"), 64)
        digits = token.removesuffix("U")
        return Number(int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0))
    except ValueError:
        raise _Unreadable from None
