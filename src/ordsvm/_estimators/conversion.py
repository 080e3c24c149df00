"""Turn a fitted estimator, with any scalers and calibration around it, into a model.

An estimator that can become a model has `_method` and `_title`, which name it, and the method
`_threshold_model(inputs)`, which gives its score as terms of the table's columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from ordsvm._columns.columns import parse_training
from ordsvm._columns.target import read_labelled
from ordsvm._columns.transforms import Missing, Standardize
from ordsvm._columns.values import Numbers, Parsed
from ordsvm._errors import InputError
from ordsvm._estimators.calibrated import CalibratedOrdinal
from ordsvm._estimators.unseen_scores import is_flexible, scores_as_if_unseen
from ordsvm._io.read import TableSource, read_table
from ordsvm._io.reading import Reading
from ordsvm._io.text import counted, listed, quoted
from ordsvm._model.configuring import with_scaling, with_stored_cost
from ordsvm._model.decision import DecisionRule
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.links import LINKS
from ordsvm._model.profile import Histogram, Profile, evenly_spread
from ordsvm._model.terms import Curve, KernelSum
from ordsvm._model.terms.kernel import Support
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._native.kernels import DISTANCE_POWERS
from ordsvm._records import Floats, Indices
from ordsvm._reports.explanation import training_importance, with_centred_kernels
from ordsvm._solvers.calibration import fit_slope

_SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler


@dataclass(frozen=True, eq=False)
class Inputs:
    """A table's columns `X`, which the scalers pass to the estimator as factors × X + offsets.

    Each method takes an estimator's fitted attributes, and gives a model of the unscaled columns.
    """

    names: list[str]
    X: Floats
    factors: Floats
    offsets: Floats

    @property
    def scaled(self) -> Floats:
        """The rows as the estimator sees them."""
        return self.X * self.factors + self.offsets

    def linear_model(self, coef: Floats, thresholds: Floats) -> ThresholdModel:
        """Each line has one knot, at its column's mean. A missing value scores as the mean does."""
        heights, slopes = (coef * self._scaled_means).tolist(), (coef * self.factors).tolist()
        lines = tuple(
            Curve(name, np.array([mean]), np.array([height]), slope, missing=height, mean=height)
            for name, mean, height, slope in zip(
                self.names, self._means, heights, slopes, strict=True
            )
        )
        return ThresholdModel(terms=lines, thresholds=thresholds.copy())

    def additive_model(
        self,
        knots: Sequence[Floats],
        knot_scores: Sequence[Floats],
        missing_scores: Floats,
        thresholds: Floats,
    ) -> ThresholdModel:
        curves = []
        for index, name in enumerate(self.names):
            unscaled_knots = (knots[index] - self.offsets[index]) / self.factors[index]
            heights, missing = knot_scores[index].copy(), float(missing_scores[index])
            curve = Curve(name, unscaled_knots, heights, missing=missing)
            mean = curve.scores({name: Numbers(self.X[:, index])}).mean()
            curves.append(structs.replace(curve, mean=float(mean)))
        return ThresholdModel(terms=tuple(curves), thresholds=thresholds.copy())

    def kernel_model(
        self, kernel: Any, gamma: float, support: Any, dual_coef: Floats, thresholds: Floats
    ) -> ThresholdModel:
        if not (isinstance(kernel, str) and kernel in DISTANCE_POWERS):
            raise InputError(
                f"A Model cannot hold the kernel {kernel!r}, only 'rbf', 'laplacian' and 'linear'."
            )
        dense_support = support if isinstance(support, np.ndarray) else support.toarray()
        scales = (1 / self.factors).tolist()
        features = tuple(map(Standardize, self.names, self._means.tolist(), scales))
        centred_support = Support.of(dense_support - self._scaled_means)
        feature_weights = np.ones(len(features))
        term = KernelSum(
            kernel, gamma, features, feature_weights, centred_support, dual_coef.copy()
        )
        return ThresholdModel(terms=(term,), thresholds=thresholds.copy())

    @cached_property
    def _means(self) -> Floats:
        return np.asarray(np.nanmean(self.X, axis=0))

    @property
    def _scaled_means(self) -> Floats:
        return self.factors * self._means + self.offsets


class _Chain(NamedTuple):
    """Our estimator, the scalers that come before it, and any `CalibratedOrdinal` around it."""

    scalers: list[Any]
    estimator: Any
    calibrated: Any = None


