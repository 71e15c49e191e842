"""A run that is to be executed: the gold's questions, each with its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError
from nlsql.files.disk import stem
from nlsql.importers.alternatives import with_each_gold
from nlsql.importers.copied import check_for_copies
from nlsql.importers.fields import is_archived
from nlsql.importers.gold import Gold, gold_in, lacks_table
from nlsql.importers.join import Skipped, join
from nlsql.importers.patterns import Patterns
from nlsql.importers.predictions import Predictions, read_predictions
from nlsql.importers.source import Shape
from nlsql.names import Names
from nlsql.snapshot.header import File, Header, Missing, Pipeline, Sample, Shard
from nlsql.snapshot.model import Question
from nlsql.wording import as_unicode

# A prediction's record may give what its gold does not: each field, after its key in a line.
_DETAILS = {"question": "text"} | {
    name: name
    for name in ("evidence", "difficulty", "dialect", "tags", "condition_cols", "ignore_order")
}
# Only the gold says what is asked of a reply. An older snapshot would bring back what was removed.
_OF_SUITE = ("expect", "after", "accept", "must_read", "must_not_read")


@dataclass
class Run:
    name: str
    path: Path
    """The file that messages are to name."""
    questions: list[Question]
    inputs: list[File]
    missing: list[Missing] = field(default_factory=list)
    parents: list[File] = field(default_factory=list)
    shard: Shard | None = None
    pipeline: Pipeline | None = None
    sample: Sample | None = None
    frozen: Header | None = None
    """How the predictions were frozen before, if their file is a snapshot."""
    records: dict[str, Question] = field(default_factory=dict)
    """Each question as the prediction file's own record has it, by its id in the run."""
    is_trial: bool = False
    """It edits some answers of a frozen run, whose gold has been checked already."""
    patterns: Patterns | None = None
    """The gold's, which give a reply in prose its kind."""
    suite: Sequence[Question] = ()
    """All the gold's questions, also those that this run leaves out."""
    is_quiet: bool = False
    """It is one of very many batches, so a fault in its answers is not worth a warning."""
    whole: "Run | None" = None
    """The run of which this is one engine's part."""
    known_names: frozenset[str] = frozenset()
    """Those in `must_read` and `must_not_read` that some part's database has."""

    @classmethod
    def of_gold(cls, gold: Gold, name: str, questions: list[Question]) -> Self:
        """A run of the gold's questions, for answers that come from no file."""
        source = gold.source
        inputs = [source.describe("gold")]
        return cls(
            name, source.path, questions, inputs, patterns=gold.patterns, suite=gold.questions
        )

    def accept(self, words: Sequence[str]) -> None:
        """Adds these to every question's `accept`."""
        if words:
            self.questions = [
                replace(question, accept=tuple(_core.accept_words([*question.accept, *words])))
                for question in self.questions
            ]

    def rename_old_notes(self) -> None:
        """For a run in the second format, where the first format's notes would come to count."""
        for position, question in enumerate(self.questions):
            if not question.notes.keys().isdisjoint(_OF_SUITE):
                notes = {f"own_{k}" if k in _OF_SUITE else k: v for k, v in question.notes.items()}
                self.questions[position] = replace(question, notes=notes)

    def leave_out(self, question: Question, reason: str) -> None:
        self.missing.append(Missing(question_id=question.id, db_id=question.db_id, reason=reason))


def read_run(
    path: Path,
    gold: Gold | None,
    *,
    allow_missing: bool,
    fields: Names | None = None,
    skipped: Skipped | None = None,
) -> Run:
    """Reads a prediction file, and joins it with `gold` or else with the gold that it carries."""
    is_for_suite = gold is not None and gold.expects_replies
    predictions = read_predictions(path, fields, with_gold=gold is None, is_for_suite=is_for_suite)
    return run_of(predictions, gold, allow_missing=allow_missing, skipped=skipped)


def run_of(
    predictions: Predictions,
    gold: Gold | None,
    *,
    allow_missing: bool,
    skipped: Skipped | None = None,
) -> Run:
    """As `read_run`, for predictions that are already read."""
    source = predictions.source
    run = Run(stem(source.path), source.path, [], [source.describe("predictions")])
    joined: Sequence[Question | None]
    if gold is None:
        gold = _own_gold(predictions)
        joined = check_for_copies(gold, predictions, range(len(gold.questions)))
    else:
        joined = join(gold, predictions, allow_missing=allow_missing, skipped=skipped)
        run.inputs.insert(0, gold.source.describe("gold"))
    run.patterns, run.suite = gold.patterns, gold.questions
    if source.header:
        run.frozen = source.header
        run.parents.append(File(name=as_unicode(run.name), sha256=source.sha256))
    # A question that the gold's or the predictions' own snapshot left out is still missing.
    earlier = {missing.question_id: missing for missing in (*gold.source.missing, *source.missing)}
    for question, entry in zip(gold.questions, joined, strict=True):
        before = earlier.pop(question.id, None)
        if entry is None:
            run.leave_out(question, before.reason if before else "no_prediction")
        elif lacks_table(question):
            cause = f"has no gold table for question {question.id}, which {run.name} answers"
            raise InputError("missing_gold", cause, file=gold.source.path, question_id=question.id)
        elif source.shape is Shape.RECORDS:
            run.records[question.id] = with_each_gold(entry, source.path)
            run.questions.append(_with_record(question, entry))
        else:
            run.questions.append(_with_answer(question, entry))
    if gold.source.header:
        run.missing.extend(earlier.values())
    return run


def _with_answer(question: Question, entry: Question) -> Question:
    return replace(
        question,
        db_id=question.db_id or entry.db_id,
        candidates=entry.candidates,
        is_repeated=entry.is_repeated,
        gold_informed=entry.gold_informed or question.gold_informed,
    )


def _with_record(question: Question, entry: Question) -> Question:
    """The gold has the last word on the question, and the prediction's record on the answer."""
    if any(own.is_suspect for own in entry.candidates) and _has_other_gold(question, entry):
        entry = replace(entry, candidates=tuple(c.without_suspicion() for c in entry.candidates))
    of_gold = {key for key, name in _DETAILS.items() if getattr(question, name)} | {*question.notes}
    of_gold |= {key for key in _OF_SUITE if getattr(question, key)}
    notes = {key: own for key, own in entry.notes.items() if key not in of_gold or is_archived(key)}
    return replace(
        _with_answer(question, entry),
        first_pass=entry.first_pass or question.first_pass,
        notes=question.notes | notes,
        **{name: getattr(entry, name) for key, name in _DETAILS.items() if key not in of_gold},
    )


def _has_other_gold(question: Question, entry: Question) -> bool:
    return _core.fingerprint(question.gold.sql or "") != _core.fingerprint(entry.gold.sql or "")


def _own_gold(predictions: Predictions) -> Gold:
    source, entries = predictions.source, predictions.entries
    if source.shape is Shape.RECORDS:
        answers = [candidate for entry in entries for candidate in entry.candidates]
        is_ranking = all(answer.sql is None and "raw" not in answer.notes for answer in answers)
        if is_ranking or any(entry.has_gold for entry in entries):
            return gold_in(source, entries)
    cause = "does not carry its gold; name the gold file with --gold"
    raise InputError("missing_gold", cause, file=source.path)
