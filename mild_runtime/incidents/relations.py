"""Which intents can be each other's cause: those that share a link or a host, or declare a dependency."""

from collections import defaultdict
from collections.abc import Hashable

import networkx as nx

from mild_runtime.intents.config import Config
from mild_runtime.network.routes import Routes


class Relations:
    def __init__(self, config: Config, routes: Routes) -> None:
        self._ties: dict[str, set[Hashable]] = {name: set(routes.ports_of(name)) for name in config.intents}
        for name, intent in config.intents.items():
            for other in intent.depends_on:
                self._ties[name].add((name, other))
                self._ties[other].add((name, other))
        sharing = defaultdict(list)
        for name, ties in self._ties.items():
            for tie in ties:
                sharing[tie].append(name)
        joined = nx.utils.UnionFind(config.intents)
        for names in sharing.values():
            joined.union(*names)
        self.groups: list[list[str]] = sorted(map(sorted, joined.to_sets()))
        """Intents that are tied directly or through others."""

    def are_tied(self, one: str, other: str) -> bool:
        return one == other or not self._ties[one].isdisjoint(self._ties.get(other, ()))
