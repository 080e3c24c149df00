"""What a solver is given, how long it may run, and what it returns."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ordsvm import _native
from ordsvm._records import Floats, Indices

Ranks: TypeAlias = NDArray[np.int32]
Matrix: TypeAlias = Any  # It is a C-ordered float array, or CSR without repeated entries.


class Penalty(NamedTuple):
    """The ridge penalty P(w) = ½ Σ_j strength_j w_j², with one strength or one a column."""

    strength: float | Floats = 1.0

    def value(self, coef: Floats) -> float:
        return float(coef @ self.gradient(coef)) / 2

    def gradient(self, coef: Floats) -> Floats:
        return self.strength * coef

    def conjugate(self, dual_coef: Floats) -> float:
        """Return P*(v) = max over w of v·w − P(w), which the dual subtracts at v = Xᵀ(s α)."""
        if isinstance(self.strength, float):  # This spares an array in each step of a small fit.
            return float(dual_coef.dot(dual_coef)) / (2 * self.strength)
        return float(dual_coef.dot(dual_coef / self.strength)) / 2

    def gap(self, coef: Floats, gradient: Floats) -> float:
        """Return the penalty's part of the duality gap, P(w) + P*(v) − v·w.

        `gradient` is that of the whole objective, P'(w) − v.
        """
        return self.conjugate(gradient)


class SignedPenalty(NamedTuple):
    """A ridge penalty that forbids w_j the opposite sign to `signs_j`. A zero leaves w_j free.

    The conjugate then ignores a v_j of the forbidden sign, so the duality gap stays a true bound.
    """

    strength: float | Floats
    signs: Floats

    def value(self, coef: Floats) -> float:
        return Penalty(self.strength).value(coef)

    def gradient(self, coef: Floats) -> Floats:
        return Penalty(self.strength).gradient(coef)

    def conjugate(self, dual_coef: Floats) -> float:
        return Penalty(self.strength).conjugate(self.allowed(dual_coef))

    def gap(self, coef: Floats, gradient: Floats) -> float:
        dual_coef = self.gradient(coef) - gradient
        ignored = dual_coef - self.allowed(dual_coef)
        return Penalty(self.strength).conjugate(gradient + ignored) - float(coef @ ignored)

    def allowed(self, coef: Floats) -> Floats:
        """Return the weights with those of a forbidden sign set to zero."""
        return np.where(self.signs * coef < 0, 0.0, coef)


def penalty_of(strength: float | Floats, signs: Floats) -> Penalty | SignedPenalty:
    return SignedPenalty(strength, signs) if signs.any() else Penalty(strength)


@dataclass(frozen=True)
class Problem:
    """minimise penalty(w) + Σ_i costs_i Σ_k loss(1 − s_ik (f(x_i) − θ_k)) with θ in order.

    s_ik is +1 if ranks_i > k, else −1. A *pair* (i, k) is a row and a boundary that it meets:
    all of them, or the two beside its rank if `adjacent`. Coordinate descent, merged columns
    and SMO assume the default penalty, ½‖w‖², and only Newton's method keeps signs.
    """

    ranks: Ranks
    costs: Floats
    n_levels: int
    squared: bool = False
    adjacent: bool = False
    penalty: Penalty | SignedPenalty = field(default_factory=Penalty)

    @property
    def n_boundaries(self) -> int:
        return self.n_levels - 1

    @property
    def reach(self) -> int:
        """Row i meets boundary k when ranks_i − reach ≤ k < ranks_i + reach."""
        return 1 if self.adjacent else self.n_boundaries

    @property
    def has_signs(self) -> bool:
        return isinstance(self.penalty, SignedPenalty)

    @cached_property
    def totals(self) -> Floats:
        """The total cost of each level's rows."""
        # An array that came in a cluster's message may start at any byte.
        ranks = self.ranks if self.ranks.flags.aligned else self.ranks.copy()
        costs = self.costs if self.costs.flags.aligned else self.costs.copy()
        return _native.level_totals(ranks, costs, self.n_levels)

    def trimmed(self) -> "Problem":
        """Drop empty levels at either end, whose boundaries cost nothing at the optimum."""
        if self.totals[0] and self.totals[-1]:
            return self
        present = np.flatnonzero(self.totals)
        lowest, highest = int(present[0]), int(present[-1])
        ranks = np.clip(self.ranks, lowest, highest) - lowest
        return replace(self, ranks=ranks, n_levels=highest - lowest + 1)

    def padded(self, thresholds: Floats, lowest_score: float, highest_score: float) -> Floats:
        """Extend an SVM's thresholds for the `trimmed` problem to all of this one's boundaries.

        An empty level at either end starts a margin beyond the training scores.
        """
        present = np.flatnonzero(self.totals)
        fitted_levels = np.arange(present[0], present[-1] + 1)
        floor, ceiling = lowest_score - 1, highest_score + 1
        return padded_thresholds(thresholds, fitted_levels, self.n_levels, floor, ceiling)

    def pair_costs(self) -> Floats:
        """Return each pair's cost, shape (boundaries, rows), and zero where there is no pair."""
        distance = self.ranks - np.arange(self.n_boundaries)[:, None]
        return self.costs * ((distance > -self.reach) & (distance <= self.reach))


