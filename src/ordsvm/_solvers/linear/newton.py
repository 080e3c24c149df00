"""Newton's method in the primal: one driver for every loss, and for rows wherever they lie.

    minimise  penalty(w) + Σ_i costs_i loss(rank_i, w·x_i, θ)

Forming a Hessian can take as long as many passes over the rows. So its factor is reused, with
quasi-Newton (BFGS) corrections, until a new one would save more passes than it costs. The first few
Hessians may come from a sample of the rows. See Nocedal and Wright (2006), chapters 3 and 6.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ordsvm import _native
from ordsvm._records import Floats
from ordsvm._solvers.linear.blocks import Blocks
from ordsvm._solvers.linear.hessians import (
    Hessian,
    ImplicitHessian,
    Tabulate,
    can_iterate,
    cholesky,
    constrained_step,
    constraints_of,
    hessian_of,
    undo_rounding,
)
from ordsvm._solvers.problem import Budget

_MOST_SAMPLED_HESSIANS = 4  # Later ones use all rows.
_FRESH_CONTRACTION = 0.02  # A step with a new Hessian shrinks the promised gain by about this.
_MOST_FAILED_STEPS = 5  # After more steps in a row that lower nothing, only rounding is left.
_SHORT_STEP = 0.05  # A line search that keeps less of Newton's step is creeping.


@dataclass(slots=True, eq=False)
class Point:
    """The loss evaluated at `model`, which lists w and then θ.

    `smoothed` is the value of the function that `gradient` belongs to. It differs from `objective`
    only where the hinge's corner is rounded. `state` is what each block keeps of its rows for a
    later Hessian, such as their scores.
    """

    model: Floats
    objective: float
    smoothed: float
    gradient: Floats
    state: Any


PointType = TypeVar("PointType", bound=Point)


@dataclass(slots=True, eq=False)
class Curvature:
    """A Hessian, and what it `cost` in passes over the rows.

    A cost of zero marks one that is not kept as a factor, and so serves for one step only.
    """

    hessian: Hessian
    cost: float
    is_sampled: bool = False


class Inverse:
    """Solves for Newton's steps with one Hessian, within the constraints if there are any."""

    def __init__(
        self,
        loss: "Loss[Any]",
        curvature: Curvature,
        scale: float,
        threshold_terms: Floats,
        strengths: Floats,
    ) -> None:
        self._constraints, self._secants = loss.constraints, None
        if curvature.cost:
            matrix = curvature.hessian.matrix(scale, threshold_terms, strengths)
            self._secants = _native.QuasiNewton(cholesky(matrix).T)
        else:
            self._solve = curvature.hessian.solver(scale, threshold_terms, strengths)

    def step(self, gradient: Floats, model: Floats) -> Floats:
        if self._secants:
            return self._secants.step(gradient)
        if self._constraints is None:
            return -self._solve(gradient)
        return constrained_step(self._solve, gradient, model, self._constraints)

    def update(self, old: Point, new: Point) -> bool:
        """Apply the BFGS correction for a move, and return whether it showed any curvature."""
        if not self._secants:
            return False
        return self._secants.update(new.model - old.model, new.gradient - old.gradient)


