"""Other clients' formats, over the same requests and events.

Each has a decoder to the unified request, an encoder from events, and the routes that join them.
"""

from gateway.web.formats.ai_sdk import routes as ai_sdk
from gateway.web.formats.openai import routes as openai

ROUTES = [*openai.ROUTES, *ai_sdk.ROUTES]
REFUSALS = {route.path: openai.refusal for route in openai.ROUTES}
"""For the paths whose clients expect an error body of their own."""
