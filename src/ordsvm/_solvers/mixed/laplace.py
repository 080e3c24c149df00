"""The marginal loss of a model with random intercepts, and its exact gradient.

A group's intercept is its factor's standard deviation σ times a standard normal *effect* v, so
σ = 0 is an ordinary point and the sign of σ does not matter. The *joint loss* is the rows' loss
plus ½‖v‖². Laplace's approximation is its least value, at the *modes*, plus ½ log det H, where H
is its Hessian in v. docs/mathematics.md derives the gradient.

The *parameters* are the slopes, the thresholds and the standard deviations, end to end.
"""

import weakref
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import sparse

from ordsvm._model.links import Link
from ordsvm._native.threads import Workers, raise_if_cancelled
from ordsvm._records import Floats, Indices
from ordsvm._solvers.mixed.elimination import Factorisation, Groups
from ordsvm._solvers.mixed.row_terms import ScoreTerms, in_score
from ordsvm._solvers.problem import Problem

_MOST_NEWTON_STEPS, _MOST_HALVINGS = 100, 30
# An old factorisation serves while the deviations are within this share of its own, and each step
# leaves at most this share of the Newton decrement.
_MOST_DRIFT, _SLOWEST_DECAY = 0.2, 0.03
_LEAST_THREADED_GROUPS = 1500  # in the dense block


class MixedDesign(NamedTuple):
    """The fixed features, and each row's group in each factor. Every group must have a row.

    More than one point of quadrature needs a single factor.
    """

    X: Floats
    offsets: Floats | None
    factors: list[Indices]
    n_points: int = 1


class MarginalLoss:
    """The loss as a function of the parameters. Each search for modes starts from the last."""

    def __init__(self, design: MixedDesign, problem: Problem, link: Link) -> None:
        self.design, self.problem, self.link = design, problem, link
        self.groups = Groups(design.factors, len(problem.ranks))
        self.d = design.X.shape[1]
        self.n_fixed = self.d + problem.n_boundaries
        self.ranks = problem.ranks.astype(np.intp)
        self.last: Point | None = None

    def at(self, parameters: Floats, tol: float) -> "Point | None":
        """Return None if the parameters are impossible, or too absurd to find their modes.

        `tol` bounds the Newton decrement at the modes.
        """
        raise_if_cancelled()
        last = self.last
        if last and last.decrement <= tol and np.array_equal(last.parameters, parameters):
            return last
        if not (np.diff(parameters[self.d : self.n_fixed]) > 0).all():
            return None
        with np.errstate(all="ignore"), self.blas_limit():
            joint = _JointLoss(self, parameters)
            modes = joint.modes(last.modes if last else None, tol)
            point = modes and Point(joint, modes)
        if point is None or not np.isfinite(point.loss + point.gradient.sum()):
            return None
        self.last = point
        return point

    def blas_limit(self) -> AbstractContextManager[object]:
        """Keep BLAS to one thread, unless the dense block is large. Others would only spin."""
        return Workers() if self.groups.n_dense < _LEAST_THREADED_GROUPS else nullcontext()

    @cached_property
    def quadrature(self) -> tuple[Floats, Floats]:
        """The Gauss–Hermite nodes, and the logs of their weights over the normal density."""
        nodes, weights = hermegauss(self.design.n_points)
        return nodes, np.log(weights / weights.sum()) + nodes**2 / 2

    @cached_property
    def membership(self) -> sparse.csc_array:
        """Zᵀ, with a row for each group."""
        n_factors, n_rows = self.groups.codes.shape
        codes, starts = self.groups.codes.T.ravel(), np.arange(n_rows + 1) * n_factors
        return sparse.csc_array((np.ones(len(codes)), codes, starts), (self.groups.size, n_rows))

    def by_threshold(self, by_cut: Floats) -> Floats:
        """Sum values at each row's two cuts into the thresholds that those are."""
        lower, upper = (np.bincount(self.ranks, by_row) for by_row in by_cut)
        return np.asarray(lower[1:] + upper[:-1])


class _Modes(NamedTuple):
    """The effects where the search ended, with the joint loss and its derivatives there."""

    effects: Floats
    terms: ScoreTerms
    loss: float
    gradient: Floats
    factorisation: Factorisation
    newton_step: Floats