class Loss(ABC, Generic[PointType]):
    """An objective over some rows, with its own line search and its own test of convergence."""

    def __init__(self, blocks: Blocks, budget: Budget, tol: float) -> None:
        self.blocks, self.budget, self.tol, self.timings = blocks, budget, tol, blocks.timings
        self.d, self.penalty = blocks.n_columns, blocks.problem.penalty
        self.strengths = np.zeros(self.d + blocks.problem.n_boundaries)  # The thresholds keep zero.
        self.strengths[: self.d] = self.penalty.strength
        self.constraints = constraints_of(blocks.problem, self.d)
        self._inexact_hessians: list[ImplicitHessian] = []

    @abstractmethod
    def curvature(self, point: PointType, may_sample: bool) -> Curvature:
        """Form the Hessian at a point, from a sample of the rows if that is allowed and pays."""

    @abstractmethod
    def inverse(self, curvature: Curvature, point: PointType) -> Inverse:
        """Add the penalty and any damping to the Hessian, and prepare to solve with it."""

    @abstractmethod
    def advance(self, point: PointType, step: Floats, gain: float) -> tuple[PointType, float]:
        """Search along a step. Return the next point, and the share of the step that it took."""

    @abstractmethod
    def still_needed(self, point: PointType, gain: float) -> float | None:
        """Return the factor by which the promised gain must yet shrink, or None if converged."""

    def is_proven(self, point: PointType, best: PointType, is_last: bool) -> bool:
        """Return whether a duality bound from `point` shows `best` to be within tolerance."""
        return False

    def is_too_smooth(self, point: PointType, needed: float) -> bool:
        """Return whether the loss is rounded so much that it must now be `sharpened`."""
        return False

    def sharpened(self, point: PointType, curvature: Curvature) -> tuple[Floats, Inverse]:
        """Round the loss less from now on. Return the gradient and the inverse to expect then."""
        raise NotImplementedError

    def gap(self, point: PointType, gain: float) -> float:
        """Estimate the distance to the optimum, for reports of progress."""
        return gain

    def _sweep(self, blocks: Blocks, loop: Callable[..., Any], model: Floats, *args: Any) -> Any:
        """Pass once over the rows. Return the sums, with the gradient first, and the state."""
        if self.constraints is not None:
            undo_rounding(blocks.problem, model)
        sums, state = blocks.sum_and_keep(loop, blocks.for_rows(model), *args)
        return blocks.from_rows(sums), state

    def _curvature(
        self, tabulate: Tabulate, args: Any, state: Any, may_sample: bool, may_be_inexact: bool
    ) -> Curvature:
        """Build the Hessian from the curvatures that `tabulate` gives for each block."""
        blocks, is_unconstrained = self.blocks, self.constraints is None
        most_steps = self._inexact_steps_left() if may_be_inexact and is_unconstrained else 0
        sample = blocks.hessian_sample if may_sample and is_unconstrained else None
        hessian = hessian_of(sample or blocks, tabulate, args, state, self.budget, most_steps)
        if isinstance(hessian, ImplicitHessian):
            if most_steps:
                self._inexact_hessians.append(hessian)
            return Curvature(hessian, 0.0)
        cost = self.timings.hessian_passes(hessian.n_curved) if is_unconstrained else 0.0
        return Curvature(hessian, cost, is_sampled=sample is not None)

    def _inexact_steps_left(self) -> int:
        """Allow conjugate gradients until they have cost as much as two factorisations would."""
        if not (can_iterate(self.blocks) and self.timings.favours_iteration()):
            return 0
        allowed = min(2 * self.timings.hessian_passes(self.blocks.n_rows), 2000)
        left = allowed - sum(hessian.n_steps for hessian in self._inexact_hessians)
        return int(left) if left > 10 else 0


def descend(
    loss: Loss[PointType], point: PointType, curvature: Curvature, max_short_steps: float = math.inf
) -> tuple[PointType, Curvature]:
    """Minimise the loss from `point`, starting with `curvature`. Return the end and its Hessian.

    The search gives up when the budget is spent, when steps no longer lower the objective, or when
    the line search has cut more than `max_short_steps` steps very short.
    """
    progress = _Progress(point, max_short_steps)
    hessian = _ReusedHessian(loss, point, curvature, progress)
    while True:
        # 1. Stop if the duality gap proves convergence, or if the search cannot go on.
        must_stop = progress.has_stalled() or loss.budget.spent() is not None
        if loss.is_proven(point, progress.best, must_stop) or must_stop:
            return progress.best, hessian.curvature

        # 2. Solve for Newton's step, and stop if it promises too little.
        if hessian.is_outdated:
            hessian.renew(point)
        step = hessian.inverse.step(point.gradient, point.model)
        gain = promised_gain(point.gradient, step)
        still_needed = loss.still_needed(point, gain)
        if still_needed is None:
            return point, hessian.curvature

        # 3. Solve again with a new Hessian if the old one no longer serves.
        must_sharpen = loss.is_too_smooth(point, still_needed)
        if hessian.age > 0 and (must_sharpen or hessian.is_worth_renewing(gain, still_needed)):
            hessian.is_outdated = True
            continue

        # 4. Once a rounded hinge is nearly solved, go on to a sharper one (continuation).
        if must_sharpen:
            gradient, hessian.inverse = loss.sharpened(point, hessian.curvature)
            step, gain = hessian.inverse.step(gradient, point.model), math.inf
            progress.lowest_smoothed = math.inf

        # 5. Search along the step, and correct the Hessian by the change in the gradient.
        previous = point
        point, step_size = loss.advance(point, step, gain)
        has_fallen = progress.record(point, step_size)
        is_consistent = must_sharpen or hessian.inverse.update(previous, point)
        was_accurate = has_fallen and is_consistent and step_size >= 0.5
        hessian.record(gain, was_accurate, has_overshot=step_size < 1 and not must_sharpen)
        loss.budget.step(point.objective, loss.gap(point, gain))


