"""The data sets that can be downloaded."""

from pathlib import Path
from typing import NamedTuple

from nlsql.files.disk import sha256

_GIB = 1 << 30
_BIRD = "https://bird-bench.oss-cn-beijing.aliyuncs.com"
_BIRD_CREDIT = "BIRD (Li et al., 2023), https://bird-bench.github.io"


class Revision(NamedTuple):
    """Tells which revision a download is, where the owner has published several."""

    gold: str
    """The name of a file in the download."""
    sha256: str
    """Of that file, in the revision that `name` describes."""
    name: str
    successor: str

    def of(self, folder: Path) -> str:
        """It goes by the files, since the owner or a mirror may come to serve another."""
        found = set(map(sha256, folder.rglob(self.gold)))
        unknown = f"Unknown: its {self.gold} is not the one that this release knows."
        return f"{self.name if found == {self.sha256} else unknown} {self.successor}"


class Dataset(NamedTuple):
    url: str
    """The owner's address, of a zip archive or a SQLite database."""
    licence: str
    credit: str
    max_size: int
    """The most bytes to download, and the most to unpack. It leaves room for a revision."""
    revision: Revision | None = None

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


_MINI_DEV_2024 = Revision(
    "mini_dev_sqlite.json",
    "4ba5fa8de55856222f484d380d2ba872b380bf79d825de70478e2120cb0fc43b",
    "The archive of 2024, whose gold BIRD has superseded.",
    "The current gold is at https://huggingface.co/datasets/birdsql/bird_mini_dev",
)
DATASETS = {
    "bird-mini-dev": Dataset(
        f"{_BIRD}/minidev.zip", "CC BY-SA 4.0", _BIRD_CREDIT, 16 * _GIB, _MINI_DEV_2024
    ),
    "bird-train": Dataset(f"{_BIRD}/train.zip", "CC BY-SA 4.0", _BIRD_CREDIT, 80 * _GIB),
    "chinook": Dataset(
        "https://github.com/lerocha/chinook-database/releases/download/v1.4.5/Chinook_Sqlite.sqlite",
        "MIT",
        "Luis Rocha, https://github.com/lerocha/chinook-database",
        _GIB // 16,
    ),
}
