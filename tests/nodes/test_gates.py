"""Gates on a real kubelet: what passes, what fails at once, and what runs into the deadline."""

import asyncio
import time

import pytest

from tests.execution.support import statuses
from tests.harness.cluster import (
    configmap,
    daemonset,
    deployment,
    eventually,
    job,
    on_node,
    pod,
    secret,
    service,
    statefulset,
)
from tests.harness.prometheus import Prometheus
from tests.harness.rights import user_without
from tests.harness.steps import apply, delete, patch, retag, scale, step
from tests.nodes.workloads import HTTP_PROBE, UNTIL_STOPPED, container, container_status, image

LONG = 3600
"""No test lasts this long, so a gate with it ends only by what it sees."""
FAILS = container("echo no such table; exit 3")
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
FAILS_ONCE = container(
    f"[ -e /scratch/ran ] || {{ touch /scratch/ran; exit 1; }}; [ -z $STAY ] || {{ {UNTIL_STOPPED}; }}",
    volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}],
)


def with_spec(obj, **fields):
    return obj | {"spec": obj["spec"] | fields}


@pytest.fixture
def running(cluster, namespace):
    async def start(workload):
        await cluster.apply(workload)
        return await cluster.rolled_out(workload["kind"], workload["metadata"]["name"], namespace)

    return start


@pytest.fixture
def stopped(agent, approver, cluster, namespace):
    """Run a step whose gate must keep the next step from running. Returns its error."""

    async def run(gated, code, by=agent, person=approver):
        plan = await by.propose(gated, apply(configmap("next", namespace)))
        await person.approve(plan)
        result = await by.apply(plan)
        assert statuses(result)[1:] == ["FAILED", "SKIPPED"], result
        assert await cluster.get("ConfigMap", "next", namespace) is None
        error = result["steps"][0]["error"]
        assert error["errorCode"] == code, error
        return error

    return run


@pytest.mark.parametrize(("policy", "retries"), [("Never", 0), ("OnFailure", 2)])
async def test_a_failed_migration_stops_the_plan_with_its_log(stopped, namespace, policy, retries):
    migration = with_spec(job("migrate", namespace, containers=[FAILS], restartPolicy=policy), backoffLimit=retries)

    error = await stopped(apply(migration, wait=LONG), "UNHEALTHY")

    assert all(words in error["message"] for words in ("Job", "BackoffLimitExceeded", "exitCode 3"))
    assert error["log"] == "no such table"


async def test_a_job_may_retry_and_may_clean_itself_up(agent, approver, namespace):
    retried = job("retried", namespace, containers=[FAILS_ONCE], restartPolicy="OnFailure", **SCRATCH)
    brief = with_spec(job("brief", namespace, image("done")), ttlSecondsAfterFinished=0)

    result = await agent.carry_out(approver, apply(with_spec(retried, backoffLimit=3), brief, wait=60, stable=LONG))

    assert statuses(result) == ["APPLIED", "APPLIED"]


@pytest.mark.parametrize(
    ("make", "tag", "last_words"),
    [
        (deployment, "2.0.0-crash", "FATAL could not start: exiting with code 1"),
        (deployment, "2.0.0-late", "FATAL lost the database"),
        (statefulset, "2.0.0-late", "FATAL lost the database"),
        (daemonset, "2.0.0-crash", "FATAL could not start: exiting with code 1"),
    ],
)
async def test_a_release_fails_at_its_first_crash(running, stopped, namespace, make, tag, last_words):
    kind = (await running(make("web", namespace)))["kind"]

    error = await stopped(retag(namespace, "web", tag, kind, wait=LONG, stable=None), "UNHEALTHY")

    assert all(words in error["message"] for words in ("container app", tag, "exitCode 1"))
    assert last_words in error["log"].splitlines()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"containers": [container("sleep 2")]}, "exitCode 0"),
        ({"initContainers": [FAILS | {"name": "setup"}]}, "container setup"),
        ({"initContainers": [container("sleep 2; exit 9", "proxy", restartPolicy="Always")]}, "container proxy"),
        ({"containers": [container() | {"command": ["/absent"]}]}, "no such file"),
        ({"image": "No Image"}, "InvalidImageName"),
        (
            {"containers": [container(livenessProbe={"exec": {"command": ["false"]}, "periodSeconds": 1})]},
            "Liveness probe failed",
        ),
        (
            {
                "containers": [
                    container(
                        f"touch /tmp/ok; (sleep 5; rm /tmp/ok) & {UNTIL_STOPPED}",
                        readinessProbe={"exec": {"command": ["cat", "/tmp/ok"]}, "periodSeconds": 1},
                    )
                ]
            },
            "did not stay well",
        ),
    ],
    ids=["exit 0", "init", "sidecar", "no command", "bad name", "liveness", "readiness"],
)
async def test_other_known_failures_end_a_gate_too(stopped, namespace, spec, words):
    error = await stopped(apply(deployment("web", namespace, **spec), wait=LONG, stable=60), "UNHEALTHY")

    assert words.lower() in error["message"].lower()


