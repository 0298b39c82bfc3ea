"""`plangate key`"""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import STORE, with_settings
from gateway.cli.terminal import on_accounts, print_table, split_groups, tell
from gateway.model.errors import SetupError
from gateway.model.principal import Identity

if TYPE_CHECKING:
    from gateway.settings import Settings
    from gateway.store.store import Store

app = typer.Typer(help="Agents' keys.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The agent's name, as plans and the audit trail show it.")]


@app.command()
@with_settings(*STORE)
def create(
    settings: "Settings",
    name: Name,
    owner: Annotated[str, typer.Option("--owner", metavar="USER", help="The person who answers for the agent.")],
    groups: Annotated[
        list[str] | None, typer.Option("--group", metavar="GROUP", help="Repeatable. Default: the owner's groups.")
    ] = None,
    as_user: Annotated[
        str | None, typer.Option("--as", metavar="K8S_USER", help="Impersonate this user in every cluster request.")
    ] = None,
    as_groups: Annotated[
        list[str] | None, typer.Option("--as-group", metavar="GROUP", help="And these groups; repeatable.")
    ] = None,
) -> None:
    """Print a new key. It can't be shown again."""
    if as_groups and as_user is None:
        raise SetupError("--as-group needs --as: Kubernetes impersonates groups only together with a user.")
    identity = None if as_user is None else Identity(as_user, tuple(split_groups(as_groups)))
    own = split_groups(groups) or None
    print(on_accounts(settings, lambda store: store.accounts.keys.create(name, owner, groups=own, identity=identity)))


@app.command("list")
@with_settings(*STORE)
def list_keys(settings: "Settings") -> None:
    """List the keys that have not been revoked."""
    rows = []
    for key in on_accounts(settings, lambda store: store.accounts.keys.list(), may_make=True):
        agent, identity = key.agent, key.agent.identity or Identity("")
        rights = ",".join(agent.groups), identity.user, ",".join(identity.groups)
        lapses = "lapsed" if key.lapsed else f"{key.lapses_at:%Y-%m-%d}" if key.lapses_at else ""
        rows.append((agent.name, agent.owner, *rights, f"{key.created_at:%Y-%m-%d}", lapses))
    print_table(("NAME", "OWNER", "GROUPS", "AS", "AS-GROUPS", "CREATED", "LAPSES"), rows)


@app.command()
@with_settings(*STORE)
def revoke(
    settings: "Settings",
    name: Name,
    owner: Annotated[
        str | None, typer.Option("--owner", metavar="USER", help="Whose key, if several people have one of that name.")
    ] = None,
) -> None:
    """End a key at once, and its open plans."""

    async def work(store: "Store") -> None:
        agent = await store.accounts.keys.named(name, owner)
        await store.accounts.keys.revoke(agent.id)
        tell(f"Revoked the key {agent.name}, of {agent.owner}.")

    on_accounts(settings, work)
