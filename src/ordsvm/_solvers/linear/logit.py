"""Fit a cumulative link model (McCullagh 1980) by Newton's method.

    minimise  penalty(w) − Σ_i costs_i log(F(θ_y − f_i) − F(θ_{y−1} − f_i))

The Hessian is that of adjacent boundaries, plus a term in each level's width θ_y − θ_{y−1}. The
loss is infinite at a width of zero, which keeps the thresholds in order. The search ends on an
exact Hessian, which gives the standard errors and shows whether the levels are separated.
"""

import math
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ordsvm import _native
from ordsvm._model.links import LOGIT, Link, cuts_around
from ordsvm._native.threads import Workers, workers_for
from ordsvm._records import Floats, Indices
from ordsvm._solvers.gaussian import Covariance
from ordsvm._solvers.linear.blocks import Blocks, RowBlock, blocks_of
from ordsvm._solvers.linear.hessians import ImplicitHessian
from ordsvm._solvers.linear.newton import Curvature, Inverse, Loss, Point, descend, promised_gain
from ordsvm._solvers.linear.row_space import row_space_of
from ordsvm._solvers.linear.storage import layout_of
from ordsvm._solvers.problem import Budget, Matrix, Problem, Solution, Stop, padded_thresholds

MOST_COLUMNS_WITH_ERRORS = 1000
_CURVATURE_FLOOR = 0.02  # A row's curvature counts as at least this share of its slope.
_FAR = 40.0  # At this logit a probability rounds to nothing.
_PROBE_DISTANCE = (
    100.0  # After such a move a row has no curvature left, however far its values lie.
)
_MOST_SMALL_STEPS = 60  # Each takes a factor of about e from the curvature of a far row.


@dataclass(slots=True, eq=False)
class LinkPoint(Point):
    """A point of the loss, with its second derivative in the width of each inner level."""

    width_curvatures: list[float]


class LinkLoss(Loss[LinkPoint]):
    """The penalised negative log-likelihood. Every level must have rows."""

    def __init__(self, blocks: Blocks, budget: Budget, link: Link) -> None:
        super().__init__(blocks, budget, budget.tol)
        self.link, self._totals = link, blocks.problem.totals.tolist()
        self.total_cost = sum(self._totals)
        self.is_penalised = np.count_nonzero(self.strengths) == self.d
        self._last_close: LinkPoint | None = None

    def at(self, model: Floats) -> LinkPoint:
        n_unknowns, is_logit = len(model), self.link is LOGIT
        if is_logit:
            sums, state = self._sweep(self.blocks, _logit_sweep, model)
        else:
            sums, state = self._sweep(self.blocks, _link_sweep, model, self.link)
        shrinkage = self.strengths * model
        objective, *width_curvatures = sums[n_unknowns:].tolist()
        objective += float(shrinkage.dot(model)) / 2
        gradient = shrinkage + sums[:n_unknowns]
        if is_logit:
            # A level's probability has the factor 1 − exp(−width), which is the same for all its
            # rows. The pass over the rows leaves it out, so it is added here.
            cuts, slopes = model[self.d :].tolist(), [0.0]
            for total, low, high in zip(self._totals[1:-1], cuts, cuts[1:], strict=False):
                factor = -math.expm1(low - high) if high > low else math.nan
                odds = math.exp(low - high) / factor if high > low else math.nan
                objective -= total * math.log(factor)
                slopes[-1] += total * odds
                slopes.append(-total * odds)
                width_curvatures.append(total * odds * (1 + odds))
            gradient[self.d :] += slopes
        return LinkPoint(model, objective, objective, gradient, state, width_curvatures)

    def curvature(
        self, point: LinkPoint, may_sample: bool, floor: float = _CURVATURE_FLOOR
    ) -> Curvature:
        """Form the Hessian. With no `floor` it is exact, as errors and the separation test need."""
        may_be_inexact = floor > 0 or (self.d > MOST_COLUMNS_WITH_ERRORS and self.is_penalised)
        tabulate = _logit_table if self.link is LOGIT else _link_table
        args = len(self._totals) - 1, floor
        return self._curvature(tabulate, args, point.state, may_sample, may_be_inexact)

    def inverse(self, curvature: Curvature, point: LinkPoint) -> Inverse:
        # Without a penalty, a tiny ridge lets collinear columns through. It follows the Hessian,
        # which shrinks by many powers of ten once the row of a far value is certain.
        strengths = self.strengths.copy()
        if not self.is_penalised:
            ridge = 1e-11 * curvature.hessian.diagonal[: self.d]
            ridge[ridge == 0] = 1.0
            np.copyto(strengths[: self.d], ridge, where=strengths[: self.d] == 0)
        return Inverse(self, curvature, 1.0, self.width_hessian(point), strengths)

    def width_hessian(self, point: LinkPoint) -> Floats:
        """Return the widths' part of the Hessian in θ, which is tridiagonal.

        It is built from lists, since NumPy's calls would take longer than a small fit's pass.
        """
        curvatures, size = point.width_curvatures, len(self._totals) - 1
        matrix = np.zeros(size * size)
        matrix[:: size + 1] = list(map(operator.add, [0.0, *curvatures], [*curvatures, 0.0]))
        matrix[1 :: size + 1] = matrix[size :: size + 1] = [-value for value in curvatures]
        return matrix.reshape(size, size)

    def allowed_gain(self, point: LinkPoint) -> float:
        """Return the most that a further step may promise at a point that counts as converged."""
        return self.tol * (point.objective + 1e-4 * self.total_cost)

    def still_needed(self, point: LinkPoint, gain: float) -> float | None:
        """Where the tolerance is only just met, one more step adds digits to the coefficients."""
        allowed, last_close = self.allowed_gain(point), self._last_close
        is_close = gain <= allowed
        self._last_close = point if is_close else None
        if gain <= allowed / 10 or (is_close and last_close not in (None, point)):
            return None
        return allowed / gain

    def advance(self, point: LinkPoint, step: Floats, gain: float) -> tuple[LinkPoint, float]:
        """Halve the step until it meets Armijo's condition."""
        share = 1.0
        while share > 1e-12:
            trial = self.at(point.model + share * step)
            if trial.objective <= point.objective * (1 + 1e-14) - 0.1 * share * gain:
                return trial, share
            share /= 2
        return point, 0.0


