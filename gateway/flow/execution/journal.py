"""A running plan's record. Each write is recorded before it is sent, and again once it is answered."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence

from gateway.flow.call import Call
from gateway.flow.services import Services
from gateway.model.audit import Entry, Event, now
from gateway.model.change import Action, Outcome, RecordedFailure, Ref, Rehearsal, Status
from gateway.model.decision import PlanStatus
from gateway.model.errors import Code, Failure
from gateway.model.plan import Plan, Step
from gateway.model.target import RequestedTarget

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 60
_MOST_REPORTED = 150


class Journal:
    """Notes gather until `flush`, so that one write's answer and the next write's intent share a transaction."""

    def __init__(self, services: Services, plan: Plan, holder: str, rehearsals: Sequence[Rehearsal]) -> None:
        self._services, self._plan, self._holder = services, plan, holder
        self.steps = {step.id: step for step in plan.steps}
        self.changes: dict[int, list[Rehearsal]] = {step.id: [] for step in plan.steps}
        for each in rehearsals:
            self.changes[each.ref[0]].append(each)
        self.outcomes: dict[Ref, Outcome] = {}
        self.stop_requested = plan.stop_requested
        self._unsaved_outcomes: dict[Ref, Outcome] = {}
        self._unsaved_steps: dict[int, Step] = {}
        self._unsaved_changes: list[Rehearsal] = []
        self._unsaved_entries: list[Entry] = []

    def note(self, outcome: Outcome) -> None:
        self.outcomes[outcome.ref] = self._unsaved_outcomes[outcome.ref] = outcome

    def note_step(self, step: Step) -> None:
        self.steps[step.id] = self._unsaved_steps[step.id] = step

    def note_late(self, rehearsals: Sequence[Rehearsal]) -> None:
        for each in rehearsals:
            self.changes[each.ref[0]].append(each)
        self._unsaved_changes += rehearsals

    def end_step(self, step_id: int, call: Call, failure: Failure | None) -> None:
        step, changes = self.steps[step_id], self.changes[step_id]
        statuses = [self._status(each.ref) for each in changes]
        status = Status.UNKNOWN if Status.UNKNOWN in statuses else Status.FAILED if failure else Status.APPLIED
        error = RecordedFailure.of(failure) if failure else None
        self.note_step(
            step.replace(status=status, error=error, report=_report(changes, statuses, failed=bool(failure)))
        )
        call.target = common_target(changes)
        self._unsaved_entries.append(call.step_entry(Event.STEP_EXECUTED, step, failure, action=action_of(changes)))

    def stop(self, failure: Failure, call_of: Callable[[int], Call], at: Ref | None = None) -> None:
        """End the step that is running, and the one whose change `at` has failed its check, if that is another."""
        if at and self._status(at) is Status.SKIPPED:
            self.note(Outcome(ref=at, status=Status.FAILED, error=RecordedFailure.of(failure)))
        for step in list(self.steps.values()):
            running = step.status is Status.APPLYING
            begun = running and any(self._status(each.ref) is not Status.SKIPPED for each in self.changes[step.id])
            to_blame = step.id == at[0] if at else running and failure.code is not Code.INTERRUPTED
            if begun or to_blame:
                self.end_step(step.id, call_of(step.id), failure)

    async def beat(self) -> None:
        """Renew the lease."""
        self.stop_requested |= await self._services.store.plans.journal(self._plan.id, self._holder)

    async def flush(self, end: Plan | None = None) -> None:
        outcomes, steps = list(self._unsaved_outcomes.values()), list(self._unsaved_steps.values())
        if not (outcomes or steps or end):
            return
        self.stop_requested |= await self._services.store.plans.journal(
            self._plan.id,
            self._holder,
            outcomes=outcomes,
            steps=steps,
            rehearsals=self._unsaved_changes,
            audit=self._unsaved_entries,
            end=end,
        )
        entries = self._unsaved_entries
        self._unsaved_outcomes, self._unsaved_steps, self._unsaved_changes, self._unsaved_entries = {}, {}, [], []
        self._services.ledger.publish(entries, end or (self._plan if steps else None))

    async def close(self, failure: Failure | None, *, canceled: bool = False) -> None:
        """End the plan. If the store stays down, its lease runs out and recovery ends it."""
        for step in self.steps.values():
            if step.status in (Status.APPROVED, Status.APPLYING):
                self.note_step(step.replace(status=Status.SKIPPED))
        for outcome in list(self.outcomes.values()):
            if outcome.status is Status.APPROVED:
                self.note(outcome.replace(status=Status.SKIPPED))
        if failure is None:
            status = PlanStatus.APPLIED
        elif any(outcome.effect or outcome.status is Status.UNKNOWN for outcome in self.outcomes.values()):
            status = PlanStatus.PARTIAL_APPLIED
        else:
            status = PlanStatus.CANCELED if canceled else PlanStatus.FAILED
        reason = failure.message if failure else ""
        end = self._plan.replace(
            status=status, since=now(), expires_at=None, reason=reason, steps=(*self.steps.values(),)
        )
        self._unsaved_entries.append(Call(None, plan=end).entry(Event.PLAN_ENDED, failure, action=status.value))
        deadline = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        while True:
            try:
                return await self.flush(end)
            except Failure:
                if self._services.ledger.closing or asyncio.get_running_loop().time() > deadline:
                    raise
                log.warning("Plan %s has stopped, and its end waits for the database", self._plan.id)
            await asyncio.sleep(0.5)

    def _status(self, ref: Ref) -> Status:
        outcome = self.outcomes.get(ref)
        return outcome.status if outcome and outcome.status is not Status.APPROVED else Status.SKIPPED


def common_target(changes: Sequence[Rehearsal]) -> RequestedTarget:
    """What the targets of a step's changes have in common."""
    targets = (each.target for each in changes)
    aims = {(*each.place, each.resource.group, each.resource.plural, each.name) for each in targets}
    return RequestedTarget(*(values[0] if len(set(values)) == 1 else "" for values in zip(*aims, strict=True)))


def action_of(changes: Sequence[Rehearsal]) -> str:
    return ",".join(sorted({each.action.value for each in changes}))


def _report(changes: list[Rehearsal], statuses: list[Status], *, failed: bool) -> tuple[str, ...]:
    """Every eviction, and where a step of several changes stopped."""
    lines = []
    if failed and len(changes) > 1:
        lines.append("Changes: " + ", ".join(f"{count} {status}" for status, count in Counter(statuses).items()))
    evictions = [pair for pair in zip(changes, statuses, strict=True) if pair[0].action is Action.EVICT]
    evictions.sort(key=lambda pair: pair[1] is Status.APPLIED)
    lines += [f"{each.target}: {status}" for each, status in evictions[:_MOST_REPORTED]]
    if len(evictions) > _MOST_REPORTED:
        lines.append(f"{len(evictions) - _MOST_REPORTED} more pods are on the plan's page.")
    return tuple(lines)
