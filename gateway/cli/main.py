"""The `plangate` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from gateway.cli import audit, backup, client_config, key, policy, user
from gateway.cli.doctor import doctor
from gateway.cli.serve import demo, serve
from gateway.model.errors import Failure, SetupError

# Typer's own tracebacks can show local variables, and those can hold secrets.
app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"plangate {version('plangate')}")
        raise typer.Exit


@app.callback()
def plangate(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """An MCP gateway: agents read Kubernetes freely, and change it only by plans that a person has approved."""


# Commands, in the order of --help.
app.command()(demo)
app.command()(serve)
app.command()(doctor)
app.command("client-config")(client_config.client_config)
app.command()(backup.backup)
app.command()(backup.restore)
app.add_typer(key.app, name="key")
app.add_typer(user.app, name="user")
app.add_typer(policy.app, name="policy")
app.add_typer(audit.app, name="audit")


def main() -> None:
    try:
        app(prog_name="plangate")
    except (SetupError, Failure) as error:
        from gateway.model.text import visible

        sys.exit(f"Error: {visible(str(error))}")
