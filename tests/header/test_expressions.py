"""The expression language and the header's parser, against torch and against seeded random input."""

import hashlib
import math
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from samples import copy_kernel, copy_test
from ttlit.base import arrays
from ttlit.base.dtypes import DTYPES
from ttlit.base.errors import BadTest
from ttlit.base.targets import TARGETS
from ttlit.header.expressions import vocabulary
from ttlit.header.parse import parse_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.ir import scanner
from ttlit.running.host import Host
from ttlit.verdict.numbers import ulps, wrong_elements
from ttlit.workload.expectation import Tolerance

HOST = Host("emu")


def cases(*lines, target="sm_90", defines=None, path=Path("test.ttir")):
    text = "".join(f"// {line}\n" for line in lines) + copy_kernel()
    return list_cases(parse_test(text, path), HOST, target and TARGETS[target], defines)


def value(expression, *before, seed=0, name="v", **choices):
    (case,) = cases(*before, f"LET: {name} = {expression}", **choices)
    return Scope(case, HOST, seed).lookup(name)


@pytest.mark.parametrize(
    "expression",
    [
        "torch.matmul(x, x.T).to(torch.float16)",
        "x.softmax(dim=-1)[1:, ::2]",
        "torch.where(x > 0, x, -x).sum(1, keepdim=True)",
        "x.max(dim=1).values + x.min(1)[0]",
        "torch.nn.functional.gelu(x, approximate='tanh')",
        "torch.cat([x, x * 2], 0).reshape(-1, *x.shape)",
        "torch.einsum('ij,kj->ik', x, x)",
        "torch.stack([x[i].roll(i) for i in range(len(x))])",
        "torch.arange(2, 20, 3, dtype=torch.int32, device='cpu') // 4 % 3 << 1",
        "torch.full((2, 3), 7, dtype=torch.int8).float() / math.sqrt(2)",
        "x.clamp(max=torch.finfo(torch.float16).max).half().view(torch.int16)",
        "torch.tensor([[1, 2], [3, 4]]).tril() if x.ndim == 2 else x",
        "torch.eye(3, 4) + torch.ones_like(x) * x.shape[1]",
        "torch.special.expit(x)[..., None].expand(-1, -1, 2)",
        "torch.arange(0, 1, 0.25) + torch.linspace(0, 3, 4)",
    ],
)
def test_pasted_torch_gives_what_torch_gives(expression):
    x = (torch.arange(12.0).reshape(3, 4) - 5) / 3
    wanted = eval(expression, {"torch": torch, "math": math, "x": x})
    setup = "LET: x = (arange(12.).reshape(3, 4) - 5) / 3"
    for spelling in (expression, expression.replace("torch.", "")):
        torch.testing.assert_close(value(spelling, setup), wanted, rtol=0, atol=0)


