"""Intervals and tests where a question's repeats are one cluster."""

from random import Random

import pytest

from nlsql.scoring.statistics import clustered_interval, wilson_interval

# Each is the chances of passing that a question may have, all equally likely.
SYSTEMS = {
    "never": [0.0],
    "always": [1.0],
    "steady": [1.0, 1.0, 1.0, 0.0],
    "coins": [0.5],
    "mixed": [1.0, 1.0, 0.9, 0.6, 0.2, 0.0],
    "a rare hard question": [0.99] * 29 + [0.0],
    "a rare easy question": [0.01] * 29 + [1.0],
}


def passes(random, chance, tries):
    return sum(random.random() < chance for _ in range(tries))


@pytest.mark.parametrize("questions", [1, 7, 60])
@pytest.mark.parametrize("tries", [1, 5])
def test_repeats_that_agree_are_worth_one_try(questions, tries):
    for right in range(questions + 1):
        counts = [(tries, tries)] * right + [(0, tries)] * (questions - right)
        assert clustered_interval(counts) == wilson_interval(right, questions)


def test_a_stray_failure_does_not_raise_the_lower_limit():
    perfect = [(5, 5)] * 60
    assert clustered_interval([(4, 5), *perfect[1:]])[0] <= clustered_interval(perfect)[0] + 0.001


def test_repeats_that_vary_narrow_the_interval_but_never_past_independent_tries():
    assert clustered_interval([(2, 4)] * 60) == wilson_interval(120, 240)
    low, _ = clustered_interval([(4, 4), (2, 4), (0, 4)] * 20)
    assert wilson_interval(30, 60)[0] < low < wilson_interval(120, 240)[0]


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("sizes", [[3] * 20, [5] * 60, [1, 2, 10] * 15], ids=len)
def test_the_interval_covers_the_true_mean(system, sizes):
    random, chances = Random(1), SYSTEMS[system]
    truth, covered = sum(chances) / len(chances), 0
    for _ in range(500):
        counts = [(passes(random, random.choice(chances), tries), tries) for tries in sizes]
        low, high = clustered_interval(counts)
        covered += low <= truth <= high
    assert covered / 500 >= 0.93
