"""Asks the model about each case, and saves its labels as they come."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue

from nlsql.console.escape import one_line
from nlsql.files.disk import check_writable
from nlsql.labels.judging import Judging
from nlsql.labels.sheet import LABEL_COLUMNS, Row, Sheet, column_name, label_row, updating
from nlsql.pipeline.judge.plan import Case, Plan
from nlsql.pipeline.judge.prompt import Opinion, opinion_in
from nlsql.pipeline.models.client import Client, Reply
from nlsql.pipeline.workers import in_parallel

ENDINGS = ("allowed", "rejected", "cannot_tell", "unusable")

# Saving rewrites the file. A crash loses nothing between saves, since the replies are cached.
_SAVE_SECONDS = 5
_LONGEST_REASON = 1_000


def ask(
    plan: Plan,
    client: Client,
    out: Path,
    judging: Judging,
    progress: Callable[[int, int], None] | None = None,
) -> Counter[str]:
    """How many cases came to each of `ENDINGS`. What was answered is saved even after a fault.

    `out` is made even if there is nothing to ask, since the gate will be told to read it.
    """
    unsaved: SimpleQueue[Row] = SimpleQueue()
    saved_at = time.monotonic()

    def judge(case: Case) -> str:
        reply = client.complete(case.call.model, case.call.messages, step="judge")
        ending, opinion = _understood(reply)
        # A prompt that did not fit cost nothing, and may fit once the server has a larger window.
        if reply.input_tokens or reply.output_tokens:
            unsaved.put(_row(case, opinion, plan.judge))
        return ending

    def save() -> None:
        rows = [unsaved.get() for _ in range(unsaved.qsize())]
        if rows or not out.exists():
            _add(rows, out, judging)

    def report(done: int) -> None:
        nonlocal saved_at
        if time.monotonic() - saved_at > _SAVE_SECONDS:
            save()
            saved_at = time.monotonic()
        if progress:
            progress(done, len(plan.cases))

    check_writable(out.parent)
    try:
        return Counter(in_parallel(judge, plan.cases, client.calling.concurrency, report))
    finally:
        save()


def _understood(reply: Reply) -> tuple[str, Opinion]:
    opinion = None if reply.error else opinion_in(reply.text)
    if opinion is None:
        fault = reply.error or "it is not the JSON object that was asked for"
        return "unusable", Opinion("", "", f"The reply is unusable: {fault}")
    if not opinion.verdict:
        return "cannot_tell", opinion._replace(reason=f"Cannot tell: {opinion.reason}")
    return opinion.verdict, opinion


def _row(case: Case, opinion: Opinion, judge: str) -> Row:
    """With no verdict it is no label, and only records that the model was asked."""
    label = label_row(
        case.pair._replace(text=None) if case.pair.is_private else case.pair,
        verdict=opinion.verdict,
        severity=opinion.severity,
        note=one_line(opinion.reason, _LONGEST_REASON),
        labelled_by=judge,
        labelled_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    return label | {"nlsql_judge": judge, "nlsql_request": case.request}


def _add(rows: list[Row], out: Path, judging: Judging) -> None:
    ours = [*LABEL_COLUMNS, "nlsql_judge", *(name for row in rows for name in row)]
    names = {name: column_name(name, judging) for name in ours}
    rows = sorted(rows, key=lambda row: (row["question_id"], row["sql"], row["candidate_id"]))
    renamed: list[Row] = [{names[name]: cell for name, cell in row.items()} for row in rows]
    with updating(out, judging) as sheet:
        sheet.extend(Sheet(list(names.values()), renamed))
