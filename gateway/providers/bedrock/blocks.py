"""A turn's parts as the content blocks that Bedrock will take back."""

import base64

from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import Part, Parts, ReasoningPart, TextPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


def sendable(parts: Parts) -> list[JsonObject]:
    # Some models put reasoning and text under one index. The reasoning goes back first.
    ordered = sorted(parts, key=lambda part: (part.key, isinstance(part, TextPart)))
    blocks = [block for part in ordered if (block := _block_of(part, parts))]
    results = {b["toolResult"].get("toolUseId") for b in blocks if "toolResult" in b}
    usable = results | {part.call_id for part in parts if isinstance(part, Call)}
    blocks = [b for b in blocks if "toolUse" not in b or b["toolUse"]["toolUseId"] in usable]
    while blocks and "reasoningContent" in blocks[-1]:  # a turn that ends in reasoning is refused
        blocks.pop()
    return blocks


def _block_of(part: Part, parts: Parts) -> JsonObject | None:
    if isinstance(part, Call):
        use = {"toolUseId": part.call_id, "name": part.name, "input": part.input}
        return None if part.input is None else {"toolUse": use}
    if isinstance(part, TextPart):
        text = part.final_text
        if text.strip() and (citations := part.fields.get("citations")):
            return {"citationsContent": {"content": [{"text": text}], "citations": citations}}
        return {"text": text} if text.strip() else None
    if not part.closed and not parts.find(TextPart, part.key):  # it was cut short
        return None
    return _reasoning(part) if isinstance(part, ReasoningPart) else server_tool(part)


def _reasoning(part: ReasoningPart) -> JsonObject | None:
    if redacted := part.pieces.get("redactedContent"):
        content = base64.b64encode(b"".join(map(base64.b64decode, redacted))).decode()
        return {"reasoningContent": {"redactedContent": content}}
    if signature := "".join(part.pieces.get("signature", ())):  # without one it may be refused
        reasoning = {"text": str(part.text), "signature": signature}
        return {"reasoningContent": {"reasoningText": reasoning}}
    return None


def server_tool(part: Part) -> JsonObject | None:
    if "toolResult" in part.fields:
        content = part.fields.get("content", [])
        return {"toolResult": part.fields["toolResult"] | {"content": content}}
    if "toolUse" not in part.fields:
        return None
    try:
        arguments = jsonio.loads("".join(part.pieces.get("input", ())) or "{}")
    except ValueError:
        return None
    return {"toolUse": part.fields["toolUse"] | {"input": arguments}}
