"""The camera's own frames in a data set, for feeding to a device."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Bytes, Integers
from ..capture import Camera
from ..errors import naming
from .options import Options
from .preparing import Preparer
from .stored import Content, StoredArray

if TYPE_CHECKING:
    from ..composite import Composite


def device_frames(content: Content, model: "Composite", places: Integers) -> Bytes | None:
    """The frames at those of the rising `places` that there are; None unless they are all whole frames."""
    camera, frames, start = model.capture, [], 0
    if not isinstance(camera, Camera):
        return None
    if isinstance(content, StoredArray):
        if not Preparer(Options(model)).holds_frames(content):
            return None
        for batch in content.batches():
            frames.append(camera.as_input(batch[places[(places >= start) & (places < start + len(batch))] - start]))
            start += len(batch)
    else:
        from .image_files import ImageMaker, frame_counts

        maker, counts = ImageMaker(model.image_shape[:2], model.preparation), frame_counts(content, camera)
        owners, starts = np.searchsorted(counts.cumsum(), places, side="right"), counts.cumsum() - counts
        found = {}
        for index in sorted(set(owners.tolist()) - {len(content)}, key=lambda index: content[index].position):
            with naming(content[index].path):
                whole = maker.frames(maker.decode(content[index], content[index].read()))
            if whole is None:
                return None
            found[index] = whole[places[owners == index] - starts[index]]
        frames = [found[index] for index in sorted(found)]
    return np.concatenate(frames)  # type: ignore[arg-type]
