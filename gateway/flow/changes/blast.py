"""How far a step's changes reach. These are facts: what follows from them is the policy's to say."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence

from gateway.flow.changes.reversibility import irreversible
from gateway.flow.changes.survey import Found, Survey
from gateway.model.change import Action, Budget, Facts, Method, Rehearsal
from gateway.model.edits.diff import same
from gateway.model.errors import Failure
from gateway.model.kubernetes import resources as kinds
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.selectors import selects
from gateway.model.target import Resource, Target

_EXAMPLES = 20


async def with_facts(
    survey: Survey, rehearsals: Sequence[Rehearsal], planned: Iterable[Rehearsal] = ()
) -> list[Rehearsal]:
    """The changes of one step, each with its blast radius. `planned` is the last earlier change to each object."""
    touched = [each for each in rehearsals if each.effect.before is not None]
    scalers = [each for each in planned if each.target.resource.type == kinds.AUTOSCALERS.type]
    found = await asyncio.gather(*(_facts(survey, each, scalers) for each in touched))
    facts = {each.ref: fact for each, fact in zip(touched, found, strict=True)}
    evictions = Counter(
        (each.target.namespace, budget.name)
        for each in touched
        if each.action is Action.EVICT and _is_running(each.effect.before)
        for budget in facts[each.ref].budgets
    )
    for each in touched:
        fact = facts[each.ref]
        budgets = tuple(one.replace(evictions=evictions[each.target.namespace, one.name]) for one in fact.budgets)
        facts[each.ref] = fact.replace(budgets=budgets, irreversible=irreversible(each, fact))
    return [_with(each, facts[each.ref]) if each.ref in facts else each for each in rehearsals]


def _is_running(pod: Obj | None) -> bool:
    """Any other pod is evicted whatever its budget says."""
    return dig(pod, "status", "phase") == "Running" and not dig(pod, "metadata", "deletionTimestamp")


def _with(rehearsal: Rehearsal, facts: Facts) -> Rehearsal:
    """Each eviction's dry-run passes under a budget of one, so only the count shows that some will have to wait."""
    forced = rehearsal.change.method is Method.FORCE_EVICT
    warnings = (
        f"The disruption budget {budget.name} allows {budget.disruptions_allowed} of this step's {budget.evictions} "
        f"evictions now. {'`force` overrides it.' if forced else 'The others are retried until the deadline.'}"
        for budget in facts.budgets
        if budget.evictions > budget.disruptions_allowed
    )
    return rehearsal.replace(facts=facts, warnings=(*rehearsal.warnings, *warnings))


async def _facts(survey: Survey, rehearsal: Rehearsal, scalers: list[Rehearsal]) -> Facts:
    target, before, after = rehearsal.target, rehearsal.effect.before or {}, rehearsal.effect.after
    facts = Facts(stops=1) if target.resource == kinds.PODS and after is None else Facts()
    if after is not None and target.resource in kinds.WORKLOADS.values():
        facts = _rollout(before, after)
    elif rehearsal.action is Action.DELETE:
        taken = await _taken(survey, rehearsal, before)
        counts = Counter(obj["kind"] for obj in taken.objects)
        facts = Facts(
            stops=facts.stops + counts["Pod"],
            dependents=dict(counts.most_common()),
            examples=_examples(taken.objects, counts),
            unknown=taken.unknown,
        )
        facts = await _with_reclaim_policy(survey, target, before, facts)
    if after is not None and dig(after, "spec", "replicas") is not None and target.namespace:
        facts = await _with_autoscaler(survey, target, scalers, facts)
    if (facts.restarts or facts.stops) and target.namespace:
        labels = dig(before, "spec", "template", "metadata", "labels") or dig(before, "metadata", "labels") or {}
        facts = await _with_budgets(survey, target.namespace, labels, facts)
    return facts


