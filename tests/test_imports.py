"""Imports point one way. They are read from the source, so a lazy one counts too."""

import ast
from importlib.util import resolve_name

import pytest

from support import ROOT

# A part imports only itself and the lines above its own. docs/architecture.md has this order.
LAYERS = [
    ("nlsql._compare",),
    ("nlsql.errors", "nlsql.wording"),
    ("nlsql.console", "nlsql.formats"),
    ("nlsql.demo", "nlsql.engines", "nlsql.labels"),
    ("nlsql.scoring",),
    ("nlsql.freezing",),
    ("nlsql.analysis", "nlsql.datasets"),
    ("nlsql.pipeline",),
    ("nlsql.pipeline.runs",),
    ("nlsql.report",),
    ("nlsql",),
    ("nlsql.cli", "gate"),
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}

# What reads or holds a gold. The pipeline may reach none of it but the modules in `BLIND`.
WITH_GOLD = {
    *(
        "nlsql.importers.gold",
        "nlsql.importers.predictions",
        "nlsql.importers.spider2",
        "nlsql.demo",
    ),
    *("nlsql.analysis", "nlsql.datasets", "nlsql.freezing", "nlsql.labels", "nlsql.scoring"),
}
BLIND = {"nlsql.sql.guard", "nlsql.sql.parse", "nlsql.scoring.voting"}

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(encoding="utf-8")
    for package in ("nlsql", "gate")
    for path in sorted((ROOT / package).rglob("*.py"))
}


def imported_by(module, source):
    """The project's modules that `source` imports. A package is named without `__init__`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for name in (f"{home}.{alias.name}" for alias in node.names):
                if name in ("nlsql._compare", "nlsql.__version__"):
                    yield "nlsql._compare"
                else:
                    yield name if name in SOURCES or f"{name}.__init__" in SOURCES else home


def imports_of(sources):
    return {
        module.removesuffix(".__init__"): {
            name for name in imported_by(module, source) if name.split(".")[0] in ("nlsql", "gate")
        }
        for module, source in sources.items()
    }


IMPORTS = imports_of(SOURCES)


def part_of(module):
    if module == "nlsql.__main__":
        return "nlsql.cli"
    return "gate" if module.split(".")[0] == "gate" else ".".join(module.split(".")[:2])


def against_the_layers(imports):
    return {
        (module, name)
        for module, names in imports.items()
        for name in names
        if part_of(name) != part_of(module) and DEPTH[part_of(name)] >= DEPTH[part_of(module)]
    }


def gold_within_the_pipelines_reach(imports):
    reached, waiting = set(), {module for module in imports if part_of(module) == "nlsql.pipeline"}
    while waiting:
        reached |= waiting
        waiting = {name for module in waiting for name in imports.get(module, ())} - reached
    return {module for module in reached - BLIND if {module, part_of(module)} & WITH_GOLD}


def with_lazy_import(module, statement):
    return IMPORTS | imports_of({module: f"{SOURCES[module]}\ndef lazily():\n    {statement}\n"})


def test_every_part_has_a_layer():
    assert {part_of(module) for module in IMPORTS} | {"nlsql._compare"} == set(DEPTH)
    assert set(IMPORTS) >= WITH_GOLD | BLIND


def test_imports_follow_the_layers():
    assert against_the_layers(IMPORTS) == set()


def test_the_pipeline_cannot_reach_the_gold():
    assert gold_within_the_pipelines_reach(IMPORTS) == set()


@pytest.mark.parametrize(
    ("module", "statement", "name"),
    [
        ("nlsql.cli.demo", "import gate", "gate"),
        ("nlsql.report.write", "from gate.policy import Policy", "gate.policy"),
        ("gate.view", "from nlsql.cli import score", "nlsql.cli.score"),
        ("nlsql.__init__", "from . import cli", "nlsql.cli"),
        ("nlsql.importers.gold", "from ..engines.url import x", "nlsql.engines.url"),
        ("nlsql.importers.gold", "from nlsql import console", "nlsql.console"),
        ("nlsql.scoring.score", "from nlsql import freeze", "nlsql"),
    ],
)
def test_an_import_against_the_layers_is_found(module, statement, name):
    found = against_the_layers(with_lazy_import(module, statement))
    assert (module.removesuffix(".__init__"), name) in found


@pytest.mark.parametrize("module", ["nlsql.pipeline.steps.solver", "nlsql.sql.guard"])
def test_a_way_to_the_gold_is_found_even_through_another_module(module):
    imports = with_lazy_import(module, "from nlsql.importers.gold import read_gold")
    assert "nlsql.importers.gold" in gold_within_the_pipelines_reach(imports)
