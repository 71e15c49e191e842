"""Runs a query on a variant with no write: WITH queries of the tables' names hide the tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.probe.findings import VariantTable
from nlsql.analysis.probe.translated.columns import Column
from nlsql.analysis.probe.translated.source import Resolved, Source
from nlsql.sql.catalog import Relation
from nlsql.sql.edit import Splice


class Shadow:
    """One variant, in one order of its rows."""

    def __init__(self, source: Source, tables: Iterable[VariantTable], *, is_private: bool) -> None:
        """If `is_private`, no sampled value stands in for one that does not fit."""
        self._source, self._is_private = source, is_private
        self._quoted = source.engine.quoted
        self._tables = {table["name"]: self._table(table) for table in tables}

    def over_tables(self, sql: str) -> str:
        """For SQL of our own, which names a table as the header does and has no WITH."""
        return f"WITH {self._listed(self._tables)}\n{sql}" if self._tables else sql

    def over(self, query: Resolved) -> str:
        source, clauses = self._source, dict[str, str]()
        reached = source.reached(query)
        readers = [query, *(source.views[own] for own in reached if own.view is not None)]
        for relation in reached:
            first, *others = dict.fromkeys(
                self._called(reader, table, relation)
                for reader in readers
                for table, meant in reader.references
                if meant is relation
            )
            if view := source.views.get(relation):
                columns = ", ".join(map(self._quoted, relation.columns))
                clauses[first] = f"({columns}) AS (\n  {self._text(view)}\n)"
            else:
                clauses[first] = self._tables[source.name_of(relation)]
            clauses |= dict.fromkeys(others, f"AS (SELECT * FROM {self._quoted(first)})")
        if not clauses:
            return self._text(query)
        ours, tokens = self._listed(clauses), query.statement.tokens
        if not (theirs := query.statement.tree.unnest().args.get("with_")):
            return f"WITH {ours}\n{self._text(query)}"
        at = next(at for at, token in enumerate(tokens) if token.token_type is TokenType.WITH)
        end = tokens[at + bool(theirs.recursive)].end + 1
        return self._text(query, Splice(end, end, f" {ours},\n"))

    def _listed(self, clauses: Mapping[str, str]) -> str:
        return ",\n".join(f"{self._quoted(name)} {rest}" for name, rest in clauses.items())

    def _called(self, reader: Resolved, table: exp.Table, relation: Relation) -> str:
        """Nothing hides `public.orders`, so it becomes the one name `"public.orders"`.

        So does a bare name in a view or near another WITH. There it could reach a WITH query that
        is not ours, or on MariaDB the real table.
        """
        is_plain = not (reader.is_view or table.db or reader.statement.tree.find(exp.With))
        return relation.name if is_plain else f"{relation.schema}.{relation.name}"

    def _text(self, query: Resolved, *more: Splice) -> str:
        """As it was written, but for what cannot be said of a WITH query."""
        tokens = [t for t in query.statement.tokens if t.token_type is not TokenType.SEMICOLON]
        sql = query.statement.sql[: tokens[-1].end + 1]
        splices = [*more, *self._unqualified(query), *self._wider_groups(query)]
        for start, end, text in sorted(splices, reverse=True):
            sql = sql[:start] + text + sql[end:]
        return sql[tokens[0].start :]

    def _unqualified(self, query: Resolved) -> Iterator[Splice]:
        for table, relation in query.references:
            if (called := self._called(query, table, relation)) != relation.name:
                start, last = table.parts[0].meta["start"], table.this.meta
                written = query.statement.sql[last["start"] : last["end"] + 1]
                alias = "" if table.alias else f" AS {written}"
                yield Splice(start, last["end"] + 1, self._quoted(called) + alias)
        for column in query.statement.tree.find_all(exp.Column):
            if column.db:
                yield Splice(column.parts[0].meta["start"], column.args["table"].meta["start"], "")

    def _wider_groups(self, query: Resolved) -> Iterator[Splice]:
        """Grouping by a primary key lets a query select the table's other columns.

        A WITH query has no key, so they join the GROUP BY, where they split no group.
        """
        statement = query.statement
        for table, relation in query.references:
            select = table.parent_select
            if not (select and (group := select.args.get("group"))):
                continue
            called = table.args.get("alias", table).this
            if columns := self._dependent_columns(relation, called, select, group):
                first = min(node.meta["start"] for node in group.walk() if "start" in node.meta)
                keywords = (t for t in statement.tokens if t.token_type is TokenType.GROUP_BY)
                end = max(token.end for token in keywords if token.end < first) + 1
                prefix = called.sql(statement.dialect)
                yield Splice(end, end, "".join(f" {prefix}.{self._quoted(c)}," for c in columns))

    def _dependent_columns(
        self, relation: Relation, called: exp.Expr, select: exp.Select, group: exp.Group
    ) -> list[str]:
        """Those that the SELECT uses outside aggregates, if it groups by the table's key."""
        names, stored = self._source.names, self._source.tables.get(self._source.name_of(relation))
        key, table_key = names.column_key, names.table_key

        def own(nodes: Iterable[exp.Expr]) -> set[str]:
            columns = (node for node in nodes if isinstance(node, exp.Column))
            return {
                key(column.this)
                for column in columns
                if not column.table or table_key(column.args["table"]) == table_key(called)
            }

        primary = set(map(key, stored.described.primary_key)) if stored else set()
        grouped, used = own(_grouped(select, group)), own(_unaggregated(select))
        if not (primary and primary <= grouped):
            return []
        has_star = "*" in used or any(isinstance(item, exp.Star) for item in select.selects)
        others = (name for name in relation.columns if key(name) not in grouped)
        return [name for name in others if has_star or key(name) in used]

    def _table(self, table: VariantTable) -> str:
        stored, quoted = self._source.tables[table["name"]], self._quoted
        filled = []
        for name in table["columns"]:
            at = next(at for at, column in enumerate(stored.columns) if column.name == name)
            samples = [] if self._is_private else [row[at] for row in stored.sample if row[at]]
            filled.append((stored.columns[at], samples))
        rows = [
            [
                self._literal(column.fitted(value, samples))
                for (column, samples), value in zip(filled, row, strict=True)
            ]
            for row in table["rows"]
        ]
        cells = ", ".join(
            self._typed(quoted(own.name) if own.name in table["columns"] else "NULL", own)
            for own in stored.columns
            if not own.generated
        )
        sql = f"SELECT {cells}\n  FROM {self._rows(table['columns'], rows)}"
        if any(column.generated for column in stored.columns):
            cells = ", ".join(
                self._typed(own.generated, own) if own.generated else quoted(own.name)
                for own in stored.columns
            )
            sql = f"SELECT {cells} FROM ({sql}) AS given"
        # With a LIMIT, MySQL makes true columns of them, whose collation a query can override.
        fence = "" if self._source.flavour.has_values else f" LIMIT {len(rows) or 1}"
        return f"AS (\n  {sql}{fence}\n)"

    def _rows(self, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        names, where = list(map(self._quoted, columns)), "" if rows else " WHERE false"
        first, *rest = rows or [["NULL"] * len(columns)]
        if self._source.flavour.has_values:
            values = "),\n    (".join(", ".join(row) for row in (first, *rest))
            return f"(VALUES\n    ({values})\n  ) AS variant ({', '.join(names)}){where}"
        named = [f"{value} AS {name}" for value, name in zip(first, names, strict=True)]
        values = "\n    UNION ALL SELECT ".join(", ".join(row) for row in (named, *rest))
        return f"(\n    SELECT {values}\n  ) AS variant{where}"

    def _typed(self, sql: str, column: Column) -> str:
        flavour, collation = self._source.flavour, column.collation
        target = flavour.cast_type(column.type)
        if collation and flavour.casts_name_character_sets:
            target += f" CHARACTER SET {collation.partition('_')[0]}"
        collated = f" COLLATE {collation}" if collation else ""
        return f"CAST({sql} AS {target}){collated} AS {self._quoted(column.name)}"

    def _literal(self, value: object) -> str:
        match value:
            case str():
                return self._source.text(value)
            case int() | float():
                return repr(value)
            case {"$blob": digits}:
                return self._source.flavour.bytes_literal.format(digits)
        return "NULL"


def _grouped(select: exp.Select, group: exp.Group) -> Iterator[exp.Expr]:
    """What every group is keyed by, with the select list's items for their numbers and names."""
    if any(value for name, value in group.args.items() if name != "expressions"):
        return
    items = {str(number): item for number, item in enumerate(select.selects, 1)}
    items |= {item.alias_or_name.casefold(): item for item in select.selects if not item.is_int}
    for listed in (own.unnest() for own in group.expressions):
        for key in listed.expressions if isinstance(listed, exp.Tuple) else [listed]:
            may_be_item = key.is_int or (isinstance(key, exp.Column) and not key.table)
            yield items.get(key.name.casefold(), key).unalias() if may_be_item else key


def _unaggregated(select: exp.Select) -> Iterator[exp.Expr]:
    def is_aggregate(node: exp.Expr) -> bool:
        return isinstance(node, exp.AggFunc) and not isinstance(node.parent, exp.Window)

    clauses = (select.args.get(name) for name in ("having", "order", "distinct"))
    for clause in filter(None, [*select.selects, *clauses, *select.args.get("windows", ())]):
        yield from clause.walk(prune=is_aggregate)
