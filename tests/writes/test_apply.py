"""`apply_k8s`, on the traps of server-side apply."""

import asyncio

import pytest

from tests.harness.cluster import ClusterError, configmap, deployment, job, pod, secret, service
from tests.harness.steps import apply, patch
from tests.writes.support import edits, warnings, with_metadata

APPLY = "application/apply-patch+yaml"


def app(namespace, *containers, replicas=0):
    return deployment("web", namespace, replicas, containers=list(containers))


def container(name, **env):
    return {"name": name, "image": "app:1", "env": [{"name": key, "value": value} for key, value in env.items()]}


async def test_an_apply_says_which_fields_it_takes_from_whom(cluster, namespace, agent, run):
    await cluster.apply(app(namespace, container("app", MODE="old", SAME="1")), manager="helm")

    plan = await agent.propose(apply(app(namespace, container("app", MODE="new", SAME="1"), replicas=1)))
    await run(plan)

    assert plan["steps"][0]["warnings"] == [
        "Takes spec.replicas and spec.template.spec.containers[app].env[MODE].value from the field manager helm, "
        "which may set it back. Make the change where that manager reads it from, or it may not last."
    ]
    assert (await cluster.get("Deployment", "web", namespace))["spec"]["replicas"] == 1


async def test_only_the_approver_learns_that_a_masked_field_is_taken(cluster, namespace, agent, approver):
    await cluster.apply(secret("tls", namespace, {"tls.key": "right"}), manager="issuer")

    # The new keys' names begin, and continue, the name of the masked one.
    right, wrong = [
        await agent.propose(apply(secret("tls", namespace, {"tls.key": guess, "tls": "x", "tls.key.old": "x"})))
        for guess in ("right", "wrong")
    ]

    assert right["steps"] == wrong["steps"]
    assert "field manager issuer" in await approver.page(wrong)
    assert "field manager issuer" not in await approver.page(right)


async def test_an_apply_warns_of_what_it_leaves_behind(cluster, namespace, agent):
    await cluster.apply(app(namespace, container("app", KEPT="1", OMITTED="1")), manager="helm")

    omitting = await agent.propose(apply(app(namespace, container("app", KEPT="1"))))
    renaming = await agent.propose(apply(app(namespace, container("server"))))

    assert edits(omitting) == {}
    assert "leaves out spec.template.spec.containers[app].env[OMITTED], which will stay" in warnings(omitting)
    assert list(edits(renaming)) == ["spec.template.spec.containers[server]"]
    assert "leaves out spec.template.spec.containers[app], which will stay" in warnings(renaming)


async def test_a_second_partial_apply_warns_of_what_it_removes(namespace, agent, approver):
    whole = deployment("web", namespace, 3)
    await agent.carry_out(approver, apply(whole))
    assert warnings(await agent.propose(apply(whole))) == ""

    del whole["spec"]["replicas"]
    plan = await agent.propose(apply(whole))

    assert edits(plan) == {"spec.replicas": (3, 1)}
    assert "leaves out spec.replicas, which an earlier apply set" in warnings(plan)
    assert "patch_k8s" in warnings(plan)


async def test_an_apply_with_resource_version_one_creates_but_never_overwrites(cluster, namespace):
    """The writer relies on this, and Kubernetes does not document it."""
    path, params = await cluster.path("ConfigMap", "new", namespace), {"fieldManager": "test", "force": "true"}
    first, second = (with_metadata(configmap("new", namespace, a=text), resourceVersion="1") for text in "12")

    await cluster.request("PATCH", path, first, content_type=APPLY, params=params)
    with pytest.raises(ClusterError) as refusal:
        await cluster.request("PATCH", path, second, content_type=APPLY, params=params)

    assert refusal.value.status == 409
    assert (await cluster.get("ConfigMap", "new", namespace))["data"] == {"a": "1"}


