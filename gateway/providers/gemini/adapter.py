"""The adapter for the Gemini API and Vertex AI."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from gateway.model.messages import MediaPart
from gateway.model.request import NamedTool, ProviderToolName, Reasoning, Request, Tool
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import Conversation, PastTurn, UserTurn, alternate
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.adapt.schemas import is_any_object
from gateway.providers.base import Adapter, drop_empty
from gateway.providers.gemini.oauth import GoogleCredentials
from gateway.providers.gemini.parser import GeminiParser
from gateway.providers.gemini.profiles import BUDGETS
from gateway.providers.gemini.settings import GeminiSettings
from gateway.providers.profiles.profile import PENALTIES, Profile
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject

# Google's documented stand-in, for a call that another model made.
_NO_SIGNATURE = "skip_thought_signature_validator"
_GEMINI_NAME = re.compile(r"(models|tunedModels)/[^/]+")
_VERTEX_NAME = re.compile(
    r"(projects/[^/]+/locations/[^/]+/)?(publishers/[^/]+/models|endpoints)/[^/]+"
    r"|projects/[^/]+/locations/[^/]+/models/[^/]+"
)
_VERSION = re.compile(r"(?:/(v1(?:alpha|beta)?\d?))?(?:/models)?$")
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_PROVIDER_TOOLS = {
    "web_search": "googleSearch",
    "web_fetch": "urlContext",
    "code_execution": "codeExecution",
}


class GeminiAdapter(Adapter[GeminiSettings]):
    """Writes requests for Gemini, at either of Google's two APIs."""

    settings_type = GeminiSettings
    parser = GeminiParser
    default_base_url = "https://generativelanguage.googleapis.com"
    block_fields = shape("text thought thoughtSignature", functionCall=shape("id name", args="any"))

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

    def api_root(self, base_url: str) -> str:
        return _VERSION.sub("", base_url)

    def url(self, model: str) -> str:
        settings = self.settings
        in_base_url = _VERSION.search((settings.base_url or "").rstrip("/"))
        usual = "v1" if settings.on_vertex else "v1beta"
        version = settings.api_version or (in_base_url and in_base_url[1]) or usual
        name = self._resource_name(model)
        return f"{self.base_url}/{version}/{name}:streamGenerateContent?alt=sse"

    def _resource_name(self, model: str) -> str:
        """The model's path. Its id may have any form that Google's SDK takes, but no other."""
        settings = self.settings
        forms = _VERTEX_NAME if settings.on_vertex else _GEMINI_NAME
        name = quote(model, safe="@/")
        if not forms.fullmatch(name):
            name = name.removeprefix("models/")
            if not settings.on_vertex:
                return f"models/{name.replace('/', '%2F')}"
            publisher, _, name = name.rpartition("/")
            name = f"publishers/{publisher.replace('/', '%2F') or 'google'}/models/{name}"
        if settings.project and not name.startswith("projects/"):
            return f"projects/{settings.project}/locations/{settings.region or 'global'}/{name}"
        return name

    def profile(self, model: str) -> Profile:
        profile, style = super().profile(model), self.settings.reasoning_style
        if style:
            budgets = profile.budgets or BUDGETS
            efforts = profile.efforts
            if style != profile.thinking:  # only a budget can be 0
                levels = tuple(effort for effort in efforts if effort != "none")
                efforts = ("none", *levels) if style == "budget" else levels
            profile = replace(
                profile, thinking=style, other_thinking=None, budgets=budgets, efforts=efforts
            )
        # The Gemini API refuses penalties, which Vertex takes.
        return profile if self.settings.on_vertex else profile.without(*PENALTIES)

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.settings.api_key:
            return {"x-goog-api-key": self.settings.api_key.value}
        return await self._oauth.headers() if self.settings.on_vertex else {}

    def offers(self, draft: Draft) -> Offers:
        model = self.known_as(draft.model).lower()
        return _offers(model, draft.request, on_vertex=self.settings.on_vertex)

    def body(self, draft: Draft) -> JsonObject:
        request, conversation = draft.request, self.conversation(draft)
        generation = drop_empty(
            maxOutputTokens=draft.output_limit,
            temperature=request.temperature,
            topP=request.top_p,
            stopSequences=request.stop,
            topK=request.top_k,
            seed=request.seed,
            frequencyPenalty=request.frequency_penalty,
            presencePenalty=request.presence_penalty,
            thinkingConfig=request.reasoning and _thinking(request.reasoning, draft.profile),
            responseModalities=["TEXT", "IMAGE"] if _draws(request) else None,
        )
        if request.response_schema is not None:
            generation["responseMimeType"] = "application/json"
            if not is_any_object(request.response_schema):
                generation["responseJsonSchema"] = request.response_schema
        functions = list(map(_tool, request.tools))
        built_in = _provider_tools(request)
        contents = self._contents(conversation)
        has_uses = any("toolCall" in part for content in contents for part in content["parts"])
        shows_uses = bool(built_in or has_uses) and self._can_show_uses(draft.model)
        return drop_empty(
            systemInstruction=conversation.system and {"parts": [{"text": conversation.system}]},
            contents=contents,
            tools=[{"functionDeclarations": functions}, *built_in] if functions else built_in,
            toolConfig=drop_empty(
                functionCallingConfig=_calling(request, shows_uses=shows_uses),
                includeServerSideToolInvocations=shows_uses or None,
            ),
            generationConfig=generation,
        )

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.keys() <= {"text", "thought", "thoughtSignature", "functionCall"}

    def _can_show_uses(self, model: str) -> bool:
        """Whether built-in tools' uses can be parts of the turn, as they must beside functions."""
        return not self.settings.on_vertex and _mixes_tools(self.known_as(model).lower())

    def _contents(self, conversation: Conversation) -> list[JsonObject]:
        """The turns. Results are the user's too, but are rejected in one turn with other parts."""
        contents = alternate(self._turns(conversation), "parts")
        return [c | {"role": "user"} if c["role"] == "results" else c for c in contents]

    def _turns(self, conversation: Conversation) -> Iterator[tuple[str, list[JsonObject]]]:
        for turn in conversation.turns:
            if isinstance(turn, UserTurn):
                yield "user", [_part(part) for part in turn.parts]
                continue
            parts = turn.blocks or self._rebuilt(turn)
            yield "model", _with_first_call_signed(parts)
            yield "results", list(_results(turn, parts))

    def _rebuilt(self, turn: PastTurn) -> list[JsonObject]:
        parts: list[JsonObject] = [{"text": turn.text}] if turn.text else []
        for e in turn.exchanges:
            call = drop_empty(id=None if self.settings.on_vertex else e.id, name=e.name)
            signature = e.metadata.get("thoughtSignature")
            parts.append(
                drop_empty(functionCall=call | {"args": e.input}, thoughtSignature=signature)
            )
        return parts


