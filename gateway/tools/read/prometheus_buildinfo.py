from gateway.kube.reader import Reader
from gateway.tools.prometheus import Timeout, seconds_for
from gateway.tools.registry import Result, read_tool


@read_tool(about=None, name=None)
async def prometheus_buildinfo(cluster: Reader, timeout: Timeout | None = None) -> Result:
    """Whether the cluster's Prometheus is up, and its version."""
    # One that isn't ready doesn't answer this, and the call fails with the cause.
    return {"healthy": True} | await cluster.prometheus.build_info(cluster.identity, seconds_for(timeout))
