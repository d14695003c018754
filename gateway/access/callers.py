"""Who is asking, and whose streams they may read."""

import hashlib
import hmac
import secrets
from typing import NamedTuple

from gateway.access.browser_tokens import BrowserTokens, Grant, bad_credential
from gateway.config.schema import AuthSettings
from gateway.core.errors import Code, GatewayError
from gateway.core.owner import Owner

_CAPABILITY_PREFIX = "cap_"


class Caller(NamedTuple):
    """An API key, which may do anything; a token, with its `grant`; or one stream's URL."""

    id: str
    grant: Grant | None = None
    capability: str | None = None
    credential_digest: str = ""

    def check_current(self) -> None:
        """For everything but reading and stopping streams."""
        if self.capability:
            raise GatewayError(Code.FORBIDDEN, "a stream's URL can only read and stop that stream")
        if self.grant and self.grant.expired:
            raise _expired()

    def check_may_read(self, owner: Owner) -> None:
        if self.capability:
            allowed = hmac.compare_digest(_digest(self.capability), owner.capability_digest or "")
        else:
            allowed = self.grant is None or self.id == owner.caller_id
        if self.grant and self.grant.expired and self.grant.token_id != owner.token_id:
            raise _expired()
        if not allowed:
            raise GatewayError(Code.FORBIDDEN, "this stream belongs to someone else")

    def capability_for(self, request_name: str) -> str:
        """The same for each repeat of a request, since a store keeps only a capability's digest."""
        signature = hmac.digest(self.credential_digest.encode(), request_name.encode(), "sha256")
        return _CAPABILITY_PREFIX + signature[:24].hex()

    def as_owner(self, capability: str | None = None) -> Owner:
        token_id = self.grant.token_id if self.grant else None
        return Owner(self.id, token_id, _digest(capability) if capability else None)


class Authenticator:
    def __init__(self, settings: AuthSettings) -> None:
        self._key_digests = [_digest(key) for key in settings.api_keys]
        self._tokens = BrowserTokens(settings.token_secret.value) if settings.token_secret else None

    @property
    def tokens(self) -> BrowserTokens:
        if not self._key_digests or self._tokens is None:
            message = "tokens need both GATEWAY_API_KEYS and GATEWAY_TOKEN_SECRET on the gateway"
            raise GatewayError(Code.FORBIDDEN, message)
        return self._tokens

    def authenticate(self, authorization: str | None, url_token: str | None) -> Caller:
        if not self._key_digests:
            return Caller("local")
        scheme, _, bearer = (authorization or "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if bearer and (digest := self._matching_key(bearer)):
            return Caller(f"key:{digest[:16]}", credential_digest=digest)
        token = url_token or bearer
        if not token:
            raise GatewayError(Code.UNAUTHORIZED, "send `Authorization: Bearer <key or token>`")
        if token.startswith(_CAPABILITY_PREFIX):
            return Caller("capability", capability=token)
        if self._tokens is None:
            raise bad_credential()
        grant = self._tokens.verify(token)
        return Caller(f"subject:{grant.subject}", grant, credential_digest=_digest(token))

    def _matching_key(self, offered: str) -> str | None:
        digest = _digest(offered)
        matches = [hmac.compare_digest(digest, known) for known in self._key_digests]
        return digest if any(matches) else None


def new_capability() -> str:
    return _CAPABILITY_PREFIX + secrets.token_urlsafe(24)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _expired() -> GatewayError:
    return GatewayError(Code.UNAUTHORIZED, "the token has expired; get a new one")
