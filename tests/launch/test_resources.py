"""A kernel that its target cannot hold fails on every device."""

import pytest

TWICE = """// RUN: ttlit run %s
// OPTIONS: num_warps=16, maxnreg=LIMIT
// INPUT: x = randn(65536)
// OUTPUT: y = empty(65536)
// EXPECT: y == x + x
!p = tensor<65536x!tt.ptr<f32>>
tt.func public @twice(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32},
                      %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 65536 : i32} : tensor<65536xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> !p
  %ys = tt.splat %y : !tt.ptr<f32> -> !p
  %from = tt.addptr %xs, %i : !p, tensor<65536xi32>
  %to = tt.addptr %ys, %i : !p, tensor<65536xi32>
  %value = tt.load %from : !p
  %sum = arith.addf %value, %value : tensor<65536xf32>
  tt.store %to, %sum : !p
  tt.return
}
"""


@pytest.mark.parametrize("device", ["none", "emu"])
def test_too_many_registers_and_the_fix_that_the_message_gives(ttlit, tmp_path, device):
    def run(limit):
        (tmp_path / "k.ttir").write_text(TWICE.replace("LIMIT", str(limit)))
        return ttlit("run", "k.ttir", "--device", device, "--target", "sm_90", cwd=tmp_path)

    refused = run(255)
    assert refused.returncode == 1
    assert "k.ttir:7: compile error" in refused.stderr
    assert "maxnreg=128" in refused.stderr
    assert run(128).returncode == 0
