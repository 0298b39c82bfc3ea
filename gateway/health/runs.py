"""A Job, and a pod by itself."""

from dataclasses import replace

from gateway.health import causes
from gateway.health.pods import Pod
from gateway.health.surroundings import Surroundings
from gateway.health.verdict import Cause, Health, State
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.workloads import condition, images

_RETRIED = ("OOMKilled", "CrashLoopBackOff", "Crashed", "ProbeFailing")


def job(obj: Obj, around: Surroundings) -> Health:
    """A pod's failure is a retry, until the Job itself gives up."""
    if condition(obj, "Complete").get("status") == "True":
        return Health(State.WELL, "Complete")
    found = causes.of_pods(around.pods_of(obj) or (), around)
    found = [replace(each, final=False) if each.name in _RETRIED else each for each in found]
    for kind in ("Failed", "FailureTarget"):
        if (failed := condition(obj, kind)).get("status") == "True":
            verdict = Cause(failed.get("reason") or "Failed", failed.get("message") or "", final=True)
            return Health(State.FAILED, "Failed", [*found, verdict])
    if obj["spec"].get("suspend"):
        return Health(State.NOT_YET, "Suspended", found)
    active = dig(obj, "status", "active") or 0
    found = [*causes.of_creation(obj, around, lacks_pods=not active), *found]
    return Health.of(f"{active} pods are active", found, well=False)


def pod(obj: Obj, around: Surroundings) -> Health:
    own, phase = Pod.of(obj), dig(obj, "status", "phase") or "Pending"
    if own.completed:
        return Health(State.WELL, "Succeeded")
    outgoing = _outgoing(around.since.before, obj) if around.since else []
    if around.since and outgoing:
        expected = {(own.uid, each["name"]): each["restartCount"] + 1 for each in outgoing}
        around = replace(around, since=replace(around.since, exits={**around.since.exits, **expected}))
    found = causes.of_pods([own], around)
    if phase == "Failed":
        return Health(State.FAILED, phase, found)
    replaced = {each.get("containerID") for each in outgoing}.isdisjoint(
        each.get("containerID") for each in _running(obj)
    )
    serving = own.ready and replaced and own.node not in around.dead_nodes
    return Health.of(phase, found, well=serving)


def _outgoing(before: Obj | None, obj: Obj) -> list[Obj]:
    """The statuses of the containers whose image a change has replaced in place. Each has one restart to come."""
    old, new = images(dig(before, "spec") or {}), images(obj["spec"])
    return [each for each in _running(before) if old.get(each["name"]) != new.get(each["name"])]


def _running(obj: Obj | None) -> list[Obj]:
    groups = (dig(obj, "status", field) or () for field in ("containerStatuses", "initContainerStatuses"))
    return [each for group in groups for each in group if dig(each, "state", "running") is not None]
