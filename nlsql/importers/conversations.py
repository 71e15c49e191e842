"""Conversations as SParC and CoSQL keep them: records with an `interaction`, or lines of SQL.

In a file of lines, a blank line ends a conversation.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from nlsql.importers.source import Record, Source


def has_interactions(records: Sequence[Record]) -> bool:
    return any(isinstance(r.get("interaction"), list) and "gold_sql" not in r for r in records)


def turns_of(source: Source, conversations: Sequence[Record]) -> tuple[Source, list[int]]:
    """The source with a record for each turn, and the position that each has in a file of lines.

    A conversation's `final` is its goal, and no turn.
    """
    records: list[Record] = []
    owners, lines, line = [], [], 0
    for position, conversation in enumerate(conversations):
        turns = conversation.get("interaction")
        if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
            cause = "interaction must be a list of turns, each with an utterance and a query"
            raise source.error(position, "wrong_type", cause, field="interaction")
        db_id = conversation.get("database_id", conversation.get("db_id"))
        for number, turn in enumerate(turns):
            after = str(len(records) - 1) if number else None
            said = {"question": turn.get("utterance"), "gold_sql": turn.get("query")}
            records.append({"db_id": db_id, "after": after, **said})
            owners.append(position)
            lines.append(line + number)
        line += len(turns) + bool(turns)
    each = replace(source, entries=records, keys=(), line_of=lambda at: source.line_of(owners[at]))
    return each, lines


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
