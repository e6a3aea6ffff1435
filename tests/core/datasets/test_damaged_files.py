"""Cut, altered and random data files, and those past the limits."""

import gzip
import os
import pickle
import tarfile
import tracemalloc
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import ClausewrightError, load_dataset
from clausewright.datasets import archives
from support.data_files import assert_refused, csv_bytes, encoded, idx_bytes, npy_bytes, write

ROUNDS = int(os.environ.get("CLAUSEWRIGHT_FUZZ_ROUNDS", 60))
PIXELS = np.random.default_rng(0).integers(256, size=(4, 6, 6, 3), dtype=np.uint8)
FOLDERS = {f"{'ab'[index % 2]}/{index}.png": encoded(image) for index, image in enumerate(PIXELS)}
BATCH = {"labels": [1], "data": np.zeros((1, 3072), np.uint8)}
ARRAYS = {"x.npy": npy_bytes(PIXELS[:, :2, :2]), "y.npy": npy_bytes(list("abab"))}
IDX = {"images-idx3-ubyte": idx_bytes(PIXELS[:, 0, :2]), "labels-idx1-ubyte": idx_bytes(np.arange(4, dtype=np.uint8))}

# For each parser: the data set, and the file in it to damage.
CASES = {
    **{name: (name, FOLDERS, "") for name in ("a.zip", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.tar")},
    **{
        kind: ("a", {"a/1.png": encoded(PIXELS[0], kind)}, "a/1.png")
        for kind in ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
    },
    **{name: ("a", files, name) for files in (ARRAYS, IDX) for name in files},
    "pickle": ("a", {"test_batch": pickle.dumps(BATCH, 2)}, "test_batch"),
    "meta": (
        "a",
        {"test_batch": pickle.dumps(BATCH), "batches.meta": pickle.dumps({"label_names": ["a", "b"]})},
        "batches.meta",
    ),
    "table": ("a", {"a.csv": b'id,x,y,set,label\n1,1.5,2,train,a\n2,3,4e2,train,"b"\n3,5,6,test,a\n'}, "a.csv"),
    "paths": ("a", FOLDERS | {"a.csv": csv_bytes([path, path[0]] for path in FOLDERS)}, "a.csv"),
}
CHECKSUMMED = ("a.zip", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.tar", "PNG")


def damaged(content):
    rng, places = np.random.default_rng(0), np.flatnonzero(np.frombuffer(content, np.uint8))
    for turn in range(ROUNDS):
        at = int(rng.choice(places)) + int(rng.integers(2))
        match turn % 6:
            case 0:
                yield content[:at]
            case 1:
                yield content[: at // 4] + rng.bytes(at)
            case 2:
                yield content[:at] + content[rng.choice(places) :][:4] + content[at + 4 :]
            case _:
                yield content[:at] + rng.bytes(1) + content[at + 1 :]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
@pytest.mark.parametrize("case", CASES)
def test_damage_gives_one_line_or_data(tmp_path, case):
    name, files, victim = CASES[case]
    path = write(tmp_path / name, files)
    whole, refused = load_dataset(path), 0
    for content in damaged((path / victim).read_bytes()):
        (path / victim).write_bytes(content)
        try:
            found = load_dataset(path)
        except ClausewrightError as error:
            assert "\n" not in str(error) and str(path) in str(error)
            assert victim in str(error) or not victim.endswith((".png", "ubyte"))
            refused += 1
        else:
            if case in CHECKSUMMED:
                assert_array_equal(found.train.images, whole.train.images)
                assert (found.train.class_names, found.train.labels.tolist()) == (
                    whole.train.class_names,
                    whole.train.labels.tolist(),
                )
    assert refused >= ROUNDS // 6


def test_a_tar_cut_between_files_is_refused(tmp_path):
    file = write(tmp_path / "a.tar", FOLDERS)
    file.write_bytes(file.read_bytes()[:3072])
    assert_refused(file, "cut short")


def huge_png(side):
    content = bytearray(FOLDERS["a/0.png"])
    content[16:24] = side.to_bytes(4) * 2
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    return bytes(content)


def tar_header(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("a/1.png")
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/1.png": huge_png(11_000)}, "more than 120,000,000 pixels"),
        ({"a/1.png": huge_png(100_000)}, "more than 120,000,000 pixels"),
        ({"a.tar.gz": gzip.compress(tar_header(1 << 30))}, "unpacks to"),
        (
            {
                "images-idx3-ubyte.gz": gzip.compress(idx_bytes(PIXELS[0], shape=(1 << 20, 32, 32))),
                "labels-idx1-ubyte": IDX["labels-idx1-ubyte"],
            },
            "unpacks to",
        ),
        (
            {
                "images-idx3-ubyte.gz": gzip.compress(idx_bytes(PIXELS[0], shape=(4, 9000, 9000))),
                "labels-idx1-ubyte": IDX["labels-idx1-ubyte"],
            },
            "between 1 and 512",
        ),
        ({"x.npy": b"not read", "y.npy": npy_bytes(np.arange(65_537))}, "65,537 classes"),
    ],
    ids=range(6),
)
def test_what_passes_a_limit_is_refused_before_it_is_read(tmp_path, files, message):
    assert_refused(write(tmp_path, files), message)


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.csv.gz"])
def test_a_decompression_bomb_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED", 0)
    monkeypatch.setattr(archives, "_MAX_RATIO", 20)
    if name == "a.csv.gz":
        write(tmp_path, {name: gzip.compress(b"1,a\n" * (1 << 20))})
    else:
        write(tmp_path / name, {f"a/{index}.png": bytes(1 << 16) for index in range(64)})
    assert_refused(tmp_path / name, "unpacks to")


LONG_TEXT = b"X" + (1 << 16).to_bytes(4, "little") + bytes(1 << 16)


@pytest.mark.parametrize(
    "content",
    [
        b"Nr" + (1 << 22).to_bytes(4, "little") + b".",  # a high index in the memo
        b"\x96" + (1 << 26).to_bytes(8, "little") + b".",  # a length with nothing after it
        LONG_TEXT + b"X\x06\0\0\0latin1\x86q\0" + b"Nh\0R" * 1000 + b".",  # one text, encoded many times
        b"B" + LONG_TEXT[1:] + b"q\0" + b"}h\0Ns" * 1000 + b".",  # one key, decoded many times
    ],
    ids=["memo", "length", "text", "key"],
)
def test_a_small_pickle_cannot_fill_the_memory(tmp_path, content):
    write(tmp_path, {"test_batch": content})
    tracemalloc.start()
    try:
        assert_refused(tmp_path, "test_batch: ")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
