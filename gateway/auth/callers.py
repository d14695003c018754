"""Who is asking, what they may ask for, and whose streams they may read."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.auth.browser_tokens import BrowserTokens, Grant, bad_credential
from gateway.auth.jwks import JwtVerifier, user_grant
from gateway.config.keys import KeySettings
from gateway.config.schema import Config
from gateway.model.config_fields import Secret
from gateway.model.errors import Code, GatewayError
from gateway.model.owner import DEFAULT_KEY, Owner

SignedInUser = Callable[[], Awaitable[str]]
"""Gives the subject whom the host application has signed in for a request, or refuses that."""

_CAPABILITY_PREFIX = "cap_"
_SIGNED_IN_SECONDS = 24 * 3600  # Such a grant serves one request, so it must only outlast that.
_NO_SECRET = Secret("", "")
_EVERYTHING = KeySettings.model_construct(key_list=_NO_SECRET, admin=True)
_NOTHING = KeySettings.model_construct(key_list=_NO_SECRET, models=[], agents=[])


class Identity(NamedTuple):
    """Who a caller is, as plain data: with no secret, and without its key's present settings."""

    credential_id: str
    key_name: str = DEFAULT_KEY
    grant: Grant | None = None
    subject: str | None = None


LOCAL = Identity("local")
"""Whoever runs the gateway. Without keys, that is every caller."""


class Caller(NamedTuple):
    """An API key; a token, with its `grant` and the key that minted it; or one stream's URL."""

    credential_id: str
    key_name: str
    key: KeySettings
    grant: Grant | None = None
    subject: str | None = None
    """The end user, if one was named: a token's `subject`, or a request's `user`."""
    capability: str | None = None
    credential_digest: str = ""
    former_scopes: tuple[str, ...] = ()
    """Where an earlier release stored this key's things: apart for each of its secrets."""

    @property
    def identity(self) -> Identity:
        return Identity(self.credential_id, self.key_name, self.grant, self.subject)

    @property
    def is_end_user(self) -> bool:
        """Whether it acts for one person, and so reaches only that person's data."""
        return bool(self.grant or self.subject)

    @property
    def is_admin(self) -> bool:
        return self.key.admin and not self.is_end_user

    @property
    def id(self) -> str:
        """Whose limits and streams a request counts as: its end user's, or else its key's."""
        subject = self.grant.subject if self.grant else self.subject
        return _subject_id(self.key_name, subject) if subject else self.credential_id

    @property
    def key_scope(self) -> str:
        """The namespace of what is stored for the whole key. Rotating a secret leaves it alone."""
        return f"keys/{self.key_name}"

    @property
    def scope(self) -> str:
        """The namespace of what is stored for this caller alone."""
        return self.id if self.is_end_user else self.key_scope

    @property
    def scopes(self) -> list[str]:
        """Every namespace that may hold something of this caller's, nearest first."""
        return list(dict.fromkeys([self.scope, self.key_scope, *self.former_scopes]))

    def may_use(self, model: str) -> bool:
        return self.key.may_use(model) and (self.grant is None or self.grant.may_use(model))

    def may_run(self, agent: str) -> bool:
        return self.key.may_run(agent) and (self.grant is None or self.grant.may_run(agent))

    def check_current(self) -> None:
        """Refuse a credential that can only read and stop: a stream's URL, or an expired token."""
        if self.capability:
            raise GatewayError(Code.FORBIDDEN, "a stream's URL can only read and stop that stream")
        if self.grant and self.grant.expired:
            raise _expired()

    def check_is_key(self) -> None:
        self.check_current()
        if self.grant:
            raise GatewayError(Code.FORBIDDEN, "this route needs an API key, not a token")

    def check_is_admin(self) -> None:
        self.check_is_key()
        if not self.is_admin:
            raise GatewayError(Code.FORBIDDEN, "this route needs a key with `admin`, and no user")

    def check_may_monitor(self) -> None:
        self.check_is_key()
        if not (self.is_admin or self.key.metrics):
            raise GatewayError(Code.FORBIDDEN, "this route needs a key with `metrics` or `admin`")

    def owns(self, owner: Owner) -> bool:
        """Whether a stream is this caller's. A key that names no user owns all of its users'."""
        if self.capability:
            return hmac.compare_digest(digest_of(self.capability), owner.capability_digest or "")
        return self.id == owner.caller_id if self.is_end_user else self.key_name == owner.key_name

    def check_may_read(self, owner: Owner) -> None:
        if self.grant and self.grant.expired and self.grant.token_id != owner.token_id:
            raise _expired()
        if not (self.is_admin or self.owns(owner)):
            raise GatewayError(Code.FORBIDDEN, "this stream belongs to someone else")

    def new_capability(self, request_digest: str | None) -> str:
        """Make the secret of a stream's URL.

        A repeated request gets the same one, since a store keeps only a capability's digest.
        """
        if request_digest is None:
            return _CAPABILITY_PREFIX + secrets.token_urlsafe(24)
        message = f"once/{request_digest}".encode()
        signature = hmac.digest(self.credential_digest.encode(), message, "sha256")
        return _CAPABILITY_PREFIX + signature[:24].hex()

    def as_owner(self, capability_digest: str | None = None) -> Owner:
        token_id = self.grant.token_id if self.grant else None
        return Owner(self.id, token_id, capability_digest, self.key_name)


