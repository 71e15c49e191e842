"""The data that the page's scripts show. `--no-rows` is enforced here, and only here."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import orjson
from msgspec.structs import replace

from nlsql import _core
from nlsql.console.escape import printable, spreadsheet
from nlsql.labels.judging import Judging
from nlsql.labels.queue import PairKey, decisions_in, pair_key, queue_of
from nlsql.labels.sheet import LABEL_COLUMNS, column_name, label_row
from nlsql.labels.tally import REASONS, Pair
from nlsql.report.runs import ShownAnswer
from nlsql.scoring.explain import Excerpt, Shown, glossary, read_faults
from nlsql.scoring.score import QuestionOutcome, Score, is_flaky
from nlsql.snapshot.model import Answer, Reads
from nlsql.snapshot.notes import read_note
from nlsql.wording import DOES, EXPECTED, of_repeats

_Data = dict[str, object]


class Payload:
    """Runs repeat their questions, gold and rows. Each is stored once, and named by its number."""

    def __init__(self, judging: Judging, *, no_rows: bool) -> None:
        self.no_rows = no_rows
        self._judging = judging
        self._has_replies = self._has_offers = False
        self._numbers: dict[bytes, int] = {}
        self._runs: dict[str, _Data] = {}

    def add(self, score: Score, answers: Iterable[Sequence[ShownAnswer]]) -> None:
        questions, pairs, places = [], list[Pair](), {}
        for at, (question, own) in enumerate(zip(score.per_question, answers, strict=True)):
            questions.append(self._question(question, own))
            for number, answer in enumerate(own):
                if answer.pair:
                    pairs.append(answer.pair)
                    places[question.question_id, answer.exhibit.rank] = at, number
        if self.no_rows:
            pairs = [pair._replace(text=None) for pair in pairs]
        queue = queue_of(sorted(pairs, key=lambda pair: (not pair.is_new, pair.rank)))
        self._has_offers |= any(pair.would_accept for pair in queue)
        self._has_replies |= any("reply" in label_row(pair) for pair in queue)
        self._runs[score.name] = {
            "questions": questions,
            "queue": [
                [*places[alike[0].question_id, alike[0].rank], self._share(_decision(alike))]
                for alike in decisions_in(queue)
            ],
        }

    def to_json(self, runs: Mapping[str, _Data]) -> bytes:
        """`runs` are by name, in the report's order, each with what else is known of it."""
        columns = [*LABEL_COLUMNS, *["accept"] * self._has_offers, *["reply"] * self._has_replies]
        return orjson.dumps(
            {
                "runs": [self._runs[name] | more for name, more in runs.items()],
                "shared": orjson.Fragment(b"[" + b",".join(self._numbers) + b"]"),
                "meanings": {name: tag.meaning for name, tag in glossary().items()},
                "columns": {name: column_name(name, self._judging) for name in columns},
                "noRows": self.no_rows,
            }
        )

    def _share(self, value: object) -> int:
        return self._numbers.setdefault(orjson.dumps(value), len(self._numbers))

    def _question(self, question: QuestionOutcome, answers: Sequence[ShownAnswer]) -> list[int]:
        first = answers[0].explanation
        asked = {
            "id": printable(question.question_id),
            "text": _text(first.question),
            "evidence": _text(first.evidence),
            "slices": [[kind, printable(value)] for kind, value in question.slices],
        } | _without_blanks(
            earlier=_texts(first.earlier_questions),
            expected=first.expect and EXPECTED[first.expect],
            hasNoGold=first.expect in ("refuse", "clarify"),
            repeats=question.repeats
            and f"{question.repeats.count('match')} of {len(answers)} match",
            flaky=is_flaky(question.repeats),
        )
        alike = Counter(map(_key, answers)) if question.repeats else None
        shown = (
            self._answer(answer)
            | ({"times": of_repeats(alike[_key(answer)], len(answers))} if alike else {})
            for answer in answers
        )
        return [self._share(asked), *map(self._share, shown)]

    def _answer(self, answer: ShownAnswer) -> _Data:
        explanation, exhibit, pair = answer.explanation, answer.exhibit, answer.pair
        return _without_blanks(
            rank=exhibit.rank,
            id=_text(exhibit.candidate_id),
            outcome=explanation.outcome,
            weakness=explanation.weakness and REASONS[f"weak_{explanation.weakness}"],
            suspect=explanation.suspect,
            breaks=explanation.suspect and _broken_facts(answer.candidate),
            cause=explanation.cause,
            summary=self._share(explanation.summary),
            tags=self._share(sorted(explanation.tags)),
            verdict=answer.verdict,
            reason=pair and REASONS[pair.reason],
            severity=pair and pair.severity,
            reads=explanation.reads and _texts(self._read_faults(explanation.reads)),
            does=explanation.kind and DOES[explanation.kind],
            hasText=bool(explanation.text),
            # A reply in prose may well quote a value.
            text=None if self.no_rows else _text(explanation.text),
            difference=pair and _text(pair.difference),
            wouldAccept=pair and list(pair.would_accept),
            resultChanged=pair and pair.result_changed,
            note=pair and self._note_on(pair),
            gold=self._side(exhibit.gold, answer.gold),
            pred=self._side(exhibit.pred, answer.candidate),
            goldNumber=exhibit.gold_number,
            golds=len(exhibit.golds) > 1 and self._share(list(map(_text, exhibit.golds))),
            counterexample=explanation.suspect
            and not self.no_rows
            and _counterexample(answer.candidate),
        )

    def _read_faults(self, reads: Reads) -> list[str]:
        """The doubt may be an engine's message."""
        hidden = replace(reads, doubt=reads.doubt and "the reason is left out of this report")
        return read_faults(hidden if self.no_rows else reads)

    def _note_on(self, pair: Pair) -> list[str] | None:
        """What the label that gave the verdict says, and who wrote it. It may quote a value."""
        if self.no_rows or not pair.note:
            return None
        by = f"{pair.labelled_by}, a model" if pair.reason == "judge" else pair.labelled_by
        return _texts([pair.note, by or ""])

    def _side(self, shown: Shown, answer: Answer) -> int:
        lines = [[line.indent, printable(line.text), line.marked] for line in shown.lines]
        side = _without_blanks(
            sql=shown.sql and self._share(printable(shown.sql)),
            lines=lines and self._share(lines),
            failed=shown.error is not None,
            # An engine's message may quote the value that it failed on.
            error=None if self.no_rows else _text(shown.error),
            result=shown.result and self._share(self._result(shown.result, answer)),
        )
        return self._share(side)

    def _result(self, excerpt: Excerpt, answer: Answer) -> _Data:
        counts = {"count": excerpt.row_count, "kept": excerpt.kept, "marked": excerpt.marked}
        if self.no_rows:
            # Even a column's name can be a value, after a pivot.
            return {**counts, "names": [], "columns": [], "rows": []}
        names = _texts(answer.rows.columns or ()) if answer.rows else []
        rows = [[r.number, self._share(_texts(r.cells)), r.mark, r.changed] for r in excerpt.rows]
        return {**counts, "names": names, "columns": excerpt.columns, "rows": rows}


