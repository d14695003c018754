"""Agents as tools, and a token's `maxTokens` across a whole run."""

import pytest

from tests.agents.support import ANSWERS, ASKS, OSLO, agent, by_model, results_of
from tests.support.client import Client, of_type
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS
from tests.support.wires import Answer, Call, render


def delegates(*call_ids):
    return Answer(calls=[Call(call_id, "expert", '{"prompt":"Oslo?"}') for call_id in call_ids])


@pytest.fixture
def serve_team(serve, provider, tool):
    """`helper`, on the model `outer`, can ask `expert`, on the model `inner`."""

    def start(more="", settings=""):
        helper = agent("helper", settings, model="anthropic/outer", tools=["expert"])
        about = 'description = "Knows the weather."\nsystem = "Be exact."\nmax_trips = 2'
        expert = agent("expert", about, model="anthropic/inner")
        return serve(
            provider.section("anthropic") + tool.section() + helper + expert + more, **KEYS
        )

    return start


@pytest.fixture
def holding(cleanup):
    """A client with a token for `helper` alone, and that many tokens to spend."""

    def mint(gateway, max_tokens):
        grant = {"agents": ["helper"], "maxTokens": max_tokens, "subject": "ada"}
        token = gateway.post("/v1/tokens", json=grant).json()["token"]
        return cleanup.enter_context(Client(gateway.url, token))

    return mint


def limits_sent(provider):
    return [request.body["max_tokens"] for request in provider.requests]


def test_a_nested_run_streams_under_its_own_id(serve_team, provider, tool, holding):
    provider.script(by_model(outer=[delegates("ask"), ANSWERS], inner=[ASKS, Answer("Mild.")]))

    _, *events = holding(serve_team(), None).events(agent="helper")

    root, nested = of_type("agent.starting", events)
    assert (nested["parentRunId"], nested["callId"]) == (root["runId"], "ask")
    assert {event["rootRunId"] for event in events} == {root["runId"]}
    assert [(e["runId"], e["output"]) for e in of_type("agent.tool.called", events)] == [
        (nested["runId"], "mild in Oslo"),
        (root["runId"], "Mild."),
    ]
    (ending,) = of_type("agent.completed", events)
    assert ending["usage"] == {"input": 44, "output": 28, "total": 72}
    assert [message["content"] for message in ending["messages"]] == ["", "Mild.", "Rome."]
    assert provider.request(0).body["tools"][0]["description"] == "Knows the weather."
    assert provider.request(1).body["system"] == "Be exact."
    assert tool.request().headers["x-gateway-subject"] == "ada"


def test_an_agent_with_its_own_parameters_is_prompted_with_the_input(serve_team, provider):
    gateway = serve_team('[tools.expert]\nagent = "expert"\nparameters = { required = ["city"] }')
    asks = Answer(calls=[Call("ask", "expert", '{"city":"Oslo"}')])
    provider.script(by_model(outer=[asks, ANSWERS], inner=[ANSWERS]))

    gateway.ending(agent="helper")

    assert provider.request(1).body["messages"][0]["content"][0]["text"] == '{"city":"Oslo"}'


def test_a_nested_run_shows_no_more_than_its_caller(serve_team, provider):
    provider.script(by_model(outer=[delegates("ask"), ANSWERS], inner=[Answer("Mild.", "Hm.")]))

    events = serve_team(settings="stream_chunks = false").events(agent="helper")

    assert len(of_type("agent.trip.streaming", events)) == 2
    assert of_type("agent.trip.reasoning", events) == []


@pytest.mark.parametrize(
    ("inner", "words"),
    [
        (ASKS, "failed with max_trips: the agent had not finished after 2 trips"),
        (Raw({"error": {"message": "Busy"}}, 529), "failed with overloaded"),
        (Answer("Once upon", hits_limit=True), "it ended with length"),
    ],
)
def test_a_nested_run_that_goes_wrong_is_a_failed_call(serve_team, provider, inner, words):
    provider.script(by_model(outer=[delegates("ask"), ANSWERS], inner=[inner]))

    events = serve_team().events(agent="helper")

    assert words in of_type("agent.tool.failed", events)[-1]["error"]
    assert of_type("agent.error", events) == []
    assert events[-1]["finishReason"] == "stop"


def test_stop_reaches_a_nested_runs_provider(serve_team, provider):
    gateway = serve_team()
    provider.script(by_model(outer=[delegates("ask")], inner=[Held(Answer("One two"), "One")]))

    with gateway.start(agent="helper") as stream:
        stream.until("agent.trip.streaming")
        gateway.delete(f"/v1/streams/{stream.id}")
        ending = stream.finish()[-1]

    assert (ending["finishReason"], ending["usage"]["input"]) == ("cancelled", 22)
    assert [(r["callId"], r["isError"]) for r in results_of(ending)] == [("ask", True)]
    assert provider.request(1).hung_up.wait(10)


def test_a_token_caps_the_whole_run(serve_agent, provider, tool, holding):
    gateway = serve_agent("max_tokens = 70", **KEYS)
    provider.script(Answer(calls=[OSLO], output_tokens=45))

    ending = holding(gateway, 100).ending(agent="helper")

    assert limits_sent(provider) == [70, 55]
    assert (ending["type"], ending["finishReason"]) == ("agent.completed", "length")
    assert [result.get("isError") for result in results_of(ending)] == [None, True]
    assert len(tool.requests) == 1


def test_parallel_nested_runs_cannot_overspend_together(serve_team, provider, holding):
    spends_its_share = Answer("Mild.", output_tokens=300)
    provider.script(by_model(outer=[delegates("a", "b"), ANSWERS], inner=[spends_its_share]))

    ending = holding(serve_team(), 907).ending(agent="helper")

    assert limits_sent(provider) == [907, 300, 300, 300]
    assert ending["finishReason"] == "stop"


def test_a_nested_trip_that_breaks_off_is_charged_its_whole_share(serve_team, provider, holding):
    broken = Held(Answer("One two"), "One").cut()
    provider.script(by_model(outer=[delegates("ask"), ANSWERS], inner=[broken]))

    holding(serve_team(), 207).ending(agent="helper")

    assert limits_sent(provider) == [207, 100, 100]


def test_the_cap_holds_when_the_provider_counts_nothing(serve_agent, provider, holding):
    gateway = serve_agent(wire="openai-chat", **KEYS)
    frames = render("openai-chat", Answer("word " * 60, calls=[OSLO]))
    provider.script(Raw(b"".join(frame for frame in frames if b"usage" not in frame)))

    ending = holding(gateway, 600).ending(agent="helper")

    assert (ending["finishReason"], ending["usage"], len(provider.requests)) == ("length", None, 2)


def test_a_trip_with_too_little_left_to_think_answers_without(serve_agent, provider, holding):
    gateway = serve_agent("reasoning = { budget_tokens = 1024 }", **KEYS)
    provider.script(Answer(reasoning="Hm.", calls=[OSLO], output_tokens=1500), Answer("Mild."))

    ending = holding(gateway, 2000).ending(agent="helper")

    second = provider.request(1).body
    assert (ending["finishReason"], second["max_tokens"]) == ("stop", 500)
    assert "budget_tokens" not in second.get("thinking", {})
    assert "reasoning" in {warning["field"].partition(".")[0] for warning in ending["warnings"]}
