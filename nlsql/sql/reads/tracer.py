"""What a text reads in one database, through its views, macros and generated columns."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from nlsql.sql.catalog import Relation, Routine
from nlsql.sql.edit import NESTING
from nlsql.sql.guard import has_false_comment
from nlsql.sql.parse import FAULTS, MAX_LENGTH, trees_of
from nlsql.sql.reads import builtins
from nlsql.sql.reads.marks import NOTHING, Marks, Output, Read, Shape, doubt, opaque, perhaps, union
from nlsql.sql.reads.names import Names, loosely
from nlsql.sql.reads.queries import Walk
from nlsql.sql.reads.scope import Scope, Source

UNPARSED = "the SQL cannot be parsed"

# These look for a view's short names in the view's own schema first.
_VIEWS_LOOK_BESIDE = ("duckdb", "snowflake", "bigquery", "trino", "clickhouse")
_ROW_IDS = ("rowid", "_rowid_", "oid")
_BEFORE_NO_COLUMN = (TokenType.ALIAS, TokenType.DCOLON, TokenType.STRING, TokenType.NUMBER)
_AFTER_NO_COLUMN = (TokenType.L_PAREN, TokenType.STRING)


class Trace(NamedTuple):
    shape: Shape
    named: Marks
    """All that the text names or takes with a star, even in a CTE that nothing uses."""


class Tracer:
    """`tables` has the names that are taken for no views, where the catalog cannot tell."""

    def __init__(self, names: Names, tables: Container[str] = ()) -> None:
        self.names, self._trusted = names, tables
        self._routines: dict[str, list[Routine]] = {}
        for routine in names.catalog.routines or ():
            self._routines.setdefault(loosely(routine.name), []).append(routine)
        self._operators = [name for name in self._routines if not re.search(r"\w", name)]
        self._shapes: dict[object, Shape] = {}

    def trace(self, sql: str, view: Relation | None = None) -> Trace:
        """Any text is safe to pass. `view` is the one that it defines."""
        if len(sql) > MAX_LENGTH:
            return Trace(opaque(doubt("the SQL is too long to parse")), NOTHING)
        try:
            return self._trace(sql, view)
        except FAULTS:
            what = f"the view {view.name} cannot be parsed" if view else UNPARSED
            return Trace(opaque(doubt(what)), NOTHING)

    def _trace(self, sql: str, view: Relation | None) -> Trace:
        tokens = self.names.grammar.tokenize(sql)
        body = query_of_view(tokens) if view else tokens
        found = trees_of(sql, body, self.names.grammar)
        trees = [tree for tree in found if tree and not isinstance(tree, exp.Semicolon)]
        walk = Walk(partial(self._table, view=view), partial(self._table_function, view=view))
        first, *others = (walk.query(tree, Scope(self.names)) for tree in trees)
        shape = first.reading(union(other.everything for other in others))
        shape = shape.reading(union(self._calls(sql, body, trees)) | self._misread(sql, tokens))
        named = union(walk.expressions.named) | shape.everything
        unplaced = walk.expressions.unplaced | set(_unparsed_words(body, trees))
        return Trace(shape.reading(self._perhaps_named(unplaced, named)), named)

    def _perhaps_named(self, words: set[str], marks: Marks) -> Marks:
        """A word that has no place in the tree may be a column of any table that is read."""
        relations = {mark.relation for mark in marks if isinstance(mark, Read)}
        shapes = map(self._shape, relations)
        found = union(c.marks for s in shapes for c in s.columns if loosely(c.name) in words)
        return perhaps(found)

    def _misread(self, sql: str, tokens: Sequence[Token]) -> Marks:
        """Text that sqlglot and the engine may divide differently."""
        if has_false_comment(sql, tokens):
            return doubt("a comment may hold SQL that runs")
        odd = [character for character in self.names.catalog.odd_characters if character in sql]
        return doubt(f"a setting of the server changes what {odd[0]} means") if odd else NOTHING

    def _calls(
        self, sql: str, tokens: Sequence[Token], trees: Sequence[exp.Expr]
    ) -> Iterator[Marks]:
        """It goes by the tokens, since the tree renames the functions that sqlglot knows."""
        for at, token in enumerate(tokens):
            name = loosely(token.text)
            if name not in self._routines and not builtins.READS_ANYTHING.fullmatch(name):
                continue
            if _kind(tokens, at + 1) is TokenType.L_PAREN or self._is_field_call(tokens, at):
                yield from map(self._routine, self._routines.get(name, [Routine(name)]))
        yield from (_calling(operator) for operator in self._operators if operator in sql)
        calls = (call for tree in trees for call in tree.find_all(exp.Anonymous))
        yield from (_calling(call.name) for call in calls if self._may_be_unlisted(call))

    def _may_be_unlisted(self, call: exp.Anonymous) -> bool:
        """Whether it may be a user's routine that the catalog lacks. SQLite stores none."""
        name, dialect = loosely(call.name), self.names.dialect
        if self.names.catalog.routines is None:
            is_known = name in self._trusted or builtins.MAKES_ROWS.fullmatch(name)
            return dialect != "sqlite" and not is_known
        # A view of MySQL's may call one that the role cannot see. It then quotes the name.
        return dialect == "mysql" and isinstance(call.this, exp.Identifier)

    def _is_field_call(self, tokens: Sequence[Token], at: int) -> bool:
        """To PostgreSQL, `row.f` is `f(row)`, unless the row has such a column."""
        if self.names.dialect != "postgres" or _kind(tokens, at - 1) is not TokenType.DOT:
            return False
        words = {loosely(token.text) for token in tokens}
        tables = (r for r in self.names.catalog.relations if loosely(r.name) in words)
        return all(loosely(tokens[at].text) not in map(loosely, r.columns) for r in tables)

    def _routine(self, routine: Routine) -> Marks:
        if (query := routine.query) is None:
            return _calling(routine.name)
        return self._once(routine, lambda: self.trace(query).shape).everything

    def _table_function(self, name: str, view: Relation | None) -> Marks:
        """A routine's reads are counted with the calls. Files are where a view's rows start."""
        is_known = name in self._routines or builtins.MAKES_ROWS.fullmatch(name)
        is_storage = view and builtins.READS_FILES.fullmatch(name)
        return NOTHING if is_known or is_storage else _calling(name)

    def _table(self, table: exp.Table, view: Relation | None) -> Source:
        names, alias = self.names, self.names.table_key(table.this)
        is_duckdb = names.dialect == "duckdb"
        home = view.schema if view and names.dialect in _VIEWS_LOOK_BESIDE else None
        relation = names.relation(table.parts, home)
        written = ".".join(part.name for part in table.parts)
        is_trusted = names.catalog.knows_views or loosely(table.name) in self._trusted
        unsure = NOTHING if is_trusted else doubt(f"{written} may be a view")
        if relation is None:
            is_file = view and is_duckdb and "." in written
            if is_file or builtins.HOLDS_NO_DATA.fullmatch(written.lower()):
                return Source(alias, opaque(NOTHING))
            if names.catalog.knows_views:
                unsure = doubt(f"{written} is not a table whose content is known")
            return Source(alias, opaque(unsure), "", is_vague=True)
        shape = self._shape(relation, with_heirs=not table.args.get("only")).reading(unsure)
        row_id = union(shape.named(names.column_key(relation.row_id or "")))
        hidden = tuple(Output(name, row_id) for name in _ROW_IDS if names.dialect == "sqlite")
        return Source(alias, shape, names.table_key(relation.schema), hidden, relation.is_partial)

    def _shape(self, relation: Relation, *, with_heirs: bool = True) -> Shape:
        if relation.view is None:
            return self._once((relation, with_heirs), lambda: self._stored(relation, with_heirs))
        return self._once((relation, True), lambda: self._view(relation))

    def _once(self, key: object, work: Callable[[], Shape]) -> Shape:
        if key not in self._shapes:
            self._shapes[key] = opaque(doubt("a view or a macro refers to itself"))
            self._shapes[key] = work()
        return self._shapes[key]

    def _stored(self, relation: Relation, with_heirs: bool) -> Shape:
        family = self.names.family(relation, with_heirs=with_heirs)

        def reads(column: str) -> Marks:
            sources = {name for member in family for name in self._with_inputs(member, column)}
            return Marks(Read(member, source) for member in family for source in sources)

        columns = (Output(self.names.column_key(name), reads(name)) for name in relation.columns)
        others = NOTHING if relation.is_partial else None
        return Shape(tuple(columns), Marks(map(Read, family)), others)

    def _with_inputs(self, relation: Relation, column: str) -> list[str]:
        """The column, and those that it is generated from."""
        found = [column]
        for name in found:
            if sql := relation.generated.get(name):
                words = _words_generating(name, self.names.grammar.tokenize(sql))
                found += [c for c in relation.columns if loosely(c) in words and c not in found]
        return found

    def _view(self, view: Relation) -> Shape:
        """A column of a view reads only what it is made from, beside the view's own filters."""
        hidden = opaque(doubt(f"the definition of {view.name} cannot be seen"))
        body = self.trace(view.view, view).shape if view.view else hidden
        is_aligned = body.others is None and len(body.columns) == len(view.columns)

        def output(at: int, name: str) -> Output:
            key = self.names.column_key(name)
            marks = body.at(at) if is_aligned else perhaps(body.whole_row) | union(body.named(key))
            return Output(key, marks | {Read(view, name)})

        columns = tuple(output(at, name) for at, name in enumerate(view.columns))
        shape = Shape(columns, body.always | {Read(view)})
        return shape if columns and not view.is_partial else replace(shape, others=body.whole_row)


