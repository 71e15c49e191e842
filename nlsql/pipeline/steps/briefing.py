"""From a question to its prompt: the tables, hints and examples that a configuration asks for."""

import json
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.calls import Message
from nlsql.pipeline.retrieval.cards import Card, read_cards, render
from nlsql.pipeline.retrieval.embedding import Embedder
from nlsql.pipeline.retrieval.glossary import Glossary
from nlsql.pipeline.retrieval.index import Index
from nlsql.pipeline.steps import prompts
from nlsql.pipeline.steps.databases import Databases
from nlsql.pipeline.steps.fewshot import Example, Pool
from nlsql.pipeline.steps.task import Task

_T = TypeVar("_T")


@dataclass(frozen=True)
class Briefing:
    task: Task
    messages: Sequence[Message]
    tables: Sequence[str]
    """Those that the prompt shows, best first."""
    seconds: float


class Briefer:
    """Configurations share its cards, indexes and searches. It belongs to one thread."""

    def __init__(
        self,
        databases: Databases,
        *,
        descriptions: Callable[[str], Path | None],
        embedder: Embedder,
        directory: Path | None,
        pool: Pool | None,
        glossary: Glossary | None,
    ) -> None:
        self._dialect = databases.dialect
        self._embedder = embedder
        self._directory = directory
        self._pool = pool
        self._glossary = glossary
        self._cards: dict[tuple[str, bool], list[Card]] = {}
        for db_id in databases.described:
            cards = self._cards[db_id, False] = _cards_of(databases, db_id, descriptions(db_id))
            self._cards[db_id, True] = glossary.annotate(cards, db_id) if glossary else cards
        self._indexes: dict[tuple[str, bool], Index] = {}
        self._warm: set[Hashable] = set()
        self._searched: dict[tuple[Hashable, str], tuple[Any, float]] = {}

    def brief(self, task: Task, options: Configuration) -> Briefing:
        cards, finding_tables = self._tables(task, options)
        examples, finding_examples = self._examples(task, options.examples)
        return self._briefing(task, options, cards, examples, finding_tables + finding_examples)

    def embedded_for(self, task: Task, options: Configuration) -> list[str]:
        """The texts whose vectors `brief` needs."""
        texts = self._pool.embedded_for(task) if self._pool and options.examples else []
        if options.retrieval == "none":
            return texts
        return texts + self._index(task, options).embedded_for(task.question, options.retrieval)

    def sketch(self, task: Task, options: Configuration) -> Briefing:
        """For an estimate: a prompt of about the size of `brief`'s, which needs no vector."""
        retrieval = "none" if options.retrieval == "none" else "bm25"
        # The added line keeps it from being counted as a call that another search shares.
        directives = (*options.directives, options.retrieval)
        options = replace(options, retrieval=retrieval, directives=directives)
        examples = self._pool.examples[: options.examples] if self._pool else ()
        return self._briefing(task, options, self._tables(task, options)[0], examples, 0.0)

    def _briefing(
        self,
        task: Task,
        options: Configuration,
        cards: Sequence[Card],
        examples: Sequence[Example],
        seconds: float,
    ) -> Briefing:
        glossary = self._glossary if options.hints else None
        messages = prompts.opening(
            task,
            options,
            dialect=self._dialect,
            schema=render(cards, options.schema_style),
            hints=glossary.hints_for(task.question, task.db_id) if glossary else [],
            examples=examples,
        )
        return Briefing(task, messages, [card.name for card in cards], seconds)

    def _index(self, task: Task, options: Configuration) -> Index:
        deck = task.db_id, options.hints
        if deck not in self._indexes:
            self._indexes[deck] = Index(self._cards[deck], self._embedder, self._directory)
        return self._indexes[deck]

    def _tables(self, task: Task, options: Configuration) -> tuple[list[Card], float]:
        deck = task.db_id, options.hints
        if options.retrieval == "none":
            return self._cards[deck], 0.0
        index = self._index(task, options)
        mode, k, widen = options.retrieval, options.tables, options.foreign_keys
        return self._timed(
            (deck, mode, k, widen),
            task,
            lambda: index.search(task.question, mode=mode, k=k, widen=widen),
        )

    def _examples(self, task: Task, k: int) -> tuple[list[Example], float]:
        if not (k and (pool := self._pool)):
            return [], 0.0
        return self._timed(k, task, lambda: pool.nearest(task, k))

    def _timed(self, kind: Hashable, task: Task, search: Callable[[], _T]) -> tuple[_T, float]:
        """A search and its seconds, which are the same for each configuration that shares it."""
        if kind not in self._warm:
            self._warm.add(kind)
            search()  # Building an index is no part of a question's latency.
        if (kind, task.question) not in self._searched:
            started = time.perf_counter()
            self._searched[kind, task.question] = search(), time.perf_counter() - started
        return self._searched[kind, task.question]


def _cards_of(databases: Databases, db_id: str, descriptions: Path | None) -> list[Card]:
    def ask(queries: list[str]) -> list[Any]:
        return [ended.rows and json.loads(ended.rows) for ended in databases.run(db_id, queries)]

    tables = databases.described[db_id].tables
    return read_cards(tables, ask, descriptions, dialect=databases.dialect)
