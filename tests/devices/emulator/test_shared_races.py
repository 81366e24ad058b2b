"""Races in shared memory, each beside the synchronization that mends it."""

import numpy as np
import pytest

from devices.emulator.snippets import SCHEDULES, always_gives, fails, inputs, run, twins, without_fix

THREADS = np.arange(64)

EXCHANGE = """
    st.shared.b32 [%my_smem], %t;        // #write
    bar.sync 0;                          // #fix
    ld.shared.b32 %r1, [%mirror_smem];   // #read
    st.global.b32 [%my_out], %r1;
"""


def test_read_after_write_names_both_lines_and_the_warps():
    report = twins(EXCHANGE, THREADS[::-1], "race", "write", "read")
    assert "write by warps 0-1" in report
    assert "shared memory" in report.splitlines()[0]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_race_is_found_under_any_schedule(schedule):
    """A warp that reads first finds nothing written, but the race is what is wrong."""
    fails(without_fix(EXCHANGE), "race", "write", "read", schedule=schedule)


def test_allow_waives_only_its_own_kind():
    np.testing.assert_array_equal(run(without_fix(EXCHANGE), allow=["race"]), THREADS[::-1])
    fails(without_fix(EXCHANGE), "race", allow=["uninitialized", "leak"])


def test_write_after_read():
    code = """
        st.shared.b32 [%my_smem], %t;
        bar.sync 0;
        ld.shared.b32 %r1, [%mirror_smem];   // #read
        bar.sync 0;                          // #fix
        st.shared.b32 [%my_smem], 5;         // #write
        st.global.b32 [%my_out], %r1;
    """
    twins(code, THREADS[::-1], "race", "read", "write")


def test_write_after_write_of_one_byte():
    code = """
        @%warp0 st.shared.b32 [%my_smem], 0;        // #first
        bar.sync 0;                                 // #fix
        @%warp1 st.shared.b8 [%mirror_smem+1], 1;   // #second
        bar.sync 0;
        mad.lo.u32 %r1, %lane, 4, %smem;
        ld.shared.b32 %r1, [%r1];
        st.global.b32 [%my_out], %r1;
    """
    twins(code, np.full(64, 256), "race", "first", "second")


def test_neighbouring_bytes_do_not_race():
    code = """
        mad.lo.u32 %r1, %lane, 2, %smem;
        add.u32 %r1, %r1, %warp;
        st.shared.b8 [%r1], %t;
        ld.shared.u8 %r2, [%r1];
        st.global.b32 [%my_out], %r2;
    """
    always_gives(code, THREADS)


def test_writes_of_one_value_do_not_race_but_of_two_do():
    code = """
        st.shared.b32 [%smem], VALUE;   // #write
        ld.shared.b32 %r1, [%smem];
        st.global.b32 [%my_out], %r1;
    """
    always_gives(code.replace("VALUE", "9"), np.full(64, 9))
    assert "different values" in fails(code.replace("VALUE", "%warp"), "race", "write")


def test_a_barrier_orders_only_the_warps_at_it():
    code = """
        setp.lt.u32 %p1, %warp, 2;
        st.shared.b32 [%my_smem], %t;        // #write
        @%p1 bar.sync 1, 64;
        @!%p1 bar.sync 2, 64;
        bar.sync 3, 128;                     // #fix
        ld.shared.b32 %r1, [%mirror_smem];   // #read
        st.global.b32 [%my_out], %r1;
    """
    twins(code, np.arange(128)[::-1], "race", "write", "read", threads=128)


def test_a_writer_must_wait_for_every_reader():
    """Warp 1 reads long before warps 2 and 3, and is the only one that is not waited for."""
    code = """
        @%first st.shared.b32 [%smem], 3;
        bar.sync 0;
        mov.u32 %r1, 3;
        @%warp1 ld.shared.b32 %r1, [%smem];   // #read
        setp.ge.u32 %p1, %warp, 2;
        @%p1 ld.shared.b32 %r1, [%smem];
        @%p1 bar.arrive 1, 96;
        @%warp1 bar.arrive 2, 64;             // #fix
        @%warp0 bar.sync 2, 64;               // #fix
        @%warp0 bar.sync 1, 96;
        @%first st.shared.b32 [%smem], 4;     // #write
        st.global.b32 [%my_out], %r1;
    """
    assert "read by warp 1," in twins(code, np.full(128, 3), "race", "read", "write", threads=128)