@pytest.mark.parametrize(
    ("make", "spec", "words"),
    [
        (pod, {"nodeSelector": {"no": "node"}}, ["Pod web is ready", "Unschedulable", "didn't match"]),
        (service, {}, ["Service web has a ready pod", "no running pod has the labels app=web"]),
        (deployment, {"image": image("absent")}, ["Deployment web has rolled out", "ImagePullBackOff"]),
        (deployment, {"containers": [container(tag="2.0.0-unready", readinessProbe=HTTP_PROBE)]}, ["404"]),
    ],
    ids=["unschedulable", "no pods", "pull", "unready"],
)
async def test_what_may_yet_mend_itself_stops_the_plan_at_the_deadline(stopped, namespace, make, spec, words):
    error = await stopped(apply(make("web", namespace, **spec), wait=12), "TIMEOUT")

    assert all(each in error["message"] for each in words)


async def test_an_init_container_may_need_a_second_try(agent, approver, namespace):
    web = deployment("web", namespace, initContainers=[FAILS_ONCE | {"name": "setup"}], **SCRATCH)

    await agent.carry_out(approver, apply(web, wait=120, stable=2))


async def test_a_release_that_mends_a_crashing_one_passes(agent, approver, cluster, namespace):
    await cluster.apply(deployment("web", namespace, 2, image("2.0.0-crash")))
    for each in await eventually(lambda: cluster.list("Pod", namespace)):
        await container_status(cluster, each["metadata"]["name"], namespace, lambda status: status["restartCount"])

    mended = deployment(
        "web", namespace, 2, containers=[container(readinessProbe=HTTP_PROBE | {"initialDelaySeconds": 6})]
    )
    await agent.carry_out(approver, apply(mended, service("web", namespace), wait=90, stable=2))

    assert (await cluster.get("Deployment", "web", namespace))["status"]["updatedReplicas"] == 2


async def test_a_restart_from_before_the_step_does_not_count(agent, approver, running, cluster, namespace):
    stays = FAILS_ONCE | {"env": [{"name": "STAY", "value": "1"}]}
    await running(statefulset("db", namespace, containers=[stays], **SCRATCH))
    await container_status(cluster, "db-0", namespace, lambda status: status["restartCount"] and status["ready"])
    await cluster.rolled_out("StatefulSet", "db", namespace)

    result = await agent.carry_out(
        approver, patch(statefulset("db", namespace), {"spec": {"revisionHistoryLimit": 3}}, wait=60, stable=2)
    )

    assert statuses(result) == ["APPLIED", "APPLIED"]


async def test_a_pod_whose_image_is_replaced_in_place_has_one_restart_to_come(
    agent, approver, running, cluster, namespace
):
    subject = await running(pod("web", namespace))
    change = [{"op": "replace", "path": "/spec/containers/0/image", "value": image("2.0.0")}]

    await agent.carry_out(approver, patch(subject, change, wait=60, stable=2))

    (status,) = (await cluster.get("Pod", "web", namespace))["status"]["containerStatuses"]
    assert (status["restartCount"], status["ready"]) == (1, True)


async def test_the_cause_and_the_log_are_masked_even_for_a_key_that_may_reveal(
    start_gateway, stopped, cluster, namespace
):
    grant = {"groups": ["*"], "clusters": ["*"], "namespaces": ["*"], "allow": ["read", "propose", "reveal_secrets"]}
    gateway = await start_gateway(policy={"access": [grant]})
    await cluster.apply(secret("db", namespace, WORD="plum-orchard-77"))
    says = container("echo refused $WORD | tee /dev/termination-log; exit 1", envFrom=[{"secretRef": {"name": "db"}}])
    gated = apply(deployment("web", namespace, containers=[says]), wait=LONG, stable=60)

    error = await stopped(gated, "UNHEALTHY", await gateway.agent(), await gateway.person())

    assert error["log"] == "refused <redacted>"
    assert "refused <redacted>" in error["message"]


async def test_a_caller_that_may_not_read_revisions_still_has_its_crash_seen(
    gateway, running, stopped, cluster, namespace
):
    limited = await gateway.agent(identity=await user_without(cluster, ["list"], "replicasets", "events"))
    await running(deployment("web", namespace))

    error = await stopped(retag(namespace, "web", "2.0.0-crash", wait=LONG, stable=60), "UNHEALTHY", limited)

    assert "FATAL" in error["log"]


async def test_a_stateful_sets_rollback_removes_the_pod_that_would_stay_broken(
    agent, approver, gateway, running, cluster, namespace
):
    subject = {"namespace": namespace, "kind": "StatefulSet", "name": "db"}
    await running(statefulset("db", namespace, 2, containers=[container(readinessProbe=HTTP_PROBE)]))
    await cluster.apply(
        statefulset("db", namespace, 2, containers=[container(tag="2.0.0-crash", readinessProbe=HTTP_PROBE)])
    )
    await eventually(lambda: _has_cause(agent, subject, "CrashLoopBackOff", "Crashed"))

    assert "add a step that deletes db-1" in str(await agent.propose(retag(namespace, "db", "3.0.0", "StatefulSet")))
    limited = await gateway.agent(identity=await user_without(cluster, ["delete"], "pods"))
    assert "until someone deletes db-1" in str(await limited.propose(step("rollback_workload", **subject)))
    await agent.carry_out(approver, step("rollback_workload", **subject, wait=60, stable=1))

    assert [each["spec"]["containers"][0]["image"] for each in await cluster.list("Pod", namespace)] == [
        image("1.0.0")
    ] * 2


