"""Puts the pipeline together for a command, and has it answer every task."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import product, starmap
from typing import NamedTuple

from nlsql.engines.cache import cache_directory
from nlsql.engines.session import Session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath, warn
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.client import Calling, Client, Estimate
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.retrieval.descriptions import descriptions_for
from nlsql.pipeline.retrieval.embedding import HostedEmbedder, embedder
from nlsql.pipeline.retrieval.glossary import read_glossary
from nlsql.pipeline.runs.questions import read_pool
from nlsql.pipeline.steps.briefing import Briefer, Briefing
from nlsql.pipeline.steps.databases import Databases
from nlsql.pipeline.steps.solver import Solver
from nlsql.pipeline.steps.task import Solution, Task
from nlsql.pipeline.workers import in_parallel
from nlsql.snapshot.header import ModelUsed, Pipeline
from nlsql.wording import some


class Plan(NamedTuple):
    """One run to make. `name` is its snapshot's."""

    name: str
    configuration: Configuration
    model: Model


@dataclass(frozen=True, kw_only=True)
class Job:
    """What all the plans of one command share."""

    db: StrPath = field(repr=False)  # A URL may hold a password.
    cache: bool
    fewshot: StrPath | None = None
    glossary: StrPath | None = None
    embedder: str | None = None
    known_models: Mapping[str, Model] | None = None
    calling: Calling | None = None
    on_estimate: Callable[[Estimate], None] | None = None
    estimate_only: bool = False
    progress: Progress | None = None
    """Counts answers."""

    def run(
        self, plans: Sequence[Plan], tasks: Sequence[Task], session: Session, *, is_evaluation: bool
    ) -> list[tuple[Pipeline, list[Solution]]]:
        """How each plan answered, and its solutions in the order of `tasks`.

        Every input is checked first. Nothing is sent to any model, not even to an embedder, before
        `on_estimate` is told. In an evaluation, the few-shot pool must hold none of the tasks.
        """
        solvers = [Solver(c, model, partial(self._model, beside=model)) for _, c, model in plans]
        configurations = [plan.configuration for plan in plans]
        _check_difficulties(configurations, tasks)
        fewshot = _file_for("examples", configurations, "fewshot", self.fewshot)
        glossary = _file_for("hints", configurations, "glossary", self.glossary)
        directory = cache_directory() / "retrieval" if self.cache else None
        # Leaving the block stops every request and query that is still under way.
        with (
            Client(self.calling or Calling(cache=self.cache)) as client,
            closing(Databases(session, (task.db_id for task in tasks))) as databases,
        ):
            encoder = embedder(
                self.embedder,
                lambda name: HostedEmbedder(client, self._model(name, beside=plans[0].model)),
            )
            terms = None if glossary is None else read_glossary(glossary)
            pool = None if fewshot is None else read_pool(fewshot, encoder, directory)
            if pool and is_evaluation:
                pool.check(tasks)
            descriptions = partial(descriptions_for, self.db)
            briefer = Briefer(databases, descriptions, encoder, directory, pool, terms)
            solutions = iter(self._solve(list(product(solvers, tasks)), briefer, client))
        if self.estimate_only:
            return []
        return [(_provenance(plan, briefer), [next(solutions) for _ in tasks]) for plan in plans]

    def _solve(
        self, work: Sequence[tuple[Solver, Task]], briefer: Briefer, client: Client
    ) -> list[Solution]:
        def report(answered: int) -> None:
            if self.progress:
                self.progress(answered, len(work))

        def brief(solver: Solver, task: Task) -> tuple[Solver, Briefing]:
            report(0)
            options = solver.configuration
            lacks_vectors = unpaid and not unpaid.isdisjoint(briefer.embedded_for(task, options))
            return solver, briefer.brief(task, options, is_sketch=bool(lacks_vectors))

        def solve(briefed: tuple[Solver, Briefing]) -> Solution:
            return briefed[0].solve(briefed[1], client, briefer.databases)

        # A hosted embedder must be asked before the prompts can be written, and that costs money.
        texts = (text for s, task in work for text in briefer.embedded_for(task, s.configuration))
        encoder = briefer.embedder
        embeddings = encoder.planned(texts) if isinstance(encoder, HostedEmbedder) else []
        unpaid = {text for call in embeddings for text in call.texts}
        calls = (call for s, briefing in starmap(brief, work) for call in s.planned(briefing))
        estimate = client.preflight(calls, embeddings)
        if self.on_estimate:
            self.on_estimate(estimate)
        if self.estimate_only:
            return []
        for call in embeddings:
            encoder.embed(call.texts)
        unpaid.clear()
        return in_parallel(solve, list(starmap(brief, work)), client.calling.concurrency, report)

    def _model(self, name: str, beside: Model) -> Model:
        """A model that is named only by its id is at the same address as the run's own.

        So a run on a private server never sends its schema to a public one unasked.
        """
        known = self.known_models or {}
        if name in known:
            return known[name]
        if name in (beside.id, beside.name):
            return beside
        shared = ("api_base", "api_key_env", "timeout") if beside.api_base else ()
        return resolve(name, known, **{key: getattr(beside, key) for key in shared})


def _provenance(plan: Plan, briefer: Briefer) -> Pipeline:
    """What a snapshot's header says of how its answers were made."""
    options, pool, glossary = plan.configuration, briefer.pool, briefer.glossary
    embeds = options.examples or options.retrieval in ("dense", "hybrid")
    return Pipeline(
        options.to_dict(),
        ModelUsed(plan.model.name, plan.model.id),
        fewshot_sha256=pool.sha256 if pool and options.examples else None,
        glossary_sha256=glossary.sha256 if glossary and options.hints else None,
        embedder=briefer.embedder.name if embeds else None,
    )


def _file_for(
    option: str, configurations: Sequence[Configuration], flag: str, path: StrPath | None
) -> StrPath | None:
    """`path`, if any configuration has the option that reads it."""
    users = list({c.name: None for c in configurations if getattr(c, option)})
    if users and path is None:
        cause = f"the option {option}, in {some(users)}, needs a file; give it with --{flag}"
        raise InputError("missing_option", cause, option=flag)
    if path is not None and not users:
        warn(f"{path} is not read, since no configuration that is run sets {option}")
    return path if users else None


def _check_difficulties(configurations: Sequence[Configuration], tasks: Sequence[Task]) -> None:
    found = {task.difficulty.casefold() for task in tasks}
    for wanted in {c.stronger_for for c in configurations if c.stronger_model}:
        if wanted.casefold() not in found:
            warn(f"no question has the difficulty {wanted}, so the stronger model answers none")
