"""Assembles `mild lab` and `mild bench`."""

import typer

from mild_cli import (
    api_bench_command,
    bench_commands,
    chaos_commands,
    console_bench_command,
    demo_command,
    drift_commands,
    kpi_bench_command,
    lab_commands,
    speed_commands,
)

for benchmarks in (
    speed_commands.commands,
    api_bench_command.commands,
    kpi_bench_command.commands,
    console_bench_command.commands,
    drift_commands.bench,
    chaos_commands.commands,
):
    bench_commands.commands.add_typer(benchmarks)

lab_commands.commands.add_typer(demo_command.commands)

commands = typer.Typer()
commands.add_typer(lab_commands.commands, name="lab")
commands.add_typer(bench_commands.commands, name="bench")