async def test_a_pod_that_another_rollback_left_stuck_is_named_and_can_be_removed(
    agent, approver, running, cluster, namespace
):
    subject = {"namespace": namespace, "kind": "StatefulSet", "name": "db"}
    await running(statefulset("db", namespace))
    await cluster.apply(statefulset("db", namespace, image=image("absent")))
    await eventually(lambda: _has_cause(agent, subject, "ImagePullBackOff"))
    await cluster.apply(statefulset("db", namespace))
    await eventually(lambda: _has_cause(agent, subject, "StuckOnOldRevision"))

    await agent.carry_out(approver, step("rollback_workload", **subject, revisionToRollback=3, wait=60))

    assert (await agent.call("diagnose_workload", **subject))["healthy"] is True


async def test_an_on_delete_workload_is_released_pod_by_pod(agent, approver, running, cluster, namespace):
    await running(with_spec(statefulset("db", namespace, 2), updateStrategy={"type": "OnDelete"}))
    deletes = [delete(pod(name, namespace), wait=60) for name in ("db-1", "db-0")]

    await agent.carry_out(approver, retag(namespace, "db", "2.0.0", "StatefulSet"), *deletes)

    assert {each["spec"]["containers"][0]["image"] for each in await cluster.list("Pod", namespace)} == {image("2.0.0")}


async def _has_cause(agent, subject, *names):
    return any(each["cause"] in names for each in (await agent.call("diagnose_workload", **subject))["causes"])


async def test_a_drains_gate_waits_for_the_pods_that_take_over(own_node, running, stopped, namespace):
    await running(deployment("web", namespace, **on_node(own_node.name)))

    error = await stopped(step("drain_node", nodeName=own_node.name, wait=3), "TIMEOUT")

    assert all(words in error["message"] for words in ("has all its pods ready again", "Unschedulable"))


async def test_abort_if_stops_a_release_on_the_callers_own_series(
    start_gateway, running, stopped, cluster, namespace, tmp_path
):
    grant = {"groups": ["*"], "clusters": ["*"], "namespaces": [namespace], "allow": ["read", "propose"]}
    async with Prometheus.start(tmp_path) as prometheus:
        gateway = await start_gateway(policy={"access": [grant]}, prometheus_url=prometheus.url)
        agent, person = await gateway.agent(), await gateway.person()
        await running(deployment("web", namespace))

        async def errors_in(home):
            await prometheus.backfill([({"__name__": "errors", "namespace": home}, [(time.time() - 1, 7.0)])])

        await errors_in("elsewhere")
        await agent.carry_out(person, scale(namespace, "web", 2, wait=60, stable=1, abort_if="errors > 5"))

        release = retag(namespace, "web", "2.0.0", wait=LONG, stable=LONG, abort_if="errors > 5")
        ending = asyncio.create_task(stopped(release, "UNHEALTHY", agent, person))

        async def released():
            live = await cluster.rolled_out("Deployment", "web", namespace)
            return live["spec"]["template"]["spec"]["containers"][0]["image"] == image("2.0.0")

        await eventually(released)
        assert not ending.done()
        await errors_in(namespace)

        assert (await ending)["message"].startswith(
            f'`abortIf` returned 1 series (errors{{namespace="{namespace}"}} = 7)'
        )


async def test_pods_that_are_added_in_the_stable_time_are_waited_for(agent, approver, running, cluster, namespace):
    slow = [container(readinessProbe=HTTP_PROBE | {"initialDelaySeconds": 3})]
    await running(deployment("web", namespace, containers=slow))
    passing = asyncio.create_task(agent.carry_out(approver, scale(namespace, "web", 2, wait=60, stable=5)))

    async def grown():
        return (await cluster.get("Deployment", "web", namespace))["status"].get("availableReplicas") == 2

    await eventually(grown)
    await asyncio.wait([passing], timeout=2)
    await cluster.patch("Deployment", "web", namespace, {"spec": {"replicas": 3}})
    await passing

    assert (await cluster.get("Deployment", "web", namespace))["status"]["availableReplicas"] == 3


async def test_a_claim_passes_if_it_only_waits_for_its_first_consumer(agent, approver, stopped, cluster, namespace):
    late = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace}}
    await cluster.apply(late | {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"})

    def claim(storage_class):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        head = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        metadata = {"name": storage_class, "namespace": namespace}
        return head | {"metadata": metadata, "spec": spec | {"storageClassName": storage_class}}

    await agent.carry_out(approver, apply(claim(namespace), wait=30))
    error = await stopped(apply(claim("absent"), wait=3), "TIMEOUT")

    assert all(words in error["message"] for words in ("UnboundClaim", "not found"))
