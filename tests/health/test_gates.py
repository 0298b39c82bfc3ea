"""Gates on the simulated nodes. What needs a kubelet is in tests/nodes."""

import asyncio
import secrets
import time

import pytest
from aiohttp.web import json_response

from gateway.flow.gates.awaited import can_lapse, in_words
from tests.execution.support import error_of, statuses
from tests.harness.cluster import configmap, deployment, eventually, job, merged, pod, service
from tests.harness.custom import crd, instance
from tests.harness.prometheus import Prometheus
from tests.harness.rights import user_without
from tests.harness.servers import http_server
from tests.harness.steps import apply, delete, retag, scale

READY = {"Ready": '.status.conditions[?(@.type=="Ready")].status'}
CLOSED = {"type": "object", "properties": {"spec": {"type": "object"}}}


@pytest.fixture
def at_gate(gateway, agent, approver):
    """Start a plan, and return its task once its first write has been made."""

    async def start(*steps):
        plan = await agent.propose(*steps)
        await approver.approve(plan)
        running = asyncio.create_task(agent.apply(plan))

        async def written():
            return any(each.effect for each in (await gateway.store.plans.outcomes(plan["planId"])).values())

        await eventually(written)
        return running

    return start


async def test_a_gate_says_what_it_waits_for(gateway, agent, cluster, namespace):
    group = f"g{secrets.token_hex(4)}.example"
    old = await cluster.apply(configmap("old", namespace))
    parked = [deployment("parked", namespace, 0), service("parked", namespace), configmap("settings", namespace)]
    scaler = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": parked[0]["metadata"]}
    parked.append(
        scaler
        | {
            "spec": {
                "scaleTargetRef": {"kind": "Deployment", "name": "parked", "apiVersion": "apps/v1"},
                "maxReplicas": 2,
            }
        }
    )
    custom = [crd(group, columns=READY), crd(group, "Rule", CLOSED)]
    custom += [instance(group, kind, "first", namespace) for kind in ("Widget", "Rule")]
    many = [deployment(name, namespace) for name in "abcd"]
    steps = [job("migrate", namespace)], [*many, service("a", namespace)], parked, custom

    plan = await agent.propose(*(apply(*objects, wait=60) for objects in steps), delete(old, wait=60))

    rehearsals = await gateway.store.plans.rehearsals(plan["planId"])
    by_step = [[each for each in rehearsals if each.ref.step_id == number] for number in range(1, 6)]
    established = [f"CustomResourceDefinition {plural}.{group} is established" for plural in ("rules", "widgets")]
    assert [(sorted(in_words(each)), can_lapse(each)) for each in by_step] == [
        (["Job migrate has completed"], False),
        (["4 Deployments have rolled out", "Service a has a ready pod"], True),
        (["Deployment parked has rolled out"], True),
        ([*established, "Widget first is Ready"], True),
        (["ConfigMap old is gone"], False),
    ]


async def test_a_gate_on_a_service_warns_if_its_pods_come_later(agent, cluster, namespace):
    await cluster.apply(pod("there", namespace))
    names = "there", "earlier", "together", "later"
    gated = apply(*(service(name, namespace) for name in names), pod("together", namespace), wait=60)

    plan = await agent.propose(apply(deployment("earlier", namespace)), gated, apply(deployment("later", namespace)))

    assert "a ready pod of Service later, but there is no such pod" in str(plan)


