"""Before anything is written: rehearse again, compare with what was approved, and ask today's policy."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from gateway.flow import gate
from gateway.flow.call import Call
from gateway.flow.changes import drift
from gateway.flow.changes.blast import with_facts
from gateway.flow.changes.rehearsal import Failed, Job, rehearse
from gateway.flow.changes.stage import Stage
from gateway.flow.services import Services
from gateway.model.change import Ref, Rehearsal
from gateway.model.edits.diff import ABSENT, Mark
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import uid_of
from gateway.model.plan import Plan
from gateway.model.principal import Principal
from gateway.model.target import Key, RequestedTarget
from gateway.tools.registry import cluster_tools

_NOT_THE_OBJECTS_FAULT = (Code.FORBIDDEN, Code.CLUSTER_UNREACHABLE, Code.TIMEOUT)


class Halt(Failure):
    """The plan can't go on, because of this change."""

    def __init__(self, ref: Ref, failure: Failure) -> None:
        super().__init__(failure.code, failure.message)
        self.ref = ref


class Checker:
    def __init__(self, services: Services, plan: Plan, actor: Principal, rehearsals: Sequence[Rehearsal]) -> None:
        self._services, self._plan = services, plan
        self._siblings = {
            step_id: Counter(each.action for each in changes)
            for step_id, changes in groupby(rehearsals, lambda each: each.ref[0])
        }
        self._calls = {step.id: Call(actor, step.tool, plan=plan) for step in plan.steps}
        self.stages: dict[int, Stage] = {}
        """For each step, as of its latest check."""
        self.created: dict[Key, str | None] = {}
        """The UIDs of the objects that this run has created."""

    def call(self, step_id: int) -> Call:
        return self._calls[step_id]

    async def check(self, approved: Sequence[Rehearsal]) -> list[Rehearsal]:
        """The fresh rehearsals of these changes, or Halt."""
        fresh, seen = await self.rehearsed(approved), {each.ref: each for each in approved}
        surveys = {stage.cluster.id: stage.survey() for stage in set(self.stages.values())}
        for step_id, changes in groupby(fresh, lambda each: each.ref[0]):
            call, stage = self._calls[step_id], self.stages[step_id]
            judged = await with_facts(surveys[stage.cluster.id], list(changes))
            for each in judged:
                try:
                    drift.check_reach(seen[each.ref], each.facts, self.created)
                except Failure as failure:
                    raise Halt(each.ref, failure) from None
            try:
                decision = await self._services.policy.changes(
                    call.principal,
                    call.tool,
                    judged,
                    stage.masks,
                    siblings=self._siblings.get(step_id) or Counter(each.action for each in judged),
                    approved=self._plan,
                )
                call.note(decision).enforce()
            except Failure as failure:
                raise Halt(judged[0].ref, failure) from None
        return fresh

    async def rehearsed(self, approved: Sequence[Rehearsal]) -> list[Rehearsal]:
        """The part of a check that looks for drift."""
        await self._stage(approved)
        jobs = [
            Job(each.ref, each.change, self.stages[each.ref[0]], ABSENT if each.needs else each.effect.before)
            for each in approved
        ]
        try:
            fresh = await rehearse(jobs, {}, explain=False)
        except Failed as failed:
            old = next(each for each in approved if each.ref == failed.ref)
            raise Halt(old.ref, self._cause(old, failed)) from None
        for old, new in zip(approved, fresh, strict=True):
            try:
                drift.check_identity(old, new.effect.before, self._uid(old))
                await drift.check_content(self.stages[old.ref[0]], old, new)
            except Failure as failure:
                raise Halt(old.ref, failure) from None
        return [
            new.replace(deferred=old.deferred, late=old.late, level=old.level, findings=old.findings)
            for old, new in zip(approved, fresh, strict=True)
        ]

    async def admit(self, change: Rehearsal) -> str:
        """Ask whether this change's step may use its tool on its cluster. Returns the revision that said so."""
        step_id, cluster_id = change.ref[0], change.target.cluster
        call = self._calls[step_id]
        call.target = RequestedTarget(cluster=cluster_id)
        try:
            tool = cluster_tools().get(call.tool)
            decision = await gate.ask(self._services, call, tool, in_plan=not self._plan.direct)
            decision.enforce()
            self.stages[step_id] = Stage(self._services.clusters.get(cluster_id), call.principal, decision)
        except Failure as failure:
            raise Halt(change.ref, failure) from None
        return decision.revision

    async def _stage(self, approved: Sequence[Rehearsal]) -> None:
        asked: dict[tuple[str, str], Stage] = {}
        for each in approved:
            step_id = each.ref[0]
            question = self._calls[step_id].tool, each.target.cluster
            if question not in asked:
                await self.admit(each)
                asked[question] = self.stages[step_id]
            self.stages[step_id] = asked[question]

    def _uid(self, approved: Rehearsal) -> str | None:
        return self.created.get(approved.target.key) or uid_of(approved.effect.before)

    def _cause(self, approved: Rehearsal, failed: Failed) -> Failure:
        if isinstance(failed.live, Mark):
            return failed
        try:
            drift.check_identity(approved, failed.live, self._uid(approved))
        except Failure as drifted:
            return drifted
        if failed.live is None or approved.needs or failed.code in _NOT_THE_OBJECTS_FAULT:
            return failed
        return drift.explain_failure(approved, failed.live) or failed
