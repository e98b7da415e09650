"""Small records, every row of a store, and a controller on it."""

from mild_lab.layout import load_layout
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.settings import load_settings
from mild_runtime.network.description import Endpoint
from mild_runtime.northbound.api import create_api
from mild_runtime.records import moment
from mild_runtime.remediation.remediation import Plan, Remediation
from mild_runtime.shipped import locate


def remediation(number, state="suggested", **more):
    plan = Plan(hop=Endpoint(2**64 - 1, 1), capacity=None)
    fields = {"action": "reroute", "summary": "", "intents": [], "incident_id": None, "cause": None} | more
    return Remediation(
        id=number, state=state, plan=plan, created_at=moment(0), expires_at=moment(9), **fields
    )


def every_row(store):
    with store.engine.connect() as connection:
        return {
            name: sorted(map(tuple, connection.execute(table.select())), key=repr)
            for name, table in store.tables.items()
            if name != "lease"
        }


def site_on(store):
    world = World(load_layout(locate("edge_cloud", "topology")), 7)
    site = Simulation(world, load_settings(locate("lab/mild.yaml", "topology")))
    site.start_controller(store)
    return site


def assert_every_list_is_served(site):
    """Gives a way to call the API."""
    api = create_api(site.assurance, "token")

    def call(path, method="GET"):
        return api.test_client().open(
            f"/api/v1/{path}", method=method, headers={"Authorization": "Bearer token"}
        )

    for rule in api.url_map.iter_rules():
        path = rule.rule.removeprefix("/api/v1/")
        # The stream of events never ends.
        if path != rule.rule and "GET" in rule.methods and not rule.arguments and path != "events":
            assert call(path).status_code < 500, path
    return call


def audit_of(store):
    """Newest first."""
    with store.engine.connect() as connection:
        return connection.execute(
            store.tables["audit"].select().order_by(store.tables["audit"].c.id.desc())
        ).all()
