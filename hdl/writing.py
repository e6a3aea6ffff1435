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
from clausewright.protection import check_replaceable
from clausewright.stimulus import Stimulus

from .bundle import write_bundle
from .choice import CoreOptions, Target
from .design import Design, Names, checksum
from .header import core_header
from .shapes import packet_for
from .verilog import design_file


def write_verilog(
    model: Composite,
    folder: PathLike,
    *,
    name: str | None = None,
    data: ArrayLike | None = None,
    images: int | None = None,
    **options: Any,
) -> list[Path]:
    """Writes a core and its description, an AXI4-Stream top, test vectors, a bench and a data sheet.

    The `options` are the fields of `CoreOptions`. The test vectors hold `images` images: the first of `data`, or
    synthetic ones. The paths that it gives start with the core's and the description's.
    Every module's and file's name starts with `name`, so that several cores fit one design.
    """
    names = Names(name)
    pixels = None if data is None else Stimulus(model, data).given
    require(images is None or images >= 1, f"images is {images}, and test vectors of none prove nothing; use 1 or more")
    require(pixels is None or len(pixels), "the data holds no images, and test vectors of none prove nothing")
    always = names.core_file, names.description_file, names.axi_file, names.data_sheet_file
    check_replaceable(*(Path(folder, file) for file in always))
    target = CoreOptions(**options).target(model)
    optional = names.packet_file, names.bench_file, names.vector_files  # one export has them, and another may not
    with atomic_files(folder, optional) as staging:  # a folder that cannot be written fails before the slow part
        write_bundle(model, write_core(model, target, staging, names), pixels, images, staging)
        files = [names.core_file, names.description_file, *sorted(path.name for path in staging.iterdir())]
    return [Path(folder, file) for file in dict.fromkeys(files)]


def write_core(model: Composite, target: Target, folder: Path, names: Names, *, portable: bool = True) -> Design:
    """The part of an export that a simulation needs: the core, its description, and an engine's packet."""
    packet, model_fingerprint = packet_for(model, target.shape), fingerprint(model)
    core = target.core(model, portable=portable)
    header = core_header(model, core.ports, model_fingerprint, names)
    (folder / names.core_file).write_bytes(design_file(core, names.core, header))
    if packet is not None:
        (folder / names.packet_file).write_bytes(packet)
    design = Design(
        names.core,
        model.class_names,
        core.ports,
        model_fingerprint,
        checksum(folder / names.core_file),
        target.shape,
        target.chip,
        None if packet is None else checksum(folder / names.packet_file),
    )
    (folder / names.description_file).write_bytes(readable_json(design))
    return design
