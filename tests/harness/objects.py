"""More kinds of object, and ownership."""

from tests.harness.cluster import merged


def owned_by(*owners, **reference):
    """The merge patch that gives an object these owners, which are objects as the server gave them."""
    references = [
        {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **reference}
        | {key: owner["metadata"][key] for key in ("name", "uid")}
        for owner in owners
    ]
    return {"metadata": {"ownerReferences": references}}


def owned(obj, *owners, **reference):
    return merged(obj, owned_by(*owners, **reference))


def claim(name, namespace, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def volume(name, **spec):
    disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "disks.example", "volumeHandle": name}}
    spec = {"accessModes": ["ReadWriteOnce"], **disk, **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def cluster_role(name):
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}
