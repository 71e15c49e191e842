"""A probe's findings as text."""

import shlex
from collections.abc import Iterator

from nlsql.analysis.probe.findings import UNTESTED, Probe, Suspect
from nlsql.analysis.probe.learning import FEW_VALUES
from nlsql.console.document import Block, Cell, Code, Heading, Lines, Table
from nlsql.wording import count, percent, some, upper_bounds

_FACTS_SHOWN = 8


def probe_blocks(probe: Probe, examples: int) -> Iterator[Block]:
    run, suspects = probe.score, probe.suspects
    yield Heading(f"{run.name}: {len(suspects):,} of {count(probe.pairs, 'match')} may be luck")
    rows: list[tuple[str, int, str]] = [
        ("suspect", len(suspects), "differ from the gold on a variant of the database"),
        ("agreed", probe.agreed, "agree on every variant that was tried"),
        ("same SQL", probe.same_sql, "are the gold's own text"),
    ]
    for reason, why in UNTESTED.items():
        if ids := [str(pair["question_id"]) for pair in probe.untested if pair["reason"] == reason]:
            rows.append(("untested", len(ids), f"{why} ({some(ids)})"))
    yield Table(["", "matches", ""], rows, "<><")
    without = percent(run.without_suspects.accuracy)
    accuracy = f"Accuracy is {percent(run.accuracy)} with the suspects, and {without} without them."
    yield Lines([accuracy, *upper_bounds([run.name] if run.gold_informed else [])])
    if probe.learned_facts:
        yield Lines(list(_learned(probe)))
    if not suspects:
        return
    if likely := [suspect for suspect in suspects if not suspect.breaks]:
        yield Table(["question", "rows", "cause"], list(map(_suspect_row, likely)), "<><")
    if rows_unlike := [
        [*_suspect_row(own), "; ".join(own.breaks)] for own in suspects[len(likely) :]
    ]:
        yield Heading("Only on data unlike today's, which --learn-facts rules out:")
        yield Table(["question", "rows", "cause", "breaks"], rows_unlike, "<><<")
    for suspect in sorted(suspects, key=lambda own: (bool(own.breaks), len(own.replay)))[:examples]:
        unlike = ", on data unlike today's" if suspect.breaks else ""
        yield Heading(f"Question {suspect.question_id}{unlike}")
        yield Code(suspect.replay.rstrip())
    if facts := probe.facts_to_consider()[:_FACTS_SHOWN]:
        yield Heading("Today's data obeys these facts. Declare those that will always hold:")
        yield Table(["fact", "suspects"], [(_flag(fact), many) for fact, many in facts], "<>")
    yield Lines(["A suspect differs from its gold. That does not show which of them is right."])


def _learned(probe: Probe) -> Iterator[str]:
    yield f"Every variant obeys {count(len(probe.learned_facts), 'fact')} learnt from today's rows."
    if weak := sum(fact["rows"] < FEW_VALUES for fact in probe.learned_facts):
        yield (
            f"Fewer than {FEW_VALUES} rows support {weak:,} of them. A fact that holds by chance "
            "hides findings: review them with --write-facts FILE."
        )


def _flag(fact: str) -> str:
    kind, _, place = fact.partition(" ")
    return f"--{kind} {shlex.quote(place)}"


def _suspect_row(suspect: Suspect) -> list[Cell]:
    rank = f" (rank {suspect.rank})" if suspect.rank > 1 else ""
    size = sum(len(table["rows"]) for table in suspect.tables)
    return [suspect.question_id + rank, size, "; ".join(cause["text"] for cause in suspect.causes)]
