"""The scorecard of a recording: what the controller would have warned of, had it been there."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mild_runtime.forecast.features import Array, masked
from mild_runtime.intents.config import Config
from mild_runtime.learning.episodes import LIMIT, MODEL, ROUTINE, Measured, margin_of
from mild_runtime.learning.journal import Journal
from mild_runtime.learning.routines import Routines
from mild_runtime.learning.scorecard import Scorecard
from mild_runtime.store.database import Store

_HOUR_S = 3600


def score_recording(
    config: Config, values: dict[str, Array], alerts: dict[str, Array], step_s: float | None
) -> Scorecard:
    """By intent: its objective's KPI, and its alerts. With no `step_s`, leads are in steps."""
    step, names = step_s or 1, np.array(list(values), object)
    objectives = {name: each for name in values if (each := config.intents[name].objective)}
    values = {name: masked(column) for name, column in values.items()}
    breaches = np.column_stack(
        [_in_a_row(~np.isnan(values[name]) & ~each.holds(values[name])) for name, each in objectives.items()]
    )
    violated = breaches >= [config.intents[name].breach_steps for name in values]
    alerting = np.column_stack([alerts[name] for name in values])
    journal = Journal(Store("sqlite://"), step)
    routines, flushed = Routines(journal), 0.0

    def margin_at(row: int, name: str) -> float:
        return margin_of(objectives[name], float(values[name][row]))

    for row, lively in enumerate((alerting | (breaches > 0)).any(axis=1).tolist()):
        if not lively and not any(journal.open):
            continue
        now, own = row * step, set(names[alerting[row]])
        margin: Callable[[str], float] = partial(margin_at, row)
        if now - flushed > 12 * _HOUR_S:
            journal.flush()
            flushed = now
        held = routines.review(now, own, margin) if step_s else set()
        counts = {names[at]: int(breaches[row, at]) for at in np.flatnonzero(breaches[row])}
        journal.observe(
            Measured(now, counts, set(names[violated[row]]), margin), {MODEL: own - held, ROUTINE: held}
        )
    return Scorecard.of(journal.tally((MODEL, LIMIT, ROUTINE), 0, len(breaches) * step))


def _in_a_row(flags: Array) -> Array:
    rows = np.arange(1, len(flags) + 1, dtype=np.int32)
    return np.asarray(rows - np.maximum.accumulate(np.where(flags, 0, rows)))
