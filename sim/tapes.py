"""What the bench plays into the core: in Verilog from files, and in Amaranth's simulator from memories."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from amaranth import ClockSignal, Instance, Module, Signal, Value
from amaranth.lib.memory import Memory

from clausewright.hdl import Ports
from clausewright.hdl.beats import Beats
from clausewright.hdl.feed import Feed
from clausewright.hdl.ports import MODEL


class Tapes:
    """Every beat of each input stream. With a `folder`, they are written there for `tape.v` to read."""

    def __init__(self, ports: Ports, feed: Feed, packet: bytes | None, folder: Path | None = None) -> None:
        self._folder, self._words, self._bits = folder, defaultdict[str, list[int]](list), dict[str, int]()
        self.lengths = Counter[str]()
        """The number of beats on each stream."""
        for batch in feed.beats(ports.inputs):
            for stream, beats in zip(ports.inputs, batch, strict=True):
                self._record(stream.name, beats)
        if packet is not None:
            last = np.arange(len(packet)) == len(packet) - 1
            self._record(MODEL, np.column_stack([np.frombuffer(packet, np.uint8), last]))

    def _record(self, name: str, beats: Beats) -> None:
        self.lengths[name] += len(beats)
        self._bits[name] = 8 * beats.shape[1]
        if self._folder is None:
            self._words[name] += (int.from_bytes(row.tobytes(), "little") for row in beats)
        else:
            with (self._folder / f"{name}.tape").open("ab") as tape:
                tape.write(beats[:, ::-1].tobytes())  # $fread takes the highest byte first

    def play(self, m: Module, name: str, position: Value, read: Value) -> Signal:
        """The beat at `position` when `read` was last high. From read to read it must rise by one, or be 0."""
        beat = Signal(self._bits[name], name=f"{name}_beat")
        if self._folder is not None:
            m.submodules[f"{name}_tape"] = Instance(
                "clausewright_tape",
                p_FILE=f"{name}.tape",
                p_BITS=len(beat),
                i_clk=ClockSignal(),
                i_read=read,
                i_first=position == 0,
                o_beat=beat,
            )
        else:
            words = self._words[name]
            m.submodules[f"{name}_tape"] = memory = Memory(shape=len(beat), depth=len(words), init=words)
            port = memory.read_port()
            m.d.comb += [port.addr.eq(position), port.en.eq(read), beat.eq(port.data)]
        return beat
