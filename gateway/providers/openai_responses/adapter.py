"""The adapter for OpenAI's Responses API."""

from collections.abc import Iterator

from gateway.model.messages import MediaPart
from gateway.model.request import NamedTool, Tool
from gateway.providers.adapt.caching import SYSTEM, with_markers
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import Conversation, PastTurn, UserTurn
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.adapt.schemas import is_any_object
from gateway.providers.base import drop_empty
from gateway.providers.openai_common import (
    OpenAIAdapter,
    inline_file,
    schema_format,
    shared_options,
)
from gateway.providers.openai_responses import provider_tools
from gateway.providers.openai_responses.parser import ResponsesParser
from gateway.providers.openai_responses.replayable_items import (
    carries_its_reasoning,
    without_images,
)
from gateway.providers.openai_responses.settings import ResponsesSettings
from gateway.providers.parsing.artifacts import objects
from gateway.util import jsonio
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject


class ResponsesAdapter(OpenAIAdapter[ResponsesSettings]):
    """Writes requests for OpenAI, and for the hosts that speak its Responses format."""

    settings_type = ResponsesSettings
    parser = ResponsesParser
    block_fields = shape(
        "type id role status phase call_id name namespace arguments encrypted_content",
        caller=shape("type caller_id"),
        summary=shape("type text"),
        content=shape(
            "type text refusal",
            annotations=shape("type url title start_index end_index"),
            logprobs=shape("token logprob bytes", top_logprobs=shape("token logprob bytes")),
        ),
    )

    def url(self, model: str) -> str:
        return f"{self.base_url}/responses"

    def offers(self, draft: Draft) -> Offers:
        return provider_tools.offers(self._vendor(draft), draft.request)

    def body(self, draft: Draft) -> JsonObject:
        request, vendor = draft.request, self._vendor(draft)
        include = provider_tools.details(vendor, request)
        body = drop_empty(
            model=draft.model,
            stream=True,
            store=False,  # or OpenAI keeps every answer for a month
            input=list(_items(self.conversation(draft))),
            tools=[*map(_tool, request.tools), *provider_tools.declarations(vendor, request)],
            max_tool_calls=provider_tools.max_calls(request),
            max_output_tokens=draft.output_limit,
            **shared_options(request),
        )
        if "tools" in body and (choice := request.tool_choice):
            named = isinstance(choice, NamedTool) and {"type": "function", "name": choice.name}
            body["tool_choice"] = named or choice
        if request.reasoning and request.reasoning.effort == "none":
            body["reasoning"] = {"effort": "none"}
        elif request.reasoning:
            body["reasoning"] = drop_empty(effort=request.reasoning.effort, summary="auto")
            if "summary" in draft.profile.unknown_fields:
                del body["reasoning"]["summary"]
                draft.warn("reasoning", "not shown, since the provider refused to summarise it")
            # OpenAI sends this unasked, and refuses the asking for a model that cannot reason.
            include.append("reasoning.encrypted_content")
        if modes := drop_empty(mode=request.reasoning_mode, context=request.reasoning_context):
            body["reasoning"] = body.get("reasoning", {}) | modes
        text = drop_empty(format=_format(request.response_schema), verbosity=request.verbosity)
        return body | drop_empty(text=text, include=include)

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

    def _vendor(self, draft: Draft) -> provider_tools.Vendor:
        return provider_tools.vendor_of(self.host, self.known_as(draft.model))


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
    function = drop_empty(type="function", name=tool.name, description=tool.description)
    return function | {"parameters": tool.parameters, "strict": tool.strict}


def _items(conversation: Conversation) -> Iterator[JsonObject]:
    # A leading message is cached better than `instructions`.
    if markers := conversation.markers.get(SYSTEM):
        parts = list(map(_part, conversation.system_parts))
        yield {"role": "system", "content": with_markers(parts, markers)}
    elif conversation.system:
        yield {"role": "system", "content": conversation.system}
    for position, turn in enumerate(conversation.turns):
        markers = conversation.markers.get(position, {})
        if isinstance(turn, UserTurn):
            text = None if markers else turn.plain_text
            content = text or with_markers(list(map(_part, turn.parts)), markers)
            yield {"role": turn.role, "content": content}
            continue
        yield from _sendable(turn.blocks) or _rebuilt(turn)
        for part, e in enumerate(turn.exchanges, 1):
            output: str | list[JsonObject] = e.result_text
            if e.images or part in markers:
                output = list(map(_part, e.result_parts if e.images else [e.result_text]))
                with_markers(output[-1:], markers, part)
            yield {"type": "function_call_output", "call_id": e.id, "output": output}


def _sendable(items: list[JsonObject]) -> list[JsonObject]:
    """Drop what OpenAI rejects, such as a token's unsealed annotation without its `file_id`."""
    for item in items:
        for content in objects(item.get("content")):
            if annotations := objects(content.get("annotations")):
                content["annotations"] = [a for a in annotations if "url" in a or "file_id" in a]
    return without_images(items)


def _rebuilt(turn: PastTurn) -> Iterator[JsonObject]:
    if turn.text:
        yield {"role": "assistant", "content": turn.text} | drop_empty(phase=turn.phase)
    for e in turn.exchanges:
        arguments = jsonio.dumps(e.input).decode()
        yield {"type": "function_call", "call_id": e.id, "name": e.name, "arguments": arguments}


def _part(part: str | MediaPart) -> JsonObject:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_image:
        return {"type": "input_image", "image_url": part.as_url, "detail": part.detail or "auto"}
    source = {"file_url": part.url} if part.url else inline_file(part)
    return drop_empty(type="input_file", detail=part.detail) | source
