"""The `mbarrier` instructions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ttlit.devices.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.devices.emulator.lanes import WARP, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import RANK_SHIFT, SHARED_WINDOW
from ttlit.devices.emulator.operands import Scalar
from ttlit.devices.emulator.order.mbarrier import MAX_COUNT, Mbarrier
from ttlit.devices.emulator.ptx.syntax import Name

Targets = Callable[[Cta, Lanes], list[tuple[Lanes, int]]]


def take_targets(op: Decoder, which: int) -> Targets:
    """Decodes an mbarrier operand into a function that sorts lanes by the address that they give."""
    space = op.take("shared", "shared::cta", "shared::cluster")
    op.take("b64")
    address = op.address(which)

    def targets(cta: Cta, lanes: Lanes) -> list[tuple[Lanes, int]]:
        addresses = address.read(cta, lanes)
        if space is None:
            addresses -= SHARED_WINDOW
        parts = lanes.by_value(addresses)
        for part, at in parts:
            if space in ("shared", "shared::cta") and at >> RANK_SHIFT != cta.rank:
                cta.fail(
                    "out of bounds", f"reaches the address {at:#x}, outside this CTA's shared memory", part
                )
        return parts

    return targets


def _take_order(op: Decoder) -> tuple[bool, bool]:
    """Whether it is relaxed, and whether its scope is the CTA."""
    return op.take("release", "acquire", "relaxed") == "relaxed", op.take("cta", "cluster") != "cluster"


def _total(amount: Scalar, cta: Cta, lanes: Lanes) -> int:
    amounts = amount.read(cta, lanes, may_vary=True)
    if amounts.ndim > 1:  # other lanes may have arrived already, so it is too late to split the batch
        cta.needs_own_turn()
    values = amounts.tolist()
    if max(values) > MAX_COUNT:
        cta.fail("fault", f"has the count {max(values)}, and an mbarrier counts up to {MAX_COUNT}", lanes)
    return int(sum(values))


@instruction("mbarrier.init", "mbarrier.inval")
def set_up(op: Decoder) -> Step:
    targets = take_targets(op, 0)
    counts = op.source(1, "u32") if op.name == "mbarrier.init" else None

    def step(cta: Cta, lanes: Lanes) -> None:
        for part, address in targets(cta, lanes):
            owner, cell = cta.touch_mbarrier(address, part, "setup")
            barrier, live = None, owner.shared.mbarriers.get(cell)
            if counts is None and live is None:
                where = owner.shared.name_cell(cell)
                cta.report(
                    "uninitialized", f"invalidates {where}, but no mbarrier is initialized there", part
                )
            if counts is not None and live is not None:
                cta.breach(
                    "live mbarrier",
                    f"replaces {live.describe()}, which was never invalidated",
                    part,
                    harmful=True,
                )
            if counts is not None:
                count = counts.uniform(cta, part)
                if not 1 <= count <= MAX_COUNT:
                    cta.fail("fault", f"has the count {count}, which must be from 1 to {MAX_COUNT}", part)
                barrier = Mbarrier(address, count, f"{cta.place} (byte {cell - owner.shared.start})")
            owner.shared.set_mbarrier(cell, barrier)

    return step


@instruction("mbarrier.expect_tx", "mbarrier.complete_tx")
def count_bytes(op: Decoder) -> Step:
    _take_order(op)
    targets, amount = take_targets(op, 0), op.source(1, "u32")
    sign = 1 if op.name == "mbarrier.expect_tx" else -1

    def step(cta: Cta, lanes: Lanes) -> None:
        for part, address in targets(cta, lanes):
            cta.mbarrier(address, part).expect(cta, part, sign * _total(amount, cta, part))

    return step


@instruction("mbarrier.arrive", "mbarrier.arrive_drop")
def arrive(op: Decoder) -> Step:
    is_relaxed, is_narrow = _take_order(op)
    may_be_weak = (
        is_relaxed or (is_narrow and "shared::cluster" in op.modifiers)
    ) and op.program.weak_barrier()
    expects, must_not_complete = op.take("expect_tx"), op.take("noComplete")
    op.expect_operands(3, 3 if expects or must_not_complete else 2)
    state = None if op.operands[0] == Name("_") else op.result(0, "b64")
    targets = take_targets(op, 1)
    amount = op.source(2, "u32") if len(op.operands) == 3 else None

    def step(cta: Cta, lanes: Lanes) -> None:
        for part, address in targets(cta, lanes):
            barrier = cta.mbarrier(address, part)
            is_weak = may_be_weak and (is_relaxed or address >> RANK_SHIFT != cta.rank)
            for warp in part.split(WARP):
                count, phase = _total(amount, cta, warp) if amount else warp.count, barrier.phase
                if expects:
                    barrier.expect(cta, warp, count)
                    count = warp.count
                if op.name == "mbarrier.arrive_drop":
                    barrier.expected -= count
                barrier.arrive(cta, warp, count, is_weak=is_weak)
                if must_not_complete and barrier.phase != phase:
                    cta.fail("fault", "completes a phase, which `.noComplete` rules out", warp)
                if state is not None:
                    state.write(cta, warp, np.full(warp.count, phase, np.uint64))

    return step


def _only_retries(op: Decoder) -> bool:
    """Whether a failed wait branches straight back to itself, so that it may as well block."""
    following = (op.function.body or [])[op.position + 1 : op.position + 3]
    branch = next((each for each in following if not each.name.startswith("nanosleep")), None)
    done = op.operands[0]
    if branch is None or not isinstance(done, Name) or branch.name not in ("bra", "bra.uni"):
        return False
    places = [branch.scope.label(label.text) for label in branch.operands if isinstance(label, Name)]
    return branch.guard == Name(done.text, negated=True) and places == [op.position]


@instruction("mbarrier.test_wait", "mbarrier.try_wait")
def wait(op: Decoder) -> Step:
    is_weak = _take_order(op)[0] and op.program.weak_barrier()
    op.expect_operands(3, 4)
    done, targets = op.result(0, "pred"), take_targets(op, 1)
    phases = op.source(2, "u32" if op.take("parity") else "b64")
    blocks = _only_retries(op)

    def step(cta: Cta, lanes: Lanes) -> None:
        waits = []
        for part, address in targets(cta, lanes):
            barrier, parities = cta.mbarrier(address, part), phases.read(cta, part) & 1
            waits += [(each, barrier, parity) for each, parity in part.by_value(parities)]
        for part, barrier, parity in waits:
            if blocks and not barrier.has_completed(parity):
                raise _blocked(part, barrier, parity)
        for part, barrier, parity in waits:
            passed = barrier.has_completed(parity)
            if passed:
                barrier.pass_wait(cta, part, insists=blocks, is_weak=is_weak)
            done.write(cta, part, np.array([passed]))
            if not blocks:
                cta.poll(part, None if passed else (barrier.address, barrier.phase))

    return step


def _blocked(lanes: Lanes, barrier: Mbarrier, parity: int) -> Blocked:
    return Blocked(
        lanes.warp_mask,
        lambda: barrier.has_completed(parity),
        lambda: f"parity {parity} of {barrier.describe()}",
    )
