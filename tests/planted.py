"""Tritons with a planted bug, and a small kernel to meet it. Only the pipeline's Python file is copied."""

from pathlib import Path

from tools.evidence.editable import editable_triton

PIPELINE = Path("triton/backends/nvidia/compiler.py")

FLIP = """\
// RUN: ttlit run %s
// TARGETS: sm_90
// INPUT: x = arange(512, dtype=i32)
// OUTPUT: y = empty(512, dtype=i32)
// EXPECT: y == x ^ 5
// PTX: ld.global.v4

!ints = tensor<512xi32>
!pointers = tensor<512x!tt.ptr<i32>>

tt.func public @flip(%x: !tt.ptr<i32> {tt.divisibility = 16 : i32},
                     %y: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %five = arith.constant dense<5> : !ints
  %lane = tt.make_range {start = 0 : i32, end = 512 : i32} : !ints
  %x_base = tt.splat %x : !tt.ptr<i32> -> !pointers
  %from = tt.addptr %x_base, %lane : !pointers, !ints
  %values = tt.load %from : !pointers
  %flipped = arith.xori %values, %five : !ints
  %y_base = tt.splat %y : !tt.ptr<i32> -> !pointers
  %to = tt.addptr %y_base, %lane : !pointers, !ints
  tt.store %to, %flipped : !pointers
  tt.return
}
"""


def rewriting_ptx(expression):
    """Code for the end of the pipeline's file. The expression makes new PTX from `ptx`."""
    return f"""

def _make_ptx(self, *arguments, _real=CUDABackend.make_ptx):
    ptx = _real(self, *arguments)
    return {expression}

CUDABackend.make_ptx = _make_ptx
"""


WRONG_XOR = "ptx.replace('xor.b32', 'or.b32')"


def plant(folder, expression):
    pipeline = editable_triton(Path(folder))
    pipeline.write_text(pipeline.read_text() + rewriting_ptx(expression))
    return folder


# Two kernels on shared buffers: y = x ^ 5, and then z = y + n.
TWO_STEPS = """\
// RUN: ttlit run %s
// TARGETS: sm_90
// INPUT: x = arange(512, dtype=i32)
// SCRATCH: y = empty(512, dtype=i32)
// OUTPUT: z = empty(512, dtype=i32)
// LAUNCH: flip(x, y), grid=4
// LAUNCH: shift(y, z, 7), grid=4
// EXPECT: z == (x ^ 5) + 7
!ints = tensor<128xi32>
!pointers = tensor<128x!tt.ptr<i32>>
""" + "".join(
    f"""
tt.func public @{name}(%in: !tt.ptr<i32>, %out: !tt.ptr<i32>{parameter}) {{
  %c128 = arith.constant 128 : i32
  %program = tt.get_program_id x : i32
  %start = arith.muli %program, %c128 : i32
  %lane = tt.make_range {{start = 0 : i32, end = 128 : i32}} : !ints
  %source = tt.addptr %in, %start : !tt.ptr<i32>, i32
  %sources = tt.splat %source : !tt.ptr<i32> -> !pointers
  %from = tt.addptr %sources, %lane : !pointers, !ints
  %values = tt.load %from : !pointers
  %other = {other}
  %{name} = {operation} %values, %other : !ints
  %target = tt.addptr %out, %start : !tt.ptr<i32>, i32
  %targets = tt.splat %target : !tt.ptr<i32> -> !pointers
  %to = tt.addptr %targets, %lane : !pointers, !ints
  tt.store %to, %{name} : !pointers
  tt.return
}}
"""
    for name, parameter, other, operation in (
        ("flip", "", "arith.constant dense<5> : !ints", "arith.xori"),
        ("shift", ", %n: i32", "tt.splat %n : i32 -> !ints", "arith.addi"),
    )
)


def line_of(text, words):
    return next(number for number, line in enumerate(text.split("\n"), 1) if words in line)
