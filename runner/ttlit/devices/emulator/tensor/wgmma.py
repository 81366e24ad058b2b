"""`wgmma`: a warpgroup multiplies tiles of shared memory into its registers, asynchronously."""

from __future__ import annotations

from itertools import islice

from ttlit.base.formats import FORMATS
from ttlit.devices.emulator.decoder import Decoder, Step, instruction
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.operands import Vector
from ttlit.devices.emulator.order.actors import Actor
from ttlit.devices.emulator.order.clocks import Stream
from ttlit.devices.emulator.ptx.syntax import Several
from ttlit.devices.emulator.tensor.faults import for_each
from ttlit.devices.emulator.tensor.fragments import accumulator_layout, operand_layout
from ttlit.devices.emulator.tensor.matrix import Matrix
from ttlit.devices.emulator.tensor.mma_sync import FORMS
from ttlit.devices.emulator.tensor.multiply import Arithmetic
from ttlit.devices.emulator.tensor.operands import from_registers, from_shared, read_sums, write_sums
from ttlit.devices.emulator.tensor.rounding import HOPPER_ADDER, Adder
from ttlit.devices.emulator.tensor.shared_tiles import wgmma_descriptor

WGMMA = Stream("wgmma.wait_group", async_proxy=True, in_order=True, warps=4)
_WARPGROUP = 128
_M = 64
_FP8_ADDER = Adder(kept_bits=13, result_bits=13)


def _flags(op: Decoder, first: int, count: int, off: int, on: int) -> list[bool]:
    values = [op.constant(index) for index in range(first, first + count)]
    if not set(values) <= {off, on}:
        op.refuse(f"the flags {values}")
    return [value == on for value in values]


def _is_partial_sum(op: Decoder) -> bool:
    """Whether an addition, which LLVM may have fused, takes the result before the next `wgmma` of any kind.

    That is how Triton limits the error of fp8 sums. The ISA wants a wait first, and ptxas puts it in.
    """
    results = set(op.items(0))
    for following in islice(op.function.body or (), op.position + 1, None):
        if following.name.startswith(("wgmma", "bra")):
            break
        if following.name in ("add.f32", "fma.rn.f32") and not results.isdisjoint(following.operands[1:]):
            return True
    return False


def _check_fenced(cta: Cta, lanes: Lanes, registers: Vector, values: Array) -> None:
    """LLVM moves register writes past a fence, and ptxas mends that. So only a missing one is reported."""
    before = cta.since_wgmma_fence[lanes.first].get(registers.numbers)
    if before is not None and before is not values and (before != values).any():
        problem = "takes registers that have changed since the last `wgmma`, with no `wgmma.fence` between"
        cta.breach("wgmma fence", problem, lanes)


