"""An application's own JWTs, verified with the public keys that its `jwks_url` publishes."""

import asyncio
import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress

import httpx
import jwt

from gateway.auth.browser_tokens import Grant, check_subject
from gateway.config.keys import KeySettings
from gateway.model.errors import Code, GatewayError
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.clock import SYSTEM_CLOCK, Clock
from gateway.util.jsonio import JsonObject

_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
}
_FRESH_SECONDS = 300
_RETRY_SECONDS = 5
_FETCH_SECONDS = 5
_CLOCK_SKEW_SECONDS = 60
_MAX_BYTES = 1024 * 1024


def user_grant(key_name: str, key: KeySettings, subject: str, token: str, expires_at: int) -> Grant:
    """Give a user of the application what a token with default options and the key's lists has."""
    return Grant(
        token_id=hashlib.sha256(token.encode()).hexdigest()[:32],
        key_name=key_name,
        subject=subject,
        expires_at=expires_at,
        models=key.models,
        agents=key.agents,
        has_wildcards=True,
        max_tokens=None,
        max_input_bytes=None,
        context=None,
        provider_tools=False,
        restart=False,
        background=False,
    )


class JwtVerifier:
    """Verifies JWTs. It outlives a configuration, so that a reload loses no public key."""

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._key_sets: dict[str, _KeySet] = {}

    async def verify(self, token: str, keys: Mapping[str, KeySettings]) -> Grant | None:
        """Give a JWT's grant, or None if it is no JWT of any key's issuer.

        An expired one passes as an expired grant, which can only read the streams that it began.
        """
        issuing = {name: key for name, key in keys.items() if key.jwks_url}
        if not issuing or (unverified := _unverified(token)) is None:
            return None
        header, claims = unverified["header"], unverified["payload"]
        issuing = {name: key for name, key in issuing.items() if key.issuer == claims.get("iss")}
        if not issuing:
            return None
        audiences = claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud")]
        name = next((name for name, key in issuing.items() if key.audience in audiences), None)
        if name is None:
            raise _refused("its `aud` is not this gateway's audience")
        key = issuing[name]
        claims = await self._verified_claims(token, header, key)
        subject, expiry = claims[key.subject_claim], claims["exp"]
        try:
            subject = check_subject(str(subject) if type(subject) in (str, int) else "")
        except ValueError as error:
            raise _refused(f"its `{key.subject_claim}` {error}") from None
        if type(expiry) not in (int, float) or not 0 < expiry < 2**53:
            raise _refused("its `exp` should be a time in seconds")
        return user_grant(name, key, subject, token, int(expiry))

    async def _verified_claims(
        self, token: str, header: JsonObject, key: KeySettings
    ) -> JsonObject:
        algorithm, url = header.get("alg"), key.jwks_url or ""
        key_type = next((kind for kind, names in _ALGORITHMS.items() if algorithm in names), None)
        if key_type is None:
            raise _refused("it should be signed with an asymmetric algorithm, such as RS256")
        key_set = self._key_sets.setdefault(url, _KeySet(url, self._clock))
        for jwk in await key_set.find(header.get("kid")):
            if jwk.get("kty") != key_type or jwk.get("alg", algorithm) != algorithm:
                continue
            try:
                return jwt.decode(
                    token,
                    jwt.PyJWK(jwk, algorithm),
                    _ALGORITHMS[key_type],
                    issuer=key.issuer,
                    audience=key.audience,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={
                        "require": ["exp", key.subject_claim],
                        "verify_exp": False,
                        "verify_sub": False,  # some applications number their users
                        "enforce_minimum_key_length": True,
                    },
                )
            except jwt.MissingRequiredClaimError as error:
                raise _refused(f"it has no `{error.claim}`") from None
            except jwt.ImmatureSignatureError:
                raise _refused("it is not valid yet") from None
            except jwt.PyJWTError:
                continue
        raise _refused("none of the issuer's keys has signed it")


class _KeySet:
    """The public keys at one URL. While their server is down, the last ones stay in use."""

    def __init__(self, url: str, clock: Clock) -> None:
        self._url = url
        self._clock = clock
        self._keys: list[JsonObject] = []
        self._is_down = False
        self._stale_at = self._next_search_at = -math.inf
        self._fetch: asyncio.Task[None] | None = None

    async def find(self, key_id: object) -> list[JsonObject]:
        """List the keys that have this id, or all of them for a JWT that names none."""
        now, known = self._clock.monotonic(), self._with_id(key_id)
        is_stale = now >= self._stale_at
        # Anyone can make up an id, so a search for one has to wait for its turn.
        if not self._fetch and (is_stale or (not known and now >= self._next_search_at)):
            if not is_stale:
                self._next_search_at = now + _RETRY_SECONDS
            self._fetch = asyncio.create_task(self._refresh())
        if self._fetch and (not known or (is_stale and not self._is_down)):
            await asyncio.shield(self._fetch)
        if self._is_down and not self._with_id(key_id):
            reason = "the gateway cannot fetch the keys that would verify this JWT"
            raise GatewayError(Code.UNAVAILABLE, reason, retry_after_seconds=_RETRY_SECONDS)
        return self._with_id(key_id)

    def _with_id(self, key_id: object) -> list[JsonObject]:
        return [key for key in self._keys if key_id in (None, key.get("kid"))]

    async def _refresh(self) -> None:
        try:
            self._keys, self._is_down = await _download(self._url), False
        except (httpx.HTTPError, TimeoutError, ValueError) as error:
            self._is_down = True
            reason = str(error) if isinstance(error, ValueError) else type(error).__name__
            logger.warning("jwks not fetched", host=httpx.URL(self._url).host, reason=reason)
        finally:
            seconds = _RETRY_SECONDS if self._is_down else _FRESH_SECONDS
            self._stale_at, self._fetch = self._clock.monotonic() + seconds, None


async def _download(url: str) -> list[JsonObject]:
    """Fetch the keys of a JWK Set that are meant for signatures."""
    body = bytearray()
    client = await asyncio.to_thread(httpx.AsyncClient)  # it reads the system's certificates
    async with client, asyncio.timeout(_FETCH_SECONDS), client.stream("GET", url) as response:
        if response.status_code != 200:
            raise ValueError(f"the server answered with status {response.status_code}")
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > _MAX_BYTES:
                raise ValueError(f"the answer is over {_MAX_BYTES} bytes")
    match jsonio.loads(bytes(body)):
        case {"keys": list(keys)}:
            return [key for key in keys if isinstance(key, dict) and key.get("use", "sig") == "sig"]
    raise ValueError("the answer is not a JWK Set")


def _unverified(token: str) -> JsonObject | None:
    with suppress(jwt.PyJWTError, RecursionError, UnicodeError):
        return jwt.decode_complete(token, options={"verify_signature": False})
    return None


def _refused(reason: str) -> GatewayError:
    return GatewayError(Code.UNAUTHORIZED, f"this JWT is not accepted: {reason}")
