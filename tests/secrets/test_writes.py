"""What a write may do with a masked value, and what its errors still say."""

import pytest

from tests.harness.cluster import configmap, deployment, eventually, secret
from tests.harness.steps import apply, delete, patch, step
from tests.secrets.canaries import LAST_APPLIED, canary, containers, encoded, env, holders, leaks

ENV = "/spec/template/spec/containers/0/env"


async def test_a_patch_can_not_read_or_unmask_a_value(agent, planted):
    attempts = [
        ("secret", [{"op": "copy", "from": "/data/password", "path": "/type"}]),
        ("secret", [{"op": "move", "from": "/data", "path": "/metadata/annotations"}]),
        ("secret", [{"op": "copy", "from": "/data/password", "path": "/data/.dockerconfigjson"}]),
        ("secret", [{"op": "test", "path": "/data/password", "value": encoded(canary("planted"))}]),
        ("settings", [{"op": "test", "path": "/data/url", "value": "redis://:a@cache"}]),
        ("web", [{"op": "replace", "path": f"{ENV}/0/name", "value": "PLAIN"}]),
        ("web", [{"op": "copy", "from": "/spec/template/metadata/annotations", "path": "/metadata/labels"}]),
        ("widget", {"spec": {"manifest": {"kind": "Other"}}}),
    ]
    for name, patches in attempts:
        assert (await agent.refused_steps(patch(planted[name], patches))).code == "POLICY_DENIED", patches


async def test_a_patch_may_test_and_copy_what_is_not_masked(agent, planted):
    patches = [
        {"op": "test", "path": f"{ENV}/0/name", "value": "DB_PASSWORD"},
        {"op": "replace", "path": f"{ENV}/0/name", "value": "OLD_PASSWORD"},
        {"op": "copy", "from": f"{ENV}/2/value", "path": "/metadata/labels/mode"},
    ]
    plan = await agent.propose(
        patch(planted["web"], patches), patch(planted["sealed"], {"metadata": {"labels": {"a": "b"}}})
    )

    assert plan["status"] == "PENDING"


async def test_a_step_that_can_not_be_rehearsed_yet_is_guarded_too(agent, namespace):
    new = secret("new", namespace, password=canary("sent"))
    for source in ("/data/password", "/data/password/0"):
        error = await agent.refused_steps(apply(new), patch(new, [{"op": "copy", "from": source, "path": "/type"}]))
        assert error.code in ("POLICY_DENIED", "DRY_RUN_FAILED")


async def test_what_was_read_can_not_be_written_back_with_its_masks(agent, namespace, planted):
    manifests = [await agent.text("get_workload", namespace=namespace, kind="Deployment", name="web")]
    manifests += [await agent.text("get_k8s", apiGroup="", resource="secret", namespace=namespace, name="secret")]
    read = await agent.call("get_k8s", apiGroup="", resource="cm", namespace=namespace, name="settings")
    values = [read["data"][key] for key in ("password", "url", "config")]
    values += ['{"password": <redacted>}', "https://<redacted>@host", "<redacted>\n", "<redacted: unchanged>"]
    steps = [step("apply_k8s", yaml=manifest) for manifest in manifests]
    steps += [patch(planted["settings"], {"data": {"a": value}}) for value in values]
    steps += [patch(planted["secret"], [{"op": "add", "path": "/data/password", "value": encoded("<redacted>")}])]
    for each in steps:
        error = await agent.refused_steps(each)
        assert (error.code, "patch only what should change" in error.message) == ("INVALID_ARGUMENT", True), each


async def test_a_rollback_writes_the_real_value(agent, approver, cluster, namespace):
    for count, value in enumerate(("first", "second"), 1):
        await cluster.apply(deployment("web", namespace, 0, containers=containers(canary(value))))

        async def recorded(count=count):
            return len(await cluster.list("ReplicaSet", namespace)) == count

        await eventually(recorded)

    await agent.carry_out(approver, step("rollback_workload", namespace=namespace, kind="Deployment", name="web"))

    web = await cluster.get("Deployment", "web", namespace)
    assert web["spec"]["template"]["spec"]["containers"][0]["env"] == env(canary("first"))


