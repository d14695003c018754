"""Names of a fixed length for text that a client chose, such as a subject or a chat's id."""

import hashlib


def digest(text: str) -> str:
    """Hash `text` to 32 hexadecimal digits. Stores hold these, so the method cannot change."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]
