"""Signature Version 4, with credentials from AWS's usual chain."""

import threading
from typing import Any

from gateway.core.errors import Code, GatewayError


class Signer:
    def __init__(self, region: str | None) -> None:
        self._region = region
        self._credentials: Any = None
        self._resolving = threading.Lock()

    def sign(self, url: str, body: bytes) -> dict[str, str]:
        """Blocks while credentials are fetched or refreshed, so call it from a thread."""
        from botocore.auth import SigV4Auth  # the `bedrock` extra
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session

        request = AWSRequest("POST", url, data=body)
        try:
            with self._resolving:
                self._credentials = self._credentials or Session().get_credentials()
            if self._credentials is None:
                raise NoCredentialsError
            credentials = self._credentials.get_frozen_credentials()
            SigV4Auth(credentials, "bedrock", self._region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise GatewayError(
                Code.PROVIDER_AUTH,
                f"no AWS credentials ({type(error).__name__}); "
                "give the gateway a role or keys, or set api_key_env",
            ) from error
        return {name.lower(): value for name, value in request.headers.items()}
