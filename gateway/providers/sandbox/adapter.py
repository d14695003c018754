"""The keyless provider: Anthropic's adapter, talking to a scripted server inside the process."""

import httpx

from gateway.model.errors import Code, refused, unsupported
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.anthropic.adapter import AnthropicAdapter
from gateway.providers.sandbox.settings import SandboxSettings
from gateway.providers.sandbox.transport import SandboxTransport


class SandboxAdapter(AnthropicAdapter):
    """Writes requests for the scripted models."""

    settings: SandboxSettings
    settings_type = SandboxSettings
    default_base_url = "http://sandbox.invalid"
    takes_passthrough = False

    def own_transport(self) -> httpx.AsyncBaseTransport:
        return SandboxTransport(self.settings.tokens_per_second)

    def describe(self) -> list[str]:
        return [self.settings.type]

    def offers(self, draft: Draft) -> Offers:
        return {**super().offers(draft), "image_generation": ()}

    def adapt(self, draft: Draft) -> None:
        request = draft.request
        if reason := self.settings.why_no_model(draft.model):
            raise refused(Code.NOT_FOUND, "model", reason)
        if "sandbox" in request.provider_options:
            raise unsupported(("providerOptions", "sandbox"), "the sandbox has no options")
        if request.reasoning and request.reasoning.effort == "none":  # A script's default.
            draft.change(reasoning=None)
        super().adapt(draft)
