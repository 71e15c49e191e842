"""Runs the core's search, and tells which findings need data unlike today's."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from nlsql import _core
from nlsql.analysis.probe.facts import Fact, Schemas
from nlsql.analysis.probe.findings import Counterexample, Probed
from nlsql.analysis.probe.learning import learn_facts
from nlsql.engines.catalog import quoted
from nlsql.engines.clock import Clock
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.engines.sweep import Progress
from nlsql.snapshot.model import Snapshot
from nlsql.sql.schema import ForeignKey, Table

if TYPE_CHECKING:
    from nlsql.analysis.probe.translated.search import Translation

Found = Mapping[tuple[str, int], Counterexample]
"""By the question's id and the candidate's rank."""

_STORED_COLUMNS = """
    SELECT name FROM pragma_table_xinfo({0})
    WHERE NOT hidden AND {0} IN (SELECT name FROM sqlite_schema WHERE rootpage > 0)
"""


@dataclass(frozen=True)
class Search:
    session: Session
    snapshot: Snapshot
    variants: int
    seed: int
    jobs: int | None
    progress: Progress
    translation: "Translation | None" = None
    """For any engine but SQLite."""

    def run(self, facts: Sequence[Fact]) -> list[Probed]:
        """Every match, on variants that obey these facts."""
        if self.translation:
            return self.translation.search(partial(self._in_core, facts), facts)
        engine = self.session.engine
        assert isinstance(engine, SqliteEngine)
        files = {name: engine.path(name) for name in self.session.databases}
        return self._in_core(facts, self.snapshot, files)

    def _in_core(
        self, facts: Sequence[Fact], run: Snapshot, files: Mapping[str, Path], retries: int = 0
    ) -> list[Probed]:
        return _core.probe(
            run,
            databases={
                name: (path, [fact for fact in facts if fact.db_id == name])
                for name, path in files.items()
            },
            variants=self.variants,
            seed=self.seed + (retries << 32),
            jobs=self.jobs,
            clock=self.session.clock,
            progress=_unseen if retries else self.progress,
        )

    def learn(
        self, db_id: str, known: Collection[Fact], only: Collection[str] | None = None
    ) -> dict[Fact, int]:
        """What the data adds to the known facts, each with the values that it rests on."""
        keys = defaultdict(list)
        for fact in known:
            if fact.db_id == db_id and fact.parent:
                keys[fact.table].append(ForeignKey(fact.columns, fact.parent, fact.references))
        tables = [
            structs.replace(table, foreign_keys=(*table.foreign_keys, *keys[table.name]))
            for table in self._varied_tables(db_id)
        ]
        learnt, given = learn_facts(self.session, db_id, tables, only), set(known)
        return {fact: values for fact, values in learnt.items() if fact not in given}

    def prefer_likely(self, found: Found, known: Sequence[Fact], done: int) -> Found:
        """Searches again, under the data's own facts, for each finding that breaks one.

        A new finding takes the old one's place. Otherwise the old one says what it `breaks`.
        `done` is the number of pairs that progress has counted so far.
        """
        db_ids = {question.id: question.db_id or "" for question in self.snapshot.questions}
        tables = defaultdict[str, set[str]](set)
        for (name, _), example in found.items():
            tables[db_ids[name]] |= {table["name"] for table in example["tables"]}
        learnt = {db_id: self.learn(db_id, known, only) for db_id, only in tables.items()}
        broken = {
            (name, rank): facts
            for (name, rank), example in found.items()
            if (facts := _broken(example, learnt[db_ids[name]]))
        }
        if not broken:
            return found
        facts = [*known, *(fact for own in learnt.values() for fact in own)]
        schemas, better = Schemas(self.session.databases), dict(found)
        for pair, again in self._run_only(broken, facts, done).items():
            if isinstance(again.detail, dict):
                better[pair] = again.detail
            elif again.detail not in ("fails", "untranslatable"):
                better[pair] = found[pair] | {"breaks": list(map(schemas.written, broken[pair]))}
        return better

    def _run_only(
        self, pairs: Collection[tuple[str, int]], facts: Sequence[Fact], done: int
    ) -> dict[tuple[str, int], Probed]:
        later = replace(self, progress=lambda more, total: self.progress(done + more, done + total))
        if self.translation:
            again = self.translation.search(partial(later._in_core, facts), facts, list(pairs))
            return {own.pair: own for own in again}
        ranks = defaultdict(list)
        for name, rank in pairs:
            ranks[name].append(rank)
        questions = tuple(
            structs.replace(own, candidates=tuple(own.candidates[n - 1] for n in ranks[own.id]))
            for own in self.snapshot.questions
            if own.id in ranks
        )
        narrowed = replace(later, snapshot=structs.replace(self.snapshot, questions=questions))
        return {(p.question_id, ranks[p.question_id][p.rank - 1]): p for p in narrowed.run(facts)}

    def _varied_tables(self, db_id: str) -> list[Table]:
        """What a variant gives values to: no view, virtual table or generated column."""
        if self.translation:
            return self.translation.source(db_id).varied_tables()
        tables = self.session.databases[db_id].tables
        queries = [Query(db_id, _STORED_COLUMNS.format(quoted(t.name, "'"))) for t in tables]
        self.session.run(queries)
        varied = []
        for table, query in zip(tables, queries, strict=True):
            rows = self.session[query].rows
            stored = {name for (name,) in rows.values()} if rows else set()
            if columns := tuple(column for column in table.columns if column.name in stored):
                varied.append(structs.replace(table, columns=columns))
        return varied


def matches(run: Snapshot) -> list[Probed]:
    """With no database to search on, each is `same_sql`, or untested for `no_sql`."""
    return _core.probe(
        run, databases={}, variants=1, seed=0, jobs=1, clock=Clock(), progress=_unseen
    )


def _unseen(_done: int, _total: int) -> None:
    pass


def _broken(example: Counterexample, facts: Collection[Fact]) -> list[Fact]:
    """No learnt fact has two columns. A column that the variant leaves out is read by no query."""
    cells = {
        (table["name"], column): [row[at] for row in table["rows"]]
        for table in example["tables"]
        for at, column in enumerate(table["columns"])
    }

    def is_broken(fact: Fact) -> bool:
        own = cells.get((fact.table, fact.columns[0]), [])
        values = [value for value in own if value is not None]
        if fact.kind == "not_null":
            return None in own
        if fact.kind == "unique":
            return any(value in values[:at] for at, value in enumerate(values))
        keys = cells.get((fact.parent, fact.references[0]))
        return keys is not None and any(value not in keys for value in values)

    empty = {table["name"] for table in example["tables"] if not table["rows"]}
    # Shrinking empties every table that it can, so that is the last thing to blame.
    return [fact for fact in facts if fact.columns and is_broken(fact)] or [
        fact for fact in facts if fact.kind == "not_empty" and fact.table in empty
    ]
