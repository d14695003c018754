"""Other clients' formats, over the same requests and events.

Each has a decoder to the unified request, an encoder from events, and the routes that join them.
"""

from gateway.web.formats.ai_sdk.routes import ROUTES as AI_SDK_ROUTES
from gateway.web.formats.openai.routes import ROUTES as OPENAI_ROUTES

ROUTES = [*OPENAI_ROUTES, *AI_SDK_ROUTES]
