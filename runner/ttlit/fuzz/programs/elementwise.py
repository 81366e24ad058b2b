"""Constants, arithmetic, comparisons and casts."""

from __future__ import annotations

import math

import numpy as np

from ttlit.devices.interpreter.values import element_of
from ttlit.fuzz.programs.layouts import laid_out
from ttlit.fuzz.programs.writer import Term, Unsayable, Writer, call, says, template
from ttlit.ir.model import Operation, Value
from ttlit.ir.types import Bits, Dense, Type

_OPERATORS = {
    **{"addi": "+", "subi": "-", "muli": "*", "divsi": "//", "remsi": "%", "andi": "&", "ori": "|"},
    **{"xori": "^", "shli": "<<", "shrsi": ">>", "addf": "+", "subf": "-", "mulf": "*", "divf": "/"},
    "remf": "%",
}
_EXTREMES = {
    **{
        f"{end}{kind}": f"{{lang}}.{end}imum({{0}}, {{1}})"
        for end in ("max", "min")
        for kind in ("si", "numf")
    },
    **{f"{end}imumf": f"{{lang}}.{end}imum({{0}}, {{1}}, tl.PropagateNan.ALL)" for end in ("max", "min")},
}
_UNSIGNED = {
    **{"arith.divui": "{0} // {1}", "arith.remui": "{0} % {1}", "arith.shrui": "{0} >> {1}"},
    **{"arith.maxui": _EXTREMES["maxsi"], "arith.minui": _EXTREMES["minsi"]},
    "tt.mulhiui": "{lang}.umulhi({0}, {1})",
}
_ORDERS = ("==", "!=", "<", "<=", ">", ">=")
_FLOAT_PREDICATES = {
    **{1: "{0} == {1}", 2: "{0} > {1}", 3: "{0} >= {1}", 4: "{0} < {1}", 5: "{0} <= {1}", 13: "{0} != {1}"},
    **{6: "({0} < {1}) | ({0} > {1})", 7: "({0} == {0}) & ({1} == {1})", 8: "~(({0} < {1}) | ({0} > {1}))"},
    **{9: "~({0} <= {1})", 10: "~({0} < {1})", 11: "~({0} >= {1})", 12: "~({0} > {1})"},
    **{14: "({0} != {0}) | ({1} != {1})", 0: "({0} < {0}) & ({1} < {1})", 15: "~(({0} < {0}) & ({1} < {1}))"},
}
_FUNCTIONS = {
    **{f"math.{name}": name for name in ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt")},
    **{f"math.{name}": name for name in ("erf", "floor", "ceil")},
    **{"math.absf": "abs", "math.absi": "abs", "tt.precise_sqrt": "sqrt_rn"},
}
_TOWARDS_ZERO = 0

for _operation, _function in _FUNCTIONS.items():
    template(_operation, f"{{lang}}.{_function}({{0}})")
template("math.fma", "{lang}.fma({0}, {1}, {2})")
template("tt.precise_divf", "{lang}.div_rn({0}, {1})")
template("arith.negf", "{0} * -1")  # a minus sign subtracts from zero, and so loses the sign of one


def literal(number: float) -> str:
    return repr(number) if math.isfinite(number) else f'float("{number}")'


def full(w: Writer, type_: Type, scalar: str) -> str:
    return call(f"{w.lang}.full", list(type_.shape), scalar, w.dtype(type_), *laid_out(w, type_))


@says("arith.constant")
def _constant(w: Writer, op: Operation) -> Term:
    type_, number = op.results[0].type, op.attribute("value")
    element = type_.element
    if isinstance(number, Dense):
        if isinstance(number.elements, bytes) or len(number.elements) != 1:
            raise Unsayable("a constant with different elements")
        number = number.elements[0]
    if isinstance(number, Bits):
        number = float(element_of(element).format.values(np.array([number], f"u{element.bits // 8}"))[0])
    if element.is_float and str(number) == "-0.0":  # which the front end takes for 0
        sign = full(w, type_.with_element(f"i{element.bits}"), str(-1 << element.bits - 1))
        return Term(f"{sign}.to({w.dtype(type_)}, bitcast=True)")
    if element.is_float and element.bits == 8:
        return Term(
            f"{full(w, type_.with_element('f32'), literal(number))}.to({w.dtype(type_)})"
            if number
            else full(w, type_, "0")
        )
    if w.is_guarded and w.is_in_kernel and type_.shape:
        return Term(full(w, type_, w.parameter(element, "constant", number)))
    return Term(full(w, type_, literal(number)), literal(number), is_literal=True)


@says("ub.poison")
def _poison(w: Writer, op: Operation) -> str:
    return full(w, op.results[0].type, "0")


def pair(w: Writer, left: Value, right: Value, *, adapts: bool = False) -> tuple[str, str]:
    """As short as leaves the result its shape and type. An operator `adapts` a literal to its operand."""
    first, second = w.terms[left], w.terms[right]

    def short(value: Value) -> str:
        return f"({w.terms[value].short})" if adapts else w.short(value)

    keeps_shape = np.broadcast_shapes(first.short_shape, second.short_shape) == left.type.shape
    if first.short and second.short and keeps_shape and not (first.is_literal and second.is_literal):
        return short(left), short(right)
    if second.short:
        return w.text(left), short(right)
    return short(left) if first.short else w.text(left), w.text(right)


def unsigned(w: Writer, value: Value) -> str:
    return f"{w.text(value)}.to({w.dtype(value.type, 'u')})"


def _unsigned_pair(w: Writer, op: Operation) -> tuple[str, str]:
    left, right = op.operands
    is_plain = w.terms[right].is_literal and w.terms[right].short.isdigit() and right.type.element.bits == 32
    return unsigned(w, left), w.short(right) if is_plain and op.name != "tt.mulhiui" else unsigned(w, right)


def _narrowed(w: Writer, op: Operation, text: str, *widened: str) -> str:
    """The front end computes some types in f32."""
    type_ = op.results[0].type
    return f"({text}).to({w.dtype(type_)})" if type_.element.text in widened else text


@says(*(f"arith.{name}" for name in _OPERATORS))
def _operator(w: Writer, op: Operation) -> str:
    sign = _OPERATORS[op.name.removeprefix("arith.")]
    text = f" {sign} ".join(pair(w, *op.operands, adapts=True))
    return _narrowed(w, op, text, "f16", "bf16") if sign in ("/", "%") else text


@says("tt.addptr")
def _add_to_pointer(w: Writer, op: Operation) -> str:
    return " + ".join(pair(w, *op.operands))


@says(*(f"arith.{name}" for name in _EXTREMES))
def _extreme(w: Writer, op: Operation) -> str:
    text = _EXTREMES[op.name.removeprefix("arith.")].format(*pair(w, *op.operands), lang=w.lang)
    return _narrowed(w, op, text, "bf16")


@says(*_UNSIGNED)
def _on_unsigned(w: Writer, op: Operation) -> str:
    text = _UNSIGNED[op.name].format(*_unsigned_pair(w, op), lang=w.lang)
    return f"({text}).to({w.dtype(op.results[0].type)})"


@says("tt.clampf")
def _clamp(w: Writer, op: Operation) -> str:
    nans = "tl.PropagateNan.ALL" if op.attribute("propagateNan") else None
    text = call("tl.clamp", w.text(op.operands[0]), *map(w.short, op.operands[1:]), propagate_nan=nans)
    return _narrowed(w, op, text, "bf16")


@says("arith.cmpi")
def _compare_integers(w: Writer, op: Operation) -> str:
    predicate = op.attribute("predicate")
    if predicate >= len(_ORDERS):
        return f" {_ORDERS[predicate - 4]} ".join(_unsigned_pair(w, op))
    left, right = pair(w, *op.operands)
    is_reversed = op.operands[0].type.element.bits == 1  # a signed `true` is -1
    return f" {_ORDERS[predicate]} ".join((right, left) if is_reversed else (left, right))


@says("arith.cmpf")
def _compare_floats(w: Writer, op: Operation) -> str:
    return _FLOAT_PREDICATES[op.attribute("predicate")].format(*pair(w, *op.operands))


@says("arith.select")
def _select(w: Writer, op: Operation) -> str:
    condition, left, right = op.operands
    # `where` would splat a scalar condition. Triton makes a select of a branch in which nothing is computed.
    are_ready = all(w.terms[each].is_literal or w.terms[each].text.isidentifier() for each in (left, right))
    if left.type.shape and not condition.type.shape and (are_ready or not left.type.is_tensor):
        return f"{w.text(left)} if {w.text(condition)} else {w.text(right)}"
    return call(f"{w.lang}.where", w.short(condition), *pair(w, left, right))


@says(*(f"arith.{name}" for name in ("extf", "truncf", "extsi", "sitofp", "trunci", "fptosi")), "tt.fp_to_fp")
@says("tt.int_to_ptr", "tt.ptr_to_int")
def _cast(w: Writer, op: Operation) -> str:
    source, result = op.operands[0], op.results[0].type
    if result.element.bits == 1:
        return f"({w.text(source)}.to({w.lang}.int32) & 1) != 0"
    rounding = '"rtz"' if op.attribute("rounding") == _TOWARDS_ZERO else None
    text = call(f"{w.text(source)}.to", w.dtype(result), fp_downcast_rounding=rounding)
    return f"-{text}" if source.type.element.bits == 1 else text


@says("arith.extui", "arith.uitofp")
def _cast_unsigned(w: Writer, op: Operation) -> str:
    source = op.operands[0]
    text = w.text(source) if source.type.element.bits == 1 else unsigned(w, source)
    return f"{text}.to({w.dtype(op.results[0].type)})"


@says("arith.fptoui")
def _cast_to_unsigned(w: Writer, op: Operation) -> str:
    result = op.results[0].type
    return f"{w.text(op.operands[0])}.to({w.dtype(result, 'u')}).to({w.dtype(result)})"


@says("arith.bitcast", "tt.bitcast")
def _bitcast(w: Writer, op: Operation) -> str:
    result = op.results[0].type
    return call(f"{w.text(op.operands[0])}.to", w.dtype(result), bitcast=not result.element.pointee)
