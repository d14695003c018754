"""The promise of filters, checked by searching every byte that anyone received.

Values are planted in each place that a request or an answer has for text. The provider cuts its
answer at random points, on each wire and for each format.
"""

import base64
import json
import random
import re
from contextlib import ExitStack, closing, suppress
from itertools import pairwise

import pytest
from redis import Redis

from tests.formats.contract.clients import CLIENTS
from tests.support import wires
from tests.support.provider import FakeProvider, Held, Raw
from tests.support.servers import RedisServer, eventually, gateway_in_thread
from tests.support.wires import WIRES, Answer, Call

VALUES = ["ann.lee@example.com", "4111 1111 1111 1111", "sk-" + "zQ7x" * 6, "EMP-204817"]
PIECES = ["ann.lee", "4111 1111", "zQ7xzQ7x", "204817"]  # none may be left of a value either
CONFIG = r"""
[filters.private]
kinds = ["email", "card", "secret"]
patterns = ['\bEMP-\d{6}\b']
[keys.app]
key_env = "APP_KEY"
filters = ["private"]
[tools.lookup]
url = "{url}/lookup/api/chat"
description = "Looks a person up."
[agents.clerk]
model = "anthropic/m"
tools = ["lookup"]
[streams]
store = "{store}"
"""
KEY = "app-key-0123456789abcdef"


class Everything:
    """A gateway, and all that its clients, its provider and its store have received."""

    def __init__(self, stack, folder):
        self.provider = stack.enter_context(FakeProvider())
        redis = RedisServer(folder)
        redis.start()
        stack.callback(redis.stop)
        self._store = stack.enter_context(Redis(port=redis.port))
        # The append-only file holds every write, also of values that are deleted again.
        self._store.config_set("appendfsync", "no")
        self._store.config_set("appendonly", "yes")
        eventually(lambda: not self._store.info()["aof_rewrite_in_progress"])
        self._folder = folder
        config = CONFIG.replace("{url}", self.provider.url).replace("{store}", redis.url)
        (folder / "gateway.toml").write_text(self.provider.sections() + config)
        self.gateway = stack.enter_context(
            gateway_in_thread(folder / "gateway.toml", {"APP_KEY": KEY})
        )
        self.gateway.headers["authorization"] = f"Bearer {KEY}"

    def stored(self):
        self._store.ping()
        return b"".join(path.read_bytes() for path in self._folder.rglob("*.aof"))

    def leaks(self, *responses):
        received = {
            "client": b"".join(response.content for response in responses),
            "provider": b"".join(request.raw for request in self.provider.requests),
            "store": self.stored(),
        }
        return [(who, piece) for who, data in received.items() for piece in found_in(data)]


def found_in(data):
    """Look in the bytes, in their JSON strings joined, and in whatever is base64 among them."""
    joined = b"".join(
        re.findall(
            rb'"(?:content|delta|text|thinking|arguments|partial_json)":"((?:[^"\\]|\\.)*)"', data
        )
    )
    views = [data, joined]
    for encoded in re.findall(rb"[\w+/-]{24,}", data):
        with suppress(ValueError):
            views.append(base64.urlsafe_b64decode(encoded + b"=="))
    return [piece for piece in PIECES if any(piece.encode() in view for view in views)]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    with ExitStack() as stack:
        yield Everything(stack, tmp_path_factory.mktemp("filters"))


@pytest.fixture
def provider(everything):
    everything.provider.requests.clear()
    return everything.provider


@pytest.fixture
def chance(request, monkeypatch):
    """A seeded generator, which also decides where the provider cuts its text."""
    generator = random.Random(request.node.name)

    def cut(text):
        points = [0, *(at for at in range(1, len(text)) if generator.random() < 0.3), len(text)]
        return [text[start:end] for start, end in pairwise(points) if text]

    monkeypatch.setattr(wires, "words", cut)
    monkeypatch.setattr(Call, "fragments", property(lambda call: cut(call.arguments)))
    return generator


