"""The rules that an intent has, and what a change to it would do."""

from collections.abc import Iterator
from copy import copy

from mild_runtime.assurance import Assurance
from mild_runtime.findings import Finding, conflicts
from mild_runtime.intents.config import Intent
from mild_runtime.network.diff import diff
from mild_runtime.network.rule_text import describe_change
from mild_runtime.network.rules import CLASS_BITS, Change, Flow, FlowKey, SetFlow, SetMeter
from mild_runtime.northbound.intent_views import place_of
from mild_runtime.records import Record

_MAX_CHANGES_SHOWN = 500


class RuleView(Record):
    switch: str
    dpid: str
    rule: str


class Preview(Record):
    paths: list[list[str]]
    links: list[str]
    findings: list[Finding]
    """Conflicts and overbooked links that there are not now."""
    rules: list[str]
    """The first 500 changes that would be sent, in order."""
    changes: int


def preview(name: str, intent: Intent, assurance: Assurance) -> Preview:
    network, present = assurance.network, assurance.fabric.blueprint
    config = assurance.config.model_copy(update={"intents": assurance.config.intents | {name: intent}})
    rules, draft = present.rules(), copy(present)
    draft.reconfigure(config)
    known = set(conflicts(assurance.config, network, present.classes, present.routes))
    phases = [] if assurance.fabric.hands_off else diff(draft.rules(), rules)
    changes = [(dpid, each) for phase in phases for dpid, own in phase.changes.items() for each in own]
    paths, links = place_of(name, network, draft.classes, draft.routes)
    return Preview(
        paths=paths,
        links=links,
        findings=[
            each for each in conflicts(config, network, draft.classes, draft.routes) if each not in known
        ],
        rules=[
            f"{network.name(dpid)}: {describe_change(each)}" for dpid, each in changes[:_MAX_CHANGES_SHOWN]
        ],
        changes=len(changes),
    )


def rules_of(name: str, assurance: Assurance) -> Iterator[RuleView]:
    """Those that exist for its traffic alone. Forwarding by destination is shared, and left out."""
    blueprint = assurance.fabric.blueprint
    classes = blueprint.classes.of_intent.get(name, ())
    ids = {each.id for each in classes}
    matches = [set(fields) for each in classes for fields in each.pattern.matches()]

    def is_own(key: FlowKey, flow: Flow) -> bool:
        mark = dict(key.match).get("metadata") or (
            flow.metadata and flow.metadata[1] == CLASS_BITS and flow.metadata
        )
        if mark:
            return (mark[0] if isinstance(mark, tuple) else mark) >> 32 in ids
        return {each for each in key.match if each[0] not in ("in_port", "eth_dst", "vlan_vid")} in matches

    for dpid, tables in sorted(blueprint.rules().items()) if ids and not assurance.fabric.hands_off else ():
        flows = [SetFlow(key, flow) for key, flow in tables.flows.items() if is_own(key, flow)]
        meters = {flow.meter for _, flow in flows if flow.meter}
        changes: list[Change] = [SetMeter(each, tables.meters[each], False) for each in sorted(meters)]
        for change in [*changes, *flows]:
            rule = describe_change(change).removeprefix("set ")
            yield RuleView(switch=assurance.network.name(dpid), dpid=str(dpid), rule=rule)
