"""The edges between objects, each read from the object that declares it. Nothing here asks the cluster."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from gateway.model.kubernetes import resources as kinds
from gateway.model.kubernetes import workloads
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.target import Key, Resource, Target


def owners(obj: Obj | None) -> list[Obj]:
    """The garbage collector deletes an object once all of these are gone."""
    return [owner for owner in dig(obj, "metadata", "ownerReferences") or () if isinstance(dig(owner, "uid"), str)]


def holders(target: Target) -> Iterator[Key]:
    """An object's Namespace and its CRD. It can't exist without either, and goes with each."""
    if target.namespace:
        yield target.cluster, *kinds.NAMESPACES.type, "", target.namespace
    if "." in target.resource.group:
        yield target.cluster, *kinds.CRDS.type, "", f"{target.resource.plural}.{target.resource.group}"


class Use(NamedTuple):
    """An object that another one names. It is in that one's namespace, unless its kind is cluster-wide."""

    resource: Resource
    name: str
    keys: tuple[str, ...]
    optional: bool


def uses(obj: Obj, resources: Iterable[Resource]) -> Iterator[Use]:
    """The objects of these kinds that an object, or its pod template, uses."""
    for resource in resources:
        for reference in _USES[resource](obj):
            name = reference.get("name") or reference.get("secretName") or reference.get("claimName")
            if isinstance(name, str):
                keys = tuple(entry["key"] for entry in (reference, *(reference.get("items") or ())) if "key" in entry)
                yield Use(resource, name, keys, bool(reference.get("optional")))


def _sources(prefix: str, obj: Obj) -> Iterator[Obj]:
    """The references of one kind among a pod's volumes and environment."""
    spec = workloads.pod_spec(obj) or {}
    volumes = spec.get("volumes") or []
    sources = [*volumes, *(source for volume in volumes for source in dig(volume, "projected", "sources") or ())]
    for container in workloads.containers(spec):
        sources += [*(container.get("envFrom") or ()), *(each.get("valueFrom") for each in container.get("env") or ())]
    return filter(None, (dig(source, prefix + suffix) for source in sources for suffix in ("", "Ref", "KeyRef")))


def _named(*fields: str, default: Any = None) -> Callable[[Obj], list[Obj]]:
    """The reference in the first of these fields that a pod sets."""

    def references(obj: Obj) -> list[Obj]:
        spec = workloads.pod_spec(obj)
        return [{"name": next(filter(None, map(spec.get, fields)), default)}] if spec else []

    return references


def _role(kind: str, obj: Obj) -> list[Obj]:
    return [{"name": dig(obj, "roleRef", "name")}] if dig(obj, "roleRef", "kind") == kind else []


_USES: dict[Resource, Callable[[Obj], Iterable[Obj]]] = {
    kinds.CONFIG_MAPS: partial(_sources, "configMap"),
    kinds.SECRETS: partial(_sources, "secret"),
    kinds.CLAIMS: partial(_sources, "persistentVolumeClaim"),
    kinds.SERVICE_ACCOUNTS: _named("serviceAccountName", "serviceAccount", default="default"),
    kinds.PRIORITY_CLASSES: _named("priorityClassName"),
    kinds.RUNTIME_CLASSES: _named("runtimeClassName"),
    kinds.ROLES: partial(_role, "Role"),
    kinds.CLUSTER_ROLES: partial(_role, "ClusterRole"),
}
