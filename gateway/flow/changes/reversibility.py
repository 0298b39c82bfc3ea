"""Which changes can't be taken back by putting the object as it was."""

from gateway.model.change import Action, Facts, Rehearsal
from gateway.model.kubernetes import resources as kinds
from gateway.model.kubernetes.objects import controller_of, dig

_LOST_FOR_GOOD = {
    kinds.NAMESPACES.type: "The Namespace would come back empty.",
    kinds.CLAIMS.type: "The claim would not get its volume back.",
    kinds.VOLUMES.type: "The volume's data may be gone.",
    kinds.JOBS.type: "The Job would run again.",
    kinds.NODES.type: "A node has to register itself.",
    kinds.PODS.type: "A pod that has stopped can't be brought back.",
}


def irreversible(rehearsal: Rehearsal, facts: Facts) -> str:
    """Why a change to an object that exists can't be undone, or "" if it can."""
    of, before, after = rehearsal.target.resource.type, rehearsal.effect.before or {}, rehearsal.effect.after
    if rehearsal.action is Action.UPDATE:
        if dig(before, "metadata", "deletionTimestamp"):
            return "It is being deleted, and goes for good once no finalizer holds it."
        size = ("spec", "resources", "requests", "storage")
        if of == kinds.CLAIMS.type and dig(before, *size) != dig(after, *size):
            return "A volume can't be shrunk again."
        retention = dig(after, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
        if of == kinds.STATEFUL_SETS.type and facts.stops and retention == "Delete":
            return "The claims of the pods that stop are deleted with them."
        if dig(after, "immutable") and not before.get("immutable"):
            return "An immutable object can't be changed again."
        return ""
    if of in _LOST_FOR_GOOD:
        return _LOST_FOR_GOOD[of]
    if of == kinds.CRDS.type and (facts.dependents or facts.unknown):
        return "The definition would come back without its objects."
    if facts.dependents.get(kinds.CLAIMS.kind):
        return "The claims that go with it would not get their volumes back."
    if owner := controller_of(before):
        return f"It belongs to {owner['kind']} {owner['name']}, which decides whether it comes back."
    return ""
