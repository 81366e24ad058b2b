"""Races in global memory, between warps and between CTAs."""

import numpy as np
import pytest

from devices.emulator.snippets import SCHEDULES, always_gives, fails, run, twins

ZEROS = np.zeros(64)


def test_two_ctas_write_one_place():
    code = "@%first st.global.b32 [%out], VALUE;   // #write"
    always_gives(code.replace("VALUE", "5"), [5], ctas=3, out=[0])
    report = fails(code.replace("VALUE", "%cta"), "race", "write", ctas=3, out=[0])
    assert "`out`" in report
    assert "CTA (0, 0, 0)" in report
    assert "CTA (1, 0, 0)" in report


def test_every_cta_may_read_back_the_value_that_all_of_them_write():
    code = """
        @%first st.global.b32 [%out], 5;   // #write
        bar.sync 0;
        ld.global.b32 %r1, [%out];         // #read
    """
    always_gives(code, [5], ctas=3, out=[0])
    last_only_reads = code.replace("@%first", "setp.lt.and.u32 %p1, %cta, 2, %first; @%p1")
    fails(last_only_reads, "race", "write", "read", ctas=3, out=[0])


def test_a_store_that_changes_nothing_races_only_with_a_change():
    code = """
        ld.global.v2.b32 {%r1, %r2}, [%out];
        bar.sync 0;
        @%first st.global.v2.b32 [%out], {%r1, %r2};   // #same
    """
    always_gives(code, [3, 4], ctas=3, out=[3, 4])
    for change in ("st.global.b8 [%out+5], 1;", "red.global.add.u32 [%out], 1;"):
        blind = f"@%cta0 st.global.v2.b32 [%out], {{3, 4}}; // #same\n@!%cta0 {change} // #change"
        fails(blind, "race", "same", "change", ctas=2, out=[3, 4])


def test_lanes_of_one_store_disagree():
    assert "different values" in fails("st.global.b32 [%out], %t; // #write", "race", "write")


@pytest.mark.parametrize(("writer", "reader"), [("%cta0", "!%cta0"), ("!%cta0", "%cta0")])
def test_one_cta_reads_what_another_writes(writer, reader):
    code = f"""
        @{reader} ld.global.u8 %r1, [%out+1];   // #read
        @{writer} st.global.b32 [%out], 256;    // #write
    """
    fails(code, "race", "read", "write", ctas=2, out=[0])


def test_a_write_races_with_the_first_of_many_readers():
    code = """
        ld.global.b32 %r1, [%out];        // #read
        bar.sync 0;
        setp.eq.u32 %p1, %cta, 4;
        @%p1 st.global.b32 [%out], 1;     // #write
    """
    fails(code, "race", "read", "write", ctas=5, out=[0])


def test_warps_exchange_through_global_memory():
    code = """
        st.global.b32 [%my_out], %t;        // #write
        bar.sync 0;                         // #fix
        xor.b32 %r1, %t, 32;
        mad.wide.u32 %rd1, %r1, 4, %out;
        ld.global.b32 %r2, [%rd1];          // #read
        st.global.b32 [%my_out+256], %r2;
    """
    threads = np.arange(64)
    twins(code, np.concatenate([threads, threads ^ 32]), "race", "write", "read", out=np.zeros(128))


IN_PLACE = """
    ld.global.b32 %r1, [%out];          // #read
    add.u32 %r1, %r1, 1;
    @%first st.global.b32 [%out], %r1;  // #write
"""


def test_an_update_in_place_is_quiet_while_the_other_warps_ignore_what_they_read():
    always_gives(IN_PLACE * 3, [13], out=[10])


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_an_update_in_place_races_once_another_warp_uses_its_value(schedule):
    code = IN_PLACE + "st.global.b32 [%my_out+4], %r1;"
    report = fails(code, "race", "read", "write", out=np.zeros(65), schedule=schedule)
    assert "is used as data for `out`" in report


def test_a_read_that_a_flag_orders_before_an_update_in_place_may_be_used():
    code = """
    setp.lt.u32 %p1, %t, 64; @%p1 bra UPDATERS;
    setp.ne.u32 %p1, %t, 64; @%p1 bra DONE;
    ld.global.b32 %r1, [%out];                   // #read
    st.global.b32 [%out+4], %r1;
    st.release.gpu.global.b32 [%out+8], 1;
    bra DONE;
    UPDATERS:
    WAIT: ld.acquire.gpu.global.b32 %r2, [%out+8]; setp.eq.u32 %p2, %r2, 0; @%p2 bra WAIT; // #fix
    ld.global.b32 %r1, [%out]; add.u32 %r1, %r1, 1;
    @%first st.global.b32 [%out], %r1;           // #write
    DONE:
    """
    twins(code, [11, 10, 1], "race", "read", "write", out=[10, 0, 0], threads=96)


def test_a_barrier_mends_the_update_in_place():
    code = IN_PLACE.replace("add.u32", "bar.sync 0; add.u32") + "st.global.b32 [%my_out+4], %r1;"
    always_gives(code, np.ones(65), out=np.zeros(65))


LOCK = """
TRY:
    bar.sync 0;
    @%first atom.global.ACQUIRE.cas.b32 %r1, [%out], 0, 1;
    @%first st.shared.b32 [%smem], %r1;
    bar.sync 0;
    ld.shared.b32 %r1, [%smem];
    setp.ne.u32 %p1, %r1, 0;
    @%p1 bra TRY;
    mad.wide.u32 %rd1, %t, 4, %out;
    ld.global.b32 %r2, [%rd1+4];          // #read
    add.u32 %r2, %r2, %cta;
    st.global.b32 [%rd1+4], %r2;          // #write
    bar.sync 0;                           // #fix
    @%first atom.global.RELEASE.exch.b32 %r1, [%out], 0;
"""
LOCKED = {"ctas": 6, "out": np.zeros(65)}


