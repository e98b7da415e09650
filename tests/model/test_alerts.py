from itertools import product

import numpy as np
import pandas as pd
import pytest

from mild_runtime.forecast.alerts import Alerter, smooth
from mild_runtime.forecast.forecaster import is_unclear
from mild_runtime.forecast.manifest import AlertRule
from mild_runtime.forecast.urgency import UrgencyScale

RULE = AlertRule(span=1, threshold=0.9, join=0.6, release=0.4)


def test_smoothing_is_the_usual_ewma_and_skips_missing_scores():
    scores = [0, 0.2, np.nan, 0.9, 0.4]
    assert smooth(scores, 5) == pytest.approx(
        pd.Series(scores).ewm(span=5, adjust=False, ignore_na=True).mean()
    )


def test_an_alert_holds_until_its_release_level():
    assert Alerter([RULE]).decide([[0.8, 0.95, 0.5, 0.3, 0.8]]) == [[False, True, True, False, False]]


def test_a_victim_joins_an_alert_but_cannot_invite_others():
    cause, victim, bystander = Alerter([RULE] * 3).decide(
        [[0.1, 0.95, 0.1], [0.7, 0.7, 0.7], [0.5, 0.5, 0.7]]
    )
    assert (cause, victim, bystander) == ([False, True, False], [False, True, True], [False] * 3)


def test_a_close_second_choice_makes_the_cause_unclear():
    assert is_unclear([0.1, 0.5, 0.4], blind=False)
    assert not is_unclear([0.1, 0.7, 0.2], blind=False)
    assert not is_unclear([1.0], blind=False)


@pytest.mark.parametrize(
    ("active", "expected"),
    [
        ((0, 0, 0), (None, None)),
        ((1, 0, 0), ("early warning", (61, 120))),
        ((1, 1, 0), ("rising", (31, 60))),
        ((1, 1, 1), ("imminent", (0, 30))),
        ((1, 0, 1), ("imminent", (0, 30))),
        ((0, 1, 1), (None, None)),
    ],
)
def test_urgency_follows_the_shortest_active_horizon(active, expected):
    scale = UrgencyScale([120, 60, 30])
    assert scale.levels[scale.level(np.array(active, bool))] == expected


def test_the_range_is_within_the_first_horizon_exactly_when_it_alerts():
    scale = UrgencyScale([60, 120, 30])
    for active in product([False, True], repeat=3):
        bounds = scale.levels[scale.level(np.array(active))].time_to_failure
        assert (bounds is not None and bounds[1] <= 60) == active[0]
