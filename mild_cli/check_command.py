"""`mild check`: reads a configuration as the controller would, without starting it."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def check(
    config: Annotated[Path, typer.Argument(envvar="MILD_CONFIG", help="The configuration file.")],
) -> None:
    """Check a configuration, and the topology, policy and model that it names."""
    from mild_runtime.findings import declared_conflicts
    from mild_runtime.intents.settings import load_settings

    settings = load_settings(config)
    if findings := declared_conflicts(settings.config, settings.description):
        print(*(f"{config}: {finding.subject}: {finding.message}" for finding in findings), sep="\n")
        raise typer.Exit(1)
    intents = settings.config.intents
    forecast = settings.bundle.manifest.intents if settings.bundle else []
    print(f"{config} is valid. Intents: {len(intents)}. KPIs: {len(settings.config.kpis)}.")
    if measured := [name for name in intents if name not in forecast]:
        print(f"No model covers {', '.join(measured)}: compliance is measured, but nothing is forecast.")
