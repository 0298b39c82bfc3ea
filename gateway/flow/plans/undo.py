"""The reverse of what a plan did, as a new plan of ordinary steps. Others' later edits stay; a conflict is refused."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import orjson

from gateway.flow import gate
from gateway.flow.call import Call
from gateway.flow.changes.drift import less_volatile
from gateway.flow.changes.references import containers
from gateway.flow.changes.stage import Stage
from gateway.flow.plans.draft import Draft, Request
from gateway.flow.plans.lifecycle import Lifecycle, new_plan
from gateway.flow.services import Services
from gateway.kube.together import together
from gateway.model.change import Effect, Status
from gateway.model.decision import PlanAction
from gateway.model.edits.diff import Path, path_text, same
from gateway.model.edits.revert import edited_by_others, recreatable, restoring_patch, reverted
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.managers import FIELD_MANAGER, managers_of
from gateway.model.kubernetes.objects import Obj, dig, uid_of
from gateway.model.plan import Plan
from gateway.model.principal import Principal
from gateway.model.target import Key, RequestedTarget, Target
from gateway.tools.registry import cluster_tools

_MOST_NAMED = 10


@dataclass
class _History:
    """All that a plan did to one object."""

    target: Target
    written: list[Effect] = field(default_factory=list)
    unknown: Effect | None = None
    """Its last change as it was approved, if nobody knows whether that was written."""
    irreversible: str = ""

    @property
    def effects(self) -> list[Effect]:
        return [*self.written, *filter(None, [self.unknown])]


async def propose_undo(lifecycle: Lifecycle, call: Call, plan: Plan) -> tuple[Plan, Draft]:
    services = lifecycle.services
    await lifecycle.ask(call, PlanAction.UNDO, plan)
    # A person's undo has no more rights in the cluster than the plan had, unless they have an identity of their own.
    caller = replace(call.principal, identity=call.principal.identity or plan.proposer.identity)
    histories = await _histories(services, plan)
    reversible = [each for each in reversed(histories) if not each.irreversible]
    clusters = {each.target.cluster for each in reversible}
    stages = {cluster_id: await _stage(services, call, caller, cluster_id) for cluster_id in clusters}
    gone = {uid_of(effect.before) for each in histories for effect in each.written if effect.after is None}
    reverses = await together(partial(_reverse, stages[each.target.cluster], each, gone) for each in reversible)
    kept = _lasting(histories)
    if not any(reverses):
        raise Failure(Code.PLAN_STATE, f"Plan {plan.id} has left nothing that can be undone. {kept}".strip())
    undo = new_plan(caller, f"Undo of plan {plan.id}. {kept}".strip(), undo_of=plan.id)
    with Draft(services, caller, undo) as draft:
        for requests in reverses:
            for request in requests:
                await draft.add(request)
        return await lifecycle.create(call, draft), draft


async def _stage(services: Services, call: Call, caller: Principal, cluster_id: str) -> Stage:
    reading = Call(caller, "patch_k8s", target=RequestedTarget(cluster=cluster_id))
    decision = await gate.ask(services, reading, cluster_tools()[reading.tool], in_plan=True)
    call.note(decision).enforce()
    return Stage(services.clusters.get(cluster_id), caller, decision)


async def _histories(services: Services, plan: Plan) -> list[_History]:
    outcomes = await services.store.plans.outcomes(plan.id)
    histories: dict[Key, _History] = {}
    for each in await services.store.plans.rehearsals(plan.id):
        outcome = outcomes.get(each.ref)
        if outcome is None or not (outcome.effect or outcome.status is Status.UNKNOWN):
            continue
        history = histories.setdefault(each.target.key, _History(each.target))
        if outcome.effect:
            history.written.append(outcome.effect)
        else:
            history.unknown = each.effect
        if history.effects[0].before is not None:
            history.irreversible = history.irreversible or each.facts.irreversible
    for history in histories.values():
        for holder in filter(None, map(histories.get, containers(history.target))):
            if holder.irreversible:
                history.irreversible = history.irreversible or f"It went with {holder.target}."
    return list(histories.values())


def _lasting(histories: list[_History]) -> str:
    lasting = [f"{each.target} can't be undone. {each.irreversible}" for each in histories if each.irreversible]
    if len(lasting) > _MOST_NAMED:
        lasting[_MOST_NAMED:] = [f"Nor can {len(lasting) - _MOST_NAMED} more."]
    return " ".join(lasting)


async def _reverse(stage: Stage, history: _History, gone: Container[str | None]) -> list[Request]:
    target, live = history.target, await stage.reader.find(history.target)
    effects = history.effects if _may_have_landed(history.unknown, live) else history.written
    if not effects or (effects[0].before is None and effects[-1].after is None):
        return []
    before, after = effects[0].before, effects[-1].after
    if before and all(effect.after for effect in effects):
        return await _put_back(stage, history, live)
    original = before and recreatable(_original(effects), gone)
    if live and original and not _terminating(live) and same(recreatable(live), original):
        return []
    requests = [_take_away(history, after, live)] if live and not (before is None and _terminating(live)) else []
    if original:
        arguments = {"clusterId": target.cluster, "yaml": orjson.dumps(original).decode()}
        requests.append(Request("apply_k8s", arguments, f"Create {target} again, as it was"))
    return requests


def _may_have_landed(unknown: Effect | None, live: Obj | None) -> bool:
    """The cluster shows whether a create or a delete did. Taking back an update that didn't changes nothing."""
    if unknown and unknown.before is None:
        return live is not None and FIELD_MANAGER in managers_of(live, ())
    if unknown and unknown.after is None:
        return live is None or _terminating(live) or uid_of(unknown.before) not in (None, uid_of(live))
    return True


