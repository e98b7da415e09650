"""Things that went wrong for users of other controllers. Those that are not here are tested in:

unsupported and reset counters                test_counters.py
replies in parts, or never finished           controller/test_odd_peers.py
no meters, or a refused one                   test_remediations.py
our meter after a restart                     sim/test_promises.py
an intent added under traffic                 sim/test_reconfigured_rules.py
a switch that reconnects; rules changed       controller/test_forwarding.py
a flapping port; a violated series that goes  test_incidents.py
no series, two series, a repeated last value  test_sources.py
Prometheus hangs, and echoes are answered     controller/test_running_state.py
a nightly backup; a prevented failure         test_learning_in_the_field.py
"""

import math

import pytest

from mild_lab.layout import Layout
from mild_lab.sim.dataplane import ethernet_fields
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.config import Config
from mild_runtime.intents.settings import Settings
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.graph import LinkState, Port
from mild_runtime.network.rules import CONTROLLER, LOCAL
from mild_runtime.network.trace import departures

CABLES = (["s1:1", "s2:1"], ["s2:2", "s3:1"], ["s3:2", "s1:2"])
TRIANGLE = Layout.model_validate(
    {
        "switches": {f"s{n}": {"dpid": n} for n in (1, 2, 3)},
        "links": [{"ends": ends, "capacity": "2Mbit/s"} for ends in CABLES],
        "hosts": {f"h{n}": {"at": f"s{n}:3", "ip": f"10.0.0.{n}"} for n in (1, 2, 3)},
    }
)
WEB = {"objective": "path_loss < 1", "for": 1, "traffic": {"from": "10.0.0.1", "to": "10.0.0.2"}}


def triangle(description=TRIANGLE, unplugged=None):
    world = World(TRIANGLE, seed=1)
    if unplugged:
        world.network.set_up(unplugged, False)
    config = Config.model_validate({"step": "1s", "forecast": False, "intents": {"web": WEB}})
    site = Simulation(world, Settings(config, description), detailed=True)
    site.run(3)
    return site


def test_the_local_port_is_not_probed_measured_or_used_for_transit():
    site, probed = triangle(), set()
    emit = site.switches.emit
    site.switches.emit = lambda dpid, frame, sources: probed.update(sources) or emit(dpid, frame, sources)
    for dpid in (1, 2):
        site.assurance.port_changed(Endpoint(dpid, LOCAL), Port(f"s{dpid}", True))
    site.run(3)
    situation = site.assurance.situation()
    assert probed == {1, 2, 3, CONTROLLER}
    assert LOCAL not in {end.port for end in (*situation.sample.health, *situation.network.link_at)}


@pytest.mark.parametrize(
    ("description", "load"), [(TRIANGLE, pytest.approx(95, abs=0.5)), (Description(), None)]
)
def test_load_is_a_share_of_the_declared_capacity_and_of_nothing_else(description, load):
    site = triangle(description)
    site.world.network.add_stream("h1", "h2", "udp", (9, 9)).bits_per_second = 1.9e6
    site.run(3)
    assert site.assurance.situation().sample.health[Endpoint(1, 1)].load_percent == load


def test_a_broadcast_in_a_triangle_reaches_each_host_and_the_controller_once():
    network = triangle().world.network
    for host, place in network.places.items():
        packet = ethernet_fields(network.greeting(host))
        walked = network.walk(host, packet)
        assert sorted(each.port for each in walked.delivered) == sorted(
            set(network.places.values()) - {place}
        )
        entries = [place, *(network.far_end[hop.port] for hop in walked.hops)]
        sent = [each.port.port for at in entries for each in departures(network.tables[at.dpid], at, packet)]
        assert sent.count(CONTROLLER) == 1


def test_a_stall_of_the_controller_marks_the_step_late_and_harms_no_link():
    site = triangle()
    site.clock.jump(12)
    for late in (True, False, False):
        site.step()
        assert site.assurance.late == late
        assert not any(each.loss_percent for each in site.assurance.situation().sample.health.values())
    site.run(8)
    assert {link.state for link in site.assurance.network.links} == {LinkState.UP}
    assert site.assurance.store.last_incident_id() == 0


def test_a_link_that_is_added_after_the_handshake_is_found_and_used():
    site = triangle(Description(), unplugged=Endpoint(1, 1))
    for dpid in (1, 2):
        site.assurance.port_changed(Endpoint(dpid, 1), None)
    site.step()
    assert Endpoint(1, 2) in site.assurance.situation().routes.hops_of("web")
    site.set_up(Endpoint(1, 1), True)
    site.run(2)
    assert site.assurance.situation().routes.hops_of("web") == {Endpoint(1, 1), Endpoint(2, 1)}


def test_values_that_are_no_numbers_stay_out_of_the_model_and_good_data_recovers(operate, monkeypatch):
    site = operate(model="edge_cloud")
    advance = site.world.advance
    for value in (math.nan, math.inf):
        with monkeypatch.context() as patch:
            patch.setattr(
                site.world, "advance", lambda v=value: advance() or site.world.kpis.update(api_latency=v)
            )
            site.run(3)
            assert site.get("intents/api")["state"] == "unknown"
            assert str(value) in site.get("intents/api")["reason"]
    site.run(3)
    assert all(0 <= each.risk < 0.5 for each in site.assurance.situation().forecast.intents.values())
    assert site.get("intents/api")["state"] == "compliant" and site.incidents() == []


@pytest.mark.parametrize("lost", [(1, 2), (2, 3), (3, 4), (4, 1)])
def test_two_neighbours_that_lose_the_controller_and_go_on_forwarding_close_no_loop(lost, operate):
    site = operate().simulation
    for dpid in lost:
        site.assurance.switch_down(dpid)
    site.clock.jump(30)
    site.assurance.age()
    site.assurance.fabric.reconcile()
    network = site.world.network
    for host in network.places:
        walked = network.walk(host, ethernet_fields(network.greeting(host)))
        assert not walked.looped and len(walked.delivered) == len(network.places) - 1
