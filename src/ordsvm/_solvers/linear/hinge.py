"""The two hinge losses for Newton's method, as in Keerthi and DeCoste (2005) and Chapelle (2007).

With r the amount by which a pair falls short of its margin, both have the slope
a(r) = clip(offset + steepness × r, 0, cap), and costs × a is the pair's dual multiplier α. A pair
is *curved* where the clip does not act; only those enter the Hessian.

The squared hinge is piecewise quadratic as it stands. The hinge becomes so when its corner is
rounded over a width, which then shrinks until the *true* duality gap is within tolerance. The
error of rounding falls with the square of the width.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ordsvm import _native
from ordsvm._records import Floats
from ordsvm._solvers.duality import balancing_factors, best_thresholds, dual_bound
from ordsvm._solvers.linear.blocks import SAMPLE_STRIDE, Blocks, RowBlock
from ordsvm._solvers.linear.hessians import ImplicitHessian
from ordsvm._solvers.linear.newton import Curvature, Inverse, Loss, Point, descend
from ordsvm._solvers.problem import Budget, Solution, Stop

_STEEPEST = 1e15
_TO_SIDES = np.array([[-0.5, 0.5], [0.5, 0.5]])  # From Σ s α and Σ α to the sums below and above.


class Ramp(NamedTuple):
    """The loss's slope, clip(offset + steepness × r, 0, cap), as a function of the shortfall r."""

    offset: float
    steepness: float
    cap: float


SQUARED_HINGE = Ramp(0.0, 2.0, math.inf)
WIDE_HINGE = Ramp(0.5, 1 / 3, 1.0)  # It is rounded so widely that many pairs are curved at w = 0.


@dataclass(slots=True, eq=False)
class MarginPoint(Point):
    """A point of a hinge loss. `sums` come from `margin_sweep`, and `state` holds the scores.

    `rounding_gap` is the part of the duality gap that only a steeper ramp can remove, and
    `likely_gap` the whole gap if the multipliers needed no balancing.
    """

    ramp: Ramp
    sums: Floats
    rounding_gap: float
    likely_gap: float


