"""A faulty test gets exit 2, its line, the cause and the fix."""

import numpy as np
import pytest

from samples import copy_kernel, copy_test, write

TTGIR = """\
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @nothing() {
    tt.return
  }
}
"""

FAULTS = [
    # Directives
    (copy_test("EXPCT: y == x"), 6, "did you mean `EXPECT:`"),
    (copy_test("expect: y == 0"), 6, "did you mean `EXPECT:`"),
    (copy_test("EXPECT y == 0"), 6, "needs a colon"),
    (copy_test("EXPECT : y == 0"), 6, "write `EXPECT:`"),
    (copy_test("TARGET: sm_90"), 6, "did you mean `TARGETS:`"),
    (copy_test("FRONTEND_PASSES: on"), 6, "did you mean `FRONTEND-PASSES:`"),
    (copy_test("REQUIRE: cuda"), 6, "did you mean `REQUIRES:`"),
    (copy_test("TARGETS: H100"), 6, "did you mean `sm_90`"),
    (copy_test("GRID: 1", "GRID: 2"), 7, "already given"),
    (copy_test("LET: x = 1"), 6, "already defined"),
    (copy_test("LET: f32 = 1"), 6, "another name"),
    (copy_test("LET: a = 1 + \\") + "\n", 6, "no comment line continues"),
    (copy_test("PARAM: OP = addf, addi"), 6, "strings are quoted"),
    (copy_test("PARAM: A, B = (1, 2), (3,)"), 6, "tuple of 2"),
    (copy_test("PARAM: A = 1, 2", "SKIP: A > 0"), 7, "drops every variant"),
    (copy_test("FAILS-WITH: mismach"), 6, "did you mean `mismatch`"),
    (copy_test("FAILS-WITH: race", "FAILS-WITH: crash"), 7, "already given"),
    (copy_test("FAILS-WITH: race if target == 'sm_90'"), 6, "no `if`"),
    (copy_test("FAILS-WITH: race if targte", "FAILS-WITH: crash"), 6, "did you mean `target`"),
    (copy_test("ALLOW: race"), 6, "reason"),
    (copy_test('ALLOW: mismatch "no"'), 6, "takes one of"),
    (copy_test("REQUIRES: cdua"), 6, "did you mean `cuda`"),
    (copy_test("XFAIL: triton-3"), 6, "unknown feature"),
    (copy_test("Guards the BACKEND."), 6, "END."),
    (copy_test("END.", "XFAIL: *"), 6, "stops reading"),
    (copy_test().replace("tt.return", "tt.return // EXPECT: y == 0"), 18, "line of its own"),
    # Options and targets
    (copy_test("OPTIONS: num_warp=8"), 6, "did you mean `num_warps`"),
    (copy_test("OPTIONS: num_warps=3"), 6, "power of two"),
    (copy_test("OPTIONS: 8"), 6, "name=value"),
    (copy_test('OPTIONS: ir_override="a.ptx"'), 6, "names a file"),
    (copy_test('OPTIONS: ptx_options="-o stolen"'), 6, "tuning flags"),
    # Arguments
    (copy_test("INPUT: extra = 1"), 6, "@copy(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %n: i32, %shift: i64)"),
    (copy_test(x="randn(64, dtype=f16)"), 1, "dtype=f32"),
    (copy_test(x="1.0", expect="y == 1"), 1, "give a tensor"),
    (copy_test(n="1.5"), 3, "give an integer"),
    (copy_test(n="2**32"), 3, "32 bits"),
    (copy_test(n="ones(2)"), 3, "give a number"),
    (copy_test(x="desc(randn(64))"), 1, "drop the `desc"),
    (copy_test(n=8).replace("%n: i32", "%n: i32 {tt.divisibility = 16 : i32}"), 3, "multiple of 16"),
    (copy_test(x="randn(65)[1:]").replace("f32>, %y", "f32> {tt.divisibility = 16 : i32}, %y"), 1, "4 bytes"),
    (copy_test(y="x"), 2, ".clone()"),
    (copy_test(y="3"), 2, "must be a tensor"),
    # Expectations
    (copy_test(expect=""), 2, "nothing checks the OUTPUT `y`"),
    (copy_test(expect="y == ..."), 5, "replace `...`"),
    (copy_test(expect="y[:0] == x[:0]"), 5, "compare no element"),
    ("// TARGETS: sm_90\ntt.func public @nothing() {\n  tt.return\n}", 1, "compare no element"),
    (copy_test(expect="y == x[:1]"), 5, "shape [64], but its reference has [1]"),
    (copy_test(expect="y == x[None]"), 5, "nothing is broadcast"),
    (copy_test(expect="y == z"), 5, "unknown name `z`"),
    (copy_test(expect="x == y"), 5, "OUTPUT or a slice"),
    (copy_test(expect="y.sum() == 1"), 5, "OUTPUT or a slice"),
    (copy_test(expect="y = x"), 5, "`==`"),
    (copy_test(expect="y == y"), 5, "`empty`"),
    (copy_test(expect="y == y.clone().T.double() * 0"), 5, "`empty`"),
    (copy_test(expect="y == x * nan"), 5, "all NaN"),
    (copy_test(expect="y == 1e60"), 5, "beyond the range"),
    (copy_test(expect="close(y, x, tol=1)"), 5, "did you mean"),
    (copy_test(expect="close(y, x, atol=inf)"), 5, "finite"),
    (copy_test(expect="close(y, x, atol=nan)"), 5, "finite"),
    (copy_test("LET: A = 1", expect="same(y, A=1)"), 5, "compared with itself"),
    (copy_test(expect="same(y, n=1)"), 5, "PARAM or a LET"),
    (copy_test("PARAM: A = 1", 'EXPECT-ERROR: "x" if A == 2'), 7, "never runs"),
    # Check lines
    (copy_test("PTX-NXT: ret"), 6, "did you mean `NEXT`"),
    (copy_test("PTX-sm_90: ret"), 6, "did you mean `SM90`"),
    (copy_test("ptx: ret"), 6, "did you mean `PTX:`"),
    (copy_test("PXT: ret"), 6, "did you mean `PTX:`"),
    (copy_test("PTX-NOT ret"), 6, "needs a colon"),
    (copy_test("PTX st.global"), 6, "needs a colon"),
    (copy_test("TTIR: tt.load"), 6, "did you mean `TTGIR:`"),
    (copy_test("TARGETS: sm_90", "PTX-SM100: ret"), 7, "no variant would run"),
    (copy_test("WHEN: BIG = 1 > 2", "PTX-BIG: ret"), 7, "no variant would run"),
    (copy_test("CHECK: ret"), 6, "no RUN line calls FileCheck"),
    (copy_test("RUN: ttlit run %s --emit ptx | FileCheck %s", "CHECK-NXT: ret"), 7, "`CHECK-NEXT:`"),
    (copy_test("RUN: ttlit run %s --emit ptx | FileCheck %s --check-prefix=A", "CHECK: ret"), 7, "ignore"),
    (copy_test("PTX:"), 6, "needs a pattern"),
    (copy_test("PTX: {{(}}"), 6, "FileCheck cannot use"),
    (copy_test("PTX-NOT: [[UNDEFINED]]"), 6, "FileCheck cannot use"),
    (copy_test("PTX-NEXT: ret"), 6, "FileCheck cannot use"),
    # IR
    (copy_test(dtype="${T}"), 7, "unknown name `T`"),
    (copy_test().replace("%limit :", "%limt :"), 10, "cannot parse"),
    (copy_test() + copy_kernel().replace("@copy", "@second"), 21, "2 kernels"),
    (copy_test().replace("public", "private"), 1, "no kernel"),
    ("// just a comment\n", 1, ""),
    ("", 1, "empty"),
    ("\0\1\2", 1, "binary"),
    # Limits
    (copy_test(x="zeros(2**40)"), 1, "limit"),
    (copy_test(x="zeros(2**20, 1) + zeros(2**20)"), 1, "limit"),
    (copy_test(x="zeros(1).expand(2**40)"), 1, "limit"),
    (copy_test(x="ones(2**17, 1) @ ones(1, 2**17)"), 1, "limit"),
    (copy_test(n="9**9**9"), 3, "limited"),
    (copy_test(n="1 << 10**12"), 3, "limited"),
    (copy_test(x="tensor([[0] * 10**5] * 10**5)"), 1, "limited"),
    (copy_test(n="sum([0 for a in range(10**5) for b in range(10**5)])"), 3, "steps"),
    (copy_test(n="-" * 500 + "1"), 3, "deep"),
    (copy_test(n="(" * 500 + "1" + ")" * 500), 3, "deep"),
    (copy_test("GRID: 2**31"), 6, "limit"),
    (copy_test("GRID: 0"), 6, "positive"),
    (copy_test("GRID: 64 / 16"), 6, "cdiv"),
    (copy_test(*(f"PARAM: P{n} = 1, 2, 3, 4" for n in range(20))), 25, "variants"),
]
MODULE_FAULTS = [
    ("// OPTIONS: num_warps=8\n" + TTGIR, 1, "contradicts `ttg.num-warps = 4` on line 2"),
    ("// OPTIONS: num_ctas=2\n" + TTGIR, 1, "contradicts"),
    ("// TARGETS: sm_100\n" + TTGIR, 1, "contradicts the module's `ttg.target`"),
    ("// TTGIR: tt.return\n" + TTGIR, 1, "its own input"),
    ("// FRONTEND-PASSES: on\n" + TTGIR, 1, "only to a .ttir"),
    (copy_test(), 1, "name the file .ttir"),
]


