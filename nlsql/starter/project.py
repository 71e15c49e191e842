"""Writes a suite, a configuration, a labels file and a workflow that work together."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nlsql.configuration.run import SYSTEMS, RunSettings
from nlsql.configuration.tables import tables_in
from nlsql.engines.registry import ENGINES, entry_for
from nlsql.errors import InputError
from nlsql.labels.sheet import LABEL_COLUMNS
from nlsql.remote.credentials import names_a_secret
from nlsql.starter.secrets import refuse_secrets
from nlsql.systems.secrets import variables_in

if TYPE_CHECKING:
    from jinja2 import Environment

_NO_DATABASE = "${DATABASE_URL}"
_EXAMPLES = ("python agent.py", "agent:answer", "https://agent.example.com/ask")


class Project(NamedTuple):
    files: Mapping[Path, str]
    """The text of each, by its path from the working directory."""
    workflow: Path
    variables: list[str]
    """Those of the environment that the configuration names."""
    has_system: bool


def plan(settings: RunSettings) -> Project:
    """For the working directory. Of `settings`, it takes the database, the system and headers."""
    refuse_secrets(settings)
    system = {key: value for key in SYSTEMS if (value := getattr(settings, key))}
    [db] = settings.dbs if settings.db else [_NO_DATABASE]
    workflow, folder = _workflow_place()
    variables = _variables(db, settings)
    templates = _renderer(
        db=db,
        system=system,
        systems=dict(zip(SYSTEMS, _EXAMPLES, strict=True)),
        headers=settings.headers,
        variables=variables,
        extras=_extras(db),
        name=workflow.stem,
        folder=folder.as_posix() if folder.parts else None,
        runs=(folder / "runs").as_posix(),
    )
    schema = files("nlsql.importers").joinpath("suite.schema.json").read_text(encoding="utf-8")
    texts = {
        Path("nlsql.toml"): templates.get_template("nlsql.toml.jinja").render(),
        Path("suite.yaml"): templates.get_template("suite.yaml.jinja").render(),
        Path("suite.schema.json"): schema,
        Path("labels.csv"): ",".join(LABEL_COLUMNS) + "\n",
        workflow: templates.get_template("workflow.yml.jinja").render(),
    }
    return Project(texts, workflow, variables, has_system=bool(system))


def write(project: Project) -> None:
    """Writes all the files or none, and changes no file that exists."""
    if taken := [path for path in project.files if os.path.lexists(path)]:
        others = f", as {'does' if len(taken) == 2 else 'do'} " if taken[1:] else ""
        cause = f"already exists{others}{', '.join(map(str, taken[1:]))}; nothing was written"
        raise InputError("output_exists", cause, file=taken[0])
    for table in chain.from_iterable(tables_in(Path())):
        if table.file:
            cause = f"already has [tool.{table.name}]; nothing was written"
            raise InputError("output_exists", cause, file=table.path)

    with ExitStack() as undo:
        for path, text in project.files.items():
            try:
                for folder in _absent_folders(path):
                    folder.mkdir()
                    undo.callback(_remove_folder, folder)
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(text.encode())
            except OSError as error:
                raise InputError.unwritable(path, error) from error
        undo.pop_all()


def _absent_folders(path: Path) -> Iterator[Path]:
    return (folder for folder in reversed(path.parents) if not folder.exists())


def _remove_folder(folder: Path) -> None:
    with suppress(OSError):  # Someone else has put a file there.
        folder.rmdir()


def _workflow_place() -> tuple[Path, Path]:
    """GitHub reads workflows only at a repository's root. Also gives the way from there to here."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    folder = here.relative_to(root)
    name = "-".join(["nlsql", *folder.parts])
    return Path(*[".."] * len(folder.parts), ".github", "workflows", f"{name}.yml"), folder


def _variables(db: str, settings: RunSettings) -> list[str]:
    """A command may also name some that CI has anyway, such as HOME."""
    texts = [db, settings.system_url or "", *settings.headers.values()]
    of_command = filter(names_a_secret, variables_in(settings.system_command or ""))
    return sorted({*chain.from_iterable(map(variables_in, texts)), *of_command})


def _extras(db: str) -> str:
    """A variable may name any engine."""
    engines = ENGINES if db.startswith("$") else [entry_for(db)]
    extras = ",".join(sorted({engine.extra for engine in engines if engine.extra}))
    return extras and f"[{extras}]"


def _renderer(**values: object) -> "Environment":
    """Its marks are not Jinja's usual ones, since a workflow is full of those."""
    import jinja2  # Listing the commands must be quick.

    renderer = jinja2.Environment(
        loader=jinja2.PackageLoader("nlsql.starter"),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    renderer.filters["quoted"] = _quoted
    renderer.globals.update(values)
    return renderer


def _quoted(text: str) -> str:
    """A string of JSON, which is one of TOML and of YAML too once DEL is spelled out."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
