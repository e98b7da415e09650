"""Writes tests/store/released/REVISION.sql: today's schema, with what a controller stores in a few minutes.

Run it when a release adds a revision. The tests then migrate that copy for ever.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from mild_lab.faults import Fault
from mild_lab.layout import load_layout
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.settings import load_settings
from mild_runtime.northbound.api import create_api
from mild_runtime.shipped import locate
from mild_runtime.store.database import Store
from mild_runtime.store.engines import revisions
from mild_runtime.store.folder import file_url

LATER = {"ends_at": "2100-01-01T00:00:00Z", "comment": "kept"}
REQUESTS = [
    ("POST", "remediations/1/approve", None),
    ("PUT", "incidents/1/verdict", {"verdict": "confirmed"}),
    ("PUT", "intents/disk", {"objective": "storage_pct < 99"}),
    ("POST", "tokens", {"name": "wall", "role": "viewer"}),
    ("POST", "silences", {"matchers": [{"name": "intent", "value": "disk"}], **LATER}),
    ("POST", "maintenance", {"target": "4", "starts_at": "2099-01-01T00:00:00Z", **LATER}),
]


def fill(store: Store) -> None:
    world = World(load_layout(locate("edge_cloud", "topology")), seed=7)
    site = Simulation(world, load_settings(locate("lab/mild.yaml", "topology")))
    site.start_controller(store)
    site.run(15)
    world.inject(Fault("cross_traffic", size=2, ramp=0))
    site.run(25)
    client = create_api(site.assurance, "first").test_client()
    for method, path, body in REQUESTS:
        answer = client.open(
            f"/api/v1/{path}", method=method, json=body, headers={"Authorization": "Bearer first"}
        )
        assert answer.status_code < 300, answer.text
    site.run(40)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, closing(Store(file_url(path := Path(folder) / "state.db"))) as store:
        fill(store)
        with closing(sqlite3.connect(path)) as connection:
            kept = Path(__file__).parents[1] / "tests" / "store" / "released" / f"{revisions()[0]}.sql"
            kept.write_text("\n".join(connection.iterdump()) + "\n")