async def test_an_undo_writes_the_real_values(agent, approver, cluster, namespace, planted):
    notes = await cluster.apply(configmap("notes", namespace, text="A masked value reads <redacted>."))
    plan = await agent.carry_out(
        approver,
        patch(planted["secret"], {"stringData": {"password": "new"}}),
        patch(planted["pod"], [{"op": "replace", "path": "/spec/containers/0/image", "value": "app:2"}]),
        delete(planted["sealed"]),
        delete(notes),
    )

    undo = await agent.call("undo_plan", planId=plan["planId"])
    await approver.approve(undo)

    assert (await agent.apply(undo))["status"] == "APPLIED"
    for obj in (planted["secret"], planted["sealed"], notes):
        assert (await cluster.get(obj["kind"], obj["metadata"]["name"], namespace))["data"] == obj["data"]
    assert (await cluster.get("Pod", "pod", namespace))["spec"]["containers"][0]["env"] == env(canary("planted"))


async def test_errors_keep_the_field_and_the_reason(agent, cluster, namespace, planted):
    web, secret_ = planted["web"], planted["secret"]
    # Values that are also words of the messages.
    await cluster.patch("Secret", "secret", namespace, {"stringData": {"a": "secret", "b": "data", "c": "a"}})
    for sent, *words in [
        (patch(web, {"spec": {"replicaz": 1}}), 'unknown field "spec.replicaz"'),
        (apply(web | {"spec": web["spec"] | {"replicaz": 1}}), ".spec.replicaz", "not declared"),
        (patch(web, {"spec": {"replicas": -1}}), "spec.replicas", "-1", "greater than or equal to 0"),
        (patch(web, {"spec": {"replicas": "two"}}), "spec.replicas", "int32"),
        (patch(web, {"spec": {"selector": {"matchLabels": {"app": "x"}}}}), "spec.selector", "immutable"),
        (patch(web, [{"op": "remove", "path": "/spec/nothing"}]), "Operation 1", "/spec/nothing"),
        (patch(planted["job"], {"spec": {"template": {"spec": {"hostname": "a"}}}}), "spec.template", "immutable"),
        (patch(planted["pod"], {"spec": {"hostname": "a"}}), "pod updates may not change fields other than"),
        (patch(secret_, {"stringData": {"a b": "c"}}), "data[a b]", "a valid config key"),
        (patch(secret_, {"datas": {}}), 'unknown field "datas"'),
        (apply(secret_ | {"stringData": {"pin": 12345678}}), ".stringData.pin", "expected string"),
        (patch(secret_, {"metadata": {"labels": {"talk": "Deny"}}}), "weak: <redacted> is short"),
    ]:
        message = (await agent.refused_steps(sent)).message
        assert [word for word in words if word not in message] == [], message
        assert not leaks(message)
        assert "12345678" not in message


async def test_an_error_does_not_quote_what_an_earlier_step_sent(agent, planted):
    rotation = patch(planted["secret"], {"stringData": {"password": canary("sent")}})
    error = await agent.refused_steps(rotation, patch(planted["secret"], {"metadata": {"labels": {"talk": "Deny"}}}))

    assert "weak: <redacted> is short" in error.message


async def test_a_warning_reaches_the_agent_masked(agent, planted):
    plan = await agent.propose(patch(planted["secret"], {"metadata": {"labels": {"talk": "Warn"}}}))

    assert any("weak: <redacted> is short" in warning for warning in plan["steps"][0]["warnings"])


@pytest.mark.parametrize("groups", [[], ["trusted"]])
async def test_the_last_applied_annotation_is_returned_to_nobody(watched, cluster, namespace, groups):
    obj = holders(namespace, "a")["secret"]
    obj["metadata"]["annotations"] = {LAST_APPLIED: canary("copy")}
    await cluster.apply(obj)
    agent = await watched.agent(groups=groups)

    assert not leaks(await agent.text("get_k8s", apiGroup="", resource="secret", namespace=namespace, name="secret"))
