"""Replays a table through a bundle, for `mild predict` and `mild explain`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import load_bundle
from mild_runtime.forecast.features import WINDOW, Array
from mild_runtime.forecast.forecaster import Explanation, Forecaster, Replay, is_unclear
from mild_runtime.intents.objective import Objective
from mild_runtime.shipped import locate
from mild_runtime.telemetry.tables import KpiTable, read_table, same_step
from mild_runtime.telemetry.tables_csv import as_text
from mild_runtime.telemetry.tables_objectives import violations


def open_replay(path: Path, model: str | None, step_s: float | None) -> tuple[Forecaster, KpiTable]:
    if model is None:
        raise InputError(
            "a model is needed: pass --model with a folder from `mild train`, or a shipped model's name"
        )
    forecaster = Forecaster(load_bundle(locate(model, "models")))
    table, trained = read_table(path, step_s), forecaster.manifest.step_s
    if not same_step(table.step_s, trained):
        raise InputError(
            f"{table.path} has a step of {table.step_s:g} s, but the model was trained at {trained:g} s; "
            f"train one at this step, or thin out a finer table with --step {trained:g}s"
        )
    return forecaster, table


def predictions(
    forecaster: Forecaster, table: KpiTable, objectives: dict[str, Objective], details: bool
) -> tuple[pd.DataFrame, Replay]:
    intents = forecaster.manifest.intents
    violated = {name: violations(table.columns([o.kpi])[:, 0], o) for name, o in objectives.items()}
    replay = forecaster.replay(table.columns(forecaster.manifest.kpis))
    frame = pd.DataFrame({"t": table.values.index})
    if table.times is not None:
        name = str(table.times.name)
        frame["time" if name == "t" or name.startswith("column ") else name] = table.times.array
    for index, intent in enumerate(intents):
        frame[f"{intent}_risk"] = replay.risk[:, index].round(6)
        frame[f"{intent}_alert"] = replay.alert[:, index].astype(np.int8)
    for name, column in violated.items():
        frame[f"{name}_violated"] = pd.Series(column).astype("Int8")
    frame["root_cause"] = _pick([as_text(intent) for intent in intents], replay.gate.argmax(axis=1))
    if details:
        blind = ~(replay.warm & replay.fed)
        frame["cause_unclear"] = np.fromiter(map(is_unclear, replay.gate.tolist(), blind.tolist()), np.int8)
        frame["blind"] = blind.astype(np.int8)
        levels = forecaster.urgency.levels
        lows, highs = zip(*(level.time_to_failure or (None, None) for level in levels), strict=True)
        for index, intent in enumerate(intents):
            frame[f"{intent}_gate"] = replay.gate[:, index].round(4)
            for suffix, choices in (
                ("stage", [x.stage for x in levels]),
                ("ttf_low", lows),
                ("ttf_high", highs),
            ):
                frame[f"{intent}_{suffix}"] = _pick(choices, replay.urgency[:, index])
    return frame, replay


def explain_step(
    forecaster: Forecaster, table: KpiTable, at: int | None, intent: str | None
) -> tuple[int, str, Explanation]:
    intents, t = forecaster.manifest.intents, table.values.index
    values = table.columns(forecaster.manifest.kpis)
    if at is not None and at not in t:
        raise InputError(f"--at {at}: the table's t runs from {t[0]} to {t[-1]}")
    replay = Forecaster(forecaster.bundle).replay(values)
    if at is None:
        alert = replay.alert[:, forecaster.index_of(intent)] if intent else replay.alert.any(axis=1)
        onsets = np.flatnonzero(np.diff(alert, prepend=False) & alert)
        if not len(onsets):
            raise InputError(f"{table.path}: no alert to explain; choose a step with --at")
        at = int(t[onsets[-1]])
    row = at - t[0]
    if not (replay.warm[row] and replay.fed[row]):
        raise InputError(f"t = {at} has no forecast: the model is warming up, or too many KPIs are missing")
    intent = intent or intents[int((replay.gate[row] + replay.alert[row]).argmax())]
    forecaster.replay(values[max(row + 1 - WINDOW, 0) : row + 1])
    return at, intent, forecaster.explain(intent)


def _pick(choices: Sequence[object], indexes: Array) -> Array:
    return np.array(choices, dtype=object)[indexes]