class _JointLoss:
    """The joint loss as a function of the effects, for given parameters."""

    def __init__(self, marginal: MarginalLoss, parameters: Floats) -> None:
        # The marginal loss keeps its last point, and a cycle would hold their arrays after the fit.
        self.marginal: MarginalLoss = weakref.proxy(marginal)
        self.groups, self.parameters = marginal.groups, parameters
        slopes, self._thresholds, self.deviations = np.split(
            parameters, [marginal.d, marginal.n_fixed]
        )
        self.scales = self.deviations[self.groups.factor_of]
        self._fixed_scores = marginal.design.X @ slopes
        if marginal.design.offsets is not None:
            self._fixed_scores += marginal.design.offsets

    def terms(self, effects: Floats) -> ScoreTerms:
        scores = self.groups.added_to(self._fixed_scores, self.scales * effects)
        return ScoreTerms(self.marginal.link, self.marginal.problem, self._thresholds, scores)

    def _terms_and_loss(self, effects: Floats) -> tuple[ScoreTerms, float]:
        terms = self.terms(effects)
        return terms, float(terms.losses.sum() + effects @ effects / 2)

    def modes(self, near: _Modes | None, tol: float) -> _Modes | None:
        """Minimise by Newton's method. A dense block is factored again only when that pays."""
        groups, factorisation = self.groups, None
        effects = near.effects if near else np.zeros(groups.size)
        if near:
            old = near.factorisation.deviations
            effects = effects * np.where(old * self.deviations < 0, -1, 1)[groups.factor_of]
            if (np.abs(self.deviations - old) <= _MOST_DRIFT * np.abs(old)).all():
                factorisation = near.factorisation
        terms, loss = self._terms_and_loss(effects)
        last_decrement = np.inf
        for _ in range(_MOST_NEWTON_STEPS):
            if not np.isfinite(loss):
                break
            gradient = self.scales * groups.totals(terms.slopes) + effects
            step = -factorisation.solve(gradient) if factorisation and groups.n_dense else None
            if step is None or not tol < -gradient @ step < _SLOWEST_DECAY * last_decrement:
                factorisation = Factorisation(groups, self.deviations, terms.curvatures)
                step = -factorisation.solve(gradient)
                if not np.isfinite(factorisation.log_determinant):
                    break
                if -gradient @ step <= tol:
                    return _Modes(effects, terms, loss, gradient, factorisation, step)
            last_decrement = float(-gradient @ step)
            for _ in range(_MOST_HALVINGS):
                terms, new_loss = self._terms_and_loss(effects + step)
                # The last steps gain less than the loss's rounding.
                if new_loss <= loss + 1e-4 * (gradient @ step) + 1e-12 * (1 + loss):
                    break
                step /= 2
            else:
                break
            effects, loss = effects + step, new_loss
        return None


class _Average(NamedTuple):
    """The joint loss averaged over the points of quadrature, and its partial derivatives."""

    loss: float
    by_cut: Floats  # for each row
    by_deviation: Floats  # for each group, as is the next
    by_mode: Floats
    determinant_weights: Floats | None  # for each row, since H also sets the points' spacing


