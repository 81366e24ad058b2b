"""Seeded properties of the rewriting, with real Tritons answering the probes."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir.respell.spellings import BOTH_WAYS, ONE_WAY
from ttlit.ir.respell import Respelled, rewrite
from ttlit.ir.respell.rewrites.clusters import bases_of, old_keys_of

TEXTS = [text for case in BOTH_WAYS.values() for text in case.values()] + [
    case[0] for case in ONE_WAY.values()
]
RELEASES = st.sampled_from(["3.6.0", "3.9.0"])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
# Each would be rewritten, or would unbalance a bracket, if it were taken for code.
COMMENTS = [
    "ttg.barrier all",
    "!tt.tensordesc<tensor<4xf32>>",
    "unpacked = true, {N = 1",
    'a " quote >',
    "é ${M}",
]


def tokens(text):
    return re.findall(r"\w+|\S", re.sub(r"//.*", "", text))


@seeded
@given(st.sampled_from(TEXTS), RELEASES, st.sampled_from(["\n", "\r\n"]), st.data())
def test_comments_and_line_breaks_stay_and_change_nothing(triton, text, release, line_end, data):
    plain = rewrite(text, triton(release).parse_error)
    gaps = [gap.start() for gap in re.finditer(r"(?<=[,=:]) | (?=[{:])", text)]
    broken = text
    for number, gap in enumerate(
        sorted(data.draw(st.sets(st.sampled_from(gaps), max_size=40)), reverse=True)
    ):
        broken = f"{broken[:gap]} // {number} {COMMENTS[number % len(COMMENTS)]}\n{broken[gap:]}"
    broken = broken.replace("\n", line_end)

    result = rewrite(broken, triton(release).parse_error)
    assert result.changes == plain.changes
    assert tokens(result.text) == tokens(plain.text)
    assert [line.partition("//")[2] for line in result.text.split(line_end)] == [
        line.partition("//")[2] for line in broken.split(line_end)
    ]
    assert result.text.count("\n") == result.text.count(line_end)


@pytest.mark.parametrize("release", ["3.6.0", "3.9.0"])
def test_rewriting_twice_is_rewriting_once(triton, release):
    for text in TEXTS:
        once = rewrite(text, triton(release).parse_error).text
        assert rewrite(once, triton(release).parse_error) == Respelled(once, ())


@pytest.mark.parametrize("release", ["3.6.0", "3.9.0"])
def test_strings_and_locations_are_not_code(triton, release):
    text = "".join(
        f'tt.print "{comment}" loc("{comment}"(#loc))\n' for comment in [*COMMENTS[:3], "ttg.local_barrier"]
    )
    assert rewrite(text, triton(release).parse_error) == Respelled(text, ())


@settings(seeded, max_examples=600)
@given(st.sampled_from(TEXTS), RELEASES, st.data())
def test_damaged_text_never_raises_or_moves_a_line(triton, text, release, data):
    pieces = re.findall(r"\w+|\s+|.", text)
    damage = st.sampled_from(
        ["", "<", ">", "{", "}", "[", "]", "(", ",", ":", '"', "0", "-1", "3", "${X}", "x"]
    )
    for index in data.draw(st.lists(st.integers(60, len(pieces) - 1), min_size=1, max_size=4)):
        pieces[index] = data.draw(damage)
    damaged = "".join(pieces)
    result = rewrite(damaged, triton(release).parse_error)
    if isinstance(result, Respelled):
        assert result.text.count("\n") == damaged.count("\n")
    else:
        assert 1 <= result.line <= damaged.count("\n") + 1


def block_of(cta, ctas, splits, order):
    """By the older keys' definition: a CTA's coordinates, fastest along `order`, wrapped at the split."""
    block = [0] * len(ctas)
    for axis in order:
        cta, coordinate = divmod(cta, ctas[axis])
        block[axis] = coordinate % splits[axis]
    return block


@seeded
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=3), st.data())
def test_both_spellings_of_a_cluster_give_each_cta_the_same_block(bits, data):
    splits = [1 << split for split, _ in bits]
    ctas = [1 << (split + repeat) for split, repeat in bits]
    order = data.draw(st.permutations(range(len(bits))))
    bases = bases_of(ctas, splits, order)
    again = old_keys_of(bases, range(len(bits))) if bases else (ctas, splits, order)
    for cta, chosen in enumerate(itertools.product([0, 1], repeat=len(bases))):
        used = list(itertools.compress(bases, reversed(chosen)))
        block = [sum(basis[axis] for basis in used) for axis in range(len(bits))]
        assert block == block_of(cta, ctas, splits, order) == block_of(cta, *again)
