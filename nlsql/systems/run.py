"""Asks a user's system a suite's questions, and freezes its replies."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, chdir, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.configuration.run import RunSettings, missing, run_settings
from nlsql.engines.billing import Budget
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Limits
from nlsql.engines.registry import entry_for
from nlsql.engines.sweep import Progress
from nlsql.engines.url import ServerUrl, is_url, path_of, shown
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import check_writable, locked, refuse_to_overwrite
from nlsql.freezing.cost import Estimate
from nlsql.freezing.estimate import estimate_runs
from nlsql.freezing.execute import FreezeOptions
from nlsql.freezing.routing import each_db, freeze_across
from nlsql.freezing.unanswered import unanswered
from nlsql.importers.gold import read_gold
from nlsql.remote.credentials import secrets_in_environment
from nlsql.snapshot.notes import to_json
from nlsql.systems.agenda import Agenda
from nlsql.systems.asking import Asking, answered
from nlsql.systems.calls import DownError, System
from nlsql.systems.journal import Journal, Reply, Start
from nlsql.systems.reply import ReplyShape
from nlsql.systems.request import Prompt, RequestShape
from nlsql.systems.secrets import Secrets, expanded
from nlsql.systems.suite import add_answers, checked_run, prompts_of, public_words
from nlsql.wording import count


@dataclass(frozen=True, kw_only=True)
class Onlooker:
    """How a command shows a run's progress. By default nothing is shown."""

    step: Callable[[str], AbstractContextManager[Progress | None]] = lambda label: nullcontext()
    tell: Callable[[str], None] = lambda message: None
    before_importing: Callable[[Callable[[str], str]], None] = lambda hide: None
    """The user's function is about to run in this process. `hide` takes secrets out of text."""