def _original(effects: Iterable[Effect]) -> Obj:
    """The object as the plan would have found it, had it not changed it: with others' edits between its writes."""
    updates: list[tuple[Obj, Obj]] = []
    last: Obj = {}
    for effect in effects:
        last = effect.after or effect.before or {}
        if effect.before is None or effect.after is None:
            break
        updates.append((effect.before, effect.after))
    for before, after in reversed(updates):
        last, _ = reverted(before, after, last)
    return last


async def _put_back(stage: Stage, history: _History, live: Obj | None) -> list[Request]:
    """The reverse of updates."""
    target, written, unknown = history.target, history.written, history.unknown
    if live is None or _terminating(live):
        raise _conflict(target, "has been deleted since")
    if uid_of(live) != uid_of(history.effects[0].before):
        raise _conflict(target, "has been deleted and created again since")
    restored = live
    conflicts: set[Path] = set()
    if unknown and unknown.before and unknown.after:
        restored, conflicts = reverted(unknown.before, unknown.after, restored)
    if written and written[-1].after:
        restored, more = reverted(_original(written), written[-1].after, restored)
        conflicts |= more
    if conflicts := await less_volatile(stage, target, conflicts):
        path = min(conflicts, key=path_text)
        by = ", ".join(managers_of(live, path))
        raise _conflict(target, f"has been edited since at {path_text(path)}" + (f" (by {by})" if by else ""))
    patch = restoring_patch(live, restored)
    return [Request("patch_k8s", _named(target) | {"patches": patch}, f"Put {target} back as it was")] if patch else []


def _take_away(history: _History, created: Obj | None, live: Obj) -> Request:
    """The reverse of a create."""
    target = history.target
    if _terminating(live):
        raise _conflict(target, "is still being deleted; try again once it is gone")
    confirmed = [effect.after for effect in history.written if effect.before is None]
    unconfirmed = history.unknown is not None and history.unknown.before is None
    if created is None or not (unconfirmed or uid_of(live) in map(uid_of, confirmed)):
        raise _conflict(target, "has been created again since")
    if edited := edited_by_others(created, live):
        raise _conflict(target, f"has been edited since, which deleting it would lose: {edited}")
    return Request("delete_k8s", _named(target), f"Delete {target}, which the plan created")


def _named(target: Target) -> Obj:
    kind = {"apiGroup": target.resource.group, "resource": target.resource.plural}
    return {"clusterId": target.cluster, **kind, "namespace": target.namespace, "name": target.name}


def _terminating(live: Obj) -> bool:
    return bool(dig(live, "metadata", "deletionTimestamp"))


def _conflict(target: Target, what: str) -> Failure:
    return Failure(Code.DRIFTED, f"The plan can't be undone: {target} {what}. Propose what you want as a new plan.")