def assert_refused(done, path, line, words):
    assert done.returncode == 2, done.stderr
    assert f"{path}:{line}: error: " in done.stderr
    assert words in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("text", "line", "words"), FAULTS, ids=[f"{n}-{f[2][:20]}" for n, f in enumerate(FAULTS)]
)
def test_faulty_test(ttlit, tmp_path, text, line, words):
    path = write(tmp_path, text)
    assert_refused(ttlit("run", path, "--device", "emu"), path, line, words)


@pytest.mark.parametrize(("text", "line", "words"), MODULE_FAULTS, ids=[fault[2] for fault in MODULE_FAULTS])
def test_header_that_contradicts_its_module(ttlit, tmp_path, text, line, words):
    path = write(tmp_path, text, "test.ttgir")
    assert_refused(ttlit("run", path, "--device", "none"), path, line, words)


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os').system('touch marker')",
        "open('marker', 'w')",
        "eval('1')",
        "torch.save(ones(1), 'marker')",
        "torch.load('marker')",
        "torch.ops.aten.add(ones(1), 1)",
        "torch.from_file('marker', True, 4)",
        "ones(1).numpy().tofile('marker')",
        "ones(1).__class__",
        "ones(1).type('os.system')",
        "ones(1).untyped_storage()",
        "ones(1).add_(1)",
        "add(ones(1), 1, out=ones(1))",
        "'{0.__class__}'.format(1)",
        "f'{1}'",
        "(lambda: 1)()",
        "(a := 1)",
        "load('../outside.npy')",
        "load('link.npy')",
        "load('pickled.npy')",
    ],
)
def test_a_header_runs_no_code_and_touches_no_other_file(ttlit, tmp_path, expression):
    path = write(tmp_path / "inner", f"// LET: value = {expression}\n" + copy_test())
    np.save(tmp_path / "outside.npy", np.ones(1))
    (path.parent / "link.npy").symlink_to(tmp_path / "outside.npy")
    np.save(path.parent / "pickled.npy", np.array([{}], dtype=object), allow_pickle=True)
    assert_refused(ttlit("run", path, "--device", "emu", cwd=path.parent), path, 1, "")
    assert not list(tmp_path.rglob("marker"))