class MarginLoss(Loss[MarginPoint]):
    """The hinge or the squared hinge. `bound` is the best lower bound proven so far.

    A search that `is_rough` proves no bound, and ends once a step promises little.
    """

    def __init__(
        self, blocks: Blocks, budget: Budget, tol: float, ramp: Ramp, is_rough: bool = False
    ) -> None:
        super().__init__(blocks, budget, tol)
        self.ramp, self.bound, self._is_rough = ramp, 0.0, is_rough

    def at(self, model: Floats) -> MarginPoint:
        ramp, d, n_unknowns = self.ramp, self.d, len(model)
        sums, scores = self._sweep(self.blocks, _sweep, model, ramp, None)
        *alphas, squares, products, hinge = sums[n_unknowns:].tolist()
        shrinkage = self.strengths * model
        penalty = float(shrinkage.dot(model)) / 2
        if ramp.cap == math.inf:
            objective = smoothed = penalty + squares / 4
            rounding_gap = 0.0
        else:
            objective, rounding_gap = penalty + hinge, hinge - products
            smoothed = penalty + products + (sum(alphas) - squares) / (2 * ramp.steepness)
        gradient = shrinkage + sums[:n_unknowns]
        likely_gap = rounding_gap + self.penalty.gap(model[:d], gradient[:d])
        if not math.isfinite(likely_gap + objective):
            raise FloatingPointError("the objective is not finite")
        return MarginPoint(
            model, objective, smoothed, gradient, scores, ramp, sums, rounding_gap, likely_gap
        )

    def curvature(self, point: MarginPoint, may_sample: bool) -> Curvature:
        args = point.model[self.d :], point.ramp
        may_be_inexact = self.blocks.problem.squared
        curvature = self._curvature(_curved_pairs, args, point.state, may_sample, may_be_inexact)
        if isinstance(curvature.hessian, ImplicitHessian) and curvature.hessian.most_steps:
            # The residual is the next gradient, and half its squared length the next duality gap.
            allowed = min(self.tol * point.objective, point.likely_gap / 10)
            curvature.hessian.enough = allowed / 4 * self.strengths[: self.d].min()
        return curvature

    def inverse(self, curvature: Curvature, point: MarginPoint) -> Inverse:
        """Thresholds that have no curvature are lent some, so that they move by about a margin."""
        totals, steepness = curvature.hessian.diagonal[self.d :].tolist(), self.ramp.steepness
        damping = np.zeros((len(totals), len(totals)))
        if not min(totals) > 0:
            longest_move = 1 + abs(point.model[-1] - point.model[self.d]) / 4
            slopes = [abs(slope) / longest_move for slope in point.gradient[self.d :].tolist()]
            least = 1e-9 * max(steepness * max(totals), *slopes) or 1.0
            for k, (total, slope) in enumerate(zip(totals, slopes, strict=True)):
                damping[k, k] = 0.0 if total > 0 else slope + least
        return Inverse(self, curvature, steepness, damping, self.strengths)

    def still_needed(self, point: MarginPoint, gain: float) -> float | None:
        allowed = self.tol * point.objective
        if self._is_rough and gain <= 0.3 * allowed and point.rounding_gap <= allowed:
            return None
        if point.rounding_gap > 0.8 * allowed:
            return 0.3 * point.rounding_gap / gain
        return allowed / (point.likely_gap or 1e-300)

    def is_too_smooth(self, point: MarginPoint, needed: float) -> bool:
        is_rounded = point.rounding_gap > 0.8 * self.tol * point.objective
        return is_rounded and needed >= 1 and point.ramp.steepness < _STEEPEST

    def sharpened(self, point: MarginPoint, curvature: Curvature) -> tuple[Floats, Inverse]:
        """Steepen the ramp, and predict the gradient as if the same pairs stayed curved."""
        wanted = (0.5 * self.tol * point.objective / point.rounding_gap) ** 0.5
        narrowing = min(0.4, max(0.15, wanted))
        self.ramp = point.ramp._replace(steepness=point.ramp.steepness / narrowing)
        by_steepness = np.concatenate(
            [curvature.hessian.extra[0], curvature.hessian.threshold_sums]
        )
        gradient = point.gradient + (self.ramp.steepness - point.ramp.steepness) * by_steepness
        return gradient, self.inverse(curvature, point)

    def gap(self, point: MarginPoint, gain: float) -> float:
        return point.likely_gap

    def is_proven(self, point: MarginPoint, best: MarginPoint, is_last: bool) -> bool:
        if not self._is_rough and (is_last or point.likely_gap <= self.tol * point.objective):
            self.bound = max(self.bound, self.lower_bound(point))
        return best.objective - self.bound <= self.tol * best.objective

    def lower_bound(self, point: MarginPoint) -> float:
        """Return a true bound on the optimum, from the point's multipliers once they are balanced.

        Any rows may give up a side's excess. If those of a few blocks can, that saves a pass.
        """
        sides, sums = self._sides(point.sums), None
        factors = balancing_factors(sides[0], sides[1], self.blocks.problem.adjacent)
        if subset := self.blocks.spaced_subset():
            before = self._sweep(subset, _sweep, point.model, point.ramp, None)[0]
            excess, subset_sides = sides * (1 - factors), self._sides(before)
            if (excess <= 1e-3 * subset_sides).all():
                kept = 1 - excess / np.where(excess, subset_sides, 1.0)
                after = self._sweep(subset, _sweep, point.model, point.ramp, kept.ravel())[0]
                sums = point.sums - before + after
        if sums is None:
            sums = self._sweep(self.blocks, _sweep, point.model, point.ramp, factors.ravel())[0]
        *alphas, squares, _, _ = sums[len(point.model) :].tolist()
        on_squares = squares / 4 if point.ramp.cap == math.inf else 0.0
        return dual_bound(sum(alphas), self.penalty.conjugate(-sums[: self.d]) + on_squares)

    def _sides(self, sums: Floats) -> Floats:
        """Return Σ α below each boundary and above it, shape (2, boundaries)."""
        return np.asarray(_TO_SIDES.dot(sums[self.d : -3].reshape(2, -1)))

    def advance(self, point: MarginPoint, step: Floats, gain: float) -> tuple[MarginPoint, float]:
        """Take the whole step if it meets Wolfe's conditions or still descends, and else search."""
        trial = self.at(point.model + step)
        start_slope, end_slope = -2 * gain, float(trial.gradient.dot(step))
        if trial.ramp is not point.ramp:
            is_accepted = trial.objective < point.objective
        elif -start_slope < 1e-13 * point.smoothed:  # Slopes this small are mostly rounding.
            is_accepted = trial.smoothed <= point.smoothed * (1 + 1e-14)
        else:
            has_fallen = trial.smoothed <= point.smoothed * (1 + 1e-15) + 0.1 * start_slope
            is_accepted = has_fallen and end_slope <= -0.3 * start_slope
        if is_accepted or end_slope <= 0:
            return trial, 1.0
        share = self._lowest_between(point, trial, step, end_slope)
        return self.at(point.model + share * step), share

    def _lowest_between(
        self, point: MarginPoint, trial: MarginPoint, step: Floats, end_slope: float
    ) -> float:
        """Find the share of the step where the slope nearly vanishes.

        This is Newton's method inside a bracket. It reads the scores at both ends, and never X.
        """
        shrinkage, states = self.strengths * step, [point.state, trial.state]
        linear = float(shrinkage.dot(point.model))
        quadratic = float(shrinkage.dot(step))
        args = point.model[self.d :], step[self.d :], trial.ramp

        def slopes(t: float) -> tuple[float, float]:
            first, second = self.blocks.sum(
                _slopes_along, *args, t, states=states, reads_rows=False
            )
            return first + linear + t * quadratic, second + quadratic

        start_slope = (
            float(point.gradient.dot(step)) if trial.ramp is point.ramp else slopes(0.0)[0]
        )
        if start_slope >= 0:
            return 0.0
        low, high, t = 0.0, 1.0, start_slope / (start_slope - end_slope)
        for _ in range(60):
            slope, curvature = slopes(t)
            if abs(slope) <= -0.2 * start_slope:
                return t
            low, high = (t, high) if slope < 0 else (low, t)
            t = t - slope / curvature if curvature > 0 else high
            if not low < t < high:  # The answer may be orders of magnitude below 1.
                t = (low * high) ** 0.5 if low > 0 else high / 8
        return low

    def pins_thresholds(self, point: MarginPoint) -> bool:
        """Return whether every boundary has a multiplier clear of its bounds, which fixes its θ."""
        args = point.model[self.d :], point.ramp
        pinned = self.blocks.sum(_pinned_thresholds, *args, states=[point.state], reads_rows=False)
        return all(pinned.tolist())


