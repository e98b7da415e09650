"""What the scorecard counts, live and on a table, and how verdicts change it."""

import json

import numpy as np
import pandas as pd
import pytest
from learning.sites import DAY, Site
from typer.testing import CliRunner

from mild_cli.scorecard_command import commands
from mild_runtime.errors import InputError
from mild_runtime.learning.scorecard import Score, compare

CALM = [20] * 60
SLOW, SCARE = ([*np.linspace(20, peak, 50), *[peak] * 4, *CALM] for peak in (130, 88))
EVENTFUL = [*CALM, *SLOW, *SCARE, *[300] * 6, *CALM]


def scorecard(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def site():
    site = Site()
    site.run(latency=EVENTFUL)
    return site


def test_a_table_scores_as_the_controller_did(site, tmp_path):
    assert site.counts() == {"warned": 1, "missed": 1, "false": 1}
    assert site.counts("limit") == {"missed": 2}
    live = site.get("scorecard")["model"]
    assert 25 < live["lead_s"] < 36 * 5
    assert site.get("scorecard?intent=jobs")["intents"] == {}

    chart = site.get("intents/api/history?points=10000")
    pd.DataFrame({"latency": chart["value"]}).dropna().to_csv(table := tmp_path / "t.csv", index_label="t")
    arguments = table, "--objective", "api=latency<100"
    assert json.loads(scorecard(*arguments, "--step", "5s", "--json"))["model"] == live
    assert f"{live['lead_s'] / 5:.0f} steps" in scorecard(*arguments)
    assert json.loads(scorecard(*arguments, "--for", 8, "--json"))["model"]["missed"] == 0
    with pytest.raises(InputError, match="did you mean 'latency'"):
        scorecard(table, "--objective", "api=latncy<100")
    with pytest.raises(InputError, match="a table needs intents"):
        scorecard(table)


def test_the_unsure_incident_is_reviewed_first_and_the_operators_word_wins(site):
    scare, *others = [each["incident"] for each in site.get("reviews")]
    assert scare["violated_at"] is None and scare["id"] < max(each["id"] for each in others)
    route = f"incidents/{scare['id']}/verdict"
    assert site.call("PUT", route, {"verdict": "confirmed", "comment": "fixed by hand"}).status_code == 200
    assert site.counts() == {"warned": 1, "missed": 1, "prevented": 1}
    assert len(site.get("reviews")) == len(others)
    assert site.get("audit")[0]["note"] == "fixed by hand"

    site.call("PUT", f"incidents/{others[0]['id']}/verdict", {"verdict": "dismissed"})
    assert site.counts() == {"warned": 1, "prevented": 1}
    assert [each["verdict"] for each in site.get("verdicts")] == ["dismissed", "confirmed"]
    assert site.call("DELETE", route).status_code == 204
    assert site.counts() == {"warned": 1, "false": 1}

    typo = {"verdict": "corrected", "cause": {"kind": "intent", "name": "job"}}
    assert "did you mean 'jobs'" in site.call("PUT", route, typo).json["detail"]
    assert site.call("PUT", route, {"verdict": "corrected"}).status_code == 422
    assert site.call("PUT", "incidents/99/verdict", {"verdict": "dismissed"}).status_code == 404


def test_one_failure_counts_once_across_lost_data_and_a_restart():
    site = Site(forecast=False)
    site.run(latency=[20] * 5 + [300] * 5 + [None] * 10 + [300] * 10)
    site.clock.sleep(600)
    site.restart()
    site.run(latency=[300] * 5 + [20] * 10)
    assert site.counts() == {"missed": 1}


def test_a_dismissed_alert_is_held_back_the_next_day_at_that_hour_until_it_goes_further():
    site = Site()

    def scare_after(seconds, course=SCARE):
        site.clock.sleep(seconds)
        site.restart()
        site.run(latency=[*CALM, *course])
        return len(site.get("incidents"))

    assert scare_after(0) == 1
    site.call("PUT", "incidents/1/verdict", {"verdict": "dismissed"})
    assert scare_after(DAY) == 1
    assert scare_after(DAY / 2) == 2
    assert scare_after(DAY / 2, SLOW) == 3
    assert site.counts() == {"false": 2, "warned": 1}


@pytest.mark.parametrize(
    ("candidate", "decided", "better"),
    [
        ({"warned": 5, "false": 2, "lead_s": 100}, True, True),
        ({"warned": 4, "missed": 1, "false": 2, "lead_s": 95}, True, False),
        ({"warned": 5, "false": 3, "lead_s": 100}, True, False),
        ({"warned": 5, "false": 0, "lead_s": 50}, True, False),
    ],
)
def test_better_means_ahead_in_one_respect_and_behind_in_none(candidate, decided, better):
    incumbent = Score(warned=4, missed=1, false=2, lead_s=100)
    result = compare(Score(**candidate), incumbent, 5)
    assert (result.decided, result.better) == (decided, better)
    assert not compare(Score(**candidate), incumbent, 6).better
