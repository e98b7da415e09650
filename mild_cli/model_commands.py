"""The commands that train, replay, evaluate and explain a model."""

import typer

commands = typer.Typer()
