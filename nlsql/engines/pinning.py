"""Pins the clock in SQL, where an engine cannot do that itself, and tells what escapes the pin.

An engine describes its ways of reading the clock in a `ClockSyntax`. The SQL is changed token by
token, so no comment, quoted name or other text is touched.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.wording import as_unicode

_CLAUSES = {"select", "from", "where", "group", "having", "order", "limit", "window", "union"}
_AFTER_AN_ITEM = {"", ",", ")", ";", "from", "where", "order", "limit", "union", "except"}
_AFTER_AN_ITEM |= {"intersect", "group", "having", "offset", "fetch"}
_AFTER_A_TABLE = _AFTER_AN_ITEM | {"join", "cross", "inner", "left", "right", "full", "on"}
_BEFORE_A_VALUE = {"select", "distinct", "all", "from", "and", "or", "not", "between", "symmetric"}
_BEFORE_A_VALUE |= {"zone", "case", "when", "then", "else"}


class Edit(NamedTuple):
    """The tokens from `first` to `last` read the clock. With no `text`, they cannot be pinned."""

    first: int
    last: int
    text: str | None


class Pinned(NamedTuple):
    sql: str
    """What runs."""
    escapes: tuple[str, ...] = ()
    """What may still read the real clock, such as `the view recent`."""
    spellings: tuple[tuple[str, str], ...] = ()
    """Each new text and the old, where the engine names a column after its expression."""

    def column_name(self, name: str) -> str:
        """As it would be with no pin."""
        for new, old in self.spellings:
            name = name.replace(new, old)
        return name


class Tokens:
    """A query's tokens in lower case. A position outside the query holds the empty text."""

    def __init__(self, sql: str, dialect: str) -> None:
        self.sql = as_unicode(sql)
        self._placed = _core.tokens(self.sql, dialect)
        self.words = [text.lower() for _, text in self._placed]
        self.has_set_operation = not {"union", "intersect", "except"}.isdisjoint(self.words)
        self.clauses: list[str] = []
        """The clause that each token stands in. Inside a call's brackets there is none."""
        self.partners: dict[int, int] = {}
        """The position of each bracket's partner."""
        self.outermost: set[int] = set()
        """The tokens that no bracket holds."""
        self.with_commas: set[int] = set()
        """The brackets that hold more than one item."""
        clause, opened = "", list[tuple[int, str]]()
        for at, word in enumerate(self.words):
            if word in (")", "]") and opened:
                start, clause = opened.pop()
                self.partners |= {start: at, at: start}
            elif word == "," and opened:
                self.with_commas.add(opened[-1][0])
            elif word in _CLAUSES and (clause or word == "select") and self[at - 1] != "distinct":
                clause = word
            self.clauses.append(clause)
            if not opened:
                self.outermost.add(at)
            if word in ("(", "["):
                opened.append((at, clause))
                clause = ""

    def __getitem__(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def span(self, first: int, last: int) -> slice:
        start, text = self._placed[last]
        return slice(self._placed[first][0], start + len(text))

    def is_alias(self, at: int) -> bool:
        """As in `SELECT placed AS current_date`, with or without the `AS`."""
        before = self[at - 1]
        if self.clauses[at] != "select" or self[at + 1] not in _AFTER_AN_ITEM:
            return before == "as"
        if before == ")":
            return self[self.partners.get(at - 1, 0) - 1] not in ("on", "operator")
        return before not in _BEFORE_A_VALUE and bool(re.match(r"""[\w'"\]]""", before))

    def is_table(self, first: int) -> bool:
        """As in `FROM orders, now()`."""
        is_placed = self[first - 1] in ("from", "join", ",", "lateral")
        return is_placed and self.clauses[first] == "from" and self[first - 2] != "distinct"

    def may_name_a_column(self, first: int, last: int) -> bool:
        """Whether it may be a whole item of a SELECT, apart from casts, brackets and a CASE."""
        while self[first - 1] in ("(", "cast") and not self.clauses[first]:
            first -= 1
        is_first = self[first - 1] in ("select", "distinct", "all", ",", ")", "else")
        is_last = self[last + 1] in _AFTER_AN_ITEM | {"::", "as", "end", "collate"}
        return is_first and is_last and self.clauses[first] == "select"


@dataclass(frozen=True, kw_only=True)
class ClockSyntax:
    """How an engine's SQL reads the clock. Names are in lower case.

    In a replacement, `{moment}` stands for the moment in UTC, as in `2024-02-11 20:00:00.000`, and
    `{precision}` for what follows a keyword, as in `LOCALTIME(3)`. With `takes_brackets`,
    `{argument}` is a comma and the one token in a keyword's brackets, or nothing.
    """

    dialect: str
    by_engine: Sequence[str] = ()
    """The names that the engine's own means pin, also inside views."""
    keywords: Mapping[str, str] = field(default_factory=dict)
    """Each word that reads the clock, and its replacement."""
    takes_brackets: bool = False
    """A keyword may also be called, as in `CURRENT_DATE()` or `CURRENT_DATE('Asia/Tokyo')`."""
    default_argument: str = ""
    """What `{argument}` gives in place of nothing."""
    calls: Mapping[str, str] = field(default_factory=dict)
    """Each function of no arguments, and what replaces the call."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Each function whose name is replaced, by a spelling that no query uses."""
    schemas: Sequence[str] = ()
    """Those that hold the engine's own functions."""
    named: str = "{value}"
    """A replacement's `{value}`, in a form that gives a column the old `{name}`."""
    other_words: Sequence[str] = ()
    other: Callable[[Tokens, int], Edit | None] = lambda tokens, at: None
    """Finds the forms that fit no table above. Each holds one of `other_words`."""

    @property
    def words(self) -> list[str]:
        return [*self.by_engine, *self.keywords, *self.calls, *self.renamed, *self.other_words]


class Pin:
    """One moment, on one database."""

    def __init__(
        self, syntax: ClockSyntax, moment: datetime, definitions: Iterable[Sequence[Any]]
    ) -> None:
        """`definitions` holds the name, the SQL and the kind of each view, function or policy."""
        self._syntax = syntax
        self._moment = moment.replace(tzinfo=None).isoformat(" ", "milliseconds")
        self._mention = re.compile(rf"\b(?:{'|'.join(syntax.words)})\b", re.IGNORECASE)
        self._own_functions: set[str] = set()
        self._escaping: dict[str, str] = {}
        """What each name is that reads the real clock. A function's name ends in `(`."""
        used: dict[str, tuple[str, set[str]]] = {}
        for name, sql, kind in definitions:
            key = name.lower() + "(" * (kind in ("function", "macro"))
            self._own_functions.add(key)
            bodies = list(self._bodies(sql or ""))
            if any(any(self._edits(body)) for body in bodies):
                self._escaping[key] = f"the {kind} {name}"
            _, names = used.setdefault(key, (f"the {kind} {name}", set()))
            names.update(name for body in bodies for name in _names(body))
        # A view may be built on another.
        while found := [key for key, (_, names) in used.items() if names & self._escaping.keys()]:
            for key in found:
                self._escaping.setdefault(key, used.pop(key)[0])

    def without_clock(self, sql: str) -> str:
        """The text less every word that may read the clock, to see what else makes it vary."""
        return self._mention.sub(" ", sql)

    def apply(self, sql: str) -> Pinned:
        if not (self._escaping or self._mention.search(sql)):
            return Pinned(sql)
        tokens = Tokens(sql, self._syntax.dialect)
        # Where a team has an `age(…)` of its own, only the engine knows which one is called.
        edits = [
            Edit(edit.first, tokens.partners.get(edit.first + 1, edit.last), None)
            if tokens[edit.first] + "(" in self._own_functions
            else edit
            for edit in self._edits(tokens)
        ]
        escapes = [self._escaping[name] for name in _names(tokens) if name in self._escaping]
        escapes += [tokens.sql[tokens.span(e.first, e.last)] for e in edits if e.text is None]
        parts, spellings, end = [], [], 0
        for edit, text in self._replacements(tokens, edits):
            span = tokens.span(edit.first, edit.last)
            gap = " " * sql[span.start - 1 : span.start].isalnum()  # As in `SELECT'now'::date`.
            parts += [sql[end : span.start], gap, text]
            end = span.stop
            if tokens[edit.first] in self._syntax.renamed:
                spellings.append((text, sql[span]))
        return Pinned("".join(parts) + sql[end:], tuple(dict.fromkeys(escapes)), tuple(spellings))

    def _bodies(self, sql: str) -> Iterator[Tokens]:
        yield (tokens := Tokens(sql, self._syntax.dialect))
        if "execute" in tokens.words:  # It runs SQL that stands in a string.
            texts = (word[1:-1].replace("''", "'") for word in tokens.words if word[0] in "'$")
            yield from (Tokens(text.strip("$"), self._syntax.dialect) for text in texts)

    def _edits(self, tokens: Tokens) -> Iterator[Edit]:
        for at, word in enumerate(tokens.words):
            if self._mention.search(word) and (
                edit := self._listed(tokens, at) or self._syntax.other(tokens, at)
            ):
                yield edit

    def _listed(self, tokens: Tokens, at: int) -> Edit | None:
        syntax, word = self._syntax, tokens[at]
        has_bracket, is_qualified = tokens[at + 1] == "(", tokens[at - 1] == "."
        if word in syntax.keywords and not (is_qualified or tokens.is_alias(at)):
            if syntax.takes_brackets:
                return _called_keyword(tokens, at, syntax.keywords[word], syntax.default_argument)
            # Any other bracket stays, so that `CURRENT_DATE()` fails where it would with no pin.
            has_precision = has_bracket and tokens[at + 2].isdecimal() and tokens[at + 3] == ")"
            last = at + 3 if has_precision and "{precision}" in syntax.keywords[word] else at
            precision = "".join(tokens.words[at + 1 : last + 1])
            return Edit(at, last, syntax.keywords[word].replace("{precision}", precision))
        if not has_bracket or (is_qualified and tokens[at - 2].strip('"') not in syntax.schemas):
            return None
        if word in syntax.renamed:
            return Edit(at, at, syntax.renamed[word])
        if word.strip('"') in syntax.calls and tokens[at + 2] == ")":
            first = at
            while tokens[first - 1] == "." and first > 1:
                first -= 2
            return Edit(first, at + 2, syntax.calls.get(word))
        return None

    def _replacements(self, tokens: Tokens, edits: Sequence[Edit]) -> Iterator[tuple[Edit, str]]:
        names = {
            edit: name
            for edit in edits
            for name in tokens.words[edit.first : edit.last + 1]
            if name in self._syntax.keywords or name in self._syntax.calls
        }
        # A planner does best with a plain constant. But GROUP BY needs all to be written alike.
        keeps_names = any(tokens.may_name_a_column(edit.first, edit.last) for edit in names)
        for edit in edits:
            if edit.text is None:
                continue
            text, name = edit.text.replace("{moment}", self._moment), names.get(edit)
            if name and tokens.is_table(edit.first):
                text += f' AS "{name}"' * (tokens[edit.last + 1] in _AFTER_A_TABLE)
            elif name and keeps_names:
                text = self._syntax.named.format(value=text, name=name)
            yield edit, text


def _called_keyword(tokens: Tokens, at: int, text: str, default: str) -> Edit:
    last = tokens.partners.get(at + 1, at) if tokens[at + 1] == "(" else at
    if last <= at + 2:
        text = text.replace("{argument}", default and f", {default}")
        return Edit(at, last, text.replace("{precision}", ""))
    if last > at + 3 or not ("{precision}" in text or "{argument}" in text):
        return Edit(at, last, None)
    given = tokens.sql[tokens.span(at + 2, at + 2)]
    text = text.replace("{precision}", f"({given})")
    return Edit(at, last, text.replace("{argument}", f", {given}"))


def _names(tokens: Tokens) -> Iterator[str]:
    """Each word or quoted name, and also with `(` if it is called."""
    for at, word in enumerate(tokens.words):
        yield (name := word.strip('"`'))
        if tokens[at + 1] == "(":
            yield name + "("
