"""Labels from breaches, and from what the controller and its operators know."""

from dataclasses import replace

import numpy as np
import pytest

from mild_runtime.errors import InputError
from mild_runtime.intents.objective import Objective
from mild_runtime.learning.verdicts import IncidentVerdict
from mild_runtime.records import moment
from mild_training.calibration import calibrate
from mild_training.dataset import Dataset
from mild_training.self_labels import Goal, Report, learnable, self_label
from mild_training.settings import DEFAULT

GOALS = {"a": Goal(Objective.parse("x < 50"), 3), "b": Goal(Objective.parse("y > -50"), 3)}


def recording(x=(), y=(), peak=100):
    """Each KPI goes the wrong way for 80 steps from each of its onsets, and passes its limit half way."""
    values = np.random.default_rng(0).normal(size=(3000, 2))
    for column, (onsets, sign) in enumerate(((x, 1), (y, -1))):
        for onset in onsets:
            values[onset : onset + 80, column] += sign * np.linspace(0, peak, 80)
    return Dataset(["x", "y"], [], values, [])


def said(word, **cause):
    return IncidentVerdict(
        incident_id=1, verdict=word, cause=cause or None, comment="", by="me", at=moment(0)
    )


def victims(data):
    return ["ab"[f.intent] for f in data.failures if f.victim]


def test_the_failure_comes_from_the_objective_and_the_onset_from_the_data():
    data = recording(x=[500], y=[1500])
    data.values[1000:1002, 0] = 99
    data.values[2000:2050] = np.nan
    labelled = self_label(data, GOALS)
    assert [f.intent for f in labelled.failures] == [0, 1]
    times = [(f.start, f.failure) for f in labelled.failures]
    np.testing.assert_allclose(times, [(500, 542), (1500, 1542)], atol=3)
    with pytest.raises(InputError, match="needs 3, and a has 1, b has 1"):
        learnable(labelled)


def test_the_later_onset_is_the_victim_unless_the_links_or_the_operator_say_otherwise():
    data = recording(x=[500], y=[515])
    assert victims(self_label(data, GOALS)) == ["b"]
    links = [Report("a", 530, 580, "s1-s2"), Report("b", 545, 595, "s3-s4")]
    assert victims(self_label(data, GOALS, links)) == []
    corrected = [Report(name, 530, 595, verdict=said("corrected", kind="intent", name="b")) for name in "ab"]
    assert victims(self_label(data, GOALS, corrected)) == ["a"]


def test_a_rise_that_broke_nothing_is_healthy_only_if_nothing_stopped_it():
    data, rise = recording(x=[500], peak=40), slice(510, 580)

    def labelled(**known):
        return self_label(data, GOALS, [Report("a", 540, 585, **known)])

    assert labelled().healthy[rise].all()
    assert not labelled(prevented=True).usable[rise].any()
    assert labelled(prevented=True, verdict=said("dismissed")).healthy[rise].all()
    assert labelled(verdict=said("confirmed")).covered[rise, 0].all()


def test_maintenance_teaches_nothing_and_a_dismissed_breach_is_no_failure():
    data, maintenance = recording(x=[500, 1500]), np.zeros(3000, bool)
    maintenance[520:560] = maintenance[2000:2100] = True
    labelled = self_label(data, GOALS, [Report("a", 1530, 1580, verdict=said("dismissed"))], maintenance)
    assert labelled.failures == []
    assert not labelled.usable[505:580].any() and not labelled.usable[2000:2100].any()
    assert labelled.healthy[1500:1580].all()


def test_a_rise_is_not_healthy_when_lost_samples_hide_how_it_ended():
    data = recording(x=[500, 1500])
    data.values[1540:1580:2, 0] = np.nan
    labelled = self_label(data, GOALS)
    assert len(labelled.failures) == 1
    assert not labelled.healthy[1505:1580].any()
    assert labelled.healthy[1000:1400].all()


@pytest.mark.parametrize(("peak", "forgiven"), [(46, True), (30, False)])
def test_an_alert_in_a_near_miss_does_not_raise_the_threshold(peak, forgiven):
    data = recording(x=[500, 1000, 1500])
    data.values[2000:2080, 0] += np.linspace(0, peak, 80)
    labelled = self_label(data, {"a": GOALS["a"]})
    scores = np.clip(data.values[:, :1, None] / 20, 0, 1) * np.where(labelled.covered, 0.999, 0.97)[..., None]
    ((rule,),) = calibrate(labelled, scores, range(3000), replace(DEFAULT, horizons=(40,)))
    assert labelled.healthy[2000:2080].all()
    assert (rule.threshold < 0.97) == forgiven
