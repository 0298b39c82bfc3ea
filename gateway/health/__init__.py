"""Is this object well, and if not, why? One answer for gates and diagnosis, from what has been read. No I/O."""

from collections.abc import Callable

from gateway.health import conditions, runs, services, workloads
from gateway.health.surroundings import Surroundings
from gateway.health.verdict import Cause, Health, State
from gateway.model.kubernetes import resources as kinds
from gateway.model.kubernetes.objects import Obj, terminating

__all__ = ["Cause", "Health", "State", "Surroundings", "judge"]

_JUDGES: dict[tuple[str, str], Callable[[Obj, Surroundings], Health]] = {
    kinds.DEPLOYMENTS.type: workloads.deployment,
    kinds.STATEFUL_SETS.type: workloads.stateful_set,
    kinds.DAEMON_SETS.type: workloads.daemon_set,
    kinds.REPLICA_SETS.type: workloads.replica_set,
    kinds.JOBS.type: runs.job,
    kinds.PODS.type: runs.pod,
    kinds.SERVICES.type: services.service,
    kinds.CLAIMS.type: conditions.claim,
    kinds.CRDS.type: conditions.definition,
    kinds.AUTOSCALERS.type: conditions.autoscaler,
}


def judge(obj: Obj, around: Surroundings) -> Health:
    health = _JUDGES.get((obj["apiVersion"].rpartition("/")[0], obj["kind"]), conditions.custom)(obj, around)
    return Health(State.NOT_YET, "it is being deleted", health.causes) if terminating(obj) else health
