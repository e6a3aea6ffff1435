import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from clausewright import ClausewrightError, Composite, Preparation, Split, make_view
from clausewright.capture.quantiles import fit_readings
from clausewright.sim import verify
from clausewright.trainer import (
    CompositeClassifier,
    QuantileThermometer,
    TsetlinClassifier,
    ViewTransformer,
    load_recipe,
    train,
)
from support.c_tools import assert_c_matches
from support.hardware import need

IRIS, SPECIES = datasets.load_iris(return_X_y=True)
DIGITS, NUMBERS = datasets.load_digits(return_X_y=True)
PICTURES = (15 * DIGITS).astype(np.uint8).reshape(-1, 8, 8)
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)
TEAM = {
    "view": "thermometer",
    "window": "whole",
    "clauses_per_class": 40,
    "s": 3,
    "specialist": [{"name": "calm", "T": 5}, {"name": "eager", "T": 40}],
}


@pytest.mark.parametrize("kind", [TsetlinClassifier, CompositeClassifier])
def test_the_defaults_learn_a_table_and_the_model_stands_alone(kind, tmp_path):
    frame, labels = pd.DataFrame(IRIS, columns=['a"b', "*/", "猫", "d"]), np.array(["z", "=1+1", "<b>"])[SPECIES]
    fitted = kind().fit(frame[EVEN], labels[EVEN])
    assert fitted.score(frame[ODD], labels[ODD]) >= 0.92
    fitted.model_.save(tmp_path / "m.safetensors")
    model = Composite.load(tmp_path / "m.safetensors")
    assert model.class_names == tuple(fitted.classes_) and model.capture.names == tuple(frame.columns)
    assert np.array_equal(model.class_sums(IRIS), fitted.decision_function(frame))


@pytest.mark.parametrize("target", ["verilog", "c"])
def test_raw_rows_give_the_same_sums_on_a_device(target):
    model = CompositeClassifier(clauses=20, calibration="training").fit(IRIS[EVEN], SPECIES[EVEN]).model_
    rows = np.vstack([IRIS[1::10], [-0.0, 0.0, -1e30, 1e30]])
    assert model.capture.format == "float32" and len(set(model.predict(rows))) == 3
    if target == "c":
        assert_c_matches(model, rows)
    else:
        result = verify(model, rows, simulator=need("icarus"))
        assert result.passed and result.verilog_simulated and result.images == len(rows)


def test_train_takes_the_table_recipe_and_gives_the_estimators_model():
    readings = fit_readings(IRIS, 5)
    split = Split(readings.images(IRIS), SPECIES, ("0", "1", "2"), Preparation(capture=readings))
    model = train(split, seed=3, device="cpu", quiet=True).model
    assert [each.clauses.geometry.shape for each in model.specialists] == [(1, 4, 5)] and model.clause_count < 100
    fitted = CompositeClassifier(levels=5, calibration="training", random_state=3, n_jobs=-1).fit(IRIS, SPECIES)
    assert np.array_equal(fitted.class_sums(IRIS), model.class_sums(IRIS))


def test_images_in_every_shape_give_one_model():
    fitted = TsetlinClassifier(60, epochs=8, calibration="training").fit(PICTURES[EVEN], NUMBERS[EVEN])
    assert fitted.score(PICTURES[ODD], NUMBERS[ODD]) >= 0.9 and fitted.model_.capture is None
    forms = [(PICTURES[..., None], None), (PICTURES.reshape(-1, 64), (8, 8)), (PICTURES / 255, None)]
    for X, shape in forms:
        other = clone(fitted).set_params(image_shape=shape).fit(X[EVEN], NUMBERS[EVEN])
        assert np.array_equal(other.class_sums(X), fitted.model_.class_sums(PICTURES))
    with pytest.raises(ClausewrightError, match=r"images of \(4, 16\)"):
        fitted.predict(PICTURES.reshape(-1, 4, 16))


def test_a_composite_takes_images():
    fitted = CompositeClassifier("demo", epochs=10, calibration="training").fit(PICTURES[EVEN], NUMBERS[EVEN])
    assert len(fitted.model_.specialists) == 2 and fitted.score(PICTURES[ODD], NUMBERS[ODD]) >= 0.85


