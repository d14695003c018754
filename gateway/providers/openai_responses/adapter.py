"""Requests to OpenAI's Responses API."""

from collections.abc import Iterator

from gateway.core import jsonio
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart
from gateway.core.request import NamedTool, Tool
from gateway.providers.adapter import given
from gateway.providers.draft import Draft
from gateway.providers.history import Conversation, PastTurn, UserTurn
from gateway.providers.openai import OpenAIAdapter, inline_file, schema_format
from gateway.providers.openai_responses.items import carries_its_reasoning
from gateway.providers.openai_responses.parser import ResponsesParser
from gateway.providers.openai_responses.settings import ResponsesSettings
from gateway.providers.schemas import is_any_object


class ResponsesAdapter(OpenAIAdapter[ResponsesSettings]):
    settings_type = ResponsesSettings
    parser = ResponsesParser

    def url(self, model: str) -> str:
        return f"{self.base_url}/responses"

    def body(self, draft: Draft) -> JsonObject:
        request = draft.request
        body = given(
            model=draft.model,
            stream=True,
            store=False,  # or OpenAI keeps every answer for a month
            input=list(_items(self.conversation(draft))),
            tools=[_tool(tool) for tool in request.tools],
            max_output_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
            parallel_tool_calls=request.parallel_tool_calls,
        )
        if request.tools and (choice := request.tool_choice):
            named = isinstance(choice, NamedTool) and {"type": "function", "name": choice.name}
            body["tool_choice"] = named or choice
        if request.reasoning and request.reasoning.effort == "none":
            body["reasoning"] = {"effort": "none"}
        elif request.reasoning:
            body["reasoning"] = given(effort=request.reasoning.effort, summary="auto")
            if "summary" in draft.profile.unknown_fields:
                del body["reasoning"]["summary"]
                draft.warn("reasoning", "not shown, since the provider refused to summarise it")
            # OpenAI sends this unasked, and refuses the asking for a model that cannot reason.
            body["include"] = ["reasoning.encrypted_content"]
        text = given(format=_format(request.response_schema), verbosity=request.verbosity)
        return body | given(text=text)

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


def _format(schema: JsonObject | None) -> JsonObject | None:
    if schema is None:
        return None
    if is_any_object(schema):
        return {"type": "json_object"}
    return {"type": "json_schema"} | schema_format(schema)


def _tool(tool: Tool) -> JsonObject:
    function = given(type="function", name=tool.name, description=tool.description)
    return function | {"parameters": tool.parameters, "strict": tool.strict}


def _items(conversation: Conversation) -> Iterator[JsonObject]:
    if conversation.system:  # a leading message is cached better than `instructions`
        yield {"role": "system", "content": conversation.system}
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            yield {"role": "user", "content": turn.plain_text or list(map(_part, turn.parts))}
            continue
        yield from turn.blocks or _rebuilt(turn)
        for e in turn.exchanges:
            output = list(map(_part, e.result_parts)) if e.images else e.result_text
            yield {"type": "function_call_output", "call_id": e.id, "output": output}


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
