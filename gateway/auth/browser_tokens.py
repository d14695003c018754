"""Short-lived signed tokens for browsers, and what they grant."""

import hashlib
import math
import re
import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self, get_args

import jwt
from pydantic import Field, field_validator, model_validator
from typing_extensions import TypedDict

from gateway.model.errors import Code, GatewayError
from gateway.model.messages import CamelModel
from gateway.model.owner import DEFAULT_KEY
from gateway.model.request import ProviderToolName, TokenCount
from gateway.model.validation import WHOLE, ListOf
from gateway.util.wildcards import matches_any

_AUDIENCE = "llm-stream-gateway"
_FORMER_AUDIENCE = "llm-stream-gateway/keys"  # of the tokens that named keys used to mint
_MAX_CONTEXT_LENGTH = 4000  # a token travels in a header or a URL


class TokenRequest(CamelModel):
    """What a new token is to allow."""

    ttl_seconds: Annotated[int, Field(gt=0, le=86_400), WHOLE] = 900
    models: ListOf[str] = Field([], max_length=50)
    agents: ListOf[str] = Field([], max_length=50)
    max_tokens: TokenCount | None = None
    max_input_bytes: Annotated[int, Field(gt=0, lt=2**53), WHOLE] | None = None
    subject: str | None = None
    context: str | None = None
    provider_tools: bool | list[ProviderToolName] = False
    restart: bool = False
    background: bool = False

    @field_validator("subject")
    @classmethod
    def _one_line(cls, subject: str) -> str:
        return check_subject(subject)

    @field_validator("context")
    @classmethod
    def _short(cls, context: str) -> str:
        if len(context) > _MAX_CONTEXT_LENGTH:
            raise ValueError(f"should have at most {_MAX_CONTEXT_LENGTH} characters")
        return context

    @field_validator("provider_tools", mode="before")
    @classmethod
    def _switch_or_names(cls, value: Any) -> Any:
        names = get_args(ProviderToolName)
        are_names = isinstance(value, list) and all(name in names for name in value)
        if not (are_names or isinstance(value, bool)):
            raise ValueError(f"should be true, or a list of any of {', '.join(names)}")
        return list(dict.fromkeys(value)) if are_names else value

    @model_validator(mode="after")
    def _grants_something(self) -> Self:
        if not self.models and not self.agents:
            raise ValueError("list at least one name in `models` or `agents`")
        return self


class MintedToken(TypedDict):
    token: str
    expiresAt: str


class Grant(NamedTuple):
    """What a verified token allows."""

    token_id: str
    key_name: str
    subject: str
    expires_at: int
    models: list[str]
    agents: list[str]
    has_wildcards: bool
    max_tokens: int | None
    max_input_bytes: int | None
    context: str | None
    provider_tools: bool | list[str]
    restart: bool
    background: bool

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires_at

    def may_use(self, model: str) -> bool:
        return matches_any(model, self.models) if self.has_wildcards else model in self.models

    def may_run(self, agent: str) -> bool:
        return matches_any(agent, self.agents) if self.has_wildcards else agent in self.agents

    def may_ask_for(self, provider_tool: str) -> bool:
        granted = self.provider_tools
        return granted if isinstance(granted, bool) else provider_tool in granted


class BrowserTokens:
    """Mints and verifies tokens, which are JWTs signed with the gateway's token secret."""

    def __init__(self, secret: str) -> None:
        self._key = hashlib.sha256(secret.encode()).digest()

    def mint(self, request: TokenRequest, key_name: str) -> MintedToken:
        token_id = secrets.token_urlsafe(16)
        expires_at = math.ceil(time.time()) + request.ttl_seconds
        added = {
            "maxInputBytes": request.max_input_bytes,
            "context": request.context,
            "providerTools": request.provider_tools,
            "restart": request.restart,
            "background": request.background,
        }
        claims = {
            "aud": _AUDIENCE,
            "jti": token_id,
            "key": key_name,
            "sub": request.subject or token_id,
            "exp": expires_at,
            "models": request.models,
            "agents": request.agents,
            "maxTokens": request.max_tokens,
            **{name: value for name, value in added.items() if value},
        }
        expiry = datetime.fromtimestamp(expires_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {"token": jwt.encode(claims, self._key, "HS256"), "expiresAt": expiry}

    def verify(self, token: str) -> Grant:
        """Read a token. An expired one passes, since it can still read its own streams."""
        audiences = _AUDIENCE, _FORMER_AUDIENCE
        try:
            claims = jwt.decode(
                token, self._key, ["HS256"], audience=audiences, options={"verify_exp": False}
            )
        except jwt.InvalidTokenError:
            raise bad_credential() from None
        return Grant(
            token_id=claims["jti"],
            key_name=claims.get("key", DEFAULT_KEY),
            subject=claims["sub"],
            expires_at=claims["exp"],
            models=claims["models"],
            agents=claims["agents"],
            has_wildcards="key" in claims,  # in a token from before named keys, `*` is only a star
            max_tokens=claims["maxTokens"],
            max_input_bytes=claims.get("maxInputBytes"),
            context=claims.get("context"),
            provider_tools=claims.get("providerTools", False),
            restart=claims.get("restart", False),
            background=claims.get("background", False),
        )


def check_subject(subject: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\x7f]{1,256}", subject):
        raise ValueError("should be 1 to 256 characters on one line, such as a user's id")
    return subject


def bad_credential() -> GatewayError:
    message = "not a valid credential; an API key goes in `Authorization: Bearer`, never in the URL"
    return GatewayError(Code.UNAUTHORIZED, message)
