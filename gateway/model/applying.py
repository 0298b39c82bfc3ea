"""A manifest's objects as they are sent: in the order that they need, and without what only the server sets."""

from gateway.model.objects import Obj, tidy
from gateway.model.target import Target

# A copy of a live object carries these, and a stale resourceVersion would be refused.
_SERVER_SET = ("resourceVersion", "uid", "creationTimestamp", "generation", "selfLink", "deletionTimestamp")

_FIRST = (
    ("Namespace", "CustomResourceDefinition"),
    ("PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "LimitRange", "ResourceQuota"),
    ("ServiceAccount", "ClusterRole", "Role"),
    ("ClusterRoleBinding", "RoleBinding", "ConfigMap", "Secret", "PersistentVolume", "PersistentVolumeClaim"),
)
# Until what serves them is there, these would refuse everything else.
_LAST = ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_RANKS = {kind: rank - len(_FIRST) for rank, kinds in enumerate(_FIRST) for kind in kinds} | dict.fromkeys(_LAST, 1)


def in_order(objects: list[Obj]) -> list[Obj]:
    """What others need comes first. Otherwise the manifest's own order stays."""
    return sorted(objects, key=lambda obj: _RANKS.get(obj["kind"], 0))


def as_sent(obj: Obj, target: Target) -> Obj:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in (*_SERVER_SET, "namespace")}
    if target.namespace:
        metadata["namespace"] = target.namespace
    return tidy({key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata})
