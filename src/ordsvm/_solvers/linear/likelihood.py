"""A cumulative link model's likelihood near its maximum: covariances, and tests of terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ordsvm._records import Floats, Indices
from ordsvm._solvers.bfgs import Minimiser, bfgs
from ordsvm._solvers.gaussian import inverse_of, quadratic_form, under_hypothesis
from ordsvm._solvers.linear.link_rows import (
    Grams,
    LinkRows,
    PredictorMap,
    assemble_gradient,
    assemble_matrix,
)

_MOST_HESSIANS = 30
_MOST_MODELS_AT_ONCE, _MOST_CELLS_AT_ONCE = 32, 4e6
# A robust variance stands alone if the observed information is this share of the expected.
_LEAST_OBSERVED_SHARE = 0.6


class Likelihood:
    """The log-likelihood and its derivatives at the model `fitted`.

    With `clusters`, which is a code for each row, the covariance is the cluster-robust sandwich.
    """

    def __init__(self, rows: LinkRows, fitted: Floats, clusters: Indices | None = None) -> None:
        self.rows, self.fitted, self._clusters = rows, fitted, clusters
        self.loss, self._slopes, self._curvatures = rows.derivatives(fitted)

    @classmethod
    def maximised(
        cls, rows: LinkRows, start: Floats, strengths: Floats, tol: float, clusters: Indices | None
    ) -> tuple[Self, bool]:
        """Maximise under a ridge of these `strengths`. Also return whether that converged.

        BFGS carries each exact Hessian on for as long as it makes progress.
        """
        for _ in range(_MOST_HESSIANS):
            likelihood = cls(rows, start, clusters)
            gradient = likelihood._gradient(rows.maps(), rows.size) + strengths * start
            inverse = inverse_of(likelihood.information + np.diag(strengths))
            allowed = tol * (likelihood.loss + 1e-4 * rows.totals.sum())
            if gradient @ inverse @ gradient / 2 <= allowed:
                return likelihood, True
            minimiser = bfgs(start, inverse, allowed / 100, most_steps=15)
            (minimum,) = _minima(rows, rows.maps(), [minimiser], strengths)
            if minimum is None or (minimum[1] == start).all():
                break
            start = minimum[1]
        return likelihood, False

    @cached_property
    def information(self) -> Floats:
        return assemble_matrix(self._curvatures, self.rows.maps(), self.rows.size)

    @cached_property
    def inverse(self) -> Floats:
        return inverse_of(self.information)

    @cached_property
    def covariance(self) -> Floats:
        if self._clusters is None:
            return self.inverse
        return self.inverse @ self._meat(self.rows.maps(), self.rows.size) @ self.inverse

    @property
    def newton_step(self) -> Floats:
        return np.asarray(-self.inverse @ self._gradient(self.rows.maps(), self.rows.size))

    def deviances_without(self, hypotheses: Sequence[Floats]) -> list[float | None]:
        """Return each hypothesis's likelihood-ratio statistic, or None if its fit is invalid.

        A hypothesis has orthonormal rows, and says that their products with the model are zero.
        """
        rows, totals = self.rows, self.rows.totals.cumsum()
        null_model = np.zeros(rows.size)
        cuts = rows.link.quantile(totals[:-1], totals[-1] - totals[:-1])
        null_model[rows.d : rows.d + rows.n_boundaries] = cuts

        def minimiser(contrasts: Floats) -> Minimiser:
            near, restricted_inverse = under_hypothesis(self.fitted, self.inverse, contrasts)
            minimum = yield from bfgs(near, restricted_inverse, 1e-5, best=self.loss)
            if minimum is None:
                minimum = yield from bfgs(null_model, restricted_inverse, 1e-5, best=self.loss)
            return minimum

        minima = _in_batches(rows, rows.maps(), rows.size, list(map(minimiser, hypotheses)))
        losses = [self._valid_loss(minimum, rows.maps()) for minimum in minima]
        return [None if loss is None else 2 * max(loss - self.loss, 0.0) for loss in losses]

    def _valid_loss(
        self, minimum: tuple[float, Floats] | None, maps: list[list[PredictorMap]]
    ) -> float | None:
        if minimum is None or not self.rows.are_in_order(maps, minimum[1]):
            return None
        return minimum[0]

    def _maps_with_freed(self, features: Indices) -> tuple[list[list[PredictorMap]], int]:
        """Return the maps and the size of a model in which these features are freed."""
        size = self.rows.size + (self.rows.n_boundaries - 1) * len(features)
        return self.rows.maps(features), size

    def deviances_of_parallel(self, feature_sets: Sequence[Indices]) -> list[float | None]:
        """Return the likelihood-ratio statistic for freeing each set of features.

        It is None where that fit fails, or its cuts cross.
        """
        d, n_fitted = self.rows.d, self.rows.size
        maps, size = self._maps_with_freed(np.arange(d))
        hessian = assemble_matrix(self._curvatures, maps, size)
        start = np.pad(self.fitted, (0, size - n_fitted))

        def minimiser(features: Indices) -> Minimiser:
            extra_slopes = np.add.outer(np.arange(n_fitted, size, d), features)
            free = np.append(np.arange(n_fitted), extra_slopes)
            inverse = np.zeros((size, size))
            inverse[np.ix_(free, free)] = inverse_of(hessian[np.ix_(free, free)])
            return (yield from bfgs(start, inverse, 1e-7 + 1e-10 * self.loss))

        minima = _in_batches(self.rows, maps, size, list(map(minimiser, feature_sets)))
        losses = [self._valid_loss(minimum, maps) for minimum in minima]
        return [None if loss is None else 2 * max(self.loss - loss, 0.0) for loss in losses]

    def score_of_parallel(self, features: Indices) -> float | None:
        """Return Rao's score statistic for freeing some features, which needs no fit.

        With clusters it is the generalised score statistic (Boos 1992).
        """
        maps, size = self._maps_with_freed(features)
        gradient = self._gradient(maps, size)
        expected = assemble_matrix(self._expected, maps, size)
        efficient = _efficient_score_map(expected, self._expected_inverse)
        information = efficient @ expected @ efficient.T
        if self._clusters is None:
            return quadratic_form(efficient @ gradient, information)

        hessian = assemble_matrix(self._curvatures, maps, size)
        robust = _efficient_score_map(hessian, self.inverse)
        statistic = quadratic_form(robust @ gradient, robust @ self._meat(maps, size) @ robust.T)
        observed_shares = np.linalg.eigvals(inverse_of(information) @ robust @ hessian @ robust.T)
        if statistic is None or observed_shares.real.min() > _LEAST_OBSERVED_SHARE:
            return statistic
        # Some level has far fewer rows than expected, perhaps none in one category. They cannot
        # show the variance of the score, so the model's own variance is a floor.
        variance = efficient @ assemble_matrix(self._expected_meat, maps, size) @ efficient.T
        by_model = quadratic_form(efficient @ gradient, variance)
        return None if by_model is None else min(statistic, by_model)

    @cached_property
    def _expected(self) -> Grams:
        return self.rows.expected_products(self.fitted)

    @cached_property
    def _expected_inverse(self) -> Floats:
        return inverse_of(assemble_matrix(self._expected, self.rows.maps(), self.rows.size))

    @cached_property
    def _expected_meat(self) -> Grams:
        return self.rows.expected_products(self.fitted, power=2)

    def _summed(self, codes: Indices | None = None) -> list[list[Any]]:
        """Return each level's gradient in each predictor: of all rows, or of each cluster."""
        by_level: list[list[Any]] = [[0.0] * 3 for _ in self.rows.totals]
        for chunk, slopes in zip(self.rows.chunks, self._slopes, strict=True):
            weights: Any = slopes
            if codes is not None:
                entries = codes[chunk.rows], np.arange(len(chunk.rows))
                shape = codes.max() + 1, len(chunk.rows)
                weights = [sparse.csr_array((by_row, entries), shape) for by_row in slopes]
            for predictor, matrix in enumerate(chunk.matrices):
                by_level[chunk.rank][predictor] += weights[predictor] @ matrix
        return by_level

    @cached_property
    def _sums(self) -> list[list[Any]]:
        return self._summed()

    @cached_property
    def _cluster_sums(self) -> list[list[Any]]:
        return self._summed(self._clusters)

    @cached_property
    def _outer_products(self) -> Any:
        return self.rows.outer_products(self._slopes)

    def _gradient(self, maps: list[list[PredictorMap]], size: int) -> Floats:
        return assemble_gradient(self._sums, maps, size)

    def _meat(self, maps: list[list[PredictorMap]], size: int) -> Floats:
        """Return the covariance of the gradient among G clusters, times G / (G − 1)."""
        assert self._clusters is not None
        count = int(self._clusters.max()) + 1
        if count == len(self._clusters):
            return assemble_matrix(self._outer_products, maps, size) * count / (count - 1)
        sums = assemble_gradient(self._cluster_sums, maps, size)
        sums -= sums.mean(axis=0)  # A score test's gradient is not zero.
        return np.asarray(sums.T @ sums * count / (count - 1))


