"""The ConfigMaps, Secrets and claims that a pod needs, and whether the cluster has them."""

from collections import defaultdict

from gateway.graph.edges import uses
from gateway.kube.reader import Reader
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.resources import CLAIMS, CONFIG_MAPS, SECRETS
from gateway.model.target import Resource

Needs = dict[tuple[Resource, str], set[str]]
"""Each object, with the keys that it must have."""

# Every pod mounts it, and the control plane publishes it in every namespace.
_ROOT_CA = (CONFIG_MAPS, "kube-root-ca.crt")


def needs(spec: Obj) -> Needs:
    needed: Needs = defaultdict(set)
    for use in uses({"spec": spec}, (CONFIG_MAPS, SECRETS, CLAIMS)):
        if not use.optional:
            needed[use.resource, use.name].update(use.keys)
    needed.pop(_ROOT_CA, None)
    return needed


async def unmet(cluster: Reader, namespace: str, resource: Resource, name: str, keys: set[str]) -> Obj | None:
    obj = await cluster.find(cluster.target(resource, namespace, name))
    if obj is None:
        cause = "MissingClaim" if resource == CLAIMS else f"Missing{resource.kind}"
        return {"cause": cause, "message": f"{resource.kind} {name} does not exist"}
    if resource == CLAIMS:
        if (phase := dig(obj, "status", "phase")) == "Bound":
            return None
        return {
            "cause": "UnboundClaim",
            "message": f"{resource.kind} {name} is {phase}: no volume is bound to it",
            "storageClass": obj["spec"].get("storageClassName"),
            "size": dig(obj, "spec", "resources", "requests", "storage"),
        }
    present = {*(obj.get("data") or ()), *(obj.get("binaryData") or ())}
    if absent := sorted(keys - present):
        message = f"{resource.kind} {name} has no key {', '.join(absent)}"
        return {"cause": "MissingKey", "message": message, "keys": sorted(present)[:10]}
    return None
