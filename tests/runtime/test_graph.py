"""What is known of the network, across a restart."""

from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.graph import HOLD_DOWN_S, Link, LinkState, Network, Snapshot


def test_a_held_link_comes_back_though_the_clock_was_put_back():
    link = Link(Endpoint(1, 1), Endpoint(2, 1), LinkState.HELD, since=90_000)
    network = Network(Description(), Snapshot({}, [link], []), now=1000)
    network.age(1000 + HOLD_DOWN_S - 1)
    assert link.state is LinkState.HELD
    network.age(1000 + HOLD_DOWN_S)
    assert link.state is LinkState.UP
