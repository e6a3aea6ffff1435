"""The JSON file that describes an exported core, and tells whether its files are still as they were written."""

import hashlib
from pathlib import Path

import msgspec

from clausewright import ClausewrightError, Composite
from clausewright.atomic import PathLike
from clausewright.errors import require
from clausewright.export import fingerprint

from .cost import Chip
from .ports import Ports
from .shapes import CoreShape
from .target import Target
from .verilog import MODULE
from .wired import Wired

VERILOG_FILE = f"{MODULE}.v"
DESCRIPTION_FILE = f"{MODULE}.json"
PACKET_FILE = "clausewright_model.bin"


class Design(msgspec.Struct, frozen=True):
    """The content of `DESCRIPTION_FILE`. The defaults are for files that an earlier version wrote."""

    module: str
    class_names: tuple[str, ...]
    ports: Ports
    model_fingerprint: str
    verilog_sha256: str
    shape: CoreShape = Wired()
    chip: Chip | None = None
    packet_sha256: str | None = None

    def __post_init__(self) -> None:
        ports = self.ports  # from which a bench is built
        require(
            all(min(*each.shape, each.width) >= 1 and each.shape[1] % each.width == 0 for each in ports.inputs)
            and 1 <= ports.sum_bits <= 128
            and all(0 <= clocks < 2**48 for clocks in (ports.cycles_per_image, ports.latency)),
            "its ports have a size that cannot be",
        )

    @property
    def target(self) -> Target:
        return Target(self.shape, self.chip)


def read_design(folder: PathLike) -> Design:
    """The description of the design that `write_verilog` left in `folder`."""
    _require_files(folder, VERILOG_FILE, DESCRIPTION_FILE)
    path = Path(folder, DESCRIPTION_FILE)
    try:
        design = msgspec.json.decode(path.read_bytes(), type=Design)
    except (ValueError, RecursionError) as error:
        raise ClausewrightError(f"cannot read {path}: {error}; export the Verilog again") from error
    if design.ports.loads_model:
        _require_files(folder, PACKET_FILE)
    return design


def design_faults(model: Composite, folder: PathLike) -> tuple[str, ...]:
    """Why the files in `folder` are not those that `model` was exported to. It needs no image."""
    design, faults = read_design(folder), []
    if design.model_fingerprint != fingerprint(model):
        faults.append(f"the design in {folder} was exported from a different model")
    recorded = {VERILOG_FILE: design.verilog_sha256}
    if design.ports.loads_model:
        recorded[PACKET_FILE] = design.packet_sha256 or ""
    paths = (Path(folder, name) for name in recorded)
    faults += [
        f"{path} has been changed since it was exported" for path in paths if checksum(path) != recorded[path.name]
    ]
    return tuple(faults)


def checksum(path: Path) -> str:
    content = path.read_bytes()
    if path.name == VERILOG_FILE:
        content = content.replace(b"\r\n", b"\n")  # Git may change the line ends
    return hashlib.sha256(content).hexdigest()


def _require_files(folder: PathLike, *names: str) -> None:
    for name in names:
        require(Path(folder, name).is_file(), f"there is no {name} in {folder}; export the Verilog there first")
