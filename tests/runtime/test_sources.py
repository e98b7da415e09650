"""Service KPIs, from a real Prometheus and from exporters on loopback."""

import json
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mild_lab.waiting import wait_for
from mild_runtime.intents.config import Config
from mild_runtime.telemetry.fetch import TIMED_OUT
from mild_runtime.telemetry.prometheus import Prometheus
from mild_runtime.telemetry.reading import NoData
from mild_runtime.telemetry.services import ServiceKpis


class Threads:
    """A scheduler whose clock the test may set."""

    time = None

    def now(self):
        return self.time or time.time()

    def gather(self, tasks, timeout):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda task: task(), tasks))


class Exporter(ThreadingHTTPServer):
    def __init__(self):
        self.pages = {}
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = self.server.pages.get(self.path)
            self.send_response(500 if page is None else 200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write((page() if callable(page) else page or "").encode())

        def log_message(self, *_):
            pass


@pytest.fixture(scope="module")
def exporter():
    with Exporter() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def prometheus(exporter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    job = {"job_name": "a", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
    config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    # Debian's build would otherwise share the machine's own data folder.
    argv = [
        "prometheus",
        "--config.file=config.yaml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(argv, cwd=folder, stderr=subprocess.DEVNULL) as process:
        yield f"http://{address}"
        process.kill()


def sources(clock=None, **config):
    return ServiceKpis(Config.model_validate({"step": "1s", **config}), clock or Threads())


def scraped(exporter, kpi, *pages):
    """The reading after each page, ten seconds apart."""
    clock = Threads()
    source = sources(clock, kpis={"kpi": {"scrape": f"{exporter.url}/page", **kpi}})
    readings = []
    for number, page in enumerate(pages):
        exporter.pages["/page"], clock.time = page, 1000 + 10 * number
        readings.append(source.read()["kpi"])
    return readings


def histogram(fast, slow, slowest, total):
    counts = {"0.1": fast, "0.5": fast + slow, "+Inf": fast + slow + slowest}
    buckets = "".join(f't_bucket{{le="{le}"}} {count}\n' for le, count in counts.items())
    return f"# TYPE t histogram\n{buckets}t_count {counts['+Inf']}\nt_sum {total}\n"


def requests_page(good, bad=None):
    errors = f'r_total{{code="500"}} {bad}\n' if bad else ""
    return f'# TYPE r_total counter\nr_total{{code="200"}} {good}\n{errors}'


@pytest.mark.parametrize(
    ("kpi", "pages", "value"),
    [
        ({"metric": "q", "labels": {"a": 'x"y'}, "scale": 2}, ['q{a="x\\"y"} 4\nq{a="z"} 9\nqq 1\n'], 8),
        ({"metric": "q"}, ["# TYPE q gauge\nq 4 995.5\n# EOF\n"], 4),
        ({"metric": "r_total"}, [requests_page(100, 1), requests_page(150, 11)], 6),
        ({"metric": "r"}, [requests_page(100), requests_page(150)], 5),
        ({"metric": "n"}, ["# TYPE n counter\nn 1\n", "# TYPE n counter\nn 21\n"], 2),
        ({"metric": "n", "rate": True, "window": "20s"}, ["n 0\n", "n 0\n", "n 10\n", "n 50\n"], 2.5),
        ({"metric": "t", "quantile": 0.9}, [histogram(500, 0, 0, 1), histogram(580, 20, 0, 9)], 0.3),
        ({"metric": "t_bucket", "quantile": 0.9}, [histogram(0, 0, 0, 0), histogram(1, 1, 8, 9)], 0.5),
        ({"metric": "t"}, [histogram(10, 0, 0, 1), histogram(20, 10, 0, 5)], 0.2),
        (
            {"metric": "s", "quantile": 0.9},
            ['# TYPE s summary\ns{quantile="0.9"} 7\ns_sum 1\ns_count 1\n'],
            7,
        ),
        (
            {"metric": "r", "labels": {"code": 500}, "per": "r"},
            [requests_page(10), requests_page(40, 10)],
            0.25,
        ),
        ({"metric": "used", "per": "size"}, ["used 3\nsize 4\n"], 0.75),
    ],
)
def test_scraped_values(exporter, kpi, pages, value):
    assert scraped(exporter, kpi, *pages)[-1].value == pytest.approx(value)


@pytest.mark.parametrize(
    ("kpi", "pages", "reason"),
    [
        ({"metric": "q"}, ["q NaN\n"], "nan"),
        ({"metric": "q"}, ['q{a="1"} 1\nq{a="2"} 1\n'], "2 series"),
        ({"metric": "q"}, ["<html>"], "no metric q"),
        ({"metric": "q"}, ["q lots\n"], "cannot be read"),
        ({"metric": "q"}, [None], "HTTP 500"),
        ({"metric": "q"}, ["q 1 5000\n"], "stale"),
        ({"metric": "r"}, [requests_page(100)], "second scrape"),
        ({"metric": "r"}, [requests_page(100), requests_page(3)], "restarted"),
        ({"metric": "t", "quantile": 0.5}, [histogram(5, 0, 0, 1)] * 2, "no observations"),
        ({"metric": "q"}, ["#" * 32_000_001], "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_scraped_says_why(exporter, kpi, pages, reason):
    reading = scraped(exporter, kpi, *pages)[-1]
    assert reading.value is None and reason in reading.reason


@pytest.mark.parametrize("others", [0, 40], ids=["alone", "in batches"])
def test_queries_give_one_fresh_number_or_a_reason(exporter, prometheus, others):
    frozen_at = None

    def page():
        stamp = int(1000 * (frozen_at or time.time()))
        return f'q{{a="x\\"y"}} 4\nq{{a="z"}} 6\npushed 1 {stamp}\n'

    exporter.pages["/metrics"] = page
    queries = {
        "one": 'q{a="x\\"y"}',
        "scalar": "scalar(sum(q))",
        "defaulted": "sum(errors) or vector(0)",
        "remembered": "sum(max_over_time(q[1h]))",
        "pushed": "pushed",
        "two": "q",
        "none": "absent_metric",
        "nan": "sum(q) * 0 / 0",
        "infinite": "sum(q) / 0",
        "refused": "q + on() q",
    } | {f"k{number}": f"{number} # a comment" for number in range(others)}
    source = sources(prometheus=prometheus, step="300ms", kpis={k: {"promql": q} for k, q in queries.items()})

    def row_where(condition, what):
        return wait_for(lambda: (row := source.read()) and condition(row) and row, what, timeout=60)

    values = {"one": 4, "scalar": 10, "defaulted": 0, "remembered": 6 + 4, "pushed": 1}
    values |= {f"k{number}": number for number in range(others)}
    reasons = {"two": "2 series", "none": "no series", "nan": "nan", "infinite": "inf", "refused": "refused"}
    row_where(lambda row: {name: row[name].value for name in values} == values, "the values")
    row_where(lambda row: all(text in row[name].reason for name, text in reasons.items()), "the reasons")
    ages = set()
    row_where(lambda row: ages.add(row["pushed"].age_s) or len(ages) > 20, "the scrape interval to show")

    frozen_at = time.time()
    row_where(lambda row: "stale" in (row["pushed"].reason or "") and row["one"].value == 4, "a stale value")
    del exporter.pages["/metrics"]
    row_where(lambda row: "no longer being scraped" in (row["remembered"].reason or ""), "a stopped exporter")
    exporter.pages["/metrics"], frozen_at = page, None
    row_where(lambda row: row["pushed"].value == 1 and row["remembered"].value == 10, "recovery")


def test_a_thousand_queries_take_few_requests_though_one_is_refused(prometheus, monkeypatch):
    queries = {f"k{n}": f"vector({n})" for n in range(1000)} | {"k500": 'label_replace(up, "a", "", "", "(")'}
    source = sources(prometheus=prometheus, step="15s", kpis={k: {"promql": q} for k, q in queries.items()})
    wait_for(lambda: source.read()["k1"].value, "Prometheus")
    asked, query = [], Prometheus.query
    monkeypatch.setattr(Prometheus, "query", lambda *both: asked.append(both) or query(*both))
    row = source.read()
    assert "refused" in row.pop("k500").reason
    assert all(reading.value == int(name[1:]) for name, reading in row.items())
    assert len(asked) == 26


def test_a_slow_query_blinds_its_batch_for_one_step_only(prometheus, monkeypatch):
    kpis = {f"k{n}": {"promql": f"vector({n})"} for n in range(48)}
    source, query = sources(prometheus=prometheus, step="15s", kpis=kpis), Prometheus.query
    wait_for(lambda: all(each.reason is None for each in source.read().values()), "Prometheus")

    def slow_for_one(server, text):
        if "vector(4)" in text:
            raise NoData(f"{TIMED_OUT} 9s")
        return query(server, text)

    monkeypatch.setattr(Prometheus, "query", slow_for_one)
    blind = [[name for name, each in source.read().items() if each.reason] for _ in range(3)]
    assert blind == [["k3", "k4", "k5"], ["k4"], ["k4"]]


def test_a_reload_keeps_the_rates_of_unchanged_kpis(exporter):
    clock, kpi = Threads(), {"scrape": f"{exporter.url}/page", "metric": "r"}
    source = sources(clock, kpis={"old": kpi})
    exporter.pages["/page"], clock.time = requests_page(100), 1000
    source.read()
    source.reconfigure(Config.model_validate({"step": "1s", "kpis": {"old": kpi, "new": kpi}}))
    exporter.pages["/page"], clock.time = requests_page(150), 1010
    assert [each.value for each in source.read().values()] == [5, None]


def test_a_password_in_a_url_reaches_no_reason(exporter):
    url = exporter.url.replace("//", "//user:hunter2@")
    reason = sources(prometheus=url, kpis={"kpi": {"promql": "up"}}).read()["kpi"].reason
    assert "HTTP 500" in reason and "hunter2" not in reason


def test_sri_falls_with_failures_and_with_lateness(exporter):
    clock = Threads()
    clock.time = 1000

    def slow():
        clock.time += 0.4
        return "ok"

    exporter.pages |= {"/ok": "ok", "/slow": slow}

    def sri(*paths):
        return (
            sources(clock, kpis={"sri": {"probe": [exporter.url + path for path in paths]}})
            .read()["sri"]
            .value
        )

    assert [sri("/ok"), sri("/ok", "/broken"), sri("/slow")] == [100, 50, pytest.approx(25)]
