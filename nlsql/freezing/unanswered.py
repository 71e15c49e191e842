"""A gold's questions before they are put to a system, whether ours or a user's own."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from nlsql.errors import InputError
from nlsql.freezing.run import Run
from nlsql.importers.fields import is_archived
from nlsql.importers.gold import Gold, lacks_table
from nlsql.snapshot.model import Answer, Question
from nlsql.snapshot.notes import Notes, read_note
from nlsql.wording import count, some

# A placeholder answer, so that a question's database is required even if its gold is only rows.
_PENDING = (Answer(sql="SELECT 1"),)


def unanswered(gold: Gold, question_ids: Collection[str] | None) -> Run:
    """The gold's questions, or those of them that are named, as a run that awaits its answers."""
    source, known = gold.source, {question.id for question in gold.questions}
    wanted = known if question_ids is None else set(question_ids)
    if unknown := sorted(wanted - known):
        cause = f"lacks {count(len(unknown), 'question')} that must be run ({some(unknown)})"
        raise InputError("unknown_question", cause, file=source.path)
    questions = [replace(q, candidates=_PENDING) for q in gold.questions if q.id in wanted]
    if lacking := next(filter(lacks_table, questions), None):
        cause = f"has no gold table for question {lacking.id}"
        raise InputError("missing_gold", cause, file=source.path, question_id=lacking.id)
    run = Run.of_gold(gold, "", questions)
    run.missing += source.missing if question_ids is None else ()
    return run


def text_to_ask(question: Question, gold: Path) -> str:
    if not (text := question.text or "").strip():
        name = question.id
        cause = f"question {name} has no text to ask; name it with --gold-field question=PATH"
        raise InputError("missing_field", cause, file=gold, question_id=name, field="question")
    return text


def evidence_of(question: Question) -> str:
    """Evidence that is not text, such as a list, is among the notes."""
    if not question.evidence and "evidence" not in question.notes:
        return ""
    return str(question.evidence or read_note(question.notes, "evidence") or "").strip()


def own_notes(question: Question) -> Notes:
    """What another system recorded of its answer must not be taken for the next one's."""
    return {key: value for key, value in question.notes.items() if not is_archived(key)}
