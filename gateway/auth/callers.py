"""Who is asking, what they may ask for, and whose streams they may read."""

import hashlib
import hmac
import secrets
from typing import NamedTuple, Self

from gateway.auth.browser_tokens import BrowserTokens, Grant, bad_credential
from gateway.config.keys import KeySettings
from gateway.config.schema import Config
from gateway.model.config_fields import Secret
from gateway.model.errors import Code, GatewayError
from gateway.model.owner import DEFAULT_KEY, Owner

_CAPABILITY_PREFIX = "cap_"
_NO_SECRET = Secret("", "")
_ANY_MODEL = KeySettings.model_construct(key_list=_NO_SECRET)
ANYTHING = KeySettings.model_construct(key_list=_NO_SECRET, admin=True)
_NOTHING = KeySettings.model_construct(key_list=_NO_SECRET, models=[], agents=[])


class Caller(NamedTuple):
    """An API key; a token, with its `grant` and the key that minted it; or one stream's URL."""

    id: str
    key_name: str = DEFAULT_KEY
    key: KeySettings = _ANY_MODEL
    grant: Grant | None = None
    subject: str | None = None
    """The end user, if one was named: a token's `subject`, or a request's `user`."""
    capability: str | None = None
    credential_digest: str = ""

    @property
    def is_admin(self) -> bool:
        return self.key.admin and self.grant is None

    def may_use(self, model: str) -> bool:
        return self.key.may_use(model) and (self.grant is None or self.grant.may_use(model))

    def may_run(self, agent: str) -> bool:
        return self.key.may_run(agent) and (self.grant is None or self.grant.may_run(agent))

    def acting_for(self, user: str) -> Self:
        return self._replace(id=_subject_id(self.key_name, user), subject=user)

    def check_current(self) -> None:
        """For everything but reading and stopping streams."""
        if self.capability:
            raise GatewayError(Code.FORBIDDEN, "a stream's URL can only read and stop that stream")
        if self.grant and self.grant.expired:
            raise _expired()

    def check_is_key(self) -> None:
        self.check_current()
        if self.grant:
            raise GatewayError(Code.FORBIDDEN, "this route needs an API key, not a token")

    def check_may_read(self, owner: Owner) -> None:
        if self.capability:
            allowed = hmac.compare_digest(_digest(self.capability), owner.capability_digest or "")
        elif self.grant:
            allowed = self.id == owner.caller_id
        else:
            allowed = self.is_admin or self.key_name == owner.key_name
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
        return Owner(self.id, token_id, _digest(capability) if capability else None, self.key_name)


class Authenticator:
    def __init__(self, config: Config) -> None:
        self._keys = config.all_keys
        # The time that a look-up takes can tell only of a digest, which leads to no key.
        self._callers = {
            digest: Caller(_key_id(name, digest), name, key, credential_digest=digest)
            for name, key in self._keys.items()
            for digest in map(_digest, key.secrets)
        }
        secret = config.auth.token_secret
        self._tokens = BrowserTokens(secret.value) if secret else None

    @property
    def tokens(self) -> BrowserTokens:
        if not self._keys or self._tokens is None:
            message = "tokens need both GATEWAY_API_KEYS and GATEWAY_TOKEN_SECRET on the gateway"
            if self._keys:
                message = "tokens need GATEWAY_TOKEN_SECRET on the gateway"
            raise GatewayError(Code.FORBIDDEN, message)
        return self._tokens

    def authenticate(self, authorization: str | None, url_token: str | None) -> Caller:
        if not self._keys:
            return Caller("local", key=ANYTHING)
        scheme, _, bearer = (authorization or "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if bearer and (caller := self._callers.get(_digest(bearer))):
            return caller
        token = url_token or bearer
        if not token:
            raise GatewayError(Code.UNAUTHORIZED, "send `Authorization: Bearer <key or token>`")
        if token.startswith(_CAPABILITY_PREFIX):
            return Caller("capability", key=_NOTHING, capability=token)
        return self._holder_of(token)

    def _holder_of(self, token: str) -> Caller:
        if self._tokens is None:
            raise bad_credential()
        grant = self._tokens.verify(token)
        if (key := self._keys.get(grant.key_name)) is None:
            raise GatewayError(Code.UNAUTHORIZED, "the key that minted this token is gone")
        return Caller(
            _subject_id(grant.key_name, grant.subject),
            grant.key_name,
            key,
            grant,
            subject=None if grant.subject == grant.token_id else grant.subject,
            credential_digest=_digest(token),
        )


def new_capability() -> str:
    return _CAPABILITY_PREFIX + secrets.token_urlsafe(24)


# Redis holds the default key's ids in the forms that released replicas give them. A key's name
# has no slash, so no id under one name can be taken for another's.
def _key_id(name: str, digest: str) -> str:
    return f"key:{digest[:16]}" if name == DEFAULT_KEY else f"keys/{name}"


def _subject_id(key_name: str, subject: str) -> str:
    return f"subject:{subject}" if key_name == DEFAULT_KEY else f"keys/{key_name}/{subject}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _expired() -> GatewayError:
    return GatewayError(Code.UNAUTHORIZED, "the token has expired; get a new one")