def model_of(wrapped: Any, source: TableSource, target: str) -> FittedModel:
    """The table gives the model its columns, its typical rows and, if need be, its calibration."""
    chain = _unwrapped(wrapped)
    estimator = chain.estimator
    if hasattr(estimator, "model_"):
        return _model_of_auto(chain, target)

    rows, names, target = _labelled_rows(chain, source, target)
    columns, parsed = parse_training(rows.table, names)
    inputs = _inputs(parsed, chain.scalers)
    model = estimator._threshold_model(inputs)
    takes_missing = hasattr(estimator, "missing_scores_")
    fitted = FittedModel(
        target=target,
        scale=rows.scale,
        columns=tuple(
            column.encoded_by([Missing(column.name)] if takes_missing else []) for column in columns
        ),
        terms=model.terms,
        thresholds=model.thresholds,
        slope=1.0,
        training=_training_record(estimator),
    )
    fitted = with_centred_kernels(fitted, parsed, rows.weights)
    scores = fitted.scores(parsed)
    profile = _profile(fitted, parsed, scores, rows.ranks, rows.weights)
    profile = structs.replace(profile, importance=training_importance(fitted, parsed, rows.weights))
    fitted = replace(fitted, profile=profile)

    if hasattr(estimator, "decision_thresholds_") and chain.calibrated is None:
        return _with_link(fitted, estimator)
    is_kernel = isinstance(model.terms[0], KernelSum)
    if is_kernel or (chain.calibrated is None and is_flexible(estimator, len(scores))):
        scores = scores_as_if_unseen(estimator, inputs.scaled, rows.ranks, scores)
        unseen_scores = scores[evenly_spread(scores, rows.weights)]
        fitted = replace(fitted, profile=structs.replace(profile, unseen_scores=unseen_scores))
    if chain.calibrated is not None:
        return _recalibrated(fitted, chain.calibrated)
    margins = scores[:, None] - fitted.thresholds
    return replace(fitted, slope=fit_slope(margins, rows.ranks, rows.weights))


def _unwrapped(wrapped: Any) -> _Chain:
    if isinstance(wrapped, FrozenEstimator):
        return _unwrapped(wrapped.estimator)
    if isinstance(wrapped, CalibratedOrdinal) and hasattr(wrapped, "estimator_"):
        return _unwrapped(wrapped.estimator_)._replace(calibrated=wrapped)
    if hasattr(wrapped, "best_estimator_"):
        return _unwrapped(wrapped.best_estimator_)
    if isinstance(wrapped, Pipeline):
        chain = _unwrapped(wrapped.steps[-1][1])
        earlier = [scaler for _, step in wrapped.steps[:-1] for scaler in _scalers_in(step)]
        return chain._replace(scalers=earlier + chain.scalers)

    # A user's subclass may score in a way of its own, so only our own classes count.
    is_ours = type(wrapped).__module__.startswith("ordsvm._")
    can_convert = hasattr(wrapped, "_method") or hasattr(wrapped, "model_")
    if is_ours and can_convert and hasattr(wrapped, "thresholds_"):
        return _Chain([], wrapped)
    name = type(wrapped).__name__
    is_search = hasattr(wrapped, "estimator") and hasattr(wrapped, "refit")
    if is_search or (is_ours and hasattr(wrapped, "fit")):
        raise InputError(f"This {name} holds no fitted model. Call its fit first.")
    raise InputError(
        f"A Model cannot be made from {name}, only from LinearOrdinalSVC, OrdinalLogit, "
        "ThresholdReduction, AdditiveOrdinalSVC, OrdinalSVC."
    )


def _scalers_in(step: Any) -> list[Any]:
    if step is None or isinstance(step, str):  # either one passes the columns through
        return []
    if isinstance(step, FrozenEstimator):
        return _scalers_in(step.estimator)
    if isinstance(step, Pipeline):
        return [scaler for _, inner in step.steps for scaler in _scalers_in(inner)]
    name = type(step).__name__
    if type(step) in _SCALERS:
        if not getattr(step, "clip", False):
            return [step]
        name += " with clip=True"
    allowed = ", ".join(scaler.__name__ for scaler in _SCALERS)
    raise InputError(
        f"A Model cannot hold the pipeline's {name}, only {allowed}. For other columns than "
        "numbers, use AutoOrdinal or train."
    )


def _model_of_auto(chain: _Chain, target: str) -> FittedModel:
    """An `AutoOrdinal` already holds a model, which lacks only the target's name."""
    if chain.scalers:
        raise InputError("AutoOrdinal scales its own columns. Fit it without the scaler.")
    trained: FittedModel = chain.estimator.model_._fitted
    if target in trained.names:
        raise InputError(f"The target {quoted(target)} is one of the estimator's columns.")
    trained = replace(trained, target=target)
    return trained if chain.calibrated is None else _recalibrated(trained, chain.calibrated)


def _labelled_rows(chain: _Chain, source: TableSource, target: str) -> tuple[Any, list[str], str]:
    """The table's rows with their levels, and its names for the estimator's columns and target."""
    first_step = chain.scalers[0] if chain.scalers else chain.estimator
    learned_names = [str(name) for name in getattr(first_step, "feature_names_in_", ())]
    table = read_table(source, [target, *learned_names])
    target = table.find(target)
    names = learned_names or [name for name in table.names if name and name != target]
    if len(names) != first_step.n_features_in_:
        raise InputError(
            f"The estimator learned from {counted(first_step.n_features_in_, 'unnamed column')}, "
            f"but beside the target the table has {len(names):,}: {listed(names)}."
        )
    table = replace(table, reading=Reading(roles=dict.fromkeys(names, "number")))
    return read_labelled(table, target, chain.estimator.order_, None), names, target


