"""Real MCP clients behind one face: each opens as an `Agent` with a `revision`, and raises what its user would read."""

import asyncio
import json
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from unittest.mock import patch

from mcp import Client, StdioServerParameters, stdio_client
from mcp_types import CallToolResult
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from gateway.model.formats.client_config import snippet
from gateway.server.client import connect
from tests.harness.npm import node_environment, node_modules
from tests.harness.users import Agent

TYPESCRIPT = {1: ("@modelcontextprotocol/sdk", "1.32.3"), 2: ("@modelcontextprotocol/client", "2.6.0")}
BRIDGE = "mcp-remote", "0.18.3"


def _offering(revision):
    """The Python SDK's client has no option for which revision its handshake offers."""
    return patch("mcp.client.session.LATEST_HANDSHAKE_VERSION", revision)


def _agent(client, key, revision):
    agent = Agent(client, "", key)
    agent.revision = revision
    return agent


@asynccontextmanager
async def python_sdk(url, key, revision):
    handshake = revision in HANDSHAKE_PROTOCOL_VERSIONS
    with _offering(revision if handshake else HANDSHAKE_PROTOCOL_VERSIONS[-1]):
        async with connect(f"{url}/mcp", key, mode="legacy" if handshake else "auto") as client:
            yield _agent(client, key, client.protocol_version)


class _Driven(Agent):
    def __init__(self, process, key):
        super().__init__(self, "", key)
        self._process = process

    async def ask(self, method, **parameters):
        self._process.stdin.write(json.dumps([method, parameters]).encode() + b"\n")
        answer = json.loads(await self._process.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["result"]

    async def call_tool(self, name, arguments):
        return CallToolResult.model_validate(await self.ask("call", name=name, arguments=arguments))

    async def tool_names(self):
        return set(await self.ask("tools"))


@asynccontextmanager
async def _typescript_sdk(major, url, key, revision):
    modules = await asyncio.to_thread(node_modules, *TYPESCRIPT[major])
    options = {"modules": str(modules), "major": major, "url": f"{url}/mcp", "key": key, "revision": revision}
    options["handshake"] = revision in HANDSHAKE_PROTOCOL_VERSIONS
    env, pipe = node_environment() | {"DRIVE": json.dumps(options)}, asyncio.subprocess.PIPE
    script = Path(__file__).with_name("drive.mjs")
    process = await asyncio.create_subprocess_exec("node", script, stdin=pipe, stdout=pipe, env=env)
    try:
        agent = _Driven(process, key)
        agent.revision = await agent.ask("connect")
        yield agent
    finally:
        process.stdin.close()
        await process.wait()


def typescript_sdk_1(url, key, revision):
    return _typescript_sdk(1, url, key, revision)


def typescript_sdk_2(url, key, revision):
    return _typescript_sdk(2, url, key, revision)


@asynccontextmanager
async def mcp_remote(url, key, revision):
    """The command of `plangate client-config mcp-remote`, run where `npx` finds the pinned version.

    The bridge passes on its host's handshake, and speaks a revision without one only if it is told to.
    """
    server = json.loads(snippet("mcp-remote", url, key))["mcpServers"]["plangate"]
    handshake = revision in HANDSHAKE_PROTOCOL_VERSIONS
    modules, path = await asyncio.to_thread(node_modules, *BRIDGE), node_environment()["PATH"]
    with TemporaryDirectory() as home, _offering(revision if handshake else HANDSHAKE_PROTOCOL_VERSIONS[-1]):
        bridge = StdioServerParameters(
            command=shutil.which(server["command"], path=path),
            args=server["args"] + ([] if handshake else ["--protocol", "auto"]),
            env=server["env"] | {"PATH": path, "HOME": home, "npm_config_offline": "true", "BROWSER": os.devnull},
            cwd=modules.parent,
        )
        with TemporaryFile("w+") as log:
            try:
                async with Client(stdio_client(bridge, log), mode="legacy") as client:
                    log.seek(0)
                    bridged = not handshake and revision in log.read()
                    yield _agent(client, key, revision if bridged else client.protocol_version)
            except Exception as error:
                log.seek(0)
                raise ExceptionGroup(f"The bridge logged: {log.read()}", [error]) from None
