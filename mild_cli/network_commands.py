"""What the running controller sees: links, switches, hosts, KPIs and findings."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mild_cli.arguments import write_new
from mild_cli.client import Controller
from mild_cli.display import AsJson, number, show_table, span, state, write
from mild_cli.failures import Failed
from mild_cli.views import rate
from mild_runtime.network.rules import LOCAL

commands = typer.Typer()


@commands.command()
def links(
    out: Annotated[
        Path | None, typer.Option(help="Write them to a new topology file, to add capacities.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Each direction of each link, with its load, delay and loss."""
    topology = Controller().get("topology")
    found = topology["links"]
    if out:
        write_new(out, _topology_file(topology))
        write([[f"Wrote {out}. Give each link its capacity, name the file as network.file, and restart."]])
        return
    rows = (
        (
            *ends,
            state(link["state"]),
            state(health["condition"]),
            rate(health["bits_per_second"]),
            rate(health["capacity"]),
            number(health["load_percent"], "%"),
            number(health["delay_ms"], "ms"),
            number(health["loss_percent"], "%"),
        )
        for link in found
        for ends, health in zip((link["ends"], link["ends"][::-1]), link["health"], strict=True)
    )
    headings = ("from", "to", "state", "health", "rate", "capacity", "load", "delay", "loss")
    show_table(found, as_json, headings, rows, "No link between switches is known.")


def _topology_file(topology: Any) -> str:
    # An unnamed switch goes by its dpid, and Mininet would call switch 1 s1.
    names = {
        each["name"]: f"s{each['dpid']}" if each["name"] == each["dpid"] else each["name"]
        for each in topology["switches"]
    }
    if not topology["links"]:
        raise Failed("the controller knows no link between switches yet")
    lines = ["switches:"]
    lines += [
        f"  {json.dumps(names[each['name']])}: {{dpid: {each['dpid']}}}" for each in topology["switches"]
    ]
    lines.append("links:")
    for link in topology["links"]:
        ends = [
            f"{names[switch]}:{port}" for switch, _, port in (end.rpartition(":") for end in link["ends"])
        ]
        known = link["health"][0]["capacity"]
        lines.append(f"  - ends: {json.dumps(ends)}")
        lines.append(
            f"    capacity: {known / 1e6:.6f}".rstrip("0").rstrip(".") + "Mbit/s"
            if known
            else "    #capacity: 10Mbit/s"
        )
    return "\n".join(lines) + "\n"


@commands.command()
def switches(as_json: AsJson = False) -> None:
    """Switches, and whether they hold our rules."""

    def row(switch: Any) -> tuple[object, ...]:
        ups = [port["up"] for port in switch["ports"] if port["number"] != LOCAL]
        return (
            switch["name"],
            switch["dpid"],
            state("ready" if switch["in_sync"] else "pending" if switch["connected"] else "down"),
            f"{sum(ups)} of {len(ups)}",
            "yes" if switch["has_meters"] else "no",
            "yes" if switch["has_failover_groups"] else "no",
            switch["fault"] or "",
        )

    found = Controller().get("topology")["switches"]
    headings = ("switch", "dpid", "state", "ports up", "meters", "failover", "fault")
    show_table(found, as_json, headings, map(row, found), "No switch has connected.")


@commands.command()
def hosts(as_json: AsJson = False) -> None:
    """Hosts, and where they are plugged in."""
    found = Controller().get("topology")["hosts"]
    rows = (
        (
            each["name"],
            each["at"],
            each["mac"],
            each["vlan"],
            ", ".join(sorted(each["addresses"], key=_is_ipv6)),
        )
        for each in found
    )
    show_table(found, as_json, ("host", "at", "mac", "vlan", "addresses"), rows, "No host has spoken yet.")


def _is_ipv6(address: str) -> bool:
    return ":" in address


@commands.command()
def kpis(as_json: AsJson = False) -> None:
    """The latest value of each KPI, or why it has none."""
    sample = Controller().get("kpis")
    rows = (
        (
            name,
            number(each["value"]),
            None if each["age_s"] is None else span(each["age_s"]),
            each["reason"] or "",
        )
        for name, each in sample["kpis"].items()
    )
    show_table(sample, as_json, ("kpi", "value", "age", "why"), rows, "No KPI is measured.")


@commands.command()
def findings(as_json: AsJson = False) -> None:
    """Intents that conflict or do not fit, and rules that others have changed or shadowed."""
    found = Controller().items("findings")
    rows = ((state(each["kind"]), each["subject"], each["message"]) for each in found)
    show_table(found, as_json, ("kind", "subject", "finding"), rows, "Nothing works against the intents.")
