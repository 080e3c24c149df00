"""Cumulative link models, of which ordinal logistic regression is the usual one.

A penalised model of one score is fitted like any linear model. A model with no penalty, or with
nominal, scale or offset terms, is fitted here by maximum likelihood.
"""

import math
from dataclasses import replace

import numpy as np

from ordsvm._columns.coding import main_effects
from ordsvm._errors import InputError
from ordsvm._model.links import LINKS
from ordsvm._model.training_record import Training
from ordsvm._native.threads import Workers
from ordsvm._solvers.problem import Budget, Penalty, Problem
from ordsvm._training.families.family import Candidate, Fit
from ordsvm._training.families.inference import check_weights_are_known, clusters_of, inference_of
from ordsvm._training.families.linear import LinearInFeatures
from ordsvm._training.families.link_maximum import (
    EXACT_ITERATIONS,
    EXACT_TOL,
    Maximiser,
    null_loss_of,
)
from ordsvm._training.families.mixed import check_mixed_model, fit_mixed
from ordsvm._training.families.parameters import Estimates
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.families.stated_model import (
    by_feature,
    design_of,
    layout_of,
    model_and_scores,
)
from ordsvm._warning import warn


class LogitFamily(LinearInFeatures):
    name, title, follows = "logit", "Ordinal logistic regression", "linear"
    takes = "increasing", "decreasing", "link", "C=inf", "formula", "nominal", "scale", "offset"

    @classmethod
    def prepared(cls, settings: Settings, rows: Rows) -> Settings:
        if rows.dataset.groupings:
            check_mixed_model(rows.dataset)
        return settings

    def solve(self, candidate: Candidate, is_rough: bool) -> Fit:
        if self.rows.dataset.groupings:
            fit = fit_mixed(self.rows, self.settings, is_rough)
        elif math.isinf(candidate.C) or self.settings.needs_likelihood:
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
        budget = Budget(EXACT_TOL, EXACT_ITERATIONS)
        if is_rough and not is_delicate:
            budget = self.budget(is_rough)
        has_inference = not (is_penalised or is_rough)
        clusters = clusters_of(dataset) if has_inference else None
        inference = None
        with Workers() as workers:
            maximiser = Maximiser(design, problem, LINKS[self.settings.link], workers, clusters)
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
