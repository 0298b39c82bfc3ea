"""`plangate client-config`"""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import with_settings
from gateway.cli.terminal import tell
from gateway.model.formats.client_config import CLIENTS, PLACEHOLDER, snippet

if TYPE_CHECKING:
    from gateway.settings import Settings


@with_settings("host", "port", "public_url")
def client_config(
    settings: "Settings",
    client: Annotated[str, typer.Argument(help=f"One of: {', '.join(CLIENTS)}.")],
    key: Annotated[
        str, typer.Option("--key", metavar="KEY", envvar="PLANGATE_KEY", help="The key to fill in.")
    ] = PLACEHOLDER,
) -> None:
    """Print what an MCP client needs to reach the gateway."""
    name = client.strip().lower()
    text = snippet(name, f"{settings.public_url}/mcp", key.strip())
    tell(CLIENTS[name].where)
    if key == PLACEHOLDER:
        tell(f"Replace {PLACEHOLDER} with a key from `plangate key create`, or pass --key.")
    print(text)
