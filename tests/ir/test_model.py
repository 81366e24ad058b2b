"""The typed model against Triton's own parser and printer."""

import math
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ttlit.base.targets import DEFAULT_TARGET
from ttlit.compiler.model import Request
from ttlit.header.parse import read_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.ir.effects import Effect, effects, is_removable
from ttlit.ir.types import Bits, Dense, Record, Type, parse_attribute
from ttlit.running.host import Host
from ttlit.triage.diffs import diff


@pytest.fixture(scope="module")
def compiler():
    return Host("none").compiler


@pytest.mark.parametrize("release", [None, pytest.param("3.6.0", marks=pytest.mark.releases)])
def test_the_suites_kernels_survive_the_generic_form(release, repository):
    host = Host("none", release)
    files = sorted((repository / "ir_tests").rglob("*.tt*ir"))
    compared = 0
    for path in files[:: len(files) // 25]:
        text = Scope(list_cases(read_test(path), host)[0], host).ir()
        if not (module := host.compiler.read_module(text)):
            continue
        sources = (host.compiler.translate(text).text, module.text())
        assert diff("ttgir", *map(host.compiler.reprint, sources), ("direct", "again")) == "", path
        lines = text.split("\n")
        for result in (result for operation in module.body() for result in operation.results):
            assert "#" not in result.type.text or "#tt" in result.type.text
            assert result.type.element.bits or result.type.element.kind.startswith("!")
            assert f"%{result.name}" in lines[result.line - 1] or result.name.startswith("view")
        compared += 1
    assert compared >= 20


def _spelled(value):
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value} : i64"
    if isinstance(value, float):
        return f"0x{struct.pack('>d', value).hex()} : f64"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:02X}" for byte in value.encode()) + '"'
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    return "{" + ", ".join(f'"{key}" = {_spelled(each)}' for key, each in value.items()) + "}"


def _decoded(value):
    if isinstance(value, Bits):
        return struct.unpack("<d", value.to_bytes(8, "little"))[0]
    if isinstance(value, tuple):
        return tuple(map(_decoded, value))
    return {key: _decoded(each) for key, each in value.items()} if isinstance(value, dict) else value


AWKWARD = st.lists(st.sampled_from([*'"\\<>{}[](),=é\n', " = ", "#loc", " loc(", "->", "//", "#a"])).map(
    "".join
)
ATTRIBUTES = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | AWKWARD,
    lambda inner: st.lists(inner).map(tuple) | st.dictionaries(st.sampled_from(["a", "b.c", "d-e"]), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.tuples(ATTRIBUTES, ATTRIBUTES, ATTRIBUTES))
def test_attributes_come_back_as_they_were_written(compiler, value):
    module = compiler.read_module(f"tt.func public @k() attributes {{x = {_spelled(value)}}} {{ tt.return }}")
    assert _decoded(module.kernel.attribute("x")) == value
    assert _decoded(compiler.read_module(module.text()).kernel.attribute("x")) == value


@settings(max_examples=25)
@given(st.lists(st.integers(-128, 127), min_size=128, max_size=128), st.sampled_from([1, 2, 64]))
def test_dense_constants_keep_their_elements(compiler, pool, columns):
    rows = [pool[:columns], pool[64 : 64 + columns]]
    text = f"tt.func public @k() {{\n%c = arith.constant dense<{rows}> : tensor<2x{columns}xi8>\ntt.return }}"
    dense = compiler.read_module(text).body()[0].attribute("value")
    assert isinstance(dense, Dense) and dense.type.shape == (2, columns)
    listed = memoryview(dense.elements).cast("b") if isinstance(dense.elements, bytes) else dense.elements
    assert list(listed) * (math.prod(dense.type.shape) // len(listed)) == rows[0] + rows[1]


@pytest.mark.parametrize(
    ("text", "shape", "element"),
    [
        (
            "tensor<4x8x!tt.ptr<f16>, #ttg.slice<{dim = 1, parent = #x.y<{a = [1, 2]}>}>>",
            (4, 8),
            "!tt.ptr<f16>",
        ),
        ("tensor<f32>", (), "f32"),
        ("!tt.tensordesc<tensor<8x4xsi32, #x.y<{a = 1}>>>", (8, 4), "si32"),
        ("!tt.tensordesc<8x4xf8E4M3FN>", (8, 4), "f8E4M3FN"),
        ("!ttg.memdesc<2x16xbf16, #x.y<a = 1>, #ttg.shared_memory, mutable, 4x16>", (2, 16), "bf16"),
        ("!tt.ptr<tensor<8xf32>>", (), "!tt.ptr<tensor<8xf32>>"),
    ],
)
def test_types_come_apart(text, shape, element):
    assert (Type(text).shape, Type(text).element) == (shape, Type(element))
    assert (Type(text).with_element("i1").shape, Type(text).with_element("i1").element.bits) == (shape, 1)


def test_flags_and_unknown_syntax():
    assert parse_attribute("#arith.overflow<nsw, nuw>") == Record(
        "arith.overflow", {"nsw": True, "nuw": True}
    )
    assert parse_attribute("array<i32: 1, 0>") == (1, 0) and parse_attribute("array<i32>") == ()
    assert parse_attribute("affine_map<(d0) -> (d0)>") == "affine_map<(d0) -> (d0)>"


KERNEL = """
tt.func private @put(%to: !tt.ptr<f32>, %what: f32) -> f32 {
  tt.store %to, %what : !tt.ptr<f32>
  tt.return %what : f32
}
tt.func public @k(%x: !tt.ptr<f32>,
                  %y: !tt.ptr<f32>) {
  %offsets = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %pointers = tt.addptr %base, %offsets : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
  %row = tt.load %pointers : tensor<128x!tt.ptr<f32>>
  %pairs = tt.reshape %row : tensor<128xf32> -> tensor<64x2xf32>
  %even, %odd = tt.split %pairs : tensor<64x2xf32> -> tensor<64xf32>
  %sum = "tt.reduce"(%odd) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
    tt.reduce.return %0 : f32
  }) : (tensor<64xf32>) -> f32
  %put = tt.call @put(%y, %sum) : (!tt.ptr<f32>, f32) -> f32
  tt.return
}
"""


def test_names_lines_and_effects(compiler):
    module = compiler.read_module(KERNEL)
    named = {result.name: operation for operation in module.body() for result in operation.results}
    assert [(value.name, value.line) for value in module.kernel.blocks[0].arguments] == [("x", 6), ("y", 7)]
    assert [named[name].line for name in ("row", "even", "odd", "sum", "0")] == [11, 13, 13, 14, 16]
    assert [effects(named[name]) for name in ("sum", "row", "put")] == [
        Effect.NONE,
        Effect.READS_GLOBAL,
        Effect.ANYTHING,
    ]
    assert is_removable(named["row"]) and not is_removable(named["put"])


def test_the_ir_after_a_pass_leads_to_the_users_lines(compiler):
    kernel = compiler.compile(Request(KERNEL, "ttir", DEFAULT_TARGET, frontend_passes=True, trace=True), 120)
    last = [run for run in kernel.passes if run.stage == "ttgir"][-1]
    found = {op.name: op for op in compiler.read_module(last.ir_after, source=KERNEL).body()}
    (row,) = found["tt.load"].results
    assert (row.name, row.line, found["tt.store"].line) == ("row", 11, 3)
    assert row.type.layout.name == "ttg.blocked" and row.type.layout.fields["threadsPerWarp"] == (32,)
