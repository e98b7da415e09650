"""Labelled series, and how a detector's marks are counted against their labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from mild_runtime.drift.detector import WARM_UP_STEPS, Array
from mild_runtime.drift.paper import BATCH
from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables import read_table
from mild_runtime.telemetry.tables_csv import read_text
from mild_runtime.telemetry.tables_events import MAX_CHARACTERS, read_events

_NAB_UNSCORED_SHARE = 0.15
_QUIET_STEPS = 12
Tally = Counter[str]


class _NabLabels(BaseModel):
    windows: list[tuple[int, int]]


@dataclass(frozen=True)
class Labelled:
    rows: Array
    """[steps, series]"""
    windows: Sequence[Sequence[tuple[int, int]]]
    """For each series, the first and last row of each stretch of drift."""
    unscored: int
    """The first rows, which are only for learning."""
    step_s: float | None


def load_labelled(folder: Path) -> Labelled:
    """With `nab_windows.json`, or an `events_by_intent.json` whose intents are named after columns."""
    table = read_table(folder)
    if (path := folder / "nab_windows.json").exists():
        try:
            windows = _NabLabels.model_validate_json(read_text(path, MAX_CHARACTERS)).windows
        except ValidationError:
            raise InputError(f'{path}: expected {{"windows": [[first row, last row], ...]}}') from None
        rows = table.values.to_numpy(float)
        return Labelled(rows, [windows] * rows.shape[1], int(_NAB_UNSCORED_SHARE * len(rows)), table.step_s)
    events, first = read_events(folder / "events_by_intent.json"), int(table.values.index[0])
    stretches = [[(each.start - first, each.end - first) for each in own] for own in events.values()]
    return Labelled(table.columns(list(events)), stretches, WARM_UP_STEPS, table.step_s)


def side_by_side(sets: Sequence[Labelled]) -> list[Labelled]:
    """Joins the sets of one length, as a controller watches all its intents together."""
    alike: dict[tuple[int, int, float | None], list[Labelled]] = {}
    for each in sets:
        alike.setdefault((len(each.rows), each.unscored, each.step_s), []).append(each)
    return [
        Labelled(np.hstack([each.rows for each in own]), [w for each in own for w in each.windows], *key[1:])
        for key, own in alike.items()
    ]


def count(marks: Array, labelled: Labelled) -> Tally:
    tally: Tally = Counter()
    for own, windows in zip(marks.T, labelled.windows, strict=True):
        own, truth = own[labelled.unscored :], np.zeros(len(own) - labelled.unscored, bool)
        for first, last in windows:
            if last < labelled.unscored:
                continue
            window = slice(max(first - labelled.unscored, 0), last + 1 - labelled.unscored)
            truth[window] = True
            tally["windows"] += 1
            if own[window].any():
                tally.update(found=1, delay=int(own[window].argmax()))
        wrong, false = own != truth, np.flatnonzero(own & ~truth)
        batch_ends = wrong[BATCH - 1 :: BATCH]
        tally.update(
            steps=len(own),
            errors=int(wrong.sum()),
            false_steps=len(false),
            batches=len(batch_ends),
            batch_errors=int(batch_ends.sum()),
            false_episodes=int((np.diff(false, prepend=-np.inf) > _QUIET_STEPS).sum()),
        )
    return tally


def accuracy(tally: Tally) -> float:
    return 1 - tally["errors"] / max(tally["steps"], 1)


def event_f1(tally: Tally) -> float:
    return 2 * tally["found"] / max(tally["found"] + tally["windows"] + tally["false_episodes"], 1)
