"""Gives each question its prediction, and refuses any file that does not fit its gold."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.importers.alternatives import queries_in
from nlsql.importers.conversations import answer_lines
from nlsql.importers.copied import check_for_copies
from nlsql.importers.fields import numbered
from nlsql.importers.gold import Gold
from nlsql.importers.predictions import Predictions
from nlsql.importers.source import Shape
from nlsql.snapshot.model import Question
from nlsql.wording import count, some

_ALLOW = "pass --allow-missing to freeze the rest"
_EITHER_KEY = (
    "its keys could be positions or question ids, which name different questions; "
    "write it as records with a question_id"
)

Skipped = Callable[[str], bool]
"""Whether a database is absent, and its questions are to be left out."""


def join(
    gold: Gold, predictions: Predictions, *, allow_missing: bool, skipped: Skipped | None = None
) -> list[Question | None]:
    """The prediction for each of the gold's questions, or `None` for one that may be left out.

    Revisions of a benchmark differ in a few questions. Records with ids may hold one that the gold
    lacks, or lack a repeated one, where its database is `skipped`: it would not have been run.
    """

    def is_skipped(db_id: str | None) -> bool:
        has_ids = has_records and bool(entries[0].id)
        return bool(has_ids and db_id and skipped and skipped(db_id))

    if gold.turns and predictions.source.is_lines:
        lines = answer_lines(gold.turns, predictions.source)
        answers = [predictions.entries[at] for at in lines]
        predictions = Predictions(predictions.source.only(lines), answers)
    source, entries = predictions
    joined: list[Question | None] = [None] * len(gold.questions)
    has_records = source.shape is Shape.RECORDS
    positions = _positions(gold, predictions, is_skipped)
    if source.shape is Shape.VALUES:
        entries = [_without_db_suffix(entry, gold.db_ids) for entry in entries]
    entries = check_for_copies(gold, Predictions(source, entries), positions)
    wordings = {_wording(q) for q in gold.questions} - {None} if has_records else set()
    for at, position in enumerate(positions):
        if position is None:
            continue
        question, entry = gold.questions[position], entries[at]
        name, db_id = question.id, question.db_id
        if entry.db_id != db_id and entry.db_id and db_id:
            cause = (
                f"the prediction is for the database {entry.db_id}, but question {name} "
                f"is about {db_id}; was it made for another gold file?"
            )
            raise source.error(at, "db_mismatch", cause, question_id=name)
        asked = _wording(entry) if wordings else None
        if asked in wordings and _wording(question) not in (asked, None):
            cause = (
                f"the prediction joins question {name}, but has the text of another; "
                "give each record the question_id that it has in the gold"
            )
            raise source.error(at, "question_mismatch", cause, question_id=name)
        if joined[position] is not None:
            cause = f"question {name} has a second prediction"
            raise source.error(at, "duplicate_question", cause, question_id=name)
        joined[position] = entry

    if not all(joined):
        if not allow_missing:
            _refuse_gaps(gold, predictions, joined, is_skipped)
        if not any(entry.id for entry in entries):
            warn(
                f"{source.path} has no question ids, so the predictions that it lacks are taken to "
                "be the last; a gap before them would shift every later one"
            )
    if has_records:
        _warn_of_other_gold(gold.questions, joined, predictions)
    return joined


def _refuse_gaps(
    gold: Gold,
    predictions: Predictions,
    joined: Sequence[Question | None],
    is_skipped: Callable[[str | None], bool],
) -> None:
    """But for the questions that a parent snapshot left out, and repeats that would not run."""
    source = predictions.source
    lacking = [q.id for q, entry in zip(gold.questions, joined, strict=True) if entry is None]
    excused = {missing.question_id for missing in source.missing}
    repeats = (gold.questions[at] for at in _repeats(gold) if joined[at] is None)
    excused.update(question.id for question in repeats if is_skipped(question.db_id))
    if new := [name for name in lacking if name not in excused]:
        cause = (
            f"has no prediction for {len(new):,} of the {count(len(joined), 'question')} in "
            f"{gold.source.path.name} ({some(new)}); {_ALLOW}"
        )
        sizes = {"expected": len(joined), "found": len(joined) - len(lacking)}
        raise InputError("missing_predictions", cause, file=source.path, **sizes)


def _wording(question: Question) -> str | None:
    return (question.text or "").strip() or None


def _positions(
    gold: Gold, predictions: Predictions, is_skipped: Callable[[str | None], bool]
) -> Sequence[int | None]:
    """For each entry, the position of its question in the gold."""
    source, entries = predictions.source, predictions.entries
    keys = [entry.id for entry in entries]
    if not any(keys):
        return _in_order(gold, predictions)
    if source.keys and gold.source.keys and set(keys) <= set(gold.source.keys):
        places = {key: position for position, key in enumerate(gold.source.keys)}
        return [places[key] for key in keys]
    if source.shape is Shape.KEYED and keys == list(gold.positions):
        return range(len(keys))
    if "" in keys and source.shape is Shape.RECORDS:
        cause = "the record has no question_id, although others have"
        raise source.error(keys.index(""), "missing_field", cause, field="question_id")
    names = numbered(keys)
    ids = {question.id: position for position, question in enumerate(gold.questions)}
    # A data frame with a gap in its id column writes 7 as 7.0.
    by_id = [ids.get(name, ids.get(name.removesuffix(".0"))) for name in names]
    if source.shape is Shape.KEYED:
        return _by_key(gold, predictions, by_id)
    if source.keys and all(key in gold.positions for key in keys):
        return _by_record_key(gold, predictions, by_id)
    unknown = [at for at, position in enumerate(by_id) if position is None]
    needed = [at for at in unknown if not is_skipped(entries[at].db_id)]
    if 0 < len(unknown) < len(names) and (source.header or not needed):
        warn(f"{source.path}: left out, as not in the gold: {some([names[at] for at in unknown])}")
    elif unknown:
        at = (needed or unknown)[0]
        if keys[at] in ids:
            cause = f"question {keys[at]} has a second prediction; list both as its candidates"
            raise source.error(at, "duplicate_question", cause, question_id=keys[at])
        cause = f"question {names[at]} is not in {gold.source.path.name}"
        raise source.error(at, "unknown_question", cause, question_id=names[at])
    return by_id


def _in_order(gold: Gold, predictions: Predictions) -> Sequence[int | None]:
    entries, size = predictions.entries, len(gold.questions)
    found = len(entries)
    while found > size and not str(predictions.source.entries[found - 1]).strip():
        found -= 1  # blank lines at the end of the file
    if found > size:
        raise _count_error(gold, predictions, found)
    _refuse_dropped_repeats(gold, predictions, found)
    return range(found)


def _by_key(
    gold: Gold, predictions: Predictions, by_id: Sequence[int | None]
) -> Sequence[int | None]:
    """BIRD's keys are positions. Other keys are taken as ids, but never a mixture."""
    source, size = predictions.source, len(gold.questions)
    by_position = [gold.positions.get(entry.id) for entry in predictions.entries]
    found = len(by_position)
    is_run = {entry.id for entry in predictions.entries} == set(map(str, range(found)))
    if None not in by_position:
        if None not in by_id and by_id != by_position and not is_run:
            raise InputError("ambiguous_file", _EITHER_KEY, file=source.path)
        if is_run and by_id != by_position:
            _refuse_dropped_repeats(gold, predictions, found)
        return by_position
    if None not in by_id:
        return by_id
    if is_run:
        raise _count_error(gold, predictions, found)
    at = (by_position if by_position.count(None) <= by_id.count(None) else by_id).index(None)
    cause = (
        f"the key {source.keys[at]!r} does not fit {gold.source.path.name}: keys must all be "
        f"positions from 0 to {size - 1}, or all be question ids"
    )
    raise source.error(at, "unknown_question", cause)


