"""The FNUZ types in headers, poison, comparisons and saved files. Their NaN has the bits of -0."""

import pytest

from samples import REPOSITORY, run_text, write

TYPES = ["f8E4M3FNUZ", "f8E5M2FNUZ"]
CASTS = REPOSITORY / "ir_tests/amd/fnuz_casts.ttir"
COPY = """\
// TARGETS: gfx942
// INPUT: x = {x}
// OUTPUT: y = empty(64, dtype={dtype})
// EXPECT: {expect}
!pointers = tensor<64x!tt.ptr<{dtype}>>
tt.func public @copy(%x: !tt.ptr<{dtype}>, %y: !tt.ptr<{dtype}>) {{
  %i = tt.make_range {{start = 0 : i32, end = 64 : i32}} : tensor<64xi32>
  %count = arith.constant dense<{count}> : tensor<64xi32>
  %live = arith.cmpi slt, %i, %count : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<{dtype}> -> !pointers
  %ys = tt.splat %y : !tt.ptr<{dtype}> -> !pointers
  %from = tt.addptr %xs, %i : !pointers, tensor<64xi32>
  %to = tt.addptr %ys, %i : !pointers, tensor<64xi32>
  %value = tt.load %from : !pointers
  tt.store %to, %value, %live : !pointers
  tt.return
}}
"""


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("x", "expect", "count", "kinds"),
    [
        ("randn(64, dtype=T)", "y == x", 64, []),
        ("zeros(64, dtype=T)", "y == 0", 63, ["unwritten"]),
        ("full((64,), nan, dtype=T)", "y == nan", 64, []),
        ("full((64,), nan, dtype=T)", "y == nan", 63, ["unwritten"]),
        ("rand(64, dtype=T).float().floor().to(T)", "y == 0", 64, []),
        ("full((64,), 1, dtype=u8).view(T)", "close(y, -x.float(), ulp=2)", 64, []),
        ("full((64,), 1, dtype=u8).view(T)", "close(y, -x.float(), ulp=1)", 64, ["mismatch"]),
    ],
)
def test_verdicts(tmp_path, dtype, x, expect, count, kinds):
    text = COPY.format(x=x.replace("T", dtype), dtype=dtype, expect=expect, count=count)
    result = run_text(tmp_path, text, device="ttgir")
    assert (result.status, result.kinds) == ("failed" if kinds else "passed", kinds), result.render()


@pytest.mark.parametrize("dtype", TYPES)
def test_a_saved_run_is_compared(ttlit, tmp_path, dtype):
    saved, flags = tmp_path / "run.safetensors", ("--target", "gfx942", "-D", f"T={dtype}")
    assert (done := ttlit("run", CASTS, *flags, "--save", saved)).returncode == 0, done.stderr
    assert (done := ttlit("run", CASTS, *flags, "--compare", saved)).returncode == 0, done.stderr
    text = CASTS.read_text().replace("// EXPECT", "// COM: EXPECT")
    negated = text.replace(
        "%values = tt.load %from : !wide",
        "%given = tt.load %from : !wide\n%values = arith.negf %given : tensor<1024xf32>",
    )
    done = ttlit("run", write(tmp_path, negated), *flags, "--compare", saved)
    assert done.returncode == 1
    assert "`narrow` is wrong" in done.stderr
