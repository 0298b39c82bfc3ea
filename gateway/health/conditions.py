"""The kinds whose own status says all: claims, CRDs, autoscalers, and custom resources as kstatus reads them."""

from gateway.health.surroundings import Surroundings
from gateway.health.verdict import Cause, Health, State
from gateway.model.kubernetes.objects import Obj, dig, uid_of
from gateway.model.kubernetes.workloads import condition

READINESS = ("Ready", "Available", "Programmed", "Established", "Healthy", "Succeeded")
"""The conditions by which custom resources say that they are well. The first that one has decides."""
ANY_STATUS = "status"
"""In place of a condition, for a kind whose controller reports, but is not known to use any of those."""
FIRST_CONSUMER = "WaitForFirstConsumer"

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def claim(obj: Obj, around: Surroundings) -> Health:
    phase, events = dig(obj, "status", "phase") or "Pending", around.events.of(uid_of(obj))
    if phase == "Bound":
        return Health(State.WELL, "it is bound")
    if phase == "Lost":
        return Health(State.FAILED, "it is lost", [Cause("LostClaim", "its volume no longer exists", final=True)])
    if events and events[0].reason == FIRST_CONSUMER and not dig(obj, "metadata", "annotations", _SELECTED_NODE):
        return Health(State.WELL, "it gets its volume once a pod uses it", tentative=True)
    message = f"{obj['kind']} {obj['metadata']['name']} is {phase}: no volume is bound to it"
    details = {
        "storageClass": obj["spec"].get("storageClassName"),
        "size": dig(obj, "spec", "resources", "requests", "storage"),
        "event": events[0].message if events else None,
    }
    return Health(State.NOT_YET, "it is not bound", [Cause("UnboundClaim", message, details)])


def definition(obj: Obj, _: Surroundings) -> Health:
    if (names := condition(obj, "NamesAccepted")).get("status") == "False":
        return Health(State.FAILED, "its names are not accepted", [_cause("NameConflict", names, final=True)])
    established = condition(obj, "Established").get("status") == "True"
    return Health.of("it is established" if established else "it is not established", (), well=established)


def autoscaler(obj: Obj, _: Surroundings) -> Health:
    """No gate waits for this: its metrics go missing whenever all of its pods are new, and some clusters have none."""
    able, active = condition(obj, "AbleToScale"), condition(obj, "ScalingActive")
    if active.get("reason") == "ScalingDisabled" and able.get("status") != "False":
        return Health(State.WELL, "its target is scaled to zero")
    if refusal := next((each for each in (able, active) if each.get("status") == "False"), None):
        details = {"autoscaler": obj["metadata"]["name"]}
        return Health(State.NOT_YET, "it can't scale", [Cause("CannotAutoscale", _said(refusal), details)])
    if active.get("status") == "True":
        return Health(State.WELL, "it can scale")
    return Health(State.NOT_YET, "its controller has not yet reported")


def custom(obj: Obj, around: Surroundings) -> Health:
    """Unlike kstatus, it doesn't take silence for health where `around.awaits` says that a report is to come."""
    kind = around.awaits if around.awaits in READINESS else readiness_of(obj)
    ready, stalled, generation = condition(obj, kind), condition(obj, "Stalled"), obj["metadata"].get("generation", 1)
    holders = obj.get("status"), ready, stalled if stalled.get("status") == "True" else None
    observed = [int(each) for holder in holders if _is_number(each := dig(holder, "observedGeneration"))]
    if any(each < generation for each in observed):
        return Health(State.NOT_YET, "its controller has not yet seen the latest change")
    if stalled.get("status") == "True":
        return Health(State.FAILED, "it is stalled", [_cause("Stalled", stalled, final=True)])
    if ready and ready.get("status") != "True":
        return Health(State.NOT_YET, f"it is not {kind}", [_cause(f"Not{kind}", ready)])
    if (reconciling := condition(obj, "Reconciling")).get("status") == "True":
        return Health(State.NOT_YET, "it is being reconciled", [_cause("Reconciling", reconciling)])
    if ready:
        # Without an observed generation, the condition may be from before the last change.
        return Health(State.WELL, f"it is {kind}", tentative=not observed and generation > 1)
    if kind or (around.awaits and not obj.get("status")):
        return Health(State.NOT_YET, f"its controller has not yet reported{f' {kind}' * bool(kind)}")
    return Health(State.WELL, "it reports no problem", tentative=True)


def readiness_of(obj: Obj) -> str:
    return next((kind for kind in READINESS if condition(obj, kind)), "")


def _is_number(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and value.isdecimal() and len(value) < 10)


def _cause(name: str, found: Obj, *, final: bool = False) -> Cause:
    return Cause(name, _said(found), final=final)


def _said(found: Obj) -> str:
    return ": ".join(str(found[key]) for key in ("reason", "message") if found.get(key))
