"""The places where Chat Completions servers put reasoning, and the blocks that take it back.

A server wants its reasoning back where it put it, so a reasoning part's key is the name of that
place: a field of the delta, a `thinking` part of the content, or an entry of `reasoning_details`.
"""

from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.parts import Parts, ReasoningPart
from gateway.util.jsonio import JsonObject

_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_DETAIL = "detail"
_SUMMARY = "summary"  # it is shown, but does not go back
_DETAIL_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def read_reasoning(accumulator: Accumulator, delta: JsonObject) -> None:
    """Report the delta's reasoning once, however many of its fields repeat it."""
    for field in _FIELDS:
        if (plain := delta.get(field)) and isinstance(plain, str):
            break
    else:
        plain = ""
    if details := delta.get("reasoning_details"):
        if plain == "".join(map(_text_of, details)):
            plain = ""
        for detail in details:
            _read_detail(accumulator, detail, live=not plain)
    if plain:
        accumulator.add_reasoning(plain, field)
    if opaque := delta.get("reasoning_opaque"):  # Copilot's signature
        accumulator.parts.find_or_open(ReasoningPart, "reasoning_text").fields["opaque"] = opaque


def read_thinking_part(accumulator: Accumulator, content: JsonObject) -> None:
    """Read Mistral's form, a part of `content`."""
    part = accumulator.parts.find_or_open(ReasoningPart, "thinking")
    if signature := content.get("signature"):
        part.fields["signature"] = signature
    thinking = content.get("thinking") or ""
    text = thinking if isinstance(thinking, str) else "".join(c.get("text", "") for c in thinking)
    accumulator.add_reasoning(text, part.key)


def read_summary_part(accumulator: Accumulator, content: JsonObject) -> None:
    """Read Databricks's form, a `reasoning` part of `content` with the text in its summary."""
    part = accumulator.parts.find_or_open(ReasoningPart, _SUMMARY)
    for section in content.get("summary") or [content]:
        accumulator.add_reasoning(section.get("text") or "", part.key)


def reasoning_blocks(parts: Parts, *, finished: bool) -> list[JsonObject]:
    """Render the reasoning that can go back. Of an unfinished turn, details must be signed."""
    reasoning = [p for p in parts if isinstance(p, ReasoningPart) and p.key != _SUMMARY]
    # Details repeat the plain fields, and add the signatures of the provider behind the router.
    if details := [_whole_detail(part) for part in reasoning if part.key == _DETAIL]:
        return [{"type": "detail", "detail": d} for d in details if finished or _is_signed(d)]
    return [{"type": part.key, "text": str(part.text), **part.fields} for part in reasoning]


def _read_detail(accumulator: Accumulator, detail: JsonObject, *, live: bool) -> None:
    """Read OpenRouter's form, in which neighbours of one type and index are one detail."""
    text, text_field = _text_of(detail), _text_field(detail)
    fields = detail | {text_field: ""} if text_field in detail else detail
    last = accumulator.parts.find(ReasoningPart, _DETAIL)
    if last and text_field and _continues(last.fields, detail):
        last.fields |= {field: value for field, value in fields.items() if value}
    else:
        accumulator.parts.open(ReasoningPart(fields), _DETAIL)
    accumulator.add_reasoning(text, _DETAIL, live=live)


def _continues(last: JsonObject, detail: JsonObject) -> bool:
    # A signature ends a detail, so any text or signature after it begins the next.
    if last.get("signature") and (_text_of(detail) or detail.get("signature")):
        return False
    return all(last.get(field) == detail.get(field) for field in ("type", "index"))


def _text_field(detail: JsonObject) -> str:
    return _DETAIL_TEXT_FIELDS.get(detail.get("type", ""), "")


def _text_of(detail: JsonObject) -> str:
    return detail.get(_text_field(detail)) or ""


def _whole_detail(part: ReasoningPart) -> JsonObject:
    text_field = _text_field(part.fields)
    return part.fields | {text_field: str(part.text)} if text_field else part.fields


def _is_signed(detail: JsonObject) -> bool:
    return bool(detail.get("signature") or detail.get("data"))
