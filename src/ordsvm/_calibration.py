"""Use new rows with known levels: as a model's held-out record, and to fit its probabilities again.

Recalibrating changes only the thresholds and the slope. Every row keeps its score and its points.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from ordsvm._errors import InputError
from ordsvm._io.read import TableSource
from ordsvm._io.reading import Reading
from ordsvm._io.text import listed, quoted
from ordsvm._model import measures
from ordsvm._model.approval import approval, check_enough_rows, with_share_approved
from ordsvm._model.configuring import with_metric, with_stored_cost
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.held_out import HeldOut
from ordsvm._model.links import LINKS
from ordsvm._model.policy import Recalibration, Scaling
from ordsvm._records import Floats
from ordsvm._reports.evaluation import Evaluation
from ordsvm._reports.new_rows import Uses
from ordsvm._warning import warn

_LARGEST_SILENT_GAP = 1e-3  # between a level's expected share and its observed one


class CalibrationRows:
    """A table that is read once, and then serves the model through each step of `configure`."""

    def __init__(self, fitted: FittedModel, table: TableSource, reading: Any) -> None:
        evaluation = Evaluation(_without_record(fitted), table, Uses(), Reading.of(reading))
        self._parsed, self._performance = evaluation.parsed, evaluation.performance
        self._ranks = evaluation.performance.ranks
        self._weights, self._groups, self._are_counts = evaluation.sample

    def held_out_by(self, fitted: FittedModel) -> FittedModel:
        """The model with these rows in place of those that training held out."""
        predictions = self._performance.predictions
        earlier = predictions.fitted
        if fitted.terms is earlier.terms and fitted.is_parallel:  # A kernel is slow to score.
            predictions = replace(predictions, fitted=fitted)
        elif fitted.thresholds is not earlier.thresholds:
            predictions = fitted.predictions(self._parsed)
        unrounded = fitted.unrounded_scores(self._parsed, predictions.scores)
        record = HeldOut.of(
            predictions, unrounded, self._ranks, self._weights, self._groups, self._are_counts
        )
        return replace(_without_record(fitted), held_out=record)

    def recalibrated(self, fitted: FittedModel) -> FittedModel:
        """`fitted` is the model with which the rows were read."""
        self._check_for_recalibration(fitted)
        earlier, fitted = self.held_out_by(fitted), self._with_fitted_probabilities(fitted)
        recalibration = Recalibration(
            len(self._ranks),
            fitted.policy.as_stated().scaling,
            had_estimates=fitted.had_estimates,
        )
        policy = structs.replace(
            fitted.policy, scaling=_restated_scaling(earlier, fitted), recalibration=recalibration
        )
        # The estimates and their errors describe the probabilities that have now been replaced.
        training = structs.replace(fitted.training, inference=None, random_effects=None)
        fitted = self.held_out_by(replace(fitted, policy=policy, training=training, blocks=()))
        if fitted.shifts:
            self._warn_of_unmatched_shares(fitted)
        return self._with_rule_kept(earlier, fitted)

    def _level_shares(self, fitted: FittedModel) -> Floats:
        totals = np.bincount(self._ranks, self._weights, len(fitted.scale))
        return np.asarray(totals / totals.sum())

    def _check_for_recalibration(self, fitted: FittedModel) -> None:
        check_enough_rows(self._weights, self._are_counts, "recalibrate", "the table")
        is_lacking = self._level_shares(fitted) == 0
        if fitted.profile:  # A level that training never had is not expected now.
            is_lacking &= fitted.profile.levels > 0
        if is_lacking.any():
            raise InputError(
                "recalibrate needs rows of every level, and the table has none of "
                f"{listed([str(level) for level in fitted.scale.levels[is_lacking]])}."
            )
        performance = self._performance
        ranking = performance.scores if fitted.is_parallel else performance.expected_ranks
        if (somers_d := measures.somers_d(self._ranks, ranking, self._weights)) < 0:
            raise InputError(
                f"The model ranks these rows the wrong way round (Somers' D is {somers_d:.2g}), so "
                "no probabilities fit them and keep its ranking. Check how their levels are coded, "
                "or fit a new model."
            )

    def _with_fitted_probabilities(self, fitted: FittedModel) -> FittedModel:
        from ordsvm._solvers.recalibration import LabelledMargins, fit_slope_and_cuts

        predictions, link = self._performance.predictions, LINKS[fitted.link]
        margins = np.tile(predictions.scores[:, None], len(fitted.thresholds))
        centres = fitted.thresholds - fitted.threshold_bases
        if fitted.shifts:
            _scores, _log_spreads, *shifts = fitted.sums(self._parsed)
            margins -= np.column_stack(shifts) - centres
        spreads = np.ones(len(margins)) if predictions.spreads is None else predictions.spreads
        rows = LabelledMargins(margins, spreads, self._ranks, self._weights)
        slope, cuts = fit_slope_and_cuts(rows, link, fitted.slope)
        fitted = replace(fitted, slope=slope, thresholds=cuts - link.median / slope)
        if fitted.shifts:
            return fitted.with_shifts(fitted.shifts, centres)
        return replace(fitted, thresholds=np.sort(fitted.thresholds))

    def _warn_of_unmatched_shares(self, fitted: FittedModel) -> None:
        """Two thresholds that move differently cannot be close in every row."""
        probabilities = fitted.predictions(self._parsed).probabilities()
        expected, observed = np.average(probabilities, 0, self._weights), self._level_shares(fitted)
        rank = (expected - observed).argmax()
        if expected[rank] - observed[rank] > _LARGEST_SILENT_GAP:
            warn(
                f"Level {quoted(fitted.scale.levels.tolist()[rank])} has {observed[rank]:.1%} of "
                "these rows, but its thresholds move so far apart that the model still expects "
                f"{expected[rank]:.1%}. Refit the model to follow them fully."
            )

    def _with_rule_kept(self, earlier: FittedModel, fitted: FittedModel) -> FittedModel:
        """Cut-offs stay where they are. A cost or a metric decides by the new probabilities."""
        rule = fitted.rule
        if rule.costs is None:
            return fitted
        if rule.approve is not None:  # It limits a probability, and must move to approve as many.
            return with_share_approved(fitted, approval(earlier).share, rule.approve)
        if rule.metric is None:
            return with_stored_cost(fitted, rule.cost_matrix)
        assert fitted.held_out is not None
        probabilities = fitted.held_out.predictions(fitted).probabilities()
        shares, weights = self._level_shares(fitted), fitted.held_out.row_weights
        return with_metric(fitted, rule.metric, shares, probabilities, weights)


def _without_record(fitted: FittedModel) -> FittedModel:
    training = structs.replace(fitted.training, older_measures=None)
    return replace(fitted, training=training, held_out=None, older_ranges=None)


def _restated_scaling(earlier: FittedModel, fitted: FittedModel) -> Scaling | None:
    """The scaling that gives every row its earlier points, and tells their new odds."""
    if (scaling := earlier.policy.scaling) is None:
        return None
    scale = earlier.points_scale
    points_at_even_odds = scale.points(float(fitted.thresholds[scaling.boundary]))
    pdo = math.log(2) * abs(scale.factor) / fitted.slope
    doublings = (scaling.base_points - points_at_even_odds) / pdo
    if abs(doublings) > 900:
        raise InputError("The odds at base_points are too large to hold. Give a smaller base_odds.")
    return structs.replace(scaling, base_odds=2**doublings, pdo=pdo)
