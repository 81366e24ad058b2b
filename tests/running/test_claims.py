"""Every claim of a file is tested, or not applicable for a reason. One that never could be is refused."""

import re

import pytest

from samples import copy_test, results, run_text, write
from ttlit.base.errors import BadTest
from ttlit.running.result import Result

TTGIR = """
#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {"""


def outcomes(folder, text, name="test.ttir", **choices):
    path = write(folder, text, name)
    try:
        return results(path, **choices)
    except BadTest as refusal:
        return [Result.of(path, refusal)]


def after(lines, text):
    return "".join(f"// {line}\n" for line in lines) + text


REFUSED = [
    ("takes no `or`", copy_test(expect="y == x or y == 5")),
    ("second `==`", copy_test(expect="y == x == 5")),
    ("second `==`", copy_test(expect="y[0] == 0 & y[1] == 5")),
    ("selects no element", copy_test("EXPECT: y[64:] == 5")),
    ("selects no element", copy_test("EXPECT: y[x > 100] == 5")),
    ("selects no element", copy_test("PARAM: N = 64, 65", "EXPECT: interpreted(y[N:])")),
    ("write `f32`", copy_test("PARAM: T = f32", expect='close(y, x, rtol=0 if T == "f32" else 1)')),
    ("write `f16`", copy_test('SKIP: x.dtype in ("fp16", f64)')),
    ("never equal the string", copy_test("LET: T = [f32][0]", expect='y == (x if T == "f32" else x)')),
    ("one is a number", copy_test("PARAM: N = 1, 2", 'SKIP: N == "1"')),
    ("did you mean `sm_90`", copy_test('WHEN: HOPPER = target == "sm90"')),
    ("three numbers", copy_test("WHEN: NEW = triton_version == (3, 9)")),
    ('did you mean "exact"', copy_test('PARAM: MODE = "exact", "fast"', 'WHEN: TIGHT = MODE == "exatc"')),
    ("a tuple", copy_test("WHEN: WHOLE = x.shape == [64]")),
    ("never runs", copy_test('EXPECT-ERROR: "unknown"')),
    ("with itself", copy_test("LET: WS = True", expect="same(y, WS=False)")),
    ("with itself", copy_test("PARAM: N = 1, 2", expect="same(y, N=1)")),
    (
        "with itself",
        copy_test("PARAM: W = 4, 8", "SKIP: W == 8", "OPTIONS: num_warps=W", expect="same(y, W=4)"),
    ),
    ("swallows the `PTX:`", copy_test("PTX-NEVER: atom \\", "PTX: wgmma")),
    ("swallows the `PTX-NEVER:`", copy_test("PTX-NEVER: atom \\", "PTX-NEVER: st.global")),
    ("", copy_test("PTX-NEVER: st.global // no stores")),
    ("whole number", copy_test("PTX-COUNT-${1 - 1}: ret")),
    ("did you mean `f16`", copy_test("PARAM: T = fp16")),
    ("did you mean `f16`", copy_test(x="randn(64, dtype=fp16)")),
]


@pytest.mark.parametrize(
    ("words", "text"), REFUSED, ids=[f"{i}-{words}" for i, (words, _) in enumerate(REFUSED)]
)
def test_refused(tmp_path, words, text):
    for result in outcomes(tmp_path, text):
        assert result.status == "bad test", result.render()
        assert words in result.findings[0].message
        assert result.findings[0].line in (1, 5, 6, 7)


LEGAL = [
    copy_test(expect="y[:9] == x[:9] and (y[9:] == x[9:] and close(y, x))"),
    copy_test("LET: N = 1", expect="y == x if N == 1 and N < 2 or N == 3 else 0"),
    copy_test(expect="y == x  # and so on, or == not"),
    copy_test("PARAM: N = 63, 64", "EXPECT: y[N:] == x[N:]"),
    copy_test("PARAM: W = 4, 8", "OPTIONS: num_warps=W", expect="same(y, W=4)"),
    after(["LET: N = 64"], copy_test(n="N", expect="same(y, N=65)")),
    copy_test("PARAM: T = f32", 'PARAM: MODE = "fast"', 'SKIP: T == f64 or MODE == "other"'),
    copy_test("PTX-TOTAL-${4 // 4}: st.global"),
    copy_test("TARGETS: sm90a"),
    copy_test("TARGETS: cuda:90"),
    copy_test().replace("\n  ", "\n\xa0\u2003"),
]


@pytest.mark.parametrize("text", LEGAL, ids=range(len(LEGAL)))
def test_legal(tmp_path, text):
    for result in outcomes(tmp_path, text):
        assert result.status == "passed", result.render()


@pytest.mark.parametrize(
    "text",
    [copy_test(x="zeros(64)", expect="y == 0 and y[1] == 5"), copy_test("PTX-TOTAL-${4 // 2}: st.global")],
    ids=["and", "count"],
)
def test_a_false_part_fails(tmp_path, text):
    assert run_text(tmp_path, text).status == "failed"


def test_num_stages_does_nothing_to_ttgir(tmp_path):
    text = copy_test("PARAM: S = 1, 3", "OPTIONS: num_stages=S", expect="same(y, S=1)")
    text = re.sub(r"(tensor<64x(?:!tt.ptr<f32>|i32))>", r"\1, #b>", text).replace(
        "\ntt.func", TTGIR + "\ntt.func"
    )
    for result in outcomes(tmp_path, text + "}", "test.ttgir"):
        assert "`num_stages` does nothing to a .ttgir" in result.findings[0].message


def test_a_spelling_of_a_dtype_chooses_its_variant(tmp_path):
    (result,) = outcomes(tmp_path, copy_test("PARAM: T = f16, f32"), defines={"T": "fp16"})
    assert result.variant == "sm_90,T=f16"


def test_an_output_that_was_saved_all_nan_is_no_reference(ttlit, tmp_path):
    path, saved = write(tmp_path, copy_test(n=0, expect="y == ...")), tmp_path / "run.safetensors"
    assert ttlit("run", path, "--device", "emu", "--save", saved).returncode == 0
    done = ttlit("run", path, "--device", "emu", "--compare", saved)
    assert (done.returncode, "all NaN" in done.stderr) == (2, True)


def test_the_result_accounts_for_each_claim(tmp_path):
    lines = ("TARGETS: sm_90, sm_100", "PTX: ret", "PTX-SM100: ret", 'EXPECT-ERROR: "no" if num_sms == 0')

    def standings(**choices):
        result = outcomes(tmp_path, copy_test(*lines, n=choices.pop("n", 64)), target="sm_90", **choices)[0]
        claims = result.to_json()["claims"]
        assert all(bool(claim["reason"]) == (claim["standing"] == "not applicable") for claim in claims)
        return {claim["line"]: claim["standing"] for claim in claims}

    others = {7: "held", 8: "not applicable", 9: "not applicable"}
    assert standings() == {5: "held", **others}
    assert standings(n=3) == {5: "failed", **others}
    assert standings(device="none") == {5: "not applicable", **others}