def padded_thresholds(
    thresholds: Floats, fitted_levels: Indices, n_levels: int, floor: float, ceiling: float
) -> Floats:
    """Extend the thresholds between the `fitted_levels` to a scale that has other levels too.

    A level that is missing from the middle gets two equal thresholds, and so no room. Missing
    levels at the bottom end at `floor`, and those at the top start at `ceiling`, unless the fitted
    thresholds lie even further out.
    """
    if len(fitted_levels) == n_levels:
        return thresholds.copy()
    bottom, top = min(floor, thresholds[0]), max(ceiling, thresholds[-1])
    n_fitted_below = fitted_levels.searchsorted(np.arange(n_levels - 1), side="right")
    return np.concatenate([[bottom], thresholds, [top]])[n_fitted_below]


class OutOfTimeError(Exception):
    """A rough fit has met its deadline with nothing to show."""


class Stop(Enum):
    """Why a solver ended."""

    CONVERGED = auto()
    MAX_ITER = auto()
    MAX_TIME = auto()
    STALLED = auto()  # Rounding error allows no further progress.


@dataclass
class Budget:
    """Counts iterations and time across the stages of one fit, and passes progress on."""

    tol: float
    max_iter: int | None = None
    max_time: float | None = None
    on_progress: Callable[[int, float, float], None] | None = None
    n_iter: int = 0
    started: float = field(default_factory=time.perf_counter)

    def step(self, objective: float, gap: float) -> None:
        """Record one iteration, with estimates of the objective and the absolute gap."""
        self.n_iter += 1
        if self.on_progress:
            relative = min(1.0, relative_gap(objective, objective - gap))
            self.on_progress(self.n_iter, objective, relative)

    def spent(self) -> Stop | None:
        """Return the limit that has been reached, if any."""
        if self.max_iter is not None and self.n_iter >= self.max_iter:
            return Stop.MAX_ITER
        if self.max_time is not None and time.perf_counter() - self.started >= self.max_time:
            return Stop.MAX_TIME
        return None


@dataclass(frozen=True)
class Solution:
    """A fitted model, with a lower `bound` on the optimum of its problem.

    `coef` has a value for each column, or with a kernel for each row.
    """

    coef: Floats
    thresholds: Floats
    objective: float
    bound: float
    stop: Stop

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)

    def judged(self, tol: float) -> "Solution":
        """Mark the solution as converged if its gap is within `tol`, whatever ended the search."""
        return replace(self, stop=Stop.CONVERGED) if self.gap <= tol else self

    def followed_by(self, later: "Solution") -> "Solution":
        """Combine two attempts at one problem, keeping the better model and the better bound."""
        better = later if later.objective <= self.objective else self
        return replace(better, bound=max(self.bound, later.bound), stop=later.stop)


def least_exact(solutions: Sequence[Solution]) -> Solution:
    """Return the first solution, with the gap and outcome of the one furthest from its optimum."""
    first = solutions[0]
    worst = max(solutions, key=lambda solution: (solution.stop is not Stop.CONVERGED, solution.gap))
    if worst is first:
        return first
    bound = min(first.bound, first.objective * (1 - worst.gap))
    return replace(first, bound=bound, stop=worst.stop)


def relative_gap(objective: float, bound: float) -> float:
    return max(0.0, objective - bound) / objective if objective > 0 else 0.0
