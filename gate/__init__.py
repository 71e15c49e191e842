"""The release gate: checks every returned answer against labels.

It is read-only, and needs no database, model or network.

This package ships with a pytest plugin, but holds no tests: PYTEST_DONT_REWRITE.
"""

from gate.bundle import Verification, verify_bundle, write_bundle
from gate.decision import Report, check
from gate.policy import Policy
from gate.requirements import Requirement

__all__ = [
    "Policy",
    "Report",
    "Requirement",
    "Verification",
    "check",
    "verify_bundle",
    "write_bundle",
]
