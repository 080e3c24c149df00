"""Store in a model how it is to be used, so that every command and export agrees.

Each function takes a user's statement, checks it and returns a changed model. The statements are
the scaling of the points, the decision rule (cut-offs, a cost or a metric), and the reasons.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs

from ordsvm._columns.formats.cells import cell_texts
from ordsvm._columns.formats.numbers import read_numbers
from ordsvm._errors import InputError, check_choice, check_positive
from ordsvm._io.read import read_table
from ordsvm._io.reading import Reading
from ordsvm._io.skipping import BadCellsError, fault_of
from ordsvm._io.text import counted, fold, listed, quoted
from ordsvm._model import measures
from ordsvm._model.approval import check_share, with_approval
from ordsvm._model.decision import MEDIAN, DecisionRule, cost_matrix
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.policy import ENDS, Reason, Scaling
from ordsvm._model.terms import Binned
from ordsvm._records import Floats

_MOST_POINTS = 1e12  # far enough below 2**53 that sums of whole points are exact
_COST_NAMES = "zero_one", "absolute", "squared", "balanced"
_FRANK_WOLFE_STEPS = 20
_TIE_BREAK = 1e-6  # of the levels that are equally often within one, the nearest is predicted


def check_arguments(
    cost: Any, cutoffs: Any, approve: Any, calibration: Any, recalibrate: Any
) -> None:
    """Refuse what can be refused before any table is read."""
    decisions = {"a cost": cost, "cut-offs": cutoffs, "a share to approve": approve}
    if len(given := [name for name, value in decisions.items() if value is not None]) > 1:
        raise InputError(f"Levels follow from {' or from '.join(given)}, so give only one of them.")
    if approve is not None:
        check_share(approve)
    if not isinstance(recalibrate, bool | np.bool_):
        raise InputError(
            "recalibrate must be True or False. The rows to recalibrate on go in calibration=."
        )
    if recalibrate and calibration is None:
        raise InputError(
            "recalibrate needs rows with known levels. Give them with --calibration TABLE "
            "(Python: calibration=table)."
        )


def configured(
    fitted: FittedModel,
    scaling: Mapping[str, Any],
    worse: Any,
    cost: Any,
    cutoffs: Any,
    reasons: Any,
    is_approving: bool = False,
) -> FittedModel:
    """`scaling` has the arguments of `with_scaling`. Whatever is None stays as it is."""
    given = [name for name, value in scaling.items() if value is not None]
    if is_approving and given == ["boundary"] and fitted.policy.scaling is None:
        # The boundary only says which levels are approved, so the model needs no points.
        fitted = _with_policy(fitted, boundary=_rank_below(fitted, scaling["boundary"]))
        scaling = {}
    fitted = with_scaling(with_worse(fitted, worse), **scaling)
    if cost is not None:
        fitted = with_stored_cost(fitted, cost)
    if cutoffs is not None:
        fitted = _with_cutoffs(fitted, cutoffs)
    if reasons is not None:
        fitted = _with_reasons(fitted, reasons)
    return fitted


def with_worse(fitted: FittedModel, worse: Any) -> FittedModel:
    """The model that knows its worse end. Any points that it has are turned to match."""
    if worse is None:
        return fitted
    check_choice(worse, "worse", tuple(ENDS))
    fitted = _with_policy(fitted, worse=str(worse))
    return fitted if fitted.worse == worse else with_scaling(fitted, worse=worse)


def with_approval_kept(earlier: FittedModel, fitted: FittedModel, approve: Any) -> FittedModel:
    """Set the share to approve. A stored one is set again if other levels are now the better."""
    if approve is None and (earlier.worse, earlier.boundary) != (fitted.worse, fitted.boundary):
        approve = fitted.rule.approve
    return fitted if approve is None else with_approval(fitted, approve)


def _with_policy(fitted: FittedModel, **changes: Any) -> FittedModel:
    return replace(fitted, policy=structs.replace(fitted.policy, **changes))


# Points


def with_scaling(
    fitted: FittedModel,
    base_points: Any = None,
    base_odds: Any = None,
    pdo: Any = None,
    boundary: Any = None,
    worse: Any = None,
) -> FittedModel:
    """The model with its score scaled to points. If nothing is given, it is unchanged.

    An argument that is None keeps the value that the user last stated, or else takes the usual one.
    So a recalibrated model gets new points, which stand for the stated odds again.
    """
    arguments = {
        "base_points": base_points,
        "base_odds": base_odds,
        "pdo": pdo,
        "boundary": None if boundary is None else _rank_below(fitted, boundary),
        "worse": worse,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    if not given:
        return fitted
    _check_that_scores_fix_odds(fitted)
    usual = Scaling(600.0, 50.0, 20.0, fitted.boundary, fitted.policy.worse or "low")
    earlier = fitted.policy.as_stated().scaling
    scaling = _checked_scaling(structs.replace(earlier or usual, **given))
    if recalibration := fitted.policy.recalibration:
        is_same = earlier is not None and structs.astuple(scaling) == structs.astuple(earlier)
        if is_same and given.keys() <= {"boundary", "worse"}:
            return fitted  # These only repeat what it knows, and ask for no new points.
        recalibration = structs.replace(recalibration, stated_scaling=scaling)
    fitted = _with_policy(fitted, scaling=scaling, recalibration=recalibration)
    return _in_whole_points(fitted, scaling) if fitted.points_scale.has_whole_terms else fitted


def with_required_scaling(fitted: FittedModel) -> FittedModel:
    """A new scorecard gets the usual scaling, since its terms must be whole points."""
    if not fitted.points_scale.has_whole_terms:
        return fitted
    return with_scaling(fitted, worse=fitted.policy.worse or "low")


def _checked_scaling(stated: Scaling) -> Scaling:
    """The user's values, as the plain types that a model file holds."""
    if not (isinstance(stated.base_points, Real) and math.isfinite(stated.base_points)):
        raise InputError(f"base_points must be a finite number, not {stated.base_points!r}.")
    check_positive(stated.base_odds, "base_odds")
    check_positive(stated.pdo, "pdo")
    check_choice(stated.worse, "worse", tuple(ENDS))
    if max(abs(stated.base_points), stated.pdo, 1 / stated.pdo) > _MOST_POINTS:
        raise InputError("The points are too large to hold. Give a smaller pdo or base_points.")
    numbers = {name: float(getattr(stated, name)) for name in ("base_points", "base_odds", "pdo")}
    return structs.replace(stated, **numbers, worse=str(stated.worse))


