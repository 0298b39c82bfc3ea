from typing import Annotated

from pydantic import Field

from gateway.model.change import Change
from gateway.model.errors import Code, Failure
from gateway.model.objects import CHANGE_CAUSE, LAST_APPLIED, Obj, dig
from gateway.model.patches import pointer, put
from gateway.tools.arguments import Count, Name, Namespace, WorkloadKind
from gateway.tools.preview import Preview
from gateway.tools.registry import write_tool
from gateway.tools.revisions import Revision, revisions
from gateway.tools.rollouts import held_back, refuse_paused


@write_tool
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
    history = await revisions(cluster, workload)
    wanted = (
        [each for each in history if each.number == revision_to_rollback] if revision_to_rollback else history[-2:-1]
    )
    if not wanted:
        numbers = ", ".join(str(each.number) for each in history) or "none"
        missing = f"revision {revision_to_rollback}" if revision_to_rollback else "previous revision"
        raise Failure(Code.NOT_FOUND, f"{target} has no {missing}. Its revisions: {numbers}.")
    (revision,) = wanted
    if revision.current:
        return [Change.put(target, warnings=[f"It is at revision {revision.number} already, so nothing changes."])]
    warnings = held_back(workload)
    if _images(revision.template) == _images(workload["spec"]["template"]):
        warnings.append(
            f"The images stay as they are: revision {revision.number} differs in something else, such as a restart. "
            "To go further back, pass `revisionToRollback`."
        )
    operations = [put("spec", "template", value=revision.template)]
    if kind == "Deployment":
        operations += _annotations(workload, revision)
    return [
        Change.put(target, *operations, cluster.cause(f"rollback to revision {revision.number}"), warnings=warnings)
    ]


def _images(template: Obj) -> list[str]:
    lists = (dig(template, "spec", field) or () for field in ("initContainers", "containers"))
    return [container.get("image") for containers in lists for container in containers]


def _annotations(deployment: Obj, revision: Revision) -> list[Obj]:
    """A Deployment's own annotations are part of its revision, but for the controller's and kubectl's."""
    now, then = (
        {
            key: value
            for key, value in (dig(obj, "metadata", "annotations") or {}).items()
            if key not in (LAST_APPLIED, CHANGE_CAUSE) and not key.startswith("deployment.kubernetes.io/")
        }
        for obj in (deployment, revision.source)
    )
    removals = [{"op": "remove", "path": pointer("metadata", "annotations", key)} for key in now if key not in then]
    return removals + [
        put("metadata", "annotations", key, value=then[key]) for key in then if then[key] != now.get(key)
    ]
