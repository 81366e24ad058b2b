"""Bounds and alignment, in every memory."""

import numpy as np
import pytest

from devices.emulator.snippets import always_gives, fails, inputs, run

LOCAL = ".local .align 16 .b8 frame[32];\n"


@pytest.mark.parametrize(
    ("access", "words"),
    [
        ("ld.global.b32 %r1, [%my_in+4];", "bytes 256 to 259 of `in`, which has 256"),
        ("ld.global.u8 %r1, [%in+-1];", "bytes -1 to -1 of `in`"),
        ("st.global.b32 [%my_out+4], %t;", "of `out`"),
        ("ld.b32 %r1, [%my_in+4];", "of `in`"),
        ("red.global.add.u32 [%out+256], 1;", "of `out`"),
        ("mov.u64 %rd1, 0; ld.global.b32 %r1, [%rd1];", "address 0x0"),
        ("cp.async.ca.shared.global [%my_smem], [%my_in+4], 4;", "of `in`"),
        ("st.shared.b32 [%my_smem+772], %t;", "bytes 1024 to 1027 of shared memory"),
        ("ld.shared.b32 %r1, [%my_smem+-4];", "bytes -4 to -1 of shared memory"),
        ("ld.shared::cluster.b32 %r1, [%smem+16777216];", "no memory"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%smem+1024];", "of shared memory"),
        ("mbarrier.init.shared.b64 [%smem+1024], 1;", "of shared memory"),
        ("st.local.b32 [frame+32], %t;", "of local memory"),
        ("ld.param.b32 %r1, [out+8];", "parameters"),
    ],
)
def test_out_of_bounds(access, words):
    assert words in fails(f"{LOCAL}{access} // #access", "out of bounds", "access")


def test_the_report_names_the_thread_that_is_past_the_end():
    assert "warp 1, first in thread 63" in fails("ld.global.b32 %r1, [%my_in+4];", "out of bounds")


def test_a_vector_that_only_ends_outside():
    fails("ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%out];", "out of bounds", out=[1, 2, 3])


@pytest.mark.parametrize(
    "access",
    [
        "ld.global.b32 %r1, [%in+2];",
        "ld.global.v2.b32 {%r1, %r2}, [%in+4];",
        "st.shared.v4.b32 [%smem+8], {%t, %t, %t, %t};",
        "atom.shared.exch.b64 %rd1, [%smem+4], 1;",
        "ld.local.b16 %h1, [frame+1];",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%smem+8];",
        "cp.async.cg.shared.global [%smem], [%in+8], 16, 8;",
        "mbarrier.init.shared.b64 [%smem+4], 1;",
    ],
)
def test_misaligned(access):
    fails(f"{LOCAL}{access} // #access", "misaligned", "access")


def test_lanes_that_are_masked_off_may_point_anywhere():
    code = """
        setp.lt.u32 %p1, %t, 63;
        mov.u32 %r1, 0;
        @%p1 ld.global.b32 %r1, [%my_in+4];
        selp.b32 %r2, 4, 0, %p1;
        cp.async.ca.shared.global [%my_smem], [%my_in+4], 4, %r2;
        cp.async.wait_all;
        ld.shared.b32 %r3, [%my_smem];
        add.u32 %r1, %r1, %r3;
        st.global.b32 [%my_out], %r1;
    """
    always_gives(code, [*inputs(64)[1:] * 2, 0])


def test_a_waived_access_outside_reads_zeros_and_writes_nothing():
    code = "ld.global.b32 %r1, [%my_in+8]; st.global.b32 [%my_out+4], %r1;"
    result = run(code, allow=["out of bounds"], out=np.ones(64))
    np.testing.assert_array_equal(result, [1, *inputs(64)[2:], 0])


def test_a_waived_misaligned_access_takes_the_bytes_at_its_address():
    result = run("ld.global.b32 %r1, [%in+3]; st.global.b32 [%my_out], %r1;", allow=["misaligned"])
    assert set(result) == {int.from_bytes(inputs(2).tobytes()[3:7], "little")}


def test_a_store_to_an_input_counts_only_if_it_changes_it():
    code = "ld.global.b32 %r1, [%my_in]; CHANGE st.global.b32 [%my_in], %r1; // #write"
    np.testing.assert_array_equal(run(code.replace("CHANGE", ""), out=[3]), [3])
    assert "`in`" in fails(code.replace("CHANGE", "add.u32 %r1, %r1, %warp;"), "mismatch", "write")


def test_one_generic_load_reaches_every_space():
    code = f"""{LOCAL}
        st.shared.b32 [%my_smem], 1;
        st.local.b32 [frame+4], %t;
        cvt.u64.u32 %rd1, %my_smem;
        cvta.shared.u64 %rd1, %rd1;
        cvta.local.u64 %rd2, frame+4;
        cvta.const.u64 %rd3, table+4;
        and.b32 %r1, %t, 3;
        setp.eq.u32 %p1, %r1, 1; selp.b64 %rd1, %rd2, %rd1, %p1;
        setp.eq.u32 %p1, %r1, 2; selp.b64 %rd1, %rd3, %rd1, %p1;
        setp.eq.u32 %p1, %r1, 3; selp.b64 %rd1, %my_in, %rd1, %p1;
        ld.b32 %r2, [%rd1];
        isspacep.shared %p2, %rd1;
        @%p2 add.u32 %r2, %r2, 1000;
        st.global.b32 [%my_out], %r2;
    """
    threads = np.arange(64)
    expected = np.choose(threads % 4, [1001, threads, 22, inputs(64)])
    always_gives(code, expected, module=".const .align 4 .u32 table[] = {11, 22};")
