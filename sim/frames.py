"""The host's side of a link's framing."""

import re
from typing import NamedTuple, Self

from clausewright.hdl.checksum import CHECKSUM_BYTES, with_checksum
from clausewright.hdl.link.protocol import ESCAPE, ESCAPED_BIT, FLAG, HEADER, IDLE, RESERVED, TRAILER

_FLAG, _IDLE = bytes([FLAG]), bytes([IDLE])
_RESERVED = re.compile(b"[%s]" % re.escape(bytes(RESERVED)))
_ESCAPED = re.compile(re.escape(bytes([ESCAPE])) + b"(.)", re.DOTALL)


class Reply(NamedTuple):
    command: int
    sequence: int
    body: bytes
    status: int
    verdict: int
    loaded: int
    model_id: int

    @classmethod
    def decode(cls, content: bytes) -> Self:
        body, trailer = content[HEADER.size : -TRAILER.size], content[-TRAILER.size :]
        return cls._make((*HEADER.unpack_from(content), body, *TRAILER.unpack(trailer)))


def frame(content: bytes) -> bytes:
    """The bytes to send."""
    escaped = _RESERVED.sub(lambda found: bytes([ESCAPE, found[0][0] ^ ESCAPED_BIT]), with_checksum(content))
    return _FLAG + escaped + _FLAG


class ReplyReader:
    """Finds the sound replies in a stream of bytes."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, received: bytes) -> list[Reply]:
        *frames, self._unfinished = (self._unfinished + received.replace(_IDLE, b"")).split(_FLAG)
        contents = (_ESCAPED.sub(lambda found: bytes([found[1][0] ^ ESCAPED_BIT]), each) for each in frames)
        return [
            Reply.decode(each[:-CHECKSUM_BYTES])
            for each in contents
            if len(each) >= HEADER.size + TRAILER.size + CHECKSUM_BYTES
            and each == with_checksum(each[:-CHECKSUM_BYTES])
        ]
