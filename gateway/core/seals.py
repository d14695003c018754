"""Proof that a turn's blocks are as the gateway handed them out."""


class Seals:
    def __init__(self, token_secret: str | None) -> None:
        self._secret = token_secret
