"""Solve the least-squares SVM on as many landmarks as it needs or, where they fall short, exactly.

The exact solver is one run of conjugate gradients for all the fits. The dual of each fit and
boundary is the linear system (K + 1 / costs) α − θ = s with Σ α = 0, on the rows that the fit
learns from. With r its residual, the duality gap is ½ Σ_i costs_i r_i².

The systems are the columns of one matrix, so a single product with K serves them all at each step.
On a fit's other rows α is zero, and the product's entries there are its held-out scores. The fit
on the landmarks is the preconditioner, and it keeps Σ α at zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ordsvm._native.cuda.mixture import GpuMixtureMatrix
from ordsvm._native.threads import Workers
from ordsvm._records import Floats
from ordsvm._solvers.learned.least_squares import (
    NEGLIGIBLE,
    LandmarkFits,
    Sums,
    Task,
    choose_landmarks,
)
from ordsvm._solvers.learned.mixture import Mixture, Points, block_of
from ordsvm._solvers.problem import Budget, OutOfTimeError, Solution, Stop

_STRIP = 192  # rows of K that are worked on at once
_MOST_STORED_ROWS = 10_000  # their part of K takes 200 MB
_MOST_STEPS = 300
_MOST_RESTARTS = 5

_FIRST_LANDMARKS = 512
_ROWS_FOR_A_LANDMARK = 4  # with fewer, landmarks would cost more than the exact fit
_MOST_EXACT_ROWS = 16_000
_MOST_LANDMARKS = 2560
_MOST_WORK = 2e11  # rows × landmarks²; this much takes a few seconds
# An exact fit does not pay if the variance that landmarks miss is under this share of the noise.
_TOLERABLE = 0.1
# The share of the held-out error that the second half of the landmarks must have gained.
_WORTH_AN_EXACT_FIT, _WORTH_DOUBLING = 0.001, 0.005


class ExactFits:
    """All the fits of a task, solved exactly. Its arrays have shape (fits, boundaries, rows)."""

    def __init__(self, approximate: LandmarkFits, budget: Budget, workers: Workers) -> None:
        task = approximate.task
        regression, mixture, learns = task.regression, task.mixture, task.learns
        self.support, self._splits = np.arange(task.n_rows), task.splits
        self._kernel: _KernelMatrix | GpuMixtureMatrix
        if task.device == "cuda":
            self._kernel = GpuMixtureMatrix(mixture, regression.points, regression.points)
        else:
            self._kernel = _KernelMatrix(regression.points, mixture, workers)
        self._preconditioner = _Preconditioner(approximate)
        self._targets = np.ascontiguousarray(regression.targets.T)
        self._noises = mixture.noise / regression.weights
        self._costs = (learns / self._noises)[:, None]
        self._alphas = np.zeros((len(learns), *self._targets.shape))
        self._scores = np.zeros_like(self._alphas)  # K α
        self._iterate(slice(None), budget, workers)

    def held_out_scores(self) -> list[Floats]:
        """f − θ for each split's test rows."""
        scores = self._scores + self._residuals(slice(None))[1]
        return [scores[fit][:, test].T for fit, (_, test) in enumerate(self._splits)]

    def solution(self, budget: Budget, workers: Workers) -> Solution:
        """The fit to all rows. The steps use float32, and a product in float64 proves the gap."""
        last = slice(-1, None)
        alphas, scores, costs = self._alphas[-1], self._scores[-1], self._costs[-1, 0]
        for _ in range(_MOST_RESTARTS):
            self._iterate(last, Budget(0.9 * budget.tol), workers)
            alphas -= np.outer(alphas.sum(axis=1), costs / costs.sum())  # restores Σ α = 0
            scores[:] = self._product(alphas, np.float64, workers)
            ((residuals,), (intercepts,)) = self._residuals(last)
            errors = residuals + self._noises * alphas
            objective = float(np.vdot(alphas, scores) + (errors**2 @ costs).sum()) / 2
            bound = objective - float((residuals**2 @ costs).sum()) / 2
            solution = Solution(alphas.T, -intercepts[:, 0], objective, bound, Stop.STALLED)
            if solution.gap <= budget.tol:
                break
        return solution.judged(budget.tol)

    def _product(self, vectors: Floats, dtype: Any, workers: Workers) -> Floats:
        if isinstance(self._kernel, GpuMixtureMatrix):
            return self._kernel.product(vectors, dtype)
        return self._kernel.product(vectors, dtype, workers)

    def _residuals(self, fits: slice) -> tuple[Floats, Floats]:
        """The residuals of the linear systems, and the −θ that makes them least."""
        costs = self._costs[fits]
        residuals = self._targets - self._scores[fits] - self._noises * self._alphas[fits]
        intercepts = _dots(residuals, costs) / costs.sum(axis=2, keepdims=True)
        residuals -= intercepts
        return residuals, intercepts

    def _iterate(self, fits: slice, budget: Budget, workers: Workers) -> None:
        """Step until each fit's gap is within the tolerance."""
        alphas, scores, costs = self._alphas[fits], self._scores[fits], self._costs[fits]
        directions, last_norms = np.zeros_like(alphas), np.ones((*alphas.shape[:2], 1))
        for _ in range(_MOST_STEPS):
            residuals, _ = self._residuals(fits)
            gaps = _dots(residuals * residuals, costs).sum(axis=(1, 2))
            objectives = _dots(alphas, self._targets).sum(axis=(1, 2))
            if (gaps <= budget.tol * objectives).all():
                break
            if budget.spent():
                raise OutOfTimeError
            preconditioned = self._preconditioner(residuals, fits)
            residual_norms = _dots(preconditioned, residuals)
            directions *= _ratio(residual_norms, last_norms)
            directions += preconditioned
            last_norms = residual_norms
            changes = self._product(directions, np.float32, workers)
            steps = _ratio(residual_norms, _dots(directions, changes + self._noises * directions))
            alphas += steps * directions
            scores += steps * changes


