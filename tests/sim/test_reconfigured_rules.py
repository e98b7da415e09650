"""Intents, caps and limitable traffic come and go under plans in force."""

import pytest
from sim.random_sites import Site, config_of
from sim.test_promises import LIMITED, OPERATOR, REROUTED

from mild_runtime.intents.config import Config
from mild_runtime.network.classes import Classes

ADDED = {
    "guests": {"traffic": {"from": "10.0.0.2", "to": "10.0.0.3"}, "cap": "1Mbit/s"},
    "mail": {"traffic": {"from": "10.0.0.0/24", "to": "10.0.0.2", "tcp_port": 25}},
}


@pytest.mark.parametrize("drawn", [LIMITED, REROUTED], ids=["limited", "rerouted"])
def test_an_intent_only_adds_its_own_rules_and_takes_them_away_again(drawn):
    site, config = Site(drawn), config_of(drawn)
    site.assurance.desk.approve(next(site.suggestions()).id, OPERATOR)
    site.after_each_change = site.assert_all_delivered_once
    fabric, before = site.assurance.fabric, site.tables()
    added = Config.model_validate({"intents": ADDED}).intents

    fabric.reconfigure(config.model_copy(update={"intents": config.intents | added}))
    fabric.maintain()
    after = site.tables()
    assert all(before[dpid].flows.items() <= after[dpid].flows.items() for dpid in before)
    assert sum(len(after[dpid].meters) - len(before[dpid].meters) for dpid in before) == 1

    fabric.reconfigure(config)
    fabric.maintain()
    assert site.tables() == before


def ranked(*selectors):
    intents = {str(number): {"traffic": each} for number, each in enumerate(selectors)}
    classes = Classes(Config.model_validate({"intents": intents}))
    return [(each.id, each.priority) for name in intents for each in classes.of_intent[name]]


@pytest.mark.parametrize(
    "selectors",
    [
        [{"from": "10.0.0.0/24", "to": "10.1.0.0/16"}, {"from": "10.0.0.0/8", "to": "10.1.0.1"}],
        [{"to": "10.0.0.1", "tcp_port": 80}, {"from": "10.0.0.0/16", "to": "10.0.0.0/16", "tcp_port": 80}],
    ],
)
def test_equally_specific_classes_neither_tie_nor_move_each_other(selectors):
    together = ranked(*selectors)
    assert together == [each for selector in selectors for each in ranked(selector)]
    assert len({priority for _, priority in together}) == 4


def test_ipv6_prefixes_within_one_digit_do_not_tie():
    together = ranked({"from": "fd00::/62", "to": "fd01::/65"}, {"from": "fd00::/61", "to": "fd01::/66"})
    assert len({priority for _, priority in together}) == 4
