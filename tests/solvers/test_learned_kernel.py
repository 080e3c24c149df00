"""The learned kernel against its formula, and its least-squares SVM against a QP solver."""

import clarabel
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ordsvm._native.threads import OneWorker, Workers
from ordsvm._solvers.learned import evidence, least_squares, solve
from ordsvm._solvers.learned.least_squares import (
    LandmarkFits,
    Regression,
    Sums,
    Task,
    choose_landmarks,
)
from ordsvm._solvers.learned.mixture import REACH, Mixture, Points, block_of
from ordsvm._solvers.learned.solve import ExactFits, OtherRows, solve_least_squares
from ordsvm._solvers.problem import Budget, OutOfTimeError, Stop


def problem(n, seed=0):
    """Three numbers and two categories, some of them unknown."""
    random = np.random.default_rng(seed)
    codes = random.integers(-1, 4, size=(n, 2))
    ranks = np.column_stack([random.uniform(-1.7, 1.7, (n, 3)), codes])
    points = Points(ranks, np.column_stack([random.normal(size=(n, 3)), (codes >= 0) / 2]), 3)
    mixture = Mixture(random.uniform(0.05, 0.5, (3, 5)), np.array([0.7, 0.4]), 0.3)
    target = np.sin(2 * ranks[:, 0]) + (codes[:, 0] == 1) + 0.3 * random.normal(size=n)
    return points, mixture, target, random.uniform(0.5, 2, n)


def by_formula(points, mixture):
    indicators = points.ranks[:, 3:, None] == np.arange(4)
    apart = (indicators[:, None] ^ indicators).sum(axis=3) / 2
    distances = np.dstack([np.abs(points.ranks[:, None, :3] - points.ranks[:, :3]), apart])
    squares = np.dstack([(points.values[:, None, :3] - points.values[:, :3]) ** 2, apart])
    (first, second, third), (a, b), _ = mixture
    return (
        a * np.exp(-distances @ first) + b * np.exp(-squares @ second) + (REACH - distances) @ third
    )


