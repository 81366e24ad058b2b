"""At its timeout, a launch that is only slow cannot be judged. One that hangs has failed."""

import pytest

from devices.emulator.snippets import fails, run
from ttlit.base.errors import CannotJudge

INNER = "mov.u32 %r2, 0; INNER: add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 9; @%p2 bra INNER;"


def loop(start, step, test, body=""):
    return f"mov.u32 %r1, {start}; AGAIN: {body} add.s32 %r1, %r1, {step}; setp.{test}; @%p1 bra AGAIN;"


SLOW = {
    "up": loop(0, 4, "lt.s32 %p1, %r1, 2000000000"),
    "down": loop(2000000000, -1, "ne.s32 %p1, %r1, 0"),
    "nested": loop(0, 1, "lt.s32 %p1, %r1, 2000000000", INNER),
    "with a break": "mov.u32 %r1, 0; A: setp.gt.u32 %p1, %r1, 2000000000; @%p1 bra B; add.u32 %r1, %r1, 1;"
    "bra A; B:",
}
HUNG = {
    "no step": loop(0, 0, "lt.s32 %p1, %r1, 9"),
    "the wrong way": loop(0, -1, "lt.s32 %p1, %r1, 9"),
    "past its bound": loop(0, 2, "ne.s32 %p1, %r1, 9"),
    "around a loop that ends": loop(0, 0, "lt.s32 %p1, %r1, 9", INNER),
    "after a loop that ends": f"{INNER} AGAIN: add.u32 %r1, %t, 1; bra AGAIN;",
}


@pytest.mark.parametrize("name", SLOW)
def test_a_loop_that_nears_its_bound(name):
    with pytest.raises(CannotJudge, match=r"would take about \d+ s"):
        run(SLOW[name], timeout=0.4)


@pytest.mark.parametrize("name", HUNG)
def test_a_loop_that_does_not(name):
    fails(HUNG[name], "timeout", timeout=0.4)


def test_a_loop_that_is_far_from_its_bound_is_refused_long_before_the_timeout():
    with pytest.raises(CannotJudge, match=r"would take about \d+ s"):
        run(loop(0, 1, "lt.s32 %p1, %r1, 2000000000"), timeout=3600)
