"""Silences and the event stream."""

import json

from mild_runtime.northbound import event_log, events
from mild_runtime.records import moment


def silence(site, *matchers, starts_in=0, ends_in=1000, path="silences", method="POST"):
    now = site.simulation.clock.now()
    times = {"startsAt": moment(now + starts_in).isoformat(), "endsAt": moment(now + ends_in).isoformat()}
    return site.call(method, path, json={"matchers": list(matchers), "createdBy": "someone else", **times})


def parse(chunk):
    frames = [dict(line.split(": ", 1) for line in each.splitlines()) for each in chunk.split("\n\n") if each]
    return [each | {"data": json.loads(each["data"])} for each in frames]


def listen(site, query="", secret=None, last_id=""):
    headers = {"Authorization": f"Bearer {secret or site.token}", "Last-Event-ID": last_id}
    return site.client.get(f"/api/v1/events?{query}", headers=headers)


def test_a_silence_follows_its_timestamps_and_survives_a_restart(operate):
    site = operate()
    matcher = {"name": "intent", "value": "api"}
    made = silence(site, matcher, starts_in=3, ends_in=500).json
    assert (made["status"], made["createdBy"]) == ({"state": "pending"}, "admin")
    assert made["matchers"] == [matcher | {"isRegex": False, "isEqual": True}]
    site.restart()
    path = f"silences/{made['id']}"

    def mutes():
        return site.assurance.silences.mutes({"intent": "api"}, site.simulation.clock.now())

    assert mutes() == []
    assert site.until(lambda: site.get("silences?state=active")) == [site.get(path)]
    assert mutes() == [made["id"]]
    assert silence(site, matcher, ends_in=3, path=path, method="PUT").status_code == 200
    site.run(4)
    assert site.get(path)["status"]["state"] == "expired" and mutes() == []
    assert silence(site, matcher, path=path, method="PUT").status_code == 409
    site.simulation.clock.sleep(6 * 86400)
    assert site.get("silences") == []


def test_matchers_are_alertmanagers(operate):
    site = operate()

    def mutes(**labels):
        return bool(site.assurance.silences.mutes(labels, site.simulation.clock.now()))

    either = {"name": "intent", "value": "a|(b+)+c", "isRegex": True}
    silence(site, either, {"name": "cause_kind", "value": "link", "isEqual": False})
    assert mutes(intent="a") and mutes(intent="bbc", cause_kind="intent")
    assert not any([mutes(intent="ab"), mutes(intent="a", cause_kind="link"), mutes(intent="b" * 200)])
    for wrong, words in ((".*", "empty"), ("(", "RE2"), ("(a{999}){999}", "RE2")):
        assert words in silence(site, either | {"value": wrong}).json["detail"]
    assert silence(site, either, ends_in=-1).status_code == 422


def test_only_a_silence_that_names_violations_mutes_one(operate):
    site = operate()
    anything = {"name": "intent", "value": ".+", "isRegex": True}
    broad = silence(site, anything, {"name": "kind", "value": ".+", "isRegex": True}).json["id"]
    now = site.simulation.clock.now()
    assert site.assurance.silences.mutes({"intent": "api", "kind": "forecast"}, now) == [broad]
    site.inject("slow_api", size=3, ramp=0)
    (incident,) = site.until(lambda: [each for each in site.incidents() if each["violated_at"]])
    assert incident["silenced_by"] == []
    named = silence(site, anything, {"name": "kind", "value": "forecast|violation", "isRegex": True}).json[
        "id"
    ]
    assert site.get(f"incidents/{incident['id']}")["silenced_by"] == [named]
    assert site.get("intents/api")["state"] == "violated"
    site.call("DELETE", f"silences/{named}")
    assert site.get(f"incidents/{incident['id']}")["silenced_by"] == []


def test_the_stream_tells_the_story_and_resumes_where_it_stopped(operate):
    site = operate()
    with listen(site) as stream:
        (hello,) = parse(next(stream.response).decode())
        site.run(3)
        (step,) = parse(next(stream.response).decode())
    assert hello["data"] == {"resumed": False}
    assert step["data"]["status"]["t"] == site.assurance.steps
    assert step["data"]["intents"]["api"][:2] == ["compliant", site.get("intents/api")["value"]]
    site.inject("cross_traffic", size=1.5, ramp=5)
    site.act(site.suggestion(), "approve")
    missed = parse(listen(site, "duration=0", last_id=hello["id"]).text)
    assert missed[0]["data"] == {"resumed": True} and {"intent", "incident"} < {
        each["event"] for each in missed
    }
    stages = [each["data"]["state"] for each in missed if each["event"] == "remediation"]
    assert stages == ["suggested", "applying", "applied"]
    assert missed[-1]["data"] == {"resource": "remediations", "actor": "admin"}
    assert parse(listen(site, "duration=0", last_id=missed[-2]["id"]).text)[1:] == missed[-1:]
    assert parse(listen(site, "duration=0&types=changed", last_id=hello["id"]).text)[1:] == missed[-1:]
    site.restart()
    assert parse(listen(site, "duration=0", last_id=hello["id"]).text)[0]["data"] == {"resumed": False}


def test_streams_are_bounded_and_end_with_their_token(operate, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_EVENTS", 3)
    monkeypatch.setattr(events, "MAX_STREAMS", 2)
    site = operate()
    secret = site.call("POST", "tokens", json={"name": "wall", "role": "viewer"}).json["secret"]
    with listen(site, secret=secret) as revoked, listen(site) as slow:
        assert listen(site).status_code == 429
        (hello,) = parse(next(slow.response).decode())
        next(revoked.response)
        site.call("DELETE", "tokens/wall")
        assert list(revoked.response) == []
        for verb in ("pause", "resume") * 2:
            site.call("POST", verb)
        assert list(slow.response) == []
    assert parse(listen(site, "duration=0", last_id=hello["id"]).text)[0]["data"] == {"resumed": False}
