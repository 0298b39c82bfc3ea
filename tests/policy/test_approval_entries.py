"""Approval entries that are narrowed by fields, through the tools. The Rego's own tests cover the other keys."""

import pytest

from tests.harness.cluster import configmap, deployment, secret
from tests.harness.gateway import gateway_here
from tests.harness.steps import apply, delete, patch, restart, retag, scale

IMAGE = "spec.template.spec.containers[*].image"
PASSWORD = "wK3-correct-horse-91"
BY_POLICY = {"approvers": ["approvers"], "count": 0}
APPROVAL = [
    BY_POLICY | {"kinds": ["Deployment"], "fields": ["spec.replicas", IMAGE]},
    BY_POLICY | {"kinds": ["ConfigMap"], "fields": ["data.mode"]},
    BY_POLICY | {"kinds": ["Secret"], "fields": ["data"], "tools": ["patch_k8s"]},
    {"approvers": ["approvers"]},
]


@pytest.fixture(scope="module")
async def gateway(sandbox, tmp_path_factory):
    async with gateway_here(
        tmp_path_factory.mktemp("narrow"), sandbox.kubeconfig, policy={"approval": APPROVAL}
    ) as own:
        yield own


async def test_policy_approves_what_stays_within_the_fields_whichever_tool_makes_it(agent, cluster, namespace):
    web, db = deployment("web", namespace, 0), secret("db", namespace, password=PASSWORD)
    flags = configmap("flags", namespace, mode="a", DB_PASSWORD=PASSWORD)
    await cluster.apply([web, db, flags])
    other_image = deployment("web", namespace, 1, image="registry.example/app:2.0.0")
    sidecar = {"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "x", "image": "x:1"}}
    new = deployment("new", namespace, 0)
    cases = {
        "a scale": ([scale(namespace, "web", 1)], "APPROVED"),
        "a new tag": ([retag(namespace, "web", "2.0.0")], "APPROVED"),
        "both, by a manifest": ([apply(other_image)], "APPROVED"),
        "an entry": ([patch(flags, {"data": {"mode": "b"}})], "APPROVED"),
        "a Secret's entry": ([patch(db, {"stringData": {"password": "<generate>"}})], "APPROVED"),
        "a restart": ([restart(namespace, "web")], "PENDING"),
        "a scale and a label": ([patch(web, {"spec": {"replicas": 1}, "metadata": {"labels": {"a": "b"}}})], "PENDING"),
        "a new container": ([patch(web, [sidecar])], "PENDING"),
        "no effect": ([scale(namespace, "web", 0)], "PENDING"),
        "a create": ([apply(new)], "PENDING"),
        "a delete": ([delete(web)], "PENDING"),
        "one step of two": ([scale(namespace, "web", 1), restart(namespace, "web")], "PENDING"),
        "a wrong guess": ([patch(flags, {"data": {"mode": "b", "DB_PASSWORD": PASSWORD[::-1]}})], "PENDING"),
        "a right guess": ([patch(flags, {"data": {"mode": "b", "DB_PASSWORD": PASSWORD}})], "PENDING"),
    }

    statuses = {name: (await agent.propose(*steps))["status"] for name, (steps, _) in cases.items()}

    assert statuses == {name: expected for name, (_, expected) in cases.items()}


async def test_such_a_plan_runs_and_is_undone_with_no_person(agent, cluster, namespace):
    await cluster.apply(deployment("web", namespace, 0))
    plan = await agent.propose(retag(namespace, "web", "2.0.0"), onFailure="undo")

    assert (await agent.apply(plan))["status"] == "APPLIED"
    assert (await agent.apply(await agent.call("undo_plan", planId=plan["planId"])))["status"] == "APPLIED"
