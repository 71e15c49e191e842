"""Draws a random sample of a model's labels, for a person to label again.

A drawn pair's row carries a mark under `nlsql_audit`. Only marked rows are measured, since the
corrections that people choose to make are no random sample.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nlsql import _core
from nlsql.errors import InputError
from nlsql.labels.judging import Judging
from nlsql.labels.queue import pair_key
from nlsql.labels.sheet import Row, Sheet, column_name, label_row, updating
from nlsql.labels.tally import AuditRow, Pair, Tally

_MARK = re.compile(r"(?P<judge>.+) #(?P<pair>[0-9a-f]{12})[0-9a-f]{6}", re.DOTALL)


class Audited(NamedTuple):
    """What a model and a person said of one drawn pair."""

    judge: str
    model: str
    person: str | None
    """`None` until a person has said `allowed` or `rejected`."""


class Sample(NamedTuple):
    pairs: Sequence[Pair]
    """With nothing that shows what the model said."""
    out_of_reach: Sequence[AuditRow]
    """Drawn earlier and never answered, but no longer among the run's model-labelled pairs."""


def audited(rows: Iterable[AuditRow]) -> list[Audited]:
    """Each drawn pair once. A draw and its answer may be two rows, even in two files."""
    found: dict[str, Audited] = {}
    for row in rows:
        known = found.get(row.mark) or _opened(row)
        # Where people disagree, the one who disagrees with the model is heard.
        if row.verdict in ("allowed", "rejected") and known.person in (None, known.model):
            known = known._replace(person=row.verdict)
        found[row.mark] = known
    return list(found.values())


def draw(tally: Tally, size: int, seed: int) -> Sample:
    """Up to `size` of the pairs that rest on a model's label. Unanswered draws come first.

    A pair's place in the order depends only on itself and the seed. So the next audit goes on
    where this one ends, and labels that were added since then get their share.
    """
    blind = {p.audit or "": p for p in (_blinded(p) for p in tally.listed if p.reason == "judge")}
    unanswered = _unanswered(tally.audited)
    order = sorted(blind, key=lambda mark: (mark not in unanswered, _digest(seed, mark)))
    lost = [row for mark, row in unanswered.items() if mark not in blind]
    return Sample([blind[mark] for mark in order[:size]], lost)


def record_draw(pairs: Iterable[Pair], out: Path, judging: Judging) -> None:
    """Gives each pair a row with no verdict, so that a skipped one is not forgotten. Removes such
    rows once they have been answered."""

    def mark(row: Row) -> str:
        return row.get("nlsql_audit", "")

    rows: list[Row] = [
        {column_name(name, judging): cell for name, cell in label_row(pair).items()}
        for pair in pairs
    ]
    with updating(out, judging) as sheet:
        drawn = set(map(mark, sheet.rows))
        new = [row for row in rows if mark(row) not in drawn]
        sheet.extend(Sheet(list({name: None for row in new for name in row}), new))
        answered = {mark(row) for row in sheet.rows if row.get("verdict")} - {""}
        sheet.rows = [
            row
            for row in sheet.rows
            if mark(row) not in answered or row.get("verdict") or row.get("note")
        ]


def _unanswered(rows: Sequence[AuditRow]) -> dict[str, AuditRow]:
    answered = {row.mark for row in rows if row.verdict}
    return {row.mark: row for row in rows if row.mark not in answered}


def _blinded(pair: Pair) -> Pair:
    identity = _digest(pair_key(pair.question_id, pair.sql, pair.candidate_id), pair.seen)
    return pair._replace(
        audit=_mark(pair.labelled_by or "", identity[:12], pair.verdict),
        verdict="unlabelled",
        reason="audit",
        severity=None,
        result_changed=False,
        is_new=False,
        note=None,
        labelled_by=None,
        would_accept=(),
        goes_by_result=False,  # One answer for several pairs would be one draw counted as many.
    )


def _mark(judge: str, pair: str, verdict: str) -> str:
    """It holds the model's verdict in a form that a reviewer cannot read. So the finding outlasts
    any change to the model's file, such as the removal of its wrong labels."""
    return f"{judge} #{pair}{_digest(judge, pair, verdict)[:6]}"


def _opened(row: AuditRow) -> Audited:
    if parts := _MARK.fullmatch(row.mark):
        for verdict in ("allowed", "rejected"):
            if _mark(parts["judge"], parts["pair"], verdict) == row.mark:
                return Audited(parts["judge"], verdict, None)
    cause = "the nlsql_audit cell is not as nlsql label --audit wrote it; restore it"
    raise InputError("invalid_audit", cause, file=row.file, line=row.line, column="nlsql_audit")


def _digest(*parts: object) -> str:
    return _core.digest([json.dumps(parts).encode()]).hex()
