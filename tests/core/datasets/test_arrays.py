"""CIFAR, IDX and NumPy files, and unlabelled images: as people have them, and damaged."""

import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.io import imsave

from clausewright import ClausewrightError
from clausewright.datasets import load_dataset, load_split, read_images
from support.data_files import assert_refused, idx_bytes
from support.models import random_images
from support.photographs import photo_crops
from support.public_data import mnist_test_images, public

CIFAR_IMAGES = random_images(np.random.default_rng(0), 200, (32, 32, 3))
CIFAR_LABELS = (np.arange(200) * 7 % 10).astype(np.uint8)
CIFAR_NAMES = ("sea lion", "猫", *"cdefghij")
IMAGES = random_images(np.random.default_rng(1), 6, (5, 4))
LABELS = np.array([7, 3, 9, 3, 7, 9], np.uint8)
KERAS = {"x_train": IMAGES[:4], "y_train": LABELS[:4], "x_test": IMAGES[4:], "y_test": LABELS[4:]}


@pytest.fixture
def cifar(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    records = np.column_stack([CIFAR_LABELS, CIFAR_IMAGES.transpose(0, 3, 1, 2).reshape(200, -1)])
    for index in range(5):
        records[10 * index : 10 * index + 10].tofile(folder / f"data_batch_{index + 1}.bin")
    records[50:].tofile(folder / "test_batch.bin")
    (folder / "batches.meta.txt").write_text("\n".join(CIFAR_NAMES) + "\n\n", "utf-8")
    return folder


def write_idx(folder, pattern="{}-{}-idx{}-ubyte", sets=("train", "t10k")):
    folder.mkdir(exist_ok=True)
    for name, part in zip(sets, (slice(4), slice(4, None)), strict=False):
        for content, array in (("images", IMAGES[part]), ("labels", LABELS[part])):
            file = folder / pattern.format(name, content, array.ndim)
            file.write_bytes(gzip.compress(idx_bytes(array)) if file.suffix == ".gz" else idx_bytes(array))
    return folder


def write_npz(folder, arrays, save=np.savez):
    save(folder / "data.npz", **arrays)
    return folder / "data.npz"


def assert_is_the_sample(dataset):
    assert dataset.train.class_names == dataset.test.class_names == ("3", "7", "9")
    assert_array_equal(np.concatenate([dataset.train.images, dataset.test.images]), IMAGES[..., None])
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([1, 0, 2, 0], [1, 2])
    assert dataset.train.images.flags.c_contiguous


def test_cifar_from_its_folder_or_the_one_above(cifar):
    for dataset in (load_dataset(cifar), load_dataset(str(cifar.parent))):
        for split, part in ((dataset.train, slice(50)), (dataset.test, slice(50, None))):
            assert_array_equal(split.images, CIFAR_IMAGES[part])
            assert_array_equal(split.labels, CIFAR_LABELS[part])
            assert split.class_names == CIFAR_NAMES


def test_cifars_names_from_windows_or_missing(cifar):
    (cifar / "batches.meta.txt").write_bytes(" \r\n".join(CIFAR_NAMES).encode("utf-8-sig"))
    assert load_split(cifar).class_names == CIFAR_NAMES
    (cifar / "batches.meta.txt").unlink()
    assert load_split(cifar).class_names == tuple("0123456789")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data_batch_2.bin", bytes(5000), "data_batch_2.bin: .*cut short"),
        ("test_batch.bin", b"", "test_batch.bin: its 0 bytes"),
        ("data_batch_5.bin", None, "data_batch_5.bin: "),
        ("test_batch.bin", b"\x0a" * 3073, "test split: label 10 is not an index"),
        ("batches.meta.txt", b"\n", "batches.meta.txt: it has 0 lines"),
        ("batches.meta.txt", "\n".join(["Classes:", *CIFAR_NAMES]).encode(), "it has 11 lines"),
        ("batches.meta.txt", b"a\nb\n", "not an index into the 2 class names"),
        ("batches.meta.txt", "a\nb".encode("utf-16"), "batches.meta.txt: 'utf-8' codec"),
    ],
    ids=range(8),
)
def test_a_damaged_cifar_is_named(cifar, name, content, message):
    if content is None:
        (cifar / name).unlink()
    else:
        (cifar / name).write_bytes(content)
    assert_refused(cifar, message)


