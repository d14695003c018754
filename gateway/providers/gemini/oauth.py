"""Vertex AI's bearer tokens, from Google's application default credentials."""

import asyncio
from typing import Any

from gateway.model.errors import Code, GatewayError

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class GoogleCredentials:
    """Fetches an access token, and refreshes it when it has expired."""

    def __init__(self) -> None:
        self._credentials: Any = None
        self._refreshing = asyncio.Lock()

    async def headers(self) -> dict[str, str]:
        # A queue at the lock moves by one in each turn of the loop, so few must join it.
        if not self._is_valid:
            async with self._refreshing:
                if not self._is_valid:
                    await asyncio.to_thread(self._refresh)
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return headers

    @property
    def _is_valid(self) -> bool:
        return self._credentials is not None and self._credentials.valid

    def _refresh(self) -> None:
        import google.auth  # the `vertex` extra
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        try:
            if self._credentials is None:
                self._credentials, _ = google.auth.default(scopes=[_SCOPE])
            self._credentials.refresh(Request())
        except GoogleAuthError as error:
            raise GatewayError(
                Code.PROVIDER_AUTH,
                f"Google gave no access token ({type(error).__name__}); "
                "check the gateway's application default credentials",
                retryable=isinstance(error, TransportError) or error.retryable,
            ) from error
