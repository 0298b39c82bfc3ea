"""JSON patches (RFC 6902) and merge patches (RFC 7386) as values."""

import re
from collections.abc import Callable
from typing import Any

import jsonpatch

from gateway.model.edits.diff import same
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import LAST_APPLIED, MAX_DEPTH, Obj, canonical, clone, too_deep

_OPERANDS = {
    "add": ("value",),
    "replace": ("value",),
    "test": ("value",),
    "remove": (),
    "copy": ("from",),
    "move": ("from",),
}
_MOST_OPERATIONS = 10_000
_MOST_READ_BYTES = 10 * 2**20
_POINTER = re.compile(r"/(?:[^~]|~[01])*+")


def pointer(*keys: str | int) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def put(*keys: str | int, value: Any) -> Obj:
    """An operation that sets a field, whether or not it is there."""
    return {"op": "add", "path": pointer(*keys), "value": value}


def with_parents(operations: list[Obj], obj: Obj) -> list[Obj]:
    """The operations, after others that add the maps which lead to their fields and which this object lacks."""
    missing: dict[str, Obj] = {}
    for operation in operations:
        keys = jsonpatch.JsonPointer(operation["path"]).parts[:-1] if operation["op"] == "add" else []
        for depth in range(1, len(keys) + 1):
            parent = pointer(*keys[:depth])
            if jsonpatch.JsonPointer(parent).resolve(obj, None) is None:
                missing[parent] = put(*keys[:depth], value={})
    return [*missing.values(), *operations]


def patched(obj: Obj, operations: list[Obj], on_read: Callable[[Obj, Any], None] | None = None) -> Obj:
    """A patched copy. The library's own errors quote the object, so they go no further.

    `on_read` is given each `test`, `copy` and `move` before it is carried out, with the value that it reads.
    """
    result: Any = clone(obj)
    room = _MOST_READ_BYTES
    for index, operation in enumerate(operations):
        try:
            if operation["op"] in ("test", "copy", "move"):
                source = operation["path" if operation["op"] == "test" else "from"]
                value = jsonpatch.JsonPointer(source).resolve(result)
                # Thirty copies of a field into itself would make a gigabyte of each byte.
                if (room := room - len(canonical(value))) < 0:
                    raise Failure(Code.TOO_LARGE, "A patch may copy, move and test 10 MB in all. Split it up.")
                if on_read:
                    on_read(operation, value)
            result = jsonpatch.apply_patch(result, [clone(operation)], in_place=True)
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError):
            result = None
        if not isinstance(result, dict):
            cause = "does not hold" if operation["op"] == "test" else "names a path that the object doesn't have"
            raise Failure(
                Code.DRY_RUN_FAILED,
                f"Operation {index + 1} of the patch ({operation['op']} {operation['path']}) {cause}. "
                "Read the object, and correct the patch.",
            )
    if too_deep(result):
        raise Failure(Code.TOO_LARGE, f"The patch nests the object deeper than the limit of {MAX_DEPTH} levels.")
    return dict(result)


def merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), change)
    return result


def merge_patch(before: Obj, after: Obj) -> Obj:
    """The merge patch that leads from one to the other."""
    patch: Obj = {key: None for key in before if key not in after}
    for key, value in after.items():
        old = before.get(key)
        if not same(old, value):
            patch[key] = merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return patch


def checked_patch(patch: Any) -> list[Obj] | Obj:
    """A well-formed patch that changes only what a diff shows, or ValueError."""
    if not patch or not isinstance(patch, list | dict):
        raise ValueError("should be a list of RFC 6902 operations, or an object to merge, and not empty")
    try:
        canonical(patch)
    except TypeError:
        raise ValueError("holds a number that doesn't fit in 64 bits; put it in quotes") from None
    if isinstance(patch, dict):
        if isinstance(patch.get("op"), str) and "path" in patch:
            raise ValueError("is a single operation; put it in a list")
        if not isinstance(patch.get("metadata", {}), dict):
            raise ValueError("`metadata` should be an object")
        _refuse_unshown("/status" if "status" in patch else "/", patch)
        return patch
    if len(patch) > _MOST_OPERATIONS:
        raise Failure(Code.TOO_LARGE, f"A patch holds at most {_MOST_OPERATIONS:,} operations. Split it up.")
    return [_checked_operation(operation, number) for number, operation in enumerate(patch, 1)]


def _checked_operation(operation: Any, number: int) -> Obj:
    op = operation.get("op") if isinstance(operation, dict) else None
    if not isinstance(op, str) or op not in _OPERANDS:
        raise ValueError(f"operation {number} needs an `op`, one of {', '.join(_OPERANDS)}")
    for field in ("path", *_OPERANDS[op]):
        if field not in operation:
            raise ValueError(f"operation {number} needs `{field}`")
        if field != "value" and not (isinstance(operation[field], str) and _POINTER.fullmatch(operation[field])):
            raise ValueError(f"`{field}` of operation {number} should be like /spec/replicas, with ~1 for a / in a key")
    if op != "test":
        _refuse_unshown(operation["path"], operation.get("value"))
    if op == "move" and f"{operation['from']}/".startswith("/status/"):
        raise ValueError("can't move anything out of `status`, which no review shows; use `copy`")
    return {field: operation[field] for field in ("op", "path", *_OPERANDS[op])}


def _refuse_unshown(path: str, value: Any) -> None:
    keys = re.compile(rf'"(managedFields|{re.escape(LAST_APPLIED)})":'.encode())
    in_path = f"{path}/".startswith(("/status/", "/metadata/managedFields/")) or pointer(LAST_APPLIED) in path
    if in_path or keys.search(canonical(value)):
        raise ValueError("can't set `status`, `managedFields` or the last-applied annotation, which no review shows")
