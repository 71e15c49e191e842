"""Snowflake has no setting for its clock, so each reading of it in a query becomes a constant."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from nlsql.engines.pinning import ClockSyntax

_INSTANT = "CAST('{moment}+00:00' AS TIMESTAMP_LTZ{precision})"


def clock_syntax(moment: datetime | None, timezone: str) -> ClockSyntax:
    # With no moment, nothing is replaced.
    local = moment.astimezone(ZoneInfo(timezone)) if moment else datetime.now(UTC)
    time = f"CAST('{local.time().isoformat('milliseconds')}' AS TIME{{precision}})"
    return ClockSyntax(
        dialect="snowflake",
        takes_brackets=True,
        keywords={
            "current_date": f"CAST('{local.date()}' AS DATE)",
            "current_time": time,
            "localtime": time,
            "current_timestamp": _INSTANT,
            "localtimestamp": _INSTANT,
        },
        calls={
            "getdate": _INSTANT.replace("{precision}", ""),
            "systimestamp": _INSTANT.replace("{precision}", ""),
            "sysdate": "CAST('{moment}' AS TIMESTAMP_NTZ)",
        },
    )