def test_order_is_transitive_through_mbarriers():
    code = """
        @%first mbarrier.init.shared.b64 [%smem+512], 32;
        @%first mbarrier.init.shared.b64 [%smem+520], 32;
        bar.sync 0;
        mov.u32 %r1, 8;
        @%warp1 bra MIDDLE;
        @%warp0 bra END;
        st.shared.b32 [%smem], 8;             // #write
        mbarrier.arrive.shared.b64 _, [%smem+512];
        bra DONE;
    MIDDLE: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+512], 0; @!%p1 bra MIDDLE;
        mbarrier.arrive.shared.b64 _, [%smem+520];
        bra DONE;
    END:
    AGAIN: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+520], 0; @!%p1 bra AGAIN;   // #fix
        bar.warp.sync -1;
        ld.shared.b32 %r1, [%smem];           // #read
    DONE:
        st.global.b32 [%my_out], %r1;
    """
    twins(code, np.full(96, 8), "race", "write", "read", threads=96)


def test_an_mbarrier_must_be_published_before_it_is_used():
    code = """
        @%first mbarrier.init.shared.b64 [%smem], 64;   // #init
        bar.sync 0;                                     // #fix
        mbarrier.arrive.shared.b64 %rd1, [%smem];       // #use
    AGAIN: mbarrier.test_wait.shared.b64 %p1, [%smem], %rd1; @!%p1 bra AGAIN;
        st.global.b32 [%my_out], %t;
    """
    twins(code, THREADS, "race", "init", "use")


COPY = """
    cp.async.ca.shared.global [%my_smem], [%my_in], 4;       // #older
    cp.async.commit_group;
    cp.async.ca.shared.global [%my_smem+256], [%my_in], 4;   // #newer
    cp.async.commit_group;
    WAIT
    ld.shared.b32 %r1, [PLACE];                              // #read
    st.global.b32 [%my_out], %r1;
"""


def copy(wait, place):
    return COPY.replace("WAIT", wait).replace("PLACE", place)


def test_cp_async_with_no_wait():
    code = copy("cp.async.wait_group 1; // #fix", "%my_smem")
    assert "cp.async.wait_group" in twins(code, inputs(64), "race", "older", "read")


def test_cp_async_wait_leaves_the_newest_groups_pending():
    fails(copy("cp.async.wait_group 1;", "%my_smem+256"), "race", "newer", "read")
    always_gives(copy("cp.async.wait_all;", "%my_smem+256"), inputs(64))


def test_cp_async_of_another_warp_needs_the_wait_and_then_a_barrier():
    always_gives(copy("cp.async.wait_group 0; bar.sync 0;", "%mirror_smem"), inputs(64)[::-1])
    fails(copy("bar.sync 0; cp.async.wait_group 0;", "%mirror_smem"), "race", "older", "read")


def test_cp_async_completes_through_an_mbarrier():
    code = """
        @%first mbarrier.init.shared.b64 [%smem+512], 64;
        bar.sync 0;
        and.b32 %r2, %t, 3;
        cp.async.ca.shared.global [%my_smem], [%my_in], 4, %r2;                     // #copy
        cp.async.mbarrier.arrive.shared.b64 [%smem+512];                            // #fix
        mbarrier.arrive.shared.b64 _, [%smem+512];
    AGAIN: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+512], 0; @!%p1 bra AGAIN;
        ld.shared.b32 %r1, [%mirror_smem];                                          // #read
        st.global.b32 [%my_out], %r1;
    """
    kept = inputs(64) & (1 << 8 * (THREADS % 4)) - 1
    twins(code, kept[::-1], "race", "copy", "read")


def test_atomics_do_not_race_with_each_other_but_do_with_a_read():
    code = """
        @%first st.shared.b32 [%smem], 0;
        bar.sync 0;
        red.shared.add.u32 [%smem], %t;   // #update
        bar.sync 0;                       // #fix
        ld.shared.b32 %r1, [%smem];       // #read
        st.global.b32 [%my_out], %r1;
    """
    twins(code, np.full(64, THREADS.sum()), "race", "update", "read")


