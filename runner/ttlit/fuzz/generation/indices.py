"""Integer tensors of the kinds that AxisInfo reasons about, each with bounds on its elements."""

from __future__ import annotations

from dataclasses import dataclass

from ttlit.fuzz.generation import configuration, dtypes
from ttlit.fuzz.generation.builder import Builder, Position
from ttlit.fuzz.generation.forms import I32, Form, Term, array

_WIDEST = 1 << 14  # past which an index is not multiplied, so that buffers stay small and nothing wraps
_POWERS = (1, 2, 2, 4, 4, 4, 8, 8, 16, 32)
_SIGNED = ("slt", "slt", "sle", "sgt", "sge", "eq", "ne")


@dataclass(frozen=True)
class Index:
    value: Term
    least: int
    most: int


def along(b: Builder, like: Form, axis: int, start: int = 0) -> Term:
    """Each element's coordinate. Every other side is 1."""

    def build(form: Form, axis: int) -> Term:
        if form.rank == 1:
            return b.emit("tt.make_range", [], form, start=start, end=start + form.size)
        added = form.rank - 1 if axis == 0 else 0
        return b.emit("tt.expand_dims", [build(form.without(added), max(axis - 1, 0))], form, axis=added)

    thin = Form(
        tuple(side if each == axis else 1 for each, side in enumerate(like.shape)), "i32", like.layout
    )
    return b.once((thin, axis, start), lambda: build(thin, axis))


def tile(b: Builder, *, is_distinct: bool) -> Position:
    """Which of a buffer's tiles to access here. A distinct one is no other program's or iteration's."""
    positions = [each for each in b.positions() if each.count > 1 and (is_distinct or b.dice.chance(0.9))]
    value, count = positions[0].value if positions else b.constant(I32, 0), 1
    for number, position in enumerate(positions):
        if number:
            value = b.apply("muli", value, position.count) if is_distinct else value
            value = b.apply("addi", value, position.value)
        count = count * position.count if is_distinct else count + position.count - 1
    return Position(value, count)


def _range(b: Builder, form: Form) -> Index:
    axis = form.rank - 1 if b.dice.chance(0.5) else b.dice.between(0, form.rank - 1)
    start = b.dice.pick((0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 16))
    return Index(b.broadcast(along(b, form, axis, start), form.shape), start, start + form.shape[axis] - 1)


def _uniform(b: Builder, form: Form, near: Index) -> Index:
    if b.dice.chance(0.2):
        position, scale = b.dice.pick(b.positions()), b.dice.pick(_POWERS)
        return Index(b.splat(b.apply("muli", position.value, scale), form), 0, (position.count - 1) * scale)
    multiple = b.dice.pick((1, 2, 4, 16, 16))
    number = b.dice.between(near.least, near.most + 1) // multiple * multiple
    value = b.splat(b.parameter(number), form) if b.dice.chance(0.5) else b.constant(form, number)
    return Index(value, number, number)


def _loaded(b: Builder, at: Index) -> Index:
    most = b.dice.pick((3, 15, 63))
    place = b.apply("subi", at.value, at.least) if at.least else at.value
    base = b.buffer("INPUT", "i32", dtypes.whole_numbers("i32", at.most - at.least + 1, 0, most))
    pointers = b.splat(base, place.form)
    pointers = b.emit("tt.addptr", [pointers, place], pointers.form)
    return Index(b.emit("tt.load", [pointers], place.form, operandSegmentSizes=array(1, 0, 0)), 0, most)


