"""Whether a change would still do what was approved."""

from collections.abc import Collection

from gateway.flow.changes.stage import Stage
from gateway.model.change import Action, Change, Effect, Method, Rehearsal
from gateway.model.diff import Edit, Path, content, diff, path_text, same
from gateway.model.errors import Code, Failure
from gateway.model.managers import managers_of
from gateway.model.objects import CHANGE_CAUSE, Obj, uid_of

_CAUSE = ("metadata", "annotations", CHANGE_CAUSE)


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
    if differing and (differing := differing - await _volatile(stage, approved)):
        raise _drifted(approved, _account(approved, now, differing))


def explain_failure(approved: Rehearsal, live: Obj) -> Failure | None:
    """A rehearsal that passed at the review fails now. If the object has changed since, that is drift."""
    now = Effect(before=live, after=None, assigned=approved.effect.assigned)
    paths = {edit.path for edit in _edited(approved, now)}
    return _drifted(approved, _account(approved, now, paths)) if paths else None


def _edited(approved: Rehearsal, now: Effect) -> list[Edit]:
    return diff(approved.effect.sides[0] or {}, now.sides[0] or {})


async def _volatile(stage: Stage, approved: Rehearsal) -> set[Path]:
    """The paths that any write changes, such as a webhook's time stamp."""
    nothing = Change(target=approved.target, method=Method.JSON_PATCH, body=[])
    for _ in range(3):
        try:
            live = await stage.reader.find(approved.target)
            after = live and (await stage.writer.rehearse(nothing, live)).after
        except Failure:
            continue
        return {edit.path for edit in diff(content(live), content(after))} if live and after else set()
    return set()


def _account(approved: Rehearsal, now: Effect, differing: Collection[Path]) -> str:
    """What changed and who changed it. It gives no values, which might be masked ones."""
    edited = [edit.path for edit in _edited(approved, now)]
    if not edited:
        return f"would now come out otherwise than reviewed, at {', '.join(sorted(map(path_text, differing))[:5])}"
    related = [path for path in edited if any(path[: len(other)] == other[: len(path)] for other in differing)]
    paths = related or edited
    named = [path_text(path) + _by(managers_of(now.before or {}, path)) for path in paths[:5]]
    return f"has changed since the review: {', '.join(named)}" + (f" and {len(paths) - 5} more" if paths[5:] else "")


def _by(managers: list[str]) -> str:
    return f" (by {', '.join(managers)})" if managers else ""


def _drifted(approved: Rehearsal, what: str) -> Failure:
    return Failure(
        Code.DRIFTED, f"{approved.target} {what}. It was not written. Read it again, and propose a new plan."
    )
