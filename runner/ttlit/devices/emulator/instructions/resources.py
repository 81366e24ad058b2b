"""Instructions about the launch and the SM rather than about data."""

from __future__ import annotations

from ttlit.devices.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.devices.emulator.lanes import Lanes, threads_of
from ttlit.devices.emulator.machine import Cta


@instruction("setmaxnreg")
def set_register_count(op: Decoder) -> Step:
    """Warps trade registers through a pool, which starts empty. Each may do so in its own partition."""
    grows = op.need("inc", "dec") == "inc"
    for modifier in ("sync", "aligned", "u32"):
        op.need(modifier)
    count = op.constant(0)
    at_launch = op.program.kernel.directives.get("maxnreg")

    def step(cta: Cta, lanes: Lanes) -> None:
        if count % 8 or not 24 <= count <= 256:
            cta.fail("fault", f"asks for {count} registers, which is no multiple of 8 from 24 to 256", lanes)
        if not at_launch:  # ptxas then ignores the instruction
            return
        cta.converge(lanes)
        owned = cta.register_counts = cta.register_counts or [at_launch[0]] * len(cta.everyone.warps)
        for warp in lanes.warps:  # when the step is rerun, those that have their registers need none
            if count != owned[warp] and grows != (count > owned[warp]):
                cta.fail("fault", f"goes the wrong way, from {owned[warp]} to {count} registers", lanes)
            _take_from_pool(cta, owned, at_launch[0] * len(owned), warp, count)

    return step


def _take_from_pool(cta: Cta, owned: list[int], total: int, warp: int, count: int) -> None:
    def lacking() -> int:
        others = (own for each, own in enumerate(owned) if each != warp and cta.live & threads_of(1 << each))
        return sum(others) + count - total

    if lacking() > 0:
        reason = f"its registers to grow from {owned[warp]} to {count}, which no other warp gives up"
        raise Blocked(1 << warp, lambda: lacking() <= 0, lambda: reason)
    owned[warp] = count


@instruction("nanosleep")
def sleep(op: Decoder) -> Step:
    op.need("u32")
    op.source(0, "u32")
    return lambda cta, lanes: None


@instruction("griddepcontrol")
def depend_on_grid(op: Decoder) -> Step:
    """A test is one launch, so there is nothing to wait for."""
    op.need("launch_dependents", "wait")
    return lambda cta, lanes: None
