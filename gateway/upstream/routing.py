"""From a model's name to the targets that may answer for it."""

import re
import time
from dataclasses import dataclass

from gateway.auth.block_signing import BlockSigner
from gateway.config.aliases import AliasSettings
from gateway.model.errors import Code, GatewayError, refused
from gateway.model.limits import Limits
from gateway.model.messages import MediaPart
from gateway.model.request import Request
from gateway.model.validation import unknown
from gateway.providers.settings import ProviderSettings
from gateway.upstream import load_balancing
from gateway.upstream.provider import Provider

_LONGEST_PAUSE_SECONDS = 3600


@dataclass
class Target:
    provider: Provider
    model: str
    alias: AliasSettings | None = None
    _failures: int = 0
    _skipped_until: float = 0
    _paused_until: float = 0

    def __str__(self) -> str:
        return f"{self.provider.name}/{self.model}"

    def is_skipped(self) -> bool:
        return time.monotonic() < max(self._skipped_until, self._paused_until)

    @property
    def is_weighted(self) -> bool:
        return bool(self.alias and self.alias.weights)

    def rank(self, conversation: str) -> float:
        weight = self.alias.weights.get(str(self), 0) if self.alias else 0
        return load_balancing.rank(conversation, str(self), weight)

    def asked_for_a_pause(self, seconds: float) -> None:
        self._paused_until = time.monotonic() + min(seconds, _LONGEST_PAUSE_SECONDS)

    def succeeded(self) -> None:
        self._failures, self._skipped_until = 0, 0

    def failed(self) -> None:
        self._failures += 1
        if self.alias and self._failures >= self.alias.skip_after_failures:
            self._skipped_until = time.monotonic() + self.alias.skip_seconds


def shows_ill_health(error: GatewayError, request: Request) -> bool:
    """Whether other requests would have failed too, so that the target should be passed over."""
    if error.code in (Code.UNSUPPORTED, Code.TOO_LARGE) or error.status == 413:
        return False
    # A model that reads no images says so with any of these, and a router's filter with a 403.
    if error.status not in (400, 403, 404, 415, 422, 500):
        return True
    is_flagged = error.status == 403 and re.search("moderation|flagged", error.reason)
    return not (is_flagged or _asks_for_more_than_text(request, error))


def _asks_for_more_than_text(request: Request, error: GatewayError) -> bool:
    if request.provider_options:
        return True
    if request.passthrough and request.passthrough.may_cause(error.status):
        return True
    if (request.tools or request.response_schema) and re.search("tool|schema", error.reason):
        return True
    contents = (message.content for message in request.messages)
    lists = (content for content in contents if isinstance(content, list))
    return any(isinstance(part, MediaPart) for parts in lists for part in parts)


class Router:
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
        self._aliases = {
            name: [self._target(target, alias) for target in alias.targets]
            for name, alias in aliases.items()
        }

    def targets(self, model: str, conversation: str = "") -> list[Target]:
        """In the order to try them: one that keeps failing, or has asked for a pause, goes last."""
        if model not in self._aliases:
            return [self._target(model)]
        return sorted(self._aliases[model], key=lambda t: (t.is_skipped(), t.rank(conversation)))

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