def _inputs(parsed: Parsed, scalers: list[Any]) -> Inputs:
    if empty := [name for name, values in parsed.items() if np.isnan(values.keys).all()]:
        raise InputError(f"The table has no value in {listed(empty)}.")
    factors, offsets = np.ones(len(parsed)), np.zeros(len(parsed))
    for scaler in scalers:
        scale = 1.0 if scaler.scale_ is None else scaler.scale_.astype(np.float64)
        if isinstance(scaler, MinMaxScaler):
            factors, offsets = factors * scale, offsets * scale + scaler.min_
        else:
            factors, offsets = factors / scale, (offsets - _centre_of(scaler)) / scale
    X = np.column_stack([values.keys for values in parsed.values()])
    return Inputs(list(parsed), X, factors, offsets)


def _centre_of(scaler: Any) -> Any:
    """What the scaler subtracts before it divides."""
    if isinstance(scaler, StandardScaler) and scaler.with_mean:
        return scaler.mean_
    if isinstance(scaler, RobustScaler) and scaler.with_centering:
        return scaler.center_
    return 0.0


def _training_record(estimator: Any) -> Training:
    method = estimator._method
    hyperparameters = {"C": float(estimator.C)} if hasattr(estimator, "C") else {}
    if alpha := getattr(estimator, "alpha", 0):
        hyperparameters["C"] = 1 / float(alpha)
    if hasattr(estimator, "dual_coef_"):
        method, hyperparameters["gamma"] = estimator.kernel, float(estimator._kernel.gamma)
    return Training(
        method=method,
        title=f"{estimator._title}, from {type(estimator).__name__}",
        hyperparameters=hyperparameters,
        loss=getattr(estimator, "loss", None),
        boundaries=getattr(estimator, "boundaries", None),
        link=getattr(estimator, "link", None),
        duality_gap=getattr(estimator, "duality_gap_", None),
        objective=getattr(estimator, "objective_", None),
        converged=getattr(estimator, "converged_", None),
    )


def _profile(
    fitted: FittedModel, parsed: Parsed, scores: Floats, ranks: Indices, weights: Floats
) -> Profile:
    return Profile(
        np.bincount(ranks, minlength=len(fitted.scale)) / len(scores),
        Histogram.of(Numbers(scores), weights),
        {name: Histogram.of(values, weights) for name, values in parsed.items()},
        np.array(fitted.sums(parsed))[:, evenly_spread(scores, weights)].ravel(),
        n_cases=float(len(scores)),
    )


def _with_link(fitted: FittedModel, estimator: Any) -> FittedModel:
    """An `OrdinalLogit` has probabilities of its own, and predicts the likeliest level."""
    rule = DecisionRule(estimator.decision_thresholds_.copy(), metric="accuracy")
    thresholds = fitted.thresholds - LINKS[estimator.link].median
    return replace(fitted, link=estimator.link, thresholds=thresholds, rule=rule)


def _recalibrated(fitted: FittedModel, calibrated: Any) -> FittedModel:
    """The model's score, with the probabilities and the cost of a `CalibratedOrdinal`.

    That calibration reads the score alone, so shifts and a spread are dropped. So are held-out
    predictions and standard errors, which belonged to the old probabilities.
    """
    scored = {name for term in fitted.terms for name in term.columns}
    columns = tuple(column for column in fitted.columns if column.name in scored)
    fitted = replace(
        fitted,
        columns=columns,
        profile=_profile_of_score(fitted, [column.name for column in columns]),
        shifts=(),
        shift_centres=None,
        spread=(),
        blocks=(),
        link="logit",
        slope=calibrated.slope_,
        thresholds=calibrated.thresholds_.copy(),
        training=structs.replace(fitted.training, inference=None, parallel=None, recipe=None),
        held_out=None,
    )
    fitted = with_stored_cost(fitted, calibrated.cost)
    scaling = fitted.policy.scaling  # a scorecard's points must stand for the new odds
    return with_scaling(fitted, pdo=scaling.pdo) if scaling else fitted


def _profile_of_score(fitted: FittedModel, names: list[str]) -> Profile | None:
    """The model's profile, for a model that keeps only its score and these columns."""
    if (profile := fitted.profile) is None:
        return None
    sums = profile.sums
    if sums is not None:
        scores = sums.reshape(fitted.sums.count, -1)[0]
        log_spreads = np.zeros(len(scores))
        sums = np.concatenate([scores, log_spreads])
    histograms = {name: profile.columns[name] for name in names}
    profile = structs.replace(profile, columns=histograms, sums=sums)
    if (held_out := fitted.held_out) is None:
        return profile
    typical = evenly_spread(held_out.drift_scores, held_out.row_weights)
    return structs.replace(profile, unseen_scores=held_out.drift_scores[typical])
