"""Short-lived signed tokens for browsers, and what they grant."""

import hashlib
import math
import re
import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, NamedTuple, Self

import jwt
from pydantic import Field, field_validator, model_validator
from typing_extensions import TypedDict

from gateway.core.errors import Code, GatewayError
from gateway.core.messages import CamelModel
from gateway.core.request import TokenCount
from gateway.core.validation import WHOLE, ListOf

_AUDIENCE = "llm-stream-gateway"


class TokenRequest(CamelModel):
    ttl_seconds: Annotated[int, Field(gt=0, le=86_400), WHOLE] = 900
    models: ListOf[str] = Field([], max_length=50)
    agents: ListOf[str] = Field([], max_length=50)
    max_tokens: TokenCount | None = None
    subject: str | None = None
    restart: bool = False
    background: bool = False

    @field_validator("subject")
    @classmethod
    def _one_line(cls, subject: str) -> str:
        if not re.fullmatch(r"[^\x00-\x1f\x7f]{1,256}", subject):
            raise ValueError("should be 1 to 256 characters on one line, such as a user's id")
        return subject

    @model_validator(mode="after")
    def _grants_something(self) -> Self:
        if not self.models and not self.agents:
            raise ValueError("list at least one name in `models` or `agents`")
        return self


class MintedToken(TypedDict):
    token: str
    expiresAt: str


class Grant(NamedTuple):
    token_id: str
    subject: str
    expires_at: int
    models: list[str]
    agents: list[str]
    max_tokens: int | None
    restart: bool
    background: bool

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires_at


class BrowserTokens:
    def __init__(self, secret: str) -> None:
        self._key = hashlib.sha256(secret.encode()).digest()

    def mint(self, request: TokenRequest) -> MintedToken:
        token_id = secrets.token_urlsafe(16)
        expires_at = math.ceil(time.time()) + request.ttl_seconds
        claims = {
            "aud": _AUDIENCE,
            "jti": token_id,
            "sub": request.subject or token_id,
            "exp": expires_at,
            "models": request.models,
            "agents": request.agents,
            "maxTokens": request.max_tokens,
            "restart": request.restart,
            "background": request.background,
        }
        expiry = datetime.fromtimestamp(expires_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {"token": jwt.encode(claims, self._key, "HS256"), "expiresAt": expiry}

    def verify(self, token: str) -> Grant:
        """An expired token passes, because it can still read the streams that it started."""
        try:
            claims = jwt.decode(
                token, self._key, ["HS256"], audience=_AUDIENCE, options={"verify_exp": False}
            )
        except jwt.InvalidTokenError:
            raise bad_credential() from None
        fields = ("jti", "sub", "exp", "models", "agents", "maxTokens")
        switches = (claims.get(name, False) for name in ("restart", "background"))
        return Grant(*(claims[field] for field in fields), *switches)


def bad_credential() -> GatewayError:
    message = "not a valid credential; an API key goes in `Authorization: Bearer`, never in the URL"
    return GatewayError(Code.UNAUTHORIZED, message)
