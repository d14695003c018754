"""A client of each format, which says what its user would make of an answer.

A new format joins the contract with a subclass here and a line in `CLIENTS`.
"""

import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import anthropic
import openai

QUESTION = {"role": "user", "content": "Oslo or Rome?"}
SCHEMA = {"type": "object"}


@dataclass
class Seen:
    """What a client has made of a response so far."""

    pieces: list[str] = field(default_factory=list)
    calls: list[dict] = field(default_factory=list)
    """The inputs of the calls that it would run."""
    finish: str | None = None
    """In the gateway's own words."""
    error: str | None = None
    """The code that it raised or showed. Without one, its user takes the answer to have ended."""
    location: str | None = None

    @property
    def text(self):
        return "".join(self.pieces)


class Reading:
    """A streamed response, read as far as a test asks."""

    def __init__(self, seen, steps):
        self.seen, self._steps = seen, steps

    def until(self, text):
        assert any(text in self.seen.text for _ in self._steps), self.seen
        return self.seen

    def finish(self):
        for _ in self._steps:
            pass
        return self.seen

    def close(self):
        self._steps.close()


class FormatClient:
    path: str
    heartbeat: str
    """How a line of the heartbeat begins that this format's clients count."""
    can_resume = False
    has_whole_answers = True
    sdk = None

    def __init__(self, gateway, key="unused"):
        self.gateway = gateway

    def close(self):
        if self.sdk:
            self.sdk.close()

    def stream(self, model, headers=None):
        seen = Seen()
        return Reading(seen, self._guarded(seen, self._stream(seen, model, headers or {})))

    def whole(self, model):
        seen = Seen()
        with self._noting_errors(seen):
            self._whole(seen, model)
        return seen

    def _guarded(self, seen, steps):
        with self._noting_errors(seen):
            yield from steps

    @contextmanager
    def _noting_errors(self, seen):
        try:
            yield
        except openai.APIError as error:
            seen.error = error.code
        except anthropic.APIStatusError as error:
            seen.error = error.body["error"]["code"]

    def _data(self, seen, model, headers):
        options = {"json": self.body(model), "headers": headers}
        with self.gateway.stream("POST", self.path, **options) as response:
            seen.location = response.headers["location"]
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    yield json.loads(line.removeprefix("data: "))


class Native(FormatClient):
    path, heartbeat, can_resume = "/v1/stream?ping=true", "event: ping", True

    def body(self, model):
        return {"model": model, "messages": [QUESTION], "tools": [{"name": "weather"}]}

    def _stream(self, seen, model, headers):
        for event in self._data(seen, model, headers):
            assert seen.finish is seen.error is None, "nothing follows the ending"
            match event:
                case {"type": "delta", "content": text}:
                    seen.pieces.append(text)
                case {"type": "tool-call", "input": arguments}:
                    seen.calls.append(arguments)
                case {"type": "done" | "error"}:
                    seen.finish, seen.error = event.get("finishReason"), event.get("code")
            yield
        if not (seen.finish or seen.error):
            seen.error = "unavailable"  # without an ending, its clients reconnect

    def _whole(self, seen, model):
        ending = self.gateway.post("/v1/complete", json=self.body(model)).json()
        if "error" in ending:
            seen.error = ending["error"]["code"]
            return
        seen.pieces, seen.finish = [ending["message"]["content"]], ending["finishReason"]
        seen.calls = [call["input"] for call in ending["message"].get("toolCalls", ())]


class UseChat(FormatClient):
    """Reads chunks as the AI SDK does. `tests/formats/ai_sdk` runs the SDK itself, under Node."""

    path, heartbeat, can_resume, has_whole_answers = "/v1/ai-sdk/chat", ":", True, False

    def body(self, model):
        message = {"role": "user", "parts": [{"type": "text", "text": QUESTION["content"]}]}
        return {"id": "c", "model": model, "messages": [message], "tools": [{"name": "weather"}]}

    def _stream(self, seen, model, headers):
        open_parts, metadata = set(), {}
        for chunk in self._data(seen, model, headers):
            metadata |= chunk.get("messageMetadata", {})
            match chunk["type"]:
                case "text-start" | "reasoning-start" | "tool-input-start":
                    open_parts.add(chunk.get("id") or chunk["toolCallId"])
                case "text-end" | "reasoning-end":
                    open_parts.remove(chunk["id"])
                case "text-delta":
                    assert chunk["id"] in open_parts
                    seen.pieces.append(chunk["delta"])
                case "tool-input-available" | "tool-input-error":
                    open_parts.discard(chunk["toolCallId"])
                    seen.calls += [] if chunk.get("providerExecuted") else [chunk["input"]]
                case "finish" | "abort":
                    seen.finish = metadata["finishReason"].replace("-", "_")
                case "error":
                    seen.error = metadata["error"]["code"]
            yield
        assert not open_parts, "no spinner runs for ever"


