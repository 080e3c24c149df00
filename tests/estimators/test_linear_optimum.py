"""LinearOrdinalSVC reaches the optimum, whatever the shape and form of its input."""

import tracemalloc

import numpy as np
import pytest
import truth
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from solvers.problems import (
    KINDS,
    SEEDS,
    assert_honest,
    each_loss,
    each_scheme,
    equal_levels,
    graded_rows,
    solved_problem,
)
from threadpoolctl import threadpool_limits

from ordsvm import LinearOrdinalSVC

may_be_constant = pytest.mark.filterwarnings("ignore:The model is a constant")


def fit(X, task, **arguments):
    loss = "squared_hinge" if task.squared else "hinge"
    boundaries, C = "adjacent" if task.adjacent else "all", task.costs.max()
    model = LinearOrdinalSVC(C, loss, boundaries, order=list(range(task.n_levels)), **arguments)
    return model.fit(X, task.ranks, task.costs / C)


def assert_true_report(model, X, task, optimum):
    report = model.coef_, model.thresholds_, model.objective_, model.duality_gap_
    assert_honest(task, X, optimum, *report)
    assert model.converged_ == (model.duality_gap_ <= model.tol)


def assert_solves(X, task, optimum):
    model = fit(X, task)
    assert_true_report(model, X, task, optimum)
    assert model.converged_
    return model


@may_be_constant
@each_loss
@each_scheme
@pytest.mark.parametrize("kind", KINDS)
def test_small_problems(kind, squared, adjacent):
    for seed in SEEDS:
        X, task, optimum = solved_problem(kind, seed, squared, adjacent)
        assert_solves(X, task, optimum)
        assert_solves(sparse.csr_array(X), task, optimum)


@each_loss
@each_scheme
@pytest.mark.parametrize(("n", "d"), [(60, 300), (40, 4000)])
@pytest.mark.parametrize("spread", [1, 1000], ids=["scaled", "unscaled"])
def test_wide(spread, n, d, squared, adjacent):
    X, ranks = graded_rows(n, d)
    X[:, :5] *= spread
    X[-5:] = X[:5]
    task = truth.Task(ranks, np.ones(n), 4, squared, adjacent)
    optimum = truth.optimum(task, X)
    assert_solves(X, task, optimum)
    assert_solves(sparse.csr_array(X), task, optimum)


@each_loss
@each_scheme
@pytest.mark.parametrize("layout", ["shuffled", "sorted", "one row of a level"])
def test_tall_equals_its_distinct_rows_weighted(layout, squared, adjacent):
    X, ranks = graded_rows(150, 12)
    counts = np.full(len(X), 1000)
    if layout == "one row of a level":
        ranks[0], counts[0] = 4, 1
    few = truth.Task(ranks, counts * 0.01, ranks.max() + 1, squared, adjacent)
    rows = np.random.default_rng(0).permutation(np.arange(len(X)).repeat(counts))
    rows = rows[np.argsort(ranks[rows])] if layout == "sorted" else rows
    many = few._replace(ranks=ranks[rows], costs=np.full(len(rows), 0.01))
    assert_solves(X[rows], many, truth.optimum(few, X))


@may_be_constant
@each_loss
@pytest.mark.parametrize("max_iter", [1, 4])
def test_tall_gap_is_true_when_stopped_on_the_sample(max_iter, squared):
    X, ranks = graded_rows(100)
    few = truth.Task(ranks, np.full(100, 200.0), 4, squared)
    rows, many = X.repeat(200, axis=0), truth.Task(ranks.repeat(200), np.ones(20_000), 4, squared)
    with pytest.warns(ConvergenceWarning):
        model = fit(rows, many, max_iter=max_iter, tol=1e-12)
    assert_true_report(model, rows, many, truth.optimum(few, X))


@each_loss
def test_thread_count_does_not_change_the_model(squared):
    X, ranks = graded_rows(150_000, 20)
    task, models = truth.Task(ranks, np.ones(len(X)), 4, squared), []
    for count in 1, 2:
        with threadpool_limits(count):
            model = fit(X, task)
        models.append(np.r_[model.coef_, model.thresholds_])
    assert_array_equal(*models)


def read_only(X):
    X = X.copy()
    for array in [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]:
        array.flags.writeable = False
    return X


def long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_duplicates(X):
    n, d = X.shape
    columns = np.tile(np.arange(d)[::-1], 2 * n)
    parts = np.tile(X[:, ::-1] / 2, 2).ravel(), columns, np.arange(n + 1) * 2 * d
    return read_only(sparse.csr_array(parts, X.shape))


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(int),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "csr matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "sparse float32": lambda X: sparse.csr_array(X, dtype=np.float32),
    "sparse read-only": lambda X: read_only(sparse.csr_array(X)),
    "int64 indices": long_indices,
    "unsorted duplicates": unsorted_duplicates,
}


@each_loss
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("d", [5, 300])
def test_input_forms(d, form, squared):
    X, ranks = graded_rows(50, d)
    X = X.round()  # exact in every type, and with many zeros
    task = truth.Task(ranks, np.ones(len(X)), 4, squared)
    model = fit(form(X), task)
    assert_true_report(model, X, task, truth.optimum(task, X))
    assert_allclose(model.latent_score(form(X)), X @ model.coef_, atol=1e-12)


@each_loss
def test_float32_far_from_zero_is_summed_in_float64(squared):
    X, ranks = graded_rows()
    X = (X + 10_000).astype(np.float32)
    task = truth.Task(ranks, np.ones(len(X)), 4, squared)
    assert_solves(X, task, truth.optimum(task, X))


@each_loss
@pytest.mark.parametrize(("n", "d"), [(2000, 50_000), (50_000, 250)])
def test_sparse_is_never_made_dense(n, d, squared):
    random = np.random.default_rng(0)
    entries = np.arange(n).repeat(5), random.integers(d, size=5 * n)
    X = sparse.csr_array((random.random(5 * n), entries), (n, d))
    ranks = equal_levels(X @ random.normal(size=d) + random.normal(size=n), 3)
    task = truth.Task(ranks, np.ones(n), 3, squared)
    fit(X, task)  # importing allocates too
    tracemalloc.start()
    try:
        fit(X, task).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * d * 8 / 3


@pytest.mark.parametrize("C", [0.1, 10])
def test_two_levels_are_an_ordinary_svm(C):
    X, y = graded_rows(n_levels=2)
    weights = np.linspace(0.5, 2, len(X))
    ours = LinearOrdinalSVC(C, "hinge", tol=1e-10).fit(X, y, weights)
    theirs = SVC(C=C, kernel="linear", tol=1e-9).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "value"), [("C", 0), ("C", np.inf), ("C", "1"), ("loss", "log"), ("boundaries", None)]
)
def test_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        LinearOrdinalSVC(**{name: value}).fit(*graded_rows())


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("scale", "C"), [(1e200, 1), (1, 1e308)])
def test_overflow_is_explained(scale, C, loss):
    X, ranks = graded_rows()
    with pytest.raises(ValueError, match="too large"):
        LinearOrdinalSVC(C, loss).fit(X * scale, ranks, np.full(len(X), 10))
