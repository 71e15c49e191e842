"""The suite: every check, and the exceptions that an engine declares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from nlsql.conformance import conduct, values
from nlsql.conformance.subject import Subject
from nlsql.errors import InputError

_CHECKS = values.CHECKS | conduct.CHECKS


@dataclass(frozen=True, kw_only=True)
class Conformance(Subject):
    """An engine to check. It needs no test framework: call `check` with each name in `CHECKS`."""

    CHECKS: ClassVar[tuple[str, ...]] = tuple(_CHECKS)

    exceptions: Mapping[str, str] = field(default_factory=dict)
    """Each check that the engine cannot pass, with the reason."""

    def __post_init__(self) -> None:
        for name in self.spellings:
            _require_known(name, values.CHECKS)
        for name, reason in self.exceptions.items():
            _require_known(name, _CHECKS)
            if not reason.strip():
                raise InputError("invalid_option", f"the exception {name} has no reason")

    def check(self, name: str) -> None:
        """Raises `AssertionError` if the check fails, or if it is an exception and passes."""
        _require_known(name, _CHECKS)
        try:
            _CHECKS[name](self)
        except (AssertionError, InputError) as error:
            # A server that is down, for instance, shows nothing about an exception.
            is_shown = isinstance(error, AssertionError) or error.reason == "unsupported_engine"
            if not (is_shown and name in self.exceptions):
                raise AssertionError(f"{name}: {error}") from error
        else:
            if name in self.exceptions:
                raise AssertionError(f"{name} passes, so its exception no longer applies")


def _require_known(name: str, checks: Mapping[str, object]) -> None:
    if name not in checks:
        raise InputError("invalid_option", f"{name} is not one of {', '.join(checks)}")
