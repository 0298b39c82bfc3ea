"""Plans at the edges: where a step changes what a later one's check depends on, and where input is unvalidated."""

import pytest

from tests.harness.cluster import configmap, deployment, eventually
from tests.harness.custom import crd, instance
from tests.harness.objects import volume
from tests.harness.steps import apply, delete, patch, scale
from tests.writes.support import sweep, thing, unique, with_metadata

TEXT = {"type": "string"}


def fields(**properties):
    return {"type": "object", "properties": properties}


def irreversible(plan):
    return plan["steps"][0]["diff"][0].get("irreversible", "")


@pytest.mark.parametrize("schema", [fields(a=TEXT, b=TEXT, c=TEXT | {"default": "x"}), fields(a=TEXT)], ids=str)
async def test_what_a_plans_own_schema_adds_or_drops_is_no_drift(cluster, namespace, group, agent, approver, schema):
    widget = instance(group, "Widget", "one", namespace, a="1", b="1")
    await cluster.apply([crd(group, schema=fields(spec=fields(a=TEXT, b=TEXT))), widget])

    await agent.carry_out(approver, apply(crd(group, schema=fields(spec=schema))), patch(widget, {"spec": {"a": "2"}}))

    assert (await cluster.get(f"widgets.{group}", "one", namespace))["spec"]["a"] == "2"


async def test_an_api_that_the_plan_leaves_unavailable_does_not_stop_its_later_delete(
    cluster, namespace, group, leftovers, agent, approver
):
    settings, silent = await cluster.apply(configmap("settings", namespace)), f"silent.{group}"
    spec = {"group": silent, "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 10}
    spec |= {"insecureSkipTLSVerify": True, "service": {"name": "absent", "namespace": namespace}}
    api = thing("apiregistration.k8s.io/v1", "APIService", leftovers("APIService", f"v1.{silent}"), spec=spec)

    await agent.carry_out(approver, apply(api), apply(crd(group)), delete(settings))

    assert await cluster.get("ConfigMap", "settings", namespace) is None


async def test_a_list_that_fails_for_a_moment_does_not_spend_the_approval(cluster, namespace, proxy, start_gateway):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    agent, approver = await gateway.agent(), await gateway.person()
    plan = await agent.propose(delete(await cluster.apply(configmap("settings", namespace))))
    await approver.approve(plan)
    proxy.answer("GET", "/limitranges", status=503)

    error = await agent.refused("apply_plan", planId=plan["planId"], approvalToken=await agent.token(plan))

    assert (error.code, (await agent.apply(plan))["status"]) == ("CLUSTER_UNREACHABLE", "APPLIED")


async def test_an_approval_that_could_not_be_checked_says_so(cluster, namespace, proxy, start_gateway):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    agent, approver = await gateway.agent(), await gateway.person()
    plan = await agent.propose(apply(configmap("settings", namespace)))
    proxy.cut_before(times=None)

    await approver.approve(plan)

    assert "It could not be checked against the cluster: CLUSTER_UNREACHABLE." in await approver.page(plan)


async def test_a_namespace_may_be_made_anew_with_what_it_held(cluster, namespace, agent):
    home, settings = thing("v1", "Namespace", namespace), await cluster.apply(configmap("settings", namespace))

    plan = await agent.propose(delete(home), apply(home, settings))

    assert [change["action"] for change in plan["steps"][1]["diff"]] == ["create", "create"]


async def test_a_dependent_change_of_the_wrong_shape_is_refused_or_shown_but_breaks_nothing(
    namespace, new_namespace, group, agent
):
    definition, widget = crd(group), instance(group, "Widget", "one", namespace)
    misshapen = [
        [apply(definition, widget), patch(widget, {"metadata": {"annotations": ["a"]}})],
        [apply(definition, with_metadata(widget, labels=["a"])), sweep(namespace, "widgets", group, labelSelector="a")],
        [apply(definition, with_metadata(widget, ownerReferences=[{"uid": "x"}])), delete(widget)],
    ]
    budget = thing(
        "policy/v1", "PodDisruptionBudget", "web", new_namespace, spec={"selector": {"matchExpressions": [{}]}}
    )
    install = apply(thing("v1", "Namespace", new_namespace), budget, deployment("web", new_namespace, 2))

    assert [(await agent.refused_steps(*steps)).code for steps in misshapen] == ["DRY_RUN_FAILED"] * 3
    assert (await agent.propose(install, scale(new_namespace, "web", 1)))["status"] == "PENDING"


async def test_a_released_volume_that_is_no_longer_retained_loses_its_data(cluster, leftovers, agent):
    name, gone = leftovers("PersistentVolume", unique("disk")), {"name": "gone", "namespace": "default", "uid": "1"}
    disk = await cluster.apply(volume(name, persistentVolumeReclaimPolicy="Retain", claimRef=gone))

    async def released():
        return (await cluster.get("PersistentVolume", name))["status"]["phase"] == "Released"

    await eventually(released)
    plan = await agent.propose(patch(disk, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}))

    assert "deleted at once" in irreversible(plan)


async def test_a_service_without_a_selector_does_not_get_its_endpoints_back(cluster, namespace, agent):
    external = await cluster.apply(thing("v1", "Service", "db", namespace, spec={"ports": [{"port": 5432}]}))

    for request in (delete(external), patch(external, {"spec": {"selector": {"app": "db"}}})):
        assert "the endpoints that were made for it" in irreversible(await agent.propose(request))
