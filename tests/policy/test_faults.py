"""No answer, an error, or an answer of the wrong shape is a refusal."""

import signal
from pathlib import Path

import aiohttp
import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from gateway.masking.masks import Masks
from gateway.model.decision import PlanAction
from gateway.model.errors import Code, Failure
from gateway.policy import client
from gateway.policy.engine import Policy
from gateway.settings import Settings
from tests.harness.processes import halt
from tests.policy.support import AGENT, REVIEWER, answering_again, deployment, plan, read, rehearsal, write

PROVENANCE = {"bundles": {"bundle.tar.gz": {"revision": "abc"}}}


async def refusal(question):
    with pytest.raises(Failure) as caught:
        await question
    assert caught.value.code is Code.POLICY_UNAVAILABLE
    return caught.value.message


@pytest.fixture
async def impostor(tmp_path):
    """A policy whose OPA answers what the test says, and the paths that it was asked."""
    reply, asked = {"status": 503}, []

    async def answer(request):
        asked.append(request.path_qs)
        return web.Response(**reply) if "data" not in reply else web.json_response(**reply)

    def answering(**fields):
        reply.clear()
        reply.update(fields)

    application = web.Application()
    application.router.add_post("/{path:.*}", answer)
    async with (
        Server(application) as server,
        Policy.start(Settings(state=tmp_path, opa_url=str(server.make_url("")), opa_token="token")) as policy,
    ):
        yield policy, answering, asked


@pytest.mark.parametrize(
    "reply",
    [
        {"data": {}},
        {"data": {"provenance": PROVENANCE}},
        {"data": {"result": True, "provenance": PROVENANCE}},
        {"data": {"result": {"allow": True}, "provenance": PROVENANCE}},
        {"data": [1]},
        {"data": {"errors": "odd"}, "status": 500},
        {"text": "<html>"},
        {"text": "Bad gateway", "status": 502},
        {"status": 401},
        {"status": 204},
    ],
    ids=str,
)
async def test_nonsense_refuses_every_question(policy, impostor, reply):
    masks = Masks((await read(policy)).masks)
    fooled, answering, _ = impostor
    answering(**reply)
    await refusal(read(fooled))
    await refusal(fooled.tools(AGENT, {}))
    await refusal(fooled.changes(AGENT, "apply_k8s", [], masks, siblings={}))
    await refusal(fooled.plan(AGENT, PlanAction.VIEW, plan()))
    await refusal(fooled.sight(REVIEWER, []))
    await refusal(fooled.ready())


async def test_an_answer_that_is_nearly_right_is_refused(policy, impostor):
    masks = Masks((await read(policy)).masks)
    fooled, answering, _ = impostor
    sound = {"allow": True, "code": "POLICY_DENIED", "reasons": [], "verdicts": [{"level": "LOW", "findings": []}]}

    def ask(result, provenance=PROVENANCE):
        answering(data={"result": result, "provenance": provenance})
        return fooled.changes(AGENT, "apply_k8s", [rehearsal(None, deployment())], masks, siblings={})

    assert (await ask(sound)).allow
    assert "`allow`" in await refusal(ask(sound | {"allow": "true"}))
    assert "one verdict for each change" in await refusal(ask(sound | {"verdicts": []}))
    assert "no revision" in await refusal(ask(sound, {}))


async def test_a_question_is_asked_once_with_strict_errors(impostor):
    fooled, answering, asked = impostor
    answering(data={}, status=500)
    await refusal(read(fooled))
    assert [path for path in asked if "/call/" in path] == [
        "/v1/data/main/call/decision?strict-builtin-errors=true&provenance=true"
    ]


async def test_a_dead_opa_refuses_and_is_restarted(settings):
    async with Policy.start(settings) as policy:
        pid = policy.pid
        halt(pid, signal.SIGKILL)
        await refusal(read(policy))
        assert await answering_again(policy) == policy.revision
        assert (await write(policy)).code is Code.APPROVAL_REQUIRED
    assert not psutil.pid_exists(policy.pid)


async def test_a_hung_opa_refuses_and_is_restarted(settings, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", 2.0)
    async with Policy.start(settings) as policy:
        pid = policy.pid
        halt(pid, signal.SIGSTOP)
        await refusal(read(policy))
        assert await answering_again(policy) == policy.revision
        assert not psutil.pid_exists(pid)


async def test_opas_api_takes_only_decisions_with_the_token(policy):
    process = psutil.Process(policy.pid)
    token, arguments = process.environ()["PLANGATE_OPA_TOKEN"], process.cmdline()
    [socket] = [argument.removeprefix("--addr=unix://") for argument in arguments if argument.startswith("--addr")]
    assert token not in " ".join(arguments)
    assert Path(socket).parent.stat().st_mode & 0o777 == 0o700

    async with aiohttp.ClientSession("http://opa", connector=aiohttp.UnixConnector(socket)) as session:

        async def status(method, path, bearer=token):
            headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
            async with session.request(method, path, headers=headers, json={}) as response:
                return response.status

        assert await status("POST", "/v1/data/main/call/decision") == 200
        assert await status("GET", "/health", None) == 200
        assert await status("POST", "/v1/data/main/call/decision", None) == 401
        assert await status("POST", "/v1/data/main/call/decision", "wrong") == 401
        assert await status("PUT", "/v1/policies/mine") == 401
        assert await status("PUT", "/v1/data/config") == 401
        assert await status("POST", "/v1/data/config") == 401
        assert await status("POST", "/v1/query") == 401