@pytest.mark.parametrize("n", [1, 23, 97])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_the_matrix_is_its_formula(n, dtype, tolerance):
    points, mixture, _, _ = problem(n)
    expected = by_formula(points, mixture)
    found = block_of(mixture.on(points, dtype), range(n // 3, n), n - n // 5, dtype)
    assert_allclose(found, expected[n // 3 :, : n - n // 5], atol=tolerance)
    assert np.linalg.eigvalsh(expected)[0] > 0


def test_the_gradient_is_that_of_the_evidence():
    points, mixture, target, weights = problem(130)

    def log_evidence(logs):
        factors = np.exp(logs)
        moved = Mixture(
            mixture.weights * factors[:15].reshape(3, 5), mixture.amplitudes * factors[15:17], 0
        )
        covariance = by_formula(points, moved) + np.diag(mixture.noise * factors[17] / weights)
        return (
            -(target @ np.linalg.solve(covariance, target) + np.linalg.slogdet(covariance)[1]) / 2
        )

    expected = [(log_evidence(step) - log_evidence(-step)) / 2e-5 for step in 1e-5 * np.eye(18)]
    found = evidence._gradient(points, target, weights, mixture, OneWorker())
    assert_allclose(np.append(*found), expected, atol=5e-3)


def test_learning_finds_the_columns_that_matter():
    points, _, target, weights = problem(1500)
    start = Mixture(np.full((3, 5), 0.2), np.array([0.3, 0.3]), 0.4)
    known = points, target, weights, start, np.arange(5)
    learned = start.scaled(*evidence.learn_mixture(*known, Budget(1), OneWorker()))
    by_column = np.append(learned.amplitudes, 1) @ learned.weights
    assert by_column[[0, 3]].min() > 3 * by_column[[1, 2, 4]].max()
    assert learned.noise == pytest.approx(0.09 * weights.mean() / target.var(), rel=0.3)


def optimum(features, sides, costs):
    """Of the primal, in w, θ and the errors; and the w and θ that reach it."""
    n, width = features.shape
    quadratic = sparse.diags_array(np.concatenate([np.ones(width), [0], costs])).tocsc()
    constraints = sparse.csc_array(np.column_stack([features, -np.ones(n), np.eye(n)]))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.ZeroConeT(n)]
    solver = clarabel.DefaultSolver(
        quadratic, np.zeros(width + 1 + n), constraints, sides, cones, settings
    )
    answer = solver.solve()
    return answer.obj_val, np.array(answer.x[:width]), answer.x[width]


def task_of(n, seed=0):
    """The last boundary has no rows above it. One split leaves some rows out altogether."""
    points, mixture, target, weights = problem(n, seed)
    sides = np.where(target[:, None] > [-0.5, 0.3, 99], 1.0, -1.0)
    rows = np.arange(n)
    splits = [(rows[rows % 3 > 0], rows[::3]), (rows[: n // 2], rows[-n // 4 :])]
    return Task(Regression(points, sides, weights), mixture, splits)


def check_against_qp(task, features, costs, solution, held_out_scores, tol):
    sides = task.regression.targets
    best = sum(optimum(features, column, costs)[0] for column in sides.T)
    assert solution.bound <= best * (1 + 1e-6) <= solution.objective * (1 + 2e-6)
    assert solution.stop is Stop.CONVERGED
    assert solution.gap <= tol
    for (learn, test), scores in zip(task.splits, held_out_scores, strict=True):
        for column, of_boundary in zip(sides.T, scores.T, strict=True):
            _, w, threshold = optimum(features[learn], column[learn], costs[learn])
            assert_allclose(of_boundary, features[test] @ w - threshold, atol=1e-3)


@pytest.mark.parametrize("n_stored", [10_000, 40])
@pytest.mark.parametrize("tol", [1e-3, 1e-12])
@pytest.mark.parametrize("seed", range(2))
def test_the_exact_fit_and_its_folds_are_those_of_a_qp_solver(seed, tol, n_stored, monkeypatch):
    monkeypatch.setattr(solve, "_STRIP", 32)
    monkeypatch.setattr(solve, "_MOST_STORED_ROWS", n_stored)
    task = task_of(90, seed)
    (points, sides, weights), mixture = task.regression, task.mixture
    with Workers() as workers:
        chosen = choose_landmarks(points, mixture, 10, seed)
        fits = ExactFits(LandmarkFits(task, chosen, Budget(1), workers), Budget(1e-9), workers)
        scores, solution = fits.held_out_scores(), fits.solution(Budget(tol), workers)
    gram, alphas, costs = by_formula(points, mixture), solution.coef, weights / mixture.noise
    errors = sides - gram @ alphas + solution.thresholds
    objective = (alphas * (gram @ alphas) + costs[:, None] * errors**2).sum() / 2
    assert_allclose(solution.objective, objective)
    check_against_qp(task, np.linalg.cholesky(gram), costs, solution, scores, tol)


@pytest.mark.parametrize("seed", range(2))
def test_a_fit_on_landmarks_and_its_folds_are_those_of_a_qp_solver(seed, monkeypatch):
    monkeypatch.setattr(least_squares, "_ROWS_AT_ONCE", 7)
    task = task_of(90, seed)
    (points, _, weights), mixture = task.regression, task.mixture
    with Workers() as workers:
        chosen = choose_landmarks(points, mixture, 20, seed)
        fits = LandmarkFits(task, chosen, Budget(1), workers)
        scores, solution = fits.held_out_scores(workers)[0], fits.solution(Budget(1e-9), workers)
    gram = by_formula(points, mixture)
    root = np.linalg.cholesky(gram[chosen.rows][:, chosen.rows])
    features = np.linalg.solve(root, gram[chosen.rows]).T
    missed = np.delete(gram.diagonal() - (features**2).sum(axis=1), chosen.rows)
    assert chosen.missed == pytest.approx(missed.mean(), rel=1e-3)
    check_against_qp(task, features, weights / fits.noise, solution, scores, 1e-9)


def test_copies_of_a_few_rows_need_only_those_as_landmarks():
    points, mixture, _, _ = problem(12)
    chosen = choose_landmarks(points.take(np.arange(600) % 12), mixture, 100, 0)
    assert sorted(chosen.rows % 12) == list(range(12))
    assert chosen.missed < 1e-4


def solved(task, others=None):
    with Workers() as workers:
        fits, scores = solve_least_squares(task, 0, Budget(1e-3), workers, others)
        return fits, scores, fits.solution(Budget(1e-5), workers)


def test_landmarks_serve_a_smooth_kernel_and_a_rough_one_is_exact():
    task = task_of(400)
    smooth = task.mixture._replace(weights=task.mixture.weights / 100)
    assert isinstance(solved(task)[0], ExactFits)
    assert isinstance(solved(Task(task.regression, smooth, task.splits))[0], LandmarkFits)


def test_a_long_table_gets_more_landmarks_while_they_help(monkeypatch):
    monkeypatch.setattr(solve, "_MOST_EXACT_ROWS", 0)
    monkeypatch.setattr(solve, "_FIRST_LANDMARKS", 8)
    task = task_of(1500)
    assert 16 <= len(solved(task)[0].support) <= 512
    noise = np.random.default_rng(0).permutation(task.regression.targets)
    fits = solved(Task(task.regression._replace(targets=noise), task.mixture, task.splits))[0]
    assert len(fits.support) <= 8


def test_rows_that_are_summed_elsewhere_teach_as_those_at_hand_do():
    whole = task_of(600)
    sample = Task(
        whole.regression.take(slice(200)), whole.mixture, [(np.arange(150), np.arange(150, 200))]
    )
    with Workers() as workers:
        others = OtherRows(
            600, lambda x: Sums.of(whole.regression, whole.mixture, x, Budget(1), workers), True
        )
        fits, (scores,), solution = solved(sample, others)
        split = np.r_[:150, 200:600], np.arange(150, 200)
        chosen = least_squares.Landmarks(fits.support, 2 * (fits.noise - whole.mixture.noise))
        at_hand = LandmarkFits(
            Task(whole.regression, whole.mixture, [split]), chosen, Budget(1), workers
        )
        assert_allclose(scores, at_hand.held_out_scores(workers)[0][0], atol=1e-7)
        assert_allclose(solution.objective, at_hand.solution(Budget(1e-5), workers).objective)


def test_a_fit_that_is_out_of_time_says_so():
    with Workers() as workers, pytest.raises(OutOfTimeError):
        solve_least_squares(task_of(20), 0, Budget(1e-3, max_time=0), workers)


@pytest.mark.parametrize("n_rows", [1, 48, 49, 131])
def test_a_triangle_is_inverted_whatever_lies_below_it(n_rows):
    square = np.random.default_rng(0).normal(0, 0.1, (n_rows, n_rows)) + 2 * np.eye(n_rows)
    inverse = evidence._inverse_of_triangle(np.asfortranarray(square, np.float32))
    assert_allclose(np.triu(inverse), np.linalg.inv(np.triu(square)), atol=1e-6)
