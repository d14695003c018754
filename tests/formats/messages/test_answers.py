"""Text, thinking, calls and searches from every provider, as the SDK reads them."""

import json

import pytest
from anthropic import beta_tool

from gateway.formats.messages.encoder import MessageEncoder
from gateway.streams import records
from tests.formats.messages.support import (
    OSLO,
    ROME,
    SEARCH,
    USER,
    WEATHER,
    arguments_in,
    content_of,
    events_of,
    going_on,
    is_well_formed,
    post,
)
from tests.support.provider import Held, Raw
from tests.support.wires import WIRES, Answer, Call, aws_frame, chat, sse

NOTHING_KEPT = "[streams]\nturn_retention_seconds = 0\n"
ANSWERS = {
    "text and calls": Answer("Let me see.", "Look it up.", [OSLO, ROME]),
    "calls alone": Answer("", "Look it up.", [OSLO, ROME]),
}


@pytest.mark.parametrize("wire", WIRES)
def test_thinking_text_and_usage(ask, client, provider, wire):
    provider.script(Answer("Hello there, é😀.", "A greeting."))

    message = ask(client, f"{wire}/m")

    thinking, text = message.content
    assert (thinking.thinking, text.text) == ("A greeting.", "Hello there, é😀.")
    assert (message.type, message.role, message.model) == ("message", "assistant", f"{wire}/m")
    assert message.stop_reason == "end_turn"
    assert (message.usage.input_tokens, message.usage.output_tokens) == (11, 7)


@pytest.mark.parametrize("wire", WIRES)
def test_the_history_alone_brings_signed_thinking_back(ask, sdk, serve, provider, wire):
    first, second = (sdk(serve(NOTHING_KEPT + provider.section(wire))) for _ in range(2))
    for name, answer in ANSWERS.items():
        provider.script(answer, Answer("Rain."))

        message = ask(first, f"{wire}/m", tools=[WEATHER])
        reply = ask(second, f"{wire}/m", tools=[WEATHER], messages=going_on(message))

        inputs = [block.input for block in message.content[-2:]]
        assert message.stop_reason == "tool_use", name
        assert inputs == [{"city": "Oslo"}, {"city": "Rome"}], name
        assert reply.content[0].text == "Rain.", name
        assert answer.proof(wire) in json.dumps(provider.requests[-1].body), name
        assert b"gateway:" not in provider.requests[-1].raw, name


@pytest.mark.parametrize("wire", WIRES)
def test_one_block_is_open_at_a_time(gateway, provider, wire):
    for answer in *ANSWERS.values(), Answer(calls=[OSLO, ROME]), Answer():
        provider.script(answer)

        response = post(gateway, f"{wire}/m", stream=True, tools=[WEATHER])

        assert is_well_formed(events_of(response)), answer


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", ["anthropic", "gemini"])
def test_the_tool_runner_falls_back_from_threads(client, provider, wire, stream):
    @beta_tool
    def weather(city: str) -> str:
        """The weather in a city."""
        return f"rain in {city}"

    provider.script(Answer("Let me see.", "Look it up.", [OSLO]), Answer("Rain."))

    runner = client.beta.messages.tool_runner(
        model=f"{wire}/m", max_tokens=4096, tools=[weather], messages=[USER], stream=stream
    )

    assert runner.until_done().content[0].text == "Rain."
    _, second = provider.requests
    assert all(said in second.raw for said in (b'"Hi"', b"Let me", b"rain in Oslo"))


@pytest.mark.parametrize(("wire", "reasoning"), [("anthropic", "Look it up."), ("openai-chat", "")])
def test_arguments_stream_live_but_parse_only_at_the_end(client, provider, wire, reasoning):
    call = Call("call_1", "weather", '{"city": "Oslo", "n": 42}')
    held = provider.script(Held(Answer("", reasoning, [call]), "42}"))
    sent = ""

    with client.messages.stream(model=f"{wire}/m", max_tokens=99, messages=[USER]) as stream:
        for event in stream:
            sent += event.partial_json if event.type == "input_json" else ""
            if "Oslo" in sent:
                break
        assert not sent.endswith("}")
        held.resume()
        message = stream.get_final_message()

    assert message.content[-1].input == {"city": "Oslo", "n": 42}


def test_long_numbers_keep_their_digits(gateway, provider):
    provider.script(Answer(calls=[OSLO, Call("call_2", "pay", '{"id":12345678901234567890123}')]))

    streamed = arguments_in(events_of(post(gateway, "anthropic/m", stream=True)))

    assert streamed[-1] == '{"id":12345678901234567890123}'
    assert streamed[-1] in post(gateway, "anthropic/m").text


def test_cached_input_is_counted_apart(ask, client, provider):
    usage = {"prompt_tokens": 100, "completion_tokens": 3}
    usage["prompt_tokens_details"] = {"cached_tokens": 80}
    provider.script(Raw(sse(chat({"content": "Hi"}, "stop") | {"usage": usage}, "[DONE]")))

    counts = ask(client, "openai-chat/m").usage

    assert (counts.input_tokens, counts.cache_read_input_tokens) == (20, 80)


