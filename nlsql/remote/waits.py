"""How long a busy server asks its client to wait."""

import math
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks for, as a number or as a date."""
    text = headers.get("retry-after", "")
    try:
        seconds = float(text)
    except ValueError:
        if (then := _timestamp(text)) is None:
            return None
        # The server's own clock, if it shows it, since ours may differ.
        seconds = then - (_timestamp(headers.get("date", "")) or time.time())
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def _timestamp(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
