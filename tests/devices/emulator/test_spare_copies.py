"""Threads that hold spare copies of a tensor do what looks like a race. Real races beside them still show."""

import numpy as np
import pytest

from devices.emulator.snippets import always_gives, fails, run

SUM = """
    cvt.rn.f32.u32 %r1, %t; add.f32 %r1, %r1, 0f3DCCCCCD; mul.f32 %r2, %r1, %r1;
    shfl.sync.bfly.b32 %r3, %r2, 1, 31, -1;
    fma.rn.f32 %r4, %r1, %r1, %r3;
    shr.u32 %r5, %t, SHIFT; mad.lo.u32 %r5, %r5, 4, %smem; st.shared.b32 [%r5], VALUE;   // #store
    bar.sync 0; st.global.b32 [%my_out], %r4;
"""


def test_copies_of_a_sum_may_differ_in_their_rounding():
    sums = run(SUM.replace("SHIFT", "1").replace("VALUE", "%r4"))
    assert (sums[::2] != sums[1::2]).any()


@pytest.mark.parametrize(("shift", "value"), [("2", "%r4"), ("1", "%r2"), ("1", "%r3")])
def test_other_lanes_and_other_values_may_not(shift, value):
    fails(SUM.replace("SHIFT", shift).replace("VALUE", value), "race", "store")


def test_global_memory_takes_only_one_copy():
    code = SUM.replace("SHIFT", "1").replace("VALUE", "%r4")
    fails(code + "\nshr.u32 %r5, %t, 1; mad.wide.u32 %rd1, %r5, 4, %out; st.global.b32 [%rd1], %r4;", "race")


BRANCHING = """
    ld.global.b32 %r1, [%out];            // #read
    mov.u32 %r2, 7; setp.eq.u32 %p1, %r1, 0;
    @%p1 bra JOIN;
    add.u32 %r2, %r1, 1; INSIDE
JOIN:
    @%first st.global.b32 [%out], %r2;    // #write
"""


def test_a_branch_on_a_racing_value_is_quiet_while_nothing_comes_of_it():
    always_gives(BRANCHING.replace("INSIDE", ""), [11], out=[10])


@pytest.mark.parametrize("start", [0, 10], ids=["skipped", "taken"])
@pytest.mark.parametrize(
    ("inside", "after"),
    [("st.global.b32 [%my_out+4], 1;", ""), ("mov.u32 %r2, 8;", "st.global.b32 [%my_out+4], %r2;")],
    ids=["a store on one path", "a result that is used"],
)
def test_it_is_a_race_once_it_decides_anything(inside, after, start):
    fails(BRANCHING.replace("INSIDE", inside) + after, "race", "read", "write", out=np.full(65, start))


PROGRAM = """
import torch, triton, triton.language as tl

@triton.jit
def row_dots(a, b, y, M: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(y + tl.arange(0, M), tl.sum(tl.load(a + at) * tl.load(b + at), 1))

@triton.jit
def log_softmax(x):
    row = tl.load(x + tl.arange(0, 4))
    tl.store(x + tl.arange(0, 4), row - tl.log(tl.sum(tl.exp(row))))

torch.manual_seed(0)
for rows, columns, warps in [(32, 4, 4), (32, 32, 1), (16, 32, 16)]:
    a, b = torch.randn(2, rows, columns, device="cuda")
    y = torch.empty(rows, device="cuda")
    row_dots[(1,)](a, b, y, rows, columns, num_warps=warps, enable_fp_fusion=True)
    torch.testing.assert_close(y, (a * b).sum(1))
x = torch.randn(4, device="cuda")
expected = x.log_softmax(0)
log_softmax[(1,)](x)
torch.testing.assert_close(x, expected)
"""


def test_sums_of_products_and_a_log_in_place_through_triton(ttlit, tmp_path):
    (tmp_path / "rows.py").write_text(PROGRAM)
    done = ttlit("capture", "-o", "out", "--device", "emu", "--max-tests", 0, "rows.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