def test_files_as_people_save_them(ttlit, tmp_path):
    prose = (
        "Größe: 64 — 行列",
        "NOTE: prose",
        "Input: a vector of floats",
        "TMA: not used",
        "See: docs/a.md",
    )
    prose += ("PTX code.", "Output: y[M, N]")
    text = "//RUN: ttlit run %s\n" + copy_test(*prose, "PTX:\tst.global", "GRID: \\", "  1", "PTX-NEXT: ret")
    text = text.replace("// INPUT: n", "\t//INPUT:\tn").replace("\n", "\r\n")
    path = tmp_path / "a folder" / "it's a test.ttir"
    path.parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbf" + text.encode() + b"// caf\xe9")
    done = ttlit("run", path, "--device", "emu")
    assert done.returncode == 0, done.stderr
    assert "64 elements checked, 2 check lines" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--devise", "emu"], "did you mean `--device`"),
        (["--target", "sm_80"], "chooses no variant"),
        (["-D", "M=1"], "no such PARAM or LET"),
        (["-D", "T=f33"], "did you mean `f32`"),
        (["-D", "T=i8"], "SKIP drops"),
        (["--emit", "ptx"], "one variant"),
        (["--repeat", "0"], "at least 1"),
        (["--triton", "nowhere"], "a release such as"),
        (["--triton", "3.1.0"], "oldest"),
        (["--atol", "1"], "belong to --compare"),
        (["--skip-pass", "tritongpu-coalesc"], "did you mean `tritongpu-coalesce`"),
        (["missing.ttir"], "cannot read"),
    ],
)
def test_bad_command_line(ttlit, tmp_path, flags, words):
    path = write(tmp_path, copy_test("TARGETS: sm_90", "PARAM: T = f32, f64", "SKIP: T == i8"))
    done = ttlit("run", path, "--device", "emu", *flags)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def test_a_file_cannot_drive_the_terminal(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, copy_test("PTX: \x1b[2Jgone")), "--device", "none")
    assert done.returncode == 2
    assert "[2Jgone" in done.stderr
    assert "\x1b" not in done.stderr
