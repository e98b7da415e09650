"""`mild check`: a preflight of the files, the KPI sources and the switches."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mild_cli.client import Controller
from mild_cli.display import AsJson, Line, show, state, table
from mild_cli.failures import Unreachable
from mild_runtime.errors import InputError

if TYPE_CHECKING:
    from mild_runtime.preflight.checks import Check

commands = typer.Typer()

_DEFAULT_FILE = Path("mild.yaml")
_SETTLE_S = 9.0


@commands.command()
def check(
    file: Annotated[
        Path | None,
        typer.Argument(envvar="MILD_CONFIG", help="By default the running controller's, or else mild.yaml."),
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Read the files, and ask nothing else.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail for a warning, or for what could not be checked.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check a configuration, read each of its KPIs, and ask the running controller about the switches."""
    from mild_runtime.intents.settings import load_settings
    from mild_runtime.preflight.checks import Check, Outcome
    from mild_runtime.preflight.files import check_files
    from mild_runtime.preflight.sources import check_sources

    controller, running_file, why_not = (None, None, "") if offline else _running()
    file = file or running_file or (None if controller else _DEFAULT_FILE)
    if file is _DEFAULT_FILE and not file.exists():
        raise InputError(f"name a configuration: there is no {file} here, and `mild init` writes one")
    checks: list[Check] = []
    if file:
        settings = load_settings(file)
        checks += check_files(file, settings)
        checks += () if offline else check_sources(settings.config, needed_now=bool(controller))
    if controller:
        checks += _live_checks(controller)
    elif not offline:
        checks.append(Check(outcome=Outcome.UNCHECKED, subject="switches", message=why_not))
    # The files and the controller may both see a conflict.
    show([each.model_dump(mode="json") for each in dict.fromkeys(checks)], as_json, _report)
    passing = {Outcome.OK} if strict else set(Outcome) - {Outcome.FAILED}
    raise typer.Exit(any(each.outcome not in passing for each in checks))


def _running() -> tuple[Controller | None, Path | None, str]:
    """The controller and its file, if that is on this machine; or why there is no controller."""
    try:
        controller = Controller(timeout=10)
        file = controller.get("config")["file"]
    except Unreachable as why:
        if os.environ.get("MILD_URL"):
            raise
        return None, None, str(why)
    return controller, Path(file) if file and os.access(file, os.R_OK) else None, ""


def _live_checks(controller: Controller) -> Iterator["Check"]:
    from mild_runtime.preflight.checks import Check
    from mild_runtime.preflight.fail_mode import check_fail_mode

    # A new host puts switches out of sync for a moment; after a restart they take up to 8 s to call.
    deadline = time.monotonic() + _SETTLE_S
    while _is_settling(found := controller.items("preflight")) and time.monotonic() < deadline:
        time.sleep(0.2)
    yield from map(Check.model_validate, found)
    if dpids := [int(each["dpid"]) for each in controller.get("topology")["switches"] if each["connected"]]:
        yield from check_fail_mode(dpids)


def _is_settling(checks: list[Any]) -> bool:
    return any(each["subject"] == "switches" and each["message"].startswith("not ready") for each in checks)


def _report(checks: list[Any]) -> Iterator[Line]:
    yield from table((), ((state(each["outcome"]), each["subject"], each["message"]) for each in checks))
    counts = Counter(each["outcome"] for each in checks)
    yield from ([], [", ".join(f"{count} {outcome}" for outcome, count in counts.items())])
