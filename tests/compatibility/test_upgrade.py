"""A replica of the release and one of this tree share a Redis, as they do during an upgrade."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.compatibility.support import AGENT, chunks_of, sample
from tests.support.client import Client, text_of
from tests.support.provider import Held
from tests.support.servers import KEYS, GatewayProcess, program
from tests.support.wires import Answer, Call

pytestmark = pytest.mark.slow

RELEASE = "23220e5"
ROOT = Path(__file__).parents[2]
ASK = {"model": "anthropic/m", "prompt": "Hi"}
COUNTING = Answer("One two three")
COUNTS_WORDS = Answer("Counting.", "A tool can.", [Call("call_1", "count", '{"content":"a b"}')])
QUESTION = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
CHAT = "/v1/ai-sdk/chat/c1/stream"


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = [program("git"), "archive", "--output", folder / "source.zip", RELEASE, "gateway"]
    if subprocess.run(command, cwd=ROOT).returncode:
        pytest.skip(f"this checkout lacks commit {RELEASE}; run `git fetch --unshallow`")
    shutil.unpack_archive(folder / "source.zip", folder)
    return folder


@pytest.fixture(params=["old to new", "new to old"])
def replicas(request, released_source, serve, write_config, provider, redis, cleanup):
    """The replica to start a stream on, and the one to come back to."""
    config = f'{provider.section("anthropic")}{AGENT}[streams]\nstore = "{redis.url}"'
    old = GatewayProcess(write_config(config), KEYS, source=released_source)
    cleanup.callback(old.close)
    new = serve(config, **KEYS)
    return (old, new) if request.param == "old to new" else (new, old)


def chat_text(chunks):
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


def begin_chat(replica, **body):
    """Post as `useChat` does, and drop the connection after the word "One"."""
    with replica.stream("POST", "/v1/ai-sdk/chat", json={"id": "c1"} | body) as response:
        assert any(chunk.get("delta") == "One" for chunk in chunks_of(response.iter_lines()))


def test_a_running_stream_is_resumed_and_then_replayed(replicas, provider):
    owner, other = replicas
    held = provider.script(Held(Answer("One two three", "Count."), "One"))
    with owner.start(**ASK, streamChunks=True) as dropped:
        dropped.until("delta")

    with other.resume(dropped.ids[-1]) as resumed:
        held.resume()
        rest = resumed.finish()

    assert (text_of(rest), rest[-1]["finishReason"]) == (" two three", "stop")
    assert other.replay(dropped.id) == owner.replay(dropped.id) == dropped.events + rest
    assert len(provider.requests) == 1


def test_a_stream_is_stopped_with_its_url(replicas, provider):
    owner, other = replicas
    provider.script(Held(COUNTING, "One"))
    created = owner.post("/v1/streams", json=ASK).json()

    with Client(other.url) as holder, holder.open("GET", created["url"]) as stream:
        stream.until("delta")
        assert holder.delete(created["url"]).status_code == 204
        done = stream.until("done")

    assert (done["finishReason"], done["message"]["content"]) == ("cancelled", "One")
    assert provider.request().hung_up.wait(20)
    assert owner.replay(created["id"]) == stream.events


def test_an_agents_run_is_replayed_for_the_token_that_began_it(replicas, provider):
    owner, other = replicas
    provider.script(COUNTS_WORDS, COUNTING)
    token = owner.post("/v1/tokens", json={"agents": ["helper"]}).json()["token"]

    with Client(owner.url, token) as before, Client(other.url, token) as after:
        events = before.events(agent="helper", streamChunks=True)

        assert events[-1]["finishReason"] == "stop"
        assert after.replay(events[0]["id"]) == events


def test_a_repeat_with_its_idempotency_key_joins_the_running_stream(replicas, provider):
    owner, other = replicas
    held = provider.script(Held(COUNTING, "One"))
    request = {"json": ASK, "headers": {"idempotency-key": "order-1"}}

    with owner.open("POST", "/v1/stream", **request) as original:
        original.until("delta")
        with other.open("POST", "/v1/stream", **request) as repeat:
            assert repeat.id == original.id
            held.resume()
            assert repeat.finish() == original.finish()

    assert (text_of(repeat.events), len(provider.requests)) == ("One two three", 1)


def test_a_chat_resumes_with_the_steps_that_came_before_its_stream(replicas, provider):
    owner, other = replicas
    held = provider.script(Held(COUNTING, "One"))
    saved = sample("gateway-steps")["a tool run in the page"]["request"]
    question, message, _ = saved["messages"]
    del message["parts"][4:]  # as the page posts it once the tool has run
    begin_chat(owner, **saved | {"messages": [question, message], "messageId": message["id"]})

    with other.stream("GET", CHAT) as response:
        held.resume()
        chunks = list(chunks_of(response.iter_lines()))

    assert (chunks[0]["messageId"], chunks[-1]["type"]) == (message["id"], "finish")
    assert chat_text(chunks) == "Let me look.One two three"
    assert [chunk["output"] for chunk in chunks if "output" in chunk] == [{"sky": "grey"}]
    assert len(provider.requests) == 1


def test_an_agents_chat_is_stopped_and_then_resumed(replicas, provider):
    owner, other = replicas
    provider.script(COUNTS_WORDS, Held(COUNTING, "One"))
    begin_chat(owner, agent="helper", messages=[QUESTION])

    assert other.delete(CHAT).status_code == 204
    chunks = list(chunks_of(other.get(CHAT).iter_lines()))

    assert provider.request(1).hung_up.wait(20)
    assert (chat_text(chunks), chunks[-1]["type"]) == ("Counting.One", "abort")
