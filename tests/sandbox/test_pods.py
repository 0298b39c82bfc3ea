import pytest

from gateway.sandbox import add_pods
from tests.harness.cluster import (
    configmap,
    daemonset,
    deployment,
    eventually,
    job,
    node,
    on_node,
    pod,
    secret,
    service,
    statefulset,
)


async def reported(cluster, name, namespace):
    async def status():
        found = (await cluster.get("Pod", name, namespace))["status"]
        return "containerStatuses" in found and found

    return await eventually(status)


async def warnings(cluster, namespace):
    return {event["reason"] for event in await cluster.list("Event", namespace) if event["type"] == "Warning"}


@pytest.mark.parametrize("build", [deployment, statefulset, daemonset])
async def test_a_workload_rolls_from_one_image_to_the_next(cluster, namespace, build):
    for image in ("app:1", "app:2"):
        workload = await cluster.apply(build("web", namespace, image=image))
        await cluster.rolled_out(workload["kind"], "web", namespace)

    pods = await cluster.list("Pod", namespace)
    assert {(one["status"]["phase"], one["status"]["containerStatuses"][0]["image"]) for one in pods} == {
        ("Running", "app:2")
    }


async def test_a_job_completes_unless_it_crashes(cluster, namespace):
    await cluster.apply([job("good", namespace), job("bad", namespace, "app:crash")])

    await cluster.kubectl("wait", "-n", namespace, "job/bad", "--for=condition=Failed", "--timeout=60s")
    assert (await cluster.rolled_out("Job", "good", namespace))["status"]["succeeded"] == 1


async def test_endpoints_and_budgets_follow_ready_pods(cluster, namespace):
    await cluster.apply([deployment("web", namespace, 3), service("web", namespace)])
    await cluster.kubectl("create", "pdb", "web", "-n", namespace, "--selector=app=web", "--min-available=2")

    async def caught_up():
        slices = await cluster.list("EndpointSlice", namespace)
        ready = {e["addresses"][0] for one in slices for e in one["endpoints"] or [] if e["conditions"]["ready"]}
        budget = await cluster.get("PodDisruptionBudget", "web", namespace)
        return (len(ready), budget["status"]["disruptionsAllowed"]) == (3, 1)

    await eventually(caught_up)


@pytest.mark.parametrize(
    ("tag", "phase", "waiting", "last", "event"),
    [
        ("2-crash", "Running", "CrashLoopBackOff", "Error", "BackOff"),
        ("oom", "Running", "CrashLoopBackOff", "OOMKilled", "BackOff"),
        ("missing", "Pending", "ImagePullBackOff", None, "Failed"),
        ("1.0-unready", "Running", None, None, "Unhealthy"),
    ],
)
async def test_a_tag_brings_its_symptom_and_another_mends_it(cluster, namespace, tag, phase, waiting, last, event):
    await cluster.apply(pod("app", namespace, f"crash.example:5000/app:{tag}"))

    status = await reported(cluster, "app", namespace)
    (container,) = status["containerStatuses"]
    assert (status["phase"], container["ready"]) == (phase, False)
    assert container["state"].get("waiting", {}).get("reason") == waiting
    assert container["lastState"].get("terminated", {}).get("reason") == last
    assert await warnings(cluster, namespace) == {event}

    await cluster.apply(pod("app", namespace, "crash.example:5000/app:bloom"))
    await cluster.rolled_out("Pod", "app", namespace)


async def test_a_crashing_init_container_holds_the_pod_back(cluster, namespace):
    await cluster.apply(pod("app", namespace, initContainers=[{"name": "migrate", "image": "migrate:crash"}]))
    await reported(cluster, "app", namespace)

    assert "Init:CrashLoopBackOff" in await cluster.kubectl("get", "pod", "app", "-n", namespace)


@pytest.mark.parametrize(
    ("container", "volumes", "waiting", "event"),
    [
        ({"envFrom": [{"configMapRef": {"name": "late"}}]}, [], "CreateContainerConfigError", "Failed"),
        (
            {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "late"}}}]},
            [],
            "CreateContainerConfigError",
            "Failed",
        ),
        (
            {"volumeMounts": [{"name": "files", "mountPath": "/files"}]},
            [{"name": "files", "secret": {"secretName": "late"}}],
            "ContainerCreating",
            "FailedMount",
        ),
    ],
)
async def test_a_pod_waits_for_what_it_refers_to(cluster, namespace, container, volumes, waiting, event):
    optional = {"name": "extra", "configMap": {"name": "never", "optional": True}}
    other = {"name": "other", "image": "app:1", "volumeMounts": [{"name": "extra", "mountPath": "/extra"}]}
    spec = {"containers": [{"name": "app", "image": "app:1", **container}, other], "volumes": [optional, *volumes]}
    await cluster.apply([secret("keys", namespace, early="1"), pod("app", namespace, **spec)])

    status = await reported(cluster, "app", namespace)
    assert status["containerStatuses"][0]["state"]["waiting"]["reason"] == waiting
    assert await warnings(cluster, namespace) == {event}

    await cluster.apply([configmap("late", namespace), secret("late", namespace), secret("keys", namespace, late="1")])
    await cluster.rolled_out("Pod", "app", namespace)


async def test_an_ignored_pod_neither_starts_nor_goes(cluster, namespace):
    ignore = {"sandbox.plangate.dev/ignore": "true"}
    await cluster.apply(pod("ignored", namespace, nodeName="node-1", annotations=ignore))
    await cluster.delete("Pod", "ignored", namespace)
    await cluster.apply(pod("later", namespace))
    await cluster.rolled_out("Pod", "later", namespace)

    assert "containerStatuses" not in (await cluster.get("Pod", "ignored", namespace))["status"]

    await cluster.patch("Pod", "ignored", namespace, {"metadata": {"annotations": None}})
    await cluster.gone("Pod", "ignored", namespace)


async def test_an_added_node_runs_pods_and_can_be_drained(cluster, namespace):
    await cluster.apply([node(namespace), deployment("web", namespace, **on_node(namespace))])
    await cluster.rolled_out("Deployment", "web", namespace)
    (first,) = await cluster.list("Pod", namespace)

    await cluster.kubectl("drain", namespace, "--ignore-daemonsets", "--timeout=60s")

    assert first["spec"]["nodeName"] == namespace
    assert await cluster.get("Pod", first["metadata"]["name"], namespace) is None
    await cluster.delete("Node", namespace)


async def test_pods_added_in_bulk_are_all_running(sandbox, cluster, namespace):
    await add_pods(sandbox, namespace, 40)

    pods = await cluster.list("Pod", namespace, "app=load")
    assert len({one["status"]["podIP"] for one in pods if one["status"]["phase"] == "Running"}) == 40
