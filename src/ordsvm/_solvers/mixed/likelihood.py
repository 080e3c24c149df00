"""The maximum of a mixed model's marginal likelihood: estimates, covariances, modes and tests."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ordsvm._errors import InputError
from ordsvm._model.links import Link
from ordsvm._records import Floats
from ordsvm._solvers.bfgs import bfgs, run_alone
from ordsvm._solvers.gaussian import inverse_of, under_hypothesis
from ordsvm._solvers.mixed.laplace import MarginalLoss, MixedDesign, Point
from ordsvm._solvers.problem import Problem

__all__ = ["MixedDesign", "MixedLikelihood"]

# What the loss may still have to gain, in a final fit, a rough one, and the refit for a test.
_EXACT_TOL, _ROUGH_TOL, _TEST_TOL = 1e-9, 1e-3, 1e-5
_MODES_SHARE = 1e-3  # of that tolerance, for the modes
_DIFFERENCES_TOL = 1e-14  # for the modes, where gradients are subtracted
_STEPS_BY_ROUND = (1, 4, *[15] * 20)  # of BFGS, each from a new rough Hessian
_FIRST_RATIO = 0.5  # of each deviation to that of the link's own noise
_REVIVED_DEVIATION = 0.1
# A difference steps this share of a standard error, unless that would move a row further than this.
_DIFFERENCE_STEP, _LONGEST_MOVE = 3e-4, 1e-2
# Signs of separation: a Newton step still moves a row so far, or an estimate has such a variance.
_LEAST_ENDLESS_MOVE, _FLAT_VARIANCE = 5e-3, 1e6


class MixedLikelihood:
    """A cumulative link model with random intercepts, at its maximum likelihood.

    `fitted` has the slopes and then the thresholds. `parameters` also has the `deviations`, one
    for each factor, and can be the `start` of another fit. `loss` is the negative log-likelihood.
    The problem's costs are counts, its penalty is not used, and each of its levels must have rows.
    """

    def __init__(
        self,
        design: MixedDesign,
        problem: Problem,
        link: Link,
        start: Floats | None = None,
        is_rough: bool = False,
    ) -> None:
        self._marginal = marginal = MarginalLoss(design, problem, link)
        tol = _ROUGH_TOL if is_rough else _EXACT_TOL
        point, self.is_converged = _minimum(marginal, start, tol)
        if point is None:
            raise InputError(
                "The model gives some rows no probability at all, so its fit cannot start. Check "
                "that the offset is on the scale of the link."
            )
        parameters, n_fixed = point.parameters.copy(), marginal.n_fixed
        self.is_zero = _have_vanished(point, n_fixed, tol)
        parameters[n_fixed:] = np.where(self.is_zero, 0.0, np.abs(parameters[n_fixed:]))
        self._point = marginal.at(parameters, tol if is_rough else _DIFFERENCES_TOL) or point
        self.parameters, self.loss = parameters, self._point.loss
        self.fitted, self.deviations = parameters[:n_fixed], parameters[n_fixed:]

    @property
    def modes(self) -> list[Floats]:
        """Each factor's likeliest intercepts, given the rows."""
        return self._by_factor(self._point.modes.effects)

    @property
    def mode_errors(self) -> list[Floats]:
        """The intercepts' conditional standard deviations, with the parameters taken as known."""
        return self._by_factor(np.sqrt(self._point.effect_variances))

    def _by_factor(self, effects: Floats) -> list[Floats]:
        spans = zip(self.deviations, self._marginal.groups.spans, strict=True)
        return [deviation * effects[span] + 0.0 for deviation, span in spans]

    @cached_property
    def full_covariance(self) -> Floats:
        """The inverse Hessian in the `parameters`. A deviation of zero is held there.

        The Hessian comes from differences of the exact gradient. They are taken along the rough
        Hessian's axes, so that correlated or nearly flat parameters lose no digits.
        """
        point, marginal = self._point, self._marginal
        free = np.flatnonzero(np.append(np.ones(marginal.n_fixed), ~self.is_zero))
        rough = point.rough_hessian[np.ix_(free, free)]
        scales = np.sqrt(np.maximum(rough.diagonal(), 1e-150))
        eigenvalues, eigenvectors = np.linalg.eigh(rough / scales / scales[:, None])
        axes = np.zeros((len(free), len(self.parameters)))
        axes[:, free] = (eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-14))).T / scales

        lengths, differences = np.empty(len(free)), np.empty((len(free), len(free)))
        for index, axis in enumerate(axes):
            lengths[index] = min(_DIFFERENCE_STEP, _LONGEST_MOVE / self._largest_move(axis))
            marginal.last = point
            moved = marginal.at(self.parameters + lengths[index] * axis, _DIFFERENCES_TOL)
            if moved is None:
                differences[index] = lengths[index] * (axes @ point.rough_hessian @ axis)
            else:
                differences[index] = axes @ (moved.gradient - point.gradient)
        # Each entry is found twice, and the longer step has less rounding.
        weighted = differences * lengths[:, None]
        hessian = (weighted + weighted.T) / np.add.outer(lengths**2, lengths**2)
        return np.asarray(axes.T @ inverse_of(hessian) @ axes)

    @property
    def covariance(self) -> Floats:
        """That of `fitted`, which allows for the deviations being estimated too."""
        return self.full_covariance[: len(self.fitted), : len(self.fitted)]

    inverse = covariance

    @property
    def deviation_errors(self) -> Floats:
        variances = self.full_covariance.diagonal()[len(self.fitted) :]
        return np.where(self.is_zero, np.nan, np.sqrt(variances))

    @cached_property
    def is_separated(self) -> bool:
        """Whether some parameter has no finite maximum."""
        variance = self.full_covariance.diagonal()[: len(self.fitted)].max()
        step = self.full_covariance @ self._point.gradient
        is_flat = variance * self._marginal.problem.costs.min() > _FLAT_VARIANCE
        return bool(is_flat or self._largest_move(step) > _LEAST_ENDLESS_MOVE)

    def _largest_move(self, step: Floats) -> float:
        """Return a bound on how far a step moves a row's cuts, for effects of size 1.

        Rows that are certain beyond rounding do not count, since any step moves a far one.
        """
        d, is_uncertain = self._marginal.d, self._point.modes.terms.losses > 1e-100
        with self._marginal.blas_limit():
            moves = np.abs(self._marginal.design.X @ step[:d]) * is_uncertain
        return float(moves.max() + np.abs(step[d:]).max())

    def deviances_without(self, hypotheses: Sequence[Floats]) -> list[float | None]:
        """Return each hypothesis's likelihood-ratio statistic, or None if its fit fails.

        A hypothesis has orthonormal rows, and says that their products with `fitted` are zero.
        """
        return [self._deviance(self._loss_under(hypothesis)) for hypothesis in hypotheses]

    def _loss_under(self, hypothesis: Floats) -> float | None:
        contrasts = np.pad(hypothesis, [(0, 0), (0, len(self.deviations))])
        near, inverse = under_hypothesis(self.parameters, self.full_covariance, contrasts)
        self._marginal.last = self._point
        minimiser = bfgs(near, inverse, _TEST_TOL, best=self.loss)
        if minimum := run_alone(minimiser, _Objective(self._marginal, _TEST_TOL)):
            loss, near = minimum
            # A deviation near zero may be stuck there, and needs the full search.
            if (np.abs(near[len(self.fitted) :]) > self.deviations / 4).all():
                return loss
        return self._least_loss(self._marginal, near, contrasts)

    def deviances_without_factors(self) -> list[float | None]:
        """Return the likelihood-ratio statistic for dropping each factor, or None if that fails."""
        return [
            0.0 if is_zero else self._deviance(self._loss_without_factor(factor))
            for factor, is_zero in enumerate(self.is_zero)
        ]

    def _loss_without_factor(self, factor: int) -> float | None:
        design, problem, link = self._marginal.design, self._marginal.problem, self._marginal.link
        others = design.factors[:factor] + design.factors[factor + 1 :]
        smaller = MarginalLoss(design._replace(factors=others, n_points=1), problem, link)
        return self._least_loss(smaller, np.delete(self.parameters, len(self.fitted) + factor))

    def _least_loss(
        self, marginal: MarginalLoss, near: Floats, contrasts: Floats | None = None
    ) -> float | None:
        for start in near, None:
            point, is_converged = _minimum(marginal, start, _TEST_TOL, contrasts)
            if point and is_converged:
                return point.loss
        return None

    def _deviance(self, loss: float | None) -> float | None:
        return None if loss is None else 2 * max(loss - self.loss, 0.0)


