"""The shipped general model, through `Outlook`."""

import numpy as np
import pytest

from mild_lab.bench.sites import lab_site
from mild_runtime.errors import InputError
from mild_runtime.forecast.evidence import Evidence
from mild_runtime.forecast.outlook import Outlook, table_config
from mild_runtime.intents.objective import Objective
from mild_training.general.simulated import simulate

FAILURE = 402
"""Of `rising` under a limit of 50, give or take its noise."""


def outlook_of(*texts, **options):
    objectives = [Objective.parse(text) for text in texts]
    return Outlook(table_config({each.kpi: each for each in objectives}, **options))


def noisy(steps=420, seed=0):
    return 20 + np.random.default_rng(seed).normal(0, 0.7, steps)


def rising(start=340, steps=420, seed=0):
    return noisy(steps, seed) + np.maximum(np.arange(steps) - start, 0) / 2


def replay(text, values):
    return outlook_of(text).replay(np.asarray(values, float)[:, None])


def feed(outlook, groups=(), **columns):
    rows = zip(*columns.values(), strict=True)
    return [outlook.step(dict(zip(columns, row, strict=True)), groups).intents for row in rows]


@pytest.fixture(scope="module")
def simulated():
    columns = simulate(3_000_000, steps=500).columns
    columns["api_latency"][[90, 91, *range(200, 240)]] = np.nan
    return columns


def test_it_warns_of_a_ramp_and_says_when():
    forecasts = [each["a"] for each in feed(outlook_of("a<50"), a=rising())]
    assert not any(each.alert for each in forecasts[:340])
    assert all(each.alert for each in forecasts[FAILURE - 15 :])
    low, high = forecasts[FAILURE - 15].time_to_failure
    assert low <= 15 <= high <= 50
    assert forecasts[FAILURE - 3].stage == "imminent" and forecasts[FAILURE - 3].within[12] > 0.7


def test_it_can_warn_within_its_first_sixty_steps():
    values = noisy(60) + np.maximum(np.arange(60) - 30, 0)
    verdicts = replay("a<50", values)
    assert verdicts.blind[:15].all() and not verdicts.blind[15:].any()
    assert verdicts.alert[55:].all()


def test_an_alert_ends_when_the_rise_levels_off():
    assert not replay("a<50", np.minimum(rising(steps=500), noisy(500) + 15)).alert[440:].any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9), (-1, 100), (-1e-3, -5)])
def test_units_and_direction_change_nothing(scale, offset):
    text = f"a {'<' if scale > 0 else '>'} {50 * scale + offset!r}"
    np.testing.assert_allclose(
        replay(text, rising() * scale + offset).risk, replay("a<50", rising()).risk, atol=1e-3
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a<1", np.zeros(900)),
        ("a<=0", np.zeros(900)),
        ("a>=1", np.ones(900)),
        ("a==3", np.full(900, 3)),
        ("a<10", np.random.default_rng(0).poisson(0.5, 900)),
        ("a<50", noisy(900) + 60 * (np.arange(900) % 97 == 50)),
        ("a<50", np.where(np.random.default_rng(0).random(900) < 0.3, np.nan, noisy(900))),
        ("a<50", np.where(np.arange(900) % 100 == 0, np.inf, noisy(900))),
        ("a<50", noisy(900) + 15 * np.sin(np.arange(900) / 4)),
    ],
    ids=["zero", "at its limit", "up", "exact", "counts", "spikes", "gaps", "infinite", "oscillating"],
)
def test_awkward_healthy_kpis_are_quiet(text, values):
    verdicts = replay(text, values)
    assert np.isfinite(verdicts.risk).all() and not verdicts.alert[250:].any()


def test_the_largest_values_give_a_finite_risk():
    assert replay("a<=0", [*np.zeros(50), *np.full(50, 1e29), *np.full(50, -1e29)]).risk.max() <= 1


def test_a_missing_kpi_blinds_only_its_own_intent():
    last = feed(
        outlook_of("a<50", "b<50"), [["a", "b"]], a=[*rising()[:-4], *[np.nan] * 4], b=rising(seed=1)
    )[-1]
    assert (last["a"].blind, last["a"].alert) == ("a is missing", False)
    assert last["b"].alert and last["b"].root_cause == "b"


