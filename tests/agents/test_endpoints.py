"""HTTP tools: what they are sent, and each way that a call can fail."""

import gzip
import json
import threading
from urllib.parse import unquote

import pytest

from tests.agents.support import ANSWERS, ASKS, OSLO, ROME, agent, results_of
from tests.support.client import Client, of_type
from tests.support.provider import Raw
from tests.support.servers import KEYS, free_port
from tests.support.wires import Answer, Call

GZIP = {"content-encoding": "gzip"}
SECRET = "Bearer tool-key-0123456789"


def the_failure(gateway, provider, call=OSLO):
    """Checks that the client and the model both learn of it, and that the run goes on."""
    provider.script(Answer(calls=[call]), ANSWERS)
    events = gateway.events(agent="helper")
    (failed,) = of_type("agent.tool.failed", events)
    (result,) = provider.requests[-1].body["messages"][-1]["content"]
    assert (result["content"], result["is_error"]) == (failed["error"], True)
    assert events[-1]["finishReason"] == "stop"
    return failed["error"]


def test_a_tool_gets_the_call_its_headers_and_the_tokens_subject(serve_agent, provider, tool):
    gateway = serve_agent("", 'headers_env = { Authorization = "KEY" }', KEY=SECRET, **KEYS)
    subject = "Zoë 100% <zoe@example.com>"
    minted = gateway.post("/v1/tokens", json={"agents": ["helper"], "subject": subject}).json()
    provider.script(ASKS, ANSWERS, ASKS, ANSWERS)

    with Client(gateway.url, minted["token"]) as browser:
        ending = browser.ending(agent="helper")
    gateway.ending(agent="helper")

    by_token, by_key = tool.requests
    assert by_token.body == {
        "name": "weather",
        "input": {"city": "Oslo"},
        "callId": "call_1",
        "runId": ending["runId"],
    }
    assert by_token.headers["authorization"] == SECRET
    assert unquote(by_token.headers["x-gateway-subject"]) == subject
    assert "x-gateway-subject" not in by_key.headers


def test_every_digit_reaches_the_tool_and_the_next_trip(serve_agent, provider, tool):
    arguments = f'{{"n":{2**130 + 1},"x":0.10000000000000000000001}}'
    provider.script(Answer(calls=[Call("call_1", "weather", arguments)]), ANSWERS)

    serve_agent().ending(agent="helper")

    assert arguments in tool.request().raw.decode()
    assert arguments in provider.request(1).raw.decode()


def test_calls_run_together_and_their_results_keep_call_order(serve_agent, provider, tool):
    rome_is_back = threading.Event()

    def reply(request):
        city = request.body["input"]["city"]
        return Raw(city.encode()) if city == "Rome" or rome_is_back.wait(10) else None

    tool.reply = reply
    provider.script(Answer(calls=[OSLO, ROME]), ANSWERS)

    with serve_agent().start(agent="helper") as stream:
        assert stream.until("agent.tool.called")["output"] == "Rome"
        rome_is_back.set()
        ending = stream.finish()[-1]

    assert [result["content"] for result in results_of(ending)] == ["Oslo", "Rome"]


def test_a_result_is_read_in_the_charset_that_it_declares(serve_agent, provider, tool):
    latin = {"content-type": "text/plain; charset=iso-8859-1"}
    tool.reply = lambda _: Raw("12 °C".encode("latin-1"), headers=latin)
    provider.script(ASKS, ANSWERS)

    assert results_of(serve_agent().ending(agent="helper"))[0]["content"] == "12 °C"


def test_half_a_character_in_a_result_is_replaced(serve_agent, provider, tool):
    tool.reply = lambda _: Raw(b"a+2AA-", headers={"content-type": "text/plain; charset=utf-7"})
    provider.script(ASKS, ANSWERS)

    assert results_of(serve_agent().ending(agent="helper"))[0]["content"] == "a\ufffd"


def test_a_call_that_does_not_fit_never_reaches_the_tool(serve_agent, provider, tool):
    gateway = serve_agent()

    unknown = the_failure(gateway, provider, Call("call_1", "wether"))
    misfit = the_failure(gateway, provider, Call("call_1", "weather", '{"city":5}'))
    long = the_failure(gateway, provider, Call("call_1", "weather", f'{{"city":{[1] * 400}}}'))

    assert unknown == "unknown tool 'wether'; the nearest known one is 'weather'"
    assert misfit == "the input does not fit the tool's schema: $.city: 5 is not of type 'string'"
    assert len(long) < 500
    assert long.endswith("is not of type 'string'")
    assert tool.requests == []


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Raw(b"Traceback: " + SECRET.encode(), 500), "the tool answered with status 500"),
        (Raw(b"", 307, {"location": "/elsewhere"}), "the tool answered with status 307"),
        (Raw("é".encode() * 51), "the result is over 100 bytes (max_result_bytes)"),
        (Raw(b"half", headers={"content-length": 8}), "the connection to the tool failed"),
        (Raw(b"6f", headers={"content-type": "a/b; charset=hex"}), "the result is not text"),
        (Raw(b"\xff", headers={"content-type": "a/b; charset=idna"}), "the result is not text"),
        (Raw(gzip.compress(b"0" * 10**7), headers=GZIP), "the result is over 100 bytes"),
        (
            Raw(gzip.compress(b"0" * 90)[:-9], headers=GZIP | {"content-length": 99}),
            "the connection to the tool failed",
        ),
        (None, "the connection to the tool failed"),
    ],
)
def test_a_bad_response_is_a_failure_and_is_not_retried(serve_agent, provider, tool, reply, error):
    tool.reply = lambda _: reply

    actual = the_failure(serve_agent("", "max_result_bytes = 100"), provider)

    assert actual.startswith(error)
    assert SECRET not in actual
    assert len(tool.requests) == 1


@pytest.mark.slow
def test_a_long_list_is_checked_for_repeats_without_comparing_every_pair(serve, provider, tool):
    section = f'[tools.weather]\nurl = "{tool.url}"\nparameters.properties.x.uniqueItems = true\n'
    gateway = serve(provider.section("gemini") + section + agent(model="gemini/m"))
    distinct = [1, True, [0], [False], "1", *({"day": day, "at": [1]} for day in range(30_000))]
    lists = distinct, [*distinct, {"at": [1.0], "day": 7}], "no list at all"
    calls = [Call(f"call_{n}", "weather", json.dumps({"x": x})) for n, x in enumerate(lists)]
    provider.script(Answer(calls=calls), ANSWERS)

    results = results_of(gateway.ending(agent="helper"))

    assert [result.get("isError") for result in results] == [None, True, None]
    assert results[1]["content"].endswith("$.x: its items are not unique")


def test_a_slow_tool_times_out(serve_agent, provider, tool):
    tool.may_answer.clear()

    error = the_failure(serve_agent("", "timeout_seconds = 0.1"), provider)

    assert error == "the tool timed out after 0.1 s (timeout_seconds)"


def test_an_unreachable_tools_address_stays_secret(serve, provider):
    section = f'[tools.weather]\nurl = "http://127.0.0.1:{free_port()}/"\n'

    error = the_failure(serve(provider.section("anthropic") + section + agent()), provider)

    assert error == "the connection to the tool failed (ClientConnectorError)"
