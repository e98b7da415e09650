"""Networks of any size, and intents for them."""

import random
from itertools import product
from typing import Any

from mild_runtime.network.description import Description


def ring(switches: int, ports: int) -> Description:
    """Two ports of each switch are links, and the others lead to hosts."""
    numbers = range(1, switches + 1)
    links = [(f"s{n}:1", f"s{n % switches + 1}:2") for n in numbers]
    return _described(switches, links, [f"s{n}:{port}" for n in numbers for port in range(3, ports + 1)])


def fat_tree(pods: int) -> Description:
    """Al-Fares, Loukissas and Vahdat's: 5/4 pods² switches with as many ports as pods, and pods³/4 hosts."""
    half = pods // 2
    links, host_ports = [], []
    for pod, one, other in product(range(pods), range(half), range(half)):
        edge, middle = 1 + pod * pods + one, 1 + pod * pods + half + other
        core = 1 + pods * pods + other * half + one
        links.append((f"s{edge}:{half + 1 + other}", f"s{middle}:{1 + one}"))
        links.append((f"s{middle}:{half + 1 + one}", f"s{core}:{1 + pod}"))
        host_ports.append(f"s{edge}:{1 + other}")
    return _described(pods * pods + half * half, links, host_ports)


def paired_intents(network: Description, chance: random.Random) -> dict[str, Any]:
    """Every host is one end of one intent."""
    addresses = [str(host.ip.ip) for host in network.hosts.values()]
    chance.shuffle(addresses)
    return {
        f"pair{number}": {"objective": "path_loss < 1", "traffic": {"from": one, "to": other}}
        for number, (one, other) in enumerate(zip(addresses[::2], addresses[1::2], strict=False))
    }


def _described(switches: int, links: list[tuple[str, str]], host_ports: list[str]) -> Description:
    return Description.model_validate(
        {
            "switches": {f"s{n}": {"dpid": n} for n in range(1, switches + 1)},
            "links": [{"ends": ends} for ends in links],
            "hosts": {
                f"h{n}": {"at": at, "ip": f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}"}
                for n, at in enumerate(host_ports, 1)
            },
        }
    )