def _efficient_score_map(information: Floats, fitted_inverse: Floats) -> Floats:
    """Return the matrix that takes from the freed gradient what the fitted part explains."""
    n_fitted = len(fitted_inverse)
    return np.hstack(
        [-information[n_fitted:, :n_fitted] @ fitted_inverse, np.eye(len(information) - n_fitted)]
    )


def _in_batches(
    rows: LinkRows, maps: list[list[PredictorMap]], size: int, minimisers: list[Minimiser]
) -> list[tuple[float, Floats] | None]:
    """Run the minimisers a few at a time, since each holds a square matrix of this `size`."""
    count = int(np.clip(_MOST_CELLS_AT_ONCE / size**2, 1, _MOST_MODELS_AT_ONCE))
    batches = (minimisers[start : start + count] for start in range(0, len(minimisers), count))
    return [minimum for batch in batches for minimum in _minima(rows, maps, batch)]


def _minima(
    rows: LinkRows,
    maps: list[list[PredictorMap]],
    minimisers: list[Minimiser],
    strengths: Any = 0.0,
) -> list[tuple[float, Floats] | None]:
    """Run the minimisers in step, so that one pass over the rows serves them all."""
    next_models = {minimiser: next(minimiser) for minimiser in minimisers}
    minima = {}
    while next_models:
        running = list(next_models)
        models = np.array(list(next_models.values()))
        losses, gradients = rows.objective(maps, models)
        losses = losses + (strengths * models**2).sum(axis=1) / 2
        gradients = gradients + strengths * models
        for minimiser, loss, gradient in zip(running, losses, gradients, strict=True):
            try:
                next_models[minimiser] = minimiser.send((float(loss), gradient))
            except StopIteration as end:
                minima[minimiser] = end.value
                del next_models[minimiser]
    return [minima[minimiser] for minimiser in minimisers]
