"""`apply_k8s`, `patch_k8s` and the two deletes, on the API server's traps."""

import asyncio
import json

import pytest
import yaml

from gateway.sandbox import Sandbox
from tests.harness.cluster import Cluster, ClusterError, configmap, deployment, eventually, job, pod, secret, service
from tests.harness.steps import apply, delete, patch
from tests.writes.support import definition, edits, names, sweep, thing, unique, warnings, widget, with_metadata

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
        "Takes spec.replicas, spec.template.spec.containers[app].env[MODE].value from the field manager helm, "
        "which may set it back."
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


async def test_a_bad_request_is_refused_with_its_cause(cluster, namespace, agent):
    web, settings = deployment("web", namespace, 0), configmap("settings", namespace)
    await cluster.apply(web)
    misspelt = web | {"spec": web["spec"] | {"replcias": 2}}
    generated = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "a-"}}
    cases = [
        (apply(misspelt), "DRY_RUN_FAILED", "replcias"),
        (apply(with_metadata(misspelt, name="new")), "DRY_RUN_FAILED", "replcias"),
        (patch(web, {"spec": {"replcias": 2}}), "DRY_RUN_FAILED", "replcias"),
        (patch(web, [{"op": "add", "path": "/spec/replcias", "value": 2}]), "DRY_RUN_FAILED", "replcias"),
        (patch(web, [{"op": "remove", "path": "/spec/absent"}]), "DRY_RUN_FAILED", "/spec/absent"),
        (patch(web, [{"op": "test", "path": "/spec/replicas", "value": 7}]), "DRY_RUN_FAILED", "/spec/replicas"),
        (patch(web, {"spec": {"selector": {"matchLabels": {"a": "b"}}}}), "DRY_RUN_FAILED", "immutable"),
        (patch(web, {"status": {"replicas": 9}}), "INVALID_ARGUMENT", "status"),
        (patch(web, {"op": "remove", "path": "/spec/paused"}), "INVALID_ARGUMENT", "list"),
        (apply(configmap("a", "absent")), "DRY_RUN_FAILED", '"absent" not found'),
        (apply(widget("absent.example", "a", namespace)), "NOT_FOUND", "CRD is not installed"),
        (apply(generated), "INVALID_ARGUMENT", "generateName"),
        (apply(settings, settings), "INVALID_ARGUMENT", "twice"),
        (apply(settings, namespace="default"), "INVALID_ARGUMENT", "agree"),
        (apply(settings, resource="secrets"), "INVALID_ARGUMENT", "ConfigMap"),
        (apply(web, apiGroup="batch"), "INVALID_ARGUMENT", "Deployment"),
        (sweep(None), "INVALID_ARGUMENT", "namespace"),
        (sweep(namespace, "nodes"), "INVALID_ARGUMENT", "cluster-wide"),
        (sweep(namespace, labelSelector=""), "INVALID_ARGUMENT", "labelSelector"),
    ]

    answers = [(await agent.refused_steps(request), code, cause) for request, code, cause in cases]

    assert [error for error, code, cause in answers if error.code != code or cause not in error.message] == []


async def test_arguments_that_agree_with_the_manifest_are_taken(namespace, agent):
    web = deployment("web", None, 0)

    for named in ({"apiGroup": "apps", "resource": "deploy"}, {"apiGroup": "", "resource": "deployments"}, {}):
        plan = await agent.propose(apply(web, namespace=namespace, **named))
        assert plan["steps"][0]["diff"] == [{"action": "create", "target": f"Deployment {namespace}/web"}]


async def test_an_unsafe_name_is_refused_before_any_request(cluster, namespace, leftovers, proxy, start_gateway):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig, policy={"force_approval": False})).agent()

    for name in ("", " ", ".", "..", "a/b", "../secrets", "a%2Fb", "a?b"):
        target = with_metadata(configmap("x", namespace), name=name)
        for request in (delete(target), patch(target, {"data": {}}), apply(target)):
            assert (await agent.refused(request["tool"], **request["args"])).code == "INVALID_ARGUMENT"
    assert proxy.seen(path="/configmaps") == []

    role = thing("rbac.authorization.k8s.io/v1", "ClusterRole", leftovers("ClusterRole", unique("system:test")))
    for request in (apply(role), delete(role)):
        await agent.call(request["tool"], **request["args"])
    assert [seen.status for seen in proxy.writes] == [201, 200]


async def test_an_answer_that_is_not_json_is_passed_on(namespace, proxy, start_gateway):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig)).agent()

    for status, code in ((404, "DRY_RUN_FAILED"), (500, "CLUSTER_UNREACHABLE"), (503, "CLUSTER_UNREACHABLE")):
        proxy.answer("PATCH", status=status, body="plain words")
        error = await agent.refused_steps(apply(configmap("a", namespace)))
        assert (error.code, "plain words" in error.message) == (code, True)


