"""`plangate backup` and `plangate restore`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import STORE, with_settings
from gateway.cli.terminal import tell
from gateway.model.errors import SetupError
from gateway.model.text import some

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
    file: Annotated[Path | None, typer.Argument(help="A file from `plangate backup`.")] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="With no file: finish a restore by pg_restore, or from a snapshot.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Move an existing store aside.")] = False,
    keep_keys: Annotated[
        bool, typer.Option("--keep-keys", help="Keep the keys of which no store can say whether they were revoked.")
    ] = False,
) -> None:
    """Bring back a backup. Stop the gateway first."""
    import asyncio

    from gateway.store import backup

    if in_place == (file is not None):
        raise SetupError("Name a file from `plangate backup`, or else pass --in-place after pg_restore.")
    if file:
        aside, unverified = asyncio.run(backup.restore(settings, file, replace=force, keep_keys=keep_keys))
        tell(f"Restored {file} into {settings.state}. Its open plans and its sessions have ended.")
    else:
        aside, unverified = None, asyncio.run(backup.restore_in_place(settings, keep_keys=keep_keys))
        tell("The store's open plans and its sessions have ended.")
    if unverified.keys:
        fate = (
            "They work: check `plangate key list`."
            if keep_keys
            else "They have ended: make new ones, or restore the backup again, with --keep-keys."
        )
        tell(f"No store here could say whether these keys were revoked since: {some(unverified.keys, 20)}. {fate}")
    if unverified.users:
        tell(
            f"No store here could say whether these users were removed since: {some(unverified.users, 20)}. "
            "They can sign in as at the time of the backup: check `plangate user list` before you serve."
        )
    if aside:
        tell(f"The store that was there is now in {aside}.")
