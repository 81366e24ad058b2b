import pytest

from samples import copy_kernel, copy_test, write

RUN = "RUN: ttlit run %s"
PIPE = "RUN: ttlit run %s --emit ptx | FileCheck %s"
IDLE = {"x": "zeros(64)", "y": "zeros(64)"}
WIDE = "close(y, x, atol=10)"

FAULTY = {
    "misspelt suffix": (copy_test(RUN, "PTX-NXT: ret"), 7, "NEXT"),
    "absent target": (copy_test(RUN, "TARGETS: sm_90", "PTX-SM100: ret"), 8, "no variant"),
    "no FileCheck": (copy_test(RUN, "CHECK: ret"), 7, "never runs"),
    "bare prefix": (copy_test(PIPE, "CHECK: ret", "HOPPER: st.global.b32 [{{.*}}]"), 8, "would ignore"),
    "no RUN": (copy_test(), 1, "no RUN line"),
    "only expands": (copy_test("RUN: ttlit expand %s"), 6, "never checked"),
    "never launches": (copy_test("RUN: ttlit run %s \\", "RUN: --device=none"), 6, "never runs"),
    "defined": (copy_test("DEFINE: %{go} = ttlit run --device none", "RUN: %{go} %s"), 7, "never runs"),
    "hidden failure": (copy_test(RUN + " || true"), 6, "hides"),
    "blank": (copy_test(RUN, expect="y == ..."), 5, "replace"),
    "wide atol": (copy_test(RUN, expect=WIDE), 5, "zeros would pass"),
    "wide rtol": (copy_test(RUN, expect="close(y, x, rtol=1)"), 5, "zeros would pass"),
    "wide ulp": (copy_test(RUN, expect="close(y, x, ulp=2**31)"), 5, "zeros would pass"),
    "tiny values": (copy_test(RUN, x="rand(64) * 1e-6", expect="close(y, x)"), 5, "zeros would pass"),
    "one infinity": (copy_test(RUN, x="1 / arange(64)", expect=WIDE), 5, "zeros would pass"),
    "one variant": (copy_test(RUN, "PARAM: A = 0, 9", expect="close(y, x, atol=A)"), 5, "A=9"),
    "needs a GPU": (copy_test(RUN, "REQUIRES: cuda", expect=WIDE), 5, "zeros would pass"),
    "idle": (copy_test(RUN, **IDLE), 5, "did nothing"),
    "vacuous pattern": (copy_test(RUN, r"PTX-NEVER: st.b{{\d+}}"), 7, "[0-9]"),
    "vacuous classic pattern": (copy_test(PIPE, r"CHECK-NOT: st\.global"), 7, "braces"),
    "misspelt feature": (copy_test(RUN, "RUN: %if sm90 %{ true %}"), 7, "sm_90"),
    "bare XFAIL": (copy_test("Copies a vector of floats.", RUN, "XFAIL: *"), 8, "no reason"),
    "captured XFAIL": (copy_test("Values observed here with Triton 3.9.0.", RUN, "XFAIL: *"), 8, "no reason"),
    "nowhere": (copy_test(RUN, "TARGETS: sm_90", "REQUIRES: sm_100"), 8, "anywhere"),
    "no release": (copy_test(RUN, "REQUIRES: triton-ge-3.8 && triton-lt-3.7"), 7, "anywhere"),
    "ruled out": (copy_test(RUN, "TARGETS: sm_90, sm_100", "REQUIRES: sm_90", "PTX-SM100: a"), 9, "rule out"),
    "bad shape": (copy_test(RUN, expect="y == x[:3]"), 5, "shape"),
}
SOUND = {
    "plain": copy_test(RUN, "NOTE: tt.load is masked", expect="close(y, x, atol=1e-3)"),
    "compile only": f"// {RUN} --device none\n{copy_kernel()}",
    "one launch": copy_test(RUN + " --device none", RUN),
    "zeros into empty": copy_test(RUN, x="zeros(64)", expect="close(y, x)"),
    "one idle variant": copy_test(RUN, "PARAM: V = 0, 1", x="ones(64) * V", y="zeros(64)"),
    "linked": copy_test("https://example.invalid/12", RUN, "XFAIL: *"),
    "explained beside": copy_test(RUN, "XFAIL: *", "FAILS-WITH: mismatch", "The last lane is dropped."),
    "explained above": copy_test("The pipeliner crashes on this loop.", RUN, "XFAIL: triton-3.6"),
    "one release": copy_test(RUN, "REQUIRES: triton-ge-3.6 && triton-lt-3.7"),
    "any GPU": copy_test(RUN, "REQUIRES: cuda && sm_100"),
    "huge on a GPU": copy_test(
        RUN, "PARAM: N = 64, 2**40", "WHEN: FULL = N > 64", "UNSUPPORTED: FULL && !cuda", x="randn(N)"
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_finds(command, tmp_path, name):
    text, line, words = FAULTY[name]
    status, output = command("lint", path := write(tmp_path, text))
    assert status == 1
    assert output.startswith(f"{path}:{line}: ") and words in output and "1 finding" in output


@pytest.mark.parametrize("name", SOUND)
def test_accepts(command, tmp_path, name):
    assert command("lint", write(tmp_path, SOUND[name])) == (0, "1 file: clean\n")


def test_observed_values_alone_get_a_note(command, tmp_path):
    def lint(*lines):
        text = "// LET: y_observed = arange(64.0)\n" + copy_test(*lines, expect="close(y, y_observed, ulp=1)")
        return command("lint", write(tmp_path, text))

    status, output = lint(RUN)
    assert status == 0 and "test.ttir:6: note: " in output and "interpreted(y)" in output
    assert lint(RUN, "EXPECT: interpreted(y)") == lint(f"{RUN} --validate") == (0, "1 file: clean\n")


def test_a_folder_is_searched_as_lit_searches_it(command, tmp_path):
    for name in ("a.ttir", "deep/b.ttir", "Inputs/c.ttir", "Output/d.ttir", "notes.txt"):
        write(tmp_path, copy_test(), name)
    status, output = command("lint", tmp_path)
    assert status == 1 and "2 files: 2 findings" in output


def test_finding_no_tests_is_not_clean(command, tmp_path):
    assert command("lint", tmp_path)[0] == command("lint", tmp_path / "absent")[0] == 2
