"""A change: what a write tool asks for, what its rehearsal showed, and what became of it."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from gateway.model.decision import Finding, Level
from gateway.model.edits.diff import Edit, content, diff
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.target import Target

ASSIGNED = "<assigned at execution>"


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    def replace(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    EVICT = "evict"


class Method(StrEnum):
    APPLY = "apply"
    """The body is a manifest, for a forced server-side apply."""
    JSON_PATCH = "json_patch"
    MERGE_PATCH = "merge_patch"
    PUT_FIELDS = "put_fields"
    """A JSON patch whose `add` operations also add the maps that lead to them."""
    DELETE = "delete"
    """The body is DeleteOptions."""
    EVICT = "evict"
    """Likewise. It goes through the eviction API, which respects disruption budgets."""
    FORCE_EVICT = "force_evict"
    """Likewise. It deletes the pod, whatever the budgets say."""


REMOVALS = {Method.DELETE: Action.DELETE, Method.EVICT: Action.EVICT, Method.FORCE_EVICT: Action.EVICT}


class Change(Value):
    """A frozen request. Write tools return these and send nothing."""

    target: Target
    method: Method
    body: Any = Field(repr=False)
    warnings: tuple[str, ...] = ()
    """For the agent and the approver, so never anything that depends on a masked value."""
    restores: bool = False
    """An undo made it from the record, so it holds real values and nothing that an agent chose."""
    timeout_seconds: int = 300
    """How long the step's evictions may wait for budgets, and then for the pods to go."""

    @classmethod
    def put(cls, target: Target, *operations: Obj, warnings: Iterable[str] = ()) -> Self:
        return cls(target=target, method=Method.PUT_FIELDS, body=list(operations), warnings=tuple(warnings))

    @classmethod
    def delete(cls, target: Target, propagation: str = "Background", *, warnings: Iterable[str] = ()) -> Self:
        """The server's own default would orphan a Job's pods."""
        return cls(
            target=target, method=Method.DELETE, body={"propagationPolicy": propagation}, warnings=tuple(warnings)
        )


class Budget(Value):
    name: str
    disruptions_allowed: int
    evictions: int = 0
    """How many of the step's evictions fall under this budget."""


class Facts(Value):
    """A change's blast radius, for the policy and for the approver."""

    restarts: int = 0
    """Pods that will be replaced."""
    stops: int = 0
    """Pods that will go away."""
    dependents: dict[str, int] = Field(default_factory=dict)
    """What a delete takes with it, counted by kind: owned objects, or the contents of a Namespace or CRD."""
    examples: tuple[str, ...] = ()
    """Some of the dependents, by kind and name."""
    reclaim_policy: str = ""
    budgets: tuple[Budget, ...] = ()
    autoscaler: str = ""
    """The HorizontalPodAutoscaler that scales the target."""
    irreversible: str = ""
    """Why the change can't be undone; "" if it can."""
    unknown: tuple[str, ...] = ()
    """What could not be looked up."""


class Effect(Value):
    """An object before and after a change, as the API server gave them: unmasked."""

    before: Obj | None = Field(repr=False)
    after: Obj | None = Field(repr=False)
    assigned: tuple[tuple[str | int, ...], ...] = ()
    """Where a rehearsal's value is a placeholder for one that the cluster picks at execution."""

    @cached_property
    def sides(self) -> tuple[Obj | None, Obj | None]:
        """The content of both sides, as it is compared and, once masked, shown. Don't edit it."""
        return self._shown(self.before), self._shown(self.after)

    @property
    def edits(self) -> list[Edit]:
        """An update's diff, unmasked."""
        before, after = self.sides
        return diff(before, after) if before is not None and after is not None else []

    def _shown(self, obj: Obj | None) -> Obj | None:
        if obj is None:
            return None
        shown = content(obj)
        for path in self.assigned:
            if dig(shown, *path) is not None:
                dig(shown, *path[:-1])[path[-1]] = ASSIGNED
        return shown


class Status(StrEnum):
    """Of a step, and of each of its changes."""

    PENDING = "PENDING"
    APPROVED = "APPROVED"
    SKIPPED = "SKIPPED"
    APPLYING = "APPLYING"
    APPLIED = "APPLIED"
    FAILED = "FAILED"
    UNKNOWN = "UNKNOWN"


class RecordedFailure(Value):
    """A failure, as it is kept. The message is masked."""

    code: Code
    message: str

    @classmethod
    def of(cls, failure: Failure) -> Self:
        return cls(code=failure.code, message=failure.message)


Ref = tuple[int, int]
"""A step's id, and a change's index in that step."""


class Rehearsal(Value):
    """A change as it was rehearsed and judged: what a person approves."""

    ref: Ref
    change: Change
    action: Action
    effect: Effect
    deferred: bool = False
    """It can't be rehearsed before the changes that it needs have run, so `effect.after` is as submitted."""
    late: bool = False
    """It joined its step at execution: a pod that reached a node during its drain."""
    needs: tuple[Ref, ...] = ()
    facts: Facts = Field(default_factory=Facts)
    warnings: tuple[str, ...] = ()
    """For the agent and the approver. They include the change's own."""
    private_warnings: tuple[str, ...] = ()
    """For the approver alone, because they show whether a masked value differs."""
    level: Level | None = None
    """None until the policy has judged it."""
    findings: tuple[Finding, ...] = ()

    @property
    def target(self) -> Target:
        return self.change.target


class Outcome(Value):
    """What the journal says of a change. A change with no outcome was never sent."""

    ref: Ref
    status: Status
    effect: Effect | None = None
    """What really happened, once APPLIED. None if there was nothing to write."""
    error: RecordedFailure | None = None
