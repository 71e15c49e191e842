"""Edits SQL text in place.

Printing a sqlglot tree can change what it means, so a tree only finds what to change. The edit is
made in the original text, and stands only if that text then parses to the tree that was meant.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, product
from typing import Any, NamedTuple, TypeVar

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from nlsql.sql.parse import MAX_LENGTH, trees_of

Swap = tuple[exp.Expr, str]
"""An expression, and the SQL to stand in its place. In a select list, that may be several."""

_Node = TypeVar("_Node", bound=exp.Expr)

NESTING = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}

# Every edit parses the whole query again, so the work grows with the square of its length.
_MAX_TOKENS = 2000
_MAX_TOKENS_PARSED = 30_000


class UnfitError(Exception):
    """The SQL does not parse, or cannot be edited with certainty."""


class Splice(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True, eq=False)
class Statement:
    """One query. Its tree is shared, and never changed."""

    sql: str
    dialect: str
    tokens: Sequence[Token]
    tree: exp.Expr

    @property
    def body(self) -> str:
        """The text without the comments and the semicolon around it."""
        tokens = [token for token in self.tokens if token.token_type is not TokenType.SEMICOLON]
        return self._between(tokens[0], tokens[-1])

    @cached_property
    def nodes(self) -> Sequence[exp.Expr]:
        """All of the tree, level by level from the top."""
        return list(self.tree.bfs())

    @cached_property
    def queries(self) -> Sequence[exp.Query]:
        """Outermost first. An edit of keys or filters leaves each at its position in this list."""
        found = self.find_all(exp.Query)
        return list(self.tree.find_all(exp.Query, bfs=False)) if len(found) > 1 else found

    def find_all(self, *kinds: type[_Node]) -> list[_Node]:
        return [node for node in self.nodes if isinstance(node, kinds)]

    def text(self, node: exp.Expr) -> str:
        """An expression as it was written."""
        return self._between(*(self.tokens[at] for at in self.span(node)))

    def operand(self, node: exp.Expr) -> str:
        """As `text`, with the brackets that it needs beside an operator."""
        is_operation = isinstance(node, exp.Binary | exp.Unary | exp.Predicate)
        needs_brackets = is_operation and not isinstance(node, exp.Paren)
        return f"({self.text(node)})" if needs_brackets else self.text(node)

    def span(self, node: exp.Expr) -> tuple[int, int]:
        """The positions of an expression's first and last token.

        sqlglot places only names and literals. The keywords and brackets around them are taken in
        until the text parses to the node.
        """
        inside = self._placed(node.walk())
        if not inside:
            raise UnfitError
        low, high = min(inside), max(inside)
        if isinstance(node, exp.Column) and self._spell(node, self.tokens[low : high + 1]):
            return low, high
        before = max((at for at in self._all_placed if at < low), default=-1)
        after = min((at for at in self._all_placed if at > high), default=len(self.tokens))
        parsed = 0
        for first, last in product(range(low, before, -1), range(high, after)):
            # sqlglot reads `f() OVER` as it does `f() OVER ()`.
            is_cut = self.tokens[last].token_type is TokenType.OVER
            if self._depths[first] == self._depths[last + 1] and not is_cut:
                if (parsed := parsed + last - first + 1) > _MAX_TOKENS_PARSED:
                    break
                text = self._between(self.tokens[first], self.tokens[last])
                found = _parse(f"SELECT {text}", self.dialect)
                if found and found.tree == _detached(exp.Select, {"expressions": [node]}):
                    return first, last
        raise UnfitError

    def outer_keyword(self, kind: TokenType) -> int:
        """The position of the first such token outside all brackets."""
        for at, token in enumerate(self.tokens):
            if self._depths[at + 1] == 0 and token.token_type is kind:
                return at
        raise UnfitError

    def expressions(self, text: str) -> list[exp.Expr]:
        """New nodes for a list of expressions."""
        return list(parse(f"SELECT {text}", self.dialect).tree.copy().expressions)

    def swapped(self, swaps: Iterable[Swap]) -> "Statement":
        """The statement with each expression replaced. None may lie inside another."""
        splices, changes = [], []
        for node, text in swaps:
            first, last = self.span(node)
            splices.append(Splice(self.tokens[first].start, self.tokens[last].end + 1, text))
            changes.append((node, parse(f"SELECT {text}", self.dialect).tree.expressions))
        return self._verified(splices, _changed(self.tree, changes))

    def with_clause(
        self, query: exp.Query, key: str, clause: exp.Expr | None, splice: Splice
    ) -> "Statement":
        """The statement after `splice`, which must set this clause and do nothing else."""
        meant = _detached(type(query), {**query.args, key: clause})
        return self._verified([splice], _changed(self.tree, [(query, [meant])]))

    def everywhere(
        self, kinds: Sequence[type[exp.Expr]], swap: Callable[["Statement", exp.Expr], Swap | None]
    ) -> "Statement":
        """Makes each swap that `swap` asks for, one at a time and the innermost first.

        It is asked about the nodes of these kinds.
        """
        statement = self
        # There are fewer swaps than tokens. The bound ends a `swap` that never stops asking.
        for _ in self.tokens[: _MAX_TOKENS_PARSED // len(self.tokens)]:
            asked = (swap(statement, node) for node in reversed(statement.find_all(*kinds)))
            if (first := next(filter(None, asked), None)) is None:
                return statement
            statement = statement.swapped([first])
        raise UnfitError

    def _verified(self, splices: Iterable[Splice], meant: exp.Expr) -> "Statement":
        sql = self.sql
        for start, end, text in sorted(splices, reverse=True):
            sql = _joined(_joined(sql[:start], text), sql[end:])
        edited = parse(sql, self.dialect)
        if edited.tree != meant:
            raise UnfitError
        return edited

    def _between(self, first: Token, last: Token) -> str:
        return self.sql[first.start : last.end + 1]

    @staticmethod
    def _spell(column: exp.Column, tokens: Sequence[Token]) -> bool:
        """Whether the tokens are the column's names with dots between, which need no parsing."""
        names = [part.name for part in column.parts]
        has_more = column.args.get("join_mark") or not isinstance(column.this, exp.Identifier)
        return not has_more and [token.text for token in tokens[::2]] == names

    def _placed(self, nodes: Iterable[exp.Expr]) -> set[int]:
        starts = (node.meta_get("start") for node in nodes)
        return {bisect_left(self._starts, start) for start in starts if start is not None}

    @cached_property
    def _starts(self) -> list[int]:
        return [token.start for token in self.tokens]

    @cached_property
    def _depths(self) -> list[int]:
        """How many brackets are open before each token, and after the last."""
        return list(accumulate((NESTING.get(t.token_type, 0) for t in self.tokens), initial=0))

    @cached_property
    def _all_placed(self) -> set[int]:
        return self._placed(self.nodes)


