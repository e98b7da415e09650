"""What every route promises: tokens and roles, limits, problems, paging and ETags."""

import json
import logging
import re
from itertools import count
from unittest.mock import Mock

import pytest
from sqlalchemy.exc import OperationalError

from mild_runtime.access.rates import BURST, PER_SECOND, RateLimit
from mild_runtime.northbound.api import create_api
from mild_runtime.northbound.audit import AuditLog
from mild_runtime.northbound.incidents import Incidents
from mild_runtime.northbound.intents import Intents
from mild_runtime.northbound.remediations import Remediations
from mild_runtime.northbound.status import KpiRow
from mild_runtime.northbound.topology import Topology
from mild_runtime.records import moment

ROLES = ["viewer", "approver", "admin"]
# Written out, so that a route that is given too weak a role fails here.
FOR_APPROVERS = re.compile(
    r"/api/v1/(pause|resume|(maintenance|silences|remediations).*|intents/.*/(suspend|resume)|incidents/.*/verdict)"
)


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def issue(site, name, role, **more):
    return bearer(site.call("POST", "tokens", json={"name": name, "role": role, **more}).json["secret"])


def test_every_api_route_refuses_a_missing_or_weaker_token_and_is_documented(operate):
    site = operate()
    tokens = {role: issue(site, f"a-{role}", role) for role in ROLES}
    documented = site.client.get("/openapi.json").json["paths"]
    rules = list(site.client.application.url_map.iter_rules())
    routes = [(rule.rule, method) for rule in rules for method in rule.methods - {"HEAD", "OPTIONS"}]
    assert {method for rule, method in routes if not rule.startswith("/api")} == {"GET"}
    guarded = [(rule, method) for rule, method in routes if rule.startswith("/api")]
    assert len(guarded) > 40
    for rule, method in guarded:
        assert documented[re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule)][method.lower()]["security"]
        path = re.sub("<.*?>", "1", rule)
        for header in ({}, bearer(""), bearer("é"), bearer("a=b"), {"Authorization": f"Basic {site.token}"}):
            assert site.client.open(path, method=method, headers=header).status_code == 401
        needed = "viewer" if method == "GET" else "approver" if FOR_APPROVERS.fullmatch(rule) else "admin"
        needed = "admin" if "/tokens" in rule else needed
        for role in ROLES[:2]:
            with site.client.open(path, method=method, headers=tokens[role]) as answer:
                assert (answer.status_code == 403) == (ROLES.index(role) < ROLES.index(needed)), (rule, role)
    assert [site.client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_token_names_the_actor_outlives_a_restart_and_is_never_stored_or_logged(operate, caplog):
    caplog.set_level(logging.DEBUG, "mild_runtime")
    site = operate()
    on_call = issue(site, "on-call", "approver")
    assert site.call("POST", "tokens", json={"name": "Controller", "role": "admin"}).status_code == 409
    site.restart()
    assert site.client.post("/api/v1/pause", headers=on_call).json == {"paused": True}
    assert site.get("audit?event=paused")[0]["actor"] == "on-call"
    with site.assurance.store.engine.connect() as connection:
        database = "\n".join(connection.connection.iterdump())
    seen = database + caplog.text + site.call("GET", "tokens").text + site.client.get("/metrics").text
    assert on_call["Authorization"][7:] not in seen and site.token not in seen
    assert site.call("DELETE", "tokens/on-call").status_code == 204
    assert site.client.get("/api/v1/whoami", headers=on_call).status_code == 401


def test_a_token_expires_and_the_first_one_stays_revoked_until_its_file_is_replaced(operate):
    site = operate()
    brief = issue(site, "brief", "viewer", expires_at=moment(site.simulation.clock.now() + 2).isoformat())
    assert site.client.get("/api/v1/whoami", headers=brief).json["name"] == "brief"
    site.run(3)
    assert site.client.get("/api/v1/whoami", headers=brief).status_code == 401
    site.call("DELETE", "tokens/admin")
    site.attach()
    assert site.call("GET", "whoami").status_code == 401
    client = create_api(site.assurance, "another").test_client()
    assert client.get("/api/v1/whoami", headers=bearer("another")).json["role"] == "admin"


def test_a_caller_gets_a_burst_and_then_the_steady_rate():
    limit = RateLimit()
    assert sum(limit.admits("a", 0) for _ in range(2 * BURST)) == pytest.approx(BURST, abs=1)
    assert sum(limit.admits("a", 1) for _ in range(BURST)) == pytest.approx(PER_SECOND, abs=1)
    assert limit.admits("b", 1)


def test_a_few_costly_reads_use_up_a_callers_share_but_not_an_admins(operate, monkeypatch):
    site = operate()
    viewer = issue(site, "wall", "viewer")
    monkeypatch.setattr(
        "mild_runtime.northbound.guard.time", Mock(monotonic=int, thread_time=count().__next__)
    )
    for path, headers, statuses in (
        ("/metrics", {}, [200, 200, 429]),
        ("/api/v1/status", viewer, [200, 200, 429]),
        ("/api/v1/status", bearer(site.token), [200, 200, 200]),
    ):
        site.attach()
        assert [site.client.get(path, headers=headers).status_code for _ in statuses] == statuses


def test_a_flood_without_a_token_holds_up_no_token_and_no_health_check(operate, monkeypatch):
    site = operate()
    monkeypatch.setattr("mild_runtime.access.rates.BURST", 5)
    monkeypatch.setattr("mild_runtime.access.rates.PER_SECOND", 0.001)
    site.attach()
    answers = [site.client.get("/api/v1/status") for _ in range(10)]
    assert [each.status_code for each in (answers[0], answers[-1])] == [401, 429]
    assert answers[-1].headers["Retry-After"]
    assert site.call("GET", "status").status_code == site.client.get("/healthz").status_code == 200


def test_bad_requests_are_problems_that_name_their_fault(operate):
    site = operate()
    for method, path, body, status, words in (
        ("GET", "incidents/9", None, 404, "no incident 9"),
        ("GET", f"remediations/{10**30}", None, 404, "no remediation"),
        ("GET", "intents/nobody/rules", None, 404, "no intent 'nobody'"),
        ("GET", "nothing", None, 404, "no such route"),
        ("PUT", "status", None, 405, "method"),
        ("GET", "incidents?limit=0", None, 422, "limit"),
        ("GET", "incidents?colour=red", None, 422, "colour"),
        ("GET", "audit?since=0001-01-01T00:00:00%2B10:00", None, 422, "since"),
        ("GET", "intents?state=violated&state=at_risk", None, 422, "more than once"),
        ("POST", "intents", "{'name': 1}", 400, "not JSON"),
        ("POST", "intents", "[" * 100_000, 400, "not JSON"),
        ("POST", "intents", '{"name": "\\ud800"}', 400, "not JSON"),
        ("POST", "intents", "[]", 422, "body"),
        ("POST", "intents", " " * 1_000_001, 413, "1 MB"),
    ):
        answer = site.call(method, path, data=body)
        assert (answer.status_code, answer.mimetype) == (status, "application/problem+json"), path
        assert answer.json["status"] == status and words in answer.json["detail"]


def test_the_audit_is_paged_filtered_and_exported(operate):
    site = operate()
    for verb in ("pause", "resume") * 150:
        site.assurance.controls.set_paused(verb == "pause", "someone")
    path, ids = "audit?event=paused&limit=40", []
    while path:
        page = site.call("GET", path.removeprefix("/api/v1/")).json
        path, ids = page["next"], ids + [each["id"] for each in page["items"]]
    exported = [json.loads(line) for line in site.call("GET", "audit.jsonl?actor=someone").text.splitlines()]
    assert len(exported) == 300 and [each["id"] for each in exported[::2]] == ids[::-1]
    assert site.call("GET", f"audit.jsonl?after={exported[-2]['id']}").text.count("\n") == 1
    assert site.get(f"audit?actor=someone&until={exported[0]['time']}") == []


@pytest.mark.parametrize("few", [2, 5000])
def test_the_audit_since_a_time_is_whole_though_the_clock_went_back(operate, monkeypatch, few):
    monkeypatch.setattr("mild_runtime.store.listing._FEW", few)
    site, start = operate(), 4e9
    for seconds in (30, 0, 10, 20):
        site.assurance.store.note(start + seconds, "someone", "clock", "read", str(seconds))
    for since, notes in ((10, ["20", "10", "30"]), (31, [])):
        assert [each["note"] for each in site.get(f"audit?since={moment(start + since):%FT%TZ}")] == notes


def test_an_etag_holds_until_the_answer_changes(operate):
    site = operate()
    headers = bearer(site.token) | {"If-None-Match": site.call("GET", "intents").headers["ETag"]}
    unchanged = site.client.get("/api/v1/intents", headers=headers)
    assert (unchanged.status_code, unchanged.data) == (304, b"")
    site.run(1)
    assert site.client.get("/api/v1/intents", headers=headers).status_code == 200


def test_the_docs_page_loads_nothing_from_elsewhere(operate):
    client = operate().client
    page = client.get("/docs").text
    assets = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(assets) >= 3 and all(asset.startswith("/docs/") for asset in assets)
    for asset in assets:
        with client.get(asset) as answer:
            assert answer.status_code == 200


def test_lists_that_are_put_together_by_hand_have_exactly_their_documented_fields(operate):
    site = operate(model="edge_cloud")
    site.inject("cross_traffic", size=1.5, ramp=5)
    site.suggestion()
    lists = {"intents": Intents, "incidents": Incidents, "remediations": Remediations, "audit": AuditLog}
    for path, model in (lists | {"topology": Topology, "kpis": KpiRow}).items():
        answer = site.call("GET", path)
        assert answer.json.get("items", True)
        assert model.model_validate_json(answer.data).model_dump(mode="json") == answer.json
    assert all(each["forecast"] and each["drift"] for each in site.get("intents"))


def test_a_decisions_inputs_hold_no_address_or_secret(operate):
    site = operate(prometheus="http://me:hunter2@127.0.0.1:9090")
    site.inject("cross_traffic", size=1.5, ramp=5)
    inputs = site.call("GET", f"remediations/{site.suggestion()['id']}/inputs").text
    assert "api_latency" in inputs and "hunter2" not in inputs and "http://" not in inputs


def test_what_is_acknowledged_outlives_a_restart_and_what_cannot_be_stored_is_not_done(operate, monkeypatch):
    site = operate()
    ends = "8000-01-01T00:00:00Z"
    changes = {
        "tokens": {"name": "wall", "role": "viewer"},
        "silences": {"matchers": [{"name": "intent", "value": "api"}], "endsAt": ends, "comment": None},
        "remediations": {"action": "reroute", "traffic": "api", "link": "s1:1"},
        "maintenance": {"target": "s4", "starts_at": "7000-01-01T00:00:00Z", "ends_at": ends},
        "intents": {"name": "branch", "objective": "sri > 0", "drift": "dbscan"},
        "intents/api/suspend": {},
        "pause": {},
    }

    def state():
        lists = [site.get(path) for path in ("tokens", "silences", "remediations", "maintenance", "pause")]
        specs = [
            (each["admin"]["state"], site.get(f"intents/{each['name']}/spec")) for each in site.get("intents")
        ]
        return lists, specs, site.get("audit?actor=admin")

    for path, body in changes.items():
        before = state()
        with monkeypatch.context() as broken:
            broken.setattr(
                site.assurance.store, "log", Mock(side_effect=OperationalError("", (), OSError("full")))
            )
            assert site.call("POST", path, json=body).status_code == 503
        assert state() == before
        assert site.call("POST", path, json=body).status_code < 300 and state()[:2] != before[:2]
    acknowledged = state()
    site.restart()
    assert state() == acknowledged and len(acknowledged[2]) == len(changes)
