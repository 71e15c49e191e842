"""A team's own names for our fields, columns and words."""

from collections.abc import Mapping, Sequence

Names = Mapping[str, str | Sequence[str]]


def pairs(names: Names) -> list[tuple[str, str]]:
    """Each of their names beside ours."""
    return [
        (ours, name)
        for ours, theirs in names.items()
        for name in ([theirs] if isinstance(theirs, str) else theirs)
    ]
