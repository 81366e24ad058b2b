"""Functions that are no kernels. A torch reference shows that each wrapper moves the right values."""

import pytest

from planted import WRONG_XOR, plant
from samples import results, run_text, write

SEVERAL = """\
// RUN: triton-opt -split-input-file %s | FileCheck %s
!cube = tensor<2x4x8xi32>
tt.func @flip(%x: !cube, %keep: tensor<2x4x8xi1>) -> (!cube, tensor<2x4x8xi1>) {
  // CHECK: arith.xori
  %five = arith.constant dense<5> : !cube
  %flipped = arith.xori %x, %five : !cube
  %chosen = arith.select %keep, %x, %flipped : tensor<2x4x8xi1>, !cube
  %is_low = arith.cmpi slt, %x, %five : !cube
  tt.return %chosen, %is_low : !cube,
      tensor<2x4x8xi1>
}

tt.func @double(%v: f32) -> f32 {
  %sum = arith.addf %v, %v : f32
  tt.return %sum : f32
}

tt.func private @branches(%from: tensor<32x!tt.ptr<f32>>, %early: i1, %v: f32) -> tensor<32xf32> {
  %loaded = tt.load %from : tensor<32x!tt.ptr<f32>>
  cf.cond_br %early, ^scaled, ^plain
^plain:
  tt.return %loaded : tensor<32xf32>
^scaled:
  %twice = tt.call @double(%v) : (f32) -> f32
  %factor = tt.splat %twice : f32 -> tensor<32xf32>
  %product = arith.mulf %loaded, %factor : tensor<32xf32>
  tt.return %product : tensor<32xf32>
}

tt.func @foreign(%x: !cube) {
  "someone.else"(%x) : (!cube) -> ()
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [2, 2], instrShape = [16, 8]}>
#swizzled = #ttg.swizzled_shared<{vec = 4, perPhase = 2, maxPhase = 2, order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!ring = !ttg.memdesc<3x32x16xf16, #swizzled, #ttg.shared_memory, mutable>
!slot = !ttg.memdesc<32x16xf16, #swizzled, #ttg.shared_memory, mutable>
!barrier = !ttg.memdesc<1xi64, #plain, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @dropped(%x: tensor<32x16xf16, #mma>) {
    %y = ttg.convert_layout %x : tensor<32x16xf16, #mma> -> tensor<32x16xf16, #rows>
    tt.return
  }
  tt.func @refill(%ring: !ring, %x: tensor<32x16xf16, #rows>, %first: index, %end: index, %step: index) {
    %last = arith.constant 2 : i32
    %slot = ttg.memdesc_index %ring[%last] : !ring -> !slot
    scf.for %i = %first to %end step %step {
      ttg.local_store %x, %slot : tensor<32x16xf16, #rows> -> !slot
    }
    tt.return
  }
  tt.func @waits(%full: !barrier, %phase: i32) {
    ttng.wait_barrier %full, %phase : !barrier
    tt.return
  }
}

// -----

#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 32, colStride = 1>
!tile = !ttg.memdesc<128x32xf32, #tmem, #ttng.tensor_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @flip(%tile: !tile) -> !tile {
    tt.return %tile : !tile
  }
}

// -----

tt.func @invalid() {
  // expected-error @+1 {{size of range}}
  %i = tt.make_range {start = 0 : i32, end = 3 : i32} : tensor<4xi32>
  tt.return
}
"""
REFERENCES = {
    "flip.ttir": {"result0": "where(keep_in != 0, x_in, x_in ^ 5)", "result1": "x_in < 5"},
    "branches.ttir": {"result": "from_data * 2"},
    "dropped.ttgir": {"y_out": "x_in"},
    "refill.ttgir": {"ring_out": "cat([ring_in[:2], x_in[None]])"},
    "flip.ttgir": {"result": "tile_in"},
}


def test_each_function_becomes_a_test_or_is_named(command, tmp_path):
    source, folder = write(tmp_path, SEVERAL, "several.mlir"), tmp_path / "made"
    status, output = command("new", source, "-o", folder)
    assert status == 0, output
    assert {path.name for path in folder.iterdir()} == set(REFERENCES)
    assert "8 functions: 5 tests, of which 5 check numbers" in output
    for name, on_line, reason in [
        ("foreign", "someone.else", "unregistered dialect"),
        ("waits", "@waits", "`%full` is a barrier"),
        ("invalid", "end = 3", "EXPECT-ERROR"),
    ]:
        line = SEVERAL[: SEVERAL.index(on_line)].count("\n") + 1
        assert reason in output.split(f"several.mlir:{line}: left out @{name}: ")[1].split("\n")[0]

    for name, references in REFERENCES.items():
        text = (folder / name).read_text()
        for output, reference in references.items():
            claim = f"// EXPECT: interpreted({output})\n"
            assert claim in text
            text = text.replace(claim, f"{claim}// EXPECT: {output} == ({reference})\n")
        result = run_text(tmp_path, text, name)
        assert result.status == "passed", result.render()

    wrong = plant(tmp_path / "wrong", WRONG_XOR)
    assert results(folder / "flip.ttir", triton=str(wrong))[0].kinds == ["mismatch"]
    assert command("new", source, "-o", folder)[0] == 2


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("tt.func @f(%x: f32) -> f32 {\n tt.return %x : f32\n}", "returns a value"),
        ("tt.func @f(%x: tensor<64xf32>) -> tensor<64xf32> {\n tt.return %x : tensor<64xf32>\n}", "`tensor`"),
    ],
)
def test_running_such_a_function_blames_the_test(tmp_path, function, words):
    result = run_text(tmp_path, f"// XFAIL: *\n{function}\n")
    assert (result.status, result.findings[0].line) == ("bad test", 2)
    assert words in result.render() and "ttlit new" in result.render()
