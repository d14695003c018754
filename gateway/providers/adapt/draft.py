"""A request on its way to one model, and the record of what had to change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.model.events import RequestWarning
from gateway.model.request import Request
from gateway.providers.profiles.profile import Profile


@dataclass
class Draft:
    request: Request
    """Once fitted, it holds only what the model takes, so an adapter sends all of it."""
    model: str
    profile: Profile
    warnings: list[RequestWarning] = field(default_factory=list)
    sent_names: dict[str, str] = field(default_factory=dict)
    """By a tool's own name, the one that the provider is sent, where they differ."""
    request_in_words: str = ""
    """For the first user turn. It quotes the client, who may not write the system prompt."""
    betas: Sequence[str] = ()
    """From a Messages client, for a provider that hosts Claude behind another API."""

    def change(self, **fields: object) -> None:
        self.request = self.request.model_copy(update=fields)

    def warn(self, field: str, message: str) -> None:
        """Neither may quote a client: `field` labels a metric, and repeats are left out."""
        warning = RequestWarning(field=field, message=message)
        if warning not in self.warnings:
            self.warnings.append(warning)