class Authenticator:
    """Finds the caller for a credential, under one configuration."""

    def __init__(self, config: Config) -> None:
        self._keys = config.all_keys
        self._former_scopes = tuple(
            _credential_id(DEFAULT_KEY, digest_of(secret))
            for secret in self._keys.get(DEFAULT_KEY, _NOTHING).secrets
        )
        # The time that a look-up takes can tell only of a digest, which leads to no key.
        self._callers = {
            digest: self.caller_for(Identity(_credential_id(name, digest), name))._replace(
                credential_digest=digest
            )
            for name, key in self._keys.items()
            for digest in map(digest_of, key.secrets)
        }
        secret = config.auth.token_secret
        self._tokens = BrowserTokens(secret.value) if secret else None
        self._token_secret = secret.value if secret else ""

    @property
    def tokens(self) -> BrowserTokens:
        if not self._keys or self._tokens is None:
            message = "tokens need both GATEWAY_API_KEYS and GATEWAY_TOKEN_SECRET on the gateway"
            if self._keys:
                message = "tokens need GATEWAY_TOKEN_SECRET on the gateway"
            raise GatewayError(Code.FORBIDDEN, message)
        return self._tokens

    async def authenticate(
        self,
        authorization: str | None,
        url_token: str | None,
        jwts: JwtVerifier,
        signed_in_user: SignedInUser | None,
    ) -> Caller:
        if not self._keys:
            return self.caller_for(LOCAL)
        scheme, _, bearer = (authorization or "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if bearer and (caller := self._callers.get(digest_of(bearer))):
            return caller
        token = url_token or bearer
        if token.startswith(_CAPABILITY_PREFIX):
            return Caller("capability", DEFAULT_KEY, _NOTHING, capability=token)
        try:
            return await self._holder_of(token, jwts)
        except GatewayError as error:
            # A credential that is none of ours may be the host application's.
            if signed_in_user is None or error.code is not Code.UNAUTHORIZED:
                raise
        return self._signed_in(await signed_in_user())

    def caller_for(self, identity: Identity) -> Caller:
        """Give an identity the rights that its key has now."""
        credential_id, key_name, grant, subject = identity
        if credential_id == LOCAL.credential_id:
            return Caller(credential_id, key_name, _EVERYTHING, None, subject, None, "", ("local",))
        if (key := self._keys.get(key_name)) is None:
            whose = "that minted this token" if grant else "of this request"
            raise GatewayError(Code.UNAUTHORIZED, f"the key {whose} is gone")
        former_scopes = self._former_scopes if key_name == DEFAULT_KEY and not grant else ()
        return Caller(credential_id, key_name, key, grant, subject, former_scopes=former_scopes)

    def _signed_in(self, subject: str) -> Caller:
        """Treat a user of the host application as the holder of a token of the default key."""
        expires_at = int(time.time()) + _SIGNED_IN_SECONDS
        grant = user_grant(DEFAULT_KEY, self._keys[DEFAULT_KEY], subject, subject, expires_at)
        grant = grant._replace(restart=True, background=True)  # nobody could grant them otherwise
        caller = self.caller_for(Identity("token", DEFAULT_KEY, grant, subject))
        return caller._replace(credential_digest=digest_of(f"{self._token_secret}\n{subject}"))

    async def _holder_of(self, token: str, jwts: JwtVerifier) -> Caller:
        if not token:
            raise GatewayError(Code.UNAUTHORIZED, "send `Authorization: Bearer <key or token>`")
        if (grant := await jwts.verify(token, self._keys)) is None:
            if self._tokens is None:
                raise bad_credential()
            grant = self._tokens.verify(token)
        subject = None if grant.subject == grant.token_id else grant.subject
        caller = self.caller_for(Identity("token", grant.key_name, grant, subject))
        return caller._replace(credential_digest=digest_of(token))


# Stores hold these ids, so their forms cannot change. A key's name has no slash, so no id under one
# name can be taken for another's.
def _credential_id(name: str, digest: str) -> str:
    return f"key:{digest[:16]}" if name == DEFAULT_KEY else f"keys/{name}"


def _subject_id(key_name: str, subject: str) -> str:
    return f"subject:{subject}" if key_name == DEFAULT_KEY else f"keys/{key_name}/{subject}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _expired() -> GatewayError:
    return GatewayError(Code.UNAUTHORIZED, "the token has expired; get a new one")
