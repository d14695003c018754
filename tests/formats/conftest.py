import re
from pathlib import Path

import pytest
from openai import DefaultHttpxClient, OpenAI

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def example(serve):
    """`example(language)` is the page's, pointed at `gateway` or one with no configuration."""

    def find(language, gateway=None, page="clients.md"):
        text = (DOCS / page).read_text(encoding="utf-8")
        (code,) = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
        return code.replace("http://127.0.0.1:8080", (gateway or serve()).url)

    return find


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
