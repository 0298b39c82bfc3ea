"""A rule, or a grant, holds whichever tool makes the change."""

import pytest

from tests.harness.cluster import configmap, deployment, pod, service
from tests.harness.steps import apply, delete, patch, restart, retag, scale, step
from tests.writes.support import drain, evict, rollback, sweep, thing, unique, with_metadata, with_spec

CONTAINER = "/spec/template/spec/containers/0"


def web_with(namespace, replicas=1, **container):
    return deployment("web", namespace, replicas, containers=[{"name": "app", "image": "a.example/app:1"} | container])


def put(path, value):
    return [{"op": "add", "path": path, "value": value}]


async def test_a_rule_that_raises_or_warns_holds_through_every_tool(cluster, namespace, gateway, agent):
    risky = {"securityContext": {"privileged": True}, "image": "app:latest"}
    web, front = web_with(namespace, resources={"limits": {"cpu": "1"}}), service("web", namespace)
    for revision in (web_with(namespace, **risky), web):
        await cluster.apply(revision)
        await cluster.rolled_out("Deployment", "web", namespace)
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "disk"}
    claim = thing("v1", "PersistentVolumeClaim", "data", namespace, spec=wanted)
    role = thing("rbac.authorization.k8s.io/v1", "Role", "reader", namespace)
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    await cluster.apply([front, claim, role, *(configmap(f"old-{n}", namespace) for n in range(10))])
    back = rollback(namespace, "web")
    ways = {
        "scale_to_zero": [
            scale(namespace, "web", 0),
            patch(web, {"spec": {"replicas": 0}}),
            patch(web, put("/spec/replicas", 0)),
            apply(with_spec(web, replicas=0)),
        ],
        "privileged_pod": [
            back,
            patch(web, put(f"{CONTAINER}/securityContext", {"privileged": True})),
            apply(web_with(namespace, **risky)),
            apply(pod("bare", namespace, hostPID=True)),
        ],
        "floating_tag": [back, retag(namespace, "web", "latest"), patch(web, put(f"{CONTAINER}/image", "app"))],
        "removed_safeguard": [back, patch(web, [{"op": "remove", "path": f"{CONTAINER}/resources"}])],
        "exposed_service": [patch(front, {"spec": {"type": "NodePort"}}), apply(with_spec(front, type="LoadBalancer"))],
        "rbac_escalation": [patch(role, {"rules": everything}), apply(role | {"rules": everything})],
        "critical_delete": [delete(claim), sweep(namespace, "pvc")],
        "many_deletes": [sweep(namespace)],
        "kube_system": [apply(configmap("new", "kube-system")), sweep("kube-system")],
        "admission_control": [apply(thing("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "new"))],
    }

    for rule, requests in ways.items():
        for request in requests:
            plan = await agent.propose(request)
            found = {each.rule: each for each in (await gateway.store.plans.rehearsals(plan["planId"]))[0].findings}
            assert rule in found, request
            assert found[rule].effect == "warn" or plan["dangerLevel"] == "HIGH"
            assert any(found[rule].remedy in warning for warning in plan["steps"][0]["warnings"])


def every_tool(namespace):
    """A step for each tool that works in a namespace, on the Deployment and the Pod `web`."""
    web = web_with(namespace)
    return [
        *(restart(namespace, "web"), scale(namespace, "web", 2), retag(namespace, "web", "2")),
        *(rollback(namespace, "web"), apply(web_with(namespace, 2)), patch(web, {"spec": {"replicas": 2}})),
        *(delete(web), sweep(namespace, "deployments.apps"), evict(namespace, "web")),
    ]


@pytest.fixture
async def home(cluster, namespace):
    """A namespace in which `every_tool` has something to do."""
    for revision in (web_with(namespace, image="b.example/app:0"), web_with(namespace)):
        await cluster.apply(revision)
        await cluster.rolled_out("Deployment", "web", namespace)
    await cluster.apply(pod("web", namespace, nodeName="node-1"))
    return namespace


async def test_a_rule_that_denies_holds_through_every_tool(cluster, home, new_namespace, machine, start_gateway):
    await cluster.create_namespace(new_namespace)
    await cluster.apply([web_with(new_namespace, 0), pod("web", new_namespace, nodeName=machine)])
    ours = with_metadata(configmap("ours", home), labels={"app.kubernetes.io/name": "plangate"})
    await cluster.apply(ours)
    settings = {"max_replicas": 5, "allowed_registries": ["a.example"], "protected_namespaces": [new_namespace]}
    agent, web = await (await start_gateway(policy=settings)).agent(), web_with(home)
    ways = {
        "max_replicas": [scale(home, "web", 6), patch(web, {"spec": {"replicas": 6}}), apply(web_with(home, 6))],
        "allowed_registries": [
            rollback(home, "web"),
            patch(web, put(f"{CONTAINER}/image", "app:1")),
            apply(pod("b", home)),
        ],
        "own_installation": [delete(ours), sweep(home), patch(ours, {"metadata": {"labels": None}}), apply(ours)],
        "protected_namespaces": [
            *(each for each in every_tool(new_namespace) if each["tool"] != "rollback_workload"),
            drain(machine),
            delete(thing("v1", "Namespace", new_namespace)),
        ],
    }

    for rule, requests in ways.items():
        for request in requests:
            error = await agent.refused_steps(request)
            assert (error.code, f"(rule {rule})" in error.message) == ("POLICY_DENIED", True), (request, error)


async def test_a_caller_learns_nothing_of_another_namespace(cluster, home, new_namespace, proxy, start_gateway):
    await cluster.create_namespace(new_namespace)
    grant = {"groups": ["*"], "clusters": ["*"], "namespaces": [new_namespace], "allow": ["read", "propose"]}
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig, policy={"access": [grant]})).agent()

    async def answers(other):
        itself, mine = thing("v1", "Namespace", other), configmap("mine", new_namespace)
        more = apply(mine, configmap("web", other)), apply(itself), patch(itself, {"spec": {}}), delete(itself)
        errors = [await agent.refused_steps(request) for request in (*every_tool(other), *more)]
        return [(error.code, error.message.replace(other, "OTHER")) for error in errors]

    existing, absent = await answers(home), await answers(unique("test"))
    assert existing == absent
    assert {code for code, _ in existing} == {"POLICY_DENIED"}
    for request in (drain("node-1"), sweep(None, "nodes"), sweep(None, "persistentvolumes")):
        assert (await agent.refused_steps(request)).code == "POLICY_DENIED"
    assert proxy.seen(path=home) == proxy.seen(path="/nodes") == []

    assert "web" not in (await agent.refused_steps(restart(new_namespace, "wep"))).message
    everything = await agent.propose(step("delete_k8s_collection", apiGroup="", resource="namespaces"))
    assert [change["target"] for change in everything["steps"][0]["diff"]] == [f"Namespace {new_namespace}"]
