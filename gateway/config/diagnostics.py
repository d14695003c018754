"""What `gateway check` prints: what a configuration offers, and variables that look mistyped.

No line holds a secret.
"""

import difflib
import re
from collections.abc import Iterator, Mapping

from gateway.config.aliases import AliasSettings
from gateway.config.keys import KeySettings
from gateway.config.schema import Config
from gateway.model.config_fields import Secret
from gateway.model.validation import Model
from gateway.providers.registry import adapter_for

_READ = (
    *("GATEWAY_API_KEYS", "GATEWAY_TOKEN_SECRET", "GATEWAY_CONFIG"),
    *("GATEWAY_HOST", "GATEWAY_HTTP_PORT", "GATEWAY_WORKERS", "GATEWAY_DATA_DIR"),
)
_SECTIONS = "|".join(name.upper() for name in Config.model_fields)
_KEY_OF_A_SECTION = re.compile(rf"GATEWAY_({_SECTIONS})_+(.+)")


def likely_typos(config: Config, env: Mapping[str, str]) -> Iterator[str]:
    """Warn of each variable that nearly has a name we read. Operators have others of their own."""
    named = {secret.variable for secret in _secrets_in(config)}
    for name in sorted(env):
        if name.startswith("GATEWAY_") and name not in named and (meant := _meant(name, env[name])):
            yield f"{name} is set but not read; did you mean {meant}?"


def _secrets_in(value: object) -> Iterator[Secret]:
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, Model | dict):
        for child in (value if isinstance(value, dict) else vars(value)).values():
            yield from _secrets_in(child)


def _meant(name: str, value: str) -> str | None:
    if name in _READ or name.startswith("GATEWAY__"):
        return None
    if name == "GATEWAY_PORT":  # Kubernetes sets it to a URL when a Service is named `gateway`
        return "GATEWAY_HTTP_PORT" if value.isdigit() else None
    if name.endswith("_FILE") and name.removesuffix("_FILE") in _READ[:2]:  # Docker's custom
        return name.replace("GATEWAY_", "GATEWAY__AUTH__")
    if found := _KEY_OF_A_SECTION.fullmatch(name):
        return f"GATEWAY__{found[1]}__{found[2]}"
    rests = [known.removeprefix("GATEWAY_") for known in _READ]
    near = difflib.get_close_matches(name.removeprefix("GATEWAY_"), rests, 1, 0.75)
    return f"GATEWAY_{near[0]}" if near else None


def describe(config: Config) -> Iterator[str]:
    for name, settings in config.providers.items():
        yield f"provider {name}: {', '.join(adapter_for(name, settings).describe())}"
    for name, alias in config.models.items():
        yield f"alias {name}: {_describe_targets(alias)}"
    for name, agent in config.agents.items():
        yield f"agent {name}: {agent.model}, with {', '.join(agent.tools) or 'no tools'}"
    for name, key in config.keys.items():
        yield f"key {name}: {'; '.join(_describe_key(key))}"
    keys = sum(len(key.secrets) for key in config.all_keys.values())
    yield f"access: {f'{keys} API key(s)' if config.has_keys else 'keyless'}"
    yield f"store: {config.streams.store_kind}"
    if config.usage and not config.streams.redis_url:
        yield f"totals: {config.usage.path}"
    elif config.keeps_totals:
        yield f"totals: {config.streams.store_kind}"


def _describe_targets(alias: AliasSettings) -> str:
    weights = {target: weight for target, weight in alias.weights.items() if weight}
    shares = (f"{target} ({n / sum(weights.values()):.0%})" for target, n in weights.items())
    fallbacks = (target for target in alias.targets if target not in weights)
    return ", then ".join(filter(None, [" or ".join(shares), *fallbacks]))


def _describe_key(key: KeySettings) -> Iterator[str]:
    yield f"models {', '.join(key.models) or 'none'}"
    yield f"agents {', '.join(key.agents) or 'none'}"
    for budget, whose in (key.budget, ""), (key.subject_budget, " for each subject"):
        if budget:
            yield f"${budget.usd:,.10g} a {budget.period}{whose}"
    if key.jwks_url:
        yield f"JWTs from {key.issuer} for {key.audience}"
    yield from (right for right in ("admin", "metrics") if getattr(key, right))
