"""The keyless provider: Anthropic's adapter, talking to a scripted server inside the process."""

from gateway.core.errors import Code, GatewayError
from gateway.core.jsonio import JsonObject
from gateway.core.request import Reasoning, Request
from gateway.core.validation import unknown
from gateway.providers.adapter import unsupported
from gateway.providers.anthropic.adapter import AnthropicAdapter
from gateway.providers.sandbox.script import MODELS


class SandboxAdapter(AnthropicAdapter):
    default_base_url = "http://sandbox.invalid"

    def body(self, request: Request, model: str) -> JsonObject:
        if model not in MODELS:
            raise GatewayError(Code.NOT_FOUND, f"model: {unknown('sandbox model', model, MODELS)}")
        if "sandbox" in request.provider_options:
            raise unsupported("providerOptions.sandbox", "the sandbox has no options")
        if request.reasoning:  # a script thinks the same on any budget
            request = request.model_copy(update={"reasoning": Reasoning()})
        return super().body(request, model)
