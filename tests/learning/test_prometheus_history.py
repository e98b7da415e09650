"""Backfill and the scorecard, from a real Prometheus that holds a past."""

import json
import socket
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest
import requests
import yaml
from learning.sites import CONFIG, Site
from learning.test_scorecard import EVENTFUL, scorecard

from mild_cli.failures import Failed
from mild_runtime.learning import backfill

KPIS = {"latency": {"promql": "latency"}, "queue": {"promql": "queue"}}


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """Its address, and the time of its last sample. `queue` has two series."""
    folder, end = tmp_path_factory.mktemp("prometheus"), int(time.time()) // 5 * 5 - 600
    noisy = np.random.default_rng(0).normal(EVENTFUL, 0.5)
    lines = [
        f"{series} {value} {end - 5 * (len(noisy) - 1 - at)}"
        for series in ("latency", 'queue{pod="a"}', 'queue{pod="b"}')
        for at, value in enumerate(noisy)
    ]
    (folder / "past").write_text("\n".join([*lines, "# EOF\n"]))
    (folder / "config.yaml").write_text("{}")
    load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "past", "data"]
    subprocess.run(load, cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = "--config.file=config.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
    with subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not is_ready(address):
            time.sleep(0.05)
        yield f"http://{address}", end
        process.kill()


def is_ready(address):
    try:
        return requests.get(f"http://{address}/-/ready", timeout=5).ok
    except requests.ConnectionError:
        return False


def test_a_first_start_is_warm_at_once_for_the_queries_that_give_one_series(past, caplog, monkeypatch):
    monkeypatch.setattr(backfill, "MAX_POINTS", 1000)
    site = Site(now=past[1], prometheus=past[0], kpis=KPIS, learning={"backfill": "3h"})
    site.run(1)
    assert site.forecast("api").blind is None
    assert "warming up" in site.forecast("jobs").blind
    assert "queue: the query gives 2 series" in caplog.text
    values = [x for x in site.get("intents/api/history?points=10000")["value"] if x is not None]
    np.testing.assert_allclose(values[:-1], EVENTFUL, atol=2.5)


def test_a_range_is_scored_and_saved_as_a_table_that_scores_the_same(past, tmp_path):
    config, table = tmp_path / "mild.yaml", tmp_path / "past.csv"
    keys = CONFIG | {"prometheus": past[0], "kpis": KPIS}
    config.write_text(yaml.safe_dump(keys))
    with pytest.raises(Failed, match=r"kpis\.queue: the query gives 2 series"):
        scorecard("--config", config, "--since", "2h")
    config.write_text(yaml.safe_dump(keys | {"kpis": KPIS | {"queue": {"promql": "absent_metric"}}}))
    card = json.loads(scorecard("--config", config, "--since", "2h", "--save", table, "--json"))
    assert [card["model"][count] for count in ("warned", "missed", "false")] == [1, 1, 1]
    assert json.loads(scorecard(table, "--config", config, "--json"))["intents"] == card["intents"]


def test_a_prometheus_that_hangs_is_soon_left_alone_and_asked_again_later(monkeypatch):
    monkeypatch.setattr(backfill, "TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        kpis = KPIS | {f"k{n}": {"promql": f"k{n}"} for n in range(9)}
        site = Site(prometheus=f"http://127.0.0.1:{mute.getsockname()[1]}", kpis=kpis)
        mute.setblocking(False)

        def requests_made():
            count = 0
            with suppress(BlockingIOError):
                while mute.accept()[0].close() is None:
                    count += 1
            return count

        site.run(10)
        assert requests_made() == 2
        site.run(60)
        assert requests_made() == 2
