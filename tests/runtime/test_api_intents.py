"""Intents made over the API, beside those of the file, and reloading that file."""

import re
from copy import deepcopy
from functools import reduce
from itertools import product
from operator import getitem

import pytest
import yaml

from mild_runtime.intents.config import Config
from mild_runtime.intents.spec import Spec
from mild_runtime.northbound.api import create_api

BRANCH = {"objective": "path_loss < 1", "traffic": {"from": "10.0.0.50", "to": "10.0.0.52"}, "cap": "1Mbit/s"}


def meters(site):
    return [rate for tables in site.tables().values() for rate in tables.meters.values()]


@pytest.fixture
def site(operate, tmp_path):
    site, file = operate(), tmp_path / "mild.yaml"
    site.client = create_api(site.assurance, site.token, file).test_client()

    def reload(edit):
        config = yaml.safe_load(file.read_text())
        edit(config)
        file.write_text(yaml.safe_dump(config))
        return site.call("POST", "config/reload")

    site.reload = reload
    return site


def test_an_intent_takes_effect_survives_a_restart_and_leaves_nothing_behind(site):
    before = site.tables()
    created = site.call("POST", "intents", json={"name": "branch é", **BRANCH})
    assert (created.status_code, created.json["source"], created.json["state"]) == (201, "api", "unknown")
    path = created.headers["Location"].removeprefix("/api/v1/")
    site.until(lambda: site.get(path)["state"] == "compliant")
    assert meters(site) == [1000] and site.get(path)["links"] == ["s1:1-s2:1", "s2:2-s3:1"]
    rules = [each["rule"] for each in site.get(f"{path}/rules")]
    assert sum("rate=1000" in rule for rule in rules) == 1 and not any("8000" in rule for rule in rules)
    with_it = site.tables()
    site.restart()
    assert site.get(f"{path}/spec") == BRANCH and site.tables() == with_it
    site.call("PUT", path, json=BRANCH | {"cap": "2Mbit/s"})
    site.until(lambda: meters(site) == [2000])
    assert site.call("DELETE", path).status_code == 204
    site.until(lambda: site.tables() == before)
    assert [each["event"] for each in site.get("audit?actor=admin")] == ["deleted", "changed", "created"]


def test_a_suspended_intent_is_not_judged_or_capped_until_it_is_resumed(site):
    site.call("PUT", "intents/branch", json=BRANCH | {"objective": "path_delay < 0"})
    site.until(lambda: site.get("incidents?state=open&intent=branch"))
    admin = site.call("POST", "intents/branch/suspend", json={"reason": "rewiring"}).json["admin"]
    assert (admin["state"], admin["reason"]) == ("suspended", "suspended by admin: rewiring")
    site.until(lambda: not site.get("incidents?state=open"))
    site.restart()
    assert [each["admin"] for each in site.get("intents?admin=suspended")] == [admin]
    assert meters(site) == [] and site.get("status")["intents"]["suspended"] == 1
    site.call("POST", "intents/branch/resume")
    site.until(lambda: site.get("intents?state=violated"))
    assert meters(site) == [1000]


def test_an_intent_can_name_only_what_the_file_declares_and_cannot_replace_the_files(site):
    for spec, words in (
        ({"objective": "api_latncy < 1"}, "did you mean 'api_latency'"),
        ({"objective": "path_loss < 1"}, "needs the intent's traffic"),
        ({"objective": "sri > 1", "kpis": {"x": {"scrape": "http://127.0.0.1:1"}}}, "kpis"),
        ({"objective": "sri > 1", "depends_on": ["nobody"]}, "depends_on"),
        ({"traffic": {"to": "10.0.0.999"}}, "traffic.to"),
        ({}, "needs an objective"),
    ):
        answer = site.call("PUT", "intents/new", json=spec)
        assert answer.status_code == 422 and words in answer.json["detail"]
    assert site.call("PUT", "intents/backup", json=BRANCH).status_code == 422
    assert [site.call(verb, "intents/api", json=BRANCH).status_code for verb in ("PUT", "DELETE")] == [
        409
    ] * 2
    assert site.get("intents?source=api") == []
    assert site.call("PUT", "intents/copy", json=site.get("intents/api/spec")).status_code == 201
    assert site.assurance.config.intents["copy"] == site.assurance.config.intents["api"]
    site.call("PUT", "intents/leaf", json={"objective": "sri > 0", "depends_on": ["copy"]})
    assert "'leaf' depends on it" in site.call("DELETE", "intents/copy").json["detail"]
    first = site.call("GET", "intents?limit=3").json
    rest = site.get(first["next"].removeprefix("/api/v1/"))
    assert [each["name"] for each in first["items"] + rest] == [
        "analytics",
        "api",
        "copy",
        "leaf",
        "telemetry",
    ]


