"""The events in the simulator. Each is named for its kind, and the fault lasts while it waits at `yield`."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.exc import OperationalError

from mild_lab.chaos.bad_prometheus import WRONG
from mild_lab.chaos.events import (
    BAD_CONFIGURATIONS,
    CLOCK_JUMPS_S,
    Breach,
    Broken,
    Event,
    Outcome,
    corrupted,
    draw,
    holding,
)
from mild_lab.chaos.fragile import Killed
from mild_lab.chaos.simulated_round import OPERATOR, Round
from mild_lab.faults import KINDS as DEGRADATIONS
from mild_lab.faults import Fault
from mild_runtime.errors import InputError
from mild_runtime.network.rules import (
    DeleteFlow,
    Kind,
    Tables,
)
from mild_runtime.northbound.configuration import reload
from mild_runtime.remediation.remediation import Stage
from mild_runtime.telemetry.services import ServiceKpis

_ECHO_TIMEOUT_S = 20


def play_round(seed: int, number: int, count: int) -> Outcome:
    """Of every ten rounds, the last only watches another app, and every second one has standing rules."""
    outcome, event = Outcome(), None
    mode = "observe" if number % 10 == 0 else ("auto", "propose")[number % 2]
    with TemporaryDirectory() as folder, ExitStack() as stack:
        try:
            game = Round(Path(folder), f"{seed} {number}", mode, outcome, stack)
            for event in draw(seed, number, count):
                outcome.count(event)
                game.play(event, globals()[event.kind](game, event), last=event.number == count)
        except Broken as broken:
            where = (event.number, event.kind) if event else (0, "start")
            outcome.breaches.append(Breach(number, *where, str(broken)))
    return outcome


def kill(game: Round, event: Event) -> Iterator[None]:
    with suppress(Killed):
        game.strike(event, game.site.die)
    for each in game.site.ledger.remediations(Stage.APPLYING, Stage.ROLLING_BACK)[:1]:
        game.seen[f"kills while {each.state}"] += 1
    game.site.restart(event.seconds)
    game.site.run(2)
    yield


def restart(game: Round, event: Event, clock_jump_s: float = 0) -> Iterator[None]:
    site = game.site
    idle = game.single_fault and not game.why_not_recovered()
    changes, entries = game.witness.changes, site.ledger.remediation_entries()
    site.restart(event.seconds, clock_jump_s)
    site.run(3)
    # It may have come to a verdict of its own in those steps.
    if idle and site.ledger.remediation_entries() == entries:
        game.seen["idle restarts"] += 1
        if game.witness.changes != changes:
            raise Broken("promise 5", "a restart with no change under way changed rules")
    game.operate(event)
    yield


def clock_jump(game: Round, event: Event) -> Iterator[None]:
    """A running controller counts time from its start, so it meets the jump when it restarts."""
    yield from restart(game, event, CLOCK_JUMPS_S[event.variant % len(CLOCK_JUMPS_S)])


def switch_restart(game: Round, event: Event) -> Iterator[None]:
    dpid, site = event.switch, game.site
    cables = [end for end in game.network.ports[dpid] if end in game.network.far_end]
    cables = [end for end in cables if end not in game.network.down and event.variant % 2]

    def power_off() -> None:
        game.witness.intact = False
        game.switches.away.add(dpid)
        site.disconnect(dpid)
        theirs = game.witness.theirs[dpid]
        game.network.tables[dpid] = Tables(dict(theirs.flows), dict(theirs.meters), dict(theirs.groups))
        game.network.version += 1
        for end in cables:
            site.set_up(end, False)

    game.strike(event, power_off)
    site.run(event.seconds)
    yield
    game.switches.away.remove(dpid)
    for end in cables:
        site.set_up(end, True)
    site.reconnect(dpid)


def switch_freeze(game: Round, event: Event) -> Iterator[None]:
    dpid, site = event.switch, game.site
    game.strike(event, lambda: game.switches.frozen.update({dpid: []}))
    site.run(min(event.seconds, _ECHO_TIMEOUT_S))
    if event.seconds > _ECHO_TIMEOUT_S:
        site.disconnect(dpid)
        site.run(event.seconds - _ECHO_TIMEOUT_S)
    yield
    game.switches.thaw(dpid)
    site.report_ports(dpid)
    site.reconnect(dpid)


def link_flap(game: Round, event: Event) -> Iterator[None]:
    site, end = game.site, game.site.world.layout.endpoint(event.link)
    alone = game.single_fault and game.witness.intact and not game.witness.hands_off

    def cut() -> None:
        game.witness.intact = False
        site.set_up(end, False)

    game.strike(event, cut)
    for up in (True, False) * (event.variant % 5):
        site.step()
        site.set_up(end, up)
    site.step()
    if alone and (why := game.witness.undelivered()):
        raise Broken("promise 4", f"{why}, a step after {event.link} was cut")
    yield
    site.set_up(end, True)


def refused_rules(game: Round, event: Event) -> Iterator[None]:
    switches = game.switches.full if event.variant % 3 else game.switches.lying
    switches.add(event.switch)
    game.work(event)
    yield
    switches.remove(event.switch)


def deleted_rule(game: Round, event: Event) -> Iterator[None]:
    flows = game.network.tables[event.switch].flows
    ours = sorted((key for key, flow in flows.items() if flow.ours and flow.kind != Kind.PROBE), key=repr)
    if ours:
        game.witness.intact = False
        game.network.apply(event.switch, DeleteFlow(ours[event.variant % len(ours)]), 0)
    game.site.run(event.seconds)
    yield


def degradation(game: Round, event: Event) -> Iterator[None]:
    kinds = [name for name, kind in DEGRADATIONS.items() if kind.harmful]
    game.site.world.inject(Fault(kinds[event.variant % len(kinds)], size=2, ramp=event.seconds))
    game.site.run(10)
    game.work(event)
    yield
    game.site.world.heal()


def prometheus_wrong(game: Round, event: Event, mood: str | None = None) -> Iterator[None]:
    game.mood = mood or WRONG[event.variant % len(WRONG)]
    config, intent = game.site.assurance.config, game.intent(event)
    objective = config.intents[intent].objective
    assert objective
    # The wait for a slow answer takes real time, and follows the step.
    narrowed = {"kpis": {objective.kpi: config.kpis[objective.kpi]}, "step": 0.003 if mood == "slow" else 10}
    game.site.over_http = ServiceKpis(config.model_copy(update=narrowed), game.site.clock)
    game.witness.blind = {intent}
    game.work(event)
    yield
    game.site.over_http, game.witness.blind = None, set()


def prometheus_slow(game: Round, event: Event) -> Iterator[None]:
    yield from prometheus_wrong(game, event, "slow")


def prometheus_down(game: Round, event: Event) -> Iterator[None]:
    yield from prometheus_wrong(game, event, "down")


def full_disk(game: Round, event: Event, trouble: str = "full") -> Iterator[None]:
    game.strike(event, lambda: game.site.set_disk(trouble))
    game.work(event)
    yield
    game.site.set_disk(None)


def locked_database(game: Round, event: Event) -> Iterator[None]:
    yield from full_disk(game, event, "locked")


def corrupt_model(game: Round, event: Event) -> Iterator[None]:
    file = game.model / ("model.onnx", "manifest.json")[event.variant % 2]
    yield from _reload_spoilt(game, event, file, corrupted(file.read_bytes(), event.variant))


def bad_configuration(game: Round, event: Event) -> Iterator[None]:
    bad = BAD_CONFIGURATIONS[event.variant % len(BAD_CONFIGURATIONS)]
    yield from _reload_spoilt(game, event, game.config_file, bad)


def _reload_spoilt(game: Round, event: Event, file: Path, content: bytes) -> Iterator[None]:
    assurance = game.site.assurance
    running = assurance.settings
    with holding(file, content), suppress(InputError, OperationalError):
        reload(assurance, game.config_file, OPERATOR)
    if assurance.settings is not running:
        raise Broken("bad files change nothing", f"a spoilt {file.name} was taken")
    game.work(event)
    with suppress(OperationalError):
        reload(assurance, game.config_file, OPERATOR)
    yield
