"""What `Scorer` hands to the code that runs and judges its queries, and what it gets back."""

from collections.abc import Sequence

Batch = Sequence[tuple[str | None, list[str], list[str]]]
"""For each question: its database, its golds and its candidates' SQL."""

Verdict = tuple[str, float, str | None, str | None]
"""The fields of a `Reward`."""
