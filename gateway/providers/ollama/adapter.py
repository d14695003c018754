"""The adapter for Ollama's own chat API."""

from collections.abc import Iterator

from gateway.model.errors import unsupported
from gateway.model.messages import MediaPart
from gateway.model.request import Tool
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import Conversation, PastTurn, UserTurn
from gateway.providers.adapt.schemas import is_any_object
from gateway.providers.base import Adapter, drop_empty
from gateway.providers.ollama.parser import OllamaParser
from gateway.providers.ollama.settings import OllamaSettings
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject


class OllamaAdapter(Adapter[OllamaSettings]):
    """Writes requests for Ollama."""

    settings_type = OllamaSettings
    parser = OllamaParser
    blocks_hold_calls = False
    block_fields = shape("thinking")
    default_base_url = "http://127.0.0.1:11434"

    def api_root(self, base_url: str) -> str:
        return base_url.removesuffix("/v1").removesuffix("/api")

    def url(self, model: str) -> str:
        return f"{self.base_url}/api/chat"

    def check_media(self, part: MediaPart) -> None:
        _user(UserTurn([part]))

    def body(self, draft: Draft) -> JsonObject:
        request = draft.request
        body = drop_empty(
            model=draft.model,
            stream=True,
            truncate=False,  # or a long history silently loses its start
            messages=list(_messages(self.conversation(draft))),
            tools=None if request.tool_choice == "none" else list(map(_tool, request.tools)),
            options=drop_empty(
                num_predict=draft.output_limit,
                temperature=request.temperature,
                top_p=request.top_p,
                top_k=request.top_k,
                seed=request.seed,
                frequency_penalty=request.frequency_penalty,
                presence_penalty=request.presence_penalty,
                repeat_penalty=request.repeat_penalty,
                stop=request.stop,
            ),
        )
        if (schema := request.response_schema) is not None:
            body["format"] = "json" if is_any_object(schema) else schema
        if request.reasoning:
            effort = request.reasoning.effort
            body["think"] = False if effort == "none" else effort or True
        return body

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.keys() == {"thinking"}


def _tool(tool: Tool) -> JsonObject:
    return {"type": "function", "function": tool.declaration}


def _messages(conversation: Conversation) -> Iterator[JsonObject]:
    if conversation.system:
        yield {"role": "system", "content": conversation.system}
    for turn in conversation.turns:
        if isinstance(turn, UserTurn):
            yield _user(turn)
            continue
        yield _assistant(turn)
        for e in turn.exchanges:
            yield {
                "role": "tool",
                "content": e.result_text,
                "tool_name": e.name,
                "tool_call_id": e.id,
            }


def _user(message: UserTurn) -> JsonObject:
    texts, images = [], []
    for part in message.parts:
        if isinstance(part, str):
            texts.append(part)
        elif not part.is_image:
            raise unsupported("content", "Ollama takes no files; send text or an image")
        elif part.url:
            raise unsupported("url", "Ollama does not fetch images; send the bytes inline")
        else:
            images.append(part.data)
    return {"role": "user", "content": "\n\n".join(texts)} | drop_empty(images=images)


def _assistant(turn: PastTurn) -> JsonObject:
    thinking = turn.blocks[0].get("thinking") if turn.blocks else turn.reasoning
    calls = [
        {"id": e.id, "function": {"name": e.name, "arguments": e.input}} for e in turn.exchanges
    ]
    return {"role": "assistant", "content": turn.text} | drop_empty(
        thinking=thinking, tool_calls=calls
    )
