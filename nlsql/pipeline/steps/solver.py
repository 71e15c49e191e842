"""From a prompt to an answer: generate, vote, retry, critique."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from nlsql import _core
from nlsql.engines.registry import entry_named
from nlsql.errors import InputError
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.client import Client, Message, Planned
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.steps import prompts
from nlsql.pipeline.steps.briefing import Briefing
from nlsql.pipeline.steps.databases import Databases
from nlsql.pipeline.steps.task import Attempt, Expense, Solution
from nlsql.scoring.voting import vote
from nlsql.snapshot.model import Failure, Result, Rows
from nlsql.sql.extract import extract
from nlsql.sql.guard import Violation, violation


class Solver:
    """A configuration with its models. `find` gives the model that an option names."""

    def __init__(self, options: Configuration, model: Model, find: Callable[[str], Model]) -> None:
        self.configuration = options
        self._model = model
        self._stronger = find(options.stronger_model) if options.stronger_model else None
        self._other_voters = [other for other in map(find, options.vote_models) if other != model]
        if options.min_agreement and options.samples == 1 and not self._other_voters:
            cause = f"{options.name}: min_agreement needs a vote; set samples or vote_models"
            raise InputError("invalid_option", cause, option="min_agreement")

    def drafts(self, briefing: Briefing) -> list[Planned]:
        """The calls that every answer starts with.

        A model's first sample is at its own temperature, so it is the very call that the same
        configuration makes without a vote.
        """
        options = self.configuration
        is_hard = briefing.task.difficulty.casefold() == options.stronger_for.casefold()
        lead = self._stronger if self._stronger and is_hard else self._model
        return [
            Planned(
                model, briefing.messages, sample, options.sample_temperature if sample else None
            )
            for model in [lead, *(other for other in self._other_voters if other != lead)]
            for sample in range(options.samples)
        ]

    def planned(self, briefing: Briefing) -> Iterator[Planned]:
        """Every call that the answer may take. A later one's words depend on the replies."""
        yield from (drafts := self.drafts(briefing))
        for step in ("retry_on", "critique"):
            if getattr(self.configuration, step):
                later = prompts.retry(Attempt("", "", step), briefing.task, prompts.EMPTY_RESULT)
                yield Planned(drafts[0].model, [*briefing.messages, *later], certain=False)

    def solve(self, briefing: Briefing, client: Client, databases: Databases) -> Solution:
        solving = _Solving(self.configuration, briefing, client, databases)
        with client.span(f"{self.configuration.name} {briefing.task.question_id}"):
            return solving.run(self.drafts(briefing))


@dataclass
class _Solving:
    """The steps of one question, and what each took."""

    options: Configuration
    briefing: Briefing
    client: Client
    databases: Databases
    expenses: list[Expense] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)

    def run(self, drafts: Sequence[Planned]) -> Solution:
        task, tables = self.briefing.task, self.briefing.tables
        self.expenses.append(Expense("retrieve", self.briefing.seconds))
        attempts = [self._ask("generate", call) for call in drafts]
        voted = None
        if len(attempts) > 1:
            results = list(map(self._rows, attempts))
            voted = vote(results)
            # Only results can disagree, so a failure never leads to an abstention.
            cast = len(results) - results.count(None)
            if cast and voted.votes / cast < self.options.min_agreement:
                return Solution(attempts[0], None, self.expenses, tables, False, voted)
        chosen = (voted.winner or 0) if voted else 0
        final, model = attempts[chosen], drafts[chosen].model
        if problem := self._problem(final):
            final = self._revise("retry", model, final, prompts.retry(final, task, problem))
        if self.options.critique and (rows := self._rows(final)):
            final = self._revise("critique", model, final, prompts.critique(final, task, rows))
        return Solution(attempts[0], final, self.expenses, tables, bool(problem), voted)

    def _ask(self, step: str, call: Planned) -> Attempt:
        reply = self.client.complete(
            call.model, call.messages, sample=call.sample, temperature=call.temperature, step=step
        )
        name, text = call.model.name, reply.text
        self.expenses.append(
            Expense(step, reply.seconds, name, reply.input_tokens, reply.output_tokens, reply.cost)
        )
        found = extract(text)
        sql = found.sql.strip()
        # A query that was cut off may well run, and mean something else.
        if not found.blocks or (reply.error and text.rstrip().endswith(sql) and sql[-1] != ";"):
            self.expenses[-1] = self.expenses[-1]._replace(error=reply.error)
            return Attempt(name, text, None, Failure("not_sql", reply.error or prompts.NO_SQL))
        # The guard cannot parse all that an engine runs, so it leaves that to the engine.
        if (broken := self._violation(sql)) and broken is not Violation.UNPARSED:
            cause = f"refused by the guard. {broken.message}"
            refusal = Failure("write" if _core.attempts_write(sql) else "sql", cause)
            return Attempt(name, text, sql, refusal)
        return Attempt(name, text, sql)

    def _problem(self, attempt: Attempt) -> str | None:
        """What to tell the model, if the attempt is of a kind that is retried."""
        kinds = self.options.retry_on
        if broken := self._violation(attempt.sql or ""):
            return prompts.failure(broken.message)
        if "error" in kinds and isinstance(result := self._result(attempt), Failure):
            return prompts.failure(result.message)
        if "empty" in kinds and (rows := self._rows(attempt)) and rows.blank:
            return prompts.EMPTY_RESULT
        return None

    def _revise(self, step: str, model: Model, old: Attempt, follow_up: list[Message]) -> Attempt:
        """The model's new attempt, unless it is plainly worse."""
        new = self._ask(step, Planned(model, [*self.briefing.messages, *follow_up]))
        return max(new, old, key=self._merit)

    def _merit(self, attempt: Attempt) -> tuple[bool, bool, bool]:
        """All that can be said for an attempt without the gold: it has SQL, runs, finds values."""
        rows = self._rows(attempt)
        return attempt.sql is not None, rows is not None, rows is not None and not rows.blank

    def _violation(self, sql: str) -> Violation | None:
        dialect = entry_named(self.databases.dialect).dialect
        return violation(sql, dialect) if "guard" in self.options.retry_on else None

    def _rows(self, attempt: Attempt) -> Rows | None:
        return result if isinstance(result := self._result(attempt), Rows) else None

    def _result(self, attempt: Attempt) -> Result:
        if attempt.sql is None:
            return Failure("not_sql", prompts.NO_SQL)
        if attempt.refusal:
            return attempt.refusal
        if attempt.sql not in self.results:
            (execution,) = self.databases.run(self.briefing.task.db_id, [attempt.sql])
            self.expenses.append(Expense("execute", execution.seconds))
            self.results[attempt.sql] = execution.result
        return self.results[attempt.sql]
