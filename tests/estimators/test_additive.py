"""`AdditiveOrdinalSVC`."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordsvm import AdditiveOrdinalSVC, InputError, LinearOrdinalSVC


def curved_rows(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, size=(n_rows, 3))
    scores = np.abs(X[:, 0]) * 2 + np.tanh(3 * X[:, 1]) + 0.3 * random.normal(size=n_rows)
    return X, np.digitize(scores, [1, 2, 3])


def along(model, column):
    X = np.zeros((401, 3))
    X[:, column] = np.linspace(-4, 4, 401)
    return model.latent_score(X)


@parametrize_with_checks([AdditiveOrdinalSVC()])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_follows_curves_that_a_line_cannot_and_is_flat_beyond_them(loss):
    (X, y), (X_new, y_new) = curved_rows(2000), curved_rows(2000, 1)
    model, line = AdditiveOrdinalSVC(1, loss).fit(X, y), LinearOrdinalSVC().fit(X, y)
    errors = [np.abs(each.predict(X_new) - y_new).mean() for each in (model, line)]
    assert errors[0] < 0.3 * errors[1]
    assert model.duality_gap_ <= model.tol
    assert np.ptp(along(model, 0)[:100]) == np.ptp(along(model, 0)[-100:]) == 0
    assert len(model.knots_[0]) < 15  # of 23


@pytest.mark.parametrize("given", [[1, -1, 0], {"a": 1, "b": -1}])
def test_directions_hold_for_every_value_even_against_the_data(given):
    X, y = curved_rows(500)
    model = AdditiveOrdinalSVC(monotonic_cst=given).fit(pd.DataFrame(X, columns=[*"abc"]), y)
    del model.feature_names_in_
    assert model.converged_
    assert (np.diff(along(model, 0)) >= -1e-15).all()
    assert np.ptp(along(model, 0)) > 0.5
    assert (np.diff(along(model, 1)) <= 1e-15).all()


@pytest.mark.parametrize("given", [[1, 0], [2, 0, 0], {"a": 1}, "up"])
def test_bad_directions_are_refused(given):
    with pytest.raises(InputError, match="monotonic_cst"):
        AdditiveOrdinalSVC(monotonic_cst=given).fit(*curved_rows(50))


def test_a_missing_value_has_its_own_score():
    X, y = curved_rows(1000)
    X[(y == 3) & (np.arange(1000) % 2 == 0), 2] = np.nan
    model = AdditiveOrdinalSVC(1).fit(X, y)
    assert model.missing_scores_[2] > model.knot_scores_[2].max() + 0.5
    assert model.knot_scores_[0].min() < model.missing_scores_[0] < model.knot_scores_[0].max()


@pytest.mark.parametrize("container", [np.asarray, partial(da.from_array, chunks=3000)])
def test_knots_from_a_sample_serve_all_rows(container, monkeypatch):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (6000, 2))
    y = np.digitize(np.abs(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=6000), [0, 1, 2])
    y[0], weights = 4, np.arange(6000) % 3 != 1  # The top level has one row.
    X, y, weights = container(X), container(y), container(weights)
    from_all = AdditiveOrdinalSVC().fit(X, y, weights)
    monkeypatch.setattr("ordsvm._estimators.additive.ROWS_FOR_KNOTS", 1000)
    from_sample = AdditiveOrdinalSVC().fit(X, y, weights)
    assert from_sample.converged_
    assert from_sample.objective_ != from_all.objective_
    assert from_sample.objective_ == pytest.approx(from_all.objective_, rel=0.02)


def test_dask_gives_the_model_from_memory():
    X, y = curved_rows(600)
    local, remote = (
        AdditiveOrdinalSVC(monotonic_cst=[0, 1, 0], tol=1e-10).fit(*rows)
        for rows in [(X, y), (da.from_array(X, (200, 3)), da.from_array(y, 200))]
    )
    assert_allclose(remote.latent_score(X), local.latent_score(X), atol=1e-3)
