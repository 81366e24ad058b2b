"""Accesses through tensor descriptors, whose blocks may reach past the tensor's edge."""

from __future__ import annotations

import math
from collections.abc import Callable

from ttlit.fuzz.generation import dtypes, indices, spellings
from ttlit.fuzz.generation.builder import Builder
from ttlit.fuzz.generation.forms import I32, I64, Form, Shape, Term, array, plain

_LONGEST_SIDE, _CHUNK_BITS = 256, 128
_REDUCTIONS = {"add": 1, "min": 2, "max": 3, "and": 6, "or": 7, "xor": 8}
_ZERO_PADDING = 1


def can_move(form: Form) -> bool:
    return bool(form.shape) and form.shape[-1] * form.bits >= _CHUNK_BITS and max(form.shape) <= _LONGEST_SIDE


def _can_gather(form: Form) -> bool:
    return form.rank == 2 and form.shape[0] >= 8 and form.shape[1] * form.bits >= 256 and form.bits <= 32


def describe(b: Builder, role: str, block: Form, stored: Shape, contents: Callable[[int], str]) -> Term:
    # The last side shrinks by 16 bytes, as the hardware writes no smaller piece.
    cuts = [3] * (len(stored) - 1) + [_CHUNK_BITS // block.bits]
    shape = [
        side - cut if side > cut and b.dice.chance(0.25) else side
        for side, cut in zip(stored, cuts, strict=True)
    ]
    type_, values = spellings.descriptor_type(b, block), contents(math.prod(stored))
    if b.has_layouts or (b.target.capability >= 90 and b.dice.chance(0.6)):
        b.traits.add("host_descriptors")
        view = f"{values}.reshape({list(stored)})[{', '.join(f':{side}' for side in shape)}]"
        return b.argument(role, type_, block.dtype, f"desc({view})")
    base = b.buffer(role, block.dtype, values, is_aligned=True)
    with b.outside(b.depth if b.dice.chance(0.85) else 0):
        strides = [b.constant(I64, math.prod(stored[axis + 1 :])) for axis in range(len(stored))]
        operands = [base, *(b.number(side, 0.2) for side in shape), *strides]
        return b.emit("tt.make_tensor_descriptor", operands, plain(type_), padding=_ZERO_PADDING)


def _block(b: Builder, role: str, form: Form, contents: Callable[[int], str]) -> tuple[Term, list[Term]]:
    """A descriptor, and the coordinates of this place's tile."""
    tile, axis = indices.tile(b, is_distinct=role == "OUTPUT"), b.dice.between(0, form.rank - 1)
    descriptor = describe(b, role, form, form.with_side(axis, form.shape[axis] * tile.count).shape, contents)
    coordinates = [b.constant(I32, 0)] * form.rank
    coordinates[axis] = b.apply("muli", tile.value, form.shape[axis])
    if role == "INPUT" and form.rank > 1 and b.dice.chance(0.15):
        coordinates[0] = b.apply("addi", coordinates[0], b.number(b.dice.pick((-2, 1, 3))))
    return descriptor, coordinates


def load(b: Builder, form: Form, contents: Callable[[int], str]) -> Term:
    if _can_gather(form) and b.uses("descriptor_gathers"):
        count, tile = form.shape[0], indices.tile(b, is_distinct=False)
        descriptor = describe(b, "INPUT", form.with_side(0, 1), (count, form.shape[1] * tile.count), contents)
        listed = Form((count,), "i32")
        pointers = b.splat(b.buffer("INPUT", "i32", dtypes.whole_numbers("i32", count, -1, count)), listed)
        pointers = b.emit("tt.addptr", [pointers, indices.along(b, listed, 0)], pointers.form)
        rows = b.emit("tt.load", [pointers], listed, operandSegmentSizes=array(1, 0, 0))
        return b.emit(
            "tt.descriptor_gather", [descriptor, rows, b.apply("muli", tile.value, form.shape[1])], form
        )
    drops_a_side = b.target.capability >= 90 and b.dice.chance(0.12)
    descriptor, coordinates = _block(b, "INPUT", form.but(shape=(1,) * drops_a_side + form.shape), contents)
    return b.emit("tt.descriptor_load", [descriptor, *coordinates], form)


def store(b: Builder, value: Term, contents: Callable[[int], str]) -> None:
    form = value.form
    if _can_gather(form) and b.uses("descriptor_gathers"):
        count, tile = form.shape[0], indices.tile(b, is_distinct=True)
        descriptor = describe(
            b, "OUTPUT", form.with_side(0, 1), (count, form.shape[1] * tile.count), contents
        )
        rows = b.apply("xori", indices.along(b, Form((count,), "i32"), 0), b.dice.between(0, count - 1))
        b.do("tt.descriptor_scatter", descriptor, rows, b.apply("muli", tile.value, form.shape[1]), value)
        return
    descriptor, coordinates = _block(b, "OUTPUT", form, contents)
    if form.dtype in ("i32", "f16", "bf16", "f32") and b.uses("descriptor_reductions"):
        kind = "add" if form.is_float else b.dice.pick(list(_REDUCTIONS))
        b.do("tt.descriptor_reduce", descriptor, value, *coordinates, kind=_REDUCTIONS[kind])
    else:
        b.do("tt.descriptor_store", descriptor, value, *coordinates)
