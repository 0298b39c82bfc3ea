"""`plangate backup` and `plangate restore`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import STORE, with_settings
from gateway.cli.terminal import tell

if TYPE_CHECKING:
    from gateway.settings import Settings


@with_settings(*STORE)
def backup(
    settings: "Settings",
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Copy the embedded store and its secret key into one file. Safe while serving."""
    import asyncio

    from gateway.store.backup import back_up

    asyncio.run(back_up(settings, file, overwrite=force))
    tell(f"Wrote {file}. It holds the secret key, so guard it as you do the state folder.")


@with_settings(*STORE)
def restore(
    settings: "Settings",
    file: Annotated[Path, typer.Argument(help="A file from `plangate backup`.")],
    force: Annotated[bool, typer.Option("--force", help="Move an existing store aside.")] = False,
) -> None:
    """Bring back a backup. Stop the gateway first."""
    import asyncio

    from gateway.store import backup

    aside = asyncio.run(backup.restore(settings, file, replace=force))
    tell(f"Restored {file} into {settings.state}. Its open plans and its sessions have ended.")
    tell("Keys and users that were revoked after the backup work again: check `key list` and `user list`.")
    if aside:
        tell(f"The store that was there is now in {aside}.")
