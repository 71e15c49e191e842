"""Writes a sample of a gold file, and the predictions that belong to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nlsql.console.document import Block, Lines, Table
from nlsql.datasets.strata import Stratum, draw_sample
from nlsql.errors import InputError, StrPath, warn
from nlsql.files.disk import as_paths, refuse_to_overwrite, stem, write_text
from nlsql.importers.gold import Gold, read_gold
from nlsql.importers.join import join
from nlsql.importers.predictions import read_predictions
from nlsql.importers.record import plain_line
from nlsql.names import Names
from nlsql.snapshot.model import Question
from nlsql.wording import count

_OTHER_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zst"}


@dataclass(frozen=True)
class WrittenSample:
    gold: Path
    predictions: Sequence[Path]
    seed: int
    question_ids: Sequence[str]
    strata: Sequence[Stratum]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "gold": str(self.gold),
            "predictions": list(map(str, self.predictions)),
            "strata": [stratum._asdict() for stratum in self.strata],
        }

    def blocks(self) -> Iterator[Block]:
        total = count(sum(stratum.questions for stratum in self.strata), "question")
        drawn = f"Wrote {len(self.question_ids):,} of {total} to {self.gold} (seed {self.seed})."
        yield Lines([drawn, *(f"Wrote their predictions to {path}." for path in self.predictions)])
        if names := list(self.strata[0].fields):
            rows = [[*s.fields.values(), s.questions, s.sampled] for s in self.strata]
            yield Table([*names, "questions", "sampled"], rows, "<" * len(names) + ">>")


def sample_gold(
    gold: StrPath,
    *,
    size: int,
    seed: int,
    out: StrPath,
    by: str | Sequence[str] | None = None,
    predictions: StrPath | Sequence[StrPath] = (),
    fields: Names | None = None,
    gold_fields: Names | None = None,
    allow_missing: bool = False,
) -> WrittenSample:
    """Writes a stratified sample to `out` as JSON Lines. The questions keep their ids.

    The same gold, size, seed and strata give the same sample everywhere. Each prediction file is
    joined with the whole gold, and its share is written beside `out`, as `<out's stem>.<its
    stem>.jsonl`. Every input is checked before anything is written.
    """
    out, sources = Path(out), as_paths(predictions)
    targets = _targets(out, Path(gold), sources)
    whole = read_gold(Path(gold), gold_fields)
    drawn = draw_sample(whole.questions, size, seed, by)
    questions = _with_earlier_turns(drawn.questions, whole)
    if whole.source.patterns.by_kind:
        warn(f"{out} cannot hold the patterns of {gold}, so a reply in prose will have no kind")
    ids = dict.fromkeys(question.id for question in questions)
    texts = {out: _lines(questions, Path(gold), with_candidates=False)}
    for source, target in zip(sources, targets, strict=True):
        answers = read_predictions(source, fields, is_for_suite=whole.expects_replies)
        joined = join(whole, answers, allow_missing=allow_missing)
        # With the gold's ids, the predictions join by id, whatever form their file had.
        entries = [
            replace(entry, id=question.id, db_id=question.db_id or entry.db_id)
            for question, entry in zip(whole.questions, joined, strict=True)
            if entry and question.id in ids
        ]
        texts[target] = _lines(entries, source, with_candidates=True)
    for path, text in texts.items():
        write_text(path, text)
    return WrittenSample(out, targets, seed, list(ids), drawn.strata)


def _with_earlier_turns(drawn: Sequence[Question], gold: Gold) -> list[Question]:
    """A follow-up cannot be asked without the turns before it."""
    before = {question.id: question.after for question in gold.questions}
    needed: set[str] = set()
    for question in drawn:
        name: str | None = question.id
        while name is not None and name not in needed:
            needed.add(name)
            name = before.get(name)
    questions = [question for question in gold.questions if question.id in needed]
    if added := len(questions) - len(drawn):
        warn(f"the sample also has {count(added, 'earlier turn')} of the follow-ups that it drew")
    return questions


def _targets(out: Path, gold: Path, sources: Sequence[Path]) -> list[Path]:
    if out.suffix.lower() in _OTHER_SUFFIXES or not out.name:
        cause = "a sample is plain JSON Lines, so give it a name that ends in .jsonl"
        raise InputError("invalid_option", cause, file=out, option="out")
    targets = [out.with_name(f"{stem(out)}.{stem(source)}.jsonl") for source in sources]
    # Some file systems ignore letter case.
    names = [target.name.casefold() for target in targets]
    for at, source in enumerate(sources):
        if (first := names.index(names[at])) < at:
            cause = f"would be sampled to the same file as {sources[first]}; rename one"
            raise InputError("duplicate_name", cause, file=source)
    for target in (out, *targets):
        refuse_to_overwrite(target, [gold, *sources])
    return targets


def _lines(questions: Sequence[Question], source: Path, *, with_candidates: bool) -> str:
    if not questions:
        cause = "has no prediction for any question of the sample"
        raise InputError("no_predictions", cause, file=source)
    if any(a.rows and not a.rows.is_whole for q in questions for a in (*q.golds, *q.predictions)):
        cause = "holds results that were executed elsewhere; sample the file it was frozen from"
        raise InputError("unknown_format", cause, file=source)
    return "".join(plain_line(question, with_candidates=with_candidates) for question in questions)
