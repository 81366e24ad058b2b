"""Writes functions as Python. What an operation becomes is its entry in `TABLE`.

Every integer is signed in Python. An operation on unsigned ones casts there and back, which leaves no IR.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ttlit.base.errors import CannotJudge
from ttlit.ir.effects import Effect, declared
from ttlit.ir.model import Block, Module, Operation, Region, Value
from ttlit.ir.types import Type

FLOATS = {
    **{"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "f8E5M2": "float8e5"},
    **{"f8E4M3FN": "float8e4nv", "f8E4M3FNUZ": "float8e4b8", "f8E5M2FNUZ": "float8e5b16"},
}
_OWN_NAMES = """tl gl triton gluon torch random kernel got expected source grid warmup num_warps num_stages
    num_ctas debug ampere hopper blackwell mbarrier tma async_copy ASTSource GluonASTSource GPUTarget
    TensorDescriptor"""
_HINTS = {
    "tt.divisibility": "multiple_of",
    "tt.contiguity": "max_contiguous",
    "tt.constancy": "max_constancy",
}
_LONGEST_NESTED = 64
_TOKEN = "!ttg.async.token"


class Unsayable(CannotJudge):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} has no translation to Python")
        self.args = (what,)


@dataclass(frozen=True)
class Term:
    text: str
    short: str = ""  # will do beside another operand, which Python then broadcasts it to
    short_shape: tuple[int, ...] = ()
    is_literal: bool = False  # so `short` also takes its type from the other operand


Entry = Callable[["Writer", Operation], Term | str | None]  # None if it has written itself
TABLE: dict[str, Entry] = {}


def says(*names: str) -> Callable[[Entry], Entry]:
    def enter(entry: Entry) -> Entry:
        TABLE.update(dict.fromkeys(names, entry))
        return entry

    return enter


def template(name: str, text: str) -> None:
    """It is given the operands in order, `op`'s attributes by name, and `lang`."""

    def entry(w: Writer, op: Operation) -> str:
        attributes = {key: op.attribute(key) for key in op.properties}
        return text.format(*map(w.text, without_tokens(op.operands)), lang=w.lang, **attributes)

    TABLE[name] = entry


