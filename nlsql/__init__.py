"""Freeze, score and explain text-to-SQL runs.

The names in `__all__` are the public interface. Each is imported on first use, so that a command
pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nlsql._core import VERSION as __version__  # noqa: N811
from nlsql.errors import InputError, InputWarning

if TYPE_CHECKING:
    from nlsql.analysis.audit.archive import Audit, audit
    from nlsql.analysis.audit.moves import Moves, moved_verdicts
    from nlsql.analysis.ceiling.gains import Ceiling
    from nlsql.analysis.ceiling.measure import ceiling
    from nlsql.analysis.diagnosis import Diagnosis, diagnose
    from nlsql.analysis.gold.examine import check_gold
    from nlsql.analysis.gold.findings import GoldCheck
    from nlsql.analysis.metrics.summary import Metrics, metrics
    from nlsql.analysis.probe.findings import Probe
    from nlsql.analysis.probe.probe import probe
    from nlsql.datasets.download import download_data
    from nlsql.datasets.sample import sample_gold
    from nlsql.datasets.stackexchange import load_stackexchange
    from nlsql.datasets.verify import verify_data
    from nlsql.engines.copy.database import copy_database
    from nlsql.engines.execution import Limits
    from nlsql.freezing.freeze import freeze
    from nlsql.freezing.merge import Merged, merge
    from nlsql.freezing.shards_merge import merge_shards
    from nlsql.labels.sheet import merge_labels
    from nlsql.pipeline.models.calls import Calling
    from nlsql.pipeline.models.model import Model, read_models
    from nlsql.pipeline.runs.ablate import ablate
    from nlsql.pipeline.runs.ask import Asked, ask
    from nlsql.pipeline.runs.generate import generate
    from nlsql.pipeline.runs.ladder import Ablation, ladder
    from nlsql.report.write import write_report
    from nlsql.scoring.comparison import Comparison, compare
    from nlsql.scoring.results import ResultComparison, compare_results
    from nlsql.scoring.score import Score, score
    from nlsql.scoring.scorer import Reward, Scorer
    from nlsql.sql.diff import SqlDiff, diff_sql

_HOMES = {
    "Ablation": "pipeline.runs.ladder",
    "Asked": "pipeline.runs.ask",
    "Audit": "analysis.audit.archive",
    "Calling": "pipeline.models.calls",
    "Ceiling": "analysis.ceiling.gains",
    "Comparison": "scoring.comparison",
    "Diagnosis": "analysis.diagnosis",
    "GoldCheck": "analysis.gold.findings",
    "Limits": "engines.execution",
    "Merged": "freezing.merge",
    "Metrics": "analysis.metrics.summary",
    "Model": "pipeline.models.model",
    "Moves": "analysis.audit.moves",
    "Probe": "analysis.probe.findings",
    "ResultComparison": "scoring.results",
    "Reward": "scoring.scorer",
    "Score": "scoring.score",
    "Scorer": "scoring.scorer",
    "SqlDiff": "sql.diff",
    "ablate": "pipeline.runs.ablate",
    "ask": "pipeline.runs.ask",
    "audit": "analysis.audit.archive",
    "ceiling": "analysis.ceiling.measure",
    "check_gold": "analysis.gold.examine",
    "compare": "scoring.comparison",
    "compare_results": "scoring.results",
    "copy_database": "engines.copy.database",
    "diagnose": "analysis.diagnosis",
    "diff_sql": "sql.diff",
    "download_data": "datasets.download",
    "freeze": "freezing.freeze",
    "generate": "pipeline.runs.generate",
    "ladder": "pipeline.runs.ladder",
    "load_stackexchange": "datasets.stackexchange",
    "merge": "freezing.merge",
    "merge_labels": "labels.sheet",
    "merge_shards": "freezing.shards_merge",
    "metrics": "analysis.metrics.summary",
    "moved_verdicts": "analysis.audit.moves",
    "probe": "analysis.probe.probe",
    "read_models": "pipeline.models.model",
    "sample_gold": "datasets.sample",
    "score": "scoring.score",
    "verify_data": "datasets.verify",
    "write_report": "report.write",
}

__all__ = [
    "Ablation",
    "Asked",
    "Audit",
    "Calling",
    "Ceiling",
    "Comparison",
    "Diagnosis",
    "GoldCheck",
    "InputError",
    "InputWarning",
    "Limits",
    "Merged",
    "Metrics",
    "Model",
    "Moves",
    "Probe",
    "ResultComparison",
    "Reward",
    "Score",
    "Scorer",
    "SqlDiff",
    "__version__",
    "ablate",
    "ask",
    "audit",
    "ceiling",
    "check_gold",
    "compare",
    "compare_results",
    "copy_database",
    "diagnose",
    "diff_sql",
    "download_data",
    "freeze",
    "generate",
    "ladder",
    "load_stackexchange",
    "merge",
    "merge_labels",
    "merge_shards",
    "metrics",
    "moved_verdicts",
    "probe",
    "read_models",
    "sample_gold",
    "score",
    "verify_data",
    "write_report",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nlsql' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nlsql.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