def sentence(chance):
    """A text with every value in it, and the same text redacted."""
    values = chance.sample(VALUES, len(VALUES))
    template = "".join(
        chance.choice(["So ", "é🚀 ", "(", "a\n"]) + "{}" + chance.choice([". ", ", ", "\n"])
        for _ in values
    )
    return template.format(*values), template.format(*["[redacted]"] * len(values))


def planted(kind, text):
    """The fields of a request in that format which has `text` in every place for one."""
    data = base64.b64encode(text.encode()).decode()
    url, arguments = f"data:text/plain;base64,{data}", {"note": text}
    function = {"name": "weather", "arguments": json.dumps(arguments)}
    said = [{"role": "user", "content": text}, {"role": "assistant", "content": text}]
    match kind.__name__:
        case "Native":
            file = {"type": "file", "mediaType": "text/plain", "data": data}
            call = {"id": "old", "name": "weather", "input": arguments}
            turn = [
                {"role": "user", "content": [file]},
                {"role": "assistant", "toolCalls": [call]},
                {"role": "tool", "callId": "old", "content": text},
            ]
            return {"system": text, "messages": said + turn}
        case "Chat":
            turn = [
                {"role": "user", "content": [{"type": "file", "file": {"file_data": url}}]},
                {
                    "role": "assistant",
                    "tool_calls": [{"id": "old", "type": "function", "function": function}],
                },
                {"role": "tool", "tool_call_id": "old", "content": text},
            ]
            return {"messages": [{"role": "system", "content": text}, *said, *turn]}
        case "Responses":
            turn = [
                {"role": "user", "content": [{"type": "input_file", "file_data": url}]},
                {"type": "function_call", "call_id": "old", **function},
                {"type": "function_call_output", "call_id": "old", "output": text},
            ]
            return {"instructions": text, "input": said + turn}
        case "Messages":
            source = {"type": "text", "media_type": "text/plain", "data": text}
            call = {"type": "tool_use", "id": "old", "name": "weather", "input": arguments}
            turn = [
                {"role": "user", "content": [{"type": "document", "source": source}]},
                {"role": "assistant", "content": [call]},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "old", "content": text}],
                },
            ]
            return {"system": text, "messages": said + turn}
    words = {"type": "text", "text": text}
    call = {"type": "tool-weather", "toolCallId": "old", "state": "output-available"}
    messages = [
        {"role": "user", "parts": [words, {"type": "file", "mediaType": "text/plain", "url": url}]},
        {
            "id": "m",
            "role": "assistant",
            "parts": [words, call | {"input": arguments, "output": text}],
        },
    ]
    return {"messages": messages}


def test_the_search_finds_a_value_that_is_split_or_encoded():
    assert found_in(b'{"delta":"ann."}{"delta":"lee"}') == ["ann.lee"]
    assert found_in(b'"gateway:%b"' % base64.b64encode(b"It is EMP-204817, I think")) == ["204817"]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("kind", CLIENTS)
def test_nobody_receives_a_value(everything, provider, chance, kind, wire):
    (text, redacted), gateway = sentence(chance), everything.gateway
    call = Call("call_1", "weather", json.dumps({"to": text}))
    provider.script(Answer(text, sentence(chance)[0], [call]))
    with closing(kind(gateway, KEY)) as client:
        seen = client.stream(f"{wire}/m").finish()
    body = client.body(f"{wire}/m") | planted(kind, sentence(chance)[0])
    ways = [{}] if kind.can_resume else [{"stream": True}, {"stream": False}]

    responses = [gateway.post(kind.path, json=body | way) for way in ways]

    assert (seen.finish, seen.text, seen.calls) == ("tool_calls", redacted, [{"to": redacted}])
    assert all(response.status_code == 200 for response in responses), responses[-1].text
    assert all(b"[redacted]" in request.raw for request in provider.requests[1:])
    assert everything.leaks(*responses) == []
    assert b"[redacted]" in everything.stored()