def _key(answer: ShownAnswer) -> PairKey:
    return pair_key(
        answer.explanation.question_id, answer.exhibit.pred.sql, answer.exhibit.label_id
    )


def _without_blanks(**fields: object) -> _Data:
    """Leaves out empty fields. A 0 stays, since it may be the number of a shared value."""
    return {key: value for key, value in fields.items() if value or type(value) is int}


def _text(text: str | None) -> str | None:
    return text and printable(text)


def _texts(values: Iterable[object]) -> list[str]:
    texts = list(map(str, values))
    return texts if "".join(texts).isprintable() else list(map(printable, texts))


def _decision(alike: Sequence[Pair]) -> _Data:
    """Pairs with the same result are answered once."""
    shown = _texts(pair.sql or pair.candidate_id for pair in alike[1:])
    return {"labels": list(map(_label, alike)), "others": shown}


def _label(pair: Pair) -> _Data:
    """The cells that a review leaves as they are, and the key under which its work is stored."""
    identity = json.dumps([pair_key(pair.question_id, pair.sql, pair.candidate_id), pair.seen])
    return {
        "key": _core.digest([identity.encode()]).hex(),
        "cells": {name: spreadsheet(cell) for name, cell in label_row(pair).items() if cell},
    }


def _broken_facts(candidate: Answer) -> list[str] | None:
    """They name columns and quote no value, so a report without rows has them too."""
    match read_note(candidate.notes, "suspect"):
        case {"breaks": list(facts)}:
            return _texts(facts)
    return None


def _counterexample(candidate: Answer) -> _Data | None:
    """None unless it is as a probe writes it: anyone may mark a candidate as suspect."""

    def rows(values: Iterable[Iterable[object]]) -> list[list[str]]:
        return [_texts(map(_literal, row)) for row in values]

    found = read_note(candidate.notes, "suspect")
    try:
        return {
            "causes": _texts(cause["text"] for cause in found["causes"]),
            "tables": [
                [printable(str(table["name"])), _texts(table["columns"]), rows(table["rows"])]
                for table in found["tables"]
            ],
            "gold": rows(found["gold_rows"]),
            "pred": rows(found["rows"]),
            "replay": printable(str(found["replay"])),
        }
    except (LookupError, TypeError):
        return None


def _literal(cell: object) -> str:
    """A cell as a snapshot stores it, in the manner of the core's excerpts."""
    if isinstance(cell, str):
        return f"'{cell}'"
    return "NULL" if cell is None else json.dumps(cell, ensure_ascii=False)
