"""The SVM problem, written out with no code from the package, and solved by Clarabel.

A kernel SVM is the linear one on `gram_factor(K)`.
"""

from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression


class Task(NamedTuple):
    """Everything but the rows. A row's cost is C times its weight."""

    ranks: np.ndarray
    costs: np.ndarray
    n_levels: int
    squared: bool = False
    adjacent: bool = False


def pairs_of(task):
    """The row, boundary and side of each term of the loss."""
    ranks, boundaries = task.ranks[:, None], np.arange(task.n_levels - 1)
    beside = (boundaries == ranks) | (boundaries == ranks - 1)
    row, boundary = np.nonzero((beside | (not task.adjacent)) & (task.costs[:, None] > 0))
    return row, boundary, np.where(task.ranks[row] > boundary, 1.0, -1.0)


def loss(task, scores, thresholds):
    row, boundary, side = pairs_of(task)
    short = np.maximum(0, 1 - side * (scores[row] - np.asarray(thresholds)[boundary]))
    return task.costs[row] @ (short**2 if task.squared else short)


def objective(task, X, coef, thresholds):
    return coef @ coef / 2 + loss(task, X.astype(np.float64) @ coef, thresholds)


def gram_factor(gram):
    """Rows whose dot products are `gram`."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-14 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def optimum(task, X, signs=None):
    """The objective at Clarabel's answer: never under the optimum, and within 1e-6 of it.

    `signs` are those that the weights must keep, 0 leaving one free.
    """
    X = X.toarray() if sparse.issparse(X) else X
    X = X - X.mean(axis=0, dtype=np.float64)
    if X.shape[1] > len(X) and signs is None:
        X = gram_factor(X @ X.T)
    row, boundary, side = pairs_of(task)
    d, b, m = X.shape[1], task.n_levels - 1, len(row)
    costs, slack = task.costs[row], -sparse.eye(m)

    # The unknowns are (w, θ, ξ), and each constraint reads lhs × unknowns ≤ limit.
    margins = side[:, None] * np.hstack([X[row], -np.eye(b)[boundary]])
    order = -np.diff(np.eye(b, d + b, d), axis=0)
    if signs is not None:
        order = np.vstack([order, -(signs[:, None] * np.eye(d, d + b))[signs != 0]])
    lhs = sparse.bmat([[-margins, slack], [order, None], [None, slack]], "csc")
    limits = np.r_[-np.ones(m), np.zeros(len(order) + m)]
    quadratic = sparse.diags(np.r_[np.ones(d), np.zeros(b), 2 * costs * task.squared], format="csc")
    linear = np.r_[np.zeros(d + b), costs * (not task.squared)]

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_step_fraction = 0.8  # longer steps often end in "insufficient progress"
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    cones = [clarabel.NonnegativeConeT(len(limits))]
    answer = clarabel.DefaultSolver(quadratic, linear, lhs, limits, cones, settings).solve()
    coef, thresholds, _ = np.split(np.array(answer.x), [d, d + b])
    value = objective(task, X, coef, np.sort(thresholds))
    assert abs(value - answer.obj_val_dual) <= 1e-6 * value, f"Clarabel: {answer.status}"
    return value


def kernel_objective(task, gram, coef, thresholds):
    scores = gram @ coef
    return coef @ scores / 2 + loss(task, scores, thresholds)


def kernel_bound(task, gram, betas):
    """The hinge dual at signed multipliers (boundaries, rows), once they prove feasible."""
    row, boundary, side = pairs_of(task)
    alphas = side * betas[boundary, row]
    assert np.count_nonzero(alphas) == np.count_nonzero(betas)
    assert (alphas >= 0).all()
    assert (alphas <= task.costs[row] * (1 + 1e-12)).all()
    running, rounding = np.cumsum(betas.sum(axis=1)), 1e-10 * alphas.sum()
    assert abs(running[-1]) <= rounding
    assert (running if task.adjacent else abs(running)).max() <= rounding
    coef = betas.sum(axis=0)
    return alphas.sum() - coef @ gram @ coef / 2


def logistic_regression(alpha):
    """scikit-learn's, solved tightly. Its version 1.10 replaced C with alpha, which is 1 / C."""
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    if hasattr(model, "alpha"):
        return model.set_params(alpha=alpha)
    return model.set_params(C=1 / alpha if alpha else np.inf)
