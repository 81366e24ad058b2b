"""At its timeout, a launch that is only slow cannot be judged. One that hangs has failed.

Until then, it shows on a terminal how far it has come.
"""

import os
import pty
import re
import subprocess
from contextlib import suppress
from itertools import chain, count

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


def around(turns, inner):
    """With its exit as LLVM often has it: a jump out, and then one back."""
    return (
        f"mov.u32 %r3, 0; OUTER: {inner} add.s32 %r3, %r3, 8; setp.ne.b32 %p3, %r3, {8 * turns};"
        "@!%p3 bra DONE; bra OUTER; DONE:"
    )


def test_the_loops_around_a_slow_one_multiply_its_estimate():
    def estimate(turns):
        with pytest.raises(CannotJudge) as refusal:
            run(around(turns, loop(0, 1, "lt.s32 %p1, %r1, 2000000000")), timeout=3600)
        return int(re.search(r"would take about (\d+) s", str(refusal.value))[1])

    assert 10**5 < estimate(10**6) / estimate(1) < 10**7


def test_a_loop_whose_one_turn_outlasts_the_watch_is_no_hang():
    """The clock starts the watch at once, and lets it see the first turn end, but not the second."""
    quick_first = "mul.lo.u32 %r4, %r3, 100000000; or.b32 %r4, %r4, 4096;"
    clock = chain([0], count(0.3, 1 / 20000))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(CannotJudge, match="would take about"):
        patch.setattr("time.monotonic", lambda: next(clock))
        run(around(5, quick_first + loop(0, 1, "lt.s32 %p1, %r1, %r4")), timeout=1)


ENDLESS = """// RUN: ttlit run %s
// PARAM: N = 1, 2
// OUTPUT: y = empty(1, dtype=i32)
// INPUT: step = 0
// EXPECT: y == N
tt.func public @endless(%y: !tt.ptr<i32>, %step: i32) {
  %first = arith.constant 0 : i32
  %end = arith.constant ${N} : i32
  scf.for %i = %first to %end step %step : i32 {
    tt.store %y, %end : !tt.ptr<i32>
  }
  tt.return
}
"""
PROGRAM = """
import torch, triton, triton.language as tl

@triton.jit
def endless(y):
    while tl.load(y + 1) == 0:
        tl.store(y, 1)

def test_it():
    endless[(1,)](torch.zeros(2, dtype=torch.int32, device="cuda"))
"""
COMMANDS = {
    "workers": ["run", "--device=emu", "--timeout=3", "-j2", "endless.ttir"],
    "pytest": ["capture", "--device=emu", "--timeout=3", "-o", "out", "-m", "pytest", "test_endless.py"],
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "endless.ttir").write_text(ENDLESS)
    (tmp_path / "test_endless.py").write_text(PROGRAM)
    return tmp_path


@pytest.mark.parametrize("name", COMMANDS)
def test_progress_reaches_the_terminal(name, folder):
    ours, theirs = pty.openpty()
    environment, shown = {**os.environ, "TERM": "xterm"}, b""
    with subprocess.Popen(
        ["ttlit", *COMMANDS[name]], cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=theirs
    ):
        os.close(theirs)
        with suppress(OSError):  # which is how a terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"emulating endless: 0 of 1 CTAs in " in shown
    assert b"\033[J" in shown.rpartition(b"emulating endless")[2]


def test_no_progress_elsewhere(ttlit, folder):
    (inherited := folder / "terminal").touch()
    done = ttlit(*COMMANDS["workers"], "-DN=1", cwd=folder, env={"TTLIT_TERMINAL": str(inherited)})
    assert "still running" in done.stderr
    assert "emulating" not in done.stderr + inherited.read_text()
