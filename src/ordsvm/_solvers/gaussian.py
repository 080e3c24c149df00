"""The normal approximation around an optimum: its covariance, and the prior that it supports."""

from typing import Any

import numpy as np

from ordsvm._records import Floats


class Covariance:
    """The inverse of an information matrix, which may be singular.

    The matrix is scaled to a unit diagonal before it is decomposed, so the units of a parameter
    have no say in whether a direction counts as flat.
    """

    def __init__(self, information: Floats) -> None:
        self._scales = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-150))
        scaled = information / self._scales / self._scales[:, None]
        self._eigenvalues, self._eigenvectors = np.linalg.eigh(scaled)

    def matrix(self) -> Floats:
        """Return the whole matrix. A flat direction gets a huge variance, never a negative one."""
        vectors = self._eigenvectors / self._scales[:, None]
        return np.asarray(vectors / np.maximum(np.abs(self._eigenvalues), 1e-14) @ vectors.T)

    def standard_errors(self, contrasts: Floats) -> Floats:
        """Return each contrast's standard error, or NaN if it has a part in a flat direction."""
        squared_loadings = ((contrasts / self._scales) @ self._eigenvectors) ** 2
        is_flat = self._eigenvalues < 1e-12 * self._eigenvalues[-1]
        errors = np.sqrt(squared_loadings[:, ~is_flat] @ (1 / self._eigenvalues[~is_flat]))
        flat_part = squared_loadings[:, is_flat].sum(axis=1)
        errors[flat_part > 1e-10 * squared_loadings.sum(axis=1)] = np.nan
        return np.asarray(errors)


def inverse_of(information: Floats) -> Floats:
    """Invert a symmetric matrix that may be singular, as `Covariance.matrix` describes."""
    return Covariance(information).matrix()


def quadratic_form(vector: Floats, covariance: Floats) -> float | None:
    """Return vᵀ Σ⁻¹ v, or None if Σ is singular."""
    inverse = inverse_of(covariance)
    variance_inflation = inverse.diagonal() * covariance.diagonal()
    if (covariance.diagonal() > 0).all() and variance_inflation.max() < 1e10:
        return float(vector @ inverse @ vector)
    return None


def under_hypothesis(optimum: Floats, inverse: Floats, contrasts: Floats) -> tuple[Floats, Floats]:
    """Return a quadratic loss's optimum and inverse Hessian where the `contrasts` are held at zero.

    The contrasts are orthonormal rows.
    """
    if not len(contrasts):
        return optimum, inverse
    covariances = contrasts @ inverse
    shift = covariances.T @ inverse_of(covariances @ contrasts.T)
    near = optimum - shift @ (contrasts @ optimum)
    restricted_inverse = inverse - shift @ covariances
    # Rounding must not let a descent leave the hypothesis.
    near -= contrasts.T @ (contrasts @ near)
    restricted_inverse -= contrasts.T @ (contrasts @ restricted_inverse)
    restricted_inverse -= restricted_inverse @ contrasts.T @ contrasts
    return near, restricted_inverse


def degrees_of_freedom(curvatures: Floats, prior_precisions: float | Floats) -> Floats:
    """Return the share of each weight that the data determine, from the Hessian's diagonal.

    This ignores that features overlap, so the shares add up to an upper bound.
    """
    return curvatures / (curvatures + prior_precisions)


def mackay_variance(
    sum_of_squares: Any, freedom: Any, usual_variance: Any = 0.0, pooling: float = 0.0
) -> Any:
    """Re-estimate the prior variance of a group of weights, or of each of several groups.

    This is MacKay's (1992) fixed-point update for the greatest marginal likelihood: the weights'
    sum of squares over their degrees of freedom. With `pooling`, the estimate is drawn toward
    `usual_variance`, as if the group had that many more weights of that variance.
    """
    return (sum_of_squares + pooling * usual_variance) / (freedom + pooling + 1e-300)
