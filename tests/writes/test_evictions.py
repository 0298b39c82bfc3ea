"""`drain_node` and `evict_pod`."""

import asyncio

from tests.harness.cluster import eventually, on_node, pod, statefulset
from tests.writes.support import add_budget, drain, evict, names, warnings

IGNORED = "sandbox.plangate.dev/ignore"


async def running(cluster, *objects):
    await cluster.apply(objects)
    for obj in objects:
        await cluster.rolled_out(obj["kind"], obj["metadata"]["name"], obj["metadata"]["namespace"])


async def pods_on(cluster, namespace, machine):
    return names(each for each in await cluster.list("Pod", namespace) if each["spec"].get("nodeName") == machine)


async def test_a_drain_names_what_is_lost_and_reports_each_pod(cluster, namespace, machine, agent, approver, run):
    scratch = [{"name": "cache", "emptyDir": {}}]
    here = on_node(machine)
    await running(cluster, pod("bare", namespace, **here), statefulset("db", namespace, volumes=scratch, **here))

    plan = await agent.propose(drain(machine, gracePeriodSeconds=1))
    page = await approver.page(plan)
    result = await run(plan)

    assert plan["steps"][0]["warnings"] == [
        f"Pod {namespace}/bare: No controller manages this pod, so nothing will replace it. "
        "Check that what stops is no longer needed.",
        f"Pod {namespace}/db-0: The data in its emptyDir volumes will be lost: cache. "
        "Copy out first whatever can't be made again.",
    ]
    assert all(text in page for text in ("No controller manages", "will be lost: cache", f"{namespace}/bare"))
    assert result["steps"][0]["report"] == [f"Pod {namespace}/{name}: APPLIED" for name in ("bare", "db-0")]
    assert await pods_on(cluster, namespace, machine) == []


async def test_a_budget_of_one_warns_and_evicts_the_pods_in_turn(cluster, namespace, machine, agent, run):
    await running(cluster, *(pod(name, namespace, labels={"app": "web"}, **on_node(machine)) for name in "ab"))
    await add_budget(cluster, "web", namespace, healthy=2, allowed=1)
    plan = await agent.propose(drain(machine))

    draining = asyncio.create_task(run(plan))
    await cluster.gone("Pod", "a", namespace)
    assert await pods_on(cluster, namespace, machine) == ["b"]
    await cluster.apply(pod("replacement", namespace, labels={"app": "web"}))
    await draining

    assert "The disruption budget web allows 1 of this step's 2 evictions now." in warnings(plan)
    assert await pods_on(cluster, namespace, machine) == []


async def test_a_spent_budget_blocks_until_the_deadline_but_not_force(cluster, namespace, machine, agent, run):
    await running(cluster, *(statefulset(name, namespace, **on_node(machine)) for name in ("db", "web")))
    await add_budget(cluster, "db", namespace, healthy=1, allowed=0)

    assert "allows 0 of this step's 1" in warnings(await agent.propose(evict(namespace, "db-0")))
    (blocked,) = (await run(await agent.propose(drain(machine, timeoutSeconds=1)), "PARTIAL_APPLIED"))["steps"]

    assert blocked["error"]["errorCode"] == "DISRUPTION_BLOCKED"
    assert f"{namespace}/db" in blocked["error"]["message"]
    assert blocked["report"][1:] == [f"Pod {namespace}/db-0: FAILED", f"Pod {namespace}/web-0: APPLIED"]
    assert "db-0" in await pods_on(cluster, namespace, machine)

    forced = await agent.propose(drain(machine, force=True))
    await run(forced)
    assert "allows 0 disruptions now, and the plan takes 1 pod away without asking it." in warnings(forced)
    assert await pods_on(cluster, namespace, machine) == []