def promised_gain(gradient: Floats, step: Floats) -> float:
    """Return the fall that the quadratic model predicts: half the squared Newton decrement.

    It is kept above zero, so that callers can divide by it.
    """
    return max(-float(gradient.dot(step)) / 2, 1e-300)


class _Progress(Generic[PointType]):
    """Keeps the best point so far, and counts the steps that went badly."""

    def __init__(self, start: PointType, max_short_steps: float) -> None:
        self.best, self.lowest_smoothed = start, math.inf
        self.n_failed_steps = 0  # Only those since the last success count.
        self._n_short_steps, self._max_short_steps = 0, max_short_steps

    def record(self, point: PointType, step_size: float) -> bool:
        """Count a step to `point`, and return whether the objective fell by more than rounding."""
        if point.objective <= self.best.objective:
            self.best = point
        if step_size < _SHORT_STEP:
            self._n_short_steps += 1
        has_fallen = point.smoothed < self.lowest_smoothed * (1 - 1e-15)
        self.n_failed_steps = 0 if has_fallen else self.n_failed_steps + 1
        self.lowest_smoothed = min(self.lowest_smoothed, point.smoothed)
        return has_fallen

    def has_stalled(self) -> bool:
        is_creeping = self._n_short_steps > self._max_short_steps
        return is_creeping or self.n_failed_steps > _MOST_FAILED_STEPS


class _ReusedHessian:
    """The Hessian in use, and the rules for replacing it. `age` counts the steps that it gave."""

    def __init__(
        self, loss: Loss[Any], point: Point, curvature: Curvature, progress: _Progress[Any]
    ) -> None:
        self.curvature, self.inverse = curvature, loss.inverse(curvature, point)
        self.age, self.is_outdated = 0, False
        self._loss = loss
        self._progress = progress
        self._n_unknowns = len(point.model)
        self._n_formed, self._last_gain = 1, math.inf
        self._has_overshot = False

    def renew(self, point: Point) -> None:
        self.curvature = self._loss.curvature(point, self._may_sample_again())
        self.inverse = self._loss.inverse(self.curvature, point)
        self.age, self.is_outdated = 0, False
        self._n_formed += 1

    def record(self, gain: float, was_accurate: bool, has_overshot: bool) -> None:
        """Count a step. The Hessian serves again only if it is a factor, and its step went well."""
        self.age += 1
        self._last_gain = gain
        self._has_overshot |= has_overshot
        self.is_outdated = not (self.curvature.cost and was_accurate)

    def is_worth_renewing(self, gain: float, still_needed: float) -> bool:
        """Return whether a new Hessian would save more passes than it costs.

        The steps that remain are extrapolated from how much the promised gain last shrank.
        """
        cost, timings = self.curvature.cost, self._loss.timings
        if self.curvature.is_sampled and not self._may_sample_again():
            cost = timings.hessian_passes(timings.n_rows / 2)
        if self.age > 2 * cost + 5:
            return True
        contraction = gain / self._last_gain
        if self.age < 0.4 * cost or not (contraction > 0 and 0 < still_needed < 1):
            return False
        steps_with_old = math.log(still_needed) / math.log(min(contraction, 0.9))
        steps_with_new = math.log(still_needed) / math.log(_FRESH_CONTRACTION)
        return steps_with_old > 1.5 * cost + steps_with_new

    def _may_sample_again(self) -> bool:
        """Sampling goes on while it leaves several rows for each unknown, and steps succeed.

        A step that overshoots shows that the sample has missed some rows that matter.
        """
        return (
            self.curvature.is_sampled
            and not self._has_overshot
            and self.curvature.hessian.n_curved > 6 * self._n_unknowns
            and self._n_formed < _MOST_SAMPLED_HESSIANS
            and self._progress.n_failed_steps == 0
        )
