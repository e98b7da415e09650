"""The Abilene backbone and its measured demand, in the files of github.com/yanghu-bit/CFR-RL."""

from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mild_runtime.errors import InputError
from mild_runtime.network.description import Description

MAX_ROWS = 50_000
MAX_NODES = 30
_LINK_COLUMNS = 5
_BITS_PER_SECOND = 800 / 300
"""A matrix counts hundreds of bytes in five minutes."""
_LARGEST_COST = 1000


def load_abilene(folder: Path) -> tuple[Description, NDArray[np.float64]]:
    """The network, and its demand as [steps, source, destination] in bits a second."""
    description = _read_links(folder / "Abilene")
    nodes, plain = len(description.switches), folder / "AbileneTM"
    matrices = _read_numbers(plain if plain.exists() else folder / "AbileneTM.gz", nodes * nodes, 0)
    return description, matrices.reshape(-1, nodes, nodes) * _BITS_PER_SECOND


def _read_links(path: Path) -> Description:
    """After two lines of headings: index, source, destination, weight and kbit/s, for each direction."""
    rows = _read_numbers(path, _LINK_COLUMNS, 2)
    graph: nx.Graph[float] = nx.Graph()
    graph.add_edges_from(
        (one, other, {"row": (weight, rate)}) for _, one, other, weight, rate in rows.tolist()
    )
    if len(graph) > MAX_NODES or sorted(graph) != list(range(len(graph))):
        raise InputError(f"{path}: nodes must be numbered from 0 without a gap, and be at most {MAX_NODES}")
    if len(graph) < 2 or not nx.is_connected(graph) or rows[:, 3:].min() < 1:
        raise InputError(f"{path}: the links must connect all nodes, with weights and capacities from 1")
    ports: Counter[float] = Counter()
    links = []
    for one, other, edge in graph.edges(data=True):
        (weight, rate), ends = edge["row"], []
        for node in (one, other):
            ports[node] += 1
            ends.append(f"n{node:.0f}:{ports[node]}")
        cost = max(0.01, weight / rows[:, 3].max() * _LARGEST_COST)
        links.append({"ends": ends, "capacity": f"{rate:.0f}kbit/s", "cost": cost})
    switches = {f"n{node}": {"dpid": node + 1} for node in range(len(graph))}
    return Description.model_validate({"switches": switches, "links": links})


def _read_numbers(path: Path, columns: int, headings: int) -> NDArray[np.float64]:
    try:
        table = pd.read_csv(path, sep=r"\s+", header=None, skiprows=headings, nrows=MAX_ROWS + 1, dtype=float)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: expected rows of {columns} numbers apart by spaces: {error}") from None
    numbers = table.to_numpy()
    if len(numbers) > MAX_ROWS:
        raise InputError(f"{path}: longer than the limit of {MAX_ROWS:,} rows")
    if numbers.shape[1] != columns:
        raise InputError(f"{path}: rows have {numbers.shape[1]} numbers, not {columns}")
    for row in np.flatnonzero(~((numbers >= 0) & (numbers < 1e15)).all(axis=1)):
        raise InputError(f"{path}: row {row + 1} has a missing, negative or impossibly large number")
    return numbers