def lock(acquire, release):
    return LOCK.replace("ACQUIRE", acquire).replace("RELEASE", release)


def test_a_lock_covers_only_the_warps_that_were_waited_for():
    twins(lock("acquire.gpu", "release.gpu"), [0] + [15] * 64, "race", "read", "write", **LOCKED)


@pytest.mark.parametrize(
    ("acquire", "release"),
    [("relaxed.gpu", "release.gpu"), ("acquire.gpu", "relaxed.gpu"), ("acq_rel.cta", "acq_rel.cta")],
)
def test_a_lock_needs_both_orders_at_the_scope_of_the_gpu(acquire, release):
    fails(lock(acquire, release), "race", "read", "write", **LOCKED)


def test_fences_make_relaxed_atomics_a_lock():
    code = lock("relaxed.gpu", "relaxed.gpu").replace("@%first st.shared", "membar.gl; @%first st.shared")
    code = code.replace("@%first atom.global.relaxed.gpu.exch", "fence.sc.gpu; @%first atom.global.exch")
    always_gives(code, [0] + [15] * 64, **LOCKED)


def test_the_last_cta_to_count_itself_may_read_what_all_wrote():
    code = """
        mad.wide.u32 %rd1, %cta, 4, %out;
        add.u32 %r1, %cta, 1;
        @%first st.global.b32 [%rd1+8], %r1;              // #write
        @!%first ret;
        atom.global.ORDER.gpu.add.u32 %r2, [%out], 1;
        setp.ne.u32 %p1, %r2, 19;
        @%p1 ret;
        ld.global.v2.b32 {%r3, %r4}, [%out+8];            // #read
        add.u32 %r3, %r3, %r4;
        st.global.b32 [%out+4], %r3;
    """
    options = {"ctas": 20, "out": np.zeros(22)}
    always_gives(code.replace("ORDER", "acq_rel"), [20, 3, *range(1, 21)], **options)
    fails(code.replace("ORDER", "relaxed"), "race", "write", "read", **options)


GRID_BARRIER = """
    mad.wide.u32 %rd1, %cta, 4, %out;
    @%first st.global.b32 [%rd1+4], %cta;
    @%first red.global.release.gpu.add.u32 [%out], 1;
SPIN:
    ld.acquire.gpu.global.b32 %r1, [%out];   // #spin
    setp.lt.u32 %p1, %r1, COUNT;
    @%p1 bra SPIN;
    sub.u32 %r2, 7, %cta;
    mad.wide.u32 %rd2, %r2, 4, %out;
    ld.global.b32 %r3, [%rd2+4];
    @%first st.global.b32 [%rd1+36], %r3;
"""


def test_ctas_wait_for_ones_that_have_not_started():
    expected = [8, *range(8), *reversed(range(8))]
    always_gives(GRID_BARRIER.replace("COUNT", "8"), expected, ctas=8, out=np.zeros(17))


def test_a_spin_that_nothing_ends_is_a_deadlock():
    report = fails(GRID_BARRIER.replace("COUNT", "9"), "deadlock", "spin", ctas=8, out=np.zeros(17))
    assert "7 more CTA(s)" in report


def test_a_spin_over_several_flags_lets_other_ctas_run():
    code = """
        @!%cta0 st.release.gpu.global.b32 [%out+4], 1;
        mov.u32 %r2, 0;
    AGAIN:
        xor.b32 %r2, %r2, 1;
        mad.wide.u32 %rd1, %r2, 4, %out;
        ld.acquire.gpu.global.b32 %r1, [%rd1];
        setp.eq.u32 %p1, %r1, 0;
        @%p1 bra AGAIN;
    """
    assert run(code, threads=32, ctas=2, out=[0, 0]).tolist() == [0, 1]


def test_a_read_of_an_output_before_another_cta_writes_it_is_a_race():
    code = """
        @%cta0 ld.global.b32 %r1, [%out+256];   // #read
        @!%cta0 mov.u32 %r1, 1;
        st.global.b32 [%my_out], %r1;           // #write
    """
    fails(code, "race", "read", "write", ctas=2)


def test_a_bounded_loop_of_volatile_loads_is_no_deadlock():
    code = """
        mov.u32 %r2, 0;
    AGAIN:
        ld.volatile.global.b32 %r1, [%in];
        add.u32 %r2, %r2, %r1;
        setp.lt.u32 %p1, %r2, 30000;
        @%p1 bra AGAIN;
        st.global.b32 [%my_out], %r2;
    """
    np.testing.assert_array_equal(run(code, ctas=2), np.full(128, 30000))


def test_atomics_race_with_a_plain_store():
    code = """
        @%cta0 st.global.b32 [%out], 0;    // #write
        bar.sync 0;
        red.global.add.u32 [%out], 1;      // #update
    """
    always_gives(code, [64], out=[7])
    fails(code, "race", "write", "update", ctas=2, out=[7])


def test_the_source_of_a_cp_async_must_stay_until_its_wait():
    code = """
        cp.async.ca.shared.global [%my_smem], [%my_out], 4;   // #copy
        cp.async.wait_all;                                    // #fix
        st.global.b32 [%my_out], %t;                          // #write
    """
    twins(code, np.arange(64), "race", "copy", "write", out=ZEROS)
