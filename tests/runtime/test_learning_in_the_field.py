"""What a site learns from a backup that harms nothing, and from a failure that it prevented."""

from mild_runtime.learning.job import gather_job
from mild_training.retrain import dataset_of

DAY = 86_400


def test_a_nightly_backup_stops_being_an_incident_but_a_failure_at_that_hour_does_not(operate):
    operator = operate(model="edge_cloud")

    def night(size):
        known = len(operator.incidents())
        operator.inject("cross_traffic", size=size, ramp=30)
        operator.run(50)
        operator.world.heal()
        operator.run(30)
        operator.simulation.clock.jump(DAY - 100)
        operator.run(20)
        return operator.incidents()[: len(operator.incidents()) - known]

    first, _, *later = [night(0.85) for _ in range(4)]
    assert first and not first[0]["violated_at"]
    assert later == [[], []]
    assert operator.get("scorecard")["routine"] >= 2
    assert night(1.5)[0]["violated_at"]


def test_a_prevented_failure_is_neither_counted_nor_learned_as_a_false_alarm(operate):
    operator = operate(model="edge_cloud")
    learning, clock = operator.assurance.learning, operator.simulation.clock
    operator.run(30)
    before = operator.get("scorecard")["model"]
    operator.inject("cross_traffic", ramp=90)
    suggestion = operator.suggestion()
    operator.act(suggestion, "approve")
    approved = round(clock.now())
    operator.run(90)
    assert not operator.get(f"incidents/{suggestion['incident_id']}")["violated_at"]
    after = operator.get("scorecard")["model"]
    assert after["prevented"] > 0 and after["false"] == before["false"]

    config = operator.assurance.config
    job, values = gather_job(config, clock.now(), learning.recorder, learning.journal, learning.verdicts)
    build_up = slice(approved - job.first - 5, approved - job.first)
    assert not dataset_of(job, values).healthy[build_up].any()
    assert dataset_of(job.but(episodes=[]), values).healthy[build_up].all()
