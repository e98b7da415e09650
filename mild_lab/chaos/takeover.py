"""Stops the active controller in the middle of a plan, under traffic, and times its standby."""

import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mild_lab.chaos.postgres import running_postgres
from mild_lab.chaos.square import Controller, connect, introduce_hosts, rules, square
from mild_lab.rest import Rest
from mild_lab.speed.stream import stream
from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for

_SIGNALS = {"kill": signal.SIGKILL, "pause": signal.SIGSTOP, "stop": signal.SIGTERM}


class Blow(NamedTuple):
    how: str
    """`kill`, `pause`, or `stop` for a clean one."""
    verb: str
    moment: int
    """1 is inside the journal's transaction, 2 just after it, and the next ones follow each switch."""


@dataclass(frozen=True)
class Takeover:
    blow: Blow
    seconds: float
    """From the signal until the standby is master of every switch, with the plan finished or undone."""
    state: str
    half_applied: bool
    """Whether the blow left rules that were neither the old ones nor the new."""
    whole: bool
    """Whether the rules then fit the state, and still do once a paused predecessor has run again."""
    sent: int
    lost: int


def take_over_repeatedly(folder: Path, blows: Sequence[Blow], rate: int) -> list[Takeover]:
    with running_postgres(durable=True) as postgres, square(folder) as bed:
        env = {"MILD_DATABASE_URL": postgres.new_database()}
        standby, active = Controller(bed, 0, env), Controller(bed, 1, env)
        connect(bed, active, standby)
        return [_take_over(bed, active, standby, blow, rate) for blow in blows]


def _take_over(bed: Testbed, active: Controller, standby: Controller, blow: Blow, rate: int) -> Takeover:
    active.start()
    wait_for(lambda: active.ask("GET", "/api/v1/intents")[0] == 200, "the first to lead", 90, 0.2)
    standby.start()
    active.wait_until_ready()
    introduce_hosts(bed)
    _wait_until_standing_by(standby)
    number, plain = active.plan_reroute(), rules(bed)
    active.act(number, "approve")
    rerouted = rules(bed)
    if blow.verb == "approve":
        active.act(number, "rollback")
        number = active.plan_reroute()
    with stream(bed, "h1", "h2", rate) as traffic:
        active.act_into_trap(number, blow.verb, _SIGNALS[blow.how], blow.moment)
        struck_at = active.wait_until_trapped()
        left = rules(bed)
        wait_for(Rest(bed.url, standby.state / "admin.token").ready, "the standby", every=0.02)
        state = standby.settled_state(number)
        seconds = time.monotonic() - struck_at
        wanted = rerouted if state == "applied" else plain
        whole = rules(bed) == wanted
        if blow.how == "pause":
            # What the old leader was about to send would now undo its successor's work.
            if state == "applied" and blow.verb == "approve":
                standby.act(number, "rollback")
                wanted = plain
            stored = standby.get(f"remediations/{number}")
            active.process.send_signal(signal.SIGCONT)
            _wait_until_standing_by(active)
            whole &= (rules(bed), standby.get(f"remediations/{number}")) == (wanted, stored)
    standby.act(number, "reject" if state == "suggested" else "rollback")
    for each in (active, standby):
        each.process.terminate()
        each.process.wait()
    half_applied = left not in (plain, rerouted)
    return Takeover(blow, round(seconds, 2), state, half_applied, whole, traffic.sent, traffic.lost)


def _wait_until_standing_by(controller: Controller) -> None:
    def standing_by() -> bool:
        metrics = controller.ask("GET", "/metrics")[1].splitlines()
        return {"mild_standby 1.0", "mild_switches_connected 4.0"} <= set(metrics)

    wait_for(standing_by, f"a standby with every switch; see {controller.process.log}", 90, 0.2)
