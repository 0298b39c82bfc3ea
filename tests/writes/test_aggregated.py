"""An aggregated API may take a dry-run for a write, so it gets none unless the policy vouches for it."""

import base64

import pytest

from tests.harness.aggregated import AggregatedApi
from tests.harness.cluster import configmap, deployment
from tests.harness.gateway import gateway_here
from tests.harness.kubeconfigs import client_certificate, kubeconfig, save
from tests.harness.rights import user_without
from tests.harness.steps import apply, delete, patch
from tests.writes.support import definition, sweep, warnings, widget

OLD, NEW = {"size": 1}, {"size": 2}
# The step, given the object `one`; and what the API holds once it has run.
WRITES = {
    "create": (lambda one: apply(named(one, "two")), {"one": OLD, "two": OLD}),
    "apply": (lambda one: apply(one | {"spec": NEW}), {"one": NEW}),
    "merge patch": (lambda one: patch(one, {"spec": NEW}), {"one": NEW}),
    "JSON patch": (lambda one: patch(one, [{"op": "replace", "path": "/spec/size", "value": 2}]), {"one": NEW}),
    "delete": (delete, {}),
    "collection": (lambda one: sweep(one["metadata"]["namespace"], "gadgets", one["apiVersion"].split("/")[0]), {}),
}


def named(obj, name):
    return obj | {"metadata": obj["metadata"] | {"name": name}}


def rehearsed(plan):
    return [change.get("rehearsed", "now") for each in plan["steps"] for change in each["diff"]]


@pytest.fixture(scope="module")
async def served(cluster):
    async with AggregatedApi.start(cluster) as api:
        yield api


@pytest.fixture
def api(served):
    served.received.clear()
    served.honours_dry_run = False
    return served


@pytest.fixture(scope="module")
async def gateway(served, sandbox, tmp_path_factory):
    """Not the shared one, which would remember the group after it has gone. Its policy vouches for another group."""
    policy = {"rehearse_aggregated": ["other.example"]}
    async with gateway_here(tmp_path_factory.mktemp("aggregated"), sandbox.kubeconfig, policy=policy) as started:
        yield started


@pytest.fixture(scope="module")
async def approver(gateway):
    return await gateway.person()


@pytest.fixture
def one(api, namespace):
    gadget = api.gadget("one", namespace, **OLD)
    api.put(gadget)
    yield gadget
    api.clear()


@pytest.mark.parametrize("write", WRITES)
async def test_a_change_reaches_it_only_once_approved_and_so_does_its_undo(api, one, namespace, agent, approver, write):
    request, result = WRITES[write]

    async def reviewed_and_run(plan):
        assert rehearsed(plan) == ["never"]
        assert "rehearse_aggregated" in warnings(plan)
        assert "rehearse_aggregated" in await approver.page(plan)
        await approver.check(plan)
        await approver.approve(plan)
        assert api.received == []
        assert (await agent.apply(plan))["status"] == "APPLIED"
        assert [dry_run for _, _, dry_run in api.received] == [False]
        api.received.clear()

    plan = await agent.propose(request(one))
    await reviewed_and_run(plan)
    assert api.specs(namespace) == result

    await reviewed_and_run(await agent.call("undo_plan", planId=plan["planId"]))
    assert api.specs(namespace) == {"one": OLD}


async def test_no_call_with_dry_run_reaches_it(api, one, agent, start_gateway):
    direct = await (await start_gateway(policy={"force_approval": False})).agent()
    draft = await agent.call("create_plan", description="Rehearsals")

    for request, _ in WRITES.values():
        tool, args = request(one)["tool"], request(one)["args"] | {"dryRun": True}
        appended = await agent.call(
            "append_step_to_plan", planId=draft["planId"], tool=tool, args=args, description="Try"
        )
        called = await direct.call(tool, **args)

        assert api.received == []
        assert [answer["diff"][0]["rehearsed"] for answer in (appended, called)] == ["never"] * 2


async def test_several_steps_on_its_object_are_shown_on_top_of_each_other(api, one, namespace, agent, run):
    two = named(one, "two")
    steps = patch(one, {"spec": NEW}), patch(one, {"spec": {"size": 3}}), apply(two), patch(two, {"spec": NEW})

    plan = await agent.propose(*steps, apply(configmap("settings", namespace)))

    assert (api.received, rehearsed(plan)) == ([], ["never"] * 4 + ["now"])
    assert plan["steps"][1]["diff"][0]["edits"] == [{"path": "spec.size", "before": 2, "after": 3}]
    await run(plan)
    assert [dry_run for _, _, dry_run in api.received] == [False] * 4
    assert api.specs(namespace) == {"one": {"size": 3}, "two": NEW}