@pytest.mark.parametrize(
    "pattern",
    ["{}-{}-idx{}-ubyte", "{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte", "emnist-digits-{}-{}-idx{}-ubyte.gz"],
)
def test_idx_names_as_people_have_them(tmp_path, pattern):
    folder = write_idx(tmp_path / "raw", pattern)
    (folder / "._train-images-idx3-ubyte").write_bytes(b"macOS")
    (folder / "t10k-images.idx3.ubyte").mkdir()
    assert_is_the_sample(load_dataset(folder))
    assert_is_the_sample(load_dataset(tmp_path))


def test_idx_both_packed_and_unpacked_and_with_wide_labels(tmp_path):
    write_idx(write_idx(tmp_path), "{}-{}-idx{}-ubyte.gz")
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx_bytes(LABELS[:4].astype(">i4"), 0x0C))
    assert_is_the_sample(load_dataset(tmp_path))


def test_mnist():
    mnist = load_dataset(public("mnist"))
    assert_array_equal(mnist.test.images, mnist_test_images())
    assert (len(mnist.train), mnist.train.labels[:5].tolist()) == (60_000, [5, 0, 4, 1, 9])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an IDX header"),
        (gzip.compress(idx_bytes(IMAGES[:4])), "end its name in .gz"),
        (idx_bytes(IMAGES[:4])[:9], "cut short inside its header"),
        (idx_bytes(IMAGES[:4])[:-1], "only 79 follow"),
        (idx_bytes(IMAGES[:4]) + b"\0", "more follow"),
        (idx_bytes(IMAGES[:3]), "3 images and 4 labels"),
        (idx_bytes(IMAGES[:0]), "no images"),
        (idx_bytes(LABELS[:4]), r"images have shape \(4,\)"),
    ],
    ids=range(8),
)
def test_a_damaged_idx_file_is_named(tmp_path, content, message):
    (write_idx(tmp_path) / "train-images-idx3-ubyte").write_bytes(content)
    assert_refused(tmp_path, f"train-images-idx3-ubyte.*{message}")


def test_an_incomplete_or_ambiguous_folder_is_refused(tmp_path, cifar):
    folder = write_idx(tmp_path / "mnist")
    assert_refused(tmp_path, r"more than one data set \('cifar-10-batches-bin', 'mnist'\)")
    (folder / "t10k-labels-idx1-ubyte").unlink()
    assert_refused(folder, "'t10k-images-idx3-ubyte' has no labels file")
    assert_refused(write_idx(tmp_path / "emnist", sets=("digits-train", "letters-train")), "keep one a folder")


def test_a_path_with_no_data_set_says_what_is_expected(tmp_path):
    assert_refused(tmp_path / "absent", "no such file")
    (tmp_path / "notes").write_bytes(b"words")
    assert_refused(tmp_path, "no data set in this folder; give a folder for each class")
    assert_refused(tmp_path / "notes", "not a data set; give a folder for each class")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "arrays",
    [
        KERAS,
        {name.replace("x", "X"): array for name, array in KERAS.items()},
        {name: array[..., None] for name, array in KERAS.items()},
        {name: np.asfortranarray(array, ">f4") for name, array in KERAS.items()},
        KERAS | {"y_train": LABELS[:4].astype(str), "y_test": LABELS[4:].astype(bytes)},
        KERAS | {"y_train": [1, 0, 2, 0], "y_test": [1, 2], "class_names": ["3", "7", "9"]},
        dict(zip(["train_images", "train_labels", "test_images", "test_labels"], KERAS.values(), strict=True)),
    ],
)
def test_npz_as_people_have_it(tmp_path, arrays, save):
    file = write_npz(tmp_path, arrays, save)
    assert_is_the_sample(load_dataset(file))
    assert load_split(file).labels.tolist() == [1, 2]
    assert load_split(file, "train").labels.tolist() == [1, 0, 2, 0]