def test_the_gate_names_the_first_to_drift_among_related_intents_only():
    columns = {"a": rising(360), "b": rising(340, seed=1), "c": rising(350, seed=2)}
    at = feed(outlook_of("a<50", "b<50", "c<50"), [["a", "b"]], **columns)[385]
    assert {name: each.root_cause for name, each in at.items()} == {"a": "b", "b": "b", "c": "c"}
    assert at["c"].risk == pytest.approx(replay("c<50", columns["c"]).risk[385, 0], abs=1e-5)


def test_rises_that_came_to_nothing_raise_the_threshold_unless_they_were_prevented():
    bump = np.minimum(rising(200, 256), noisy(256) + 21)

    def after_bumps(prevented):
        outlook = outlook_of("a<50")
        for _ in range(6):
            outlook.prime(bump[:, None])
            outlook.prevented(["a"] * prevented)
        forecasts = [each["a"] for each in feed(outlook, a=rising())]
        return [each.alert for each in forecasts].index(True)

    assert after_bumps(True) + 5 < after_bumps(False) < FAILURE


@pytest.mark.parametrize("piece", [7, 16, 10_000])
def test_a_replay_in_any_pieces_equals_live_steps(simulated, piece):
    config = lab_site().settings().config
    groups, outlook = [list(config.intents)], Outlook(config)
    live = feed(Outlook(config), groups, **simulated)
    table = np.stack([simulated[name] for name in outlook.columns], axis=1)
    parts = [outlook.replay(table[at : at + piece], groups) for at in range(0, len(table), piece)]
    risk, alert = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    assert alert.any() and alert.tolist() == [[each.alert for each in step.values()] for step in live]
    np.testing.assert_allclose(risk, [[each.risk for each in step.values()] for step in live], atol=1e-4)


def test_adding_an_intent_disturbs_no_other():
    outlook, values = outlook_of("a<50"), rising()
    feed(outlook, a=values[:390])
    outlook.reconfigure(table_config({name: Objective(name, "<", 50) for name in "ba"}), None)
    later = feed(outlook, a=values[390:], b=noisy(30))
    alone = feed(outlook_of("a<50"), a=values)[390:]
    assert [each["a"].risk for each in later] == pytest.approx([each["a"].risk for each in alone], abs=1e-5)
    assert [each["a"].threshold for each in later] == pytest.approx(
        [each["a"].threshold for each in alone], abs=1e-5
    )
    assert later[0]["b"].blind and not later[-1]["b"].blind


def test_an_explanation_adds_up_and_blames_the_kpi_that_drifts():
    outlook = outlook_of("a<50", "b<50", context=["cpu"])
    last = feed(outlook, [["a", "b"]], a=rising()[:390], b=noisy(390, 1), cpu=noisy(390, 2))[-1]
    explanation = outlook.explain("a")
    assert explanation.risk == pytest.approx(last["a"].risk, abs=1e-4)
    assert explanation.baseline + sum(explanation.values.values()) == pytest.approx(
        explanation.risk, abs=1e-4
    )
    assert explanation.values["a"] > 0.5 > abs(explanation.values["cpu"]) + abs(explanation.values["b"])


def test_stored_evidence_gives_the_same_alerts(simulated):
    config = lab_site().settings().config
    outlook, fresh, alerted = Outlook(config), Outlook(config), 0
    for step in range(len(simulated["t"])):
        forecast = outlook.step({name: values[step] for name, values in simulated.items()}, [outlook.intents])
        if step % 9 == 0:
            stored = Evidence.model_validate_json(outlook.evidence(outlook.intents).model_dump_json())
            assert fresh.recompute(stored) == {name: each.alert for name, each in forecast.intents.items()}
            alerted += forecast.intents["api"].alert
    assert alerted
    with pytest.raises(InputError, match="objective of 'api'"):
        Outlook(table_config({"api": Objective("api_latency", "<", 1)})).recompute(stored)


def test_a_site_model_takes_over_its_own_intents_warm(bundle, table):
    config = table_config(
        {"api": Objective("api_latency", "<", 45), "cpu": Objective("cpu_pct", "<", 90)}, bundle.manifest.kpis
    )
    outlook, rows = Outlook(config), table[:101].to_dict("records")
    for row in rows[:100]:
        outlook.step(row)
    outlook.reconfigure(config, bundle)
    intents = outlook.step(rows[100]).intents
    assert [(intents[name].model, intents[name].blind) for name in ("api", "cpu")] == [
        ("site", None),
        ("general", None),
    ]
    assert outlook.recompute(outlook.evidence(["api", "cpu"])) == {
        name: intents[name].alert for name in ("api", "cpu")
    }
