import codecs
import re
import textwrap

import pytest

from samples import copy_kernel, copy_test, crash_test, results, write
from ttlit.base.targets import TARGETS
from ttlit.header.parse import read_test

EVERY_TYPE = """\
!rows = !tt.tensordesc<16x32xf16>
tt.func public @all(%a: !rows, %a.shape.0: i32, %a.shape.1: i32, %a.stride.0: i64, %a.stride.1: i64,
    %c: !rows, %sum: !tt.ptr<i32>, %f32: !tt.ptr<f8E4M3FN>, %in: !tt.ptr<i1>, %0: !tt.ptr<f64>,
    %n: i64 {tt.divisibility = 16 : i32}, %small: i8, %flag: i1, %scale: bf16) {
  %zero = arith.constant 0 : i32
  %tile = tt.descriptor_load %a[%zero, %zero] : !rows -> tensor<16x32xf16>
  tt.descriptor_store %c[%zero, %zero], %tile : !rows, tensor<16x32xf16>
  %old = tt.atomic_rmw add, relaxed, gpu, %sum, %zero : (!tt.ptr<i32>, i32) -> i32
  tt.return
}
"""
# The code generator has no lowering for this, so it fails in the last pipeline, which starts from TTGIR.
FAILS_LATE = """\
module attributes {"ttg.num-warps" = 2 : i32, "ttg.num-ctas" = 1 : i32, "ttg.threads-per-warp" = 32 : i32,
                   ttg.target = "cuda:100"} {
  tt.func public @late(%y: !tt.ptr<f32>, %x: f32) {
    %t = math.atan %x : f32
    %a = tt.fp_to_fp %t, rounding = rtz : f32 -> f8E4M3FN
    %b = tt.fp_to_fp %a : f8E4M3FN -> f32
    tt.store %y, %b : !tt.ptr<f32>
    tt.return
  }
}
"""


def compiled(path, **choices):
    (result,) = results(path, device="none", **choices)
    return result


def roles(path):
    return {argument.name: argument.role for argument in read_test(path).arguments}


def test_a_bare_dump_keeps_its_bytes_and_expects_what_it_means(command, tmp_path):
    path, ir = tmp_path / "copy.ttir", b"// caf\xe9\r\n" + copy_kernel().replace("\n", "\r\n").encode()
    path.write_bytes(codecs.BOM_UTF8 + ir)
    assert command("new", path)[0] == 0
    data = path.read_bytes()
    assert data.startswith(codecs.BOM_UTF8) and data.endswith(ir) and data.count(b"\n") == data.count(b"\r\n")
    assert list(tmp_path.iterdir()) == [path]
    assert [(result.status, result.elements) for result in results(path)] == [("passed", 64)]
    path.write_bytes(data.replace(b"interpreted(y)", b"y == x"))
    assert results(path)[0].status == "passed"


def test_what_the_interpreter_cannot_judge_is_a_blank_that_cannot_pass(command, tmp_path):
    assembly = '"mov.b32 $0, %clock;" {constraints = "=r,r", packed_element = 1 : i32, pure = false}'
    clock = f"tt.elementwise_inline_asm {assembly} %i : tensor<64xi32> -> tensor<64xf32>"
    path = write(tmp_path, re.sub("tt.load.*", clock, copy_kernel()))
    assert "no numbers are expected yet" in command("new", path)[1]
    assert "EXPECT: y == ..." in path.read_text()
    assert results(path)[0].exit_status


@pytest.mark.parametrize("margin", ["", "> "])
def test_a_function_in_prose_and_fences(command, tmp_path, margin):
    quoted = textwrap.indent(f"```mlir{copy_kernel()}```\n", margin)
    report = write(tmp_path, f"My tt.func (it's \"simple) gives:\n\n{quoted}\nThanks! {{\n", "report.txt")
    assert command("new", report)[0] == 0
    assert results(tmp_path / "report.ttir")[0].status == "passed"


def test_arguments_fit_every_kind_of_parameter(command, tmp_path):
    path = write(tmp_path, EVERY_TYPE)
    assert command("new", path, "--target", "sm_100")[0] == 0
    assert [name for name, role in roles(path).items() if role == "OUTPUT"] == ["c", "sum"]
    assert len(roles(path)) == 10 and "sum = randint" in path.read_text()
    result = compiled(path)
    assert (result.status, result.variant) == ("compiled", "sm_100")


