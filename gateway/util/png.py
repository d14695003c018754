"""Small pictures, for the sandbox and the probe. https://www.w3.org/TR/png/"""

import base64
import struct
import zlib


def from_rows(rows: list[bytes]) -> str:
    """Make a PNG, in base64. Each pixel of a row is three bytes: red, green and blue."""
    header = struct.pack(">IIBBBBB", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    png = b"\x89PNG\r\n\x1a\n"
    for chunk in b"IHDR" + header, b"IDAT" + pixels, b"IEND":
        png += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return base64.b64encode(png).decode()
