import time
from typing import Annotated

from pydantic import Field

from gateway.kube.prometheus import MAX_SECONDS
from gateway.kube.reader import Reader
from gateway.model.errors import Code, Failure, invalid
from gateway.model.formats.times import parse_duration, parse_time
from gateway.tools.prometheus import Query, Time, evaluate
from gateway.tools.registry import Result, read_tool

Step = Annotated[str, Field(description="Such as 30s or 5m", max_length=100)]

_MAX_STEPS = 11_000
"""Prometheus's own limit."""


@read_tool(about=None, name=None)
async def prometheus_query_range(cluster: Reader, query: Query, start: Time, end: Time, step: Step) -> Result:
    """Evaluate PromQL over a time range. At most 100,000 points; long series are summarised and thinned."""
    now = time.time()
    first, last, seconds = parse_time(start, "start", now), parse_time(end, "end", now), parse_duration(step, "step")
    if last < first:
        raise invalid("`end` is before `start`. For the last hour, give start now-1h and end now.")
    if (last - first) / seconds > _MAX_STEPS:
        shortest = (last - first) // _MAX_STEPS + 1
        message = f"The range passes the limit of {_MAX_STEPS:,} steps. Take a step of {shortest:.0f}s or more."
        raise Failure(Code.PROM_TOO_LARGE, message)
    return await evaluate(cluster, "query_range", query, {"start": first, "end": last, "step": seconds}, MAX_SECONDS)
