"""The ConfigMaps, Secrets and claims that a pod needs, and whether the cluster has them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from gateway.graph.edges import uses
from gateway.health import Cause, Surroundings, judge
from gateway.health.surroundings import Events
from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.model.errors import Failure
from gateway.model.kubernetes.events import Event
from gateway.model.kubernetes.objects import Obj, dig, uid_of
from gateway.model.kubernetes.resources import CLAIMS, CONFIG_MAPS, EVENTS, SECRETS
from gateway.model.kubernetes.workloads import containers
from gateway.model.target import Resource

Needs = dict[tuple[Resource, str], set[str]]
"""Each object, with the keys that it must have."""

# Every pod mounts it, and the control plane publishes it in every namespace.
_ROOT_CA = (CONFIG_MAPS, "kube-root-ca.crt")


def needs(spec: Obj) -> Needs:
    needed: Needs = defaultdict(set)
    mounted = {mount["name"] for each in containers(spec) for mount in each.get("volumeMounts") or ()}
    # A kubelet never sets up a volume that no container mounts, but the scheduler waits for every claim.
    volumes = [each for each in spec.get("volumes") or () if each["name"] in mounted or "persistentVolumeClaim" in each]
    for use in uses({"spec": spec | {"volumes": volumes}}, (CONFIG_MAPS, SECRETS, CLAIMS)):
        if not use.optional:
            needed[use.resource, use.name].update(use.keys)
    needed.pop(_ROOT_CA, None)
    return needed


async def unmet(cluster: Reader, namespace: str, resource: Resource, name: str, keys: set[str]) -> Sequence[Cause]:
    obj = await cluster.find(cluster.target(resource, namespace, name))
    if obj is None:
        cause = "MissingClaim" if resource == CLAIMS else f"Missing{resource.kind}"
        return [Cause(cause, f"{resource.kind} {name} does not exist")]
    if resource == CLAIMS:
        return judge(obj, Surroundings(events=await _events_of_unbound(cluster, obj))).causes
    present = {*(obj.get("data") or ()), *(obj.get("binaryData") or ())}
    if absent := sorted(keys - present):
        message = f"{resource.kind} {name} has no key {', '.join(absent)}"
        return [Cause("MissingKey", message, {"keys": sorted(present)[:10]})]
    return []


async def _events_of_unbound(cluster: Reader, claim: Obj) -> Events:
    """They tell a claim that only waits for its pod to be scheduled from one that holds the pod up."""
    if dig(claim, "status", "phase") == "Pending":
        selectors = Selectors().with_fields({"involvedObject.uid": uid_of(claim)})
        with suppress(Failure):
            return Events(await cluster.collect(EVENTS, claim["metadata"]["namespace"], selectors, Event.of))
    return Events()
