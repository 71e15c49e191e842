"""Files of one query a line in which a blank line ends a conversation, as SParC's and CoSQL's."""

from collections.abc import Sequence
from itertools import pairwise

from nlsql.importers.source import Source


def turn_lines(gold: Source) -> list[int]:
    """The position of each line of a gold file that is a question.

    A blank first line is one, since it ends no conversation: it is refused for having no gold.
    """
    return [at for at, line in enumerate(gold.entries) if at == 0 or line.strip()]


def follow_ups(turns: Sequence[int]) -> list[int]:
    """The questions that have a turn before them. None has, unless there are conversations."""
    if _is_unbroken(turns):
        return []
    return [at for at, (before, own) in enumerate(pairwise(turns), 1) if own == before + 1]


def answer_lines(turns: Sequence[int], predictions: Source) -> Sequence[int]:
    """The positions of the lines that are answers, given those of the gold's questions.

    A blank line may end a conversation or abstain, and only the gold can tell which. So a file
    with one must have a blank line wherever the gold has, or else all after it could be shifted.
    """
    lines = predictions.entries
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if _is_unbroken(turns) or _is_unbroken(filled):
        return range(len(lines))
    single = [0]  # The same, if the gold has several blank lines where one would do.
    for before, own in pairwise(turns):
        single.append(single[-1] + min(own - before, 2))
    for layout in (turns, single):
        if not (stray := set(filled).difference(layout)):
            return [at for at in layout if at < len(lines)]
    cause = (
        "the gold has no question here, so a conversation has too many or too few lines; give "
        "each turn one line (a blank one, to abstain), and end each conversation with a blank line"
    )
    raise predictions.error(min(stray), "count_mismatch", cause)


def _is_unbroken(positions: Sequence[int]) -> bool:
    return not positions or positions[-1] == len(positions) - 1
