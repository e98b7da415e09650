"""The networks that the benchmark runs on, each with the lab's workload and intents."""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, pairwise, permutations
from typing import Any, Protocol

import networkx as nx
import numpy as np
import yaml
from numpy.typing import NDArray

from mild_lab.labels import Goal
from mild_lab.layout import Layout
from mild_lab.sim.demand import Demand
from mild_runtime.errors import InputError
from mild_runtime.intents.config import Config
from mild_runtime.intents.settings import Settings
from mild_runtime.network.description import Description
from mild_runtime.shipped import locate

BUSIEST_LINK_LOAD = 0.5
"""Traffic matrices are scaled until the busiest link is this full in the median step."""
MAX_SWITCHES = 1000
_UNDECLARED_CAPACITY = 1e9
_ATTEMPTS = 1000
Content = dict[str, Any]
"""Of a YAML file."""


@dataclass(frozen=True)
class Site:
    topology: Content
    config: Content
    demand: Demand | None = None

    @cached_property
    def layout(self) -> Layout:
        return Layout.model_validate(self.topology)

    @cached_property
    def goals(self) -> dict[str, Goal]:
        intents = self.settings().config.intents
        return {
            name: Goal(each.objective, each.breach_steps) for name, each in intents.items() if each.objective
        }

    def settings(self, **keys: Any) -> Settings:
        """Without a model. `keys` replace those of the configuration."""
        return Settings(Config.model_validate(self.config | keys), self.layout)


class Ground(Protocol):
    def site(self, chance: random.Random, detour: bool) -> Site:
        """Its fault links all have a way round them, or none has."""


def lab_site() -> Site:
    topology = yaml.safe_load(locate("edge_cloud", "topology").read_bytes())
    return Site(topology, yaml.safe_load(locate(topology["lab"]["config"], "topology").read_bytes()))


class LabGround:
    def __init__(self) -> None:
        self._whole = whole = lab_site()
        faulty = {link.end for link in whole.layout.lab.fault_links}
        main_path = [link for link in whole.topology["links"] if faulty.intersection(link["ends"])]
        self._without_standby = replace(whole, topology=whole.topology | {"links": main_path})

    def site(self, chance: random.Random, detour: bool) -> Site:
        return self._whole if detour else self._without_standby


class Backbone:
    """Puts the users at one switch of any network and the services at another.

    `matrices` are [steps, source, destination] in bits a second, over the switches in their order.
    """

    def __init__(self, description: Description, matrices: NDArray[np.float64] | None = None) -> None:
        if len(description.switches) > MAX_SWITCHES:
            raise InputError(f"the benchmark takes networks of up to {MAX_SWITCHES} switches")
        self._lab = lab_site()
        self._switches = {name: {"dpid": switch.dpid} for name, switch in description.switches.items()}
        self._links: list[Content] = []
        self.graph: nx.MultiGraph[str] = nx.MultiGraph()
        for link in description.links:
            ends = {end.rpartition(":")[0].strip(): end for end in link.ends}
            capacity = link.capacity or _UNDECLARED_CAPACITY
            self._links.append({"ends": link.ends, "capacity": f"{capacity:.0f}bit/s", "cost": link.cost})
            self._links[-1] |= {"delay": f"{link.delay:.6f}s"} if link.delay else {}
            if len(ends) == 2:
                self.graph.add_edge(*ends, ends=ends, weight=link.cost, capacity=capacity)
        taken = [description.endpoint(end).port for link in description.links for end in link.ends]
        self._first_free_port = max(taken, default=0) + 1
        self._bridges = set(map(frozenset, nx.bridges(self.graph)))
        self._demand = None if matrices is None else self._scaled(matrices)

    def site(self, chance: random.Random, detour: bool) -> Site:
        path, hops = self._draw_path(chance, detour)
        lab, ports = self._lab.topology, count(self._first_free_port)
        hosts: Content = {}

        def plug(host: str, switch: str, address: str) -> None:
            hosts[host] = {"at": f"{switch}:{next(ports)}", "ip": address}

        for role, host in lab["lab"]["workload"].items():
            plug(host, path[0 if role == "client" else -1], lab["hosts"][host]["ip"])
        near, far = chance.sample(chance.choice(hops), 2)
        plug("backup", near, lab["hosts"]["backup"]["ip"])
        plug("depot", far, lab["hosts"]["depot"]["ip"])
        for number, switch in enumerate(self._switches if self._demand else ()):
            plug(f"site-{switch}", switch, f"10.1.{number // 200}.{number % 200 + 1}")
        fault_link = {"end": self._edge(near, far)["ends"][near], "bulk_from": "backup", "bulk_to": "depot"}
        topology = {"switches": self._switches, "links": self._links, "hosts": hosts}
        topology["lab"] = lab["lab"] | {"fault_links": [fault_link]}
        demand = self._demand and replace(
            self._demand, first=chance.randrange(len(self._demand.bits_per_second))
        )
        return Site(topology, self._lab.config, demand)

    def _draw_path(self, chance: random.Random, detour: bool) -> tuple[list[str], list[tuple[str, str]]]:
        """A path that has no equal, so that it is the controller's too, and its links that fit."""
        switches = list(self.graph)
        for _ in range(_ATTEMPTS if switches else 0):
            users, services = chance.sample(switches, 2)
            if not nx.has_path(self.graph, users, services):
                continue
            paths = nx.all_shortest_paths(self.graph, users, services, weight="weight")
            path = next(paths)
            single = [hop for hop in pairwise(path) if self.graph.number_of_edges(*hop) == 1]
            hops = [hop for hop in single if (frozenset(hop) not in self._bridges) == detour]
            if hops and next(paths, None) is None:
                return path, hops
        raise InputError(f"the network has no link {'with' if detour else 'without'} a way round it")

    def _edge(self, near: str, far: str) -> Content:
        return min(self.graph[near][far].values(), key=lambda edge: edge["weight"])

    def _scaled(self, matrices: NDArray[np.float64]) -> Demand:
        names = list(self._switches)
        pairs = list(permutations(range(len(names)), 2))
        rates = np.stack([matrices[:, source, destination] for source, destination in pairs], axis=1)
        loads: dict[tuple[str, str], NDArray[np.float64]] = {}
        for (source, destination), rate in zip(pairs, rates.T, strict=True):
            for hop in pairwise(nx.shortest_path(self.graph, names[source], names[destination], "weight")):
                loads[hop] = loads.get(hop, 0) + rate / self._edge(*hop)["capacity"]
        busiest = np.median(np.max(list(loads.values()), axis=0))
        if not busiest:
            raise InputError("most of the traffic matrices are empty")
        hosts = [(f"site-{names[source]}", f"site-{names[destination]}") for source, destination in pairs]
        return Demand(hosts, rates * BUSIEST_LINK_LOAD / busiest)
