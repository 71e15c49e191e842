"""Intervals and tests where a question's repeats are one cluster."""

from fractions import Fraction
from itertools import product
from random import Random

import pytest

from nlsql.scoring import statistics
from nlsql.scoring.statistics import (
    clustered_interval,
    clustered_paired_interval,
    mcnemar_p,
    paired_interval,
    sign_flip_p,
    wilson_interval,
)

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
    for _ in range(300):
        counts = [(passes(random, random.choice(chances), tries), tries) for tries in sizes]
        low, high = clustered_interval(counts)
        covered += low <= truth <= high
    assert covered / 300 >= 0.91  # Wilson's own coverage dips to 0.92 on 20 questions.


@pytest.mark.parametrize(("fixed", "broken"), [(0, 0), (1, 0), (4, 4), (3, 12), (30, 0)])
def test_whole_shifts_give_mcnemars_p_and_tangos_interval(fixed, broken):
    shifts = [Fraction(1)] * fixed + [Fraction(-1)] * broken
    assert sign_flip_p(shifts) == pytest.approx(mcnemar_p(fixed, broken))
    assert clustered_paired_interval(shifts, 30) == pytest.approx(
        paired_interval(fixed, broken, 30)
    )


@pytest.mark.parametrize("seed", range(10))
def test_the_p_value_is_the_share_of_all_signs_that_add_up_to_as_much(seed):
    random = Random(seed)
    shifts = [Fraction(random.randint(-2, 3), random.choice([3, 5])) for _ in range(7)]
    sums = [sum(signed) for signed in product(*((shift, -shift) for shift in shifts))]
    as_much = sum(abs(total) >= abs(sum(shifts)) for total in sums)
    assert sign_flip_p(shifts) == pytest.approx(as_much / len(sums))


def test_many_shifts_get_nearly_the_exact_p_value(monkeypatch):
    shifts = [Fraction(n, 5) for n in (1, 2, 5, -1, -3, -3)] * 100
    exact = sign_flip_p(shifts)
    monkeypatch.setattr(statistics, "_EXACT_STEPS", 0)
    assert sign_flip_p(shifts) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("factor", [1.0, 0.7])
@pytest.mark.parametrize("system", ["coins", "mixed", "a rare hard question"])
def test_the_paired_interval_covers_the_true_change(system, factor):
    random, chances = Random(1), SYSTEMS[system]
    truth, covered = (factor - 1) * sum(chances) / len(chances), 0
    for _ in range(200):
        asked = random.choices(chances, k=30)
        shifts = [Fraction(passes(random, p * factor, 4) - passes(random, p, 4), 4) for p in asked]
        low, high = clustered_paired_interval(shifts, 30)
        covered += low <= truth <= high
    assert covered / 200 >= 0.93
