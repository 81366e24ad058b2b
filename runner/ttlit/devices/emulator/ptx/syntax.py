"""The syntax tree of a PTX module."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Name:
    """A register, variable, label or function; `_` is the sink."""

    text: str
    negated: bool = False
    offset: int = 0  # as in `table+8`


@dataclass(frozen=True, slots=True)
class Number:
    value: int  # of a float literal, its bits
    float_bits: int = 0  # 32 or 64 for a float literal


@dataclass(frozen=True, slots=True)
class Several:
    """`{a, b}`, `(a, b)` or `a|b`."""

    items: tuple[Operand, ...]
    bracket: str = "{"


@dataclass(frozen=True, slots=True)
class Bracketed:
    """`[base + offset]`, or `[base, {x, y}]` with the coordinates in `rest`."""

    base: Name | Number
    offset: int = 0
    rest: tuple[Operand, ...] = ()


Operand = Name | Number | Several | Bracketed


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    space: str  # "reg", "shared", "global", "const", "local" or "param"
    type: str
    count: int = 1  # elements; 0 for `name[]`
    align: int = 1
    initial: tuple[Operand, ...] = ()

    @property
    def size(self) -> int:
        return self.count * WIDTHS[self.type] // 8


@dataclass(eq=False, slots=True)
class Scope:
    """The names that one pair of braces declares."""

    parent: Scope | None = None
    variables: dict[str, Variable] = field(default_factory=dict)
    ranges: dict[str, Variable] = field(default_factory=dict)  # `%r<9>`, under "%r"
    labels: dict[str, int] = field(default_factory=dict)  # to an index into the function's body
    tables: dict[str, tuple[str, ...]] = field(default_factory=dict)  # `.branchtargets`

    def variable(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.variables:
                return scope.variables[name]
            stem = name.rstrip("0123456789")
            family = scope.ranges.get(stem)
            if family and stem != name and int(name[len(stem) :]) < family.count:
                member = scope.variables[name] = Variable(name, "reg", family.type)
                return member
            scope = scope.parent
        return None

    def label(self, name: str) -> int | None:
        if name in self.labels:
            return self.labels[name]
        return self.parent.label(name) if self.parent else None

    def table(self, name: str) -> tuple[str, ...] | None:
        if name in self.tables:
            return self.tables[name]
        return self.parent.table(name) if self.parent else None


@dataclass(eq=False, slots=True)
class Instruction:
    name: str  # with its modifiers: "ld.shared.b32"
    operands: tuple[Operand, ...]
    guard: Name | None
    line: int | None  # of the IR, from `.loc`
    scope: Scope
    span: tuple[int, int]  # where it stands in the PTX text


@dataclass(eq=False)
class Function:
    name: str
    is_entry: bool
    parameters: list[Variable]
    results: list[Variable]
    directives: dict[str, tuple[int, ...]]  # "maxnreg", "reqntid", ...
    body: list[Instruction] | None = None  # None where it is only declared


@dataclass(eq=False)
class Module:
    target: str = ""
    scope: Scope = field(default_factory=Scope)
    functions: dict[str, Function] = field(default_factory=dict)


WIDTHS = {
    **{f"{letter}{bits}": bits for letter in "bus" for bits in (8, 16, 32, 64)},
    **{"pred": 1, "b128": 128, "f16": 16, "bf16": 16, "f32": 32, "tf32": 32, "f64": 64},
    **{"f16x2": 32, "bf16x2": 32, "u16x2": 32, "s16x2": 32, "f32x2": 64, "e2m1x2": 8, "e2m1x4": 16},
    **{f"{small}x2": 16 for small in ("e4m3", "e5m2", "e2m3", "e3m2", "ue8m0", "s2f6")},
    **{f"{small}x4": 32 for small in ("e4m3", "e5m2", "e2m3", "e3m2", "u8", "s8")},
}
