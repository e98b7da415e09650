"""Assembles the `mild` command. To start quickly, modules are imported only until the command is found."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mild_cli.display import complain
from mild_cli.failures import Failed
from mild_runtime.errors import InputError

# The heading in --help, and the modules whose `commands` stand under it.
_SECTIONS = {
    "Look": ("status_commands", "intent_commands", "incident_commands", "network_commands"),
    "Act": ("remediation_commands", "control_commands"),
    "Access": ("access_commands",),
    "Set up": ("setup_commands", "check_command", "topology_command", "store_commands"),
    "Models and tables": (
        "learning_commands",
        "scorecard_command",
        "forecast_commands",
        "model_commands",
        "general_commands",
        "drift_commands",
    ),
    "Try and measure": ("trial_groups",),
}


def _every_command() -> Iterator[Any]:
    for heading, modules in _SECTIONS.items():
        for module in modules:
            group = typer.main.get_group(import_module(f"mild_cli.{module}").commands)
            for command in group.commands.values():
                vars(command)["rich_help_panel"] = heading
                yield command


class _OnDemand(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._unloaded = _every_command()

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        while cmd_name not in self.commands and (command := next(self._unloaded, None)):
            self.add_command(command)
        return self.commands.get(cmd_name)

    def list_commands(self, ctx: Any) -> list[str]:
        for command in self._unloaded:
            self.add_command(command)
        return list(self.commands)


app = typer.Typer(
    cls=_OnDemand,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mild {version('mild-assurance')}")
        raise typer.Exit


@app.callback()
def mild(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Closed-loop intent assurance for OpenFlow networks."""


def main() -> None:
    # A name must not crash a command on a terminal that lacks its letters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, Failed) as error:
        complain(error)
        sys.exit(2 if isinstance(error, InputError) else 1)
