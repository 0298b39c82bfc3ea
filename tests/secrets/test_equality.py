"""A value of a Secret is masked in whatever uses that Secret, and that confirms no guess."""

import base64
import json
import secrets
from urllib.parse import quote

import pytest

from gateway.masking import masks
from gateway.masking.known import KnownValues
from tests.harness.cluster import deployment, eventually, pod, secret, statefulset
from tests.harness.kubeconfigs import client_certificate, kubeconfig, save
from tests.harness.rights import user_without
from tests.harness.steps import apply, delete, patch, retag, step
from tests.secrets.canaries import CORE, canary, encoded, leaks
from tests.secrets.test_guessing import GUESS, HERE, OTHER, assert_alike

VALUE = canary("a&b")
APP = "/spec/template/spec/containers/0"
IN_A_URL = "dialling postgres://app:{}@db\n"


def using(value, image="app:1"):
    """Nothing but the Secret says that the second argument is one."""
    references = {"envFrom": [{"secretRef": {"name": "db"}}]}
    return [{"name": "app", "image": image, "args": ["connect", f"as {value}"], **references}]


def event(number, namespace, name, message):
    metadata = {"name": f"event-{number}", "namespace": namespace}
    subject = {"apiVersion": "v1", "kind": "Pod", "name": name, "namespace": namespace}
    told = {"type": "Warning", "reason": "Unhealthy", "message": message}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": subject, **told}


@pytest.fixture
async def logs(sandbox, cluster, namespace):
    """Makes the pod `api`, which uses a Secret. Sets its log, and has an agent read it."""
    values = {"word": VALUE, "short": "seven77", "home": namespace, "url": "amqp://a:Inner_Part9@mq"}
    await cluster.apply([secret("db", namespace, **values), pod("api", namespace, containers=using(VALUE))])

    async def running():
        return (await cluster.get("Pod", "api", namespace))["status"]["phase"] == "Running"

    async def read(agent, text, **arguments):
        sandbox.set_log(namespace, "api", text.encode())
        return await agent.text("get_pod_logs", namespace=namespace, name="api", **arguments)

    await eventually(running)
    return read


async def test_a_log_is_masked_however_it_spells_the_value(agent, namespace, logs):
    spellings = [VALUE, quote(VALUE), encoded(VALUE), VALUE.replace("&", "\\u0026"), "Inner_Part9"]
    rest = f"seven77 in {namespace}\n"

    shown = await logs(agent, "".join(f"got {each}.\n" for each in spellings) + IN_A_URL.format("other") + rest)

    assert shown == "got <redacted>.\n" * len(spellings) + IN_A_URL.format("<redacted>") + rest


async def test_a_search_runs_on_the_masked_log(agent, logs):
    answers = {await logs(agent, f"got {VALUE}\n", contains=guess) for guess in (VALUE, CORE[:4], "got a", "wrong")}
    assert answers == {"[No line holds that text.]"}


async def test_a_rotated_value_is_masked_at_once(agent, cluster, namespace, logs):
    await logs(agent, "started\n")
    await cluster.patch("Secret", "db", namespace, {"stringData": {"word": canary("new")}})
    assert await logs(agent, f"got {canary('new')}\n") == "got <redacted>\n"


async def test_a_caller_who_may_not_read_secrets_is_not_shown_more(gateway, cluster, logs):
    agent = await gateway.agent(identity=await user_without(cluster, ["get", "list"], "secrets"))
    assert await logs(agent, f"got {VALUE}\n") == "got <redacted>\n"


async def test_names_and_forms_apply_where_the_gateway_may_not_read_secrets(
    sandbox, cluster, start_gateway, tmp_path, logs
):
    user = (await user_without(cluster, ["get", "list"], "secrets")).user
    certificate, key = (base64.b64encode(pem.encode()).decode() for pem in client_certificate(sandbox, user))
    config = kubeconfig(sandbox, "sandbox", user={"client-certificate-data": certificate, "client-key-data": key})
    agent = await (await start_gateway(kubeconfig=save(tmp_path / "kubeconfig", config))).agent()

    assert await logs(agent, IN_A_URL.format(VALUE)) == IN_A_URL.format("<redacted>")


async def test_no_log_is_given_while_its_secret_can_not_be_fetched(start_gateway, proxy, namespace, logs):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig)).agent()
    proxy.cut_before("GET", "/secrets/", times=None)
    assert (await agent.refused("get_pod_logs", namespace=namespace, name="api")).code == "CLUSTER_UNREACHABLE"