def _logit_sweep(block: RowBlock, model: Floats) -> Any:
    return _native.logit_sweep(block.rows, block.ranks, block.costs, model, block.n_threads)


def _logit_table(block: RowBlock, tails: Floats, n_boundaries: int, floor: float) -> Any:
    return *_native.logit_table(tails, block.ranks, block.costs, n_boundaries, floor), 0.0


def _link_sweep(block: RowBlock, model: Floats, link: Link) -> Any:
    """Pass over a block with any link.

    The sums are the gradient, the loss, and the curvature in each inner level's width. The state
    is each row's curvature at its lower and at its upper cut.
    """
    rows, ranks, costs, d = block.rows, block.ranks, block.costs, block.rows.n_columns
    n_levels = len(model) - d + 1
    with np.errstate(all="ignore"):
        scores = rows.times(model[:d], block.n_threads)
        terms = link.row_terms(*cuts_around(model[d:], ranks, scores))
        loss, lower_slope, upper_slope, lower_curvature, upper_curvature, mixed = (
            np.where(costs > 0, costs * term, 0.0) for term in terms
        )
        score_slopes = -(lower_slope + upper_slope)
        (in_coef,) = rows.combined(np.arange(len(ranks)), score_slopes[:, None], block.n_threads)
        below, above, widths = (
            np.bincount(ranks, by_row, n_levels) for by_row in (lower_slope, upper_slope, -mixed)
        )
        sums = np.concatenate([in_coef, below[1:] + above[:-1], [loss.sum()], widths[1:-1]])
        return sums, np.maximum([lower_curvature + mixed, upper_curvature + mixed], 0.0)


def _link_table(
    block: RowBlock, curvatures: Floats, n_boundaries: int, floor: float
) -> tuple[Indices, Floats, float]:
    """Put each row's two curvatures under its two boundaries. Only the logit uses `floor`."""
    chosen = np.flatnonzero(block.costs > 0)
    table = np.zeros((len(chosen), n_boundaries + 2))
    rows = np.arange(len(chosen))
    ranks = block.ranks[chosen]
    table[rows, ranks], table[rows, ranks + 1] = curvatures[:, chosen]
    return chosen, np.ascontiguousarray(table[:, 1:-1]), 0.0


