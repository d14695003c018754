"""Checking an answer against its request's `responseSchema`, for `done.object`."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

from gateway.model.events import Done, RequestWarning
from gateway.model.filters import Redactor
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_FENCE_OPENING = re.compile(r"```(?:json[c5]?)?", re.IGNORECASE)
_MAX_DEPTH = 100  # below jsonio.MAX_DEPTH, so that the ending can be read back from the log
_CHECK_SECONDS = 1
_CHECKS = ThreadPoolExecutor(2, "response-schema")  # a caller's schema must not stall other streams


async def add_object(done: Done, schema: JsonObject, redactor: Redactor) -> None:
    """Give `done` its `object`, or else `invalidObject`. A turn that awaits tools gets neither."""
    if "toolCalls" in done["message"] or done["finishReason"] == "pause":
        return
    await asyncio.get_running_loop().run_in_executor(_CHECKS, _add_object, done, schema, redactor)
    if "invalidObject" in done and done["finishReason"] == "stop":
        done["finishReason"] = "other"


def _add_object(done: Done, schema: JsonObject, redactor: Redactor) -> None:
    from gateway.util import json_schema  # jsonschema is slow to import

    try:
        value = jsonio.loads(_without_fence(done["message"]["content"]), _MAX_DEPTH)
    except ValueError as error:
        done["invalidObject"] = {"reason": f"the answer is not JSON: {error}"}
        return
    if redactor:  # an escape may have hidden a match, which a reason could quote too
        value = redactor.json(value)
    try:
        json_schema.check_form(schema)
        misfit = json_schema.validation_error(value, schema, _CHECK_SECONDS)
    except TimeoutError:
        misfit = f"checking it took over {_CHECK_SECONDS} s"
    except ValueError as error:  # some providers take dialects of their own
        message = f"the answer was parsed but not checked: {error}"
        done["warnings"] = [RequestWarning(field="responseSchema", message=message)]
        misfit = None
    if misfit:
        done["invalidObject"] = {"reason": f"the answer does not fit the schema: {misfit}"}
    else:
        done["object"] = value


def _without_fence(text: str) -> str:
    text = text.strip()
    if (opening := _FENCE_OPENING.match(text)) and text.endswith("```"):
        return text[opening.end() : -3]
    return text
