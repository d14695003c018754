"""AWS's binary event stream.

A frame is its total length, the length of its headers, a CRC32 of those two, the headers, the
payload, and a CRC32 of all that came before. botocore can read this too, but it is optional here.
https://smithy.io/2.0/aws/amazon-eventstream.html
"""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from gateway.model.errors import Code, GatewayError
from gateway.providers.parsing.framing import frame_too_large

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_MAX_HEADER_BYTES = 128 * 1024
_STRING = 7
_FIXED_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Frame(NamedTuple):
    headers: Mapping[str, str]
    payload: bytes


class EventStreamFramer:
    def __init__(self, max_frame_bytes: int) -> None:
        self._max_bytes = max_frame_bytes
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += chunk
        while len(buffer) >= _PRELUDE.size:
            total, header_bytes, checksum = _PRELUDE.unpack_from(buffer)
            payload_at, checksum_at = _PRELUDE.size + header_bytes, total - _CHECKSUM_BYTES
            sane = payload_at <= checksum_at and header_bytes <= _MAX_HEADER_BYTES
            if checksum != crc32(buffer[:8]) or not sane:
                raise _corrupt()
            if total > self._max_bytes:
                raise frame_too_large(self._max_bytes)
            if len(buffer) < total:
                return
            frame = bytes(buffer[:total])
            del buffer[:total]  # constant time: a bytearray only moves its start
            if crc32(frame[:checksum_at]) != int.from_bytes(frame[checksum_at:]):
                raise _corrupt()
            headers = _string_headers(frame[_PRELUDE.size : payload_at])
            yield Frame(headers, frame[payload_at:checksum_at])

    def finish(self) -> Iterator[Frame]:
        if self._buffer:
            raise GatewayError(Code.INCOMPLETE, "the provider's stream ended inside a frame")
        return iter(())


@lru_cache(maxsize=32)  # every token's frame has the same headers
def _string_headers(raw: bytes) -> Mapping[str, str]:
    headers = {}
    at = 0
    while at < len(raw):
        name_end = at + 1 + raw[at]
        name, kind, at = raw[at + 1 : name_end], raw[name_end], name_end + 1
        size = _FIXED_VALUE_BYTES.get(kind)
        if size is None:
            size, at = int.from_bytes(raw[at : at + 2]), at + 2
        if kind == _STRING:
            headers[name.decode()] = raw[at : at + size].decode()
        at += size
    return headers


def _corrupt() -> GatewayError:
    return GatewayError(Code.PROVIDER_ERROR, "the provider sent a corrupt event-stream frame")
