"""The checks. Each returns a remark, which may be empty, or raises `CheckError`."""

import re
from collections.abc import Awaitable, Callable

from gateway.model.events import Done
from gateway.probe.session import CheckError, Session
from gateway.util import png

_SUM = "What is 17 + 26? Answer briefly."
_CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
_WEATHER = {"name": "weather", "description": "The weather in a city", "parameters": _CITY}


async def _text(session: Session) -> str:
    _answer(await session.ask({"prompt": "Say hello in one short sentence."}))
    return ""


async def _thinking_on(session: Session) -> str:
    done = await session.ask({"prompt": _SUM, "reasoning": True})
    _answer(done)
    # A model may decide that a question needs no thought, so that is no failure.
    return "" if _thought(session, done) else "the model answered without thinking"


async def _thinking_off(session: Session) -> str:
    done = await session.ask({"prompt": _SUM, "reasoning": {"effort": "none"}})
    _answer(done)
    if _thought(session, done) and not any(
        w["field"].startswith("reasoning") for w in session.warnings
    ):
        raise CheckError("the model thought anyway")
    return ""


async def _tool_loop(session: Session) -> str:
    """Run a tool loop with thinking, whose signatures are what providers reject most often."""
    question = {"role": "user", "content": "What is the weather in London?"}
    options = {"tools": [_WEATHER], "reasoning": True}
    done = await session.ask({"messages": [question], **options})
    turn = done["message"]
    for invalid in done.get("invalidToolCalls", ()):
        raise CheckError(f"the model's call is unusable: {invalid['reason']}")
    if "toolCalls" not in turn:
        raise CheckError(f"the model called no tool, and said {_quoted(turn['content'])}")
    results = [
        {"role": "tool", "callId": call["id"], "content": "It is raining in London."}
        for call in turn["toolCalls"]
    ]
    done = await session.ask({"messages": [question, turn, *results], **options})
    if "toolCalls" in done["message"]:
        return "the model took the result, but called a tool again"
    _answer(done)
    return ""


async def _structured(session: Session) -> str:
    prompt = "What is the capital of France?"
    done = await session.ask({"prompt": prompt, "responseSchema": _CITY})
    if "object" not in done:
        text = done["message"]["content"]
        raise CheckError(f"the answer does not fit the schema: {_quoted(text)}")
    return ""


async def _image(session: Session) -> str:
    content = [
        {"type": "text", "text": "What colour is this image? Answer in one word."},
        {"type": "image", "mediaType": "image/png", "data": _red_square()},
    ]
    text = _answer(await session.ask({"messages": [{"role": "user", "content": content}]}))
    if session.is_sandbox:
        return "accepted, though the sandbox is a script and cannot see"
    if not re.search(r"\bred\b", text, re.IGNORECASE):  # a host may drop an image and still answer
        raise CheckError(f"the image is red, but the model said {_quoted(text)}")
    return ""


async def _search(session: Session) -> str:
    """Search and then ask again, since a provider is strict about how its results come back."""
    question = {"role": "user", "content": "Search the web for today's news, and cite one story."}
    options = {"providerTools": ["web_search"]}
    done = await session.ask({"messages": [question], **options})
    usage = done["usage"]
    if not done.get("sources") and not (usage and usage.get("providerToolUses")):
        raise CheckError(f"the model did not search: {_quoted(done['message']['content'])}")
    thanks = {"role": "user", "content": "Thanks. Now say goodbye, without searching."}
    history = [question, done["message"], *([] if done["finishReason"] == "pause" else [thanks])]
    await session.ask({"messages": history, **options})
    return "" if done.get("sources") else "the model searched, but gave no source"


async def _stop(session: Session) -> str:
    done = await session.ask({"prompt": "Write a long story about a dragon."}, stop_early=True)
    if done["finishReason"] == "cancelled":
        return ""
    raise CheckError("the answer ended before Stop could act; is a proxy buffering the stream?")


async def _recovery(session: Session) -> str:
    question = {"prompt": "Describe the sea in three short sentences."}
    text = (await session.ask(question))["message"]["content"]
    start = text[: len(text) // 2]
    done = await session.go_on(question, start)
    if not done["message"]["content"].removeprefix(start).strip():
        raise CheckError(f"the model added nothing to {_quoted(start)}")
    return ""


CHECKS: dict[str, Callable[[Session], Awaitable[str]]] = {
    "text": _text,
    "thinking on": _thinking_on,
    "thinking off": _thinking_off,
    "tool loop": _tool_loop,
    "structured": _structured,
    "image": _image,
    "search": _search,
    "stop": _stop,
    "recovery": _recovery,
}


def _answer(done: Done) -> str:
    text, reason = done["message"]["content"], done["finishReason"]
    if reason != "stop":
        raise CheckError(f"the answer ended with {reason}, after {_quoted(text)}")
    if not text.strip():
        raise CheckError("the answer is empty")
    return text


def _thought(session: Session, done: Done) -> bool:
    usage = done["usage"]
    return session.saw_reasoning or bool(usage and usage.get("reasoningTokens"))


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")


def _red_square(side: int = 64) -> str:
    """A PNG in base64. It is not tiny, since some hosts reject an image of a few pixels."""
    return png.from_rows([b"\xff\0\0" * side] * side)