async def test_a_gate_that_cannot_work_is_refused_at_the_proposal(agent, start_gateway, cluster, namespace, tmp_path):
    web = deployment("web", namespace)
    grants = [
        {"groups": ["*"], "clusters": ["*"], "namespaces": ["*"], "allow": ["propose"]},
        {"groups": ["readers"], "clusters": ["*"], "namespaces": ["*"], "allow": ["read"]},
    ]
    async with Prometheus.start(tmp_path) as prometheus:
        gateway = await start_gateway(policy={"access": grants}, prometheus_url=prometheus.url)
        reader, writer = await gateway.agent(groups=["readers"]), await gateway.agent()
        for by, gated, code, words in (
            (agent, apply(configmap("a", namespace), wait=5), "INVALID_ARGUMENT", "nothing to wait for"),
            (agent, apply(web, wait=5, abort_if="up == 0"), "PROM_NOT_FOUND", "leave `abortIf` out"),
            (reader, apply(web, wait=5, abort_if="rate(up"), "PROM_QUERY_ERROR", "parse error"),
            (reader, apply(web, wait=5, abort_if="1 > bool 2"), "PROM_QUERY_ERROR", "instant vector"),
            (reader, apply(web, wait=5, abort_if="up[5m]"), "PROM_QUERY_ERROR", "instant vector"),
            (writer, apply(web, wait=5, abort_if="up == 0"), "POLICY_DENIED", "`abortIf` can't be asked"),
        ):
            error = await by.refused_steps(gated)
            assert (error.code, words in error.message) == (code, True), error

        assert "returns 1 series now" in str(await reader.propose(apply(web, wait=5, abort_if="vector(1)")))
        plan = await reader.propose(apply(web, wait=60, abort_if="up == 0"))
    await (await gateway.person()).approve(plan)
    code, message = error_of(await reader.apply(plan))
    assert (code, "`abortIf` could not be asked (PROM_UNREACHABLE)" in message) == ("UNHEALTHY", True)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (None, "has been deleted"),
        ({"spec": {"replicas": 0}}, "has been scaled to zero"),
        ({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "app:3"}]}}}}, "another pod template"),
    ],
)
async def test_someone_elses_change_does_not_pass_for_the_steps(at_gate, cluster, namespace, edit, words):
    await cluster.apply(deployment("web", namespace))
    running = await at_gate(retag(namespace, "web", "2-unready", wait=3600))

    await (
        cluster.patch("Deployment", "web", namespace, edit) if edit else cluster.delete("Deployment", "web", namespace)
    )

    code, message = error_of(await running)
    assert (code, words in message) == ("DRIFTED", True)


async def test_a_custom_resource_is_awaited_until_its_controller_reports(at_gate, cluster, namespace):
    group = f"g{secrets.token_hex(4)}.example"
    definition = crd(group)
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    ends = []
    for name, condition in (
        ("good", {"type": "Ready"}),
        ("bad", {"type": "Stalled", "message": "password=hunter2hunter2"}),
    ):
        running = await at_gate(apply(definition, instance(group, "Widget", name, namespace), wait=3600))
        await eventually(lambda name=name: cluster.get(f"widgets.{group}", name, namespace))
        status = {"status": {"observedGeneration": 1, "conditions": [condition | {"status": "True"}]}}
        await cluster.patch(f"widgets.{group}", name, namespace, status, subresource="status")
        ends.append(await running)
    await cluster.delete("CustomResourceDefinition", f"widgets.{group}")

    assert ends[0]["status"] == "APPLIED"
    assert error_of(ends[1]) == ("UNHEALTHY", f"Widget {namespace}/bad has failed. Stalled: password=<redacted>.")


async def test_a_gated_delete_waits_for_finalizers(at_gate, cluster, namespace):
    held = await cluster.apply(merged(configmap("held", namespace), {"metadata": {"finalizers": ["example.com/hold"]}}))

    code, message = error_of(await (await at_gate(delete(held, wait=1))))

    await cluster.patch("ConfigMap", "held", namespace, {"metadata": {"finalizers": None}})
    assert (code, "held by the finalizers example.com/hold" in message) == ("TIMEOUT", True)


