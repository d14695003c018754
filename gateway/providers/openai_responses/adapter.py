"""Requests to OpenAI's Responses API."""

from collections.abc import Iterator

from gateway.core import jsonio
from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart, UserMessage
from gateway.core.request import NamedTool, Request, Tool
from gateway.providers.adapter import given, refuse_budget
from gateway.providers.history import Conversation, PastTurn
from gateway.providers.openai import OpenAIAdapter, inline_file, schema_format
from gateway.providers.openai_responses.items import carries_its_reasoning
from gateway.providers.openai_responses.parser import ResponsesParser
from gateway.providers.openai_responses.settings import ResponsesSettings


class ResponsesAdapter(OpenAIAdapter[ResponsesSettings]):
    settings_type = ResponsesSettings
    parser = ResponsesParser

    def url(self, model: str) -> str:
        return f"{self.base_url}/responses"

    def body(self, request: Request, model: str) -> JsonObject:
        if request.stop:
            raise unsupported("stop", "the Responses API has no stop sequences; leave it out")
        body = given(
            model=model,
            stream=True,
            store=False,  # or OpenAI keeps every answer for a month
            input=list(_items(self.conversation(request, model))),
            tools=[_tool(tool) for tool in request.tools],
            max_output_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
        )
        if request.tools and (choice := request.tool_choice):
            named = isinstance(choice, NamedTool) and {"type": "function", "name": choice.name}
            body["tool_choice"] = named or choice
        if request.reasoning:
            refuse_budget(request.reasoning)
            # Several models do not reason at all unless they are given an effort.
            body["reasoning"] = {"effort": request.reasoning.effort or "medium", "summary": "auto"}
            # OpenAI sends this unasked, and refuses the asking for a model that cannot reason.
            body["include"] = ["reasoning.encrypted_content"]
        if request.response_schema is not None:
            output_format = {"type": "json_schema"} | schema_format(request.response_schema)
            body["text"] = {"format": output_format}
        return body

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        match block:
            case {"type": "function_call", "arguments": str()}:
                return True
            case {"type": "reasoning"}:
                return carries_its_reasoning(block) and _only(block, "reasoning_text")
            case {"type": "message", "role": "assistant", "content": [_, *_]}:
                return _only(block, "output_text", "refusal")
        return False


def _only(item: JsonObject, *kinds: str) -> bool:
    parts = item.get("content") or []
    return isinstance(parts, list) and all(
        isinstance(part, dict) and part.get("type") in kinds for part in parts
    )


def _tool(tool: Tool) -> JsonObject:
    function = given(type="function", name=tool.name, description=tool.description)
    return function | {"parameters": tool.parameters, "strict": False}


def _items(conversation: Conversation) -> Iterator[JsonObject]:
    if conversation.system:  # a leading message is cached better than `instructions`
        yield {"role": "system", "content": conversation.system}
    for turn in conversation.turns:
        if isinstance(turn, UserMessage):
            yield {"role": "user", "content": turn.plain_text or list(map(_part, turn.parts))}
            continue
        yield from turn.blocks or _rebuilt(turn)
        for e in turn.exchanges:
            yield {"type": "function_call_output", "call_id": e.id, "output": e.result_text}


def _rebuilt(turn: PastTurn) -> Iterator[JsonObject]:
    if turn.text:
        yield {"role": "assistant", "content": turn.text}
    for e in turn.exchanges:
        arguments = jsonio.dumps(e.input).decode()
        yield {"type": "function_call", "call_id": e.id, "name": e.name, "arguments": arguments}


def _part(part: str | MediaPart) -> JsonObject:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_image:
        return {"type": "input_image", "image_url": part.as_url, "detail": "auto"}
    return {"type": "input_file"} | ({"file_url": part.url} if part.url else inline_file(part))