async def test_a_write_that_is_overtaken_on_its_way_changes_nothing(cluster, namespace, proxy, start_gateway):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig, policy={"force_approval": False})).agent()
    await cluster.apply([configmap(name, namespace, a="old") for name in ("deleted", "edited")])
    unpinning = [
        {"op": "remove", "path": "/metadata/resourceVersion"},
        {"op": "replace", "path": "/data/a", "value": "ours"},
    ]
    races = {
        "created": (apply(configmap("created", namespace, a="ours")), {"a": "theirs"}),
        "deleted": (apply(configmap("deleted", namespace, a="ours")), None),
        "edited": (patch(configmap("edited", namespace), unpinning), {"a": "theirs"}),
    }

    for name, (request, theirs) in races.items():
        held = proxy.hold_before("PATCH", f"/configmaps/{name}", dry_run=False)
        writing = asyncio.create_task(agent.refused(request["tool"], **request["args"]))
        await held.reached()
        await (
            cluster.apply(configmap(name, namespace, theirs))
            if theirs
            else cluster.delete("ConfigMap", name, namespace)
        )
        held.release()

        assert (await writing).code == "DRIFTED"
        assert (await cluster.get("ConfigMap", name, namespace) or {}).get("data") == theirs


async def test_an_edit_by_another_during_a_rehearsal_does_not_show_as_ours(cluster, namespace, proxy, start_gateway):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig)).agent()
    settings = await cluster.apply(configmap("settings", namespace, a="1"))
    held = proxy.hold_before("PATCH", dry_run=True)

    proposing = asyncio.create_task(agent.propose(patch(settings, [{"op": "add", "path": "/data/a", "value": "2"}])))
    await held.reached()
    await cluster.patch("ConfigMap", "settings", namespace, {"data": {"theirs": "1"}})
    held.release()

    assert edits(await proposing) == {"data.a": ("1", "2")}


async def test_text_that_yaml_would_fold_or_refuse_arrives_unchanged(cluster, namespace, agent, approver):
    data = {"text": "a\u2028 b\x85 c\x7f\ufeff\uffff é😀", "k" * 253: "long"}

    await agent.carry_out(approver, apply(configmap("odd", namespace, data)))

    assert (await cluster.get("ConfigMap", "odd", namespace))["data"] == data


async def test_a_copy_of_a_live_object_applies_however_stale(cluster, namespace, agent, run):
    await cluster.apply([deployment("web", namespace, 0), service("web", namespace)])
    await cluster.rolled_out("Deployment", "web", namespace)
    copies = [await cluster.get(kind, "web", namespace) for kind in ("Deployment", "Service")]
    await cluster.delete("Deployment", "web", namespace)
    await cluster.patch("Service", "web", namespace, {"metadata": {"labels": {"later": "yes"}}})
    copies[1]["spec"]["selector"] = {"app": "other"}

    await run(await agent.propose(apply(*copies)))

    assert (await cluster.get("Deployment", "web", namespace))["metadata"]["uid"] != copies[0]["metadata"]["uid"]
    assert (await cluster.get("Service", "web", namespace))["spec"]["selector"] == {"app": "other"}


async def test_what_the_cluster_picks_is_shown_as_assigned_and_is_no_drift(cluster, namespace, agent, approver, run):
    old = service("old", namespace)
    await cluster.apply(old)
    opening = patch(old, {"spec": {"type": "NodePort"}})
    labelling = patch(old, {"metadata": {"labels": {"open": "yes"}}})
    creations = [apply(obj) for obj in (service("new", namespace), job("once", namespace), pod("bare", namespace))]

    plan = await agent.propose(opening, labelling, *creations)
    sections = (await approver.page(plan)).split('<section class="card step')[1:]
    await run(plan)

    assert edits(plan)["spec.ports"][1][0]["nodePort"] == "<assigned at execution>"
    assert edits(plan, 1) == {"metadata.labels.open": (None, "yes")}
    for section, field in zip(sections[2:], ("clusterIP", "controller-uid", "name"), strict=True):
        assert f"{field}: &lt;assigned at execution&gt;" in section
    assert 30000 <= (await cluster.get("Service", "old", namespace))["spec"]["ports"][0]["nodePort"] <= 32767
