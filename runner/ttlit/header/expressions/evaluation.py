"""Evaluates expressions by walking their tree. torch is imported only when a tensor is needed."""

from __future__ import annotations

import ast
import builtins
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ttlit.base import limits
from ttlit.base.dtypes import DTYPES_BY_ANY_NAME, DType
from ttlit.base.errors import BadTest, did_you_mean
from ttlit.header.expressions import vocabulary
from ttlit.header.expressions.budget import Budget

if TYPE_CHECKING:
    from ttlit.header.expressions.tensors import Tensors

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def _bounded_range(*bounds: int) -> list[int]:
    if len(range(*bounds)) > limits.SEQUENCE_ITEMS:
        raise BadTest(f"`range` is limited to {limits.SEQUENCE_ITEMS:,} items; use `arange`")
    return list(range(*bounds))


def _sum(items: Any, start: Any = 0) -> Any:
    if isinstance(start, list | tuple):
        raise BadTest("`sum` adds numbers or tensors; join lists with `+`")
    return builtins.sum(items, start)


def _round(number: float, digits: int | None = None) -> float:
    if digits is not None and abs(digits) > 400:
        raise BadTest(f"cannot round to {digits} digits")
    return builtins.round(number, digits)


def _product(items: Any) -> Any:
    total = 1
    for item in items:
        total = _on_plain_values(operator.mul, total, item)
    return total


_PYTHON_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in vocabulary.MATH},
    **{name: getattr(builtins, name) for name in ("abs", "all", "any", "divmod", "len", "max", "min")},
    **{name: getattr(builtins, name) for name in ("list", "sorted", "tuple", "float", "int", "bool")},
    "cdiv": lambda a, b: (a + b - 1) // b,
    "enumerate": lambda items: list(enumerate(items)),
    "exp2": lambda x: 2.0**x,
    "next_power_of_2": lambda n: 1 << max(n - 1, 0).bit_length(),
    "pow": lambda a, b: _on_plain_values(operator.pow, a, b),
    "prod": _product,
    "range": _bounded_range,
    "reversed": lambda items: list(items)[::-1],
    "round": _round,
    "Size": tuple,
    "sum": _sum,
    "zip": lambda *items: list(zip(*items, strict=False)),
}


@dataclass(frozen=True)
class _Namespace:
    path: str

    def __repr__(self) -> str:
        return self.path


def is_tensor(value: object) -> bool:
    return type(value).__name__ == "Tensor"


def _holds_tensor(value: object) -> bool:
    return is_tensor(value) or (isinstance(value, list | tuple) and any(map(_holds_tensor, value)))


def count_items(value: object, budget: int = limits.SEQUENCE_ITEMS) -> int:
    """Counts nested items, but stops past the budget: `[[0] * n] * n` is small to build and huge to use."""
    if not isinstance(value, list | tuple):
        return max(len(value), 1) if isinstance(value, str) else 1
    total = 0
    for item in value:
        total += max(count_items(item, budget - total), 1)
        if total > budget:
            break
    return total


def _bounded(value: Any) -> Any:
    if isinstance(value, list | tuple | str):
        _require_few(count_items(value))
    return value


def _require_few(count: int) -> None:
    if count > limits.SEQUENCE_ITEMS:
        raise BadTest(f"a list or string is limited to {limits.SEQUENCE_ITEMS:,} items; use a tensor")


def _collected(items: Iterator[Any]) -> list[Any]:
    """Stops as soon as there are too many."""
    kept, count = [], 0
    for item in items:
        _require_few(count := count + max(count_items(item), 1))
        kept.append(item)
    return kept


