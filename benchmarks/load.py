"""Many callers at once, and very long lists."""

import asyncio
import itertools
import secrets
import time
from functools import partial

import psutil

from benchmarks import objects
from benchmarks.measure import peak_memory, table, timed
from benchmarks.reads import shared_reads
from gateway.sandbox import add_pods
from tests.harness.postgres import Postgres
from tests.harness.steps import CLUSTER

CALLERS = 16


async def rate(works, seconds=6):
    """Reads a second, while each caller goes round all the works. A list counts once, however many pages it takes."""
    done, start = 0, time.monotonic()

    async def caller(offset):
        nonlocal done
        for work in itertools.islice(itertools.cycle(works), offset, None):
            if time.monotonic() - start > seconds:
                return
            await work()
            done += 1

    await asyncio.gather(*map(caller, range(CALLERS)))
    return done / (time.monotonic() - start)


async def callers(rig):
    reads, rows = list((await shared_reads(rig, rig.ours, rig.peer)).values()), []
    for name, mix in (("All seven reads", reads), ("Only the three small ones", reads[:3])):
        rates = [[], []]
        for side in (0, 1, 1, 0):
            rates[side].append(await rate([ways[side] for ways in mix]))
        ours, peer = (sum(each) / 2 for each in rates)
        rows.append([name, ours, peer, ours / peer])
    table(f"{CALLERS} callers at once", ["Mix", "Ours, reads/s", "Peer, reads/s", "Times as many"], rows)


async def replica(rig):
    rows, key_file = [], rig.folder / "replica.key"
    key_file.write_text(secrets.token_urlsafe(32))
    async with Postgres.start() as postgres:
        shared = {"database_url": await postgres.fresh_database(), "secret_key_file": key_file}
        for name, settings in (("SQLite", {}), ("PostgreSQL", shared)):
            async with rig.another_gateway(name, **settings) as gateway:
                small = list((await shared_reads(rig, await rig.client(gateway), rig.peer)).values())[:3]
                async with peak_memory(gateway.process.pid) as peak:
                    reads = await rate([ways[0] for ways in small])
                rows.append([name, reads, peak[0]])
    table(f"One replica, {CALLERS} callers, small reads", ["Store", "Calls/s", "Gateway and OPA, MB"], rows)


async def paging(rig):
    rows = []
    for count in (1500, 15_000):
        namespace = f"pods-{count}"
        await add_pods(rig.sandbox, namespace, count, like=objects.application("load", namespace)["spec"]["template"])
        async with rig.another_gateway(namespace) as gateway:
            client = await rig.client(gateway)
            listed = {"clusterId": CLUSTER, "apiGroup": "", "resource": "pods", "namespace": namespace}
            await client.text("list_k8s", **listed)
            process = psutil.Process(gateway.process.pid)
            idle = sum(process.cpu_times()[:2])
            async with peak_memory(gateway.process.pid) as peak:
                timings = [await timed(partial(client.pages, "list_k8s", **listed)) for _ in range(9)]
            busy = (sum(process.cpu_times()[:2]) - idle) / len(timings)
        ms, text = sorted(timings)[4]
        assert text.count("Running") == count
        rows.append([f"{count:,} pods", ms, 1000 * ms / count, 1e6 * busy / count, peak[0]])
    table(
        "Paging through all pods", ["List", "ms", "µs a pod", "Of that, the gateway's CPU", "Gateway and OPA, MB"], rows
    )
