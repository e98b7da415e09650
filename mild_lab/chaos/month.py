"""One controller through a simulated month of faults and remediations: its memory and database by day."""

import gc
import random
import resource
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from mild_lab.faults import KINDS, Fault
from mild_lab.layout import load_layout
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.config import Mode
from mild_runtime.intents.settings import load_settings
from mild_runtime.network.rules import COOKIE
from mild_runtime.shipped import locate
from mild_runtime.store.database import Store
from mild_runtime.store.folder import DATABASE_FILE, file_url

DAY_S = 86_400
_FAULT_EVERY, _FAULT_STEPS = 180, 90


class Day(NamedTuple):
    day: int
    resident_mb: float
    objects: int
    database_mb: float
    history_days: float
    incidents: int
    remediations: int


class _Hurried(Simulation):
    """The world lives one second for each step of the controller, whose clock covers the whole step."""

    def __init__(self, world: World, step: int, history_s: float, database: Path) -> None:
        self._step, self._history_s, self._database = step, history_s, database
        settings = load_settings(locate("lab/mild.yaml", "topology"))
        super().__init__(world, replace(settings, description=world.layout, bundle=None))

    def start_controller(self, store: Store) -> None:
        config = self._settings.config
        learning = config.learning.model_copy(update={"retention": self._history_s})
        changes = {"step": self._step, "mode": Mode.AUTO, "model": None, "learning": learning}
        self._settings = replace(self._settings, config=config.model_copy(update=changes))
        super().start_controller(Store(file_url(self._database)))

    def long_step(self) -> None:
        self.clock.jump(self._step - 1)
        for host, place in self.world.network.places.items():  # Or they would be forgotten within hours.
            self.assurance.packet_in(place, self.world.network.greeting(host), COOKIE)
        self.step()


def live(folder: Path, seed: int, days: int, step: int, history_days: float) -> Iterator[Day]:
    world, chance = World(load_layout(locate("edge_cloud", "topology")), seed), random.Random(seed)
    site = _Hurried(world, step, history_days * DAY_S, folder / DATABASE_FILE)
    with closing(site.assurance.store) as store:
        for number in range(days * DAY_S // step):
            if number % _FAULT_EVERY == 0:
                world.inject(Fault(chance.choice(list(KINDS)), size=chance.uniform(1, 2)))
            elif number % _FAULT_EVERY == _FAULT_STEPS:
                world.heal()
            site.long_step()
            if (number + 1) * step % DAY_S < step:
                yield _measure((number + 1) * step // DAY_S, store, site.clock.now())


def _measure(day: int, store: Store, now: float) -> Day:
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    with store.engine.connect() as connection:
        size = connection.scalar(
            sa.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        )
        earliest = connection.scalar(sa.select(sa.func.min(store.tables["history"].c.start))) or now
    return Day(
        day,
        round(resident / 1e6, 1),
        len(gc.get_objects()),
        round(size / 1e6, 2),
        round((now - earliest) / DAY_S, 2),
        store.last_incident_id(),
        store.last_remediation_id(),
    )
