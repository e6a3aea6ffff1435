import optuna
import pytest
from sqlalchemy import URL

from clausewright import ClausewrightError, Dataset, evaluate
from clausewright.trainer import job, load_recipe, train, tune
from clausewright.trainer.randomness import derive_seed
from clausewright.trainer.tuning import _Search
from support.training import small_digits, small_recipe

POOR = small_recipe(specialist=[{"view": "threshold", "window": 1}], epochs=7)


def history(tuning):
    url = URL.create("sqlite", database=str(tuning.storage)).render_as_string()
    study = optuna.load_study(study_name=tuning.specialists[0].study, storage=url)
    return [(trial.params, trial.state, trial.value, trial.intermediate_values) for trial in study.trials]


def search_in(folder, data=None, **options):
    return tune(data or small_digits(), POOR, output=folder / "r.toml", **{"trials": 20, "epochs": 3} | options)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return search_in(tmp_path_factory.mktemp("a b?c%20"), threads=1)


def test_it_improves_a_poor_recipe_and_prunes(unbroken):
    trials, [result] = history(unbroken), unbroken.specialists
    assert trials[0][0] == {"weighted": True, "T": 15, "s": 3, "budget": 32, "window": 1}
    assert result.accuracy > trials[0][2] + 0.2 and result.trials == len(trials) == 20
    assert any(len(values) < 3 for _, state, _, values in trials if state == optuna.trial.TrialState.PRUNED)
    assert all(len({params[key] for params, *_ in trials}) > 1 for key in trials[0][0])


def test_the_recipe_that_it_writes_gives_the_score_that_it_reports(unbroken):
    recipe = load_recipe(unbroken.storage.with_name("r.toml"))
    assert recipe == unbroken.recipe and recipe.specialists[0].epochs == 7
    kept, held_out = small_digits().train.hold_out(0.1, derive_seed(0, "validation"))
    assert evaluate(train(kept, recipe, epochs=3).model, held_out).accuracy == unbroken.specialists[0].accuracy


def test_neither_the_workers_nor_the_test_split_change_the_study(unbroken, tmp_path):
    assert history(search_in(tmp_path, Dataset(small_digits().train, None), threads=80)) == history(unbroken)


@pytest.mark.parametrize(("method", "calls"), [("_train", 11), ("_propose", 10), ("_tell", 12), ("report", 30)])
def test_an_interrupted_study_resumes_to_the_same_end(method, calls, unbroken, tmp_path, monkeypatch):
    owner = optuna.Trial if method == "report" else _Search
    original, count = getattr(owner, method), iter(range(calls))

    def interrupted(*arguments):
        result = original(*arguments)
        if next(count, None) is None:
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "CHECKPOINT_SECONDS", 0)
        patch.setattr(owner, method, interrupted)
        search_in(tmp_path)
    assert history(search_in(tmp_path)) == history(unbroken)
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == ["r.study.db", "r.toml"]


def test_more_trials_extend_a_study_and_other_settings_start_their_own(unbroken, tmp_path):
    search_in(tmp_path, trials=8)
    assert len(history(search_in(tmp_path, trials=2, epochs=2))) == 2
    assert history(search_in(tmp_path)) == history(unbroken)


def test_each_specialist_has_a_study_and_keeps_its_shape(tmp_path):
    tuned = tune(small_digits(), small_recipe(), output=tmp_path / "r.toml", trials=3, epochs=1).recipe.specialists
    assert [(s.name, s.mirror) for s in tuned] == [
        ("thermometer", False),
        ("otsu", False),
        ("mirrored", True),
    ]
    assert [s.window for s in tuned[:2]] == [(4, 5), "whole"]


def test_a_tuned_recipe_keeps_its_compression_and_has_its_size_and_augmentation_settled(tmp_path):
    tables = {"compress": {"clauses": 80, "rounds": 1}, "specialist": [{"view": "edges", "window": 9}]}
    recipe = small_recipe(sized_for=1000, augment={"mirror": "auto"}, epochs=1, **tables)
    tune(small_digits(), recipe, output=tmp_path / "r.toml", trials=2, epochs=1)
    tuned = load_recipe(tmp_path / "r.toml")
    assert tuned.sized_for is None and tuned.compress.augment == tuned.specialists[0].augment
    assert not tuned.compress.augment.undecided
    assert train(small_digits(), tuned).model.clause_count <= tuned.compress.clauses < 80


def test_a_damaged_study_is_named(tmp_path):
    (tmp_path / "r.study.db").write_text("not a database, but long enough to be taken for one" * 10)
    with pytest.raises(ClausewrightError, match=r"r\.study\.db: file is not a database"):
        search_in(tmp_path)