async def test_an_eviction_is_retried_until_its_budget_allows_it(cluster, sandbox, namespace, agent, run):
    await running(cluster, statefulset("db", namespace))
    await add_budget(cluster, "db", namespace, healthy=1, allowed=0)
    old = await cluster.get("Pod", "db-0", namespace)

    applying = asyncio.create_task(run(await agent.propose(evict(namespace, "db-0"))))
    path = f'/namespaces/{namespace}/pods/db-0/eviction"'
    await eventually(lambda: [each for each in sandbox.audit_entries(path) if each["responseStatus"]["code"] == 429])
    await cluster.delete("PodDisruptionBudget", "db", namespace)
    await applying

    assert (await cluster.rolled_out("Pod", "db-0", namespace))["metadata"]["uid"] != old["metadata"]["uid"]


async def test_an_eviction_ends_only_once_the_pod_is_gone(cluster, namespace, agent, approver):
    await running(cluster, pod("slow", namespace))
    await cluster.patch("Pod", "slow", namespace, {"metadata": {"annotations": {IGNORED: "true"}}})
    plan = await agent.propose(evict(namespace, "slow", gracePeriodSeconds=77))
    await approver.approve(plan, run=True)

    async def grace():
        return (await cluster.get("Pod", "slow", namespace))["metadata"].get("deletionGracePeriodSeconds")

    assert await eventually(grace) == 77
    assert (await agent.status(plan))["status"] == "APPLYING"
    await cluster.patch("Pod", "slow", namespace, {"metadata": {"annotations": None}})
    assert (await agent.ended(plan))["status"] == "APPLIED"
    assert await cluster.get("Pod", "slow", namespace) is None


async def test_a_new_pod_of_the_same_name_is_left_alone(cluster, namespace, machine, agent, approver, run):
    await running(cluster, pod("db", namespace, **on_node(machine)))
    draining, evicting = await agent.propose(drain(machine)), await agent.propose(evict(namespace, "db"))
    await approver.approve(evicting)
    await cluster.delete("Pod", "db", namespace, wait=True)
    await running(cluster, pod("db", namespace))

    await run(draining)
    refused = await agent.apply(evicting)

    assert refused["steps"][0]["error"]["errorCode"] == "DRIFTED"
    assert "deletionTimestamp" not in (await cluster.get("Pod", "db", namespace))["metadata"]


async def test_a_pod_that_arrived_since_goes_too_if_a_controller_replaces_it(cluster, namespace, machine, agent, run):
    first, second = await agent.propose(drain(machine)), await agent.propose(drain(machine))
    await running(cluster, statefulset("late", namespace, **on_node(machine)))

    result = await run(first)
    assert result["steps"][0]["report"] == [f"Pod {namespace}/late-0: APPLIED"]

    await cluster.patch("Node", machine, None, {"spec": {"unschedulable": None}})
    await running(cluster, pod("bare", namespace, nodeName=machine))
    (stopped,) = (await run(second, "PARTIAL_APPLIED"))["steps"]
    assert (stopped["error"]["errorCode"], f"{namespace}/bare" in stopped["error"]["message"]) == ("DRIFTED", True)
    assert "bare" in await pods_on(cluster, namespace, machine)


async def test_an_eviction_is_pinned_by_uid_alone(cluster, namespace, proxy, start_gateway):
    """One that fails a resourceVersion precondition would still spend the budget."""
    await running(cluster, pod("web", namespace))
    uid = (await cluster.get("Pod", "web", namespace))["metadata"]["uid"]
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig, policy={"force_approval": False})).agent()

    await agent.call("evict_pod", namespace=namespace, podName="web")

    (sent,) = proxy.writes
    assert f'"preconditions":{{"uid":"{uid}"}}'.encode() in sent.body


async def test_a_wrong_node_or_pod_gets_the_nearest_name(cluster, namespace, agent):
    await cluster.apply(pod("checkout", namespace))

    for request, right in ((drain("nod-1"), "node-1"), (evict(namespace, "chekout"), "checkout")):
        error = await agent.refused_steps(request)
        assert (error.code, right in error.message) == ("NOT_FOUND", True)
