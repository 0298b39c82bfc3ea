"""What Kubernetes does because of a plan's own changes is no drift. Each test lets it finish in mid-plan."""

import pytest

from tests.execution.support import error_of, name_of, namespace_object, statuses
from tests.harness.cluster import configmap, deployment, eventually, node, on_node, pod, service
from tests.harness.objects import owned, owned_by
from tests.harness.steps import apply, delete, patch, retag, scale
from tests.writes.support import drain, sweep, thing


async def run_with_a_pause(rig, steps, after, meanwhile):
    """Holds the answer to the first write whose path ends in `after`, until `meanwhile` is done."""
    plan = await rig.approved(*steps)
    held = rig.proxy.hold_after(dry_run=False, when=lambda seen: seen.method != "GET" and seen.path.endswith(after))
    applying = await rig.applying(plan)
    await eventually(lambda: held.hits or applying.done())
    if held.hits:
        await meanwhile()
    held.release()
    return await applying


@pytest.fixture
async def space(rig):
    """A Namespace that does not exist yet."""
    new = namespace_object()
    yield new
    await rig.remove(new, wait=False)


async def filled(rig, space):
    await eventually(lambda: rig.cluster.get("ServiceAccount", "default", name_of(space)))
    await eventually(lambda: rig.cluster.get("ConfigMap", "kube-root-ca.crt", name_of(space)))


@pytest.mark.parametrize("in_one_step", [True, False])
async def test_a_new_namespace_gets_its_own_default_account_and_root_certificate_map(rig, space, in_one_step):
    home, pull = name_of(space), [{"name": "registry"}]
    account = thing("v1", "ServiceAccount", "default", home, imagePullSecrets=pull)
    roots = thing("v1", "ConfigMap", "kube-root-ca.crt", home)
    roots["metadata"]["labels"] = {"team": "shop"}
    objects = space, account, roots, deployment("web", home)
    steps = [apply(*objects)] if in_one_step else map(apply, objects)

    result = await run_with_a_pause(rig, steps, f"/{home}", lambda: filled(rig, space))

    assert result["status"] == "APPLIED", result
    assert (await rig.get(account))["imagePullSecrets"] == pull
    assert (await rig.get(roots))["metadata"]["labels"] == {"team": "shop"}
    await rig.undo(result)
    assert not await rig.stays(space)


async def test_the_default_account_may_appear_just_after_it_was_looked_for(rig, space):
    home = name_of(space)
    account = thing("v1", "ServiceAccount", "default", home, automountServiceAccountToken=False)
    path = f"/{home}/serviceaccounts/default"
    absent = {"kind": "Status", "reason": "NotFound", "code": 404, "details": {"kind": "serviceaccounts"}}
    plan = await rig.approved(apply(space, account))
    held = rig.proxy.hold_after("PATCH", f"/namespaces/{home}", dry_run=False)
    applying = await rig.applying(plan)
    await held.reached()
    await filled(rig, space)
    rig.proxy.answer("GET", path, status=404, body=absent)
    held.release()

    assert (await applying)["status"] == "APPLIED"
    assert (await rig.get(account))["automountServiceAccountToken"] is False


async def test_an_account_that_a_person_makes_in_the_new_namespace_is_still_drift(rig, space):
    account = thing("v1", "ServiceAccount", "runner", name_of(space))
    ours = account | {"automountServiceAccountToken": True}

    result = await run_with_a_pause(
        rig,
        [apply(space, ours)],
        f"/{name_of(space)}",
        lambda: rig.cluster.kubectl("create", "sa", "runner", "-n", name_of(space)),
    )

    assert result["status"] == "PARTIAL_APPLIED"
    assert error_of(result)[0] == "DRIFTED"
    assert "automountServiceAccountToken" not in await rig.get(account)


async def test_a_namespace_that_the_plan_made_can_be_deleted_with_what_kubernetes_put_in_it(rig, space):
    steps = apply(space), apply(configmap("scratch", name_of(space))), delete(space)

    result = await run_with_a_pause(rig, steps, "/scratch", lambda: filled(rig, space))

    assert statuses(result) == ["APPLIED"] * 4, result


async def test_a_node_is_drained_and_then_deleted(rig):
    name = rig.namespace
    machine = await rig.cluster.apply(node(name))
    await rig.cluster.apply(pod("web", rig.namespace, **on_node(name)))
    await rig.cluster.rolled_out("Pod", "web", rig.namespace)

    async def tainted():
        taints = (await rig.get(machine))["spec"]["taints"]
        return "node.kubernetes.io/unschedulable" in [each["key"] for each in taints]

    result = await run_with_a_pause(rig, [drain(name), delete(machine)], "/eviction", lambda: eventually(tainted))

    assert (result["status"], await rig.get(machine)) == ("APPLIED", None), result


async def test_a_dependent_is_deleted_after_its_owner_has_orphaned_it(rig, maps):
    await rig.edit(maps[0], {"metadata": {"labels": {"owner": "yes"}}})
    for each in maps[1:]:
        await rig.edit(each, owned_by(maps[0]))
    orphaning = sweep(rig.namespace, labelSelector="owner", propagationPolicy="Orphan")
    steps = orphaning, delete(maps[1]), patch(maps[2], {"data": {"value": "new"}})

    result = await run_with_a_pause(rig, steps, "/a", lambda: rig.cluster.gone("ConfigMap", "a", rig.namespace))

    assert (result["status"], await rig.values(maps)) == ("APPLIED", [None, None, "new"]), result


async def test_a_dependent_that_went_with_its_owner_counts_as_deleted(rig, maps):
    dependent = await rig.cluster.apply(owned(configmap("dependent", rig.namespace), maps[0]))

    result = await run_with_a_pause(
        rig,
        [delete(maps[0]), delete(dependent)],
        "/a",
        lambda: rig.cluster.gone("ConfigMap", "dependent", rig.namespace),
    )

    assert result["status"] == "APPLIED", result


@pytest.mark.parametrize("first", ["create", "retag", "scale"])
async def test_a_workload_is_deleted_with_the_pods_that_an_earlier_step_gave_it(rig, first):
    home, web = rig.namespace, deployment("web", rig.namespace)
    if first != "create":
        await rig.cluster.apply(web)
        await rig.cluster.rolled_out("Deployment", "web", home)
    steps = {"create": apply(web), "retag": retag(home, "web", "2"), "scale": scale(home, "web", 3)}

    result = await run_with_a_pause(
        rig, [steps[first], delete(web)], "/web", lambda: rig.cluster.rolled_out("Deployment", "web", home)
    )

    assert (result["status"], await rig.get(web)) == ("APPLIED", None), result


async def test_a_service_that_the_plan_made_is_deleted_with_its_endpoints(rig):
    front = service("web", rig.namespace)

    async def has_endpoints():
        await eventually(lambda: rig.cluster.list("EndpointSlice", rig.namespace))

    result = await run_with_a_pause(rig, [apply(front), delete(front)], "/web", has_endpoints)

    assert (result["status"], await rig.get(front)) == ("APPLIED", None), result