@pytest.mark.parametrize("estimator", [TsetlinClassifier(40), CompositeClassifier(TEAM)], ids=["one", "team"])
def test_partial_fit_continues_the_same_automata(estimator):
    def machines(fitted):
        return [(each.clauses.literals.tolist(), each.weights.tolist()) for each in fitted.model_.specialists]

    whole, begun = (clone(estimator).set_params(epochs=epochs).fit(IRIS, SPECIES) for epochs in (3, 2))
    assert machines(begun) != machines(whole)
    stepped = clone(estimator)
    for _ in range(3):
        stepped = pickle.loads(pickle.dumps(stepped.partial_fit(IRIS, SPECIES, classes=[2, 0, 1])))
    assert machines(stepped) == machines(begun.partial_fit(IRIS, SPECIES)) == machines(whole)


@pytest.mark.parametrize("kind", [TsetlinClassifier, CompositeClassifier])
def test_a_stream_brings_a_new_class_and_single_rows(kind):
    levels = QuantileThermometer().fit(IRIS).readings_
    stream = kind(levels=levels).partial_fit(IRIS[45:55], SPECIES[45:55], classes=[0, 1, 2])
    early = stream.model_
    before = early.class_sums(IRIS)
    for _ in range(20):
        stream.partial_fit(IRIS, SPECIES)
    stream.partial_fit(IRIS[:1], SPECIES[:1])
    assert stream.score(IRIS, SPECIES) >= 0.9 and log_loss(SPECIES, stream.predict_proba(IRIS)) < 0.4
    assert np.array_equal(early.class_sums(IRIS), before)
    with pytest.raises(ClausewrightError, match="y holds 7"):
        stream.partial_fit(IRIS[:1], [7])
    with pytest.raises(ClausewrightError, match="not the same"):
        stream.partial_fit(IRIS, SPECIES, classes=[0, 1])


def test_partial_fit_says_what_it_cannot_do():
    with pytest.warns(UserWarning, match="one value of feature 4"):
        TsetlinClassifier().partial_fit(np.c_[IRIS, np.ones(150)], SPECIES, classes=[0, 1, 2])
    with pytest.raises(ClausewrightError, match="cannot compress"):
        CompositeClassifier(clauses=10).partial_fit(IRIS, SPECIES, classes=[0, 1, 2])


def test_probabilities_are_calibrated_and_agree_with_predict():
    X, y = datasets.make_classification(4000, n_informative=5, n_classes=3, flip_y=0.2, random_state=0)
    errors = []
    for calibration in ("held-out", "training"):
        fitted = TsetlinClassifier(calibration=calibration).fit(X[:800], y[:800])
        chances = fitted.predict_proba(X[800:])
        assert np.array_equal(chances.argmax(1), fitted.predict(X[800:]))
        errors.append(abs(chances.max(1).mean() - fitted.score(X[800:], y[800:])))
    assert errors[0] < 0.06 and errors[1] > 2 * errors[0]


def test_a_few_right_rows_do_not_mean_certainty():
    chances = TsetlinClassifier().fit([[0], [1]], ["no", "yes"]).predict_proba([[0], [1]])
    assert 0.5 < chances[1, 1] < 0.9


def test_priors_decide_the_say_of_a_rare_class():
    X, y = datasets.make_classification(1000, weights=[0.95], class_sep=0.5, random_state=0)
    equal, data = (TsetlinClassifier(40, priors=each).fit(X[EVEN], y[EVEN]).predict(X[ODD]) for each in (None, "data"))
    assert equal.sum() > 2 * data.sum()


def test_the_seed_and_nothing_else_decides():
    def sums(**options):
        return TsetlinClassifier(20, epochs=2, **options).fit(IRIS, SPECIES).class_sums(IRIS).tolist()

    assert sums() == sums(n_jobs=2) != sums(random_state=1)
    assert sums(random_state=np.random.RandomState(1)) == sums(random_state=np.random.RandomState(1))


