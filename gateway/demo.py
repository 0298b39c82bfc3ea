"""The demo: a sandbox with a broken shop, a gateway, and a scripted agent that calls it over MCP."""

import asyncio
import secrets
import shlex
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway.app import listen, serving
from gateway.model.errors import Failure, SetupError
from gateway.model.objects import Obj
from gateway.programs import program
from gateway.sandbox import Sandbox, install_shop
from gateway.server.client import call_tool
from gateway.settings import Settings
from gateway.welcome import Account, first_account

_CHECKOUT = {"clusterId": "sandbox", "namespace": "shop", "kind": "Deployment", "name": "checkout"}


@dataclass(frozen=True)
class Demo:
    account: Account
    password: str
    link: str
    kubectl: str
    outcome: Awaitable[str]
    """What became of the plan, in words."""


@asynccontextmanager
async def running_demo(settings: Settings) -> AsyncIterator[Demo]:
    listen(settings).close()
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="plangate-demo-")))
        sandbox = await stack.enter_async_context(Sandbox.start(folder))
        await install_shop(sandbox)
        # Nothing of a real installation's settings applies, least of all its database.
        own = Settings.model_construct(
            state=folder / "state",
            kubeconfig=str(sandbox.kubeconfig),
            public_url=f"http://127.0.0.1:{settings.port}",
            **{name: getattr(settings, name) for name in ("port", "policies", "notify")},
        )
        services = await stack.enter_async_context(serving(own))
        account, password = await first_account(services), secrets.token_urlsafe(12)
        if account is None:
            raise SetupError("The demo's new store has a user already.")
        accounts = services.store.accounts
        # A new password ends sign-in links, so the link comes after it.
        await accounts.users.set_password(account.user, password)
        account = Account(account.url, account.user, account.key, await accounts.sessions.create_link(account.user))

        async def call(tool: str, arguments: Obj) -> Obj:
            return await call_tool(f"{own.public_url}/mcp", account.key, tool, arguments)

        plan = await _propose(call)
        outcome = asyncio.create_task(_see_through(call, plan))
        stack.callback(outcome.cancel)
        kubectl = shlex.join([str(program("kubectl")), "--kubeconfig", str(sandbox.kubeconfig)])
        yield Demo(account, password, account.link(f"/plans/{plan['planId']}"), kubectl, outcome)


async def _propose(call: Callable[[str, Obj], Awaitable[Obj]]) -> Obj:
    await call("diagnose_workload", _CHECKOUT)
    rollback = {"tool": "rollback_workload", "args": _CHECKOUT, "description": "Go back to 2.3.1", "waitSeconds": 60}
    description = "checkout has crashed on start since 2.4.0 was released. The revision before it was healthy."
    return await call("create_plan", {"description": description, "steps": [rollback]})


async def _see_through(call: Callable[[str, Obj], Awaitable[Obj]], plan: Obj) -> str:
    named = {"planId": plan["planId"]}
    while plan["status"] in ("PENDING", "APPROVED", "APPLYING"):
        token = plan.get("approvalToken")
        try:
            plan = await call("apply_plan", named | {"approvalToken": token}) if token else plan
        except Failure:
            plan = {}  # "Approve and run" has spent the token.
        plan = await call("get_plan_approve_status", named | {"waitSeconds": 50})
    if plan["status"] == "APPLIED":
        return "The plan is APPLIED, and checkout is healthy again."
    return f"The plan is {plan['status']}. {plan.get('reason', '')}".strip()
