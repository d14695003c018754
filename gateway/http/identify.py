"""Asking the application in which the gateway is mounted who has signed in."""

import inspect
from uuid import UUID

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest

from gateway.auth.browser_tokens import check_subject
from gateway.auth.keyless_guard import check_site
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.telemetry.logs import logger

_REFUSALS = {401: Code.UNAUTHORIZED, 403: Code.FORBIDDEN}


async def signed_in_user(http: HttpRequest, config: Config) -> str:
    """Give the subject that `identify` finds for a request, or refuse the request."""
    try:
        subject = await _identify(http, config)
    except Exception as error:
        if isinstance(error, HTTPException) and error.status_code in _REFUSALS:
            raise GatewayError(_REFUSALS[error.status_code], str(error.detail)) from None
        logger.exception("identify failed")
        raise GatewayError(Code.INTERNAL, "`identify` failed; see the log") from error
    if subject is None:
        raise GatewayError(Code.UNAUTHORIZED, "sign in first")
    # A browser sends its cookies for any site's page, so `*` cannot stand for who may use them.
    check_site(http.headers, set(config.server.cors_origins) - {"*"})
    return subject


async def _identify(http: HttpRequest, config: Config) -> str | None:
    user = None
    if identify := config.auth.identify:
        is_async = inspect.iscoroutinefunction(identify)
        user = identify(http) if is_async else await run_in_threadpool(identify, http)
    if inspect.isawaitable(user):
        user = await user
    if user is None or user == "":
        return None
    if isinstance(user, bool) or not isinstance(user, str | int | UUID):
        # The `str` of any other object could be the same for two users.
        raise TypeError(f"identify should return a str, an int, a UUID or None, not {type(user)}")
    return check_subject(str(user))
