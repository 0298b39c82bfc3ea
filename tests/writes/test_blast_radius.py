"""The facts about how far a change reaches."""

from gateway.graph import loader
from gateway.model.change import Budget
from gateway.model.principal import Identity
from tests.harness.cluster import configmap, daemonset, deployment, eventually, job, pod, statefulset
from tests.harness.steps import apply, delete, patch, restart, retag, scale
from tests.writes.support import (
    add_budget,
    autoscaler,
    definition,
    sweep,
    thing,
    unique,
    warnings,
    widget,
    with_metadata,
    with_spec,
)


def owned(obj, *owners):
    references = [
        {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
        | {key: owner["metadata"][key] for key in ("name", "uid")}
        for owner in owners
    ]
    return with_metadata(obj, ownerReferences=references)


async def test_the_pods_that_restart_or_stop_are_counted(cluster, namespace, facts):
    web, agents = deployment("web", namespace, 3), daemonset("agent", namespace)
    db = with_spec(statefulset("db", namespace, 3), updateStrategy={"rollingUpdate": {"partition": 2}})
    await cluster.apply([web, db, agents, with_spec(deployment("paused", namespace), paused=True)])
    nodes = (await cluster.rolled_out("DaemonSet", "agent", namespace))["status"]["currentNumberScheduled"]
    cases = [
        (restart(namespace, "web"), 3, 0),
        (scale(namespace, "web", 1), 0, 2),
        (scale(namespace, "web", 5), 0, 0),
        (apply(deployment("web", namespace, 2, "app:2")), 2, 1),
        (patch(web, {"metadata": {"labels": {"a": "b"}}}), 0, 0),
        (restart(namespace, "db", "StatefulSet"), 1, 0),
        (restart(namespace, "agent", "DaemonSet"), nodes, 0),
        (retag(namespace, "paused", "2"), 0, 0),
    ]

    found = [await facts(request) for request, *_ in cases]

    assert [(each.restarts, each.stops) for each in found] == [case[1:] for case in cases]


async def test_resuming_a_paused_rollout_counts_the_pods_that_it_replaces(cluster, namespace, facts):
    web = deployment("web", namespace, 2)
    await cluster.apply(web)
    await cluster.rolled_out("Deployment", "web", namespace)
    await cluster.apply(with_spec(deployment("web", namespace, 2, "app:2"), paused=True))

    async def held_back():
        return "updatedReplicas" not in (await cluster.get("Deployment", "web", namespace))["status"]

    await eventually(held_back)
    assert (await facts(patch(web, {"spec": {"paused": False}}))).restarts == 2


async def test_a_delete_lists_what_it_takes_with_it(cluster, namespace, facts, agent, approver):
    web = await cluster.apply(deployment("web", namespace, 2))
    other = await cluster.apply(configmap("other", namespace))
    await cluster.apply([owned(configmap("own", namespace), web), owned(configmap("shared", namespace), web, other)])
    await cluster.rolled_out("Deployment", "web", namespace)
    await add_budget(cluster, "web", namespace, healthy=2, allowed=1)

    taken = await facts(delete(web))

    assert (taken.dependents, taken.stops) == ({"Pod": 2, "ReplicaSet": 1, "ConfigMap": 1}, 2)
    assert ("ConfigMap own" in taken.examples, taken.unknown, taken.partly_reversible) == (True, (), True)
    assert taken.irreversible == (
        "What goes with it would not come back: ConfigMap own. It would no longer own ConfigMap shared."
    )
    assert taken.budgets == (Budget(name="web", disruptions_allowed=1),)
    assert (await facts(sweep(namespace, "deploy", "apps", propagationPolicy="Orphan"))).dependents == {}
    assert "Takes with it 2 Pods" in await approver.page(await agent.propose(delete(web)))


async def test_a_pod_that_only_looks_like_a_deployments_goes_with_its_owner(cluster, namespace, facts):
    owner, _ = await cluster.apply([configmap("owner", namespace), deployment("web", namespace)])
    await cluster.rolled_out("Deployment", "web", namespace)
    await cluster.apply(owned(pod("copy", namespace, labels={"pod-template-hash": "abc"}), owner))

    assert (await facts(delete(owner))).examples == ("Pod copy",)


async def test_a_cluster_wide_owner_lists_what_it_owns_anywhere(cluster, namespace, leftovers, agent, approver):
    name = leftovers("ClusterRole", unique("owner"))
    role = await cluster.apply(thing("rbac.authorization.k8s.io/v1", "ClusterRole", name))
    other = thing("rbac.authorization.k8s.io/v1", "ClusterRole", leftovers("ClusterRole", unique("owned")))
    await cluster.apply([owned(configmap("own", namespace), role), owned(other, role)])

    page = await approver.page(await agent.propose(delete(role)))

    assert "ConfigMap own" in page
    assert f"ClusterRole {other['metadata']['name']}" in page


async def test_a_namespace_and_a_crd_list_their_contents(cluster, namespace, group, facts):
    await cluster.apply(definition(group))
    await cluster.path(f"widgets.{group}")
    assert (await facts(delete(definition(group)))).irreversible == ""
    await cluster.apply([widget(group, name, namespace) for name in "ab"])

    home, kind = await facts(delete(thing("v1", "Namespace", namespace))), await facts(delete(definition(group)))

    assert home.dependents.items() >= {"Widget": 2, "ServiceAccount": 1}.items()
    assert (kind.dependents, kind.examples) == ({"Widget": 2}, ("Widget a", "Widget b"))
    assert "empty" in home.irreversible
    assert "without its objects" in kind.irreversible


async def test_a_claim_shows_its_volumes_reclaim_policy(cluster, namespace, leftovers, facts, agent):
    name, common = leftovers("PersistentVolume", unique("disk")), {"accessModes": ["ReadWriteOnce"]}
    disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "a.example", "volumeHandle": name}}
    volume = thing("v1", "PersistentVolume", name, spec=common | disk | {"persistentVolumeReclaimPolicy": "Delete"})
    wanted = {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": name}
    claim = thing("v1", "PersistentVolumeClaim", "data", namespace, spec=common | wanted)
    await cluster.apply([volume, claim])

    for obj in (claim, volume):
        found = await facts(delete(obj))
        assert (found.reclaim_policy, bool(found.irreversible)) == ("Delete", True)
    assert "Foreground" in warnings(await agent.propose(sweep(namespace, "pvc")))
    assert "Foreground" not in warnings(await agent.propose(sweep(namespace, "pvc", propagationPolicy="Foreground")))


async def test_what_cannot_be_undone_is_marked_at_review(cluster, namespace, agent):
    settings, once = configmap("settings", namespace), job("once", namespace)
    db = with_spec(statefulset("db", namespace), persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    await cluster.apply([settings, once, db])
    cases = [
        (delete(settings), None),
        (scale(namespace, "db", 2, "StatefulSet"), None),
        (delete(once), "The Job would run again."),
        (patch(settings, {"immutable": True}), "An immutable object can't be changed again."),
        (scale(namespace, "db", 0, "StatefulSet"), "The claims of the pods that stop are deleted with them."),
    ]

    for request, reason in cases:
        assert (await agent.propose(request))["steps"][0]["diff"][0].get("irreversible") == reason


async def test_an_autoscaler_counts_as_the_plan_will_leave_it(cluster, namespace, facts):
    scaler, scaling = autoscaler("web", namespace), scale(namespace, "web", 2)
    await cluster.apply([deployment("web", namespace, 0), scaler])

    assert (await facts(scaling)).autoscaler == "web"
    assert (await facts(delete(scaler), scaling)).autoscaler == ""


async def test_what_the_caller_may_not_list_is_named_as_unknown(cluster, namespace, gateway):
    rbac, user = "rbac.authorization.k8s.io", unique("user")
    rules = [{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "delete"]}]
    grant = {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": user}, "subjects": [{"kind": "User", "name": user}]}
    web = deployment("web", namespace, 0)
    role = thing(f"{rbac}/v1", "Role", user, namespace, rules=rules)
    await cluster.apply([role, thing(f"{rbac}/v1", "RoleBinding", user, namespace, **grant), web])
    agent = await gateway.agent(identity=Identity(user, ()))

    async def allowed():
        asked = {"apiGroup": "apps", "resource": "deployments", "verb": "delete", "namespace": namespace}
        return (await agent.call("check_permission", **asked))["allowed"]

    await eventually(allowed)
    (deleting,) = await gateway.store.plans.rehearsals((await agent.propose(delete(web)))["planId"])

    assert {"pods", "replicasets"} <= set(deleting.facts.unknown)
    assert (await agent.refused_steps(scale(namespace, "web", 1))).code == "FORBIDDEN"


async def test_a_list_that_does_not_come_is_named_as_unknown(cluster, namespace, proxy, start_gateway, monkeypatch):
    monkeypatch.setattr(loader, "_SECONDS", 0.2)
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    settings = await cluster.apply(configmap("settings", namespace))
    proxy.hold_before("GET", "/pods", times=None)

    plan = await (await gateway.agent()).propose(delete(settings))

    assert "pods" in (await gateway.store.plans.rehearsals(plan["planId"]))[0].facts.unknown
