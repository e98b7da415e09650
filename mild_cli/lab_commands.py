"""`mild lab`: real Open vSwitch, services and faults on one machine."""

import typer

commands = typer.Typer(help="Run the Open vSwitch lab.", no_args_is_help=True)
