"""Check lines, with each FileCheck."""

import random

import pytest

from samples import copy_test, results, run_text, write
from ttlit.base.errors import BadTest
from ttlit.compiler.releases import find_triton
from ttlit.header.model import Check
from ttlit.verdict.check_lines import llvm_binary, run_checks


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


def holds(checks, text, binary):
    try:
        return not list(run_checks(checks, lambda _: text, binary))
    except BadTest:
        return False


def test_the_package_agrees_with_llvm():
    generator, binary = random.Random(0), llvm_binary("llvm", find_triton())
    words = ["ld", "st", "add", "%r1", "%r2"]
    patterns = [
        *words,
        "ld %r1",
        "{{ld %r}}",
        "{{%r[0-9]}}  st",
        "[[V:%r[0-9]]]",
        "[[V]]",
        "{{^}}ld",
        "st{{$}}",
    ]
    patterns += ["l{{[^]]*}}d", r"{{%r\d}}", "{{%[[:alpha:]][]1]}}"]
    kinds = ["", "", "NEXT", "SAME", "NOT", "NOT", "DAG", "LABEL", "COUNT-2", "NEVER", "TOTAL-2", "EMPTY"]
    passes = 0
    for _ in range(700):
        rows = [generator.choices(words, k=generator.randint(1, 3)) for _ in range(generator.randint(1, 4))]
        text = "\n".join(generator.choice([" ", "\t", " \t"]).join(row) for row in rows) + generator.choice(
            ["", "\n"]
        )
        checks = [
            Check("PTX", (), kind, False, "" if kind == "EMPTY" else generator.choice(patterns), line)
            for line, kind in enumerate(generator.choices(kinds, k=generator.randint(1, 4)), 1)
        ]
        verdict = holds(checks, text, binary)
        assert holds(checks, text, None) == verdict, (text, [(c.kind, c.pattern) for c in checks])
        passes += verdict
    assert passes > 50
