"""The configuration, topology and policy files, through `mild check`."""

import subprocess
import sys
from pathlib import Path

import pytest

from mild_runtime.errors import InputError
from mild_runtime.intents.settings import load_settings
from mild_runtime.shipped import shipped_folder

FULL = """\
step: 5s
mode: propose
network:
  forwarding: managed
  file: topology/edge_cloud.yaml
prometheus: http://127.0.0.1:9090
kpis:
  api_latency: {promql: "histogram_quantile(0.95, rate(seconds_bucket[1m]))", unit: ms}
  api_cpu: {scrape: "http://10.0.0.11:8000/metrics", metric: cpu_seconds_total}
intents:
  api:
    objective: api_latency < 300
    for: 3
    context: [api_cpu]
    depends_on: [branch]
    traffic: {to: 10.0.0.11, tcp_port: 8000, needs: 1Mbit/s}
    priority: 100
  branch:
    objective: path_loss < 1
    traffic: {from: 10.0.1.0/24, to: 10.0.0.12}
  guests:
    traffic: {from: 10.0.9.0/24}
    cap: 5Mbit/s
limitable:
  backups: {from: 10.0.0.50, floor: 1Mbit/s}
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mild.yaml"


def load(file, text):
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(file)


def check(file, text):
    file.write_text(text)
    return subprocess.run(
        [Path(sys.executable).with_name("mild"), "check", "--offline", file], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("    priority:", "    priorty:", 17, "unknown key; did you mean 'priority'?"),
        ("step: 5s", "step: 5", 1, "write it with a unit"),
        ("step: 5s", "step: 1ms", 1, "between 100ms and 1h"),
        ("propose", "suggest", 2, "'observe', 'propose' or 'auto'"),
        ("api_latency < 300", "api_latncy < 300", 12, "did you mean 'api_latency'?"),
        ("api_latency < 300", "api_latency < 300ms", 12, "a plain number"),
        ("[branch]", "[api]", 15, "no other intent"),
        ("8000, needs", "80000, needs", 16, "65535"),
        ("needs: 1Mbit/s", "needs: 1MB/s", 16, "not a rate"),
        ("10.0.1.0/24", "10.0.1.5/24", 20, "has host bits set"),
        ("to: 10.0.0.12", "to: 'fd00::1'", 20, "both be IPv4 or both IPv6"),
        ("[1m]))", "[1m)", 8, "not valid PromQL"),
        ("metric: cpu", "within: 1s, metric: cpu", 9, "does not apply to a scrape KPI"),
        ("from: 10.0.0.50", "from: ", 25, "has no value"),
        ("  guests:", "  api:", 21, "given twice"),
        ("  branch:", "\tbranch:", 18, "spaces, not tabs"),
        ("topology/edge_cloud.yaml", "nowhere.yaml", 5, "does not exist"),
        ("mode: propose", "model: edge_cloud", 2, "a step of 1s, not 5s"),
        ("mode: propose", "model: edge_cloud", 2, "telemetry_queue"),
    ],
)
def test_a_fault_is_placed_by_file_and_line(file, old, new, line, cause):
    with pytest.raises(InputError) as error:
        load(file, FULL.replace(old, new))
    assert str(error.value).startswith(f"{file}:{line}: ")
    assert cause in str(error.value)


@pytest.mark.parametrize(
    "typed",
    [
        FULL.replace("\n", "\r\n"),
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("propose", "Propose").replace("5Mbit/s", "5 Mbps").replace("5s", "5000 ms"),
        FULL.replace("[api_cpu]", "api_cpu") + "policy: null\n",
    ],
)
def test_a_file_as_people_type_it_reads_the_same(file, typed):
    assert repr(load(file, typed).config) == repr(load(file, FULL).config)


def test_any_names_are_taken_as_text(file):
    names = ["no", "1.10", "café api/v2", "<b>{x}</b>"]
    text = "".join(f"  {name}: {{objective: reachable, traffic: {{to: 10.0.0.1}}}}\n" for name in names)
    assert list(load(file, f"intents:\n{text}").config.intents) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 100_000, "nested deeper|nesting depth"),
        ("a: &a [*a]", "aliases"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "aliases"),
        ("#" * 8_000_001, "larger than"),
    ],
    ids=["deep", "recursive", "expanding", "large"],
)
def test_files_past_the_limits_are_refused(file, text, cause):
    with pytest.raises(InputError, match=cause):
        load(file, text)


@pytest.mark.parametrize(
    ("key", "text", "fault"),
    [
        (
            "network: {file: other.yaml}",
            "switches: {s1: {dpid: 1}}\nlinks:\n- ends: [s1:1, s2:1]",
            ":3: .*'s2'",
        ),
        ("network: {file: other.yaml}", "switches:\n  a: {dpid: 10}\n  b: {dpid: 0xa}", ":3: .*same dpid"),
        ("policy: other.yaml", "rules:\n- try: [restart]", ":2: .*'reroute'"),
        ("policy: other.yaml", "standing:\n- {action: limit, intents: [nobody]}", ":2: .*'nobody'"),
    ],
)
def test_a_fault_in_a_named_file_is_placed_there(file, key, text, fault):
    file.with_name("other.yaml").write_text(text)
    with pytest.raises(InputError, match=f"other.yaml{fault}"):
        load(file, key)


def test_a_policy_of_ones_own_grants_no_standing_rule_unasked(file):
    file.with_name("policy.yaml").write_text("headroom: 30")
    policy = load(file, "policy: policy.yaml").policy
    assert policy.rules and not policy.standing


def test_check_passes_fails_and_refuses(file):
    good = check(file, FULL)
    assert (good.returncode, good.stderr) == (0, "")
    assert "is valid. Intents: 3. KPIs: 2." in good.stdout

    bad = check(file, FULL.replace("for: 3", "for: often"))
    assert bad.returncode == 2 and bad.stderr.startswith(f"{file}:13: intents.api.for: ")

    at_odds = check(
        file,
        f"""
network: {{file: {shipped_folder("topology") / "edge_cloud.yaml"}}}
intents:
  a: {{objective: path_delay < 5, traffic: {{from: 10.0.0.1, to: 10.0.0.11, needs: 1Mbit/s}}}}
  b: {{objective: path_delay >= 5, traffic: {{from: 10.0.0.1, to: 10.0.0.11}}, cap: 500kbit/s}}
  c: {{objective: path_delay > 5, traffic: {{from: 10.0.0.1, to: 10.0.0.12, needs: 1Mbit/s}}}}
""",
    )
    assert at_odds.returncode == 1
    assert at_odds.stdout.count("cannot both hold") == 1
    assert "below the 1 Mbit/s that a needs" in at_odds.stdout
    assert "2 Mbit/s is needed by a, c" in at_odds.stdout
