"""Names, options, users' own views, and views in model files."""

import pickle
import re
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import ClausewrightError, Composite, make_view
from clausewright.views import HostView, View, host_function, register_host_view, view_names
from clausewright.views import view as registry
from support.models import composite_of, random_specialist
from support.photographs import photo_crops

SHAPE = (12, 12, 3)
MANUAL = Path(__file__).parents[3] / "docs" / "views.md"
PLUGIN = """
from __future__ import annotations
from typing import TYPE_CHECKING, Literal
if TYPE_CHECKING:
    from numpy import ndarray

def dark(images: ndarray, level: int = 90, side: Literal["left", "right"] = "left") -> ndarray:
    return images.transpose(0, 3, 1, 2) < level
"""


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_host_functions", dict(registry.HOST_VIEWS))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package on the path that offers `target` as the view 'dark'."""

    def install(package, target):
        folder = tmp_path / package
        metadata = folder / f"{package}-1.0.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[clausewright.views]\ndark = {target}\n")
        (folder / "dark_plugin.py").write_text(PLUGIN)
        monkeypatch.syspath_prepend(folder)

    yield install
    sys.modules.pop("dark_plugin", None)


def bright(images, level=100, channels=(0, 1)):
    return images[..., list(channels)].transpose(0, 3, 1, 2) > level


def model_of(*views):
    rng = np.random.default_rng(0)
    return composite_of(SHAPE, *(random_specialist(rng, view, SHAPE, (1, 2)) for view in views))


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cany", {}, "no view called 'cany'; use one of adaptive-gaussian, .*canny"),
        ("canny", {"sigma": 1}, "no option 'sigma'; use low, high, norm"),
        ("canny", {"images": 1}, "no option 'images'"),
        ("canny", {"norm": "L3"}, "norm = 'L3'; use 'l1' or 'l2'"),
        ("canny", {"low": 300}, "low = 300 above high = 200"),
        ("otsu", {"level": 1}, "no option 'level'; it takes none"),
        ("otsu", {"operations": []}, "no option 'operations'"),
        ("threshold", {"level": 0}, "level = 0; use a whole number from 1 to 255"),
        ("threshold", {"level": "128"}, "use a whole number"),
        ("threshold", {"level": True}, "use a whole number"),
        ("threshold", {"level": 0.5}, "use a whole number"),
        ("thermometer", {"levels": []}, "use a list of whole numbers"),
        ("thermometer", {"levels": [3, 256]}, "use a list of whole numbers"),
        ("thermometer", {"levels": 8}, "use a list of whole numbers"),
        ("thermometer", {"levels": np.ones((9, 9), int)}, "use a list of whole numbers"),
        ("adaptive-mean", {"block": 4}, "use an odd number from 3 to 63"),
        ("adaptive-gaussian", {"block": 10**12 + 1}, "use an odd number from 3 to 63"),
        ("adaptive-gaussian", {"offset": 999}, "from -254 to 255"),
        ("hog", {"bins": 0}, "from 2 to 64"),
        ("hog", {"level": float("nan")}, "use a number from 0.001 to 1"),
        ("mine", {"operations": []}, "then one comparison"),
        ("mine", {"operations": [{"op": "blur"}]}, "'blur'.*stencil.*compare"),
        ("mine", {"operations": [{"op": "compare", "level": 3}]}, "unknown field `level`"),
        ("mine", {"operations": [{"op": "compare", "levels": [2**40]}]}, "does not fit 32 bits"),
        ("mine", {"operations": [{"op": "stencil", "vertical": [1, 1], "horizontal": [1]}]}, "odd number"),
        ("mine", {"operations": [{"op": "compare", "levels": [1]}], "block": 3}, "no option 'block'"),
    ],
)
def test_a_bad_name_or_option_gets_one_line_that_says_what_is_allowed(name, options, message):
    with pytest.raises(ClausewrightError, match=message) as raised:
        make_view(name, **options)
    assert "\n" not in str(raised.value)


def test_lists_and_numpy_numbers_make_the_same_view():
    views = {make_view("thermometer", levels=levels) for levels in ((9, 99), [9, 99], np.array([9, 99]))}
    assert len(views) == 1
    assert make_view("hog", bins=np.int64(9), level=np.float64(1)) == make_view("hog", bins=9, level=1)


def test_a_host_view_stores_its_defaults():
    assert make_view("canny", norm="l2").options == {"low": 100, "high": 200, "norm": "l2"}
    register_host_view("bright", bright)
    view = make_view("bright", channels=[2])
    images = photo_crops(3, SHAPE)
    register_host_view("bright", partial(bright, level=7))
    assert_array_equal(view.planes(images), bright(images, 100, [2]))


def test_every_view_keeps_its_meaning_in_a_model_file(tmp_path):
    register_host_view("bright", bright)
    images = photo_crops(20, SHAPE)
    views = [make_view(name).fitted(images) for name in view_names()]
    model = model_of(*views)
    model.save(tmp_path / "model")
    loaded = Composite.load(tmp_path / "model")
    assert {specialist.view for specialist in loaded.specialists} == set(views)
    assert_array_equal(loaded.class_sums(images), model.class_sums(images))


