"""What nodes and pods use now, from metrics.k8s.io."""

from dataclasses import replace
from decimal import Decimal
from http import HTTPStatus
from typing import NamedTuple, Self

from gateway.kube.errors import ClusterRefused
from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj
from gateway.model.kubernetes.quantity import EXACT, quantity
from gateway.model.kubernetes.resources import NODES, PODS
from gateway.model.target import Resource
from gateway.tools.listing import gather

_GROUP = "metrics.k8s.io"
_METRICS = {
    NODES: Resource(_GROUP, "v1beta1", "nodes", "NodeMetrics", False),
    PODS: Resource(_GROUP, "v1beta1", "pods", "PodMetrics", True),
}
_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE)


class Usage(NamedTuple):
    namespace: str
    name: str
    parts: dict[str, Obj]
    """The quantities of each container, or of the node."""

    @classmethod
    def of(cls, obj: Obj) -> Self:
        parts = {part.get("name", ""): part.get("usage") or {} for part in obj.get("containers", [obj]) or ()}
        return cls(obj["metadata"].get("namespace", ""), obj["metadata"]["name"], parts)


def totals(*parts: Obj) -> tuple[float, float]:
    """Cores and MiB, rounded only once they are summed."""
    cpu = memory = Decimal()
    for part in parts:
        cpu, memory = (
            EXACT.add(cpu, quantity(part.get("cpu", "0"))),
            EXACT.add(memory, quantity(part.get("memory", "0"))),
        )
    return float(cpu), float(memory) / 2**20


async def usage(
    cluster: Reader, of: Resource, namespace: str | None, name: str | None, selectors: Selectors
) -> tuple[list[Usage], list[ClusterRefused]]:
    metrics = _METRICS[of]
    target = cluster.target(of, namespace, name) if name and (namespace or not of.namespaced) else None
    only_named = name and selectors == Selectors()
    try:
        if target and only_named and (sample := await cluster.find(replace(target, resource=metrics))):
            return [Usage.of(sample)], []
        # Also after a miss, since only a list tells an absent object from an absent API.
        named = selectors.with_fields({"metadata.name": name})
        found, refusals = await gather(cluster, metrics, namespace, named, Usage.of)
        if found or not only_named:
            return found, refusals
    except ClusterRefused as refusal:
        if refusal.status not in _ABSENT:
            raise
        raise Failure(
            Code.METRICS_UNAVAILABLE,
            f"{_GROUP} is unavailable on {cluster.id!r}: metrics-server is not installed, or does not answer. "
            "If the cluster has Prometheus, use prometheus_query.",
        ) from None
    if target is None:
        raise Failure(Code.NOT_FOUND, f"No running pod is named {name!r}. Pass `namespace` to get the nearest names.")
    await cluster.get(target)
    raise Failure(Code.NOT_FOUND, f"{target} has no metrics: it is not running, or started less than a minute ago.")
