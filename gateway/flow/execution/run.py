"""One run of one approved plan: its steps in order, each change checked and then sent, until the first failure."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from gateway.flow.changes.rehearsal import ATTEMPTS
from gateway.flow.execution.check import Checker, Halt
from gateway.flow.execution.journal import Journal
from gateway.flow.execution.latecomers import latecomers
from gateway.flow.execution.lookahead import Lookahead
from gateway.flow.execution.sender import Sender
from gateway.flow.execution.waits import Waits
from gateway.flow.services import Services
from gateway.model.change import Action, Method, Outcome, RecordedFailure, Rehearsal, Status
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import version_of
from gateway.model.plan import Plan, Step
from gateway.model.principal import Principal
from gateway.model.text import some
from gateway.store.plans import Stale

log = logging.getLogger(__name__)

_BEAT_SECONDS = 2
_SETTLE_SECONDS = 15
"""How long a dependent change waits for the cluster to catch up: to serve a new kind, or to fill a new Namespace."""


class _Blocked(Exception):
    """A disruption budget refused an eviction, for now."""


class Run:
    def __init__(
        self, services: Services, plan: Plan, actor: Principal, holder: str, rehearsals: Sequence[Rehearsal]
    ) -> None:
        self._services, self._plan = services, plan
        self._journal = Journal(services, plan, holder, rehearsals)
        self._checker = Checker(services, plan, actor, rehearsals)
        self._lookahead = Lookahead(self._checker, lambda: services.policy.revision)
        self._sender = Sender(self._journal, self._checker, self._interrupt)
        self._waits = Waits(self._interrupt)
        self._lease_lost = False

    async def execute(self) -> None:
        heartbeat = asyncio.create_task(self._heartbeat())
        try:
            failure = await self._steps()
            canceled = failure is not None and failure.code is Code.INTERRUPTED and self._journal.stop_requested
            await self._journal.close(failure, canceled=canceled)
        except Stale:
            log.warning("Plan %s lost its lease, and was closed by recovery", self._plan.id)
        except Failure as unrecorded:
            log.error("The end of plan %s could not be recorded: %s", self._plan.id, unrecorded.message)
        finally:
            heartbeat.cancel()

    async def renew_lease(self) -> None:
        try:
            await self._journal.beat()
        except Stale:
            self._lease_lost = True

    async def _steps(self) -> Failure | None:
        """What stopped the plan, if anything did."""
        steps, journal = self._plan.included, self._journal
        try:
            await self._lookahead.check_all(list(self._changes_of(steps)))
            for index, step in enumerate(steps):
                self._interrupt()
                journal.note_step(step.replace(status=Status.APPLYING))
                await self._step(step, steps[index + 1 :])
                journal.end_step(step.id, self._checker.call(step.id), None)
            return None
        except Stale:
            raise
        except Failure as stop:
            failure = stop
        except Exception:
            log.exception("Plan %s stopped on an internal error", self._plan.id)
            failure = Failure(Code.INTERNAL, "The gateway failed; see its log.")
        journal.stop(failure, self._checker.call, at=failure.ref if isinstance(failure, Halt) else None)
        return failure

    def _changes_of(self, steps: Iterable[Step]) -> Iterator[Rehearsal]:
        return chain.from_iterable(self._journal.changes[step.id] for step in steps)

    async def _step(self, step: Step, later: Sequence[Step]) -> None:
        approved = changes = list(self._journal.changes[step.id])
        if not approved:
            return
        await self._lookahead.begin_step(approved[0])
        deadline = time.monotonic() + max(each.change.timeout_seconds for each in approved)
        while changes:
            await self._write_all(changes, later, deadline)
            await self._until_gone([each for each in changes if each.action is Action.EVICT], deadline)
            changes = await self._latecomers(step, deadline) if step.repeat else []
        if step.wait_seconds:
            await self._before_waiting()
            await self._waits.until_rolled_out(self._checker.stages[step.id].reader, approved, step.wait_seconds)

    async def _latecomers(self, step: Step, deadline: float) -> list[Rehearsal]:
        await self._before_waiting()
        late = await latecomers(self._checker, self._plan, step, self._journal.changes[step.id])
        if late and time.monotonic() > deadline:
            raise Failure(Code.TIMEOUT, f"Pods keep arriving, such as {late[0].target}. Stop their controller first.")
        self._journal.note_late(late)
        return late

    async def _write_all(self, changes: list[Rehearsal], later: Sequence[Step], deadline: float) -> None:
        """An eviction that a budget blocks waits its turn again, so that it holds up no other pod."""
        while True:
            queue, blocked = deque(changes), []
            while queue:
                try:
                    await self._change(queue[0], chain(queue, self._changes_of(later)))
                except _Blocked:
                    blocked.append(queue[0])
                queue.popleft()
            if not blocked:
                return
            if time.monotonic() >= deadline:
                raise self._give_up(blocked)
            await self._before_waiting()
            await self._waits.pause(1)
            changes, later = blocked, ()

    def _give_up(self, blocked: list[Rehearsal]) -> Failure:
        budgets = sorted({f"{each.target.namespace}/{one.name}" for each in blocked for one in each.facts.budgets})
        failure = Failure(
            Code.DISRUPTION_BLOCKED,
            f"A disruption budget ({', '.join(budgets) or 'added since the review'}) still blocked the eviction of "
            f"{some((str(each.target) for each in blocked), 1)} at the deadline. "
            "Add ready replicas, or propose the step again with `force`.",
        )
        for each in blocked:
            self._journal.note(Outcome(ref=each.ref, status=Status.FAILED, error=RecordedFailure.of(failure)))
        return failure

    async def _change(self, approved: Rehearsal, upcoming: Iterable[Rehearsal]) -> None:
        """Check and send. Only a write that the server has refused is ever followed by another, after a new check."""
        self._interrupt()
        fresh = self._lookahead.take(approved.ref) or await self._checked(approved, upcoming)
        for attempt in range(1, ATTEMPTS + 1):
            if (refusal := await self._sender.send(fresh)) is None:
                return
            if refusal.status == 429 and approved.change.method is Method.EVICT:
                raise _Blocked
            await self._journal.flush()
            if refusal.status == 429:
                await self._waits.pause(1)
            tried, (fresh,) = fresh, await self._checker.check([approved])
            overtaken = version_of(fresh.effect.before) != version_of(tried.effect.before)
            if not (overtaken or refusal.status in (409, 429)) or attempt == ATTEMPTS:
                raise self._sender.halt(tried, refusal)

    async def _checked(self, approved: Rehearsal, upcoming: Iterable[Rehearsal]) -> Rehearsal:
        await self._journal.flush()
        if approved.effect.before is None:
            await self._until_gone([approved], time.monotonic() + approved.change.timeout_seconds)
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            try:
                return await self._lookahead.check_next(self._ready(upcoming))
            except Halt as halt:
                too_early = approved.deferred and halt.code in (Code.DRY_RUN_FAILED, Code.FORBIDDEN)
                if not too_early or time.monotonic() > deadline:
                    raise
            upcoming = [approved]
            await self._waits.pause(0.1)

    def _ready(self, upcoming: Iterable[Rehearsal]) -> Iterator[Rehearsal]:
        """The first change, and those after it that have nothing to wait for."""
        for index, each in enumerate(upcoming):
            if index and each.target.key in self._sender.removed:
                return
            yield each

    async def _until_gone(self, changes: list[Rehearsal], deadline: float) -> None:
        """Wait for those of these changes' objects that this run has removed."""
        if removed := [sent for each in changes if (sent := self._sender.removed.get(each.target.key))]:
            await self._before_waiting()
            await self._waits.until_gone(self._checker.stages[changes[0].ref[0]].reader, removed, deadline)

    async def _before_waiting(self) -> None:
        """The record must not lag behind while the plan waits, and no check made before a wait counts after it."""
        await self._journal.flush()
        self._lookahead.forget()

    def _interrupt(self) -> None:
        if self._lease_lost:
            raise Stale
        if self._journal.stop_requested:
            raise Failure(Code.INTERRUPTED, "The plan was canceled while it ran. What it had written stays.")
        if self._services.ledger.closing:
            raise Failure(Code.INTERRUPTED, "The gateway was stopped while the plan ran. Propose the rest again.")

    async def _heartbeat(self) -> None:
        while not self._lease_lost:
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(Failure):
                await self.renew_lease()
