"""The keyless provider: Anthropic's adapter, talking to a scripted server inside the process."""

import httpx

from gateway.core.errors import Code, refused, unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.request import Reasoning, Request
from gateway.providers.anthropic.adapter import AnthropicAdapter
from gateway.providers.sandbox.settings import SandboxSettings
from gateway.providers.sandbox.transport import SandboxTransport


class SandboxAdapter(AnthropicAdapter):
    settings: SandboxSettings
    settings_type = SandboxSettings
    default_base_url = "http://sandbox.invalid"

    def own_transport(self) -> httpx.AsyncBaseTransport:
        return SandboxTransport(self.settings.tokens_per_second)

    def describe(self) -> list[str]:
        return [self.settings.type]

    def body(self, request: Request, model: str) -> JsonObject:
        if reason := self.settings.why_no_model(model):
            raise refused(Code.NOT_FOUND, "model", reason)
        if "sandbox" in request.provider_options:
            raise unsupported(("providerOptions", "sandbox"), "the sandbox has no options")
        if request.reasoning:  # a script thinks the same on any budget
            request = request.model_copy(update={"reasoning": Reasoning()})
        return super().body(request, model)
