"""The real `ai` package, under Node, against the gateway."""

import json

import pytest

from tests.support.provider import Held, Raw
from tests.support.servers import KEYS, eventually
from tests.support.wires import WIRES, Answer, Call

WEATHER = {"name": "weather", "parameters": {"type": "object"}}
OSLO = Call("call_1", "weather", '{"city":"Oslo"}')
COUNT = Call("call_2", "count", '{"content":"a b"}')
COUNTED = '{"words":2,"lines":1,"characters":3}'
THINKS_AND_CALLS = Answer("Let me look.", "One city, one call.", [OSLO])
WITH_TOOL = {"tools": [WEATHER], "outputs": {"weather": {"sky": "grey"}}}
QUESTION = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
RESUME = "/v1/ai-sdk/chat/chat%2F1/stream"
AGENTS = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "anthropic/m"
tools = ["count"]
[agents.boss]
model = "anthropic/m"
tools = ["helper"]
"""
STEP = ("step-start",)
LOOKED_UP = [
    STEP,
    ("reasoning", "done", "One city, one call."),
    ("text", "done", "Let me look."),
    ("tool-weather", "output-available", {"city": "Oslo"}, {"sky": "grey"}),
]


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections() + AGENTS)


def shown(page):
    """The parts of the last message, as tuples of what a page would render."""
    keys = ("type", "state", "text", "input", "output", "errorText")
    return [tuple(part[key] for key in keys if key in part) for part in page.messages[-1]["parts"]]


def metadata(page):
    return page.messages[-1]["metadata"]


def post(gateway, *messages, **body):
    body = {"model": "anthropic/m", "messages": messages} | body
    return gateway.post("/v1/ai-sdk/chat", json=body)


@pytest.mark.parametrize("wire", WIRES)
def test_a_tool_runs_in_the_page_and_signatures_last_into_later_turns(
    open_page, gateway, provider, wire
):
    provider.script(THINKS_AND_CALLS, Answer("Grey."), Answer("Welcome."))

    page = open_page(gateway, model=f"{wire}/m", reasoning=True, **WITH_TOOL).send()

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey.")]
    assert metadata(page).pop("gatewaySteps")
    assert metadata(page) == {
        "finishReason": "stop",
        "usage": {"input": 22, "output": 14, "total": 36},
        "provider": wire,
        "model": "m",
    }
    assert shown(page.send("Thanks")) == [STEP, ("text", "done", "Welcome.")]
    assert (page.status, len(page.messages), page.tool_calls) == ("ready", 4, ["call_1"])
    assert json.dumps(THINKS_AND_CALLS.proof(wire)) in json.dumps(provider.request(2).body)


def test_the_model_gets_back_the_digits_that_javascript_rounds(open_page, gateway, provider):
    arguments = f'{{"n":{2**130 + 1}}}'
    provider.script(Answer(calls=[Call("call_1", "weather", arguments)]), Answer("Ok."))

    open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    assert arguments in provider.request(1).raw.decode()


def test_an_edited_step_goes_back_as_edited(open_page, gateway, provider):
    answer = provider.script(Answer("Yes.", "Hmm."))
    question, message = open_page(gateway, model="anthropic/m").send().messages

    post(gateway, question, message, QUESTION)
    message["parts"][-1]["text"] = "No."
    post(gateway, question, message, QUESTION)

    assert answer.signature in provider.request(1).raw.decode()
    assert provider.request(2).body["messages"][1]["content"] == [{"type": "text", "text": "No."}]


@pytest.mark.parametrize("removed", ["call_1", "call_2"])
def test_a_call_that_the_page_removed_stays_out(open_page, gateway, provider, removed):
    provider.script(Answer(calls=[OSLO, COUNT]), Answer("Ok."))
    question, message = open_page(gateway, model="anthropic/m").send().messages
    parts = [part for part in message["parts"] if part.get("toolCallId") != removed]

    post(gateway, question, message | {"parts": parts}).raise_for_status()

    (call,) = provider.request(1).body["messages"][1]["content"]
    assert call["id"] != removed


def test_a_repeated_step_does_not_multiply_its_blocks(open_page, gateway, provider):
    answer = provider.script(Answer("Yes.", "Hmm."))
    question, message = open_page(gateway, model="anthropic/m").send().messages

    post(gateway, question, message | {"parts": message["parts"] * 3}, QUESTION)

    assert provider.request(1).raw.decode().count(answer.signature) == 1


def test_regenerate_replaces_the_answer_and_the_query_picks_the_model(open_page, gateway, provider):
    provider.script(Answer("First."), Answer("Second."))
    page = open_page(gateway, query="?model=gemini/m", theme="dark").send()

    page.call("regenerate")

    assert (len(page.messages), shown(page)) == (2, [STEP, ("text", "done", "Second.")])
    assert provider.request(1).body == provider.request(0).body


@pytest.mark.parametrize("reloads", [False, True])
def test_a_dropped_stream_resumes_with_its_earlier_steps(open_page, gateway, provider, reloads):
    held = Held(Answer("Grey all day."), "Grey")
    provider.script(THINKS_AND_CALLS, held, Answer("Welcome."))
    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send_until("Grey").drop()
    assert page.error == "network error"
    if reloads:
        page = open_page(gateway, model="anthropic/m", messages=page.messages[:1], **WITH_TOOL)

    page.begin("resumeStream").until("Grey")
    held.resume()
    page.finish()

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey all day.")]
    assert (page.status, len(page.messages), len(provider.requests)) == ("ready", 2, 2)
    assert page.tool_calls == ([] if reloads else ["call_1"])
    assert metadata(page)["usage"]["total"] == 36
    assert page.send("Thanks").status == "ready"  # so the signature was replayed too


def test_a_stream_that_finished_meanwhile_arrives_whole_and_once(open_page, gateway, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    page = open_page(gateway, model="anthropic/m").send_until("One").drop()
    held.resume()
    eventually(lambda: gateway.metric("gateway_streams_total", outcome="stop"))

    whole = page.call("resumeStream").messages
    reloaded = open_page(gateway, messages=whole).call("resumeStream")

    assert shown(page) == [STEP, ("text", "done", "One two")]
    assert reloaded.messages == whole
    assert len(provider.requests) == 1


def test_another_replica_resumes_and_says_so_if_it_must_leave(
    open_page, serve, spawn, provider, redis
):
    config = f'{provider.sections()}[streams]\nstore = "{redis.url}"'
    provider.script(THINKS_AND_CALLS, Held(Answer("Grey all day."), "Grey"))
    first, second = serve(config), spawn(config)
    page = open_page(first, model="anthropic/m", **WITH_TOOL).send_until("Grey").drop()

    page = open_page(second, messages=page.messages[:1]).begin("resumeStream").until("Grey")
    second.process.terminate()
    page.finish()

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey")]
    assert "resume it" in page.error


def test_a_chat_is_resumed_and_stopped_only_by_its_caller(open_page, serve, provider):
    gateway = serve(provider.sections(), **KEYS)
    held = provider.script(Held(Answer("One two"), "One"))

    def token(subject):
        grant = {"models": ["anthropic/m"], "subject": subject, "maxTokens": 50}
        return gateway.post("/v1/tokens", json=grant).json()["token"]

    open_page(gateway, credential=token("ann"), model="anthropic/m").send_until("One").drop()
    as_bob = {"authorization": f"Bearer {token('bob')}"}

    assert gateway.get(RESUME, headers=as_bob).status_code == 204
    assert gateway.delete(RESUME, headers=as_bob).status_code == 204
    assert gateway.get(RESUME, headers={"authorization": ""}).status_code == 401
    held.resume()
    page = open_page(gateway, credential=token("ann")).call("resumeStream")
    assert shown(page) == [STEP, ("text", "done", "One two")]
    assert provider.request().body["max_tokens"] == 50
    assert "forbidden" in open_page(gateway, credential=token("ann"), model="gemini/m").send().error
    assert "unauthorized" in open_page(gateway, model="anthropic/m").send().error


def test_a_failure_closes_the_open_parts_and_the_chat_goes_on(open_page, gateway, provider):
    provider.script(Held(Answer("Look.", calls=[OSLO]), "cit").cut(), Answer("Again."))

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    assert shown(page) == [
        STEP,
        ("text", "done", "Look."),
        ("tool-weather", "output-error", '{"cit', "the stream failed first"),
    ]
    assert (page.status, metadata(page)["error"]["code"]) == ("error", "incomplete")
    assert page.tool_calls == []
    assert shown(page.send()) == [STEP, ("text", "done", "Again.")]


def test_a_blank_message_is_refused_once_and_the_chat_goes_on(open_page, gateway, provider):
    page = open_page(gateway, model="anthropic/m")

    assert "should not be blank" in page.send(" ").error
    assert shown(page.send()) == [STEP, ("text", "done", "Hello there.")]
    assert provider.request().body["messages"] == [{"role": "user", "content": QUESTION["parts"]}]


def test_a_continuation_that_failed_can_be_sent_again(open_page, gateway, provider):
    provider.script(THINKS_AND_CALLS, Raw(b"", 500), Answer("Grey."))
    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()
    assert page.status == "error"

    page.call("sendMessage")

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey.")]
    assert (metadata(page)["finishReason"], metadata(page)["error"]) == ("stop", None)


def test_stop_closes_the_open_parts_and_asks_for_nothing_more(open_page, gateway, provider):
    provider.script(Held(Answer(calls=[OSLO]), "cit"))
    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send_until("tool-weather")

    gateway.delete(RESUME)
    page.finish()

    assert shown(page) == [
        STEP,
        ("tool-weather", "output-error", '{"cit', "the stream was stopped"),
    ]
    assert metadata(page)["finishReason"] == "cancelled"
    assert provider.request().hung_up.wait(10)
    assert len(provider.requests) == 1


def test_an_invalid_call_is_shown_but_neither_run_nor_sent_back(open_page, gateway, provider):
    provider.script(Answer("", "Hm.", [OSLO, Call("call_2", "weather", "[1]")]), Answer("Grey."))

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    reason = "the arguments are not a JSON object"
    assert ("tool-weather", "output-error", "[1]", reason) in shown(page)
    assert (page.status, page.tool_calls) == ("ready", ["call_1"])
    assert "call_2" not in provider.request(1).raw.decode()


def test_an_empty_answer_to_a_tools_output_ends_the_loop(open_page, gateway, provider):
    provider.script(THINKS_AND_CALLS, Answer(""), Answer("Asked twice."))

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    assert (page.status, len(provider.requests)) == ("ready", 2)


def test_a_page_that_stays_away_cancels_the_provider(open_page, serve, provider):
    gateway = serve(provider.sections() + "[streams]\ndisconnect_grace_seconds = 0.05")
    provider.script(Held(Answer("One two"), "One"))
    page = open_page(gateway, model="anthropic/m").send_until("One").call("stop")

    assert provider.request().hung_up.wait(10)
    assert metadata(page.call("resumeStream"))["error"]["code"] == "abandoned"


def test_an_alias_falls_back(open_page, serve, provider):
    gateway = serve(provider.sections() + '[models.smart]\ntargets = ["anthropic/m", "gemini/m"]')
    provider.script(Raw(b"", 500), Answer("Here."))

    page = open_page(gateway, model="smart").send()

    assert shown(page) == [STEP, ("text", "done", "Here.")]
    assert metadata(page)["provider"] == "gemini"


def test_the_body_overrides_the_query(open_page, gateway):
    page = open_page(gateway, query="?agent=helper", model="ollama/m").send()

    assert metadata(page)["provider"] == "ollama"


def test_stop_during_an_agents_trip_keeps_its_finished_steps(open_page, gateway, provider):
    provider.script(Answer("", "Count.", [COUNT]), Held(Answer("It is"), "It"), Answer("Two."))
    page = open_page(gateway, agent="helper").send_until("It")

    gateway.delete(RESUME)

    assert shown(page.finish())[-2:] == [STEP, ("text", "done", "It")]
    assert metadata(page)["finishReason"] == "cancelled"
    assert shown(page.send()) == [STEP, ("text", "done", "Two.")]


def test_an_agent_runs_its_own_tools_and_hands_over_the_pages(open_page, gateway, provider):
    counts = Answer("", "Count first.", [COUNT])
    provider.script(counts, THINKS_AND_CALLS, Answer("Grey."))

    page = open_page(gateway, agent="helper", **WITH_TOOL).send()

    assert shown(page) == [
        STEP,
        ("reasoning", "done", "Count first."),
        ("tool-count", "output-available", {"content": "a b"}, COUNTED),
        *LOOKED_UP,
        STEP,
        ("text", "done", "Grey."),
    ]
    assert (page.tool_calls, metadata(page)["usage"]["total"]) == (["call_1"], 54)
    assert provider.request(2).body["messages"][:3] == provider.request(1).body["messages"]
    assert shown(open_page(gateway).call("resumeStream")) == shown(page)


def test_a_nested_run_is_one_tool_of_the_root_message(open_page, gateway, provider):
    delegates = Answer(calls=[Call("call_2", "helper", '{"prompt":"Count"}')])
    provider.script(delegates, Answer("Inner.", calls=[COUNT]), Answer("Two."), Answer("Done."))

    page = open_page(gateway, agent="boss").send()

    assert shown(page) == [
        STEP,
        ("tool-helper", "output-available", {"prompt": "Count"}, "Two."),
        STEP,
        ("text", "done", "Done."),
    ]


@pytest.mark.parametrize(("text", "signed"), [("", False), ("Try.", False), ("Try.", True)])
def test_an_agents_invalid_calls_keep_their_places_in_the_history(
    open_page, gateway, provider, text, signed
):
    tries = (Answer(text, f"Try {n}." * signed, [Call(f"c{n}", "count", "[1]")]) for n in (1, 2))
    provider.script(*tries, Answer("Oops."))
    page = open_page(gateway, agent="helper").send()
    assert ("tool-count", "output-error", "[1]") in [part[:3] for part in shown(page)]

    page.send()

    in_the_run, afterwards = (provider.request(n).body["messages"] for n in (2, 3))
    assert afterwards[1:5:2] == in_the_run[1::2]  # the two turns
    assert json.dumps(afterwards).count("not a JSON object") == 2


def test_what_the_model_was_told_of_a_lost_turn_stays_before_the_signed_ones(
    open_page, gateway, provider
):
    provider.script(Answer("", "Try.", [Call("c1", "count", "[1]")]), Answer("Oops.", "Hm."))

    open_page(gateway, agent="helper").send().send()

    in_the_run, afterwards = (provider.request(n).body["messages"] for n in (1, 2))
    assert afterwards[:-2] == in_the_run


def test_an_agents_cut_off_turn_goes_back_signed(open_page, gateway, provider):
    cut = Answer("", "Two calls.", [COUNT, Call("call_3", "count", '{"co')], hits_limit=True)
    provider.script(cut, Answer("Again."))

    page = open_page(gateway, agent="helper").send().send()

    assert shown(page) == [STEP, ("text", "done", "Again.")]
    assert cut.signature in provider.request(1).raw.decode()


def test_an_agents_failure_leaves_a_history_that_can_go_on(open_page, gateway, provider):
    provider.script(Answer("", "Count.", [COUNT]), Raw(b"", 500), Answer("Two."))
    page = open_page(gateway, agent="helper").send()
    assert metadata(page)["error"]["code"] == "provider_error"

    assert shown(page.send()) == [STEP, ("text", "done", "Two.")]


def test_parts_of_every_kind_and_state_make_a_history(gateway, provider):
    def call(number, state, **fields):
        return {"type": "tool-f", "toolCallId": f"c{number}", "state": state, "input": {}, **fields}

    picture = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,aGk="}
    parts = [
        {"type": "step-start"},
        {"type": "reasoning", "text": "Unsigned."},
        {"type": "source-url", "sourceId": "s", "url": "https://example.com"},
        {"type": "data-chart", "data": [1]},
        call(0, "input-streaming"),
        call(1, "input-available"),
        call(2, "approval-requested", approval={"id": "a"}),
        call(3, "output-denied", approval={"id": "b", "approved": False, "reason": "Not now."}),
        call(4, "output-error", errorText="Broke."),
        call(5, "output-available", output=None),
        call(6, "output-available", output="Half.", preliminary=True),
        call(7, "output-available", output="Text.", type="dynamic-tool", toolName="g"),
        call(8, "output-error", errorText=""),
        {"type": "steering-message", "id": "l", "parts": [{"type": "data-page", "data": "/"}]},
        {"type": "steering-message", "id": "m", "parts": QUESTION["parts"]},
        {"type": "text", "text": "Steered."},
    ]

    response = post(
        gateway,
        {"role": "system", "parts": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "parts": [picture, {"type": "data-page", "data": "/"}]},
        {"role": "assistant", "parts": parts, "metadata": "the app's own"},
        QUESTION,
        model="openai-chat/m",
    )

    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert response.text.endswith("data: [DONE]\n\n")
    system, user, turn, *rest = provider.request().body["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    assert user["content"] == [{"type": "image_url", "image_url": {"url": picture["url"]}}]
    assert [c["function"]["name"] for c in turn["tool_calls"]] == list("ffffffgf")
    not_run = "Error: the call was not run"
    assert [message["content"] for message in rest] == [
        *(not_run, not_run, "Error: Not now.", "Error: Broke.", "null", not_run, "Text."),
        *("Error: the tool failed", "Hi", "Steered.", "Hi"),
    ]


def test_a_refusal_names_the_field_that_was_posted(gateway, provider):
    steps = [{"type": "step-start"}, {"type": "text", "text": "A step."}] * 3
    answer = {"role": "assistant", "parts": steps}
    blob = {"type": "file", "mediaType": "image/png", "url": "blob:https://example.com/1"}
    cases = {
        "messages[0].parts": [{"role": "user", "content": "The older shape."}],
        "messages[0].parts[0].url": [{"role": "user", "parts": [blob]}],
        "messages[1].parts[0]": [QUESTION, {"role": "assistant", "parts": [blob]}],
        "messages[1].metadata.gatewaySteps": [QUESTION, answer | {"metadata": {"gatewaySteps": 1}}],
        "messages[2].parts": [QUESTION, answer, {"role": "user", "parts": []}],
    }

    for field, messages in cases.items():
        response = post(gateway, *messages)
        assert response.status_code == 400
        assert response.json()["error"]["message"].startswith(f"{field}: ")
    assert provider.requests == []


def test_the_same_stream_can_be_read_as_plain_events(gateway):
    stream_id = post(gateway, QUESTION).headers["location"].rpartition("/")[2]

    events = gateway.replay(stream_id)

    assert [e["type"] for e in events if e["type"] != "usage"] == ["start", *["delta"] * 2, "done"]


def test_a_saved_message_still_opens(gateway, provider):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    blocks = [thinking, {"type": "text", "text": "Yes."}]
    saved = {"version": 1, "origin": "anthropic/anthropic/12ca17b4", "data": json.dumps(blocks)}
    message = {
        "role": "assistant",
        "parts": [{"type": "step-start"}, {"type": "text", "text": "Yes."}],
        "metadata": {"gatewaySteps": {"5f9a2b795615ba6a": [json.dumps({"blocks": saved})]}},
    }

    post(gateway, QUESTION, message, QUESTION)

    assert provider.request().body["messages"][1]["content"] == blocks
