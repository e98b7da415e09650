"""The `lab:` section, and the faults that a seed draws from it."""

from itertools import islice

import pytest

from mild_lab.faults import KINDS
from mild_lab.layout import load_layout
from mild_lab.schedule import episodes
from mild_runtime.errors import InputError
from mild_runtime.shipped import locate

EDGE_CLOUD = locate("edge_cloud", "topology")


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        (
            "{client: client,",
            "{client: clint,",
            "lab.workload.client: no host is named 'clint'; did you mean",
        ),
        ("api: api,", "api: client,", "'client' already has a role"),
        ("bulk_from: backup", "bulk_from: api", "'api' already has a role"),
        ('{end: "s2:2"', '{end: "s2:3"', "no link with a capacity ends at s2:3"),
        ('{end: "s2:2"', '{end: "s9:2"', "no switch is named 's9'"),
        ("  fault_links:", "  fault_link:", "unknown key; did you mean 'fault_links'"),
    ],
)
def test_a_wrong_lab_section_is_refused_with_its_line(tmp_path, right, wrong, cause):
    text = EDGE_CLOUD.read_text()
    line = text[: text.index(right)].count("\n") + 1
    (tmp_path / "net.yaml").write_text(text.replace(right, wrong))
    with pytest.raises(InputError) as refusal:
        load_layout(tmp_path / "net.yaml")
    assert f"net.yaml:{line}: " in str(refusal.value)
    assert cause in str(refusal.value)


def drawn(topology, seed):
    return list(islice(episodes(load_layout(locate(topology, "topology")), seed), 60))


def test_a_seed_fixes_the_faults():
    assert drawn("edge_cloud", 1) == drawn("edge_cloud", 1)
    assert drawn("edge_cloud", 1) != drawn("edge_cloud", 2)


def test_edge_cloud_gets_every_kind_on_every_link():
    faults = [episode.fault for episode in drawn("edge_cloud", 0)]
    assert {fault.kind for fault in faults} == set(KINDS)
    assert {fault.link for fault in faults} == {None, "s1:1", "s2:1", "s2:2", "s3:1"}


def test_microservices_get_no_network_faults():
    kinds = {episode.fault.kind for episode in drawn("microservices", 0)}
    assert kinds == {"cpu_starvation", "slow_api", "slow_ingest", "load_surge", "cache_growth"}
