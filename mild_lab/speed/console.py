"""Times the console in Chromium, from asking for a page until its figures have been painted."""

import math
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from statistics import median
from typing import Any

import yaml

from mild_lab.errors import UnfitMachine
from mild_lab.machine.namespace import require_programs
from mild_lab.sim.live import simulated_lab
from mild_lab.waiting import wait_for

READY_WHEN = {"": "tbody .badge", "map": "[data-map] .switch", "intents/i0": ".chart .line"}
_MAX_HOSTS = 40
_PAINTED_AT = """
const look = () => requestAnimationFrame(() =>
    document.querySelector(%r) ? setTimeout(() => (window.paintedAt = performance.now())) : look());
look();
"""


def large_site(folder: Path, intents: int, switches: int) -> tuple[Path, dict[str, Any]]:
    """The topology file of a grid with gaps in it, and intents between its hosts."""
    chance, width = random.Random(0), math.ceil(math.sqrt(2 * switches))
    links = [(f"s{n - 1}:1", f"s{n}:2") for n in range(1, switches) if n % width]
    links += [
        (f"s{n - width}:3", f"s{n}:4")
        for n in range(width, switches)
        if not n % width or chance.random() < 0.4
    ]
    places = chance.sample(range(switches), min(switches, _MAX_HOSTS))
    hosts = {f"h{n}": {"at": f"s{at}:5", "ip": f"10.0.0.{n + 1}"} for n, at in enumerate(places)}
    topology = {
        "switches": {f"s{n}": {"dpid": n + 1} for n in range(switches)},
        "links": [{"ends": list(ends), "capacity": "1Gbit/s"} for ends in links],
        "hosts": hosts,
    }
    (path := folder / "grid.yaml").write_text(yaml.safe_dump(topology))
    pairs = (chance.sample([host["ip"] for host in hosts.values()], 2) for _ in range(intents))
    return path, {
        f"i{n}": {"objective": "path_load < 80", "traffic": {"from": a, "to": b, "tcp_port": 10_000 + n}}
        for n, (a, b) in enumerate(pairs)
    }


def time_console(folder: Path, intents: int, switches: int, loads: int) -> dict[str, Any]:
    require_programs({"chromium": "chromium"})
    if not find_spec("playwright"):
        raise UnfitMachine("Playwright is needed; run: pip install playwright")
    topology, declared = large_site(folder, intents, switches)
    # The browser is driven from a process of its own, because this one is busy being the switches.
    with (
        simulated_lab(topology, folder, {"intents": declared}) as lab,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as driver,
    ):
        wait_for(lambda: lab.rest.get("status")["intents"]["compliant"] == intents, "every intent", 180, 1)
        secret = lab.rest.token_file.read_text().strip()
        return {"ready_ms": driver.submit(_time_pages, lab.rest.url, secret, loads).result()}


def _time_pages(url: str, secret: str, loads: int) -> dict[str, dict[str, int]]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=which("chromium"))

        def load(path: str) -> float:
            with browser.new_context() as context:
                page = context.new_page()
                page.add_init_script(_PAINTED_AT % READY_WHEN[path])
                page.goto(f"{url}/#/{path}?token={secret}", wait_until="commit")
                return page.wait_for_function("() => window.paintedAt", polling=200).json_value()

        taken = {path: [load(path) for _ in range(loads)] for path in READY_WHEN}
    return {
        f"/#/{path}": {"median": round(median(times)), "worst": round(max(times))}
        for path, times in taken.items()
    }
