"""`plangate demo`, from its first line to Ctrl-C."""

import asyncio
import shlex
import signal
import socket
from contextlib import asynccontextmanager

import pytest

from gateway.children import free_port
from tests.install.terminal import PLANGATE, environment, files, on_terminal, run, signed_in


@asynccontextmanager
async def demo(home, stop=signal.SIGINT, **variables):
    """However the block ends it, the demo must leave nothing."""
    async with on_terminal(*PLANGATE, "demo", "--port", free_port(), env=environment(home, **variables)) as terminal:
        yield terminal
        assert terminal.processes()
        assert await terminal.interrupt(stop) == 0, terminal.text
        assert "Traceback" not in terminal.text, terminal.text
        assert (terminal.processes(), files(home)) == ([], {})


@asynccontextmanager
async def review(terminal):
    async with signed_in(terminal) as (person, page):
        assert "PENDING" in page.text.upper() and "2.3.1" in page.text
        yield person, {"planId": page.url.path.removeprefix("/plans/"), "steps": [{"stepId": 1}]}


async def checkout(terminal, home):
    """Its image's tag and whether it has ready pods, by the kubectl that the demo prints."""
    kubectl = shlex.split(await terminal.shows(r"  (.*kubectl .*) get pods"))
    wanted = "-ojsonpath={.spec.template.spec.containers[0].image} {.status.readyReplicas}"
    _, output = await run(*kubectl, "get", "deployment/checkout", "-nshop", wanted, env=environment(home))
    tag, _, ready = output.rpartition(":")[2].partition(" ")
    return tag, bool(ready)


@pytest.mark.parametrize("run_at_once", [False, True], ids=["approve", "approve and run"])
async def test_approving_the_plan_mends_the_shop(home, run_at_once):
    async with demo(home) as terminal, review(terminal) as (person, plan):
        assert await checkout(terminal, home) == ("2.4.0", False)

        await person.approve(plan, run=run_at_once)

        assert await terminal.shows("The plan is .*\n") == "The plan is APPLIED, and checkout is healthy again.\n"
        assert await checkout(terminal, home) == ("2.3.1", True)
        person.http.cookies.clear()
        await person.sign_in(await terminal.shows(r"with the password (\S+)"))


async def test_rejecting_changes_nothing_and_a_real_installation_is_never_touched(home, tmp_path):
    (broken := tmp_path / "broken.yaml").write_text("{")
    before = files(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        real = f"127.0.0.1:{listener.getsockname()[1]}"
        variables = {
            "KUBECONFIG": broken,
            "PLANGATE_CONFIG": broken,
            "PLANGATE_KUBECONFIG": broken,
            "PLANGATE_CONTEXT": "production",
            "PLANGATE_STATE": tmp_path / "state",
            "PLANGATE_SECRET_KEY_FILE": broken,
            "PLANGATE_POLICIES": tmp_path,
            "PLANGATE_DATABASE_URL": f"postgresql://{real}/plangate",
            "PLANGATE_NOTIFY": f"json://{real}",
            **{f"PLANGATE_{name}": f"http://{real}" for name in ("OPA_URL", "OIDC_ISSUER", "PUBLIC_URL")},
        }
        async with demo(home, signal.SIGHUP, **variables) as terminal, review(terminal) as (person, plan):
            await person.reject(plan, "Not today\x1b[2J")

            assert await terminal.shows("The plan is .*\n") == "The plan is REJECTED. Not today\\x1b[2J\n"
            assert await checkout(terminal, home) == ("2.4.0", False)

        with pytest.raises(BlockingIOError):
            listener.accept()
    assert files(tmp_path) == before


async def test_ctrl_c_during_start_up_leaves_nothing(home):
    async def interrupted_at(name):
        async with demo(home / name) as terminal:
            await terminal.until(lambda: any(each.name() == name for each in terminal.processes()))

    async def interrupted_at_once():
        async with demo(home / "first") as terminal:
            await terminal.shows("Starting")

    await asyncio.gather(interrupted_at_once(), interrupted_at("etcd"), interrupted_at("opa"))