def interrupted(wire, text, at, other):
    """An answer whose text has a call or thinking at that point. Claude makes a block of each."""
    thinking, call = Answer(reasoning="Hm."), Answer(calls=[Call("call_1", "weather")])
    if wire == "openai-chat":
        middle = wires.render(wire, call if other == "call" else thinking)
        before, after = ([wires.sse(wires.chat({"content": t}))] for t in (text[:at], text[at:]))
        return b"".join([*before, *middle[:-3], *after, *middle[-3:]])
    frames = wires.render(wire, call if other == "call" else thinking)
    before, after = (wires.render(wire, Answer(t))[1:-2] for t in (text[:at], text[at:]))
    blocks = enumerate([before, frames[1:-2], after])
    middle = (f.replace(b'"index": 0', b'"index": %d' % n) for n, block in blocks for f in block)
    return b"".join([frames[0], *middle, *frames[-2:]])


@pytest.mark.parametrize("other", ["call", "thinking"])
@pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])
def test_a_value_that_other_content_interrupts(everything, provider, chance, wire, other):
    for kind in CLIENTS:
        (text, redacted), value = sentence(chance), chance.choice(VALUES)
        at = text.index(value) + chance.randrange(1, len(value))
        provider.script(Raw(interrupted(wire, text, at, other)))

        with closing(kind(everything.gateway, KEY)) as client:
            seen = client.stream(f"{wire}/m").finish()

        assert (seen.text, seen.calls) == (redacted, [{}] if other == "call" else [])
    assert everything.leaks() == []


@pytest.mark.parametrize("wire", WIRES)
def test_an_answer_that_is_cut_anywhere_leaves_no_part_of_a_value(
    everything, provider, chance, wire
):
    call = Call("call_1", "weather", json.dumps({"to": sentence(chance)[0]}))
    frames = wires.render(wire, Answer(sentence(chance)[0], sentence(chance)[0], [call]))
    responses = []

    for count in chance.sample(range(len(frames)), 8):
        provider.script(Raw(b"".join(frames[:count])))
        body = {"model": f"{wire}/m", "prompt": "Hi"}
        responses.append(everything.gateway.post("/v1/stream", json=body))

    assert everything.leaks(*responses) == []


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("field", ["text", "reasoning"])
def test_stop_drops_the_tail_that_was_held_back(everything, provider, wire, field):
    answer = Answer(**{"text": "Use", field: "Card: 4111 1111 1111 1111"})
    provider.script(Held(answer, " 1111", " 1111").resume())

    with everything.gateway.start(model=f"{wire}/m") as stream:
        stream.until("delta" if field == "text" else "reasoning")
        everything.gateway.delete(f"/v1/streams/{stream.id}")
        events = stream.finish()

    assert events[-1]["finishReason"] == "cancelled"
    assert "4111" not in json.dumps([event for event in events if event["type"] != "start"])


def test_an_agents_tool_results_and_later_trips(everything, provider, chance):
    text, redacted = sentence(chance)
    first = Answer(text, calls=[Call("call_2", "lookup", json.dumps({"who": text}))])
    provider.script(first, Raw(text.encode()), Answer(text))

    response = everything.gateway.post("/v1/stream", json={"agent": "clerk", "prompt": text})

    ending = json.loads(response.text.rpartition("data: ")[2])
    assert [message["content"] for message in ending["messages"]] == [redacted] * 3
    assert everything.leaks(response) == []


def test_the_request_that_is_stored_while_it_runs_on_the_default_store(
    serve, provider, chance, tmp_path
):
    config = CONFIG.replace("{url}", provider.url).replace("{store}", f"sqlite:///{tmp_path}/s.db")
    gateway = serve(provider.sections() + config, APP_KEY=KEY)
    gateway.headers["authorization"] = f"Bearer {KEY}"
    provider.script(Held(Answer("Yes! It is."), "!"))

    with gateway.start(model="anthropic/m", prompt=f"Question: {sentence(chance)[0]}") as stream:
        stream.until("delta")
        stored = b"".join((tmp_path / name).read_bytes() for name in ("s.db", "s.db-wal"))

    assert b"Question: " in stored
    assert found_in(stored) == []
