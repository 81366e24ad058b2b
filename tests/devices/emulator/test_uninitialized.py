"""Undefined values may be moved and computed with, until they reach an output, an address or a branch."""

import numpy as np
import pytest

from devices.emulator.snippets import always_gives, fails, run, twins

SOURCES = {
    "shared": ("st.shared.b32 [%my_smem], 0;", "ld.shared.b32 %r1, [%my_smem];"),
    "global": ("st.global.b32 [%my_out], 0;", "ld.global.b32 %r1, [%my_out];"),
    "local": ("st.local.b32 [frame], 0;", "ld.local.b32 %r1, [frame];"),
}
USES = {
    "data for `out`": "st.global.b32 [%my_out], %r1;",
    "an address": "mad.wide.u32 %rd1, %r1, 4, %in; ld.global.b32 %r2, [%rd1];",
    "the condition of a branch": "setp.eq.u32 %p1, %r1, 77; @%p1 bra END;",
    "a predicate": "setp.eq.u32 %p1, %r1, 77; @%p1 st.global.b32 [%my_out], 1;",
    "data for an atomic": "st.global.b32 [%my_out], 0; red.global.add.u32 [%my_out], %r1;",
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("space", SOURCES)
def test_each_source_at_each_use(space, use):
    write, read = SOURCES[space]
    code = f"""
        .local .b32 frame;
        {write}                      // #fix
        {read}                       // #read
        add.u32 %r1, %r1, %r1;
        {USES[use]}                  // #use
    END:
        st.global.b32 [%my_out], 0;
    """
    assert use in twins(code, np.zeros(64), "uninitialized", "read", "use")


def test_it_survives_shared_memory_a_shuffle_and_a_call():
    module = """.func (.param .b32 result) same(.param .b32 value) {
        .reg .b32 %v; ld.param.b32 %v, [value]; st.param.b32 [result], %v; ret; }"""
    code = """
        st.shared.b32 [%my_smem+256], %t;    // #fix
        ld.shared.b32 %r1, [%my_smem+256];   // #read
        st.shared.b32 [%my_smem], %r1;
        bar.sync 0;
        ld.shared.b32 %r2, [%mirror_smem];
        shfl.sync.bfly.b32 %r2, %r2, 1, 31, -1;
        { .param .b32 a; .param .b32 b; st.param.b32 [a], %r2; call (b), same, (a); ld.param.b32 %r2, [b]; }
        st.global.b32 [%my_out], %r2;        // #use
    """
    twins(code, np.arange(64) ^ 62, "uninitialized", "read", "use", module=module)


def test_a_register_that_a_masked_load_left_alone():
    code = """
        @%warp1 ld.global.b32 %r9, [%in];
        @%warp0 mov.b32 %r9, 100;       // #fix
        st.global.b32 [%my_out], %r9;   // #use
    """
    report = twins(code, np.full(64, 100), "uninitialized", "use")
    assert "%r9" in report
    assert "in warp 0\n" in report


def test_the_idle_lanes_of_a_reduction_may_branch_but_not_reach_an_output():
    code = """
        st.shared.b32 [%my_smem], 4;
        @%first ld.shared.b32 %r9, [%my_smem];
        setp.eq.u32 %p1, %r9, 77;
        @%p1 bra STORE;
        @%first add.u32 %r9, %r9, 1;
    STORE:
        @!%first ret;                   // #fix
        st.global.b32 [%my_out], %r9;   // #use
    """
    twins(code, [5] + [0] * 63, "uninitialized", "use")


def test_an_atomic_on_an_output_that_was_never_set():
    fails("red.global.add.u32 [%out], 1; // #use", "uninitialized", "use")


# The low half of %r1 is 0x0102, and the high half is undefined.
HALF = "st.shared.b16 [%my_smem], 0x0102; ld.shared.b32 %r1, [%my_smem]; mov.b32 {%h1, %h2}, %r1;\n"


@pytest.mark.parametrize(
    ("clean", "value", "dirty"),
    [
        ("and.b32 %r2, %r1, 0xFFFF;", 0x0102, "and.b32 %r2, %r1, 0x1FFFF;"),
        ("or.b32 %r2, %r1, 0xFFFF0000;", 0xFFFF0102, "or.b32 %r2, %r1, 0xFFFE0000;"),
        ("shl.b32 %r2, %r1, 16;", 0x01020000, "shl.b32 %r2, %r1, 15;"),
        ("prmt.b32 %r2, %r1, 0, 0x4401;", 0x0201, "prmt.b32 %r2, %r1, 0, 0x4402;"),
        ("bfe.u32 %r2, %r1, 8, 8;", 1, "bfe.u32 %r2, %r1, 9, 8;"),
        ("cvt.u32.u16 %r2, %h1;", 0x0102, "cvt.u32.u16 %r2, %h2;"),
        ("cvt.u32.u8 %r2, %r1;", 2, "cvt.rn.f32.u32 %r2, %r1;"),
        ("mov.b32 %r2, {%h1, %h1};", 0x01020102, "mov.b32 %r2, {%h1, %h2};"),
        ("selp.b32 %r2, %r1, 4, 0;", 4, "selp.b32 %r2, %r1, 4, %first;"),
        ("add.f16x2 %r2, %r1, %r1; and.b32 %r2, %r2, 0xFFFF;", 0x0204, "add.f16x2 %r2, %r1, %r1;"),
        (
            "cvt.rn.f16x2.f32 %r2, %r1, 0f3F800000; and.b32 %r2, %r2, 0xFFFF;",
            0x3C00,
            "cvt.rn.f16x2.f32 %r2, 0f3F800000, %r1; and.b32 %r2, %r2, 0xFFFF;",
        ),
        (
            "selp.b32 %r2, 6, %r1, %first; shfl.sync.idx.b32 %r2, %r2, 0, 31, -1; @%warp1 mov.b32 %r2, 6;",
            6,
            "selp.b32 %r2, 6, %r1, %first; redux.sync.max.u32 %r2, %r2, -1; @!%first mov.b32 %r2, 6;",
        ),
    ],
)
def test_padding_that_is_cut_away_stays_quiet(clean, value, dirty):
    store = "\nst.global.b32 [%my_out], %r2; // #use"
    always_gives(HALF + clean + store, np.full(64, value))
    fails(HALF + dirty + store, "uninitialized", "use")


def test_a_waived_read_gives_poison():
    result = run("ld.shared.b32 %r1, [%my_smem]; st.global.b32 [%my_out], %r1;", allow=["uninitialized"])
    assert np.isnan(result.view(np.float32)).all()


@pytest.mark.parametrize("loss", ["mbarrier.inval.shared.b64 [%smem];", "st.shared.b32 [%smem+4], 0;"])
def test_an_mbarrier_that_is_gone(loss):
    code = f"""
        @%first mbarrier.init.shared.b64 [%smem], 32;
        @%first {loss}
        @%first mbarrier.init.shared.b64 [%smem], 32;   // #fix
        mbarrier.arrive.shared.b64 _, [%smem];          // #use
    """
    twins(code, [0], "uninitialized", "use", threads=32, out=[0], allow=["race"] if "st." in loss else [])
