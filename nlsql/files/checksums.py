"""A folder's `SHA256SUMS`, in the form that `sha256sum --check` reads."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from nlsql.errors import InputError
from nlsql.files.disk import sha256, write_text

SUMS = "SHA256SUMS"
# Finder and Explorer leave these in any folder that a user opens.
FILE_BROWSERS_OWN = frozenset({".DS_Store", "Thumbs.db"})


def digests_in(folder: Path) -> dict[str, str]:
    """Each file's digest by its relative path. A pipe or a broken link has an empty one."""
    paths = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    kept = (path for path in paths if path != folder / SUMS and path.name not in FILE_BROWSERS_OWN)
    return {p.relative_to(folder).as_posix(): sha256(p) if p.is_file() else "" for p in kept}


def write_sums(folder: Path, digests: Mapping[str, str]) -> None:
    write_text(folder / SUMS, _text(digests))


def damage(folder: Path, digests: Mapping[str, str]) -> list[str]:
    """Each way in which `digests` differ from those that the folder lists."""
    try:
        text = (folder / SUMS).read_bytes().decode(errors="replace")
    except OSError as error:
        raise InputError.unreadable(folder / SUMS, error) from error
    listed = {name: digest for digest, name in re.findall(r"(?m)^([0-9a-f]{64})  (.+)$", text)}
    if not listed or _text(listed) != text:
        return [f"{SUMS} is damaged"]
    faults = {name: "is missing" for name in listed if name not in digests}
    faults |= {name: "has changed" for name in digests if listed.get(name) != digests[name]}
    faults |= {name: f"is not listed in {SUMS}" for name in digests if name not in listed}
    return [f"{name} {fault}" for name, fault in sorted(faults.items())]


def _text(digests: Mapping[str, str]) -> str:
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests))
