"""Worked examples from a training pool, which must not hold the questions under evaluation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nlsql.errors import InputError, needing_extra, warn
from nlsql.pipeline.retrieval.embedding import Embedder, Vectors, refuse_unequal_sizes, vectors
from nlsql.pipeline.retrieval.words import words
from nlsql.pipeline.steps.task import Task
from nlsql.wording import count, some

with needing_extra("pipeline", "few-shot prompting"):
    import numpy as np

NEAR_DUPLICATE = 0.8
"""The share of two questions' distinct words that both have, from which they are reported."""


@dataclass(frozen=True, slots=True)
class Example:
    question: str
    sql: str
    db_id: str = ""
    evidence: str = ""


class NearDuplicate(NamedTuple):
    question_id: str
    position: int
    """The example's, in the pool."""
    similarity: float


@dataclass
class ExamplePool:
    """Its questions are embedded when first needed, and kept in `directory`."""

    examples: Sequence[Example]
    sha256: str
    embedder: Embedder
    directory: Path | None = None
    file: Path | None = None
    line_of: Callable[[int], int | None] = lambda _: None
    """With `file`, it tells a message where an example stands."""

    def __post_init__(self) -> None:
        self._words = [tuple(words(example.question)) for example in self.examples]
        self._questions = [example.question for example in self.examples]

    @cached_property
    def _vectors(self) -> Vectors:
        return vectors(self.embedder, self._questions, self.directory)

    def check(self, tasks: Iterable[Task]) -> list[NearDuplicate]:
        """Raises if the pool holds a task's question, for any database. Warns of near-duplicates.

        It compares words, so it needs no embedder, and means the same whichever is chosen.
        """
        asked = {task.question_id: tuple(words(task.question)) for task in tasks}
        positions = {text: at for at, text in reversed(list(enumerate(self._words))) if text}
        if leaks := {name: positions[text] for name, text in asked.items() if text in positions}:
            raise self._leak(leaks)
        if near := sorted(self._near_duplicates(asked), key=lambda found: -found.similarity):
            shown = [f"{n.question_id} ({self._place(n.position)})" for n in near[:5]]
            listing = some([*shown, *(n.question_id for n in near[5:])])
            warn(
                f"{self.file or 'the few-shot pool'} has a near-duplicate of "
                f"{count(len(near), 'evaluation question')}, which may flatter the score: {listing}"
            )
        return near

    def nearest(self, task: Task, k: int) -> list[Example]:
        """The `k` examples whose questions are closest in meaning, closest first, none twice."""
        if k < 1 or not self.examples:
            return []
        size = self._vectors.shape[1]
        (vector,) = vectors(self.embedder, [task.question])
        refuse_unequal_sizes(self.embedder, size, len(vector))
        chosen: dict[tuple[str, ...], Example] = {}
        # Unlike `@`, this starts no threads, which would cost more than the sum.
        cosines = np.einsum("ij,j->i", self._vectors, vector).round(5)
        for position in np.argsort(-cosines, kind="stable"):
            chosen.setdefault(self._words[position], self.examples[position])
            if len(chosen) == k:
                break
        return list(chosen.values())

    def embedded_for(self, task: Task) -> list[str]:
        """The texts whose vectors `nearest` needs."""
        return [*self._questions, task.question] if self.examples else []

    def _leak(self, leaks: dict[str, int]) -> InputError:
        (name, position), *others = leaks.items()
        line = self.line_of(position)
        more = f", which also holds {some([other for other, _ in others])}" if others else ""
        cause = (
            f"{'' if line else f'entry {position}: '}evaluation question {name} is in the few-shot "
            f"pool{more}; draw examples from a training split, or take these out of it"
        )
        place = {"file": self.file, "line": line, "position": position}
        return InputError("fewshot_leak", cause, **place, question_ids=list(leaks))

    def _place(self, position: int) -> str:
        line = self.line_of(position)
        return f"line {line}" if line else f"entry {position}"

    def _near_duplicates(self, asked: dict[str, tuple[str, ...]]) -> Iterator[NearDuplicate]:
        """Each question's most similar example, by Jaccard's index, if that is similar enough."""
        holders = defaultdict(list)
        for position, text in enumerate(self._words):
            for word in set(text):
                holders[word].append(position)
        postings = {word: np.array(positions) for word, positions in holders.items()}
        sizes = np.array([len(set(text)) for text in self._words])
        for name, text in asked.items():
            if known := [postings[word] for word in set(text) if word in postings]:
                shared = np.bincount(np.concatenate(known), minlength=len(sizes))
                similarity = shared / (sizes + len(set(text)) - shared)
                if similarity[best := int(similarity.argmax())] >= NEAR_DUPLICATE:
                    yield NearDuplicate(name, best, float(similarity[best]))
