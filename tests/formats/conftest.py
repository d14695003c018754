import pytest
from openai import DefaultHttpxClient, OpenAI


@pytest.fixture
def sdk(cleanup):
    """`sdk(gateway, credential)` gives OpenAI's own client, without retries unless asked."""

    def connect(gateway, credential="unused", max_retries=0):
        http = DefaultHttpxClient(trust_env=False, verify=False)  # no certificates to load
        client = OpenAI(
            base_url=f"{gateway.url}/v1",
            api_key=credential,
            max_retries=max_retries,
            http_client=http,
        )
        return cleanup.enter_context(client)

    return connect


@pytest.fixture
def client(sdk, gateway):
    return sdk(gateway)


@pytest.fixture
def gateway(serve, provider):
    """As the usual one, but with no file to open and write. The contract suite has the default."""
    return serve(f'{provider.sections()}[streams]\nstore = "memory"')
