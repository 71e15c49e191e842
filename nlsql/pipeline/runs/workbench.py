"""Puts the pipeline together for a command: its databases, models, pool and glossary."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Self

from nlsql.engines.cache import cache_directory
from nlsql.engines.session import open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath, warn
from nlsql.freezing.execute import Setup
from nlsql.importers.source import Record
from nlsql.pipeline.configuration import Configuration, choose, read_configurations
from nlsql.pipeline.models.calls import Embedding
from nlsql.pipeline.models.client import Calling, Client, Estimate
from nlsql.pipeline.models.model import Model, resolve
from nlsql.pipeline.retrieval import embedding
from nlsql.pipeline.retrieval.descriptions import descriptions_for
from nlsql.pipeline.retrieval.glossary import read_glossary
from nlsql.pipeline.runs.pool import read_pool
from nlsql.pipeline.steps.answer import Answer
from nlsql.pipeline.steps.briefing import Briefer, Briefing
from nlsql.pipeline.steps.databases import Databases
from nlsql.pipeline.steps.solver import Solver
from nlsql.pipeline.steps.task import Task
from nlsql.pipeline.workers import as_they_end
from nlsql.wording import some


def configuration_of(
    config: str | Configuration, configs: StrPath | None, options: Mapping[str, object] | None
) -> Configuration:
    if isinstance(config, str):
        config = choose(config, read_configurations(None if configs is None else Path(configs)))
    return config.with_options(options or {})


@dataclass(frozen=True)
class System:
    """A solver, and what a snapshot's header says of it."""

    solver: Solver
    provenance: Record


@dataclass(frozen=True, kw_only=True)
class Job:
    """Checked. Nothing is sent to any model, not even to an embedder, before `solve`."""

    systems: Sequence[System]
    tasks: Sequence[Task]
    briefer: Briefer
    embedder: embedding.Embedder
    client: Client
    databases: Databases
    progress: Progress | None

    def estimate(self) -> Estimate:
        """Raises if a key is missing, or the calls would pass a quota or the budget."""
        unpaid = {text for call in self._embeddings for text in call.texts}

        def brief(task: Task, options: Configuration) -> Briefing:
            if unpaid and not unpaid.isdisjoint(self.briefer.embedded_for(task, options)):
                return self.briefer.sketch(task, options)
            return self.briefer.brief(task, options)

        work = self._work(brief)
        planned = (call for solver, briefing in work for call in solver.planned(briefing))
        return self.client.preflight(planned, self._embeddings)

    def solve(self) -> list[list[Answer]]:
        """Each system's answers, in the order of its tasks."""

        def answer(pair: tuple[Solver, Briefing]) -> Answer:
            return pair[0].solve(pair[1], self.client, self.databases)

        for call in self._embeddings:
            self.embedder.embed(call.texts)
        work, answers = self._work(self.briefer.brief), {}
        for position, answered in as_they_end(answer, work, self.client.calling.concurrency):
            answers[position] = answered
            self._report(len(answers))
        in_order = (answers[position] for position in range(len(work)))
        return [[next(in_order) for _ in self.tasks] for _ in self.systems]

    @cached_property
    def _embeddings(self) -> list[Embedding]:
        """What a hosted embedder must be asked before every prompt can be written."""
        if not isinstance(self.embedder, embedding.HostedEmbedder):
            return []
        return self.embedder.planned(
            text
            for system, task in product(self.systems, self.tasks)
            for text in self.briefer.embedded_for(task, system.solver.configuration)
        )

    def _work(
        self, brief: Callable[[Task, Configuration], Briefing]
    ) -> list[tuple[Solver, Briefing]]:
        work = []
        for system, task in product(self.systems, self.tasks):
            work.append((system.solver, brief(task, system.solver.configuration)))
            self._report(0)
        return work

    def _report(self, answered: int) -> None:
        if self.progress:
            self.progress(answered, len(self.systems) * len(self.tasks))


class Workbench:
    """Leaving it stops every request and query that is still under way."""

    def __init__(
        self,
        db: StrPath,
        setup: Setup,
        calling: Calling | None,
        known_models: Mapping[str, Model] | None,
    ) -> None:
        self._db = db
        self._known = known_models or {}
        self._directory = cache_directory() if setup.cache else None
        with ExitStack() as stack:
            self._session = stack.enter_context(
                open_session(
                    db,
                    limits=setup.limits,
                    jobs=setup.jobs,
                    cache=setup.cache,
                    data_version=setup.data_version,
                )
            )
            self.engine = self._session.engine
            self._client = stack.enter_context(Client(calling or Calling(cache=setup.cache)))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def prepare(
        self,
        pairs: Sequence[tuple[Configuration, Model]],
        tasks: Sequence[Task],
        *,
        fewshot: StrPath | None,
        glossary: StrPath | None,
        embedder: str | None,
        is_evaluation: bool,
        progress: Progress | None = None,
    ) -> Job:
        """Checks everything, and reads the cards. A pool must not hold an evaluation."""
        solvers = [Solver.of(c, model, partial(self._model, beside=model)) for c, model in pairs]
        configurations = [configuration for configuration, _ in pairs]
        _check_difficulties(configurations, tasks)
        fewshot = _file_for("examples", configurations, "fewshot", fewshot)
        glossary = _file_for("hints", configurations, "glossary", glossary)
        directory = self._directory and self._directory / "retrieval"
        encoder = embedding.embedder(
            embedder,
            lambda name: embedding.HostedEmbedder(self._client, self._model(name, pairs[0][1])),
        )
        terms = None if glossary is None else read_glossary(glossary)
        pool = None if fewshot is None else read_pool(fewshot, encoder, directory)
        if pool and is_evaluation:
            pool.check(tasks)
        databases = Databases(self._session, (task.db_id for task in tasks))
        self._stack.callback(databases.stop)
        briefer = Briefer(
            databases,
            descriptions=partial(descriptions_for, self._db),
            embedder=encoder,
            directory=directory,
            pool=pool,
            glossary=terms,
        )
        systems = []
        for solver in solvers:
            options = solver.configuration
            embeds = options.examples or options.retrieval in ("dense", "hybrid")
            provenance = {
                "configuration": options.to_dict(),
                "model": {"name": solver.model.name, "id": solver.model.id},
                "fewshot_sha256": pool.sha256 if pool and options.examples else None,
                "glossary_sha256": terms.sha256 if terms and options.hints else None,
                "embedder": encoder.name if embeds else None,
            }
            systems.append(System(solver, provenance))
        return Job(
            systems=systems,
            tasks=tasks,
            briefer=briefer,
            embedder=encoder,
            client=self._client,
            databases=databases,
            progress=progress,
        )

    def _model(self, name: str, beside: Model) -> Model:
        """A model that is named only by its id is at the same address as the run's own.

        So a run on a private server never sends its schema to a public one unasked.
        """
        if name in self._known:
            return self._known[name]
        if name in (beside.id, beside.name):
            return beside
        shared = ("api_base", "api_key_env", "timeout") if beside.api_base else ()
        return resolve(name, self._known, **{key: getattr(beside, key) for key in shared})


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
