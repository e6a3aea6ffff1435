"""A one-hot state machine. Yosys leaves Amaranth's in binary, which is too slow for a small FPGA at 48 MHz."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream

from ..pipeline import wire


class OneHotFsm:
    """`fsm[name]` is high during that state. Call `finish` after the last `go`."""

    def __init__(self, m: Module, first: str) -> None:
        self._m, self._first, self._current = m, first, first
        self._flags: dict[str, Signal] = {}
        self._moves: list[tuple[str, str, Signal]] = []
        self._offers: list[tuple[str, Value, Value]] = []

    def __getitem__(self, name: str) -> Signal:
        if name not in self._flags:
            self._flags[name] = Signal(name=name, init=name == self._first)
        return self._flags[name]

    @contextmanager
    def at(self, name: str) -> Iterator[None]:
        self._current = name
        with self._m.If(self[name]):
            yield

    def go(self, name: str, when: Value | bool = True) -> None:
        """Within `at`, and any conditions there: the next clock is in state `name`. One `go` at most may hold."""
        self._moves.append((self._current, name, wire(self._m, f"to_{name}", Value.cast(when))))

    def send(self, name: str, values: Sequence[Value], ready: Value, then: str) -> None:
        """Adds states, from `name` on, that each offer one of `values` until it is taken."""
        names = [name, *(f"{name}_{index}" for index in range(1, len(values)))]
        for here, following, value in zip(names, [*names[1:], then], values, strict=True):
            self.offer(here, value)
            with self.at(here):
                self.go(following, ready)

    def offer(self, name: str, value: Value, valid: Value | bool = True) -> None:
        self._offers.append((name, value, Value.cast(valid)))

    def finish(self, o: stream.Interface | None = None) -> None:
        """Makes the registers, and drives `o` with what is offered."""
        for name in dict.fromkeys([self._first, *(name for move in self._moves for name in move[:2])]):
            enters = Cat(taken for _, target, taken in self._moves if target == name).any()
            leaves = Cat(taken for source, _, taken in self._moves if source == name).any()
            self._m.d.sync += self[name].eq(enters | self[name] & ~leaves)
        if o is not None:
            payload = Const(0)
            for name, value, _ in self._offers:
                payload |= Mux(self[name], value, 0)
            valid = Cat(self[name] & valid for name, _, valid in self._offers).any()
            self._m.d.comb += [Value.cast(o.payload).eq(payload), o.valid.eq(valid)]