@pytest.mark.parametrize("other_pods", [0, 20])
async def test_events_objects_and_status_messages(agent, cluster, namespace, logs, other_pods):
    names = ["api", *(f"gone-{number}" for number in range(other_pods))]
    said = (f"probe said {VALUE if name == 'api' else 'no'}" for name in names)
    await cluster.apply([event(number, namespace, *each) for number, each in enumerate(zip(names, said, strict=True))])
    await cluster.patch("Pod", "api", namespace, {"status": {"message": f"probe said {VALUE}"}}, subresource="status")
    here = {"namespace": namespace}

    for tool, arguments in [
        ("list_events", here),
        ("list_k8s", {"apiGroup": "", "resource": "events", **here}),
        ("list_k8s", {"apiGroup": "events.k8s.io", "resource": "events", "fields": ["note"], **here}),
        ("get_k8s", {"apiGroup": "", "resource": "events", "name": "event-0", **here}),
        ("get_pod", {"name": "api", **here}),
        ("list_k8s", {"apiGroup": "", "resource": "pods", "fields": ["spec", "status"], **here}),
    ]:
        text = await agent.text(tool, **arguments)
        assert (leaks(text), "probe said <redacted>" in text) == ([], True), arguments


async def test_a_pod_that_has_gained_a_secret_since_it_was_last_read(agent, sandbox, cluster, namespace):
    await cluster.apply([secret("db", namespace, word=VALUE), deployment("web", namespace)])
    await cluster.rolled_out("Deployment", "web", namespace)
    name = (await cluster.list("Pod", namespace))[0]["metadata"]["name"]
    await agent.text("get_pod_logs", namespace=namespace, name=name)
    added = {"spec": {"ephemeralContainers": [using("nobody")[0] | {"name": "debug"}]}}
    await cluster.patch("Pod", name, namespace, added, subresource="ephemeralcontainers")
    sandbox.set_log(namespace, name, f"got {VALUE}\n".encode())

    async def masked():
        return await agent.text("get_pod_logs", namespace=namespace, name=name) == "got <redacted>\n"

    await eventually(masked)


async def test_a_diagnosis(agent, cluster, namespace):
    notes = {"sandbox.plangate.dev/crash-log": f"login with {VALUE} failed"}
    crashing = deployment("web", namespace, containers=using(VALUE, "app:crash"), annotations=notes)
    await cluster.apply([secret("db", namespace, word=VALUE), crashing])

    async def diagnosed():
        text = await agent.text("diagnose_workload", namespace=namespace, kind="Deployment", name="web")
        assert not leaks(text)
        return "login with <redacted> failed" in text

    await eventually(diagnosed)


@pytest.fixture
async def web(cluster, namespace):
    await cluster.apply(secret("db", namespace, word=VALUE))
    return await cluster.apply(deployment("web", namespace, 0, containers=using(VALUE)))


async def test_a_list_of_annotations_alone(agent, cluster, namespace, web):
    await cluster.patch("Deployment", "web", namespace, {"metadata": {"annotations": {"note": f"as {VALUE}"}}})

    for field in ("metadata", "metadata.annotations", "metadata.annotations.note"):
        text = await agent.text(
            "list_k8s", apiGroup="apps", resource="deployments", namespace=namespace, fields=[field]
        )
        assert (leaks(text), "as <redacted>" in text) == ([], True), field


async def test_the_revisions_of_a_stateful_set(agent, cluster, namespace):
    await cluster.apply([secret("db", namespace, word=VALUE), statefulset("db", namespace, 0, containers=using(VALUE))])
    await cluster.rolled_out("StatefulSet", "db", namespace)
    kind = {"apiGroup": "apps", "resource": "controllerrevisions"}

    text = await agent.text("list_k8s", namespace=namespace, fields=["data"], **kind)
    history = await agent.call("get_workload_history", namespace=namespace, kind="StatefulSet", name="db")

    assert (leaks(text), "as <redacted>" in text) == ([], True)
    assert [row[:2] for row in history["rows"]] == [[1, True]]


