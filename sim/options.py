"""What `verify` and `simulate` are to run, and where."""

from dataclasses import dataclass, fields

from clausewright.atomic import PathLike
from clausewright.errors import require
from clausewright.hdl.choice import CoreOptions

_CHOICE_OF_CORE = [field.name for field in fields(CoreOptions)]


@dataclass(frozen=True)
class Options(CoreOptions):
    """Those that make no sense together are refused."""

    simulator: str = "auto"
    design: PathLike | None = None
    """A folder that `write_verilog` wrote. Without one, the model is exported afresh."""
    name: str | None = None
    """As for `write_verilog`. It picks one of several designs in a folder."""
    netlist: bool = False
    """Simulates the gates that Yosys makes of the core, for the board's chip or else an iCE40."""
    port: str | None = None
    """The serial port of a real board, which then takes the simulator's place."""
    baud: int | None = None
    timeout: float | None = None
    """Seconds for the whole run, or for each of a board's replies. Without it, a simulator that stalls is stopped."""

    def __post_init__(self) -> None:
        require(self.baud is None or self.port is not None, f"baud is {self.baud}, but there is no port; name it too")
        self._refuse(
            "port",
            "a board runs the design that it was flashed with",
            "simulator",
            "design",
            "name",
            "netlist",
            *_CHOICE_OF_CORE,
        )
        self._refuse("design", "an exported folder already holds a core", *_CHOICE_OF_CORE)
        super().__post_init__()

    def _refuse(self, option: str, reason: str, *others: str) -> None:
        if getattr(self, option) is not None:
            for other in others:
                left_alone = getattr(self, other) == getattr(Options, other)
                require(left_alone, f"{other} makes no sense with {option}, because {reason}; leave one of them out")