class Information(NamedTuple):
    """The Hessian at the optimum, or an empty `matrix` if it was too large to form.

    It is for columns less their `centre`, and for the thresholds between levels that have rows.
    `n_fitted_below` counts, for each boundary, the levels with rows below it.
    """

    matrix: Floats
    centre: Floats
    n_fitted_below: Indices

    def standard_errors(self) -> tuple[Floats, Floats]:
        """Return the errors of w and of θ. They are NaN where the data do not settle a value."""
        d, order = len(self.centre), len(self.matrix)
        if not order:
            return np.full(d, np.nan), np.full(len(self.n_fitted_below), np.nan)
        uncentring = np.eye(order)
        uncentring[d:, :d] = self.centre
        errors = Covariance(self.matrix).standard_errors(uncentring)
        return errors[:d], np.concatenate([[np.nan], errors[d:], [np.nan]])[self.n_fitted_below]


@dataclass(frozen=True)
class LogitSolution(Solution):
    """A fitted link model. Its `bound` is Newton's estimate of the optimum, and no proof.

    `is_separated` says that no finite optimum exists.
    """

    information: Information
    is_separated: bool


def solve_logit(
    X: Matrix,
    problem: Problem,
    budget: Budget,
    link: Link = LOGIT,
    near: tuple[Floats, Floats] | None = None,
) -> LogitSolution:
    """Fit the levels that have rows. The others get thresholds that leave them no probability.

    `near` holds coefficients and thresholds to start from.
    """
    with workers_for(X.shape) as workers, np.errstate(all="ignore"):
        space = row_space_of(X, problem)
        if space is None:
            return _solve(X, problem, budget, link, near, workers)
        if near is not None:
            near = space.coordinates(near[0]), near[1] - near[0] @ space.centre
        solution = _solve(space.rows, problem, budget, link, near, workers)
        coef = space.restore(solution.coef)
        # The Hessian in the row space gives no errors for the original columns.
        information = solution.information._replace(matrix=np.empty((0, 0)), centre=space.centre)
        thresholds = solution.thresholds + coef @ space.centre
        return replace(solution, coef=coef, thresholds=thresholds, information=information)


def _solve(
    X: Matrix,
    problem: Problem,
    budget: Budget,
    link: Link,
    near: tuple[Floats, Floats] | None,
    workers: Workers,
) -> LogitSolution:
    # 1. Renumber the levels that have rows.
    d, n_levels, has_rows = X.shape[1], problem.n_levels, problem.totals > 0
    fitted_levels, n_fitted_up_to = has_rows.nonzero()[0], has_rows.cumsum()
    totals = problem.totals[has_rows]
    if len(fitted_levels) < n_levels:
        ranks = np.maximum(n_fitted_up_to - 1, 0).astype(np.int32)[problem.ranks]
        problem = replace(problem, ranks=ranks, n_levels=len(fitted_levels))

    # 2. Descend from `near`, or from the best model that uses no column.
    blocks = blocks_of(X, problem, workers, layout_of(X, problem))
    if near is None:
        start = np.zeros(d + len(totals) - 1)
        start[d:] = link.quantile(totals.cumsum()[:-1], totals[::-1].cumsum()[-2::-1])
    else:
        coef, thresholds = near
        start = np.append(coef, thresholds[fitted_levels[:-1]] - coef @ blocks.centre)
    loss = LinkLoss(blocks, budget, link)
    end, is_separated = _minimum(loss, start)
    information = Information(_information_matrix(loss, end), blocks.centre, n_fitted_up_to[:-1])
    model, objective, gain = end.point.model, end.point.objective, end.gain
    has_both_ends = has_rows[0] and has_rows[-1]
    lowest, highest = (np.inf, -np.inf) if has_both_ends else blocks.score_range(model[:d])
    if not math.isfinite(end.step.dot(end.point.gradient)):
        raise FloatingPointError("the gradient is not finite")

    # 3. Take the last step too. It has the exact Hessian, so it doubles the coefficients' digits.
    is_converged = gain <= loss.allowed_gain(end.point)
    if is_converged and gain <= 1e-8 * objective and not problem.has_signs:
        polished = model + end.step
        if (polished[d + 1 :] > polished[d:-1]).all():
            model, objective = polished, objective - gain

    # 4. Give the thresholds for all levels, and for the columns as they were before centring.
    coef, cuts = model[:d], model[d:]
    floor, ceiling = min(lowest, cuts[0]) - _FAR, max(highest, cuts[-1]) + _FAR
    thresholds = padded_thresholds(cuts, fitted_levels, n_levels, floor, ceiling)
    thresholds += coef @ blocks.centre
    stop = Stop.CONVERGED if is_converged else budget.spent() or Stop.STALLED
    return LogitSolution(
        coef, thresholds, objective, objective - gain, stop, information, is_separated
    )


