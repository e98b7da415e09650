import json

import pytest
from typer.testing import CliRunner

from mild_cli.main import app
from mild_runtime.errors import InputError
from mild_runtime.network.description import load_description
from mild_runtime.network.graphml import load_topology
from mild_runtime.yaml_files import MAX_BYTES

# Two cities of one name joined twice, a self-loop, a spur and an island.
GRAPHML = """<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="l" for="node" attr.name="label" attr.type="string"/>
  <key id="y" for="node" attr.name="Latitude" attr.type="double"/>
  <key id="x" for="node" attr.name="Longitude" attr.type="double"/>
  <key id="s" for="edge" attr.name="LinkSpeedRaw" attr.type="double"/>
  <graph edgedefault="undirected">
    <node id="0"><data key="l">São Tomé</data><data key="y">0</data><data key="x">0</data></node>
    <node id="1"><data key="l">São Tomé</data><data key="y">0</data><data key="x">90</data></node>
    <node id="2"><data key="l">a: b</data></node>
    <node id="3"/>
    <edge source="0" target="1"><data key="s">622000000.0</data></edge>
    <edge source="0" target="1"><data key="s">64000</data></edge>
    <edge source="1" target="2"/>
    <edge source="2" target="2"/>
  </graph>
</graphml>
"""


@pytest.fixture
def graphml(tmp_path):
    path = tmp_path / "net.graphml"
    path.write_text(GRAPHML, encoding="utf-8")
    return path


def topology(*arguments):
    return CliRunner().invoke(app, ["topology", *map(str, arguments)], catch_exceptions=False).stdout


def test_counts_what_real_networks_have(graphml):
    assert json.loads(topology(graphml, "--json")) == {
        "switches": 4,
        "links": 4,
        "hosts": 0,
        "parallel_links": 1,
        "self_loops": 1,
        "components": 2,
        "isolated_switches": 1,
        "links_without_capacity": 2,
        "links_without_detour": 1,
    }


def test_counts_a_shipped_topology():
    assert topology("edge_cloud").split()[:4] == ["4", "switches", "4", "links"]


def test_graphml_becomes_a_topology_file(graphml, tmp_path):
    topology(graphml, "--out", tmp_path / "net.yaml")
    written = load_description(tmp_path / "net.yaml")
    assert written == load_topology(graphml)
    assert list(written.switches) == ["São_Tomé", "São_Tomé-2", "a_b", "3"]
    assert [link.capacity for link in written.links] == [622e6, 64e3, None, None]
    # A quarter of the equator, at two thirds of the speed of light.
    assert written.links[0].delay == pytest.approx(10_008 / 200_000, rel=1e-3)
    with pytest.raises(InputError, match="exists"):
        topology(graphml, "--out", tmp_path / "net.yaml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GRAPHML[:-30], "not valid XML.*line"),
        ("<html/>", "not valid GraphML"),
        (GRAPHML.replace("64000", "fast"), "not valid GraphML.*fast"),
        (GRAPHML.replace("64000", "-1"), "edge from 0 to 1: LinkSpeedRaw is -1"),
        (GRAPHML.replace('"y">0', '"y">nan'), "node 0: Latitude is nan"),
        (" " * (MAX_BYTES + 1), "larger than the limit"),
    ],
    ids=["cut short", "other XML", "a word", "a negative speed", "no latitude", "too large"],
)
def test_bad_graphml_is_refused_with_its_cause(graphml, content, message):
    graphml.write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=f"net.graphml.*{message}"):
        topology(graphml)
