"""Downloads public data sets, each into a folder, and checks later that they are as they were."""

import json
import re
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from nlsql.console.document import Block, Heading, Lines, Table
from nlsql.datasets.catalogue import DATASETS, Dataset
from nlsql.datasets.transfer import Transfer, public_url
from nlsql.datasets.unpack import Unpacker
from nlsql.errors import InputError, StrPath
from nlsql.files.checksums import SUMS, damage, digests_in, write_sums
from nlsql.files.disk import already_exists, new_folder, sha256, write_text
from nlsql.wording import count, some

_SOURCE = "SOURCE.json"

# Another try would only meet the same bytes. After any other failure they are worth keeping.
_NOT_WORTH_RESUMING = {"damaged_download", "digest_mismatch", "unsafe_archive"}

StepProgress = Callable[[str, int, int], None]
"""Takes what is being done, and the bytes done and due."""


@dataclass(frozen=True)
class Download:
    name: str
    folder: Path
    url: str
    sha256: str
    """Of the file as it was served."""
    licence: str
    credit: str
    downloaded: bool
    """False if it was already there, and intact."""
    revision: str | None = None
    """Which one it is, in words, if the owner has published several."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder)}

    def blocks(self) -> Iterator[Block]:
        state = "downloaded to" if self.downloaded else "is already in"
        yield Heading(f"{self.name} {state} {self.folder}")
        facts = {"From": self.url, "SHA-256": self.sha256}
        yield Table(["", ""], [*facts.items(), ("Licence", self.licence), ("Credit", self.credit)])
        if self.revision:
            yield Lines([f"Revision: {self.revision}"])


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


def download_data(
    names: str | Sequence[str],
    *,
    out: StrPath,
    url: str | None = None,
    sha256: str | None = None,
    max_size: int | None = None,
    progress: StepProgress | None = None,
) -> list[Download]:
    """Puts each data set in `out/<name>`, whole or not at all, with its `SHA256SUMS`.

    An interrupted download resumes. One that is already there is verified, and never overwritten.
    `url` is a mirror: the file itself, or with a final `/` a folder of the owners' file names.
    `sha256` is the digest that the served file must have.
    """
    names = list(dict.fromkeys([names] if isinstance(names, str) else names))
    _check_call(names, url, sha256)
    expected = sha256 and sha256.lower()
    downloads = []
    for name in names:
        dataset, folder = DATASETS[name], Path(out, name)
        is_new = not (folder / SUMS).is_file()
        if is_new:
            if url:
                dataset = dataset._replace(
                    url=url + dataset.file_name if url.endswith("/") else url
                )
            dataset = dataset._replace(max_size=max_size or dataset.max_size)
            _download(dataset, folder, expected, progress or (lambda *_: None))
        elif problems := verify_data(folder).problems:
            cause = f"is not as it was downloaded ({some(problems)}); move it away and try again"
            raise InputError("output_exists", cause, file=folder)
        downloads.append(_recorded(folder, is_new))
        _check_digest(downloads[-1].sha256, expected, folder)
    return downloads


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
            digests = _data_digests(folder)
            files += len(digests)
            problems += (prefix + problem for problem in damage(folder, digests))
        else:
            problems.append(f"{prefix}{SUMS} is missing")
    return DataCheck(root, files, problems)


def _data_digests(folder: Path) -> dict[str, str]:
    """Leaves out what SQLite puts beside a database in WAL mode when it only reads it."""

    def is_trace(name: str) -> bool:
        path = folder / name
        if not name.endswith((".sqlite-shm", ".sqlite-wal")) or not path.is_file():
            return False
        return name.endswith("-shm") or not path.stat().st_size

    return {name: digest for name, digest in digests_in(folder).items() if not is_trace(name)}


def _check_call(names: Sequence[str], url: str | None, digest: str | None) -> None:
    def refuse(option: str, cause: str) -> InputError:
        return InputError("invalid_option", cause, option=option)

    if unknown := [name for name in names if name not in DATASETS]:
        raise refuse("name", f"{unknown[0]} is not a data set; these are: {', '.join(DATASETS)}")
    if url is not None and public_url(url) and len(names) > 1 and not url.endswith("/"):
        raise refuse("url", "for several data sets, --url must be a folder, and end in /")
    if digest is not None and (len(names) > 1 or not re.fullmatch(r"[0-9a-fA-F]{64}", digest)):
        raise refuse("sha256", "--sha256 takes 64 hexadecimal digits, and one data set")


def _download(dataset: Dataset, folder: Path, expected: str | None, progress: StepProgress) -> None:
    name, origin = folder.name, public_url(dataset.url)
    part = folder.with_name(f".{name}.part")
    transfer = Transfer(
        dataset.url, part, dataset.max_size, partial(progress, f"Downloading {name}")
    )
    # Entered first, so that a folder in the way is noticed before the download and not after.
    with new_folder(folder) as staged:
        try:
            transfer.complete()
            digest = sha256(part)
            _check_digest(digest, expected, origin)
            if DATASETS[name].file_name.endswith(".zip"):
                unpacking = partial(progress, f"Unpacking {name}")
                Unpacker(staged, origin, (SUMS, _SOURCE), dataset.max_size, unpacking).unpack(part)
            else:
                _check_database(part, origin)
                shutil.copyfile(part, staged / f"{name}.sqlite")
        except InputError as error:
            if error.reason in _NOT_WORTH_RESUMING:
                transfer.discard()
            raise
        source = {"url": origin, "sha256": digest}
        source |= {"licence": dataset.licence, "credit": dataset.credit}
        write_text(staged / _SOURCE, json.dumps(source, indent=2) + "\n")
        write_sums(staged, _data_digests(staged))
    transfer.discard()


def _check_digest(found: str, expected: str | None, origin: StrPath) -> None:
    if expected and found != expected:
        cause = f"has the SHA-256 {found}, which is not the one given with --sha256"
        raise InputError("digest_mismatch", cause, file=origin, expected=expected, found=found)


def _check_database(path: Path, origin: str) -> None:
    """A proxy's sign-in page also comes with status 200."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as db:
            is_sound = db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        is_sound = False
    if not is_sound or not path.stat().st_size:
        cause = "is not a SQLite database, or is damaged; try again, or name a mirror with --url"
        raise InputError("damaged_download", cause, file=origin)


def _recorded(folder: Path, is_new: bool) -> Download:
    try:
        source = json.loads((folder / _SOURCE).read_bytes())
        revision = DATASETS[folder.name].revision
        said = revision.of(folder) if revision else None
        return Download(folder.name, folder, downloaded=is_new, revision=said, **source)
    except (OSError, ValueError, TypeError) as error:
        raise already_exists(folder) from error
