"""An agent that is asked for as if it were a model."""

import pytest

from tests.formats.support import AGENTS, COUNT, LOOK, QUESTION, THINKS_AND_CALLS, bare, post
from tests.support.client import Client, of_type, text_of
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS
from tests.support.wires import Answer, Call, chat, sse

SYSTEM = {"role": "system", "content": "Today is Friday."}


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections() + AGENTS, **KEYS)


def logged(gateway, response):
    return gateway.replay(response.headers["location"].rpartition("/")[2])


def test_a_run_is_one_answer_without_the_agents_own_tools(gateway, provider):
    provider.script(Answer("Counting.", "Count.", [COUNT]), Answer("Two words.", "Say it."))

    events = logged(gateway, post(gateway, SYSTEM, QUESTION, model="helper", stream=True))

    assert {event["type"] for event in events} == {"start", "reasoning", "delta", "done"}
    assert "".join(e["delta"] for e in of_type("reasoning", events)) == "Count.\n\nSay it."
    assert text_of(events) == "Counting.\n\nTwo words."
    assert events[-1]["message"] == {"role": "assistant", "content": text_of(events)}
    assert (events[-1]["finishReason"], events[-1]["usage"]["total"]) == ("stop", 36)
    assert provider.request(0).body["system"] == "Count things.\n\nToday is Friday."


def test_a_nested_run_stays_out_of_the_answer(gateway, provider):
    delegates = Answer(calls=[Call("call_2", "helper", '{"prompt":"Count"}')])
    provider.script(delegates, Answer("Inner."), Answer("Outer."))

    assert text_of(logged(gateway, post(gateway, model="boss", stream=True))) == "Outer."


def test_the_client_gets_its_own_calls_and_the_model_gets_all_its_steps_back(gateway, provider):
    both = Answer("Let me look.", "Both.", [Call("call_again", "count", COUNT.arguments), LOOK])
    provider.script(Answer("", "Count.", [COUNT]), both, Answer("Mild."))

    choice = post(gateway, model="helper").json()["choices"][0]
    answer = post(gateway, QUESTION, *bare(content="Let me look."), model="helper").json()

    assert choice["finish_reason"] == "tool_calls"
    assert [call["id"] for call in choice["message"]["tool_calls"]] == [LOOK.id]
    assert answer["choices"][0]["message"]["content"] == "Mild."
    assert provider.request(2).body["messages"][:3] == provider.request(1).body["messages"]
    assert both.signature in provider.request(2).raw.decode()


def test_a_run_of_one_turn_carries_its_own_blocks(gateway, provider):
    provider.script(THINKS_AND_CALLS)

    message = post(gateway, model="helper").json()["choices"][0]["message"]

    assert "blocks" in message["tool_calls"][0]["extra_content"]["gateway"]


def test_citations_index_the_whole_answer(serve, provider):
    agent = '[agents.finder]\nmodel = "openai-chat/m"\ntools = ["count"]'
    gateway = serve(provider.sections() + AGENTS + agent)
    cited = {"url": "https://example.com/", "start_index": 6, "end_index": 10}
    annotations = [{"type": "url_citation", "url_citation": cited}]
    second = chat({"content": "It is mild.", "annotations": annotations}, "stop")
    provider.script(Answer("Looking 🌉", calls=[COUNT]), Raw(sse(second, "[DONE]")))

    response = gateway.post(
        "/v1/responses", json={"model": "finder", "input": "Hi", "stream": True}
    )

    events = logged(gateway, response)
    (live,), (at_the_end,) = of_type("citation", events), events[-1]["citations"]
    units = text_of(events).encode("utf-16-le")
    assert units[live["start"] * 2 : live["end"] * 2].decode("utf-16-le") == "mild"
    assert live == {"type": "citation", **at_the_end}


def test_a_cut_trip_ends_in_a_plain_error(gateway, provider):
    provider.script(Held(Answer("It is mild"), "It").cut())

    ending = logged(gateway, post(gateway, model="helper", stream=True))[-1]

    assert (ending["type"], ending["code"]) == ("error", "incomplete")
    assert not {"messages", "runId"} & set(ending)


def test_a_tool_that_needs_approval_is_an_error_and_not_an_answer(gateway, provider):
    provider.script(Answer(calls=[Call("call_1", "careful", COUNT.arguments)]))

    response = post(gateway, model="wary")

    assert (response.status_code, response.json()["error"]["code"]) == (400, "unsupported")


def test_an_alias_comes_before_an_agent_of_its_name(serve, provider):
    gateway = serve(f'{provider.sections()}{AGENTS}[models.boss]\ntargets = ["ollama/m"]')

    post(gateway, model="boss")

    assert provider.request(0).wire == "ollama"


def test_a_token_needs_the_agent_granted_and_cannot_instruct_it(gateway, provider, cleanup):
    token = gateway.post("/v1/tokens", json={"agents": ["helper"]}).json()["token"]
    holder = cleanup.enter_context(Client(gateway.url, token))
    image = {"type": "image_url", "image_url": {"url": "s3://bucket/a.png"}}

    ending = logged(holder, post(holder, SYSTEM, QUESTION, model="helper", stream=True))[-1]
    ungranted = post(holder, model="boss").json()["error"]
    remote = post(holder, SYSTEM, {"role": "user", "content": [image]}, model="helper").json()

    assert [warning["field"] for warning in ending["warnings"]] == ["system"]
    assert b"Friday" not in provider.request(0).raw
    assert (ungranted["code"], ungranted["param"]) == ("forbidden", "model")
    assert remote["error"]["param"] == "messages[1]"


def test_a_system_message_alone_is_refused(gateway):
    assert post(gateway, SYSTEM, model="helper").json()["error"]["param"] == "messages"
