"""What a run would be billed for, as text."""

from collections.abc import Iterator

from nlsql.console.document import Block, Heading, Lines, Table
from nlsql.freezing.cost import Estimate
from nlsql.wording import count, size

_SHOWN = 10


def estimate_blocks(estimate: Estimate) -> Iterator[Block]:
    over = [cost for cost in estimate.queries if cost.over_cap]
    running = count(len(estimate.queries) - len(over), "query")
    yield Heading(f"{running} would be billed for {size(estimate.bytes_billed)}. Nothing was run.")
    rows = [
        (cost.question_id, cost.run or "gold", size(cost.bytes_billed), "over" * cost.over_cap)
        for cost in estimate.queries[:_SHOWN]
    ]
    if rows:
        yield Table(["question", "SQL of", "billed", ""], rows, "<<><")
    cap = f"over the {size(estimate.max_bytes_billed)} of --max-bytes-billed"
    golds = sum(cost.run is None for cost in over)
    notes = [f"The run would be refused, for {count(golds, 'gold')} {cap}."] * bool(golds)
    if answers := len(over) - golds:
        notes.append(f"{count(answers, 'answer')} {cap} would fail without running.")
    if estimate.max_run_bytes is not None and estimate.bytes_billed > estimate.max_run_bytes:
        allowed = size(estimate.max_run_bytes)
        notes.append(f"The run would be refused, since --max-run-bytes allows {allowed}.")
    yield Lines(notes)
