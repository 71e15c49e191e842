"""Fills the templates, and packs the styles, the scripts and the data into the one file."""

import gzip
import hashlib
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nlsql import _core, wording
from nlsql.console.escape import printable
from nlsql.files.disk import sha256
from nlsql.labels.tally import VERDICTS
from nlsql.report import figures
from nlsql.report.runs import ReportedRun
from nlsql.report.study import Decided, Study
from nlsql.scoring.explain import glossary
from nlsql.scoring.score import OUTCOMES

_STYLES = ("base", "overview", "questions", "answer", "review", "print")
_SCRIPTS = (
    *("dom", "state", "sql", "result", "answer", "filters", "questions", "grid"),
    *("labels", "review", "main"),
)


def render_page(study: Study, decided: Decided | None = None) -> str:
    """The same inputs give the same bytes."""
    style, script = _joined("styles", _STYLES, "css"), _joined("scripts", _SCRIPTS, "js")
    # No request is possible, no other script or style runs, and no text can become markup.
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = study.payload.to_json({run.name: _relations(study, run) for run in study.runs})
    return (
        _environment()
        .get_template("page.html")
        .render(
            study=study,
            decided=decided,
            label_files=[("labels", path.name, sha256(path)) for path in study.labels],
            content_policy=policy,
            style=Markup(style),
            script=Markup(script),
            data=b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode(),
        )
    )


def _relations(study: Study, run: ReportedRun) -> dict[str, object]:
    lifts = (own.get(run.name) for own in (study.steps, study.from_first))
    group = next(at for at, own in enumerate(study.groups) if any(r is run for r in own.runs))
    changes: dict[str, Sequence[str]] = {}
    for base, change in filter(None, lifts):
        changes |= {f"fixed:{base.name}": change.fixed, f"broken:{base.name}": change.broken}
    for name, (base, moved, _) in study.trend.items():
        if name == run.name:
            ways = {"failing": moved.new_failures, "passing": moved.fixed, "added": moved.added}
            changes |= {f"{way}:{base.name}": names for way, names in ways.items()}
        if base is run:
            changes[f"removed:{name}"] = moved.removed
    return {
        "name": printable(run.name),
        "group": group,
        "changes": [[printable(key), list(map(printable, ids))] for key, ids in changes.items()],
    }


def _joined(folder: str, names: tuple[str, ...], suffix: str) -> str:
    parts = (files(__package__).joinpath(folder, f"{name}.{suffix}") for name in names)
    return "\n".join(part.read_text(encoding="utf-8") for part in parts)


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _link(view: str, run: ReportedRun, **filters: str) -> str:
    state = {"run": run.name, **filters}
    return f"#{view}?{urlencode({key: printable(value) for key, value in state.items()})}"


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        optimized=False,  # A template is rendered once.
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": wording.percent,
        "points": wording.points,
        "p_value": wording.p_value,
        "counted": wording.count,
        "printable": printable,
        "share": "{:.2%}".format,
    }
    environment.globals |= {
        "OUTCOMES": OUTCOMES,
        "VERDICTS": VERDICTS,
        "figures": figures,
        "glossary": glossary(),
        "link": _link,
        "upper_bounds": wording.upper_bounds,
        "version": _core.VERSION,
    }
    return environment
