"""Set the cut-off by the share of rows that it approves.

A row is approved if its predicted level lies on the better side of the model's boundary.
"""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ordsvm._errors import InputError
from ordsvm._model.decision import DecisionRule, independent_units
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.held_out import HeldOut
from ordsvm._model.threshold_model import Predictions
from ordsvm._records import Floats
from ordsvm._warning import warn

FEWEST_ROWS = 30  # to set a cut-off or fit probabilities on
_ROUNDING = 1e-9  # Values that differ by a smaller share of their range are tied.
_LARGEST_SILENT_MISS = 0.1  # between the share that was asked for and the one that ties allow
_WITH_CALIBRATION = "--calibration TABLE (Python: calibration=table)"


class Approval(NamedTuple):
    """What the model does with its held-out rows. `bad_rate` is None if it approves none."""

    share: float
    bad_rate: float | None
    bad_rate_of_all: float


def check_share(share: Any) -> None:
    is_number = isinstance(share, Real) and not isinstance(share, bool)
    if not (is_number and 0 < float(share) < 1):
        example = "such as 0.7"
        if is_number and 1 < float(share) < 100:
            example = f"such as {float(share) / 100:g} for {float(share):g}%"
        raise InputError(f"approve must be a share between 0 and 1, {example}, not {share!r}.")


def check_enough_rows(weights: Floats, are_counts: bool, option: str, source: str) -> None:
    n_cases = independent_units(weights, None, are_counts)
    if n_cases + 1e-9 < FEWEST_ROWS:
        worth = "" if (weights == 1).all() else f", whose weights make them worth {int(n_cases)}"
        raise InputError(
            f"{option} needs at least {FEWEST_ROWS} rows, and {source} has {len(weights):,}"
            f"{worth}. Give more with {_WITH_CALIBRATION}."
        )


def is_worse_end_in_doubt(fitted: FittedModel, bad_rate: float) -> bool:
    """Unless told, points take the low end for the worse. That is doubtful if it has most rows."""
    return fitted.policy.worse is None and bad_rate > 0.5


def with_approval(fitted: FittedModel, share: Any) -> FittedModel:
    """The model that approves this share of its held-out rows, or the nearest that ties allow."""
    check_share(share)
    if fitted.worse is None:
        raise InputError(
            "approve needs to know which end of the scale is worse. Give --worse low or "
            "--worse high (Python: worse=)."
        )
    if (record := fitted.held_out) is None:
        raise InputError(
            "approve needs rows that the fit did not see, and this model was saved without any. "
            f"Give some with {_WITH_CALIBRATION}."
        )
    source = "the model's held-out record" if record.is_cross_validated else "the table"
    check_enough_rows(record.row_weights, record.are_counts, "approve", source)
    fitted = with_share_approved(fitted, float(share), float(share))
    reached, _, bad_rate_of_all = approval(fitted)
    if is_worse_end_in_doubt(fitted, bad_rate_of_all):
        raise InputError(
            f"approve needs to know which end of the scale is worse. The points take the "
            f"{fitted.worse} end for it, but then {bad_rate_of_all:.0%} of the rows are bad. "
            "Give --worse low or --worse high (Python: worse=)."
        )
    if abs(reached - share) > _LARGEST_SILENT_MISS:
        warn(
            f"So many rows have the same score that no cut-off approves {share:.0%}. The nearest "
            f"approves {reached:.0%}."
        )
    return fitted


def with_share_approved(fitted: FittedModel, share: float, stated_share: float) -> FittedModel:
    """The model whose rule approves `share`, and records that `stated_share` was asked for."""
    record = _record(fitted)
    predictions, boundary = _as_of_new_rows(fitted, record), fitted.boundary
    share_below = share if fitted.worse == "high" else 1 - share
    if fitted.is_parallel:
        cutoff = _cut_with_share_below(predictions.scores, record.row_weights, share_below)
        rule = DecisionRule(_cutoffs_around(fitted, cutoff))
    else:
        # More than the score decides a row's risk, so the limit is on the probability itself.
        chances_above = predictions.probabilities()[:, boundary + 1 :].sum(axis=1)
        chance = _cut_with_share_below(chances_above, record.row_weights, share_below)
        rule = DecisionRule(costs=_costs_of_limit(chance, boundary, len(fitted.scale)).ravel())
    return replace(fitted, rule=structs.replace(rule, approve=stated_share))


