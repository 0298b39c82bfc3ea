"""`plangate serve`: its first start, and starts that can't work."""

import re
import shlex
import shutil
import socket
import sys

import pytest

from gateway.children import free_port
from gateway.policy.shipped import POLICIES
from tests.harness.cluster import eventually
from tests.harness.users import PASSWORD, connected
from tests.install.terminal import PLANGATE, environment, files, on_terminal, printed_key, run, signed_in


async def test_a_terminal_gets_the_first_user_once_and_a_way_back_in(sandbox, home):
    env, port = environment(home, KUBECONFIG=sandbox.kubeconfig), free_port()
    serve = *PLANGATE, "serve", "--port", port, "--state", "my state"
    async with on_terminal(*serve, env=env) as first, signed_in(first) as (person, page):
        assert page.url.path == "/plans"
        key, command = await printed_key(first), await first.shows(r"  plangate (user .*)\n")
        person.http.cookies.clear()
        assert (await person.http.get(await first.shows(r"http://\S+/login\S+"))).status_code == 401
        assert await first.interrupt() == 0

        async with on_terminal(*serve, env=env) as second:
            assert await second.shows("Nobody has a password.*`plangate (.*)`") == command
            code, output = await run(*PLANGATE, *shlex.split(command), "--password-stdin", env=env, stdin=PASSWORD)
            assert code == 0, output

            await person.sign_in()
            async with connected(f"http://127.0.0.1:{port}", "first-agent", key) as agent:
                assert "sandbox" in await agent.text("list_clusters")
        assert not re.search("link=|Bearer", second.text)


async def test_off_a_terminal_no_credential_is_made_or_printed(start_gateway):
    gateway = await start_gateway(process=True)
    await eventually(lambda: "plangate user add NAME --group approvers --state" in gateway.log.read_text())

    assert not re.search("link=|Bearer|pg_", gateway.log.read_text())
    assert await gateway.store.accounts.users.list() == []


@pytest.mark.parametrize(
    ("command", "flag", "words"),
    [
        ("serve", "--port={busy}", "is in use"),
        ("demo", "--port={busy}", "is in use"),
        ("serve", "", "--kubeconfig"),
        ("serve", "--context=sandbx", "sandbox"),
        ("serve", "--policies={home}/policies", "rules/rules.rego"),
        ("serve", "--state={home}/file/state", "--state"),
    ],
    ids=["port in use", "demo's port in use", "no kubeconfig", "unknown context", "broken bundle", "unwritable state"],
)
async def test_a_start_that_cant_work_says_why_and_changes_nothing(sandbox, home, command, flag, words):
    shutil.copytree(POLICIES, home / "policies")
    (home / "policies/rules/rules.rego").write_text("package rules\n\ndeny contains\n")
    (home / "file").touch()
    env = environment(home, PLANGATE_PORT=free_port(), **({"KUBECONFIG": sandbox.kubeconfig} if flag else {}))
    before = files(home)

    with socket.create_server(("127.0.0.1", 0)) as busy:
        flags = [flag.format(busy=busy.getsockname()[1], home=home)] if flag else []
        code, output = await run(*PLANGATE, command, *flags, env=env)

    error, *problems = output[output.find("Error: ") :].splitlines()
    assert (code, words in output, "Traceback" in output) == (1, True, False), output
    # Only a broken bundle has more to say: where each of its problems is.
    assert error.startswith("Error: ") and bool(problems) == ("--policies" in flag), output
    assert files(home) == before


async def test_help_imports_no_server():
    code, output = await run(sys.executable, "-X", "importtime", *PLANGATE[1:], "--help")

    imported = set(re.findall(r"^import time:.*\| +(\w+)", output, re.MULTILINE))
    assert (code, "serve" in output, "typer" in imported) == (0, True, True)
    assert not imported & {"mcp", "uvicorn", "starlette", "aiohttp", "sqlalchemy", "pydantic", "jinja2"}
