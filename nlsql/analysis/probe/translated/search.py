"""Searches in the translation, and keeps what the engine confirms."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs
from sqlglot import exp

from nlsql import _core
from nlsql.analysis.probe.facts import Fact
from nlsql.analysis.probe.findings import Probed
from nlsql.analysis.probe.translated.confirm import Contest, Trial, UnconfirmedError
from nlsql.analysis.probe.translated.mirror import write_mirror
from nlsql.analysis.probe.translated.source import Resolved, Source, UntranslatableError
from nlsql.analysis.probe.translated.to_sqlite import translate_query
from nlsql.engines.execution import Limits, Query
from nlsql.engines.session import Session, open_session
from nlsql.snapshot.model import Answer, Failure, Question, Snapshot

ROUNDS = 4
"""The searches that a pair may have, while the engine confirms none of its findings."""

CoreSearch = Callable[[Snapshot, Mapping[str, Path], int], list[Probed]]
"""Takes a run, its SQLite files and the round's number."""


@dataclass(frozen=True)
class _Pair:
    match: Probed
    source: Source
    contests: Sequence[Contest]
    translated: Question
    """With this one candidate."""

    def untested(self, reason: str, why: str | None = None) -> Probed:
        return structs.replace(self.match, status="untested", detail=reason, why=why)


class Translation:
    """A run's matches and databases, in SQLite."""

    def __init__(
        self, session: Session, run: Snapshot, matches: Sequence[Probed], folder: Path
    ) -> None:
        assert run.header is not None
        self._session, self._run, self._rule = session, run, run.header.rule.name
        self._is_private = run.header.limits.get("keep_rows") == 0
        self._sources: dict[str, Source] = {}
        self._settled: dict[tuple[str, int], Probed] = {}
        self._pairs: dict[tuple[str, int], _Pair] = {}
        questions = {question.id: question for question in run.questions}
        resolved = {}
        for match in matches:
            self._settled[match.pair] = match
            question = questions[match.question_id]
            is_open = match.status != "same_sql" and question.db_id in session.databases
            if is_open and _has_sql(question, match.rank):
                with self._noting_fault(match):
                    resolved[match.pair] = list(self._contests(question, match.rank))
        self._files = {name: folder / f"{at}.sqlite" for at, name in enumerate(self._sources)}
        for db_id, source in self._sources.items():
            own = (c for (n, _), cs in resolved.items() if questions[n].db_id == db_id for c in cs)
            source.load(query for contest in own for query in contest[:2])
            write_mirror(source, self._files[db_id])
        for pair, contests in resolved.items():
            with self._noting_fault(match := self._settled[pair]):
                self._pairs[pair] = self._translated(match, questions[pair[0]], contests)

    def source(self, db_id: str) -> Source:
        if db_id not in self._sources:
            self._sources[db_id] = Source(self._session, db_id)
        return self._sources[db_id]

    def search(
        self, core: CoreSearch, facts: Sequence[Fact], only: Sequence[tuple[str, int]] | None = None
    ) -> list[Probed]:
        """Every match, or `only` these."""
        probed = {pair: self._settled[pair] for pair in (self._settled if only is None else only)}
        todo = [self._pairs[pair] for pair in probed if pair in self._pairs]
        for number in range(ROUNDS):
            if not todo:
                break
            results = self._searched(core, todo, number)
            trials = []
            for pair in todo:
                result = results.get(pair.match.pair) or pair.untested("fails")
                if isinstance(found := result.detail, dict):
                    own = [fact for fact in facts if fact.db_id == pair.source.db_id]
                    setting = self._rule, self._is_private
                    trials.append((pair, Trial(pair.source, found, pair.contests, own, *setting)))
                elif number == 0:
                    probed[pair.match.pair] = self._without_finding(pair, result)
            self._session.run(query for _, trial in trials for query in trial.queries)
            todo = []
            for pair, trial in trials:
                try:
                    example = trial.confirmed()
                    result = structs.replace(pair.match, status="differs", detail=example)
                except UnconfirmedError as error:
                    result = pair.untested("unconfirmed", str(error))
                    todo.append(pair)
                probed[pair.match.pair] = result
        return list(probed.values())

    def _searched(
        self, core: CoreSearch, pairs: Sequence[_Pair], number: int
    ) -> dict[tuple[str, int], Probed]:
        by_id = defaultdict[str, list[_Pair]](list)
        for pair in pairs:
            by_id[pair.match.question_id].append(pair)
        questions = [
            structs.replace(
                own[0].translated, candidates=tuple(pair.translated.candidates[0] for pair in own)
            )
            for own in by_id.values()
        ]
        results = core(structs.replace(self._run, questions=questions), self._files, number)
        return {by_id[own.question_id][own.rank - 1].match.pair: own for own in results}

    @contextmanager
    def _noting_fault(self, match: Probed) -> Iterator[None]:
        try:
            yield
        except UntranslatableError as error:
            fault = structs.replace(match, detail="untranslatable", why=str(error))
            self._settled[match.pair] = fault

    def _contests(self, question: Question, rank: int) -> Iterator[Contest]:
        """A difference that the rule's own changes to the SQL make, or unmake, does not count."""
        db_id, sql = question.db_id or "", question.candidates[rank - 1].sql or ""
        standards = question.condition_cols or ()
        standards *= len(question.golds) if len(standards) == 1 else 1
        for number, gold in enumerate(question.golds):
            if not gold.failure and gold.sql:
                columns = standards[number] if number < len(standards) else ()
                prepared = (
                    _core.prepare_sql(self._rule, gold.sql, True),
                    _core.prepare_sql(self._rule, sql, False),
                )
                for texts in dict.fromkeys([(gold.sql, sql), prepared]):
                    first, second = map(self.source(db_id).resolve, texts)
                    yield Contest(first, second, columns)

    def _translated(self, match: Probed, question: Question, contests: list[Contest]) -> _Pair:
        source = self._sources[question.db_id or ""]

        def translated(answer: Answer) -> Answer:
            if answer.failure or not answer.sql:
                return answer
            query = source.resolve(answer.sql)
            _require_tables(query, source)
            return structs.replace(answer, sql=translate_query(query, source))

        alone = structs.replace(
            question, candidates=(question.candidates[match.rank - 1],), first_pass=None
        )
        alone = alone.map_answers(golds=translated, predictions=translated)
        return _Pair(match, source, contests, alone)

    def _without_finding(self, pair: _Pair, result: Probed) -> Probed:
        if result.detail == "fails":
            return pair.untested("untranslatable", self._sqlite_error(pair))
        if result.status == "same_sql" and not any(map(_is_respelt, pair.contests)):
            return pair.untested("untranslatable", "SQLite lacks what the two queries differ in")
        status = "agrees" if result.status == "same_sql" else result.status
        return structs.replace(pair.match, status=status, detail=result.detail)

    def _sqlite_error(self, pair: _Pair) -> str | None:
        answers = (*pair.translated.golds, *pair.translated.candidates)
        with open_session(self._files[pair.source.db_id], limits=Limits(), cache=False) as mirror:
            [name] = mirror.find([None]).values()
            queries = [Query(name, f"SELECT 1 FROM ({own.sql}) LIMIT 0") for own in answers]
            mirror.run(queries)
            results = (mirror[query].result for query in queries)
            return next((f"SQLite: {r.message}" for r in results if isinstance(r, Failure)), None)