@pytest.mark.parametrize("names", [("images", "labels"), ("x", "y")])
def test_an_unsplit_file_is_for_training_and_is_the_only_split(tmp_path, names):
    file = write_npz(tmp_path, dict(zip(names, (IMAGES, LABELS), strict=True)))
    dataset = load_dataset(file)
    assert (len(dataset.train), dataset.test, len(load_split(file, "test"))) == (6, None, 6)


def test_a_class_that_only_the_test_split_has_is_shared(tmp_path):
    dataset = load_dataset(write_npz(tmp_path, KERAS | {"y_test": [1, 9]}))
    assert (dataset.train.class_names, dataset.train.labels.tolist()) == (("1", "3", "7", "9"), [2, 1, 3, 1])


def test_evaluation_reads_no_training_image(tmp_path, cifar):
    (cifar / "data_batch_1.bin").write_bytes(b"")
    assert len(load_split(cifar)) == 150
    assert len(load_split(write_npz(tmp_path, KERAS | {"x_train": np.array([None])}))) == 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "holds no arrays"),
        ({"arr_0": IMAGES}, "holds 'arr_0'; name the arrays"),
        ({"x": IMAGES}, "lacks 'y'"),
        ({"x": IMAGES, "X": IMAGES, "y": LABELS}, "differ only in case"),
        (KERAS | {"images": IMAGES, "labels": LABELS}, "more than one way"),
        (KERAS | {"y_test": LABELS}, "x_test and y_test: there are 2 images and 6 labels"),
        (KERAS | {"y_test": ["a", "b"]}, "numbers and the other's are strings"),
        (KERAS | {"y_test": np.array(["a", "b"], object)}, "y_test: it holds pickled"),
        (KERAS | {"x_test": IMAGES[4:] / 2}, "x_test and y_test: .*scale and round"),
        (KERAS | {"x_test": IMAGES[4:, 1:]}, "2×4×4, but the training split has images of 5×4×1"),
        (KERAS | {"x_test": IMAGES[:0], "y_test": LABELS[:0]}, "no images"),
        (KERAS | {"class_names": ["a", "b", "c"]}, "label 7 is not an index"),
        (KERAS | {"class_names": "cat"}, r"class_names: .*class names have shape \(\)"),
    ],
)
def test_a_faulty_npz_is_named(tmp_path, arrays, message):
    assert_refused(write_npz(tmp_path, arrays), message)


@pytest.mark.parametrize("count", [2**26, 2**32 - 1])
def test_a_lying_header_allocates_nothing(tmp_path, count):
    (write_idx(tmp_path) / "train-images-idx3-ubyte").write_bytes(idx_bytes(IMAGES, shape=(count, 5, 4)))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "u1", "fortran_order": False, "shape": (count, 5, 4)})
    with zipfile.ZipFile(write_npz(tmp_path, {"y": LABELS}), "a") as archive:
        archive.writestr("x.npy", header.getvalue())
    tracemalloc.start()
    try:
        assert_refused(tmp_path, "its header promises")
        assert_refused(tmp_path / "data.npz", "its header promises")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_damaged_index_cannot_hide_the_class_names(tmp_path):
    file = write_npz(tmp_path, {"x": IMAGES, "y": LABELS, "class_names": CIFAR_NAMES})
    file.write_bytes(b"glass_names".join(file.read_bytes().rsplit(b"class_names", 1)))
    assert_refused(file, "glass_names")


def mutations(content, count=150):
    rng = np.random.default_rng(0)
    for _ in range(count):
        at = int(rng.integers(len(content)))
        yield content[:at] + (rng.bytes(1) + content[at + 1 :] if rng.random() < 0.8 else b"")


