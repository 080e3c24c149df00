"""The rows' scores Kc, in float64 wherever the duality gap depends on them.

The gap is a sum over pairs. A pair adds nothing to it if its multiplier is zero and its row lies
outside the margin, or if its multiplier is at its cost and its row lies inside. For a row that has
only such pairs, it is enough to know on which side of each margin the score is. An *estimate* from
float32 values, with a worst-case limit on its error, tells that for most rows.
"""

import numpy as np

from ordsvm._records import Floats, Indices
from ordsvm._solvers.duality import best_thresholds
from ordsvm._solvers.kernel.providers import Cache, Provider, Providers, Sums
from ordsvm._solvers.problem import Problem

# An objective from estimates is too rough for a tighter tolerance.
_LEAST_TOL = 1e-6
# Every score is made exact if the worst case could change the objective by this share, or if the
# allowance for its likely error would take this share of the tolerance.
_LARGEST_SHARE = 0.25
_DEVIATIONS = 8  # The objective's likely error is taken as so many standard deviations.


class Scores:
    """`values` are the scores of the coefficients `coef`. A row that is made exact stays so."""

    def __init__(self, providers: Providers, tol: float) -> None:
        self._providers, self._tol = providers, tol
        self.norms = providers.exact.norms()
        n_rows = len(self.norms)
        self.values, self.coef = np.zeros(n_rows), np.zeros(n_rows)
        self.summed = 0.0  # Σ |weight| × norm over every term that went into the scores
        self._is_exact = np.full(n_rows, providers.working_errors is None or tol < _LEAST_TOL)
        self._error_limits = np.zeros(n_rows)
        self._typical_error = 0.0  # of the estimates that have been replaced by exact scores
        self._followed: Floats | None = None  # what the rounds since the last update have added

    @property
    def has_estimates(self) -> bool:
        return not self._is_exact.all()

    def summing_onto(self, provider: Provider, targets: Indices, most_sources: int) -> Sums:
        """A round's sums. A cache sums whole rows, so it keeps every estimate up to date too."""
        is_repeatable = isinstance(provider, Cache) and provider.is_repeatable(most_sources)
        if not (is_repeatable and self.has_estimates):
            return provider.summing_onto(targets)
        onto_all = provider.summing_onto(np.arange(len(self.values)))

        def sums(sources: Indices, weights: Floats) -> Floats:
            added = onto_all(sources, weights)
            self._followed = added if self._followed is None else self._followed + added
            return np.asarray(added[targets])

        return sums

    def update(self, coef: Floats) -> None:
        """Add the change since the last update, unless old terms would dominate the rounding."""
        change, summed_afresh = coef - self.coef, float(np.abs(coef) @ self.norms)
        self.summed += float(np.abs(change) @ self.norms)
        self.values, self.coef = self.values.copy(), coef  # earlier solutions keep their scores
        followed, self._followed = self._followed, None
        if self.summed > 2 * summed_afresh:
            change, self.summed, followed = coef, summed_afresh, None
            self.values[:] = self._error_limits[:] = 0
        self._add_exact_sums(change, self._is_exact)
        sources, errors = np.flatnonzero(change), self._providers.working_errors
        if errors is not None and self.has_estimates and len(sources):
            targets = _with_sources_first(change, ~self._is_exact)
            if followed is None:
                sums = self._providers.working.summing_onto(targets)
                self.values[targets] += sums(sources, change[sources])
            else:
                self.values[targets] += followed[targets]
            sizes = np.abs(change)
            self._error_limits[targets] += errors[targets] * sizes.sum() + errors @ sizes

    def settle(self, problem: Problem, betas: Floats) -> tuple[Floats, float]:
        """Make exact each score that the gap depends on. Return the thresholds and their loss."""
        while True:
            thresholds, loss = best_thresholds(problem, self.values)
            if not self.has_estimates:
                return thresholds, loss
            is_needed = self._is_in_doubt(problem, betas, thresholds)
            if not is_needed.any():
                allowed = _LARGEST_SHARE * (loss + float(self.coef @ self.values) / 2)
                if self.worst_error < allowed and self.likely_error < allowed * self._tol:
                    return thresholds, loss
                is_needed = ~self._is_exact
            self._make_exact(is_needed)

    @property
    def worst_error(self) -> float:
        """A limit on the error that the estimates cause in ½ cᵀKc, and so in the objective."""
        return float(np.abs(self.coef) @ self._error_limits) / 2

    @property
    def likely_error(self) -> float:
        """The same error, judged from the estimates that have been checked."""
        size = float(np.linalg.norm(self.coef[~self._is_exact]))
        return _DEVIATIONS * self._typical_error * size / 2

    def _is_in_doubt(self, problem: Problem, betas: Floats, thresholds: Floats) -> np.ndarray:
        """For each row, whether its score is an estimate and some pair of it may add to the gap."""
        costs, alphas = problem.pair_costs(), np.abs(betas)
        sides = np.where(problem.ranks > np.arange(problem.n_boundaries)[:, None], 1, -1)
        shortfalls = 1 - sides * (self.values - thresholds[:, None])
        is_outside = (alphas == 0) & (shortfalls < -self._error_limits)
        is_inside = (alphas == costs) & (shortfalls > self._error_limits)
        return np.asarray(~(is_outside | is_inside | (costs == 0)).all(axis=0) & ~self._is_exact)

    def _make_exact(self, is_chosen: np.ndarray) -> None:
        estimates = self.values[is_chosen]
        self.values[is_chosen] = self._error_limits[is_chosen] = 0
        self._add_exact_sums(self.coef, is_chosen)
        self._is_exact |= is_chosen
        error = float(np.sqrt(np.mean((estimates - self.values[is_chosen]) ** 2)))
        self._typical_error = max(self._typical_error, error)

    def _add_exact_sums(self, weights: Floats, is_target: np.ndarray) -> None:
        if not (is_target.any() and weights.any()):
            return
        targets = _with_sources_first(weights, is_target)
        sums = self._providers.exact.summing_onto(targets)
        for sources in np.flatnonzero(weights * is_target), np.flatnonzero(weights * ~is_target):
            if len(sources):
                self.values[targets] += sums(sources, weights[sources])


def _with_sources_first(weights: Floats, is_target: np.ndarray) -> Indices:
    """The targets. With the sources first, tiles compute a value between two of them only once."""
    is_source = weights != 0
    return np.concatenate(
        [np.flatnonzero(is_target & is_source), np.flatnonzero(is_target & ~is_source)]
    )
