"""Each wire's oddities, one test each. The fixtures are written, not recorded."""

import json

import pytest

from tests.providers.replay import replay
from tests.support.wires import Answer, Call, aws_frame, chat, render, sse

DONE = "[DONE]"


def anthropic(*blocks, stop="end_turn", usage=None):
    events = [{"type": "message_start", "message": {"usage": usage}}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": 9},
    }
    return replay(
        "anthropic", sse(*events, {"type": "brand_new"}, ending, {"type": "message_stop"})
    )


def gemini(*parts, finish="STOP", **more):
    chunks = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    return replay("gemini", sse(*chunks, {"candidates": [{"finishReason": finish}], **more}))


def responses(*events, **response):
    named = (event | {"type": f"response.{event['type']}"} for event in events)
    return replay(
        "openai-responses", sse(*named, {"type": "response.completed", "response": response})
    )


def chat_deltas(*deltas, finish="stop", **last):
    return replay("openai-chat", sse(*map(chat, deltas), chat(finish=finish) | last, DONE))


def inputs(outcome):
    return [(call["name"], call["input"]) for call in outcome.calls]


class TestAnthropic:
    SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "search", "input": {}}
    QUERY = {"type": "input_json_delta", "partial_json": '{"q":"owls"}'}
    CALL = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}}

    def test_a_server_tool_is_replayed_but_never_shown_as_a_call(self):
        outcome = anthropic([self.SEARCH, self.QUERY], stop="pause_turn")

        assert (outcome.finish, outcome.calls, outcome.joined("tool-args")) == ("pause", [], "")
        assert outcome.blocks == [self.SEARCH | {"input": {"q": "owls"}}]

    def test_a_server_tool_that_the_limit_left_without_a_result_is_dropped(self):
        assert anthropic([self.SEARCH, self.QUERY], stop="max_tokens").blocks is None

    def test_redacted_thinking_and_citations_go_back_in_place(self):
        redacted, citation = {"type": "redacted_thinking", "data": "b3BhcXVl"}, {"url": "u"}
        text = [
            {"type": "text", "text": ""},
            {"type": "citations_delta", "citation": citation},
            {"type": "text_delta", "text": "Yes."},
        ]

        blocks = anthropic([redacted], text).blocks

        assert blocks == [redacted, {"type": "text", "text": "Yes.", "citations": [citation]}]

    def test_input_may_come_whole_in_the_start(self):
        assert inputs(anthropic([self.CALL | {"input": {"a": 1}}], stop="tool_use")) == [
            ("f", {"a": 1})
        ]

    @pytest.mark.parametrize(
        ("stop", "finish"), [("schema_enforcement_failed", "other"), ("refusal", "content_filter")]
    )
    def test_a_voided_turn_delivers_no_call(self, stop, finish):
        outcome = anthropic([self.CALL, self.QUERY], stop=stop)

        assert (outcome.finish, outcome.calls, len(outcome.invalid)) == (finish, [], 1)

    def test_a_call_cut_before_its_first_argument_is_not_an_empty_call(self):
        assert anthropic([self.CALL], stop="max_tokens").calls == []
        assert inputs(anthropic([self.CALL], stop="tool_use")) == [("f", {})]

    def test_a_second_message_inside_the_first_is_a_cut(self):
        first, second = (render("anthropic", Answer(text)) for text in ("It is 4", "It is 5."))
        restart = sse({"type": "message_start", "message": {"id": "another"}})

        assert replay("anthropic", *first[:3], restart, *second[1:]).finish == "error: incomplete"

    def test_a_call_without_arguments_is_whole_once_another_block_follows(self):
        outcome = anthropic([self.CALL], [{"type": "text", "text": "And"}], stop="max_tokens")

        assert inputs(outcome) == [("f", {})]

    def test_cache_counts_are_part_of_the_input(self):
        counts = {
            "input_tokens": 1,
            "cache_read_input_tokens": 20,
            "cache_creation_input_tokens": 300,
        }

        usage = anthropic(usage=counts).usage

        assert usage == {
            "input": 321,
            "output": 9,
            "total": 330,
            "cachedTokens": 20,
            "cacheWriteTokens": 300,
        }


