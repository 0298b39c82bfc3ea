"""What a server-side apply does that its manifest doesn't say: fields taken over, left behind, and removed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gateway.kube.errors import Refused
from gateway.model.change import Change, Effect
from gateway.model.diff import ABSENT, Named, Path, at, diff, path_text
from gateway.model.managers import FIELD_MANAGER
from gateway.model.masks import Masks
from gateway.model.objects import dig

Conflict = tuple[str, str]
"""A field, in the API server's notation, and the manager that owns it."""


def conflicts(refusal: Refused) -> list[Conflict]:
    return [
        (cause.get("field", ""), (re.findall(r'"(.*?)"', cause.get("message", "")) or ["another manager"])[0])
        for cause in dig(refusal.details, "details", "causes") or ()
        if cause.get("reason") == "FieldManagerConflict"
    ]


def surprises(change: Change, effect: Effect, taken: list[Conflict], masks: Masks) -> tuple[list[str], list[str]]:
    """Warnings for all, and warnings for the approver alone: a conflict shows that a masked value differs."""
    of = change.target.resource.type
    manifest, before, after = (masks.hidden(side, of) or {} for side in (change.body, *effect.sides))
    edits = diff(before, after)
    shown = [_dotted(edit.path) for edit in edits]
    public = [each for each in taken if any(_related(_comparable(each[0]), path) for path in shown)]
    warnings = list(_taken(public))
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
        for edit in edits
        if edit.before is not ABSENT and isinstance(edit.path[-1], str | Named) and at(manifest, edit.path) is ABSENT
    ]
    if removed:
        warnings.append(
            f"The manifest leaves out {_listed(removed)}, which an earlier apply set and this one removes or resets. "
            "To change only some fields, use `patch_k8s`."
        )
    return warnings, list(_taken([each for each in taken if each not in public]))


def _taken(taken: list[Conflict]) -> Iterator[str]:
    by_manager = defaultdict(list)
    for field, manager in taken:
        if manager != FIELD_MANAGER:
            by_manager[manager].append(field.removeprefix("."))
    for manager, fields in by_manager.items():
        yield f"Takes {_some(fields)} from the field manager {manager}, which may set it back."


def _listed(paths: list[Path]) -> str:
    return _some([path_text(path) for path in paths])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _dotted(path: Path) -> str:
    return "".join(f".{part.name if isinstance(part, Named) else part}" for part in path) + "."


def _comparable(field: str) -> str:
    return re.sub(r'\[name="(.*?)"\]', r".\1", field).partition("[")[0] + "."


def _related(left: str, right: str) -> bool:
    return left.startswith(right) or right.startswith(left)
