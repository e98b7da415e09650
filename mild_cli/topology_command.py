"""`mild topology`: what a network description holds, and GraphML as a topology file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mild_cli.arguments import write_new
from mild_runtime.errors import InputError

if TYPE_CHECKING:
    from mild_runtime.network.description import Description

commands = typer.Typer()


@commands.command()
def topology(
    file: Annotated[str, typer.Argument(help="A topology file, the name of a shipped one, or GraphML.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write GraphML here as a topology file.")] = None,
) -> None:
    """Count the switches, links and weak spots of a network."""
    from mild_runtime.network.graphml import load_topology
    from mild_runtime.shipped import locate

    path = locate(file, "topology")
    counts = _count(load_topology(path))
    if out:
        _convert(path, out)
    if as_json:
        print(json.dumps(counts))
    else:
        print("\n".join(f"{count:6}  {name.replace('_', ' ')}" for name, count in counts.items()))


def _count(description: "Description") -> dict[str, int]:
    import networkx as nx

    graph: nx.MultiGraph[int] = nx.MultiGraph()
    graph.add_nodes_from(switch.dpid for switch in description.switches.values())
    for link in description.links:
        graph.add_edge(*(description.endpoint(end).dpid for end in link.ends))
    return {
        "switches": len(graph),
        "links": len(description.links),
        "hosts": len(description.hosts),
        "parallel_links": len(description.links) - nx.Graph(graph).number_of_edges(),
        "self_loops": nx.number_of_selfloops(graph),
        "components": nx.number_connected_components(graph),
        "isolated_switches": nx.number_of_isolates(graph),
        "links_without_capacity": sum(link.capacity is None for link in description.links),
        "links_without_detour": sum(1 for _ in nx.bridges(graph)),
    }


def _convert(path: Path, out: Path) -> None:
    import yaml

    from mild_runtime.network.graphml import is_graphml, read_graphml

    if not is_graphml(path):
        raise InputError(f"{path} is a topology file already; --out converts GraphML")
    text = yaml.safe_dump(
        read_graphml(path), sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
    )
    write_new(out, text)
