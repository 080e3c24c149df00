"""Lower a model to a program: its sums, and the steps from those to its predictions.

The steps are those of `Predictions` and of the model's decision rule, taken on expressions.
"""

from typing import Any

import numpy as np

from ordsvm._errors import InputError
from ordsvm._export.expressions import (
    LevelOfFirstTrue,
    LevelOfLeast,
    Levels,
    MatrixProduct,
    RunningTotals,
    Slice,
    Sorted,
    Stack,
    Variable,
    equals,
)
from ordsvm._export.formats import Ability, Format
from ordsvm._export.program import Namer, Outputs, Program, Steps, Sum, variables
from ordsvm._export.reasons import ReasonLowering, ReasonRequest, has_reasons
from ordsvm._export.terms import TermLowering
from ordsvm._model.decision import HALF
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.links import LINKS, Link, Probit
from ordsvm._model.threshold_model import LOG_SPREAD_LIMIT

_FAR_PROBIT = 40.0  # the normal distribution's tail beyond it is too small for a double


def lower(fitted: FittedModel, export_format: Format, request: ReasonRequest | None) -> Program:
    """The program that predicts as the model does, and gives the reasons that were requested."""
    if request and not has_reasons(fitted):
        raise InputError(
            "An export cannot give the reasons of a ratings model, or of a formula with "
            "interactions. Use `ordsvm explain`."
        )
    namer, steps = Namer([*fitted.names, fitted.target]), Steps()
    outputs = _outputs(fitted, namer, request.n_reasons if request else 0)
    sums = _sums(fitted, outputs, namer, gives_reasons=request is not None)
    _define_predictions(fitted, outputs, steps, export_format)
    ranking = None
    if request:
        ranking = ReasonLowering(fitted, request.worse, outputs, sums).ranking(steps, namer)
    return Program(
        target=fitted.target,
        levels=fitted.scale.levels.tolist(),
        columns=fitted.columns,
        sums=sums,
        steps=steps,
        ranking=ranking,
        outputs=outputs,
        has_whole_points=fitted.points_scale.has_whole_terms,
        namer=namer,
    )


def _outputs(fitted: FittedModel, namer: Namer, n_reasons: int) -> Outputs:
    prediction, score, *probabilities = namer.unused(
        ["prediction", "score", *fitted.probability_names]
    )
    log_spread, spread = namer.unused(["log_spread", "spread"]) if fitted.spread else (None, None)
    has_wordings = any(reason.wording for reason in fitted.policy.reasons.values())
    return Outputs(
        prediction=prediction,
        score=score,
        points=namer.unused(["points"])[0] if fitted.policy.scaling else None,
        ends=namer.unused(["low", "high"]) if fitted.gives_ranges else [],
        probabilities=probabilities,
        reasons=namer.numbered("reason", n_reasons),
        wordings=namer.numbered("reason_wording", n_reasons) if has_wordings else [],
        shifts=namer.numbered("shift", len(fitted.shifts)),
        thresholds=namer.numbered("threshold", len(fitted.shifts)),
        log_spread=log_spread,
        spread=spread,
    )


def _sums(fitted: FittedModel, outputs: Outputs, namer: Namer, gives_reasons: bool) -> list[Sum]:
    """The score or a scorecard's points, then each boundary's shift, then the log of the spread."""
    lowering = TermLowering(fitted, namer)
    name, base, terms = outputs.score, 0.0, fitted.terms
    if fitted.points_scale.has_whole_terms:
        name, base = str(outputs.points), fitted.points_scale.offset
        terms = tuple(term.scaled(fitted.points_scale.term_sign) for term in terms)
    sums = [Sum(name, base, lowering.parts(terms, "points", gives_reasons), gives_reasons)]

    centres = np.zeros(len(fitted.shifts)) if fitted.shift_centres is None else fitted.shift_centres
    others = list(zip(outputs.shifts, (0.0 - centres).tolist(), fitted.shifts, strict=True))
    if outputs.log_spread:
        others.append((outputs.log_spread, 0.0, fitted.spread))
    is_explained = gives_reasons and not fitted.margin.is_score
    for name, constant, terms in others:
        sums.append(Sum(name, constant, lowering.parts(terms, name, is_explained), is_explained))
    return sums


