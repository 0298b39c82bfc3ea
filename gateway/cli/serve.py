"""`plangate serve` and `plangate demo`."""

import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.options import FLAGS, with_settings

if TYPE_CHECKING:
    from gateway.settings import Settings


@with_settings(*FLAGS)
def serve(settings: "Settings") -> None:
    """Run the gateway, on the contexts of the kubeconfig or in a cluster."""
    _until_stopped(_serve(settings))


@with_settings("port", "policies", "notify")
def demo(
    settings: "Settings",
    browser: Annotated[bool, typer.Option(help="Open the plan in a browser, if this is a terminal.")] = True,
) -> None:
    """Try it on a throw-away cluster, with a broken shop and a plan that waits for you."""
    _until_stopped(_demo(settings, browser=browser and sys.stdout.isatty()))


async def _serve(settings: "Settings") -> None:
    import asyncio

    import structlog

    from gateway.app import serving
    from gateway.welcome import first_account

    async with serving(settings) as services:
        structlog.get_logger().info("Serving", url=settings.public_url, clusters=list(services.clusters.ids))
        # Anything but a terminal may be a log, and no credential goes to a log.
        if sys.stdout.isatty():
            if account := await first_account(services):
                print(f"\nSign in, once, within 15 minutes:\n  {account.link('/plans')}\n\n{account.setup}", flush=True)
        elif not settings.oidc_issuer and not await services.store.accounts.users.list():
            structlog.get_logger().warning("Nobody can sign in yet: run `plangate user add NAME --group approvers`")
        await asyncio.Future()


async def _demo(settings: "Settings", *, browser: bool) -> None:
    import asyncio
    import webbrowser

    from gateway.demo import running_demo

    print("Starting a throw-away cluster: a real control plane, with simulated nodes…", flush=True)
    async with running_demo(settings) as shown:
        print(
            "\nIn the sample shop, checkout is crash-looping. An agent has found out why, and proposes a rollback.\n"
            f"\nReview its plan (the link signs you in, once):\n  {shown.link}\n"
            f"Later, sign in as {shown.account.user} with the password {shown.password}\n"
            f"\n{shown.account.setup}\n"
            f"\nLook at the cluster yourself:\n  {shown.kubectl} get pods -n shop\n"
            "\nCtrl-C stops everything, and keeps nothing.",
            flush=True,
        )
        if browser:
            await asyncio.to_thread(webbrowser.open, shown.link)
        print(f"\n{await shown.outcome}", flush=True)
        await asyncio.Future()


def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """The first signal unwinds the work. Later ones are ignored, so that nothing cuts a write or the clean-up short."""
    import asyncio
    import signal

    import uvloop

    from gateway.logs import configure_logs

    async def run() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    configure_logs()
    uvloop.run(run())