@pytest.mark.parametrize("write", ["apply", "merge patch", "delete"])
async def test_drift_is_found_without_a_dry_run(api, one, agent, approver, write):
    plan = await agent.propose(WRITES[write][0](one))
    await approver.approve(plan)
    api.put(one | {"spec": {"size": 7}})

    (stopped,) = (await agent.apply(plan))["steps"]

    assert (stopped["error"]["errorCode"], api.received) == ("DRIFTED", [])


async def test_an_undo_finds_a_conflict_without_a_dry_run(api, one, agent, approver):
    plan = await agent.carry_out(approver, patch(one, {"spec": NEW}))
    api.received.clear()
    api.put(one | {"spec": {"size": 7}})

    error = await agent.refused("undo_plan", planId=plan["planId"])

    assert (error.code, api.received) == ("DRIFTED", [])


async def test_a_group_that_the_policy_lists_is_rehearsed(api, one, namespace, start_gateway):
    api.honours_dry_run = True
    agent = await (await start_gateway(policy={"rehearse_aggregated": [api.group]})).agent()

    plan = await agent.propose(patch(one, {"spec": NEW}))

    assert (rehearsed(plan), "rehearse_aggregated" in warnings(plan)) == (["now"], False)
    assert (set(api.received), api.specs(namespace)) == ({("PATCH", "one", True)}, {"one": OLD})


async def test_an_api_that_was_registered_a_moment_ago_gets_no_dry_run(cluster, namespace, start_gateway):
    agent = await (await start_gateway()).agent()
    await agent.propose(apply(deployment("web", namespace)))

    async with AggregatedApi.start(cluster) as api:
        plan = await agent.propose(apply(api.gadget("one", namespace, **OLD)))

    assert (rehearsed(plan), api.received) == (["never"], [])


async def test_an_api_service_that_cannot_be_read_just_now_is_not_taken_for_a_local_one(api, one, proxy, start_gateway):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig)).agent()
    outage = proxy.answer("GET", "/apiservices", status=500, times=None)

    await agent.client.call_tool("create_plan", {"description": "Delete it", "steps": [delete(one)]})

    assert (api.received, bool(outage.hits)) == ([], True)


@pytest.fixture
async def of_each_sort(cluster, namespace, group, one):
    """Steps on a core kind, a built-in group's, a CRD's, and the aggregated one."""
    await cluster.apply(definition(group))
    await cluster.path(f"widgets.{group}")
    objects = configmap("settings", namespace), deployment("web", namespace), widget(group, "one", namespace)
    return [*map(apply, objects), patch(one, {"spec": NEW})]


async def test_the_gateway_reads_the_api_services_that_its_caller_may_not(cluster, api, gateway, of_each_sort):
    identity = await user_without(cluster, ["get", "list"], "apiservices", "customresourcedefinitions")

    plan = await (await gateway.agent(identity=identity)).propose(*of_each_sort)

    assert (rehearsed(plan), api.received) == (["now", "now", "now", "never"], [])


@pytest.mark.parametrize(
    ("unreadable", "custom"), [(["apiservices"], "now"), (["apiservices", "customresourcedefinitions"], "never")]
)
async def test_where_nobody_may_read_them_only_a_group_that_is_known_to_be_local_is_rehearsed(
    sandbox, cluster, api, of_each_sort, start_gateway, tmp_path, unreadable, custom
):
    identity = await user_without(cluster, ["get", "list"], *unreadable)
    certificate, key = (base64.b64encode(pem.encode()).decode() for pem in client_certificate(sandbox, identity.user))
    config = kubeconfig(sandbox, "sandbox", user={"client-certificate-data": certificate, "client-key-data": key})
    gateway = await start_gateway(kubeconfig=save(tmp_path / "kubeconfig", config))

    plan = await (await gateway.agent()).propose(*of_each_sort)

    assert (rehearsed(plan), api.received) == (["now", "now", custom, "never"], [])


async def test_drift_is_found_where_the_api_keeps_no_uids(api, one, agent, approver, monkeypatch):
    monkeypatch.setattr(api, "_stamped", lambda obj, old: obj)
    api.put(one)
    plan = await agent.propose(delete(one))
    await approver.approve(plan)
    api.put(one | {"spec": NEW})

    result = await agent.apply(plan)

    assert (result["status"], result["steps"][0]["error"]["errorCode"]) == ("FAILED", "DRIFTED")