def _define_predictions(
    fitted: FittedModel,
    outputs: Outputs,
    steps: Steps,
    export_format: Format,
) -> None:
    """Add the steps from the sums to the points, the level, the probabilities and the range."""
    score, points = Variable(outputs.score), Variable(str(outputs.points))
    has_whole_points = fitted.points_scale.has_whole_terms
    base, are_points_rising = fitted.points_scale.offset, fitted.points_scale.factor > 0
    if has_whole_points:
        steps.define([outputs.score], points - base if are_points_rising else base - points)
    thresholds, spread = _thresholds_and_spread(fitted, outputs, steps)
    if outputs.points and not has_whole_points:
        steps.define([outputs.points], fitted.points(score))

    levels, limits = Levels(fitted.scale.levels.tolist()), fitted.rule.score_limits(thresholds)
    if limits is not None:
        is_within = score <= limits
        if has_whole_points:  # a scorecard's readers look for its cut-offs in points
            cutoffs: Any = fitted.point_limits
            is_within = points <= cutoffs if are_points_rising else points >= cutoffs
        steps.define([outputs.prediction], LevelOfFirstTrue(is_within, levels))

    margins = _margins(fitted, score, thresholds, spread)
    has_arrays = Ability.ARRAYS in export_format.abilities
    probabilities = steps.define(
        outputs.probabilities, _probabilities(LINKS[fitted.link], margins, has_arrays)
    )
    if limits is None:
        costs: Any = fitted.rule.cost_matrix
        expected_costs = MatrixProduct(probabilities, costs)
        steps.define([outputs.prediction], LevelOfLeast(expected_costs, levels))
    if fitted.range_floors is not None:
        _define_range(fitted.range_floors, probabilities, levels, outputs, steps)


def _thresholds_and_spread(fitted: FittedModel, outputs: Outputs, steps: Steps) -> tuple[Any, Any]:
    """A row's thresholds, which may be constants, and its spread, or None if the model has none."""
    thresholds: Any = fitted.thresholds
    spread = None
    if outputs.shifts:
        thresholds = Sorted(variables(outputs.shifts) + thresholds)
    if outputs.log_spread and outputs.spread:
        log_spread = _clipped(Variable(outputs.log_spread), LOG_SPREAD_LIMIT)
        spread = steps.define([outputs.spread], np.exp(log_spread))
        if fitted.lean:
            thresholds = thresholds - fitted.lean * (spread - 1.0)
    if outputs.thresholds:
        thresholds = steps.define(outputs.thresholds, thresholds)
    return thresholds, spread


def _clipped(value: Any, limit: float) -> Any:
    return np.where(value < -limit, -limit, np.where(value > limit, limit, value))


def _margins(fitted: FittedModel, score: Any, thresholds: Any, spread: Any) -> Any:
    """At each boundary, the value whose link gives the probability of a level at or below it."""
    if spread is None and not fitted.shifts:
        return (fitted.cuts - score) * fitted.slope
    margins, median = (thresholds - score) * fitted.slope, LINKS[fitted.link].median
    if spread is not None:
        margins = margins / spread
    return margins + median if median else margins


def _probabilities(link: Link, margins: Any, has_arrays: bool) -> Stack:
    at_most, above = link.cdf(margins, np.exp), link.survival(margins, np.exp)
    if isinstance(link, Probit):  # its formula squares the margin, which could overflow
        is_low, is_high = margins < -_FAR_PROBIT, margins > _FAR_PROBIT
        at_most = np.where(is_low, 0.0, np.where(is_high, 1.0, at_most))
        above = np.where(is_low, 1.0, np.where(is_high, 0.0, above))
    n_boundaries = margins.width
    if n_boundaries == 1:
        return Stack((at_most, above))

    def lower_boundaries(array: Any) -> Any:
        return Slice(array, 0, n_boundaries - 1)

    def upper_boundaries(array: Any) -> Any:
        return Slice(array, 1, n_boundaries)

    between = upper_boundaries(at_most) - lower_boundaries(at_most)
    if has_arrays:
        # The nearer tail keeps a small probability's digits. Spelt out, it would double the text.
        by_upper_tail = lower_boundaries(above) - upper_boundaries(above)
        between = np.where(lower_boundaries(margins) > 0.0, by_upper_tail, between)
    return Stack((Slice(at_most, 0, 1), between, Slice(above, n_boundaries - 1, n_boundaries)))


def _define_range(
    floors: Any, probabilities: Any, levels: Levels, outputs: Outputs, steps: Steps
) -> None:
    """A range holds the prediction, the median, and each level that is as likely as its floor."""
    # A floor of 0 holds its level even if rounding has left the probability just below 0.
    is_likely = probabilities >= np.where(floors > 0, floors, -1.0)
    is_held = is_likely | equals(Variable(outputs.prediction), levels)
    for name, is_high_end in zip(outputs.ends, (False, True), strict=True):
        has_median = RunningTotals(probabilities, from_last=is_high_end) >= HALF
        steps.define([name], LevelOfFirstTrue(is_held | has_median, levels, is_high_end))
