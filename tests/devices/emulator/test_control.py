"""Divergence, calls, barriers as resources, and kernels that never end."""

import time

import numpy as np
import pytest

from devices.emulator.snippets import always_gives, fails, launch_of, run, twins
from ttlit.base.errors import CannotJudge
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate, gaps

THREADS = np.arange(64)


def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


def test_lanes_leave_a_loop_one_by_one_and_meet_again():
    """The odd case is laid out last, as LLVM does with rare blocks."""
    code = """
        add.u32 %r1, %t, 1;
        mov.u32 %r2, 0;
    HEAD:
        setp.eq.u32 %p1, %r1, 1;
        @%p1 bra AFTER;
        and.b32 %r3, %r1, 1;
        setp.eq.u32 %p2, %r3, 1;
        @%p2 bra ODD;
        shr.u32 %r1, %r1, 1;
    LATCH:
        add.u32 %r2, %r2, 1;
        bra HEAD;
    AFTER:
        activemask.b32 %r4;
        and.b32 %r2, %r2, %r4;
        st.global.b32 [%my_out], %r2;
        ret;
    ODD:
        mad.lo.u32 %r1, %r1, 3, 1;
        bra LATCH;
    """
    np.testing.assert_array_equal(run(code), [collatz_steps(n + 1) for n in THREADS])


def test_a_shuffle_waits_for_lanes_that_spin_elsewhere():
    code = """
        @%first st.shared.b32 [%smem], 0;
        bar.sync 0;
        setp.eq.u32 %p1, %t, 3;
        @!%p1 bra MEET;
    SPIN:
        ld.volatile.shared.b32 %r1, [%smem];
        setp.eq.u32 %p2, %r1, 0;
        @%p2 bra SPIN;
    MEET:
        shfl.sync.bfly.b32 %r2, %t, 3, 31, -1;
        @%warp1 st.volatile.shared.b32 [%smem], 1;
        st.global.b32 [%my_out], %r2;
    """
    always_gives(code, THREADS ^ 3)


def test_calls_nest_and_return_to_each_lanes_own_caller():
    module = """
    .func (.param .b32 y) twice(.param .b32 x) {
        .reg .b32 %v; ld.param.b32 %v, [x]; add.u32 %v, %v, %v; st.param.b32 [y], %v; ret; }
    .func (.param .b32 y) odd_quadrupled(.param .b32 x) {
        .reg .b32 %v, %w; .reg .pred %even;
        ld.param.b32 %v, [x]; st.param.b32 [y], %v;
        and.b32 %w, %v, 1; setp.eq.u32 %even, %w, 0; @%even ret;
        { .param .b32 a; .param .b32 b; st.param.b32 [a], %v; call (b), twice, (a); call (a), twice, (b);
          ld.param.b32 %v, [a]; }
        st.param.b32 [y], %v; ret; }
    """
    code = """
        .param .b32 a; .param .b32 b;
        st.param.b32 [a], %t;
        setp.lt.u32 %p1, %lane, 10;
        @%p1 call (b), twice, (a);
        @!%p1 call (b), odd_quadrupled, (a);
        ld.param.b32 %r1, [b];
        st.global.b32 [%my_out], %r1;
    """
    factor = np.where(THREADS % 32 < 10, 2, np.where(THREADS % 2, 4, 1))
    always_gives(code, THREADS * factor, module=module)


def test_a_jump_table():
    code = """
    TABLE: .branchtargets A, B, C;
        rem.u32 %r1, %t, COUNT;
        mov.u32 %r2, 0;
        brx.idx %r1, TABLE;   // #jump
    A: add.u32 %r2, %r2, 1;
    B: add.u32 %r2, %r2, 10;
    C: st.global.b32 [%my_out], %r2;
    """
    always_gives(code.replace("COUNT", "3"), np.choose(THREADS % 3, [11, 10, 0]))
    fails(code.replace("COUNT", "4"), "fault", "jump")


def test_a_barrier_does_not_wait_for_threads_that_ended():
    code = """
        setp.ge.u32 %p1, %t, 40;
        @%p1 bra END;
        setp.lt.u32 %p2, %t, 35;
        bar.red.popc.u32 %r1, 0, %p2;
        bar.red.or.pred %p3, 0, !%p2;
        bar.red.and.pred %p4, 0, %p2;
        @%p3 add.u32 %r1, %r1, 100;
        @%p4 add.u32 %r1, %r1, 1000;
        st.global.b32 [%my_out], %r1;
    END:
    """
    always_gives(code, np.full(40, 135), threads=96, out=np.zeros(40))


def test_deadlock_says_what_each_warp_waits_for():
    code = """
        @%first mbarrier.init.shared.b64 [%smem], 2;                                // #init
        bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%smem], 48;
        @%first mbarrier.arrive.shared.b64 _, [%smem];                              // #fix
        @%first mbarrier.complete_tx.shared.b64 [%smem], 48;                        // #fix
        @%warp0 bra MEET;
    AGAIN: mbarrier.try_wait.parity.shared.b64 %p1, [%smem], 0; @!%p1 bra AGAIN;    // #wait
    MEET: bar.sync 5, 96;                                                           // #meet
    """
    report = twins(code, [0], "deadlock", "init", "wait", "meet", threads=96, out=[0])
    assert "warps 1-2" in report
    assert "1 of 2 arrivals and 48 bytes pending" in report
    assert "barrier 5 (32 of 96 threads have arrived)" in report


