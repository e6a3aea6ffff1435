"""scikit-learn's own checks, on small machines. None is expected to fail."""

import pytest
from sklearn.utils import estimator_checks as checks

from clausewright.trainer import CompositeClassifier, QuantileThermometer, TsetlinClassifier, load_recipe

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
