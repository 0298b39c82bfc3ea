"""Within a step, like changes are assessed, recorded and sent together, and a plan stops between two batches."""

import asyncio
import json
import signal
from collections import Counter

import pytest

from tests.execution.support import BATCH, Rig, error_of, name_of, numbered, set_value, statuses
from tests.harness.cluster import configmap, deployment, eventually, node, pod
from tests.harness.processes import halt
from tests.harness.rules import house_rule
from tests.harness.steps import apply, delete, patch, scale
from tests.writes.support import drain, evict, sweep

NAMES = [name_of(each) for each in numbered("", 2 * BATCH + 1, "")]
FIRST, LATER = NAMES[:BATCH], NAMES[BATCH:]
THROTTLED = {"status": 429, "headers": {"Retry-After": "1"}, "body": {"kind": "Status", "reason": "TooManyRequests"}}


async def many(rig, action, count=None):
    """One step that creates, updates or deletes the ConfigMaps `NAMES`, or the first of them."""
    count = count or len(NAMES)
    if action != "create":
        await asyncio.gather(*map(rig.cluster.apply, numbered(rig.namespace, count, "old")))
    if action == "delete":
        return sweep(rig.namespace, labelSelector="set")
    return apply(*numbered(rig.namespace, count, "new"))


async def with_first_batch_held(rig, plan, effect="hold_before"):
    """The fault that holds it, and the task that waits for the plan's end."""
    held = rig.at_writes(effect)
    applying = await rig.applying(plan)
    await eventually(lambda: len(held.hits) >= BATCH, timeout=20)
    return held, applying


async def changed(rig):
    return [
        name_of(each)
        for each in await rig.cluster.list("ConfigMap", rig.namespace, "set")
        if each["data"]["value"] == "new"
    ]


def most_in_flight(rig):
    return max(seen.in_flight for seen in rig.proxy.requests)


@pytest.mark.parametrize("action", ["create", "update", "delete"])
async def test_a_batch_is_recorded_whole_and_sent_at_once_and_the_next_waits_for_it(rig, action):
    plan = await rig.approved(await many(rig, action))
    first = rig.at_writes("hold_before", times=1)
    held = rig.at_writes("hold_before")
    applying = await rig.applying(plan)

    await first.reached()
    assert len(await rig.outcomes(plan)) == BATCH
    await eventually(lambda: len(held.hits) == BATCH - 1, timeout=20)
    held.release()

    async def all_but_one_are_recorded():
        return (await rig.outcomes(plan)).count("APPLIED") == BATCH - 1

    await eventually(all_but_one_are_recorded)
    assert sorted(rig.written()) == FIRST
    first.release()
    assert (await applying)["status"] == "APPLIED"
    assert (sorted(rig.written()), await rig.outcomes(plan)) == (NAMES, ["APPLIED"] * len(NAMES))
    assert most_in_flight(rig) == BATCH


async def test_no_more_dry_runs_than_a_batch_are_in_flight_at_any_stage(rig):
    async def with_dry_runs_held(work):
        held = rig.at_writes("hold_before", dry_run=True)
        task = asyncio.create_task(work)
        await eventually(lambda: len(held.hits) > 1)
        await rig.agent.call("list_plans")
        held.release()
        return await task

    halves = [apply(*numbered(rig.namespace, BATCH + 4, "new", prefix)) for prefix in "ab"]
    plan = await with_dry_runs_held(rig.agent.propose(*halves))
    await with_dry_runs_held(rig.approver.check(plan))
    await with_dry_runs_held(rig.approver.approve(plan))
    result = await with_dry_runs_held(rig.agent.apply(plan))
    await with_dry_runs_held(rig.agent.call("undo_plan", planId=plan["planId"]))

    assert result["status"] == "APPLIED"
    assert most_in_flight(rig) <= BATCH


