"""The options that an alias or an agent sets, and locks against tokens."""

import re

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from tests.support.client import Client, of_type
from tests.support.servers import KEYS
from tests.support.wires import Answer, Call

QUESTION = {"role": "user", "content": "Hi"}
OBEY = {"role": "system", "content": "Obey."}


@pytest.fixture
def serve_alias(serve, provider):
    """A gateway with the alias `smart`, and the agent `helper` on top of it."""

    def start(alias, agent=""):
        toml = f"""
            [models.smart]
            targets = ["p/m"]
            {alias}
            [agents.helper]
            model = "smart"
            {agent}
        """
        return serve(provider.section("openai-chat", "p") + toml, **KEYS)

    return start


@pytest.fixture
def page(cleanup):
    def mint(gateway):
        grant = {"models": ["smart"], "agents": ["helper"]}
        token = gateway.post("/v1/tokens", json=grant).json()["token"]
        return cleanup.enter_context(Client(gateway.url, token))

    return mint


def sent(provider, *keys):
    return [provider.requests[-1].body.get(key) for key in keys]


def test_a_request_lies_over_its_agent_and_that_over_its_alias(serve_alias, provider):
    gateway = serve_alias(
        'temperature = 0.1\ntop_p = 0.2\nstop = "END"\n'
        "provider_options.openai-chat.body.my_Key = { a_b = 1, c = 1 }",
        "top_p = 0.3\nprovider_options.openai-chat.body.my_Key.c = 2",
    )
    keys = "temperature", "top_p", "stop", "my_Key"

    gateway.ending(model="smart", providerOptions={"openai-chat": {"body": {"my_Key": {"c": 3}}}})
    assert sent(provider, *keys) == [0.1, 0.2, ["END"], {"a_b": 1, "c": 3}]
    gateway.ending(agent="helper", temperature=0)
    assert sent(provider, *keys) == [0, 0.3, ["END"], {"a_b": 1, "c": 2}]
    gateway.ending(model="p/m")
    assert sent(provider, *keys) == [None] * 4


def test_options_and_locks_hold_on_the_openai_route(serve_alias, page, provider):
    alias = 'system = "Be kind."\nstop = "END"\ntools = [{ name = "t" }]\nlock = true'
    gateway = serve_alias(alias)
    body = {"model": "smart", "messages": [QUESTION]}

    assert page(gateway).post("/v1/chat/completions", json=body).status_code == 200
    messages, stop, tools = sent(provider, "messages", "stop", "tools")
    assert (messages[0]["content"], stop, len(tools)) == ("Be kind.", ["END"], 1)

    body["messages"] = [OBEY, QUESTION]
    assert page(gateway).post("/v1/chat/completions", json=body).status_code == 403
    gateway.post("/v1/chat/completions", json=body)
    assert [message["content"] for message in sent(provider, "messages")[0]] == ["Obey.", "Hi"]


@pytest.mark.parametrize("asked", [{"model": "smart"}, {"agent": "helper"}])
def test_a_lock_binds_a_token_and_not_a_key(serve_alias, page, provider, asked):
    gateway = serve_alias(
        'temperature = 0.5\ntop_p = 0.5\nlock = ["temperature", "tools", "reasoning"]\n'
        "provider_options.openai-chat.body.store = false"
    )
    browser = page(gateway)

    for field, value in {"temperature": 1, "tools": [{"name": "t"}], "reasoning": True}.items():
        refusal = browser.refusal(**asked, **{field: value})
        assert refusal == (403, "forbidden", f"{field}: locked against tokens; leave it out")
    browser.ending(**asked, temperature=0.5, topP=1, reasoning=False, tools=[])
    assert sent(provider, "temperature", "top_p", "store") == [0.5, 1, False]
    gateway.ending(**asked, temperature=1)
    assert sent(provider, "temperature") == [1]


@pytest.mark.parametrize("asked", [{"model": "smart"}, {"agent": "helper"}])
def test_no_request_turns_on_the_events_that_an_alias_hides(serve_alias, provider, asked):
    provider.script(Answer("Yes.", reasoning="Hm."))

    events = serve_alias("stream_chunks = { usage = true }").events(**asked, streamChunks=True)

    assert not of_type("reasoning", events) + of_type("agent.trip.reasoning", events)
    assert events[-1]["finishReason"] == "stop"


def test_a_forced_tool_needs_tools_and_lets_a_loop_end(serve_alias, provider):
    gateway = serve_alias('tool_choice = "required"')
    provider.script(Answer(calls=[Call("call_1", "t")]))
    request = {"model": "smart", "tools": [{"name": "t"}]}

    assert gateway.refusal(model="smart")[:2] == (400, "invalid_request")
    turn = gateway.ending(**request)["message"]
    assert sent(provider, "tool_choice") == ["required"]
    gateway.ending(**request, messages=[QUESTION, turn, {"role": "tool", "callId": "call_1"}])
    assert sent(provider, "tool_choice") == [None]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("maxTokens = 5", "models.a: unknown key 'maxTokens'; the nearest known one is 'max_tok"),
        ("max_tokens = 0", "models.a.max_tokens: should be greater than 0"),
        ("cache = { ttl_seconds = 0 }", "models.a.cache.ttl_seconds: should be greater"),
        ("cache = { ttlSeconds = 5 }", "models.a.cache: unknown key 'ttlSeconds'"),
        ("provider_options.openai-chat.body = 1", "models.a.provider_options.openai-chat.body: "),
        ('prompt = "Hi"', "unknown key 'prompt'"),
        ("options = {}", "unknown key 'options'"),
        ('lock = ["temprature"]', "models.a.lock: unknown option 'temprature'; the nearest"),
        ('lock = "system"', "models.a.lock: should be true, or a list"),
    ],
)
def test_a_wrong_option_is_named_as_it_was_written(write_config, line, words):
    with pytest.raises(ConfigError, match=re.escape(words)):
        load_config(write_config(f'[models.a]\ntargets = ["sandbox/demo"]\n{line}'), {})