class _NewtonStep(NamedTuple):
    """A point, its exact Hessian, the step that this gives, and the gain that the step promises."""

    point: LinkPoint
    curvature: Curvature
    step: Floats
    gain: float


def _newton_at(loss: LinkLoss, point: LinkPoint) -> _NewtonStep:
    curvature = loss.curvature(point, may_sample=False, floor=0.0)
    step = loss.inverse(curvature, point).step(point.gradient, point.model)
    return _NewtonStep(point, curvature, step, promised_gain(point.gradient, step))


def _stepped(loss: LinkLoss, here: _NewtonStep) -> _NewtonStep:
    return _newton_at(loss, loss.advance(here.point, here.step, here.gain)[0])


def _minimum(loss: LinkLoss, start: Floats) -> tuple[_NewtonStep, bool]:
    """Minimise the loss. Return the last point, and whether the levels are separated.

    Near a finite optimum the next step hardly moves any row. A step that promises no gain but
    still moves some rows far has one of two causes. Either the levels are separated, or a row with
    a far value is not yet certain, and its curvature hides what the other rows have to gain.
    """
    point = loss.at(start)
    if not math.isfinite(point.objective + point.gradient.dot(start)):
        raise FloatingPointError("the objective is not finite")
    curvature = loss.curvature(point, may_sample=True)
    while True:
        here = _newton_at(loss, descend(loss, point, curvature)[0])

        # Near a finite optimum the gain collapses with each further step, so follow it down.
        gain_before = np.inf
        while here.gain < gain_before / 100 and _flat_move(loss, here):
            here, gain_before = _stepped(loss, here), here.gain

        # If rows still move, the levels are separated, or a far row must first become certain.
        if move := _flat_move(loss, here):
            if not _hides_gain(loss, here, move):
                return here, not loss.is_penalised
            for _ in range(_MOST_SMALL_STEPS):
                here = _stepped(loss, here)
                if loss.budget.spent() or not _flat_move(loss, here):
                    break

        is_done = here.gain <= loss.allowed_gain(here.point) or loss.budget.spent()
        if is_done or not here.point.objective < point.objective:
            return here, False
        point, curvature = here.point, here.curvature


def _flat_move(loss: LinkLoss, here: _NewtonStep) -> float:
    """Return how far a step that gains nothing moves one row against another.

    Return zero if the step gains something or hardly moves a row, as at an ordinary optimum.
    """
    mean_cost = loss.total_cost / loss.blocks.n_rows
    is_precise = loss.tol <= 1e-8 or (not loss.is_penalised and here.gain < 1e-3 * mean_cost)
    # A step of mere rounding can still move a far row.
    if not is_precise or not 1e-20 * here.point.objective < here.gain <= loss.allowed_gain(
        here.point
    ):
        return 0.0
    move = float(np.ptp(loss.blocks.score_range(here.step[: loss.d])))
    return move if move > (0.25 if loss.link is LOGIT else 2e-3) else 0.0


def _hides_gain(loss: LinkLoss, here: _NewtonStep, move: float) -> bool:
    """Look far along the step for more to gain. Where levels are separated, there is none."""
    probe = loss.at(here.point.model + here.step * (_PROBE_DISTANCE / move))
    rise = max(probe.objective - here.point.objective, 0.0)
    if not np.isfinite(rise + probe.gradient.sum()):
        return False
    return _newton_at(loss, probe).gain > 100 * (rise + loss.allowed_gain(here.point))


def _information_matrix(loss: LinkLoss, end: _NewtonStep) -> Floats:
    """Return the whole Hessian, or an empty matrix if it is too large for standard errors."""
    hessian = end.curvature.hessian
    if loss.d > MOST_COLUMNS_WITH_ERRORS or isinstance(hessian, ImplicitHessian):
        return np.empty((0, 0))
    return hessian.matrix(1.0, loss.width_hessian(end.point), loss.strengths)