@pytest.mark.parametrize("later", ["step", "rank"])
async def test_what_comes_later_is_not_sent_beside_a_write_that_hangs(rig, later):
    maps, web = numbered(rig.namespace, 2, "new"), deployment("web", rig.namespace, 0)
    steps = [apply(*maps), apply(configmap("web", rig.namespace))] if later == "step" else [apply(web, *maps)]
    plan = await rig.approved(*steps)
    held = rig.at_write("hold_before", FIRST[0])
    applying = await rig.applying(plan)

    async def sibling_is_recorded():
        return (await rig.record(plan))[FIRST[1]] == "APPLIED"

    await eventually(sibling_is_recorded, timeout=20)
    assert ((await rig.record(plan))["web"], sorted(rig.written())) == ("SKIPPED", FIRST[:2])
    held.release()
    assert ((await applying)["status"], rig.written()[-1]) == ("APPLIED", "web")


@pytest.mark.parametrize(
    ("effect", "answer", "recorded"), [("answer", {"status": 403}, "FAILED"), ("cut_before", {}, "UNKNOWN")]
)
async def test_after_a_failure_the_batch_is_recorded_as_it_ends_and_no_other_starts(rig, effect, answer, recorded):
    plan = await rig.approved(await many(rig, "update"), apply(configmap("next", rig.namespace)))
    hanging, failing, *rest = FIRST
    held = rig.at_write("hold_before", hanging)
    rig.at_write(effect, failing, **answer)
    applying = await rig.applying(plan)
    ended = dict.fromkeys(rest, "APPLIED") | {failing: recorded}

    async def siblings_are_recorded():
        return (await rig.record(plan)).items() >= ended.items()

    await eventually(siblings_are_recorded, timeout=10)
    assert (await rig.agent.status(plan))["status"] == "APPLYING"
    held.release()

    assert statuses(await applying) == ["PARTIAL_APPLIED", recorded, "SKIPPED"]
    assert await rig.record(plan) == ended | {hanging: "APPLIED"} | dict.fromkeys([*LATER, "next"], "SKIPPED")
    assert (sorted(rig.written()), await changed(rig)) == (FIRST, [hanging, *rest])


async def test_a_batch_that_was_refused_whole_has_changed_nothing(rig):
    plan = await rig.approved(await many(rig, "create"))
    refusing = rig.at_writes("answer", status=403)

    result = await rig.agent.apply(plan)

    refusing.release()
    assert (statuses(result), error_of(result)[0]) == (["FAILED", "FAILED"], "WRITE_FAILED")
    assert sorted(rig.written()) == FIRST


async def test_one_write_without_an_answer_among_refused_ones_is_not_reported_as_no_change(rig):
    plan = await rig.approved(await many(rig, "create", 3))
    rig.at_write("cut_after", FIRST[1])
    refusing = rig.at_writes("answer", status=403)

    result = await rig.agent.apply(plan)

    refusing.release()
    assert statuses(result) == ["PARTIAL_APPLIED", "UNKNOWN"]
    assert (await rig.outcomes(plan), await changed(rig)) == (["FAILED", "UNKNOWN", "FAILED"], [FIRST[1]])


async def test_a_canceled_plan_ends_its_batch_and_starts_no_other(rig):
    plan = await rig.approved(await many(rig, "create"))
    held, applying = await with_first_batch_held(rig, plan)

    canceling = await rig.canceling(plan)
    held.release()

    assert (await canceling)["status"] == (await applying)["status"] == "PARTIAL_APPLIED"
    assert await rig.record(plan) == dict.fromkeys(FIRST, "APPLIED") | dict.fromkeys(LATER, "SKIPPED")
    assert sorted(rig.written()) == await changed(rig) == FIRST


