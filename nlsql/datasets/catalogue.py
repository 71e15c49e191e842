"""The data sets that can be downloaded."""

from typing import NamedTuple

_GIB = 1 << 30
_BIRD = "https://bird-bench.oss-cn-beijing.aliyuncs.com"
_BIRD_CREDIT = "BIRD (Li et al., 2023), https://bird-bench.github.io"


class Dataset(NamedTuple):
    url: str
    """The owner's address, of a zip archive or a SQLite database."""
    licence: str
    credit: str
    max_size: int
    """The most bytes to download, and the most to unpack. It leaves room for a revision."""

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


DATASETS = {
    "bird-mini-dev": Dataset(f"{_BIRD}/minidev.zip", "CC BY-SA 4.0", _BIRD_CREDIT, 16 * _GIB),
    "bird-train": Dataset(f"{_BIRD}/train.zip", "CC BY-SA 4.0", _BIRD_CREDIT, 80 * _GIB),
    "chinook": Dataset(
        "https://github.com/lerocha/chinook-database/releases/download/v1.4.5/Chinook_Sqlite.sqlite",
        "MIT",
        "Luis Rocha, https://github.com/lerocha/chinook-database",
        _GIB // 16,
    ),
}
