"""The `[keys.<name>]` sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from gateway.model.config_fields import FromEnv, HeaderName, Secret
from gateway.model.errors import FieldError
from gateway.model.validation import Model
from gateway.util.wildcards import matches_any

Dollars = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]


class BudgetSettings(Model):
    """The dollars that may be spent in each period."""

    usd: Dollars
    period: Literal["day", "month"]


class KeySettings(Model):
    """One named API key: its secrets, what it may ask for, and its limits."""

    key_list: FromEnv = Field(alias="key_env")
    models: list[str] = ["*"]
    agents: list[str] = ["*"]
    requests_per_minute: PositiveInt | None = None
    concurrent_streams: PositiveInt | None = None
    budget: BudgetSettings | None = None
    subject_budget: BudgetSettings | None = None
    subject_header: HeaderName | None = None
    admin: bool = False
    metrics: bool = False

    @property
    def secrets(self) -> list[str]:
        return keys_in(self.key_list)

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
        if not self.secrets:
            raise ValueError(f"{self.key_list.variable} holds commas but no key")
        return self


def keys_in(key_list: Secret) -> list[str]:
    """Split a variable's value into the keys that it lists."""
    return [key.strip() for key in key_list.value.split(",") if key.strip()]


def check_distinct(keys: Mapping[str, KeySettings]) -> None:
    """Refuse two names that share a secret, since a request could then be either's."""
    names: dict[str, str] = {}
    for name, key in keys.items():
        for secret in key.secrets:
            if (first := names.setdefault(secret, name)) != name:
                source = keys[first].key_list.variable
                reason = f"shares a secret with the key {first} ({source}); give each its own"
                raise FieldError(("keys", name), reason)
