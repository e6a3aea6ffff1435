"""What the bench plays into the core: in Verilog from files, and in Amaranth's simulator from memories."""

from pathlib import Path

import numpy as np
from amaranth import ClockSignal, Instance, Module, Signal, Value
from amaranth.lib.memory import Memory

from clausewright.arrays import Images
from clausewright.hdl import Ports
from clausewright.hdl.beats import Beats, input_beats
from clausewright.hdl.ports import MODEL


class Tapes:
    """Every beat of each input stream. With a `folder`, they are written there for `tape.v` to read."""

    def __init__(self, ports: Ports, images: Images, packet: bytes | None, folder: Path | None = None) -> None:
        self.beats: dict[str, Beats] = {each.name: input_beats(each, images) for each in ports.inputs}
        if packet is not None:
            last = np.arange(len(packet)) == len(packet) - 1
            self.beats[MODEL] = np.column_stack([np.frombuffer(packet, np.uint8), last])
        self._in_files = folder is not None
        if folder is not None:
            for name, beats in self.beats.items():
                (folder / f"{name}.tape").write_bytes(beats[:, ::-1].tobytes())  # $fread takes the highest byte first

    def play(self, m: Module, name: str, position: Value, read: Value) -> Signal:
        """The beat at `position` when `read` was last high. From read to read it must rise by one, or be 0."""
        beats = self.beats[name]
        beat = Signal(8 * beats.shape[1], name=f"{name}_beat")
        if self._in_files:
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
            words = [int.from_bytes(row.tobytes(), "little") for row in beats]
            m.submodules[f"{name}_tape"] = memory = Memory(shape=len(beat), depth=len(words), init=words)
            port = memory.read_port()
            m.d.comb += [port.addr.eq(position), port.en.eq(read), beat.eq(port.data)]
        return beat
