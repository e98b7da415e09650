"""A short run of `mild bench chaos`, and proof that each of its checks can fail."""

import json
from dataclasses import replace
from functools import cache

import pytest
from typer.testing import CliRunner

from mild_cli.main import app
from mild_lab.chaos import events, simulated
from mild_lab.chaos.events import KINDS, Event
from mild_lab.chaos.month import live
from mild_runtime import assessment
from mild_runtime.intents import settings
from mild_runtime.intents.compliance import State, assess
from mild_runtime.network import fabric
from mild_runtime.network.diff import diff
from mild_runtime.network.graph import Network
from mild_runtime.network.rules import Flow
from mild_runtime.remediation.desk import Desk
from mild_runtime.store.database import Store
from mild_runtime.telemetry.promql import Query

PROPOSING, WATCHING = 1, 10


def event(kind, **how):
    return replace(Event(0, kind, 1, 1, moment=5, action="reroute", seconds=2, outlasts=0), **how)


def play(monkeypatch, *script, round_number=PROPOSING):
    numbered = [replace(each, number=number) for number, each in enumerate(script, 1)]
    monkeypatch.setattr(simulated, "draw", lambda *_: numbered)
    return simulated.play_round(0, round_number, len(script))


def test_a_short_run_has_every_kind_of_event_breaks_no_promise_and_replays(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "")  # So that the command's setting is taken back.
    run = CliRunner().invoke(app, ["bench", "chaos", "--seed", "3", "--events", "20", "--json"])
    figures = json.loads(run.stdout)
    assert (run.exit_code, figures["broken"], figures["kinds"]) == (0, [], KINDS)
    assert figures["reached"]["plans applied"] > 0
    assert simulated.play_round(3, 2, 4) == simulated.play_round(3, 2, 4)
    assert events.draw(3, 1, 20) == events.draw(3, 1, 50)[:20] != events.draw(4, 1, 20)


def test_a_restart_from_a_stored_network_that_is_behind_the_switches_closes_no_loop(monkeypatch):
    script = (
        event("link_flap", variant=0, outlasts=1),
        event("full_disk", outlasts=2),
        event("prometheus_down", seconds=12),
        event("restart"),
    )
    assert play(monkeypatch, *script).breaches == []


def test_a_switch_that_was_stored_without_its_links_keeps_its_hosts_through_a_restart(monkeypatch):
    script = (
        event("switch_restart", switch=2, variant=4, moment=1, action="rollback", seconds=5, outlasts=1),
        event("kill", variant=353, moment=1, action="limit", outlasts=1),
        event("prometheus_wrong", switch=3, variant=388, moment=1, action="rollback", seconds=1, outlasts=2),
        event("locked_database", switch=4, variant=137, moment=8, action="rollback", seconds=12, outlasts=1),
        event("switch_freeze", variant=709, moment=16, action="rollback", seconds=1),
        event("kill", variant=662, moment=3, action="rollback", seconds=25, outlasts=1),
    )
    assert play(monkeypatch, *script).breaches == []


def approving_unasked(desk, suggestion):
    desk.approve(suggestion.id, "standing rule")


def forgetting_approvals(store, connection, now, actor, subject, happened, note, log=Store.log):
    if happened != "applying":
        log(store, connection, now, actor, subject, happened, note)


def never(state):
    def lenient(*arguments):
        found = assess(*arguments)
        return replace(found, state=State.COMPLIANT) if found.state is state else found

    return lenient


BAD_LINK, SLOW_API = event("degradation", variant=0, seconds=25), event("degradation", variant=4, seconds=5)
MUTATIONS = [
    ("promise 1", BAD_LINK, Desk, "_approve_by_rule", approving_unasked),
    ("promise 2", event("kill"), fabric, "why_hands_off", lambda *_: None),
    ("promise 3", event("kill"), Flow, "ours", property(lambda _: True)),
    ("promise 4", event("link_flap"), fabric, "diff", lambda *states: diff(*states)[::-1]),
    ("promise 5", event("kill"), Desk, "resume", lambda _: None),
    (
        "promise 5",
        event("restart"),
        Network,
        "snapshot",
        lambda network: replace(SNAPSHOT(network), hosts=[]),
    ),
    ("promise 6", event("refused_rules", variant=0), fabric.Fabric, "read_back", lambda *_: None),
    ("promise 7", event("prometheus_wrong", variant=4), Query, "_age", lambda *_: 0),
    ("promise 8", SLOW_API, assessment, "assess", never(State.VIOLATED)),
    ("no record is lost", event("prometheus_down"), Store, "log", forgetting_approvals),
    ("no task fails", event("restart"), Desk, "step", lambda *_: 1 / 0),
    ("bad files", event("corrupt_model", variant=0), settings, "load_bundle", cache(settings.load_bundle)),
    ("recovery", event("link_flap"), Network, "age", lambda *_: None),
]
SNAPSHOT = Network.snapshot


@pytest.mark.parametrize(
    ("promise", "trial", "owner", "name", "flawed"), MUTATIONS, ids=[each[0] for each in MUTATIONS]
)
def test_a_flaw_is_noticed(promise, trial, owner, name, flawed, monkeypatch):
    monkeypatch.setattr(owner, name, flawed)
    (breach,) = play(
        monkeypatch, trial, round_number=WATCHING if promise == "promise 2" else PROPOSING
    ).breaches
    assert promise in breach.what


def test_the_history_of_a_long_run_is_cut_back_to_its_retention(tmp_path):
    *_, before, last = live(tmp_path, seed=0, days=6, step=600, history_days=1)
    assert last.history_days < 3 < before.history_days and last.objects < before.objects + 1000


def test_a_plan_for_a_switch_whose_ports_are_still_being_sorted_is_not_called_applied(monkeypatch):
    script = (
        event("switch_freeze", switch=4, outlasts=2),
        event("link_flap", variant=38),
        event("restart", action="limit"),
    )
    assert play(monkeypatch, *script).breaches == []
