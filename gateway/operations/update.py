"""What applies and patches have in common: their blast radius, and what counts as drift."""

from dataclasses import replace
from typing import Any

from gateway.graph import facts as blast
from gateway.graph.view import Graph
from gateway.masking.masks import Masks
from gateway.model.change import Change, Effect, Facts, Method, Rehearsal
from gateway.model.edits.diff import Path, diff, path_text, same
from gateway.model.kubernetes.objects import CHANGE_CAUSE
from gateway.model.text import some
from gateway.operations import one_way
from gateway.operations.base import Operation
from gateway.operations.delete import deleting

_NOBODY = "plangate-rehearsal"
_CAUSE = ("metadata", "annotations", CHANGE_CAUSE)


class Update(Operation):
    async def facts(self, graph: Graph) -> Facts:
        if graph.change.effect.before is None:
            return one_way.of_create(graph.change.target)
        return one_way.of_update(graph.change, await blast.of_update(graph))

    async def obstacles_to_undo(self, graph: Graph, facts: Facts) -> Facts:
        facts = facts.losing(await one_way.lacks_an_owner(graph), partly=False)
        return facts.losing(await one_way.has_transition_rule(graph), partly=True)

    def undo_probe(self, change: Rehearsal) -> Change | None:
        """An empty patch shows admission the object as it is. Of a create, RBAC is asked once for its whole kind."""
        if change.effect.before is None:
            return deleting(replace(change.target, name=_NOBODY))
        return None if change.needs else Change(target=change.target, method=Method.JSON_PATCH, body=[])

    def why_no_effect(self, change: Change, effect: Effect, masks: Masks) -> tuple[str, ...]:
        asked = Effect(before=effect.before, after=self.predict(change, effect.before))
        held, wanted = (masks.hidden(side, change.target.resource.type) or {} for side in asked.sides)
        ignored = [path_text(edit.path) for edit in diff(held, wanted) if not self._is_met(edit.after, edit.before)]
        why = f"It changes nothing: the cluster ignores {some(ignored)}, sets it back, or has it in another spelling."
        return (why,) if ignored else ()

    def _is_met(self, wanted: Any, held: Any) -> bool:
        """Whether a value that differs from the object's is still what the change asks for."""
        return False

    def differences(self, approved: Rehearsal, now: Effect) -> set[Path]:
        """The whole diff must be the approved one, if one was rehearsed."""
        if approved.deferred:
            return super().differences(approved, now)
        old, new = (
            {edit.path: (None if edit.path == _CAUSE else edit.before, edit.after) for edit in effect.edits}
            for effect in (approved.effect, now)
        )
        return {path for path in old.keys() | new.keys() if not same(old.get(path), new.get(path))}
