"""Writes the report."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nlsql.errors import InputError, InputWarning, StrPath
from nlsql.files.disk import as_paths, real_path, refuse_to_overwrite, replacing
from nlsql.labels.judging import Readiness
from nlsql.report.page import render_page
from nlsql.report.study import study
from nlsql.scoring.score import run_names


@dataclass(frozen=True)
class WrittenReport:
    file: Path
    size: int
    """In bytes."""
    runs: Sequence[str]
    """Their names, in the report's order."""
    no_rows: bool

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"file": str(self.file), "runs": list(self.runs)}


def write_report(
    snapshots: StrPath | Iterable[StrPath],
    *,
    out: StrPath,
    labels: StrPath | Iterable[StrPath] = (),
    rule: str | None = None,
    policy: Readiness | None = None,
    no_rows: bool = False,
) -> WrittenReport:
    """Writes one HTML file that needs no server and no network. It opens on the last run.

    `policy` is a `gate.Policy`, for verdicts other than the usual ones. `no_rows` leaves out every
    value of a database, and every reply's prose.
    """
    paths = list({real_path(path): path for path in as_paths(snapshots)}.values())
    if not paths:
        raise InputError("missing_option", "name at least one snapshot", option="snapshots")
    file, label_files, policy = Path(out), as_paths(labels), policy or Readiness()
    no_rows = no_rows or policy.no_rows
    refuse_to_overwrite(file, [*paths, *label_files])
    named = dict(zip(run_names(paths), paths, strict=True))
    with _each_warning_once():
        found = study(
            named, label_files, replace(policy, rule=rule or policy.rule), no_rows=no_rows
        )
    page = render_page(found).encode()
    with replacing(file) as output:
        output.write(page)
    return WrittenReport(file, len(page), [run.name for run in found.runs], no_rows)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """The labels are read for every run, and two runs are paired for several figures."""
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        yield
    for warning in {str(own.message): own.message for own in caught or ()}.values():
        warnings.warn(warning, stacklevel=4)
