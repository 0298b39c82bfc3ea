"""`plangate key`"""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import STORE, with_settings
from gateway.cli.terminal import on_store, print_table, split_groups, tell
from gateway.model.errors import SetupError
from gateway.model.principal import Identity

if TYPE_CHECKING:
    from gateway.settings import Settings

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
    print(on_store(settings, lambda store: store.accounts.keys.create(name, owner, groups=own, identity=identity)))


@app.command("list")
@with_settings(*STORE)
def list_keys(settings: "Settings") -> None:
    """List the keys that work."""
    rows = []
    for key in on_store(settings, lambda store: store.accounts.keys.list()):
        agent, identity = key.agent, key.agent.identity or Identity("")
        rights = ",".join(agent.groups), identity.user, ",".join(identity.groups)
        rows.append((agent.name, agent.owner, *rights, f"{key.created_at:%Y-%m-%d}"))
    print_table(("NAME", "OWNER", "GROUPS", "AS", "AS-GROUPS", "CREATED"), rows)


@app.command()
@with_settings(*STORE)
def revoke(settings: "Settings", name: Name) -> None:
    """End a key at once, and its open plans."""
    on_store(settings, lambda store: store.accounts.keys.revoke(name))
    tell(f"Revoked the key {name}.")