async def test_the_servers_warnings_reach_agent_and_approver(cluster, namespace, agent, approver):
    await cluster.patch(
        "Namespace", namespace, None, {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    )

    async def warned():
        plan = await agent.propose(apply(deployment("web", namespace)))
        await agent.call("cancel_plan", planId=plan["planId"])
        return "would violate PodSecurity" in warnings(plan) and plan

    assert "would violate PodSecurity" in await approver.page(await eventually(warned))


async def test_deleting_what_is_absent_or_already_going_succeeds(cluster, namespace, new_namespace, agent, approver):
    await cluster.create_namespace(new_namespace)
    await cluster.delete("Namespace", new_namespace)

    steps = delete(configmap("absent", namespace)), sweep(namespace, labelSelector="none")
    plan = await agent.carry_out(approver, *steps, delete(thing("v1", "Namespace", new_namespace)))

    assert "does not exist" in plan["steps"][0]["warnings"][0]
    assert "Nothing matches" in plan["steps"][1]["warnings"][0]


async def test_a_collection_is_the_members_that_were_reviewed(cluster, namespace, agent, run):
    await cluster.apply([configmap(name, namespace, labels={"old": "yes"}) for name in "ab"])
    plan = await agent.propose(sweep(namespace, "cm", labelSelector="old", propagationPolicy="foreground"))
    await cluster.apply(configmap("joined", namespace, labels={"old": "yes"}))

    await run(plan)

    await cluster.gone("ConfigMap", "a", namespace)
    await cluster.gone("ConfigMap", "b", namespace)
    assert names(await cluster.list("ConfigMap", namespace, "old")) == ["joined"]


async def test_a_member_list_starts_again_when_its_token_expires(cluster, namespace, proxy, start_gateway):
    agent = await (await start_gateway(kubeconfig=proxy.kubeconfig)).agent()
    await cluster.apply(configmap("present", namespace, labels={"old": "yes"}))
    first_page = {"metadata": {"continue": "token"}, "items": [configmap("gone-since", namespace)]}
    proxy.answer("GET", "/configmaps", status=200, body=first_page)
    proxy.answer("GET", "/configmaps", status=410, body={"kind": "Status", "reason": "Expired"})

    plan = await agent.propose(sweep(namespace, labelSelector="old"))

    assert [change["target"] for change in plan["steps"][0]["diff"]] == [f"ConfigMap {namespace}/present"]


async def test_the_generic_tools_work_on_custom_resources(cluster, namespace, group, agent, approver):
    await cluster.apply(definition(group))
    await cluster.path(f"widgets.{group}")
    one, two, three = (widget(group, name, namespace, colour="red") for name in ("one", "two", "three"))

    await agent.carry_out(approver, apply(one, two, three))
    steps = patch(one, {"spec": {"size": 2}}), patch(one, [{"op": "remove", "path": "/spec/colour"}]), delete(two)
    await agent.carry_out(approver, *steps)
    specs = [each["spec"] for each in await cluster.list(f"widgets.{group}", namespace)]
    assert specs == [{"size": 2}, {"size": 1, "colour": "red"}]

    assert "colur" in (await agent.refused_steps(patch(one, {"spec": {"colur": "blue"}}))).message
    await agent.carry_out(approver, sweep(namespace, "wg", group))
    assert await cluster.list(f"widgets.{group}", namespace) == []


async def test_one_plan_changes_the_same_names_on_two_clusters(sandbox, cluster, namespace, start_gateway, tmp_path):
    async with Sandbox.start(tmp_path / "other", nodes=1, metrics=False) as other, Cluster(other) as far:
        text = other.kubeconfig.read_text().replace('"sandbox"', '"other"')
        config, added = yaml.safe_load(sandbox.kubeconfig.read_text()), json.loads(text)
        both = tmp_path / "both.kubeconfig"
        both.write_text(
            json.dumps(config | {key: config[key] + added[key] for key in ("clusters", "contexts", "users")})
        )
        gateway = await start_gateway(kubeconfig=both)
        agent, settings = await gateway.agent(), configmap("settings", namespace, where="near")

        await agent.carry_out(
            await gateway.person(),
            apply(settings),
            apply(thing("v1", "Namespace", namespace), settings, clusterId="other"),
            patch(settings, {"data": {"where": "far"}}, clusterId="other"),
        )

        found = [(await each.get("ConfigMap", "settings", namespace))["data"]["where"] for each in (cluster, far)]
        assert found == ["near", "far"]
