"""OPA as a child of ours, on a socket that only we can reach."""

import asyncio
import os
import secrets
import shutil
import tempfile
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self

import structlog

from gateway import children
from gateway.model.errors import Failure, SetupError
from gateway.policy.bundle import Bundle
from gateway.policy.client import Client
from gateway.policy.command import opa_path
from gateway.policy.shipped import OPA
from gateway.policy.source import Broken

FLAGS = (
    "--server",
    "--authentication=token",
    "--authorization=basic",
    "--log-level=error",
    "--skip-version-check",
    "--optimize-store-for-read-speed",
    "--watch",
)
# A small heap is collected so often that it slows every decision. This lets it grow, up to a ceiling.
MEMORY = {"GOGC": "400", "GOMEMLIMIT": "100MiB"}
PROBE_SECONDS = 0.5
_START_SECONDS = 30
_SWAP_SECONDS = 5

log = structlog.get_logger()


class Child:
    def __init__(self, folder: Path, bundle: Bundle) -> None:
        self.bundle = bundle
        self._token = secrets.token_urlsafe()
        self._socket, self._log = folder / "opa.sock", folder / "opa.log"
        # OPA reloads on any event in the archive's folder, so nothing else lives there.
        self._archive = folder / "bundle" / "bundle.tar.gz"
        self._process: Process | None = None
        self._changing = asyncio.Lock()
        self.client = Client("http://opa", self._token, self._socket)

    @classmethod
    @asynccontextmanager
    async def start(cls, bundle: Bundle) -> AsyncIterator[Self]:
        """Check the bundle and run it."""
        await asyncio.to_thread(opa_path)
        folder = Path(tempfile.mkdtemp(prefix="plangate-"))
        child = cls(folder, bundle)
        try:
            async with child.client:
                await child._spawn()  # It compiles while the check runs; nobody is asking it yet.
                await bundle.check()
                await child._await_bundle(_START_SECONDS)
                yield child
        finally:
            await child._stop()
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def swap(self, bundle: Bundle) -> None:
        """Put a checked bundle live. If OPA won't take it, the last one stays."""
        async with self._changing:
            previous, self.bundle = self.bundle, bundle
            try:
                bundle.write(self._archive)
                await self._await_bundle(_SWAP_SECONDS)
            except (SetupError, OSError):
                try:
                    await self._restart()
                except (SetupError, OSError) as error:
                    self.bundle = previous
                    with suppress(SetupError, OSError):
                        await self._restart()
                    raise Broken(str(error)) from None

    async def supervise(self) -> None:
        """Replace the process whenever it is dead or hung."""
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            async with self._changing:
                try:
                    await self.client.ask("status", {})
                except Failure as failure:
                    log.warning("opa_restarting", cause=failure.message)
                    try:
                        await self._restart()
                    except (SetupError, OSError) as error:
                        log.error("opa_not_restarted", cause=str(error))

    async def _restart(self) -> None:
        await self._stop()
        await self._spawn()
        await self._await_bundle(_START_SECONDS)

    async def _spawn(self) -> None:
        for folder in (self._socket.parent, self._archive.parent):  # A cleaner of old files may have taken them.
            folder.mkdir(mode=0o700, exist_ok=True)
        if self._socket.parent.stat().st_uid != os.getuid():
            raise SetupError(f"{self._socket.parent} now belongs to another user. Restart the gateway.")
        self._log.unlink(missing_ok=True)
        self.bundle.write(self._archive)
        self._process = await children.spawn(
            opa_path(),
            "run",
            *FLAGS,
            f"--config-file={OPA / 'config.yaml'}",
            f"--addr=unix://{self._socket}",
            "--bundle",
            self._archive,
            log=self._log,
            env={"PLANGATE_OPA_TOKEN": self._token, **MEMORY},
        )

    async def _stop(self) -> None:
        if self._process:
            await children.stop(self._process, grace=0)

    async def _await_bundle(self, seconds: float) -> None:
        """Wait until a decision's provenance names our bundle."""
        assert self._process
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._process.returncode is None:
                    with suppress(Failure):
                        if (await self.client.ask("status", {}))[1] == self.bundle.revision:
                            return
                    await asyncio.sleep(0.01)
        said = self._log.read_text(errors="replace").strip()[-1000:] or "nothing"
        raise SetupError(f"{opa_path()} did not load the policy. Plangate needs OPA 1.17 or later. It said: {said}")