def approval(fitted: FittedModel) -> Approval:
    """For a model that has held-out rows, and knows its worse end."""
    record, is_high_worse = _record(fitted), fitted.worse == "high"
    is_bad = (record.ranks > fitted.boundary) == is_high_worse
    is_approved = (_as_of_new_rows(fitted, record).ranks() > fitted.boundary) != is_high_worse
    shares = record.row_weights / record.row_weights.sum()
    share = float(shares @ is_approved)
    bad_rate = float(shares @ (is_approved & is_bad)) / share if share else None
    return Approval(share, bad_rate, float(shares @ is_bad))


def _record(fitted: FittedModel) -> HeldOut:
    assert fitted.held_out is not None
    return fitted.held_out


def _as_of_new_rows(fitted: FittedModel, record: HeldOut) -> Predictions:
    """The held-out predictions, as the final model will make them.

    A model of a few categories or bins gives many rows one score, but each fold's model gives them
    a slightly different one. A cut-off among those would seem to part rows that it cannot. So the
    held-out rows then keep only their order, and take the scores of the training rows.
    """
    predictions, profile = record.predictions(fitted), fitted.profile
    if not (record.is_cross_validated and profile and profile.sums is not None):
        return predictions
    sums = profile.sums.reshape(fitted.sums.count, -1)
    if np.unique(sums, axis=1).shape[1] > sums.shape[1] / 2:
        return predictions

    def heights(rows: Predictions) -> Floats:
        return np.asarray(-rows.margins()[:, fitted.boundary])

    typical = Predictions.of_sums(fitted, fitted.points_scale.rounded(sums))
    order = np.argsort(heights(predictions), kind="stable")
    shares, positions = record.row_weights[order] / record.row_weights.sum(), np.empty(len(order))
    positions[order] = (shares.cumsum() - shares / 2) * len(typical)
    return typical[
        np.argsort(heights(typical))[positions.astype(np.intp).clip(max=len(typical) - 1)]
    ]


def _cut_with_share_below(values: Floats, weights: Floats, share: float) -> float:
    """It lies halfway between two values, so that no rounding moves a row across it."""
    order = np.argsort(values)
    rising, shares_below = values[order], weights[order].cumsum() / weights.sum()
    gaps = np.flatnonzero(np.diff(rising) > _ROUNDING * np.abs(rising[1:]))
    if not len(gaps):
        raise InputError("The model gives all rows one score, so no cut-off approves only some.")
    nearest = gaps[np.abs(shares_below[gaps] - share).argmin()]
    return float(rising[nearest : nearest + 2].mean())


def _cutoffs_around(fitted: FittedModel, cutoff: float) -> Floats:
    """The other boundaries keep their limits, unless these must move to stay in order."""
    limits, boundary = fitted.public_thresholds, fitted.boundary
    if fitted.rule.approve is not None:  # Those that an earlier share moved go back.
        limits = np.sort(np.where(limits == limits[boundary], fitted.thresholds, limits))
    lower, upper = limits[:boundary], limits[boundary + 1 :]
    return np.concatenate([np.minimum(lower, cutoff), [cutoff], np.maximum(upper, cutoff)])


def _costs_of_limit(chance: float, boundary: int, n_levels: int) -> Floats:
    """The costs under which a row passes the boundary once its probability exceeds `chance`.

    To pass a boundary wrongly costs its limit, and to fall short of it wrongly costs 1 − limit.
    The other boundaries' limits are a half, unless they must move to stay in order.
    """
    limits = np.full(n_levels - 1, chance)
    limits[:boundary], limits[boundary + 1 :] = min(chance, 0.5), max(chance, 0.5)
    is_above = np.arange(n_levels)[:, None] > np.arange(n_levels - 1)
    return np.asarray((~is_above * limits) @ is_above.T + (is_above * (1 - limits)) @ ~is_above.T)
