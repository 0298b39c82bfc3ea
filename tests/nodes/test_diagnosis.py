"""Diagnosis of what only a real kubelet reports as it is."""

import pytest

from tests.harness.cluster import deployment, eventually, job, on_node, pod, service
from tests.nodes.workloads import HTTP_PROBE, PORT, UNTIL_STOPPED, container

FAILING = {"exec": {"command": ["false"]}, "periodSeconds": 1}


@pytest.fixture
def diagnosed(agent, cluster, namespace):
    """Apply the objects, and wait until the diagnosis of the last has these causes, each with its container."""

    async def diagnose(causes, *objects):
        await cluster.apply(objects)
        subject = {"namespace": namespace, "kind": objects[-1]["kind"], "name": objects[-1]["metadata"]["name"]}

        async def named():
            result = await agent.call("diagnose_workload", **subject)
            found = [
                (each["cause"].replace("CrashLoopBackOff", "Crashed"), each.get("container"))
                for each in result["causes"]
            ]
            assert found == causes, result
            return result

        result = await eventually(named, timeout=90)
        assert result["healthy"] is False
        return result

    return diagnose


async def test_a_target_port_that_no_pod_declares_is_named(diagnosed, namespace):
    web = deployment("web", namespace, containers=[container(ports=[{"containerPort": PORT}])])

    result = await diagnosed(
        [("UnknownTargetPort", None)], web, service("web", namespace, ports=[{"port": 80, "targetPort": 9090}])
    )

    assert (result["causes"][0]["message"], result["causes"][0]["ports"]) == ("no pod declares the port 9090", [PORT])


async def test_a_dead_node_is_named_even_to_a_caller_that_may_not_read_nodes(
    diagnosed, start_gateway, own_node, cluster, namespace
):
    grant = {"groups": ["*"], "clusters": ["*"], "namespaces": [namespace], "allow": ["read"]}
    confined = await (await start_gateway(policy={"access": [grant]})).agent()
    web = deployment("web", namespace, **on_node(own_node.name))
    await cluster.apply(web)
    await cluster.rolled_out("Deployment", "web", namespace)
    await own_node.stop_kubelet()

    result = await diagnosed([("NodeNotReady", None)], web)

    async def told():
        return (await confined.call("diagnose_workload", namespace=namespace, kind="Deployment", name="web"))["causes"]

    assert await eventually(told) == result["causes"]
    assert result["causes"][0]["node"] == own_node.name


async def test_an_autoscaler_that_cannot_scale_is_named(diagnosed, namespace):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3}
    metadata = {"name": "web", "namespace": namespace}
    autoscaler = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}

    result = await diagnosed([("CannotAutoscale", None)], autoscaler, deployment("web", namespace))

    assert "FailedGetResourceMetric" in result["causes"][0]["message"]


async def test_an_init_container_that_waits_for_ever_comes_with_its_log_and_age(diagnosed, namespace):
    waits = container(f"echo waiting for db; {UNTIL_STOPPED}", "wait")

    result = await diagnosed([("NotReady", "wait")], deployment("web", namespace, initContainers=[waits]))

    assert int(result["causes"][0]["age"].removesuffix("s")) >= 30
    assert result["log"]["tail"] == "waiting for db"


async def test_a_liveness_failure_is_not_lost_among_readiness_failures(diagnosed, namespace):
    probed = container(livenessProbe=FAILING, readinessProbe=FAILING)

    result = await diagnosed([("ProbeFailing", "app"), ("Crashed", "app")], pod("web", namespace, containers=[probed]))

    assert "livenessProbe" in result["causes"][0]


async def test_a_probe_whose_events_are_combined_is_still_named(diagnosed, agent, cluster, namespace):
    varying = FAILING | {"exec": {"command": ["sh", "-c", "cat /proc/uptime; false"]}}
    web = await cluster.apply(pod("web", namespace, containers=[container(readinessProbe=varying)]))

    async def combined():
        return any(each["message"].startswith("(combined") for each in await cluster.list("Event", namespace))

    await eventually(combined)
    (cause,) = (await agent.call("diagnose_workload", namespace=namespace, kind="Pod", name="web"))["causes"]

    assert (cause["cause"], cause["readinessProbe"]) == ("ProbeFailing", web["spec"]["containers"][0]["readinessProbe"])


async def test_a_sidecars_failing_probe_is_not_blamed_on_the_app(diagnosed, namespace):
    slow = container(readinessProbe=HTTP_PROBE | {"initialDelaySeconds": 600})
    sidecar = container(UNTIL_STOPPED, "proxy", restartPolicy="Always", readinessProbe=FAILING)

    await diagnosed([("ProbeFailing", "proxy")], pod("web", namespace, containers=[slow], initContainers=[sidecar]))


async def test_a_sidecar_that_was_stopped_with_a_failed_job_is_no_cause(diagnosed, namespace):
    sidecar = container("trap 'exit 143' TERM; sleep inf & wait", "proxy", restartPolicy="Always")
    failed = job("migrate", namespace, containers=[container("echo no table; exit 3")], initContainers=[sidecar])

    result = await diagnosed([("Crashed", "app"), ("BackoffLimitExceeded", None)], failed)

    assert result["log"]["tail"] == "no table"