def test_two_editors_do_not_overwrite_each_other(site):
    def put(priority, **conditions):
        headers = {"Authorization": f"Bearer {site.token}"}
        headers |= {name.replace("_", "-"): value for name, value in conditions.items()}
        spec = BRANCH | {"priority": priority}
        return site.client.put("/api/v1/intents/branch", json=spec, headers=headers).status_code

    assert [put(1, if_match="*"), put(1, if_none_match="*"), put(2, if_none_match="*")] == [412, 201, 412]
    etag = site.call("GET", "intents/branch/spec").headers["ETag"]
    site.run(2)
    assert [put(3, if_match=etag), put(4, if_match=etag)] == [200, 412]
    assert site.get("intents/branch")["priority"] == 3


def test_a_bad_file_leaves_the_running_configuration_and_its_values_unspoken(site, caplog):
    refused = site.reload(lambda config: config.update(intents="hunter2"))
    assert refused.status_code == 422 and re.search(r"mild.yaml:\d+: intents", refused.json["detail"])
    assert site.get("config")["error"] == refused.json["detail"]
    assert "hunter2" not in refused.text + caplog.text + site.call("GET", "audit").text
    assert (
        "takes a restart" in site.reload(lambda config: config.update(intents={}, step="2s")).json["detail"]
    )
    site.run(1)
    assert len(site.get("intents?state=compliant")) == 3
    assert site.reload(lambda config: config.update(step="1s")).json["error"] is None
    site.run(1)
    assert site.get("intents") == []


def test_a_reload_keeps_api_intents_and_sets_aside_those_that_no_longer_fit(site):
    site.call("PUT", "intents/disk", json={"objective": "storage_pct < 99"})
    site.call("PUT", "intents/leaf", json={"objective": "sri >= 0", "depends_on": ["disk"]})
    site.call("PUT", "intents/branch", json=BRANCH)
    kpi = {}
    site.reload(lambda config: kpi.update(config["kpis"].pop("storage_pct")))
    site.run(1)
    invalid = {each["name"]: each["admin"]["reason"] for each in site.get("intents?admin=invalid")}
    assert list(invalid) == ["disk", "leaf"] and "no KPI is named 'storage_pct'" in invalid["disk"]
    assert site.get("status")["intents"]["invalid"] == 2
    site.reload(lambda config: config["kpis"].update(storage_pct=kpi))
    site.until(lambda: site.get("intents/leaf")["state"] == site.get("intents/disk")["state"] == "compliant")
    site.reload(lambda config: config["intents"].update(branch=BRANCH | {"priority": 7}))
    assert [site.get("intents/branch")[key] for key in ("source", "priority")] == ["file", 7]
    assert "1Mbit/s" in site.get("audit?subject=intent branch")[0]["note"]


def test_a_url_put_anywhere_in_the_file_is_not_repeated(site, tmp_path, caplog):
    sound = yaml.safe_load((tmp_path / "mild.yaml").read_text())
    keys = [[key] for key in Config.model_fields] + [["intents", "api", key] for key in Spec.model_fields]
    keys += [["kpis", "sri"], ["kpis", "sri", "within"], ["network", "file"], ["limitable", "backup", "from"]]
    url, said = "mailto://me:hunter2@127.0.0.1", ""
    for (*path, last), value in product(keys, (url, {url: None})):
        config = deepcopy(sound)
        reduce(getitem, path, config)[last] = value
        (tmp_path / "mild.yaml").write_text(yaml.safe_dump(config))
        said += site.call("POST", "config/reload").text
    assert said.count("mild.yaml:") > 50
    assert "hunter2" not in said + caplog.text + site.call("GET", "audit.jsonl").text


def test_a_preview_shows_what_a_change_would_do_and_does_none_of_it(site):
    before, audit = site.tables(), site.get("audit")
    greedy = BRANCH | {"traffic": BRANCH["traffic"] | {"needs": "2Mbit/s"}}
    preview = site.call("POST", "intents/branch/preview", json=greedy).json
    site.run(2)
    assert (site.tables(), site.get("audit"), site.get("intents?source=api")) == (before, audit, [])
    assert {each["kind"] for each in preview["findings"]} == {"conflict", "does_not_fit"}
    assert site.call("POST", "intents/api/preview", json=BRANCH).status_code == 409
    assert site.call("PUT", "intents/branch", json=greedy).json["paths"] == preview["paths"]
    site.run(2)
    assert site.get("findings") == preview["findings"]
    rules = {f"{each['switch']}: set {each['rule']}" for each in site.get("intents/branch/rules")}
    assert len(rules) > 3 and rules <= set(preview["rules"])
    assert site.call("POST", "intents/branch/preview", json=greedy).json["changes"] == 0


def test_a_new_intent_warms_up_while_the_others_keep_their_forecasts(operate):
    site = operate(model=None)
    site.until(lambda: site.get("intents/api")["forecast"])
    assert site.call("PUT", "intents/branch", json=BRANCH).json["no_forecast"] == "not measured yet"
    site.run(1)
    assert "warming up" in site.get("intents/branch")["no_forecast"]
    assert site.get("intents/api")["forecast"]["model"] == "general"
    assert site.until(lambda: site.get("intents/branch")["forecast"])["alert"] is False
