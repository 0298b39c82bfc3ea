"""Reads as agents make them: one at a time, after a pause, of objects that the gateway remembers nothing of.

They are compared with the peer or, if BASELINE is the `plangate` command of another version, with that.
"""

import asyncio
import os
import subprocess
from functools import partial

from benchmarks import objects
from benchmarks.client import Client
from benchmarks.measure import interleaved, table
from gateway.children import free_port, spawn, stop
from gateway.sandbox import add_pods
from tests.harness.cluster import pod, secret
from tests.harness.steps import CLUSTER
from tests.harness.users import PASSWORD

NAMESPACE = "first"
PAUSE_SECONDS = 0.02
LOG = "".join(
    f"2026-01-01T10:{n // 60 % 60:02}:{n % 60:02}Z INFO GET /items/{n} 200 {n * 7 % 40}ms\n" for n in range(1000)
)


async def _inputs(rig):
    """The gateway keeps what it has learnt of a pod only if a controller named it, so each read of these is a first."""
    spec = objects.application("app", NAMESPACE)["spec"]["template"]["spec"]
    with_secret = [each | {"envFrom": [{"secretRef": {"name": "db"}}]} for each in spec["containers"]]
    pods = {"plain": spec, "with-secret": {"containers": with_secret}}
    made = [secret("db", NAMESPACE, username="shop-backend", password="c0rrect-horse-battery")]
    made += [pod(name, NAMESPACE, **spec) for name, spec in pods.items()]
    await objects.fill(rig.cluster, NAMESPACE, made)
    await objects.fill(rig.cluster, f"{NAMESPACE}-events", [objects.event(n, f"{NAMESPACE}-events") for n in range(20)])
    for name in pods:
        await rig.cluster.rolled_out("Pod", name, NAMESPACE)
        rig.sandbox.set_log(NAMESPACE, name, LOG.encode())
    await add_pods(rig.sandbox, f"{NAMESPACE}-list", 100, like={"metadata": {"labels": {}}, "spec": spec})


async def _baseline(rig, command):
    state, url = f"--state={rig.folder / 'baseline'}", f"http://127.0.0.1:{(port := free_port())}"
    run = partial(asyncio.to_thread, subprocess.run, check=True, capture_output=True, text=True)
    await run([command, "user", "add", "bench", state, "--password-stdin"], input=PASSWORD)
    key = (await run([command, "key", "create", "bench", "--owner=bench", state])).stdout.strip()
    flags = state, f"--port={port}", f"--kubeconfig={rig.sandbox.kubeconfig}", "--rate-limit=0"
    rig.stack.push_async_callback(stop, await spawn(command, "serve", *flags, log=rig.folder / "baseline.log"))
    await rig.answers(f"{url}/readyz")
    return Client(rig.session, url, key)


async def first_reads(rig):
    await rig.once(_inputs)
    baseline = os.environ.get("BASELINE") and await _baseline(rig, os.environ["BASELINE"])
    rows = []

    async def measure(name, tool, arguments, peer_tool, /, **peer_arguments):
        ours, theirs = (
            partial(each.text, tool, clusterId=CLUSTER, **arguments) for each in (rig.ours, baseline or rig.ours)
        )
        theirs = theirs if baseline else partial(rig.peer.text, peer_tool, **peer_arguments)
        own, other = await interleaved(ours, theirs, seconds=8, turn=0, pause=PAUSE_SECONDS)
        rows.append([name, own.ms, other.ms, own.ms / other.ms])

    for name, title in (("plain", "1,000 log lines"), ("with-secret", "The same, of a pod that uses a Secret")):
        named = {"namespace": NAMESPACE, "name": name}
        await measure(title, "get_pod_logs", named | {"tailLines": 1000}, "pods_log", **named, tail=1000)
    pods, events = ({"namespace": f"{NAMESPACE}-{name}"} for name in ("list", "events"))
    await measure("100 pods", "list_k8s", pods | {"apiGroup": "", "resource": "pods"}, "pods_list_in_namespace", **pods)
    await measure("20 events, each of another pod", "list_events", events, "events_list", **events)
    table("First reads", ["Read", "Ours, ms", f"{'Baseline' if baseline else 'Peer'}, ms", "Times as long"], rows)
