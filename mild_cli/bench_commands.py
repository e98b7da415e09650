"""`mild bench`: what the closed loop achieves, and what it costs."""

import json
import os
import sys
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mild_lab.errors import LabError
from mild_runtime.errors import InputError
from mild_runtime.shipped import locate

if TYPE_CHECKING:
    from mild_lab.bench.sites import Ground

commands = typer.Typer(help="Measure the closed loop.", no_args_is_help=True)

MAX_SEEDS = 1000
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Model = Annotated[str | None, typer.Option(help="A site model of the lab, in place of the general model.")]
OnLab = Annotated[bool, typer.Option("--lab", help="On real Open vSwitch, in real time.")]
Jobs = Annotated[int | None, typer.Option(min=1, max=64, help="Runs at once. Default: one for each core.")]


@commands.command("closed-loop")
def closed_loop(
    seed: Annotated[
        int, typer.Option(help="The first seed. Each draws every fault's place, size and speed.")
    ] = 0,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=MAX_SEEDS, help="How many. Default: 20, or 3 with --lab.")
    ] = None,
    scenario: Annotated[list[str] | None, typer.Option(help="Only this one; repeat it.")] = None,
    lab: OnLab = False,
    abilene: Annotated[Path | None, typer.Option(help="A folder with Abilene and AbileneTM(.gz).")] = None,
    topology: Annotated[Path | None, typer.Option(help="A topology file or GraphML to simulate.")] = None,
    model: Model = None,
    jobs: Jobs = None,
    as_json: Json = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the figures into this image.")] = None,
) -> None:
    """Five ways to decide when to act, against seven scenarios."""
    from mild_lab.bench.arms import tuned_arms
    from mild_lab.bench.closed_loop import played_runs, simulated_runs
    from mild_lab.bench.display import draw_report, print_report
    from mild_lab.bench.lab_rig import run_in_lab
    from mild_lab.bench.report import summarise
    from mild_lab.bench.scenarios import SCENARIOS
    from mild_runtime.yaml_files import did_you_mean

    for name in set(scenario or ()).difference(SCENARIOS):
        raise InputError(f"no scenario is named {name!r}{did_you_mean(name, list(SCENARIOS))}")
    if sum(map(bool, (lab, abilene, topology))) > 1:
        raise InputError("give at most one of --lab, --abilene and --topology")
    if plot and not find_spec("matplotlib"):
        raise InputError("--plot needs matplotlib, which comes with the train extra")
    numbers = range(seed, seed + (seeds or (3 if lab else 20)))
    scenarios = list(dict.fromkeys(scenario or SCENARIOS))
    plan = (_ground(abilene, topology), scenarios, numbers, tuned_arms(_site_model(model)))
    runs = []
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(jobs or os.cpu_count()) if lab else processes(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        try:
            for run in played_runs(*plan, pool, run_in_lab) if lab else simulated_runs(*plan, pool):
                runs.append(run)
                if lab:
                    print(json.dumps(run), file=sys.stderr)
        except LabError as error:
            print(error, file=sys.stderr)
            raise typer.Exit(1) from None
    report = summarise(runs)
    if as_json:
        print(json.dumps(report | {"runs": runs}))
    else:
        print_report(report)
    if plot:
        draw_report(report, plot)


@commands.command()
def healthy(
    minutes: Annotated[int, typer.Option(min=1, max=1440, help="The last mimic is finished.")] = 120,
    seed: Annotated[int, typer.Option(help="Draws the mimics and the background load.")] = 0,
    lab: OnLab = False,
    model: Model = None,
) -> None:
    """Count incidents and suggestions while one harmless fault follows another."""
    from mild_lab.bench.arms import tuned_arms
    from mild_lab.bench.healthy import count_alarms, healthy_episode
    from mild_lab.bench.lab_rig import lab_rig
    from mild_lab.bench.trial import SimulatedRig

    episode, arm = healthy_episode(seed), tuned_arms(_site_model(model))[-1]
    with lab_rig(episode, arm) if lab else nullcontext(SimulatedRig(episode, arm)) as rig:
        print(json.dumps(count_alarms(rig, episode, 60 * minutes)))


@commands.command()
def tune(
    seeds: Annotated[int, typer.Option(min=1, max=MAX_SEEDS, help="None of them is ever reported.")] = 100,
    model: Model = None,
    jobs: Jobs = None,
) -> None:
    """Search each arm's settings, and print them as closed-loop's tuned.json holds them."""
    from mild_lab.bench.arms import tuned_arms
    from mild_lab.bench.tuning import Tuner, histories

    arms = [arm for arm in tuned_arms(_site_model(model)) if arm.acts]
    with processes(jobs) as pool:
        tuner = Tuner(histories(seeds, _site_model(model), pool))
    print(json.dumps(tuner.tune_all(arms, lambda line: print(line, file=sys.stderr)), indent=2))


@commands.command()
def planning(
    topology: Annotated[Path, typer.Argument(help="A topology file or GraphML.")],
    seed: Annotated[int, typer.Option(help="Draws where users, services and the fault are.")] = 0,
    seeds: Annotated[int, typer.Option(min=1, max=MAX_SEEDS, help="How many draws.")] = 10,
) -> None:
    """Time the planning of a reroute, in CPU milliseconds."""
    from mild_lab.bench.planning import time_planning

    print(json.dumps(time_planning(_ground(None, topology), range(seed, seed + seeds))))


@commands.command()
def simulator(
    recordings: Annotated[list[Path] | None, typer.Argument(help="Folders from `mild lab record`.")] = None,
    model: Model = None,
) -> None:
    """Measure the simulator's speed, and compare it with recordings of the lab."""
    from mild_lab.bench.fidelity import compare, speed

    if recordings:
        print(compare(recordings).round(2).to_string(), end="\n\n")
    print(f"{speed(_site_model(model)):.0f} simulated seconds for each second of CPU")


@commands.command()
def record(
    out: Annotated[Path, typer.Argument(help="A new folder for the data set.")],
    steps: Annotated[int, typer.Option(min=1, max=1_000_000, help="The last fault is finished.")] = 50_000,
    seed: Annotated[int, typer.Option(help="Chooses the faults and the background load.")] = 0,
) -> None:
    """Record a labelled data set in the simulator, for `mild train`."""
    from mild_lab.bench import recording
    from mild_lab.recorder import prepare_folder

    prepare_folder(out)
    recording.record(out, steps, seed)


def _site_model(name: str | None) -> Path | None:
    return locate(name, "models") if name else None


def processes(jobs: int | None) -> Executor:
    # Not forked: onnxruntime's threads would not come along.
    return ProcessPoolExecutor(jobs, get_context("spawn"))


def _ground(abilene: Path | None, topology: Path | None) -> "Ground":
    from mild_lab.bench.sites import Backbone, LabGround
    from mild_lab.sim.abilene import load_abilene
    from mild_runtime.network.graphml import load_topology

    if abilene:
        return Backbone(*load_abilene(abilene))
    return Backbone(load_topology(locate(topology, "topology"))) if topology else LabGround()
