"""Proofs that take most scores from float32 values, against an evaluation in float64."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from ordsvm import OrdinalSVC
from ordsvm._native.kernel_rows import KernelSpace
from ordsvm._native.kernels import Kernel
from ordsvm._native.threads import Workers
from ordsvm._solvers.kernel.providers import Cache, Tiles, providers_for
from ordsvm._solvers.kernel.scores import Scores
from ordsvm._solvers.kernel.smo import smo
from ordsvm._solvers.problem import Budget, Problem

N, D = 900, 263
RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.normal(size=(N, 4))
X = FACTORS @ RANDOM.normal(size=(4, D)) / 2 + 0.3 * RANDOM.normal(size=(N, D))
RANKS = np.digitize(FACTORS[:, 0] + 0.5 * RANDOM.normal(size=N), [-0.7, 0, 0.7]).astype(np.int32)
each_kernel = pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])


def gram_of(name, rows=X):
    return pairwise_kernels(rows, metric=name, filter_params=True, gamma=1 / D, coef0=0.2)


gram_of_all_rows = cache(gram_of)


def kernel_of(name):
    return Kernel(name, 1 / D, 3, 0.2)


def check_proof(name, problem, budget, cache_size=500):
    """Solve, compare the reported figures with those in float64, and return the solution."""
    with Workers() as workers:
        solution = smo(providers_for(kernel_of(name), X, cache_size, workers), problem, budget)
    scores = gram_of_all_rows(name) @ solution.coef
    sides = np.where(np.arange(3)[:, None] < problem.ranks, 1, -1)
    losses = np.maximum(0, 1 - sides * (scores - solution.thresholds[:, None]))
    penalty = solution.coef @ scores / 2
    primal = penalty + (problem.pair_costs() * losses).sum()
    dual = np.abs(solution.betas).sum() - penalty
    assert solution.objective == pytest.approx(primal, rel=budget.tol / 10)
    if solution.gap < 0.01:  # further out, a scaled α gives a better bound than `dual`
        assert solution.gap >= (primal - dual) / primal - 1e-7 * solution.gap
        assert solution.bound <= dual * (1 + 1e-8)
    return solution, np.abs(solution.scores - scores) < 1e-11


@pytest.fixture(autouse=True)
def _estimate_small_problems(monkeypatch):
    monkeypatch.setattr("ordsvm._solvers.kernel.providers._WORTH_ESTIMATING", 0)


@each_kernel
@pytest.mark.parametrize("adjacent", [False, True])
@pytest.mark.parametrize("cache_size", [500, 0.5])
def test_the_gap_holds_in_float64(name, adjacent, cache_size):
    costs = 0.5 * (np.arange(N) % 5)
    problem = Problem(RANKS, costs, 4, adjacent=adjacent)
    solution, is_exact = check_proof(name, problem, Budget(1e-5), cache_size)
    assert solution.gap <= 1e-5
    assert 0 < is_exact[costs > 0].mean() < 1


@pytest.mark.parametrize("max_iter", [1, 4, 9])
def test_an_early_stop_has_a_true_bound(max_iter):
    problem, budget = Problem(RANKS, np.ones(N), 4), Budget(1e-5, max_iter=max_iter)
    early, _ = check_proof("rbf", problem, budget)
    assert budget.n_iter <= max_iter
    assert early.bound <= check_proof("rbf", problem, Budget(1e-8))[0].objective


def test_a_tight_tolerance_has_only_exact_scores():
    solution, is_exact = check_proof("rbf", Problem(RANKS, np.ones(N), 4), Budget(1e-9))
    assert solution.gap <= 1e-9
    assert is_exact.all()


def test_the_gap_holds_when_estimates_are_as_wrong_as_they_may_be(monkeypatch):
    update = Scores.update

    def biased_update(scores, coef):
        limits = scores._error_limits.copy()
        update(scores, coef)
        scores.values += 0.9 * (scores._error_limits - limits) * np.sign(np.sin(np.arange(N)))

    monkeypatch.setattr(Scores, "update", biased_update)
    assert check_proof("rbf", Problem(RANKS, np.ones(N), 4), Budget(1e-5))[0].gap <= 1e-5


@each_kernel
@pytest.mark.parametrize("form", ["normal", "far", "two values", "sparse"])
def test_float32_errors_are_within_their_limits(name, form):
    rows = {
        "normal": X,
        "far": X * np.geomspace(0.01, 5, N)[:, None],
        "two values": np.where(X > 0, 1.1, -0.7),  # so that rounding errors do not cancel
        "sparse": sparse.csr_array(X * (np.abs(X) > 1.5)),
    }[form][::3]
    prepared, every = KernelSpace(kernel_of(name), rows).rows(rows), np.arange(N // 3)
    single, limits = prepared.in_float32(), prepared.float32_errors()
    values = single.sums(every, np.eye(len(every)), single.targets(every))[:, every]
    assert (np.abs(values - gram_of(name, rows)) <= limits[:, None] + limits).all()


@pytest.mark.parametrize("capacity", [70, 400, N])
def test_a_cache_filled_by_symmetry_has_the_kernel(capacity, monkeypatch):
    monkeypatch.setattr("ordsvm._solvers.kernel.providers._VALUES_IN_STRIP", 20_000)
    random, gram = np.random.default_rng(1), gram_of("rbf")
    rows = KernelSpace(kernel_of("rbf"), X).rows(X)
    with Workers() as workers:
        cache = Cache(Tiles(rows, workers), N, capacity, np.float64, workers)
        for count in 1, 67, 300, 5, 390, N, 33:
            sources, weights = random.permutation(N)[:count], random.normal(size=count)
            sums = cache.summing_onto(np.arange(N))(sources, weights)
            assert_allclose(sums, weights @ gram[sources], atol=1e-11)


@each_kernel
def test_float32_rows_score_the_same_in_any_batch(name):
    rows = X.astype(np.float32)
    model = OrdinalSVC(kernel=name, gamma=1 / D, coef0=0.2).fit(rows, RANKS)
    right = gram_of(name, rows.astype(np.float64))[:, model.support_] @ model.dual_coef_
    assert_allclose(model.latent_score(rows.astype(np.float64)), right, atol=1e-10)
    scores = model.latent_score(rows)
    assert 1e-9 < np.abs(scores - right).max() < 1e-4
    assert_array_equal(model.latent_score(rows[41:42]), scores[41:42])

    rows[0] = 3e38  # its products overflow float32
    with_far_row = model.latent_score(rows)
    assert_array_equal(with_far_row[1:], scores[1:])
    in_float64 = model.latent_score(rows[:1].astype(np.float64))[0]
    assert with_far_row[0] == pytest.approx(in_float64, abs=1e-12)
