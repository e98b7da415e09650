"""Signing in to a real Prometheus, and exporters that misbehave."""

import gzip
import json
import socket
import socketserver
import subprocess
import threading
import time
import tracemalloc
from contextlib import contextmanager, suppress
from itertools import repeat

import pytest

from mild_lab.waiting import wait_for
from mild_runtime.errors import InputError
from mild_runtime.intents.settings import load_settings
from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.fetch import Fetcher
from mild_runtime.telemetry.prometheus import Prometheus, Server
from mild_runtime.telemetry.reading import NoData
from mild_runtime.telemetry.scrape import Exporter, Formula

SECRET = "hunter2"
BCRYPT_OF_SECRET = "$2b$04$tOleZF7LgphFahq3CRm.reKQMIsaJnWcLDlrjeaHy5W0nLj2A3wQq"
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"


@contextmanager
def serving(answer):
    """`answer` takes the request and gives the pieces of the reply."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                for piece in answer(self.request.recv(65536).decode()):
                    self.request.sendall(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def outcome(ask):
    try:
        return ask()
    except NoData as reason:
        return str(reason)


def server_of(folder, text):
    (folder / "mild.yaml").write_text(f"prometheus: {text}")
    return load_settings(folder / "mild.yaml").config.prometheus


def test_prometheus_behind_tls_and_a_password(tmp_path):
    openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run([*openssl.split(), *files], cwd=tmp_path, check=True, capture_output=True)
    tls = {"cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "cert.pem"}
    web = {
        "tls_server_config": tls | {"client_auth_type": "RequireAndVerifyClientCert"},
        "basic_auth_users": {"mild": BCRYPT_OF_SECRET},
    }
    (tmp_path / "web.yaml").write_text(json.dumps(web))
    (tmp_path / "prometheus.yml").write_text("{}")
    password = tmp_path / "password"
    password.write_text(f"\ufeff{SECRET}\r\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def client(keys):
        return Prometheus(server_of(tmp_path, f"{{url: 'https://{address}', {keys}}}"), 30)

    def answer(prometheus):
        return outcome(lambda: prometheus.query("vector(7)")[0]["value"][1])

    certificates = "ca_file: cert.pem, cert_file: cert.pem, key_file: key.pem"
    argv = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--web.config.file=web.yaml",
        "--storage.tsdb.path=data",
    ]
    with subprocess.Popen([*argv, f"--web.listen-address={address}"], cwd=tmp_path) as process:
        try:
            signed_in = client(f"{certificates}, username: mild, password_file: password")
            wait_for(lambda: answer(signed_in) == "7", "Prometheus to start", timeout=60)
            assert signed_in.query_range("vector(7)", 10, 20, 5)[0]["values"] == [
                [t, "7"] for t in (10, 15, 20)
            ]
            assert "wants a token or a password" in answer(client(certificates))
            assert "self-signed certificate" in answer(client("username: mild"))
            password.write_text("rotated")
            assert "refuses the credentials" in answer(signed_in)
            password.unlink()
            assert "password_file" in answer(signed_in)
        finally:
            process.kill()


def test_a_token_follows_redirects_on_its_own_host_only():
    heard = []

    def answer(request):
        heard.append(request)
        elsewhere = url.replace("127.0.0.1", "localhost")
        yield f"HTTP/1.0 302 Found\r\nLocation: {elsewhere if len(heard) > 1 else ''}/moved\r\n\r\n".encode()

    with serving(answer) as url:
        server = Server(url=url, token=SECRET, headers={"X-Scope-OrgID": "lab"})
        assert "HTTP 302" in outcome(lambda: Prometheus(server, 30).query("up"))
    assert len(heard) == 2 and heard[1].startswith("GET /moved")
    assert all(f"Bearer {SECRET}\r\n" in each and "X-Scope-OrgID: lab" in each for each in heard)


@pytest.mark.parametrize(
    "text",
    [
        f"http://me:{SECRET}@host:9090",
        f"{{url: 'http://host', token: {SECRET}}}",
        f"{{url: 'http://host', headers: {{X-Key: {SECRET}}}}}",
    ],
)
def test_a_secret_is_not_shown(tmp_path, text):
    server = server_of(tmp_path, text)
    assert server.request_headers() and SECRET not in f"{server!r} {server} {server.model_dump_json()}"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"http://me:{SECRET}/x@host", "%2F"),
        (f"{{url: 'http://host', token: [{SECRET}]}}", "prometheus.token: "),
        (f'{{url: "http://host", token: "{SECRET}\\nmore"}}', "one line"),
        (f"{{url: 'http://host', password: {SECRET}}}", "needs username"),
        (f"{{url: 'http://me@host', token: {SECRET}}}", "cannot be given with username"),
        ("{url: 'http://host', token_file: absent}", "absent: No such file"),
        ("{url: 'https://host', ca_file: mild.yaml}", "not a certificate"),
        ("{url: 'http://host', ca_file: mild.yaml}", "https://"),
    ],
)
def test_bad_settings_are_placed_and_quote_no_secret(tmp_path, text, fault):
    with pytest.raises(InputError, match=f"mild.yaml:1: (?=prometheus).*{fault}") as raised:
        server_of(tmp_path, text)
    assert SECRET not in str(raised.value)


def endless(head, piece, pause=0.0):
    def answer(_):
        yield head + b"\r\n"
        for each in repeat(piece):
            yield each
            time.sleep(pause)

    return answer


def whole(body, head=OK):
    return lambda _: [head + b"\r\n" + body]


GZIP = OK + b"Content-Encoding: gzip\r\n"
REDIRECT = b"HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: /again\r\n"


@pytest.mark.parametrize(
    ("answer", "timeout", "reason"),
    [
        (endless(OK, b"#" * 65536), 60, "larger than"),
        (endless(REDIRECT, b"#" * 65536), 60, "larger than"),
        (endless(OK, b"#", pause=0.01), 0.2, "no answer within"),
        (endless(OK + b"Transfer-Encoding: chunked\r\n", b"1\r\n#\r\n" * 1000), 0.2, "no answer within"),
        (whole(gzip.compress(bytes(20_000_000)), GZIP), 60, "larger than"),
        (whole(gzip.compress(b"q 12345\n")[:-9], GZIP), 60, "cut short"),
        (whole(b"q 123", OK + b"Content-Length: 8\r\n"), 60, "cut short"),
        (whole(b"", REDIRECT), 60, "redirects more than"),
        (whole(b"", b"SSH-2.0\r\n"), 60, "not valid HTTP"),
    ],
    ids=["endless", "endless redirect", "drip", "crumbs", "bomb", "cut gzip", "cut", "loop", "not http"],
)
def test_a_bad_reply_costs_little_memory_and_says_why(answer, timeout, reason):
    with serving(answer) as url:
        tracemalloc.start()
        said = outcome(lambda: Fetcher(timeout).get(url, max_bytes=1_000_000))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert reason in said and peak < 8_000_000


@pytest.mark.parametrize(
    ("page", "said"),
    [
        (b"other 1\n" * 100_000 + b"q_more 2\nq 3", "value=3"),
        (b"# TYPE q gauge\n" * 50_001, "more than the limit"),
        (b'q{a="' + b"x" * 16_000 + b'"} 1\n', "longer than the limit"),
        ((b'q{a="' + b"x" * 15_000 + b'"} 1\n') * 400, "more than the limit"),
        (b"x" * 31_000_000 + b"\nq 3", "value=3"),
    ],
    ids=["long", "too many lines", "too long a line", "too much", "a long line of another metric"],
)
def test_parsing_is_bounded(page, said):
    with serving(whole(gzip.compress(page), GZIP)) as url:
        exporter = Exporter(url, {"q": Formula(Kpi(scrape=url, metric="q"), 1)}, 60)
        tracemalloc.start()
        assert said in str(outcome(lambda: exporter.read(0)))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 8_000_000
