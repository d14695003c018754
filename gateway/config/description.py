"""What a configuration offers, in the lines that `gateway check` prints. They hold no secret."""

from collections.abc import Iterator

from gateway.config.aliases import AliasSettings
from gateway.config.keys import KeySettings
from gateway.config.schema import Config
from gateway.providers.registry import adapter_for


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
    yield f"access: {f'{keys} API key(s)' if keys else 'keyless'}"
    yield f"store: {'redis' if config.streams.redis_url else 'memory'}"
    if config.keeps_totals and config.streams.redis_url:
        yield "totals: redis"
    elif config.usage:
        yield f"totals: {config.usage.path}"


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
    yield from (right for right in ("admin", "metrics") if getattr(key, right))
