"""Small kernels with faults that a header can switch on, and a way to run them."""

import textwrap
import zipfile
from pathlib import Path

from ttlit.base.targets import parse_target
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.run import host_for, run_case

REPOSITORY = Path(__file__).parents[1]
REGRESSIONS = REPOSITORY / "ir_tests" / "regressions"
SEEN_WITH_NO_GPU = [
    path for path in sorted(REGRESSIONS.glob("*.tt*ir")) if not path.stem.startswith("ptxas_")
]
# Crashes NVGPUWarpSpecialization on every supported release.
CRASH = REGRESSIONS / "ws_pointer_dot.ttir"


def copy_kernel(dtype="f32"):
    """y[shift + i] = x[i], for i < n <= 64."""
    return f"""
tt.func public @copy(%x: !tt.ptr<{dtype}>, %y: !tt.ptr<{dtype}>, %n: i32, %shift: i64) {{
  %i = tt.make_range {{start = 0 : i32, end = 64 : i32}} : tensor<64xi32>
  %limit = tt.splat %n : i32 -> tensor<64xi32>
  %live = arith.cmpi slt, %i, %limit : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<{dtype}> -> tensor<64x!tt.ptr<{dtype}>>
  %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<{dtype}>>, tensor<64xi32>
  %values = tt.load %from, %live : tensor<64x!tt.ptr<{dtype}>>
  %start = tt.addptr %y, %shift : !tt.ptr<{dtype}>, i64
  %ys = tt.splat %start : !tt.ptr<{dtype}> -> tensor<64x!tt.ptr<{dtype}>>
  %to = tt.addptr %ys, %i : tensor<64x!tt.ptr<{dtype}>>, tensor<64xi32>
  tt.store %to, %values, %live : tensor<64x!tt.ptr<{dtype}>>
  tt.return
}}
"""


def copy_test(*lines, x="randn(64)", y="empty(64)", n=64, shift=0, expect="y == x", dtype="f32"):
    """A whole test. The arguments are on lines 1 to 4, the EXPECT on 5, and `lines` follow."""
    header = [f"INPUT: x = {x}", f"OUTPUT: y = {y}", f"INPUT: n = {n}", f"INPUT: shift = {shift}"]
    header += [f"EXPECT: {expect}" if expect else "", *lines]
    return "".join(f"// {line}\n" for line in header) + copy_kernel(dtype)


SPIN = """\
// INPUT: flag = zeros(1, dtype=i32)
// OUTPUT: done = empty(1, dtype=i32)
// EXPECT: done == 1
tt.func public @spin(%flag: !tt.ptr<i32>, %done: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.while : () -> () {
    %seen = tt.load %flag {isVolatile = true} : !tt.ptr<i32>
    %waiting = arith.cmpi eq, %seen, %zero : i32
    scf.condition(%waiting)
  } do {
    scf.yield
  }
  tt.store %done, %one : !tt.ptr<i32>
  tt.return
}
"""

# Unrolling this takes the compiler many minutes.
ENDLESS_PASS = """\
// FRONTEND-PASSES: on
// OUTPUT: y = zeros(1, dtype=i32)
// INPUT: n = 1
// EXPECT: y == 0
tt.func public @unrolled(%y: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    tt.store %y, %i : !tt.ptr<i32>
  } {tt.loop_unroll_factor = 20000000 : i32}
  tt.return
}
"""


def crash_test(*lines):
    """The crashing kernel, under a header of `lines` that launches nothing."""
    code = [line for line in CRASH.read_text().split("\n") if not line.startswith("//")]
    return "".join(f"// {line}\n" for line in ("TARGETS: sm_90", *lines)) + "\n".join(code)


def write(folder, text, name="test.ttir"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text) if text.startswith("\n ") else text)
    return path


def results(path, target=None, defines=None, **choices):
    options = Options(**{"device": "emu"} | choices)
    host, target = host_for(options), target and parse_target(target)
    return [run_case(case, options, host) for case in list_cases(read_test(path), host, target, defines)]


def run_text(folder, text, name="test.ttir", **choices):
    (result,) = results(write(folder, text, name), **choices)
    return result


def break_stage(pipeline, method, statement):
    """Makes one of the backend's methods start with `statement`."""
    lines = pipeline.read_text().split("\n")
    at = next(index for index, line in enumerate(lines) if line.startswith(f"    def {method}("))
    lines.insert(at + 1, f"        {statement}")
    pipeline.write_text("\n".join(lines))


def fake_wheel(folder, name, version, *requirements):
    """A package that has only its version."""
    folder.mkdir(exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}/__init__.py": f"__version__ = '{version}'",
        f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {needed}" for needed in requirements)]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in {**files, f"{info}/RECORD": "".join(f"{file},,\n" for file in files)}.items():
            wheel.writestr(file, text)
    return path
