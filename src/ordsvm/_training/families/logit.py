"""Cumulative link models, of which ordinal logistic regression is the usual one.

A penalised model of one score is fitted like any linear model. A model with no penalty, or with
nominal, scale or offset terms, is fitted here by maximum likelihood.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordsvm._columns.blocks import MOST_DENSE, Block
from ordsvm._columns.coding import main_effects
from ordsvm._columns.dataset import Dataset
from ordsvm._errors import InputError
from ordsvm._model.links import LINKS, Link
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.linear.likelihood import Likelihood
from ordsvm._solvers.linear.link_rows import LinkDesign, LinkRows
from ordsvm._solvers.linear.logit import solve_logit
from ordsvm._solvers.problem import Budget, Penalty, Problem, Solution, Stop, padded_thresholds
from ordsvm._training.families.family import Candidate, Fit
from ordsvm._training.families.inference import check_weights_are_known, clusters_of, inference_of
from ordsvm._training.families.linear import LinearInFeatures
from ordsvm._training.families.parameters import Estimates, Parameters, basis_of
from ordsvm._training.families.stated_features import StatedFeatures, check_size
from ordsvm._warning import warn

_MOST_PARAMETERS = 3000
_EXACT_TOL, _EXACT_ITERATIONS = 1e-10, 300

# Signs of separation, where some estimates have no finite maximum.
_LEAST_ENDLESS_CHANGE = 5e-3  # of a row by a further Newton step; near a finite optimum it is less
_FLAT_VARIANCE = 1e6  # of an estimate for one standard deviation or one category
_ENDLESS_VARIANCE = 1e11  # the same, beyond what nearly collinear features can give

_FAR = 40.0  # a margin whose probability rounds to nothing
_BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # in cases, for each level
_ROUGH_BARRIERS = 2  # the later ones move held-out predictions too little to matter


class LogitFamily(LinearInFeatures):
    name, title, follows = "logit", "Ordinal logistic regression", "linear"
    takes = "increasing", "decreasing", "link", "C=inf", "formula", "nominal", "scale", "offset"

    def solve(self, candidate: Candidate, is_rough: bool) -> Fit:
        if math.isinf(candidate.C) or self.settings.needs_likelihood:
            fit = self._maximum_likelihood(candidate.C, is_rough)
        else:
            fit = super().solve(candidate, is_rough)
        # A model's thresholds cut the score at the median level.
        thresholds = fit.model.thresholds - LINKS[self.settings.link].median
        model = replace(fit.model, thresholds=thresholds, link=self.settings.link)
        return replace(fit, model=model)

    def _maximum_likelihood(self, C: float, is_rough: bool) -> Fit:
        """With an infinite C, the final fit has estimates with errors, and tests."""
        dataset, is_penalised = self.rows.dataset, math.isfinite(C)
        if not self.rows.is_local:
            raise InputError("A fit with no penalty runs in memory. On a cluster, give a large C.")
        if not is_penalised:
            check_weights_are_known(dataset)
        encoder = self.rows.encoder("z")
        blocks = (
            dataset.blocks
            if dataset.blocks or self.settings.formula
            else main_effects(dataset, encoder)
        )
        present = np.flatnonzero(np.bincount(dataset.ranks))  # only levels with rows are fitted
        layout = layout_of(list(blocks), dataset, len(present) - 1, is_penalised)

        design, ranks = design_of(layout), present.searchsorted(dataset.ranks).astype(np.int32)
        problem = Problem(ranks, dataset.weights, len(present), penalty=Penalty(1 / C))
        # A rough fit can stop before the row of a far value is certain.
        is_delicate = layout.basis.is_changed.any() or layout.location.has_strays
        budget = Budget(_EXACT_TOL, _EXACT_ITERATIONS)
        if is_rough and not is_delicate:
            budget = self.budget(is_rough)
        has_inference = not (is_penalised or is_rough)
        clusters = clusters_of(dataset) if has_inference else None
        inference = None
        with Workers() as workers:
            maximiser = _Maximiser(design, problem, LINKS[self.settings.link], workers, clusters)
            maximum = maximiser.maximum(budget, has_inference, is_rough)
            if has_inference:
                assert maximum.likelihood is not None
                fitted, loss = maximum.solution.coef, maximum.solution.objective
                estimates = Estimates(layout, fitted, loss, maximum.is_separated, maximum.is_held)
                null_loss = null_loss_of(design, problem, maximiser.link, workers)
                inference = inference_of(estimates, maximum.likelihood, dataset, null_loss)
        if maximum.is_held and not is_rough:
            warn(
                "The nominal terms would make the thresholds cross, which would give some rows a "
                "negative probability. The fit holds them together there, and has no tests of "
                "those terms or of parallel slopes. For such tests, merge rare levels or "
                "categories."
            )

        coefficients = by_feature(layout, maximum.solution.coef, design, present)
        model, scores = model_and_scores(layout, coefficients)
        hyperparameters = {} if is_penalised else {"alpha": 0.0}
        record = Training(hyperparameters=hyperparameters, inference=inference)
        kept_blocks = tuple(blocks) if has_inference else ()
        return Fit(encoder, model, maximum.solution, record, scores, blocks=kept_blocks)


def layout_of(
    blocks: list[Block], dataset: Dataset, n_boundaries: int, is_penalised: bool
) -> Parameters:
    """The centred features of the model, and which of them have an estimate."""
    check_size(blocks, MOST_DENSE, "a fit by maximum likelihood")
    location_blocks = [block for block in blocks if block.part != "scale"]
    scale_blocks = [block for block in blocks if block.part == "scale"]
    location = StatedFeatures(location_blocks, dataset, is_penalised).centred()
    scale = StatedFeatures(scale_blocks, dataset).centred()
    basis = basis_of(location, may_change=not is_penalised)
    layout = Parameters(location, scale, basis, basis_of(scale, may_change=False), n_boundaries)
    if layout.size > _MOST_PARAMETERS:
        raise InputError(f"The model has over {_MOST_PARAMETERS:,} parameters. Drop some terms.")
    return layout


def design_of(layout: Parameters) -> LinkDesign:
    location, scale, offset = layout.location, layout.scale, layout.offset
    X, kept = layout.basis.X, np.append(layout.score, layout.nominal)
    if not np.array_equal(kept, np.arange(location.width)):
        X = X.take(kept, axis=1)
    S, offsets = scale.X[:, layout.spread], None
    if len(offset):
        # Centring the spread's features would scale an offset, whose coefficient must stay 1.
        S = S + scale.from_zero[layout.spread]
        offsets = location.X[:, offset] @ location.sizes[offset]
    return LinkDesign(X, len(layout.nominal), S, offsets)


def null_loss_of(design: LinkDesign, problem: Problem, link: Link, workers: Workers) -> float:
    """The least negative log-likelihood of the model that has only thresholds and any offsets."""
    if design.offsets is None:
        return float(-problem.totals @ np.log(problem.totals / problem.totals.sum()))
    no_features = np.empty((len(design.X), 0))
    null_design = LinkDesign(no_features, 0, no_features, design.offsets)
    maximiser = _Maximiser(null_design, problem, link, workers, None)
    budget = Budget(_EXACT_TOL, _EXACT_ITERATIONS)
    return maximiser.maximum(budget, has_inference=False, is_rough=False).solution.objective


class _Maximum(NamedTuple):
    """The solution's `coef` has every parameter, thresholds included.

    The maximum `is_held` if only a barrier keeps each row's thresholds in order.
    """

    solution: Solution
    likelihood: Likelihood | None
    is_separated: bool
    is_held: bool = False


class _Maximiser(NamedTuple):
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

    def _with_barrier(self, cases: float) -> "_Maximiser":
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


class _Coefficients(NamedTuple):
    """Those of every feature and boundary, with zeros for the features that have no estimate."""

    coef: Floats  # of the score and the offsets
    thresholds: Floats
    shifts: Floats  # shape (boundaries, features), for the nominal ones
    log_spread: Floats


def by_feature(
    layout: Parameters, fitted: Floats, design: LinkDesign, present: Indices
) -> _Coefficients:
    """Spread the fitted parameters over all features and levels. `present` are those with rows."""
    location, n_fitted = layout.location, layout.n_boundaries
    parameters = layout.from_basis @ fitted
    coef, shifts = np.zeros(location.width), np.zeros((n_fitted, location.width))
    log_spread = np.zeros(layout.scale.width)
    coef[layout.score] = parameters[layout.score_span]
    coef[layout.offset] = location.sizes[layout.offset]
    shifts[:, layout.nominal] = parameters[layout.nominal_span].reshape(n_fitted, -1)
    log_spread[layout.spread] = parameters[layout.spread_span]

    # A level without rows gets no probability: its thresholds are equal, or far beyond the scores.
    cuts, n_levels = parameters[layout.threshold_span], len(location.dataset.scale)
    has_empty_end = present[0] > 0 or present[-1] < n_levels - 1
    far = np.abs(location.X @ (coef - shifts).T).max() if has_empty_end else 0.0
    far += _FAR * np.exp((design.S @ parameters[layout.spread_span]).max())
    floor, ceiling = cuts[0] - (far + abs(cuts[0])), cuts[-1] + (far + abs(cuts[-1]))
    thresholds = padded_thresholds(cuts, present, n_levels, floor, ceiling)
    nearest = (present.searchsorted(np.arange(n_levels - 1), "right") - 1).clip(0, n_fitted - 1)
    return _Coefficients(coef, thresholds, shifts[nearest], log_spread)


def model_and_scores(
    layout: Parameters, coefficients: _Coefficients
) -> tuple[ThresholdModel, Floats]:
    """The coefficients as terms, and the training rows' scores."""
    location, scale = layout.location, layout.scale
    coef, thresholds, shifts, log_spread = coefficients
    spread, spread_constant = scale.terms(log_spread)
    # The spread's constant has no place in a model, so everything else is divided by it.
    centres = scale.means - scale.from_zero if len(layout.offset) else scale.means
    factor = np.exp(centres @ log_spread - spread_constant)
    # What the boundaries' slopes have in common belongs to the score.
    common = shifts.mean(axis=0)
    coef, shifts = factor * (coef - common), factor * (shifts - common)

    terms, constant = location.terms(coef)
    mean = location.means @ coef - constant
    model = ThresholdModel(terms=terms, thresholds=factor * thresholds + mean, spread=spread)
    if any(block.part == "nominal" for block in location.blocks):
        by_boundary = (location.terms(shift, "nominal") for shift in shifts)
        shift_terms, constants = zip(*by_boundary, strict=True)
        model = model.with_shifts(shift_terms, shifts @ location.means - constants)
    return model, location.X @ coef + mean
