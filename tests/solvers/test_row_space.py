"""Far more columns than rows, against scikit-learn's logistic regression and Clarabel."""

import numpy as np
import pytest
import truth
from numpy.testing import assert_allclose
from solvers.problems import assert_honest
from truth import logistic_regression

from ordsvm import LinearOrdinalSVC, OrdinalLogit
from ordsvm._solvers.linear.logit import solve_logit
from ordsvm._solvers.linear.row_space import row_space_of
from ordsvm._solvers.linear.storage import Timings
from ordsvm._solvers.problem import Budget, Penalty, Problem


@pytest.fixture
def wide():
    """The rows lie off the origin, and ten of them are repeated."""
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 600)) + 3
    return np.r_[X, X[:10]], random.integers(2, size=50).astype(np.int32)


def test_a_wide_logit_is_logistic_regression(wide):
    X, y = wide
    weights = np.r_[0, np.linspace(0.5, 2, 49)]
    theirs = logistic_regression(alpha=10)
    theirs.fit(X[1:], y[1:], weights[1:])
    X[0] *= 1e12  # A row without weight may be wild.
    assert row_space_of(X, Problem(y, weights, 2)).rows.shape[1] < 50
    ours = OrdinalLogit(alpha=10).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_[0], atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert np.isnan(ours.coef_errors_).all()


def test_a_wide_logit_starts_where_it_is_told(wide):
    X, y = wide
    problem, again = Problem(y, np.ones(50), 2, penalty=Penalty(10.0)), Budget(1e-8)
    first = solve_logit(X, problem, Budget(1e-8))
    solve_logit(X, problem, again, near=(first.coef, first.thresholds))
    assert again.n_iter == 0


def test_one_huge_column_does_not_hide_the_others(wide):
    X, y = wide
    large, huge = X.copy(), X.copy()
    large[:, 0] *= 500
    huge[:, 0] *= 1e9
    objectives = [OrdinalLogit(alpha=10).fit(rows, y).objective_ for rows in (large, huge)]
    assert objectives[1] == pytest.approx(objectives[0], rel=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("max_iter", [2, None])
@pytest.mark.filterwarnings("ignore:The fit stopped")
def test_a_wide_svm_has_a_true_gap(wide, loss, max_iter, monkeypatch):
    X, ranks = wide[0], np.arange(50, dtype=np.int32) % 3
    task = truth.Task(ranks, np.ones(50), 3, loss == "squared_hinge", False)
    # A rotation changes no product of two rows, and makes the reference's problem small.
    optimum = truth.optimum(task, X @ np.linalg.qr(X.T)[0])
    monkeypatch.setattr(Timings, "favours_iteration", lambda _: False)  # No descent goes first.
    model = LinearOrdinalSVC(loss=loss, max_iter=max_iter).fit(X, ranks)
    fit = model.coef_, model.thresholds_, model.objective_, model.duality_gap_
    assert_honest(task, X, optimum, *fit)
    assert model.converged_ == (max_iter is None)
