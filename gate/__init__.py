"""The release gate: checks every returned answer against labels.

It is read-only, and needs no database, model or network.

This package ships with a pytest plugin, but holds no tests: PYTEST_DONT_REWRITE.
"""

from typing import TYPE_CHECKING

from gate.decision import Report, check
from gate.policy import Policy
from gate.requirements import Requirement

if TYPE_CHECKING:
    from gate.bundle import Verification, verify_bundle, write_bundle
else:

    def __getattr__(name: str) -> object:
        """Bundles are imported on first use, since the gate must start quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'gate' has no attribute {name!r}")
        from gate import bundle

        return getattr(bundle, name)


__all__ = [
    "Policy",
    "Report",
    "Requirement",
    "Verification",
    "check",
    "verify_bundle",
    "write_bundle",
]


def __dir__() -> list[str]:
    return __all__
