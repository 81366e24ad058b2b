import random

from ttlit.fuzz.steering import is_skipped, to_avoid


def history(seed, cause_of):
    chance = random.Random(seed)
    kernels = [[trait for trait in "abcdefghij" if chance.random() < 0.4] for _ in range(400)]
    return [(traits, cause_of(set(traits), chance)) for traits in kernels]


def test_the_traits_behind_a_recurring_cause_are_avoided():
    for seed in range(10):
        seen = history(seed, lambda traits, chance: "x" if traits >= {"c", "f"} else "")
        assert to_avoid(seen, ()) == (frozenset("cf"),)
        assert to_avoid(seen, (frozenset("cf"),)) == (frozenset("cf"),)


def test_a_cause_that_no_trait_tells_is_not_avoided():
    for seed in range(10):
        assert to_avoid(history(seed, lambda traits, chance: "x" if chance.random() < 0.05 else ""), ()) == ()


def test_some_avoided_kernels_still_run():
    avoided = (frozenset("ab"),)
    assert 850 < sum(is_skipped(seed, frozenset("abc"), avoided) for seed in range(1000)) < 950
    assert not any(is_skipped(seed, frozenset("ac"), avoided) for seed in range(100))
