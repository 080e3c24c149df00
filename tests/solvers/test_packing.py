"""Packed rows, and the ways of solving that follow from the data's shape."""

import numpy as np
import pytest
import truth
from numpy.testing import assert_allclose
from scipy import sparse
from solvers.problems import KINDS, SEEDS, assert_honest, solved_problem

from ordsvm import LinearOrdinalSVC, OrdinalLogit, _native
from ordsvm._solvers.linear import storage
from ordsvm._solvers.linear.blocks import Blocks
from ordsvm._solvers.linear.solve import solve_linear
from ordsvm._solvers.problem import Budget, Problem, Stop


def one_hot_table(n_rows, seed=0):
    """Z-scores of three numbers and of two categories with rare values."""
    random = np.random.default_rng(seed)
    codes = (random.random((2, n_rows)) ** 3 * 30).astype(int)
    X = np.column_stack([random.normal(size=(n_rows, 3)), *np.eye(30)[codes]])
    X = X[:, X.std(axis=0) > 0]
    X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
    scores = X @ random.normal(size=X.shape[1]) + 4 * random.normal(size=n_rows)
    return X, np.digitize(scores, np.quantile(scores, [0.02, 0.4, 0.8]))


@pytest.mark.parametrize("n_rows", [127, 128, 300])
@pytest.mark.parametrize("form", ["dense", "float32", "sparse", "misjudged"])
def test_products_of_packed_rows_are_those_of_the_matrix(form, n_rows):
    (X, _), random = one_hot_table(n_rows), np.random.default_rng(1)
    X = np.maximum(X, 0) if form == "sparse" else X.astype(np.float32)
    given = {"sparse": sparse.csr_array(X), "float32": X}.get(form, X.astype(float))
    layout = storage.layout_of(given, Problem(np.zeros(n_rows, np.int32), np.ones(n_rows), 2))
    layout = layout._replace(is_kept=True)
    assert 3 <= len(layout.dense) < 10
    if form == "misjudged":
        layout = layout._replace(dense=layout.dense[:0], sparse_per_row=0.0)
    rows, centred = storage.rows_of(given, layout.centre, 0, n_rows, layout), X - layout.centre
    coef, chosen = random.normal(size=X.shape[1]), np.flatnonzero(random.random(n_rows) < 0.7)
    assert_allclose(rows.times(coef, 1), centred @ coef, atol=1e-11)
    table, chosen_rows = random.random((len(chosen), 3)), centred[chosen]
    gram, coupling = chosen_rows.T * table[:, :2].sum(axis=1) @ chosen_rows, -table.T @ chosen_rows
    expected = np.block([[gram, coupling.T], [coupling, np.diag(table.sum(axis=0))]])
    assert_allclose(_native.hessian(rows, chosen, table, 2, 1), expected, atol=1e-9)


@pytest.mark.parametrize("squared", [True, False], ids=["squared", "hinge"])
@pytest.mark.parametrize("kind", KINDS)
def test_reaches_the_optimum(kind, squared):
    for seed in SEEDS:
        X, task, optimum = solved_problem(kind, seed, squared, False)
        solution = solve_linear(X, Problem(*task), Budget(1e-6))
        assert solution.stop is Stop.CONVERGED
        assert_honest(
            task, X, optimum, solution.coef, solution.thresholds, solution.objective, solution.gap
        )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_too_many_to_copy_are_packed_for_each_hessian(form, monkeypatch):
    X, ranks = one_hot_table(3000)
    X, problem = form(np.maximum(X, 0)), Problem(ranks.astype(np.int32), np.ones(len(X)), 4, True)
    copied, widths = solve_linear(X, problem, Budget(1e-10)), []
    rows = _native.Rows

    def spy(*arguments):
        if isinstance(arguments[0], rows):
            widths.append(len(arguments[2]))
        return rows(*arguments)

    monkeypatch.setattr(storage, "_LARGEST_COPY", 0)
    monkeypatch.setattr(_native, "Rows", spy)
    assert_allclose(solve_linear(X, problem, Budget(1e-10)).coef, copied.coef, atol=1e-4)
    assert len(widths) > 1
    assert max(widths) < 10


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_hessians_from_a_sample_lead_to_the_same_optimum(loss, monkeypatch):
    X, ranks = one_hot_table(6000)
    task = truth.Task(ranks, np.ones(len(X)), 4, loss == "squared_hinge", False)
    samples, sample = [], _native.importance_sample
    monkeypatch.setattr(_native, "importance_sample", lambda *x: samples.append(x) or sample(*x))
    model = LinearOrdinalSVC(loss=loss).fit(X, ranks)
    monkeypatch.setattr(Blocks, "hessian_sample", None)
    plain = LinearOrdinalSVC(loss=loss).fit(X, ranks)
    assert len(samples) == 1
    assert model.converged_
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-5)
    assert_honest(task, X, plain.objective_, model.coef_, model.thresholds_, model.objective_, 2e-5)


@pytest.mark.filterwarnings("ignore:Perfect separation")
def test_rare_categories_do_not_stall_an_unpenalised_logit():
    random = np.random.default_rng(0)
    X = np.eye(150)[(random.random(600) ** 4 * 150).astype(int)]
    ranks = np.digitize(random.normal(size=600), [-2.6, -2, -1.5, 1, 2, 2.6])
    free, nearly = (OrdinalLogit(alpha).fit(X, ranks) for alpha in (0, 1e-6))
    assert nearly.converged_
    assert free.objective_ <= nearly.objective_


@pytest.fixture(scope="module")
def words():
    return sparse.random(1500, 5000, 0.004, random_state=0)


@pytest.mark.parametrize("boundaries", ["all", "adjacent"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1e7), (0, 1e5), (1e12, 1e3)])
def test_one_large_column_takes_no_more_steps_than_when_scaled(
    words, offset, scale, loss, boundaries
):
    random = np.random.default_rng(0)
    column = random.normal(size=1500)
    ranks = np.digitize(words @ random.normal(size=5000) + column, [-1, 1])
    scaled, raw = (
        LinearOrdinalSVC(loss=loss, boundaries=boundaries).fit(
            sparse.hstack([words, values[:, None]], format="csr"), ranks
        )
        for values in (column, offset + scale * column)
    )
    assert raw.converged_
    assert raw.n_iter_ <= 2 * scaled.n_iter_
    # The large column's weight costs nothing, and the scaled one's a little.
    assert 0 < scaled.objective_ - raw.objective_ < scaled.coef_[-1] ** 2
