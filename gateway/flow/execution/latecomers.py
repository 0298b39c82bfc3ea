"""A drain approves "empty this node", so a controller's pod that has arrived since the review goes too."""

from collections.abc import Sequence

from gateway.flow.changes.blast import with_facts
from gateway.flow.changes.rehearsal import Job, rehearse
from gateway.flow.execution.check import Checker
from gateway.model.change import Action, Method, Rehearsal
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import controller_of
from gateway.model.plan import Plan, Step
from gateway.tools.registry import cluster_tools


async def latecomers(checker: Checker, plan: Plan, step: Step, done: Sequence[Rehearsal]) -> list[Rehearsal]:
    """The evictions that the step's tool finds now. Each is held to the level and findings that the approver saw."""
    stage = checker.stages[step.id]
    found = await cluster_tools()[step.tool].function(stage.preview(plan.id, {}), **step.repeat or {})
    evictions = [change for change in found if change.method in (Method.EVICT, Method.FORCE_EVICT)]
    jobs = [Job((step.id, len(done) + index), change, stage) for index, change in enumerate(evictions)]
    late = [each for each in await rehearse(jobs, {}, explain=False) if each.action is Action.EVICT]
    for each in late:
        if each.effect.before and not controller_of(each.effect.before):
            raise Failure(
                Code.DRIFTED,
                f"{each.target} has reached the node since the review, and no controller would replace it. "
                "It was left alone. Propose the drain again.",
            )
    seen = tuple({(finding.rule, finding.effect): finding for each in done for finding in each.findings}.values())
    return [each.replace(late=True, level=step.level, findings=seen) for each in await with_facts(stage.survey(), late)]