def run(
    *,
    config: StrPath | None = None,
    question_ids: Collection[str] | None = None,
    fresh: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Path:
    """Does what `nlsql run` does, and returns the snapshot's path.

    The keywords are the configuration's keys, with `_` for `-`, and win over it. `system_python`
    may be the function itself. With `question_ids`, only those and their earlier turns are asked,
    and the rest are missing. A system that is down raises `InputError`.
    """
    chosen = run_settings(None if config is None else Path(config), settings)
    onlooker = Onlooker(step=lambda label: nullcontext(progress))
    return run_with(chosen, onlooker, question_ids=question_ids, fresh=fresh)


def run_with(
    settings: RunSettings,
    onlooker: Onlooker,
    *,
    question_ids: Collection[str] | None = None,
    fresh: bool = False,
) -> Path:
    target, suite = settings.snapshot, Path(settings.needed("gold"))
    journal = Journal(target)
    refuse_to_overwrite(target, [suite, *map(path_of, settings.dbs)])
    check_writable(target.parent)
    with locked(target, wait=False), _setting_aside(target, journal, onlooker):
        system, dbs, options = _system(settings), _dbs(settings), _freeze_options(settings)
        requests = RequestShape(settings.request_fields, settings.request_constants)
        gold = read_gold(suite, settings.gold_fields)
        # Asking may take hours, so no connection to the database is kept open meanwhile.
        frozen, databases = checked_run(gold, question_ids, dbs, options)
        prompts = prompts_of(frozen, gold, with_dialect=len(dbs) > 1)
        secrets = Secrets(
            [*system.secrets, *requests.secrets, *_passwords(dbs), *secrets_in_environment()],
            partial(public_words, frozen, databases),
        )
        replies = ReplyShape(settings.reply_fields, secrets.message)
        if settings.system_python:
            onlooker.before_importing(secrets.hide)
        with _started(system, secrets):
            fingerprint = _fingerprint(settings, dbs, prompts, system, requests)
            start, kept = _resumed(
                journal, Start(fingerprint, options.clock.as_of), fresh, onlooker
            )
            earlier = {(own.question_id, own.repeat): answered(own, replies) for own in kept}
            agenda = Agenda(prompts, settings.repeat, earlier, journal.add)
            asking = Asking(
                system=system,
                agenda=agenda,
                request=partial(requests.request, as_of=start.as_of),
                shape=replies,
                secrets=secrets,
                timeout=settings.system_timeout,
                concurrency=settings.concurrency,
                retries=settings.retries,
            )
            with journal.writing(start, kept), onlooker.step("Asking") as progress:
                asking.run(progress)
        frozen.name = settings.name
        add_answers(frozen, agenda.answers, settings.repeat)
        clock = replace(options.clock, moment=Clock.parse(start.as_of).moment)
        with onlooker.step("Running queries") as progress:
            freeze_across([frozen], [target], dbs, replace(options, clock=clock, progress=progress))
    return target


def estimate_golds(settings: RunSettings) -> Estimate:
    """The system is not asked, so nothing is known of its answers."""
    gold = read_gold(Path(settings.needed("gold")), settings.gold_fields)
    return estimate_runs(
        [unanswered(gold, None)], _dbs(settings), _freeze_options(settings), golds_only=True
    )


@contextmanager
def _setting_aside(target: Path, journal: Journal, onlooker: Onlooker) -> Iterator[None]:
    """Until this run has its snapshot, none has that name: the gate would take it for this run."""
    aside = target.with_name(f"{target.name}.previous")
    if target.exists() and not target.is_file():
        raise InputError("unwritable_file", "cannot be written: it is not a file", file=target)
    if has_earlier := target.exists():
        journal.discard()  # Its run has ended.
        target.replace(aside)
    try:
        yield
    except BaseException:
        if has_earlier:
            onlooker.tell(
                f"The earlier snapshot is now {aside}, so that it is not gated as this run."
            )
        if saved := len(journal.read()[1]):
            onlooker.tell(f"Saved {count(saved, 'reply')}. Give the same command to resume.")
        else:
            journal.discard()
        raise
    journal.discard()
    aside.unlink(missing_ok=True)


@contextmanager
def _started(system: System, secrets: Secrets) -> Iterator[None]:
    try:
        with chdir(Path.cwd()), closing(system):  # A function may change the working directory.
            system.start()
            yield
    except DownError as error:
        cause = f"{system.name} {secrets.message(str(error))}"
        raise InputError("system_down", cause) from None


def _resumed(
    journal: Journal, new: Start, fresh: bool, onlooker: Onlooker
) -> tuple[Start, list[Reply]]:
    start, replies = journal.read()
    if fresh or start is None or not replies:
        return new, []
    saved = f"the {count(len(replies), 'reply')} of an interrupted run"
    if start.fingerprint != new.fingerprint:
        onlooker.tell(f"Discarding {saved}, since the suite, the system or a setting has changed.")
        return new, []
    onlooker.tell(f"Resuming with {saved}. To ask again, pass --fresh.")
    return start, replies


def _fingerprint(
    settings: RunSettings,
    dbs: Sequence[StrPath],
    prompts: Sequence[Prompt],
    system: System,
    requests: RequestShape,
) -> str:
    """A gold or a rule is not in it, since no reply depends on one."""
    names = ("repeat", "system_version", "system_timeout", "max_reply", "reply_fields")
    own = [getattr(settings, name) for name in (*names, "as_of", "timezone", "data_version")]
    places = [db if is_url(db) else Path(db).resolve().as_posix() for db in map(shown, dbs)]
    parts = [
        _core.VERSION,
        own,
        *places,
        system.identity(),
        requests.identity(),
        list(map(tuple, prompts)),
    ]
    return hashlib.sha256(to_json(parts)).hexdigest()


def _system(settings: RunSettings) -> System:
    folder, max_bytes = Path(settings.system_folder).resolve(), settings.max_reply << 20
    if settings.system_url:
        from nlsql.systems.url import Url

        return Url(settings.system_url, settings.headers, settings.system_timeout, max_bytes)
    if settings.system_command:
        from nlsql.systems.command import Command

        return Command(settings.system_command, folder, max_bytes)
    if settings.system_python:
        from nlsql.systems.function import Function

        return Function(settings.system_python, folder, max_bytes)
    raise missing("--system-command, --system-python or --system-url", "system-command")


def _dbs(settings: RunSettings) -> list[StrPath]:
    return each_db([expanded(db, "db") for db in settings.dbs])


def _freeze_options(settings: RunSettings) -> FreezeOptions:
    limits: dict[str, Any] = {
        "timeout": settings.timeout,
        "max_rows": settings.max_rows,
        "max_memory": settings.max_memory and settings.max_memory << 20,
        "keep_rows": 0 if settings.no_rows else settings.keep_rows,
        "max_bytes_billed": settings.max_bytes_billed,
    }
    return FreezeOptions(
        db=None,
        data_version=settings.data_version,
        rule=settings.rule,
        skip_missing_db=settings.skip_missing_db,
        extract=True,
        block="first" if settings.block == "first" else "last",
        limits=Limits(**{name: limit for name, limit in limits.items() if limit is not None}),
        budget=Budget(settings.max_run_bytes),
        jobs=settings.jobs,
        cache=not settings.no_cache,
        system_version=settings.system_version,
        clock=Clock.parse(settings.as_of, settings.timezone),
        accept=settings.accept,
    )


def _passwords(dbs: Sequence[StrPath]) -> list[str]:
    """The system may well use the same database."""
    servers = (ServerUrl.parse(db) for db in dbs if entry_for(db).is_server)
    return [secret for url in servers for secret in url.secrets]
