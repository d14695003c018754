"""Encoding one request for one target, and doing better after the target has rejected it."""

from gateway.model.errors import Code, GatewayError
from gateway.model.request import Request
from gateway.providers.profiles.overrides import (
    ProfileOverride,
    override_from_failure,
    override_from_overflow,
    override_from_rejection,
)
from gateway.upstream.failover import UnsuitedError
from gateway.upstream.provider import Outgoing
from gateway.upstream.routing import Target

_MAX_OVERRIDES = 5  # a provider names one parameter at a time


class RequestEncoder:
    """Holds what a target is about to be sent, and the overrides that its rejections led to."""

    def __init__(self, target: Target, request: Request) -> None:
        """Raises `unsupported` if the target cannot honour `request`."""
        self.target = target
        self.outgoing = target.provider.encode(request, target.model)
        self._original = self._request = request
        self._overrides: list[ProfileOverride] = []

    def encode(self, request: Request, prefill: str = "") -> None:
        """Make `outgoing` from a variant of the request, such as one with a lower limit."""
        if request is not self._request or prefill or self.outgoing.draft.prefill:
            provider, model = self.target.provider, self.target.model
            self.outgoing = provider.encode(request, model, self._overrides, prefill)
            self._request = request

    def with_limit(self, max_tokens: int | None) -> Outgoing:
        """A copy of `outgoing` with a lower output limit."""
        request, prefill = self._request.capped(max_tokens), self.outgoing.draft.prefill
        return self.target.provider.encode(request, self.target.model, self._overrides, prefill)

    def learn(self, error: GatewayError, rejection: str) -> bool:
        """Change `outgoing` as the provider's `rejection` suggests, and return whether it did.

        Raises `UnsuitedError` if the rejection shows that the model cannot honour the request.
        """
        if self.outgoing.draft.prefill:  # which may itself be the cause, and has an alternative
            return False
        override = self._override_from(error, rejection)
        if override is None or len(self._overrides) >= _MAX_OVERRIDES:
            return False
        overrides = [*self._overrides, override]
        try:
            outgoing = self.target.provider.encode(self._request, self.target.model, overrides)
        except GatewayError:
            raise UnsuitedError.of(error) from None  # the provider's own words say it better
        if (outgoing.url, outgoing.body) == (self.outgoing.url, self.outgoing.body):
            return False
        self._overrides, self.outgoing = overrides, outgoing
        return True

    def cache_overrides(self) -> None:
        """Let later requests use the overrides, now that the target has accepted them."""
        if not self._original.provider_options:  # which may have caused the rejections
            self.target.provider.overrides.store(self._overrides, self._original, self.target.model)

    def _override_from(self, error: GatewayError, rejection: str) -> ProfileOverride | None:
        if error.status in (404, 500):
            return override_from_failure(rejection)
        if error.status not in (400, 422, 424):
            return None
        if error.code is Code.CONTEXT_LENGTH:
            return override_from_overflow(rejection, self.outgoing.draft)
        return override_from_rejection(rejection, self.outgoing.draft)
