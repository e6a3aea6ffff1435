import json
import subprocess
import time
import tracemalloc
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clausewright import Clauses, Composite, Geometry, Specialist, make_view
from clausewright.export import fingerprint, write_masks
from clausewright.export.masks import signed_width
from clausewright.views import View
from support.hardware import (
    need,
    random_model,
    small_case,
    with_changed_weight,
    with_first_specialist,
    with_flipped_include,
)
from support.models import composite_of, plain_fired, random_images
from support.public_data import public, published_chip


def class_sums_from(description, arrays, images):
    sums = np.tile(arrays["bias"], (len(images), 1))
    for index, entry in enumerate(description["specialists"]):
        planes = msgspec.convert(entry["view"], View).planes(images)
        fired = plain_fired(Geometry(**entry["geometry"]), arrays[f"include_{index}"].astype(bool), planes)
        weights = arrays[f"weights_{index}"].astype(np.int64).reshape(fired.shape[1], -1)
        if not entry["shared_weights"]:
            weights = weights * (arrays[f"owners_{index}"].reshape(-1, 1) == np.arange(sums.shape[1]))
        sums += arrays["multipliers"][index] * (fired @ weights)
    return sums


def load_with_readmemh(folder, tables):
    """Every field of every table, as Icarus reads it."""
    declarations, statements = [], []
    for name, table in tables.items():
        words, bits, field = table["words"], table["word_bits"], table["field_bits"]
        value = f"{name}[w][f +: {field}]"
        declarations.append(f"reg [{bits - 1}:0] {name} [0:{words - 1}];")
        statements.append(
            f'$readmemh("{name}.hex", {name}); '
            f"for (w = 0; w < {words}; w = w + 1) for (f = 0; f < {bits}; f = f + {field}) "
            f'$write("%0d ", {value if name.startswith("include") else f"$signed({value})"}); $display;'
        )
    source = ["module reader; integer w, f;", *declarations, "initial begin", *statements, "end endmodule"]
    (folder / "reader.v").write_text("\n".join(source))
    subprocess.run(["iverilog", "-o", "reader", "reader.v"], cwd=folder, check=True)
    lines = subprocess.check_output(["vvp", "reader"], cwd=folder, text=True).splitlines()
    # A warning about a word's width or count would be a line too many.
    return {
        name: np.array(line.split(), np.int64).reshape(table["words"], -1)
        for (name, table), line in zip(tables.items(), lines, strict=True)
    }


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_the_npz_alone_gives_the_class_sums(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    images = random_images(rng, 5, model.image_shape)
    with np.load(write_masks(model, tmp_path_factory.mktemp("masks"))[0], allow_pickle=False) as arrays:
        description = json.loads(arrays["description"].item())
        np.testing.assert_array_equal(class_sums_from(description, arrays, images), model.class_sums(images))
    assert description["class_names"] == list(model.class_names)


@pytest.mark.parametrize("seed", range(5))
def test_the_hex_files_load_in_icarus_and_give_the_class_sums(tmp_path, seed):
    need("icarus")
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    images = random_images(rng, 5, model.image_shape)
    write_masks(model, tmp_path)
    description = json.loads((tmp_path / "masks.json").read_text())
    arrays = load_with_readmemh(tmp_path, description["tables"])
    arrays["bias"] = arrays["bias"].ravel()
    np.testing.assert_array_equal(class_sums_from(description, arrays, images), model.class_sums(images))


def test_the_published_chips_pixel_literals_and_weights_come_back_in_its_order(tmp_path):
    golden, exported = (
        np.load(public("golden/convcotm-mnist.npz")),
        np.load(write_masks(published_chip()[0], tmp_path)[0]),
    )
    live, pixels = exported["include_0"].any(1), np.r_[36:136, 172:272]
    assert live.sum() > 120
    np.testing.assert_array_equal(exported["include_0"][live][:, pixels], golden["include"][live][:, pixels])
    np.testing.assert_array_equal(exported["weights_0"], golden["weights"].T)


def test_the_files_are_those_listed_and_do_not_depend_on_the_time(tmp_path, monkeypatch):
    model, _ = small_case()
    first = write_masks(model, tmp_path / "first")
    monkeypatch.setattr(time, "time", lambda: 1.9e9)
    second = write_masks(model, tmp_path / "second")
    assert sorted(first) == sorted((tmp_path / "first").glob("[!.]*"))
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_large_masks_are_never_whole_in_memory(tmp_path):
    count, geometry = 40_000, Geometry(32, 32, 24, 5, 5)
    clauses = Clauses(geometry, np.arange(count + 1), np.arange(count) % 1200, np.tile([0, 28, 0, 28], (count, 1)))
    specialist = Specialist("big", make_view("thermometer"), clauses, np.ones(count, int), np.arange(count) % 3)
    tracemalloc.start()
    paths = write_masks(composite_of((32, 32, 3), specialist), tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * geometry.literals / 4
    np.testing.assert_array_equal(np.load(paths[0])["include_0"], clauses.include())


@pytest.mark.parametrize(("values", "bits"), [([0], 1), ([-1], 1), ([1], 2), ([-128, 127], 8), ([128], 9), ([-129], 9)])
def test_signed_width(values, bits):
    assert signed_width(values) == bits


def test_the_fingerprint_follows_what_decides_a_class_sum(tmp_path):
    model, _ = small_case()
    model.save(tmp_path / "model")
    assert fingerprint(Composite.load(tmp_path / "model")) == fingerprint(model)
    assert fingerprint(with_first_specialist(model, settings={"epochs": 3})) == fingerprint(model)
    others = [
        with_changed_weight(model, 0),
        with_flipped_include(model, 0, 20),
        with_first_specialist(model, multiplier=4),
        with_first_specialist(model, owners=(model.specialists[0].owners + 1) % 3),
        with_first_specialist(model, view=make_view("thermometer", levels=list(range(1, 9)))),
        replace(model, bias=(0, 0, 1)),
    ]
    assert len({fingerprint(each) for each in (model, *others)}) == len(others) + 1
