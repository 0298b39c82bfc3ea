"""Turns requests for steps into rehearsed and judged steps. A draft stores nothing and writes nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import orjson

from gateway.flow import gate
from gateway.flow.call import Call
from gateway.flow.changes import secrecy
from gateway.flow.changes.blast import with_facts
from gateway.flow.changes.rehearsal import Job, rehearse
from gateway.flow.changes.stage import Stage
from gateway.flow.changes.survey import Survey
from gateway.flow.execution.journal import action_of, common_target
from gateway.flow.services import Services
from gateway.model.audit import Entry, Event
from gateway.model.change import Action, Change, Rehearsal
from gateway.model.edits.diff import ABSENT
from gateway.model.errors import Code, Failure, invalid
from gateway.model.masks import Masks
from gateway.model.plan import MAX_CHANGES, Plan, Reach, Step, check_step_count
from gateway.model.principal import Principal
from gateway.model.text import some
from gateway.tools.registry import cluster_tools
from gateway.worker import in_thread_if_large

_MOST_WARNINGS = 20
_LARGE_BYTES = 2**20
_LARGEST_REQUEST = 3 * 2**20
"""The API server's limit, which a change that can't be rehearsed yet would otherwise meet only at execution."""


@dataclass(frozen=True, slots=True)
class Request:
    tool: str
    args: Mapping[str, Any]
    description: str
    wait_seconds: int = 0


@dataclass(frozen=True, slots=True)
class Drafted:
    step: Step
    rehearsals: list[Rehearsal]
    masks: Masks
    call: Call
    dry_run: bool

    @property
    def load(self) -> object:
        """The objects to diff. Their size decides whether to use a thread."""
        return [(each.effect.before, each.effect.after) for each in self.rehearsals if each.action is Action.UPDATE]

    def entry(self, plan: Plan) -> Entry:
        self.call.plan, self.call.target = plan, common_target(self.rehearsals)
        return self.call.step_entry(
            Event.STEP_ACCEPTED, plan.steps[self.step.id - 1], action=action_of(self.rehearsals)
        )


class Draft:
    """Use it in a `with` block: once it has grown large it waits for its turn, and keeps that to the block's end."""

    def __init__(self, services: Services, caller: Principal, plan: Plan, earlier: Sequence[Rehearsal] = ()) -> None:
        self._services, self._caller, self._plan = services, caller, plan
        self._planned = {each.target.key: each for each in earlier}
        self._count = len(earlier)
        self._surveys: dict[str, Survey] = {}
        self._bytes, self._has_turn = 0, False
        self.added: list[Drafted] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_turn:
            self._services.large_draft.release()

    @property
    def plan(self) -> Plan:
        return self._plan.replace(steps=(*self._plan.steps, *(each.step for each in self.added)))

    @property
    def rehearsals(self) -> list[Rehearsal]:
        return [rehearsal for each in self.added for rehearsal in each.rehearsals]

    async def add(self, request: Request) -> Drafted:
        """A step that is refused stays out, and goes on the record."""
        call = Call(self._caller, request.tool[:100], plan=self._plan if self._plan.version else None)
        try:
            tool = cluster_tools().get(request.tool)
            if tool is None or tool.kind != "write":
                names = ", ".join(name for name, each in cluster_tools().items() if each.kind == "write")
                raise invalid(f"{call.tool!r} is not a write tool, so it can't be a step. The write tools: {names}.")
            admitted = await gate.admit(self._services, call, tool, request.args, in_plan=True)
            return await self.add_admitted(call, admitted, request)
        except Failure as failure:
            await self._services.ledger.add(call.entry(Event.STEP_REFUSED, failure, level=call.level))
            raise

    async def add_admitted(self, call: Call, admitted: gate.Admitted, request: Request) -> Drafted:
        step_id = len(self._plan.steps) + len(self.added) + 1
        if not self._plan.undo_of:
            check_step_count(step_id)
        stage = Stage(admitted.cluster, self._caller, admitted.decision)
        rehearsals = await self._judged(call, stage, await self._rehearsed(stage, step_id, admitted))
        step = Step(
            id=step_id,
            tool=admitted.tool.name,
            description=request.description,
            level=admitted.decision.level,
            reach=tuple(
                dict.fromkeys(Reach(place=each.target.place, level=each.level) for each in rehearsals if each.level)
            ),
            changes=len(rehearsals),
            needs=tuple(sorted({ref[0] for each in rehearsals for ref in each.needs} - {step_id})),
            wait_seconds=request.wait_seconds,
            repeat=admitted.arguments if admitted.tool.repeats else None,
            warnings=_warnings(rehearsals),
        )
        self.added.append(Drafted(step, rehearsals, stage.masks, call, admitted.dry_run))
        self._planned |= {each.target.key: each for each in rehearsals}
        self._count += len(rehearsals)
        return self.added[-1]

    async def _rehearsed(self, stage: Stage, step_id: int, admitted: gate.Admitted) -> list[Rehearsal]:
        preview = stage.preview(self._plan.id, self._planned)
        changes = await admitted.tool.function(preview, **admitted.arguments)
        if self._count + len(changes) > MAX_CHANGES:
            raise Failure(Code.TOO_LARGE, f"A plan holds at most {MAX_CHANGES:,} changes. Split it into several.")
        if self._plan.undo_of:
            changes = [change.replace(restores=True) for change in changes]
        bodies = [change.body for change in changes]
        await in_thread_if_large(bodies, _screen, changes)
        self._bytes += len(orjson.dumps([bodies, *preview.seen.values()]))
        if self._bytes > _LARGE_BYTES and not self._has_turn:
            self._has_turn = await self._services.large_draft.acquire()
        jobs = [
            Job((step_id, index), change, stage, preview.seen.get(change.target.key, ABSENT))
            for index, change in enumerate(changes)
        ]
        survey = self._surveys.setdefault(stage.cluster.id, stage.survey())
        rehearsals = await rehearse(jobs, self._planned, explain=True)
        return await with_facts(survey, rehearsals, self._planned.values())

    async def _judged(self, call: Call, stage: Stage, rehearsals: list[Rehearsal]) -> list[Rehearsal]:
        siblings = Counter(each.action for each in rehearsals)
        decision = await self._services.policy.changes(
            self._caller, call.tool, rehearsals, stage.masks, siblings=siblings
        )
        call.note(decision).enforce()
        return [
            each.replace(level=verdict.level, findings=verdict.findings)
            for each, verdict in zip(rehearsals, decision.verdicts, strict=True)
        ]


