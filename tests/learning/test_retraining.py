"""From history to a promoted model and back, through a real child process."""

import sqlite3
import time

import pytest
from learning.sites import Site

from mild_runtime.store.database import Store

LEARNING = {"compare_on": 2}


def trained(site):
    """The newest model, once its child has ended."""
    deadline = time.monotonic() + 300
    while (model := site.learning.retraining.models.all[site.get("models")[0]["id"]]).state == "training":
        assert time.monotonic() < deadline
        site.tend()
        time.sleep(0.1)
    return site.get(f"models/{model.id}")


@pytest.fixture(scope="module")
def shadowed(tmp_path_factory):
    file = tmp_path_factory.mktemp("site") / "state.db"
    site = Site(Store(f"sqlite:///{file}"), learning=LEARNING)
    site.run(80)
    for _ in range(8):
        site.fail_suddenly()
    assert site.counts() == {"missed": 8}
    assert site.call("POST", "models").status_code == 202
    assert site.call("POST", "models").status_code == 409
    model = trained(site)
    assert (model["state"], model["intents"], model["failures"]) == ("shadow", ["api"], 8), model["reason"]
    site.learning.close()
    return file, site.clock.now()


@pytest.fixture
def resume(shadowed, tmp_path):
    """A controller that starts on a copy of that state."""

    def resume(**learning):
        sqlite3.connect(shadowed[0]).backup(sqlite3.connect(tmp_path / "state.db"))
        site = Site(Store(f"sqlite:///{tmp_path}/state.db"), shadowed[1], learning=LEARNING | learning)
        site.run(2)
        return site

    return resume


def test_a_model_is_promoted_once_later_failures_show_it_better_and_can_be_put_back(resume):
    site = resume()
    site.fail_suddenly()
    assert site.get("models/1")["state"] == "shadow"
    assert site.counts() == {"missed": 9}
    site.fail_suddenly()
    model = site.get("models/1")
    assert model["state"] == "active"
    assert [model["comparison"][side]["warned"] for side in ("candidate", "incumbent")] == [2, 0]
    site.fail_suddenly()
    assert site.counts() == {"missed": 10, "warned": 1}
    site.restart()
    site.run(1)
    assert (site.forecast("api").model, site.forecast("jobs").model) == ("site", "general")

    assert site.call("POST", "models/1/rollback").json["state"] == "retired"
    site.run(1)
    assert (site.forecast("api").model, site.forecast("api").blind) == ("general", None)
    assert site.call("POST", "models/1/rollback").status_code == 409
    events = [each["event"] for each in site.get("audit?subject=model 1")]
    assert events == ["retired", "active", "shadow", "training"]


def test_a_model_that_cries_wolf_is_rejected(resume):
    site = resume()
    site.run(disk=range(30, 90, 3))
    site.run(50)
    site.fail_suddenly()
    site.fail_suddenly()
    model = site.get("models/1")
    assert (model["state"], site.forecast("api").model) == ("rejected", "general")
    assert "false alarms" in model["reason"]


def test_promotion_can_be_left_to_the_operator_and_lasts_while_the_objective_does(resume):
    site = resume(auto_promote=False, compare_on=1)
    site.fail_suddenly()
    assert (site.get("models/1")["state"], site.get("models/1")["comparison"]["better"]) == ("shadow", True)
    assert site.call("POST", "models/1/promote").json["state"] == "active"
    site.call("POST", "intents", {"name": "room", "objective": "disk < 95"})
    site.run(1)
    assert (site.forecast("api").model, site.forecast("api").blind) == ("site", None)

    site.settings = Site(intents={"api": {"objective": "latency < 500"}}).settings
    site.restart()
    site.run(1)
    assert site.forecast("api").model == "general"


def test_a_schedule_retrains_and_a_failure_says_why():
    site = Site(learning={"retrain_every": "20min"})
    site.run(100)
    assert site.get("models") == []
    site.run(150)
    model = trained(site)
    assert (model["id"], model["state"], model["requested_by"]) == (1, "failed", "controller")
    assert "too few failures" in model["reason"]
    assert site.call("POST", "models/1/promote").status_code == 409


def test_training_ends_when_it_is_rejected_or_the_controller_restarts():
    site = Site()
    site.run(5)
    site.call("POST", "models")
    site.tend()
    child = site.learning.retraining._child
    assert site.call("POST", "models/1/reject").json["state"] == "rejected"
    site.tend()
    assert not child.running
    site.call("POST", "models")
    site.restart()
    site.tend()
    assert "restarted" in site.get("models/2")["reason"]
