"""How a `tcgen05.mma` is spread over tensor memory.

Each quarter of the lanes has a data path of its own, which reads A and the scales from those lanes. So
operands here are [quarter, row, K], and the result is [quarter, column, row], as it is stored. Where
all four have the same B and no scales, they count as one of 128 lanes.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ttlit.devices.emulator.lanes import Array
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.footprint import Footprint
from ttlit.devices.emulator.memory.tensor_memory import LANES
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.registers import rearranged
from ttlit.devices.emulator.tensor.faults import Invalid
from ttlit.devices.emulator.tensor.instruction_descriptor import Factor, Product
from ttlit.devices.emulator.tensor.matrix import Matrix, stacked
from ttlit.devices.emulator.tensor.multiply import Arithmetic
from ttlit.devices.emulator.tensor.operands import from_shared
from ttlit.devices.emulator.tensor.rounding import FP4_ADDER, HOPPER_ADDER
from ttlit.devices.emulator.tensor.shared_tiles import tcgen05_descriptor
from ttlit.devices.emulator.tensor.tmem_layouts import QUARTER, split_address

_A_COLUMNS = 8


@lru_cache(maxsize=4096)
def cells_at(
    address: int, columns: int, rows: int = QUARTER, offsets: tuple[int, ...] = (0,) * 4
) -> Footprint:
    """[quarter, column, row]. Each quarter starts its own offset in columns after the address."""
    lane, column = split_address(address)
    if lane % rows or lane + rows > max(rows, QUARTER):
        allowed = "0" if rows >= QUARTER else f"0 or {rows}"
        raise Invalid("misaligned", f"a matrix in tensor memory starts at lane {lane}, not at {allowed}")
    corners = (np.arange(0, LANES, QUARTER) + lane + (column + np.array(offsets)) * LANES)[: LANES // rows]
    return Footprint(corners[:, None] + np.arange(columns) * LANES, rows)


class DataPaths:
    """Those of one CTA, for one instruction descriptor."""

    def __init__(self, product: Product, ctas: int) -> None:
        self.product = product
        self.height = product.m // ctas
        # A pair with 64 rows each puts the right half of the result into the upper 64 lanes.
        self.folded = ctas == 2 and self.height == 64
        is_one_path = self.height == LANES and product.scale_format is None
        self.rows = LANES if is_one_path else QUARTER if self.folded else self.height // 4
        self.columns = product.n // 2 if self.folded else product.n
        self.row_blocks = (0, 1, 0, 1) if self.folded else (0, 1, 2, 3)
        adder = FP4_ADDER if product.k == 64 else HOPPER_ADDER
        self.arithmetic = Arithmetic(product.result, adder, product.saturate)

    def _from_shared(self, owner: Cta, actor: Actor, descriptor: int, side: Factor, rows: int) -> Matrix:
        tile = tcgen05_descriptor(descriptor)
        shape, is_right = (rows, self.product.k), side is self.product.a  # it computes the transpose
        return from_shared(owner, actor, tile, side.format, shape, side.transposed, is_right)

    def _a_by_quarter(self, whole: Array) -> Array:
        blocks = whole.reshape(*whole.shape[:-2], -1, self.rows, self.product.k)
        return blocks.take(self.row_blocks, axis=-3) if self.folded else blocks

    def _b_by_quarter(self, whole: Array) -> Array:
        blocks = whole.reshape(*whole.shape[:-2], -1, self.columns, self.product.k)
        return blocks.repeat(2, axis=-3) if self.folded else blocks

    def b_from_shared(self, group: list[Cta], actor: Actor, descriptor: int) -> Matrix:
        """Each CTA of a pair holds half of the columns."""
        share = self.product.n // len(group)
        parts = [self._from_shared(owner, actor, descriptor, self.product.b, share) for owner in group]
        whole = stacked(*parts) if len(parts) > 1 else parts[0]
        return whole.arranged(self._b_by_quarter)

    def a_from_shared(self, owner: Cta, actor: Actor, descriptor: int) -> Matrix:
        return self._from_shared(owner, actor, descriptor, self.product.a, self.height).arranged(
            self._a_by_quarter
        )

    def a_from_tmem(self, owner: Cta, actor: Actor, address: int, result_address: int) -> Matrix:
        element, lanes = self.product.a.format, (split_address(address)[0], split_address(result_address)[0])
        if self.product.a.transposed:
            raise Invalid("fault", "an A in tensor memory cannot be transposed")
        if lanes[0] != lanes[1]:
            raise Invalid("misaligned", f"A and D must start in the same lane, but start in lanes {lanes}")

        def codes(words: Array) -> Array:
            return element.split(np.ascontiguousarray(words.swapaxes(-1, -2)), bytewise=self.product.k < 64)

        return Matrix.of(
            owner.tmem.read(actor, cells_at(address, _A_COLUMNS, self.rows)), element, codes, is_b=True
        )

    def scales(self, owner: Cta, actor: Actor, address: int, side: Factor, count: int) -> Matrix:
        """Those of row r are in lane r % 32 and column r // 32, in every quarter."""
        element, first = self.product.scale_format, side.scale_byte
        assert element is not None
        if first % count or (element.name == "ue4m3" and count != 4):
            raise Invalid("fault", f"{count} scales of {element.name} per row cannot start at byte {first}")
        if side is self.product.a:
            rows, cells = self.rows, cells_at(address, 1, offsets=self.row_blocks)
        else:
            rows, cells = self.columns, cells_at(address, -(-self.columns // QUARTER))

        def codes(words: Array) -> Array:
            return words.view(np.uint8).reshape(*words.shape[:-2], -1, 4)[..., :rows, first : first + count]

        return Matrix.of(owner.tmem.read(actor, cells), element, codes)

    def accumulate(self, owner: Cta, actor: Actor, address: int, a: Matrix, b: Matrix, keep: float) -> None:
        """`keep` multiplies the old result, which is not read if that is 0. An f16 has a cell of its own."""
        product, cells, c, into = self.product, cells_at(address, self.columns, self.rows), None, None
        if keep:
            old = owner.tmem.read(actor, cells, borrows=True)
            old = rearranged(old, lambda words: words.astype(product.result.raw, copy=False))
            c, into = Matrix.of_sums(old, product.result).times(keep), old[0] if owner.batch else None
        a = a.times(1 if product.a.negated == product.b.negated else -1)
        codes = self.arithmetic.multiply(b, a, c, owner.machine.conditions.exact_mma, into)
        words = rearranged(codes, lambda each: each.astype(np.uint32, copy=False))
        owner.tmem.write(actor, cells, *words, is_in_place=codes[0] is into)
