"""Decides which open pairs a model is asked about, and with what words. It sends nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nlsql import _core
from nlsql.errors import InputError, warn_guessed_encoding
from nlsql.files.disk import real_path, refuse_pipe, refuse_to_overwrite
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.sheet import Sheet, check_updatable
from nlsql.labels.tally import Pair, tally
from nlsql.pipeline.judge import prompt
from nlsql.pipeline.models.calls import Planned, key_of
from nlsql.pipeline.models.model import Model
from nlsql.snapshot.file import read_snapshot

LONGEST_CONTRACT = 20_000
LONGEST_CASE = 60_000
"""In characters. A longer case is not cut, since its fault could lie in what was cut off."""

# A model's label would not count on a pair that is open for one of these reasons.
_FOR_A_PERSON = ("unknown_reads", "disputed", "contradicted")


class Case(NamedTuple):
    pair: Pair
    call: Planned

    @property
    def request(self) -> str:
        """Equal for the same words to the same model about the same pair."""
        pair = self.pair
        return "p" + key_of(self.call.key, pair.question_id, pair.candidate_id, pair.seen)[:16]


class Plan(NamedTuple):
    judge: str
    """The model and its prompt's version, as `nlsql_judge` names them."""
    cases: Sequence[Case]
    left: Mapping[str, int]
    """How many open pairs are not asked about, by cause."""


def plan(
    responses: Sequence[Path],
    labels: Sequence[Path],
    judging: Judging,
    *,
    out: Path,
    model: Model,
    contract: Path | None,
) -> Plan:
    """For the pairs that the gate would leave open if it trusted `labels` and `out`."""
    refuse_to_overwrite(out, [*responses, *filter(None, [contract])])
    refuse_pipe(responses[0])
    asked, terms = _requests_in(out, judging), _read_contract(contract) if contract else None
    files = [path for path in labels if real_path(path) != real_path(out)]
    files += [out] if out.exists() else []
    pairs = unlabelled_pairs(responses, files, replace(judging, trust_judge=True))
    header = tally(responses[0], [], judging, listed=0).header
    spans_engines = header and header.engines
    dialects = (
        {q.id: q.dialect for q in read_snapshot(responses[0]).questions} if spans_engines else {}
    )
    cases, left = [], Counter[str]()
    for pair in pairs:
        dialect = dialects.get(pair.question_id)
        engine = header.engine_of(dialect) if header else None
        database = header and header.database_of(dialect, pair.db_id or "")
        tables = database.tables if database else ()
        words = prompt.messages(
            pair, tables, engine=engine, contract=terms, no_rows=judging.no_rows
        )
        case = Case(pair, Planned(model, words))
        if cause := "already asked" if case.request in asked else _obstacle(case, judging):
            left[cause] += 1
        else:
            cases.append(case)
    return Plan(_name(model, terms, judging), cases, left)


def _obstacle(case: Case, judging: Judging) -> str | None:
    pair = case.pair
    shows_data = not (judging.no_rows or pair.is_private)
    has_answer = (pair.sql or "").strip() or (shows_data and (pair.text or pair.result))
    if pair.reason in _FOR_A_PERSON:
        return "a model's label would not count"
    if not (has_answer and (pair.question or pair.gold_sql)):
        return "too little can be shown"
    return "too long" if len(case.call.messages[-1].content) > LONGEST_CASE else None


def _name(model: Model, contract: str | None, judging: Judging) -> str:
    """It holds what changes how often the model is right, so that an audit is not stretched."""
    parts = [
        f"prompt {prompt.VERSION}",
        contract and f"contract {key_of(contract)[:6]}",
        judging.no_rows and "no rows",
    ]
    return f"{model.id} ({', '.join(str(part) for part in parts if part)})"


def _requests_in(out: Path, judging: Judging) -> set[str]:
    """What was asked before. Refuses a file that is not a model's alone."""
    check_updatable(out)
    if not out.exists():
        return set()
    sheet = Sheet.read(out, judging)
    if "nlsql_judge" not in sheet.columns or not all(
        row.get("nlsql_judge", "").strip() for row in sheet.rows
    ):
        cause = "is a person's labels file, and a model's labels are kept apart; name another --out"
        raise InputError("output_exists", cause, file=out, option="out")
    return {row.get("nlsql_request", "") for row in sheet.rows}


def _read_contract(path: Path) -> str:
    text, encoding = _core.read_text(path)
    warn_guessed_encoding(path, encoding)
    if not (text := "\n".join(text.strip().splitlines())):
        raise InputError("missing_contract", "the contract is empty", file=path)
    if len(text) > LONGEST_CONTRACT:
        cause = f"has over {LONGEST_CONTRACT:,} characters; give the judge a shorter --contract"
        raise InputError("too_large", cause, file=path)
    return text