class OpenAIClient(FormatClient):
    def __init__(self, gateway, key="unused"):
        super().__init__(gateway)
        http = openai.DefaultHttpxClient(trust_env=False, verify=False)
        url = f"{gateway.url}/v1"
        self.sdk = openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=http)


class Chat(OpenAIClient):
    path, heartbeat = "/v1/chat/completions", ":"

    def body(self, model):
        tool = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
        return {"model": model, "messages": [QUESTION], "tools": [tool]}

    def _stream(self, seen, model, headers):
        arguments, create = {}, self.sdk.chat.completions.create
        with create(**self.body(model), stream=True, extra_headers=headers) as stream:
            seen.location = stream.response.headers["location"]
            opening = next(stream).choices[0].delta
            assert (opening.role, opening.content) == ("assistant", "")
            for chunk in stream:
                (choice,) = chunk.choices
                seen.pieces += filter(None, [choice.delta.content])
                for call in choice.delta.tool_calls or ():
                    arguments[call.index] = arguments.get(call.index, "") + call.function.arguments
                seen.calls = _those_that_parse(arguments.values())
                seen.finish = choice.finish_reason or seen.finish
                yield

    def _whole(self, seen, model):
        (choice,) = self.sdk.chat.completions.create(**self.body(model)).choices
        seen.pieces, seen.finish = [choice.message.content or ""], choice.finish_reason
        seen.calls = [json.loads(c.function.arguments) for c in choice.message.tool_calls or ()]


class Responses(OpenAIClient):
    path, heartbeat = "/v1/responses", "event: keepalive"

    def body(self, model):
        tool = {"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}
        return {"model": model, "input": [QUESTION], "tools": [tool]}

    def _stream(self, seen, model, headers):
        with self.sdk.responses.stream(**self.body(model), extra_headers=headers) as stream:
            seen.location = stream._response.headers["location"]
            for event in stream:
                if event.type == "response.output_text.delta":
                    seen.pieces.append(event.delta)
                elif event.type == "response.output_item.done":  # on which Codex runs a call
                    seen.calls += self._calls_in([event.item])
                elif event.type in ("response.completed", "response.incomplete"):
                    final = event.response
                    assert (final.output_text, self._calls_in(final.output)) == (
                        seen.text,
                        seen.calls,
                    )
                    seen.finish = self._finish(final)
                yield

    def _whole(self, seen, model):
        response = self.sdk.responses.create(**self.body(model))
        seen.pieces, seen.calls = [response.output_text], self._calls_in(response.output)
        seen.finish = self._finish(response)

    def _calls_in(self, items):
        return [json.loads(item.arguments) for item in items if item.type == "function_call"]

    def _finish(self, response):
        if response.status == "completed":
            return "tool_calls" if self._calls_in(response.output) else "stop"
        return response.incomplete_details.reason.replace("max_output_tokens", "length")


class Messages(FormatClient):
    path, heartbeat = "/v1/messages", "event: ping"
    reasons = {
        "end_turn": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "refusal": "content_filter",
    }

    def __init__(self, gateway, key="unused"):
        super().__init__(gateway)
        http = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
        self.sdk = anthropic.Anthropic(
            base_url=gateway.url, api_key=key, max_retries=0, http_client=http
        )

    def body(self, model):
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        return {"model": model, "max_tokens": 4096, "messages": [QUESTION], "tools": tools}

    def _stream(self, seen, model, headers):
        with self.sdk.messages.stream(**self.body(model), extra_headers=headers) as stream:
            seen.location = stream.response.headers["location"]
            for event in stream:
                if event.type == "text":
                    seen.pieces.append(event.text)
                elif event.type == "content_block_stop" and event.content_block.type == "tool_use":
                    seen.calls.append(event.content_block.input)
                yield
            final = self._read(Seen(), stream.get_final_message())
            assert (final.text, final.calls) == (seen.text, seen.calls)
            seen.finish = final.finish

    def _whole(self, seen, model):
        self._read(seen, self.sdk.messages.create(**self.body(model)))

    def _read(self, seen, message):
        seen.pieces = [block.text for block in message.content if block.type == "text"]
        seen.calls = [block.input for block in message.content if block.type == "tool_use"]
        seen.finish = self.reasons.get(message.stop_reason, message.stop_reason)
        return seen


def _those_that_parse(texts):
    """OpenAI's SDK takes a call to be complete as soon as its arguments parse."""
    inputs = []
    for text in texts:
        with suppress(ValueError):
            inputs.append(json.loads(text))
    return inputs


CLIENTS = [Native, Chat, Responses, Messages, UseChat]
