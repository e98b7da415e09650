"""The whole runtime, with its REST API, on the simulated lab."""

import pytest
import yaml

from mild_lab.faults import Fault
from mild_lab.layout import load_layout
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.settings import load_settings
from mild_runtime.northbound.api import create_api
from mild_runtime.shipped import locate

TOPOLOGY = locate("edge_cloud", "topology")


class Operator:
    token = "the-token"

    def __init__(self, settings, link_delays):
        self.world = World(load_layout(TOPOLOGY), seed=7)
        for end, delay in link_delays.items():
            self.world.network.lanes[end].extra_delay = delay
        self.simulation = Simulation(self.world, settings)
        self.run = self.simulation.run
        self.attach()
        self.run(40)
        # The simulated users start before the network is discovered, and at first get nothing through.
        self._incidents_at_start = len(self.get("incidents"))

    def incidents(self):
        return [each for each in self.get("incidents") if each["id"] > self._incidents_at_start]

    @property
    def assurance(self):
        return self.simulation.assurance

    def attach(self):
        self.client = create_api(self.assurance, self.token).test_client()

    def restart(self):
        self.simulation.start_controller(self.assurance.store)
        self.attach()

    def call(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.client.open(f"/api/v1/{path}", method=method, headers=headers, **options)

    def get(self, path):
        body = self.call("GET", path).json
        return body.get("items", body)

    def act(self, remediation, verb):
        return self.call("POST", f"remediations/{remediation['id']}/{verb}")

    def until(self, condition, steps=200):
        for _ in range(steps):
            if found := condition():
                return found
            self.run(1)
        raise AssertionError(f"not within {steps} steps: {self.get('incidents')}")

    def inject(self, kind, **how):
        self.world.inject(Fault(kind, **how))

    def suggestion(self):
        return self.until(lambda: self.get("remediations?state=suggested"))[0]

    def outcome(self, remediation, state):
        path = f"remediations/{remediation['id']}"
        self.until(lambda: self.get(path)["state"] == state)
        return self.get(path)

    def tables(self):
        return self.simulation.switches.read_tables(self.world.network.tables)


@pytest.fixture
def operate(tmp_path):
    def operate(policy=None, edit=lambda config: None, link_delays=(), **keys):
        """With measured compliance alone, unless `model` is given: a name, or None for the general one."""
        config = yaml.safe_load(locate("lab/mild.yaml", "topology").read_text()) | {
            "model": None,
            "forecast": "model" in keys,
            **keys,
        }
        config["network"]["file"] = str(TOPOLOGY)
        edit(config)
        if policy:
            (tmp_path / "policy.yaml").write_text(policy)
            config["policy"] = "policy.yaml"
        (tmp_path / "mild.yaml").write_text(yaml.safe_dump(config))
        return Operator(load_settings(tmp_path / "mild.yaml"), dict(link_delays))

    return operate
