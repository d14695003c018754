"""`record` saves a provider's exchanges, and the `replay` provider answers from them."""

import json
import time
from pathlib import Path

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from gateway.service.service import Service
from tests.support.provider import PROVIDER_KEY, Cut, Paced, Raw
from tests.support.wires import WIRES, Answer, Call, render

ANSWER = Answer("It rains 🌧 there.", "Let me look.", [Call("call_1", "weather", '{"a": 1}')])
REQUEST = {"model": "main/m", "prompt": "Weather in Oslo?", "tools": [{"name": "weather"}]}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recordings"


@pytest.fixture
def recording(serve, provider, folder):
    return lambda wire="anthropic": serve(provider.section(wire, "main", record=str(folder)))


def replay_section(folder, settings=""):
    return f'[providers.main]\ntype = "replay"\npath = "{folder}"\n{settings}'


def saved(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.iterdir())]


@pytest.mark.parametrize("wire", WIRES)
def test_a_tool_loop_replays_to_the_same_events(serve, recording, provider, folder, wire):
    def tool_loop(gateway):
        first = gateway.events(**REQUEST)
        result = {"role": "tool", "callId": "call_1", "content": "Rain."}
        history = [{"role": "user", "content": "Hi"}, first[-1]["message"], result]
        return first[1:] + gateway.events(model="main/m", messages=history)[1:]

    provider.script(ANSWER, Answer("So it does."))
    live = tool_loop(recording(wire))

    assert tool_loop(serve(replay_section(folder))) == live
    assert (live[-1]["type"], len(provider.requests)) == ("done", 2)
    assert not any(PROVIDER_KEY in path.read_text() for path in folder.iterdir())


def test_the_exact_bytes_and_their_pace_are_kept(serve, recording, provider, folder):
    provider.script(Paced(Answer("One two"), 0.03))
    recording().events(**REQUEST)
    chunks = saved(folder)[0]["chunks"]
    paced = serve(replay_section(folder, "paced = true"))

    began_at = time.monotonic()
    paced.events(**REQUEST)

    assert time.monotonic() - began_at >= chunks[-1]["at"] > 0.15
    body = "".join(chunk["text"] for chunk in chunks).encode()
    assert body == b"".join(render("anthropic", Answer("One two")))


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Cut(ANSWER, 4), "incomplete"),
        (Raw({"error": {"message": f"bad {PROVIDER_KEY}"}}, 401), "provider_auth"),
    ],
)
def test_a_failure_replays_as_one_and_holds_no_key(serve, recording, provider, folder, reply, code):
    provider.script(reply)
    recording().events(**REQUEST)

    assert serve(replay_section(folder)).ending(**REQUEST)["code"] == code
    assert PROVIDER_KEY not in json.dumps(saved(folder))


def test_a_request_with_no_recording_is_compared_with_the_nearest(serve, recording, folder):
    gateway = recording()
    gateway.events(**REQUEST)
    gateway.events(model="main/m", prompt="Something else entirely")

    error = serve(replay_section(folder)).ending(**REQUEST | {"prompt": "Weather in Bergen?"})

    assert error["message"].endswith(
        'messages[0].content[0].text is "Weather in Bergen?" here, and "Weather in Oslo?" there'
    )


def test_a_recording_of_version_1_replays(serve):
    gateway = serve(replay_section(Path(__file__).with_name("recording-1")))

    assert gateway.ending(model="main/m")["message"]["content"] == "Hello there."


@pytest.mark.parametrize(("content", "words"), [(None, "no recordings"), ("{}", "not a recording")])
def test_a_bad_folder_is_named_at_the_start(write_config, tmp_path, content, words):
    if content:
        (tmp_path / "one.json").write_text(content)

    with pytest.raises(ConfigError, match=words):
        Service(load_config(write_config(replay_section(tmp_path)), {}))