def _check_that_scores_fix_odds(fitted: FittedModel) -> None:
    if not fitted.is_parallel:
        what = "thresholds move" if fitted.shifts else "spread changes"
        raise InputError(
            f"This model's {what} with the row, so a total of points stands for no fixed odds. "
            "Leave the points unscaled, or train with --parallel (Python: parallel=True)."
        )
    if fitted.link != "logit":
        raise InputError(
            "Only with the logit link does a fixed number of points double the odds, and this "
            f"model has the {fitted.link} link. Leave the points unscaled."
        )


def _rank_below(fitted: FittedModel, boundary: Any) -> int:
    """The rank of the level by which the user names a boundary."""
    levels = [str(level) for level in fitted.scale.levels.tolist()[:-1]]
    if str(boundary) in levels:
        return levels.index(str(boundary))
    folded_levels = [fold(level) for level in levels]
    if fold(str(boundary)) in folded_levels:
        return folded_levels.index(fold(str(boundary)))
    raise InputError(
        f"boundary names the level just below it, so it must be one of {listed(levels, 30)}, "
        f"not {quoted(boundary)}."
    )


def _in_whole_points(fitted: FittedModel, scaling: Scaling) -> FittedModel:
    """The same scorecard with its score in units of one point, and each bin's points rounded."""
    scale = scaling.exact_scale(fitted.thresholds, fitted.slope)
    old_terms = [term for term in fitted.terms if isinstance(term, Binned)]
    old_means = [float(term.shares @ term.fitted) for term in old_terms]
    points_per_score = abs(scale.factor)
    # The base is the whole number nearest to the mean total. The first column takes the fraction.
    mean_total = scale.points(sum(old_means))
    fraction = math.copysign(1, scale.factor) * (mean_total - round(mean_total))

    def rescaled(scores: Any) -> Any:
        return points_per_score * (scores - sum(old_means)) + fraction

    # A column's mean error of rounding is carried into the next, so that the odds stay true.
    terms: list[Binned] = []
    carried_error = 0.0
    for term, old_mean in zip(old_terms, old_means, strict=True):
        exact = points_per_score * (term.fitted - old_mean) + (0.0 if terms else fraction)
        whole = np.rint(exact + carried_error) + 0.0  # adding zero turns −0 into 0
        carried_error += float(term.shares @ (exact - whole))
        mean = float(term.shares @ whole)
        terms.append(structs.replace(term, values=whole, fitted=exact, mean=mean))

    # A limit that should be whole must be exactly so, since totals fall on it.
    rule = fitted.rule
    if rule.cutoffs is not None:
        rule = structs.replace(rule, cutoffs=rescaled(rule.cutoffs).round(9))
    return replace(
        fitted,
        terms=tuple(terms),
        thresholds=rescaled(fitted.thresholds).round(9),
        rule=rule,
        slope=math.log(2) / scaling.pdo,
        profile=fitted.profile and fitted.profile.with_scores(rescaled),
        held_out=fitted.held_out and fitted.held_out.with_scores(rescaled),
    )


# The decision rule


