"""Objectives over a whole table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mild_runtime.errors import InputError
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS, Objective


def parse_objectives(texts: Sequence[str]) -> dict[str, Objective]:
    """By intent, from texts such as `api=api_latency<45`."""
    objectives: dict[str, Objective] = {}
    for text in texts:
        intent, _, objective = (part.strip() for part in text.partition("="))
        if not intent or not objective or set(intent) & set("<>"):
            raise InputError(f"--objective {text!r}: name the intent first, as in 'api=api_latency<45'")
        if intent in objectives:
            raise InputError(f"--objective is given twice for {intent!r}")
        objectives[intent] = Objective.parse(objective)
    return objectives


def violations(values: NDArray[Any], objective: Objective, steps: int = DEFAULT_BREACH_STEPS) -> NDArray[Any]:
    """1 where the latest few values are all there and in breach, NaN where the value is missing, else 0."""
    missing = np.isnan(values)
    breaches = pd.Series(~missing & ~objective.holds(values)).rolling(steps).sum()
    return np.where(missing, np.nan, breaches == steps)
