"""Pods that come late to a drain, and pods that take long to go."""

import pytest

from tests.harness.cluster import eventually, on_node, pod, statefulset
from tests.harness.rules import house_rule
from tests.writes.support import drain, evict

SCRATCH = [{"name": "cache", "emptyDir": {}}]
SLOW = {"metadata": {"annotations": {"sandbox.plangate.dev/ignore": "true"}}}


async def running(cluster, obj):
    await cluster.apply(obj)
    await cluster.rolled_out(obj["kind"], obj["metadata"]["name"], obj["metadata"]["namespace"])


async def slow_pod(cluster, namespace, machine, **spec):
    """Once it is deleted, the pod `slow` stays until `let_go`."""
    await running(cluster, pod("slow", namespace, **on_node(machine), **spec))
    await cluster.patch("Pod", "slow", namespace, SLOW)


async def let_go(cluster, namespace):
    await cluster.patch("Pod", "slow", namespace, {"metadata": {"annotations": None}})


async def is_going(cluster, name, namespace):
    live = await cluster.get("Pod", name, namespace)
    return live is None or "deletionTimestamp" in live["metadata"]


async def stops_at_the_late_pod(cluster, namespace, agent, plan, finding):
    result = await agent.apply(plan)

    assert result["status"] == "PARTIAL_APPLIED", result
    error = result["steps"][0]["error"]
    assert error["errorCode"] in ("DRIFTED", "POLICY_DENIED")
    assert (f"{namespace}/late-0" in error["message"], finding in error["message"]) == (True, True), error
    late = await cluster.get("Pod", "late-0", namespace)
    assert ("nodeName" in late["spec"], "deletionTimestamp" in late["metadata"]) == (True, False)


@pytest.mark.parametrize(("seen_before", "force"), [(False, True), (True, False)])
async def test_a_late_pod_with_emptydir_data_stops_the_drain(
    cluster, namespace, machine, agent, approver, seen_before, force
):
    if seen_before:
        await running(cluster, statefulset("early", namespace, volumes=SCRATCH, **on_node(machine)))
    plan = await agent.propose(drain(machine, force=force))
    assert ("emptydir_data" in await approver.page(plan)) == seen_before
    await approver.approve(plan)
    await running(cluster, statefulset("late", namespace, volumes=SCRATCH, **on_node(machine)))

    await stops_at_the_late_pod(cluster, namespace, agent, plan, "emptyDir")


async def test_a_pod_that_comes_while_the_drain_waits_is_judged_too(cluster, namespace, machine, agent, approver):
    await slow_pod(cluster, namespace, machine)
    plan = await agent.propose(drain(machine))
    await approver.approve(plan, run=True)
    await eventually(lambda: is_going(cluster, "slow", namespace))
    await running(cluster, statefulset("late", namespace, volumes=SCRATCH, nodeName=machine))
    await let_go(cluster, namespace)

    result = await agent.ended(plan)

    assert (result["status"], await is_going(cluster, "late-0", namespace)) == ("PARTIAL_APPLIED", False)


async def test_the_policy_says_which_late_pods_stop_a_drain(cluster, namespace, machine, start_gateway):
    waiver = {"rule": "emptydir_data", "namespaces": [namespace], "reason": "Only caches", "until": "2999-01-01"}
    gateway = await start_gateway(policy={"exceptions": [waiver]})
    agent, approver = await gateway.agent(), await gateway.person()
    first, second = [await agent.propose(drain(machine)) for _ in range(2)]
    for plan in (first, second):
        await approver.approve(plan)
    await running(cluster, statefulset("late", namespace, volumes=SCRATCH, **on_node(machine)))

    async with house_rule(gateway, "warn", 'change.action == "evict"'):
        await stops_at_the_late_pod(cluster, namespace, agent, first, "The house rule objects")
    await cluster.patch("Node", machine, None, {"spec": {"unschedulable": None}})

    assert (await agent.apply(second))["steps"][0]["report"] == [f"Pod {namespace}/late-0: APPLIED"]


@pytest.mark.parametrize("when", ["before the proposal", "after the approval"])
async def test_a_drain_waits_for_a_pod_whose_namespace_is_terminating(
    cluster, namespace, new_namespace, machine, agent, approver, when
):
    await cluster.create_namespace(new_namespace)
    await slow_pod(cluster, new_namespace, machine)
    await running(cluster, pod("web", namespace, **on_node(machine)))
    if when == "before the proposal":
        await cluster.delete("Namespace", new_namespace)
    plan = await agent.propose(drain(machine))
    await approver.approve(plan)
    await cluster.delete("Namespace", new_namespace)

    assert (await approver.post(plan, "run")).status_code == 303

    async def rest_is_evicted_or_plan_has_ended():
        return await is_going(cluster, "web", namespace) or (await agent.status(plan))["status"] != "APPLYING"

    await eventually(rest_is_evicted_or_plan_has_ended)
    assert (await agent.status(plan, wait=1))["status"] == "APPLYING"
    await cluster.delete("Pod", "slow", new_namespace)
    await let_go(cluster, new_namespace)
    assert (await agent.ended(plan))["status"] == "APPLIED"
    assert [await cluster.get("Pod", *each) for each in (("slow", new_namespace), ("web", namespace))] == [None] * 2


async def test_an_eviction_waits_for_a_pod_whose_namespace_is_terminating(cluster, namespace, machine, agent, approver):
    await slow_pod(cluster, namespace, machine)
    await cluster.delete("Pod", "slow", namespace)
    await cluster.delete("Namespace", namespace)
    plan = await agent.propose(evict(namespace, "slow"))
    await approver.approve(plan, run=True)

    assert (await agent.status(plan, wait=1))["status"] == "APPLYING"
    await let_go(cluster, namespace)
    assert (await agent.ended(plan))["status"] == "APPLIED"


@pytest.mark.parametrize(
    ("arguments", "own"),
    [({"gracePeriodSeconds": 600}, 0), ({"force": True}, 600)],
    ids=["evicted with the argument's", "deleted with its own"],
)
async def test_the_wait_for_a_pod_follows_its_grace_period_past_the_timeout(
    cluster, namespace, machine, agent, approver, arguments, own
):
    await slow_pod(cluster, namespace, machine, terminationGracePeriodSeconds=own)
    plan = await agent.propose(drain(machine, timeoutSeconds=1, **arguments))
    await approver.approve(plan, run=True)
    await eventually(lambda: is_going(cluster, "slow", namespace))

    assert (await agent.status(plan, wait=2))["status"] == "APPLYING"
    await let_go(cluster, namespace)
    assert (await agent.ended(plan))["status"] == "APPLIED"
