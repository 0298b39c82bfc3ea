"""Migrate, then release, by one approval. What fails is put back with nobody asked, and everyone is told why."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

import httpx2
import pytest

from tests.execution.support import error_of, statuses
from tests.harness.cluster import configmap, deployment, eventually, job, secret, statefulset
from tests.harness.gateway import gateway_here
from tests.harness.steps import apply, retag
from tests.nodes.workloads import PORT, container, image
from tests.ops.receiver import Receiver

PASSWORD = "wK3-correct-horse-91"


@pytest.fixture(scope="module")
async def receiver(sandbox):
    async with Receiver.start(sandbox) as started:
        yield started


@pytest.fixture(scope="module")
async def gateway(sandbox, receiver, tmp_path_factory):
    async with gateway_here(tmp_path_factory.mktemp("releases"), sandbox.kubeconfig, notify=[receiver.url()]) as own:
        yield own


@pytest.fixture(scope="module")
async def approver(gateway):
    return await gateway.person()


async def running(cluster, workload):
    await cluster.apply(workload)
    await cluster.rolled_out(workload["kind"], "web", workload["metadata"]["namespace"])


def release(namespace, tag, migration="echo migrated", kind="Deployment", **gate):
    uses = {"env": [{"name": "DB", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]}
    migrate = job("migrate", namespace, containers=[container(migration, **uses)])
    migrate["spec"]["backoffLimit"] = 0
    first = apply(secret("db", namespace, password=PASSWORD), migrate, wait=90)
    return first, retag(namespace, "web", tag, kind, wait=90, **{"stable": None} | gate)


async def served(cluster, namespace):
    """The version that each of web's pods answers with; None for one that doesn't answer."""

    async def version(pod):
        with suppress(KeyError, httpx2.TransportError):
            return (await http.get(f"http://{pod['status']['podIP']}:{PORT}/")).text.strip()

    async with httpx2.AsyncClient(trust_env=False, timeout=1) as http:
        return [await version(pod) for pod in await cluster.list("Pod", namespace, "app=web")]


async def first_crash(cluster, namespace):
    async def ended():
        pods = await cluster.list("Pod", namespace, "app=web")
        entries = (each for pod in pods for each in pod["status"].get("containerStatuses", []))
        ends = (each[state].get("terminated") for each in entries for state in ("lastState", "state"))
        return [datetime.fromisoformat(end["finishedAt"]).timestamp() for end in ends if end and end["exitCode"] == 1]

    return min(await eventually(ended, timeout=120))


async def last_news(receiver, plan):
    await receiver.titles(plan, 2)
    return receiver.about(plan)[-1]


async def test_a_good_release_ships_after_its_migration(agent, approver, cluster, namespace):
    await running(cluster, deployment("web", namespace, 2))
    plan = await agent.propose(*release(namespace, "2.0.0", "sleep 2", stable=3), onFailure="undo")
    page = await approver.reads(plan)
    await approver.approve(plan)

    result = await agent.apply(plan)

    assert "Then waits up to 90 s until Job migrate has completed. Otherwise" in page
    assert "until Deployment web has rolled out, which must then stay well for 3 s without a restart" in page
    assert (statuses(result), "undo" in result) == (["APPLIED"] * 3, False)
    migrated = (await cluster.get("Job", "migrate", namespace))["status"]["completionTime"]
    new = [
        pod
        for pod in await cluster.list("Pod", namespace, "app=web")
        if "2.0.0" in pod["spec"]["containers"][0]["image"]
    ]
    assert [pod["metadata"]["creationTimestamp"] >= migrated for pod in new] == [True, True]


async def test_if_the_migration_fails_nothing_ships(agent, approver, receiver, cluster, namespace):
    await running(cluster, deployment("web", namespace))
    script = 'echo "connecting with $DB"; echo "ERROR no such table, ask @everyone"; exit 3'
    plan = await agent.propose(*release(namespace, "2.0.0", script), onFailure="undo")
    await approver.approve(plan)

    result = await agent.apply(plan)

    assert (statuses(result), error_of(result)[0]) == (["PARTIAL_APPLIED", "FAILED", "SKIPPED"], "UNHEALTHY")
    assert (await cluster.get("Deployment", "web", namespace))["metadata"]["generation"] == 1
    # The Job has run, so taking it away is a person's to decide.
    assert (result["undo"], bool(await cluster.get("Job", "migrate", namespace))) == ("WAITING", True)
    news = (await last_news(receiver, plan))["message"]
    for told in (result["steps"][0]["error"]["log"], await approver.reads(plan), news):
        assert ("ERROR no such table" in told, PASSWORD in told) == (True, False)
    assert "ask (at)everyone" in news


@pytest.mark.parametrize(
    ("build", "tag", "last_words"),
    [
        (deployment, "2.0.0-crash", "FATAL could not start"),
        (deployment, "2.0.0-late", "FATAL lost the database"),
        (statefulset, "2.0.0-crash", "FATAL could not start"),
        (statefulset, "2.0.0-late", "FATAL lost the database"),
    ],
)
async def test_a_release_that_crashes_is_put_back_and_everyone_is_told_why(
    agent, approver, receiver, cluster, namespace, build, tag, last_words
):
    await running(cluster, web := build("web", namespace, 2))
    plan = await agent.propose(*release(namespace, tag, kind=web["kind"]), onFailure="undo")
    await approver.approve(plan)

    crashed, result = await asyncio.gather(first_crash(cluster, namespace), agent.apply(plan))

    async def back():
        return await served(cluster, namespace) == ["1.0.0"] * 2

    await eventually(back)
    print(f"Back {time.time() - crashed:.1f} s after the first crash")
    error = result["steps"][1]["error"]
    assert (statuses(result), error["errorCode"]) == (["PARTIAL_APPLIED", "APPLIED", "FAILED"], "UNHEALTHY")
    assert (await agent.status({"planId": result["undoPlanId"]}))["status"] == "APPLIED"
    for told in (
        f"{error['message']} {error['log']}",
        await approver.reads(plan),
        (await last_news(receiver, plan))["message"],
    ):
        assert (last_words in told, "exitCode 1" in told) == (True, True), told


@pytest.mark.parametrize("during", ["gate", "undo"])
async def test_a_gateway_that_is_killed_leaves_a_true_record_and_says_that_the_undo_is_owed(
    start_gateway, receiver, proxy, cluster, namespace, during
):
    await running(cluster, deployment("web", namespace))
    gateway = await start_gateway(process=True, kubeconfig=proxy.kubeconfig, notify=[receiver.url()])
    agent, approver = await gateway.agent(), await gateway.person()
    tag = "2.0.0-crash" if during == "undo" else "2.0.0"
    steps = apply(configmap("flags", namespace)), retag(namespace, "web", tag, wait=90, stable=600)
    plan = await agent.propose(*steps, onFailure="undo")
    undoing = proxy.hold_before("PATCH", f"/{namespace}/deployments/web", dry_run=False, skip=1)
    await approver.approve(plan, run=True)

    async def in_the_gate():
        return "2.0.0" in await served(cluster, namespace)

    await (undoing.reached() if during == "undo" else eventually(in_the_gate))
    gateway.process.kill()
    await gateway.process.wait()
    undoing.release(cut=True)
    await gateway.start()
    agent = await gateway.connect(agent.name, agent.key)
    result = await agent.ended(plan)

    assert (statuses(result), result["undo"]) == (["PARTIAL_APPLIED", "APPLIED", "FAILED"], "OWED")
    assert error_of(result)[0] == {"gate": "INTERRUPTED", "undo": "UNHEALTHY"}[during]
    if during == "undo":
        begun = await agent.ended({"planId": result["undoPlanId"]})
        assert statuses(begun) == ["PARTIAL_APPLIED", "UNKNOWN", "SKIPPED"]
    assert (await last_news(receiver, plan))["title"] == "A MEDIUM plan stopped part-way, and its undo is still owed"
    assert "Its undo is still owed" in await approver.reads(plan)
    live = await cluster.get("Deployment", "web", namespace)
    assert live["spec"]["template"]["spec"]["containers"][0]["image"] == image(tag)

    owed = await agent.call("undo_plan", planId=plan["planId"])
    await approver.approve(owed)
    assert (await agent.apply(owed))["status"] == "APPLIED"
    assert ((await agent.status(plan))["undo"], await cluster.get("ConfigMap", "flags", namespace)) == ("SETTLED", None)
