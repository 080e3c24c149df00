"""The linear ordinal SVM: choose a method by its estimated cost, and another if it stalls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ordsvm._native.threads import workers_for
from ordsvm._records import Floats
from ordsvm._solvers.duality import best_thresholds
from ordsvm._solvers.linear.blocks import Blocks, blocks_of
from ordsvm._solvers.linear.dual_methods import coordinate_descent, interior_point
from ordsvm._solvers.linear.hinge import solve_by_newton
from ordsvm._solvers.linear.row_space import RowSpace, row_space_of
from ordsvm._solvers.linear.storage import Landmarks, MergedColumns, layout_of
from ordsvm._solvers.problem import Budget, Matrix, Penalty, Problem, Solution, Stop

_MANY_COLUMNS = 256
_TALL = 20  # A matrix is tall if it has so many rows for each column.
_FEWEST_SQUARE_ROWS = 128  # With fewer, even many of Newton's steps take little time.
_MOST_SHORT_STEPS = 100  # After these, Newton's method leaves the hinge to the interior point.


def solve_linear(
    X: Matrix,
    problem: Problem,
    budget: Budget,
    landmarks: Landmarks | None = None,
) -> Solution:
    """Fit the SVM. X may be `Distributed`. With landmarks, `coef` has a value for each of them.

    Raises FloatingPointError if X holds a value that is not finite, or sums overflow.
    """
    is_wide = X.shape[1] > max(X.shape[0], _MANY_COLUMNS) and sparse.issparse(X)
    if is_wide and not (landmarks or problem.has_signs):
        scales = np.broadcast_to(problem.penalty.strength**-0.5, X.shape[1])
        if (scales != 1).any():  # A stronger penalty on a column is the same as a smaller column.
            X = sparse.csr_array((X.data * scales[X.indices], X.indices, X.indptr), X.shape)
        merged = MergedColumns(X)
        solution = _solve(merged.X, replace(problem, penalty=Penalty()), budget, None)
        return replace(solution, coef=merged.restore(solution.coef) * scales)
    return _solve(X, problem, budget, landmarks)


def _solve(X: Matrix, problem: Problem, budget: Budget, landmarks: Landmarks | None) -> Solution:
    trimmed, solution = problem.trimmed(), None
    layout = None if landmarks else layout_of(X, trimmed)
    is_square = X.shape[0] <= 1.5 * X.shape[1] and X.shape[0] >= _FEWEST_SQUARE_ROWS
    if layout and is_square and not (problem.squared or problem.has_signs):
        # Most rows will lie on a margin, and Newton's method would find them one at a time.
        layout = layout._replace(is_kept=False)
    is_packed = bool(layout and layout.is_kept)
    shape = X.shape[0], landmarks.width if landmarks else X.shape[1]
    with workers_for(shape) as workers, np.errstate(all="ignore"):
        # Most problems end here, with Newton's method on a packed copy of the rows.
        if layout and is_packed:
            packed = blocks_of(X, trimmed, workers, layout)
            attempt = solve_by_newton(packed, budget, _short_steps_allowed(trimmed))
            solution = _uncentred(attempt, attempt.coef, layout.centre)
            if trimmed is problem and solution.stop is not Stop.STALLED:
                return solution
            layout = layout._replace(is_kept=False)

        # The others go through the methods in turn, until one does not stall.
        blocks = blocks_of(X, trimmed, workers, layout, landmarks)
        if solution is None or solution.stop is Stop.STALLED:
            for method in _methods(blocks, is_packed):
                attempt = method(blocks, budget)
                attempt = _uncentred(attempt, blocks.for_rows(attempt.coef), blocks.centre)
                solution = solution.followed_by(attempt) if solution else attempt
                if solution.stop is not Stop.STALLED:
                    break
        assert solution is not None
        solution = solution.judged(budget.tol)

        if trimmed is not problem:
            lowest, highest = blocks.score_range(solution.coef) + solution.coef @ blocks.centre
            thresholds = problem.padded(solution.thresholds, lowest, highest)
            solution = replace(solution, thresholds=thresholds)
        if landmarks:  # Drop the weights of the padding.
            solution = replace(solution, coef=solution.coef[: landmarks.rows.shape[0]])
        return solution


def _uncentred(attempt: Solution, coef: Floats, centre: Floats) -> Solution:
    """Shift the thresholds of a fit to centred rows, so that they suit the rows as given."""
    thresholds = attempt.thresholds + coef @ centre
    return Solution(coef, thresholds, attempt.objective, attempt.bound, attempt.stop)


def _short_steps_allowed(problem: Problem) -> float:
    """Newton's method is never cut off where no other method could take over."""
    return np.inf if problem.squared or problem.has_signs else _MOST_SHORT_STEPS


def _methods(blocks: Blocks, was_packed: bool) -> Iterator[Callable[[Blocks, Budget], Solution]]:
    """Yield the quickest method first. Each later one is slower and harder to upset.

    On rows that were packed, Newton's method has had its turn.
    """
    n, d, is_squared = blocks.n_rows, blocks.n_columns, blocks.problem.squared
    is_tall = n >= _TALL * d
    if not blocks.is_local or blocks.problem.has_signs:
        # The others need all rows' multipliers in one place, and cannot keep signs.
        yield solve_by_newton
        return
    has_many_rows = n > 1.5 * d if is_squared else is_tall and not blocks.is_sparse
    is_for_newton = blocks.landmarks or was_packed or has_many_rows
    has_plain_penalty = np.all(blocks.problem.penalty.strength == 1)
    if has_plain_penalty and not is_for_newton and blocks.timings.favours_iteration():
        # It may take about as long as the factorisations that would follow it.
        passes = min(n, d) ** 3 // (10 * blocks.X.size + 1) // (3 if is_squared else 1)
        yield partial(coordinate_descent, max_passes=min(max(passes, 50), 1000))
    if not blocks.landmarks and (space := row_space_of(blocks.X, blocks.problem, blocks.centre)):
        yield partial(_solve_in_row_space, space)
    if is_squared:
        yield solve_by_newton
        return
    if is_tall and not was_packed:
        yield partial(solve_by_newton, max_short_steps=min(200, n / d / 4))
    yield interior_point


def _solve_in_row_space(space: RowSpace, blocks: Blocks, budget: Budget) -> Solution:
    """Solve in the span of the rows. The objective and the bound are those of the rows as given."""
    problem = blocks.problem
    reduced = _solve(space.rows, problem, budget, None)
    coef = space.restore(reduced.coef)
    thresholds, loss = best_thresholds(problem, space.scores(coef))
    # The best multipliers sum to at most twice the objective. That limits how far the error in the
    # rows' products can move the dual's term ½ bᵀKb.
    allowance = space.error * (2 * reduced.objective) ** 2 / 2 / float(problem.penalty.strength)
    objective, bound = problem.penalty.value(coef) + loss, max(reduced.bound - allowance, 0.0)
    stop = budget.spent() or Stop.STALLED
    return Solution(coef, thresholds, objective, bound, stop).judged(budget.tol)