async def test_an_event_of_a_replica_set(agent, cluster, namespace, web):
    await cluster.rolled_out("Deployment", "web", namespace)
    (replicas,) = await cluster.list("ReplicaSet", namespace)
    refused = event(0, namespace, replicas["metadata"]["name"], f"Error creating: denied: as {VALUE}")
    refused["involvedObject"] |= {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
    await cluster.apply(refused)

    text = await agent.text("list_events", namespace=namespace)

    assert (leaks(text), "as <redacted>" in text) == ([], True)


async def test_a_secret_that_only_an_ephemeral_container_uses(agent, cluster, namespace, logs):
    await cluster.apply(secret("admin", namespace, word=canary("admin")))
    debugger = {"name": "debug", "image": "shell:1", "envFrom": [{"secretRef": {"name": "admin"}}]}
    added = {"spec": {"ephemeralContainers": [debugger]}}
    await cluster.patch("Pod", "api", namespace, added, subresource="ephemeralcontainers")

    assert await logs(agent, f"got {canary('admin')}\n") == "got <redacted>\n"


async def test_no_change_unmasks_a_copy(agent, web):
    for edit in [
        {"op": "remove", "path": f"{APP}/envFrom"},
        {"op": "replace", "path": f"{APP}/envFrom/0/secretRef/name", "value": "other"},
        {"op": "copy", "from": f"{APP}/args/1", "path": f"{APP}/workingDir"},
        {"op": "test", "path": f"{APP}/args/1", "value": f"as {VALUE}"},
        {"op": "remove", "path": f"{APP}/args/0"},
    ]:
        assert (await agent.refused_steps(patch(web, [edit]))).code == "POLICY_DENIED", edit


async def test_diffs_pages_and_the_record_keep_a_copy_masked(gateway, agent, approver, cluster, namespace, web):
    async def revisions():
        return len(await cluster.list("ReplicaSet", namespace))

    async def look_at(plan):
        assert not leaks(json.dumps(plan) + await approver.page(plan))
        return plan

    add = patch(web, [{"op": "add", "path": f"{APP}/args/-", "value": "-v"}])
    await look_at(await agent.propose(retag(namespace, "web", "2"), add))
    await look_at(await agent.propose(delete(web)))
    await eventually(revisions)
    both_go = [{"op": "remove", "path": f"{APP}/{field}"} for field in ("envFrom", "args")]
    plan = await agent.carry_out(approver, patch(web, both_go))
    await look_at(plan)
    await look_at(await agent.call("undo_plan", planId=plan["planId"]))

    async def recorded():
        return await revisions() == 2

    await eventually(recorded)
    await look_at(await agent.propose(step("rollback_workload", namespace=namespace, kind="Deployment", name="web")))
    assert not leaks([asked.input for entry in await gateway.audit(agent=agent.name) for asked in entry.asked])


async def test_a_guess_at_a_secrets_value_is_not_confirmed(agent, cluster):
    worlds = [f"guess-{secrets.token_hex(4)}" for _ in range(2)]
    for name, value in zip(worlds, (GUESS, OTHER), strict=True):
        await cluster.create_namespace(name)
        await cluster.apply([secret("db", name, word=value), deployment("web", name, containers=using(value))])
        await cluster.apply(deployment("plain", name, 0, containers=using("nobody")))
    for name in worlds:
        await cluster.rolled_out("Deployment", "web", name)
    web = deployment("web", HERE, containers=using(GUESS))
    guesses = [
        apply(web),
        apply(deployment("new", HERE, containers=using(GUESS))),
        patch(web, [{"op": "replace", "path": f"{APP}/args/1", "value": f"as {GUESS}"}]),
        patch(web, [{"op": "replace", "path": f"{APP}/args", "value": [f"as {GUESS}"]}]),
        patch(web, [{"op": "add", "path": f"{APP}/args/-", "value": f"as {GUESS}"}]),
        patch(web, [{"op": "add", "path": f"{APP}/imagePullPolicy", "value": GUESS}]),
        patch(web, {"metadata": {"annotations": {"note": GUESS}}}),
    ]
    later = patch(web, [{"op": "add", "path": f"{APP}/args/-", "value": "-v"}])
    asking = patch(web, [{"op": "test", "path": "/metadata/annotations/note", "value": GUESS}])

    for steps in [*([each] for each in guesses), *([each, later] for each in guesses), [guesses[-1], asking]]:
        await assert_alike(agent, worlds, "create_plan", {"description": "A guess", "steps": steps})
    back = step("rollback_workload", namespace=HERE, kind="Deployment", name="web")
    for steps in [[guesses[2], back], [retag(HERE, "plain", GUESS)]]:
        await assert_alike(agent, worlds, "create_plan", {"description": "A guess", "steps": steps})
    for name in worlds:
        await cluster.delete("Namespace", name)


async def test_a_large_secret_that_many_pods_share_is_prepared_once(agent, cluster, namespace, monkeypatch):
    bundle, prepared = "\n".join(secrets.token_hex(32) for _ in range(100)), []
    monkeypatch.setattr(masks, "KnownValues", lambda values: prepared.append(values) or KnownValues(values))
    objects = [secret("db", namespace, bundle=bundle)]
    for name in ("one", "two", "three"):
        volumes = [{"name": "own", "secret": {"secretName": name}}]
        objects += [secret(name, namespace, word=canary(name))]
        objects += [pod(name, namespace, containers=using(f"{canary(name)} {bundle[:64]}"), volumes=volumes)]
    await cluster.apply(objects)

    text = await agent.text("list_k8s", apiGroup="", resource="pods", namespace=namespace, fields=["spec.containers"])

    assert (text.count("as <redacted> <redacted>"), sum(bundle in values for values in prepared)) == (3, 1)
