from gateway.model.change import Change
from gateway.model.kubernetes.resources import PODS
from gateway.operations.evict import evicting
from gateway.tools.arguments import Name, Namespace
from gateway.tools.evictions import Force, GracePeriod
from gateway.tools.preview import Preview
from gateway.tools.registry import write_tool


@write_tool(about=PODS, name="pod_name")
async def evict_pod(
    cluster: Preview,
    namespace: Namespace,
    pod_name: Name,
    force: Force = False,
    grace_period_seconds: GracePeriod | None = None,
) -> list[Change]:
    """Evict one pod and wait until it is gone. Disruption budgets are respected, unless `force`."""
    target = cluster.target(PODS, namespace, pod_name)
    await cluster.get(target)
    return [evicting(target, force=force, grace_period_seconds=grace_period_seconds)]
