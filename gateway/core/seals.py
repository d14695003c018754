"""Proof that a turn's blocks are as the gateway handed them out."""

import hmac


class Seals:
    def __init__(self, token_secret: str | None) -> None:
        """Without a secret there are no browser tokens, and so nothing needs a seal."""
        # A key of its own, so that no seal can ever pass for a token's signature.
        self._key = token_secret and hmac.digest(token_secret.encode(), b"blocks seal", "sha256")

    def __bool__(self) -> bool:
        return bool(self._key)

    def seal(self, origin: str, data: str) -> str:
        if not self._key:
            return ""
        mac = hmac.new(self._key, f"{len(origin)}:{origin}".encode(), "sha256")
        mac.update(data.encode())
        return mac.hexdigest()

    def is_intact(self, origin: str, data: str, seal: str | None) -> bool:
        if not seal:
            return False
        return hmac.compare_digest(self.seal(origin, data).encode(), seal.encode())
