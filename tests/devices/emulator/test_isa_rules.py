"""Accesses that are in order, but not in the way that the ISA asks for. Each rule has its own waiver."""

import pytest

from devices.emulator.snippets import breaks_rule, fails, notes_of, run, without_fix

READY = "@%first mbarrier.init.shared::cta.b64 [%smem+512], 1; bar.sync 0;"
STORE = """@%first cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 256;   // #second
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""


def load(source="%in", parity=0):
    return f"""@%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [%smem+512], 256;
    @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes \
        [%smem], [{source}], 256, [%smem+512];   // #second
    {{ W: mbarrier.try_wait.parity.shared::cta.b64 %p1, [%smem+512], {parity}; @!%p1 bra W; }}"""


COPIED = f"""
    cp.async.ca.shared.global [%my_smem], [%my_in], 4;   // #first
    EARLY
    cp.async.wait_all;
    fence.proxy.async.shared::cta;                       // #fix
    bar.sync 0;
    {STORE}
"""


@pytest.mark.parametrize("early", ["", "fence.proxy.async;"], ids=["none", "before the wait"])
@pytest.mark.parametrize(("target", "harmful"), [("sm_90a", False), ("sm_100a", True)])
def test_cp_async_needs_a_proxy_fence_after_its_wait(target, harmful, early):
    code = COPIED.replace("EARLY", early)
    breaks_rule(code, "cp.async fence", "first", "second", harmful=harmful, target=target)


def test_an_ordinary_write_needs_a_proxy_fence():
    code = f"st.shared.b32 [%my_smem], %t; // #first\nfence.proxy.async; // #fix\nbar.sync 0; {STORE}"
    breaks_rule(code, "proxy fence", "first", "second", harmful=True)


REFILL = f"""
    {READY}
    {load().replace("#second", "")}
    ld.shared.b32 %r1, [%my_smem];   // #first
    BEFORE
    bar.sync 0;
    AFTER
    {load(parity=1)}
    st.global.b32 [%my_out], %r1;
