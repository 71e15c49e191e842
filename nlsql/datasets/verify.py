"""Checks that downloaded data is as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlsql.console.document import Block, Heading, Lines
from nlsql.datasets.catalogue import DATASETS
from nlsql.errors import InputError, StrPath
from nlsql.files.checksums import SUMS, damage, digests_in
from nlsql.wording import count


@dataclass(frozen=True)
class DataCheck:
    folder: Path
    files: int
    problems: Sequence[str]

    @property
    def verified(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        return {"verified": self.verified, "files": self.files, "problems": list(self.problems)}

    def blocks(self) -> Iterator[Block]:
        if self.problems:
            yield Heading(f"FAILED: {self.folder} is not as it was downloaded")
            yield Lines(self.problems, is_list=True)
        else:
            yield Lines([f"Verified: {count(self.files, 'file')} in {self.folder}."])


def verify_data(directory: StrPath) -> DataCheck:
    """Lists each file that is changed, missing or added, in one data set's folder or in several."""
    root = Path(directory)
    if (root / SUMS).is_file():
        folders = {"": root}
    else:
        folders = {f"{name}/": root / name for name in DATASETS if (root / name).is_dir()}
    if not folders:
        cause = f"has no {SUMS}, and no folder that nlsql data download wrote"
        raise InputError("missing_file", cause, file=root)
    files = 0
    problems: list[str] = []
    for prefix, folder in folders.items():
        if (folder / SUMS).is_file():
            digests = data_digests(folder)
            files += len(digests)
            problems += (prefix + problem for problem in damage(folder, digests))
        else:
            problems.append(f"{prefix}{SUMS} is missing")
    return DataCheck(root, files, problems)


def data_digests(folder: Path) -> dict[str, str]:
    """Leaves out what SQLite puts beside a database in WAL mode when it only reads it."""

    def is_trace(name: str) -> bool:
        path = folder / name
        if not name.endswith((".sqlite-shm", ".sqlite-wal")) or not path.is_file():
            return False
        return name.endswith("-shm") or not path.stat().st_size

    return {name: digest for name, digest in digests_in(folder).items() if not is_trace(name)}
