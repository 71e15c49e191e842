"""From a prompt to an answer: generate, vote, retry, critique."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import orjson

from nlsql import _core
from nlsql.errors import InputError
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.client import Client, Message, Planned
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.steps import prompts
from nlsql.pipeline.steps.answer import Answer, Attempt, Failure, Step
from nlsql.pipeline.steps.briefing import Briefing
from nlsql.pipeline.steps.databases import Databases
from nlsql.scoring.voting import Ballot, Vote, result_key, vote
from nlsql.sql.extract import extract
from nlsql.sql.guard import Violation, violation


class _Merit(IntEnum):
    """All that can be said for an attempt without the gold."""

    NO_SQL = 0
    FAILED = 1
    BLANK = 2
    VALUES = 3


class _Outcome(NamedTuple):
    merit: _Merit
    frozen: dict[str, Any] | None = None
    error: str = ""


@dataclass(frozen=True)
class Solver:
    """A configuration with its models."""

    configuration: Configuration
    model: Model
    stronger: Model | None
    others: Sequence[Model]
    """Those that vote beside it."""

    @classmethod
    def of(
        cls, configuration: Configuration, model: Model, find: Callable[[str], Model]
    ) -> "Solver":
        """`find` gives the model that an option names."""
        stronger = find(configuration.stronger_model) if configuration.stronger_model else None
        others = [other for other in map(find, configuration.vote_models) if other != model]
        if configuration.min_agreement and configuration.samples == 1 and not others:
            cause = f"{configuration.name}: min_agreement needs a vote; set samples or vote_models"
            raise InputError("invalid_option", cause, option="min_agreement")
        return cls(configuration, model, stronger, others)

    def drafts(self, briefing: Briefing) -> list[Planned]:
        """The calls that every answer starts with.

        A model's first sample is at its own temperature, so it is the very call that the same
        configuration makes without a vote.
        """
        options = self.configuration
        is_hard = briefing.task.difficulty.casefold() == options.stronger_for.casefold()
        lead = self.stronger if self.stronger and is_hard else self.model
        return [
            Planned(
                model, briefing.messages, sample, options.sample_temperature if sample else None
            )
            for model in [lead, *(other for other in self.others if other != lead)]
            for sample in range(options.samples)
        ]

    def planned(self, briefing: Briefing) -> Iterator[Planned]:
        """Every call that the answer may take. A later one's words depend on the replies."""
        yield from (drafts := self.drafts(briefing))
        for step in ("retry_on", "critique"):
            if getattr(self.configuration, step):
                unknown = Attempt("", "", sql=step)
                later = prompts.retry(
                    briefing.messages, briefing.task, unknown, prompts.EMPTY_RESULT
                )
                yield Planned(drafts[0].model, later, certain=False)

    def solve(self, briefing: Briefing, client: Client, databases: Databases) -> Answer:
        options = self.configuration
        work = _Work(options, briefing, client, databases)
        drafts = self.drafts(briefing)
        with client.span(f"{options.name} {briefing.task.question_id}"):
            attempts = [work.ask("generate", call) for call in drafts]
            result = work.vote(attempts) if len(attempts) > 1 else None
            chosen = (result.winner or 0) if result else 0
            final, model, is_repaired = None, drafts[chosen].model, False
            if not (result and work.is_disputed(attempts, result)):
                final = attempts[chosen]
                if problem := work.problem(final):
                    final, is_repaired = work.retry(model, final, problem), True
                if options.critique:
                    final = work.critique(model, final)
        return Answer(
            first=attempts[0],
            final=final,
            steps=work.steps,
            retrieved_tables=briefing.tables,
            repair_attempted=is_repaired,
            vote=result,
        )


