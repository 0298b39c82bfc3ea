"""Runs a container's command as a plain process, where there is no container engine.

Each container gets a folder as its root, with what the Dockerfile's last stage puts under /etc/plangate. Paths in
its command and environment move into that folder, and every address moves to a free port of loopback.
"""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path

import httpx2

from gateway.children import free_port, spawn, stop
from gateway.programs import program
from tests.harness.cluster import eventually
from tests.harness.users import PASSWORD, Person, connected
from tests.ops.observe import get

ROOT = Path(__file__).parents[2]

_PATH = re.compile(r"(?<![\w/])/(etc/plangate|var/lib/plangate|(var/)?run/secrets)")
_ADDRESS = re.compile(r"(0\.0\.0\.0|127\.0\.0\.1|opa|postgres)?:(8765|8181|8282|5432)\b")


async def run(*argv, env=None, stdin="", check=True):
    """A command's output; with `check=False`, its errors, and it must fail."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*map(str, argv), env=env, stdin=pipe, stdout=pipe, stderr=pipe)
    output, errors = await process.communicate(stdin.encode())
    assert (process.returncode == 0) is check, (output + errors).decode()
    return (output if check else errors).decode()


def instructions(name, *, last_stage=True):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.*)", text.rpartition("\nFROM ")[2] if last_stage else text, re.MULTILINE)


class Machine:
    def __init__(self, folder, stack, postgres):
        self.folder, self.stack = folder, stack
        self.ports = {8765: free_port(), 8181: free_port(), 8282: free_port(), 5432: postgres.port}
        self.url = f"http://127.0.0.1:{self.ports[8765]}"
        self._image = None

    async def container(self, name, environment=None, mounts=None):
        """`mounts` maps a path in the container to a file or folder."""
        self._image = self._image or await self._build()
        container = Container(self, name, environment or {})
        shutil.copytree(self._image, container.root)
        for target, source in (mounts or {}).items():
            path = container.root / target.lstrip("/")
            shutil.rmtree(path, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(source)
        return container

    async def opa_is_closed(self, token):
        async with httpx2.AsyncClient(base_url=f"http://127.0.0.1:{self.ports[8181]}", trust_env=False) as http:
            decision, bearer = "/v1/data/main/status/decision", {"Authorization": f"Bearer {token}"}
            answers = [
                await http.post(decision, json={"input": {}}, headers=bearer),
                await http.post(decision, json={"input": {}}),
                await http.put("/v1/policies/open", content="package open", headers=bearer),
            ]
        return [answer.status_code for answer in answers] == [200, 401, 401]

    async def _build(self):
        image = Container(self, "image", {})
        for folder in ("etc/plangate", "tmp"):
            (image.root / folder).mkdir(parents=True)
        for source, target in (line.split() for line in instructions("COPY") if not line.startswith("--from")):
            shutil.copy(ROOT / source, image.moved(target))
        for line in instructions("RUN"):
            if line.startswith("plangate"):
                await image.run("sh", "-c", line)
        return image.root


class Container:
    def __init__(self, machine, name, environment):
        self._machine, self.root, self.log = machine, machine.folder / name, machine.folder / f"{name}.log"
        built_in = dict(pair.split("=") for line in instructions("ENV") for pair in line.split())
        programs = [Path(sys.executable).parent, program("opa").parent, program("postgres").parent, os.defpath]
        self._environment = {key: self.moved(value) for key, value in (built_in | environment).items()} | {
            "PATH": os.pathsep.join(map(str, programs)),
            "HOME": str(self.root),
            "TMPDIR": str(self.root / "tmp"),
            "PLANGATE_PORT": str(machine.ports[8765]),
            "PLANGATE_SERVICE_ACCOUNT_DIR": self.moved("/var/run/secrets/kubernetes.io/serviceaccount"),
        }
        self.process = None

    def moved(self, text):
        text = _ADDRESS.sub(lambda found: f"127.0.0.1:{self._machine.ports[int(found[2])]}", text)
        return _PATH.sub(lambda found: f"{self.root}{found[0]}", text).replace("0.0.0.0", "127.0.0.1")

    async def start(self, entrypoint, arguments):
        default = re.findall(r"\w+", instructions("ENTRYPOINT")[0])
        argv = map(self.moved, [*(entrypoint or default), *arguments])
        self.process = await spawn(*argv, log=self.log, env=self._environment)
        self._machine.stack.push_async_callback(stop, self.process)

    async def run(self, *argv, stdin=""):
        """As `exec` in the container."""
        return await run(*map(self.moved, argv), env=self._environment, stdin=stdin)

    async def until_it_passes(self, *, command=None, port=None, path=None):
        async def passes():
            if self.process and self.process.returncode is not None:
                raise RuntimeError(self.log.read_text())
            if command:
                return await self.run(*command) is not None
            try:
                # As a kubelet, which asks under the pod's address.
                url = f"http://127.0.0.1:{self._machine.ports[port]}{path}"
                return (await get(url, headers={"Host": f"10.1.2.3:{port}"})).is_success
            except httpx2.TransportError:
                return False

        await eventually(passes)

    async def approver(self):
        await self.run("plangate", "user", "add", "sre", "--group", "approvers", "--password-stdin", stdin=PASSWORD)
        person = Person(self._machine.url, "sre")
        self._machine.stack.push_async_callback(person.http.aclose)
        await person.sign_in()
        return person

    async def agent(self, name, *flags):
        key = (await self.run("plangate", "key", "create", name, "--owner", "sre", *flags)).strip()
        return await self._machine.stack.enter_async_context(connected(self._machine.url, name, key))
