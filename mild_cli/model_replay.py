"""Replays a table through the models, for `mild predict` and `mild explain`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mild_cli.table_output import time_columns
from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import GENERAL, load_bundle
from mild_runtime.forecast.features import Array
from mild_runtime.forecast.forecaster import Explanation
from mild_runtime.forecast.outlook import Outlook, table_config
from mild_runtime.shipped import locate, shipped_folder
from mild_runtime.telemetry.tables import read_table, same_step
from mild_runtime.telemetry.tables_csv import as_text
from mild_runtime.telemetry.tables_objectives import parse_objectives, violations


class TableReplay:
    """A table says nothing of links or hosts, so all of its intents count as related."""

    def __init__(
        self,
        path: Path,
        model: str | None,
        objectives: Sequence[str],
        context: Sequence[str],
        breach_steps: int,
        step_s: float | None,
    ) -> None:
        self._objectives, self._breach_steps = parse_objectives(objectives), breach_steps
        folder = locate(model, "models") if model else None
        is_site = folder and not folder.samefile(shipped_folder("models") / GENERAL)
        self._bundle = load_bundle(folder) if folder and is_site else None
        if not self._bundle and not self._objectives:
            raise InputError(
                "there is nothing to forecast: give each intent's limit, as in --objective "
                "'api=api_latency<45', or a --model from `mild train`"
            )
        self.table = table = read_table(path, step_s)
        if self._bundle and not same_step(table.step_s, trained := self._bundle.manifest.step_s):
            raise InputError(
                f"{table.path} has a step of {table.step_s:g} s, but the model was trained at {trained:g} s; "
                f"train one at this step, or thin out a finer table with --step {trained:g}s"
            )
        covered = self._bundle.manifest.intents if self._bundle else []
        uncovered = {name: each for name, each in self._objectives.items() if name not in covered}
        self._config = table_config(uncovered, context, breach_steps)
        self._outlook = outlook = Outlook(self._config, self._bundle)
        self._values = table.columns(outlook.columns)
        self.verdicts = outlook.replay(self._values, [outlook.intents])

    def predictions(self, details: bool) -> pd.DataFrame:
        table, intents, verdicts = self.table, self._outlook.intents, self.verdicts
        columns = time_columns(table)
        for index, intent in enumerate(intents):
            columns[f"{intent}_risk"] = verdicts.risk[:, index].astype(float).round(6)
            columns[f"{intent}_alert"] = verdicts.alert[:, index].astype(np.int8)
        for name, objective in self._objectives.items():
            violated = violations(table.columns([objective.kpi])[:, 0], objective, self._breach_steps)
            columns[f"{name}_violated"] = pd.Series(violated).astype("Int8")
        # Each model has its own gate. The one with the intent most at risk has the say.
        foremost = (
            np.arange(len(self._values)),
            (verdicts.risk + verdicts.alert - verdicts.blind).argmax(axis=1),
        )
        columns["root_cause"] = _pick([as_text(intent) for intent in intents], verdicts.cause[foremost])
        if details:
            columns["cause_unclear"] = verdicts.unclear[foremost].astype(np.int8)
            columns["blind"] = verdicts.blind.any(axis=1).astype(np.int8)
            for index, intent in enumerate(intents):
                columns[f"{intent}_gate"] = verdicts.gate[:, index].astype(float).round(4)
                levels = self._outlook.urgency_levels(intent)
                by_level = [(stage, *(span or (None, None))) for stage, span in levels]
                for suffix, choices in zip(
                    ("stage", "ttf_low", "ttf_high"), zip(*by_level, strict=True), strict=True
                ):
                    columns[f"{intent}_{suffix}"] = _pick(choices, verdicts.urgency[:, index])
        return pd.DataFrame(columns)

    def explain(self, at: int | None, intent: str | None) -> tuple[int, str, Explanation]:
        t, verdicts, outlook = self.table.values.index, self.verdicts, Outlook(self._config, self._bundle)
        if at is not None and at not in t:
            raise InputError(f"--at {at}: the table's t runs from {t[0]} to {t[-1]}")
        if at is None:
            alert = verdicts.alert[:, outlook.index_of(intent)] if intent else verdicts.alert.any(axis=1)
            onsets = np.flatnonzero(np.diff(alert, prepend=False) & alert)
            if not len(onsets):
                raise InputError(f"{self.table.path}: no alert to explain; choose a step with --at")
            at = int(t[onsets[-1]])
        row = at - t[0]
        likeliest = verdicts.gate[row] + verdicts.alert[row] - verdicts.blind[row]
        intent = intent or outlook.intents[int(likeliest.argmax())]
        if verdicts.blind[row, outlook.index_of(intent)]:
            raise InputError(f"t = {at} has no forecast: the model is warming up, or KPIs are missing")
        outlook.replay(self._values[: row + 1], [outlook.intents])
        return at, intent, outlook.explain(intent)


def _pick(choices: Sequence[object], indexes: Array) -> Array:
    return np.array(choices, dtype=object)[indexes]
