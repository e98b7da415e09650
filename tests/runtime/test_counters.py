"""Rates from counters, and delay and loss from probes."""

import struct

import pytest

from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import LOCAL
from mild_runtime.network.switches import FlowCount, PortStatsReply
from mild_runtime.telemetry.flow_counters import FlowCounters
from mild_runtime.telemetry.port_counters import PortCounters
from mild_runtime.telemetry.probes import ProbeHistory

UNSUPPORTED = 2**64 - 1
PORT = Endpoint(1, 1)


def reply(at, *ports):
    records = (struct.pack("!I4x12Q2I", port, 0, 0, rx, tx, *[0] * 8, age, 0) for port, rx, tx, age in ports)
    return PortStatsReply(at, b"".join(records))


def rates_of(*rounds):
    counters, rates = PortCounters(), []
    for at, (rx, tx, age) in enumerate(rounds):
        counters.update({1: reply(at, (1, rx, tx, age))})
        rates.append((counters.received(PORT), counters.sent(PORT)))
    return rates


def test_an_unsupported_counter_is_unknown_and_the_other_is_kept():
    assert rates_of((UNSUPPORTED, 0, 1), (UNSUPPORTED, 1000, 2))[1] == (None, 8000)


def test_a_reset_drops_one_interval():
    assert rates_of((10**9, 0, 1), (500, 0, 2), (1500, 0, 3))[1:] == [(None, 0), (8000, 0)]
    assert rates_of((0, 0, 50), (900, 900, 1), (1900, 900, 2))[1:] == [(None, None), (8000, 0)]


def test_time_is_the_switchs_where_it_has_one():
    assert rates_of((0, 0, 10), (1000, 0, 14))[1][0] == 2000
    assert rates_of((0, 0, 2**32 - 1), (1000, 0, 2**32 - 1))[1][0] == 8000


def test_ports_and_switches_may_come_and_go():
    counters = PortCounters()
    big = 2**64 - 2
    counters.update({big: reply(0, (1, 0, 0, 1), (2, 50, 0, 1)), 3: reply(0, (1, 0, 0, 1))})
    cut_short = PortStatsReply(1, bytes(100))
    counters.update({big: reply(1, (LOCAL, 9, 9, 2), (7, 9, 9, 2), (2, 150, 0, 2)), 3: cut_short})
    assert counters.ports == [(big, 7), (big, 2)]
    assert (counters.received(Endpoint(big, 2)), counters.received(Endpoint(big, 7))) == (800, None)


def test_flow_rates_are_smooth_although_counters_move_in_jumps():
    counters = FlowCounters()
    for step in range(21):
        counters.update({1: [FlowCount(5 << 32 | 1, 500 * (step // 2), step / 4)]})
    assert counters.offered == {PORT: {5: pytest.approx(8000)}}
    counters.update({1: [FlowCount(5 << 32 | 1, 0, 0.1)]})
    assert counters.offered == {}


def probed(fates):
    history = ProbeHistory(0)
    for number, delay in enumerate(fates):
        history.sent(nonce := number.to_bytes(2), number / 10)
        if delay is not None:
            assert history.answered(nonce, number / 10 + delay + 0.002, 0.002)
            assert not history.answered(nonce, number / 10 + delay + 0.003, 0.002)
    history.expire(len(fates) / 10 + 10)
    return history


def test_probes_give_delay_above_the_links_own_and_jitter():
    history = probed([0.005] * 30 + [0.040, 0.060] * 15)
    assert history.base_delay == pytest.approx(0.005)
    assert history.figures().delay_ms == pytest.approx(49, abs=1)
    assert history.figures().jitter_ms == pytest.approx(20)


def test_one_lost_or_slow_probe_is_no_alarm():
    history = probed([0.001] * 90 + [None, 0.5] + [0.001] * 8)
    assert history.figures() == pytest.approx((1, 0, 0), abs=1e-6)
    assert probed([0.001, 0.001, 0.001, None] * 25).figures().loss_percent == 25
