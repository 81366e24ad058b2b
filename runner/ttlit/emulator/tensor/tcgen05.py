"""The pipeline of Blackwell's tensor core: `tcgen05.mma`, `cp` and `commit`, each issued by one thread.

Each quarter of tensor memory has a data path of its own, which reads A and the scales from its own lanes.
So matrices here are [quarter, row, K], and the result is [quarter, column, row], as it is stored.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ttlit.emulator.api import (
    Actor,
    Array,
    Cta,
    Decoder,
    Footprint,
    Lanes,
    Step,
    Stream,
    Undefined,
    instruction,
)
from ttlit.emulator.ptx.syntax import Bracketed, Several
from ttlit.emulator.tensor import instruction_descriptor
from ttlit.emulator.tensor.clusters import at_same_offset, cta_group, masked_ctas, take_cta_group
from ttlit.emulator.tensor.faults import Invalid, for_each
from ttlit.emulator.tensor.formats import Format
from ttlit.emulator.tensor.instruction_descriptor import KINDS, Product, Side
from ttlit.emulator.tensor.multiply import Arithmetic
from ttlit.emulator.tensor.operands import Matrix, from_shared, stacked, undefined_in_result
from ttlit.emulator.tensor.rounding import Adder, Factor
from ttlit.emulator.tensor.shared_tiles import CHUNK, Descriptor, k_major_chunks, tcgen05_descriptor
from ttlit.emulator.tensor.tmem_layouts import LANES, QUARTER, copied_rows, split_address
from ttlit.errors import CannotJudge

PIPELINE = Stream("tcgen05.commit and a wait on its mbarrier", async_proxy=True, in_order=True)

_ADDER = Adder(kept_bits=25)
_FP4_ADDER = Adder(kept_bits=35, presummed=16)
_A_COLUMNS = 8
# For each block-scaled kind, how many scales a row has, by the modifier that says so.
_SCALES_PER_ROW: dict[str, dict[str | None, int]] = {
    "mxf8f6f4": {None: 1, "scale_vec::1X": 1, "block32": 1},
    "mxf4": {None: 2, "scale_vec::2X": 2, "block32": 2},
    "mxf4nvf4": {"scale_vec::2X": 2, "block32": 2, "scale_vec::4X": 4, "block16": 4},
}


@lru_cache(maxsize=4096)
def _cells(
    address: int, columns: int, rows: int = QUARTER, offsets: tuple[int, ...] = (0, 0, 0, 0)
) -> Footprint:
    """[quarter, column, row]. Each quarter starts its own offset in columns after the address."""
    lane, column = split_address(address)
    if lane % rows or lane + rows > QUARTER:
        allowed = "0" if rows == QUARTER else f"0 or {rows}"
        raise Invalid("misaligned", f"a matrix in tensor memory starts at lane {lane}, not at {allowed}")
    corners = np.arange(0, LANES, QUARTER) + lane + (column + np.array(offsets)) * LANES
    return Footprint(corners[:, None] + np.arange(columns) * LANES, rows)


def _from_tmem(
    owner: Cta, actor: Actor, cells: Footprint, element: Format, codes: Callable[[Array], Array]
) -> Matrix:
    words, undefined = owner.tmem.read(actor, cells)
    values = element.values(codes(words))
    return (
        Matrix(values) if undefined is None else Matrix(values, codes(undefined.bits) != 0, undefined.origin)
    )


class _Shape:
    """How a product is spread over the quarters of one CTA."""

    def __init__(self, product: Product, ctas: int) -> None:
        self.product = product
        self.height = product.m // ctas
        # A pair with 64 rows each puts the right half of the result into the upper 64 lanes.
        self.folded = ctas == 2 and self.height == 64
        self.rows = QUARTER if self.folded else self.height // 4
        self.columns = product.n // 2 if self.folded else product.n
        self.row_blocks = (0, 1, 0, 1) if self.folded else (0, 1, 2, 3)
        self.a_rows = np.arange(self.height).reshape(-1, self.rows)[list(self.row_blocks)]
        self.b_rows = np.arange(product.n).reshape(2, -1).repeat(2, axis=0)
        self.arithmetic = Arithmetic(
            product.result, _FP4_ADDER if product.k == 64 else _ADDER, product.saturate
        )

    def from_shared(self, owner: Cta, actor: Actor, descriptor: int, side: Side, rows: int) -> Matrix:
        tile = tcgen05_descriptor(descriptor)
        return from_shared(owner, actor, tile, side.format, (rows, self.product.k), side.transposed)

    def b(self, group: list[Cta], actor: Actor, descriptor: int) -> Matrix:
        """Each CTA of a pair holds half of the columns."""
        side, share = self.product.b, self.product.n // len(group)
        parts = [self.from_shared(owner, actor, descriptor, side, share) for owner in group]
        whole = (stacked(*parts) if len(parts) > 1 else parts[0]).negated(side.negated)
        return whole.arranged(self.b_rows) if self.folded else whole

    def a_from_tmem(self, owner: Cta, actor: Actor, address: int) -> Matrix:
        element = self.product.a.format
        if self.product.a.transposed:
            raise Invalid("fault", "an A in tensor memory cannot be transposed")

        def codes(words: Array) -> Array:
            rows = np.ascontiguousarray(words.swapaxes(1, 2))
            if element.bits >= 8 or self.product.k == 64:
                return element.split(rows)
            # A narrow element has a byte of its own, with its sign in bit 5.
            return (rows.view(np.uint8) & 0x3F) >> 6 - element.bits

        return _from_tmem(owner, actor, _cells(address, _A_COLUMNS, self.rows), element, codes)

    def scales(self, owner: Cta, actor: Actor, address: int, of_a: bool, count: int) -> Matrix:
        """Those of row r are in lane r % 32 and column r // 32, in every quarter."""
        element = self.product.scale_format
        assert element is not None
        first = (self.product.a if of_a else self.product.b).scale_byte
        if first % count or (element.name == "ue4m3" and count != 4):
            raise Invalid("fault", f"{count} scales of {element.name} per row cannot start at byte {first}")
        rows = self.rows if of_a else self.columns
        cells = _cells(address, 1, offsets=self.row_blocks) if of_a else _cells(address, -(-rows // QUARTER))
        return _from_tmem(
            owner,
            actor,
            cells,
            element,
            lambda words: words.view(np.uint8).reshape(4, -1, 4)[:, :rows, first : first + count],
        )

    def accumulate(
        self, owner: Cta, actor: Actor, address: int, a: list[Matrix], b: list[Matrix], keep: float
    ) -> None:
        """`a` and `b` hold a matrix, and then any scales. `keep` multiplies the old result."""
        result = self.product.result
        cells = _cells(address, self.columns, self.rows)
        c = None
        if keep:  # an f16 has a cell of its own
            c = _from_tmem(
                owner, actor, cells, result, lambda words: words.astype(f"u{result.bits // 8}", copy=False)
            )
            c = c if keep == 1 else c._replace(values=c.values * keep)
        left, right = self._factor(b, self.product.b), self._factor(a, self.product.a)
        codes = self.arithmetic.multiply(left, right, c and c.values, owner.machine.settings.exact_mma)
        words = codes.astype(np.uint32, copy=False)
        owner.tmem.write(actor, cells, words, undefined_in_result(words, b, a, c))

    def _factor(self, matrices: list[Matrix], side: Side) -> Factor:
        scale_format = self.product.scale_format
        return Factor(
            matrices[0].values, side.format, scale_format and Factor(matrices[1].values, scale_format)
        )


@lru_cache(maxsize=1024)
def _shape(bits: int, kind: str, ctas: int) -> _Shape:
    return _Shape(instruction_descriptor.decode(bits, kind, ctas), ctas)


@instruction("tcgen05.mma")
def _mma(op: Decoder) -> Step:
    if lacking := op.take("sp", "ws", "ashift"):
        op.refuse(f"`.{lacking}`")
    ctas = take_cta_group(op)
    kind = op.need(*(f"kind::{name}" for name in KINDS)).removeprefix("kind::")
    op.match(r"collector::a::(fill|use|lastuse|discard)")  # a hint: the hardware may always read A again
    d_address = op.address(0)
    a_address = op.address(1) if isinstance(op.operand(1), Bracketed) else None
    a_descriptor = None if a_address else op.source(1, "b64")
    b_descriptor, bits = op.source(2, "b64"), op.source(3, "b32")
    scale_addresses, scale_count, disabled_lanes = [], 0, []
    if kind in _SCALES_PER_ROW:
        op.need("block_scale")
        counts = _SCALES_PER_ROW[kind]
        scale_count = counts.get(op.take(*filter(None, counts))) or op.refuse()
        scale_addresses = [op.address(4), op.address(5)]
    elif isinstance(op.operand(4), Several):
        disabled_lanes = [op.source(item, "b32") for item in op.items(4)]
    position = 4 + len(scale_addresses) + bool(disabled_lanes)
    accumulate = op.source(position, "pred")
    fades = kind in ("f16", "tf32") and len(op.operands) == position + 2
    op.expect_operands(position + 1 + fades)
    fade = 0.5 ** op.constant(position + 1) if fades else 1.0

    def run(cta: Cta, thread: Lanes) -> None:
        if any(mask.uniform(cta, thread) for mask in disabled_lanes):
            raise CannotJudge("the emulator lacks disabled output lanes in `tcgen05.mma`")
        shape, group = _shape(bits.uniform(cta, thread), kind, ctas), cta_group(cta, thread, ctas)
        actor, d = Actor(cta, thread, PIPELINE), d_address.uniform(cta, thread)
        b = shape.b(group, actor, b_descriptor.uniform(cta, thread))
        keep = fade if accumulate.uniform(cta, thread) else 0.0
        for owner in group:
            if a_descriptor is not None:
                descriptor = a_descriptor.uniform(cta, thread)
                a = shape.from_shared(owner, actor, descriptor, shape.product.a, shape.height).arranged(
                    shape.a_rows
                )
            else:
                assert a_address is not None
                address = a_address.uniform(cta, thread)
                if (lanes := (split_address(address)[0], split_address(d)[0]))[0] != lanes[1]:
                    raise Invalid(
                        "misaligned", f"A and D must start in the same lane, but start in lanes {lanes}"
                    )
                a = shape.a_from_tmem(owner, actor, address)
            factors = [a.negated(shape.product.a.negated)], [b]
            for factor, scales in zip(factors, scale_addresses, strict=False):
                factor.append(
                    shape.scales(owner, actor, scales.uniform(cta, thread), factor is factors[0], scale_count)
                )
            shape.accumulate(owner, actor, d, *factors, keep)

    return for_each(1, run)


@lru_cache(maxsize=4096)
def _copied_chunks(tile: Descriptor, multicast: str | None, width: int) -> Footprint:
    """[lane, chunk]"""
    return Footprint(k_major_chunks(tile, LANES, width)[copied_rows(multicast)] * CHUNK, CHUNK)


@instruction("tcgen05.cp")
def _copy(op: Decoder) -> Step:
    ctas = take_cta_group(op)
    shape = op.need("128x256b", "128x128b", "64x128b", "32x128b")
    choices = {"64x128b": ("warpx2::02_13", "warpx2::01_23"), "32x128b": ("warpx4",)}.get(shape)
    multicast = op.need(*choices) if choices else None
    width = 2 if shape == "128x256b" else 1
    op.expect_operands(2)
    address, descriptor = op.address(0), op.source(1, "b64")

    def cells(chunks: Array) -> Array:
        return chunks.view(np.uint32).reshape(4, QUARTER, -1).swapaxes(1, 2)

    def run(cta: Cta, thread: Lanes) -> None:
        source = _copied_chunks(tcgen05_descriptor(descriptor.uniform(cta, thread)), multicast, width)
        target, actor = _cells(address.uniform(cta, thread), 4 * width), Actor(cta, thread, PIPELINE)
        for owner in cta_group(cta, thread, ctas):
            chunks, undefined = owner.shared.read(actor, source)
            undefined = undefined and Undefined(cells(undefined.bits), undefined.origin)
            owner.tmem.write(actor, target, cells(chunks), undefined)

    return for_each(1, run)


@instruction("tcgen05.commit")
def _commit(op: Decoder) -> Step:
    ctas = take_cta_group(op)
    op.need("mbarrier::arrive::one"), op.need("b64"), op.take("shared::cluster")
    multicast = bool(op.take("multicast::cluster"))
    op.expect_operands(1 + multicast)
    address, mask = op.address(0), op.source(1, "b16") if multicast else None

    def run(cta: Cta, thread: Lanes) -> None:
        cta_group(cta, thread, ctas)
        # Of a generic address, ptxas uses only the low half. Triton relies on that up to 3.6.
        barrier = address.uniform(cta, thread) & 0xFFFFFFFF
        barriers = (
            [at_same_offset(barrier, each.rank) for each in masked_ctas(cta, thread, mask)]
            if mask
            else [barrier]
        )
        for each in barriers:
            cta.mbarrier(each, thread).arrive(cta, thread, after=PIPELINE)

    return for_each(1, run)
