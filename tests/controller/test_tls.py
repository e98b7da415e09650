"""TLS on both sides of the real controller: Ryu's own flags for Open vSwitch, and HTTPS."""

import signal
import subprocess
from contextlib import suppress

import pytest
import requests
from controller.networks import APP, LINE

from mild_lab.waiting import wait_for

OPENSSL = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def certify(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    files = [
        "-subj",
        f"/CN={name}",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run([*OPENSSL.split(), *files], check=True, capture_output=True)
    return key, certificate


def test_switches_and_operators_connect_over_tls(build, tmp_path):
    bed = build(LINE).bed
    (key, certificate), switch, stranger = (
        certify(tmp_path, name) for name in ("ours", "switch", "stranger")
    )
    config = tmp_path / "mild.yaml"
    config.write_text("step: 200ms")
    controller = bed.spawn(
        ["ryu-manager", "--ctl-privkey", key, "--ctl-cert", certificate, "--ca-certs", switch[1], APP],
        env={
            "MILD_STATE_DIR": tmp_path / "state",
            "MILD_CONFIG": config,
            "MILD_TLS_CERT": certificate,
            "MILD_TLS_KEY": key,
        },
        name="controller",
    )
    url = bed.url.replace("http:", "https:")

    def get(path, **options):
        headers = {"Authorization": f"Bearer {(tmp_path / 'state/admin.token').read_text().strip()}"}
        return requests.get(
            f"{url}/api/v1/{path}", headers=headers, verify=certificate, timeout=60, **options
        )

    def answers():
        assert controller.poll() is None, controller.output()
        with suppress(OSError):
            return get("status").ok

    wait_for(answers, "HTTPS", timeout=90)
    with pytest.raises(requests.ConnectionError):
        requests.get(f"{bed.url}/healthz", timeout=60)
    with pytest.raises(requests.exceptions.SSLError):
        requests.get(f"{url}/healthz", timeout=60)

    bed.vsctl("set-ssl", *stranger, certificate)
    bed.connect_switches("ssl:127.0.0.1:6653")
    wait_for(lambda: "unknown ca" in bed.vswitchd.output(), "the stranger to be turned away")
    assert get("status").json()["switches"]["connected"] == 0
    bed.vsctl("set-ssl", *switch, certificate)
    wait_for(lambda: bed.succeeds(["ping", "-c1", "-W1", "10.0.0.2"], "h1"), "a ping across the switches")

    config.write_text("step: 200ms\nintents: {web: {objective: reachable, traffic: {to: 10.0.0.2}}}")
    with get("events?types=intent", stream=True) as stream:
        controller.send_signal(signal.SIGHUP)
        assert any(b'"name":"web"' in line for line in stream.iter_lines(chunk_size=None))
    assert get("audit?subject=configuration").json()["items"][0]["actor"] == "SIGHUP"