def _dots(left: Floats, right: Floats) -> Floats:
    """Dot products over the rows, in a shape that broadcasts over each fit and boundary."""
    return np.asarray(np.vecdot(left, right)[..., None])


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    """It is zero for a system that is solved already, such as a boundary with an empty side."""
    return np.asarray(numerator / np.where(denominator > 1e-20, denominator, np.inf))


class _Preconditioner:
    """Solves the systems as if K were its part on the landmarks, and the rest were noise."""

    def __init__(self, fits: LandmarkFits) -> None:
        (points, _, weights), mixture = fits.task.regression, fits.task.mixture
        self._values = mixture.between(points, fits.landmarks, np.float64)
        self._ridges = list(fits.ridges())
        self._weights = (fits.task.learns * weights)[:, None]

    def __call__(self, residuals: Floats, fits: slice) -> Floats:
        weights, n_rows = self._weights[fits], residuals.shape[2]
        total = weights.sum(axis=2, keepdims=True)
        centred = residuals - _dots(residuals, weights) / total
        moments = (centred * weights).reshape(-1, n_rows) @ self._values
        by_fit = zip(self._ridges[fits], np.split(moments, len(residuals)), strict=True)
        coef = np.concatenate([ridge.solve(of_fit.T).T for ridge, of_fit in by_fit])
        centred -= (coef @ self._values.T).reshape(residuals.shape)
        centred -= _dots(centred, weights) / total
        return np.asarray(centred * weights)


class _KernelMatrix:
    """K as strips of rows that end at the diagonal, which halves the work and the memory.

    The first strips are stored in float32. Any others are computed for each product.
    """

    def __init__(self, points: Points, mixture: Mixture, workers: Workers) -> None:
        self._matrices = {dtype: mixture.on(points, dtype) for dtype in (np.float32, np.float64)}
        self._n_rows = len(points.ranks)
        starts = range(0, min(self._n_rows, _MOST_STORED_ROWS), _STRIP)
        # One allocation goes back to the system when it is freed, and many small ones may not.
        shapes = [self._shape(start) for start in starts]
        ends = np.cumsum([height * width for height, width in shapes])
        pieces = np.split(np.empty(ends[-1], np.float32), ends[:-1])
        self._stored = dict(zip(starts, map(np.reshape, pieces, shapes), strict=True))
        matrix = self._matrices[np.float32]
        workers.run(lambda start: matrix.fill(start, self._stored[start], 1), starts)

    def product(self, vectors: Floats, dtype: Any, workers: Workers) -> Floats:
        """K times each vector along the last axis, in the precision of `dtype`."""
        flat = vectors.reshape(-1, self._n_rows).astype(dtype)
        stored = self._stored if dtype is np.float32 else {}

        def part(start: int) -> Any:
            strip = stored[start] if start in stored else self._strip(dtype, start)
            return _part_of_product(flat, strip)

        result = np.zeros_like(flat)
        for added in workers.map(part, range(0, self._n_rows, _STRIP)):
            result[:, : added.shape[1]] += added
        return result.reshape(vectors.shape).astype(np.float64)

    def _shape(self, start: int) -> tuple[int, int]:
        stop = min(start + _STRIP, self._n_rows)
        return stop - start, stop

    def _strip(self, dtype: Any, start: int) -> Any:
        height, width = self._shape(start)
        return block_of(self._matrices[dtype], range(start, start + height), width, dtype)


