"""Whatever text an argument holds, the answer is a result or a clear error."""

import json

import pytest

from gateway.flow.plans.tools import PLAN_TOOLS
from gateway.tools.registry import cluster_tools
from tests.harness.cluster import configmap, deployment
from tests.harness.steps import CLUSTER, apply, patch, step
from tests.limits.wire import call, post

NUL = "a\0b"


async def test_a_nul_in_any_argument_is_never_an_internal_error(agent, cluster, namespace):
    await cluster.apply(deployment("web", namespace, 0))
    usual = {"clusterId": CLUSTER, "namespace": namespace, "apiGroup": "apps", "resource": "deployments"}
    usual |= {"kind": "Deployment", "name": "web", "replicas": 1, "namespaced": True, "patches": {"a": 1}, "args": {}}
    for name, tool in (cluster_tools() | PLAN_TOOLS).items():
        schema = tool.signature.schema
        needed = {field: usual.get(field, "1") for field in schema.get("required", ())}
        for field in (field for field, kind in schema["properties"].items() if kind.get("type") == "string"):
            arguments = needed | {field: NUL}
            sent = {"description": "a", "steps": [{"tool": name, "args": arguments}]}
            result = await agent.client.call_tool(
                *(("create_plan", sent) if tool.kind == "write" else (name, arguments))
            )
            assert (result.meta or {}).get("errorCode") not in ("INTERNAL", "STORE_UNAVAILABLE"), (name, field)


async def test_a_nul_stays_text_all_the_way(capped, agent, cluster, namespace):
    approver = await capped.person()
    plan = await agent.propose(apply(configmap("odd", namespace, a=NUL)), description=NUL)
    assert "\0" not in await approver.page(plan)
    await approver.approve(plan)
    await agent.apply(plan)
    rejected = await agent.propose(apply(configmap("other", namespace)))
    refusal = await approver.post(rejected, "reject", reason=NUL)

    assert (await cluster.get("ConfigMap", "odd", namespace))["data"] == {"a": NUL}
    assert (refusal.status_code, "NUL" in refusal.text) == (400, True)
    assert (await agent.refused(NUL)).code == "INVALID_ARGUMENT"
    for path in ("/plans/%00", "/plans?agent=%00&cluster=%ed%a0%80", "/audit?plan=%00", "/audit/export?cursor=%00"):
        assert (await approver.http.get(path)).status_code < 500, path


@pytest.mark.parametrize("half", [b"\\ud800", b"\\udc00", b"\xed\xa0\x80"])
async def test_half_a_surrogate_pair_in_a_request_is_named(capped, agent, half):
    response = await post(capped, agent.key, call("create_plan", description="HALF").replace(b"HALF", half))

    assert (response.status_code, "surrogate" in response.json()["error"]["message"]) == (400, True)


async def test_what_no_cluster_could_store_is_a_clear_error(agent, cluster, namespace):
    there = await cluster.apply(configmap("there", namespace))
    half = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: "\\ud800"}'
    for each in (
        step("apply_k8s", yaml=half),
        step("apply_k8s", yaml=NUL),
        patch(there, json.dumps({"data": {"a": "\ud800"}})),
        patch(there, {"data": {"a": 2**70}}),
    ):
        assert (await agent.refused_steps(each)).code == "INVALID_ARGUMENT", each
