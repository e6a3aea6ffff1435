# amaranth: UnusedElaboratable=no
"""Writes a core as Verilog."""

from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.atomic import PathLike, atomic_files
from clausewright.errors import require
from clausewright.export import fingerprint
from clausewright.export.readable_json import readable_json

from .bundle import OPTIONAL_FILES, write_bundle
from .design import DESCRIPTION_FILE, PACKET_FILE, VERILOG_FILE, Design, checksum
from .feed import Feed
from .header import core_header
from .shapes import packet_for
from .target import CoreOptions, Target
from .verilog import MODULE, design_file


def write_verilog(
    model: Composite, folder: PathLike, *, data: ArrayLike | None = None, images: int | None = None, **options: Any
) -> list[Path]:
    """Writes a core and its description, an AXI4-Stream top, test vectors, a bench and a data sheet.

    The `options` are the fields of `CoreOptions`. The test vectors hold `images` images: the first of `data`, or
    synthetic ones. The paths that it gives start with the core's and the description's.
    """
    pixels = None if data is None else Feed(model, data).given
    require(images is None or images >= 1, f"images is {images}, and test vectors of none prove nothing; use 1 or more")
    require(pixels is None or len(pixels), "the data holds no images, and test vectors of none prove nothing")
    target = CoreOptions(**options).target(model)
    with atomic_files(folder, OPTIONAL_FILES) as staging:  # a folder that cannot be written fails before the slow part
        write_bundle(model, write_core(model, target, staging), pixels, images, staging)
        names = dict.fromkeys([VERILOG_FILE, DESCRIPTION_FILE, *sorted(path.name for path in staging.iterdir())])
    return [Path(folder, name) for name in names]


def write_core(model: Composite, target: Target, folder: Path, *, portable: bool = True) -> Design:
    """The part of an export that a simulation needs: the core, its description, and an engine's packet."""
    packet, model_fingerprint = packet_for(model, target.shape), fingerprint(model)
    core = target.core(model, portable=portable)
    (folder / VERILOG_FILE).write_bytes(design_file(core, MODULE, core_header(model, core.ports, model_fingerprint)))
    if packet is not None:
        (folder / PACKET_FILE).write_bytes(packet)
    design = Design(
        MODULE,
        model.class_names,
        core.ports,
        model_fingerprint,
        checksum(folder / VERILOG_FILE),
        target.shape,
        target.chip,
        None if packet is None else checksum(folder / PACKET_FILE),
    )
    (folder / DESCRIPTION_FILE).write_bytes(readable_json(design))
    return design
