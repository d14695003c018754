"""Routing: from a model's name to the targets that may answer for it, in the order to try them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gateway.auth.block_signing import BlockSigner
from gateway.config.aliases import AliasSettings, alias_name_for
from gateway.model.errors import Code, refused
from gateway.model.limits import Limits
from gateway.model.validation import unknown
from gateway.providers.settings import ProviderSettings
from gateway.upstream import load_balancing
from gateway.upstream.circuit_breaker import CircuitBreaker
from gateway.upstream.provider import Provider

_MAX_DIRECT_TARGETS = 256


@dataclass
class Target:
    """One model of one provider, as an alias lists it or as a request names it."""

    provider: Provider
    model: str
    alias: AliasSettings | None = None
    breaker: CircuitBreaker = field(default_factory=CircuitBreaker)

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.model}"

    @property
    def is_fallback(self) -> bool:
        """Whether it is any but the first in its alias's list."""
        return bool(self.alias and self.alias.targets[0] != str(self))

    @property
    def is_weighted(self) -> bool:
        return bool(self.alias and self.alias.weights)

    @property
    def first_token_seconds(self) -> float | None:
        """The timeout that the alias or else the provider sets, if either does."""
        own = self.alias.first_token_seconds if self.alias else None
        return own or self.provider.settings.first_token_seconds

    def rank(self, conversation: str) -> float:
        weight = self.alias.weights.get(str(self), 0) if self.alias else 0
        return load_balancing.rank(conversation, str(self), weight)


class TargetHealth(NamedTuple):
    """How one target is doing, as this process has seen it."""

    alias: str | None  # None for a model that requests name themselves
    target: str
    skipped_because: Literal["failures", "retry_after"] | None
    skipped_for_seconds: float
    failures: int  # requests in a row
    last_failure: str | None  # an error's code
    first_token_seconds: float | None  # a moving average


class Router:
    """The providers and aliases of one configuration."""

    def __init__(
        self,
        providers: dict[str, ProviderSettings],
        aliases: dict[str, AliasSettings],
        limits: Limits,
        signer: BlockSigner,
    ) -> None:
        self.providers = {
            name: Provider(name, settings, limits, signer) for name, settings in providers.items()
        }
        self._aliases = {name: self._targets_of(alias) for name, alias in aliases.items()}
        self._direct: dict[str, Target] = {}

    def targets(self, model: str, conversation: str = "") -> list[Target]:
        """The targets for a model's name, in order. Those whose breakers are open come last."""
        if (alias := alias_name_for(model, self._aliases)) is None:
            return [self._direct_target(model)]
        return sorted(self._aliases[alias], key=lambda t: (t.breaker.is_open, t.rank(conversation)))

    def listed_models(self) -> list[str]:
        """The names that a client can be offered, which leaves out aliases with wildcards."""
        models = [name for name in self._aliases if "*" not in name]
        for name, provider in self.providers.items():
            models += [f"{name}/{model}" for model in provider.settings.listed_models]
        return models

    def health(self) -> list[TargetHealth]:
        """The health of every alias's targets, and then of other models that have answered."""
        rows = [_health(name, target) for name, each in self._aliases.items() for target in each]
        return rows + [_health(None, target) for target in self._answered_direct_targets()]

    async def aclose(self) -> None:
        for provider in self.providers.values():
            await provider.aclose()

    def _direct_target(self, name: str) -> Target:
        """The target for `provider/model-id`. Clients choose these names, so only some are kept."""
        target = self._direct.get(name) or Target(*self._provider_and_model(name))
        if len(self._direct) >= _MAX_DIRECT_TARGETS:
            kept = self._answered_direct_targets()[-_MAX_DIRECT_TARGETS // 2 :]
            self._direct = {str(each): each for each in kept}
        self._direct[name] = target
        return target

    def _answered_direct_targets(self) -> list[Target]:
        # The copy is needed because a large request is routed in a thread.
        return [each for each in self._direct.copy().values() if each.breaker.first_token_seconds]

    def _targets_of(self, alias: AliasSettings) -> list[Target]:
        limits = alias.skip_after_failures, alias.skip_seconds
        return [
            Target(*self._provider_and_model(name), alias, CircuitBreaker(*limits))
            for name in alias.targets
        ]

    def _provider_and_model(self, name: str) -> tuple[Provider, str]:
        provider, _, model = name.partition("/")
        if not model:
            known = [*self._aliases, *(f"{provider}/<model-id>" for provider in self.providers)]
            raise refused(Code.NOT_FOUND, "model", unknown("alias", name, known))
        if provider not in self.providers:
            raise refused(Code.NOT_FOUND, "model", unknown("provider", provider, self.providers))
        return self.providers[provider], model


def _health(alias: str | None, target: Target) -> TargetHealth:
    breaker = target.breaker
    is_skipped = alias is not None and breaker.is_open  # only an alias has others to ask
    return TargetHealth(
        alias,
        str(target),
        ("retry_after" if breaker.is_paused else "failures") if is_skipped else None,
        breaker.skipped_for_seconds if is_skipped else 0,
        breaker.failures,
        breaker.last_failure,
        breaker.first_token_seconds,
    )
