"""Makes of a run's shards the snapshot that one `freeze` would have written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from nlsql.engines.files import is_file_name
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, refuse_to_overwrite
from nlsql.freezing.failed_gold import refuse_failed_golds
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.header import Header, Missing, Shard
from nlsql.wording import count, some

_OWN_TO_EACH = ("nlsql_snapshot", "checksum", "shard", "questions", "databases", "missing")


class _Part(NamedTuple):
    path: Path
    header: Header
    shard: Shard

    def setting(self) -> dict[str, Any]:
        """All that is the same in every shard of a run, by name."""
        shared = {k: v for k, v in structs.asdict(self.header).items() if k not in _OWN_TO_EACH}
        shared["extract"] = shared["extract"], shared.pop("extractor")
        return {"number_of_shards": self.shard.count, **shared, **self.shard.options}

    def missing(self) -> list[Missing]:
        """Those of its own questions that it left out."""
        return [m for m in self.header.missing if m.question_id in self.shard.positions]

    def contents(self) -> dict[str | None, dict[str, str]]:
        """For each database that it looked for, the digest of that and of its test suite's."""
        found: dict[str | None, dict[str, str]] = {entry.db_id: {} for entry in self.missing()}
        databases = self.header.databases
        for name, database in databases.items():
            folder = name.partition("/")[0]
            found.setdefault(folder if folder in databases else name, {})[name] = database.sha256
        return found


def merge_shards(shards: StrPath | Sequence[StrPath], *, out: StrPath) -> list[Path]:
    """Writes `out/<run>.jsonl` for each run among the shards, and returns their paths.

    For one run, `out` may be a `.jsonl` file. A shard that is missing, doubled, or frozen in
    another way than the rest raises `InputError`, before anything is written.
    """
    paths = as_paths(shards)
    if not paths:
        raise InputError("missing_option", "a merge needs the shards of a run")
    runs: dict[str, list[_Part]] = {}
    for part in map(_read, paths):
        # Some file systems ignore letter case.
        runs.setdefault(part.shard.run.casefold(), []).append(part)
    wholes = [runs[name] for name in sorted(runs)]
    targets = _targets([parts[0].shard.run for parts in wholes], Path(out))
    for parts, target in zip(wholes, targets, strict=True):
        _check_setting(parts)
        _check_each_once(parts)
        _check_databases(parts)
        refuse_to_overwrite(target, paths)
        questions = (q for part in parts for q in read_snapshot(part.path).questions)
        refuse_failed_golds(parts[0].path, questions)
    for parts, target in zip(wholes, targets, strict=True):
        _write_whole(parts, target)
    return targets


def _read(path: Path) -> _Part:
    header = read_snapshot(path).header
    if header is None or header.shard is None:
        raise InputError("not_a_shard", "is not a shard from nlsql freeze --shard", file=path)
    if not is_file_name(f"{header.shard.run}.jsonl"):
        raise InputError("invalid_header", "its run's name cannot be a file's", file=path)
    return _Part(path, header, header.shard)


def _targets(runs: Sequence[str], out: Path) -> list[Path]:
    if ".jsonl" not in out.suffixes or out.is_dir():
        return [out / f"{run}.jsonl" for run in runs]
    if len(runs) > 1:
        cause = f"the shards are of {count(len(runs), 'run')} ({some(runs)}); give --out a folder"
        raise InputError("invalid_option", cause, option="out", runs=list(runs))
    return [out]


def _check_setting(parts: Sequence[_Part]) -> None:
    settings = [part.setting() for part in parts]
    usual = max(settings, key=settings.count)
    for part, setting in zip(parts, settings, strict=True):
        if keys := [key for key in usual | setting if setting.get(key) != usual.get(key)]:
            cause = (
                f"differs from {parts[settings.index(usual)].path} in its "
                f"{some([key.replace('_', ' ') for key in keys])}; freeze every shard from the "
                "same files, with the same options and versions"
            )
            raise InputError("foreign_shard", cause, file=part.path, differs=keys)


def _check_each_once(parts: Sequence[_Part]) -> None:
    whole = parts[0].shard
    given: dict[int, Path] = {}
    for path, _, shard in parts:
        if shard.index in given:
            cause = f"is shard {shard.index} of {shard.count}, and so is {given[shard.index]}"
            raise InputError("duplicate_shard", cause, file=path, shard=shard.index)
        given[shard.index] = path
    if absent := [index for index in range(1, whole.count + 1) if index not in given]:
        named = some([f"{index}/{whole.count}" for index in absent])
        cause = f"{whole.run} lacks {count(len(absent), 'shard')} ({named}); a merge needs them all"
        raise InputError("missing_shard", cause, run=whole.run, shards=absent)
    positions = sorted(at for part in parts for at in part.shard.positions.values())
    if positions != list(range(whole.questions)):
        cause = f"the shards of {whole.run} do not hold each question once; freeze them all again"
        raise InputError("foreign_shard", cause, run=whole.run)
    if not any(part.header.questions for part in parts):
        raise InputError("no_questions", f"no shard of {whole.run} has a question", run=whole.run)


def _check_databases(parts: Sequence[_Part]) -> None:
    seen: dict[str | None, tuple[Path, dict[str, str]]] = {}
    for part in parts:
        for name, content in part.contents().items():
            other, expected = seen.setdefault(name, (part.path, content))
            if content != expected:
                cause = (
                    f"differs from {other} in the database {name}, which "
                    f"{'has other content' if content and expected else 'only one of them found'}; "
                    "give every shard the same data"
                )
                details = {"differs": ["databases"], "database": name}
                raise InputError("foreign_shard", cause, file=part.path, **details)


def _write_whole(parts: Sequence[_Part], target: Path) -> None:
    positions = {name: at for part in parts for name, at in part.shard.positions.items()}
    databases = {name: db for part in parts for name, db in part.header.databases.items()}
    in_no_shard = [m for m in parts[0].header.missing if m.question_id not in positions]
    left_out = [entry for part in parts for entry in part.missing()]
    questions = [question for part in parts for question in read_snapshot(part.path).questions]
    header = structs.replace(
        parts[0].header,
        questions=len(questions),
        databases=dict(sorted(databases.items())),
        missing=(*in_no_shard, *sorted(left_out, key=lambda m: positions[m.question_id])),
        shard=None,
    )
    write_snapshot(target, header, sorted(questions, key=lambda question: positions[question.id]))