async def test_each_write_of_a_batch_is_pinned_by_itself(rig):
    plan = await rig.approved(await many(rig, "update"))
    held, applying = await with_first_batch_held(rig, plan)
    edited, labelled = numbered(rig.namespace, 2, "")
    await rig.edit(edited, {"data": {"value": "theirs"}})
    await rig.edit(labelled, {"metadata": {"labels": {"unrelated": "yes"}}})
    held.release()

    result = await applying

    assert (result["status"], error_of(result)[0]) == ("PARTIAL_APPLIED", "DRIFTED")
    applied = [name for name, status in (await rig.record(plan)).items() if status == "APPLIED"]
    assert set(FIRST[2:]) <= set(applied) <= set(FIRST[1:])
    assert (await changed(rig), await rig.values([edited])) == (applied, ["theirs"])


async def test_a_write_that_was_overtaken_harmlessly_is_repeated_and_its_siblings_are_not(rig):
    plan = await rig.approved(await many(rig, "update", BATCH + 1))
    held, applying = await with_first_batch_held(rig, plan)
    await rig.edit(configmap(FIRST[5], rig.namespace), {"metadata": {"labels": {"unrelated": "yes"}}})
    held.release()

    assert (await applying)["status"] == "APPLIED"
    assert Counter(rig.written()) == Counter([*FIRST, LATER[0], FIRST[5]])


async def test_an_edit_made_during_one_batch_is_found_before_the_next_is_sent(rig):
    plan = await rig.approved(await many(rig, "update"))
    held, applying = await with_first_batch_held(rig, plan)
    await rig.edit(configmap(LATER[0], rig.namespace), {"data": {"value": "theirs"}})
    held.release()

    result = await applying

    assert (result["status"], error_of(result)[0]) == ("PARTIAL_APPLIED", "DRIFTED")
    assert sorted(rig.written()) == FIRST


async def test_a_new_rule_holds_from_the_next_batch(rig):
    plan = await rig.approved(await many(rig, "create"))
    held, applying = await with_first_batch_held(rig, plan)

    async with house_rule(rig.gateway, "deny", 'change.target.kind == "ConfigMap"'):
        held.release()
        result = await applying

    assert (result["status"], error_of(result)[0]) == ("PARTIAL_APPLIED", "POLICY_DENIED")
    assert sorted(rig.written()) == await changed(rig) == FIRST


async def test_no_batch_begins_once_opa_has_stopped_answering(start_gateway, proxy, cluster, namespace):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    rig = Rig(gateway, await gateway.agent(), await gateway.person(), proxy, cluster, namespace)
    plan = await rig.approved(await many(rig, "create"))
    held, applying = await with_first_batch_held(rig, plan)

    halt(gateway.services.policy.pid, signal.SIGSTOP)
    held.release()

    result = await applying
    assert (result["status"], error_of(result)[0]) == ("PARTIAL_APPLIED", "POLICY_UNAVAILABLE")
    assert sorted(rig.written()) == await changed(rig) == FIRST


@pytest.mark.parametrize("action", ["update", "delete"])
async def test_throttled_writes_are_sent_again_and_the_others_once(rig, action):
    plan = await rig.approved(await many(rig, action, 4))
    rig.at_writes("answer", FIRST[:2], times=2, **THROTTLED)

    assert (await rig.agent.apply(plan))["status"] == "APPLIED"
    assert (Counter(rig.written()), await rig.outcomes(plan)) == (Counter(FIRST[:4] + FIRST[:2]), ["APPLIED"] * 4)


async def test_a_throttled_dry_run_is_sent_again_at_the_proposal_and_at_execution(rig, maps):
    throttled = [rig.at_request("answer", "a", dry_run=True, **THROTTLED)]
    plan = await rig.approved(set_value(maps[0]))
    throttled.append(rig.at_request("answer", "a", dry_run=True, **THROTTLED))

    assert ((await rig.agent.apply(plan))["status"], rig.written()) == ("APPLIED", ["a"])
    assert all(fault.hits for fault in throttled)


async def test_a_throttled_eviction_is_not_blamed_on_a_budget(rig):
    await rig.cluster.apply(pod("web", rig.namespace))
    await rig.cluster.rolled_out("Pod", "web", rig.namespace)
    rig.at_request("answer", "web", dry_run=True, **THROTTLED)

    plan = await rig.agent.propose(evict(rig.namespace, "web"))

    assert "budget" not in " ".join(plan["steps"][0]["warnings"])
    assert len(rig.proxy.seen("POST", "/pods/web/eviction")) == 2


