"""The maximum of a link model's likelihood, with any nominal, scale and offset terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordsvm._model.links import Link
from ordsvm._native.threads import Workers
from ordsvm._records import Indices
from ordsvm._solvers.linear.likelihood import Likelihood
from ordsvm._solvers.linear.link_rows import LinkDesign, LinkRows
from ordsvm._solvers.linear.logit import solve_logit
from ordsvm._solvers.problem import Budget, Problem, Solution, Stop

EXACT_TOL, EXACT_ITERATIONS = 1e-10, 300

# Signs of separation, where some estimates have no finite maximum.
_LEAST_ENDLESS_CHANGE = 5e-3  # of a row by a further Newton step; near a finite optimum it is less
_FLAT_VARIANCE = 1e6  # of an estimate for one standard deviation or one category
_ENDLESS_VARIANCE = 1e11  # the same, beyond what nearly collinear features can give

_BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # in cases, for each level
_ROUGH_BARRIERS = 2  # the later ones move held-out predictions too little to matter


class _Maximum(NamedTuple):
    """The solution's `coef` has every parameter, thresholds included.

    The maximum `is_held` if only a barrier keeps each row's thresholds in order.
    """

    solution: Solution
    likelihood: Likelihood | None
    is_separated: bool
    is_held: bool = False


class Maximiser(NamedTuple):
    design: LinkDesign
    problem: Problem
    link: Link
    workers: Workers
    clusters: Indices | None

    def maximum(self, budget: Budget, has_inference: bool, is_rough: bool) -> _Maximum:
        """Fit the model with parallel slopes, and go on from there if there is more to fit."""
        design, problem = self.design, self.problem
        parallel = solve_logit(design.X, problem, budget, link=self.link) if design.X.size else None
        if parallel and not (design.n_nominal or design.S.size) and design.offsets is None:
            solution = replace(parallel, coef=np.append(parallel.coef, parallel.thresholds))
            if not has_inference:
                return _Maximum(solution, None, parallel.is_separated)
            likelihood = Likelihood(self._rows(), solution.coef, self.clusters)
            is_separated = parallel.is_separated or self._exceeds(likelihood, _ENDLESS_VARIANCE)
            return _Maximum(solution, likelihood, is_separated)
        tol = 1e-12 if budget.tol < 1e-6 else 1e-6
        return self._full_maximum(parallel, tol, has_inference, is_rough)

    def _full_maximum(
        self, parallel: Solution | None, tol: float, has_inference: bool, is_rough: bool
    ) -> _Maximum:
        rows = self._rows()
        if parallel:
            coef, cuts = parallel.coef, parallel.thresholds
        else:
            below = self.problem.totals.cumsum()
            coef, cuts = np.empty(0), self.link.quantile(below[:-1], below[-1] - below[:-1])
        shifts, log_spread = np.tile(-coef[rows.d :], len(cuts)), np.zeros(self.design.S.shape[1])
        start = np.concatenate([coef[: rows.d], cuts, shifts, log_spread])
        strengths = np.full(rows.size, self.problem.penalty.strength)
        strengths[rows.d : rows.d + len(cuts)] = 0

        likelihood, is_converged = Likelihood.maximised(rows, start, strengths, tol, self.clusters)
        if is_held := not rows.are_in_order(rows.maps(), likelihood.fitted):
            held_tol = 1e-6 if is_rough else min(tol, 1e-9)
            for barrier in _BARRIERS[:_ROUGH_BARRIERS] if is_rough else _BARRIERS:
                held = self._with_barrier(barrier)
                likelihood, is_converged = Likelihood.maximised(
                    held._rows(), start, strengths, held_tol, held.clusters
                )
                start = likelihood.fitted

        fitted, is_separated = likelihood.fitted, False
        if has_inference:
            step = likelihood.newton_step
            is_separated = (
                self._exceeds(likelihood, _FLAT_VARIANCE)
                or not is_converged
                or rows.largest_move(fitted, step) > _LEAST_ENDLESS_CHANGE
            )
            if not (is_separated or is_held):
                fitted = fitted + step
        # A held fit's own loss includes the barrier.
        loss = (
            float(rows.objective(rows.maps(), fitted[None])[0][0]) if is_held else likelihood.loss
        )
        stop = Stop.CONVERGED if is_converged else Stop.STALLED
        return _Maximum(Solution(fitted, cuts, loss, loss, stop), likelihood, is_separated, is_held)

    def _rows(self) -> LinkRows:
        return LinkRows(self.design, self.problem, self.link, self.workers)

    def _exceeds(self, likelihood: Likelihood, variance: float) -> bool:
        """Whether an estimate has more variance than this, for rows of weight 1.

        That shows separation where the fit has gone so far that even the Newton step has vanished.
        """
        largest = np.abs(likelihood.inverse.diagonal()).max()
        return bool(largest * self.problem.costs.min() > variance)

    def _with_barrier(self, cases: float) -> "Maximiser":
        """The same rows, and a light copy of some of them at each inner level.

        One row is copied for each pattern of the nominal features. The copies' loss is infinite
        where two thresholds meet, so it is a logarithmic barrier. As their weight shrinks, the fit
        tends to the best one whose thresholds are in order in every row.
        """
        design, problem = self.design, self.problem
        patterns = np.unique(design.X[:, -design.n_nominal :], axis=0, return_index=True)[1]
        inner = np.arange(1, problem.n_boundaries, dtype=np.int32)
        sources = np.append(np.arange(len(design.X)), np.tile(patterns, len(inner)))
        ranks = np.append(problem.ranks, inner.repeat(len(patterns)))
        copy_costs = np.full(len(patterns) * len(inner), cases / len(patterns) ** 0.5)
        offsets = None if design.offsets is None else design.offsets[sources]
        return self._replace(
            design=LinkDesign(design.X[sources], design.n_nominal, design.S[sources], offsets),
            problem=replace(problem, ranks=ranks, costs=np.append(problem.costs, copy_costs)),
            clusters=None if self.clusters is None else self.clusters[sources],
        )


def null_loss_of(design: LinkDesign, problem: Problem, link: Link, workers: Workers) -> float:
    """The least negative log-likelihood of the model that has only thresholds and any offsets."""
    if design.offsets is None:
        return float(-problem.totals @ np.log(problem.totals / problem.totals.sum()))
    no_features = np.empty((len(design.X), 0))
    null_design = LinkDesign(no_features, 0, no_features, design.offsets)
    maximiser = Maximiser(null_design, problem, link, workers, None)
    budget = Budget(EXACT_TOL, EXACT_ITERATIONS)
    return maximiser.maximum(budget, has_inference=False, is_rough=False).solution.objective