def test_another_providers_search_takes_claudes_form_and_never_goes_to_it(ask, client, provider):
    page = {"url": "https://example.com/oslo", "title": "Oslo"}
    cited = {"type": "url_citation", "url_citation": page | {"start_index": 0, "end_index": 5}}
    frames = chat({"content": "Rain."}), chat({"annotations": [cited]}, "stop"), "[DONE]"
    provider.script(Raw(sse(*frames)), Answer("Yes."))

    message = ask(client, "openai-chat/m")
    ask(client, "anthropic/m", messages=going_on(message))

    text, use, result = content_of(message)
    assert [citation["url"] for citation in text["citations"]] == [page["url"]]
    assert (use["name"], result["tool_use_id"]) == ("web_search", use["id"])
    assert [found["title"] for found in result["content"]] == ["Oslo"]
    assert provider.requests[1].body["messages"][1]["content"] == [
        {"type": "text", "text": "Rain."}
    ]


@pytest.mark.parametrize("wire", ["anthropic", "gemini"])
def test_thinking_that_the_client_drops_is_restored(ask, client, provider, wire):
    answer = provider.script(ANSWERS["text and calls"], Answer("Rain."))
    history = going_on(ask(client, f"{wire}/m", tools=[WEATHER]))
    history[1]["content"] = history[1]["content"][-2:]

    ask(client, f"{wire}/m", tools=[WEATHER], messages=history)

    assert answer.signature in json.dumps(provider.requests[1].body)


def test_the_sandboxs_search(ask, sdk, serve):
    client = sdk(serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="100000"))

    use, result, text = ask(client, "sandbox/search", tools=[SEARCH]).content[-3:]

    assert (use.name, result.tool_use_id) == ("web_search", use.id)
    assert {cited.url for cited in text.citations} == {page.url for page in result.content}


def test_an_agent_answers_by_name(ask, sdk, serve):
    client = sdk(serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="100000"))

    message = ask(
        client, "sandbox", system="Be brief.", tools=[SEARCH], metadata={"user_id": "ada"}
    )

    assert message.stop_reason == "end_turn"
    assert "The tool returned" in message.content[-1].text


def test_a_quiet_stream_is_sent_pings(serve, provider):
    gateway = serve("[streams]\nheartbeat_seconds = 0.05\n" + provider.section("anthropic"))
    provider.script(Held(Answer("Hello there."), "Hello"))
    body = {"model": "anthropic/m", "stream": True, "messages": [USER]}

    with gateway.stream("POST", "/v1/messages", json=body) as response:
        assert "event: ping" in response.iter_lines()

    assert provider.requests[0].hung_up.wait(10)


def test_message_start_has_the_providers_count_of_the_input_or_else_an_estimate(gateway):
    question = [{"role": "user", "content": "When does the ferry leave? " * 100}]

    counted, estimated = (
        events_of(post(gateway, f"{wire}/m", messages=question, stream=True))
        for wire in ("anthropic", "openai-chat")
    )

    assert counted[0]["message"]["usage"]["input_tokens"] == 11
    assert 400 < estimated[0]["message"]["usage"]["input_tokens"] < 800
    assert estimated[-2]["usage"]["input_tokens"] == 11


def test_the_stop_sequence_that_vllm_matched(ask, client, provider):
    last = {"choices": [{"delta": {}, "finish_reason": "stop", "stop_reason": "END"}]}
    provider.script(Raw(sse(chat({"content": "Nine."}), last)))

    message = ask(client, "openai-chat/m", stop_sequences=["END"])

    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "END")


def test_a_documents_citation_from_bedrock_has_claudes_form(ask, client, provider):
    citation = {
        "title": "Timetable",
        "sourceContent": [{"text": "Sailings start at nine."}],
        "location": {"documentPage": {"documentIndex": 0, "start": 1, "end": 2}},
    }
    deltas = [{"delta": {"text": "At nine."}}, {"delta": {"citation": citation}}]
    frames = [aws_frame("contentBlockDelta", delta) for delta in deltas]
    frames += [
        aws_frame("contentBlockStop", {}),
        aws_frame("messageStop", {"stopReason": "end_turn"}),
    ]
    provider.script(Raw(b"".join(frames)))

    (block,) = content_of(ask(client, "bedrock/m"))

    assert block["citations"] == [
        {
            "type": "page_location",
            "cited_text": "Sailings start at nine.",
            "document_index": 0,
            "document_title": "Timetable",
            "start_page_number": 1,
            "end_page_number": 2,
        }
    ]


def test_a_stored_stream_that_holds_claudes_blocks_in_reasoning_events_still_reads():
    stored = [
        {"type": "reasoning", "delta": "Hm."},
        {"type": "reasoning", "delta": "", "native": {"type": "thinking", "signature": "c2ln"}},
    ]
    encoder = MessageEncoder("s_1", "m", lambda field: field)

    sent = encoder.encode(records.encode(b"s_1", 1, stored))

    assert b'{"type":"signature_delta","signature":"c2ln"}' in sent
