"""The audit trail's page, and its export."""

import asyncio
from collections.abc import AsyncIterator, Callable

from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from gateway.flow import records
from gateway.model.audit import Entry, Event, now
from gateway.model.decision import Level
from gateway.model.errors import invalid
from gateway.store import export
from gateway.store.audit import AuditFilter
from gateway.store.times import parse_time
from gateway.web.page_request import PageRequest, Site

_FORMATS = {
    "jsonl": ("application/x-ndjson", "", export.json_line),
    "csv": ("text/csv", export.csv_header(), export.csv_line),
}
_CHUNK = 1000


def routes(site: Site) -> list[Route]:
    return [site.page("/audit", _show), site.page("/audit/export", _export)]


def _wanted(page_request: PageRequest) -> AuditFilter:
    since, until = (parse_time(text) if (text := page_request.query(name)) else None for name in ("since", "until"))
    return AuditFilter(
        since=since,
        until=until,
        level=page_request.choice("level", Level),
        agent=page_request.query("agent"),
        plan_id=page_request.query("plan"),
        event=page_request.choice("event", Event),
    )


async def _show(page_request: PageRequest) -> Response:
    page = await records.audit_page(
        page_request.services, page_request.person, _wanted(page_request), page_request.query("cursor")
    )
    return await page_request.render("audit.html", page=page, levels=list(Level), events=list(Event))


async def _export(page_request: PageRequest) -> Response:
    name = page_request.query("format").lower() or "jsonl"
    if name not in _FORMATS:
        raise invalid(f"There is no format {name[:40]!r}. Choose one of {', '.join(_FORMATS)}.")
    media_type, header, line = _FORMATS[name]
    entries = await records.audit_stream(page_request.services, page_request.person, _wanted(page_request))
    disposition = f'attachment; filename="plangate-audit-{now():%Y%m%dT%H%M%SZ}.{name}"'
    return StreamingResponse(_chunks(entries, header, line), 200, {"Content-Disposition": disposition}, media_type)


async def _chunks(entries: AsyncIterator[Entry], header: str, line: Callable[[Entry], str]) -> AsyncIterator[str]:
    """A failure on the way breaks the connection, so that a part never passes for the whole."""
    yield header
    batch: list[Entry] = []
    async for entry in entries:
        batch.append(entry)
        if len(batch) == _CHUNK:
            yield await asyncio.to_thread("".join, map(line, batch))
            batch = []
    yield "".join(map(line, batch))