def without_tokens(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type.text != _TOKEN]


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Leaves out the keywords that are None or False."""
    given = [f"{key}={each}" for key, each in keywords.items() if each is not None and each is not False]
    return f"{function}({', '.join([*map(str, arguments), *given])})"


def only_block(region: Region) -> Block:
    if len(region) != 1:
        raise Unsayable("a jump between blocks")
    return region[0]


def _tidy(code: str) -> str:
    """With only the parentheses that it needs."""
    return ast.unparse(ast.parse(code)).replace("'", '"')


class Writer:
    def __init__(self, module: Module, *, is_gluon: bool, is_guarded: bool, only_compiles: bool) -> None:
        """If it `is_guarded`, operations keep their order, and the front end is kept from folding them."""
        self.module, self.is_gluon = module, is_gluon
        self.is_guarded, self.only_compiles = is_guarded, only_compiles
        self.lang, self.jit = ("gl", "gluon.jit") if is_gluon else ("tl", "triton.jit")
        self.terms: dict[Value, Term] = {}
        self.globals: dict[str, str] = {}  # each expression, with its name
        self.functions: list[str] = []  # besides the kernel
        self.callees: dict[Operation, str] = {}  # with their names
        self.added: dict[Value, float] = {}  # parameters that the kernel gains, with their arguments
        self.is_in_kernel = True
        self._lines: list[str] = []
        self._taken = {*keyword.kwlist, *dir(builtins), *_OWN_NAMES.split()}
        self._uses: dict[Value, list[tuple[Block, Operation]]] = defaultdict(list)
        for block in (block for holder in module.root.walk() for block in holder.blocks):
            for op in block.operations:
                for operand in op.operands:
                    self._uses[operand].append((block, op))

    def fresh(self, wish: str) -> str:
        stem = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"[^A-Za-z0-9]+", "_", wish))
        names = (f"{stem}{number or ''}" for number in itertools.count())
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name

    def name(self, value: Value, wish: str = "") -> str:
        element = value.type.element
        wish = wish or ("ptr" if element.pointee else "mask" if element.bits == 1 else "x")
        self.terms[value] = Term(self.fresh(wish if re.fullmatch(r"(arg)?\d*", value.name) else value.name))
        return self.terms[value].text

    def parameter(self, type_: Type, wish: str, argument: float = 0) -> str:
        self.added[value := Value(type_)] = argument
        return self.name(value, wish)

    def define(self, wish: str, expression: str) -> str:
        return self.globals.get(expression) or self.globals.setdefault(expression, self.fresh(wish))

    def text(self, value: Value) -> str:
        return f"({self.terms[value].text})"

    def short(self, value: Value) -> str:
        """For an operand that is broadcast, but that keeps the type which Python gives a literal."""
        term = self.terms[value]
        keeps_type = not term.is_literal or value.type.element.text in ("i1", "i32", "f32")
        return f"({term.short})" if term.short and keeps_type else self.text(value)

    def listed(self, values: Iterable[Value]) -> str:
        return f"[{', '.join(map(self.short, values))}]"

    def dtype(self, type_: Type, sign: str = "") -> str:
        element = type_.element
        if element.pointee:
            return f"{self.lang}.pointer_type({self.dtype(element.pointee, sign)})"
        if element.text in FLOATS:
            return f"{self.lang}.{FLOATS[element.text]}"
        if not re.fullmatch(r"[su]?i(1|8|16|32|64)", element.text):
            raise Unsayable(f"the type `{element}`")
        return f"{self.lang}.{sign if element.bits > 1 else ''}int{element.bits}"

    def line(self, statement: str) -> None:
        self._lines.append(_tidy(statement))

    def assign(self, names: Sequence[str], values: Sequence[Value]) -> None:
        """All at once, since a loop may swap what it carries."""
        pairs = [
            (name, self.short(v) if not v.type.shape else self.text(v))
            for name, v in zip(names, values, strict=True)
        ]
        if changed := [(name, text) for name, text in pairs if text != f"({name})"]:
            self.line(" = ".join(map(", ".join, zip(*changed, strict=True))))

    @contextmanager
    def under(self, head: str) -> Iterator[None]:
        outer, self._lines = self._lines, []
        yield
        head = head if head == "else" else _tidy(f"{head}: pass").split(":\n")[0]
        self._lines = [*outer, f"{head}:", *(f"    {line}" for line in self._lines or ["pass"])]

    def body(self, block: Block, *, as_expression: bool = False) -> tuple[Value, ...]:
        """Returns the operands of its terminator."""
        for op in block.operations[:-1]:
            if op.name not in TABLE:
                raise Unsayable(f"`{op.name}`")
            if (said := TABLE[op.name](self, op)) is not None:
                self._keep(op, said if isinstance(said, Term) else Term(said), block, as_expression)
            if self.is_guarded and self.only_compiles and self.is_in_kernel:
                self._store_unused(op)
        return block.operations[-1].operands

    def _keep(self, op: Operation, term: Term, block: Block, as_expression: bool) -> None:
        results = without_tokens(op.results)
        for key in _HINTS.keys() & op.attributes.keys():
            amounts = list(op.attribute(key).elements)
            amounts *= max(len(results[0].type.shape) // len(amounts), 1)
            term = Term(call(f"{self.lang}.{_HINTS[key]}", term.text, amounts))
        if len(results) == 1 and (as_expression or self._can_nest(op, term, block)):
            self.terms[results[0]] = term
        elif any(self._uses[each] for each in results) or (results and declared(op.name) == Effect.NONE):
            self.line(f"{', '.join(map(self.name, results))} = {term.text}")
        else:
            self.line(term.text)
            self.terms |= dict.fromkeys(results, term)

    def _can_nest(self, op: Operation, term: Term, block: Block) -> bool:
        if op.name == "arith.constant":
            return not self.is_guarded or not op.results[0].type.shape or not self.is_in_kernel
        uses = self._uses[op.results[0]]
        if self.is_guarded or not uses or declared(op.name) != Effect.NONE or "dot" in op.name:
            return False
        is_local = all(where is block and user.name != "ttg.warp_specialize" for where, user in uses)
        is_cheap = len(uses) == 1 or bool(term.short and len(_tidy(term.short)) < 12)
        return is_local and is_cheap and len(_tidy(term.short or term.text)) <= _LONGEST_NESTED

    def _store_unused(self, op: Operation) -> None:
        for value in op.results:
            if (
                not self._uses[value]
                and value.type.kind in ("tensor", value.type.text)
                and value.type.element.bits
            ):
                pointer = Type(f"!tt.ptr<{value.type.element}>")
                self.parameter(pointer, "kept")
                pointers = Value(value.type.with_element(pointer))
                splat = TABLE["tt.splat"](self, Operation("tt.splat", (list(self.added)[-1],), (pointers,)))
                assert isinstance(splat, Term)
                self.line(call(f"{self.lang}.store", splat.text, self.text(value)))

    def statements(self, block: Block, *, as_tuple: bool = False) -> list[str]:
        outer, self._lines = self._lines, []
        if returned := self.body(block):
            self.line(f"return {', '.join(map(self.text, returned))}{',' if as_tuple else ''}")
        lines, self._lines = self._lines, outer
        return lines

    def function(
        self, wish: str, parameters: Sequence[str], block: Block, options: str = "", *, as_tuple: bool = False
    ) -> str:
        """Defines one besides the kernel, and returns its name."""
        was_in_kernel, self.is_in_kernel = self.is_in_kernel, False
        lines, name = self.statements(block, as_tuple=as_tuple), self.fresh(wish)
        self.functions.append(self.definition(name, parameters, lines, options))
        self.is_in_kernel = was_in_kernel
        return name

    def definition(self, name: str, parameters: Sequence[str], lines: Sequence[str], options: str) -> str:
        head = [f"@{self.jit}{f'({options})' if options else ''}", f"def {call(name, *parameters)}:"]
        return "\n".join([*head, *(f"    {line}" for line in lines or ["pass"])])

    def captured(self, block: Block) -> list[str]:
        """The variables that it uses from outside, before it is written."""
        used = [value for holder in block.operations for op in holder.walk() for value in op.operands]
        texts = (self.terms[value].text for value in used if value in self.terms)
        return list(dict.fromkeys(filter(str.isidentifier, texts)))
