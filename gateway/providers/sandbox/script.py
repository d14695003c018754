"""What the sandbox's models say, given a request in Anthropic's format."""

import re
import secrets
from dataclasses import dataclass, field, replace

from gateway.providers.sandbox.provider_tools import Page, use_tools
from gateway.providers.sandbox.schema_examples import example
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

MODELS = ("demo", "search", "cut", "overloaded", "nameless-call", "endless-tools")

_QUOTE_LENGTH = 200
_BUILT_INTO_SEARCH = ({"name": "web_search"}, {"name": "image_generation"})


@dataclass
class Reply:
    """One scripted answer."""

    thinking: str = ""
    text: str = ""
    call: JsonObject | None = None
    tool_blocks: list[JsonObject] = field(default_factory=list)  # these come before the text
    cited: list[Page] = field(default_factory=list)  # their claims follow it
    continues: bool = False  # whether it is the rest of an answer that broke off


def reply_to(request: JsonObject) -> Reply:
    """Script the answer to a request. After a prefill of its start, it is only the rest."""
    *earlier, last = request["messages"]
    if last["role"] != "assistant" or not earlier:
        return _whole_reply(request)
    begun = "".join(block.get("text", "") for block in last["content"])
    reply = _whole_reply(request | {"messages": earlier})
    if not (begun and reply.text.startswith(begun)):
        return _whole_reply(request)
    return Reply(
        text=reply.text.removeprefix(begun), call=reply.call, cited=reply.cited, continues=True
    )


def _whole_reply(request: JsonObject) -> Reply:
    last_turn = request["messages"][-1]["content"]
    prompt = " ".join(block.get("text", "") for block in last_turn).strip()
    results = [block for block in last_turn if block.get("type") == "tool_result"]
    if prompt:  # after a Stop, the user's next message shares a turn with the old results
        results = []
    tool = _choose_tool(request, prompt, answered=bool(results))
    if tool:
        reply = _call(tool)
        if not results and (own_tools := _own_tools(request)):  # A model searches, and then calls.
            reply = replace(_research(own_tools, prompt), call=reply.call)
    elif schema := request.get("output_config", {}).get("format"):
        text = jsonio.dumps(example(schema["schema"])).decode()
        reply = Reply("The answer has to fit a schema, so I will fill one in.", text)
    elif not results and (own_tools := _own_tools(request)):
        reply = _research(own_tools, prompt)
    else:
        reply = _report(results) if results else _greet(prompt)
    if "thinking" not in request:
        reply.thinking = ""
    return reply


def _choose_tool(request: JsonObject, prompt: str, *, answered: bool) -> JsonObject | None:
    tools: list[JsonObject] = [t for t in request.get("tools", []) if "input_schema" in t]
    choice = request.get("tool_choice", {"type": "auto"})
    if request["model"] == "nameless-call":
        return {"name": "", "input_schema": {"properties": {"city": {}}}}
    if choice["type"] == "none":
        return None
    if choice["type"] == "tool":
        return next(tool for tool in tools if tool["name"] == choice["name"])
    if request["model"] == "endless-tools":
        return tools[0] if tools else {"name": "try_again", "input_schema": {"type": "object"}}
    if not tools or (answered and choice["type"] == "auto"):
        return None
    words = _words(prompt)
    return max(tools, key=lambda tool: len(words & _words(tool["name"])))


def _own_tools(request: JsonObject) -> list[JsonObject]:
    if request.get("tool_choice", {}).get("type") == "none":
        return []
    built_in = _BUILT_INTO_SEARCH if request["model"] == "search" else ()
    asked = (tool for tool in request.get("tools", []) if "input_schema" not in tool)
    return list({tool["name"]: tool for tool in (*built_in, *asked)}.values())


def _research(tools: list[JsonObject], prompt: str) -> Reply:
    blocks, pages = use_tools(tools, _quote(prompt))
    return Reply(
        "I have tools of my own, so I will use each once.",
        "This is the sandbox 🔎, so the results are scripted.",
        tool_blocks=blocks,
        cited=pages,
    )


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def _call(tool: JsonObject) -> Reply:
    name = tool["name"] or "a tool"
    return Reply(
        f"I have been offered {name}. I will make up arguments that fit its schema.",
        f"This is the sandbox, a script and not a model. Calling {name}.",
        {
            "id": f"toolu_{secrets.token_hex(12)}",
            "name": tool["name"],
            "input": example(tool["input_schema"]),
        },
    )


def _report(results: list[JsonObject]) -> Reply:
    sentences = [
        f"The tool {'failed with' if result.get('is_error') else 'returned'}: "
        f"{_quote(result.get('content', 'nothing'))}"
        for result in results
    ]
    return Reply(
        "The result is back, so I can answer.",
        "\n".join(sentences) + "\n\nThis answer is scripted. A real model would use that result.",
    )


def _greet(prompt: str) -> Reply:
    return Reply(
        "No tool is needed here. I will say what I am and repeat the question.",
        "This is the sandbox: a scripted reply, streamed through the same parser and accumulator "
        f"as a real provider's. You said: “{_quote(prompt)}”\n\n"
        "Offer a tool to watch its arguments arrive, or set a provider's key for real answers.",
    )


def _quote(text: str) -> str:
    return text if len(text) <= _QUOTE_LENGTH else text[:_QUOTE_LENGTH] + "…"