def test_a_wait_that_polls_with_other_work_between():
    code = """
        @%first mbarrier.init.shared.b64 [%smem], 32;
        bar.sync 0;
        @%warp1 bra SIGNAL;
    AGAIN:
        mbarrier.test_wait.parity.shared.b64 %p1, [%smem], 0;   // #wait
        selp.u32 %r1, 1, 0, %p1;
        setp.eq.u32 %p2, %r1, 0;
        @%p2 bra AGAIN;
        ret;
    SIGNAL:
        mbarrier.arrive.shared.b64 _, [%smem];                  // #fix
    """
    twins(code, [0], "deadlock", "wait", out=[0])


def test_a_cluster_barrier_that_one_cta_never_reaches():
    code = """
        @%cta0 bar.sync 1, 96;   // #astray
        barrier.cluster.arrive;
        barrier.cluster.wait;   // #wait
    """
    report = fails(code, "deadlock", "astray", "wait", ctas=2, cluster=2)
    assert "2 warps have arrived, and 2 have not" in report


def test_setmaxnreg_waits_for_registers_that_another_warpgroup_gives_up():
    code = """
        setp.lt.u32 %p1, %warp, 4;
        @%p1 setmaxnreg.inc.sync.aligned.u32 232;   // #grow
        @!%p1 setmaxnreg.dec.sync.aligned.u32 40;
        @!%p1 setmaxnreg.dec.sync.aligned.u32 24;   // #fix
        bar.sync 0;
    """
    report = twins(code, [0], "deadlock", "grow", threads=256, out=[0], directives=".maxnreg 128")
    assert "from 128 to 232" in report


@pytest.mark.parametrize(
    "misuse",
    [
        "trap;",
        "bar.sync 16;",
        "bar.sync 1, 48;",
        "@%warp0 bar.arrive 1, 96; @%warp1 bar.sync 1, 64;",
        "shfl.sync.idx.b32 %r1, %t, 0, 31, 0xFFFF;",
        "@%first mbarrier.init.shared.b64 [%smem], 0;",
        "@%first mbarrier.init.shared.b64 [%smem], 1; @%warp0 mbarrier.arrive.shared.b64 _, [%smem];",
        "setmaxnreg.dec.sync.aligned.u32 136;",
    ],
)
def test_misuse_is_a_fault(misuse):
    fails(f"{misuse} // #here", "fault", "here", threads=128, directives=".maxnreg 128")


def test_an_endless_loop_times_out():
    fails("AGAIN: add.u32 %r1, %t, 1; bra AGAIN; // #loop", "timeout", "loop", timeout=0.1)


def test_a_launch_too_big_for_the_timeout_is_refused_early():
    launch = launch_of("add.u32 %r1, %t, 1;", threads=32)
    huge = type(launch)(**{**vars(launch), "grid": (1 << 30, 1000, 1)})
    started = time.monotonic()
    with pytest.raises(CannotJudge, match=r"would take about \d+ s .* raise --timeout"):
        emulate(huge, Conditions(timeout=3600))
    assert time.monotonic() - started < 3600 / 10


def test_special_registers_in_a_grid_of_clusters():
    code = """
        mov.u32 %r1, %clusterid.x; mov.u32 %r2, %cluster_ctarank; mov.u32 %r3, %nclusterid.x;
        mov.u32 %r4, %lanemask_lt; popc.b32 %r4, %r4;
        mad.lo.u32 %r1, %r1, 10, %r2; mad.lo.u32 %r1, %r1, 10, %r3; mad.lo.u32 %r1, %r1, 100, %r4;
        st.global.b32 [%my_out], %r1;
    """
    expected = [cta // 2 * 10000 + cta % 2 * 1000 + 300 + t % 32 for cta in range(6) for t in THREADS]
    always_gives(code, expected, ctas=6, cluster=2)


def test_a_seeded_schedule_repeats_and_seeds_differ():
    code = "atom.global.add.u32 %r1, [%out], 1; st.global.b32 [%my_out+4], %r1;"
    orders = [tuple(run(code, threads=256, out=np.zeros(257), schedule=seed)) for seed in (1, 1, 2, 3, 4)]
    assert orders[0] == orders[1]
    assert len(set(orders)) > 2
    assert all(sorted(order[1:]) == list(range(256)) for order in orders)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("suld.b.1d.b32.trap {%r1}, [%rd1, {%r2}];", "suld.b.1d.b32.trap"),
        ("ld.global.L3::keep.b32 %r1, [%in];", "`.L3::keep`"),
        ("bar.sync.soon 0;", "`.soon`"),
        ("mov.u32 %r1, %pm0;", "`%pm0`"),
        ("call nowhere, ();", "`nowhere`"),
    ],
)
def test_what_is_lacking_is_named_even_if_it_would_not_run(code, named):
    with pytest.raises(CannotJudge) as caught:
        run(f"ret;\n{code}")
    assert named in caught.value.message
    assert caught.value.line == 2
    assert gaps(launch_of(code).ptx) == [caught.value.message]


def test_recursion_is_refused():
    with pytest.raises(CannotJudge, match="recursion"):
        run("call again, ();", module=".func again() { call again, (); ret; }")