def _with_constant(b: Builder, index: Index) -> Index:
    value, least, most = index.value, index.least, index.most
    number = b.dice.pick(_POWERS) if b.dice.chance(0.8) else b.dice.pick((3, 6, 12, 24))
    operand = b.splat(b.parameter(number), value.form) if b.dice.chance(0.15) else number
    shift, sign = b.dice.between(0, 4), "u" if least >= 0 and b.dice.chance(0.3) else "s"
    kinds = ["divide"] * 5 + ["remainder", "remainder", "shift_right", "mask", "cast"]
    kinds += ["multiply", "shift_left"] if max(most, -least) * 32 < _WIDEST else []
    match b.dice.pick(kinds):
        case "divide":
            return Index(b.apply(f"div{sign}i", value, operand), least // number, -(-most // number))
        case "remainder":
            return Index(b.apply(f"rem{sign}i", value, operand), 1 - number if least < 0 else 0, number - 1)
        case "shift_right" if b.dice.chance(0.3):
            amounts = b.splat(b.parameter(shift), value.form)
            if b.dice.chance(0.5):
                amounts = b.apply("andi", _range(b, value.form).value, 3)
            return Index(b.apply(f"shr{sign}i", value, amounts), min(least, 0), max(most, 0))
        case "shift_right":
            return Index(b.apply(f"shr{sign}i", value, shift), least >> shift, most >> shift)
        case "shift_left":
            return Index(b.apply("shli", value, shift), least << shift, most << shift)
        case "multiply" if b.uses("negative_indices"):
            return Index(b.apply("muli", value, -number), -most * number, -least * number)
        case "multiply":
            return Index(b.apply("muli", value, operand), least * number, most * number)
        case "mask" if b.dice.chance(0.5):
            return Index(b.apply("andi", value, -1 << shift), least >> shift << shift, most)
        case "mask":
            return Index(b.apply("andi", value, number - 1), 0, number - 1)
    narrow = b.emit("arith.trunci", [value], value.form.but(dtype="i8"))
    if b.dice.chance(0.5):
        return Index(b.emit("arith.extui", [narrow], value.form), 0, 255)
    return Index(b.emit("arith.extsi", [narrow], value.form), -128, 127)


def _with_other(b: Builder, left: Index, right: Index) -> Index:
    name = b.dice.pick(("addi", "addi", "addi", "subi", "minsi", "maxsi", "xori", "ori", "select"))
    least, most = min(left.least, right.least), max(left.most, right.most)
    if name == "select":
        chosen = condition(b) if b.dice.chance(0.3) else _compared(b, left)
        return Index(b.select(chosen, left.value, right.value), least, most)
    if name == "subi" and not b.uses("negative_indices"):
        top = b.constant(left.value.form, left.most)
        return Index(b.apply("subi", top, left.value), 0, left.most - left.least)
    if name == "addi":
        least, most = left.least + right.least, left.most + right.most
    elif name == "subi":
        least, most = left.least - right.most, left.most - right.least
    elif name in ("xori", "ori"):
        limit = 1 << max(most, -least).bit_length()
        least, most = -limit if least < 0 else 0, limit - 1
    return Index(b.apply(name, left.value, right.value), least, most)


def expression(b: Builder, like: Form, depth: int | None = None) -> Index:
    form = like.but(dtype="i32")
    index = _range(b, form)
    for _ in range(b.dice.pick(configuration.INDEX_DEPTHS) if depth is None else depth):
        if b.uses("negative_indices"):
            below = b.dice.pick((1, 3, 4, 8, 16, 32))
            index = Index(b.apply("subi", index.value, below), index.least - below, index.most - below)
        if b.uses("loaded_indices"):
            index = _loaded(b, index)
        elif b.dice.chance(0.65):
            index = _with_constant(b, index)
        else:
            other = (
                _uniform(b, form, index) if b.dice.chance(0.6) else expression(b, form, b.dice.between(0, 1))
            )
            index = _with_other(b, *b.dice.shuffled((index, other)))
    return index


def _compared(b: Builder, index: Index) -> Term:
    form = index.value.form
    if b.dice.chance(0.5):  # as a check of bounds is
        return b.compare("slt", index.value, _uniform(b, form, index).value)
    other = _uniform(b, form, index) if b.dice.chance(0.7) else _range(b, form)
    predicate = b.dice.pick(_SIGNED if b.dice.chance(0.85) else ("ult", "ule", "ugt", "uge"))
    return b.compare(predicate, *b.dice.shuffled((index.value, other.value)))


def condition(b: Builder) -> Term:
    """A scalar that may change with the program or the iteration."""
    position = b.positions()[-1]
    if position.count == 1 or b.dice.chance(0.2):
        return b.compare("sgt", b.parameter(b.dice.between(0, 1)), 0)
    if b.dice.chance(0.5):
        return b.compare("eq", b.apply("remsi", position.value, b.number(2)), b.dice.between(0, 1))
    return b.compare(b.dice.pick(_SIGNED), position.value, b.number(b.dice.between(0, position.count - 1)))


def mask(b: Builder, like: Form, near: Index | None = None) -> Term:
    """`near` is the index that it guards, which masks are usually about."""
    if not like.shape or b.dice.chance(0.1):
        return b.splat(condition(b), like)
    if near and b.dice.chance(0.7):
        return _compared(b, near)
    if b.uses("index_arithmetic"):
        first = _compared(b, expression(b, like))
        if b.dice.chance(0.75):
            return first
        return b.apply(b.dice.pick(("andi", "ori", "xori")), first, _compared(b, expression(b, like, 0)))
    axis = b.dice.between(0, like.rank - 1)
    side, coordinates = like.shape[axis], along(b, like, axis)
    end = b.parameter(max(side - b.dice.pick((0, 1, 3, 16, side // 2)), 1))
    return b.broadcast(b.compare("slt", coordinates, b.splat(end, coordinates.form)), like.shape)
