"""`fromPlanId`, and "Propose again" on an ended plan's page."""

from tests.harness.cluster import configmap, eventually
from tests.harness.steps import apply, scale


async def ended(agent, *steps, **terms):
    plan = await agent.propose(*steps, description="Make room", **terms)
    return await agent.call("cancel_plan", planId=plan["planId"])


def redirected(response):
    assert response.status_code == 303, response.text
    return {"planId": response.headers["location"].rpartition("/")[2], "steps": [{"stepId": 1}]}


async def test_a_plan_that_drifted_is_rehearsed_anew_with_its_gates_and_terms(gateway, agent, approver, shop):
    plan = await agent.call("create_plan", description="More carts", onFailure="undo")
    await agent.call("append_step_to_plan", planId=plan["planId"], **scale(shop.namespace, "cart", 3, wait=60))
    await approver.approve(await agent.call("finalize_plan", planId=plan["planId"]))
    await shop.cluster.patch("Deployment", "cart", shop.namespace, {"spec": {"replicas": 1}})
    assert (await agent.apply(plan))["status"] == "FAILED"

    again = await agent.call("create_plan", fromPlanId=plan["planId"])

    assert (again["status"], again["fromPlanId"], again["onFailure"]) == ("PENDING", plan["planId"], "undo")
    assert again["steps"][0]["diff"][0]["edits"] == [{"path": "spec.replicas", "before": 1, "after": 3}]
    page = await approver.reads(again)
    assert f"Proposes plan {plan['planId']} again" in page and "More carts" in page
    assert "waits up to 60 s until Deployment cart has rolled out" in page
    await approver.approve(again)
    assert ((await agent.apply(again))["status"], await shop.replicas("cart")) == ("APPLIED", (3,))


async def test_what_is_given_replaces_what_was_and_a_window_is_kept_while_it_lies_ahead(agent, namespace):
    plan = await ended(agent, apply(configmap("a", namespace)), onFailure="undo", notBefore="now+3h")

    kept = await agent.call("create_plan", fromPlanId=plan["planId"], onFailure="stop")
    moved = await agent.call("create_plan", fromPlanId=plan["planId"], notBefore="now+5h")

    assert (kept["notBefore"], kept.get("onFailure")) == (plan["notBefore"], None)
    assert (moved["notBefore"] > plan["notAfter"], moved["onFailure"]) == (True, "undo")


async def test_the_page_keeps_no_open_window_in_which_a_plan_could_start_unseen(gateway, agent, approver, namespace):
    plan = await ended(agent, apply(configmap("a", namespace)), notAfter="now+3h")

    again = redirected(await approver.post(plan, "again"))

    assert (await gateway.store.plans.get(again["planId"])).terms.window is None


async def test_a_generated_value_is_drawn_anew(agent, approver, cluster, namespace):
    metadata = {"name": "db", "namespace": namespace}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "<generate>"}}
    plan = await agent.carry_out(approver, apply(secret))
    first = (await cluster.get("Secret", "db", namespace))["data"]["password"]

    again = await agent.call("create_plan", fromPlanId=plan["planId"])
    await approver.approve(again)
    await agent.apply(again)

    second = (await cluster.get("Secret", "db", namespace))["data"]["password"]
    assert (len(second), second == first) == (len(first), False)


async def test_only_ones_own_ended_plan_is_proposed_again(gateway, agent, namespace):
    change = apply(configmap("a", namespace))
    over, waiting, empty = await ended(agent, change), await agent.propose(change), await ended(agent)

    refusals = [
        await (await gateway.agent()).refused("create_plan", fromPlanId=over["planId"]),
        await agent.refused("create_plan", fromPlanId="0123456789abcdef"),
        await agent.refused("create_plan", fromPlanId=waiting["planId"]),
        await agent.refused("create_plan", fromPlanId=empty["planId"]),
        await agent.refused("create_plan", fromPlanId=over["planId"], steps=[change]),
        await agent.refused("create_plan", steps=[change]),
    ]

    assert [each.code for each in refusals] == ["NOT_FOUND"] * 2 + ["PLAN_STATE"] * 2 + ["INVALID_ARGUMENT"] * 2
    assert refusals[0].message == refusals[1].message


async def test_a_person_proposes_a_plan_or_its_undo_again_from_the_page(agent, approver, cluster, namespace):
    plan = await ended(agent, apply(configmap("a", namespace)))
    assert "Propose again" in await approver.page(plan)

    again = redirected(await approver.post(plan, "again"))

    page = await approver.reads(again)
    assert f"Asked by {approver.name}" in page and "The earlier plan says (not checked) Make room" in page
    assert "Propose again" not in page
    await approver.approve(again)
    await eventually(lambda: approver.shows(again, "APPLIED"))
    undo = redirected(await approver.post(again, "undo"))
    await approver.reject(undo, "Not yet")
    await approver.approve(redirected(await approver.post(undo, "again")))
    await cluster.gone("ConfigMap", "a", namespace)
