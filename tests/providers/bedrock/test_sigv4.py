"""SigV4, with credentials that the tests supply, so that no chain has to search."""

import hashlib
import hmac
from urllib.parse import quote

import pytest

pytestmark = pytest.mark.slow  # Each test starts a process.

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
