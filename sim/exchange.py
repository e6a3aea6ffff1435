"""Requests and their replies over a serial port that may lose or change any byte."""

import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

import serial

from clausewright import ClausewrightError
from clausewright.errors import require
from clausewright.hdl.checksum import with_checksum
from clausewright.hdl.link.protocol import HEADER, Command, Status
from clausewright.hdl.link.uart import BITS_PER_BYTE

from .frames import Reply, ReplyReader, frame

TRIES = 5

_SEQUENCES = 1 << 16
_POLL_SECONDS = 0.02
_CHUNK_BYTES = 1024
_NOTHING = memoryview(b"")


@dataclass
class _Request:
    index: int
    body: bytes
    failures: int = 0
    sequence: int = 0
    end: int = 0
    """How many bytes will have been sent when its last is."""


class Exchange:
    """`timeout` is how long a reply may take, beyond the time that the bytes and the board's work need."""

    def __init__(self, port: str, baud: int, timeout: float) -> None:
        require(baud >= 1, f"baud is {baud}; use the rate that the bitstream was built with")
        require(0 < timeout < 1e6, f"timeout is {timeout}; give more than 0 seconds, and less than a million")
        self._port, self._baud, self._timeout = port, baud, timeout
        self._reader, self._heard = ReplyReader(), False
        self._sequence = secrets.randbelow(_SEQUENCES)  # so that an earlier program's replies do not match
        self.retries = 0
        try:
            patience = timeout + self._seconds(_CHUNK_BYTES)
            self._line = serial.Serial(port, baud, timeout=_POLL_SECONDS, write_timeout=patience, exclusive=True)
        except (OSError, ValueError, OverflowError) as error:
            raise ClausewrightError(
                f"cannot open {port} at {baud:,} baud: {getattr(error, 'strerror', None) or error}; "
                "`python -m serial.tools.list_ports` lists the ports"
            ) from error
        with suppress(AttributeError, ValueError, NotImplementedError):  # only Linux has it, and not for all ports
            self._line.set_low_latency_mode(True)  # an FTDI bridge would keep each reply for 16 ms

    def close(self) -> None:
        with suppress(Exception):  # a port that is gone cannot be flushed, and each system has its own error for that
            self._line.reset_output_buffer()  # or closing would wait for it to drain
        self._line.close()

    def run(
        self, command: Command, bodies: Iterable[bytes], *, reply_bytes: int, work_seconds: float, backlog: int = 0
    ) -> Iterator[tuple[int, Reply]]:
        """Gives one reply for each body, with the body's index. Those that were sent again come out of order.

        It keeps `backlog` bytes on their way beyond the oldest request, so that the line does not wait for replies.
        """
        fresh = (_Request(index, body) for index, body in enumerate(bodies))
        again, awaited, unsent, sent, deadline = deque[_Request](), deque[_Request](), _NOTHING, 0, 0.0
        while True:
            room = awaited[0].end + backlog - sent if awaited else 1
            if room > 0 and not unsent and (following := again.popleft() if again else next(fresh, None)):
                unsent = memoryview(self._encode(command, following))  # so that a long one is not copied
                following.end = sent + len(unsent)
                awaited.append(following)
                continue
            if not awaited:
                return
            chunk = bytes(unsent[: max(0, min(room, _CHUNK_BYTES))])
            unsent, sent = unsent[len(chunk) :], sent + len(chunk)
            advanced = bool(chunk)
            for reply in self._trade(chunk):
                if not any(reply.sequence == each.sequence for each in awaited) or reply.command != command:
                    continue  # late, or repeated
                advanced = True
                while (request := awaited.popleft()).sequence != reply.sequence:  # the board answers in order
                    again.append(self._failed(request))
                if reply.status == Status.CORRUPT:
                    again.append(self._failed(request))
                else:
                    yield request.index, reply
            if advanced and awaited:
                on_their_way = backlog + 2 * (len(awaited[0].body) + reply_bytes)  # each byte may be escaped
                deadline = monotonic() + self._seconds(on_their_way) + work_seconds + self._timeout
            elif awaited and monotonic() > deadline:
                again += [self._failed(awaited.popleft()), *awaited]
                awaited.clear()
            if not awaited:
                unsent = _NOTHING  # the next request's first flag ends this frame

    def _encode(self, command: Command, request: _Request) -> bytes:
        self._sequence = request.sequence = (self._sequence + 1) % _SEQUENCES
        header = HEADER.pack(command, request.sequence)
        return frame((with_checksum(header) if command == Command.LOAD else header) + request.body)

    def _trade(self, chunk: bytes) -> list[Reply]:
        """Sends `chunk`, or with none waits a moment, and gives the replies that have come."""
        try:
            self._line.write(chunk)
            received = self._line.read(self._line.in_waiting or (0 if chunk else 1))
        except OSError as error:
            raise ClausewrightError(f"lost the board on {self._port}: {error}; check its cable") from error
        self._heard |= bool(received)
        return self._reader.feed(received)

    def _failed(self, request: _Request) -> _Request:
        request.failures += 1
        self.retries += 1
        if request.failures < TRIES:
            return request
        what = "no sound reply" if self._heard else "nothing"
        raise ClausewrightError(
            f"{what} came from {self._port} in {TRIES} tries at {self._baud:,} baud; check the port and the cable, "
            "that the board is flashed, and that the baud rate is the one in its build's report"
        )

    def _seconds(self, count: int) -> float:
        return count * BITS_PER_BYTE / self._baud
