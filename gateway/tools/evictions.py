"""What `evict_pod` and `drain_node` have in common."""

from typing import Annotated

from pydantic import Field

from gateway.model.change import Change, Method
from gateway.model.kubernetes.objects import Obj, controller_of, dig
from gateway.model.kubernetes.workloads import finished
from gateway.model.target import Target
from gateway.tools.arguments import Whole

Force = Annotated[bool, Field(description="Ignore PodDisruptionBudgets")]
GracePeriod = Annotated[Whole, Field(ge=0, le=86_400)]


def eviction(target: Target, pod: Obj, *, force: bool, grace_period_seconds: int | None) -> Change:
    warnings = []
    if not controller_of(pod) and not finished(pod):
        warnings.append("No controller manages this pod, so nothing will replace it.")
    if scratch := [volume["name"] for volume in dig(pod, "spec", "volumes") or () if "emptyDir" in volume]:
        warnings.append(f"The data in its emptyDir volumes will be lost: {', '.join(scratch)}.")
    options = {} if grace_period_seconds is None else {"gracePeriodSeconds": grace_period_seconds}
    method = Method.FORCE_EVICT if force else Method.EVICT
    return Change(target=target, method=method, body=options, warnings=tuple(warnings))
