"""Waits that are right only if the barrier is in the phase that they mean."""

from dataclasses import replace

import numpy as np
import pytest

from devices.emulator.snippets import inputs, launch_of, twins, without_fix
from ttlit.devices.cuda.gpus import find_gpus, run_on_gpu


def wait(barrier, parity):
    return f"{{ W: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+{barrier}], {parity}; @!%p1 bra W; }}"


def test_a_wait_that_the_next_phase_can_overtake():
    code = f"""
        @%first mbarrier.init.shared.b64 [%smem], 1;
        bar.sync 0;
        @%first mbarrier.arrive.shared.b64 _, [%smem];
        {wait(0, 0)}                                       // #wait
        bar.sync 0;                                        // #fix
        @%first mbarrier.arrive.shared.b64 _, [%smem];     // #again
    """
    report = twins(code, [0], "race", "wait", "again", out=[0])
    assert "wait by warp 1," in report


def test_a_wait_that_can_pass_two_phases_early():
    """Warp 1 means the second phase, but its parity also fits a barrier on which nothing has arrived."""
    code = f"""
        @%first mbarrier.init.shared.b64 [%smem+512], 32;
        st.shared.b32 [%my_smem], 0;
        bar.sync 0;
        mov.u32 %r1, 5;
        @%warp1 bra READER;
        mbarrier.arrive.shared.b64 _, [%smem+512];
        bar.arrive 1, 64;                                  // #fix
        bar.sync 2, 64;                                    // #fix
        st.shared.b32 [%my_smem], 5;                       // #write
        mbarrier.arrive.shared.b64 _, [%smem+512];
        bra DONE;
    READER:
        bar.sync 1, 64;                                    // #fix
        bar.arrive 2, 64;                                  // #fix
        {wait(512, 1)}                                     // #wait
        ld.shared.b32 %r1, [%mirror_smem];                 // #read
    DONE:
        st.global.b32 [%my_out], %r1;
    """
    assert "earlier phase" in twins(code, np.full(64, 5), "race", "write", "read", "wait")


def test_a_relaxed_cluster_barrier_publishes_an_mbarrier_only_with_a_fence():
    code = f"""
        @%first mbarrier.init.shared.b64 [%smem], 1;                  // #init
        @%first fence.mbarrier_init.release.cluster;                  // #fix
        barrier.cluster.arrive.relaxed; barrier.cluster.wait;
        xor.b32 %r1, %smem, 0x1000000;
        @%first mbarrier.arrive.shared::cluster.b64 _, [%r1];         // #use
        {wait(0, 0)}
    """
    twins(code, [0], "race", "init", "use", ctas=2, cluster=2, out=[0])


def reused_mbarrier(write):
    """Data goes where an mbarrier was. Using many others then makes an H100 write that one back."""
    others = "".join(
        f"mbarrier.init.shared.b64 [%smem+{at}], 1; mbarrier.arrive.shared.b64 _, [%smem+{at}];"
        for at in range(64, 2048, 8)
    )
    return f"""
        @!%first ret;
        mbarrier.init.shared.b64 [%smem], 1;     // #init
        mbarrier.inval.shared.b64 [%smem];       // #fix
        mbarrier.init.shared.b64 [%smem+32], 1;
        {write}                                  // #write
        {others}
        ld.volatile.shared.b32 %r1, [%smem];
        st.global.b32 [%my_out], %r1;
    """


WRITES = {
    "store": "ld.global.b32 %r1, [%in]; st.volatile.shared.b32 [%smem], %r1;",
    "bulk copy": "fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%smem+32], 16; "
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%in], 16, [%smem+32]; "
    + wait(32, 0),
}
SHAPE = {"shared": 2048, "out": [0]}


@pytest.mark.parametrize("write", WRITES)
def test_an_mbarrier_must_be_invalidated_before_its_bytes_hold_data(write):
    report = twins(reused_mbarrier(WRITES[write]), inputs(1), "race", "init", "write", **SHAPE)
    assert "never invalidated" in report


@pytest.mark.gpu
@pytest.mark.parametrize("write", WRITES)
def test_the_gpu_writes_back_an_mbarrier_that_was_not_invalidated(write):
    def intact(code):
        launch = launch_of(code, **SHAPE)
        run_on_gpu(replace(launch, ptx=launch.ptx.replace("sm_100a", "sm_90a")), find_gpus(), 10)
        return np.array_equal(launch.allocations[1].data.view(np.uint32), inputs(1))

    code = reused_mbarrier(WRITES[write])
    assert intact(code)
    assert not intact(without_fix(code))


def test_an_mbarrier_destroys_the_data_that_was_there():
    code = """
        @!%first ret;
        st.shared.b32 [%smem+4], 7;
        mbarrier.init.shared.b64 [%smem], 1;
        mbarrier.inval.shared.b64 [%smem];
        st.shared.b32 [%smem+4], 7;         // #fix
        ld.shared.b32 %r1, [%smem+4];       // #read
        st.global.b32 [%my_out], %r1;       // #store
    """
    twins(code, [7], "uninitialized", "read", "store", out=[0])


def test_each_piece_of_stolen_work_is_done_once():
    code = f"""
        .reg .b128 %answer;
        @%first mbarrier.init.shared.b64 [%smem+16], 1;
        mov.u32 %r1, %cta;
        mov.u32 %r2, 0;
    WORK:
        mad.wide.u32 %rd1, %r1, 4, %out;
        @%first red.global.add.u32 [%rd1], 1;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%smem+16], 16;
        @%first clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
            [%smem], [%smem+16];
        {wait(16, "%r2")}                                                   // #fix
        xor.b32 %r2, %r2, 1;
        ld.shared.b128 %answer, [%smem];                                    // #read
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p2, %answer;
        clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r1, %answer;
        @%p2 bra WORK;
    """.replace("b128\n", "b128")
    twins(code, np.ones(9), "race", "read", threads=32, ctas=9, out=np.zeros(9))
