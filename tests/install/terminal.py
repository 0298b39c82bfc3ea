"""Runs `plangate` as a person does: on a terminal, and in a home of its own."""

import asyncio
import os
import pty
import re
import signal
import sys
from contextlib import asynccontextmanager, suppress

import psutil
from platformdirs import user_cache_path

from tests.harness.cluster import eventually
from tests.harness.users import Person

PLANGATE = sys.executable, "-m", "gateway"


def environment(home, **variables):
    """Only the cache of programs is shared. All else that the command writes lands under `home`."""
    home.mkdir(exist_ok=True)
    kept = {name: value for name, value in os.environ.items() if not re.match("PLANGATE_|XDG_|KUBE|BROWSER", name)}
    own = {"HOME": home, "TMPDIR": home, "XDG_CACHE_HOME": user_cache_path(), "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    return kept | {name: str(value) for name, value in (own | variables).items()}


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def run(*argv, env=None, stdin="", cwd=None):
    """The exit code and all output, off a terminal."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *map(str, argv), stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, env=env, cwd=cwd
    )
    try:
        output, _ = await process.communicate(stdin.encode())
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return process.returncode, output.decode()


class Terminal:
    def __init__(self, process, screen, home):
        self.process, self._screen, self._home, self._seen = process, screen, home, b""

    @property
    def text(self):
        with suppress(OSError):
            while more := os.read(self._screen, 65536):
                self._seen += more
        return self._seen.decode(errors="replace").replace("\r\n", "\n")

    async def until(self, check):
        def checked():
            if self.process.returncode is not None:
                raise RuntimeError(f"It exited: {self.text}")
            result = check()
            assert result, self.text
            return result

        return await eventually(checked, timeout=200)

    async def shows(self, pattern):
        """Waits for the pattern, and returns its last group."""
        found = await self.until(lambda: re.search(pattern, self.text))
        return found[found.lastindex or 0]

    def processes(self):
        """All that it started, orphans too: they are known by the home that they inherit or name."""
        return [
            each
            for each in psutil.process_iter(["environ", "cmdline"])
            if (each.info["environ"] or {}).get("HOME") == self._home
            or any(self._home in word for word in each.info["cmdline"] or ())
        ]

    async def interrupt(self, number=signal.SIGINT):
        os.killpg(self.process.pid, number)
        await eventually(lambda: self.text is not None and self.process.returncode is not None)
        return self.process.returncode


@asynccontextmanager
async def on_terminal(*argv, env):
    screen, device = pty.openpty()
    os.set_blocking(screen, False)
    process = await asyncio.create_subprocess_exec(
        *map(str, argv), stdin=device, stdout=device, stderr=device, env=env, cwd=env["HOME"], start_new_session=True
    )
    os.close(device)
    terminal = Terminal(process, screen, env["HOME"])
    try:
        yield terminal
    finally:
        if process.returncode is None:
            await terminal.interrupt()
        os.close(screen)


@asynccontextmanager
async def signed_in(terminal):
    """The person who follows the printed link, and the page that they land on."""
    link = await terminal.shows(r"(http://\S+/login\?\S+)\n")
    person = Person(link.partition("/login")[0], "admin")
    async with person.http:
        page = await person.http.get(link, follow_redirects=True)
        assert page.status_code == 200, page.text
        yield person, page


async def printed_key(terminal):
    return await terminal.shows(r"Bearer ([\w-]+)'")