class TestChat:
    def test_reasoning_in_two_fields_counts_once_and_goes_back_in_one(self):
        outcome = chat_deltas({"reasoning": "Hm.", "reasoning_content": "Hm."}, {"content": "Yes."})

        assert outcome.joined("reasoning") == "Hm."
        assert outcome.blocks == [{"type": "reasoning_content", "text": "Hm."}]

    def test_thinking_parts_in_a_content_list(self):
        thought = {
            "type": "thinking",
            "thinking": [{"type": "text", "text": "Hm."}],
            "signature": "s",
        }

        outcome = chat_deltas(
            {"content": [thought, {"type": "text", "text": "Yes"}]}, {"content": "."}
        )

        assert (outcome.joined("reasoning"), outcome.joined("delta")) == ("Hm.", "Yes.")
        assert outcome.blocks == [{"type": "thinking", "text": "Hm.", "signature": "s"}]

    def test_reasoning_details_are_joined_up_to_their_signature(self):
        pieces = [
            {"text": "H"},
            {"text": "m."},
            {"signature": "one"},
            {"text": "So.", "signature": "two"},
        ]
        deltas = [
            {"reasoning_details": [{"type": "reasoning.text", "index": 0} | p]} for p in pieces
        ]

        outcome = chat_deltas(*deltas, {"content": "Yes."})

        details = [(b["detail"]["text"], b["detail"]["signature"]) for b in outcome.blocks]
        assert (details, outcome.joined("reasoning")) == (
            [("Hm.", "one"), ("So.", "two")],
            "Hm.So.",
        )

    def test_a_server_that_ignores_stream_still_gives_its_answer(self):
        whole = {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}

        assert replay("openai-chat", json.dumps(whole).encode()).joined("delta") == "Hello"

    def test_parallel_calls_told_apart_only_by_position(self):
        starts = [{"id": name, "function": {"name": name}} for name in "fg"]
        rests = [{"function": {"arguments": text}} for text in ('{"a":1}', '{"b":2}')]

        outcome = chat_deltas({"tool_calls": starts}, {"tool_calls": rests})

        assert inputs(outcome) == [("f", {"a": 1}), ("g", {"b": 2})]

    def test_empty_arguments_are_streamed_once_nothing_replaces_them(self):
        call = {"id": "x", "function": {"name": "f", "arguments": "{}"}}

        assert chat_deltas({"tool_calls": [call]}).joined("tool-args") == "{}"

    @pytest.mark.parametrize(
        "endings", [[DONE], [chat(finish="length"), chat(finish="tool_calls")]]
    )
    def test_a_call_cut_before_its_arguments_is_not_an_empty_call(self, endings):
        start = chat({"tool_calls": [{"id": "x", "function": {"name": "delete_all"}}]})

        outcome = replay("openai-chat", sse(start, *endings))

        assert (outcome.calls, len(outcome.invalid)) == ([], 1)

    def test_a_refusal_is_answer_text(self):
        assert chat_deltas({"content": None, "refusal": "No."}).joined("delta") == "No."

    def test_arguments_as_an_object_keep_their_digits(self):
        function = {"name": "f", "arguments": {"n": 10**30}}

        assert inputs(chat_deltas({"tool_calls": [{"function": function}]})) == [
            ("f", {"n": 10**30})
        ]

    def test_the_legacy_function_call_is_a_call(self):
        deltas = [{"function_call": {"name": "f"}}, {"function_call": {"arguments": '{"a":1}'}}]

        assert inputs(chat_deltas(*deltas, finish="function_call")) == [("f", {"a": 1})]

    def test_a_tool_calls_finish_over_broken_json_is_not_one(self):
        body = render("openai-chat", Answer(calls=[Call("call_1", "f", '{"a":')]))

        assert replay("openai-chat", *body).finish == "other"

    @pytest.mark.parametrize("ending", [chat(finish="stop"), DONE])
    def test_either_marker_is_enough_even_without_its_blank_line(self, ending):
        assert replay("openai-chat", sse(chat({"content": "Hi"}), ending).rstrip()).finish == "stop"

    def test_a_later_stop_does_not_hide_a_length_finish(self):
        assert (
            replay("openai-chat", sse(chat(finish="length"), chat(finish="stop"))).finish
            == "length"
        )

    @pytest.mark.parametrize(
        ("failure", "code"),
        [
            (sse(chat(finish="stop"), {"error": {"code": 429, "message": "m"}}), "rate_limited"),
            (b'error: {"code": 500, "message": "m"}\n\n', "provider_error"),
            (sse(chat(finish="error")), "provider_error"),
            (sse(chat(finish="length"), chat(finish="error")), "provider_error"),
            (b'event: error\ndata: {"code": 503}\n\n', "overloaded"),
            (b'data: {"type": "error", "message": "m"}\n\n', "provider_error"),
            (sse(chat(finish="insufficient_system_resource")), "overloaded"),
            (sse({"x_groq": {"error": "over capacity"}}), "provider_error"),
            (sse({"object": "error", "code": 400, "message": "m"}), "invalid_request"),
        ],
    )
    def test_a_failure_is_not_undone_by_done(self, failure, code):
        outcome = replay("openai-chat", sse(chat({"content": "Hi"})) + failure + sse(DONE))

        assert (outcome.joined("delta"), outcome.finish) == ("Hi", f"error: {code}")

    def test_reasoning_tokens_outside_the_completion_count_are_added(self):
        details = {"completion_tokens_details": {"reasoning_tokens": 50}}
        counts = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 57} | details

        assert chat_deltas(usage=counts).usage == {
            "input": 5,
            "output": 52,
            "total": 57,
            "reasoningTokens": 50,
        }

    def test_running_counts_are_usage_events(self):
        chunks = [chat({"content": "a"}) | {"usage": {"completion_tokens": n}} for n in (1, 2, 3)]

        events = replay("openai-chat", sse(*chunks, DONE)).events

        assert [event["usage"]["output"] for event in events if "usage" in event] == [1, 2, 3]


