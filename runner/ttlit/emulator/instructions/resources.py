"""Instructions about the launch and the SM rather than about data."""

from __future__ import annotations

from ttlit.emulator.decoder import Blocked, Decoder, Step, instruction
from ttlit.emulator.lanes import Lanes
from ttlit.emulator.machine import Cta

_WARPGROUP = 128


@instruction("setmaxnreg")
def set_register_count(op: Decoder) -> Step:
    """Warpgroups trade registers through a pool, which starts empty."""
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
        cta.converge(lanes, _WARPGROUP)
        owned: list[int] = cta.state.setdefault("registers", [at_launch[0]] * len(cta.everyone.warps))

        def free() -> int:
            live = (own for warp, own in enumerate(owned) if cta.live >> 32 * warp & 0xFFFFFFFF)
            return at_launch[0] * len(owned) - sum(live)

        for group in lanes.split(_WARPGROUP):
            before = owned[group.warps[0]]
            if count != before and grows != (count > before):
                cta.fail("fault", f"goes the wrong way, from {before} to {count} registers", group)
            needed = (count - before) * len(group.warps)
            if needed > free():  # those that came before have their registers, and will pass when rerun
                raise Blocked(
                    group.warp_mask,
                    lambda needed=needed: needed <= free(),  # type: ignore[misc]
                    lambda: f"{count} registers a thread, but the pool can add only {free() // 4}",
                )
            for warp in group.warps:
                owned[warp] = count

    return step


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
