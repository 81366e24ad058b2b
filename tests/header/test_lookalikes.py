"""A comment that was meant as a directive is obeyed or refused. Prose stays prose."""

from pathlib import Path

import pytest

from samples import copy_test
from ttlit.base.errors import BadTest
from ttlit.header.parse import parse_test

MEANT = [
    "PTX NEVER: st.global",
    "PTX- NEVER: st.global",
    "PTX -NEVER: st.global",
    "PTX\u2013NEVER: st.global",
    "PTX\u2011NEVER: st.global",
    "PTXNEVER: st.global",
    "PTX.NEVER: st.global",
    "PTX SM90: wgmma",
    "PTX TOTAL 2: st.global",
    "SM90-PTX: wgmma",
    "NEVER-PTX: st.global",
    "PTX(sm_90): wgmma",
    "PTX[sm_90]: wgmma",
    "ptx never: st.global",
    "PTX wgmma.mma_async {{.*}} f16",
    "PTX wgmma",
    "PTX; wgmma",
    "PTX = st.global",
    "PTX-NEVER st.global",
    "\u200bPTX: wgmma",
    "PTX\u200b: wgmma",
    "PTX\xa0: wgmma",
    "PTX\uff1a wgmma",
    "\u0420TX: wgmma",
    "\uff30\uff34\uff38: wgmma",
    "Ptx: wgmma",
    "Ptx-Never: st.global",
    "check: st.global",
    "- PTX: wgmma",
    "# PTX: wgmma",
    "1. EXPECT: y == 5",
    "and then PTX-NEVER: st.global",
    "SM90: wgmma",
    "EXPECT(sm_90): y == 5",
    "EXPECT-SM90: y == 5",
    "EXPECT y: y == 5",
    "EXPECT; y == 5",
    "Expect: y == 5",
    'EXPECT ERROR: "refused"',
    "FAILS WITH: crash",
    "expected-error @+1 {{refused}}",
    "expected-remark {{pipelined}}",
]
PROSE = [
    "PTX code.",
    "PTX checks",
    "PTX 8.7 added this instruction.",
    "PTX ISA 9.7.16: the rule on columns",
    "PTX st.global is what this becomes",
    "Ptx: the lowered form has no barrier",
    "Same PTX: both variants compile to one kernel",
    "The PTX: a loop of four stores.",
    "In PTX: st.global",
    "Check: the sum is zero",
    "TMA: not used",
    "MMA: m64n128k16",
    "NOTE: PTX: st.global",
    "TODO: EXPECT: y == 5",
    "COM: PTX-NEVER: st.global",
    "// PTX: wgmma",
    "Write `PTX-NEVER: atom.` to forbid them.",
    "Input: x[M, N]",
    "Expected: every element is copied",
    "We expect: nothing",
    "the expected-error form belongs to triton-opt",
    "LLVM::StructType values",
    "sm_90: one warpgroup",
    "See https://example.org/a: it explains \u2013 at length",
]


@pytest.mark.parametrize("comment", MEANT, ids=ascii)
def test_refused(comment):
    with pytest.raises(BadTest) as refusal:
        parse_test(copy_test(comment), Path("test.ttir"))
    assert refusal.value.line == 6


@pytest.mark.parametrize("comment", PROSE, ids=ascii)
def test_prose(comment):
    file = parse_test(copy_test(comment), Path("test.ttir"))
    assert [directive.line for directive in file.directives] == [1, 2, 3, 4, 5]
