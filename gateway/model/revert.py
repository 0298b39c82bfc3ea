"""A three-way revert: take one change back out of an object that others may have edited since."""

from typing import Any

from gateway.model.diff import ABSENT, Edit, Mark, Named, Path, at, by_name, content, diff, path_text, same
from gateway.model.errors import Code, Failure
from gateway.model.managers import FIELD_MANAGER, managers_of
from gateway.model.objects import CHANGE_CAUSE, Obj, dig
from gateway.model.resources import SERVICES
from gateway.model.target import Target

# What these fill in, they would fill in again.
_CONTROL_PLANE = frozenset({"kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet"})


def conflict(target: Target, what: str) -> Failure:
    return Failure(Code.DRIFTED, f"The plan can't be undone: {target} {what}. Propose what you want as a new plan.")


def reverted(target: Target, before: Obj, after: Obj, live: Obj) -> tuple[Obj, Obj]:
    """The content of `live`, as it is and without the change from `before` to `after`."""
    original, current, result = content(before), content(live), content(live)
    edits = diff(original, content(after))
    for edit in edits:
        found = at(current, edit.path)
        if isinstance(edit.path[-1], Mark):
            found = [name for name in found if name in edit.before]
        if same(found, edit.before):
            continue
        if same(found, edit.after) and _restore(result, original, edit):
            continue
        if edit.path[-1] != CHANGE_CAUSE:
            by = ", ".join(managers_of(live, edit.path))
            raise conflict(target, f"has been edited since at {path_text(edit.path)}" + (f" (by {by})" if by else ""))
    return current, result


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


def recreatable(deleted: Obj) -> Obj:
    """A manifest for an object that was deleted, without what the cluster gave that one object."""
    manifest = content(deleted)
    for field in ("uid", "creationTimestamp", "generateName"):
        manifest["metadata"].pop(field, None)
    if (manifest["apiVersion"], manifest["kind"]) == (SERVICES.api_version, SERVICES.kind):
        spec = manifest["spec"]
        if spec.get("clusterIP") != "None":
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)
    return manifest
