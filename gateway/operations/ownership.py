"""What a server-side apply does that its manifest doesn't say: fields taken over, left behind, and removed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import orjson

from gateway.masking.masks import Masks
from gateway.model.change import Change, Effect
from gateway.model.edits.diff import ABSENT, Named, Path, at, diff, path_text, same
from gateway.model.kubernetes.managers import FIELD_MANAGER, managers_of
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.text import some


def surprises(change: Change, effect: Effect, masks: Masks) -> tuple[list[str], list[str]]:
    """Warnings for all, and warnings for the approver alone: that a masked field is taken shows that it differs."""
    of, live = change.target.resource.type, effect.before or {}
    manifest, before, after = (masks.hidden(side, of) or {} for side in (change.body, *effect.sides))
    public: dict[str, list[Path]] = defaultdict(list)
    private: dict[str, list[Path]] = defaultdict(list)
    for manager, path in sorted(_taken(live, effect.after or {}), key=str):
        (private if same(at(before, path), at(after, path)) else public)[manager].append(path)
    warnings = _takeovers(public)
    sent_as_text = manifest.get("stringData") or {}
    left = [
        edit.path
        for edit in diff(manifest, after)
        if edit.before is ABSENT
        and at(before, edit.path) is not ABSENT
        and (isinstance(edit.path[-1], Named) or (edit.path[:-1] == ("data",) and edit.path[-1] not in sent_as_text))
    ]
    if left:
        warnings.append(f"The manifest leaves out {_listed(left)}, which will stay. Remove with `patch_k8s`.")
    removed = [
        edit.path
        for edit in diff(before, after)
        if edit.before is not ABSENT
        and isinstance(edit.path[-1], str | Named)
        and at(manifest, edit.path) is ABSENT
        and FIELD_MANAGER in managers_of(live, edit.path)
    ]
    if removed:
        warnings.append(
            f"The manifest leaves out {_listed(removed)}, which an earlier apply set and this one removes or resets. "
            "To change only some fields, use `patch_k8s`."
        )
    return warnings, _takeovers(private)


def unrehearsed_removals(change: Change, effect: Effect, masks: Masks) -> list[str]:
    """A dependent apply is shown merged into its object, but it also drops what an earlier apply set and it omits."""
    manifest, shown = (masks.hidden(side, change.target.resource.type) or {} for side in (change.body, effect.sides[1]))
    omitted = (edit.path for edit in diff(manifest, shown) if edit.before is ABSENT)
    ours = [path for path in omitted if FIELD_MANAGER in managers_of(effect.before or {}, path)]
    warning = (
        f"The manifest leaves out {_listed(ours)}, which an earlier plan set. "
        "Expect this apply to remove or reset that, though its diff can't show it."
    )
    return [warning] if ours else []


def _taken(before: Obj, after: Obj) -> set[tuple[str, Path]]:
    """The fields that other managers lose. The rehearsal's own `managedFields` say so, with no second request."""
    kept = {_identity(entry): entry.get("fieldsV1") for entry in dig(after, "metadata", "managedFields") or ()}
    return {
        (entry.get("manager", "unknown"), _path(keys))
        for entry in dig(before, "metadata", "managedFields") or ()
        if entry.get("manager") != FIELD_MANAGER and entry.get("subresource") != "status"
        for keys in _lost(entry.get("fieldsV1") or {}, kept.get(_identity(entry)) or {}, ())
    }


def _identity(entry: Obj) -> tuple[object, ...]:
    return tuple(entry.get(field) for field in ("manager", "operation", "subresource", "apiVersion"))


def _lost(owned: Obj, kept: Obj, trail: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for key, below in owned.items():
        if below:
            yield from _lost(below, kept.get(key) or {}, (*trail, key))
        elif key != "." and key not in kept:
            yield (*trail, key)


def _path(keys: Iterable[str]) -> Path:
    """It ends at a list whose items go by anything but their name."""
    path: list[str | Named] = []
    for key in keys:
        if key.startswith("f:"):
            path.append(key[2:])
        elif key.startswith("k:") and isinstance(name := orjson.loads(key[2:]).get("name"), str):
            path.append(Named(name))
        else:
            break
    return tuple(path)


def _takeovers(by_manager: dict[str, list[Path]]) -> list[str]:
    return [
        f"Takes {_listed(paths)} from the field manager {manager}, which may set it back."
        for manager, paths in by_manager.items()
    ]


def _listed(paths: list[Path]) -> str:
    return some(map(path_text, paths))
