"""Scores a table, or a range in Prometheus, with no controller."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from mild_cli.arguments import time_of
from mild_cli.failures import Failed
from mild_cli.model_display import progress_bar
from mild_cli.model_options import tell
from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import GENERAL, Bundle, load_bundle
from mild_runtime.forecast.outlook import Outlook, table_config
from mild_runtime.intents.config import Config
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS
from mild_runtime.intents.settings import load_settings
from mild_runtime.learning.backfill import TIMEOUT_S, read_range
from mild_runtime.learning.hindsight import score_recording
from mild_runtime.records import moment
from mild_runtime.shipped import locate
from mild_runtime.telemetry.prometheus import Prometheus
from mild_runtime.telemetry.reading import NoData
from mild_runtime.telemetry.tables import MAX_STEPS, MAX_VALUES, read_table, same_step
from mild_runtime.telemetry.tables_csv import write_csv
from mild_runtime.telemetry.tables_objectives import parse_objectives
from mild_runtime.yaml_files import did_you_mean

Card = dict[str, Any]


def of_table(
    path: Path,
    config_file: Path | None,
    objectives: Sequence[str],
    context: Sequence[str],
    breach_steps: int | None,
    model: str | None,
    step_s: float | None,
    intent: str | None,
) -> Card:
    if config_file:
        config, bundle = _configured(config_file, model)
    elif objectives:
        config = table_config(parse_objectives(objectives), context, breach_steps or DEFAULT_BREACH_STEPS)
        bundle = _named(model)
    else:
        raise InputError("a table needs intents: give --objective 'api=api_latency<45', or --config FILE")
    table = read_table(path, step_s)
    tell(table.notes)
    kpis = table.values
    table.columns([kpi for kpi in table.unreadable if kpi in config.columns])
    if not config_file:
        table.columns([*config.kpis, *(bundle.manifest.kpis if bundle else ())])
    return _score(config, bundle, kpis, table.step_s, intent, bool(config_file))


def of_prometheus(
    config_file: Path,
    model: str | None,
    step_s: float | None,
    since: str,
    until: str | None,
    save: Path | None,
    intent: str | None,
) -> Card:
    config, bundle = _configured(config_file, model)
    queries = {name: kpi for name, kpi in config.kpis.items() if kpi.promql}
    if not (config.prometheus and queries):
        raise InputError(f"{config_file}: no KPI is a `promql` query, so Prometheus has nothing to give")
    now, step = datetime.now(UTC), step_s or config.step
    first, last = time_of(since, now, "--since", -1), time_of(until, now, "--until", -1) if until else now
    steps = range(int(-(-first.timestamp() // step)), int(min(last, now).timestamp() // step) + 1)
    if len(steps) < 2:
        raise InputError("--since must be at least two steps before --until, and in the past")
    if len(steps) > MAX_STEPS or len(steps) * len(queries) > MAX_VALUES:
        raise InputError(
            f"{len(steps):,} steps of {len(queries)} KPIs, and the limits are {MAX_STEPS:,} steps and "
            f"{MAX_VALUES:,} values; shorten the range, or lengthen --step"
        )
    prometheus, columns = Prometheus(config.prometheus, TIMEOUT_S), {}
    with progress_bar("Reading") as progress:
        for name, kpi in queries.items():
            try:
                columns[name] = read_range(prometheus, kpi, steps, step)
            except NoData as reason:
                raise Failed(f"kpis.{name}: {reason}") from None
            progress(len(columns) / len(queries))
    kpis = pd.DataFrame(columns)
    if len(known := kpis.dropna(how="all").index):
        kpis, steps = kpis.loc[known[0] : known[-1]], steps[known[0] : known[-1] + 1]
    card = _score(config, bundle, kpis, step, intent, True)
    if save:
        times = pd.to_datetime(np.array(steps) * step * 1000, unit="ms", utc=True)
        write_csv(save, kpis.set_axis(times.rename("time")).reset_index(allow_duplicates=True))
    return card | {
        "since": moment(steps[0] * step).isoformat(),
        "until": moment(steps[-1] * step).isoformat(),
    }


def _configured(file: Path, model: str | None) -> tuple[Config, Bundle | None]:
    settings = load_settings(file)
    return settings.config, _named(model) if model else settings.bundle


def _named(model: str | None) -> Bundle | None:
    return load_bundle(locate(model, "models")) if model and model != GENERAL else None


def _score(
    config: Config,
    bundle: Bundle | None,
    kpis: pd.DataFrame,
    step_s: float | None,
    only: str | None,
    apart: bool,
) -> Card:
    """`apart` relates only the intents that declare a dependency; a table's are all taken as related."""
    if bundle and not same_step(step_s, trained := bundle.manifest.step_s):
        raise InputError(f"the data has a step of {step_s:g} s, but the model was trained at {trained:g} s")
    if only and only not in config.intents:
        raise InputError(f"--intent: no intent is named {only!r}{did_you_mean(only, list(config.intents))}")
    present = set(kpis.columns[kpis.notna().any()])
    own = {n: config.column(n, each.objective.kpi) for n, each in config.intents.items() if each.objective}
    tell(f"{name} is left out: there is no data for {kpi}" for name, kpi in own.items() if kpi not in present)
    if not (scored := [name for name, kpi in own.items() if kpi in present and only in (None, name)]):
        raise InputError("there is no data for the KPI of any objective")
    if bundle and 2 * len(absent := set(bundle.manifest.kpis) - present) >= len(bundle.manifest.kpis):
        tell([f"the general model is used: the site model needs {', '.join(sorted(absent))}"])
        bundle = None
    related = nx.Graph({name: each.depends_on for name, each in config.intents.items()})
    groups = list(map(sorted, nx.connected_components(related))) if apart else [list(own)]
    outlook = Outlook(config, bundle)
    alert = outlook.replay(kpis.reindex(columns=outlook.columns).to_numpy(float), groups).alert
    values = {name: kpis[own[name]].to_numpy(float) for name in scored}
    alerts = {name: alert[:, outlook.index_of(name)] for name in scored}
    card = score_recording(config, values, alerts, step_s).model_dump(mode="json")
    for part in () if step_s else (card, *card["intents"].values()):
        for score in part["model"], part["limit"]:
            score["lead_steps"] = score.pop("lead_s")
    return card
