"""Reaching a provider: TLS, proxies and the reuse of connections."""

import ssl
import subprocess

import pytest

from tests.support.provider import FakeProvider
from tests.support.servers import program


@pytest.fixture
def certificate(tmp_path):
    """A self-signed one for 127.0.0.1, with its key."""
    path = tmp_path / "provider.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=provider -days 1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), *request.split(), *names, "-keyout", path, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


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


def test_the_usual_proxy_variable_is_followed(spawn, provider):
    config = provider.section("ollama", base_url="http://provider.invalid")

    assert spawn(config, HTTP_PROXY=provider.url).ending(model="ollama/m")["type"] == "done"
    assert provider.request().path == "http://provider.invalid/api/chat"


def test_one_connection_serves_answer_after_answer(gateway, provider):
    connections = []
    provider.verify_request = lambda _, address: connections.append(address) or True

    assert {gateway.ending(model="anthropic/m")["type"] for _ in range(5)} == {"done"}
    assert len(connections) < 5
