"""The reverse of what a plan did, as a new plan of ordinary steps. Others' later edits stay; a conflict is refused."""

import asyncio
from dataclasses import dataclass, replace

import orjson

from gateway.flow import gate
from gateway.flow.call import Call
from gateway.flow.changes.references import containers
from gateway.flow.changes.stage import Stage
from gateway.flow.plans.draft import Draft, Request
from gateway.flow.plans.lifecycle import Lifecycle, new_plan
from gateway.model.change import Effect, Status
from gateway.model.decision import PlanAction
from gateway.model.errors import Code, Failure
from gateway.model.objects import Obj, uid_of
from gateway.model.patches import merge_patch
from gateway.model.plan import Plan
from gateway.model.revert import conflict, edited_by_others, recreatable, reverted
from gateway.model.target import Aim, Key, Target
from gateway.tools.registry import cluster_tools


@dataclass
class _Net:
    """All that a plan did to one object."""

    target: Target
    before: Obj | None
    after: Obj | None
    irreversible: str
    certain: bool


async def propose_undo(lifecycle: Lifecycle, call: Call, plan: Plan) -> tuple[Plan, Draft]:
    await lifecycle.ask(call, PlanAction.UNDO, plan)
    # A person's undo has no more rights in the cluster than the plan had, unless they have an identity of their own.
    caller = replace(call.principal, identity=call.principal.identity or plan.proposer.identity)
    nets = await _net_changes(lifecycle, plan)
    lost = {key for key, net in nets.items() if net.irreversible}
    lasting = [net for key, net in nets.items() if key in lost or lost.intersection(containers(net.target))]
    reversible = [net for net in reversed(nets.values()) if net not in lasting]
    stages = {}
    for cluster_id in {net.target.cluster for net in reversible}:
        reading = Call(caller, "patch_k8s", aim=Aim(cluster=cluster_id))
        decision = await gate.ask(lifecycle.services, reading, cluster_tools()[reading.tool], in_plan=True)
        call.note(decision).enforce()
        stages[cluster_id] = Stage(lifecycle.services.clusters.get(cluster_id), caller, decision)
    slots = asyncio.Semaphore(12)

    async def read(target: Target) -> Obj | None:
        async with slots:
            return await stages[target.cluster].reader.find(target)

    lives = await asyncio.gather(*(read(net.target) for net in reversible))
    requests = [request for net, live in zip(reversible, lives, strict=True) for request in _reverse(net, live)]
    kept = " ".join(f"{net.target} can't be undone. {net.irreversible}".strip() for net in lasting[:10])
    kept += f" Nor can {len(lasting) - 10} more." if lasting[10:] else ""
    if not requests:
        raise Failure(Code.PLAN_STATE, f"Plan {plan.id} has left nothing that can be undone. {kept}".strip())
    undo = new_plan(caller, f"Undo of plan {plan.id}. {kept}".strip(), undo_of=plan.id)
    draft = Draft(lifecycle.services, caller, undo)
    for request in requests:
        await draft.add(request)
    return await lifecycle.create(call, draft), draft


async def _net_changes(lifecycle: Lifecycle, plan: Plan) -> dict[Key, _Net]:
    plans = lifecycle.services.store.plans
    outcomes = await plans.outcomes(plan.id)
    nets: dict[Key, _Net] = {}
    for each in await plans.rehearsals(plan.id):
        outcome = outcomes.get(each.ref)
        certain = outcome is None or outcome.status is not Status.UNKNOWN
        effect: Effect | None = (outcome and outcome.effect) if certain else each.effect
        if effect is None:
            continue
        net = nets.setdefault(each.target.key, _Net(each.target, effect.before, effect.after, "", certain))
        net.after, net.certain = effect.after, net.certain and certain
        if net.before is not None:
            net.irreversible = net.irreversible or each.facts.irreversible
    return nets


def _reverse(net: _Net, live: Obj | None) -> list[Request]:
    target, before, after = net.target, net.before, net.after
    named = {"clusterId": target.cluster, "apiGroup": target.resource.group, "resource": target.resource.plural}
    named |= {"namespace": target.namespace, "name": target.name}
    if before and live and uid_of(before) == uid_of(live) and not live["metadata"].get("deletionTimestamp"):
        restored = reverted(target, before, after, live) if after and uid_of(after) == uid_of(live) else None
        patch = restored and merge_patch(*restored)
        return [Request("patch_k8s", named | {"patches": patch}, f"Put {target} back as it was")] if patch else []
    if before and after and uid_of(before) == uid_of(after):
        raise conflict(target, "has been deleted since" if live is None else "has been deleted and created again since")
    requests = []
    if live and uid_of(live) == uid_of(before):
        raise conflict(target, "is still being deleted; try again once it is gone")
    if live:
        if after is None or (net.certain and uid_of(live) != uid_of(after)):
            raise conflict(target, "has been created again by someone else")
        if edited := edited_by_others(after, live):
            raise conflict(target, f"has been edited since, which deleting it would lose: {edited}")
        requests.append(Request("delete_k8s", named, f"Delete {target}, which the plan created"))
    if before:
        arguments = {"clusterId": target.cluster, "yaml": orjson.dumps(recreatable(before)).decode()}
        requests.append(Request("apply_k8s", arguments, f"Create {target} again, as it was"))
    return requests
