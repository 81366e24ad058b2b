"""`ldmatrix`, `stmatrix` and `movmatrix`: each permutes the bytes of a warp's 16-byte rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ttlit.base.formats import FORMATS
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.spaces import GENERIC, SHARED
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import rearranged

_ROW = 16
_PACKED = {"b6x16_p32": FORMATS["e3m2"], "b4x16_p64": FORMATS["e2m1"]}  # 16 values in a row, then padding
# For a lane's quad, its place in the quad, a register of the matrix and a byte of that: the row and
# the byte there. With the rows that a matrix has in memory.
_Where = Callable[[Array, Array, Array, Array], tuple[Array, Array]]
_LAYOUTS: dict[tuple[str, bool], tuple[int, _Where]] = {
    ("m8n8", False): (8, lambda quad, place, register, byte: (quad, 4 * place + byte)),
    ("m8n16", False): (8, lambda quad, place, register, byte: (quad, 4 * place + byte)),
    ("m8n8", True): (8, lambda quad, place, register, byte: (2 * place + byte // 2, 2 * quad + byte % 2)),
    ("m16n8", True): (8, lambda quad, place, register, byte: (2 * place + byte % 2, quad + byte // 2 * 8)),
    ("m16n16", True): (16, lambda quad, place, register, byte: (4 * place + byte, quad + 8 * register)),
}


class _Permutation:
    def __init__(self, shape: str, transposed: bool, matrices: int) -> None:
        rows, where = _LAYOUTS[shape, transposed]
        self.rows = rows * matrices
        self.registers = self.rows // 8
        matrix, register, lane, byte = np.indices((matrices, rows // 8, WARP, 4))
        row, column = where(lane // 4, lane % 4, register, byte)
        picks = ((matrix * rows + row) * _ROW + column).reshape(self.registers, WARP, 4)
        # Move the widest pieces that stay whole.
        self.piece = 4 if not transposed else 2 if shape == "m8n8" else 1
        self._picks = picks[:, :, :: self.piece].reshape(self.registers, 1, -1) // self.piece
        self._for_warps: dict[int, Array] = {}
        self._inverses: dict[int, Array] = {}

    def picks(self, warps: int) -> Array:
        if warps not in self._for_warps:
            starts = np.arange(warps)[:, None] * (self.rows * _ROW // self.piece)
            self._for_warps[warps] = (self._picks + starts).reshape(self.registers, -1)
        return self._for_warps[warps]

    def to_registers(self, rows: Array) -> Array:
        pieces = rows.view(f"u{self.piece}").reshape(*rows.shape[:-2], -1)
        return pieces.take(self.picks(rows.shape[-2] // self.rows), axis=-1).view(np.uint32)

    def to_rows(self, registers: Array) -> Array:
        members, warps = registers.shape[:-2], registers.shape[-1] // WARP
        if warps not in self._inverses:
            self._inverses[warps] = np.argsort(self.picks(warps), axis=None)
        pieces = np.ascontiguousarray(registers).view(f"u{self.piece}").reshape(*members, -1)
        return pieces.take(self._inverses[warps], axis=-1).view(np.uint8).reshape(*members, -1, _ROW)


_permutation = lru_cache(maxsize=None)(_Permutation)


def _take_permutation(op: Decoder, shapes: tuple[str, ...], which: int) -> tuple[str, _Permutation]:
    op.need("sync")
    op.need("aligned")
    shape, transposed = op.need(*shapes), op.take("trans") is not None
    matrices = 1 if op.name == "movmatrix" else int(op.need("x1", "x2", "x4")[1])
    if (shape, transposed) not in _LAYOUTS:
        op.refuse()
    permutation = _permutation(shape, transposed, matrices)
    op.expect_operands(2)
    if len(op.items(which)) != permutation.registers or permutation.rows > WARP:
        op.refuse("a vector of this length")
    return shape, permutation


@lru_cache(maxsize=256)
def _addressing(lanes: Lanes, rows: int) -> Lanes:
    """The lanes that give the address of a row."""
    chosen = lanes.where(lanes.ids % WARP < rows)
    assert chosen is not None
    return chosen


@instruction("ldmatrix")
def load_matrix(op: Decoder) -> Step:
    shape, permutation = _take_permutation(op, ("m8n8", "m8n16", "m16n16"), 0)
    space = SHARED if op.take("shared", "shared::cta") else GENERIC
    types = {"m8n8": ("b16",), "m8n16": ("b8x16",), "m16n16": ("b8", "b8x16")}[shape]
    packed = _PACKED[op.need(*_PACKED)] if op.need(*types) == "b8x16" else None
    result, address = op.results(0, "b32"), op.address(1)

    def distribute(rows: Array) -> Array:
        return permutation.to_registers(packed.split(rows[..., : 2 * packed.bits]) if packed else rows)

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge_whole(lanes)
        givers = _addressing(lanes, permutation.rows)
        rows = space.load(Actor(cta, givers), address.read(cta, givers), _ROW)
        result.write(cta, lanes, *rearranged(rows, distribute))

    return step


@instruction("stmatrix")
def store_matrix(op: Decoder) -> Step:
    shape, permutation = _take_permutation(op, ("m8n8", "m16n8"), 1)
    space = SHARED if op.take("shared", "shared::cta") else GENERIC
    op.need("b16" if shape == "m8n8" else "b8")
    address, data = op.address(0), op.sources(1, "b32")

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge_whole(lanes)
        givers = _addressing(lanes, permutation.rows)
        rows = rearranged(data.read(cta, lanes), permutation.to_rows)
        space.store(Actor(cta, givers), address.read(cta, givers), *rows)

    return step


@instruction("movmatrix")
def transpose_matrix(op: Decoder) -> Step:
    if "trans" not in op.modifiers:
        op.refuse()
    _, transposed = _take_permutation(op, ("m8n8",), 0)
    op.need("b16")
    result, data = op.results(0, "b32"), op.sources(1, "b32")

    def transpose(registers: Array) -> Array:
        return transposed.to_registers(_permutation("m8n8", False, 1).to_rows(registers))

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge_whole(lanes)
        result.write(cta, lanes, *rearranged(data.read(cta, lanes), transpose))

    return step
