"""A time in the past, as people type it into the audit trail's filters."""

from datetime import UTC, datetime, timedelta

from gateway.model.audit import now
from gateway.model.errors import Failure, invalid
from gateway.model.formats.times import parse_duration


def parse_time(text: str) -> datetime:
    """RFC 3339, a date, or how long ago. Without an offset it is UTC, as the trail is."""
    typed = text.strip()
    try:
        if typed.endswith(tuple("smhdwy")):
            return now() - timedelta(seconds=parse_duration(typed.replace(" ", ""), "time"))
        time = datetime.fromisoformat(typed.upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (Failure, ValueError, OverflowError):
        raise invalid(
            f"{text[:80]!r} is not a time. Write 2026-03-01T09:30:00Z, a date such as 2026-03-01, "
            "or how long ago, such as 30m, 1h or 7d."
        ) from None
