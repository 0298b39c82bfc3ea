"""What kinds that run pods have in common."""

from typing import NamedTuple

from gateway.model.kubernetes.objects import Obj, dig

_TEMPLATES = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"), ("template",), ())


class Rollout(NamedTuple):
    done: bool
    stuck: bool
    """Waiting longer won't finish it."""
    message: str


def pod_spec(obj: Obj | None) -> Obj | None:
    """The spec of a Pod, or of the pod template of any kind."""
    for path in _TEMPLATES:
        spec = dig(obj, *path, "spec")
        if isinstance(spec, dict) and "containers" in spec:
            return spec
    return None


def containers(spec: Obj) -> list[Obj]:
    """Those of a pod spec, init containers last."""
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def images(spec: Obj) -> dict[str, str]:
    return {container["name"]: container.get("image", "") for container in containers(spec)}


def finished(pod: Obj) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def condition(obj: Obj, kind: str) -> Obj:
    """The status condition of that type, or {}."""
    return next((entry for entry in dig(obj, "status", "conditions") or () if entry.get("type") == kind), {})


def rollout(obj: Obj) -> Rollout:
    """What `kubectl rollout status` concludes of a Deployment, StatefulSet or DaemonSet."""
    spec, status = obj["spec"], obj.get("status") or {}
    if status.get("observedGeneration", 0) < obj["metadata"].get("generation", 1):
        return Rollout(False, False, "its controller has not yet seen the latest change")
    waiting = {"Deployment": _deployment, "StatefulSet": _stateful_set, "DaemonSet": _daemon_set}[obj["kind"]]
    message = waiting(spec, status)
    if condition(obj, "Progressing").get("reason") == "ProgressDeadlineExceeded":
        return Rollout(False, True, "it exceeded its progress deadline" + (f": {message}" if message else ""))
    if not message:
        return Rollout(True, False, "rolled out")
    if status.get("updatedReplicas", status.get("updatedNumberScheduled", 0)) < _wanted(spec, status):
        if spec.get("paused"):
            return Rollout(False, True, f"it is paused: {message}")
        if dig(spec, "updateStrategy", "type") == "OnDelete":
            return Rollout(False, True, f"its strategy is OnDelete, so pods are updated only once deleted: {message}")
    return Rollout(False, False, message)


def _wanted(spec: Obj, status: Obj) -> int:
    wanted: int = status["desiredNumberScheduled"] if "desiredNumberScheduled" in status else spec.get("replicas", 1)
    return wanted


def _deployment(spec: Obj, status: Obj) -> str:
    wanted, updated = _wanted(spec, status), status.get("updatedReplicas", 0)
    if updated < wanted:
        return f"{updated} of {wanted} replicas are updated"
    if (old := status.get("replicas", 0) - updated) > 0:
        return f"{old} old replicas are still to be replaced"
    if (available := status.get("availableReplicas", 0)) < updated:
        return f"{available} of {updated} updated replicas are available"
    return ""


def _stateful_set(spec: Obj, status: Obj) -> str:
    wanted, updated = _wanted(spec, status), status.get("updatedReplicas", 0)
    if (ready := status.get("readyReplicas", 0)) < wanted:
        return f"{ready} of {wanted} replicas are ready"
    due = wanted - (dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0)
    return f"{updated} of {due} replicas are updated" if updated < due else ""


def _daemon_set(spec: Obj, status: Obj) -> str:
    wanted = _wanted(spec, status)
    if (updated := status.get("updatedNumberScheduled", 0)) < wanted:
        return f"{updated} of {wanted} pods are updated"
    if (available := status.get("numberAvailable", 0)) < wanted:
        return f"{available} of {wanted} updated pods are available"
    return ""
