"""Writes data sets in the forms that people have."""

import io
import struct
import tarfile
import zipfile
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from clausewright import ClausewrightError, load_dataset, make_view
from support.models import composite_of, random_specialist


class Notes(list):
    """A console that keeps what it is told."""

    say = list.append

    def bar(self, task, images):
        return nullcontext(lambda done: None)


def assert_refused(path, message, read=load_dataset, **options):
    with pytest.raises(ClausewrightError, match=message) as raised:
        read(path, **options)
    assert str(path) in str(raised.value)
    assert "\n" not in str(raised.value)


def encoded(pixels, kind="PNG", **settings):
    if isinstance(pixels, np.ndarray):
        pixels = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    pixels.save(stream := io.BytesIO(), kind, **settings)
    return stream.getvalue()


def idx_bytes(array, code=8, shape=None):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *(shape or array.shape)) + array.tobytes()


def npy_bytes(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def csv_bytes(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def write_csv(path, rows):
    path.write_bytes(csv_bytes(rows))
    return path


def write(path, files):
    """`files`, bytes by name, as a folder or as the archive that `path` is named for."""
    if path.suffix in (".zip", ".npz"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif ".tar" in path.suffixes:
        with tarfile.open(path, "w:" + path.suffix[1:]) as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def model_for(dataset, levels=(2, 128)):
    """As `train` would leave it, but with random clauses."""
    split = dataset.train
    shape, classes = split.image_shape, len(split.class_names)
    view = make_view("thermometer", levels=list(levels))
    model = composite_of(
        shape, random_specialist(np.random.default_rng(0), view, shape, (1, 1), classes=classes), classes=classes
    )
    return replace(model, class_names=split.class_names, preparation=split.preparation, provenance=dataset.provenance)
