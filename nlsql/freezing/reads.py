"""Checks each prediction against its question's `must_read` and `must_not_read`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nlsql import _core
from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.errors import InputError, warn
from nlsql.freezing.run import Run
from nlsql.snapshot.model import Answer, Question, Reads
from nlsql.sql.catalog import Catalog
from nlsql.wording import as_unicode, count, some

if TYPE_CHECKING:
    from nlsql.sql.reads.lists import Checker

_NO_DATABASE = Catalog(knows_views=False, is_partial=True)


def add_reads(run: Run, whole: Sequence[Question], session: Session) -> None:
    """Gives `reads` to each prediction of a question that has a list.

    `whole` also has the questions that were left out of the run, or are another shard's.
    """
    if not any(map(_listed, run.questions)):
        return
    lists = _Lists(whole, session)
    lists.foresee(run.questions)
    if not run.is_trial:
        if unchecked := lists.require_names(run):
            warn(
                f"{run.path}: cannot check the spelling of {some(unchecked)} in must_read or "
                "must_not_read, since a database is absent or hides some of its names"
            )
        lists.warn_of_golds(run)
    run.questions = [lists.checked(q) if _listed(q) else q for q in run.questions]


def check_lists(run: Run, session: Session) -> None:
    """Refuses a name that the database lacks, for a caller that has yet to pay for answers."""
    if any(map(_listed, run.questions)):
        _Lists(run.questions, session).require_names(run)


def known_names(run: Run, session: Session) -> set[str]:
    """The listed names that the database of a question which lists them has."""
    if not any(map(_listed, run.questions)):
        return set()
    return _Lists(run.questions, session).known_names()


def _listed(question: Question) -> tuple[str, ...]:
    return *question.must_read, *question.must_not_read


class _Lists:
    def __init__(self, questions: Sequence[Question], session: Session) -> None:
        self._session = session
        found = session.find(list(dict.fromkeys(question.db_id for question in questions)))
        self._found = set(found.values())
        self._known_as = found
        self._questions: dict[str | None, list[Question]] = {}
        self._users: dict[str, dict[str | None, None]] = {}
        """For each listed name, the databases of the questions that list it."""
        for question in questions:
            self._questions.setdefault(db_id := self._database(question.db_id), []).append(question)
            for name in _listed(question):
                self._users.setdefault(name, {})[db_id] = None
        self._catalogs: dict[str | None, Catalog] = {}
        self._checkers: dict[tuple[str | None, str | None], Checker] = {}

    def foresee(self, questions: Sequence[Question]) -> None:
        self._session.engine.foresee(
            Query(question.db_id or "", answer.sql)
            for question in filter(_listed, questions)
            for answer in (*question.golds, *question.predictions)
            if answer.sql and question.db_id in self._found
        )

    def checked(self, question: Question) -> Question:
        return question.map_answers(
            golds=lambda gold: gold, predictions=partial(self._with_reads, question)
        )

    def known_names(self) -> set[str]:
        return {name for name, users in self._users.items() if self._has(name, users)}

    def _has(self, name: str, db_ids: Iterable[str | None]) -> bool:
        return any(own in self._found and self._checker(own).has(name) for own in db_ids)

    def require_names(self, run: Run) -> list[str]:
        """Returns the names that may be out of sight.

        A default may suit only some databases, so it is enough that one of its own has a name.
        """
        first = {(n, self._database(q.db_id)): q for q in run.questions[::-1] for n in _listed(q)}
        missing = (*run.missing, *(run.whole.missing if run.whole else ()))
        absent = {self._database(entry.db_id) for entry in missing} - self._questions.keys()
        unchecked = []
        for (name, db_id), question in reversed(first.items()):
            users = [db_id, *self._users[name]]
            if name in run.known_names or self._has(name, users):
                continue
            if absent or run.sample or any(self._catalog(user).is_partial for user in users):
                unchecked.append(name)
                continue
            field = "must_read" if name in question.must_read else "must_not_read"
            near = self._checker(db_id).nearest(name)
            cause = (
                f"question {question.id} has {name} in {field}, but the database {db_id} has no "
                f"such table or column{f'; did you mean {near}?' if near else ''}"
            )
            file = next((own.name for own in run.inputs if own.role == "gold"), run.path)
            raise InputError("unknown_name", cause, file=file, question_id=question.id, field=field)
        return sorted(set(unchecked))

    def warn_of_golds(self, run: Run) -> None:
        faults = []
        for question in filter(_listed, run.questions):
            each = (self._with_reads(question, gold).reads or Reads() for gold in question.golds)
            if reads := next((own for own in each if own.forbidden or own.lacking), None):
                verb = "reads" if reads.forbidden else "does not read"
                faults.append(f"{question.id} {verb} {(reads.forbidden or reads.lacking)[0]}")
        if faults:
            warn(
                f"{run.path}: the gold of {count(len(faults), 'question')} breaks its own "
                f"must_read or must_not_read ({some(faults)}), so an answer like it is rejected"
            )

    def _with_reads(self, question: Question, answer: Answer) -> Answer:
        sql = as_unicode(answer.sql or "")
        if _core.is_blank(sql) and "/*" not in sql:  # MySQL runs what some comments hold.
            is_unknown = answer.rows is not None or (answer.sql is None and not answer.kind)
            return replace(answer, reads=Reads(doubt="it has no SQL" if is_unknown else None))
        checker = self._checker(self._database(question.db_id), question.dialect)
        findings = checker.check(sql, question.must_read, question.must_not_read)
        return replace(answer, reads=Reads(*findings))

    def _database(self, db_id: str | None) -> str | None:
        return self._known_as.get(db_id, db_id)

    def _catalog(self, db_id: str | None) -> Catalog:
        if db_id is None or db_id not in self._found:
            return _NO_DATABASE
        if db_id not in self._catalogs:
            self._session.describe([db_id])
            self._catalogs[db_id] = self._session.engine.catalog(db_id)
        return self._catalogs[db_id]

    def _checker(self, db_id: str | None, dialect: str | None = None) -> "Checker":
        from nlsql.sql.reads.lists import Checker  # It imports sqlglot, which is slow.

        if db_id in self._found:
            dialect = self._session.dialect
        if (db_id, dialect) not in self._checkers:
            questions = self._questions[db_id]
            listed = dict.fromkeys(name for question in questions for name in _listed(question))
            golds = (gold.sql or "" for question in questions for gold in question.golds)
            self._checkers[db_id, dialect] = Checker(self._catalog(db_id), dialect, listed, golds)
        return self._checkers[db_id, dialect]
