"""Finds what a name stands for, by the engine's rules of letter case and of schemas."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import NormalizationStrategy as Case

from nlsql.sql.catalog import Catalog, Relation
from nlsql.sql.reads.marks import Read

_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|\[([^\]]+)\]|([^.]+?))\s*(?:\.|\Z)')
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_LONGEST_IN_POSTGRESQL = 63


def parts_of(name: str) -> list[exp.Identifier]:
    """A name as a list has it, such as `shop."Order lines".price`. Empty if it is malformed."""
    parts, at = [], 0
    while match := _PART.match(name, at):
        double, back, square, bare = match.groups()
        text = bare or square or (back.replace("``", "`") if back else double.replace('""', '"'))
        parts.append(exp.Identifier(this=text, quoted=bare is None))
        at = match.end()
    return parts if at == len(name) and not name.endswith(".") else []


def loosely(name: str) -> str:
    """Equal for any two names that some engine takes for one."""
    if name.isascii():
        return name.lower()
    letters = unicodedata.normalize("NFKD", name.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class Names:
    """A key is a name in the form in which the engine compares it."""

    def __init__(self, catalog: Catalog, dialect: str) -> None:
        self.catalog, self.dialect = catalog, dialect
        self.grammar = Dialect.get_or_raise(dialect)
        case = self.grammar.normalization_strategy
        self._unquoted = {Case.LOWERCASE: self._lower, Case.UPPERCASE: str.upper}.get(case, str)
        ignores_case = case not in (Case.LOWERCASE, Case.UPPERCASE, Case.CASE_SENSITIVE)
        self._columns_ignore_case = ignores_case or dialect == "mysql"
        self._tables_ignore_case = catalog.tables_ignore_case or ignores_case
        self._by_name = defaultdict[str, list[Relation]](list)
        self._parents = defaultdict[Relation, list[Relation]](list)
        self._children = defaultdict[Relation, list[Relation]](list)
        by_place = {(relation.schema, relation.name): relation for relation in catalog.relations}
        for relation in catalog.relations:
            self._by_name[loosely(relation.name)].append(relation)
            for parent in filter(None, map(by_place.get, relation.parents)):
                self._parents[relation].append(parent)
                self._children[parent].append(relation)

    def column_key(self, name: str | exp.Expr) -> str:
        """Of a name that the catalog stores, or of one that SQL writes."""
        return self._key(name, self._columns_ignore_case)

    def table_key(self, name: str | exp.Expr) -> str:
        return self._key(name, self._tables_ignore_case)

    def relation(self, parts: Sequence[exp.Expr], home: str | None = None) -> Relation | None:
        """What `[database.][schema.]name` stands for. `home` is a schema to look in first."""
        for key in (self.table_key, _loose_key):
            if found := self._relation(parts, home, key):
                return found
        return None

    def described(self, relation: Relation) -> str:
        """Its name in a snapshot's header: with its schema, unless the bare name finds it."""
        is_found = self.relation([exp.to_identifier(relation.name, quoted=True)]) is relation
        return relation.name if is_found else f"{relation.schema}.{relation.name}"

    def listed(self, name: str) -> set[Read]:
        """All that a name in a list stands for: `a.b` may be a column, and a table in a schema."""
        if not (parts := parts_of(name)):
            return set()

        def meanings(table_key: "_Key", column_key: "_Key") -> Iterator[Read]:
            yield from map(Read, self._listed_relations(parts, table_key))
            for relation in self._listed_relations(parts[:-1], table_key):
                same = (c for c in relation.columns if column_key(c) == column_key(parts[-1]))
                yield from (Read(relation, column) for column in same)

        exact = set(meanings(self.table_key, self.column_key))
        if exact or (any(part.quoted for part in parts) and not self.catalog.is_partial):
            return exact
        return set(meanings(_loose_key, self.column_key)) or set(meanings(_loose_key, _loose_key))

    def family(self, relation: Relation, *, with_heirs: bool) -> list[Relation]:
        """The relation, and those that share rows with it as its partitions or its parents."""
        return [
            relation,
            *_reachable(relation, self._parents),
            *(_reachable(relation, self._children) if with_heirs else ()),
        ]

    def _listed_relations(self, parts: Sequence[exp.Expr], key: "_Key") -> list[Relation]:
        """A bare name that the search path lacks stands for that table in every schema."""
        if parts and (found := self._relation(parts, None, key)):
            return [found]
        return self._named(parts[0], key) if len(parts) == 1 else []

    def _relation(
        self, parts: Sequence[exp.Expr], home: str | None, key: "_Key"
    ) -> Relation | None:
        *outer, name = parts
        by_schema = {key(relation.schema): relation for relation in self._named(name, key)}
        path = [key(schema) for schema in (home, *self.catalog.search_path) if schema is not None]
        database = key(self.catalog.database)
        match [key(part) for part in outer]:
            case [schema] if home and "." in home and self.dialect != "duckdb":
                path = [f"{key(home.rpartition('.')[0])}.{schema}"]
            case [schema]:
                path = [schema, "", *(path if schema == database else ())]
            case [first, schema] if database in (first, ""):
                path = [schema, ""]
            case [first, schema]:
                path = [f"{first}.{schema}"]
            case [_, *_]:
                return None
        return next((by_schema[schema] for schema in path if schema in by_schema), None)

    def _named(self, name: exp.Expr, key: "_Key") -> list[Relation]:
        alike = self._by_name.get(loosely(self.table_key(name)), [])
        return [relation for relation in alike if key(relation.name) == key(name)]

    def _key(self, name: str | exp.Expr, ignores_case: bool) -> str:
        if not isinstance(name, str):
            is_bare = isinstance(name, exp.Identifier) and not name.quoted
            name = self._unquoted(name.name) if is_bare else name.name
        if self.dialect == "postgres":
            name = name.encode()[:_LONGEST_IN_POSTGRESQL].decode(errors="ignore")
        return self._lower(name) if ignores_case else name

    def _lower(self, name: str) -> str:
        only_ascii = self.dialect in ("sqlite", "duckdb", "postgres")
        return name.translate(_ASCII_LOWER) if only_ascii else name.lower()


_Key = Callable[[str | exp.Expr], str]


def _loose_key(name: str | exp.Expr) -> str:
    return loosely(name if isinstance(name, str) else name.name)


def _reachable(start: Relation, links: dict[Relation, list[Relation]]) -> list[Relation]:
    found = list(links.get(start, ()))
    for relation in found:
        found += [other for other in links.get(relation, ()) if other not in found]
    return found
