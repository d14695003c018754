"""The configuration, section by section."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from gateway.config.agents import AgentSettings, ToolSettings, check_references
from gateway.config.aliases import AliasName, AliasSettings, alias_name_for
from gateway.config.billing import PriceSettings, UsageSettings
from gateway.config.data_dir import data_dir
from gateway.config.filters import FilterSettings, check_filter_names
from gateway.config.hooks import HookSettings
from gateway.config.keys import KeySettings, check_distinct, keys_in
from gateway.config.redis_url import check_redis_url
from gateway.config.secret_files import with_files_read
from gateway.model.config_fields import FromEnv, PositiveSeconds, Seconds, environment
from gateway.model.errors import FieldError, FieldPath
from gateway.model.limits import MIB, Limits
from gateway.model.owner import DEFAULT_KEY
from gateway.model.validation import Model, unknown
from gateway.providers.registry import ProviderSection
from gateway.util.extras import needs_extra

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$")]

_SQLITE_URL = "sqlite:///"
_REDIS_SCHEMES = ("redis", "rediss", "unix")
_AUTH_VARIABLES = {"api_keys_env": "GATEWAY_API_KEYS", "token_secret_env": "GATEWAY_TOKEN_SECRET"}


class ServerSettings(Model):
    """The `[server]` section: how the process serves HTTP, logs and stops."""

    cors_origins: list[str] = []
    """The origins of the pages that may call the gateway, or `"*"` for any."""
    drain_seconds: Seconds = 30
    """The seconds that open streams get to finish after SIGTERM, before they move or are ended."""
    request_timeout_seconds: PositiveSeconds = 30
    """The seconds in which a request must arrive, unless its body comes at 1 KiB a second."""
    log_format: Literal["auto", "text", "json"] = "auto"
    """The form of the log, where `"auto"` is text on a terminal and JSON elsewhere."""

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        origins = [origin.strip().lower().rstrip("/") for origin in origins]
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z+.-]*://[^/?#*@\s]+", origin):
                raise ValueError(f"{origin!r} should be an origin, such as https://app.example.com")
        return [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", o) for o in origins]


class AuthSettings(Model):
    """The `[auth]` section: who may call the gateway."""

    key_list: FromEnv | None = Field(None, alias="api_keys_env")
    """The variable with the admin keys, separated by commas; `GATEWAY_API_KEYS` if that is set."""
    token_secret: FromEnv | None = Field(None, alias="token_secret_env")
    """The variable with the secret that signs browser tokens; `GATEWAY_TOKEN_SECRET` if set."""
    allow_unauthenticated: bool = False
    """Whether a gateway with no keys may serve other machines, because something else guards it."""
    identify: SkipJsonSchema[Callable[[Any], Any] | None] = Field(None, exclude=True)
    """The function that was given to `create_app`. Its users belong to the default key."""
    tokens_may_use_urls: bool = False
    """Whether a request with a browser token may send media by an `http` or `https` URL."""

    @property
    def api_keys(self) -> list[str]:
        return keys_in(self.key_list) if self.key_list else []

    @model_validator(mode="before")
    @classmethod
    def _usual_variables(cls, data: Any, info: ValidationInfo) -> Any:
        env = environment(info)
        usual = {key: name for key, name in _AUTH_VARIABLES.items() if env.get(name, "").strip()}
        return usual | data if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if self.key_list and not self.api_keys:
            raise ValueError(f"{self.key_list.variable} holds commas but no key")
        return self


class StreamSettings(Model):
    """The `[streams]` section: where streams are kept, and for how long."""

    store: str = Field("sqlite", repr=False)  # a URL may hold a password
    """Where streams are kept: `"sqlite"` for a file under `GATEWAY_DATA_DIR`, `sqlite:///PATH` for
    another file, a `redis://`, `rediss://` or `unix://` URL, or `"memory"` to write nothing."""
    recover: bool = True
    """Whether a running request is stored, so that another process can finish its stream."""
    heartbeat_seconds: PositiveSeconds = 15
    """The seconds between heartbeats on a silent stream, which must be below a proxy's timeout."""
    # A client may be away for five minutes, and needs a little longer to find its way back.
    disconnect_grace_seconds: Seconds = 330
    """The seconds that a stream which can be resumed goes on with no reader, before it is ended."""
    retention_seconds: Seconds = 330
    """The seconds for which a finished stream can be replayed."""
    background_retention_seconds: Seconds = 86_400
    """The seconds for which a finished background stream can be replayed."""
    turn_retention_seconds: Seconds = 86_400
    """The seconds for which signed thinking is kept for clients that drop it; 0 keeps none."""
    stalled_reader_seconds: PositiveSeconds = 60
    """The seconds after which a client that has stopped reading is disconnected."""
    max_retained_bytes: PositiveInt = 512 * MIB
    """The bytes of events and requests that a process holds in memory, and also the bytes of
    finished streams in the SQLite file."""
    max_background_bytes: PositiveInt = 256 * MIB
    """The bytes of finished background streams that are kept."""
    max_shelved_bytes: PositiveInt = 64 * MIB
    """The bytes of stored responses, kept turns and approvals that the store holds."""

    _sqlite_path: Path | None = PrivateAttr(None)

    @property
    def sqlite_path(self) -> Path | None:
        """The embedded store's file, if that is the store."""
        return None if self.store == "memory" else self._sqlite_path

    @property
    def store_kind(self) -> Literal["memory", "sqlite", "redis"]:
        return "redis" if self.redis_url else "sqlite" if self.sqlite_path else "memory"

    @property
    def redis_url(self) -> str | None:
        return self.store if urlsplit(self.store).scheme in _REDIS_SCHEMES else None

    @field_validator("store")
    @classmethod
    def _known_store(cls, store: str) -> str:
        if (store := store.strip()) in ("sqlite", "memory"):
            return store
        if store.startswith(_SQLITE_URL):
            path = _path_in(store)
            if path.is_dir() or not path.parent.is_dir():
                forms = f"{_SQLITE_URL}relative/file or {_SQLITE_URL}/absolute/file"
                raise ValueError(f"{path} should be a file in a folder that exists: {forms}")
            return store
        if urlsplit(store).scheme not in _REDIS_SCHEMES:
            raise ValueError(
                f'should be "memory" or a redis:// URL, or "sqlite" or {_SQLITE_URL}PATH'
            )
        if not find_spec("redis"):
            raise ValueError(needs_extra("Redis", "redis"))
        check_redis_url(store)
        return store

    @model_validator(mode="after")
    def _find_the_file(self, info: ValidationInfo) -> Self:
        if self.store == "sqlite":
            self._sqlite_path = data_dir(environment(info)) / "streams.db"
        elif self.store.startswith(_SQLITE_URL):
            self._sqlite_path = _path_in(self.store)
        return self


