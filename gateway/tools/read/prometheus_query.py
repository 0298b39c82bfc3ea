from time import time as now

from gateway.kube.reader import Reader
from gateway.model.formats.times import parse_time
from gateway.tools.prometheus import Query, Time, Timeout, evaluate, seconds_for
from gateway.tools.registry import Result, read_tool


@read_tool(about=None, name=None)
async def prometheus_query(
    cluster: Reader, query: Query, time: Time | None = None, timeout: Timeout | None = None
) -> Result:
    """Evaluate PromQL at one time, by default now. At most 10,000 series."""
    times = {"time": parse_time(time, "time", now())} if time else {}
    return await evaluate(cluster, "query", query, times, seconds_for(timeout))
