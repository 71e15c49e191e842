"""From a question to its prompt: the tables, hints and examples that a configuration asks for."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from nlsql.pipeline.steps.fewshot import Example, ExamplePool
from nlsql.pipeline.steps.task import Task

_T = TypeVar("_T")


@dataclass(frozen=True)
class Briefing:
    task: Task
    messages: Sequence[Message]
    tables: Sequence[str]
    """Those that the prompt shows, best first."""
    seconds: float


@dataclass
class Briefer:
    """Configurations share its cards, indexes and searches. It belongs to one thread."""

    databases: Databases
    descriptions: Callable[[str], Path | None]
    embedder: Embedder
    directory: Path | None
    pool: ExamplePool | None
    glossary: Glossary | None

    def __post_init__(self) -> None:
        # Cards and indexes are kept by database, and by whether they hold the glossary's hints.
        self._cards: dict[tuple[str, bool], list[Card]] = {}
        self._indexes: dict[tuple[str, bool], Index] = {}
        self._warm: set[Hashable] = set()
        self._searched: dict[tuple[Hashable, str], tuple[Any, float]] = {}
        dialect, glossary = self.databases.dialect, self.glossary
        for db_id, database in self.databases.described.items():
            run = partial(self.databases.run, db_id)
            cards = read_cards(database.tables, run, self.descriptions(db_id), dialect=dialect)
            self._cards[db_id, False] = cards
            self._cards[db_id, True] = glossary.annotate(cards, db_id) if glossary else cards

    def brief(self, task: Task, options: Configuration, *, is_sketch: bool = False) -> Briefing:
        """A sketch is for an estimate: it has about the real prompt's size, and needs no vector."""
        if is_sketch:
            retrieval = "none" if options.retrieval == "none" else "bm25"
            # The added line makes each mode's prompt differ, so each is counted as its own call.
            directives = (*options.directives, options.retrieval)
            options = replace(options, retrieval=retrieval, directives=directives)
        cards, finding_tables = self._tables(task, options)
        examples, finding_examples = self._examples(task, options.examples, is_sketch)
        glossary = self.glossary if options.hints else None
        messages = prompts.opening(
            task,
            options,
            dialect=self.databases.dialect,
            schema=render(cards, options.schema_style),
            hints=glossary.hints_for(task.question, task.db_id) if glossary else [],
            examples=examples,
        )
        tables = [card.name for card in cards]
        return Briefing(task, messages, tables, finding_tables + finding_examples)

    def embedded_for(self, task: Task, options: Configuration) -> list[str]:
        """The texts whose vectors `brief` needs."""
        texts = self.pool.embedded_for(task) if self.pool and options.examples else []
        if options.retrieval == "none":
            return texts
        return texts + self._index(task, options).embedded_for(task.question, options.retrieval)

    def _index(self, task: Task, options: Configuration) -> Index:
        key = task.db_id, options.hints
        if key not in self._indexes:
            self._indexes[key] = Index(self._cards[key], self.embedder, self.directory)
        return self._indexes[key]

    def _tables(self, task: Task, options: Configuration) -> tuple[list[Card], float]:
        key = task.db_id, options.hints
        if options.retrieval == "none":
            return self._cards[key], 0.0
        index = self._index(task, options)
        mode, k, widen = options.retrieval, options.tables, options.foreign_keys
        return self._timed(
            (key, mode, k, widen),
            task,
            lambda: index.search(task.question, mode=mode, k=k, widen=widen),
        )

    def _examples(self, task: Task, k: int, is_sketch: bool) -> tuple[Sequence[Example], float]:
        if not (k and (pool := self.pool)):
            return [], 0.0
        if is_sketch:
            return pool.examples[:k], 0.0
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
