"""Users of the cluster who have fewer rights than its admin."""

import secrets

from gateway.model.principal import Identity
from tests.harness.cluster import eventually

RBAC = "rbac.authorization.k8s.io"
_VERBS = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"]
_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


async def user_without(cluster, verbs, *resources):
    """The identity of a new user who may do anything ordinary, except these verbs on these plurals."""
    name = f"user-{secrets.token_hex(4)}"
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": [verb for verb in _VERBS if verb not in verbs]}]
    rules.append({"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]})
    for root in ("/api", "/apis"):
        for group in (await cluster.request("GET", root, headers=_DISCOVERY))["items"]:
            served = {each["resource"] for version in group["versions"] for each in version.get("resources", [])}
            if others := sorted(served - set(resources)):
                rules.append({"apiGroups": [group["metadata"].get("name", "")], "resources": others, "verbs": verbs})
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    grant = {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}}
    grant["subjects"] = [{"kind": "User", "name": name}]
    await cluster.apply(
        [named | {"kind": "ClusterRole", "rules": rules}, named | {"kind": "ClusterRoleBinding"} | grant]
    )

    async def in_force():
        review = {"spec": {"user": name, "resourceAttributes": {"verb": "get", "resource": "nodes"}}}
        answer = await cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer["status"]["allowed"]

    await eventually(in_force)
    return Identity(name, ())