@instruction("wgmma.mma_async.sync.aligned")
def _mma_async(op: Decoder) -> Step:
    shape = op.match(r"m64n(\d+)k(\d+)") or op.refuse()
    n, k = int(shape[1]), int(shape[2])
    result, a_type, b_type = (FORMATS[op.need(*FORMATS)] for _ in range(3))
    b_types, results, _ = FORMS[None].get(a_type.name) or op.refuse()
    if a_type.bits in (4, 64):  # only `mma.sync` has these
        op.refuse()
    if b_type.name not in b_types or result.name not in results or k * a_type.bits != 256 or n % 8:
        op.refuse()
    if a_type.name == "b1":
        op.need("and"), op.need("popc")
    saturate = not result.is_float and bool(op.take("satfinite"))
    arithmetic = Arithmetic(result, _FP8_ADDER if a_type.bits == 8 else HOPPER_ADDER, saturate)

    in_registers = isinstance(op.operand(1), Several)
    signs, transposes = 2 if result.is_float else 0, 2 - in_registers if a_type.bits == 16 else 0
    op.expect_operands(4 + signs + transposes)
    negate_a, negate_b = _flags(op, 4, signs, 1, -1) or (False, False)
    transpose_a, transpose_b = [False, False, *_flags(op, 4 + signs, transposes, 0, 1)][-2:]
    a_registers = op.sources(1, "b32") if in_registers else None
    a_descriptor = None if in_registers else op.source(1, "b64")
    b_descriptor, accumulate, d_registers = op.source(2, "b64"), op.source(3, "pred"), op.results(0, "b32")
    if len(d_registers) * 64 != n * result.bits or (a_registers and len(a_registers) != 4):
        op.refuse("this number of registers")
    a_layout = operand_layout(4, 16, k, 32 // a_type.bits).joined
    d_layout = accumulator_layout(4, 16, n, 32 // result.bits).joined
    completes_at_once = a_type.bits == 8 and _is_partial_sum(op)

    def read_a(cta: Cta, lanes: Lanes, actor: Actor) -> Matrix:
        if a_descriptor is not None:
            tile = wgmma_descriptor(a_descriptor.uniform(cta, lanes))
            return from_shared(cta, actor, tile, a_type, (_M, k), transpose_a, is_b=False)
        assert a_registers is not None
        registers = a_registers.read(cta, lanes)
        _check_fenced(cta, lanes, a_registers, registers[0])
        cta.since_wgmma_fence[lanes.first][a_registers.numbers] = registers[0].copy()
        a_registers.hold(cta, actor, written=False)
        return from_registers(registers, a_type, a_layout)

    def run(cta: Cta, lanes: Lanes) -> None:
        if lanes.count != _WARPGROUP:
            cta.fail("fault", "needs all 128 threads of a warpgroup", lanes)
        if lanes.first not in cta.since_wgmma_fence:
            problem = "is its warpgroup's first, but no `wgmma.fence` comes before it"
            cta.breach("wgmma fence", problem, lanes, harmful=True)
            cta.since_wgmma_fence[lanes.first] = {}
        actor, is_chained = Actor(cta, lanes, WGMMA), bool(cta.registers.holds)
        a = read_a(cta, lanes, actor).times(1 if negate_a == negate_b else -1)
        tile = wgmma_descriptor(b_descriptor.uniform(cta, lanes))
        b = from_shared(cta, actor, tile, b_type, (n, k), transpose_b, is_b=True)
        c = sums = None
        if accumulate.uniform(cta, lanes):
            sums = read_sums(cta, lanes, d_registers, result, d_layout, WGMMA)
            if not is_chained:  # a change to registers in flight is found as a race
                _check_fenced(cta, lanes, d_registers, sums[0])
            c = Matrix.of_sums(sums, result)
        codes = arithmetic.multiply(a, b, c, cta.machine.conditions.exact_mma, sums[0] if sums else None)
        write_sums(cta, lanes, d_registers, codes, d_layout, WGMMA)
        cta.since_wgmma_fence[lanes.first][d_registers.numbers] = codes[0]
        d_registers.hold(cta, actor, written=True)
        if completes_at_once:
            problem = "has its result added before any `wgmma.wait_group`, which only ptxas supplies"
            cta.breach("wgmma partial sum", problem, lanes)
            cta.commit(lanes, WGMMA)
            cta.wait(lanes, WGMMA)

    return for_each(_WARPGROUP, run)


@instruction("wgmma.fence.sync.aligned")
def _fence(op: Decoder) -> Step:
    op.expect_operands(0)
    return for_each(_WARPGROUP, lambda cta, lanes: cta.since_wgmma_fence.update({lanes.first: {}}))


@instruction("wgmma.commit_group.sync.aligned")
def _commit_group(op: Decoder) -> Step:
    op.expect_operands(0)

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        cta.commit(lanes, WGMMA)

    return step


@instruction("wgmma.wait_group.sync.aligned")
def _wait_group(op: Decoder) -> Step:
    op.expect_operands(1)
    pending = op.constant(0)

    def step(cta: Cta, lanes: Lanes) -> None:
        cta.converge(lanes)
        cta.wait(lanes, WGMMA, pending)

    return step