def _with_cutoffs(fitted: FittedModel, cutoffs: Any) -> FittedModel:
    """The model that decides by these cut-offs, which are given in points."""
    if not fitted.is_parallel:
        raise InputError(
            "This model's probabilities depend on more than its score, so it takes no cut-offs. "
            "Give a cost, or train with --parallel (Python: parallel=True)."
        )
    try:
        totals = np.asarray(cutoffs, np.float64).ravel()
    except (TypeError, ValueError):
        totals = np.empty(0)
    if len(totals) != len(fitted.thresholds) or not (np.abs(totals) < 1e100).all():
        raise InputError(
            f"The model has {len(fitted.scale)} levels, so cutoffs must be "
            f"{counted(len(fitted.thresholds), 'finite number')}, not {cutoffs!r}."
        )
    if (np.diff(totals) < 0).any() and (np.diff(totals) > 0).any():
        raise InputError(f"The cut-offs must be in order, which {totals.tolist()} are not.")
    return replace(fitted, rule=DecisionRule(np.sort(fitted.points_scale.scores(totals))))


def with_cost(fitted: FittedModel, cost: Any) -> FittedModel:
    """The model that predicts the level of least expected cost.

    The cost is a name, a matrix, a frame that is labelled by level, or the path of a file.
    """
    if cost is None:
        return fitted
    levels = [fold(str(level)) for level in fitted.scale.levels.tolist()]
    if isinstance(cost, str | os.PathLike) and cost not in _COST_NAMES and Path(cost).exists():
        cost = _read_costs(Path(cost), len(levels))
    if isinstance(cost, pd.DataFrame):
        rows, columns = (_indices_of_levels(labels, levels) for labels in cost.axes)
        cost = cost.to_numpy()[np.ix_(rows, columns)]
    if isinstance(cost, str) and cost == "balanced" and fitted.profile is None:
        raise InputError(
            'The cost "balanced" needs the levels\' shares, which this older model file '
            "lacks. Train again, or give a matrix."
        )
    costs = cost_matrix(cost, len(levels), fitted.profile.levels if fitted.profile else None)
    return replace(fitted, rule=DecisionRule(costs=costs.ravel()))


def with_stored_cost(fitted: FittedModel, cost: Any) -> FittedModel:
    """As `with_cost`, but also with any equivalent cut-offs, which people and exports can read."""
    if isinstance(cost, str) and cost == "absolute":  # the median has the least absolute error
        return replace(fitted, rule=MEDIAN)
    fitted = with_cost(fitted, cost)
    return replace(fitted, rule=DecisionRule(fitted.equivalent_cutoffs(), fitted.rule.costs))


def _indices_of_levels(labels: pd.Index, levels: list[str]) -> list[int]:
    """Where each level stands along one axis of a frame of costs."""
    names = [fold(str(label)) for label in labels]
    if sorted(names) == sorted(levels):
        return [names.index(level) for level in levels]
    if isinstance(labels, pd.RangeIndex):
        return list(range(len(labels)))
    raise InputError(
        f"The costs are labelled {listed(names)}, but the levels are {listed(levels)}."
    )


def _read_costs(path: Path, n_levels: int) -> pd.DataFrame:
    """If the file has one row or column more than the matrix, the first holds the levels' names."""
    try:
        table = read_table(path, [], Reading(header=0))
    except InputError as error:  # --skip-bad-rows does not apply here, so it is not advised
        raise InputError(f"In {path}: {fault_of(error)}") from None
    cells = table.frame
    n_label_rows, n_label_columns = np.subtract(cells.shape, n_levels)
    if not {n_label_rows, n_label_columns} <= {0, 1}:
        raise InputError(
            f"{path} must hold {n_levels} × {n_levels} costs, with or without the levels' names."
        )
    body = replace(table, frame=cells.iloc[n_label_rows:, n_label_columns:])
    try:
        matrix = np.column_stack([read_numbers(body, name).values for name in body.names])
    except BadCellsError as error:  # no row of costs can be skipped, and no cell left empty
        place = body.place(body.frame.index.tolist().index(error.rows[0]))
        raise InputError(f"{path} has a cost on {place} that is not a plain number.") from None
    column_labels = cells.iloc[0, n_label_columns:].tolist() if n_label_rows else None
    row_labels = cells.iloc[n_label_rows:, 0].tolist() if n_label_columns else column_labels
    return pd.DataFrame(matrix, row_labels, column_labels or row_labels)