def test_every_listed_function_exists():
    ours = vocabulary.HELPERS | vocabulary.PLAIN
    assert {name for name in vocabulary.FUNCTIONS - ours if not hasattr(torch, name)} == set()
    for path in ("nn.functional", "special", "linalg"):
        module = eval(f"torch.{path}")
        assert all(hasattr(module, name) for name in vocabulary.NAMESPACES[f"torch.{path}"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_creation_works_for_every_dtype(dtype):
    for call in (
        "zeros(2, 2",
        "ones((2, 2)",
        "full((2, 2), 1",
        "eye(2",
        "rand(2, 2",
        "randn(2, 2",
        "empty(2, 2",
    ):
        made = value(f"{call}, dtype={dtype})")
        assert (made.shape, made.dtype) == ((2, 2), DTYPES[dtype].to_torch())
    for call in ("arange(2", "tensor([0, 1]", "linspace(0, 1, 2"):
        assert value(f"{call}, dtype={dtype})").double().tolist() == [0, 1]
    assert set(value(f"randint(0, 2, (50,), dtype={dtype})").double().tolist()) == {0, 1}


def test_random_values_depend_only_on_the_seed_and_the_name():
    first = value("randn(100)")
    assert torch.equal(first, value("randn(100)", "LET: other = randn(5)", "PARAM: A = 3"))
    assert not torch.equal(first, value("randn(100)", seed=1))
    assert not torch.equal(first, value("randn(100)", name="w"))
    assert value("randn(100) - randn(100)").abs().min() > 0


def test_random_values_never_change():
    """Saved runs depend on these bytes, so they are part of the format."""
    calls = ("randn(70000, dtype=f64)", "rand(99, dtype=f16)", "randint(-5, 5, (99,))", "randperm(99)")
    digest = hashlib.sha256(b"".join(value(call).numpy().tobytes() for call in calls)).hexdigest()
    assert digest[:16] == "4a3e6b1045e3254c"


def test_random_values_have_their_distribution():
    normal = value("randn(200000, dtype=f64)").sort().values
    assert (torch.special.ndtr(normal) - torch.linspace(0, 1, len(normal))).abs().max() < 0.004
    uniform = value("rand(200000, dtype=bf16)").double()
    assert 0 <= uniform.min() < uniform.max() < 1
    assert abs(uniform.mean() - 0.5) < 0.01


def test_scaled_formats_agree_with_ml_dtypes():
    values = np.arange(-7, 7, 0.125, dtype=np.float32)
    codes = values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    assert value("pack_fp4(arange(-7, 7, 0.125))").tolist() == (codes[::2] | codes[1::2] << 4).tolist()
    unpacked = value("unpack_fp4(pack_fp4(arange(-7, 7, 0.125).reshape(2, -1), 0), 0)")
    assert unpacked.flatten().tolist() == values.astype(ml_dtypes.float4_e2m1fn).astype(np.float32).tolist()
    scales = np.arange(255, dtype=np.uint8).view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    assert value("from_e8m0(arange(255, dtype=u8))").tolist() == scales.tolist()
    assert value("to_e8m0(from_e8m0(arange(256, dtype=u8)))").tolist() == list(range(256))


def test_data_beside_the_test(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6, dtype=">i2").reshape(2, 3).T)
    safetensors.torch.save_file({"w": torch.ones(2, dtype=torch.bfloat16)}, tmp_path / "b.safetensors")
    path = tmp_path / "test.ttir"
    assert value('load("a.npy")', path=path).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert value('load("b.safetensors", "w")', path=path).dtype == torch.bfloat16


def test_variants_multiply_and_can_be_chosen():
    header = ("TARGETS: sm_90, sm_100", 'PARAM: T, OP = (f32, "addf"), (i32, "addi")', "PARAM: N = 1, 2")
    header += ('SKIP: target == "sm_100" and N == 2', "LET: M = 4")

    def labels(target=None, **defines):
        return [case.label for case in cases(*header, target=target, defines=defines)]

    assert len(labels()) == 6
    assert labels("sm_90", OP="addi", N="2") == ["sm_90,T=i32,OP=addi,N=2"]
    assert labels("sm_100", T="torch.float32") == ["sm_100,T=f32,OP=addf,N=1"]
    assert labels("sm_100", T="f32", N="7", M="2 * 4") == ["sm_100,T=f32,OP=addf,N=7,M=8"]


_constants = st.recursive(
    st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=6)
    | st.sampled_from(["f32", "True", "1", "nan", "a.b", "M", "if", "target"]),
    lambda inner: st.tuples(inner) | st.tuples(inner, inner),
    max_leaves=3,
)  # fmt: skip


@given(st.lists(_constants, min_size=1, max_size=3, unique_by=repr))
def test_a_variant_s_flags_choose_exactly_that_variant(constants):
    line = f"PARAM: M = {', '.join(map(ascii, constants))},"
    for case, constant in zip(cases(line), constants, strict=True):
        assert repr(Scope(case, HOST).lookup("M")) == repr(constant)
        assert cases(line, defines=dict([case.flags[-1].split("=", 1)])) == [case]


def test_substitution():
    (case,) = cases("LET: T = u8", "LET: S = (2, 4)")
    scope = Scope(case, HOST)
    text = '${T} ${S} ${"a}b"} ${S[0] > 1} ${7 // 2} ${1e-5} ${{[0-9]}} ${zeros(3, 5).shape} $x'
    assert scope.substitute(text, 1) == "i8 2x4 a}b true 3 1.0e-05 ${{[0-9]}} 3x5 $x"
    file = parse_test("// LET: N = 9\n%a = ${N // 2} // ${unknown}\n", Path("test.ttir"))
    assert Scope(list_cases(file, HOST, TARGETS["sm_90"])[0], HOST).ir() == "\n%a = 4\n"


