"""Reaching a provider: TLS, proxies, connections, and what it may send back."""

import gzip
import json
import os
import re
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from gateway.model.errors import ConfigError
from gateway.upstream.transport import proxy_for
from tests.support.provider import FakeProvider, Raw
from tests.support.servers import program
from tests.support.threaded import LocalServer
from tests.support.wires import Answer, Call, render


@pytest.fixture
def certificate(tmp_path):
    """A self-signed one for 127.0.0.1, with its key."""
    path = tmp_path / "provider.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=provider -days 1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), *request.split(), *names, "-keyout", path, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.mark.slow
def test_a_providers_certificate_is_checked(spawn, certificate, cleanup):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    provider = FakeProvider()
    provider.socket = context.wrap_socket(provider.socket, server_side=True)
    cleanup.enter_context(provider)
    config = provider.section("ollama", base_url=provider.url.replace("http:", "https:"))

    assert "Certificate" in spawn(config).ending(model="ollama/m")["message"]
    assert provider.requests == []
    assert spawn(config, SSL_CERT_FILE=str(certificate)).ending(model="ollama/m")["type"] == "done"
    bedrock = provider.section("bedrock", base_url=provider.url.replace("http:", "https:"))
    trusting = spawn(config + bedrock, AWS_CA_BUNDLE=str(certificate))
    assert [trusting.ending(model=f"{w}/m")["type"] for w in ("bedrock", "ollama")] == [
        "done",
        "error",
    ]


def test_the_usual_proxy_variable_is_followed(spawn, provider):
    config = provider.section("ollama", base_url="http://provider.invalid")

    assert spawn(config, HTTP_PROXY=provider.url).ending(model="ollama/m")["type"] == "done"
    assert provider.request().path == "http://provider.invalid/api/chat"


def test_one_connection_serves_answer_after_answer(gateway, provider):
    connections = []
    provider.verify_request = lambda _, address: connections.append(address) or True

    assert {gateway.ending(model="anthropic/m")["type"] for _ in range(5)} == {"done"}
    assert len(connections) < 5


def test_a_model_id_stays_inside_its_path_segment(gateway, provider):
    for wire in "gemini", "bedrock":
        gateway.events(model=f"{wire}/a:1/b?key=x#y%2F")

    assert [request.path for request in provider.requests] == [
        "/v1beta/models/a%3A1%2Fb%3Fkey%3Dx%23y%252F:streamGenerateContent?alt=sse",
        "/model/a%3A1%2Fb%3Fkey%3Dx%23y%252F/converse-stream",
    ]


def test_redirects_are_not_followed_and_cookies_are_not_kept(gateway, provider):
    provider.script(Raw(b"", 307, {"location": f"{provider.url}/api/chat", "set-cookie": "a=b"}))

    errors = [gateway.ending(model="anthropic/m") for _ in range(2)]

    assert {(error["status"], error["retryable"]) for error in errors} == {(307, False)}
    assert [(r.wire, "cookie" in r.headers) for r in provider.requests] == [
        ("anthropic", False)
    ] * 2


def test_a_provider_that_compresses_anyway_is_understood(gateway, provider):
    body = gzip.compress(b"".join(render("ollama", Answer("Small."))))
    provider.script(Raw(body, headers={"content-encoding": "gzip"}))

    assert gateway.ending(model="ollama/m")["message"]["content"] == "Small."


@pytest.mark.parametrize(
    ("limit", "answer"),
    [
        ("max_frame_bytes", Answer("x" * 3000)),
        ("max_stream_bytes", Answer("x " * 300)),
        ("max_arguments_bytes", Answer(calls=[Call("call_1", "f", json.dumps({"a": "x" * 3000}))])),
    ],
)
def test_a_provider_past_a_limit_ends_in_an_error_that_names_it(serve, provider, limit, answer):
    provider.script(answer)

    error = serve(f"{provider.sections(retries=2)}[limits]\n{limit} = 2000").ending(
        model="bedrock/m"
    )

    assert (error["code"], limit in error["message"]) == ("limit_exceeded", True)
    assert len(provider.requests) == 1


def test_a_body_is_inflated_no_further_than_it_is_read(spawn, provider):
    gateway = spawn(provider.section("ollama"))
    bomb = gzip.compress(b" " * 10_000_000) * 40
    provider.script(Raw(bomb, 500, {"content-encoding": "gzip"}))
    before = gateway.metric("process_resident_memory_bytes")

    assert gateway.ending(model="ollama/m")["status"] == 500
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())
    assert int(peak[1]) * 1024 - before < 100_000_000


class _Odd(BaseHTTPRequestHandler):
    """Answers a connection's first request as its path says, and hangs up on its second."""

    protocol_version = "HTTP/1.1"
    has_served = False

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.record(self.has_served)
        self.close_connection, self.has_served = self.has_served, True
        if self.path.startswith("/stalls"):
            self.wfile.write(b'HTTP/1.1 429 X\r\nretry-after: 60\r\ncontent-length: 99\r\n\r\n{"e')
        elif not self.close_connection:
            body = b"".join(render("ollama", Answer("Hi.")))
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))


def test_an_error_whose_body_stalls_is_reported_by_its_status(serve, provider, cleanup):
    odd = cleanup.enter_context(LocalServer(_Odd))
    gateway = serve(provider.section("ollama", base_url=f"{odd.url}/stalls", retries=2))

    error = gateway.ending(model="ollama/m")

    assert (error["code"], error["status"], len(odd.requests)) == ("rate_limited", 429, 1)


def test_a_pooled_connection_that_has_gone_stale_costs_no_retry(serve, provider, cleanup):
    odd = cleanup.enter_context(LocalServer(_Odd))
    gateway = serve(provider.section("ollama", base_url=odd.url, retries=0))

    endings = [gateway.ending(model="ollama/m") for _ in range(2)]

    assert [(e["type"], e.get("attempts")) for e in endings] == [("done", None)] * 2
    assert odd.requests == [False, True, False]


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("127.0.0.0/8", "127.0.0.2", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("localhost, *.corp.example", "llm.corp.example", True),
        ("*.corp.example", "llm.notcorp.example", False),
        ("*", "llm.example", True),
    ],
)
def test_all_proxy_is_followed_unless_no_proxy_exempts(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setattr(os, "environ", {"ALL_PROXY": "proxy.example:3128", "NO_PROXY": no_proxy})

    assert proxy_for(f"https://{host}/v1") == (None if is_direct else "http://proxy.example:3128")


def test_a_socks_proxy_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(os, "environ", {"ALL_PROXY": "socks5://proxy.example"})

    with pytest.raises(ConfigError, match="socks5, which is not supported"):
        proxy_for("https://llm.example")
