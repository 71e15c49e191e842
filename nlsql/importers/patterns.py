"""A suite's patterns, which tell a refusal from a question back when a reply is only prose."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from nlsql.snapshot.model import Kind


@dataclass(frozen=True)
class Patterns:
    by_kind: Mapping[Kind, re.Pattern[str]] = field(default_factory=dict)

    def kind_of(self, text: str) -> Kind | None:
        """`None` unless exactly one pattern is found in the text."""
        fitting = [kind for kind, pattern in self.by_kind.items() if pattern.search(text)]
        return fitting[0] if len(fitting) == 1 else None
