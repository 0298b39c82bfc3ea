"""Whether a change would still do what was approved."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable

from gateway.flow.changes.rehearsal import Failed, Job, rehearse
from gateway.flow.changes.stage import Stage
from gateway.model.change import Action, Change, Effect, Facts, Method, Rehearsal
from gateway.model.edits.diff import Edit, Path, diff, path_text, same
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.managers import managers_of
from gateway.model.kubernetes.objects import CHANGE_CAUSE, Obj, uid_of
from gateway.model.kubernetes.resources import CLAIMS, CRDS, NAMESPACES
from gateway.model.target import Key, Target
from gateway.model.text import some

_CAUSE = ("metadata", "annotations", CHANGE_CAUSE)
# Controllers make these as they go, and put one of each of the next into every Namespace.
_COME_AND_GO = frozenset({"Pod", "ReplicaSet", "ControllerRevision", "Job", "Lease"})
_IN_EVERY_NAMESPACE = Counter(("ConfigMap", "ServiceAccount"))


def check_identity(approved: Rehearsal, live: Obj | None, uid: str | None) -> None:
    """`uid` is that of the object which the change was approved for, if it is known yet."""
    if approved.effect.before is None:
        if live is not None:
            raise _drifted(approved, f"has been created since the review{_by(managers_of(live, ()))}")
    elif live is None:
        if approved.action is Action.UPDATE:
            raise _drifted(approved, "has been deleted since the review")
    elif uid and uid != uid_of(live):
        raise _drifted(approved, f"has been deleted and created again since the review{_by(managers_of(live, ()))}")


async def check_content(stage: Stage, approved: Rehearsal, fresh: Rehearsal) -> None:
    """An update needs the approved diff, and a delete the approved content."""
    live = fresh.effect.before
    if live is None or approved.action not in (Action.UPDATE, Action.DELETE):
        return
    now = Effect(before=live, after=fresh.effect.after, assigned=approved.effect.assigned)
    if approved.action is Action.DELETE or approved.deferred:
        # A dependent change has no approved diff, so an object that was there at the review must be as it was.
        differing = {edit.path for edit in _edited(approved, now)} if uid_of(approved.effect.before) else set()
    else:
        old, new = (
            {edit.path: (None if edit.path == _CAUSE else edit.before, edit.after) for edit in effect.edits}
            for effect in (approved.effect, now)
        )
        differing = {path for path in old.keys() | new.keys() if not same(old.get(path), new.get(path))}
    if differing := await less_volatile(stage, approved.target, differing):
        raise _drifted(approved, _account(approved, now, differing))


def check_reach(approved: Rehearsal, now: Facts, created: Iterable[Key]) -> None:
    """A change may take no more than the approver was shown. What this run has `created` was shown too."""
    target, shown = approved.target, approved.facts
    if not uid_of(approved.effect.before):
        return
    if target.resource in (NAMESPACES, CRDS, CLAIMS) and (unseen := sorted(set(now.unknown) - set(shown.unknown))):
        raise _drifted(
            approved, f"may take more with it than at the review: {', '.join(unseen[:5])} can't be looked up"
        )
    if target.resource in (NAMESPACES, CRDS):
        own = Counter(kind for _, _, kind, home, _ in created if target.resource == CRDS or home == target.name)
        more = Counter(now.dependents) - (Counter(shown.dependents) | _IN_EVERY_NAMESPACE) - own
        if gained := [f"{count} {kind}" for kind, count in more.items() if kind not in _COME_AND_GO]:
            raise _drifted(approved, f"would take more with it than at the review: {', '.join(gained)}")
    if now.reclaim_policy == "Delete" != shown.reclaim_policy:
        raise _drifted(approved, "would now take its volume's data with it")
    if now.irreversible and not shown.irreversible:
        raise _drifted(approved, f"could be put back at the review, but no longer. {now.irreversible.rstrip('.')}")


def explain_failure(approved: Rehearsal, live: Obj) -> Failure | None:
    """A rehearsal that passed at the review fails now. If the object has changed since, that is drift."""
    now = Effect(before=live, after=None, assigned=approved.effect.assigned)
    paths = {edit.path for edit in _edited(approved, now)}
    return _drifted(approved, _account(approved, now, paths)) if paths else None


def _edited(approved: Rehearsal, now: Effect) -> list[Edit]:
    return diff(approved.effect.sides[0] or {}, now.sides[0] or {})


async def less_volatile(stage: Stage, target: Target, paths: set[Path]) -> set[Path]:
    """These paths, less those that any write changes, such as a webhook's time stamp."""
    paths = paths and paths - await _changed_by_nothing(stage, target)
    if paths and all(path[-2:-1] in (("annotations",), ("labels",)) for path in paths):
        # A stamp that counts in seconds stays as it is within the second of the last write.
        await asyncio.sleep(1)
        paths -= await _changed_by_nothing(stage, target)
    return paths


async def _changed_by_nothing(stage: Stage, target: Target) -> set[Path]:
    nothing = Change(target=target, method=Method.JSON_PATCH, body=[])
    try:
        (probe,) = await rehearse([Job((0, 0), nothing, stage)], {}, explain=False)
    except Failed:
        return set()
    return {edit.path for edit in probe.effect.edits}


def _account(approved: Rehearsal, now: Effect, differing: Collection[Path]) -> str:
    """What changed and who changed it. It gives no values, which might be masked ones."""
    edited = [edit.path for edit in _edited(approved, now)]
    if not edited:
        return f"would now come out otherwise than reviewed, at {some(sorted(map(path_text, differing)))}"
    related = [path for path in edited if any(path[: len(other)] == other[: len(path)] for other in differing)]
    named = (path_text(path) + _by(managers_of(now.before or {}, path)) for path in related or edited)
    return f"has changed since the review: {some(named)}"


def _by(managers: list[str]) -> str:
    return f" (by {', '.join(managers)})" if managers else ""


def _drifted(approved: Rehearsal, what: str) -> Failure:
    return Failure(
        Code.DRIFTED, f"{approved.target} {what}. It was not written. Read it again, and propose a new plan."
    )
