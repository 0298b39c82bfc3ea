"""A three-way revert: take one change back out of an object that others may have edited since."""

from collections.abc import Container
from typing import Any

from gateway.model.edits.diff import ABSENT, Edit, Mark, Named, Path, at, by_name, content, diff, path_text, same
from gateway.model.edits.patches import merge_patch
from gateway.model.kubernetes.managers import FIELD_MANAGER, managers_of
from gateway.model.kubernetes.objects import CHANGE_CAUSE, Obj, dig
from gateway.model.kubernetes.resources import SERVICES

# What these fill in, they would fill in again.
_CONTROL_PLANE = frozenset({"kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet"})


def reverted(before: Obj, after: Obj, live: Obj) -> tuple[Obj, set[Path]]:
    """The content of `live` without the change from `before` to `after`, and where others' edits are in the way."""
    original, current, result = content(before), content(live), content(live)
    conflicts = set()
    for edit in diff(original, content(after)):
        found = at(current, edit.path)
        if isinstance(edit.path[-1], Mark):
            found = [name for name in found if name in edit.before]
        restored = same(found, edit.before) or (same(found, edit.after) and _restore(result, original, edit))
        if not restored and edit.path[-1] != CHANGE_CAUSE:
            conflicts.add(edit.path)
    return result, conflicts


def restoring_patch(live: Obj, restored: Obj) -> Obj:
    """A merge patch. It takes annotations away one by one, since `content` leaves some out that must stay."""
    current, wanted = content(live), content(restored)
    for side in (current, wanted):
        side["metadata"].setdefault("annotations", {})
    return merge_patch(current, wanted)


def _restore(obj: Obj, original: Obj, edit: Edit) -> bool:
    """False if what held the field is gone."""
    path, last = edit.path[:-1], edit.path[-1]
    holder = at(obj, path)
    if holder is ABSENT:
        parent = at(obj, path[:-1])
        if not (isinstance(parent, dict) and isinstance(path[-1], str)):
            return False
        holder = parent[path[-1]] = {} if isinstance(last, str) else []
    if isinstance(last, str) and isinstance(holder, dict):
        if edit.before is ABSENT:
            del holder[last]
        else:
            holder[last] = edit.before
    elif isinstance(last, str) or (items := by_name(holder)) is None:
        return False
    else:
        holder[:] = _restored_items(items, list(by_name(at(original, path)) or ()), last, edit.before)
    if not holder and path and at(original, path) is ABSENT:
        del at(obj, path[:-1])[path[-1]]
    return True


def _restored_items(items: dict[str, Obj], order: list[str], last: Named | Mark, before: Any) -> list[Obj]:
    if isinstance(last, Mark):
        # The original's items take its order again, in the slots that they have now.
        ordered = (items[name] for name in order if name in items)
        return [next(ordered) if name in order else item for name, item in items.items()]
    if before is ABSENT:
        return [item for name, item in items.items() if name != last.name]
    earlier = set(order[: order.index(last.name)])
    position = max((index + 1 for index, name in enumerate(items) if name in earlier), default=0)
    kept = list(items.values())
    return [*kept[:position], before, *kept[position:]]


def edited_by_others(created: Obj, live: Obj) -> str:
    """The fields of an object's substance that someone has set since it was created, or ""."""
    edited: list[tuple[Path, set[str]]] = [
        (edit.path, set(managers_of(live, edit.path)) - _CONTROL_PLANE)
        for edit in diff(content(created), content(live))
        if edit.path[0] != "metadata" and edit.after is not ABSENT
    ]
    # Where the plan's write was never confirmed, what it set may differ from its rehearsal in assigned values alone.
    confirmed = dig(created, "metadata", "uid") == dig(live, "metadata", "uid")
    named = (
        f"{path_text(path)} (by {', '.join(sorted(managers))})"
        for path, managers in edited
        if managers and (confirmed or managers != {FIELD_MANAGER})
    )
    return ", ".join(list(named)[:5])


def recreatable(deleted: Obj, gone: Container[str | None] = ()) -> Obj:
    """A manifest for an object that was deleted, without what the cluster gave that one object.

    It names no owner whose UID is `gone`, or the garbage collector would delete it again.
    """
    manifest = content(deleted)
    for field in ("uid", "creationTimestamp", "generateName"):
        manifest["metadata"].pop(field, None)
    if owners := [owner for owner in manifest["metadata"].pop("ownerReferences", ()) if owner["uid"] not in gone]:
        manifest["metadata"]["ownerReferences"] = owners
    if (manifest["apiVersion"], manifest["kind"]) == (SERVICES.api_version, SERVICES.kind):
        spec = manifest["spec"]
        if spec.get("clusterIP") != "None":
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)
    return manifest