@contextmanager
def translating(
    session: Session, run: Snapshot, matches: Sequence[Probed]
) -> Iterator[Translation]:
    """The sampled rows are on disk only for the block, in a folder that others cannot read."""
    with TemporaryDirectory(prefix="nlsql-probe-") as folder:
        yield Translation(session, run, matches, Path(folder))


def _has_sql(question: Question, rank: int) -> bool:
    golds = [gold for gold in question.golds if not gold.failure]
    return all(a.sql for a in (*golds, question.candidates[rank - 1]))


def _is_respelt(contest: Contest) -> bool:
    """Whether the two differ in no more than quotes, schemas' names and spelling."""

    def plain(query: Resolved) -> str:
        tree = query.statement.tree.copy()
        for node in tree.find_all(exp.Table, exp.Column):
            node.set("db", None)
            node.set("catalog", None)
        return tree.sql(query.statement.dialect, identify=True, normalize=True, comments=False)

    return plain(contest.gold) == plain(contest.prediction)


def _require_tables(query: Resolved, source: Source) -> None:
    reached = source.reached(query)
    for name in map(source.name_of, reached):
        if name in source.faults:
            raise UntranslatableError(source.faults[name])
    if source.flavour.casts_to_enums:
        return
    tables = (source.tables[source.name_of(own)] for own in reached if own.view is None)
    enums = {c.name.casefold() for table in tables for c in table.columns if c.kind == "enum"}
    for reader in (query, *(source.views[own] for own in reached if own.view is not None)):
        for column in reader.statement.tree.find_all(exp.Column):
            if column.name.casefold() in enums and not _is_read_as_text(column):
                cause = f"it may use the order of the enum {column.name}, which a variant lacks"
                raise UntranslatableError(cause)


def _is_read_as_text(column: exp.Column) -> bool:
    """MySQL sorts an enum, and computes with it, by the places of its labels."""
    parent = column.parent
    if isinstance(parent, exp.Select | exp.Alias):
        keys = (own.this for own in column.root().find_all(exp.Ordered))
        return not any(key.is_int or key.name == parent.alias != "" for key in keys)
    if isinstance(parent, exp.EQ | exp.NEQ | exp.In):
        return not any(own.is_number for own in parent.iter_expressions())
    return isinstance(parent, exp.Group | exp.Is | exp.Count | exp.Distinct | exp.Like)
