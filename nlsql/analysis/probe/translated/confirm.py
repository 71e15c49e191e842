"""Asks the real engine whether a finding holds for the original queries."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from nlsql import _core
from nlsql.analysis.probe.facts import Fact
from nlsql.analysis.probe.findings import Counterexample, VariantTable
from nlsql.analysis.probe.translated.engines import Constraint
from nlsql.analysis.probe.translated.shadow import Shadow
from nlsql.analysis.probe.translated.source import Resolved, Source
from nlsql.engines.execution import Query
from nlsql.snapshot.model import Failure, Rows
from nlsql.sql.edit import NESTING

_SHUFFLES = 2


class UnconfirmedError(Exception):
    """Says why."""


class Contest(NamedTuple):
    """A gold and the prediction, in one of their forms."""

    gold: Resolved
    prediction: Resolved
    columns: Sequence[int]
    """Those that count, if not all do."""


@dataclass(frozen=True)
class Trial:
    """Run its `queries`, and then ask for what was `confirmed`."""

    source: Source
    found: Counterexample
    contests: Sequence[Contest]
    facts: Sequence[Fact]
    rule: str
    is_private: bool

    @property
    def queries(self) -> list[Query]:
        sides = (query for contest in self._sides for side in contest for query in side)
        return [self._breaches, *self._contents, *sides]

    def confirmed(self) -> Counterexample:
        """The finding with the engine's own rows and script. Raises `UnconfirmedError`."""
        if self._rows(self._breaches).row_count:
            raise UnconfirmedError("the rows break a constraint there")
        for contest, sides in zip(self.contests, self._sides, strict=True):
            golds, predictions = ({self._rows(own).kept or b"[]" for own in side} for side in sides)
            for gold, prediction in product(golds, predictions):
                if not _core.results_differ(self.rule, contest.columns, gold, prediction):
                    raise UnconfirmedError("the queries agree there")
        tables = [
            VariantTable(name=own["name"], columns=own["columns"], rows=self._rows(query).values())
            for own, query in zip(self.found["tables"], self._contents, strict=True)
        ]
        gold_query, query = (side[0] for side in self._sides[0])
        return Counterexample(
            causes=self.found["causes"],
            tables=tables,
            gold_rows=self._rows(gold_query).values(),
            rows=self._rows(query).values(),
            replay=self._script({"gold": gold_query, "prediction": query}),
        )

    def _rows(self, query: Query) -> Rows:
        result = self.source.session[query].result
        if isinstance(result, Failure):
            raise UnconfirmedError(result.message.partition("\n")[0])
        if not result.is_whole:
            raise UnconfirmedError("a result is too long to compare")
        return result

    def _script(self, queries: dict[str, Query]) -> str:
        session = self.source.session
        opening = re.match(r"(?:-- (?!To replay).*\n)*", self.found["replay"])
        script = opening[0] if opening else ""
        script += f"-- To replay: run this on the {self.source.engine.title} database. "
        script += "It writes nothing.\n"
        if session.clock.as_of:
            script += f"-- The results are as of {session.clock.as_of}.\n"
        for side, query in queries.items():
            comment = _core.result_comment(side, self._rows(query).kept or b"[]")
            script += f"\n{comment}{session.engine.pinned(query).sql};\n"
        return script

    @cached_property
    def _shadows(self) -> list[Shadow]:
        """The rows as they are, and in other orders, of which no result may be the other side's."""
        tables, chance = self.found["tables"], random.Random(0)
        orders = [tables, [own | {"rows": own["rows"][::-1]} for own in tables]]
        for _ in range(_SHUFFLES):
            orders.append([t | {"rows": chance.sample(t["rows"], len(t["rows"]))} for t in tables])
        return [Shadow(self.source, order, is_private=self.is_private) for order in orders]

    @cached_property
    def _sides(self) -> list[list[list[Query]]]:
        """For each contest and each of its sides, a query for each order."""
        return [
            [
                [Query(self.source.db_id, shadow.over(query)) for shadow in self._shadows]
                for query in (contest.gold, contest.prediction)
            ]
            for contest in self.contests
        ]

    @cached_property
    def _contents(self) -> list[Query]:
        """Each table as the engine has it, since a cast may round or cut a value."""
        quoted = self.source.engine.quoted
        return [
            self._own(f"SELECT {', '.join(map(quoted, own['columns']))} FROM {quoted(own['name'])}")
            for own in self.found["tables"]
        ]

    @cached_property
    def _breaches(self) -> Query:
        """No constraint binds a WITH query, so this returns a row if one would be broken."""
        engine = replace(self.source.engine, has_schemas=False)
        names = {table["name"] for table in self.found["tables"]}
        tests = [
            fact.breaches(engine)
            for fact in (*self.facts, *self._schema_facts())
            if {fact.table, fact.parent or fact.table} <= names
        ]
        for name in sorted(names):
            constraints = self.source.tables[name].constraints
            tests += (self._breach(engine.quoted(name), own) for own in constraints)
        is_broken = " OR ".join(f"EXISTS ({test})" for test in tests) or "false"
        return self._own(f"SELECT 1 FROM (SELECT 1 AS one) AS one WHERE {is_broken}")

    def _schema_facts(self) -> Iterator[Fact]:
        db_id = self.source.db_id
        for name in (table["name"] for table in self.found["tables"]):
            table = self.source.tables[name]
            if required := tuple(column.name for column in table.columns if column.is_required):
                yield Fact(db_id, "not_null", name, required)
            for key in table.described.foreign_keys:
                yield Fact(db_id, "foreign_key", name, key.columns, key.table, key.references)

    def _breach(self, table: str, constraint: Constraint) -> str:
        if constraint.kind == "check":
            return f"SELECT 1 FROM {table} WHERE NOT ({constraint.sql})"
        parts = self._parts(constraint.sql) if constraint.kind == "unique" else []
        covered = [f"({constraint.where or 'true'})", *(f"({own}) IS NOT NULL" for own in parts)]
        rows = f"SELECT 1 FROM {table} WHERE {' AND '.join(covered)}"
        return f"{rows} GROUP BY {constraint.sql} HAVING count(*) > 1"

    def _parts(self, listed: str) -> Iterator[str]:
        start = depth = 0
        for token in self.source.names.grammar.tokenize(listed):
            depth += NESTING.get(token.token_type, 0)
            if not depth and token.token_type.name == "COMMA":
                yield listed[start : token.start]
                start = token.end + 1
        yield listed[start:]

    def _own(self, sql: str) -> Query:
        return Query(self.source.db_id, self._shadows[0].over_tables(sql))
