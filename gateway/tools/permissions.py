"""What the scope that policy handed out means for a Kubernetes verb.

A `home` is a namespace, "" for cluster-wide objects, or None for every namespace.
"""

from gateway.model.decision import Area, Scope

_READS = ("get", "list", "watch")
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
VERBS = (*_READS, *_WRITES, "approve", "attest", "bind", "escalate", "impersonate", "sign", "use", "*")

_STREAMS = ("attach", "exec", "portforward", "proxy")


def policy_refusal(scope: Scope, verb: str, home: str | None) -> str:
    """Why the policy refuses, or "". A change that it lets an agent propose is still judged by the rules."""
    where = {None: "in every namespace (pass `namespace`)", "": "cluster-wide objects"}.get(home, f"in {home!r}")
    if verb in (*_READS, "*") and not _covers(scope.read, home):
        return f"No grant lets you read {where}."
    if verb not in _READS:
        if not _covers(scope.propose, home):
            return f"No grant lets you change {'anything ' if home != '' else ''}{where}."
        if home and Area(namespaces=scope.closed, cluster_objects=False).covers(home):
            return f"A rule refuses every change {where}."
    return ""


def unreachable(subresource: str) -> str:
    return f"The gateway has no tool for {subresource}." if subresource in _STREAMS else ""


def may_know(scope: Scope, home: str | None) -> bool:
    """What RBAC allows in a namespace shows what is in it, so it is not asked about other people's."""
    return not home or scope.read.covers(home) or scope.propose.covers(home)


def _covers(area: Area, home: str | None) -> bool:
    return "*" in area.namespaces if home is None else area.covers(home)
