"""`mild bench fleet` at its smallest. Gauge is left out, since it would have to be installed."""

import json

from typer.testing import CliRunner

from mild_cli.main import app
from mild_lab.speed.managing import manage
from mild_lab.speed.shapes import fat_tree


def test_a_ring_is_discovered_and_polled_beside_the_bare_monitor():
    arguments = ["bench", "fleet", "--switches", "5", "--seconds", "2", "--no-gauge", "--json"]
    ours, bare = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)["watching"]
    assert (ours["program"], bare["program"]) == ("mild", "bare")
    assert ours["rounds_a_second"] > 0 and bare["rounds_a_second"] > 0
    assert ours["core_percent"] > 0 and ours["scrape_cpu_ms"] > 0


def test_a_fat_trees_intents_are_repaired_when_a_link_fails_and_a_restart_changes_nothing():
    figures = manage(pods=4, seconds=2, failures=1, step_s=1)
    assert (figures.switches, figures.hosts, figures.intents) == (20, 16, 8)
    assert figures.paths_bridged == figures.paths_cut > 0
    assert 0 < figures.repair_ms <= figures.all_rules_ms and figures.assessment_cpu_ms > 0
    assert figures.restart_changes == 0


def test_twenty_pods_make_five_hundred_switches():
    tree = fat_tree(20)
    assert (len(tree.switches), len(tree.links), len(tree.hosts)) == (500, 4000, 2000)
