"""Drains and evictions, of pods that take real time to stop."""

import pytest

from tests.harness.cluster import configmap, deployment, eventually, on_node, pod
from tests.harness.steps import apply
from tests.nodes.workloads import container
from tests.writes.support import drain, evict

DEAF = "trap 'echo ignored >> /notes/$HOSTNAME' TERM; while true; do sleep 1 & wait; done"
POLITE = "trap 'echo stopped >> /notes/$HOSTNAME; exit 0' TERM; sleep inf & wait"


@pytest.fixture
def writing(tmp_path):
    """The spec of a pod that leaves notes in `tmp_path`, where they outlive it. It is ready once it has its trap."""

    def spec(script, grace, **fields):
        script = script.replace(" TERM;", " TERM; touch /tmp/ready;")
        probe = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1, "timeoutSeconds": 5}
        mounts = [{"name": "notes", "mountPath": "/notes"}]
        return {
            "containers": [container(script, volumeMounts=mounts, readinessProbe=probe, **fields)],
            "volumes": [{"name": "notes", "hostPath": {"path": str(tmp_path)}}],
            "terminationGracePeriodSeconds": grace,
        }

    return spec


async def running(cluster, *objects):
    for obj in await cluster.apply(objects):
        await cluster.rolled_out(obj["kind"], obj["metadata"]["name"], obj["metadata"]["namespace"])


async def terminating(cluster, name, namespace):
    async def marked():
        metadata = (await cluster.get("Pod", name, namespace))["metadata"]
        return "deletionTimestamp" in metadata and metadata

    return await eventually(marked)


async def test_a_drain_waits_out_grace_periods_past_its_own_timeout(
    cluster, namespace, own_node, agent, approver, writing, tmp_path
):
    there = on_node(own_node.name)
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "sleep 4; echo flushed >> /notes/$HOSTNAME"]}}}
    await running(
        cluster,
        pod("deaf", namespace, **writing(DEAF, 10), **there),
        pod("hooked", namespace, **writing(POLITE, 3600, lifecycle=hook), **there),
    )
    plan = await agent.propose(drain(own_node.name, timeoutSeconds=3), apply(configmap("afterwards", namespace)))
    await approver.approve(plan, run=True)
    end_of_grace = (await terminating(cluster, "deaf", namespace))["deletionTimestamp"]

    result = await agent.ended(plan)

    assert result["status"] == "APPLIED", result
    assert await cluster.list("Pod", namespace) == []
    assert (await cluster.get("ConfigMap", "afterwards", namespace))["metadata"]["creationTimestamp"] >= end_of_grace
    assert (tmp_path / "deaf").read_text() == "ignored\n"
    assert (tmp_path / "hooked").read_text() == "flushed\nstopped\n"


async def test_a_drain_keeps_a_budget_until_the_replacement_passes_its_probe(
    cluster, namespace, own_node, agent, approver
):
    slow = container("sleep 3; touch /tmp/ready; trap 'exit 0' TERM; sleep inf & wait")
    slow["readinessProbe"] = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1}
    there = on_node(own_node.name)
    wish = {
        "weight": 100,
        "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [own_node.name]}]},
    }
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}
    await cluster.apply(
        deployment("web", namespace, 2, containers=[slow], tolerations=there["tolerations"], affinity=affinity)
    )
    await cluster.kubectl("create", "pdb", "web", "-n", namespace, "--selector=app=web", "--min-available=1")
    await cluster.rolled_out("Deployment", "web", namespace)
    assert [each["spec"]["nodeName"] for each in await cluster.list("Pod", namespace)] == [own_node.name] * 2

    await agent.carry_out(approver, drain(own_node.name))

    moved = await cluster.list("Pod", namespace)
    assert [each["spec"]["nodeName"] for each in moved] == ["node-1"] * 2
    assert any(status["ready"] for each in moved for status in each["status"].get("containerStatuses", []))


async def test_an_eviction_can_shorten_the_grace_period(cluster, namespace, agent, approver, writing, tmp_path):
    await running(cluster, pod("deaf", namespace, **writing(DEAF, 3600)))

    await agent.carry_out(approver, evict(namespace, "deaf", gracePeriodSeconds=3))

    assert await cluster.get("Pod", "deaf", namespace) is None
    assert (tmp_path / "deaf").read_text() == "ignored\n"


async def test_an_eviction_from_a_dead_node_is_not_reported_as_done(cluster, namespace, own_node, agent, approver):
    await running(cluster, pod("stranded", namespace, terminationGracePeriodSeconds=1, **on_node(own_node.name)))
    plan = await agent.propose(drain(own_node.name, timeoutSeconds=1))
    await approver.approve(plan)
    await own_node.stop_kubelet()

    result = await agent.apply(plan)

    error = result["steps"][0]["error"]
    assert (result["status"], error["errorCode"]) == ("PARTIAL_APPLIED", "TIMEOUT")
    assert f"{namespace}/stranded is still terminating: its node {own_node.name}" in error["message"]