def _rollout(before: Obj, after: Obj) -> Facts:
    scheduled = dig(before, "status", "currentNumberScheduled") or 0
    old, new = (_or(dig(side, "spec", "replicas"), scheduled) for side in (before, after))
    restarts = min(old, new) - _partition(after)
    if same(dig(before, "spec", "template"), dig(after, "spec", "template")):
        # Only a rollout that was held back, and is now let go, replaces pods.
        updated = dig(before, "status", "updatedReplicas") or dig(before, "status", "updatedNumberScheduled")
        restarts = restarts - _or(updated, 0) if _held(before) or _partition(after) < _partition(before) else 0
    return Facts(restarts=0 if _held(after) else max(0, restarts), stops=max(0, old - new))


def _held(workload: Obj) -> bool:
    return bool(dig(workload, "spec", "paused") or dig(workload, "spec", "updateStrategy", "type") == "OnDelete")


def _partition(workload: Obj) -> int:
    return _or(dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition"), 0)


def _or(number: object, default: int) -> int:
    return number if isinstance(number, int) else default


async def _with_autoscaler(survey: Survey, target: Target, planned: list[Rehearsal], facts: Facts) -> Facts:
    found = await survey.objects(kinds.AUTOSCALERS, target.namespace)
    autoscalers: dict[str, Obj | None] = {obj["metadata"]["name"]: obj for obj in found.objects}
    autoscalers |= {each.target.name: each.effect.after for each in planned if each.target.place == target.place}
    for name, autoscaler in autoscalers.items():
        scaled = dig(autoscaler, "spec", "scaleTargetRef")
        if (dig(scaled, "kind"), dig(scaled, "name")) == (target.resource.kind, target.name):
            return facts.replace(autoscaler=name)
    return facts.replace(unknown=facts.unknown + found.unknown)


async def _taken(survey: Survey, rehearsal: Rehearsal, before: Obj) -> Found:
    target = rehearsal.target
    if target.resource == kinds.NAMESPACES:
        return await survey.everything(target.name)
    if target.resource == kinds.CRDS:
        spec = before["spec"]
        served = (version["name"] for version in spec["versions"] if version.get("served"))
        instances = Resource(spec["group"], next(served, "v1"), spec["names"]["plural"], spec["names"]["kind"], False)
        return await survey.objects(instances, None, metadata_only=True)
    uid = dig(before, "metadata", "uid")
    if not uid or rehearsal.change.body.get("propagationPolicy") == "Orphan":
        return Found([])
    owned = await survey.owned_by(uid, target.namespace or None)
    # A survey lists namespaced kinds alone, and only a cluster-wide object can own any other.
    return owned if target.namespace else Found(owned.objects, ("cluster-wide objects that it owns", *owned.unknown))


def _examples(objects: list[Obj], counts: Counter[str]) -> tuple[str, ...]:
    """The rarest kinds first: one claim matters more than the hundredth pod."""
    rarest = sorted(objects, key=lambda obj: counts[obj["kind"]])[:_EXAMPLES]
    return tuple(f"{obj['kind']} {obj['metadata']['name']}" for obj in rarest)


async def _with_reclaim_policy(survey: Survey, target: Target, before: Obj, facts: Facts) -> Facts:
    volume: Obj | None = before if target.resource == kinds.VOLUMES else None
    if target.resource == kinds.CLAIMS and (name := dig(before, "spec", "volumeName")):
        try:
            volume = await survey.reader.find(survey.reader.target(kinds.VOLUMES, None, name))
        except Failure:
            return facts.replace(unknown=(*facts.unknown, "the volume's reclaim policy"))
    return facts.replace(reclaim_policy=dig(volume, "spec", "persistentVolumeReclaimPolicy") or "")


async def _with_budgets(survey: Survey, namespace: str, labels: dict[str, str], facts: Facts) -> Facts:
    found = await survey.objects(kinds.BUDGETS, namespace)
    budgets = tuple(
        Budget(name=budget["metadata"]["name"], disruptions_allowed=dig(budget, "status", "disruptionsAllowed") or 0)
        for budget in found.objects
        if (selector := dig(budget, "spec", "selector")) is not None and selects(selector, labels)
    )
    return facts.replace(budgets=budgets, unknown=tuple(dict.fromkeys(facts.unknown + found.unknown)))