"""


@pytest.mark.parametrize(("here", "not_here"), [("BEFORE", "AFTER"), ("AFTER", "BEFORE")])
def test_a_refill_needs_a_proxy_fence_by_the_readers_or_by_its_issuer(here, not_here):
    code = REFILL.replace(here, "fence.proxy.async; // #fix").replace(not_here, "")
    breaks_rule(code, "refill fence", "first", "second", harmful=True)


def test_a_load_over_an_ordinary_write_needs_one_too():
    code = (
        f"{READY} st.shared.b32 [%my_smem], %t; // #first\nfence.proxy.async; // #fix\nbar.sync 0; {load()}"
    )
    breaks_rule(code, "overwrite fence", "first", "second", harmful=False)


def test_waiving_a_rule_hides_no_other_race():
    code = REFILL.replace("BEFORE\n    bar.sync 0;\n    AFTER", "")
    assert "not ordered" in fails(code, "race", "first", "second", allow=["refill fence"])


def test_global_memory_needs_a_proxy_fence_that_covers_it():
    code = f"""
        {READY}
        st.global.b32 [%my_out], %t;   // #first
        fence.proxy.async.shared::cta;
        fence.proxy.async.global;      // #fix
        bar.sync 0;
        {load("%out")}
    """
    breaks_rule(code, "global proxy fence", "first", "second", harmful=False)


def test_lanes_pass_values_only_through_a_barrier():
    code = """
        st.shared.b32 [%my_smem], %t;          // #first
        bar.warp.sync -1;                      // #fix
        ld.shared.b32 %r1, [%my_smem];
        ld.shared.b32 %r1, [%mirror_smem];     // #second
    """
    breaks_rule(code, "warp sync", "first", "second", harmful=False, threads=32)


def test_a_relaxed_cluster_barrier_orders_no_memory():
    code = """
        barrier.cluster.arrive; barrier.cluster.wait;
        st.shared.b32 [%my_smem], %t;                             // #first
        barrier.cluster.arrive.relaxed; barrier.cluster.wait;
        barrier.cluster.arrive; barrier.cluster.wait;             // #fix
        xor.b32 %r1, %cta, 1; mapa.shared::cluster.u32 %r1, %my_smem, %r1;
        ld.shared::cluster.b32 %r2, [%r1];                        // #second
        barrier.cluster.arrive; barrier.cluster.wait;
    """
    breaks_rule(code, "barrier order", "first", "second", harmful=False, ctas=2, cluster=2)


def test_a_relaxed_arrival_orders_no_memory():
    code = f"""
        {READY}
        @%first st.shared.b32 [%smem], 5;   // #first
        bar.sync 0;                         // #fix
        @%first mbarrier.arrive.relaxed.cta.shared::cta.b64 _, [%smem+512];
        W: mbarrier.try_wait.parity.shared::cta.b64 %p1, [%smem+512], 0; @!%p1 bra W;
        @%warp1 ld.shared.b32 %r1, [%smem]; // #second
    """
    breaks_rule(code, "barrier order", "first", "second", harmful=False)


def test_atomics_of_two_ctas_need_a_scope_that_holds_both():
    code = "red.global.relaxed.SCOPE.add.u32 [%out], 1; // #add"
    assert not notes_of(code.replace("SCOPE", "gpu"), ctas=2, out=[0])
    assert not notes_of(code.replace("SCOPE", "cta"), out=[0])
    assert not notes_of(code.replace("SCOPE", "cluster"), ctas=2, cluster=2, out=[0])
    for scope in ("cta", "cluster"):
        narrow = code.replace("SCOPE", scope)
        assert run(narrow, ctas=2, out=[0]).tolist() == [128]
        assert "ALLOW: atomic scope" in fails(narrow, "race", "add", strict=True, ctas=2, out=[0])


def test_a_live_mbarrier_cannot_be_initialized_again():
    code = """
        @%first mbarrier.init.shared::cta.b64 [%smem], 2;   // #first
        @%first mbarrier.inval.shared::cta.b64 [%smem];     // #fix
        @%first mbarrier.init.shared::cta.b64 [%smem], 3;   // #second
    """
    breaks_rule(code, "live mbarrier", "first", "second", harmful=True)


def test_only_an_mbarrier_can_be_invalidated():
    code = """
        @%first mbarrier.init.shared::cta.b64 [%smem], 2;   // #fix
        @%first mbarrier.inval.shared::cta.b64 [%smem];     // #inval
    """
    run(code, strict=True)
    fails(without_fix(code), "uninitialized", "inval")


WARPGROUP = {"threads": 128, "target": "sm_90a"}
TILE = """st.shared.b32 [%my_smem], 0; fence.proxy.async; bar.sync 0;
    mov.b64 %rd1, 0x800080040;
    mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0; mov.b32 %r4, 0;
    mov.b32 %r5, 0; mov.b32 %r6, 0; mov.b32 %r7, 0; mov.b32 %r8, 0; mov.pred %p1, 1;
    wgmma.fence.sync.aligned;"""
PRODUCT = "{%r1, %r2, %r3, %r4}, {%r5, %r6, %r7, %r8}, %rd1, %p1, 1, 1"
MMA = f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {PRODUCT}, 0; wgmma.commit_group.sync.aligned;"
WAIT = "wgmma.wait_group.sync.aligned 0;"


def test_an_operand_register_must_stay_until_its_wait():
    code = f"{TILE}\n{MMA} // #first\n{WAIT} // #fix\nmov.b32 %r5, 1; // #second\n{WAIT}"
    breaks_rule(code, "wgmma operand", "first", "second", harmful=True, **WARPGROUP)


@pytest.mark.parametrize("register", ["%r1", "%r5"], ids=["accumulator", "operand"])
def test_a_changed_register_needs_another_fence(register):
    code = f"""{TILE} {MMA} {WAIT} mov.b32 {register}, 1;
        wgmma.fence.sync.aligned;   // #fix
        {MMA}                       // #mma
        {WAIT}"""
    breaks_rule(code, "wgmma fence", "mma", harmful=False, **WARPGROUP)


@pytest.mark.parametrize("addition", ["add.f32 %r9, %r1, %r2", "fma.rn.f32 %r9, %r9, %r9, %r1"])
def test_a_partial_sum_of_fp8_needs_its_wait(addition):
    code = f"""{TILE}
        wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {PRODUCT};   // #mma
        wgmma.commit_group.sync.aligned; {WAIT}                          // #fix
        {addition};
    """
    breaks_rule(code, "wgmma partial sum", "mma", harmful=False, **WARPGROUP)
