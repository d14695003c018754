"""A request while it is being adapted to one model, with the warnings about what had to change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.model.events import RequestWarning
from gateway.model.passthrough import Passthrough
from gateway.model.request import Request
from gateway.providers.profiles.profile import Profile


@dataclass
class Draft:
    """One request for one model. Adapting changes it in place."""

    request: Request
    """Once adapted, it holds only what the model takes, so an adapter sends all of it."""
    model: str
    profile: Profile
    warnings: list[RequestWarning] = field(default_factory=list)
    passthrough: Passthrough | None = None
    """The request's, if this provider is sent the request as its client wrote it."""
    betas: Sequence[str] = ()
    """A Messages client's beta features, for a provider that hosts Claude behind another API."""
    sent_names: dict[str, str] = field(default_factory=dict)
    """By a tool's own name, the one that the provider is sent, where they differ."""
    request_in_words: str = ""
    """Text to add to the first user turn. It quotes the client, so it is no system prompt."""
    gateway_stop: list[str] = field(default_factory=list)
    """The stop sequences that the model does not take, and that the gateway must apply."""
    prefill: str = ""
    """The text that the model is to go on from, as it is sent in the last message."""
    output_limit: int | None = None
    """The limit on output tokens that the provider is sent, if it is sent one."""

    def change(self, **fields: object) -> None:
        self.request = self.request.model_copy(update=fields)

    def warn(self, field: str, message: str) -> None:
        """Add a warning, once. Neither argument may quote a client: `field` labels a metric."""
        warning = RequestWarning(field=field, message=message)
        if warning not in self.warnings:
            self.warnings.append(warning)