def _by_record_key(
    gold: Gold, predictions: Predictions, by_id: Sequence[int | None]
) -> Sequence[int | None]:
    """Records are kept under ids as often as under positions, so neither is taken for granted."""
    by_position = [gold.positions[entry.id] for entry in predictions.entries]
    if None not in by_id and by_id != by_position:
        raise InputError("ambiguous_file", _EITHER_KEY, file=predictions.source.path)
    return _by_key(gold, predictions, by_id)


def _count_error(gold: Gold, predictions: Predictions, found: int, hint: str = "") -> InputError:
    size = len(gold.questions)
    cause = (
        f"has {count(found, 'prediction')}, but {gold.source.path.name} has "
        f"{count(size, 'question')}{hint}; they join by position, so use the gold file that the "
        "predictions were made for"
    )
    return InputError(
        "count_mismatch", cause, file=predictions.source.path, expected=size, found=found
    )


def _repeats(gold: Gold) -> list[int]:
    ids = {question.id for question in gold.questions}
    return [at for at, q in enumerate(gold.questions) if q.id.rpartition("#")[0] in ids]


def _refuse_dropped_repeats(gold: Gold, predictions: Predictions, found: int) -> None:
    """Some revisions of Mini-Dev drop its repeated questions, which shifts the later ones."""
    repeats = _repeats(gold)
    if repeats and found == len(gold.questions) - len(repeats) and repeats[0] < found:
        raise _count_error(gold, predictions, found, f", of which {len(repeats)} are repeats")


def _without_db_suffix(entry: Question, db_ids: set[str | None]) -> Question:
    """A line may end in `<tab>db_id`, as a gold file's does."""
    first = entry.candidates[0]
    if entry.db_id is None and first.sql is not None:
        sql, tab, last = first.sql.rstrip().rpartition("\t")
        if tab and last in db_ids:
            return replace(entry, db_id=last, candidates=(replace(first, sql=sql),))
    return entry


def _warn_of_other_gold(
    questions: Sequence[Question], joined: Sequence[Question | None], predictions: Predictions
) -> None:
    differing = []
    for question, entry in zip(questions, joined, strict=True):
        ours, theirs = question.gold.sql, entry and entry.gold.sql
        if not (ours and theirs and theirs.strip()) or ours == theirs:
            continue
        if _core.fingerprint(ours) != _core.fingerprint(queries_in(theirs)[0]):
            differing.append(question.id)
    if differing:
        warn(
            f"{predictions.source.path} carries other gold SQL for "
            f"{count(len(differing), 'question')} ({some(differing)}); the gold file's is used"
        )
