"""Talks to a flashed board over a serial port."""

import os
from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from clausewright import ClausewrightError, Composite
from clausewright.arrays import Integers
from clausewright.atomic import PathLike
from clausewright.errors import require
from clausewright.hdl.boards.pll import SLOWEST_MHZ
from clausewright.hdl.engine import Engine, model_id
from clausewright.hdl.link.protocol import CLASS_BYTES, Command, Description, Status, model_record, wired_model_id
from clausewright.hdl.link.uart import DEFAULT_BAUD
from clausewright.hdl.ports import REFUSALS, Verdict, input_streams
from clausewright.hdl.shapes import CoreShape
from clausewright.hdl.wired import Wired
from clausewright.parallel import Progress, no_progress
from clausewright.stimulus import Stimulus

from .exchange import Exchange
from .frames import Reply

_TIMEOUT = 1.0
_BOOT_SECONDS = 3.0  # to read the largest model from the flash, as a board does after a load that fails
_LONG_REPLY = 512

_REBUILD = "build a bitstream for this model (clausewright build), and flash it"


class BoardState(NamedTuple):
    shape: CoreShape
    model_id: int | None
    """None if an engine holds no model."""
    description: Description


class BoardDriver:
    """An open serial port to a board. No call waits for ever, and each fault is a `ClausewrightError`.

    `timeout` is the seconds that a reply may take, beyond what the link and the core need. A request that gets no
    sound reply is sent up to five times.
    """

    def __init__(self, port: PathLike, *, baud: int | None = None, timeout: float | None = None) -> None:
        self._name = f"the board on {os.fspath(port)}"
        baud, timeout = DEFAULT_BAUD if baud is None else baud, _TIMEOUT if timeout is None else timeout
        self._exchange = Exchange(os.fspath(port), baud, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._exchange.close()

    @property
    def retries(self) -> int:
        """How many requests or replies have been lost so far. On a good cable it stays 0."""
        return self._exchange.retries

    def describe(self) -> BoardState:
        """Asks the board what core it has, and what model."""
        reply = self._ask(Command.DESCRIBE, b"", 0)
        description = Description.decode(reply.body)
        try:
            shape = msgspec.json.decode(description.shape, type=CoreShape)
        except msgspec.DecodeError as error:
            raise ClausewrightError(f"{self._name} has a core of another version ({error}); {_REBUILD}") from error
        return BoardState(shape, reply.model_id if reply.loaded else None, description)

    def classify(
        self, model: Composite, images: ArrayLike, *, progress: Progress = no_progress
    ) -> tuple[Integers, Integers]:
        """The board's class sums, (images, classes), and its answers. It must hold `model`."""
        feed, state = Stimulus(model, images), self.describe()
        self._check_holds(state, model)
        facts = state.description
        sums, classes = np.zeros((len(feed), model.classes), np.int64), np.zeros(len(feed), np.int64)
        for index, reply in self._exchange.run(
            Command.CLASSIFY,
            _bodies(model, feed),
            reply_bytes=facts.bytes_per_image,
            work_seconds=facts.latency / (SLOWEST_MHZ * 1e6),
            backlog=facts.backlog,
        ):
            require(
                reply.loaded and reply.model_id == state.model_id,
                f"{self._name} lost its model during the run, perhaps with its power; load the model again",
            )
            self._check_status(reply, len(reply.body) == facts.answer_bytes)
            starts = range(0, model.classes * facts.sum_bytes, facts.sum_bytes)
            sums[index] = [int.from_bytes(reply.body[k : k + facts.sum_bytes], "little", signed=True) for k in starts]
            classes[index] = int.from_bytes(reply.body[-CLASS_BYTES:], "little")
            progress(1)
        return sums, classes

    def load(self, model: Composite) -> int:
        """Gives an engine `model`, which it holds until its power goes off, and returns the model's id."""
        return self.load_packet(self._pack(self._engine(), model))

    def load_packet(self, packet: bytes) -> int:
        """As `load`, for a model that is already packed. After a refusal the board reads its flash again."""
        self._engine()
        reply = self._ask(Command.LOAD, model_record(packet), _BOOT_SECONDS)
        if (verdict := Verdict(reply.verdict)) != Verdict.ACCEPTED:
            cause = REFUSALS.get(verdict, f"its verdict was {verdict.name}")
            holds = f"the model {reply.model_id:08x}" if reply.loaded else "no model"
            raise ClausewrightError(f"{self._name} refused the model as {cause}, and holds {holds}; {_REBUILD}")
        return reply.model_id

    def _engine(self) -> Engine:
        shape = self.describe().shape
        if isinstance(shape, Wired):
            raise ClausewrightError(f"{self._name} has a wired core, whose model is fixed; {_REBUILD}")
        return shape

    def _pack(self, shape: Engine, model: Composite) -> bytes:
        try:
            return shape.pack(model)
        except ClausewrightError as error:
            raise ClausewrightError(
                f"the engine of {self._name} cannot run this model ({error}); {_REBUILD}"
            ) from error

    def _check_holds(self, state: BoardState, model: Composite) -> None:
        if isinstance(state.shape, Wired):
            wanted, fix = wired_model_id(model), _REBUILD
        else:
            wanted, fix = model_id(self._pack(state.shape, model)), "load this one (clausewright load)"
        holds = "no model" if state.model_id is None else f"another model (id {state.model_id:08x}, not {wanted:08x})"
        require(state.model_id == wanted, f"{self._name} holds {holds}; {fix}")

    def _ask(self, command: Command, body: bytes, work_seconds: float) -> Reply:
        [(_, reply)] = self._exchange.run(command, [body], reply_bytes=_LONG_REPLY, work_seconds=work_seconds)
        self._check_status(reply, True)
        return reply

    def _check_status(self, reply: Reply, whole: bool) -> None:
        require(
            reply.status == Status.OK and whole,
            f"{self._name} did not follow {Command(reply.command).name} (status {reply.status}); {_REBUILD}",
        )


def run_on_board(
    model: Composite,
    images: ArrayLike,
    port: PathLike,
    *,
    baud: int | None = None,
    timeout: float | None = None,
    progress: Progress = no_progress,
) -> tuple[Integers, Integers]:
    """The class sums and the classes that the board on `port` gives for `images`."""
    with BoardDriver(port, baud=baud, timeout=timeout) as board:
        return board.classify(model, images, progress=progress)


def _bodies(model: Composite, feed: Stimulus) -> Iterator[bytes]:
    for batch in feed.packed([each.host_view for each in input_streams(model)]):
        yield from map(bytes, np.hstack(batch))
