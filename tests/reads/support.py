import json
import secrets

from gateway.model.principal import Identity
from tests.harness.cluster import eventually

IGNORED = {"sandbox.plangate.dev/ignore": "true"}


def records(result):
    return [dict(zip(result["columns"], row, strict=True)) for row in result["rows"]]


def column(result, name):
    return [record[name] for record in records(result)]


async def pages(agent, tool, **arguments):
    """Every page of a list, each checked against the size limit."""
    found = []
    while not found or "continue" in found[-1]:
        text = await agent.text(tool, **arguments, **({"continue": found[-1]["continue"]} if found else {}))
        assert len(text.encode()) <= 60_000
        found.append(json.loads(text))
    return found


def all_of(found, name):
    return [cell for page in found for cell in column(page, name)]


def event(name, namespace, about="web", kind="Pod", **content):
    subject = {"kind": kind, "name": about, "namespace": namespace}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": subject, **content}


async def identity_with(cluster, rules_by_namespace):
    """A Kubernetes user who has these rules, as {namespace: {group: resources}}, for reading and no others."""
    user = f"user-{secrets.token_hex(4)}"
    for namespace, rules in rules_by_namespace.items():
        head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": user, "namespace": namespace}}
        granted = [
            {"apiGroups": [group], "resources": names, "verbs": ["get", "list"]} for group, names in rules.items()
        ]
        binding = {"subjects": [{"kind": "User", "name": user}], "roleRef": {"kind": "Role", "name": user}}
        await cluster.apply([head | {"kind": "Role", "rules": granted}, head | {"kind": "RoleBinding", **binding}])
        asked = {"namespace": namespace, "verb": "get", "group": next(iter(rules))}
        review = {"spec": {"user": user, "resourceAttributes": asked | {"resource": rules[asked["group"]][0]}}}

        async def in_force(review=review):
            answer = await cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
            return answer["status"]["allowed"]

        await eventually(in_force)
    return Identity(user)


async def install_crd(cluster, kind, columns, *, scope="Namespaced", selectable=(), group=None):
    """Returns its API group. `columns` maps a printer column's name to its JSONPath."""
    group, plural = group or f"reads-{secrets.token_hex(4)}.example", f"{kind.lower()}s"
    spec = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec["properties"] = {name: {"type": "string"} for name in selectable}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
        "additionalPrinterColumns": [{"name": name, "type": "string", "jsonPath": at} for name, at in columns.items()],
        "selectableFields": [{"jsonPath": f".spec.{name}"} for name in selectable],
    }
    await cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
        }
    )
    return group


def instance(group, kind, name, namespace, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec}