def with_metric(
    fitted: FittedModel, metric: str, level_shares: Floats, probabilities: Floats, weights: Floats
) -> FittedModel:
    """The model with the decision rule that is best for a metric of the predicted levels.

    The rule is worked out from the `probabilities` and `weights` of some typical rows. No row's
    true level has a say, so the held-out rows still measure the rule honestly.
    """
    if metric == "rank_mae":  # the median is already its best rule
        return fitted
    n_levels = len(level_shares)
    if metric == "macro_mae":
        costs = cost_matrix("balanced", n_levels, level_shares)
    elif metric == "accuracy":
        costs = cost_matrix("zero_one", n_levels)
    elif metric == "within_one_accuracy":
        distances = cost_matrix("absolute", n_levels)
        costs = (distances > 1) + _TIE_BREAK * distances
    else:
        costs = _costs_for_agreement(metric, probabilities, weights / weights.sum())
    fitted = with_stored_cost(fitted, costs)
    return replace(fitted, rule=structs.replace(fitted.rule, metric=metric))


def _costs_for_agreement(metric: str, probabilities: Floats, row_shares: Floats) -> Floats:
    """The costs that serve kappa or tau. These are not means over rows, so no fixed cost does.

    Their best rule has the least expected cost when the costs are the metric's negative gradient
    at that rule's own confusion matrix. Frank-Wolfe steps find it (Narasimhan et al. 2015).
    """
    n_levels, masses_by_level = probabilities.shape[1], probabilities.T * row_shares
    costs_at = _kappa_costs if metric == "quadratic_weighted_kappa" else _tau_costs
    confusion = masses_by_level @ probabilities
    trials = []
    for step in range(_FRANK_WOLFE_STEPS):
        costs = costs_at(confusion)
        predicted = (probabilities @ costs).argmin(axis=1)
        expected = np.array([np.bincount(predicted, mass, n_levels) for mass in masses_by_level])
        trials.append((measures.MEASURES[metric](expected), costs))
        confusion += (expected - confusion) * 2 / (step + 3)
    _, best = max(trials, key=lambda trial: trial[0])
    return np.asarray(best - best.diagonal()[:, None])  # so that a right answer costs nothing


def _kappa_costs(confusion: Floats) -> Any:
    """The negative gradient of quadratic weighted kappa, up to a positive factor."""
    squares = cost_matrix("squared", len(confusion))
    by_chance = confusion.sum(axis=1) @ squares
    return squares - (1 - measures.quadratic_weighted_kappa(confusion)) * by_chance


def _tau_costs(confusion: Floats) -> Any:
    """The negative gradient of Kendall's tau-b, up to a positive factor."""
    ranks, predicted_shares = np.arange(len(confusion)), confusion.sum(axis=0)
    signs = np.sign(np.subtract.outer(ranks, ranks))
    agreements = signs @ confusion @ signs.T
    untied = max(1 - predicted_shares @ predicted_shares, 1e-12)
    return -2 * agreements - (confusion * agreements).sum() * predicted_shares / untied


# Reasons


def _with_reasons(fitted: FittedModel, given: Any) -> FittedModel:
    """The model with a code and a wording for some of its columns."""
    columns = {fold(name): name for name in fitted.names} | {name: name for name in fitted.names}
    reasons: dict[str, Reason] = {}
    for name, code, wording in _stated_reasons(given):
        if (column := columns.get(name) or columns.get(fold(name))) is None:
            raise InputError(
                f"A reason is given for {quoted(name)}, which is not a column of the model. Those "
                f"are {listed(fitted.names, 30)}."
            )
        if column in reasons:
            raise InputError(f"Column {quoted(column)} is given two reasons.")
        reasons[column] = Reason(column if code in (None, "") else str(code), str(wording or ""))
    if reasons:
        fitted.policy.worse_end()  # this raises if the model does not know which end is worse
    return _with_policy(fitted, reasons=reasons)


def _stated_reasons(given: Any) -> list[tuple[str, Any, Any]]:
    """The column, code and wording of each reason in a mapping, a table or a file."""
    if isinstance(given, Mapping):
        return [(str(name), *_code_and_wording(name, reason)) for name, reason in given.items()]
    if not isinstance(given, str | os.PathLike | pd.DataFrame):
        raise InputError("reasons must be a mapping by column, or a table or its file.")
    table = read_table(given, ["column"])
    names, codes, wordings = (
        cell_texts(table.column(heading)).to_pylist() if table.has(heading) else [None] * len(table)
        for heading in ("column", "code", "wording")
    )
    if not any([*codes, *wordings]):
        raise InputError("The table of reasons needs a column named code or wording.")
    rows = zip(names, codes, wordings, strict=True)
    return [(str(name), code, wording) for name, code, wording in rows if name]


def _code_and_wording(name: Any, reason: Any) -> tuple[Any, Any]:
    if isinstance(reason, str | int):
        return reason, None
    if isinstance(reason, Mapping) and reason.keys() <= {"code", "wording"}:
        return reason.get("code"), reason.get("wording")
    if isinstance(reason, list | tuple) and len(reason) == 2:
        return reason[0], reason[1]
    raise InputError(f"The reason for {quoted(name)} must be a code, or a code and its wording.")
