"""With no answer from the policy, or a wrong one, every call is refused."""

import asyncio
import os
import signal

import pytest
from aiohttp import web

from gateway.children import free_port
from gateway.flow.plans.tools import PLAN_TOOLS
from gateway.tools.registry import cluster_tools
from tests.harness.cluster import eventually
from tests.harness.processes import halt
from tests.harness.servers import http_server
from tests.harness.steps import scale
from tests.harness.users import ToolError

EVERY_TOOL = [*cluster_tools(), *PLAN_TOOLS]


async def codes(agent):
    return {error.code for error in await asyncio.gather(*(agent.refused(tool) for tool in EVERY_TOOL))}


async def serves_again(agent):
    async def answers():
        try:
            return await agent.call("list_clusters")
        except ToolError:
            return False

    await eventually(answers)


async def test_a_hung_opa_refuses_every_call_and_spends_no_token(shop, start_gateway):
    gateway = await start_gateway()
    agent, approver = await gateway.agent(), await gateway.person()
    plan = await agent.propose(scale(shop.namespace, "cart", 3))
    await approver.approve(plan)
    token = await agent.token(plan)

    halt(gateway.services.policy.pid, signal.SIGSTOP)
    found, applying = await asyncio.gather(
        codes(agent), agent.refused("apply_plan", planId=plan["planId"], approvalToken=token)
    )

    assert found == {applying.code} == {"POLICY_UNAVAILABLE"}
    assert await shop.replicas("cart") == (2,)
    await serves_again(agent)
    assert (await agent.apply(plan))["status"] == "APPLIED"


async def test_a_killed_opa_is_started_again(start_gateway):
    gateway = await start_gateway()
    agent, policy = await gateway.agent(), gateway.services.policy
    first = policy.pid

    os.kill(first, signal.SIGKILL)

    await eventually(lambda: policy.pid not in (None, first))
    await serves_again(agent)


async def test_a_stopped_opa_refuses_every_call_on_the_record(start_gateway):
    gateway = await start_gateway(opa_url=f"http://127.0.0.1:{free_port()}", opa_token="token")
    agent = await gateway.agent()

    assert await codes(agent) == {"POLICY_UNAVAILABLE"}
    assert sorted(entry.tool for entry in await gateway.audit(event="tool_call")) == sorted(EVERY_TOOL)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, "{}"),
        (200, '{"result": true}'),
        (200, '{"result": {"allow": true}}'),
        (200, '{"result": {"allow": "true", "code": "POLICY_DENIED", "reasons": []}}'),
        (200, "<html>"),
        (500, '{"code": "internal_error"}'),
    ],
)
async def test_nonsense_from_opa_refuses_every_call(start_gateway, status, body):
    async def nonsense(_):
        return web.Response(status=status, text=body, content_type="application/json")

    async with http_server(nonsense) as port:
        gateway = await start_gateway(opa_url=f"http://127.0.0.1:{port}", opa_token="token")
        assert await codes(await gateway.agent()) == {"POLICY_UNAVAILABLE"}
