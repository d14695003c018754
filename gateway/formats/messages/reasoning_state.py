"""The mark on blocks that the gateway writes for another provider's answer.

Claude would refuse such blocks, so they never go to it. A signature can also carry the turn's
`blocks`, which is how any provider's signed thinking survives in a history of this format.
"""

import base64

from gateway.model.errors import FieldPath, invalid
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

MARK = "gateway:"
"""Begins a signature or other opaque text. Claude's own are base64, which has no colon."""
SERVER_TOOL_ID = "srvtoolu_gateway_"


def signature_for(blocks: JsonObject) -> str:
    return MARK + base64.b64encode(jsonio.dumps(blocks)).decode()


def blocks_in(signature: str, field: FieldPath) -> object:
    """Read the blocks in a signature. None if it is not ours, or carries nothing."""
    if signature == MARK or not signature.startswith(MARK):
        return None
    try:
        return jsonio.loads(base64.b64decode(signature.removeprefix(MARK), validate=True))
    except ValueError:
        raise invalid(field, "send it back as it came, or leave the block out") from None


def without_marked(blocks: list[JsonObject]) -> list[JsonObject]:
    return [_without_citations(block) for block in blocks if not _is_marked(block)]


def _is_marked(block: JsonObject) -> bool:
    if block["type"] in ("thinking", "redacted_thinking"):
        signature = block.get("signature") or block.get("data")
        return not signature or signature.startswith(MARK)
    return str(block.get("id") or block.get("tool_use_id")).startswith(SERVER_TOOL_ID)


def _without_citations(block: JsonObject) -> JsonObject:
    match block:
        case {"citations": [{"encrypted_index": index}, *_]} if index == MARK:
            return {key: value for key, value in block.items() if key != "citations"}
    return block
