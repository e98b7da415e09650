"""The operator's commands, over HTTP to the runtime on the simulated lab."""

import io
import json
import re
import socket
import subprocess
import sys
import threading
from datetime import datetime, timedelta
from typing import NamedTuple

import pytest
from werkzeug.serving import make_server

from mild_cli.main import main
from mild_runtime.intents.settings import load_settings
from mild_runtime.learning.models import SiteModel
from mild_runtime.learning.scorecard import Comparison, Score
from mild_runtime.records import moment
from mild_runtime.store.database import Store

HOSTILE = "[bold red]x[/]\x1b]0;title\x07\u202e\r\n$(id)"


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def mild(monkeypatch, capsys, tmp_path):
    for name in ("MILD_URL", "MILD_TOKEN", "MILD_CONFIG", "MILD_CA_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MILD_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("OVS_RUNDIR", str(tmp_path))
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.chdir(tmp_path)

    def mild(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["mild", *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        ran = Ran(ended.value.code, *capsys.readouterr())
        assert ran.status == status, ran
        return json.loads(ran.out) if "--json" in words else ran

    return mild


@pytest.fixture
def operator(operate, tmp_path, monkeypatch):
    # A database in memory would be another one in the server's thread.
    monkeypatch.setattr("mild_lab.sim.simulation.Store", lambda _: Store(f"sqlite:///{tmp_path}/state.db"))
    operator = operate()
    server = make_server("127.0.0.1", 0, lambda *request: operator.client.application(*request))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    (tmp_path / "url").write_text(f"http://127.0.0.1:{server.port}\n")
    (tmp_path / "admin.token").write_text(f"{operator.token}\n")
    yield operator
    server.shutdown()
    server.server_close()


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_an_incident_from_warning_to_rollback(mild, operator, monkeypatch):
    assert re.search(r"^api +compliant", mild("status", "--check").out, re.M)
    operator.inject("cross_traffic")
    suggestion = operator.suggestion()
    number, incident = suggestion["id"], suggestion["incident_id"]

    overview = mild("status").out
    assert suggestion["summary"] in overview and f"mild approve {number}" in overview
    mild("status", "--check", status=1)
    assert "congested" in mild("links").out
    assert [each["id"] for each in mild("incidents", "--state", "open", "--json")] == [incident]
    story = mild("incidents", incident).out
    assert suggestion["cause"]["name"] in story and suggestion["summary"] in story
    plan = mild("remediations", number, "--rules").out
    assert all(rule in plan for rule in suggestion["rules"] + suggestion["undo"])
    assert "the same" in mild("remediations", "replay", number).out

    before = operator.tables()
    with monkeypatch.context() as terminal:
        terminal.setattr(sys, "stdin", io.StringIO("n\n"))
        terminal.setattr(sys.stdin, "isatty", lambda: True)
        assert "becomes" in mild("approve", number, status=1).out
    mild("pause")
    assert "paused" in mild("approve", number, status=1).err
    mild("resume")
    assert operator.tables() == before

    monkeypatch.setattr("mild_cli.remediation_commands.time.sleep", lambda _: operator.run(1))
    assert "verdict helped" in mild("approve", number, "--wait").out
    assert operator.tables() != before
    mild("reject", number, status=1)
    assert mild("rollback", number, "--json")["state"] == "rolled_back"
    assert operator.tables() == before
    assert "999" in mild("approve", 999, status=2).err

    assert len(mild("intents", "history", "api", "--since", "30s").out.splitlines()) > 20
    assert suggestion["cause"]["name"] in mild("review").out
    mild("verdict", incident, "corrected", status=2)
    mild("verdict", incident, "corrected", "--intent", "api")
    assert operator.get(f"incidents/{incident}/verdict")["cause"] == {"kind": "intent", "name": "api"}
    mild("verdict", incident, "withdrawn")
    assert operator.get("verdicts") == []

    entries = mild("audit", "--subject", f"remediation {number}", "--since", "1h", "--json")
    assert {"suggested", "rolled_back"} <= {each["event"] for each in entries}
    exported = mild("audit", "--subject", f"remediation {number}", "--export").out.splitlines()
    assert list(map(json.loads, exported)) == entries[::-1]


def test_a_manual_remediation_changes_nothing_until_approved(mild, operator):
    link, before = mild("intents", "api", "--json")["links"][0], operator.tables()
    count = len(operator.get("remediations"))
    assert "dry run" in mild("reroute", "api", link, "--dry-run").out
    assert len(operator.get("remediations")) == count
    assert "not a rate" in mild("limit", "api", link, "fast", status=2).err
    planned = mild("reroute", "api", link, "--json")
    assert operator.tables() == before
    assert "is rejected" in mild("reject", planned["id"]).out


def test_an_intent_is_declared_changed_suspended_and_deleted(mild, operator):
    name = "zürich 東京 ?#%"
    declare = (
        "intents",
        "set",
        name,
        "--objective",
        "path_loss < 1",
        "--to",
        "10.0.0.12",
        "--cap",
        "1Mbit/s",
    )
    assert "meter" in mild(*declare, "--dry-run").out and name not in operator.assurance.config.intents
    mild(*declare)
    mild("intents", "set", name, "--udp-port", 53, "--unset", "cap")
    intent = operator.assurance.config.intents[name]
    assert (str(intent.objective), intent.traffic.udp_port, intent.cap) == ("path_loss < 1", 53, None)
    assert "has no 'cap'" in mild("intents", "set", name, "--unset", "cap", status=2).err
    assert "did you mean" in mild("intents", "set", name, "--objective", "path_los < 1", status=2).err
    operator.run(2)
    assert "udp_dst=53" in mild("intents", "rules", name).out
    mild("intents", "suspend", name, "-c", "moving")
    assert re.search("suspended.*moving", mild("intents", "--search", "東京").out)
    mild("intents", "resume", name)
    mild("intents", "delete", name)
    mild("intents", name, status=2)
    assert "file" in mild("intents", "delete", "api", status=1).err


def test_silences_and_maintenance(mild, operator):
    made = mild("silence", "add", "api", 'cause!~"s1.*"', "--for", "2h", "--json")
    assert [tuple(each.values()) for each in made["matchers"]] == [
        ("intent", "api", False, True),
        ("cause", "s1.*", True, False),
    ]
    longer = mild("silence", "extend", made["id"][:6], "--for", "30min", "--json")
    starts, ends = (datetime.fromisoformat(longer[key]) for key in ("startsAt", "endsAt"))
    assert ends - starts == timedelta(hours=2.5)
    assert "intent=api cause!~s1.*" in mild("silence").out
    mild("silence", "expire", made["id"][:8])
    assert mild("silence", "--json") == [] and len(mild("silence", "--expired", "--json")) == 1
    assert mild("silence", "add", "api", "--for", "soon", status=2).err.startswith("--for: ")
    assert "too long" in mild("silence", "add", "api", "--for", "9" * 20 + "d", status=2).err

    window = mild("maintenance", "add", "s2:2", "--start", "2031-05-01 22:00+02:00", "--for", "1h", "--json")
    assert window["ends_at"] == "2031-05-01T21:00:00Z"
    assert "s2:2" in mild("maintenance").out
    mild("maintenance", "end", window["id"])
    assert operator.get("maintenance") == []


def test_a_token_acts_within_its_role_until_revoked(mild, operator, monkeypatch):
    secret = mild("token", "add", "ana", "--expires", "1d").out.strip()
    with monkeypatch.context() as as_ana:
        as_ana.setenv("MILD_TOKEN", secret)
        assert mild("token", "whoami").out == "ana, with the role viewer\n"
        assert "approver" in mild("pause", status=1).err
    assert secret not in mild("token").out
    mild("token", "revoke", "ana")
    monkeypatch.setenv("MILD_TOKEN", secret)
    assert "revoked" in mild("status", status=1).err


def test_users_text_stays_text(mild, operator, monkeypatch):
    mild("silence", "add", "api", "-c", HOSTILE)
    mild("intents", "suspend", "api", "-c", HOSTILE)
    assert mild("silence", "--json")[0]["comment"] == HOSTILE
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for command in ("silence", "audit", "status", "intents", "intents api"):
        coloured = mild(*command.split()).out
        plain = re.sub(r"\x1b\[\d+m", "", coloured)
        assert plain != coloured and plain.replace("\n", "").isprintable()
        assert r"[bold red]x[/]\x1b]0;title\x07\u202e\r\n$(id)" in plain
    assert mild("api", "silences").out.strip().isprintable()
    assert mild("token", "revoke", HOSTILE, status=2).err.replace("\n", "").isprintable()


def test_lists_go_on_past_a_page(mild, operator, monkeypatch):
    for _ in range(4):
        mild("pause")
        mild("resume")
    monkeypatch.setattr("mild_cli.client._PAGE", 2)
    assert mild("audit", "-n", 7, "--json") == operator.get("audit?limit=7")


def test_the_network_is_listed_and_written_as_a_topology_file(mild, operator, tmp_path):
    assert re.search(r"^s1 +1 +ready", mild("switches").out, re.M)
    assert "10.0.0.11" in mild("hosts").out and "api.path_loss" in mild("kpis").out
    assert "Nothing" in mild("findings").out and "No site model" in mild("models").out
    mild("links", "--out", "topology.yaml")
    (tmp_path / "own.yaml").write_text("network: {file: topology.yaml}")

    def capacities(description):
        return {frozenset(link.ends): link.capacity for link in description.links}

    written = load_settings(tmp_path / "own.yaml").description
    assert capacities(written) == capacities(operator.assurance.settings.description)


def test_without_a_controller_each_failure_says_what_to_do(mild, monkeypatch, tmp_path, closed_port):
    assert "ryu-manager" in mild("status", status=1).err
    (tmp_path / "url").write_text(f"http://127.0.0.1:{closed_port}")
    (tmp_path / "admin.token").write_text("first")
    assert "connection refused" in mild("watch", status=1).err
    monkeypatch.setenv("MILD_URL", f"http://127.0.0.2:{closed_port}")
    assert "set MILD_TOKEN" in mild("status", status=2).err
    for url in ("127.0.0.1", "http://ana:secret@127.0.0.1:1", "http://127.0.0.1:port", "http://a b"):
        monkeypatch.setenv("MILD_URL", url)
        refusal = mild("status", status=2).err
        assert refusal.startswith("MILD_URL") and "secret" not in refusal


def test_init_writes_a_file_whose_every_setting_is_valid(mild, tmp_path):
    mild("init")
    file = tmp_path / "mild.yaml"
    assert "unchecked  switches" in mild("check").out
    mild("check", "--strict", status=1)
    file.write_text(re.sub(r"(?m)^( *)#(?=\w)", r"\1", file.read_text()))
    (tmp_path / "topology.yaml").write_text("switches: {s1: {dpid: 1}}")
    assert "Intents: 3. KPIs: 2." in mild("check", "--offline").out
    assert "exists" in mild("init", status=2).err and "\nkpis:" in file.read_text()


def test_a_source_out_of_reach_fails_only_a_running_controller(mild, request, tmp_path, closed_port):
    file = tmp_path / "own.yaml"
    file.write_text(f"kpis: {{depth: {{scrape: 'http://127.0.0.1:{closed_port}', metric: depth}}}}")

    def outcomes(status):
        return {each["subject"]: each["outcome"] for each in mild("check", file, "--json", status=status)}

    assert outcomes(0) == {"configuration": "ok", "kpi depth": "unchecked", "switches": "unchecked"}
    request.getfixturevalue("operator")
    fine = dict.fromkeys(
        ("configuration", "switches", "meters", "groups", "links", "capacities", "rules"), "ok"
    )
    assert outcomes(1) == fine | {"kpi depth": "failed", "fail mode": "unchecked"}


def test_completion_offers_live_names_that_are_safe_in_a_shell(mild, operator, monkeypatch):
    mild("intents", "set", "a$(id)", "--to", "10.0.0.13")
    monkeypatch.setenv("_MILD_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "mild intents show a")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert mild().out.split() == ["analytics", "api"]


def test_starting_imports_no_heavy_library():
    script = "import sys, mild_cli.main as m; m.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pandas", "sqlalchemy", "requests", "flask", "networkx", "jax"} & set(loaded.split())


def test_a_site_model_is_shown_with_its_comparison(mild, operator, monkeypatch):
    mild("models", "promote", 1, status=2)
    score = Score(warned=3, missed=1, false=2, lead_s=40)
    comparison = Comparison(candidate=score, incumbent=Score(), decided=False, better=False, reason="too few")
    model = SiteModel(id=1, requested_by="ana", created_at=moment(0), comparison=comparison)
    monkeypatch.setattr("mild_cli.client.Controller.get", lambda *_: model.model_dump(mode="json"))
    assert re.search(r"too few.*candidate +3 +1 +2 +0 +40 s", mild("models", 1).out, re.S)
