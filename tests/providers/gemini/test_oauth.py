"""Google's OAuth, with an account that the test supplies, so that no chain has to search."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"access_token": "short-lived", "expires_in": 3600}')


@pytest.mark.slow
def test_vertex_trades_a_service_account_for_a_token_once(spawn, provider, tmp_path, cleanup):
    endpoint = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), TokenEndpoint))
    threading.Thread(target=endpoint.handle_request, daemon=True).start()
    private_key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "p1",
        "client_email": "gateway@p1.example",
        "private_key": private_key.decode(),
        "token_uri": f"http://127.0.0.1:{endpoint.server_port}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    gateway = spawn(
        provider.section("gemini", api_key_env=None, project="p1"),
        GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "account.json"),
        NO_GCE_CHECK="true",
    )

    assert [gateway.ending(model="gemini/m")["type"] for _ in range(2)] == ["done", "done"]
    assert {request.headers["authorization"] for request in provider.requests} == {
        "Bearer short-lived"
    }
    assert provider.request().path.startswith("/v1/projects/p1/locations/global/publishers/google/")
