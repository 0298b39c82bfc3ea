"""The command line, from the start of each process to its end."""

import asyncio
import itertools
import json
import sys
import time
from functools import partial
from statistics import median

import aiohttp
import yaml

from benchmarks import objects
from benchmarks.measure import interleaved, table
from gateway.children import free_port, spawn, stop

PLANGATE = (sys.executable, "-m", "gateway")


async def run(*arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*PLANGATE, *map(str, arguments), stdout=pipe, stderr=pipe)
    output, errors = await process.communicate()
    assert process.returncode == 0, (arguments, output[-500:], errors[-500:])
    return output


async def startup(rig):
    config = yaml.safe_load(rig.sandbox.kubeconfig.read_text())
    config["clusters"].append({"name": "dead", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}})
    config["contexts"].append({"name": "dead", "context": {"cluster": "dead"}})
    (kubeconfig := rig.folder / "with-a-dead-cluster").write_text(json.dumps(config))

    async def until_ready(state):
        port, start = free_port(), time.perf_counter()
        flags = f"--kubeconfig={kubeconfig}", f"--state={rig.folder / state}", f"--port={port}"
        process = await spawn(*PLANGATE, "serve", *flags, log=rig.folder / "startup.log")
        try:
            while process.returncode is None:
                try:
                    async with rig.session.get(f"http://127.0.0.1:{port}/readyz") as response:
                        if response.ok:
                            return (time.perf_counter() - start) * 1000
                except aiohttp.ClientError:
                    await asyncio.sleep(0.02)
            raise RuntimeError((rig.folder / "startup.log").read_text())
        finally:
            await stop(process)

    rows = [
        ["`plangate --help`", (await interleaved(partial(run, "--help")))[0].ms],
        ["`serve` until ready, the first time", median([await until_ready(f"new-{n}") for n in range(3)])],
        ["`serve` until ready, later", median([await until_ready("new-0") for _ in range(5)])],
    ]
    table("Start-up, with a dead cluster in the kubeconfig", ["Command", "ms"], rows)


async def every_command(rig):
    async with rig.another_gateway("commands") as gateway:
        client, owner = await rig.client(gateway), (await gateway.person()).name
        for _ in range(1000):
            await client.text("list_clusters")
        entry = (await gateway.audit(event="tool_call"))[-1].id
        state, numbers = f"--state={gateway.settings.state}", itertools.count()
        bundle = f"--policies={rig.folder / 'own-policy'}"
        await run("policy", "init", rig.folder / "own-policy")
        for count in (30, 300):
            (rig.folder / f"{count}.yaml").write_text(yaml.safe_dump_all(objects.mixed("shop", count)))
        commands = {
            "`key create`": lambda: run("key", "create", f"key-{next(numbers)}", "--owner", owner, state),
            "`user list`": partial(run, "user", "list", state),
            "`client-config`": partial(run, "client-config", "cursor"),
            "`doctor`": partial(run, "doctor", state, f"--kubeconfig={rig.sandbox.kubeconfig}"),
            "`audit --json`, 1,000 entries": partial(run, "audit", "--json", state),
            "`audit verify`": partial(run, "audit", "verify", state),
            "`backup`": lambda: run("backup", rig.folder / f"backup-{next(numbers)}", state),
            "`policy test`": partial(run, "policy", "test", bundle),
            "`policy check`, 30 objects": partial(run, "policy", "check", rig.folder / "30.yaml", bundle),
            "`policy check`, 300 objects": partial(run, "policy", "check", rig.folder / "300.yaml", bundle),
            "`policy explain`": partial(run, "policy", "explain", entry, bundle, state),
            "`policy replay`, 1,000 calls": partial(run, "policy", "replay", bundle, state),
            "`policy build`": partial(run, "policy", "build", bundle, "--output", rig.folder / "bundle.tar.gz"),
        }
        rows = [[name, (await interleaved(work, seconds=0, at_least=3))[0].ms] for name, work in commands.items()]
    table("Commands", ["Command", "ms"], rows)
