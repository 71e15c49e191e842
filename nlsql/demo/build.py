"""Lays out the demo's inputs in a folder."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from nlsql.demo.forum import build_forum
from nlsql.errors import InputError
from nlsql.files.disk import replacing, temporary_beside

_SHOP = ("agent.py", "database.py", "labels.csv", "nlsql.toml", "suite.yaml")


@dataclass(frozen=True)
class Demo:
    gold: Path
    draft: Path
    revised: Path
    labels: Path
    glossary: Path
    database: Path
    runs: Path
    shop: Path
    """A team's project. Its own script builds its database."""


def build_demo(directory: Path) -> Demo:
    """Writes the demo's inputs. It never overwrites a file that someone has changed."""
    names = ("questions.jsonl", "draft.jsonl", "revised.jsonl", "labels.csv", "glossary.csv")
    everything = (*names, *(f"shop/{name}" for name in _SHOP))
    contents = {
        directory / own: files(__package__).joinpath(own).read_bytes() for own in everything
    }
    database = directory / "forum.sqlite"
    temporary = temporary_beside(database)
    try:
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                cause = "differs from the demo's own file; give the demo a new folder"
                raise InputError("output_exists", cause, file=path)
        for path, content in contents.items():
            with replacing(path) as file:
                file.write(content)
        if not database.exists():
            build_forum(temporary)
            temporary.replace(database)
    except OSError as error:
        raise InputError.unwritable(directory, error) from error
    finally:
        if directory.is_dir():
            temporary.unlink(missing_ok=True)
    gold, draft, revised, labels, glossary = (directory / name for name in names)
    return Demo(
        gold, draft, revised, labels, glossary, database, directory / "runs", directory / "shop"
    )
