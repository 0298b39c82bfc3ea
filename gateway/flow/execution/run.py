"""One run of one approved plan: in order, stopping at the first failure, and never sending a write twice."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from gateway.flow.changes.rehearsal import ATTEMPTS, Failed, Job
from gateway.flow.execution.check import Checker, Halt
from gateway.flow.execution.journal import Journal
from gateway.flow.execution.latecomers import latecomers
from gateway.flow.execution.lookahead import Lookahead
from gateway.flow.execution.waits import Waits
from gateway.flow.services import Services
from gateway.kube.errors import Refused, Unanswered
from gateway.model.change import REMOVALS, Action, Effect, Method, Outcome, Problem, Rehearsal, Status
from gateway.model.errors import Code, Failure
from gateway.model.objects import uid_of, version_of
from gateway.model.plan import Plan, Step
from gateway.model.principal import Principal
from gateway.model.resources import CRDS
from gateway.model.target import Key, Target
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
        self._waits = Waits(self._interrupt)
        self._removed: dict[Key, tuple[Target, str | None]] = {}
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

    async def _steps(self) -> Failure | None:
        steps, journal = self._plan.included, self._journal
        current = steps[0].id
        try:
            await self._lookahead.check_all(list(self._changes_of(steps)))
            for index, step in enumerate(steps):
                self._interrupt()
                current = step.id
                journal.note_step(step.but(status=Status.APPLYING))
                await self._step(step, steps[index + 1 :])
                journal.end_step(step.id, self._checker.call(step.id), None)
        except Stale:
            raise
        except Exception as error:
            if not isinstance(error, Failure):
                log.exception("Plan %s stopped on an internal error", self._plan.id)
            failure = (
                error if isinstance(error, Failure) else Failure(Code.INTERNAL, "The gateway failed; see its log.")
            )
            self._record(failure, current)
            return failure
        return None

    def _record(self, failure: Failure, current: int) -> None:
        journal, ended = self._journal, {}
        if journal.steps[current].status is Status.APPLYING:
            ended[current] = failure
        if isinstance(failure, Halt):
            if failure.ref not in journal.outcomes or journal.outcomes[failure.ref].status is Status.APPROVED:
                journal.note(Outcome(ref=failure.ref, status=Status.FAILED, error=Problem.of(failure)))
            ended[failure.ref[0]] = failure
        for step_id, cause in ended.items():
            journal.end_step(step_id, self._checker.call(step_id), cause)

    def _changes_of(self, steps: Iterable[Step]) -> Iterator[Rehearsal]:
        return chain.from_iterable(self._journal.changes[step.id] for step in steps)

    async def _step(self, step: Step, later: Sequence[Step]) -> None:
        changes = list(self._journal.changes[step.id])
        deadline = time.monotonic() + max((each.change.timeout_seconds for each in changes), default=0)
        while changes:
            await self._write_all(changes, () if step.wait_seconds or step.repeat else later, deadline)
            if evicted := [each for each in changes if each.action is Action.EVICT]:
                await self._journal.flush()
                await self._until_gone(evicted, deadline)
            changes = await self._latecomers(step, deadline) if step.repeat else []
        if step.wait_seconds and (changes := self._journal.changes[step.id]):
            await self._journal.flush()
            await self._waits.until_rolled_out(self._checker.stages[step.id].reader, changes, step.wait_seconds)

    async def _latecomers(self, step: Step, deadline: float) -> list[Rehearsal]:
        await self._journal.flush()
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
            await self._journal.flush()
            await self._waits.pause(1)
            changes, later = blocked, ()

    def _give_up(self, blocked: list[Rehearsal]) -> Failure:
        budgets = sorted({f"{each.target.namespace}/{one.name}" for each in blocked for one in each.facts.budgets})
        failure = Failure(
            Code.DISRUPTION_BLOCKED,
            f"A disruption budget ({', '.join(budgets) or 'added since the review'}) still blocked the eviction of "
            f"{blocked[0].target}{f' and {len(blocked) - 1} more' if blocked[1:] else ''} at the deadline. "
            "Add ready replicas, or propose the step again with `force`.",
        )
        for each in blocked:
            self._journal.note(Outcome(ref=each.ref, status=Status.FAILED, error=Problem.of(failure)))
        return failure

    async def _change(self, approved: Rehearsal, upcoming: Iterable[Rehearsal]) -> None:
        self._interrupt()
        fresh = self._lookahead.take(approved.ref) or await self._checked(approved, upcoming)
        for attempt in range(ATTEMPTS):
            refusal = await self._write(fresh)
            if refusal is None:
                return
            if refusal.status == 429:
                if approved.change.method is Method.EVICT:
                    raise _Blocked
                await self._waits.pause(1)
            # The server says that it did not write. If the object has changed meanwhile, it may still be as approved.
            tried = fresh
            await self._journal.flush()
            (fresh,) = await self._checker.check([approved])
            unchanged = version_of(fresh.effect.before) == version_of(tried.effect.before)
            if (unchanged and refusal.status not in (409, 429)) or attempt == ATTEMPTS - 1:
                raise Halt(approved.ref, self._scrubbed(tried, refusal))

    async def _checked(self, approved: Rehearsal, upcoming: Iterable[Rehearsal]) -> Rehearsal:
        await self._journal.flush()
        if approved.action is Action.CREATE:
            await self._until_gone([approved], time.monotonic() + approved.change.timeout_seconds)
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            try:
                return await self._lookahead.check_next(self._ready(upcoming))
            except Halt as halt:
                early = halt.code in (Code.DRY_RUN_FAILED, Code.FORBIDDEN) and time.monotonic() < deadline
                if halt.ref == approved.ref and not (approved.deferred and early):
                    raise
                if halt.code is Code.DRIFTED:
                    raise
            # A later change's trouble may pass by the time that its turn comes.
            upcoming = [approved]
            await self._waits.pause(0.1)

    def _ready(self, upcoming: Iterable[Rehearsal]) -> Iterator[Rehearsal]:
        """The first change, and those after it that have nothing to wait for."""
        for index, each in enumerate(upcoming):
            if index and each.target.key in self._removed:
                return
            yield each

    async def _until_gone(self, changes: list[Rehearsal], deadline: float) -> None:
        removed = [self._removed[each.target.key] for each in changes if each.target.key in self._removed]
        await self._waits.until_gone(self._checker.stages[changes[0].ref[0]].reader, removed, deadline)

    async def _write(self, fresh: Rehearsal) -> Refused | None:
        """Send one write, at most once. A refusal is returned only if it is certain that nothing was written."""
        journal, ref, live = self._journal, fresh.ref, fresh.effect.before
        if live is None and fresh.change.method in REMOVALS:
            journal.note(Outcome(ref=ref, status=Status.APPLIED))
            return None
        journal.note(Outcome(ref=ref, status=Status.APPLYING))
        try:
            await journal.flush()
            self._interrupt()
        finally:
            journal.note(Outcome(ref=ref, status=Status.APPROVED))
        try:
            reply = await self._checker.stages[ref[0]].writer.write(fresh.change, live)
        except Exception as error:
            if isinstance(error, Refused) and error.status < 500:
                return error
            cause = self._scrubbed(fresh, error) if isinstance(error, Failure) else Failure(Code.INTERNAL, "No answer.")
            if isinstance(error, Unanswered) and not error.maybe_sent:
                raise Halt(ref, cause) from None
            advice = (
                f"The write to {fresh.target} may or may not have happened, and was not sent again. Read it to see."
            )
            unknown = Halt(ref, Failure(cause.code, f"{cause.message} {advice}"))
            journal.note(Outcome(ref=ref, status=Status.UNKNOWN, error=Problem.of(unknown)))
            raise unknown from None
        journal.note(Outcome(ref=ref, status=Status.APPLIED, effect=Effect(before=live, after=reply.after)))
        if fresh.target.resource == CRDS:
            self._checker.stages[ref[0]].cluster.discovery.forget()
        if live is None:
            self._checker.created[fresh.target.key] = uid_of(reply.after)
        elif reply.after is None:
            self._removed[fresh.target.key] = fresh.target, uid_of(live)
        return None

    def _scrubbed(self, fresh: Rehearsal, cause: Failure) -> Failure:
        failed = Failed(Job(fresh.ref, fresh.change, self._checker.stages[fresh.ref[0]]), cause, fresh.effect.before)
        return Failure(Code.WRITE_FAILED if failed.code is Code.DRY_RUN_FAILED else failed.code, failed.message)

    def _interrupt(self) -> None:
        if self._lease_lost:
            raise Stale
        if self._journal.stop_requested:
            raise Failure(Code.INTERRUPTED, "The plan was canceled while it ran. What it had written stays.")
        if self._services.ledger.closing:
            raise Failure(Code.INTERRUPTED, "The gateway was stopped while the plan ran. Propose the rest again.")

    async def _heartbeat(self) -> None:
        try:
            while True:
                await asyncio.sleep(_BEAT_SECONDS)
                with suppress(Failure):
                    await self._journal.beat()
        except Stale:
            self._lease_lost = True
