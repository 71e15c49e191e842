"""Searches one database's cards."""

import textwrap
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final

from nlsql.pipeline.retrieval.cards import Card, CardColumn
from nlsql.pipeline.retrieval.embedding import Embedder, refuse_unequal_sizes, vectors
from nlsql.pipeline.retrieval.joins import graph_of, widened
from nlsql.pipeline.retrieval.store import Build, open_table
from nlsql.pipeline.retrieval.words import spaced, words
from nlsql.wording import as_unicode

if TYPE_CHECKING:
    from lancedb import DBConnection
    from lancedb.table import Table

MODES: Final = {"bm25": ("bm25",), "dense": ("dense",), "hybrid": ("bm25", "dense")}
"""The searches that each mode fuses."""

# Reciprocal rank fusion's usual constant (Cormack et al., 2009).
_FUSION_OFFSET = 60
# A token is at least a character, so a passage always fits the default model's 512 tokens.
_TITLE_WIDTH = 100
_BODY_WIDTH = 400

_Scores = Mapping[str, float]


class Index:
    """What a mode needs is built at its first search, in `directory`.

    BM25 never uses the embedder. With no `directory`, nothing is written.
    """

    def __init__(self, cards: Sequence[Card], embedder: Embedder, directory: Path | None) -> None:
        self._cards = {card.name: card for card in cards}
        self._embedder = embedder
        self._directory = directory
        self._graph = graph_of(cards)

    def search(
        self, question: str, *, mode: str = "hybrid", k: int = 5, widen: bool = True
    ) -> list[Card]:
        """The `k` best cards, best first. With `widen`, also the tables that join them."""
        fused: dict[str, float] = dict.fromkeys(self._cards, 0)
        for search in MODES[mode] if self._cards and words(question) else ():
            scores = self._bm25 if search == "bm25" else self._dense
            for table, place in _places(scores(question)).items():
                fused[table] += 1 / (_FUSION_OFFSET + place)
        # Of tables with equal scores, the one with more joins is likelier to be needed.
        ranking = sorted(fused, key=lambda table: (-fused[table], -len(self._graph[table]), table))
        tables = widened(ranking, k, self._graph) if widen else ranking[:k]
        return [self._cards[table] for table in tables]

    def embedded_for(self, question: str, mode: str) -> list[str]:
        """The texts whose vectors a search needs."""
        if "dense" in MODES[mode] and self._cards and words(question):
            return [*(text for _, text in self._passages), question]
        return []

    @cached_property
    def _passages(self) -> list[tuple[str, str]]:
        return [(name, text) for name, card in self._cards.items() for text in passages(card)]

    # A search remembers its scores, since every configuration of a ladder asks the same questions.
    @cached_property
    def _bm25(self) -> Callable[[str], _Scores]:
        rows = [(name, _document(card)) for name, card in self._cards.items()]

        def build(database: "DBConnection", name: str) -> "Table":
            from lancedb.index import FTS

            table = database.create_table(name, [{"name": n, "text": text} for n, text in rows])
            table.create_index("text", config=FTS())
            return table

        table = self._open("bm25", rows, build)

        @cache
        def search(question: str) -> _Scores:
            # Bare words, so that a question's quotes do not ask for a phrase.
            terms = " ".join(dict.fromkeys([*words(question), *words(spaced(question))]))
            query = table.search(terms, query_type="fts").select(["name", "_score"])
            return {hit["name"]: hit["_score"] for hit in query.limit(len(rows)).to_list()}

        return search

    @cached_property
    def _dense(self) -> Callable[[str], _Scores]:
        rows = self._passages

        def build(database: "DBConnection", name: str) -> "Table":
            embedded = vectors(self._embedder, [text for _, text in rows], self._directory)
            data = [{"name": n, "vector": v} for (n, _), v in zip(rows, embedded, strict=True)]
            return database.create_table(name, data)

        table = self._open(f"dense {self._embedder.identity}", rows, build)
        size = table.schema.field("vector").type.list_size

        @cache
        def search(question: str) -> _Scores:
            """A table is as near as its nearest passage. The search is exact."""
            (vector,) = vectors(self._embedder, [question])
            refuse_unequal_sizes(self._embedder, size, len(vector))
            query = table.search(vector).select(["name", "_distance"]).limit(len(rows))
            return {hit["name"]: -hit["_distance"] for hit in reversed(query.to_list())}

        return search

    def _open(self, kind: str, rows: Sequence[tuple[str, str]], build: Build) -> "Table":
        return open_table(self._directory, [kind, *(part for row in rows for part in row)], build)


def _document(card: Card) -> str:
    """For BM25. Names stand both whole and in parts, as its tokenizer does not split camelCase."""
    names = [card.name, *(column.name for column in card.columns)]
    whole = [name for name in names if spaced(name) != name.replace("_", " ")]
    parts = [spaced(card.name), *map(_about, card.columns), *card.hints, *whole]
    return as_unicode("\n".join(parts))


def passages(card: Card) -> list[str]:
    """For an embedder, which reads only the start of a long text and blurs one of many topics.

    So the table's outline, each column and each hint stands alone, under the table's name.
    """
    title = spaced(card.name)[:_TITLE_WIDTH]
    outline = ", ".join(spaced(column.name) for column in card.columns)
    bodies = [outline, *map(_about, card.columns), *card.hints]
    pieces = (piece for body in bodies for piece in textwrap.wrap(body, _BODY_WIDTH))
    texts = [title or "table", *(f"{title}: {piece}" for piece in pieces)]
    return list(dict.fromkeys(map(as_unicode, texts)))


def _about(column: CardColumn) -> str:
    # A number or a date says nothing of which table a question means.
    texts = (s for s in column.samples if isinstance(s, str) and any(map(str.isalpha, s)))
    return ". ".join(filter(None, [spaced(column.name), column.description, ", ".join(texts)]))


def _places(scores: _Scores) -> dict[str, int]:
    """From 1, for the highest score. Equal scores share a place."""
    rising = sorted(scores.values())
    return {table: 1 + len(rising) - bisect(rising, score) for table, score in scores.items()}
