"""The demo: a sandbox with a broken shop, a gateway, and a scripted agent that calls it over MCP."""

import asyncio
import secrets
import shlex
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from gateway.app import listen, serving
from gateway.model.errors import Failure, SetupError
from gateway.model.kubernetes.objects import Obj
from gateway.model.text import visible
from gateway.programs import program
from gateway.sandbox import Sandbox, install_shop
from gateway.server.client import call_tool
from gateway.settings import Settings
from gateway.welcome import Account, first_account

_CHECKOUT = {"clusterId": "sandbox", "namespace": "shop", "kind": "Deployment", "name": "checkout"}

Call = Callable[[str, Obj], Awaitable[Obj]]


@dataclass(frozen=True)
class Demo:
    account: Account
    password: str
    link: str
    kubectl: str
    outcome: Awaitable[str]
    """What became of the plan, in words."""


@asynccontextmanager
async def running_demo(port: int, policies: Path | None, notify: Sequence[str]) -> AsyncIterator[Demo]:
    async with AsyncExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="plangate-demo-", ignore_cleanup_errors=True))
        )
        # This reads no variable, so nothing of a real installation's settings applies, least of all its database.
        settings = Settings.model_construct(
            state=folder / "state",
            port=port,
            public_url=f"http://127.0.0.1:{port}",
            policies=policies,
            notify=[SecretStr(url) for url in notify],
        )
        listen(settings).close()
        kubectl = await asyncio.to_thread(program, "kubectl")
        sandbox = await stack.enter_async_context(Sandbox.start(folder))
        await install_shop(sandbox)
        settings.kubeconfig = str(sandbox.kubeconfig)
        services = await stack.enter_async_context(serving(settings))
        account = await first_account(services, password := secrets.token_urlsafe(12))
        if account is None:
            raise SetupError("The demo's new store has a user already.")

        async def call(tool: str, arguments: Obj) -> Obj:
            return await call_tool(f"{account.url}/mcp", account.key, tool, arguments)

        plan = await _propose(call)
        outcome = asyncio.create_task(_outcome(call, plan))
        stack.push_async_callback(asyncio.wait, [outcome])
        stack.callback(outcome.cancel)
        flags = "--kubeconfig", settings.kubeconfig, "--cache-dir", str(folder / "kubectl")
        link = account.link(f"/plans/{plan['planId']}")
        yield Demo(account, password, link, shlex.join([str(kubectl), *flags]), outcome)


async def _propose(call: Call) -> Obj:
    await call("diagnose_workload", _CHECKOUT)
    gate = {"waitSeconds": 60, "stableSeconds": 3}
    rollback = {"tool": "rollback_workload", "args": _CHECKOUT, "description": "Go back to 2.3.1", **gate}
    description = "checkout has crashed on start since 2.4.0 was released. The revision before it was healthy."
    return await call("create_plan", {"description": description, "steps": [rollback]})


async def _outcome(call: Call, plan: Obj) -> str:
    try:
        plan = await _see_through(call, plan)
    except Failure as failure:  # Somebody who tries things out may revoke its key, or edit the policy.
        return f"The demo's agent has given up on its plan: {visible(failure.message)}"
    if plan["status"] == "APPLIED":
        return "The plan is APPLIED, and checkout is healthy again."
    reasons = [plan.get("reason"), *(step["error"]["message"] for step in plan["steps"] if step["error"])]
    return visible(" ".join([f"The plan is {plan['status']}.", *filter(None, reasons)]))


async def _see_through(call: Call, plan: Obj) -> Obj:
    named = {"planId": plan["planId"]}
    while plan["status"] in ("PENDING", "APPROVED", "APPLYING"):
        plan = await call("get_plan_approve_status", named | {"waitSeconds": 50})
        if token := plan.get("approvalToken"):
            try:
                plan = await call("apply_plan", named | {"approvalToken": token})
            except Failure:
                # Unless "Approve and run" has spent the token, trying again would not help.
                plan = await call("get_plan_approve_status", named)
                if plan["status"] == "APPROVED":
                    raise
    return plan