async def test_a_gate_that_may_not_list_pods_says_what_it_did_not_check(gateway, approver, cluster, namespace):
    limited = await gateway.agent(identity=await user_without(cluster, ["list"], "pods"))
    await cluster.apply(deployment("web", namespace))

    assert (await limited.refused_steps(apply(service("web", namespace), wait=60))).code == "FORBIDDEN"
    plan = await limited.propose(scale(namespace, "web", 2, wait=60))
    assert all("no restart or crash" in each for each in (str(plan), await approver.page(plan)))
    await approver.approve(plan)
    result = await limited.apply(plan)

    assert result["status"] == "APPLIED"
    assert all("did not check for restarts" in each for each in (str(result), await approver.page(plan)))


@pytest.mark.parametrize("path", ["/deployments", "/pods"])
async def test_a_gate_outlasts_the_refusals_of_an_api_server_that_is_starting(start_gateway, proxy, namespace, path):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    agent = await gateway.agent()
    plan = await agent.propose(apply(deployment("web", namespace), wait=60, stable=1))
    await (await gateway.person()).approve(plan)
    refusals = proxy.answer("GET", namespace + path, status=403, when=lambda _: proxy.writes, skip=2, times=2)

    result = await agent.apply(plan)

    assert (result["status"], len(refusals.hits), "did not check" in str(result)) == ("APPLIED", 2, False)


async def test_a_query_that_breaks_in_the_gate_quotes_no_series(start_gateway, namespace, tmp_path):
    async with Prometheus.start(tmp_path) as prometheus:
        gateway = await start_gateway(prometheus_url=prometheus.url)
        agent = await gateway.agent()
        plan = await agent.propose(apply(deployment("web", namespace), wait=60, abort_if="vector(1) < on() errors"))
        await (await gateway.person()).approve(plan)
        twins = [{"__name__": "errors", "namespace": "payroll", "pod": name} for name in "ab"]
        await prometheus.backfill([(labels, [(time.time() - 1, 7.0)]) for labels in twins])

        _, message = error_of(await agent.apply(plan))

    assert ("PROM_QUERY_ERROR" in message, "payroll" in message) == (True, False)


async def test_one_lost_request_to_prometheus_fails_no_gate(start_gateway, namespace, tmp_path):
    answers = []

    async def flaky(request):
        answers.append(503 if len(answers) == 1 else 200)  # The first is the proposal's.
        body = await prometheus.ask("query", query="up == 0") if answers[-1] == 200 else {}
        return json_response(body, status=answers[-1])

    async with Prometheus.start(tmp_path) as prometheus, http_server(flaky) as port:
        gateway = await start_gateway(prometheus_url=f"http://127.0.0.1:{port}")
        gated = apply(deployment("web", namespace), wait=60, abort_if="up == 0")
        await (await gateway.agent()).carry_out(await gateway.person(), gated)

    assert answers[:3] == [200, 503, 200]


async def test_a_gate_over_many_objects_reads_them_by_the_list(start_gateway, proxy, namespace):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    many = [deployment(f"web-{number}", namespace, int(number < 2)) for number in range(20)]

    result = await (await gateway.agent()).carry_out(await gateway.person(), apply(*many, wait=60, stable=1))

    last_write = max(index for index, seen in enumerate(proxy.requests) if seen.method != "GET")
    read = {seen.path.rpartition(f"{namespace}/")[2] for seen in proxy.requests[last_write + 1 :]}
    assert (statuses(result), read) == (["APPLIED", "APPLIED"], {"deployments", "replicasets", "pods"})


async def test_a_log_is_not_read_for_a_caller_that_may_not_read_it(start_gateway, namespace):
    grant = {"groups": ["*"], "clusters": ["*"], "namespaces": ["*"], "allow": ["propose"]}
    gateway = await start_gateway(policy={"access": [grant]})
    agent = await gateway.agent()
    plan = await agent.propose(apply(deployment("web", namespace, image="app:crash"), wait=3600))
    await (await gateway.person()).approve(plan)

    error = (await agent.apply(plan))["steps"][0]["error"]

    assert (error["errorCode"], "log" in error) == ("UNHEALTHY", False)
    assert error["message"].endswith("Its log could not be read (POLICY_DENIED).")
