"""GraphML, as the Internet Topology Zoo writes it, read as a topology file."""

import math
import re
import warnings
from collections import Counter
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from mild_runtime.errors import InputError
from mild_runtime.network.description import Description, load_description
from mild_runtime.yaml_files import MAX_BYTES

GRAPHML_SUFFIXES = (".graphml", ".xml")
_EARTH_RADIUS_KM = 6371
_FIBRE_KM_A_MS = 200
Attributes = dict[str, Any]


def load_topology(path: Path) -> Description:
    """One of our topology files or GraphML, by its suffix."""
    if is_graphml(path):
        return Description.model_validate(read_graphml(path))
    return load_description(path)


def is_graphml(path: Path) -> bool:
    return path.suffix.lower() in GRAPHML_SUFFIXES


def read_graphml(path: Path) -> dict[str, Any]:
    """The content of a topology file: a switch for each node, and a link for each edge."""
    graph = _parse(path)
    names = _names(graph)
    ports: Counter[str] = Counter()

    def next_port(node: str) -> str:
        ports[node] += 1
        return f"{names[node]}:{ports[node]}"

    links = []
    for one, other, edge in graph.edges(data=True):
        link: dict[str, Any] = {"ends": [next_port(one), next_port(other)]}
        if speed := _number(edge, "LinkSpeedRaw", (1, 1e15), f"{path}: the edge from {one} to {other}"):
            link["capacity"] = f"{speed / 1e6:f}".rstrip("0").rstrip(".") + "Mbit/s"
        here, there = (_position(graph.nodes[node], f"{path}: node {node}") for node in (one, other))
        if here and there:
            link["delay"] = f"{_kilometres(here, there) / _FIBRE_KM_A_MS:.3f}ms"
        links.append(link)
    return {"switches": {name: {"dpid": dpid} for dpid, name in enumerate(names.values(), 1)}, "links": links}


def _parse(path: Path) -> "nx.MultiGraph[str]":
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    try:
        with warnings.catch_warnings(action="ignore"):  # Of parts that we do not read, such as ports.
            graph: Any = nx.read_graphml(BytesIO(content), force_multigraph=True)
        return graph.to_undirected()
    except ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}") from None
    except (nx.NetworkXError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: not valid GraphML: {error}") from None


def _names(graph: "nx.MultiGraph[str]") -> dict[str, str]:
    """Labels, with a number after those that an earlier node has taken."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    uses: Counter[str] = Counter()
    for node, attributes in graph.nodes(data=True):
        name = stem = re.sub(r"[^\w.-]+", "_", str(attributes.get("label") or node)).strip("_") or "switch"
        while name in taken:
            uses[stem] += 1
            name = f"{stem}-{uses[stem] + 1}"
        names[node] = name
        taken.add(name)
    return names


def _number(attributes: Attributes, key: str, bounds: tuple[float, float], place: str) -> float | None:
    if attributes.get(key, "") == "":
        return None
    try:
        value = float(attributes[key])
    except (ValueError, TypeError):
        value = math.nan
    if not bounds[0] <= value <= bounds[1]:
        raise InputError(f"{place}: {key} is {attributes[key]!r}, not from {bounds[0]:g} to {bounds[1]:g}")
    return value


def _position(node: Attributes, place: str) -> tuple[float, float] | None:
    """Latitude and longitude, in radians."""
    latitude = _number(node, "Latitude", (-90, 90), place)
    longitude = _number(node, "Longitude", (-360, 360), place)
    return (
        None if latitude is None or longitude is None else (math.radians(latitude), math.radians(longitude))
    )


def _kilometres(here: tuple[float, float], there: tuple[float, float]) -> float:
    """Along the great circle, by the haversine formula."""
    north, east = (math.sin((a - b) / 2) ** 2 for a, b in zip(here, there, strict=True))
    haversine = north + math.cos(here[0]) * math.cos(there[0]) * east
    return 2 * _EARTH_RADIUS_KM * math.asin(math.sqrt(min(1, haversine)))