class TestResponses:
    CALL = {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "call_1",
        "name": "f",
        "arguments": '{"a":1}',
    }
    MESSAGE = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Hi."}],
    }

    def test_items_that_were_never_streamed_come_from_their_whole_form(self):
        outcome = responses(
            {"type": "output_item.done", "output_index": 1, "item": self.CALL},
            output=[self.MESSAGE, self.CALL],
        )

        assert (outcome.joined("delta"), outcome.joined("tool-args")) == ("Hi.", '{"a":1}')
        assert inputs(outcome) == [("f", {"a": 1})]

    def test_the_final_output_completes_calls_and_adds_those_that_were_missed(self):
        added = {
            "type": "output_item.added",
            "output_index": 1,
            "item": self.CALL | {"arguments": ""},
        }
        reasoning = {"type": "reasoning", "summary": [], "encrypted_content": "blob"}

        outcome = responses(added, output=[reasoning, self.CALL, self.CALL | {"call_id": "call_2"}])

        assert inputs(outcome) == [("f", {"a": 1})] * 2
        assert outcome.blocks[0] == reasoning

    def test_arguments_that_differ_from_those_streamed_are_invalid(self):
        outcome = responses(
            {"type": "function_call_arguments.delta", "output_index": 0, "delta": "{}"},
            {"type": "output_item.done", "output_index": 0, "item": self.CALL},
        )

        assert (outcome.calls, len(outcome.invalid)) == ([], 1)

    def test_a_custom_call_is_reported_unless_the_server_ran_it(self):
        custom = {"type": "custom_tool_call", "call_id": "c", "name": "f", "input": "text"}
        call, answer = (
            {"type": "output_item.done", "output_index": index, "item": item}
            for index, item in enumerate([custom, self.MESSAGE])
        )

        assert (responses(call).finish, len(responses(call).invalid)) == ("other", 1)
        assert responses(call, answer).finish == "stop"

    @pytest.mark.parametrize(
        "waiting",
        [
            {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
            {"type": "tool_search_call", "call_id": "c", "execution": "client"},
            {"type": "mcp_approval_request", "id": "mcpr_1", "name": "f", "arguments": "{}"},
        ],
    )
    def test_an_item_that_waits_for_the_client_is_not_a_finished_answer(self, waiting):
        outcome = responses({"type": "output_item.done", "output_index": 0, "item": waiting})

        assert (outcome.finish, outcome.blocks) == ("other", None)
        assert [waiting["type"] in call["reason"] for call in outcome.invalid] == [True]

    def test_a_shell_call_that_has_its_output_was_run_by_the_server(self):
        items = [{"type": kind, "call_id": "c"} for kind in ("shell_call", "shell_call_output")]
        items.append(self.CALL)

        outcome = responses(
            *(
                {"type": "output_item.done", "output_index": n, "item": i}
                for n, i in enumerate(items)
            )
        )

        assert (outcome.finish, outcome.invalid, outcome.blocks) == ("tool_calls", [], items)

    def test_summary_parts_are_set_apart(self):
        delta = {"type": "reasoning_summary_text.delta", "output_index": 0, "delta": "Hm."}

        outcome = responses(delta | {"summary_index": 0}, delta | {"summary_index": 1})

        assert outcome.joined("reasoning") == "Hm.\n\nHm."

    def test_reasoning_without_its_blob_is_dropped_with_the_ids_that_need_it(self):
        items = [{"type": "reasoning", "id": "rs_1", "summary": []}, self.CALL]

        outcome = responses(
            *(
                {"type": "output_item.done", "output_index": n, "item": i}
                for n, i in enumerate(items)
            )
        )

        assert outcome.blocks == [{key: v for key, v in self.CALL.items() if key != "id"}]

    def test_the_phase_of_a_message_goes_back(self):
        message = self.MESSAGE | {"phase": "commentary"}

        assert responses(
            {"type": "output_item.done", "output_index": 0, "item": message}
        ).blocks == [message]

    @pytest.mark.parametrize(
        "failure",
        [
            {"type": "error", "code": "insufficient_quota", "message": "m"},
            {"type": "error", "error": {"code": "insufficient_quota"}},
            {"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}},
        ],
    )
    def test_each_shape_of_error(self, failure):
        assert replay("openai-responses", sse(failure)).finish == "error: provider_quota"


class TestGemini:
    def test_calls_without_ids_get_their_own_and_none_goes_back(self):
        call = {"functionCall": {"name": "f", "args": {}}}

        outcome = gemini(call | {"thoughtSignature": "s"}, call)

        assert (outcome.finish, len({call["id"] for call in outcome.calls})) == ("tool_calls", 2)
        assert outcome.blocks == [call | {"thoughtSignature": "s"}, call]

    def test_signed_parts_are_not_merged(self):
        signed = {"text": "", "thoughtSignature": "s"}

        assert gemini({"text": "a"}, {"text": "b"}, signed).blocks == [{"text": "ab"}, signed]

    def test_content_after_a_first_stop_counts(self):
        body = b"".join(render("gemini", Answer("One")) + render("gemini", Answer(" two")))

        assert replay("gemini", body).joined("delta") == "One two"

    def test_arguments_streamed_by_path(self):
        partials = [
            {"jsonPath": "$.stops[0].name", "stringValue": "Os", "willContinue": True},
            {"jsonPath": "$.stops[0].name", "stringValue": "lo"},
            {"jsonPath": "$.stops[1]['a b']", "numberValue": 2},
            {"jsonPath": "$.fast", "boolValue": False},
        ]
        parts = [{"functionCall": {"name": "f", "willContinue": True}}]
        parts += [{"functionCall": {"partialArgs": [p], "willContinue": True}} for p in partials]

        whole, cut = gemini(*parts, {"functionCall": {}}), gemini(*parts, finish="MAX_TOKENS")

        assert inputs(whole) == [("f", {"stops": [{"name": "Oslo"}, {"a b": 2}], "fast": False})]
        assert (cut.calls, len(cut.invalid)) == ([], 1)

    def test_a_blocked_prompt_is_a_filtered_answer(self):
        assert (
            replay("gemini", sse({"promptFeedback": {"blockReason": "OTHER"}})).finish
            == "content_filter"
        )

    def test_a_call_that_gemini_could_not_read_is_reported(self):
        ending = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "f(x="}

        outcome = replay("gemini", sse({"candidates": [ending]}))

        assert (outcome.finish, outcome.calls, outcome.blocks) == ("other", [], None)
        assert [(call["arguments"], call["reason"]) for call in outcome.invalid] == [
            ("f(x=", "the turn ended with MALFORMED_FUNCTION_CALL")
        ]

    def test_an_error_outside_the_framing(self):
        bare = json.dumps({"error": {"code": 503, "status": "UNAVAILABLE"}}, indent=2).encode()

        assert replay("gemini", *render("gemini", Answer("Hi")), bare).finish == "error: overloaded"

    def test_thoughts_are_output_and_tool_prompts_are_input(self):
        counts = {"promptTokenCount": 1, "toolUsePromptTokenCount": 20, "thoughtsTokenCount": 300}

        usage = gemini(usageMetadata=counts).usage

        assert usage == {"input": 21, "output": 300, "total": 321, "reasoningTokens": 300}


class TestBedrock:
    def test_an_exception_frame(self):
        frame = aws_frame("throttlingException", {"message": "Slow down."}, "exception")

        assert replay("bedrock", frame).finish == "error: rate_limited"

    @pytest.mark.parametrize("at", [2, 9, 30, -1])
    def test_a_flipped_bit_is_noticed(self, at):
        first, *rest = render("bedrock", Answer("Hi"))
        damaged = bytearray(first)
        damaged[at] ^= 1

        assert replay("bedrock", bytes(damaged), *rest).finish == "error: provider_error"

    def test_a_guardrail_stop_and_cache_counts(self):
        stop = aws_frame("messageStop", {"stopReason": "guardrail_intervened"})
        counts = {"inputTokens": 1, "cacheReadInputTokens": 20, "outputTokens": 3}

        outcome = replay("bedrock", stop, aws_frame("metadata", {"usage": counts}))

        assert outcome.finish == "content_filter"
        assert outcome.usage == {"input": 21, "output": 3, "total": 24, "cachedTokens": 20}

    def test_a_server_tool_and_redacted_reasoning_are_replayed(self):
        use = {"toolUseId": "t1", "name": "code", "type": "server_tool_use"}
        steps = [
            (None, {"reasoningContent": {"redactedContent": "b3BhcXVl"}}),
            ({"toolUse": use}, {"toolUse": {"input": '{"a":1}'}}),
            ({"toolResult": {"toolUseId": "t1"}}, {"toolResult": [{"text": "2"}]}),
        ]
        frames = []
        for index, (start, delta) in enumerate(steps):
            at = {"contentBlockIndex": index}
            frames += [aws_frame("contentBlockStart", at | {"start": start})] if start else []
            frames += (
                aws_frame("contentBlockDelta", at | {"delta": delta}),
                aws_frame("contentBlockStop", at),
            )

        outcome = replay("bedrock", *frames, aws_frame("messageStop", {"stopReason": "end_turn"}))

        assert outcome.calls == []
        assert outcome.blocks == [
            steps[0][1],
            {"toolUse": use | {"input": {"a": 1}}},
            {"toolResult": {"toolUseId": "t1", "content": [{"text": "2"}]}},
        ]


class TestOllama:
    def test_an_error_line(self):
        assert replay("ollama", b'{"error":"out of memory"}\n').finish == "error: provider_error"

    def test_the_last_line_may_carry_content_and_no_counts(self):
        outcome = replay("ollama", b'{"message":{"content":"Hi"},"done":true}')

        assert (outcome.joined("delta"), outcome.finish, outcome.usage) == ("Hi", "stop", None)