@pytest.mark.parametrize("form", ["npz", "compressed", "gz"])
def test_a_changed_byte_is_refused_or_harmless(tmp_path, form):
    if form == "gz":
        path = write_idx(tmp_path, "{}-{}-idx{}-ubyte.gz")
        file = path / "train-images-idx3-ubyte.gz"
    else:
        path = file = write_npz(tmp_path, KERAS, np.savez if form == "npz" else np.savez_compressed)
    refusals = []
    for content in mutations(file.read_bytes()):
        file.write_bytes(content)
        try:
            assert_is_the_sample(load_dataset(path))
        except ClausewrightError as error:
            refusals.append(str(error))
    assert len(refusals) > 75
    assert all(str(path) in refusal and "\n" not in refusal for refusal in refusals)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_changed_npy_header_is_refused_or_harmless(tmp_path):
    file = tmp_path / "images.npy"
    np.save(file, IMAGES)
    whole, refused = file.read_bytes(), 0
    for header in mutations(whole[:128], 400):
        file.write_bytes(header + whole[128:])
        try:
            assert_array_equal(read_images([file], (5, 4, 1))[0], IMAGES[..., None])
        except ClausewrightError:
            refused += 1
    assert refused > 200


@pytest.mark.filterwarnings("ignore:.*low contrast")
@pytest.mark.parametrize("suffix", [".png", ".PNG", ".bmp", ".tif"])
def test_pictures_are_read_in_rgb_or_grey(tmp_path, suffix):
    [picture] = photo_crops(1, (6, 9, 3))
    paths = [tmp_path / f"猫 é{suffix}", tmp_path / f"grey{suffix}"]
    imsave(paths[0], picture)
    imsave(paths[1], picture[..., 0])
    images, names = read_images(paths, (6, 9, 3))
    assert names == list(map(str, paths))
    assert_array_equal(images, [picture, picture[..., [0, 0, 0]]])
    grey = read_images(paths, (6, 9, 1))[0][..., 0]
    assert abs(grey[0] - picture @ [0.299, 0.587, 0.114]).max() < 0.51
    assert_array_equal(grey[1], picture[..., 0])


def test_arrays_of_one_image_or_many(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("one.npy", IMAGES[0])
    np.save("many.npy", IMAGES[1:3, ..., None])
    np.savez("only.npz", IMAGES[3, ..., None])
    np.savez("keras.npz", **KERAS)
    images, names = read_images(["one.npy", "many.npy", "only.npz", "keras.npz"], (5, 4, 1))
    assert_array_equal(images, IMAGES[..., None])
    assert names == [
        "one.npy",
        "many.npy[0]",
        "many.npy[1]",
        "only.npz:arr_0",
        "keras.npz:x_test[0]",
        "keras.npz:x_test[1]",
    ]


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_picture_that_cannot_be_used_is_named(tmp_path, suffix):
    def reader(shape):
        return lambda path: read_images([path], shape)

    file = tmp_path / f"photo{suffix}"
    assert_refused(file, "No such file", reader((60, 90, 3)))
    imsave(file, photo_crops(1, (60, 90, 3))[0])
    assert read_images([file], (60, 90, 3))[0].shape == (1, 60, 90, 3)
    assert_refused(file, "60×90×3, but the model takes images of 90×60×3", reader((90, 60, 3)))
    assert_refused(file, "takes 2 channels", reader((60, 90, 2)))
    whole = file.read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2]):
        file.write_bytes(content)
        assert_refused(file, "damaged", reader((60, 90, 3)))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": IMAGES}, "holds 'a', 'b'; save one array"),
        ({"images": IMAGES[:0]}, "no images"),
        ({"images": IMAGES.swapaxes(1, 2)}, "6×4×5, but the model takes images of 5×4×1"),
        ({"images": IMAGES / 2}, "scale and round"),
    ],
)
def test_an_array_that_cannot_be_used_is_named(tmp_path, arrays, message):
    assert_refused(write_npz(tmp_path, arrays), message, lambda path: read_images([path], (5, 4, 1)))
