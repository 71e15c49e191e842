"""Numbers, lists and users' text inside sentences."""

from collections.abc import Iterable, Sequence

DOES = {"answer": "answers", "refuse": "refuses", "clarify": "asks what was meant"}
"""What a reply of each kind does."""
EXPECTED = {"answer": "an answer", "refuse": "a refusal", "clarify": "a clarifying question"}


def count(number: int, noun: str) -> str:
    """`1 pair`, `1,500 pairs`."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith(("ry", "ly")):
        return f"{number:,} {noun[:-1]}ies"
    return f"{number:,} {noun}{'es' if noun.endswith('ch') else 's'}"


def percent(ratio: float | None) -> str:
    """One decimal, but never 0.0% or 100.0% for a ratio that is neither."""
    if ratio is None:
        return "n/a"
    if 0 < ratio < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= ratio < 1 else f"{ratio:.1%}"


def size(number: int) -> str:
    """Of bytes: `512 B`, `1.5 GiB`."""
    power = min(max(number.bit_length() - 1, 0) // 10, 5)
    unit = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")[power]
    return f"{number / 1024**power:.4g} {unit}"


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def of_repeats(number: int, tries: int) -> str:
    """`3 of 5 repeats`."""
    return f"{number:,} of {count(tries, 'repeat')}"


def points(delta: float) -> str:
    """A difference of two ratios, with its sign: `+5.7`."""
    return f"{delta * 100:+.1f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def upper_bounds(runs: Iterable[str]) -> list[str]:
    """What every report says of each gold-informed run."""
    return [
        f"{run} is gold-informed: the gold chose or gave its answers, so its score is only an "
        "upper bound."
        for run in runs
    ]


def as_unicode(text: str) -> str:
    """With `?` for each half of a surrogate pair, which can be neither saved nor sent."""
    return text if text.isascii() else text.encode(errors="replace").decode()
