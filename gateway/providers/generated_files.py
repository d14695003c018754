"""The files that a model made, as a turn's blocks keep them for the next request.

Few providers take a file in the assistant's turn. Gemini and Anthropic's wire keep their own in
their own form, and any other file is kept as a block of ours. A provider that cannot be given a
file in its own form is shown it in the user's next turn.
"""

from collections.abc import Iterable, Iterator

from gateway.model.events import File
from gateway.model.messages import BLOCKS_VERSION, MediaPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

FILE = "gateway_file"

_MARKS = (FILE, "inlineData", '"image"', "image_generation_call")


def file_block(file: File) -> JsonObject:
    return {"type": FILE} | {field: value for field, value in file.items() if field != "id"}


def blocks_of_files(files: Iterable[MediaPart]) -> JsonObject | None:
    """A turn's `blocks`, for a turn that has files but has lost its provider's own blocks."""
    blocks = [
        {"type": FILE, "mediaType": f.media_type, "data": f.data, "url": f.url} for f in files
    ]
    data = jsonio.dumps(blocks).decode()
    return {"version": BLOCKS_VERSION, "origin": "gateway", "data": data} if blocks else None


def may_hold_files(data: str) -> bool:
    """Check quickly for files, to save parsing blocks that are of no other use."""
    return any(mark in data for mark in _MARKS)


def files_in(blocks: Iterable[JsonObject], *, are_own: bool) -> Iterator[JsonObject]:
    """Each `{mediaType, data}` or `{mediaType, url}` that these blocks will not carry upstream."""
    for block in blocks:
        match block:
            case {"type": "gateway_file"}:
                yield block
            case {"type": "image_generation_call", "result": str(data)}:  # in older histories
                yield {"mediaType": f"image/{block.get('output_format') or 'png'}", "data": data}
            case _ if are_own or block.get("thought"):
                pass
            case {"inlineData": {"mimeType": media_type, "data": data}} | {
                "type": "image",
                "source": {"media_type": media_type, "data": data},
            }:
                yield {"mediaType": media_type, "data": data}
