"""Turns variations of some images into the lines of bits that `bits.cu` reads."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod

import cupy
import numpy as np

from clausewright.arrays import Bytes, Images
from clausewright.inference import slice_views
from clausewright.parallel import batches, thread_map
from clausewright.views import StreamingView, View
from clausewright.views.plain import Array, compute_views

from ..augmentation import Variations
from ..varying import vary as vary_on_host
from .chunks import WORD_IMAGES, bytes_per_image, chunk_images
from .launching import BitKernel, upload, using
from .stencils import Stencils
from .varying import vary

_HOST_BATCH_IMAGES, _HOST_BATCH_BITS = 256, 1 << 25


def free_bytes(gpu: int | None = None) -> int:
    """With what CuPy is keeping for reuse. By default, on the current GPU."""
    with using(gpu):
        return cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes()


def _filled(images: int) -> int:
    return -(-images // WORD_IMAGES) * WORD_IMAGES


class Viewer:
    """It is made and used with one GPU current."""

    def __init__(self, images: Images, threads: int) -> None:
        self.images, self._threads = images, threads
        self._pack_eights, self._stencils = BitKernel("pack_eights"), Stencils()

    @cached_property
    def _uploaded(self) -> Array:
        return upload(self.images)

    def chunk_images(self, views: Sequence[View], more_bytes: int = 0) -> int:
        """How many variations to give to `lines` at once, if the caller takes `more_bytes` for each."""
        waiting = 0 if "_uploaded" in vars(self) else self.images.nbytes
        return chunk_images(bytes_per_image(views, self.images.shape[1:]) + more_bytes, free_bytes() - waiting)

    def lines(self, views: Sequence[View], variations: Variations) -> dict[View, Array]:
        """Bytes shaped (planes, height, width, bytes) for each view. Repeated images fill up a line's last word."""
        whole = np.resize(variations, (_filled(len(variations)), variations.shape[1]))
        return self._lines(
            views, len(whole), lambda: vary(self._uploaded, whole), lambda part: vary_on_host(self.images, whole[part])
        )

    def plain_lines(self, views: Sequence[View]) -> dict[View, Array]:
        """The `lines` of all the images, as they are."""
        whole = np.arange(_filled(len(self.images))) % len(self.images)

        def pixels() -> Array:
            count, height, width, channels = self.images.shape
            padded = cupy.zeros((channels, height, width, len(whole)), np.int16)
            padded[..., :count] = self._uploaded.transpose(3, 1, 2, 0)
            return padded

        return self._lines(views, len(whole), pixels, lambda part: self.images[whole[part]])

    def _lines(
        self, views: Sequence[View], count: int, on_gpu: Callable[[], Array], on_host: Callable[[slice], Images]
    ) -> dict[View, Array]:
        streaming = [view for view in views if isinstance(view, StreamingView)]
        lines: dict[View, Array] = {}
        if streaming:
            planes = compute_views([view.operations for view in streaming], on_gpu(), self._stencils)
            lines.update(zip(streaming, map(self._packed, planes), strict=True))
        # The device works through its queue meanwhile.
        return lines | {view: upload(self._host_lines(view, count, on_host)) for view in views if view not in lines}

    def _packed(self, planes: Array) -> Array:
        packed = cupy.empty((*planes.shape[:3], planes.shape[3] // 8), np.uint8)
        self._pack_eights(packed.size, (cupy.ascontiguousarray(planes), packed))
        return packed

    def _host_lines(self, view: View, count: int, images: Callable[[slice], Images]) -> Bytes:
        height, width, planes = shape = view.output_shape(self.images.shape[1:])
        lines = np.empty((planes, height, width, count // 8), np.uint8)

        def fill(batch: slice) -> None:
            sliced = slice_views([view], images(batch))[0]
            own = lines[..., batch.start // 8 : batch.stop // 8]
            own[...] = sliced.transpose(1, 0, 2, 3)[..., : own.shape[3]]

        size = max(8, min(_HOST_BATCH_IMAGES, _HOST_BATCH_BITS // prod(shape)) // 8 * 8)
        list(thread_map(fill, batches(count, size), self._threads))
        return lines