def _sweep(block: RowBlock, model: Floats, ramp: Ramp, factors: Floats | None) -> Any:
    return _native.margin_sweep(
        block.rows, block.ranks, block.costs, block.reach, model, ramp, factors, block.n_threads
    )


def _curved_pairs(block: RowBlock, scores: Floats, thresholds: Floats, ramp: Ramp) -> Any:
    return _native.curved_pairs(scores, block.ranks, block.costs, block.reach, thresholds, ramp)


def _slopes_along(
    block: RowBlock,
    scores: Floats,
    new_scores: Floats,
    thresholds: Floats,
    moves: Floats,
    ramp: Ramp,
    t: float,
) -> Any:
    labels = block.ranks, block.costs, block.reach
    return _native.slopes_along(
        scores, new_scores, *labels, thresholds, moves, ramp, t, block.n_threads
    )


def _pinned_thresholds(block: RowBlock, scores: Floats, thresholds: Floats, ramp: Ramp) -> Any:
    return _native.pinned_thresholds(
        scores, block.ranks, block.costs, block.reach, thresholds, ramp
    )


def solve_by_newton(blocks: Blocks, budget: Budget, max_short_steps: float = math.inf) -> Solution:
    """Solve, or report a stall once the line search has cut too many steps very short."""
    loss, point, _ = _descend_from_sample(
        blocks, budget, budget.tol, max_short_steps, is_rough=False
    )
    coef, thresholds = point.model[: loss.d], point.model[loss.d :]
    listed = thresholds.tolist()
    if sorted(listed) != listed:  # Sorting the thresholds never raises the loss.
        thresholds = np.sort(thresholds)
        point = loss.at(np.append(coef, thresholds))
    objective = point.objective
    if blocks.is_local and not loss.pins_thresholds(point):
        # A whole interval is optimal for some threshold, which then takes its midpoint.
        thresholds, least_loss = best_thresholds(blocks.problem, np.concatenate(point.state))
        objective = loss.penalty.value(coef) + least_loss
    is_converged = objective - loss.bound <= budget.tol * objective
    stop = Stop.CONVERGED if is_converged else budget.spent() or Stop.STALLED
    return Solution(coef, thresholds, objective, loss.bound, stop)