def _part_of_product(vectors: Any, strip: Any) -> Any:
    """What a strip and its mirror image add to the product, up to the strip's last row."""
    start, stop = strip.shape[1] - len(strip), strip.shape[1]
    mirrored = vectors[:, start:stop] @ strip[:, :start]
    return np.concatenate([mirrored, vectors[:, :stop] @ strip.T], axis=1)


class OtherRows(NamedTuple):
    """For a task whose rows are a sample of `n_rows`. `sums_on` sums over all of those.

    Unless the others `teach_every_fit`, the splits stay within the sample.
    """

    n_rows: int
    sums_on: Callable[[Points], Sums]
    teach_every_fit: bool


class Solved(NamedTuple):
    """`held_out_scores` has f − θ for each split's test rows."""

    fits: ExactFits | LandmarkFits
    held_out_scores: list[Floats]


def solve_least_squares(
    task: Task, seed: int, budget: Budget, workers: Workers, others: OtherRows | None = None
) -> Solved:
    """Fit on a few landmarks and, while the held-out error asks for it, on more or exactly.

    The budget is for the splits' fits. `fits.solution` then finishes the fit to all rows.
    """
    points, mixture = task.regression.points, task.mixture
    n_rows = task.n_rows if others is None else others.n_rows
    can_be_exact = others is None and n_rows <= _MOST_EXACT_ROWS
    most_landmarks = int(min(_MOST_LANDMARKS, (_MOST_WORK / n_rows) ** 0.5))
    count = min(_FIRST_LANDMARKS, 1 + n_rows // _ROWS_FOR_A_LANDMARK, task.n_rows)
    while True:
        landmarks = choose_landmarks(points, mixture, count, seed)
        fits = LandmarkFits(task, landmarks, budget, workers)
        if others is not None:
            fits.add_other_rows(others.sums_on(fits.landmarks), others.teach_every_fit)
        scores, scores_on_half = fits.held_out_scores(workers)
        missed, gain = landmarks.missed / mixture.noise, _gain(task, scores, scores_on_half)

        if can_be_exact:
            # A short table's exact fit is quick, and its held-out gain is too noisy to go by.
            is_short = count < _FIRST_LANDMARKS
            is_promising = is_short or gain > _WORTH_AN_EXACT_FIT
            if missed <= _TOLERABLE or not is_promising:
                return Solved(fits, scores)
            exact = ExactFits(fits, budget, workers)
            return Solved(exact, exact.held_out_scores())

        has_room = 2 * count <= min(most_landmarks, task.n_rows)
        if not (has_room and missed > NEGLIGIBLE and gain > _WORTH_DOUBLING):
            return Solved(fits, scores)
        del fits  # frees its large matrices before the next are made
        count = most_landmarks if 4 * count > most_landmarks else 2 * count


def _gain(task: Task, scores: list[Floats], other_scores: list[Floats]) -> float:
    """The share by which `scores` have the lower held-out error. With no splits, it is 1."""
    if not task.splits:
        return 1.0
    tested = task.regression.take(np.concatenate([test for _, test in task.splits]))
    error, other_error = (
        (tested.weights @ (np.concatenate(of_splits) - tested.targets) ** 2).sum()
        for of_splits in (scores, other_scores)
    )
    return float(1 - error / other_error) if other_error else 0.0
