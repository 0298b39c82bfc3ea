"""A real PostgreSQL on loopback.

async with Postgres.start() as postgres:
    url = await postgres.fresh_database()
"""

import asyncio
import os
import pwd
import secrets
import shutil
import signal
import sys
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from gateway.children import free_port, spawn, stop
from gateway.programs import program

_DROP_ROOT = (
    "import os, sys; os.chdir('/'); os.setgroups([]); os.setgid(int(sys.argv[2])); os.setuid(int(sys.argv[1])); "
    "os.execv(sys.argv[3], sys.argv[3:])"
)


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self._folder, self._data, self._log = folder, folder / "data", folder / "log"
        self._prefix = program("postgres").parents[1]
        self._unprivileged = []
        self._process = None

    @classmethod
    @asynccontextmanager
    async def start(cls):
        # Not under pytest's folder, which no other user may enter.
        with tempfile.TemporaryDirectory(prefix="pg-") as folder:
            postgres = cls(Path(folder))
            try:
                await postgres._initialise()
                await postgres.resume()
                yield postgres
            finally:
                await postgres.stop()

    def url(self, database="postgres"):
        return f"postgresql://plangate:{self.password}@127.0.0.1:{self.port}/{database}"

    async def fresh_database(self):
        name = f"test_{secrets.token_hex(6)}"
        await self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    async def execute(self, statement):
        async with await psycopg.AsyncConnection.connect(self.url(), autocommit=True) as connection:
            await connection.execute(statement)

    async def stop(self):
        """Cuts every connection, and keeps the data and the port for `resume`."""
        if self._process:
            with suppress(ProcessLookupError):
                self._process.send_signal(signal.SIGINT)
            await stop(self._process, grace=30)
            self._process = None

    async def resume(self):
        options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=32MB"]
        self._process = await self._spawn(
            "postgres", "-D", self._data, "-p", self.port, *(f"-c{option}" for option in options)
        )
        async with asyncio.timeout(120):
            while True:
                assert self._process.returncode is None, self._log.read_text()
                with suppress(psycopg.OperationalError):
                    return await self.execute("SELECT 1")
                await asyncio.sleep(0.05)

    @contextmanager
    def frozen(self):
        """It keeps its connections open, and answers nothing."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        processes = [server, *server.children()]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    async def _initialise(self):
        password = self._folder / "password"
        password.write_text(self.password)
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and another user can't reach the programs in root's cache.
            nobody = pwd.getpwnam("nobody")
            self._unprivileged = [sys.executable, "-c", _DROP_ROOT, nobody.pw_uid, nobody.pw_gid]
            self._prefix = await asyncio.to_thread(_copy, self._prefix, self._folder / "programs")
            for path in (self._folder, password):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["--username=plangate", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        initdb = await self._spawn("initdb", self._data, f"--pwfile={password}", *options)
        assert await initdb.wait() == 0, self._log.read_text()

    async def _spawn(self, name, *arguments):
        argv = [*self._unprivileged, self._prefix / "bin" / name, *arguments]
        return await spawn(*map(str, argv), log=self._log, env={"PATH": os.defpath, "TZ": "GMT"})


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _copy(source, target):
    def link_or_copy(file, copy):
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    unused = shutil.ignore_patterns("include", "man", "doc", "terminfo", "bitcode", "*LLVM*", "*.a")
    shutil.copytree(source, target, symlinks=True, ignore=unused, copy_function=link_or_copy)
    # The programs hold their folder's path, in a field of fixed length.
    old = os.fsencode(source)
    new = os.fsencode(target).rjust(len(old), b"/")
    assert len(new) == len(old), f"{target} is too long: set TMPDIR to a shorter path"
    for name in ("initdb", "postgres"):
        copy = target / "bin" / name
        copy.unlink()
        copy.write_bytes((source / "bin" / name).read_bytes().replace(old, new))
        copy.chmod(0o755)
    return target
