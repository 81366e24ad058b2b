import random
import re

from hypothesis import given
from hypothesis import strategies as st

from ttlit.triage.diffs import diff
from ttlit.triage.report import code, listing

LABELS = ("old", "new")


def program(seed, stage):
    rng = random.Random(seed)
    if stage == "ptx":
        pick = lambda n: f"%r{rng.randrange(n)}"  # noqa: E731
        return [f"{rng.choice(['add', 'sub', 'mul'])}.s32 %r{n}, {pick(n)}, {pick(n)};" for n in range(2, 30)]
    pick = lambda n: f"%v{rng.randrange(n)}"  # noqa: E731
    return [f"%v{n} = arith.{rng.choice(['addi', 'subi'])} {pick(n)}, {pick(n)} : i32" for n in range(2, 30)]


def renamed(lines, seed):
    numbers = random.Random(seed).sample(range(1000), 100)
    return "\n".join(
        re.sub(r"(?<=%[rv])\d+", lambda found: str(numbers[int(found[0])]), line) for line in lines
    )


@given(st.integers(0, 10**6), st.sampled_from(["ptx", "ttgir"]))
def test_names_make_no_difference(seed, stage):
    lines = program(seed, stage)
    assert diff(stage, "\n".join(lines), renamed(lines, seed), LABELS) == ""


@given(st.integers(0, 10**6), st.integers(0, 28))
def test_one_new_instruction_is_one_line_of_diff(seed, place):
    lines = program(seed, "ptx")
    longer = [*lines[:place], "neg.s32 %r99, %r0;", *lines[place:]]
    changed = re.findall(
        r"^[-+](?![-+]{2}).*", diff("ptx", "\n".join(lines), renamed(longer, seed), LABELS), re.M
    )
    assert [line.split()[0] for line in changed] == ["+neg.s32"]


def test_swapped_operands_are_a_difference():
    old = "%a = tt.load %p\n%b = tt.load %q\n%c = arith.subi %a, %b"
    assert "+%" in diff("ttgir", old, old.replace("%a, %b", "%b, %a"), LABELS)


def test_text_cannot_leave_its_quotes():
    assert code("a ``b``\n# c") == "``` a ``b`` # c ```"
    assert listing("sh", "```\n# c") == "````sh\n```\n# c\n````"
