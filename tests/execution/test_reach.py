"""A delete takes nothing with it that the review did not show, and the page and the approval know it too."""

import pytest

from tests.execution.support import (
    BATCH,
    definition_and_instance,
    error_of,
    name_of,
    numbered,
    set_value,
    statuses,
)
from tests.harness.cluster import configmap, daemonset, deployment, eventually, job, pod, secret, statefulset
from tests.harness.objects import cluster_role, owned, owned_by
from tests.harness.rules import house_rule
from tests.harness.steps import delete
from tests.writes.support import sweep


async def stopped_by_drift(rig, plan, newcomer):
    result = await rig.agent.apply(plan)
    assert result["status"] == "FAILED", result
    code, message = error_of(result)
    assert (code, newcomer["kind"] in message) == ("DRIFTED", True), message
    assert await rig.stays(newcomer)


@pytest.fixture
async def space(cluster, namespace):
    """The test's Namespace, once Kubernetes has filled it."""
    await eventually(lambda: cluster.get("ConfigMap", "kube-root-ca.crt", namespace))
    return await cluster.get("Namespace", namespace)


@pytest.mark.parametrize("make", [deployment, pod])
async def test_an_object_that_has_become_an_owner_is_not_deleted(rig, maps, make):
    newcomer = await rig.cluster.apply(make("unseen", rig.namespace))
    plan = await rig.approved(set_value(maps[1]), delete(maps[0]))
    await rig.edit(newcomer, owned_by(maps[0]))

    await stopped_by_drift(rig, plan, newcomer)

    assert rig.written() == []


@pytest.mark.parametrize("name", ["another", "seen"], ids=["another name", "the same name"])
async def test_one_dependent_in_place_of_another_is_drift(rig, maps, name):
    seen = await rig.cluster.apply(owned(secret("seen", rig.namespace), maps[0]))
    plan = await rig.approved(delete(maps[0]))
    await rig.remove(seen)

    await stopped_by_drift(rig, plan, await rig.cluster.apply(owned(secret(name, rig.namespace), maps[0])))


async def test_a_dependents_new_dependent_is_drift(rig, maps):
    await rig.edit(maps[1], owned_by(maps[0]))
    plan = await rig.approved(delete(maps[0]))

    await stopped_by_drift(rig, plan, await rig.edit(maps[2], owned_by(maps[1])))


async def test_a_dependent_that_has_lost_its_other_owner_is_drift(rig, maps):
    await rig.edit(maps[2], owned_by(maps[0], maps[1]))
    plan = await rig.approved(delete(maps[0]))
    await rig.remove(maps[1])

    await stopped_by_drift(rig, plan, maps[2])


async def test_a_cluster_wide_owners_new_cluster_wide_dependent_is_drift(rig):
    owner = await rig.cluster.apply(cluster_role(rig.namespace))
    plan = await rig.approved(delete(owner))

    await stopped_by_drift(rig, plan, await rig.cluster.apply(owned(cluster_role(f"{rig.namespace}-b"), owner)))

    await rig.remove(owner)


@pytest.mark.parametrize("make", [pod, job])
async def test_a_namespace_that_has_gained_a_bare_pod_or_job_is_not_deleted(rig, space, make):
    plan = await rig.approved(delete(space))

    await stopped_by_drift(rig, plan, await rig.cluster.apply(make("by-hand", rig.namespace)))

    assert await rig.stays(space)


async def test_a_namespace_with_as_many_objects_but_other_ones_is_not_deleted(rig, space, maps):
    plan = await rig.approved(delete(space))
    await rig.remove(maps[0])

    await stopped_by_drift(rig, plan, await rig.cluster.apply(configmap("only-copy", rig.namespace)))


async def test_a_definition_with_as_many_instances_but_other_ones_is_not_deleted(rig):
    definition, instance = await rig.cluster.apply(definition_and_instance(rig.namespace))
    plan = await rig.approved(delete(definition))
    await rig.remove(instance)
    other = {key: instance[key] for key in ("apiVersion", "kind", "spec")}
    other["metadata"] = {"name": "second", "namespace": rig.namespace}

    await stopped_by_drift(rig, plan, await rig.cluster.apply(other))

    await rig.remove(definition, wait=False)


async def test_growth_while_an_earlier_step_runs_stops_the_plan(rig, maps):
    plan = await rig.approved(delete(maps[0]), delete(maps[1]))
    held = rig.at_write("hold_after", "a")
    applying = await rig.applying(plan)
    await held.reached()
    await rig.edit(maps[2], owned_by(maps[1]))
    held.release()

    result = await applying

    assert (statuses(result), error_of(result)[0]) == (["PARTIAL_APPLIED", "APPLIED", "FAILED"], "DRIFTED")
    assert await rig.values(maps) == [None, "old", "old"]


