"""A generated image is many megabytes, and each client's format has to read it again."""

import httpx
import pytest

from gateway.streams import records
from gateway.util.jsonio import LARGE_BYTES
from tests.support.artifacts import drew
from tests.support.provider import Raw

IMAGE = "A" * LARGE_BYTES
UI_MESSAGE = {"role": "user", "parts": [{"type": "text", "text": "Draw"}]}


@pytest.mark.parametrize(
    ("path", "asked"),
    [("/v1/complete", {"prompt": "Draw"}), ("/v1/ai-sdk/chat", {"messages": [UI_MESSAGE]})],
)
def test_other_clients_are_served_while_a_large_file_is_read(
    gateway, provider, monkeypatch, path, asked
):
    provider.script(Raw(drew("gemini", IMAGE)))
    decode, statuses = records.decode, []

    def decode_after_another_request(record):
        if len(record) > LARGE_BYTES:  # on the event loop, this request would time out
            statuses.append(httpx.get(f"{gateway.url}/healthz", trust_env=False).status_code)
        return decode(record)

    monkeypatch.setattr(records, "decode", decode_after_another_request)

    response = gateway.post(path, json={"model": "gemini/m", **asked})

    assert (IMAGE in response.text, set(statuses)) == (True, {200})