def parse(sql: str, dialect: str) -> Statement:
    """Raises `UnfitError` for anything but one query."""
    if (statement := _parse(sql, dialect)) is None:
        raise UnfitError
    return statement


@lru_cache(maxsize=256)
def _parse(sql: str, dialect: str) -> Statement | None:
    grammar = Dialect.get_or_raise(dialect)
    try:
        if len(sql) > MAX_LENGTH or len(tokens := grammar.tokenize(sql)) > _MAX_TOKENS:
            return None
        trees = trees_of(sql, tokens, grammar)
    except Exception:  # On odd SQL, sqlglot raises more than its own errors.
        return None
    trees = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1 or not isinstance(trees[0], exp.Query):
        return None
    return Statement(sql, dialect, tokens, trees[0])


def _joined(left: str, right: str) -> str:
    """Keeps two words apart, as when the brackets of `ROUND(x)AS y` go."""
    would_merge = re.fullmatch(r"\w\w", left[-1:] + right[:1])
    return f"{left} {right}" if would_merge else left + right


def _detached(kind: type[exp.Expr], args: dict[str, Any]) -> exp.Expr:
    """A node to compare with. Its children are shared, and still belong to their own parents."""
    node = kind()
    node.args = args
    return node


def _changed(tree: exp.Expr, changes: Sequence[tuple[exp.Expr, Sequence[exp.Expr]]]) -> exp.Expr:
    """A tree to compare with, where some nodes give way to others.

    Only the nodes above a change are new. Copying the rest would take as long as parsing it.
    """
    new = {id(node): others for node, others in changes}
    above: set[int] = set()
    for node, _ in changes:
        outer: exp.Expr | None = node
        while outer := outer and outer.parent:
            above.add(id(outer))

    def several(part: Any) -> Sequence[Any]:
        if id(part) not in above:
            return new.get(id(part), [part])
        args = {
            key: [item for old in arg for item in several(old)] if type(arg) is list else one(arg)
            for key, arg in part.args.items()
        }
        return [_detached(type(part), args)]

    def one(part: Any) -> Any:
        if len(found := several(part)) != 1:
            raise UnfitError
        return found[0]

    meant: exp.Expr = one(tree)
    return meant
