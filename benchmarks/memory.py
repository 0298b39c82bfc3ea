"""The most memory that one key and one approver can make a gateway take. Each case gets a new gateway.

With CGROUP set to a cgroup's folder, that gateway and its OPA run in it, and so under its limit.
"""

import asyncio
import base64
import os
import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks import objects
from benchmarks.measure import peak_memory, table, timed
from tests.harness import steps
from tests.harness.cluster import configmap, merged, pod, secret

MB = 2**20


def _text(length, seed):
    """Lines that compress as badly as a Helm release does."""
    return base64.encodebytes(random.Random(seed).randbytes(length * 3 // 4 * 76 // 77)).decode()


def _manifest(namespace, prefix, megabytes, seed=0):
    return steps.apply(
        *(configmap(f"{prefix}-{n}", namespace, text=_text(MB - 50_000, seed)) for n in range(megabytes))
    )


async def _large_things(rig):
    definition = objects.definition("bulks", "Bulk")
    (version,) = definition["spec"]["versions"]
    version["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-preserve-unknown-fields"] = True
    await rig.cluster.apply(definition)
    await rig.cluster.path("Bulk")
    releases = [secret(f"release-{n}", "releases", release=_text(70_000, n)) for n in range(300)]
    await objects.fill(rig.cluster, "releases", releases)
    await objects.fill(rig.cluster, "bulky", [configmap(f"m-{n}", "bulky", text=_text(900_000, n)) for n in range(40)])
    await rig.cluster.apply(pod("talker", "bulky"))
    rig.sandbox.set_log("bulky", "talker", (b"word " * 3000 + b"\n") * 1000)
    now = int(time.time())
    samples = [(now - 15 * back, float(back)) for back in range(200, 0, -1)]
    await rig.prometheus.backfill([({"__name__": "bulk", "pod": f"pod-{n}"}, samples) for n in range(450)])


class Work:
    """One agent and one approver on one gateway, and how their requests were answered."""

    def __init__(self, rig, gateway, key, agent, person):
        self.rig, self.gateway, self.key, self.agent, self.person = rig, gateway, key, agent, person
        self.answers = Counter()

    async def call(self, tool, /, **arguments):
        """The answer, or None after a refusal."""
        try:
            text = await self.agent.text(tool, **arguments)
        except RuntimeError as error:
            self.answers[re.search(r"errorCode\W+(\w+)", str(error))[1]] += 1
            return None
        self.answers["served"] += 1
        return re.match(r'{"planId":"(\w+)"', text)

    async def namespace(self):
        await self.rig.cluster.create_namespace(name := f"memory-{random.randrange(10**9)}")
        return name

    async def propose(self, *given):
        made = await self.call("create_plan", description="For the benchmark", steps=list(given))
        return made and {"planId": made[1], "steps": [{"stepId": n + 1} for n in range(len(given))]}

    def count(self, response):
        assert response.status_code in (200, 303, 503), response.text[:2000]
        self.answers["BUSY" if response.status_code == 503 else "served"] += 1

    async def view(self, plan, path=""):
        self.count(await self.person.http.get(f"/plans/{plan['planId']}{path}", timeout=120))

    async def run(self, plan):
        """Approve and run, then follow it as its page does. False if the gateway was too busy."""
        if not plan or 'name="digest"' not in (page := await self.person.page(plan)):
            return False
        form = dict(re.findall(r'name="(csrf|digest)"\s+value="([^"]*)"', page)) | {"confirm": "on", "run": "on"}
        del page
        form["step"] = [step["stepId"] for step in plan["steps"]]
        path = f"/plans/{plan['planId']}"
        self.count(await self.person.http.post(f"{path}/approve", data=form, timeout=120))
        progress = None
        while progress is None or progress.is_error or progress.json()["status"] == "APPLYING":
            await asyncio.sleep(0.7)
            progress = await self.person.http.get(f"{path}/progress")
        assert progress.json()["status"] in ("APPLIED", "APPROVED", "PENDING"), progress.text
        return progress.json()["status"] == "APPLIED"

    async def undo(self, plan):
        if made := await self.call("undo_plan", planId=plan["planId"]):
            ask = partial(self.agent.call, "get_plan_approve_status", planId=made[1])
            while (await ask())["status"] == "CREATED":
                await ask(waitSeconds=5)
        return made and {"planId": made[1], "steps": plan["steps"]}


async def _times(count, work):
    return await asyncio.gather(*(work() for _ in range(count)))


async def tiny_values(work):
    """Three 9 MB manifests of tiny values"""
    await _times(3, partial(work.propose, steps.step("apply_k8s", yaml="a: [" + "{}," * (3 * MB) + "]")))


async def runs(work):
    """Eight 8 MB plans, proposed and run at once"""

    async def one():
        await work.run(await work.propose(_manifest(await work.namespace(), "run", 8)))

    await _times(8, one)


async def views(work):
    """Twelve views and four drift checks of an 8 MB plan"""
    if plan := await work.propose(_manifest(await work.namespace(), "viewed", 8)):
        await asyncio.gather(_times(12, partial(work.view, plan)), _times(4, partial(work.view, plan, "/drift")))


async def releases(work):
    """300 Helm Secrets, 28 MB in all, deleted and brought back"""
    plan = await work.propose(
        steps.step("delete_k8s_collection", apiGroup="", resource="secrets", namespace="releases")
    )
    if await work.run(plan):
        await work.run(await work.undo(plan))


async def uploads(work):
    """60 uploads that stall after 9 MB"""
    head = f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {work.key}\r\n"
    start = f"{head}Content-Length: {10 * MB}\r\n\r\n".encode() + b" " * 9 * MB

    async def one():
        reader, writer = await asyncio.open_connection("127.0.0.1", work.gateway.settings.port)
        writer.write(start)
        with suppress(ConnectionError):
            work.answers["TIMEOUT" if b" 408 " in await reader.readline() else "BUSY"] += 1
        writer.transport.abort()

    await _times(60, one)


async def reads(work):
    """Ten each of a 36 MB list, a 15 MB log and a query of 90,000 points"""
    call = partial(work.call, clusterId=steps.CLUSTER)
    await asyncio.gather(
        _times(10, partial(call, "list_k8s", apiGroup="", resource="configmaps", namespace="bulky", fields=["data"])),
        _times(10, partial(call, "get_pod_logs", namespace="bulky", name="talker", tailLines=1000)),
        _times(10, partial(call, "prometheus_query_range", query="bulk", start="now-50m", end="now", step="15s")),
    )


async def largest(work):
    """A 10 MB manifest updates every line, and is undone"""
    namespace = await work.namespace()
    for seed in (1, 2):
        applied = await work.run(plan := await work.propose(_manifest(namespace, "large", 10, seed)))
    if applied:
        await work.run(await work.undo(plan))


async def many_values(work):
    """A plan of 5,000 Deployments, Services and ConfigMaps, and four views"""
    if plan := await work.propose(steps.apply(*objects.mixed(await work.namespace(), 5000))):
        await _times(4, partial(work.view, plan))


async def many_updates(work):
    """A plan updates 5,000 Deployments, Services and ConfigMaps, and is run and undone"""
    namespace, cluster = f"memory-{random.randrange(10**9)}", work.rig.cluster
    old, new = (objects.mixed(namespace, 5000, version=version) for version in (1, 2))
    # Another manager's port would stay beside the new one, so a Service gets a label instead.
    new[1::3] = [merged(each, {"metadata": {"labels": {"release": "2"}}}) for each in old[1::3]]
    await objects.fill(cluster, namespace, old)
    await objects.settled(cluster, namespace)
    if await work.run(plan := await work.propose(steps.apply(*new))):
        await objects.settled(cluster, namespace)
        await work.run(await work.undo(plan))


async def short_lines(work):
    """A plan compares 1,920,000 one-letter lines, every other one changed, and is viewed"""

    def maps(line):
        return [configmap(f"lines-{n}", namespace, text="🙂\n" + line * 60_000) for n in range(8)]

    namespace = await work.namespace()
    await work.rig.cluster.apply(maps("<\n=\n"))
    if plan := await work.propose(steps.apply(*maps(">\n=\n"))):
        await work.view(plan)


async def dense(work):
    """A plan of 1,920,000 values in small objects is run and undone"""
    namespace = await work.namespace()
    bulk = objects.instance("Bulk", "", namespace) | {"spec": {"list": [{"a": 1}] * 20_000}}
    made = [bulk | {"metadata": {"name": f"bulk-{n}", "namespace": namespace}} for n in range(24)]
    if await work.run(plan := await work.propose(steps.apply(*made[:12]), steps.apply(*made[12:]))):
        await work.run(await work.undo(plan))


async def one_dense(work):
    """Six patches at once of an object of 48,000 values"""
    namespace = await work.namespace()
    bulk = objects.instance("Bulk", "one", namespace) | {"spec": {"list": [{"": 0}] * 24_000}}
    await work.rig.cluster.apply(bulk)
    await _times(6, partial(work.propose, steps.patch(bulk, {"spec": {"size": 1}})))


CASES = tiny_values, runs, views, releases, uploads, reads, largest, many_values, short_lines, dense, one_dense


async def mix(work):
    """All of these at once"""

    async def after(seconds, case):
        await asyncio.sleep(seconds)
        await case(work)

    # The uploads come late, or they would keep the manifests out.
    await asyncio.gather(*(after(20 * (case is uploads), case) for case in CASES))


def _command():
    if not (cgroup := os.environ.get("CGROUP")):
        return ()
    return "sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, sys.executable, "-m", "gateway"


def _own_peaks(pid):
    """The kernel's high-water marks of the gateway and of its OPA, in megabytes. They miss no spike."""
    (opa,) = (child.pid for child in psutil.Process(pid).children() if child.name() == "opa")
    return [
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each}/status").read_text())[1]) // 1024 for each in (pid, opa)
    ]


async def _measure(rig, case):
    await rig.once(_large_things)
    settings = {"command": _command(), "prometheus_url": rig.prometheus.url}
    async with rig.another_gateway(f"memory-{case.__name__}", **settings) as gateway:
        agent, bystander, waits = await rig.client(gateway), await rig.client(gateway), []
        work = Work(rig, gateway, agent.key, agent, await gateway.person())
        async with peak_memory(gateway.process.pid) as peak:
            working = asyncio.create_task(timed(partial(case, work)))
            while not working.done():
                waits.append((await timed(partial(bystander.text, "list_namespaces", clusterId=steps.CLUSTER))).ms)
                await asyncio.sleep(0.2)
        assert "opa_restarting" not in gateway.log.read_text(), "OPA was killed, or hung"
        peaks = _own_peaks(gateway.process.pid)
    answers = ", ".join(f"{count} {name}" for name, count in work.answers.most_common())
    row = [case.__doc__, peak[0], *peaks, working.result().ms / 1000, answers, sorted(waits)[len(waits) // 2]]
    columns = ["Work", "Together, MB", "Gateway, MB", "OPA, MB", "s", "Answers", "A small read, ms"]
    table(f"Memory: {case.__name__}", columns, [row])


SUITES = {
    f"memory-{case.__name__.replace('_', '-')}": partial(_measure, case=case) for case in (*CASES, many_updates, mix)
}
