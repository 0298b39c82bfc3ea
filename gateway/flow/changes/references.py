"""Which earlier changes a change depends on. This is read from the plan, never guessed from a failed rehearsal."""

from collections.abc import Iterator

from gateway.model.change import Action, Change, Method, Rehearsal
from gateway.model.kubernetes import resources as kinds
from gateway.model.kubernetes.objects import dig
from gateway.model.target import Key, Target

_RBAC = "rbac.authorization.k8s.io"


def containers(target: Target) -> Iterator[Key]:
    """The objects without which the target can't exist: its Namespace and its CRD."""
    if target.namespace:
        yield target.cluster, *kinds.NAMESPACES.type, "", target.namespace
    if "." in target.resource.group:
        yield target.cluster, *kinds.CRDS.type, "", f"{target.resource.plural}.{target.resource.group}"


def references(change: Change) -> Iterator[Key]:
    """The objects that the API server looks up before it admits this change."""
    target, body = change.target, change.body
    yield from containers(target)
    if change.method is not Method.APPLY:
        return
    named: list[tuple[str, str, str, object]] = []
    if target.resource == kinds.PODS:
        account = dig(body, "spec", "serviceAccountName") or dig(body, "spec", "serviceAccount") or "default"
        named = [
            (*kinds.SERVICE_ACCOUNTS.type, target.namespace, account),
            ("scheduling.k8s.io", "PriorityClass", "", dig(body, "spec", "priorityClassName")),
            ("node.k8s.io", "RuntimeClass", "", dig(body, "spec", "runtimeClassName")),
        ]
    elif target.resource.group == _RBAC and (kind := dig(body, "roleRef", "kind")) in ("Role", "ClusterRole"):
        named = [(_RBAC, kind, target.namespace if kind == "Role" else "", dig(body, "roleRef", "name"))]
    for group, kind, namespace, name in named:
        if isinstance(name, str):
            yield target.cluster, group, kind, namespace, name


def is_new(rehearsal: Rehearsal) -> bool:
    """Whether the object that this change leaves is one that the plan creates."""
    after = rehearsal.effect.after
    return after is not None and (rehearsal.action is Action.CREATE or not dig(after, "metadata", "uid"))


def must_run_first(earlier: Rehearsal) -> bool:
    """Whether what refers to this change's object can't be rehearsed until the change has run."""
    if is_new(earlier):
        return True
    return earlier.target.resource == kinds.CRDS and any(edit.path[0] == "spec" for edit in earlier.effect.edits)
