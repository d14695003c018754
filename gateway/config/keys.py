"""The `[keys.<name>]` sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from gateway.model.config_fields import FromEnv, HeaderName, HttpUrl, Secret
from gateway.model.errors import FieldError
from gateway.model.validation import Model
from gateway.util.wildcards import matches_any

Dollars = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Period = Literal["day", "week", "month"]


class BudgetSettings(Model):
    """The dollars that may be spent in each period."""

    usd: Dollars
    """The dollars for one period."""
    period: Period
    """When the budget starts anew, in UTC; a week starts on Monday."""


class KeySettings(Model):
    """One named API key: its secrets, what it may ask for, and its limits."""

    key_list: FromEnv | None = Field(None, alias="key_env")
    """The variable that holds the key's secrets, separated by commas."""
    models: list[str] = ["*"]
    """The models and aliases that it may ask for, with `*` for any text."""
    agents: list[str] = ["*"]
    """The agents that it may run; if only this or `models` is given, the other is empty."""
    requests_per_minute: PositiveInt | None = None
    """The requests in a minute for the key, its users and its tokens together."""
    concurrent_streams: PositiveInt | None = None
    """The open streams for the key itself, and again for each of its subjects."""
    budget: BudgetSettings | None = None
    """What the key, its users and its tokens may spend together."""
    subject_budget: BudgetSettings | None = None
    """What each of its subjects may spend."""
    subject_header: HeaderName | None = None
    """The request header that names the end user, for a client such as Open WebUI."""
    jwks_url: HttpUrl | None = None
    """The URL of the public keys with which your application signs its users' JWTs."""
    issuer: str | None = None
    """The `iss` that such a JWT must have."""
    audience: str | None = None
    """The `aud` that such a JWT must have."""
    subject_claim: str = "sub"
    """The claim of such a JWT that names its user."""
    filters: list[str] = []
    """The names of the filters that apply to every request with this key or its tokens."""
    admin: bool = False
    """Whether it reads every key's usage and streams, stops them, and reads `/metrics`."""
    metrics: bool = False
    """Whether it reads `/metrics`."""

    @property
    def secrets(self) -> list[str]:
        return keys_in(self.key_list) if self.key_list else []

    @property
    def has_budget(self) -> bool:
        return bool(self.budget or self.subject_budget)

    def may_use(self, model: str) -> bool:
        return matches_any(model, self.models)

    def may_run(self, agent: str) -> bool:
        return matches_any(agent, self.agents)

    @model_validator(mode="before")
    @classmethod
    def _only_what_is_listed(cls, data: Any) -> Any:
        lists_any = isinstance(data, dict) and ("models" in data or "agents" in data)
        return {"models": [], "agents": []} | data if lists_any else data

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if self.key_list and not self.secrets:
            raise ValueError(f"{self.key_list.variable} holds commas but no key")
        return self

    @model_validator(mode="after")
    def _can_check_jwts(self) -> Self:
        if self.jwks_url or self.model_fields_set & {"issuer", "audience", "subject_claim"}:
            for name in "jwks_url", "issuer", "audience":
                if not getattr(self, name):
                    raise FieldError((name,), "JWTs need all of jwks_url, issuer and audience")
            if "models" not in self.model_fields_set:
                raise ValueError("list the `models` or `agents` that the holder of a JWT may use")
        return self


def keys_in(key_list: Secret) -> list[str]:
    """Split a variable's value into the keys that it lists."""
    return [key.strip() for key in key_list.value.split(",") if key.strip()]


def check_distinct(keys: Mapping[str, KeySettings]) -> None:
    """Refuse two names that share a secret or their JWTs, since a request could be either's."""
    sources: dict[str, tuple[str, str]] = {}
    audiences: dict[object, str] = {}
    for name, key in keys.items():
        variable = key.key_list.variable if key.key_list else ""
        for secret in key.secrets:
            first, source = sources.setdefault(secret, (name, variable))
            if first != name:
                reason = f"shares a secret with the key {first} ({source}); give each its own"
                raise FieldError(("keys", name), reason)
        if (
            key.jwks_url
            and (first := audiences.setdefault((key.issuer, key.audience), name)) != name
        ):
            reason = f"the key {first} has the same issuer and audience; give each its own"
            raise FieldError(("keys", name, "audience"), reason)
