"""Blackwell's shapes of `ldmatrix` and `stmatrix`. The older ones are held to recordings from an H100."""

import numpy as np

from devices.emulator.snippets import run

# 256 bytes, each holding its own offset; lane n points at row n.
COUNTING = """
    mad.lo.u32 %r1, %t, 0x04040404, 0x03020100;
    st.shared.b32 [%my_smem], %r1;
    bar.sync 0;
    mad.lo.u32 %r9, %lane, 16, %smem;
    mad.wide.u32 %rd1, %lane, 8, %out;
"""
LANES = np.arange(32)[:, None]


def loaded(instruction):
    code = f"{COUNTING} {instruction} {{%r1, %r2}}, [%r9]; st.global.v2.b32 [%rd1], {{%r1, %r2}};"
    return run(code).view(np.uint8).reshape(32, 8)


def cutlass_offsets(values):
    """CUTLASS's Copy_Traits<SM100_U8x8_STSM_T> gives these strides, in bytes, for lanes and their bytes."""
    byte = np.arange(values)
    return LANES % 4 * 32 + LANES // 4 + byte % 2 * 16 + byte // 2 % 2 * 8 + byte // 4 * 128


def test_stmatrix_m16n8():
    code = f"""{COUNTING}
        ld.shared.v2.b32 {{%r1, %r2}}, [%r8];
        bar.sync 0;
        @%warp0 stmatrix.sync.aligned.m16n8.x2.trans.shared.b8 [%r9], {{%r1, %r2}};
        bar.sync 0;
        ld.shared.b32 %r1, [%my_smem];
        st.global.b32 [%my_out], %r1;
    """.replace("bar.sync 0;", "bar.sync 0; mad.lo.u32 %r8, %lane, 8, %smem;", 1)
    stored = run(code).view(np.uint8)
    np.testing.assert_array_equal(stored[cutlass_offsets(8)], np.arange(256).reshape(32, 8))


def test_ldmatrix_m16n16():
    """CUTLASS gets that same layout by giving the rows in another order, and regrouping the bytes."""
    result = loaded("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8")[:, [0, 1, 4, 5, 2, 3, 6, 7]]
    lane = result // 16
    row = lane % 2 + lane // 2 % 2 * 8 + lane // 4 * 2
    np.testing.assert_array_equal(row * 16 + result % 16, cutlass_offsets(8))


def test_ldmatrix_gives_each_packed_value_a_byte():
    for bits, name in ((4, "b4x16_p64"), (6, "b6x16_p32")):
        rows = [int.from_bytes(bytes(range(16 * row, 16 * row + 16)), "little") for row in range(16)]
        values = np.array([[row >> bits * column & (1 << bits) - 1 for column in range(16)] for row in rows])
        result = loaded(f"ldmatrix.sync.aligned.m8n16.x2.shared.b8x16.{name}")
        np.testing.assert_array_equal(result, np.hstack(values.reshape(2, 32, 4)))
