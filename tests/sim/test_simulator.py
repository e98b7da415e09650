"""The simulated world under the real runtime."""

from pathlib import Path
from statistics import fmean

import pytest

from mild_lab.bench.fidelity import compare
from mild_lab.bench.sites import lab_site
from mild_lab.faults import Fault
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.errors import InputError
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState
from mild_runtime.network.rules import Kind, SetMeter

SITE = lab_site()
MAIN, STANDBY = Endpoint(1, 1), Endpoint(1, 2)
RECORDINGS = Path(__file__).parents[2] / "recordings" / "edge_cloud"


def started(seed=1, detailed=False, **keys):
    simulation = Simulation(World(SITE.layout, seed), SITE.settings(**keys), detailed=detailed)
    simulation.run(10)
    return simulation


def series(simulation, kpi, steps):
    values = []
    for _ in range(steps):
        simulation.step()
        values.append(simulation.assurance.situation().sample.kpis[kpi].value)
    return values


def congested(simulation):
    simulation.world.inject(Fault("cross_traffic", size=1.4, ramp=0))
    simulation.run(12)
    return simulation


def test_a_seed_decides_everything():
    runs = [series(congested(started(seed, mode="auto")), "api_latency", 20) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("detailed", [False, True])
def test_a_lossy_link_gets_enough_probes_to_tell_three_percent_from_six(detailed):
    simulation = started(detailed=detailed, mode="observe", forecast=False)
    simulation.world.inject(Fault("link_loss", size=0.25, ramp=0))
    simulation.run(10)
    assert all(1 < loss < 6 for loss in series(simulation, "api.path_loss", 40))


def test_traffic_follows_the_installed_rules_and_not_the_plan():
    simulation = congested(started())
    network, (suggestion,) = simulation.world.network, simulation.assurance.desk.live.values()
    assert min(series(simulation, "api_latency", 5)) > 300
    assert network.sent[STANDBY].rate == 0

    simulation.assurance.desk.approve(suggestion.id, "test")
    assert series(simulation, "api_latency", 6)[-1] < 60
    assert network.sent[STANDBY].rate > 100e3

    for tables in network.tables.values():
        tables.flows = {key: flow for key, flow in tables.flows.items() if flow.kind != Kind.DETOUR}
    network.version += 1
    simulation.world.advance()
    assert network.sent[STANDBY].rate == 0


def test_a_meter_passes_its_rate_and_no_more():
    capped = {"traffic": {"from": "10.0.0.50"}, "cap": "400kbit/s"}
    simulation = congested(started(intents={"capped": capped}))
    network, depot = simulation.world.network, SITE.layout.endpoint("s2:3")
    assert network.sent[depot].rate == pytest.approx(400e3)
    network.apply(1, SetMeter(next(iter(network.tables[1].meters)), 100, exists=True), 0)
    simulation.world.advance()
    simulation.world.advance()
    assert network.sent[depot].rate == pytest.approx(100e3)


def test_the_switches_steer_round_a_cut_before_the_controller_knows():
    simulation = started()
    simulation.world.network.set_up(Endpoint(2, 2), False)
    for _ in range(6):
        simulation.world.advance()
        assert simulation.world.kpis["api_latency"] < 60
    assert simulation.world.network.sent[STANDBY].rate > 100e3


def test_a_link_that_drops_everything_is_found_silent_and_avoided():
    simulation = started()
    for end in (MAIN, Endpoint(2, 1)):
        simulation.world.network.lanes[end].loss = 1
    latencies = series(simulation, "api_latency", 20)
    assert simulation.assurance.network.link_at[MAIN].state is LinkState.SILENT
    assert max(filter(None, latencies)) > 1000 > 60 > latencies[-1]


@pytest.mark.parametrize(
    "fault", [Fault("cross_traffic", 0.7, 0), Fault("link_loss", 1, 0), Fault("link_delay", 0.5, 0)]
)
def test_drawn_probes_and_rates_agree_with_single_probes_and_counters(fault):
    def means(detailed):
        simulation = started(detailed=detailed, mode="observe")
        simulation.world.inject(fault)
        simulation.run(12)
        return [fmean(series(simulation, kpi, 60)) for kpi in ("snet", "api.path_load")]

    assert means(detailed=False) == pytest.approx(means(detailed=True), rel=0.15)


def test_recorded_faults_take_the_same_course_in_the_simulator():
    table = compare(sorted(RECORDINGS.iterdir())[:3])
    lab, simulated = (table.xs(where, level="where") for where in ("lab", "simulator"))
    steady = lab.index != "link_loss"
    assert len(lab) >= 5
    for figure, tolerance in (("api_latency", 0.25), ("analytics_tput", 0.15), ("snet", 0.1)):
        assert list(simulated[figure][steady]) == pytest.approx(list(lab[figure][steady]), rel=tolerance)
    lateness = (simulated.steps_to_failure / lab.steps_to_failure)[steady].dropna()
    assert len(lateness) >= 3
    assert lateness.between(0.8, 1.2).all()


def test_what_cannot_be_simulated_is_refused():
    with pytest.raises(InputError, match="step is 1s, not 5s"):
        started(step="5s")
    with pytest.raises(InputError, match="'s1:2' is not one of the fault links"):
        World(SITE.layout, 1).inject(Fault("link_loss", link="s1:2"))
