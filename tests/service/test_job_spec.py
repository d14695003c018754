"""A `JobSpec` is plain data: from any route, its JSON is enough to run the same job."""

import asyncio

import httpx
import pytest

from gateway.config.loading import load_config
from gateway.service.job_spec import JobSpec
from gateway.service.service import Service
from gateway.streams import records
from gateway.web.app import app_for
from tests.formats.support import AGENTS, QUESTION, WEATHER
from tests.support.servers import API_KEY, BASE_ENV, KEYS
from tests.support.wires import Answer

EXACT = {"type": "object", "properties": {"n": {"maximum": 12345678901234567890123}}}
NATIVE = {"messages": [QUESTION], "tools": [{"name": "weather", "parameters": EXACT}]}
CHAT = {"id": "c1", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}
CLAUDES_OWN = {"context_management": {"edits": []}, "max_tokens": 100, "stream": True}
BODIES = {
    "/v1/stream": NATIVE | {"reasoning": False, "streamChunks": {"reasoning": True}},
    "/v1/streams": NATIVE | {"background": True},
    "/v1/complete": NATIVE,
    "/v1/chat/completions": {"messages": [QUESTION], "tools": [WEATHER], "stream": True},
    "/v1/responses": {"input": "Hi", "stream": True, "tools": [{"type": "file_search"}]},
    "/v1/messages": {"messages": [QUESTION], **CLAUDES_OWN},
    "/v1/ai-sdk/chat": CHAT,
}


class Noting(Service):
    async def start(self, spec, *more):
        self.spec, self.log = spec, await super().start(spec, *more)
        return self.log


async def events_of(log):
    while not log.ended:  # noqa: ASYNC110 - a reader would count as the stream's audience
        await asyncio.sleep(0.002)
    rest = [record for record in log.records[1:] if not record.startswith(b":")]
    return [records.decode(record) for record in rest]


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize(
    ("model", "as_token"), [("anthropic/m", False), ("gemini/m", True), ("helper", False)]
)
def test_its_json_runs_to_the_same_events(write_config, provider, path, model, as_token):
    toml = f'{provider.sections()}{AGENTS}[streams]\nstore = "memory"'
    config = load_config(write_config(toml), BASE_ENV | KEYS)
    provider.script(Answer("Mild.", "Oslo is."))
    first, second = Noting(config), Service(config)
    app_for(second)  # which registers the formats' middleware

    async def scenario():
        transport = httpx.ASGITransport(app_for(first))
        client = httpx.AsyncClient(transport=transport, base_url="http://x")
        client.headers.update({"authorization": f"Bearer {API_KEY}", "idempotency-key": "k"})
        async with first.running(), second.running(), asyncio.timeout(60):
            if as_token:
                grant = {"models": [model], "maxTokens": 77, "background": True}
                token = (await client.post("/v1/tokens", json=grant)).json()["token"]
                client.headers["authorization"] = f"Bearer {token}"
            (await client.post(path, json=BODIES[path] | {"model": model})).raise_for_status()
            original, text = await events_of(first.log), first.spec.to_json()
            asked = len(provider.requests)
            assert client.headers["authorization"].split()[1].encode() not in text
            again = await events_of(await second.start(JobSpec.from_json(text)))
            return original, again, asked

    original, again, asked = asyncio.run(scenario())

    assert original[-1]["type"] == "done"
    assert again == original
    sent = [request.raw for request in provider.requests]
    assert sent[asked:] == sent[:asked]