def _descend_from_sample(
    blocks: Blocks, budget: Budget, tol: float, max_short_steps: float, is_rough: bool
) -> tuple[MarginLoss, MarginPoint, Curvature]:
    """Descend from the solution for a sample of the rows, which is found in the same way.

    With few rows the descent starts at w = 0.
    """
    n_unknowns = blocks.n_columns + blocks.problem.n_boundaries
    smallest_sample = max(4000 if blocks.is_packed else 1000, 20 * n_unknowns)
    if blocks.n_rows < SAMPLE_STRIDE * smallest_sample:
        model, ramp, curvature = _cold_start(blocks)
    else:
        start = partial(
            _warm_start, max_short_steps=max_short_steps, renews_hessian=not blocks.is_local
        )
        model, ramp, curvature = blocks.on_sample(start, budget)

    loss = MarginLoss(blocks, budget, tol, ramp, is_rough)
    point = loss.at(model)
    if curvature is None:
        curvature = loss.curvature(point, may_sample=True)
    else:
        # The sample's Hessian is kept for as long as one from all rows would be.
        curvature.cost = loss.timings.hessian_passes(blocks.n_rows / 2)
        curvature.is_sampled = False
    point, curvature = descend(loss, point, curvature, max_short_steps)
    return loss, point, curvature


def _warm_start(
    sample: Blocks, budget: Budget, max_short_steps: float, renews_hessian: bool
) -> tuple[Floats, Ramp, Curvature | None]:
    """Solve for a sample, only as exactly as its sampling error deserves.

    With the squared hinge its Hessian serves for all rows too. Where passes are slow, it pays to
    renew that Hessian at the sample's solution.
    """
    if not sample.problem.totals.any():
        return _cold_start(sample)
    tol = max(budget.tol, 0.1 * (sample.n_columns + sample.problem.n_boundaries) / sample.n_rows)
    loss, point, curvature = _descend_from_sample(
        sample, budget, tol, max_short_steps, is_rough=True
    )
    if renews_hessian and sample.problem.squared and curvature.cost:
        curvature = loss.curvature(point, may_sample=False)
    is_reusable = sample.problem.squared and curvature.cost
    return point.model, point.ramp, curvature if is_reusable else None


def _cold_start(blocks: Blocks) -> tuple[Floats, Ramp, None]:
    """Start at w = 0, with the thresholds that are then best for the squared hinge."""
    problem, d = blocks.problem, blocks.n_columns
    *below, total = accumulate(problem.totals.tolist())
    model = np.zeros(d + len(below))
    model[d:] = [2 * part / (total or 1) - 1 for part in below]
    return model, SQUARED_HINGE if problem.squared else WIDE_HINGE, None