def test_a_flag_in_shared_memory_needs_release_and_acquire():
    code = """
        @%first st.shared.b32 [%smem+512], 0;
        st.shared.b32 [%my_smem], 0;
        bar.sync 0;
        mov.u32 %r1, 6;
        @%warp0 bra READER;
        st.shared.b32 [%my_smem], 6;              // #write
        fence.acq_rel.cta;                        // #fix
        st.volatile.shared.b32 [%smem+512], 1;
        bra DONE;
    READER:
        ld.acquire.cta.shared.b32 %r2, [%smem+512];
        setp.eq.u32 %p1, %r2, 0;
        @%p1 bra READER;
        ld.shared.b32 %r1, [%mirror_smem];        // #read
    DONE:
        st.global.b32 [%my_out], %r1;
    """
    twins(code, np.full(64, 6), "race", "write", "read")


def test_distributed_shared_memory():
    code = """
        mad.lo.u32 %r1, %cta, 100, %t;
        st.shared.b32 [%my_smem], %r1;                    // #write
        bar.sync 0;
        barrier.cluster.arrive; barrier.cluster.wait;     // #fix
        xor.b32 %r2, %cta, 1;
        mapa.shared::cluster.u32 %r3, %my_smem, %r2;
        ld.shared::cluster.b32 %r4, [%r3];                // #read
        barrier.cluster.arrive; barrier.cluster.wait;
        st.global.b32 [%my_out], %r4;
    """
    expected = np.concatenate([THREADS + 100, THREADS])
    report = twins(code, expected, "race", "write", "read", ctas=2, cluster=2)
    assert "CTA (0, 0, 0)" in report
    assert "CTA (1, 0, 0)" in report


@pytest.mark.parametrize("reader", ["%cta0", "!%cta0"])
def test_a_cta_must_outlive_reads_of_its_shared_memory(reader):
    code = f"""
        st.shared.b32 [%my_smem], %t;
        barrier.cluster.arrive; barrier.cluster.wait;
        xor.b32 %r2, %cta, 1;
        mapa.shared::cluster.u32 %r3, %my_smem, %r2;
        mov.u32 %r4, %t;
        @{reader} ld.shared::cluster.b32 %r4, [%r3];      // #read
        barrier.cluster.arrive; barrier.cluster.wait;     // #fix
        st.global.b32 [%my_out], %r4;
    """
    twins(code, np.tile(THREADS, 2), "race", "read", ctas=2, cluster=2)


def test_st_async_completes_through_the_remote_mbarrier():
    code = """
        @%first mbarrier.init.shared.b64 [%smem+512], 1;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%smem+512], 256;
        barrier.cluster.arrive; barrier.cluster.wait;
        xor.b32 %r2, %cta, 1;
        mapa.shared::cluster.u32 %r3, %my_smem, %r2;
        mapa.shared::cluster.u32 %r4, %smem, %r2;
        st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r3], %cta, [%r4+512];   // #write
        barrier.cluster.arrive; barrier.cluster.wait;
    AGAIN: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+512], 0; @!%p1 bra AGAIN;             // #fix
        ld.shared.b32 %r1, [%my_smem];                                                           // #read
        barrier.cluster.arrive; barrier.cluster.wait;
        st.global.b32 [%my_out], %r1;
    """
    twins(code, np.repeat([1, 0], 64), "race", "write", "read", ctas=2, cluster=2)


def test_a_long_log_still_holds_its_oldest_access():
    """Thousands of distinct footprints are folded together, and the first must not be lost."""
    code = """
        @%warp0 bra WRITER;
        mad.lo.u32 %r3, %lane, 4, %smem;
        mov.u32 %r1, 0;
    NEXT:
        ld.shared.b32 %r2, [%r3];          // #read
        add.u32 %r3, %r3, 4;
        add.u32 %r1, %r1, 1;
        setp.lt.u32 %p1, %r1, 2200;
        @%p1 bra NEXT;
        bar.sync 1, 64;                    // #fix
        st.volatile.shared.b32 [%smem+9000], 1;
        bra DONE;
    WRITER:
        bar.sync 1, 64;                    // #fix
    SPIN:
        ld.volatile.shared.b32 %r2, [%smem+9000];
        setp.ne.u32 %p1, %r2, 1;
        @%p1 bra SPIN;
        st.shared.b32 [%smem], 1;          // #write
    DONE:
        st.global.b32 [%my_out], %t;
    """
    options = {"shared": 9004, "allow": ["uninitialized"]}
    np.testing.assert_array_equal(run(code, **options), THREADS)
    fails(without_fix(code), "race", "read", "write", **options)
