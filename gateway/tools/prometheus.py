"""What the Prometheus tools share: their arguments, and keeping a query to the caller's namespaces."""

import asyncio
from typing import Annotated

from pydantic import Field

from gateway.kube.prometheus import MAX_SECONDS
from gateway.kube.reader import Reader
from gateway.model.errors import Code, Failure
from gateway.model.formats.times import parse_duration
from gateway.model.kubernetes.objects import Obj
from gateway.model.kubernetes.resources import NAMESPACES
from gateway.tools.series import MAX_SERIES, shown

MAX_NAMESPACES = 100
NARROWED = "Only series whose `namespace` label is one of your namespaces were read."

Query = Annotated[str, Field(description="PromQL", min_length=1, max_length=10_000)]
Time = Annotated[str, Field(description="RFC 3339, Unix seconds, now or now-1h", max_length=100)]
Timeout = Annotated[str, Field(description="Such as 10s; at most 30s", max_length=100)]

_MAX_NARROWED = 100_000
_LISTING_SECONDS = 10


def seconds_for(timeout: str | None) -> float:
    return min(parse_duration(timeout, "timeout"), MAX_SECONDS) if timeout else MAX_SECONDS


async def evaluate(cluster: Reader, endpoint: str, query: str, times: dict[str, float], timeout: float) -> Obj:
    params = {name: f"{seconds:.3f}" for name, seconds in (times | {"timeout": timeout}).items()}
    # Prometheus 3 stops at `limit`. Older ones ignore it, and the limit on bytes stops the reading.
    params |= {"query": await confined(cluster, query), "limit": str(MAX_SERIES + 1)}
    answer = await cluster.prometheus.ask(endpoint, params, identity=cluster.identity, timeout=timeout)
    return shown(answer, [] if cluster.area.whole else [NARROWED])


async def confined(cluster: Reader, query: str) -> str:
    """The query as this caller may run it."""
    if cluster.area.whole:
        return query
    from gateway.model.formats.promql import narrow  # loads the parser, which most gateways never need

    narrowed = narrow(query, await _namespace_pattern(cluster))
    if narrowed.aggregates and cluster.scope.aggregates == "reject":
        raise Failure(
            Code.PROM_SCOPE_TOO_LARGE,
            "The policy refuses aggregates such as sum() from a caller that is limited to some namespaces. "
            "Query the series themselves.",
        )
    if len(narrowed.query) > _MAX_NARROWED:
        raise Failure(
            Code.PROM_SCOPE_TOO_LARGE,
            f"With your namespaces in each selector, the query passes {_MAX_NARROWED:,} characters. Split it up.",
        )
    return narrowed.query


async def _namespace_pattern(cluster: Reader) -> str:
    """Never one that matches "", which is every series that belongs to no namespace."""
    if "*" in cluster.area.namespaces:
        return ".+"
    names = set(cluster.area.names)
    if cluster.area.has_wildcards:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                found = await cluster.objects(NAMESPACES, None, metadata_only=True)
        except TimeoutError:
            raise Failure(Code.TIMEOUT, "The cluster did not list your namespaces in time. Try again.") from None
        names.update(obj["metadata"]["name"] for obj in found)
    if not names:
        raise Failure(Code.POLICY_DENIED, f"Your grants cover no namespace of {cluster.id!r}. Ask for a grant.")
    if len(names) > MAX_NAMESPACES:
        raise Failure(
            Code.PROM_SCOPE_TOO_LARGE,
            f"Your grants cover {len(names)} namespaces, and a query can be narrowed to at most {MAX_NAMESPACES}. "
            'Use a key with fewer, or with "*".',
        )
    return "|".join(sorted(names))