def _screen(changes: list[Change]) -> None:
    for change in changes:
        if len(orjson.dumps(change.body)) > _LARGEST_REQUEST:
            raise Failure(Code.TOO_LARGE, f"{change.target} passes the API server's limit of 3 MB. Split it up.")
        secrecy.refuse_markers(change)


def _warnings(rehearsals: list[Rehearsal]) -> tuple[str, ...]:
    """What the agent should know, each thing once. The plan's page has them all, change by change."""
    targets: dict[str, list[str]] = {}
    findings = [(finding, each) for each in rehearsals for finding in each.findings]
    # What raises the level comes first, so that it is never among those that are cut.
    for finding, each in sorted(findings, key=lambda pair: pair[0].effect == "warn"):
        targets.setdefault(f"{finding.message} {finding.remedy}", []).append(str(each.target))
    for each in rehearsals:
        for text in each.warnings:
            targets.setdefault(text, []).append(str(each.target))
    lines = [
        text if len(rehearsals) == 1 or names[0] in text else f"{some(names, 1)}: {text}"
        for text, names in targets.items()
    ]
    if len(lines) > _MOST_WARNINGS:
        lines[_MOST_WARNINGS:] = [f"{len(lines) - _MOST_WARNINGS} more warnings are on the plan's page."]
    return tuple(lines) if rehearsals else ("Nothing matches, so this step changes nothing.",)