def _path_in(sqlite_url: str) -> Path:
    return Path(sqlite_url.removeprefix(_SQLITE_URL)).expanduser().absolute()


class Config(Model):
    """A whole configuration file."""

    server: ServerSettings = ServerSettings.model_construct()
    auth: AuthSettings = Field({}, validate_default=True)
    streams: StreamSettings = Field({}, validate_default=True)
    limits: Limits = Limits.model_construct()
    providers: dict[Name, ProviderSection]
    models: dict[AliasName, AliasSettings] = {}
    agents: dict[Name, AgentSettings] = {}
    tools: dict[Name, ToolSettings] = {}
    filters: dict[Name, FilterSettings] = {}
    """What keys, aliases and agents can have redacted, by name."""
    hooks: HookSettings = HookSettings.model_construct()
    """The webhook that is told of each finished stream."""
    keys: dict[Name, KeySettings] = {}
    prices: dict[str, PriceSettings] | None = None
    usage: UsageSettings | None = None

    @property
    def all_keys(self) -> dict[str, KeySettings]:
        """Every key. Those of `[auth]` are one admin, unless `[keys.default]` says otherwise."""
        if not (self.auth.key_list or self.auth.identify):
            return self.keys
        default = KeySettings.model_construct(key_list=self.auth.key_list, admin=True)
        return {DEFAULT_KEY: default} | self.keys

    @property
    def has_keys(self) -> bool:
        return bool(self.auth.key_list or self.auth.identify or self.keys)

    @property
    def counts_cost(self) -> bool:
        return bool(self.keys) or self.prices is not None or self.usage is not None

    @property
    def keeps_totals(self) -> bool:
        return self.counts_cost and (self.usage is not None or self.streams.store != "memory")

    @property
    def budget_without_totals(self) -> FieldPath | None:
        for name, key in () if self.keeps_totals else self.keys.items():
            if key.has_budget:
                return "keys", name, "budget" if key.budget else "subject_budget"
        return None

    @property
    def needs_guarding(self) -> bool:
        """Whether anyone who can reach the gateway could spend a key or run a tool."""
        real_tool = any(tool.reaches_outside for tool in self.tools.values())
        real = real_tool or not all(p.is_free for p in self.providers.values())
        return real and not self.has_keys and not self.auth.allow_unauthenticated

    def alias(self, model: str) -> AliasSettings | None:
        """Find the alias that a model's name stands for, by its exact name or else by a pattern."""
        return self.models.get(alias_name_for(model, self.models) or "")

    def why_no_model(self, pattern: str) -> str | None:
        """Say why no request could name a model that matches, if that is plain to see."""
        head, _, model = pattern.partition("/")
        if "*" in head:
            return None
        if model:
            return None if head in self.providers else unknown("provider", head, self.providers)
        known = [*self.models, *(f"{provider}/*" for provider in self.providers)]
        return None if self.alias(pattern) else unknown("alias", pattern, known)

    def why_no_agent(self, pattern: str) -> str | None:
        is_known = "*" in pattern or pattern in self.agents
        return None if is_known else unknown("agent", pattern, self.agents)

    @model_validator(mode="before")
    @classmethod
    def _secrets_from_files(cls, data: Any) -> Any:
        return with_files_read(data)

    @model_validator(mode="after")
    def _keys_are_distinct(self) -> Self:
        default, usual = self.keys.get(DEFAULT_KEY), self.auth.key_list
        if default and usual and default.secrets != self.auth.api_keys:
            reason = f"this is the name of the keys in {usual.variable}; use those, or another name"
            raise FieldError(("keys", DEFAULT_KEY), reason)
        check_distinct(self.all_keys)
        return self

    @model_validator(mode="after")
    def _keys_can_be_used(self) -> Self:
        for name, key in self.keys.items():
            if not (key.key_list or key.jwks_url or (name == DEFAULT_KEY and self.auth.identify)):
                raise FieldError(("keys", name, "key_env"), "this field is required")
        return self

    @model_validator(mode="after")
    def _keys_grant_what_exists(self) -> Self:
        for name, key in self.keys.items():
            for model in key.models:
                if reason := self.why_no_model(model):
                    raise FieldError(("keys", name, "models"), reason)
            for agent in key.agents:
                if reason := self.why_no_agent(agent):
                    raise FieldError(("keys", name, "agents"), reason)
        return self

    @model_validator(mode="after")
    def _budgets_have_totals(self) -> Self:
        if field := self.budget_without_totals:
            reason = 'a budget needs totals that last; add [usage] with path = "usage.db", or Redis'
            raise FieldError(field, reason)
        return self

    @model_validator(mode="after")
    def _prices_name_models(self) -> Self:
        for name in self.prices or ():
            if not name.partition("/")[2] and name != "*":
                raise FieldError(("prices", name), 'should be "provider/model-id", in quotes')
            if reason := self.why_no_model(name):
                raise FieldError(("prices", name), reason)
        return self

    @model_validator(mode="after")
    def _models_exist(self) -> Self:
        for name, alias in self.models.items():
            for target in alias.targets:
                self._check_target(f"models.{name}.targets", target)
        for name, agent in self.agents.items():
            if "/" in agent.model:
                self._check_target(f"agents.{name}.model", agent.model)
            elif not self.alias(agent.model):
                raise ValueError(
                    f"agents.{name}.model: {unknown('alias', agent.model, self.models)}"
                )
        return self

    @model_validator(mode="after")
    def _tools_exist(self) -> Self:
        check_references(self.tools, self.agents)
        return self

    @model_validator(mode="after")
    def _filters_exist(self) -> Self:
        for section in "keys", "models", "agents":
            for name, settings in getattr(self, section).items():
                check_filter_names(settings.filters, self.filters, (section, name))
        return self

    def _check_target(self, where: str, target: str) -> None:
        provider, _, model = target.partition("/")
        if not model or not target.isprintable() or target != target.strip():
            raise ValueError(f"{where}: {target!r} should be provider/model-id")
        if provider not in self.providers:
            raise ValueError(f"{where}: {unknown('provider', provider, self.providers)}")
        if reason := self.providers[provider].why_no_model(model):
            raise ValueError(f"{where}: {reason}")
