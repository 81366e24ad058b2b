"""Damages tests that must fail, as people do when they type. None of them may come to pass."""

import random
import re

import pytest

from samples import copy_kernel, results, write
from ttlit.base.errors import BadTest

HEADER = """\
// RUN: ttlit run %s
// PARAM: T = f32
// INPUT: x = randn(64, dtype=T) + 10
// OUTPUT: y = empty(64)
// INPUT: n = 64
// INPUT: shift = 0
// EXPECT: y == x
// PTX: st.global
"""
RIGHT = HEADER + copy_kernel()
# Each is false of the kernel, and so is every line that differs from it by a slip in its form.
FALSE_CLAIMS = [
    "EXPECT: y[1] == 500",
    "EXPECT: y[0] == x[0] and y[1] == 500",
    "EXPECT: close(y, x * 3, rtol=0.001 if T == f32 else 9)",
    'EXPECT-ERROR: "refused"',
    "PTX: wgmma.mma_async",
    "PTX-SM90: wgmma.mma_async {{.*}} f16",
    "PTX-NEVER: st.global",
    "PTX-TOTAL-7: st.global",
    "LLIR-NEVER: define {{.*}} @copy",
]
WRONG_KERNELS = [
    RIGHT.replace("cmpi slt", "cmpi sgt"),
    RIGHT.replace("tt.store %to", "tt.store %ys"),
    RIGHT.replace("tt.load %from", "tt.load %xs"),
]
LOOKALIKES = {
    "-": ["\u2013", "\u2011", "_", " ", "- ", " -", "--", ".", ""],
    ":": [";", "", " :", "\uff1a", " =", ".", " -", "\u200b:"],
    " ": ["\xa0", "  ", "\t", "\u202f"],
    "==": ["=", "===", "is"],
    " and ": [" or ", " & ", ", ", "; ", " && ", " == "],
    "f32": ['"f32"', "fp32", "'float32'"],
    '"': ["\u201c", "'", ""],
    "[1]": ["[1:1]", "[64:]", "(1)", "[1"],
}


def slip(chance, line):
    """In the keyword, or in the punctuation. What the line says is left as it is."""
    keyword = re.match(r"[\w-]*", line)[0]
    at = chance.randrange(max(len(keyword) - 1, 1))
    old = chance.choice([old for old in LOOKALIKES if old in line] or [""])
    return chance.choice(
        [
            line[:at] + line[at + 1 :],
            line[: at + 1] + line[at:],
            line[:at] + line[at + 1 : at + 2] + line[at] + line[at + 2 :],
            chance.choice([str.lower, str.title])(keyword) + line[len(keyword) :],
            chance.choice(["\u200b", "\ufeff", "- ", "* ", "/ ", "\t"]) + line,
            line + chance.choice([" \\", "\xa0", "\u200b", " // why"]),
            *(line.replace(old, new, 1) for new in chance.choices(LOOKALIKES.get(old, [""]), k=6)),
        ]
    )


def passes(folder, text):
    try:
        ran = results(write(folder, text))
    except BadTest:
        return False
    assert not any("internal error" in finding.message for result in ran for finding in result.findings), text
    return all(result.exit_status == 0 for result in ran)


def test_the_undamaged_test_passes(tmp_path):
    assert passes(tmp_path, RIGHT)


@pytest.mark.parametrize("claim", FALSE_CLAIMS)
def test_no_false_claim_passes(tmp_path, claim):
    chance = random.Random(claim)
    lines = {claim, *(slip(chance, claim) for _ in range(80))}
    assert [
        line for line in lines if passes(tmp_path, f"{HEADER}// {line}\n// PTX: ret{copy_kernel()}")
    ] == []


@pytest.mark.parametrize("seed", range(len(WRONG_KERNELS)))
def test_no_wrong_kernel_passes(tmp_path, seed):
    chance, passed = random.Random(seed), []
    for _ in range(60):
        lines = WRONG_KERNELS[seed].split("\n")
        for at in chance.sample(range(HEADER.count("\n")), chance.randint(1, 2)):
            lines[at] = chance.choice([f"// {slip(chance, lines[at][3:])}"] * 5 + ["", f"// {lines[at]}"])
        if passes(tmp_path, "\n".join(lines)):
            passed.append(lines[: HEADER.count("\n")])
    assert passed == []
