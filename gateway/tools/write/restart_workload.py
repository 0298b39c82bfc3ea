from gateway.model.audit import now
from gateway.model.change import Change
from gateway.model.edits.patches import put
from gateway.model.kubernetes.objects import RESTARTED_AT
from gateway.model.kubernetes.resources import WORKLOADS
from gateway.operations.patch import setting
from gateway.tools.arguments import Name, Namespace, WorkloadKind
from gateway.tools.preview import Preview
from gateway.tools.registry import write_tool
from gateway.tools.rollouts import held_back, refuse_paused


@write_tool(about=WORKLOADS, name="name")
async def restart_workload(cluster: Preview, namespace: Namespace, kind: WorkloadKind, name: Name) -> list[Change]:
    """Replace a workload's pods one by one, as `kubectl rollout restart`."""
    target, workload = await cluster.located_workload(kind, namespace, name)
    refuse_paused(target, workload, "restart")
    # Finer than kubectl's seconds, or a second restart within one second would change nothing.
    stamp = now().isoformat(timespec="milliseconds").replace("+00:00", "Z")
    restart = put("spec", "template", "metadata", "annotations", RESTARTED_AT, value=stamp)
    return [setting(target, restart, cluster.cause("restart"), warnings=held_back(workload))]
