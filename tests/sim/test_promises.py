"""What the controller promises about its rules, over random networks and the plans made for them."""

import os
from contextlib import nullcontext
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from sim.random_sites import Draw, Site, draws

from mild_runtime.network import fabric
from mild_runtime.network.diff import diff
from mild_runtime.network.paths import Paths
from mild_runtime.network.rules import (
    Bucket,
    DeleteMeter,
    Flow,
    FlowKey,
    SetFlow,
    SetGroup,
    SetMeter,
    Table,
    match,
)
from mild_runtime.network.trace import Untraceable
from mild_runtime.remediation.remediation import Stage
from mild_runtime.store.database import Store

examples = settings(
    max_examples=int(os.environ.get("MILD_EXAMPLES", 10)),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
# What Hypothesis draws changes with the source's constants, so two cases that every mutation needs are fixed.
LIMITED = Draw(3, [(1, 2, 1), (2, 3, 1)], [1, 3, 1], [(True, True)], ["congestion"], 0)
_THREE_WAYS = [(1, 2, 1), (1, 3, 1), (3, 2, 1), (1, 4, 2), (4, 2, 1)]
REROUTED = Draw(4, _THREE_WAYS, [1, 2, 1], [(True, True)], ["loss", "loss"], 0)
OPERATOR = "test"
THEIR_COOKIE, THEIR_ID = 0x1234, 7


class Killed(BaseException):
    pass


def add_their_rules(network):
    for dpid in network.tables:
        network.apply(dpid, SetMeter(THEIR_ID, 1000, exists=False), 0)
        network.apply(dpid, SetGroup(THEIR_ID, (Bucket(1, 1),), exists=False), 0)
        for table in Table:
            key = FlowKey(table, 500, match(eth_dst="0a:00:00:00:00:01"))
            network.apply(dpid, SetFlow(key, Flow(THEIR_COOKIE, THEIR_ID, group=THEIR_ID)), 0)


def their_rules(network):
    return {
        dpid: (
            {key: flow for key, flow in tables.flows.items() if flow.cookie == THEIR_COOKIE},
            tables.meters.get(THEIR_ID),
            tables.groups.get(THEIR_ID),
        )
        for dpid, tables in network.tables.items()
    }


@examples
@example(LIMITED)
@example(REROUTED)
@given(draws())
def test_rules_that_are_not_ours_never_change(drawn):
    theirs = {}

    def prepare(network):
        add_their_rules(network)
        theirs.update(their_rules(network))

    def check():
        assert their_rules(site.network) == theirs

    site = Site(drawn, prepare)
    check()
    site.after_each_change = check
    for suggestion in site.suggestions():
        desk, before = site.assurance.desk, site.tables()
        desk.approve(suggestion.id, OPERATOR)
        added = [
            (d, key) for d, now in site.tables().items() for key in now.flows if key not in before[d].flows
        ]
        desk.roll_back(suggestion.id, OPERATOR)
        # Someone else takes the very place that the plan used, and the same plan is put in force again.
        for dpid, key in added[:1]:
            site.network.apply(dpid, SetFlow(key, Flow(THEIR_COOKIE)), 0)
            theirs.update(their_rules(site.network))
        site.simulation.start_controller(site.assurance.store)
        blueprint, plan = site.assurance.fabric.blueprint, suggestion.plan
        blueprint.overlay = replace(blueprint.overlay, detours=tuple(plan.detours), limits=tuple(plan.limits))
        site.assurance.fabric.reconcile()
        break


@examples
@example(LIMITED)
@example(REROUTED)
@given(draws())
def test_no_prefix_of_a_plan_or_its_undo_loops_or_loses_a_packet(drawn):
    site = Site(drawn)
    site.assert_all_delivered_once()
    site.after_each_change = site.assert_all_delivered_once
    applied = [site.assurance.desk.approve(each.id, OPERATOR) for each in site.suggestions()]
    site.chance.shuffle(applied)
    for each in applied:
        assert each.state is Stage.APPLIED
        site.simulation.step()
        site.assurance.desk.roll_back(each.id, OPERATOR)


@examples
@example(LIMITED)
@example(REROUTED)
@given(draws())
def test_nothing_loops_while_a_link_fails_and_returns_under_a_plan(drawn):
    site = Site(drawn)
    site.assurance.desk.approve(next(site.suggestions()).id, OPERATOR)
    site.after_each_change = site.assert_no_loop
    end = site.chance.choice(sorted(site.assurance.situation().routes.hops_of("to_h2")))
    for up, steps in ((False, 2), (True, 13)):
        site.simulation.set_up(end, up)
        site.assert_no_loop()
        site.simulation.run(steps)
    site.assert_all_delivered_once()


@examples
@example(REROUTED, False, 0.5)
@example(LIMITED, True, 0.5)
@given(draws(), st.booleans(), st.floats(0, 1))
def test_a_kill_at_any_point_restarts_into_the_old_state_or_the_new(drawn, undoing, share):
    def run(fatal_event):
        """Every change to a switch and every write to the store has a moment before it and one after."""
        site, events = Site(drawn), []
        number, desk, store = next(site.suggestions()).id, site.assurance.desk, site.assurance.store
        plain = site.tables()
        if undoing:
            desk.approve(number, OPERATOR)

        def event():
            events.append(None)
            if len(events) == fatal_event:
                raise Killed

        def save(*arguments):
            event()
            Store.save_remediation(store, *arguments)
            event()

        site.after_each_change, store.save_remediation = event, save
        old = site.tables()
        with pytest.raises(Killed) if fatal_event else nullcontext():
            (desk.roll_back if undoing else desk.approve)(number, OPERATOR)
        del store.save_remediation
        return site, number, len(events), plain, old

    whole, _, events, plain, old = run(None)
    planned = old if undoing else whole.tables()
    site, number, *_ = run(1 + int(share * (events - 1)))
    site.assert_all_delivered_once()
    site.after_each_change = site.assert_all_delivered_once
    site.simulation.start_controller(site.assurance.store)
    state = site.assurance.store.remediation(number).state
    assert state in (Stage.SUGGESTED, Stage.EXPIRED, Stage.APPLIED, Stage.ROLLED_BACK)
    assert plain != planned
    assert site.tables() == (planned if state is Stage.APPLIED else plain)


@examples
@example(LIMITED)
@example(REROUTED)
@given(draws())
def test_a_restart_with_no_change_under_way_sends_nothing(drawn):
    site = Site(drawn)
    for suggestion in site.suggestions():
        site.assurance.desk.approve(suggestion.id, OPERATOR)
        # A verdict on the plan would be a change of the controller's own.
        site.assurance.controls.set_paused(True, OPERATOR)
        site.sent.clear()
        site.simulation.start_controller(site.assurance.store)
        site.simulation.run(2)
        assert site.sent == []
        site.assurance.controls.set_paused(False, OPERATOR)


@examples
@example(LIMITED)
@example(REROUTED)
@given(draws())
def test_undo_restores_the_tables_and_a_second_reconcile_sends_nothing(drawn):
    site, history = Site(drawn), []

    def assert_settled():
        site.sent.clear()
        site.assurance.fabric.reconcile()
        assert site.sent == []

    for suggestion in site.suggestions():
        history.append((suggestion.id, site.in_force(), site.tables()))
        site.assurance.desk.approve(suggestion.id, OPERATOR)
        assert site.tables() != history[-1][2]
        assert_settled()
    for number, in_force, before in reversed(history):
        site.assurance.desk.roll_back(number, OPERATOR)
        # The controller may have undone an earlier plan by itself. Before the first there was none.
        assert site.tables() == before or site.in_force() < in_force
        assert_settled()


@examples
@example(LIMITED)
@example(REROUTED)
@given(draws())
def test_a_plan_that_a_switch_confirms_but_does_not_hold_is_not_applied(drawn):
    site = Site(drawn)
    suggestion, before = next(site.suggestions()), site.tables()
    site.simulation.switches.change = lambda changes: {}
    assert site.assurance.desk.approve(suggestion.id, OPERATOR).state is not Stage.APPLIED
    assert site.tables() == before


def diff_changed_by(mutate):
    return fabric, "diff", lambda *arguments: mutate(diff(*arguments))


def without(unwanted):
    def mutate(phases):
        return [
            replace(
                phase, changes={d: [c for c in own if not unwanted(c)] for d, own in phase.changes.items()}
            )
            for phase in phases
        ]

    return mutate


MUTATIONS = {
    "every flow is taken for ours": (
        test_rules_that_are_not_ours_never_change,
        (Flow, "ours", property(lambda _: True)),
    ),
    "phases run backwards": (
        test_no_prefix_of_a_plan_or_its_undo_loops_or_loses_a_packet,
        diff_changed_by(lambda phases: phases[::-1]),
    ),
    "nothing drains": (
        test_no_prefix_of_a_plan_or_its_undo_loops_or_loses_a_packet,
        diff_changed_by(lambda phases: [replace(phase, drain=False) for phase in phases]),
    ),
    "no link is closed to floods": (
        test_nothing_loops_while_a_link_fails_and_returns_under_a_plan,
        (Paths, "flooding_ports", property(lambda paths: set(paths.far_end))),
    ),
    "the journal is not read": (
        test_a_kill_at_any_point_restarts_into_the_old_state_or_the_new,
        (Store, "live_remediations", lambda _: []),
    ),
    "the network is not remembered": (
        test_a_restart_with_no_change_under_way_sends_nothing,
        (Store, "network", lambda _: None),
    ),
    "meters are left behind": (
        test_undo_restores_the_tables_and_a_second_reconcile_sends_nothing,
        diff_changed_by(without(lambda change: isinstance(change, DeleteMeter))),
    ),
    "nothing is read back": (
        test_a_plan_that_a_switch_confirms_but_does_not_hold_is_not_applied,
        (fabric.Fabric, "read_back", lambda *_: None),
    ),
}


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_broken_promise_is_noticed(mutation, monkeypatch):
    check, patch = MUTATIONS[mutation]
    monkeypatch.setattr(*patch)
    with pytest.raises((AssertionError, Untraceable)):
        check()