def test_descriptors_below_hopper_get_the_passes_that_lower_them(command, tmp_path):
    path = write(tmp_path, EVERY_TYPE)
    assert command("new", path, "--target", "sm_80")[0] == 0
    assert read_test(path).frontend_passes


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    text = crash_test("OPTIONS: num_warps=4, num_stages=2")
    return compiled(write(tmp_path_factory.mktemp("crash"), text)).diagnosis


@pytest.mark.parametrize("margin", ["", "E   ", "> "])
def test_a_crash_log_gives_a_test_of_that_crash(command, tmp_path, crash, margin):
    log = "It fails on BACKEND. RUN: this\n" + textwrap.indent(crash.log, margin, lambda _: True)
    path = write(tmp_path, log)
    assert command("new", path)[0] == 0
    assert (tmp_path / "test.ttir.orig").read_text() == log
    assert "OPTIONS: num_warps=4, num_ctas=1, num_stages=2" in path.read_text()
    again = compiled(path).diagnosis
    assert (again.pass_name, again.summary) == (crash.pass_name, crash.summary)


def test_a_crash_in_the_front_end_pipeline_turns_those_passes_on(command, tmp_path, crash):
    passes = "builtin.module(inline, triton-rewrite-tensor-descriptor-to-pointer, triton-combine)"
    path = write(tmp_path, re.sub(r'pipeline: ".*"', f'pipeline: "{passes}"', crash.log))
    assert command("new", path)[0] == 0
    file = read_test(path)
    assert (file.frontend_passes, file.targets, file.options) == (True, (TARGETS["sm_80"],), ())


def test_a_late_failure_gives_ttgir(command, tmp_path):
    first = compiled(write(tmp_path, FAILS_LATE, "first.ttgir")).diagnosis
    assert command("new", log := write(tmp_path, first.log, "crash.log"))[0] == 0
    again = compiled(tmp_path / "crash.ttgir")
    assert (again.variant, again.diagnosis.summary) == ("sm_100", first.summary)
    assert log.read_text() == first.log


def test_a_dump_with_locations_in_a_report(command, tmp_path):
    ttgir = compiled(write(tmp_path, copy_kernel(), "first.ttir"), keep=True).kernel.stages["ttgir"]
    report = write(tmp_path, f"Here is the module:\n```mlir\n{ttgir}```\nThanks", "report.md")
    assert command("new", report)[0] == 0
    assert list(roles(tmp_path / "report.ttgir").values()) == ["INPUT", "OUTPUT", "INPUT", "INPUT"]
    assert compiled(tmp_path / "report.ttgir").status == "compiled"


def test_names_come_from_locations_and_strings_stay_inert(command, tmp_path):
    ir = """
        #named = loc("out_ptr"("BACKEND.py":3:0))
        // RUN: triton-opt %s | FileCheck %s
        tt.func public @k(%arg0: !tt.ptr<i32> loc(#named), %arg1: i1 loc("ok"("a.py":1:1))) {
          tt.assert %arg1, "RUN: ${x} END." : i1
          %wide = arith.extui %arg1 : i1 to i32
          tt.store %arg0, %wide : !tt.ptr<i32>
          tt.return
        }
    """
    path = write(tmp_path, ir)
    assert command("new", path)[0] == 0
    assert roles(path) == {"out_ptr": "OUTPUT", "ok": "INPUT"}
    assert [run.text for run in read_test(path).runs] == ["ttlit run %s"]
    assert compiled(path).status == "compiled"


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (copy_test(), [], ":1: error: the file already has a header"),
        ("Segmentation fault\n", [], "no `tt.func`"),
        (copy_kernel().replace("tt.splat %n", "tt.splot %n"), [], ":4: error: Triton"),
        ("oops\nmodule {" + copy_kernel(), [], ":2: error: this module is cut off"),
        (2 * copy_kernel().replace("tt.splat", "tt.splot"), [], "none of its 2 functions"),
        (FAILS_LATE, ["--target", "sm_90"], "the module is for sm_100"),
        (copy_kernel(), ["-o", "out.ttgir"], "must end in .ttir"),
        (copy_kernel(), ["-o", "other.ttir"], "exists"),
    ],
    ids=range(8),
)
def test_a_refusal_changes_nothing(command, tmp_path, monkeypatch, text, flags, words):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "mine", "other.ttir")
    status, output = command("new", write(tmp_path, text), *flags)
    assert status == 2 and words in output
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"test.ttir": text, "other.ttir": "mine"}
