"""From a model's name to the targets that may answer for it."""

import time
from dataclasses import dataclass

from gateway.completion.provider import Provider
from gateway.config.aliases import AliasSettings
from gateway.core.errors import Code, refused
from gateway.core.limits import Limits
from gateway.core.validation import unknown
from gateway.providers.settings import ProviderSettings


@dataclass
class Target:
    provider: Provider
    model: str
    alias: AliasSettings | None = None
    _failures: int = 0
    _skipped_until: float = 0

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.model}"

    def is_skipped(self) -> bool:
        return time.monotonic() < self._skipped_until

    def succeeded(self) -> None:
        self._failures, self._skipped_until = 0, 0

    def failed(self) -> None:
        self._failures += 1
        if self.alias and self._failures >= self.alias.skip_after_failures:
            self._skipped_until = time.monotonic() + self.alias.skip_seconds


class Router:
    def __init__(
        self,
        providers: dict[str, ProviderSettings],
        aliases: dict[str, AliasSettings],
        limits: Limits,
    ) -> None:
        self.providers = {
            name: Provider(name, settings, limits) for name, settings in providers.items()
        }
        self._aliases = {
            name: [self._target(target, alias) for target in alias.targets]
            for name, alias in aliases.items()
        }

    def targets(self, model: str) -> list[Target]:
        """In the order to try them: one that keeps failing goes last."""
        if model in self._aliases:
            return sorted(self._aliases[model], key=Target.is_skipped)
        return [self._target(model)]

    def listed_models(self) -> list[str]:
        models = list(self._aliases)
        for name, provider in self.providers.items():
            models += [f"{name}/{model}" for model in provider.settings.listed_models]
        return models

    async def aclose(self) -> None:
        for provider in self.providers.values():
            await provider.aclose()

    def _target(self, name: str, alias: AliasSettings | None = None) -> Target:
        provider, _, model = name.partition("/")
        if not model:
            known = [*self._aliases, *(f"{provider}/<model-id>" for provider in self.providers)]
            raise refused(Code.NOT_FOUND, "model", unknown("alias", name, known))
        if provider not in self.providers:
            raise refused(Code.NOT_FOUND, "model", unknown("provider", provider, self.providers))
        return Target(self.providers[provider], model, alias)