def test_the_thermometers_bits_are_what_their_names_say():
    frame = pd.DataFrame({"heat": [-1.5, 0.5, 2.0, 9.0], "same": 3, "open": [1, 0, 0, 1]})
    bits = QuantileThermometer().set_output(transform="pandas").fit_transform(frame)
    assert list(bits) == ["heat>=-0.5", "heat>=1.25", "heat>=5.5", "open>=0.5"]
    assert all((frame.eval(name) == bits[name]).all() for name in bits)


@pytest.mark.parametrize("name", ["edges", "otsu"])
def test_a_view_transformer_gives_the_views_bits(name):
    transformer = pickle.loads(pickle.dumps(clone(ViewTransformer(name)).fit(PICTURES[:50])))
    planes = make_view(name).fitted(PICTURES[:50]).planes(PICTURES[50:60])
    bits, names = transformer.transform(PICTURES[50:60]), transformer.get_feature_names_out().tolist()
    assert bits.shape == (10, planes[0].size) and bits.sum() == planes.sum()
    assert np.array_equal(bits[:, names.index(f"{name}_2_5_0")], planes[:, 0, 2, 5])


def test_pipelines_and_searches():
    pipeline = make_pipeline(ViewTransformer("threshold"), TsetlinClassifier(epochs=5, calibration="training"))
    grid = {"viewtransformer__options": [{"level": 235}, {"level": 100}], "tsetlinclassifier__T": np.array([10, 20])}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(PICTURES[:600], NUMBERS[:600])
    assert search.best_params_["viewtransformer__options"] == {"level": 100} and search.best_score_ > 0.6
    assert make_pipeline(QuantileThermometer(), RidgeClassifier()).fit(IRIS, SPECIES).score(IRIS, SPECIES) > 0.95
    search = GridSearchCV(CompositeClassifier(TEAM), {"levels": np.array([1, 8])}, scoring="neg_log_loss", cv=2)
    assert search.fit(IRIS, SPECIES).best_params_ == {"levels": 8}


@pytest.mark.parametrize(
    ("estimator", "X", "message"),
    [
        (TsetlinClassifier(7), IRIS, "clauses_per_class is 7"),
        (TsetlinClassifier(window=2), IRIS, "for images"),
        (TsetlinClassifier(image_shape=(3, 3)), IRIS, "4 features cannot be images"),
        (TsetlinClassifier(view="edges", levels=3), PICTURES[:150], "levels is for the default view"),
        (TsetlinClassifier(calibration="test"), IRIS, "calibration is 'test'"),
        (TsetlinClassifier(priors="even"), IRIS, "priors is 'even'"),
        (TsetlinClassifier(), np.ones((150, 2)), "nothing to learn"),
        (CompositeClassifier(levels=3), PICTURES[:150], "levels is for tables"),
        (CompositeClassifier(TEAM | {"augment": {"shift": 1}}), IRIS, "is a table"),
        (ViewTransformer(), IRIS, "give image_shape"),
    ],
)
def test_refusals(estimator, X, message):
    with pytest.raises(ClausewrightError, match=message):
        estimator.fit(X, SPECIES)


def test_a_failed_fit_leaves_no_stale_model():
    estimator = TsetlinClassifier(20, epochs=1).fit(IRIS, SPECIES)
    with pytest.raises(ClausewrightError):
        estimator.set_params(s=0).fit(IRIS, SPECIES + 5)
    with pytest.raises(NotFittedError):
        estimator.predict(IRIS)


def test_the_trainer_does_not_import_scikit_learn():
    code = "import sys, clausewright.trainer; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_pages_examples(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "estimators.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        exec(block, names)
    assert names["accuracy"] >= 0.9 and Composite.load("wine.safetensors").capture.features == 13


QUICK = load_recipe("table").compressing(rounds=1, refine=False)
ESTIMATORS = [
    TsetlinClassifier(40, epochs=5),
    CompositeClassifier(QUICK, epochs=3, calibration="training"),
    QuantileThermometer(),
]


@checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_column_names_are_checked(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform_pandas,
    ],
)
def test_the_thermometers_names(check):
    check("QuantileThermometer", QuantileThermometer())