async def test_growth_in_mid_step_stops_the_next_batch(rig, maps):
    members = await rig.cluster.apply(numbered(rig.namespace, BATCH + 1, "old"))
    plan = await rig.approved(sweep(rig.namespace, labelSelector="set"))
    held = rig.at_write("hold_after", name_of(members[0]))
    applying = await rig.applying(plan)
    await held.reached()
    await rig.edit(maps[0], owned_by(members[-1]))
    held.release()

    result = await applying

    assert (result["status"], error_of(result)[0]) == ("PARTIAL_APPLIED", "DRIFTED")
    assert await rig.values([*members, maps[0]]) == [None] * BATCH + ["old", "old"]


async def test_a_reach_that_has_shrunk_is_no_drift(rig, maps):
    for each in maps[1:]:
        await rig.edit(each, owned_by(maps[0]))
    plan = await rig.approved(delete(maps[0]))
    await rig.remove(maps[1])
    await rig.edit(maps[2], {"metadata": {"ownerReferences": None}})

    assert (await rig.agent.apply(plan))["status"] == "APPLIED"


async def test_a_new_dependent_that_will_stay_is_no_drift(rig, maps):
    (orphaning,) = await rig.cluster.apply(numbered(rig.namespace, 1, "old"))
    plan = await rig.approved(delete(maps[0]), sweep(rig.namespace, labelSelector="set", propagationPolicy="Orphan"))
    await rig.edit(maps[2], owned_by(maps[0], maps[1]))
    await rig.cluster.apply(owned(secret("orphan", rig.namespace), orphaning))

    assert (await rig.agent.apply(plan))["status"] == "APPLIED"


@pytest.mark.parametrize("whole", ["owner", "namespace"])
async def test_what_the_workloads_controllers_make_is_no_growth(rig, space, maps, whole):
    workloads = [owned(make(make.__name__, rig.namespace), maps[0]) for make in (deployment, statefulset, daemonset)]

    async def rolled_out():
        for each in workloads:
            await rig.cluster.rolled_out(each["kind"], name_of(each), rig.namespace)

    await rig.cluster.apply(workloads)
    await rolled_out()
    plan = await rig.approved(delete(maps[0] if whole == "owner" else space))
    for each in workloads:
        await rig.edit(each, {"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}})
    await rig.edit(workloads[0], {"spec": {"replicas": 3}})
    await rolled_out()

    assert (await rig.agent.apply(plan))["status"] == "APPLIED"


async def neither_fits_nor_is_approved(rig, plan, cause):
    checked = await rig.approver.check(plan)
    assert ("still fits" in checked, cause in checked) == (False, True), checked

    response = await rig.approver.try_approve(plan)

    assert (response.is_client_error, cause in response.text) == (True, True), response.status_code
    pending = await rig.agent.status(plan)
    assert (pending["status"], "approvalToken" in pending, rig.written()) == ("PENDING", False, [])


async def test_a_plan_whose_reach_has_grown_is_approved_only_once_it_fits_again(rig, space):
    plan = await rig.agent.propose(delete(space))
    assert "still fits" in await rig.approver.check(plan)
    newcomer = await rig.cluster.apply(secret("only-copy", rig.namespace))

    await neither_fits_nor_is_approved(rig, plan, "Secret")

    await rig.remove(newcomer)
    await rig.approver.approve(plan)


async def test_a_plan_whose_object_was_edited_is_approved_only_without_that_step(rig, maps):
    plan = await rig.agent.propose(*map(set_value, maps))
    await rig.edit(maps[1], {"data": {"value": "theirs"}})

    await neither_fits_nor_is_approved(rig, plan, "data.value")

    await rig.approver.approve(plan, [1, 3])
    assert statuses(await rig.agent.apply(plan)) == ["APPLIED", "APPLIED", "SKIPPED", "APPLIED"]
    assert await rig.values(maps) == ["new", "theirs", "new"]


async def test_approve_and_run_runs_nothing_of_a_drifted_plan(rig, maps):
    plan = await rig.agent.propose(delete(maps[0]))
    await rig.edit(maps[1], owned_by(maps[0]))

    assert (await rig.approver.try_approve(plan, run=True)).is_client_error
    assert ((await rig.agent.status(plan))["status"], rig.written()) == ("PENDING", [])


async def test_a_plan_that_the_policy_now_denies_neither_fits_nor_is_approved(rig, maps):
    plan = await rig.agent.propose(set_value(maps[0]))

    async with house_rule(rig.gateway, "deny", 'change.target.kind == "ConfigMap"'):
        await neither_fits_nor_is_approved(rig, plan, "The house rule objects")


async def test_the_page_does_not_say_that_a_delete_fits_when_its_reach_could_not_be_looked_up(rig, maps):
    plan = await rig.agent.propose(delete(maps[0]))
    outage = rig.proxy.answer("GET", f"/{rig.namespace}/deployments", status=500, times=None)

    checked = await rig.approver.check(plan)

    outage.release()
    assert "the plan still fits" not in checked
