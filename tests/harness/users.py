"""The gateway's users: an agent on the SDK's MCP client, and a person who posts the pages' forms."""

import asyncio
import html
import json
import re
from contextlib import asynccontextmanager

import httpx2

from gateway.server.client import connect
from tests.harness.steps import CLUSTER

PASSWORD = "correct horse battery staple"
_WITHOUT_CLUSTER = re.compile(r"list_clusters|.*plan.*")


class ToolError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message


class Agent:
    def __init__(self, client, name, key):
        self.client, self.name, self.key = client, name, key

    async def text(self, tool, /, **arguments):
        """The answer as it came. `clusterId` is the sandbox unless it is given. Raises ToolError."""
        if not _WITHOUT_CLUSTER.fullmatch(tool):
            arguments.setdefault("clusterId", CLUSTER)
        result = await self.client.call_tool(tool, arguments)
        (block,) = result.content
        if result.is_error:
            error = json.loads(block.text)
            assert result.meta["errorCode"] == error["errorCode"]
            raise ToolError(error["errorCode"], error["message"])
        return block.text

    async def call(self, tool, /, **arguments):
        return json.loads(await self.text(tool, **arguments))

    async def refused(self, tool, /, **arguments):
        try:
            answer = await self.text(tool, **arguments)
        except ToolError as error:
            return error
        raise AssertionError(f"{tool} was not refused: {answer[:500]}")

    async def tool_names(self):
        return {tool.name for tool in (await self.client.list_tools()).tools}

    async def propose(self, *steps, description="A test's plan", **terms):
        return await self.call("create_plan", description=description, steps=list(steps), **terms)

    async def refused_steps(self, *steps, **terms):
        return await self.refused("create_plan", description="A test's plan", steps=list(steps), **terms)

    async def status(self, plan, wait=0):
        return await self.call("get_plan_approve_status", planId=plan["planId"], waitSeconds=wait)

    async def token(self, plan):
        return (await self.status(plan))["approvalToken"]

    async def ended(self, plan):
        """Wait for the end of a plan that runs, or that is scheduled and approved."""
        while True:
            plan = await self.status(plan, wait=50)
            if plan["status"] != "APPLYING" and not (plan["status"] == "APPROVED" and "notBefore" in plan):
                return plan

    async def apply(self, plan):
        """Apply an approved plan, and wait for its end."""
        result = await self.call("apply_plan", planId=plan["planId"], approvalToken=await self.token(plan))
        return await self.ended(plan) if result["status"] == "APPLYING" else result

    async def carry_out(self, approver, *steps):
        """Propose, have approved and apply. The plan must end APPLIED."""
        plan = await self.propose(*steps)
        await approver.approve(plan)
        result = await self.apply(plan)
        assert result["status"] == "APPLIED", result
        return result


@asynccontextmanager
async def connected(url, name, key, **options):
    """The client lives in a task of its own, since a fixture is set up in one task and torn down in another."""
    ready, done = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold():
        async with connect(f"{url}/mcp", key, cache=None, **options) as client:
            ready.set_result(client)
            await done.wait()

    task = asyncio.create_task(hold())
    await asyncio.wait([ready, task], return_when=asyncio.FIRST_COMPLETED)
    try:
        yield Agent(ready.result() if ready.done() else task.result(), name, key)
    finally:
        done.set()
        await asyncio.wait([task])


def _hidden(page, name):
    found = re.search(rf'name="{name}"\s+value="([^"]*)"', page)
    return found[1] if found else ""


class Person:
    def __init__(self, url, name):
        self.name = name
        self.http = httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False, headers={"Origin": url})

    async def sign_in(self, password=PASSWORD):
        form = {
            "username": self.name,
            "password": password,
            "csrf": _hidden((await self.http.get("/login")).text, "csrf"),
        }
        response = await self.http.post("/login", data=form)
        assert response.status_code == 303, response.text

    async def page(self, plan):
        return (await self.http.get(f"/plans/{plan['planId']}")).text

    async def reads(self, plan):
        """The page's text, on one line."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", await self.page(plan))).split())

    async def shows(self, plan, status):
        return (await self.http.get(f"/plans/{plan['planId']}/progress")).json()["status"] == status

    async def check(self, plan):
        """What the page says once it has checked whether the plan still fits."""
        return (await self.http.get(f"/plans/{plan['planId']}/drift")).text

    async def post(self, plan, action, **fields):
        """The response to one of a plan's forms, with the hidden fields of its page unless they are given."""
        page = await self.page(plan)
        csrf = _hidden(page, "csrf") or _hidden((await self.http.get("/plans")).text, "csrf")
        form = {"csrf": csrf, "digest": _hidden(page, "digest"), **fields}
        return await self.http.post(f"/plans/{plan['planId']}/{action}", data=form)

    async def try_approve(self, plan, steps=None, *, confirm=True, run=False, **fields):
        ticked = [step["stepId"] for step in plan["steps"]] if steps is None else steps
        checked = {name: "on" for name, on in (("confirm", confirm), ("run", run)) if on}
        return await self.post(plan, "approve", step=ticked, **checked, **fields)

    async def approve(self, plan, steps=None, **options):
        response = await self.try_approve(plan, steps, **options)
        assert response.status_code == 303, response.text

    async def reject(self, plan, reason):
        response = await self.post(plan, "reject", reason=reason)
        assert response.status_code == 303, response.text
