"""Makes the sample of a released store that tests/store/test_released.py opens.

It is run once, in a checkout of the release with this file copied in. The sample 0001 was made at commit 2f84d69:

    .venv/bin/python -m tests.store.released.make tests/store/released/0001

A sample is never made again by later code: a new stored format gets a new folder.
"""

import asyncio
import html
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from gateway.programs import program
from gateway.sandbox import Sandbox
from tests.harness.cluster import (
    Cluster,
    configmap,
    daemonset,
    deployment,
    eventually,
    node,
    on_node,
    pod,
    secret,
    service,
)
from tests.harness.custom import crd, instance
from tests.harness.gateway import gateway_process
from tests.harness.steps import apply, delete, patch, restart, retag, scale, step
from tests.harness.users import PASSWORD, Person

AGENT, APPROVER = "copilot", "sre"
REPLICAS = ("spec", "replicas")
IMAGE = ("spec", "template", "spec", "containers", 0, "image")
RESTARTED = ("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
V1, V2, CRASH = (f"registry.example/app:{tag}" for tag in ("1.0.0", "2.0.0", "crash"))


@dataclass
class Case:
    steps: list
    checks: list
    undoable: bool = True


def check(obj, path, before, after, *, lasting=False):
    """What is at `path` before the plan, after it and after its undo. True and False say whether anything is."""
    where = {"kind": obj["kind"], "namespace": obj["metadata"].get("namespace"), "name": obj["metadata"]["name"]}
    return where | {"path": path, "before": before, "after": after, "undone": after if lasting else before}


def created(obj):
    return check(obj, (), False, True)


def removed(obj, **more):
    return check(obj, (), True, False, **more)


def pods(namespace, app, before, after):
    where = {"kind": "Pod", "namespace": namespace, "selector": f"app={app}"}
    return where | {"before": before, "after": after, "undone": before}


async def given(cluster, *objects):
    for obj in await cluster.apply(objects):
        if obj["kind"] in ("Deployment", "DaemonSet", "Pod"):
            await cluster.rolled_out(obj["kind"], obj["metadata"]["name"], obj["metadata"]["namespace"])
    return objects


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


# Each case has the namespace `ns` to itself, and names its cluster-wide objects after it.


async def create(cluster, ns):
    objects = deployment("web", ns, 2), service("web", ns), configmap("web", ns, greeting="grüß dich\nhello\n")
    text = check(objects[2], ("data", "greeting"), None, "grüß dich\nhello\n")
    return Case([apply(*objects)], [*map(created, objects), text, pods(ns, "web", 0, 2)])


async def update(cluster, ns):
    (web,) = await given(cluster, deployment("web", ns))
    return Case([apply(deployment("web", ns, 2, V2))], [check(web, REPLICAS, 1, 2), check(web, IMAGE, V1, V2)])


async def new_namespace(cluster, ns):
    objects = namespace(f"{ns}-new"), configmap("web", f"{ns}-new", mode="new"), deployment("web", f"{ns}-new")
    return Case([apply(*objects[:2]), apply(objects[2])], [*map(created, objects)])


async def new_kind(cluster, ns):
    group = f"{ns}.example.com"
    definition, widget = crd(group), instance(group, "Widget", "first", ns, size=3)
    # Its kind is not always there to be looked up.
    size = check(widget, ("spec", "size"), None, 3) | {"url": f"/apis/{group}/v1/namespaces/{ns}/widgets/first"}
    return Case([apply(definition, widget)], [created(definition), size])


async def json_patch(cluster, ns):
    (web,) = await given(cluster, configmap("web", ns, mode="slow", extra="yes"))
    operations = [
        {"op": "test", "path": "/data/mode", "value": "slow"},
        {"op": "replace", "path": "/data/mode", "value": "fast"},
        {"op": "move", "from": "/data/extra", "path": "/data/moved"},
    ]
    return Case([patch(web, operations)], [check(web, ("data",), web["data"], {"mode": "fast", "moved": "yes"})])


async def merge_patch(cluster, ns):
    (web,) = await given(cluster, configmap("web", ns, mode="slow", extra="yes"))
    patches = {"data": {"mode": "fast", "extra": None, "added": "new"}}
    return Case([patch(web, patches)], [check(web, ("data",), web["data"], {"mode": "fast", "added": "new"})])


async def workloads(cluster, ns):
    a, b, c, d = await given(cluster, *(deployment(name, ns) for name in "abcd"))
    await given(cluster, deployment("d", ns, image=V2))
    back = step("rollback_workload", namespace=ns, kind="Deployment", name="d")
    return Case(
        [scale(ns, "a", 2), retag(ns, "b", "2.0.0", wait=120), restart(ns, "c"), back],
        [check(a, REPLICAS, 1, 2), check(b, IMAGE, V1, V2), check(c, RESTARTED, False, True), check(d, IMAGE, V2, V1)],
    )


async def one_object(cluster, ns):
    (web,) = await given(cluster, deployment("web", ns))
    return Case(
        [scale(ns, "web", 0), retag(ns, "web", "2.0.0"), restart(ns, "web"), scale(ns, "web", 2)],
        [check(web, REPLICAS, 1, 2), check(web, IMAGE, V1, V2), check(web, RESTARTED, False, True)],
    )


async def replace(cluster, ns):
    (web,) = await given(cluster, configmap("web", ns, mode="old"))
    steps = [delete(web), apply(configmap("web", ns, mode="new")), patch(web, {"data": {"extra": "yes"}})]
    return Case(steps, [check(web, ("data",), web["data"], {"mode": "new", "extra": "yes"})])


async def secrets(cluster, ns):
    old, spare = await given(cluster, secret("db", ns, password="hidden-old"), secret("spare", ns, key="hidden-spare"))
    new = secret("db", ns, password="hidden-new")
    checks = [check(old, ("data",), old["data"], new["data"]), check(spare, ("data",), spare["data"], None)]
    return Case([apply(new), delete(spare)], checks)


async def delete_owner(cluster, ns):
    (web,) = await given(cluster, deployment("web", ns, 2))
    return Case([delete(web)], [check(web, IMAGE, V1, None), pods(ns, "web", 2, 0)])


async def delete_namespace(cluster, ns):
    await given(cluster, configmap("web", ns, mode="old"), deployment("web", ns))
    await eventually(lambda: cluster.get("ConfigMap", "kube-root-ca.crt", ns))
    return Case([delete(namespace(ns))], [removed(namespace(ns), lasting=True)], undoable=False)


async def delete_collection(cluster, ns):
    stale = [configmap(name, ns, labels={"stale": "yes"}, mode=name) for name in ("a", "b", "c")]
    kept, *_ = await given(cluster, configmap("kept", ns), *stale)
    sweep = step("delete_k8s_collection", apiGroup="", resource="configmaps", namespace=ns, labelSelector="stale=yes")
    return Case([sweep], [check(kept, (), True, True), *(check(each, ("data",), each["data"], None) for each in stale)])


async def evict(cluster, ns):
    await given(cluster, deployment("web", ns))
    (victim,) = await cluster.list("Pod", ns)
    eviction = step("evict_pod", namespace=ns, podName=victim["metadata"]["name"], gracePeriodSeconds=5)
    return Case([eviction], [removed(victim | {"kind": "Pod"}, lasting=True), pods(ns, "web", 1, 1)], undoable=False)


async def force_evict(cluster, ns):
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web", "namespace": ns},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }
    _, victim = await given(cluster, budget, pod("web", ns))
    eviction = step("evict_pod", namespace=ns, podName="web", force=True)
    return Case([eviction], [removed(victim, lasting=True)], undoable=False)


async def drain(cluster, ns):
    cache = pod("cache", ns, volumes=[{"name": "scratch", "emptyDir": {}}], **on_node(ns))
    await given(cluster, node(ns), cache, deployment("web", ns, **on_node(ns)), daemonset("logs", ns, **on_node(ns)))
    (owned,), (stays,) = [await cluster.list("Pod", ns, f"app={app}") for app in ("web", "logs")]
    checks = [
        check(node(ns), ("spec", "unschedulable"), False, True),
        removed(cache, lasting=True),
        removed(owned | {"kind": "Pod"}, lasting=True),
        check(stays | {"kind": "Pod"}, (), True, True),
    ]
    return Case([step("drain_node", nodeName=ns, timeoutSeconds=120)], checks)


async def left_out(cluster, ns):
    """Its second step is not approved."""
    a, b, c = (configmap(name, ns, mode=name) for name in "abc")
    return Case([apply(a), apply(b), apply(c)], [created(a), check(b, (), False, False), created(c)])


async def stopped(cluster, ns):
    (web,) = await given(cluster, deployment("web", ns))
    steps = [retag(ns, "web", "crash", wait=1), scale(ns, "web", 2)]
    return Case(steps, [check(web, IMAGE, V1, CRASH), check(web, REPLICAS, 1, 1)])


async def mixed(cluster, ns):
    """Its undo puts back, deletes and creates."""
    web, old = await given(cluster, deployment("web", ns), secret("old", ns, key="hidden-old"))
    new = configmap("new", ns, mode="new")
    checks = [check(web, REPLICAS, 1, 2), created(new), check(old, ("data",), old["data"], None)]
    return Case([scale(ns, "web", 2), apply(new), delete(old)], checks)


STATES = ("PENDING", "APPROVED", "APPLIED")
IN_EVERY_STATE = (
    *(create, update, new_namespace, new_kind, json_patch, merge_patch, workloads, one_object, replace, secrets),
    *(delete_owner, delete_namespace, delete_collection, evict, force_evict, drain),
)


class Maker:
    def __init__(self, cluster, agent, approver):
        self.cluster, self.agent, self.approver = cluster, agent, approver
        self.plans, self.trail_from = {}, None

    async def fill(self):
        for state in STATES:
            if state == "APPLIED":
                self.trail_from = datetime.now(UTC)
            for case in IN_EVERY_STATE:
                await self.plan(case, state)
        for state in ("APPROVED", "APPLIED"):
            await self.plan(left_out, state, ticked=[1, 3])
        await self.plan(stopped, "PARTIAL_APPLIED")
        await self.plan(mixed, "CREATED")
        await self.plan(mixed, "REJECTED")
        for state in STATES:
            await self.undo(state)
        await self.undo("PENDING", by_person=True)

    async def plan(self, arrange, state, ticked=None, name=None):
        name = name or f"{arrange.__name__}-{state}".lower().replace("_", "-")
        await self.cluster.create_namespace(name)
        case, description = await arrange(self.cluster, name), f"The sample's {name}"
        if state == "CREATED":
            plan = await self.agent.call("create_plan", description=description)
            for each in case.steps:
                await self.agent.call("append_step_to_plan", planId=plan["planId"], **each)
        else:
            plan = await self.agent.propose(*case.steps, description=description)
            await self.bring(plan, state, ticked)
        await self.keep(name, plan, state, case.checks, undoable=case.undoable)
        return plan

    async def undo(self, state, by_person=False):
        name = f"undo-{state.lower()}" + "-by-person" * by_person
        original = await self.plan(mixed, "APPLIED", name=f"before-{name}")
        # From here on its objects are the undo's.
        checks = self.plans[f"before-{name}"].pop("checks")
        checks = [each | {"before": each["after"], "after": each["undone"], "undone": each["after"]} for each in checks]
        if by_person:
            response = await self.approver.post(original, "undo")
            undo = {"planId": response.headers["location"].rpartition("/")[2]}
        else:
            undo = await self.agent.call("undo_plan", planId=original["planId"])
            await self.bring(undo, state)
        await self.keep(name, undo, state, checks, by_person=by_person)

    async def bring(self, plan, state, ticked=None):
        if state == "REJECTED":
            await self.approver.reject(plan, "Not on a Friday")
        elif state != "PENDING":
            await self.approver.approve(plan, ticked)
            if state != "APPROVED":
                result = await self.agent.apply(plan)
                assert result["status"] == state, result

    async def keep(self, name, plan, state, checks, undoable=True, by_person=False):
        page = await self.approver.page(plan)
        assert f'data-status="{state}"' in page, f"{name} is not {state}"
        kept = {"planId": plan["planId"], "status": state, "undoable": undoable, "checks": checks}
        if not by_person:
            answer = await self.agent.status(plan)
            kept["answer"] = {key: value for key, value in answer.items() if key not in ("reviewUrl", "next")}
        self.plans[name] = kept | {"shows": stored_text(page)}


def stored_text(page):
    """The lines of a page that come from the store: descriptions, a reason, and what its diffs add and remove."""
    lines = set()
    for tag, block in re.findall(r'<(\w+) class="(?:prose|diff)"[^>]*>(.*?)</\1>', page, re.DOTALL):
        text = html.unescape(re.sub(r"<[^>]*>", "", block))
        lines |= {" ".join(line.split()) for line in text.splitlines() if tag != "pre" or line.startswith(("+", "-"))}
    return sorted(lines)


def run(*command, stdin=None):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def save_etcd(sandbox, target):
    """Without its history, and without events and leases, which hold this machine's name."""
    layout = sandbox.layout
    etcdctl = (
        program("etcd").with_name("etcdctl"),
        f"--endpoints=https://127.0.0.1:{layout.etcd_port}",
        *(f"--cacert={layout / 'ca.crt'}", f"--cert={layout / 'system.crt'}", f"--key={layout / 'system.key'}"),
    )
    for prefix in ("/registry/events/", "/registry/leases/"):
        run(*etcdctl, "del", "--prefix", prefix)
    # A compaction keeps the last revision as it is, even if that is a delete.
    revision = json.loads(run(*etcdctl, "put", "sample", "made", "--write-out=json"))["header"]["revision"]
    run(*etcdctl, "compact", "--physical", str(revision))
    run(*etcdctl, "defrag")
    run(*etcdctl, "snapshot", "save", target)


def pack(target, folder, names):
    with zipfile.ZipFile(target, "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), (folder / name).read_bytes(), zipfile.ZIP_LZMA)


async def make(target, scratch):
    plangate, state = (sys.executable, "-m", "gateway"), f"--state={scratch / 'state'}"
    run(*plangate, "user", "add", APPROVER, "--group=approvers", "--password-stdin", state, stdin=PASSWORD)
    key = run(*plangate, "key", "create", AGENT, f"--owner={APPROVER}", state)
    async with Sandbox.start(scratch, nodes=1, metrics=False) as sandbox, Cluster(sandbox) as cluster:
        async with gateway_process(scratch, sandbox.kubeconfig) as gateway:
            approver = Person(gateway.url, APPROVER)
            async with aclosing(approver.http):
                await approver.sign_in()
                maker = Maker(cluster, await gateway.connect(AGENT, key), approver)
                await maker.fill()
        await sandbox.stop_api_server()
        save_etcd(sandbox, scratch / "etcd.db")

    # The trail is encrypted, so it does not compress. What is left of it still has every kind of change.
    run(*plangate, "audit", "prune", f"--before={maker.trail_from.isoformat()}", state)
    run(*plangate, "backup", scratch / "backup.zip", state)
    shutil.unpack_archive(scratch / "backup.zip", scratch / "store")
    sample = {
        "commit": run("git", "rev-parse", "--short", "HEAD"),
        "made": datetime.now(UTC).isoformat(),
        "agent": {"name": AGENT, "key": key},
        "approver": {"name": APPROVER, "password": PASSWORD},
        "audit": [json.loads(line) for line in run(*plangate, "audit", "--json", state).splitlines()],
        "plans": maker.plans,
    }
    (scratch / "sample.json").write_text(json.dumps(sample, indent=1))
    target.mkdir()
    pack(target / "sample.zip", scratch, ["sample.json", "etcd.db", "store/plangate.db", "store/secret.key"])
    pack(target / "policies.zip", Path(), run("git", "ls-files", "policies").splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(make(Path(sys.argv[1]), Path(folder)))
