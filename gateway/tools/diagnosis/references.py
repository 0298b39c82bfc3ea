"""The ConfigMaps, Secrets and claims that a pod needs, and whether the cluster has them."""

from collections import defaultdict
from collections.abc import Iterator

from gateway.kube.reader import Reader
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.resources import CLAIMS, CONFIG_MAPS, SECRETS
from gateway.model.kubernetes.workloads import containers
from gateway.model.target import Resource

Needs = dict[tuple[Resource, str], set[str]]
"""Each object, with the keys that it must have."""

# Every pod mounts it, and the control plane publishes it in every namespace.
_ROOT_CA = (CONFIG_MAPS, "kube-root-ca.crt")


def needs(spec: Obj) -> Needs:
    needed: Needs = defaultdict(set)
    for source in _sources(spec):
        for resource, prefix in ((CONFIG_MAPS, "configMap"), (SECRETS, "secret")):
            reference = source.get(prefix) or source.get(f"{prefix}Ref") or source.get(f"{prefix}KeyRef") or {}
            if (name := reference.get("name") or reference.get("secretName")) and not reference.get("optional"):
                entries = (reference, *(reference.get("items") or ()))
                needed[resource, name].update(entry["key"] for entry in entries if "key" in entry)
        if claim := dig(source, "persistentVolumeClaim", "claimName"):
            needed[CLAIMS, claim] = set()
    needed.pop(_ROOT_CA, None)
    return needed


def _sources(spec: Obj) -> Iterator[Obj]:
    for volume in spec.get("volumes") or ():
        yield volume
        yield from dig(volume, "projected", "sources") or ()
    for container in containers(spec):
        yield from container.get("envFrom") or ()
        yield from (variable["valueFrom"] for variable in container.get("env") or () if variable.get("valueFrom"))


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
