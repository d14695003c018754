"""An application's own JWTs as a key's browser tokens, with its key server on loopback."""

import asyncio
import json
import time
from http.server import BaseHTTPRequestHandler

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from gateway.auth.jwks import JwtVerifier
from gateway.config.loading import load_config
from gateway.model.errors import ConfigError, GatewayError
from tests.support.clock import FakeClock
from tests.support.threaded import LocalServer

ISSUER = "https://id.example"
SHARED = "a secret that the key server should never have published"
PRIVATE_KEYS = {
    "one": ("ES256", ec.generate_private_key(ec.SECP256R1())),
    "two": ("EdDSA", ed25519.Ed25519PrivateKey.generate()),
    "rsa": ("RS256", rsa.generate_private_key(65537, 2048)),
    "forger": ("ES256", ec.generate_private_key(ec.SECP256R1())),
}


class KeyServer(LocalServer):
    def __init__(self):
        super().__init__(_Handler)
        self.publish("one")

    def publish(self, *names, more=()):
        keys = [*more]
        for name in names:
            algorithm, key = PRIVATE_KEYS[name]
            jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
            keys.append(jwk | {"kid": name})
        self.reply = 200, json.dumps({"keys": keys}).encode()

    def section(self, settings='models = ["anthropic/m"]', name="app", audience="chat"):
        return f"""
            [keys.{name}]
            jwks_url = "{self.url}/jwks.json"
            issuer = "{ISSUER}"
            audience = "{audience}"
            {settings}
        """


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.record(self.path)
        status, body = self.server.reply
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def claims(**changes):
    usual = {"iss": ISSUER, "aud": "chat", "sub": "ann", "exp": time.time() + 600}
    return {name: value for name, value in (usual | changes).items() if value is not None}


def signed(signer="one", kid="", **changes):
    algorithm, key = PRIVATE_KEYS[signer]
    headers = {} if kid is None else {"kid": kid or signer}
    return jwt.encode(claims(**changes), key, algorithm, headers)


@pytest.fixture
def key_server(cleanup):
    return cleanup.enter_context(KeyServer())


@pytest.fixture
def gateway(serve, provider, key_server):
    return serve(provider.section("anthropic") + key_server.section())


def test_a_jwts_user_has_their_own_streams_and_only_what_the_key_lists(gateway, holding):
    ann, bob = holding(gateway, signed()), holding(gateway, signed(sub="bob"))

    with ann.start(model="anthropic/m") as stream:
        events = stream.finish()

    assert events[-1]["finishReason"] == "stop"
    assert holding(gateway, signed(aud=["other", "chat"])).replay(stream.id) == events
    assert bob.get(f"/v1/streams/{stream.id}").status_code == 403
    assert ann.refusal(model="anthropic/other")[0] == 403
    assert ann.refusal(model="anthropic/m", background=True)[0] == 403
    assert ann.post("/v1/tokens", json={"models": ["anthropic/m"]}).status_code == 403
    assert gateway.refusal(model="anthropic/m")[0] == 401


def test_a_forged_or_unsuited_jwt_is_refused(gateway, holding, key_server, provider):
    shared = jwt.get_algorithm_by_name("HS256").to_jwk(SHARED, as_dict=True) | {"kid": "shared"}
    key_server.publish("one", more=[shared, {"kid": "one", "kty": "EC"}, "junk"])
    refused = {
        signed("forger", kid="one"): "none of the issuer's keys",
        signed("forger"): "none of the issuer's keys",
        signed("forger", kid=None): "none of the issuer's keys",
        signed("rsa", kid="one"): "none of the issuer's keys",
        jwt.encode(claims(), SHARED, "HS256", {"kid": "shared"}): "asymmetric",
        jwt.encode(claims(), None, "none", {"kid": "one"}): "asymmetric",
        signed(exp=time.time() - 1): "has expired",
        signed(exp=None): "no `exp`",
        signed(exp="never"): "`exp` should be",
        signed(nbf=time.time() + 600): "not valid yet",
        signed(aud="other"): "`aud`",
        signed(aud=None): "`aud`",
        signed(iss="https://other.example"): "not a valid credential",
        signed(iss=None): "not a valid credential",
        signed(sub=None): "no `sub`",
        signed(sub=["ann"]): "its `sub` should be",
        "not.a.jwt": "not a valid credential",
    }

    for token, words in refused.items():
        status, _, message = holding(gateway, token).refusal(model="anthropic/m")
        assert (status, words in message) == (401, True), (words, message)

    assert provider.requests == []
    assert holding(gateway, signed(kid=None)).ending(model="anthropic/m")["type"] == "done"


def test_the_audience_picks_the_key_and_a_claim_names_the_user(
    serve, provider, key_server, holding
):
    staff = key_server.section('models = ["*"]\nsubject_claim = "uid"', "staff", "admin")
    gateway = serve(provider.section("anthropic") + key_server.section() + staff)
    key_server.publish("rsa")

    with holding(gateway, signed("rsa", aud="admin", uid=7)).start(model="anthropic/x") as stream:
        events = stream.finish()

    assert holding(gateway, signed("rsa", aud="admin", uid=7, sub="x")).replay(stream.id) == events
    other_key = holding(gateway, signed("rsa", sub="7"))
    assert other_key.get(f"/v1/streams/{stream.id}").status_code == 403


def test_a_rotation_is_followed_and_made_up_ids_fetch_little(gateway, holding, key_server):
    assert holding(gateway, signed()).get("/v1/models").status_code == 200

    key_server.publish("two")
    assert holding(gateway, signed("two")).get("/v1/models").status_code == 200
    assert holding(gateway, signed()).get("/v1/models").status_code == 401

    began = time.monotonic()
    for number in range(30):
        headers = {"authorization": f"Bearer {signed('forger', kid=str(number))}"}
        assert gateway.get("/v1/models", headers=headers).status_code == 401
    assert len(key_server.requests) <= 3 + (time.monotonic() - began) // 5


@pytest.mark.parametrize(
    "outage", [(500, b""), (200, b"<html>"), (200, b" " * 2**21)], ids=range(3)
)
def test_keys_outlast_an_outage_and_a_withdrawn_one_expires(key_server, write_config, outage):
    keys = load_config(write_config(key_server.section('models = ["*"]')), {}).keys
    verifier = JwtVerifier(clock := FakeClock())

    async def outcome(signer):
        try:
            return (await verifier.verify(signed(signer), keys)).subject
        except GatewayError as error:
            return error.code.http_status

    async def scenario():
        assert await asyncio.gather(*(outcome("one") for _ in range(20))) == ["ann"] * 20
        assert len(key_server.requests) == 1

        key_server.reply = outage
        clock.advance(3600)
        assert [await outcome(name) for name in ("one", "two", "two")] == ["ann", 503, 503]
        assert len(key_server.requests) == 3

        key_server.publish("one", "two")
        clock.advance(5)
        assert await outcome("two") == "ann"

        key_server.publish("two")
        clock.advance(300)
        assert await outcome("one") == 401

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda toml: toml.replace("issuer", "# issuer"), "keys.app.issuer: JWTs need"),
        (lambda toml: toml.replace("audience", "# audience"), "keys.app.audience: JWTs need"),
        (lambda toml: toml.replace("models", "# models"), "keys.app: list the `models`"),
        (lambda toml: toml + toml.replace(".app", ".twin"), "the same issuer and audience"),
    ],
)
def test_an_incomplete_key_is_refused(key_server, write_config, change, fault):
    with pytest.raises(ConfigError, match=fault):
        load_config(write_config(change(key_server.section('models = ["*"]'))), {})
