"""Opens the Optuna storage of a search, and checks what an earlier run left in it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
from optuna.trial import FixedTrial, FrozenTrial
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from clausewright import ClausewrightError
from clausewright.errors import require
from clausewright.protection import check_own, check_writable

from .search_space import SearchSpace

STUDY_VERSION = 1
_OUTCOMES = ("COMPLETE", "PRUNED", "FAIL")


@contextmanager
def open_storage(database: Path) -> Iterator[optuna.storages.RDBStorage]:
    _check_is_study(database)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with _reading(f"cannot use the study {database}"):
            storage = optuna.storages.RDBStorage(URL.create("sqlite", database=str(database)).render_as_string())
        try:
            yield storage
        finally:
            storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise ClausewrightError(f"cannot use the study {database}: {_cause(error)}") from error
    finally:
        optuna.logging.set_verbosity(verbosity)


def _check_is_study(database: Path) -> None:
    """Optuna would add its tables to any database. A study is extended in place, so no checksum can vouch for it."""
    check_writable(database)
    if database.exists():
        with _reading(f"cannot use the study {database}"), closing(sqlite3.connect(database)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if tables and "studies" not in tables:
            check_own({database: []})


def open_study(
    storage: optuna.storages.RDBStorage, name: str, space: SearchSpace, pruner: optuna.pruners.BasePruner
) -> optuna.Study:
    with _reading(f"cannot use the study {name!r} in {storage.engine.url.database}"):
        study = optuna.create_study(
            storage=storage, study_name=name, direction="maximize", pruner=pruner, load_if_exists=True
        )
        version = study.user_attrs.get("format_version", STUDY_VERSION)
        require(version <= STUDY_VERSION, "it has a newer format; upgrade Clausewright")
        space.suggest(first := FixedTrial(space.first_trial))
        trials = study.trials
        finished = [trial.state.is_finished() for trial in trials]
        require(
            study.direction == optuna.study.StudyDirection.MAXIMIZE
            and finished == sorted(finished, reverse=True)
            and all(trial.number == n and _is_sound(trial, first, space) for n, trial in enumerate(trials)),
            "it is damaged; delete it",
        )
        study.set_user_attr("format_version", version)
    return study


def _is_sound(trial: FrozenTrial, first: FixedTrial, space: SearchSpace) -> bool:
    """A run may have stopped at any point of a trial. Optuna's own checks raise an error."""
    optuna.trial.create_trial(
        state=trial.state, value=trial.value, params=trial.params, distributions=trial.distributions
    )
    outcome, epochs, scores = trial.user_attrs.get("outcome"), space.start.recipe.epochs, trial.intermediate_values
    return (
        trial.distributions.items() <= first.distributions.items()
        and trial.system_attrs.get("fixed_params", space.first_trial) == space.first_trial
        and all(1 <= epoch <= epochs and 0 <= score <= 1 for epoch, score in scores.items())
        and 0 <= (trial.value or 0) <= 1
        and outcome in (None, *_OUTCOMES)
        and (outcome != "COMPLETE" or epochs in scores)
        and (
            not trial.state.is_finished()
            or (trial.state.name == outcome and trial.params.keys() == first.params.keys())
        )
    )


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """A database has no checksum, and Optuna meets a damaged row with any kind of exception."""
    try:
        yield
    except Exception as error:
        raise ClausewrightError(f"{what}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or error
    return " ".join(str(cause).split()) or type(error).__name__
