"""The KPI history: what is kept, for how long, and how it is served."""

import numpy as np
from learning.sites import Site

from mild_runtime.records import moment
from mild_runtime.store.database import Store
from mild_runtime.store.history import BLOCK, PAGE, History


def read(history, names, first, steps):
    values = np.full((steps, len(names)), np.nan)
    for columns, times, block in history.scan(names, first * 5, (first + steps - 1) * 5):
        values[np.ix_(np.rint(times / 5).astype(int) - first, columns)] = block
    return values


def test_series_read_back_across_blocks_and_pages_and_a_write_only_fills_gaps():
    store, names = Store("sqlite://"), [f"kpi {n}" for n in range(PAGE + 3)]
    values = np.random.default_rng(0).normal(size=(2 * BLOCK + 7, len(names))).astype(np.float32)
    holed = np.where(values > 1, np.nan, values)
    History(store, lambda: None).write(names, 1001, 5, holed)
    reopened = History(store, lambda: None)
    np.testing.assert_array_equal(read(reopened, names[::-1], 1001, len(values)), holed[:, ::-1])
    reopened.write(names, 1001, 5, np.full(values.shape, 9.0))
    np.testing.assert_array_equal(read(reopened, names, 1001, len(values)), np.where(values > 1, 9, values))


def test_the_oldest_blocks_go_when_the_history_is_too_large():
    history = History(Store("sqlite://"), lambda: None)
    history.write(["a"], 0, 5, np.random.default_rng(0).normal(size=(10 * BLOCK, 1)))
    history.prune(0, limit := history.size() // 2)
    assert 0.7 * limit < history.size() <= limit
    assert np.isnan(read(history, ["a"], 0, BLOCK)).all()
    assert not np.isnan(read(history, ["a"], 9 * BLOCK, BLOCK)).any()


def test_history_older_than_the_retention_is_dropped_and_zero_keeps_none():
    site = Site(forecast=False, learning={"retention": "20min"})
    site.run(760)
    assert 1200 <= site.clock.now() - site.learning.recorder.earliest() < 1200 + (BLOCK + 40) * 5
    forgetful = Site(forecast=False, learning={"retention": "0s"})
    forgetful.run(30)
    assert forgetful.learning.recorder.earliest() is None
    assert forgetful.call("POST", "models").status_code == 409


def test_a_chart_keeps_the_worst_of_each_span_and_shows_gaps_and_the_latest_step():
    site = Site()
    since = moment(site.clock.now() + 5).strftime("%Y-%m-%dT%H:%M:%SZ")
    site.run(latency=[20] * 14 + [90] + [20] * 5 + [None] * 10 + [20] * 9 + [70])
    chart = site.get(f"intents/api/history?since={since}&points=4")
    assert [value and round(value, -1) for value in chart["value"]] == [20, 90, None, 70]
    assert np.diff(chart["times"]).tolist() == [50] * 3
    assert 0 <= chart["risk"][-1] <= 1
    assert site.call("GET", "intents/nobody/history").status_code == 404
    assert site.call("GET", "intents/api/history?since=2999-01-01T00:00:00Z").status_code == 422


def test_a_restart_is_warm_at_its_first_step():
    site = Site()
    site.run(1)
    assert "warming up" in site.forecast("api").blind
    site.run(100)
    site.learning.close()
    site.restart()
    site.run(1)
    assert site.forecast("api").blind is None
    assert "being learned" not in site.assurance.drift.of["api"].reason


def test_an_added_intent_starts_warm_and_changes_no_other_forecast():
    changed, untouched = Site(), Site()
    for site in changed, untouched:
        site.run(85)
    assert changed.call("POST", "intents", {"name": "room", "objective": "disk < 95"}).status_code == 201
    for site in changed, untouched:
        site.run(1)
    assert changed.forecast("room").blind is None
    assert "being learned" not in changed.assurance.drift.of["room"].reason
    risks = []
    for site in changed, untouched:
        risks.append([site.run(latency=[x]) or site.forecast("api").risk for x in np.linspace(20, 95, 30)])
    assert max(risks[0]) > 0.5
    np.testing.assert_allclose(*risks, atol=1e-5)
