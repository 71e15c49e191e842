"""Intervals and tests for proportions."""

from collections.abc import Sequence
from fractions import Fraction
from math import erfc, lcm, sqrt

_Z_95 = 1.959963984540054
_EXACT_STEPS = 2_000_000


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays sound near 0 and 1 and for few trials."""
    z2 = _Z_95**2
    centre = (successes + z2 / 2) / (trials + z2)
    half = _Z_95 * sqrt(successes * (trials - successes) / trials + z2 / 4) / (trials + z2)
    return (centre - half if successes else 0.0, centre + half if successes < trials else 1.0)


def clustered_interval(passes_and_tries: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The 95% interval for the share of all tries that pass, where one question's are a cluster.

    It is Wilson's, on the number of independent tries that they are worth: one for each question
    if its tries always agree, and more the more they vary.
    """
    clusters = [(passes, tries) for passes, tries in passes_and_tries if tries]
    passed, tried = sum(passes for passes, _ in clusters), sum(tries for _, tries in clusters)
    within = sum(passes * (tries - passes) / tries for passes, tries in clusters)
    # As in Wilson's centre, about two questions that always pass and two that never do are added.
    # Without them, one stray failure would pass for proof that no question fails every time.
    added = _Z_95**2 / 2 * tried / len(clusters)
    total = (passed + added) * (tried - passed + added) / (tried + 2 * added)
    questions = tried**2 / sum(tries**2 for _, tries in clusters)
    worth = min(tried, questions / (1 - within / total))
    return wilson_interval(worth if passed == tried else passed * worth / tried, worth)


def mcnemar_p(fixed: int, broken: int) -> float:
    """The exact two-sided p-value: how often fair coins would split this unevenly."""
    changed = fixed + broken
    tail, ways = 0, 1
    for heads in range(min(fixed, broken) + 1):
        tail += ways
        ways = ways * (changed - heads) // (heads + 1)
    return min(1.0, 2 * tail / (1 << changed))


def sign_flip_p(shifts: Sequence[Fraction]) -> float:
    """The two-sided p-value: how often these shifts would add up to as much, with random signs.

    For whole shifts it is McNemar's. It is exact, until so many shifts make their sum normal.
    """
    unit = lcm(*(shift.denominator for shift in shifts))
    steps = [int(shift * unit) for shift in shifts if shift]
    reach, total = sum(map(abs, steps)), abs(sum(steps))
    if reach * len(steps) > _EXACT_STEPS:
        return erfc(total / sqrt(2 * sum(step * step for step in steps)))
    # The chance of each sum of the steps that go down, up to the sum that was seen.
    chances = [1.0] + [0.0] * ((reach - total) // 2)
    for step in map(abs, steps):
        moved = [0.0] * step + chances
        chances = [(a + b) / 2 for a, b in zip(chances, moved, strict=False)]
    return min(1.0, 2 * sum(chances))


def clustered_paired_interval(shifts: Sequence[Fraction], questions: int) -> tuple[float, float]:
    """The 95% interval for the change in the mean, from each question's shift between -1 and 1.

    It is Tango's, counted in shifts of the typical size in place of whole questions.
    """
    up = float(sum(shift for shift in shifts if shift > 0))
    down = float(sum(-shift for shift in shifts if shift < 0))
    # A few whole shifts are added, since small ones do not prove that there are no others.
    size = (float(sum(shift**2 for shift in shifts)) + _Z_95**2) / (up + down + _Z_95**2)
    return paired_interval(up / size, down / size, questions / size)


def paired_interval(fixed: float, broken: float, questions: float) -> tuple[float, float]:
    """Tango's 95% score interval for the change in accuracy on the same questions."""

    def is_plausible(delta: float) -> bool:
        # The variance is taken at the likeliest share of broken questions, given `delta`.
        b = (2 * questions - fixed + broken) * delta - fixed - broken
        root = sqrt(max(b * b + 8 * questions * broken * delta * (1 - delta), 0))
        variance = questions * ((root - b) / (2 * questions) + delta * (1 - delta))
        return (fixed - broken - questions * delta) ** 2 <= _Z_95**2 * variance

    def limit(outside: float) -> float:
        inside = (fixed - broken) / questions
        for _ in range(60):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if is_plausible(middle) else (inside, middle)
        return inside

    return limit(-1.0), limit(1.0)
