"""The only code that sends a write. A rehearsal is the very same request, with dry-run added."""

import re
from typing import Any, NamedTuple

import orjson

from gateway.kube.clusters import Cluster
from gateway.model.change import REMOVALS, Change, Method
from gateway.model.edits.patches import merged, put, with_parents
from gateway.model.kubernetes.managers import FIELD_MANAGER
from gateway.model.kubernetes.objects import Obj
from gateway.model.principal import Identity

# The API server reads an apply as YAML, which would fold or refuse these characters where JSON leaves them raw.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# No object has this version, so an apply that carries it creates, or conflicts. It never overwrites.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}
_TIMEOUT = 35


class Reply(NamedTuple):
    after: Obj | None
    warnings: tuple[str, ...]


class _Request(NamedTuple):
    verb: str
    path: str
    content_type: str
    body: bytes
    params: dict[str, str]


class Writer:
    """Every request is pinned to `live`, the object as it was last read: if that has changed, the server refuses."""

    def __init__(self, cluster: Cluster, identity: Identity | None) -> None:
        self._connection, self._identity = cluster.connection, identity

    async def rehearse(self, change: Change, live: Obj | None, *, on: Obj | None = None) -> Reply:
        """With `on`, a patch is rehearsed on that state of the object, which an earlier change will leave."""
        request = _request(change, live, on, dry_run=True)
        return await self._send(change, request._replace(params=request.params | {"dryRun": "All"}))

    async def write(self, change: Change, live: Obj | None) -> Reply:
        return await self._send(change, _request(change, live, None, dry_run=False))

    async def _send(self, change: Change, request: _Request) -> Reply:
        response = await self._connection.request(
            request.verb,
            request.path,
            identity=self._identity,
            params=request.params,
            body=request.body,
            content_type=request.content_type,
            timeout=_TIMEOUT,
        )
        return Reply(None if change.method in REMOVALS else response.json(), response.warnings)


def _request(change: Change, live: Obj | None, on: Obj | None, *, dry_run: bool) -> _Request:
    path = change.target.path
    params = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
    # Without the UID, an apply would recreate an object that has been deleted.
    pins = {key: live["metadata"][key] for key in ("uid", "resourceVersion")} if live else _ONLY_IF_ABSENT
    if change.method is Method.APPLY:
        text = orjson.dumps(_pinned(change.body, pins)).decode()
        body = _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()
        return _Request("PATCH", path, "application/apply-patch+yaml", body, params | {"force": "true"})
    if live is None:
        raise ValueError(f"only an apply can be sent for {change.target}, which is absent")
    if change.method in REMOVALS:
        return _removal(change, pins, dry_run=dry_run)
    if change.method is Method.MERGE_PATCH and on is None:
        return _Request("PATCH", path, "application/merge-patch+json", orjson.dumps(_pinned(change.body, pins)), params)
    operations: list[Obj] = []
    if change.method is Method.MERGE_PATCH:
        on = merged(on, change.body)
    else:
        operations = with_parents(change.body, on or live) if change.method is Method.PUT_FIELDS else change.body
    stacked = [] if on is None else [{"op": "replace", "path": "", "value": on}]
    # The pin goes last, where the patch can't cancel it.
    pin = put("metadata", "resourceVersion", value=pins["resourceVersion"])
    return _Request("PATCH", path, "application/json-patch+json", orjson.dumps([*stacked, *operations, pin]), params)


def _pinned(body: Obj, pins: Obj) -> Obj:
    return body | {"metadata": body.get("metadata", {}) | pins}


def _removal(change: Change, pins: Obj, *, dry_run: bool) -> _Request:
    target = change.target
    # An eviction that fails a resourceVersion precondition still spends the disruption budget.
    preconditions = pins if change.method is Method.DELETE else {"uid": pins["uid"]}
    options: dict[str, Any] = change.body | {"preconditions": preconditions}
    if dry_run:
        options["dryRun"] = ["All"]  # A DELETE that has a body ignores the query's dryRun, and really deletes.
    if change.method is not Method.EVICT:
        body = {"apiVersion": "v1", "kind": "DeleteOptions", **options}
        return _Request("DELETE", target.path, "application/json", orjson.dumps(body), {})
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": target.name, "namespace": target.namespace},
        "deleteOptions": options,
    }
    return _Request("POST", f"{target.path}/eviction", "application/json", orjson.dumps(eviction), {})