_fragments = st.sampled_from(
    [
        *(
            "// ",
            "\n",
            "\n// ",
            " ",
            "\t",
            "\\",
            ":",
            ",",
            "=",
            "==",
            "(",
            ")",
            "[",
            "]",
            '"',
            "'",
            "${",
            "}",
            "{{",
        ),
        *(
            "PARAM:",
            "LET:",
            "INPUT:",
            "OUTPUT:",
            "EXPECT:",
            "EXPECT-ERROR:",
            "WHEN:",
            "SKIP:",
            "OPTIONS:",
            "GRID:",
        ),
        *(
            "ALLOW:",
            "TARGETS:",
            "RUN:",
            "XFAIL:",
            "REQUIRES:",
            "PTX",
            "-NEXT",
            "-TOTAL-",
            "CHECK",
            "&&",
            "!",
            "*",
        ),
        *(
            "x",
            "y",
            "A",
            "1",
            "0.5",
            "f32",
            "sm_90",
            "same",
            "close",
            "if",
            "é",
            "\x0c",
            "#",
            "-",
            ".",
            "...",
        ),
    ]
)


@settings(max_examples=600)
@given(st.lists(_fragments, max_size=12).map("".join), st.integers(0, 200))
def test_any_header_is_read_or_refused_with_its_line(noise, position):
    text = copy_test("PARAM: A = 1, 2", "WHEN: W = A > 1", "PTX-W: ret")
    for mutated in (f"// {noise}\n{text}", text[:position] + noise + text[position:]):
        try:
            for case in list_cases(parse_test(mutated, Path("test.ttir")), HOST, None):
                assert Scope(case, HOST).ir().count("\n") == mutated.count("\n")
        except BadTest as error:
            assert 1 <= error.line <= mutated.count("\n") + 1


_arithmetic = st.recursive(
    st.integers(-20, 20).map(str),
    lambda inner: st.builds(
        "({} {} {})".format,
        inner,
        st.sampled_from(
            ["+", "-", "*", "//", "%", "&", "|", "^", "<", "==", "and", "or", "< 3 <=", "if 0 else"]
        ),
        inner,
    ),
    max_leaves=8,
)


@given(_arithmetic)
def test_plain_expressions_agree_with_python(expression):
    with suppress(ZeroDivisionError):
        wanted = eval(expression)
        assert repr(value(expression)) == repr(wanted)


def test_removing_locations_keeps_lines_and_strings():
    text = '#loc = loc("a(b":1:2)\n%a = ttg.local_alloc(%b) "loc(x)" loc(callsite(#loc\n at "f"(#loc))) x\n'
    assert scanner.without_locations(text) == '\n%a = ttg.local_alloc(%b) "loc(x)"\n x\n'


@pytest.mark.parametrize(
    ("name", "reference"),
    [(name, DTYPES[name].torch_name) for name in ("bf16", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ")],
)
def test_narrow_floats_round_like_ml_dtypes(name, reference):
    generator = np.random.default_rng(0)
    values = (generator.integers(-2048, 2048, 20000) * 2.0 ** generator.integers(-30, 12, 20000)).astype(
        np.float32
    )
    wanted = values.astype(getattr(ml_dtypes, reference)).astype(np.float32)
    np.testing.assert_array_equal(arrays.numeric(arrays.rounded(values, DTYPES[name])), wanted)


@given(st.floats(-1e4, 1e4, width=32), st.integers(0, 5))
def test_ulps_count_steps(start, steps):
    moved = np.float32(start)
    for _ in range(steps):
        moved = np.nextafter(moved, np.float32(np.inf))
    assert ulps(np.array([moved]), np.array([start], np.float32)) == steps


@given(
    st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=1),
    st.floats(0, 9),
    st.floats(0, 2),
)
def test_closeness_agrees_with_torch(pairs, atol, rtol):
    actual, reference = np.array(pairs, np.float32).T
    as_double = [torch.tensor(side, dtype=torch.float64) for side in (actual, reference)]
    wanted = ~torch.isclose(*as_double, rtol=rtol, atol=atol, equal_nan=True)
    assert wrong_elements(actual, reference, Tolerance(atol, rtol)).tolist() == wanted.tolist()


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("product", ["a @ b", "a.mm(b)", 'einsum("ik,kj->ij", [a, b])', "F.linear(a, b.T)"])
def test_products_of_halves_are_rounded_once(dtype, product):
    operands = [f"LET: {name} = randint(-99, 99, (8, 512)).to({dtype})" for name in "at"] + ["LET: b = t.T"]
    wanted = value(f"(a.long() @ b.long()).to({dtype})", *operands)
    assert torch.equal(value(product, *operands), wanted)
