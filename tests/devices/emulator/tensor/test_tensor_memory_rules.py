"""How tensor memory is allocated and addressed."""

import pytest

from devices.emulator.snippets import SCHEDULES, breaks_rule, fails, notes_of, run

WARP = {"threads": 32, "shared": 16384}
PAIR = {**WARP, "ctas": 2, "cluster": 2}
MEET = "barrier.cluster.arrive; barrier.cluster.wait;"


def alloc(count, group=1, into="%r1", exclusive=""):
    return (
        f"tcgen05.alloc{exclusive}.cta_group::{group}.sync.aligned.shared::cta.b32 [%smem], {count}; "
        f"bar.sync 0; ld.shared.b32 {into}, [%smem]; bar.sync 0;"
    )


def free(count, group=1, address="%r1", exclusive=""):
    return f"tcgen05.dealloc{exclusive}.cta_group::{group}.sync.aligned.b32 {address}, {count};"


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_pair_allocates_and_frees_together(schedule):
    run(f"{alloc(32, 2)} {MEET} {free(32, 2)}", strict=True, schedule=schedule, **PAIR)


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        (f"{alloc(32, 2)} @%cta0 {free(32, 2)} {MEET} @!%cta0 {free(32, 2)}", "deadlock", "tcgen05.dealloc"),
        (f"@%cta0 bra OUT; {alloc(32, 2)} {free(32, 2)} OUT: {MEET}", "deadlock", "tcgen05.alloc"),
        (f"selp.u32 %r2, 32, 64, %cta0; {alloc('%r2', 2)} {free('%r2', 2)}", "fault", "of 32 columns"),
    ],
    ids=["frees on both sides of a barrier", "only one allocates", "different sizes"],
)
def test_a_pair_that_does_not(code, kind, words):
    report = fails(code, kind, **PAIR)
    assert "the other CTA of its pair" in report
    assert words in report


def test_allocations_must_not_grow():
    code = f"""mov.u32 %r3, 32;
        mov.u32 %r3, 64;           // #fix
        {alloc("%r3")}
        {alloc(64, into="%r2")}    // #second
        {free(64, address="%r2")} {free("%r3")}"""
    breaks_rule(code, "tmem growth", "second", harmful=False, kind="fault", **WARP)


def test_sm_107_has_576_columns_for_an_exclusive_allocation():
    code = f"""{alloc(576, exclusive=".exclusive")}
        tcgen05.st.sync.aligned.32x32b.x1.b32 [%r1+575], {{%t}}; tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r2}}, [%r1+575]; tcgen05.wait::ld.sync.aligned;
        st.global.b32 [%my_out], %r2; {free(576, exclusive=".exclusive")}"""
    assert run(code, target="sm_107a", **WARP).tolist() == list(range(32))
    assert "up to 512" in fails(code, "fault", **WARP)
    fails(code.replace("575", "576"), "out of bounds", target="sm_107a", **WARP)
    fails(code.replace(".exclusive", ""), "fault", target="sm_107a", **WARP)


def in_pipeline(issued, group=1):
    """%rd1 describes a tile that nothing wrote, which starts with the allocation's address."""
    return f"""{alloc(64, group)} @%first mbarrier.init.shared::cta.b64 [%smem+16000], 1; bar.sync 0;
        mov.b64 %rd1, {1 << 46 | 16 << 32 | 8 << 16 | 64}; mov.b32 %r4, {8 * group << 24 | 2 << 17 | 1 << 4};
        mov.pred %p2, 0; and.pred %p3, %first, %cta0;
        {issued}
        @%p3 {COMMIT.replace("::1", f"::{group}")}
        W: @%cta0 mbarrier.try_wait.parity.shared::cta.b64 %p1, [%smem+16000], 0;
        @!%cta0 mov.pred %p1, 1; @!%p1 bra W;
        {MEET} {free(64, group)}"""


COMMIT = "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%smem+16000];"
MMA = "@%p3 tcgen05.mma.cta_group::1.kind::f16 [%r2], %rd1, %rd1, %r4, %p2;"
COPY = "@%p3 tcgen05.cp.cta_group::1.32x128b.warpx4 [%r2], %rd1;"
UNPACK = "tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [%r2], {%t}; tcgen05.wait::st.sync.aligned;"


@pytest.mark.parametrize(
    ("use", "column", "harmful"),
    [(MMA, 1, True), (MMA, 2, False), (COPY, 1, True), (COPY, 2, False), (UNPACK, 1, True)],
    ids=lambda value: str(value)[:17],
)
def test_columns_are_aligned(use, column, harmful):
    code = in_pipeline(f"add.u32 %r2, %r1, {column};\nadd.u32 %r2, %r1, 4; // #fix\n{use} // #use")
    breaks_rule(code, "tmem column", "use", harmful=harmful, kind="misaligned", **WARP)


def test_only_mmas_into_the_same_accumulator_are_in_order():
    code = in_pipeline(f"""mov.u32 %r2, %r1; {MMA}   // #first
        add.u32 %r2, %r1, 8;
        mov.u32 %r2, %r1;                            // #fix
        {MMA}                                        // #second""")
    breaks_rule(code, "tcgen05 order", "first", "second", harmful=False, **WARP)


def test_the_address_of_an_allocation_is_no_data_that_a_peer_races_on():
    code = f"{MEET} " + in_pipeline(f"mov.u32 %r2, %r1; {MMA.replace('::1', '::2')}", group=2)
    assert not notes_of(code, **PAIR)


@pytest.mark.parametrize(("mask", "is_defined"), [(0xFF, True), (0x1FF, False)])
def test_a_cell_is_defined_in_part(mask, is_defined):
    code = f"""{alloc(32)} st.shared.b8 [%my_smem+128], %t; ld.shared.b32 %r2, [%my_smem+128];
        tcgen05.st.sync.aligned.32x32b.x1.b32 [%r1], {{%r2}}; tcgen05.wait::st.sync.aligned;
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r3}}, [%r1]; tcgen05.wait::ld.sync.aligned;
        and.b32 %r3, %r3, {mask}; st.global.b32 [%my_out], %r3; {free(32)}"""
    if is_defined:
        assert run(code, **WARP).tolist() == list(range(32))
    else:
        fails(code, "uninitialized", **WARP)
