import pytest
from anthropic import Anthropic, DefaultHttpxClient


@pytest.fixture
def sdk(cleanup):
    """`sdk(gateway, credential)` gives Anthropic's own client, without retries unless asked."""

    def connect(gateway, credential="unused", max_retries=0):
        http = DefaultHttpxClient(trust_env=False, verify=False)  # no certificates to load
        client = Anthropic(
            base_url=gateway.url, api_key=credential, max_retries=max_retries, http_client=http
        )
        return cleanup.enter_context(client)

    return connect


@pytest.fixture
def client(sdk, gateway):
    return sdk(gateway)


@pytest.fixture(params=["streamed", "whole"])
def ask(request):
    """`ask(client, model, **fields)` gives a message, as the SDK accumulates or is sent it."""

    def send(client, model, **fields):
        asked = {"max_tokens": 4096, "messages": [{"role": "user", "content": "Hi"}]} | fields
        if request.param == "whole":
            return client.beta.messages.create(model=model, **asked)
        with client.beta.messages.stream(model=model, **asked) as stream:
            return stream.get_final_message()

    return send
