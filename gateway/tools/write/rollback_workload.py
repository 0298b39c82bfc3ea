from typing import Annotated

from pydantic import Field

from gateway.model.change import Change
from gateway.model.edits.patches import put
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, dig, uid_of
from gateway.model.kubernetes.resources import WORKLOADS
from gateway.model.kubernetes.workloads import containers
from gateway.operations.patch import setting
from gateway.tools.arguments import Count, Name, Namespace, WorkloadKind
from gateway.tools.preview import Preview
from gateway.tools.registry import write_tool
from gateway.tools.revisions import revisions
from gateway.tools.rollouts import held_back, refuse_paused, restored_annotations
from gateway.tools.stuck_pods import stuck_pod_removals


@write_tool(about=WORKLOADS, name="name")
async def rollback_workload(
    cluster: Preview,
    namespace: Namespace,
    kind: WorkloadKind,
    name: Name,
    revision_to_rollback: Annotated[Count, Field(description="From get_workload_history")] = 0,
) -> list[Change]:
    """Go back to an earlier revision, by default the previous one, as `kubectl rollout undo`."""
    target, workload = await cluster.located_workload(kind, namespace, name)
    refuse_paused(target, workload, "roll back")
    earlier = cluster.planned.last(target.key)
    live = await cluster.live(target) if earlier else workload
    history = await revisions(cluster, live) if live and uid_of(live) == uid_of(workload) else []
    # Once an earlier step has changed the template, the revision that runs now is the previous one.
    moved = earlier and _visible(cluster, earlier.change, workload) != _visible(cluster, earlier.change, live)
    if revision_to_rollback:
        wanted = [each for each in history if each.number == revision_to_rollback]
    else:
        wanted = [each for each in history if moved or not each.current]
    if not wanted:
        numbers = ", ".join(str(each.number) for each in history) or "none"
        missing = f"revision {revision_to_rollback}" if revision_to_rollback else "previous revision"
        raise Failure(Code.NOT_FOUND, f"{target} has no {missing}. Its revisions: {numbers}.")
    revision = wanted[-1]
    removals, warnings = await stuck_pod_removals(cluster, target, live or workload, revision.template)
    if revision.current and not earlier:
        unchanged = f"It is at revision {revision.number} already, so {'it stays' if removals else 'nothing changes'}."
        return [setting(target, warnings=[unchanged, *warnings]), *removals]
    warnings += held_back(workload)
    if _images(revision.template) == _images(workload["spec"]["template"]):
        warnings.append(
            f"The images stay as they are: revision {revision.number} differs in something else, such as a restart. "
            "To go further back, pass `revisionToRollback`."
        )
    operations = [put("spec", "template", value=revision.template)]
    if kind == "Deployment":
        operations += restored_annotations(workload, revision.source)
    operations.append(cluster.cause(f"rollback to revision {revision.number}"))
    return [setting(target, *operations, warnings=warnings), *removals]


def _images(template: Obj) -> list[str]:
    return [container.get("image", "") for container in containers(template.get("spec") or {})]


def _visible(cluster: Preview, earlier: Change, workload: Obj | None) -> object:
    return dig(cluster.masks.at(earlier.copies).hidden(workload, earlier.target.resource.type), "spec", "template")