def _calling(name: str) -> Marks:
    return doubt(f"it calls {name or 'a function'}, which may read any table")


def _kind(tokens: Sequence[Token], at: int) -> TokenType | None:
    return tokens[at].token_type if 0 <= at < len(tokens) else None


def query_of_view(tokens: Sequence[Token]) -> Sequence[Token]:
    if tokens[0].token_type is not TokenType.CREATE:
        return tokens
    return tokens[[token.token_type for token in tokens].index(TokenType.ALIAS) + 1 :]


def _words_generating(column: str, tokens: Sequence[Token]) -> set[str]:
    """The words of an expression, or of the column's own part of a `CREATE TABLE`."""
    if tokens[0].token_type is TokenType.CREATE:
        parts: list[list[Token]] = [[]]
        depth = 0
        for token in tokens:
            depth += NESTING.get(token.token_type, 0)
            parts[-1].append(token)
            starts = depth == 1 and token.token_type is TokenType.COMMA
            if starts or (len(parts) == 1 and token.token_type is TokenType.L_PAREN):
                parts.append([])
        tokens = next((part for part in parts if part and part[0].text == column), tokens)
    return {loosely(token.text) for token in tokens if token.token_type is not TokenType.STRING}


def _unparsed_words(tokens: Sequence[Token], trees: Sequence[exp.Expr]) -> Iterator[str]:
    """Words that stand where a column can, and that sqlglot took for a keyword or a unit."""
    names = {name.meta.get("start") for tree in trees for name in tree.find_all(exp.Identifier)}
    for at, token in enumerate(tokens):
        if not (
            token.start in names
            or token.token_type is TokenType.STRING
            or _kind(tokens, at - 1) in _BEFORE_NO_COLUMN
            or _kind(tokens, at + 1) in _AFTER_NO_COLUMN
            or (at > 1 and tokens[at - 2].text.lower() == "extract")
        ):
            yield loosely(token.text)