def test_a_files_options_are_checked_before_they_are_used():
    with pytest.raises(msgspec.ValidationError, match="bins = -4"):
        msgspec.json.decode('{"kind": "host", "name": "hog", "options": {"bins": -4}}', type=View)
    register_host_view("bright", bright)
    with pytest.raises(ClausewrightError, match="no option 'gain'"):
        HostView("bright", {"gain": 2}).planes(photo_crops(1, SHAPE))


def test_the_manuals_streaming_view_finds_vertical_edges():
    declaration = tomllib.loads(example("toml"))
    view = make_view(declaration.pop("name"), **declaration)
    stripe = np.repeat([[[0, 0, 90, 90, 90, 0, 0]]], 3, 1)
    assert_array_equal(view.planes(stripe)[0, :, 1], [[1, 1, 1, 1, 0, 0, 1], [0, 1, 1, 0, 0, 0, 0]])


def test_the_manuals_host_view_runs():
    names = {}
    exec(example("python"), names)
    assert names["view"].options == {"percent": 75.0}
    assert names["view"].planes(np.arange(100).reshape(1, 10, 10)).sum() == 25


def test_an_installed_view_is_imported_on_use_and_not_on_loading(install, tmp_path):
    install("plugin", "dark_plugin:dark")
    images = photo_crops(20, SHAPE)
    assert "dark" in view_names()
    with pytest.raises(ClausewrightError, match="use 'left' or 'right'"):
        make_view("dark", side="up")
    model = model_of(make_view("dark"))
    model.save(tmp_path / "model")
    expected = model.class_sums(images)
    del registry._host_functions["dark"], sys.modules["dark_plugin"]
    loaded = Composite.load(tmp_path / "model")
    assert "dark_plugin" not in sys.modules
    assert_array_equal(loaded.class_sums(images), expected)


def test_a_broken_or_doubled_plugin_is_named(install):
    install("first", "dark_plugin:gone")
    with pytest.raises(ClausewrightError, match="cannot be loaded from dark_plugin:gone"):
        make_view("dark")
    install("second", "dark_plugin:dark")
    with pytest.raises(ClausewrightError, match="dark_plugin:dark and dark_plugin:gone; uninstall one"):
        make_view("dark")


def test_a_missing_view_loads_and_fails_on_use_without_importing_its_name(install, tmp_path):
    install("plugin", "dark_plugin:dark")
    register_host_view("dark_plugin:dark", bright)
    model_of(make_view("dark_plugin:dark")).save(tmp_path / "model")
    del registry._host_functions["dark_plugin:dark"]
    loaded = Composite.load(tmp_path / "model")
    with pytest.raises(ClausewrightError, match=r"no view called 'dark_plugin:dark'.*install the package"):
        loaded.predict(photo_crops(1, SHAPE))
    assert "dark_plugin" not in sys.modules


def test_a_built_in_view_can_be_shipped_to_a_worker_but_not_replaced():
    register_host_view("hog", pickle.loads(pickle.dumps(host_function("hog"))))
    for name in ("hog", "threshold"):
        with pytest.raises(ClausewrightError, match="is built in"):
            register_host_view(name, bright)


@pytest.mark.parametrize("level", [float("inf"), {"a": 1}, object(), [[1]]])
def test_an_option_must_fit_in_a_model_file(level):
    register_host_view("any", lambda images, **options: bright(images, **options))
    assert make_view("any", level=3).options == {"level": 3}
    with pytest.raises(ClausewrightError, match="use a finite number"):
        make_view("any", level=level)


def test_a_users_function_is_held_to_its_contract():
    images = photo_crops(2, SHAPE)
    register_host_view("needy", lambda images, level: bright(images, level))
    with pytest.raises(ClausewrightError, match="needs the option 'level'"):
        make_view("needy")
    register_host_view("bytes", lambda images: images)
    with pytest.raises(ClausewrightError, match="must give Booleans"):
        make_view("bytes").planes(images)
    register_host_view("vandal", lambda images: images.fill(0))
    with pytest.raises(ValueError, match="read-only"):
        make_view("vandal").planes(images)
    assert images.flags.writeable
    register_host_view("stacker", lambda images: np.stack([image.T > 9 for image in images]))
    assert make_view("stacker").planes(images[:0]).shape == (0, 3, 12, 12)


def test_importing_and_loading_need_no_slow_library(tmp_path):
    model_of(*(make_view(name).fitted(photo_crops(4, SHAPE)) for name in view_names())).save(tmp_path / "model")
    script = """
import sys, clausewright, clausewright.datasets
clausewright.Composite.load("model")
print(sorted({"cv2", "numba", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"


def test_a_users_own_view_keeps_a_name_that_a_fitted_view_has(tmp_path):
    images = photo_crops(3, SHAPE)
    declared = make_view("edges", operations=[{"op": "compare", "levels": [9]}])
    assert_array_equal(declared.planes(images), images.transpose(0, 3, 1, 2) >= 9)
    register_host_view("contrast", bright)
    assert_array_equal(make_view("contrast").planes(images), bright(images))
    model = model_of(make_view("contrast"))
    model.save(tmp_path / "model")
    assert_array_equal(Composite.load(tmp_path / "model").class_sums(images), model.class_sums(images))
