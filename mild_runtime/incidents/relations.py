"""Which intents can be each other's cause: those that share a link or a host, or declare a dependency."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

import networkx as nx

from mild_runtime.intents.config import Config
from mild_runtime.network.description import Endpoint
from mild_runtime.network.routes import Routes


class Relations:
    def __init__(self, config: Config, routes: Routes) -> None:
        self.config, self.routes = config, routes

    @cached_property
    def groups(self) -> list[list[str]]:
        """Intents that are tied directly or through others."""
        joined = nx.utils.UnionFind(self.config.intents)
        for names in set(map(tuple, self._sharing.values())):
            joined.union(*names)
        return sorted(map(sorted, joined.to_sets()))

    def tied_to(self, intent: str) -> set[str]:
        """Directly. It includes the intent itself."""
        return {intent}.union(*(self._sharing[tie] for tie in self._ties[intent]))

    def using(self, ports: Iterable[Endpoint]) -> list[str]:
        return sorted({name for port in ports for name in self._sharing.get(port, ())})

    @cached_property
    def _ties(self) -> dict[str, set[Hashable]]:
        intents = self.config.intents
        ties: dict[str, set[Hashable]] = {name: set(self.routes.ports_of(name)) for name in intents}
        for name, intent in intents.items():
            for other in intent.depends_on:
                ties[name].add((name, other))
                ties[other].add((name, other))
        return ties

    @cached_property
    def _sharing(self) -> dict[Hashable, list[str]]:
        sharing = defaultdict(list)
        for name, ties in self._ties.items():
            for tie in ties:
                sharing[tie].append(name)
        return dict(sharing)
