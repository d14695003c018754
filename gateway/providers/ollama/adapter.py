"""Requests to Ollama's own chat API."""

from collections.abc import Iterator

from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.messages import UserMessage
from gateway.core.request import Request, Tool
from gateway.providers.adapter import Adapter, given, refuse_budget
from gateway.providers.history import Conversation, PastTurn
from gateway.providers.ollama.parser import OllamaParser
from gateway.providers.ollama.schema import inline_references
from gateway.providers.ollama.settings import OllamaSettings

_LEVELS = {"minimal": "low", "xhigh": "high"}


class OllamaAdapter(Adapter[OllamaSettings]):
    settings_type = OllamaSettings
    parser = OllamaParser
    blocks_hold_calls = False
    default_base_url = "http://127.0.0.1:11434"

    def url(self, model: str) -> str:
        return f"{self.base_url}/api/chat"

    def body(self, request: Request, model: str) -> JsonObject:
        if request.tool_choice not in (None, "auto", "none"):
            raise unsupported("toolChoice", 'Ollama cannot force a call; use "auto" or "none"')
        body = given(
            model=model,
            stream=True,
            truncate=False,  # or a long history silently loses its start
            messages=list(_messages(self.conversation(request, model))),
            tools=None if request.tool_choice == "none" else list(map(_tool, request.tools)),
            options=given(
                num_predict=request.max_tokens,
                temperature=request.temperature,
                top_p=request.top_p,
                stop=request.stop,
            ),
        )
        if request.response_schema is not None:
            body["format"] = request.response_schema or "json"
        if request.reasoning:
            refuse_budget(request.reasoning)
            effort = request.reasoning.effort
            body["think"] = _LEVELS.get(effort, effort) if effort else True
        return body

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.keys() == {"thinking"}


def _tool(tool: Tool) -> JsonObject:
    function = tool.declaration | {"parameters": inline_references(tool.parameters)}
    return {"type": "function", "function": function}


def _messages(conversation: Conversation) -> Iterator[JsonObject]:
    if conversation.system:
        yield {"role": "system", "content": conversation.system}
    for turn in conversation.turns:
        if isinstance(turn, UserMessage):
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


def _user(message: UserMessage) -> JsonObject:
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
    return {"role": "user", "content": "\n\n".join(texts)} | given(images=images)


def _assistant(turn: PastTurn) -> JsonObject:
    thinking = turn.blocks[0].get("thinking") if turn.blocks else None
    calls = [
        {"id": e.id, "function": {"name": e.name, "arguments": e.input}} for e in turn.exchanges
    ]
    return {"role": "assistant", "content": turn.text} | given(thinking=thinking, tool_calls=calls)
