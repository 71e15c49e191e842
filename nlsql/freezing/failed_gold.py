"""A run in which every gold fails says nothing of its answers: its set-up is at fault."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.errors import InputError
from nlsql.freezing.prepare import sql_to_run
from nlsql.freezing.run import Run
from nlsql.snapshot.model import Failure, Question, Result

# Fewer may be a trial of golds that are known to be broken.
_ENOUGH_TO_TELL = 10

# Messages of one cause differ in the names that they quote, or give after a colon.
_NAMES = re.compile(r"\"[^\"]*\"|'[^']*'|(?<=: )\S+$")
_SHOWN = 200


def try_golds(run: Run, session: Session, least: int = _ENOUGH_TO_TELL) -> None:
    """Refuses a run whose golds all fail. It runs only as many of them as it takes to tell."""
    questions = _with_gold_query(run.questions)
    if len(questions) < least:
        return

    def results(question: Question) -> Iterator[Result | None]:
        for gold in question.golds:
            if (sql := sql_to_run(gold)) is None:
                yield gold.result
                continue
            query = Query(question.db_id or "", sql)
            if query not in session:
                session.run([query], progress=lambda done, total: None)
            yield session[query].result

    _refuse(run.path, map(results, questions), least)


def refuse_failed_golds(path: Path, questions: Iterable[Question]) -> None:
    """As `try_golds`, for questions that have their results."""
    _refuse(
        path, ((gold.result for gold in question.golds) for question in _with_gold_query(questions))
    )


def _with_gold_query(questions: Iterable[Question]) -> list[Question]:
    return [question for question in questions if not question.expects_no_sql]


def _refuse(
    path: Path, questions: Iterable[Iterable[Result | None]], least: int = _ENOUGH_TO_TELL
) -> None:
    messages = []
    for results in questions:
        own = []
        for result in results:
            if not isinstance(result, Failure):
                return
            own.append(result.message.strip().partition("\n")[0])
        messages.append(own[0])
    if len(messages) < least:
        return
    causes = [_NAMES.sub("", message) for message in messages]
    ((commonest, times),) = Counter(causes).most_common(1)
    cause = (
        f"the gold fails on all {len(messages):,} questions, so nothing can be scored. The "
        f"commonest error ({times:,} of them) is: {messages[causes.index(commonest)][:_SHOWN]}"
        ". Check that --db has the gold's tables, and that the gold is SQL in its dialect"
    )
    raise InputError("every_gold_fails", cause, file=path, questions=len(messages))