class Point:
    """The marginal `loss` and its `gradient` at some `parameters`."""

    def __init__(self, joint: _JointLoss, modes: _Modes) -> None:
        self._joint, self._marginal, self.modes = joint, joint.marginal, modes
        self.parameters, self.decrement = joint.parameters, -modes.gradient @ modes.newton_step
        groups, terms = joint.groups, modes.terms
        inverse = modes.factorisation.inverse_on_pattern()
        self.effect_variances = inverse[groups.diagonal]
        if joint.marginal.design.n_points > 1:
            average = self._by_quadrature()
        else:
            by_deviation = groups.totals(terms.slopes) * modes.effects
            average = _Average(modes.loss, terms.by_cut, by_deviation, modes.gradient, None)

        # A row's curvature enters log det H through the conditional variance of its score.
        covariances = self._covariances_with_scores(inverse)
        if average.determinant_weights is not None:
            covariances *= average.determinant_weights
        half_variances = np.dot(joint.deviations / 2, covariances)
        by_cut = half_variances * terms.by_cut_and_score_twice
        by_mode = average.by_mode + joint.scales * groups.totals(in_score(by_cut))

        # The modes move with the parameters. One adjoint solve allows for that in all of them.
        adjoint = modes.factorisation.solve(by_mode)
        shifts = groups.added_to(np.zeros(len(half_variances)), joint.scales * adjoint)
        by_cut -= shifts * terms.by_cut_and_score
        by_group = average.by_deviation + groups.totals(in_score(by_cut)) * modes.effects
        by_group -= groups.totals(terms.slopes) * adjoint
        by_cut += average.by_cut
        self.gradient = np.concatenate(
            [
                in_score(by_cut) @ joint.marginal.design.X,
                joint.marginal.by_threshold(by_cut),
                np.bincount(groups.factor_of, by_group) + covariances @ terms.curvatures,
            ]
        )
        # The last two terms stand for the Newton step that the search did not take.
        self.loss = float(
            average.loss
            + modes.factorisation.log_determinant / 2
            + by_mode @ modes.newton_step
            + self.decrement / 2
        )

    def _covariances_with_scores(self, inverse: Floats) -> Floats:
        """Return H⁻¹ Λ z for each row's z, at its own group of each factor."""
        groups, deviations = self._joint.groups, self._joint.deviations
        covariances = np.zeros(groups.codes.shape)
        for (first, second), places in zip(groups.pairs, groups.places, strict=True):
            entries = inverse.take(places)
            covariances[first] += deviations[second] * entries
            if first != second:
                covariances[second] += deviations[first] * entries
        return covariances

    def _by_quadrature(self) -> _Average:
        """Sum over points around each group's mode, which its conditional error sets apart."""
        joint, groups = self._joint, self._joint.groups
        (codes,), errors = groups.codes, np.sqrt(self.effect_variances)
        # The masses are relative to the mode's, so none overflows.
        least = groups.totals(self.modes.terms.losses) + self.modes.effects**2 / 2
        masses, by_deviation, by_mode, by_spacing = np.zeros((4, groups.size))
        by_cut = np.zeros((2, len(codes)))
        for node, log_weight in zip(*self._marginal.quadrature, strict=True):
            effects = self.modes.effects + node * errors
            terms = joint.terms(effects)
            mass = np.exp(log_weight + least - groups.totals(terms.losses) - effects**2 / 2)
            slopes = groups.totals(terms.slopes)
            # Far in a tail a slope can overflow, where there is no mass.
            is_empty = ~(mass > 0)
            if is_empty.any():
                mass[is_empty] = slopes[is_empty] = terms.by_cut[:, is_empty[codes]] = 0
            by_effect = mass * (joint.scales * slopes + effects)
            masses += mass
            by_cut += mass.take(codes) * terms.by_cut
            by_deviation += mass * slopes * effects
            by_mode += by_effect
            by_spacing += by_effect * node * errors
        return _Average(
            self.modes.loss - np.log(masses).sum(),
            by_cut / masses.take(codes),
            by_deviation / masses,
            by_mode / masses,
            (1 - by_spacing / masses).take(codes),
        )

    @cached_property
    def rough_hessian(self) -> Floats:
        """An approximate Hessian, which is never indefinite.

        For the fixed parameters it is that of the joint loss at the modes. For the deviations it
        is the average information of a linear mixed model (Gilmour, Thompson and Cullis 1995).
        """
        with self._marginal.blas_limit():
            hessian, n_fixed = self._profiled_hessian(), self._marginal.n_fixed
        hessian[n_fixed:, n_fixed:] *= 2
        for index in range(n_fixed, len(hessian)):
            # That information vanishes with σ, since it is the curvature in σ², carried over.
            information, deviation = max(hessian[index, index], 0.0), self.parameters[index]
            slope = self.gradient[index] / deviation if deviation else 1.0
            if slope > 0:
                hessian[index, index] = information + slope
            else:  # This makes the step in σ equal Newton's step in σ².
                root = np.sqrt(information * (information - 2 * slope))
                hessian[index, index] = (information + root) / 2
        return hessian

    def _profiled_hessian(self) -> Floats:
        """Return the Hessian of the joint loss's minimum, with each factor's modes as a feature."""
        marginal, terms, joint = self._marginal, self.modes.terms, self._joint
        features = np.hstack([marginal.design.X, self.modes.effects[joint.groups.codes].T])
        weighted, n_rows = features * terms.curvatures[:, None], len(features)
        cuts = np.column_stack([marginal.ranks, marginal.ranks + 1]).ravel()
        with_score = sparse.csr_array(
            (terms.by_cut_and_score.T.ravel(), cuts, np.arange(0, 2 * n_rows + 1, 2))
        )
        with_features = (with_score.T @ features)[1:-1]
        by_both = terms.by_cut[0] * terms.by_cut[1] / marginal.problem.costs
        neighbours = np.diag(np.bincount(marginal.ranks, by_both)[1:-1], 1)
        diagonal = -marginal.by_threshold(terms.by_cut_and_score + by_both)
        of_thresholds = np.diag(diagonal) + neighbours + neighbours.T
        hessian = np.block(
            [[features.T @ weighted, with_features.T], [with_features, of_thresholds]]
        )

        with_groups = (marginal.membership @ with_score).toarray()[:, 1:-1]
        couplings = np.hstack([marginal.membership @ weighted, with_groups]).T * joint.scales
        hessian -= couplings @ np.transpose([*map(self.modes.factorisation.solve, couplings)])
        d, width = marginal.d, features.shape[1]
        order = np.r_[:d, width : len(hessian), d:width]
        return np.asarray(hessian[np.ix_(order, order)])
