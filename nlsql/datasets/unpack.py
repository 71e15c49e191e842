"""Unpacks a zip archive that nobody vouches for."""

import re
import stat
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from nlsql.errors import InputError
from nlsql.files.checksums import FILE_BROWSERS_OWN

_CHUNK = 1 << 20
_MAX_ENTRIES = 100_000
_IGNORED_NAMES = {"__MACOSX", "Icon\r", *FILE_BROWSERS_OWN}
_ENCRYPTED = 0x1


@dataclass
class Unpacker:
    """Writes plain files inside `folder`, up to `max_size` bytes in all, and nothing else."""

    folder: Path
    origin: str
    """What errors call the archive."""
    reserved: Collection[str]
    """Names that no entry may take."""
    max_size: int
    progress: Callable[[int, int], None]
    _entries = _size = _written = 0

    def unpack(self, archive: Path) -> None:
        """An archive inside this one, as BIRD packs its databases, gives way to its content.

        Any deeper one stays a file, so an archive that holds itself comes to an end.
        """
        for path in self._extract(archive, self.folder):
            if path.suffix.lower() == ".zip":
                self._extract(path, path.parent)
                path.unlink()

    def _extract(self, archive: Path, into: Path) -> list[Path]:
        try:
            with ZipFile(archive) as zipped:
                entries = [e for e in zipped.infolist() if _IGNORED_NAMES.isdisjoint(_parts(e))]
                self._admit(entries)
                return [self._write(zipped, e, into) for e in entries if not e.is_dir()]
        except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            cause = "is not a zip archive, or is damaged; try again, or name a mirror with --url"
            raise InputError("damaged_download", cause, file=self.origin) from error

    def _admit(self, entries: list[ZipInfo]) -> None:
        for entry in entries:
            if fault := _fault(entry):
                raise self._unsafe(entry, fault)
        self._entries += len(entries)
        if self._entries > _MAX_ENTRIES:
            cause = f"is not unpacked: it has more than {_MAX_ENTRIES:,} entries"
            raise InputError("unsafe_archive", cause, file=self.origin)
        # The declared sizes can be relied on: `zipfile` reads no further, and checks the CRC.
        self._size += sum(entry.file_size for entry in entries)
        if self._size > self.max_size:
            cause = f"unpacks to over {self.max_size:,} bytes; if that is right, raise --max-size"
            raise InputError("too_large", cause, file=self.origin, limit=self.max_size)

    def _write(self, zipped: ZipFile, entry: ZipInfo, into: Path) -> Path:
        path = into.joinpath(*_parts(entry))
        if path.relative_to(self.folder).parts[0].casefold() in map(str.casefold, self.reserved):
            raise self._unsafe(entry, "has a name that the download keeps for itself")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(entry) as packed, path.open("xb") as file:
                while chunk := packed.read(_CHUNK):
                    self._written += file.write(chunk)
                    self.progress(self._written, self._size)
        except (FileExistsError, NotADirectoryError):
            raise self._unsafe(entry, "would overwrite another") from None
        return path

    def _unsafe(self, entry: ZipInfo, fault: str) -> InputError:
        cause = f"is not unpacked: the entry {entry.filename!r} {fault}"
        return InputError("unsafe_archive", cause, file=self.origin, entry=entry.filename)


def _parts(entry: ZipInfo) -> tuple[str, ...]:
    return PurePosixPath(entry.filename).parts


def _fault(entry: ZipInfo) -> str | None:
    if any(part == ".." or PureWindowsPath(part).anchor for part in _parts(entry)):
        return "leads out of the folder"
    # A backslash separates folders on Windows, and a line break would forge a line of the sums.
    if re.search(r"[\\\x00-\x1f]", entry.filename) or not (_parts(entry) or entry.filename == "./"):
        return "has a name that is not a plain path"
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link or a device"
    # `zipfile` inflates the other methods with no bound on memory.
    if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        return "is encrypted, or compressed in an unusual way"
    return None