def _on_plain_values(function: Callable[..., Any], *operands: Any) -> Any:
    """Python's own operators, refusing results that would take all the memory or time."""
    bits = 0.0
    if len(operands) == 2 and all(isinstance(operand, int) for operand in operands):
        left, right = operands
        if function is operator.pow and abs(left) > 1:
            bits = min(right, limits.INTEGER_BITS + 1) * math.log2(abs(left))
        elif function is operator.lshift:
            bits = left.bit_length() + right
        elif function is operator.mul:
            bits = left.bit_length() + right.bit_length()
    elif function is operator.mul:
        for sequence, count in (operands, operands[::-1]):
            if isinstance(sequence, list | tuple | str) and isinstance(count, int):
                _bounded(sequence * min(count, limits.SEQUENCE_ITEMS // max(len(sequence), 1) + 1))
    elif function is operator.mod and isinstance(operands[0], str):
        raise BadTest("`%` does not format strings here; join them with `+`")
    if bits > limits.INTEGER_BITS:
        raise BadTest(f"an integer is limited to {limits.INTEGER_BITS} bits")
    result = function(*operands)
    if isinstance(result, complex):
        raise BadTest("the result is not a real number")
    return _bounded(result)


class Evaluation:
    """One expression's evaluation. `lookup` raises KeyError for a name that the test does not define."""

    def __init__(
        self, lookup: Callable[[str], Any], tensors: Callable[[], Tensors], stream: str, budget: Budget
    ) -> None:
        self._budget = budget
        self._lookup = lookup
        self._tensors = tensors
        self._stream = stream
        self._steps = 0

    def value(self, node: ast.expr, local: Mapping[str, Any] | None = None) -> Any:
        self._steps += 1
        if isinstance(node, ast.Call | ast.BinOp | ast.Compare):
            self._budget.check()
        if self._steps > limits.EXPRESSION_STEPS:
            raise BadTest(
                f"the expression takes over {limits.EXPRESSION_STEPS:,} steps; use tensor operations"
            )
        local = local or {}
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return local[name] if name in local else self._name(name)
            case ast.Tuple(items):
                return tuple(_collected(self._each(items, local)))
            case ast.List(items):
                return _collected(self._each(items, local))
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return _collected(self.value(item, names) for names in self._loop(loops, local))
            case ast.Slice(start, stop, step):
                return slice(*(part and self.value(part, local) for part in (start, stop, step)))
            case ast.Subscript(base, index):
                return self._operate(operator.getitem, self.value(base, local), self.value(index, local))
            case ast.IfExp(condition, then, otherwise):
                return self.value(then if self._truth(self.value(condition, local)) else otherwise, local)
            case ast.UnaryOp(op, operand):
                return self._operate(_OPERATORS[type(op)], self.value(operand, local))
            case ast.BinOp(left, op, right):
                return self._operate(_OPERATORS[type(op)], self.value(left, local), self.value(right, local))
            case ast.BoolOp(op, operands):
                for operand in operands:
                    result = self.value(operand, local)
                    if operand is operands[-1] or self._truth(result) == isinstance(op, ast.Or):
                        return result
            case ast.Compare(first, comparisons, rest):
                before = self.value(first, local)
                for comparison, operand in zip(comparisons, rest, strict=True):
                    after = self.value(operand, local)
                    _require_comparable(before, after, comparison)
                    result = self._operate(_OPERATORS[type(comparison)], before, after)
                    if operand is rest[-1] or not self._truth(result):
                        return result
                    before = after
            case ast.Attribute(base, name):
                return self._attribute(self.value(base, local), name)
            case ast.Call():
                return self._call(node, local)
        raise BadTest(f"`{ast.unparse(node)}` is not a value")

    def _truth(self, value: Any) -> bool:
        return bool(self._operate(operator.truth, value))

    def _operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        if function is operator.getitem and isinstance(operands[0], list | tuple):
            return function(*operands)
        if _holds_tensor(operands):
            return self._tensors().apply(function, operands, {}, reads=function is not operator.getitem)
        return _on_plain_values(function, *operands)

    def _each(self, items: list[ast.expr], local: Mapping[str, Any]) -> Iterator[Any]:
        for item in items:
            if isinstance(item, ast.Starred):
                yield from self._iterate(self.value(item.value, local))
            else:
                yield self.value(item, local)

    def _iterate(self, items: Sequence[Any]) -> Iterator[Any]:
        self._steps += len(items)
        if len(items) > limits.SEQUENCE_ITEMS:
            raise BadTest(f"a loop is limited to {limits.SEQUENCE_ITEMS:,} items")
        return iter(items)

    def _loop(self, loops: list[ast.comprehension], local: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        if not loops:
            yield local
            return
        for item in self._iterate(self.value(loops[0].iter, local)):
            names = {**local, **dict(_bind(loops[0].target, item))}
            if all(self._truth(self.value(condition, names)) for condition in loops[0].ifs):
                yield from self._loop(loops[1:], names)

    def _name(self, name: str) -> Any:
        try:
            return self._lookup(name)
        except KeyError:
            pass
        if name in vocabulary.BARE_NAMESPACES:
            return _Namespace(vocabulary.BARE_NAMESPACES[name])
        for table in (vocabulary.CONSTANTS, DTYPES_BY_ANY_NAME):
            if name in table:
                return table[name]
        raise BadTest(f"unknown name `{name}`{vocabulary.suggestion(name)}")

    def _attribute(self, base: Any, name: str) -> Any:
        if isinstance(base, _Namespace):
            path = f"{base.path}.{name}"
            constants = {"e": math.e, **vocabulary.CONSTANTS, **DTYPES_BY_ANY_NAME}
            if path in vocabulary.NAMESPACES:
                return _Namespace(path)
            if name in constants:
                return constants[name]
            raise BadTest(f"`{path}` is not a value that a header can use{did_you_mean(name, constants)}")
        if isinstance(base, DType):
            facts = {"itemsize": base.size, "is_floating_point": base.is_float}
            if name in facts:
                return facts[name]
            raise BadTest(f"a dtype has `.itemsize` and `.is_floating_point`, but no `.{name}`")
        return self._tensors().attribute(base, name)

    def _call(self, node: ast.Call, local: Mapping[str, Any]) -> Any:
        base: Any
        if isinstance(node.func, ast.Name):
            name, base = node.func.id, _Namespace(vocabulary.bare_function_namespace(node.func.id))
            known = vocabulary.CALLABLE
        elif isinstance(node.func, ast.Attribute):
            name, base = node.func.attr, self.value(node.func.value, local)
            known = vocabulary.NAMESPACES[base.path] if isinstance(base, _Namespace) else vocabulary.METHODS
        else:
            raise BadTest(f"`{ast.unparse(node.func)}` is not a function")
        arguments = list(self._each(node.args, local))
        # Pasted code says where its tensors live. Here that is ttlit's choice, so it is not even evaluated.
        placement = ("device", "requires_grad", "pin_memory")
        keywords = {
            k.arg: self.value(k.value, local) for k in node.keywords if k.arg and k.arg not in placement
        }

        if isinstance(base, tuple) and name == "numel":
            return _product(base)
        if isinstance(base, str) and name in ("startswith", "endswith", "lower", "upper"):
            return getattr(base, name)(*arguments)
        if name not in known:
            in_place = name.endswith("_") and name[:-1] in known
            hint = f"; use `{name[:-1]}`, which changes nothing" if in_place else did_you_mean(name, known)
            raise BadTest(f"`{name}` is not a function that a header can call{hint}")
        if not isinstance(base, _Namespace):
            return self._tensors().method(base, name, arguments, keywords, self._stream)

        python_only = name in vocabulary.PLAIN or name in ("float", "int", "bool") or base.path == "math"
        on_numbers = name in _PYTHON_FUNCTIONS and not any(map(is_tensor, arguments))
        if python_only or on_numbers:
            function = _PYTHON_FUNCTIONS[name]
            if _holds_tensor(arguments):
                for argument in arguments if name != "len" and name in vocabulary.PLAIN - {"cdiv"} else ():
                    if is_tensor(argument) and argument.ndim:
                        self._iterate(argument)
                return self._tensors().apply(function, arguments, keywords, reads=name != "len")
            return _bounded(function(*arguments, **keywords))
        return self._tensors().function(base.path, name, arguments, keywords, self._stream)


def _require_comparable(left: Any, right: Any, comparison: ast.cmpop) -> None:
    """For values that were computed. `comparisons.py` finds what can be seen in the text."""
    is_search = isinstance(comparison, ast.In | ast.NotIn) and isinstance(right, list | tuple)
    for item in right if is_search else [right]:
        for one, other in ((left, item), (item, left)):
            if isinstance(one, DType) and isinstance(other, str) and other in DTYPES_BY_ANY_NAME:
                raise BadTest(f'a dtype can never equal the string "{other}"; write both with no quotes')


def _bind(target: ast.expr, item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(target, ast.Name):
        yield target.id, item
    elif isinstance(target, ast.Tuple | ast.List):
        for part, value in zip(target.elts, item, strict=True):
            yield from _bind(part, value)
    else:
        raise BadTest(f"a loop cannot assign to `{ast.unparse(target)}`")


def literal_text(value: object) -> str | None:
    """An expression that gives this value, if it is one that a `PARAM` can have."""
    if isinstance(value, str):
        plain = value.isprintable() and not set(value) & set('"\\')
        return f'"{value}"' if plain else repr(value)
    if value is None or isinstance(value, bool | int | float | DType):
        return repr(value)
    if isinstance(value, list | tuple):
        parts = [literal_text(item) for item in value]
        if None in parts:
            return None
        inside = ",".join(map(str, parts))
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(parts) == 1)})"
    return None


def ir_text(value: Any) -> str:
    """How `${...}` writes a value."""
    if is_tensor(value) and value.ndim == 0:
        value = value.item()
    if isinstance(value, DType):
        return value.mlir
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, str) and not set(value) & set("\r\n\0")):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        mantissa, marker, exponent = repr(value).partition("e")
        return mantissa + ("" if "." in mantissa else ".0") + marker + exponent  # MLIR needs the point
    if isinstance(value, list | tuple):
        return "x".join(map(ir_text, value))
    shown = "a tensor" if is_tensor(value) else f"`{value!r}`"
    raise BadTest(f"{shown} cannot stand in text; use a finite number, a dtype, a shape or a one-line string")
