"""The border between a suite and a system: prompts go out, and answers come back."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from nlsql.engines.session import Session
from nlsql.errors import InputError, StrPath, warn
from nlsql.freezing.cost import require_affordable
from nlsql.freezing.execute import FreezeOptions, find_databases, focus_on
from nlsql.freezing.failed_gold import try_golds
from nlsql.freezing.reads import check_lists
from nlsql.freezing.routing import gather, open_routes
from nlsql.freezing.run import Run
from nlsql.freezing.unanswered import evidence_of, own_notes, text_to_ask, unanswered
from nlsql.importers.gold import Gold
from nlsql.remote.credentials import REDACTED
from nlsql.snapshot.header import Database
from nlsql.snapshot.model import Answer, Question
from nlsql.snapshot.notes import read_note, to_json
from nlsql.systems.agenda import Answered, Key
from nlsql.systems.request import Prompt
from nlsql.wording import count, some


def checked_run(
    gold: Gold, question_ids: Collection[str] | None, dbs: Sequence[StrPath], options: FreezeOptions
) -> tuple[Run, list[Database]]:
    """The questions to ask and their databases, once it is sure that answers could be frozen.

    Those that `question_ids` leaves out are missing, so that the gate cannot release a part.
    """
    run = unanswered(gold, None if question_ids is None else _with_earlier(gold, question_ids))
    asked = {question.id for question in run.questions}
    for question in gold.questions:
        if question.id not in asked:
            run.leave_out(question, "no_prediction")
    with open_routes([run], dbs, options) as routes:
        for route in routes:
            _check(route.runs[0], route.session, route.options)
        gather([run], routes)
    return run, [own for route in routes for own in route.session.databases.values()]


def _check(run: Run, session: Session, options: FreezeOptions) -> None:
    focus_on([run], session.engine)
    find_databases(run, session.engine, options.db, skip_missing=options.skip_missing_db)
    session.describe(question.db_id or "" for question in run.questions)
    check_lists(run, session)
    require_affordable([run], session, golds_only=True)
    try_golds(run, session, least=2)


def _with_earlier(gold: Gold, question_ids: Collection[str]) -> set[str]:
    after = {question.id: question.after for question in gold.questions}
    wanted: set[str] = set()
    for last in question_ids:
        name: str | None = last
        while name is not None and name not in wanted:
            wanted.add(name)
            name = after.get(name)
    return wanted


def prompts_of(run: Run, gold: Gold, *, with_dialect: bool) -> list[Prompt]:
    """A database goes by the suite's name for it, if it has one."""
    db_ids = {question.id: question.db_id for question in gold.questions}
    asked = {question.id for question in run.questions}
    for question in run.questions:
        if question.after is not None and question.after not in asked:
            cause = f"question {question.id} follows up {question.after}, which is not in the run"
            raise InputError("unknown_question", cause, file=run.path, question_id=question.id)
    return [
        Prompt(
            q.id,
            text_to_ask(q, run.path),
            db_ids[q.id] or q.db_id,
            evidence_of(q) or None,
            q.after,
            q.dialect if with_dialect else None,
        )
        for q in run.questions
    ]


def public_words(run: Run, databases: Iterable[Database]) -> str:
    """Text that the snapshot will hold, whatever the system replies."""
    golds = (gold.sql or "" for question in run.questions for gold in question.golds)
    tables = (repr(database.tables) for database in databases)
    return "\n".join([*(question.text or "" for question in run.questions), *golds, *tables])


def add_answers(run: Run, answers: Mapping[Key, Answered], repeats: int) -> None:
    run.questions = [
        _with_answers(question, [answers[question.id, n] for n in range(repeats)])
        for question in run.questions
    ]
    failed = {name: own.accident for (name, _), own in answers.items() if own.accident}
    if failed:
        name, failure = next(iter(failed.items()))
        warn(f"the system failed on {_listed(failed)}. On {name}: {failure.message}")
    changed = {name for (name, _), own in answers.items() if REDACTED in (own.answer.sql or "")}
    if changed:
        warn(f"a secret was hidden in the reply to {_listed(changed)}, which may change its SQL")


def _listed(question_ids: Collection[str]) -> str:
    return f"{count(len(question_ids), 'question')} ({some(sorted(question_ids))})"


def _with_answers(question: Question, replies: Sequence[Answered]) -> Question:
    """Metrics are read from a question's notes. Those are its first reply's."""
    candidates = tuple(map(_with_latency, replies))
    metrics = dict(candidates[0].notes)
    first_pass = Answer(sql=read_note(metrics, "first_pass")) if "first_pass" in metrics else None
    metrics.pop("first_pass", None)
    is_repeated = len(candidates) > 1
    return replace(
        question,
        candidates=candidates if is_repeated else (replace(candidates[0], notes={}),),
        is_repeated=is_repeated,
        first_pass=first_pass,
        gold_informed=False,
        notes=own_notes(question) | metrics,
    )


def _with_latency(answered: Answered) -> Answer:
    """A system's own figure wins, since ours includes starting a command."""
    reply, answer = answered
    if reply.latency_ms is None or "latency_ms" in answer.notes or "latency" in answer.notes:
        return answer
    return replace(answer, notes={"latency_ms": to_json(reply.latency_ms), **answer.notes})