class _Work:
    """The steps of one question, and what each took."""

    def __init__(
        self, options: Configuration, briefing: Briefing, client: Client, databases: Databases
    ) -> None:
        self.steps = [Step("retrieve", briefing.seconds)]
        self._options = options
        self._task = briefing.task
        self._opening = briefing.messages
        self._client = client
        self._databases = databases
        self._outcomes: dict[str, _Outcome] = {}

    def ask(self, step: str, call: Planned) -> Attempt:
        reply = self._client.complete(
            call.model, call.messages, sample=call.sample, temperature=call.temperature, step=step
        )
        name = call.model.name
        self.steps.append(
            Step(step, reply.seconds, name, reply.input_tokens, reply.output_tokens, reply.cost)
        )
        text = reply.text
        found = extract(text)
        sql = found.sql.strip()
        # A query that was cut off may well run, and mean something else.
        if not found.blocks or (reply.error and text.rstrip().endswith(sql) and sql[-1] != ";"):
            return Attempt(name, text, None, Failure(reply.error or prompts.NO_SQL, "not_sql"))
        return Attempt(name, text, sql, self._refusal(sql))

    def vote(self, attempts: Sequence[Attempt]) -> Vote:
        outcomes = map(self._outcome, attempts)
        return vote(
            [
                Ballot(result_key(o.frozen), o.frozen["blank"]) if o.frozen else Ballot(None)
                for o in outcomes
            ]
        )

    def is_disputed(self, attempts: Sequence[Attempt], result: Vote) -> bool:
        """Only results can disagree, so a failure never leads to an abstention."""
        cast = sum(self._outcome(attempt).frozen is not None for attempt in attempts)
        return cast > 0 and result.votes / cast < self._options.min_agreement

    def problem(self, attempt: Attempt) -> str | None:
        """What to tell the model, if the attempt is of a kind that is retried."""
        kinds = self._options.retry_on
        if "guard" in kinds and (found := self._violation(attempt.sql or "")):
            return prompts.failure(found.message)
        if "error" in kinds and self._outcome(attempt).merit < _Merit.BLANK:
            return prompts.failure(self._outcome(attempt).error)
        if "empty" in kinds and self._outcome(attempt).merit is _Merit.BLANK:
            return prompts.EMPTY_RESULT
        return None

    def retry(self, model: Model, attempt: Attempt, problem: str) -> Attempt:
        messages = prompts.retry(self._opening, self._task, attempt, problem)
        return self._revise("retry", model, attempt, messages)

    def critique(self, model: Model, attempt: Attempt) -> Attempt:
        if (frozen := self._outcome(attempt).frozen) is None:
            return attempt
        messages = prompts.critique(self._opening, self._task, attempt, prompts.shape(frozen))
        return self._revise("critique", model, attempt, messages)

    def _revise(self, step: str, model: Model, old: Attempt, messages: list[Message]) -> Attempt:
        """The model's new attempt, unless it is plainly worse."""
        new = self.ask(step, Planned(model, messages))
        return new if self._outcome(new).merit >= self._outcome(old).merit else old

    def _violation(self, sql: str) -> Violation | None:
        return violation(sql, self._databases.dialect)

    def _refusal(self, sql: str) -> Failure | None:
        """The guard cannot parse all that an engine runs, so it leaves that to the engine."""
        found = self._violation(sql) if "guard" in self._options.retry_on else None
        if found is None or found is Violation.UNPARSED:
            return None
        kind = "write" if _core.attempts_write(sql) else "sql"
        return Failure(f"refused by the guard. {found.message}", kind)

    def _outcome(self, attempt: Attempt) -> _Outcome:
        if attempt.sql is None:
            return _Outcome(_Merit.NO_SQL, error=prompts.NO_SQL)
        if attempt.refusal:
            return _Outcome(_Merit.FAILED, error=attempt.refusal.message)
        if attempt.sql not in self._outcomes:
            self._outcomes[attempt.sql] = self._execute(attempt.sql)
        return self._outcomes[attempt.sql]

    def _execute(self, sql: str) -> _Outcome:
        (execution,) = self._databases.run(self._task.db_id, [sql])
        self.steps.append(Step("execute", execution.seconds))
        if execution.frozen is None:
            return _Outcome(_Merit.FAILED, error=execution.error or "")
        frozen = orjson.loads(execution.frozen)
        return _Outcome(_Merit.BLANK if frozen["blank"] else _Merit.VALUES, frozen)
