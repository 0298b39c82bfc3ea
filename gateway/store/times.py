"""A time in the past, as people type it into the audit trail's filters."""

import re
from datetime import UTC, datetime, timedelta

from gateway.model.audit import now
from gateway.model.errors import invalid

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw]) ?")


def parse_time(text: str) -> datetime:
    """RFC 3339, a date, or how long ago. Without an offset it is UTC, as the trail is."""
    typed = text.strip()
    try:
        # Not in upper case, since 1M could be meant as a month.
        if re.fullmatch(f"(?:{_SPAN.pattern})+", typed):
            return now() - timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in _SPAN.findall(typed)))
        time = datetime.fromisoformat(typed.upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise invalid(
            f"{text[:80]!r} is not a time. Write 2026-03-01T09:30:00Z, a date such as 2026-03-01, "
            "or how long ago, such as 30m, 1h or 7d."
        ) from None
