"""Labels follow the measurements."""

from mild_lab.labels import Goal, label, recovered
from mild_runtime.intents.objective import Objective

GOALS = {
    "api": Goal(Objective.parse("latency < 300"), 3),
    "telemetry": Goal(Objective.parse("queue < 100"), 3),
}


def rows(latency, queue=None):
    pairs = zip(latency, queue or [0] * len(latency), strict=True)
    return [{"t": t, "latency": ms, "queue": depth} for t, (ms, depth) in enumerate(pairs, start=10)]


def test_a_failure_is_the_third_breach_in_a_row():
    events = label("link_delay", GOALS, rows([30, 400, 400, 30, 400, 400, 400, 400, 30]))
    assert events == {"api": {"start": 10, "failure_time": 16, "end": 18, "type": "link_delay_cause"}}


def test_a_fault_that_breaks_nothing_is_no_event():
    assert label("slow_api", GOALS, rows([30, 400, 400, None, 400, 299])) == {}


def test_the_faulty_service_is_the_cause_even_when_its_victim_fails_first():
    measured = rows([400, 400, 400, 400], [0, 150, 150, 150])
    types = {name: event["type"] for name, event in label("slow_ingest", GOALS, measured).items()}
    assert types == {"api": "slow_ingest_victim", "telemetry": "slow_ingest_cause"}


def test_on_a_link_the_first_intent_to_fail_is_the_cause():
    measured = rows([30, 400, 400, 400], [150, 150, 150, 150])
    types = {name: event["type"] for name, event in label("link_loss", GOALS, measured).items()}
    assert types == {"api": "link_loss_victim", "telemetry": "link_loss_cause"}


def test_recovery_takes_five_measured_steps():
    assert recovered(GOALS, rows([400, 30, 30, 30, 30, 30]))
    assert not recovered(GOALS, rows([30, 30, 30, 30]))
    assert not recovered(GOALS, rows([30, 30, None, 30, 30]))
