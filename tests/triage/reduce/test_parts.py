"""The edits, the assertions and the derived EXPECT lines, each against the real thing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ttlit.base.targets import TARGETS
from ttlit.compiler.model import Stop
from ttlit.header.model import Case
from ttlit.header.parse import parse_test, read_test
from ttlit.header.scope import Scope
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.triage.interpretation import judge_ttgir
from ttlit.triage.reduce.definedness import HAZARDS, guarded, left_to_layouts
from ttlit.triage.reduce.edits import edits
from ttlit.triage.reduce.values import expectation
from ttlit.verdict.numbers import wrong_elements
from ttlit.workload.evaluate import evaluate_workload


@pytest.fixture(scope="module")
def host():
    return Host("none")


BRANCHING = """
tt.func private @twice(%x: i32) -> i32 {
  %sum = arith.addi %x, %x : i32
  tt.return %sum : i32
}
tt.func public @k(%p: !tt.ptr<i32>, %n: i32, %c: i1) {
  %one = arith.constant 1 : i32
  %w = scf.while (%i = %n) : (i32) -> i32 {
    scf.condition(%c) %i : i32
  } do {
  ^bb0(%j: i32):
    %t = tt.call @twice(%j) : (i32) -> i32
    scf.yield %t : i32
  }
  %f:2 = scf.for %k = %one to %n step %one iter_args(%a = %w, %b = %n) -> (i32, i32) : i32 {
    %v = scf.if %c -> i32 {
      %loaded = tt.load %p, %c, %k : !tt.ptr<i32>
      scf.yield %loaded : i32
    } else {
      scf.yield %a : i32
    }
    scf.yield %v, %b : i32, i32
  }
  cf.cond_br %c, ^early, ^late(%f#0 : i32)
^early:
  tt.return
^late(%value: i32):
  tt.store %p, %value, %c : !tt.ptr<i32>
  tt.return
}
"""


def test_edits_take_any_control_flow_down_to_what_must_stay(host):
    def size(module):
        return len(list(module.root.walk())), sum(len(op.operands) for op in module.root.walk())

    module, improved = host.compiler.read_module(BRANCHING, respell=False), True
    while improved:
        improved = False
        for _, edit in list(edits(module, thorough=True)):
            changed = edit(module)
            text = changed and size(changed) < size(module) and host.compiler.reprint(changed.text())
            if text and "tt.load" in text and "tt.store" in text:
                module, improved = changed, True
    assert [(op.name, len(op.operands)) for op in module.root.walk()][2:] == [
        ("tt.load", 1),
        ("tt.store", 2),
        ("tt.return", 0),
    ]


@pytest.mark.parametrize(
    ("triton", "mode", "status"),
    [("3.6.0", 0, "failed"), ("3.9.0", 0, "compiled"), ("3.6.0", 1, "unsupported")],
)
def test_ttgir_tells_a_wrong_pass_from_undefined_ir(regressions, tmp_path, triton, mode, status):
    text = (regressions / "flatten_assume.ttir").read_text().replace("mode = 0", f"mode = {mode}")
    case = Case(parse_test(text, tmp_path / "k.ttir"), TARGETS["sm_90"])
    assert judge_ttgir(case, Options("emu", triton=triton)).status == status


@pytest.mark.parametrize(
    ("until", "status"),
    [
        (Stop("ttgir"), "cannot judge"),
        (Stop("llir", "convert-scf-to-cf"), "cannot judge"),
        (Stop("llir", "convert-triton-gpu-to-llvm"), "failed"),
    ],
)
def test_a_compile_is_given_up_only_once_it_is_past_its_stop(regressions, until, status):
    case = Case(read_test(regressions / "scan_times_dot.ttir"), TARGETS["sm_90"])
    result = run_isolated(case, Options("none", triton="3.6.0", until=until, locate_pass=False))
    assert result.status == status
    assert status != "failed" or result.diagnosis.pass_name == until.pass_name


DESCRIPTOR = """%r = arith.addi %n, %n : i32
    %stride = arith.extsi %n : i32 to i64
    %unit = arith.constant 1 : i64
    %d = tt.make_tensor_descriptor %y, [%one, %n], [%stride, %unit] : !tt.ptr<i32>, !tt.tensordesc<8x4xi32>"""


@pytest.mark.parametrize(
    ("line", "defined", "undefined"),
    [
        (
            "%c = arith.cmpi sgt, %n, %one : i32\n llvm.intr.assume %c : i1\n %r = arith.addi %n, %n : i32",
            2,
            1,
        ),
        ("%r = arith.divsi %one, %n : i32", 2, 0),
        ("%r = arith.shli %one, %n : i32", 31, 32),
        (DESCRIPTOR, 4, 0),
        (DESCRIPTOR, 4, 6),
    ],
)
def test_undefined_behaviour_becomes_an_assertion(host, tmp_path, line, defined, undefined):
    kernel = "tt.func public @k(%y: !tt.ptr<i32>, %n: i32) {\n %one = arith.constant 1 : i32\n"
    kernel += f" {line}\n tt.store %y, %r : !tt.ptr<i32>\n tt.return\n}}"
    ir = host.compiler.reprint(guarded(host.compiler.read_module(kernel, respell=False), HAZARDS).text())

    def kinds(n):
        file = parse_test(f"// OUTPUT: y = empty(1, dtype=i32)\n// INPUT: n = {n}\n{ir}", tmp_path / "k.ttir")
        result = run_isolated(Case(file, TARGETS["sm_90"]), Options("emu", save=True))
        return result.status, result.kinds

    assert kinds(defined) == ("saved", [])
    assert kinds(undefined) == ("failed", ["assertion"])


@st.composite
def outputs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    dtype = np.dtype(draw(st.sampled_from(["i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8"])))
    shape = draw(st.sampled_from([(1,), (4,), (2, 3), (64,), (8, 16), (4, 512)]))
    size = int(np.prod(shape))
    pool = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    pool = np.where(pool == pool, pool, 1).astype(dtype)  # an all-NaN reference is refused
    forms = [
        pool,
        np.resize(pool[:4], size),
        np.repeat(pool, 8)[:size],
        (np.arange(size) * 3 + 1).astype(dtype),
    ]
    return draw(st.sampled_from([*forms, np.full(size, pool[0])])).reshape(shape)


@settings(max_examples=150)
@given(outputs(), st.sampled_from([0.05, 1e-5, 0.0]))
def test_a_derived_expect_holds_for_its_values_and_not_for_others(tmp_path_factory, values, slack):
    folder, data = tmp_path_factory.mktemp("expect"), {}
    line = expectation("y", values, slack, "k", data)
    for name, content in data.items():
        (folder / name).write_bytes(content)
    dtype = f"{values.dtype.kind}{8 * values.itemsize}"
    file = parse_test(
        f"// OUTPUT: y = empty({values.shape}, dtype={dtype})\n// EXPECT: {line}\n", folder / "k.ttir"
    )
    (expected,) = evaluate_workload(Scope(Case(file, TARGETS["sm_90"]), Host("none"))).expectations
    assert not wrong_elements(values, expected.reference, expected.tolerance).any(), line

    other = values.copy()
    other.flat[-1] = np.nan if values.dtype.kind == "f" else values.flat[-1] ^ 1
    assert wrong_elements(other, expected.reference, expected.tolerance).sum() == 1


@pytest.mark.parametrize(("kept", "count"), [("%sum", 0), ("%left", 1), ("%right", 1)])
def test_a_reduction_that_keeps_one_element_is_left_to_the_layout(host, kept, count):
    text = f"""tt.func public @k(%p: !tt.ptr<i32>) {{
      %i = tt.make_range {{start = 0 : i32, end = 8 : i32}} : tensor<8xi32>
      %one = "tt.reduce"(%i) <{{axis = 0 : i32}}> ({{
      ^bb0(%left: i32, %right: i32):
        %sum = arith.addi %left, %right : i32
        tt.reduce.return {kept} : i32
      }}) : (tensor<8xi32>) -> i32
      tt.store %p, %one : !tt.ptr<i32>
      tt.return
    }}"""
    assert left_to_layouts(host.compiler.read_module(text, respell=False)) == count
