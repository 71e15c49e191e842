"""Parts each reply into its SQL, its prose and its kind."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from nlsql import _core
from nlsql.engines.execution import MAX_SQL_LENGTH
from nlsql.importers.patterns import Patterns
from nlsql.snapshot.model import Answer, Failure, Question
from nlsql.snapshot.notes import Notes, notes_of
from nlsql.sql.extract import Block, extract, prose_of

_NO_SQL = Failure("not_sql", _core.NO_SQL)
_BY_PATTERN = "kind_by_pattern"
"""The note on a kind that the system did not state, and that other patterns may change."""


@dataclass
class ReplyReader:
    block: Block | None
    """Which query of a reply to take. With none, no SQL is taken out of any."""
    patterns: Patterns | None
    """With none, the kinds that earlier patterns gave are kept."""
    keeps_prose: bool
    """The prose around a query is kept. Only the second format has a place for it."""
    with_several_blocks: int = field(default=0, init=False)

    def read(self, answer: Answer, question: Question) -> Answer:
        if self.patterns and _BY_PATTERN in answer.notes:
            answer = replace(answer, kind=None, notes=_without(answer, _BY_PATTERN))
        if question.expect and answer.failure == _NO_SQL and isinstance(answer.reply, str):
            # The reference pipeline has already looked for SQL in it.
            answer = replace(answer.without_result(), sql=answer.reply)
        if answer.is_given or len(answer.sql or "") > MAX_SQL_LENGTH:
            return answer
        if answer.text and answer.query is None and answer.reply is None:
            answer = self._from_text(answer, question)
        elif self.block or question.expect:
            answer = self._from_prediction(answer, question)
        # Some files keep the question under `text`, and an echo of it asks nothing back.
        return answer if answer.text == question.text else self._with_kind(answer)

    def _from_text(self, answer: Answer, question: Question) -> Answer:
        if question.expect and answer.failure:  # Its SQL was null.
            answer = replace(answer, sql="", result=None, notes=_without(answer, "raw"))
        # A refusal may quote the query that it will not run.
        if not self.block or answer.kind not in (None, "answer"):
            return answer
        found = extract(answer.text, self.block)
        if found.problem == _core.NO_SQL or not (found.problem or found.blocks):
            return answer
        as_prediction = replace(answer, sql=answer.text, text=None, result=None)
        return self._from_prediction(as_prediction, question)

    def _from_prediction(self, answer: Answer, question: Question) -> Answer:
        reply = answer.reply if answer.sql is None else answer.sql
        if not isinstance(reply, str | list | dict):
            return answer
        sql, problem, blocks = extract(reply, self.block or "last")
        if sql == reply and not problem:
            return answer
        notes = answer.notes | notes_of({"raw": reply})
        is_prose = question.expect and problem == _core.NO_SQL
        if is_prose and not _core.reported_error(question.notes | answer.notes):
            text = answer.text or prose_of(reply, "")
            return replace(answer, sql="", text=text, result=None, notes=notes)
        if not (self.block or is_prose):
            return answer
        self.with_several_blocks += blocks > 1
        text = answer.text or (prose_of(reply, sql) if self.keeps_prose else None)
        failure = Failure("not_sql", problem) if problem else None
        return replace(answer, sql=sql, text=text, result=failure, notes=notes)

    def _with_kind(self, answer: Answer) -> Answer:
        if not (self.patterns and answer.text) or answer.kind or answer.result or answer.query:
            return answer
        if (kind := self.patterns.kind_of(answer.text)) is None:
            return answer
        return replace(answer, kind=kind, notes=answer.notes | notes_of({_BY_PATTERN: True}))


def _without(answer: Answer, note: str) -> Notes:
    return {key: value for key, value in answer.notes.items() if key != note}
