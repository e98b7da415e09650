"""`path_rate` under a cap, on real packets."""

from mild_lab.waiting import wait_for

ONE_SWITCH = """
switches: {s1: {dpid: 1}}
hosts: {h1: {at: "s1:1", ip: 10.0.0.1}, h2: {at: "s1:2", ip: 10.0.0.2}}
"""
CAPPED = """
step: 500ms
network: {file: topology.yaml}
intents:
  flood: {objective: path_rate < 0.4, traffic: {to: 10.0.0.2}, cap: 200kbit/s}
"""


def test_what_a_cap_drops_is_not_counted_as_delivered(build):
    site = build(ONE_SWITCH)
    site.start(CAPPED)
    site.ping("h1", "h2")
    with site.stream("h1", "h2", 150, 1000):
        received = 'mild_port_bits_per_second{dpid="1",port="1",direction="rx"}'
        wait_for(lambda: (site.metric(received) or 0) > 1e6, "a flood")
        site.steps(8)
        assert 0.1 < wait_for(lambda: site.metric('mild_intent_value{intent="flood"}'), "a rate") < 0.4
