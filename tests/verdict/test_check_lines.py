"""Check lines, with each FileCheck."""

import pytest

from samples import copy_test, results, run_text, write
from ttlit.base.errors import CannotJudge
from ttlit.header.model import Check
from ttlit.verdict.check_lines import run_checks


@pytest.fixture(params=["llvm", "python"])
def check(request, tmp_path):
    def run(*lines, name="test.ttir"):
        return run_text(tmp_path, copy_test(*lines), name, device="none", filecheck=request.param)

    return run


@pytest.mark.parametrize(
    "lines",
    [
        ["TTGIR: tt.load", "LLIR: define", "PTX: ld.global", "PTX: st.global", "SASS: STG"],
        ["PTX: ld.global{{.*}} { [[VALUE:%r[0-9]+]] }", "PTX: st.global{{.*}} [[VALUE]] }"],
        ["PTX-NEVER: atom.", "PTX-TOTAL-1: st.global", "PTX-TOTAL-0: bar.sync"],
        ["PTX: st.global", "PTX-NOT: ld.global"],
        ["PTX-DAG: st.global", "PTX-DAG: ld.global"],
        ["PTX: st.global", "PTX-SM90: ld.global", "TARGETS: sm_90"],  # each prefix is a run of its own
        ["LET: T = f32", "TTGIR: tensor<64x!tt.ptr<${T}>"],
        ["PTX-NEVER: .loc", "PTX-NEVER: debug", "PTX-NEVER: //", "LLIR-NEVER: !dbg", "TTGIR-NEVER: loc("],
    ],
)
def test_lines_that_hold(check, lines):
    result = check(*lines)
    assert result.status == "compiled", result.render()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["PTX: wgmma"], "PTX: wgmma"),
        (["PTX: st.global", "PTX: ld.global"], "ld.global"),
        (["PTX: st.global", "PTX-NEVER: ld.global"], "PTX-NEVER"),
        (["PTX-TOTAL-2: st.global"], "has 1, not 2"),
        (["PTX-TOTAL-1: .global.b32"], "has 2, not 1"),
        (["PTX-NOT: {{ld.param.[a-z0-9]+ %r}}"], "PTX-NOT"),  # PTX has a tab there
        (["PTX: ret;", "PTX-NOT: }"], "PTX-NOT"),  # the last line
        (["PTX: .version", "PTX-NEXT: ret"], "PTX-NEXT"),
        (["SASS: HGMMA"], "SASS"),
    ],
)
def test_lines_that_fail(check, lines, words):
    result = check(*lines, name="wgmma.ttir")
    assert (result.kinds, result.findings[0].line) == (["check failed"], 5 + len(lines)), result.render()
    assert words in result.findings[0].message


def test_a_label_ends_the_scope_of_variables(check):
    lines = (
        "PTX-LABEL: .version",
        "PTX: .address_size [[BITS:[0-9]+]]",
        "PTX-LABEL: .entry",
        "PTX: .u[[BITS]]",
    )
    assert check(*lines).exit_status == 2
    assert check(*(line.replace("BITS", "$BITS") for line in lines)).exit_status == 0


def test_suffixes_choose_variants(tmp_path):
    lines = ("TARGETS: sm_80, sm_90", "PARAM: W = 1, 2", "OPTIONS: num_warps=W", "WHEN: TWO = W == 2")
    lines += ("PTX-SM80: .target sm_80", "PTX-TWO: ntid 64", "PTX-SM90-TWO-NEVER: .target sm_90")
    found = results(write(tmp_path, copy_test(*lines)), device="none")
    assert [(r.check_lines, r.exit_status) for r in found] == [(1, 0), (2, 0), (0, 0), (2, 1)]


def test_a_failed_line_does_not_hide_wrong_numbers(tmp_path):
    assert run_text(tmp_path, copy_test("PTX: wgmma", expect="y == -x")).kinds == ["check failed", "mismatch"]


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("TTGIR-NEVER: tt.store\u00a0%", "type a plain space"),
        ("PTX-NEVER: st\u200b.global", "U+200B"),
        ("PTX-NOT: \u0455t.global", "cyrillic"),
        ("TTGIR-TOTAL-0: ttg.num\u2011warps", "type `-`"),
        ("TTGIR-NEVER{LITERAL}: tensor<64\u00d7f32", "type `x`"),
        (r"PTX-NEVER: st.global.b{{\d+}}", "write `[0-9]`"),
        (r"PTX-NOT: st.{{[\w.]+}}", "[[:alnum:]_]"),
        (r"PTX-TOTAL-0: {{(ld|st\S+)}}", "[^[:space:]]"),
        (r"PTX-NEVER: [[X:\bst]]", "[[:<:]]"),
        (r"PTX: st.global.b{{\d+}}", "write `[0-9]`"),
        (r"PTX-NEVER: st\.global", "put a regex in those braces"),
        ("PTX-NEVER: st.*b32", "put a regex in those braces"),
        ("PTX-NEVER: st.global.b[0-9]+", "put a regex in those braces"),
        ("PTX-NEVER: {{$L__BB[0-9]+}}", r"write `\$`"),
        ("PTX-NEVER: st{{^}}", "start of a line"),
        ("PTX-NEVER: st.global // nothing is stored", "a line of its own"),
        ("PTX: st.global{{(}}", "FileCheck cannot use"),
        ("PTX-NEVER: {{(?:st)}}", "FileCheck cannot use"),
        ("PTX-NEVER: {{s.*?t}}", "FileCheck cannot use"),
        ("PTX-TOTAL-1: st [[X]", "FileCheck cannot use"),
        ("PTX-NOT: [[NOBODY]]", "undefined variable: NOBODY"),
        ("PTX: %r[[#NOBODY+1]]", "undefined variable: NOBODY"),
    ],
)
def test_a_faulty_pattern_is_the_test_s_fault_even_after_a_line_that_fails(check, line, fix):
    result = check("PTX: wgmma", line)
    assert [(finding.status, finding.line) for finding in result.findings] == [("bad test", 7)]
    assert fix in result.findings[0].message


@pytest.mark.parametrize(
    "pattern", [r"{{\$L__BB9}}", r"{{a\\d}}", r'"a\0Ab"', "{{^}}atom", "atom{{$}}", "[%rd1+-4]", "{{[$]}}L9"]
)
def test_patterns_that_could_match_are_left_alone(check, pattern):
    assert check(f"PTX-NEVER: {pattern}").status == "compiled"


@pytest.mark.parametrize(
    "script", ["kill -KILL $$", 'echo "$1:1:1: error: excluded string found" >&2; kill $$', None]
)
def test_a_broken_filecheck_judges_nothing(tmp_path, script):
    binary = tmp_path / "FileCheck"
    binary.write_text(f"#!/bin/sh\n{script}\n" if script else "not a program")
    binary.chmod(0o755)
    with pytest.raises(CannotJudge):
        list(run_checks([Check("PTX", (), "", False, "ld", 1)], lambda _: "ld\n", str(binary)))


@pytest.mark.parametrize("kind", ["", "NEVER", "TOTAL-0"])
def test_an_empty_stage_judges_nothing(kind):
    with pytest.raises(CannotJudge):
        list(run_checks([Check("PTX", (), kind, False, "ld", 1)], lambda _: "", None))