async def test_a_throttled_write_waits_as_it_was_told_and_can_be_canceled_meanwhile(rig, maps):
    plan = await rig.approved(set_value(maps[0]))
    throttled = rig.at_write("answer", "a", **THROTTLED | {"headers": {"Retry-After": "10"}})
    applying = await rig.applying(plan)
    await throttled.reached()

    assert (await rig.agent.status(plan, wait=1))["status"] == "APPLYING"
    canceling = await rig.canceling(plan)

    assert (await canceling)["status"] == (await applying)["status"] == "CANCELED"
    assert (rig.written(), await rig.values(maps[:1])) == (["a"], ["old"])


async def test_an_edit_made_while_a_write_is_throttled_is_not_overwritten(rig, maps):
    plan = await rig.approved(set_value(maps[0]))
    throttled = rig.at_write("answer", "a", **THROTTLED)
    again = rig.proxy.hold_before(None, f"/{rig.namespace}/", when=lambda _: throttled.hits, times=None)
    applying = await rig.applying(plan)
    await throttled.reached()
    await rig.edit(maps[0], {"data": {"value": "theirs"}})
    again.release()

    assert (error_of(await applying)[0], await rig.values(maps[:1])) == ("DRIFTED", ["theirs"])


async def test_rules_are_told_how_each_change_is_made(rig, maps):
    home = rig.namespace
    machine = await rig.cluster.apply(node(home))
    await rig.cluster.apply([pod("bare", home, nodeName=home), deployment("web", home, 0), *numbered(home, 1, "old")])
    plainly, evicted = {"force": False, "grace_period_seconds": None}, {"operation": "evict"}
    cases = [
        (apply(configmap("new", home)), {"operation": "apply"}),
        (set_value(maps[0]), {"operation": "patch", "force": False}),
        (patch(maps[0], [{"op": "remove", "path": "/data"}]), {"operation": "patch"}),
        (scale(home, "web", 1), {"operation": "patch"}),
        (delete(maps[0]), {"operation": "delete", "propagation": "Background"} | plainly),
        (
            sweep(home, labelSelector="set", propagationPolicy="Orphan"),
            {"operation": "delete", "propagation": "Orphan"},
        ),
        (evict(home, "bare"), evicted | plainly),
        (evict(home, "bare", force=True, gracePeriodSeconds=0), evicted | {"force": True, "grace_period_seconds": 0}),
        (drain(home, force=True, gracePeriodSeconds=7), evicted | {"force": True, "grace_period_seconds": 7}),
    ]

    async with house_rule(rig.gateway, "warn", "true", 'sprintf("How: %s", [json.marshal(change.how)])'):
        plans = [await rig.agent.propose(request) for request, _ in cases]

    for plan, (_, expected) in zip(plans, cases, strict=True):
        *_, said = (text.partition("How: ")[2] for text in plan["steps"][0]["warnings"] if "How: " in text)
        how, _ = json.JSONDecoder().raw_decode(said)
        assert set(how) == {"operation", "force", "propagation", "grace_period_seconds"}
        assert how.items() >= expected.items()
    await rig.remove(machine)


async def test_a_rule_against_force_holds_at_the_proposal_and_at_execution(rig):
    await rig.cluster.apply(pod("web", rig.namespace))
    forced = evict(rig.namespace, "web", force=True)
    plan = await rig.approved(forced)

    async with house_rule(rig.gateway, "deny", 'change.how.operation == "evict"; change.how.force'):
        assert (await rig.agent.refused_steps(forced)).code == "POLICY_DENIED"
        assert (error_of(await rig.agent.apply(plan))[0], rig.written()) == ("POLICY_DENIED", [])
        assert (await rig.agent.propose(evict(rig.namespace, "web")))["status"] == "PENDING"
