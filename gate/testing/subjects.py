"""What is tested: a snapshot that exists, or the answers of a new run."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from gate.cases import Case, question_cases, requirement_cases
from gate.decision import PER_QUESTION, decide
from gate.policy import KEYS, Policy
from gate.release import Release
from gate.requirements import required_by
from nlsql.configuration.run import run_settings
from nlsql.errors import InputError
from nlsql.labels.config import Config


class Cases(NamedTuple):
    questions: list[Case]
    requirements: list[Case]

    @classmethod
    def of(cls, release: Release, policy: Policy) -> Self:
        report = decide(release, policy, detail=PER_QUESTION)
        return cls(question_cases(report), requirement_cases(report))


class Subject(Protocol):
    file: Path
    """The file that the tests are shown under."""
    question_ids: Sequence[str]
    requirements: Sequence[str]

    def cases(self, selected: Collection[str]) -> Cases:
        """At least those of the `selected` questions, and of every requirement."""


def _policy(configured: Config) -> Policy:
    """Only `nlsql-gate` saves evidence, so a test of that could never pass."""
    configured.refuse_unknown(KEYS)
    return replace(configured.settings(Policy, {}), require_bundle=False)


class SavedRun:
    def __init__(self, configured: Config, responses: Sequence[Path]) -> None:
        policy, baseline = _policy(configured), configured.path_or("baseline", None)
        release = Release(*configured.inputs(responses, ()), baseline, None)
        self._cases = Cases.of(release, policy)
        self.file = configured.path or release.responses[0]
        self.question_ids: Sequence[str] = [case.name for case in self._cases.questions]
        self.requirements: Sequence[str] = required_by(policy)

    def cases(self, selected: Collection[str]) -> Cases:
        return self._cases


class NewRun:
    """It asks nothing until its cases are wanted."""

    def __init__(self, configured: Config, config: Path | None) -> None:
        from nlsql.importers.gold import read_gold

        settings = run_settings(config, {})
        # A few questions must not take the place of the run that is to be released.
        self._settings = replace(settings, name=f"{settings.name[:90]}.pytest")
        self._policy = _policy(configured)
        labels, baseline = configured.paths("labels"), configured.path_or("baseline", None)
        self._release = Release([self._settings.snapshot], labels, baseline, None)
        for path in self._release.files[1:]:
            if not path.exists():  # The answers would be paid for, and never judged.
                raise InputError("missing_file", "no such file", file=path)
        suite = Path(settings.needed("gold"))
        self.file = configured.path or suite
        questions = read_gold(suite, settings.gold_fields).questions
        self.question_ids: Sequence[str] = [question.id for question in questions]
        self.requirements: Sequence[str] = required_by(self._policy)

    def cases(self, selected: Collection[str]) -> Cases:
        """With none selected, only requirements are, and those need every answer."""
        from nlsql.systems.run import Onlooker, run_with

        is_part = 0 < len(selected) < len(self.question_ids)
        # Whoever runs the tests again may have changed any part of the system.
        run_with(self._settings, Onlooker(), question_ids=selected if is_part else None, fresh=True)
        if not is_part:
            return Cases.of(self._release, self._policy)

        # A part can be held against the baseline by verdict, but not by outcome.
        policy = replace(self._policy, max_regressions=None, max_drop=None)
        baseline = None if policy.max_new_failures is None else self._release.baseline
        questions = Cases.of(self._release._replace(baseline=baseline), policy).questions
        why = f"it needs all {len(self.question_ids):,} questions, and some were deselected"
        return Cases(questions, [Case(name, "skipped", why) for name in self.requirements])
