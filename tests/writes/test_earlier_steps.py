"""Each step is worked out on the cluster as the earlier steps will leave it."""

import json

import pytest

from tests.harness.cluster import configmap, deployment, eventually, on_node, pod, secret
from tests.harness.objects import claim, owned, owned_by
from tests.harness.steps import apply, delete, patch, scale, step
from tests.writes.support import add_budget, drain, evict, names, sweep, thing, warnings

STALE = {"stale": "yes"}


def targets(plan, index=-1):
    return [change["target"].rpartition("/")[2] for change in plan["steps"][index]["diff"]]


def labelling(obj, value):
    return patch(obj, {"metadata": {"labels": {"stale": value}}})


async def run_only_the_second_step(agent, approver, plan):
    """If the page lets a person approve it alone."""
    if not (await approver.try_approve(plan, [2])).is_client_error:
        await agent.apply(plan)


@pytest.fixture
async def maps(cluster, namespace):
    """`a` and `b` are stale, and `c` is not."""
    return await cluster.apply(
        [configmap(name, namespace, labels={"stale": "no" if name == "c" else "yes", "ours": ""}) for name in "abc"]
    )


@pytest.fixture
def left(cluster, namespace):
    async def left():
        return names(await cluster.list("ConfigMap", namespace, "ours"))

    return left


@pytest.mark.parametrize(
    ("first", "swept", "remaining"),
    [
        (lambda maps: labelling(maps[0], None), "b", "ac"),
        (lambda maps: labelling(maps[0], "no"), "b", "ac"),
        (lambda maps: labelling(maps[2], "yes"), "abc", ""),
        (lambda maps: apply(configmap("a", maps[0]["metadata"]["namespace"], labels={"stale": "no"})), "b", "ac"),
        (lambda maps: apply(configmap("d", maps[0]["metadata"]["namespace"], labels=STALE | {"ours": ""})), "abd", "c"),
        (lambda maps: delete(maps[0]), "b", "c"),
    ],
    ids=["label taken off", "label changed", "label put on", "applied", "created", "deleted"],
)
async def test_a_delete_by_label_takes_what_will_match(namespace, agent, run, maps, left, first, swept, remaining):
    plan = await agent.propose(first(maps), sweep(namespace, labelSelector="stale=yes"))

    assert sorted(targets(plan)) == list(swept)
    await run(plan)
    assert await left() == list(remaining)


@pytest.mark.parametrize(
    ("selector", "swept"), [("ours,!stale", "a"), ("stale in (yes, no)", "bc"), ("ours,stale notin (yes)", "ac")]
)
async def test_every_form_of_selector_sees_an_appended_step(namespace, agent, maps, selector, swept):
    plan = await agent.call("create_plan", description="Tidy up")

    for request in (labelling(maps[0], None), sweep(namespace, labelSelector=selector)):
        added = await agent.call("append_step_to_plan", planId=plan["planId"], **request)

    assert sorted(targets({"steps": [added]})) == list(swept)


async def test_an_object_is_not_swept_if_the_step_that_labels_it_is_left_out(namespace, agent, approver, maps, left):
    plan = await agent.propose(labelling(maps[2], "yes"), sweep(namespace, labelSelector="stale=yes"))

    await run_only_the_second_step(agent, approver, plan)

    assert "c" in await left()


async def test_a_delete_takes_what_an_earlier_step_gave_to_its_object(cluster, namespace, agent, run, maps, facts):
    made = owned(secret("made", namespace), maps[0])
    steps = patch(maps[1], owned_by(maps[0])), apply(made), delete(maps[0])

    assert (await facts(*steps)).dependents == {"ConfigMap": 1, "Secret": 1}
    await run(await agent.propose(*steps))
    await cluster.gone("Secret", "made", namespace)


async def test_a_delete_spares_what_an_earlier_step_took_from_its_object(cluster, namespace, agent, run, maps, facts):
    data = await cluster.apply(owned(claim("data", namespace), maps[0]))
    steps = patch(data, {"metadata": {"ownerReferences": None}}), delete(maps[0])

    plan = await agent.propose(*steps)

    assert ((await facts(*steps)).dependents, plan["steps"][1]["diff"][0].get("irreversible")) == ({}, None)
    await run(plan)
    assert "deletionTimestamp" not in (await cluster.get("PersistentVolumeClaim", "data", namespace))["metadata"]


async def test_an_owner_stays_if_the_step_that_frees_its_dependent_is_left_out(
    cluster, namespace, agent, approver, maps, left
):
    await cluster.patch("ConfigMap", "b", namespace, owned_by(maps[0]))
    plan = await agent.propose(patch(maps[1], {"metadata": {"ownerReferences": None}}), delete(maps[0]))

    await run_only_the_second_step(agent, approver, plan)

    assert await left() == ["a", "b", "c"]


