"""What of a new configuration a running gateway can take up."""

from gateway.config.schema import Config
from gateway.model.errors import ConfigError, format_path

# The socket, the middleware and the stores are built from these, once.
_READ_AT_START = {
    "server": ("cors_origins", "drain_seconds", "log_format", "request_timeout_seconds"),
    "streams": (
        *("store", "stalled_reader_seconds"),
        *("max_retained_bytes", "max_background_bytes", "max_shelved_bytes"),
    ),
}


def taking_effect(running: Config, new: Config) -> tuple[Config, list[str]]:
    """Return `new` with the running values of keys that need a restart, and those that differ."""
    if running.has_keys and not new.has_keys:
        raise ConfigError("it has no keys, and a reload never opens a gateway that has them")
    unchanged, sections = [], {}
    for name, keys in _READ_AT_START.items():
        before, after = getattr(running, name), getattr(new, name)
        kept = {key: getattr(before, key) for key in keys}
        unchanged += [f"{name}.{key}" for key in keys if getattr(after, key) != kept[key]]
        # A copy of the running section, since that also knows which file its store is.
        sections[name] = before.model_copy(update=dict(after) | kept)
    if running.streams.redis_url is None and new.usage != running.usage:
        unchanged.append("usage.path")
        sections["usage"] = running.usage
    config = new.model_copy(update=sections)
    if field := config.budget_without_totals:
        raise ConfigError(
            f"{format_path(field)}: a budget needs [usage] or Redis, and so a restart"
        )
    return config, unchanged
