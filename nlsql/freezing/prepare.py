"""Does for each answer all that needs no database, and so decides which SQL is left to run."""

from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from nlsql import _core
from nlsql.engines.execution import MAX_SQL_LENGTH, Limits
from nlsql.errors import warn
from nlsql.freezing.replies import ReplyReader
from nlsql.freezing.run import Run
from nlsql.snapshot.model import Answer, Failure, Question
from nlsql.sql.extract import Block, is_wrapped, warn_of_several_blocks
from nlsql.wording import count, some

_TOO_LONG = Failure("too_large", f"the SQL is longer than {MAX_SQL_LENGTH:,} characters")


def sql_to_run(answer: Answer) -> str | None:
    """The SQL of an answer that has no result yet and is no abstention."""
    if answer.result or answer.sql is None or _core.is_blank(answer.sql):
        return None
    return answer.sql if answer.executed_sql is None else answer.executed_sql


def prepare(run: Run, *, rule: str, block: Block | None, limits: Limits) -> None:
    """Records given results, takes SQL out of replies, and makes the rule's changes to the SQL.

    `block` says which query of a reply to take. With none, each prediction is taken as it is.
    """
    questions = chain(run.questions, run.whole.questions if run.whole else ())
    keeps_prose = any(question.needs_second_format for question in questions)
    if keeps_prose:
        run.rename_old_notes()
    replies = ReplyReader(block, run.patterns, keeps_prose)
    preparer = _Preparer(rule, _core.is_spider(rule), replies, limits)
    damaged = []
    for position, question in enumerate(run.questions):
        preparer.is_damaged = False
        run.questions[position] = preparer.question(question)
        if preparer.is_damaged:
            damaged.append(question.id)
    if damaged and not run.is_quiet:
        warn(
            f"{run.path}: the rule {rule} puts 1 for every lower-case 'value', which damages a "
            f"name or a string in {count(len(damaged), 'prediction')} ({some(damaged)})"
        )
    if block:
        warn_of_several_blocks(replies.with_several_blocks, str(run.path), block)
    if rule != "spider2" and any(q.condition_cols is not None for q in run.questions):
        warn(f"{run.path}: the gold has Spider 2.0's standards, which only --rule spider2 applies")


def warn_of_wrapped_sql(run: Run) -> None:
    answers = (answer for question in run.questions for answer in question.candidates)
    texts = (answer.sql for answer in answers if answer.sql and not answer.result)
    wrapped = [sql for sql in texts if _may_be_wrapped(sql) and is_wrapped(sql)]
    if wrapped and not run.is_quiet:
        wrapping = "Markdown fences" if "```" in wrapped[0] else "text around the SQL"
        warn(
            f"{run.path}: {wrapping} in {count(len(wrapped), 'prediction')}, which will fail; "
            "pass --extract to take the SQL out"
        )


def _may_be_wrapped(sql: str) -> bool:
    """A quick test, which nearly all bare SQL fails."""
    return "```" in sql or not sql.lstrip()[:6].upper().startswith(("SELECT", "WITH"))


@dataclass
class _Preparer:
    rule: str
    rule_edits_sql: bool
    replies: ReplyReader
    limits: Limits
    is_damaged: bool = field(default=False, init=False)
    """The rule has damaged a prediction of the current question."""

    def question(self, question: Question) -> Question:
        if question.expect and not question.candidates:  # Silence makes a pair too.
            question = replace(question, candidates=(Answer(sql=""),))
        return question.map_answers(
            golds=self.gold, predictions=lambda answer: self.prediction(answer, question)
        )

    def gold(self, answer: Answer) -> Answer:
        if not answer.result and answer.sql is not None and _core.is_blank(answer.sql):
            return replace(answer, result=Failure("not_sql", "the gold holds no SQL"))
        return self._checked(answer, is_gold=True)

    def prediction(self, answer: Answer, question: Question) -> Answer:
        return self._checked(self.replies.read(answer, question), is_gold=False)

    def _checked(self, answer: Answer, *, is_gold: bool) -> Answer:
        if answer.result:
            return self._within_limits(answer)
        sql = answer.sql or ""
        if len(sql) > MAX_SQL_LENGTH:
            # Only its start is kept, and as a given result that is never run again.
            return replace(answer, sql=sql[:1000] + "…", result=_TOO_LONG, is_given=True)
        if not self.rule_edits_sql or _core.is_blank(sql):
            return answer
        self.is_damaged |= not is_gold and "value" in sql and _core.spider_damages_names(sql)
        edited = _core.prepare_sql(self.rule, sql, is_gold)
        return answer if edited == sql else replace(answer, executed_sql=edited)

    def _within_limits(self, answer: Answer) -> Answer:
        """Keeps no more of the rows that were given than it would of our own."""
        rows = answer.rows
        if rows is None or rows.kept is None:
            return answer
        if rows.is_whole:
            return replace(answer, result=_core.record_rows(rows.kept, self.limits))
        return answer if self.limits.keep_rows else replace(answer, result=replace(rows, kept=None))