class _Objective:
    """The marginal loss as BFGS needs it."""

    def __init__(self, marginal: MarginalLoss, tol: float) -> None:
        self._marginal, self._tol = marginal, tol

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        point = self._marginal.at(parameters, self._tol * _MODES_SHARE)
        return (point.loss, point.gradient) if point else (np.inf, np.zeros_like(parameters))


def _minimum(
    marginal: MarginalLoss, start: Floats | None, tol: float, contrasts: Floats | None = None
) -> tuple[Point | None, bool]:
    """Minimise with the `contrasts` held at zero. Also return whether that converged.

    The slope in a deviation of zero is always zero, so a descent that gets there early cannot
    leave. Such a deviation gets a second start, once the other parameters have settled.
    """
    point, is_converged = _descent(marginal, start, tol, contrasts)
    if point and (is_zero := _have_vanished(point, marginal.n_fixed, tol)).any():
        revived = point.parameters.copy()
        revived[marginal.n_fixed :][is_zero] = _REVIVED_DEVIATION
        second, is_second_converged = _descent(marginal, revived, tol, contrasts)
        if second and second.loss < point.loss - tol:
            return second, is_second_converged
    return point, is_converged


def _have_vanished(point: Point, n_fixed: int, tol: float) -> NDArray[np.bool_]:
    """Return whether each deviation is one that the loss cannot tell from zero.

    The loss is also flat in a deviation that grows without end, so it must be small too.
    """
    squares = point.parameters[n_fixed:] ** 2
    return (squares * point.rough_hessian.diagonal()[n_fixed:] < 100 * tol) & (squares < 1)


