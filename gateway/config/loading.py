"""Loads a `Config` from a file and the environment, or says in one line what is wrong."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.data_dir import with_data_dir
from gateway.config.schema import Config
from gateway.model.errors import ConfigError
from gateway.model.validation import explain
from gateway.providers.registry import usual_sections
from gateway.util.jsonio import JsonObject, deep_merge

_SANDBOX_AGENT = {
    "model": "sandbox/demo",
    "description": "A scripted model with a harmless tool, to show the whole loop.",
    "reasoning": True,
    "tools": ["sandbox_word_count"],
}


def default_sections(env: Mapping[str, str]) -> JsonObject:
    return {
        "providers": usual_sections(env),
        "agents": {"sandbox": _SANDBOX_AGENT},
        "tools": {"sandbox_word_count": {"builtin": "word_count"}},
    }


_OVERRIDE_PREFIX = "GATEWAY__"


def load_config(
    path: Path | None, env: Mapping[str, str], in_code: JsonObject | None = None
) -> Config:
    """Read the configuration. `in_code` is what an application adds to it, such as functions."""
    data = deep_merge(in_code or {}, _read(path) if path else {})
    if not data.get("providers"):
        data = deep_merge(default_sections(env), data)
    return _validated(_with_overrides(data, env), path, env)


def load_stores(path: Path | None, env: Mapping[str, str]) -> Config:
    """Read only the sections that say where things are stored, which need no provider's secret."""
    data = _with_overrides(_read(path) if path else {}, env)
    stores = {name: data[name] for name in ("streams", "usage") if name in data}
    return _validated(stores | {"providers": {}}, path, env)


def _with_overrides(data: JsonObject, env: Mapping[str, str]) -> JsonObject:
    for variable in sorted(name for name in env if name.startswith(_OVERRIDE_PREFIX)):
        data = deep_merge(data, _override(variable, env[variable]))
    return data


def _validated(data: JsonObject, path: Path | None, env: Mapping[str, str]) -> Config:
    try:
        return Config.model_validate(data, context=with_data_dir(env, path))
    except ValidationError as error:
        raise ConfigError(f"{path or 'configuration'}: {explain(error, data)}") from None


def _read(path: Path) -> JsonObject:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None


def _override(variable: str, text: str) -> JsonObject:
    """Read a variable as a setting: `GATEWAY__STREAMS__STORE=x` is `streams.store = "x"`."""
    value: Any
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a string needs no quotes
    section, *keys = variable.removeprefix(_OVERRIDE_PREFIX).lower().split("__")
    for key in reversed(keys):
        value = {key: value}
    return {section: value}
