"""SigV4 and Google's OAuth, with credentials that the tests supply: no chain has to search."""

import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

AWS = {
    "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_SESSION_TOKEN": "session",
}


def sigv4(request, names, scope):
    """The signature as the service would compute it from what arrived."""
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    body_digest = hashlib.sha256(request.raw).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", headers, names, body_digest])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = b"AWS4secret"
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


def test_bedrock_without_a_key_signs_the_exact_request(spawn, provider):
    gateway = spawn(provider.section("bedrock", api_key_env=None, region="eu-west-1"), **AWS)

    assert gateway.ending(model="bedrock/arn:aws:bedrock:x/model:0")["type"] == "done"

    request = provider.request()
    fields = dict(
        field.rstrip(",").split("=") for field in request.headers["authorization"].split()[1:]
    )
    scope = fields["Credential"].removeprefix("AKIDEXAMPLE/")
    assert scope.endswith("/eu-west-1/bedrock/aws4_request")
    assert "x-amz-security-token" in fields["SignedHeaders"]
    assert fields["Signature"] == sigv4(request, fields["SignedHeaders"], scope)


def test_bedrock_without_any_credentials_says_so(spawn, provider, tmp_path):
    gateway = spawn(
        provider.section("bedrock", api_key_env=None, region="eu-west-1"), HOME=str(tmp_path)
    )

    error = gateway.ending(model="bedrock/m")

    assert (error["code"], provider.requests) == ("provider_auth", [])


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"access_token": "short-lived", "expires_in": 3600}')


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
