"""Who set a field, read from an object's `managedFields`."""

import orjson

from gateway.model.edits.diff import Named, Path
from gateway.model.kubernetes.objects import Obj, dig

FIELD_MANAGER = "plangate"
CONTROL_PLANE = frozenset(
    {"kube-controller-manager", "clusterrole-aggregation-controller", "kube-scheduler", "kube-apiserver", "kubelet"}
)
IN_EVERY_NAMESPACE = frozenset({("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")})


def managers_of(obj: Obj, path: Path) -> list[str]:
    entries = dig(obj, "metadata", "managedFields") or ()
    writers = (entry for entry in entries if entry.get("subresource") != "status" and entry.get("fieldsV1"))
    return sorted({entry.get("manager", "unknown") for entry in writers if _owns(entry["fieldsV1"], path)})


def set_by_kubernetes(obj: Obj, path: Path) -> bool:
    """Whether the control plane alone set this field. What an autoscaler sets follows the load, so it doesn't count."""
    return path != ("spec", "replicas") and set() < set(managers_of(obj, path)) <= CONTROL_PLANE


def made_by_kubernetes(obj: Obj) -> bool:
    """An empty object has no managers, whoever made it, so then only its name tells."""
    managers = set(managers_of(obj, ()))
    return managers <= CONTROL_PLANE if managers else (obj["kind"], obj["metadata"]["name"]) in IN_EVERY_NAMESPACE


def _owns(fields: Obj, path: Path) -> bool:
    for part in path:
        if not fields:
            return True  # An atomic value is owned whole.
        if isinstance(part, str):
            below = fields.get(f"f:{part}")
        elif isinstance(part, Named):
            names = {orjson.loads(key[2:]).get("name"): item for key, item in fields.items() if key.startswith("k:")}
            if None in names:
                return True  # The list is keyed by something else, such as a port.
            below = names.get(part.name)
        else:
            return True
        if below is None:
            return False
        fields = below
    return True