def _thinking(reasoning: Reasoning, profile: Profile) -> JsonObject:
    if reasoning.effort == "none":
        return {"thinkingBudget": 0}
    if reasoning.budget_tokens or profile.thinking == "budget":
        return {"includeThoughts": True, "thinkingBudget": reasoning.budget_tokens or -1}
    return drop_empty(
        includeThoughts=True, thinkingLevel=reasoning.effort and reasoning.effort.upper()
    )


def _with_first_call_signed(parts: list[JsonObject]) -> list[JsonObject]:
    """Sign a turn's first call if it is not. Newer models insist, and older ones sign nothing."""
    first = next((part for part in parts if "functionCall" in part), None)
    return [{"thoughtSignature": _NO_SIGNATURE} | p if p is first else p for p in parts]


def _results(turn: PastTurn, parts: list[JsonObject]) -> Iterator[JsonObject]:
    """The results in call order, each with the id that its call has upstream, if it has one."""
    calls = (call for part in parts if isinstance(call := part.get("functionCall"), dict))
    for e in turn.exchanges:
        response = {"error" if e.failed else "output": e.result}
        call_id = next(calls, {}).get("id")
        images = list(map(_part, e.images))
        yield {
            "functionResponse": drop_empty(id=call_id, name=e.name, response=response, parts=images)
        }


def _tool(tool: Tool) -> JsonObject:
    return drop_empty(
        name=tool.name, description=tool.description, parametersJsonSchema=tool.parameters
    )


def _calling(request: Request, *, shows_uses: bool) -> JsonObject | None:
    choice = request.tool_choice
    if isinstance(choice, NamedTool):
        return {"mode": "ANY", "allowedFunctionNames": [choice.name]}
    if choice in (None, "auto") and any(tool.strict for tool in request.tools):
        return {"mode": "VALIDATED"}
    if choice and request.tools and not (choice == "auto" and shows_uses):  # which refuses AUTO
        return {"mode": _MODES[choice]}
    return None


def _part(part: str | MediaPart) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    if part.url:
        return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}


def _mixes_tools(model: str) -> bool:
    """Whether built-in tools may stand beside functions or a schema, as from version 3."""
    return not re.search(r"gemini-[12]\b", model)


def _offers(model: str, request: Request, *, on_vertex: bool) -> Offers:
    offered: dict[ProviderToolName, tuple[str, ...]] = {}
    is_alone = not request.tools and request.response_schema is None
    search = ("blocked_domains",) if on_vertex else ()
    if "image" in model:
        offered["image_generation"] = ()
        if _mixes_tools(model):
            offered["web_search"] = search
    elif "gemma" not in model and (is_alone or _mixes_tools(model)):
        offered = {"web_search": search, "web_fetch": (), "code_execution": ()}
    return offered


def _provider_tools(request: Request) -> list[JsonObject]:
    if request.tool_choice == "none":  # which Gemini applies to functions only
        return []
    tools = (tool for tool in request.provider_tools if tool.type in _PROVIDER_TOOLS)
    return [
        {_PROVIDER_TOOLS[tool.type]: drop_empty(excludeDomains=tool.blocked_domains)}
        for tool in tools
    ]


def _draws(request: Request) -> bool:
    return any(tool.type == "image_generation" for tool in request.provider_tools)
