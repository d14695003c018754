"""Requests to the Gemini API and to Vertex AI."""

from collections.abc import Iterator
from urllib.parse import quote

from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart, UserMessage
from gateway.core.request import NamedTool, Reasoning, Request, Tool
from gateway.providers.adapter import Adapter, given, thinking_budget
from gateway.providers.gemini.oauth import GoogleCredentials
from gateway.providers.gemini.parser import GeminiParser
from gateway.providers.gemini.settings import GeminiSettings
from gateway.providers.history import Conversation, PastTurn, alternate

# Google's documented stand-in, for a call that another model made.
_NO_SIGNATURE = "skip_thought_signature_validator"
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


class GeminiAdapter(Adapter[GeminiSettings]):
    settings_type = GeminiSettings
    parser = GeminiParser
    default_base_url = "https://generativelanguage.googleapis.com"

    def __init__(self, name: str, settings: GeminiSettings) -> None:
        super().__init__(name, settings)
        self._oauth = GoogleCredentials()

    def vendor_url(self) -> str:
        if not self.settings.on_vertex:
            return self.default_base_url
        match self.settings.region:
            case None | "global":
                return "https://aiplatform.googleapis.com"
            case "us" | "eu" as continent:
                return f"https://aiplatform.{continent}.rep.googleapis.com"
            case region:
                return f"https://{region}-aiplatform.googleapis.com"

    def url(self, model: str) -> str:
        settings = self.settings
        path = [settings.api_version or ("v1" if settings.on_vertex else "v1beta")]
        if settings.project:
            path += ["projects", settings.project, "locations", settings.region or "global"]
        if settings.on_vertex:
            path += ["publishers", "google"]
        path += ["models", quote(model.removeprefix("models/"), safe="@")]
        return f"{self.base_url}/{'/'.join(path)}:streamGenerateContent?alt=sse"

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.settings.api_key:
            return {"x-goog-api-key": self.settings.api_key.value}
        return await self._oauth.headers() if self.settings.on_vertex else {}

    def body(self, request: Request, model: str) -> JsonObject:
        conversation = self.conversation(request, model)
        generation = given(
            maxOutputTokens=request.max_tokens,
            temperature=request.temperature,
            topP=request.top_p,
            stopSequences=request.stop,
            thinkingConfig=request.reasoning
            and self._thinking(request.reasoning, request.max_tokens),
        )
        if request.response_schema is not None:
            generation["responseMimeType"] = "application/json"
            generation["responseJsonSchema"] = request.response_schema
        return given(
            systemInstruction=conversation.system and {"parts": [{"text": conversation.system}]},
            contents=self._contents(conversation),
            tools=request.tools and [{"functionDeclarations": list(map(_tool, request.tools))}],
            toolConfig=_tool_config(request),
            generationConfig=generation,
        )

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.keys() <= {"text", "thought", "thoughtSignature", "functionCall"}

    def _thinking(self, reasoning: Reasoning, max_tokens: int | None) -> JsonObject:
        if reasoning.budget_tokens or self.settings.reasoning_style == "budget":
            automatic = not (reasoning.budget_tokens or reasoning.effort)
            budget = -1 if automatic else thinking_budget(reasoning, max_tokens)
            return {"includeThoughts": True, "thinkingBudget": budget}
        level = "high" if reasoning.effort == "max" else reasoning.effort
        return given(includeThoughts=True, thinkingLevel=level and level.upper())

    def _contents(self, conversation: Conversation) -> list[JsonObject]:
        """Results are the user's too, but are refused in one turn with anything else."""
        contents = alternate(self._turns(conversation), "parts")
        return [c | {"role": "user"} if c["role"] == "results" else c for c in contents]

    def _turns(self, conversation: Conversation) -> Iterator[tuple[str, list[JsonObject]]]:
        for turn in conversation.turns:
            if isinstance(turn, UserMessage):
                yield "user", [_part(part) for part in turn.parts]
                continue
            parts = turn.blocks or self._rebuilt(turn)
            yield "model", _with_first_call_signed(parts)
            yield "results", list(_results(turn, parts))

    def _rebuilt(self, turn: PastTurn) -> list[JsonObject]:
        parts: list[JsonObject] = [{"text": turn.text}] if turn.text else []
        for e in turn.exchanges:
            call = given(id=None if self.settings.on_vertex else e.id, name=e.name)
            signature = e.metadata.get("thoughtSignature")
            parts.append(given(functionCall=call | {"args": e.input}, thoughtSignature=signature))
        return parts


def _with_first_call_signed(parts: list[JsonObject]) -> list[JsonObject]:
    """Newer models insist on it, also for a call by an older Gemini that signs nothing."""
    first = next((part for part in parts if "functionCall" in part), None)
    return [{"thoughtSignature": _NO_SIGNATURE} | p if p is first else p for p in parts]


def _results(turn: PastTurn, parts: list[JsonObject]) -> Iterator[JsonObject]:
    """In call order, each with the id that its call has upstream, if it has one."""
    calls = (call for part in parts if isinstance(call := part.get("functionCall"), dict))
    for e in turn.exchanges:
        response = {"error" if e.failed else "output": e.result}
        call_id = next(calls, {}).get("id")
        yield {"functionResponse": given(id=call_id, name=e.name, response=response)}


def _tool(tool: Tool) -> JsonObject:
    return given(name=tool.name, description=tool.description, parametersJsonSchema=tool.parameters)


def _tool_config(request: Request) -> JsonObject | None:
    choice = request.tool_choice
    if isinstance(choice, NamedTool):
        return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [choice.name]}}
    if choice and request.tools:
        return {"functionCallingConfig": {"mode": _MODES[choice]}}
    return None


def _part(part: str | MediaPart) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    if part.url:
        return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
