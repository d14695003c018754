"""Signature Version 4, with credentials from AWS's usual chain."""

import threading
import time
from typing import Any

from gateway.model.errors import Code, GatewayError

# botocore refreshes a role's credentials, but reads a file of rotated keys only once.
_REREAD_SECONDS = 300


class Signer:
    """Signs requests to Bedrock in one region."""

    def __init__(self, region: str | None) -> None:
        self._region = region
        self._credentials: Any = None
        self._read_at = 0.0
        self._resolving = threading.Lock()

    def sign(self, url: str, body: bytes) -> dict[str, str]:
        """Give a request's signed headers. This may block to fetch credentials, so use a thread."""
        from botocore.auth import SigV4Auth  # the `bedrock` extra
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import RefreshableCredentials
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session

        request = AWSRequest("POST", url, data=body)
        try:
            with self._resolving:
                is_old = time.monotonic() - self._read_at > _REREAD_SECONDS
                refreshes_itself = isinstance(self._credentials, RefreshableCredentials)
                if self._credentials is None or (is_old and not refreshes_itself):
                    self._credentials = Session().get_credentials()
                    self._read_at = time.monotonic()
            if self._credentials is None:
                raise NoCredentialsError
            credentials = self._credentials.get_frozen_credentials()
            SigV4Auth(credentials, "bedrock", self._region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise GatewayError(
                Code.PROVIDER_AUTH,
                f"no AWS credentials ({type(error).__name__}); "
                "give the gateway a role or keys, or set api_key_env",
                retryable=_is_temporary(error),
            ) from error
        return {name.lower(): value for name, value in request.headers.items()}


def _is_temporary(error: Exception) -> bool:
    """Whether the service that gives credentials, such as STS, was away or busy."""
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        status: int = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or "Throttl" in error.response.get("Error", {}).get("Code", "")
    return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
