import asyncio
import os
import signal
import socket
import sys

import psutil
import pytest

from gateway.children import free_port, spawn, stop
from gateway.model.errors import SetupError
from tests.harness.cluster import eventually

# The thread that spawns the child ends first, which must not end the child.
PARENT = """
import asyncio, pathlib, sys, threading, time
from gateway.children import spawn
loop = asyncio.new_event_loop()
child = spawn("sh", "-c", "sleep 600 & wait")
thread = threading.Thread(target=loop.run_until_complete, args=[child])
thread.start()
thread.join()
print("started", flush=True)
time.sleep(600)
"""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def family_of(pid):
    await eventually(lambda: "sleep" in [child.name() for child in psutil.Process(pid).children(recursive=True)])
    return psutil.Process(pid).children(recursive=True)


async def test_a_child_and_its_children_die_when_we_are_killed():
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", PARENT, stdout=asyncio.subprocess.PIPE)
    await parent.stdout.readline()
    family = await family_of(parent.pid)
    assert [is_alive(member) for member in family] == [True] * 3

    parent.kill()
    await parent.wait()

    await eventually(lambda: not any(map(is_alive, family)))


async def test_stop_ends_a_child_that_ignores_sigterm_and_its_children():
    child = await spawn("sh", "-c", "trap '' TERM; sleep 600 & wait")
    family = await family_of(child.pid)
    assert os.getpgid(child.pid) == child.pid

    await stop(child, grace=0.05)

    assert child.returncode == -signal.SIGKILL
    await eventually(lambda: not any(map(is_alive, family)))


async def test_both_streams_reach_the_log_and_an_ended_child_can_be_stopped(tmp_path):
    child = await spawn("/bin/sh", "-c", "echo $WORD; echo error >&2", log=tmp_path / "log", env={"WORD": "output"})
    await child.wait()
    await stop(child)

    assert (child.returncode, (tmp_path / "log").read_text()) == (0, "output\nerror\n")


async def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(SetupError, match="absent"):
        await spawn(tmp_path / "absent")


def test_free_ports_do_not_repeat_and_can_be_bound():
    ports = [free_port() for _ in range(300)]

    assert len(set(ports)) == 300
    socket.create_server(("127.0.0.1", ports[0])).close()
