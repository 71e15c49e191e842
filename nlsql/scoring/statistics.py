"""Intervals and tests for proportions."""

from math import sqrt

_Z_95 = 1.959963984540054


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays sound near 0 and 1 and for few trials."""
    z2 = _Z_95**2
    centre = (successes + z2 / 2) / (trials + z2)
    half = _Z_95 * sqrt(successes * (trials - successes) / trials + z2 / 4) / (trials + z2)
    return (centre - half if successes else 0.0, centre + half if successes < trials else 1.0)