def _descent(
    marginal: MarginalLoss, start: Floats | None, tol: float, contrasts: Floats | None
) -> tuple[Point | None, bool]:
    """Run rounds of BFGS from the `start`, or from the null model if it is absent or impossible."""
    point = None if start is None else marginal.at(start, tol * _MODES_SHARE)
    if point is None:
        marginal.last = None
        point = marginal.at(_null_model(marginal), tol * _MODES_SHARE)
    for most_steps in _STEPS_BY_ROUND:
        if point is None:
            break
        inverse = inverse_of(point.rough_hessian)
        if contrasts is not None:
            _, inverse = under_hypothesis(point.parameters, inverse, contrasts)
        allowed = tol + 1e-13 * point.loss
        if point.gradient @ inverse @ point.gradient / 2 < allowed:
            return point, True
        minimiser = bfgs(point.parameters, inverse, allowed / 4, most_steps=most_steps)
        minimum = run_alone(minimiser, _Objective(marginal, tol))
        if minimum is None or (minimum[1] == point.parameters).all():
            break
        point = marginal.at(minimum[1], tol * _MODES_SHARE) or point
    return point, False


def _null_model(marginal: MarginalLoss) -> Floats:
    """Return parameters with no slopes, whose thresholds give the levels about their shares."""
    design, problem, link = marginal.design, marginal.problem, marginal.link
    below = problem.totals.cumsum()
    thresholds = link.quantile(below[:-1], below[-1] - below[:-1])
    thresholds *= np.sqrt(1 + len(design.factors) * _FIRST_RATIO**2)
    if design.offsets is not None:
        thresholds += np.average(design.offsets, weights=problem.costs)
    noise = (link.quantile(84, 16) - link.quantile(16, 84)) / 2  # as for a normal distribution
    deviations = np.full(len(design.factors), _FIRST_RATIO * noise)
    return np.concatenate([np.zeros(marginal.d), thresholds, deviations])