@pytest.mark.parametrize("in_one_step", [False, True])
async def test_deleting_both_owners_of_a_claim_shows_that_it_goes(cluster, namespace, agent, run, maps, in_one_step):
    await cluster.apply(owned(claim("data", namespace), maps[0], maps[1]))
    steps = [sweep(namespace, labelSelector="stale=yes")] if in_one_step else [delete(maps[0]), delete(maps[1])]

    one, both = await agent.propose(delete(maps[0])), await agent.propose(*steps)

    assert (one["dangerLevel"], "PersistentVolumeClaim" in warnings(one)) == ("MEDIUM", False)
    assert (both["dangerLevel"], "PersistentVolumeClaim" in warnings(both)) == ("HIGH", True)
    assert "irreversible" in both["steps"][-1]["diff"][-1]
    await run(both)
    await cluster.gone("PersistentVolumeClaim", "data", namespace)


async def test_changing_what_an_earlier_delete_takes_with_it_is_refused(cluster, namespace, agent, maps):
    await cluster.patch("ConfigMap", "b", namespace, owned_by(maps[0]))
    await cluster.apply(owned(deployment("web", namespace, 0), maps[1]))
    changes = labelling(maps[1], "no"), apply(configmap("b", namespace, value="new")), scale(namespace, "web", 1)

    for change in changes:
        error = await agent.refused_steps(delete(maps[0]), change)

        assert error.code in ("INVALID_ARGUMENT", "NOT_FOUND")
        assert "step 1" in error.message


async def test_a_namespace_is_shown_with_what_earlier_steps_put_in_it_and_took_out(cluster, namespace, maps, facts):
    await eventually(lambda: cluster.get("ConfigMap", "kube-root-ca.crt", namespace))
    home = delete(thing("v1", "Namespace", namespace))

    now, then = await facts(home), await facts(apply(secret("made", namespace)), delete(maps[0]), home)

    assert then.dependents == now.dependents | {"Secret": 1, "ConfigMap": now.dependents["ConfigMap"] - 1}


async def test_an_eviction_meets_the_budgets_as_the_plan_will_leave_them(cluster, namespace, agent):
    await cluster.apply(pod("web", namespace))
    await cluster.rolled_out("Pod", "web", namespace)
    spec = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 1}
    budget, eviction = thing("policy/v1", "PodDisruptionBudget", "web", namespace, spec=spec), evict(namespace, "web")

    async def warned(*steps):
        return "budget web" in warnings({"steps": (await agent.propose(*steps))["steps"][-1:]})

    assert (await warned(eviction), await warned(apply(budget), eviction)) == (False, True)
    await add_budget(cluster, "web", namespace, healthy=1, allowed=0)
    relabelling = patch(pod("web", namespace), {"metadata": {"labels": {"app": "other"}}})
    assert await warned(eviction)
    assert (await warned(delete(budget), eviction), await warned(relabelling, eviction)) == (False, False)


async def test_a_drain_takes_the_pods_that_will_be_on_the_node(cluster, namespace, machine, agent, run):
    await cluster.apply([pod(name, namespace, **on_node(machine)) for name in ("deleted", "kept")])
    for name in ("deleted", "kept"):
        await cluster.rolled_out("Pod", name, namespace)
    made = pod("made", namespace, nodeName=machine)

    plan = await agent.propose(delete(pod("deleted", namespace)), apply(made), drain(machine))

    assert sorted(targets(plan)[1:]) == ["kept", "made"]
    await run(plan)
    assert await cluster.list("Pod", namespace) == []


async def test_an_object_that_a_manifest_holds_twice_is_one_change(cluster, namespace, agent, run):
    prices, other = configmap("prices", namespace, bun="2", roll="1"), configmap("other", namespace)
    in_a_list = {"apiVersion": "v1", "kind": "List", "items": [prices]}
    respelt = f"{json.dumps(prices)}\n---\nkind: ConfigMap\napiVersion: v1\ndata: {{roll: '1', bun: '2'}}\n"
    manifests = [
        apply(prices, other, prices),
        apply(prices, other, in_a_list),
        apply(prices, other, prices | {"metadata": {"name": "prices"}}, namespace=namespace),
        step("apply_k8s", yaml=f"{respelt}metadata: {json.dumps(prices['metadata'])}\n---\n{json.dumps(other)}"),
    ]

    plans = [await agent.propose(manifest) for manifest in manifests]

    assert [targets(plan) for plan in plans] == [["prices", "other"]] * 4
    await run(plans[0])
    assert (await cluster.get("ConfigMap", "prices", namespace))["data"] == prices["data"]


async def test_an_object_that_a_manifest_holds_in_two_forms_is_refused(namespace, agent):
    error = await agent.refused_steps(apply(*(configmap("prices", namespace, bun=price) for price in "23")))

    assert (error.code, "prices" in error.message) == ("INVALID_ARGUMENT", True)
