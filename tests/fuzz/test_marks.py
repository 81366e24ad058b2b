import itertools

from lit.BooleanExpression import BooleanExpression

from ttlit.fuzz.marks import condition

RELEASES = ["3.6.0", "3.7.1", "3.8.0", "3.9.0"]


def test_a_condition_holds_for_exactly_the_chosen_releases():
    def holds(text, release):
        minor = int(release.split(".")[1])
        features = {f"triton-{'ge' if minor >= each else 'lt'}-3.{each}" for each in range(3, 12)}
        return any(part == "*" or BooleanExpression.evaluate(part, features) for part in text.split(", "))

    for size in range(1, 5):
        for chosen in itertools.combinations(RELEASES, size):
            assert tuple(each for each in RELEASES if holds(condition(chosen, RELEASES), each)) == chosen
