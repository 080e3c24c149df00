"""An unpenalised model's marginal effects and probabilities, with errors by the delta method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs
from scipy.special import expit, logit

from ordsvm._columns.blocks import Polynomials, features_in_own_units
from ordsvm._columns.transforms import Missing, OneHot
from ordsvm._columns.values import Categories, Dates, Numbers, Parsed, count_rows
from ordsvm._errors import InputError
from ordsvm._io.text import counted, quoted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.links import LINKS
from ordsvm._model.terms import Lookup
from ordsvm._model.terms.term import Term, TermSums
from ordsvm._model.training_record import wald_columns
from ordsvm._records import Floats
from ordsvm._reports.coefficients import features_without_rows, inference_of
from ordsvm._reports.document import TextTable
from ordsvm._reports.wording import number
from ordsvm._warning import warn

_ROWS_AT_ONCE = 20_000
# The steps of central differences, as shares of a usual distance between the column's values.
# Raw powers of a large number, such as a year, would lose most of their digits in a short step.
_SHORT_STEP, _LONG_STEP = 3e-3, 0.1
# Each multiple of the step, and its weight, in central differences of the second and fourth order.
_SHORT_STENCIL = {1: 1 / 2, -1: -1 / 2}
_LONG_STENCIL = {1: 2 / 3, -1: -2 / 3, 2: -1 / 12, -2: 1 / 12}
_FAR_FROM_ZERO = 30  # This is in usual distances between the column's values.

_HELD_MODES = "\0modes"  # No column has this name.
_CONDITIONAL = (
    "They are conditional on the groups, not averaged over all possible ones: a row's intercept is "
    "its group's mode, or zero for a new or blank group."
)
_CONDITIONAL_EFFECTS = f"{_CONDITIONAL} The errors take the modes as given."
_CONDITIONAL_PROBABILITIES = f"{_CONDITIONAL} A known group's errors allow for that of its mode."


class _ProbabilityModel:
    """P(level ≤ k) = F((θ_k + W γ_k − X w − offset) / exp(S ζ)), and its gradient.

    X, W and S are the features of the score, of the thresholds and of the spread, in the columns'
    own units. The estimates come in the order w, θ, γ, ζ. The modes of random intercepts count as
    offsets, as they do in a prediction.
    """

    def __init__(self, fitted: FittedModel) -> None:
        self.inference, self._link = inference_of(fitted), LINKS[fitted.link]
        has_slopes = any(coefficient.column for coefficient in self.inference.coefficients)
        if has_slopes and not fitted.blocks:
            raise InputError("This model file does not hold its features. Train again.")
        self._blocks = {
            part: [block for block in fitted.blocks if block.part == part]
            for part in ("score", "nominal", "scale", "offset")
        }
        n_fixed_terms = len(fitted.terms) - len(self.inference.random)
        self._random_terms = fitted.terms[n_fixed_terms:]
        self._effects = fitted.training.random_effects or {}
        self._modes = TermSums([self._random_terms])
        self.levels = fitted.scale.levels[self.inference.ranks]
        n_boundaries = len(self.levels) - 1
        n_slopes = sum(block.width for block in self._blocks["score"])
        n_nominal = sum(block.width for block in self._blocks["nominal"])
        estimates = [coefficient.estimate for coefficient in self.inference.coefficients]
        ends = np.cumsum([n_slopes, n_boundaries, n_boundaries * n_nominal])
        self._w, self._theta, gamma, self._zeta = np.split(estimates, ends)
        self._gamma = gamma.reshape(n_boundaries, n_nominal)

        self.one_hots: dict[str, OneHot] = {}
        columns, may_be_missing = set(), set()
        for transform in (transform for block in fitted.blocks for transform in block.transforms):
            columns.add(transform.column)
            if isinstance(transform, OneHot):
                self.one_hots[transform.column] = transform
            elif isinstance(transform, Missing):
                may_be_missing.add(transform.column)
        may_be_missing |= {name for name, coded in self.one_hots.items() if "" in coded.categories}
        self._required = columns - may_be_missing  # No estimate stands for a blank in these.

    def are_complete(self, parsed: Any) -> Any:
        """Whether each row has all the values that the estimates need. Unknown ones are refused."""
        for name, one_hot in self.one_hots.items():
            values = parsed[name]
            is_unknown = (one_hot.codes(values) < 0) & ~values.is_missing
            if is_unknown.any():
                category = values.names[values.codes[is_unknown.argmax()]]
                raise InputError(
                    f"The model has no estimate for {quoted(category)} in column {quoted(name)}. "
                    "Correct such rows, or leave them out."
                )
        is_complete = np.ones(count_rows(parsed), bool)
        for name in self._required:
            is_complete &= ~parsed[name].is_missing
        return is_complete

    def weighted_sums(self, parsed: Parsed, weights: Floats) -> Floats:
        """Σ weight × each level's probability, then its gradient: shape (levels, 1 + estimates)."""
        cumulative = np.zeros((len(self._theta), 1 + len(self.inference.coefficients)))
        for start in range(0, len(weights), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            batch = _take(parsed, rows)
            batch_weights = np.where(self._in_empty_cell(batch), np.nan, weights[rows])
            cumulative += self._cumulative_sums(batch, batch_weights)
        # A row is certain to be at the top level or below it, whatever the estimates.
        of_top_level = np.eye(1, cumulative.shape[1]) * weights.sum()
        return np.diff(cumulative, axis=0, prepend=0, append=of_top_level)

    def _cumulative_sums(self, parsed: Parsed, weights: Floats) -> Floats:
        """The same for P(level ≤ k): shape (boundaries, 1 + estimates)."""
        X, nominal, S, offsets = (
            features_in_own_units(blocks, parsed) for blocks in self._blocks.values()
        )
        spreads = np.exp(S @ self._zeta)[:, None]
        modes = parsed[_HELD_MODES].keys if _HELD_MODES in parsed else self._modes(parsed)[0]
        scores = X @ self._w + offsets.sum(axis=1) + modes
        margins = (self._theta + nominal @ self._gamma.T - scores[:, None]) / spreads
        # Beyond the training rows thresholds can cross. Predictions then put them in order.
        sources = margins.argsort(axis=1, kind="stable")
        margins = np.take_along_axis(margins, sources, axis=1)
        with np.errstate(over="ignore", under="ignore"):
            densities = (np.exp(self._link.log_density(margins)[0]) * weights[:, None]).T
            probabilities = weights @ np.exp(self._link.log_tails(margins)[0])
        slopes, n_boundaries = densities / spreads.T, len(probabilities)

        # A boundary's probability depends on θ and γ of the threshold that was sorted into its
        # position. Each displacement from that position fills one diagonal.
        displacements = (sources - np.arange(n_boundaries)).T
        threshold_features = np.column_stack([np.ones(len(X)), nominal])
        by_threshold = np.zeros((n_boundaries, n_boundaries, threshold_features.shape[1]))
        for displacement in range(displacements.min(), displacements.max() + 1):
            sums = (slopes * (displacements == displacement)) @ threshold_features
            by_threshold += np.eye(n_boundaries, k=displacement)[:, :, None] * sums[:, None]
        by_w, by_theta = -slopes @ X, by_threshold[:, :, 0]
        by_gamma = by_threshold[:, :, 1:].reshape(n_boundaries, -1)
        by_zeta = -(densities * margins.T) @ S
        return np.column_stack([probabilities, by_w, by_theta, by_gamma, by_zeta])

    def _in_empty_cell(self, parsed: Any) -> Any:
        """Whether each row has a combination of categories that no training row had."""
        is_in_empty_cell = np.zeros(count_rows(parsed), bool)
        if not self.inference.empty_cells:
            return is_in_empty_cell
        labels = {
            name: np.array(one_hot.labels)[one_hot.codes(parsed[name])]
            for name, one_hot in self.one_hots.items()
        }
        for cell in self.inference.empty_cells:
            matches = [labels.get(name) == label for name, label in cell.items()]
            is_in_empty_cell |= np.all(matches, axis=0)
        return is_in_empty_cell

    def with_modes_held(self, parsed: Parsed) -> Parsed:
        """The rows, which then keep their intercepts if a number that also groups them moves."""
        return {**parsed, _HELD_MODES: Numbers(self._modes(parsed)[0])}

    def variances_from_groups(self, parsed: Parsed) -> Floats:
        """What each row's known groups add to the variance of its score. It may be negative.

        Each adds the conditional variance of its mode. But the thresholds share an error, which is
        mostly that of the groups' mean, and a well-measured mode moves with it and cancels it. The
        factors take up that error in proportion to the variances of their means.
        """
        variances, cancelled = np.zeros((2, count_rows(parsed)))
        deviations = self.inference.random
        of_means = {
            factor.name: deviations[factor.name] ** 2 / factor.n_groups
            for factor in self.inference.grouping_factors
        }
        if not any(of_means.values()):
            return np.asarray(variances)
        for term, (name, effects) in zip(self._random_terms, self._effects.items(), strict=True):
            if deviations[name]:
                by_group = np.square(effects.std_errors)
                variances += _by_row(term, effects.labels, by_group, parsed)
                reliabilities = 1 - by_group / deviations[name] ** 2
                share = of_means[name] / sum(of_means.values())
                cancelled += share * _by_row(term, effects.labels, reliabilities, parsed)
        return np.asarray(variances - self._shared_variance() * (1 - (1 - cancelled) ** 2))

    def _shared_variance(self) -> float:
        """The variance of a shift of all thresholds, were everything else known."""
        coefficients = self.inference.coefficients
        kept = [index for index, coefficient in enumerate(coefficients) if not coefficient.status]
        covariance = np.array(self.inference.covariance)[np.ix_(kept, kept)]
        errors = np.sqrt(covariance.diagonal())
        shift = np.array([coefficients[index].column is None for index in kept]) / errors
        precision = shift @ np.linalg.pinv(covariance / np.outer(errors, errors)) @ shift
        return float(1 / precision) if precision > 0 else 0.0

    def frame(self, sums: Floats, score_variances: Floats | float = 0.0) -> pd.DataFrame:
        """A line for each row of `sums`. What rests on a separated estimate has no error.

        `score_variances` are those of each line's score, beyond what the estimates give it.
        """
        inference, gradients = self.inference, sums[:, 1:]
        if inference.covariance_root:
            variances = ((gradients @ inference.covariance_root) ** 2).sum(axis=1)
        else:
            variances = np.einsum("ij,ij->i", gradients @ inference.covariance, gradients)
        # To raise the score is to lower every threshold.
        by_score = gradients[:, len(self._w) : len(self._w) + len(self._theta)].sum(axis=1)
        variances += by_score**2 * score_variances
        errors = np.sqrt(np.maximum(variances, 1e-300))
        is_separated = [coefficient.status == "separated" for coefficient in inference.coefficients]
        errors[gradients[:, is_separated].any(axis=1)] = np.nan
        frame = pd.DataFrame(wald_columns(sums[:, 0], errors, inference.df))
        frame = frame[["estimate", "std_error", "low_95", "high_95"]]
        frame.insert(0, "level", np.tile(self.levels, len(sums) // len(self.levels)))
        return frame


def _by_row(term: Term, labels: Sequence[str], by_group: Floats, parsed: Parsed) -> Floats:
    """A figure of each row's group, or zero for a new one. `term` holds these groups' modes."""
    if isinstance(term, Lookup):  # It may also list categories that had no rows.
        by_label = dict(zip(labels, by_group, strict=True))
        by_group = np.array([by_label.get(label, 0.0) for label in term.keys.labels])
    return structs.replace(term, values=by_group).scores(parsed)


def _take(parsed: Parsed, rows: Any) -> Parsed:
    return {name: values[rows] for name, values in parsed.items()}


def marginal_effects(fitted: FittedModel, parsed: Parsed, weights: Floats) -> pd.DataFrame:
    """The frame of `Model.marginal_effects`."""
    model = _ProbabilityModel(fitted)
    is_complete = model.are_complete(parsed)
    if not weights[is_complete].sum() > 0:
        raise InputError("There are no complete rows to average the effects over.")
    if n_incomplete := int(np.count_nonzero(~is_complete)):
        warn(f"The average effects leave out {counted(n_incomplete, 'row')} with a missing value.")
        parsed, weights = _take(parsed, np.flatnonzero(is_complete)), weights[is_complete]

    labels, all_sums = [], []
    for name in fitted.names:
        for contrast, sums in _effects_of_column(fitted, model, parsed, weights, name):
            labels += [(name, contrast)] * len(sums)
            all_sums.append(sums)
    if not all_sums:
        raise InputError("The model has no number or category whose effect could be given.")
    estimates = model.frame(np.vstack(all_sums))
    frame = pd.concat([pd.DataFrame(labels, columns=["column", "contrast"]), estimates], axis=1)
    if model.inference.random:
        frame.attrs["note"] = _CONDITIONAL_EFFECTS
    return frame


def _effects_of_column(
    fitted: FittedModel, model: _ProbabilityModel, parsed: Parsed, weights: Floats, name: str
) -> Iterator[tuple[str, Floats]]:
    """Each contrast's name and sums. They are NaN if no feature of the column has an estimate."""
    transforms, variables, references = [], set(), []
    for block in fitted.blocks:
        for index, transform in enumerate(block.transforms):
            if transform.column == name and block.part != "offset":
                transforms.append(transform)
                variables.add(block.labels[index])
                if name in model.one_hots:
                    references.append(block.references[index])

    if name in model.one_hots:
        effects = _contrasts(model, parsed, weights, name, max(references))
    elif transforms and isinstance(parsed[name], Numbers):
        functions = [transform for transform in transforms if isinstance(transform, Polynomials)]
        effects = _mean_slope(model, parsed, weights, name, functions)
    else:
        return
    is_estimated = any(
        feature.variable in variables
        for coefficient in model.inference.coefficients
        if coefficient.status in ("", "separated")
        for feature in coefficient.features
    )
    for contrast, sums in effects:
        yield contrast, sums if is_estimated else sums * np.nan


def _contrasts(
    model: _ProbabilityModel, parsed: Parsed, weights: Floats, name: str, reference: int
) -> Iterator[tuple[str, Floats]]:
    """The change, were every row to have each category in place of the reference.

    `reference` is that category's code. If it is negative, the first that has rows is taken.
    """
    one_hot = model.one_hots[name]
    labels = [label or "(missing)" for label in one_hot.labels]
    categories = np.array(one_hot.categories, object)
    absent = features_without_rows(model.inference.coefficients)
    codes = [code for code, label in enumerate(labels) if f"{name}={label}" not in absent]
    if reference < 0:
        reference = codes[0]

    def means_at(code: int) -> Floats:
        values = Categories(np.full(len(weights), code), categories, {})
        return model.weighted_sums({**parsed, name: values}, weights / weights.sum())

    at_reference = means_at(reference)
    for code in codes:
        if code != reference:
            yield f"{labels[code]} - {labels[reference]}", means_at(code) - at_reference


def _mean_slope(
    model: _ProbabilityModel, parsed: Any, weights: Floats, name: str, functions: list[Polynomials]
) -> Iterator[tuple[str, Floats]]:
    """The mean derivative over the rows that have a value, by central differences."""
    rows = np.flatnonzero(~np.isnan(parsed[name].values))
    if not rows.size:
        return
    parsed = model.with_modes_held(_take(parsed, rows))
    column = parsed[name]
    steps, stencil = _steps_and_stencil(column, functions)
    row_factors = weights[rows] / weights[rows].sum() / steps
    slopes = np.zeros(())
    for multiple, stencil_weight in stencil.items():
        moved = replace(column, values=column.values + multiple * steps)
        slopes = slopes + stencil_weight * model.weighted_sums(parsed | {name: moved}, row_factors)
    yield "per day" if isinstance(column, Dates) else "per unit", slopes


def _steps_and_stencil(
    column: Numbers, functions: Sequence[Polynomials]
) -> tuple[Floats, dict[int, float]]:
    """Each row's step. `functions` are those of the column that the formula has."""
    values, units = column.values, _step_units(column.values)
    is_smooth = all(
        len(function.origins) == 1 and "abs" not in dict(function.steps) for function in functions
    )
    if functions and is_smooth and (np.abs(values) > _FAR_FROM_ZERO * units).all():
        steps, stencil = _LONG_STEP * units, _LONG_STENCIL
    else:
        steps, stencil = _SHORT_STEP * units, _SHORT_STENCIL
    if isinstance(column, Dates):
        steps = np.minimum(steps, 1.0)
    # A logarithm or a root must not be taken past zero.
    if any(function.steps for function in functions):
        steps = np.where(values == 0, steps, np.minimum(steps, 1e-4 * np.abs(values)))
    return steps, stencil


def _step_units(values: Floats) -> Floats:
    """A distance for each row that suits the bulk of the column, however far a few values lie."""
    median = np.quantile(values, 0.5, method="lower")
    distances = np.abs(values - median)
    if np.ptp(values):
        usual = np.quantile(distances[distances > 0], 0.25, method="lower")
    else:
        usual = abs(median)
    return np.asarray(np.maximum(usual or 1.0, 1e-3 * distances))


def probability_intervals(fitted: FittedModel, parsed: Parsed, labels: pd.Index) -> pd.DataFrame:
    """A line for each row and level, with the probability that the model predicts.

    Its interval is Wald's on the logit scale, which keeps its coverage near 0 and 1. A row with a
    missing value has none.
    """
    model = _ProbabilityModel(fitted)
    weights = np.where(model.are_complete(parsed), 1.0, np.nan)
    sums = [model.weighted_sums(_take(parsed, [row]), weights[[row]]) for row in range(len(labels))]
    no_sums = np.empty((0, 1 + len(model.inference.coefficients)))
    from_groups = model.variances_from_groups(parsed).repeat(len(model.levels))
    frame = model.frame(np.vstack([no_sums, *sums]), from_groups)
    frame.insert(0, "row", labels.to_flat_index().repeat(len(model.levels)))

    estimates = fitted.predictions(parsed).probabilities()[:, model.inference.ranks].ravel()
    clipped = estimates.clip(1e-300, 1 - 1e-16)
    logit_errors = frame.std_error.to_numpy() / (clipped * (1 - clipped))
    logits = wald_columns(logit(clipped), logit_errors, model.inference.df)
    low, high = expit(logits["low_95"]), expit(logits["high_95"])
    frame = frame.assign(
        estimate=estimates, low_95=np.minimum(low, estimates), high_95=np.maximum(high, estimates)
    )
    if model.inference.random:
        frame.attrs["note"] = _CONDITIONAL_PROBABILITIES
    return frame


def probability_table(frame: pd.DataFrame) -> TextTable:
    """The printed form of a frame from `marginal_effects` or `probability_intervals`."""
    n_labels = frame.columns.get_loc("estimate")
    header = [*map(str.capitalize, frame.columns[:n_labels]), "Estimate", "Error", "95% from", "to"]
    rows = [
        [*map(str, line[:n_labels]), *(number(value, "z.4g") for value in line[n_labels:])]
        for line in frame.itertuples(index=False)
    ]
    note = frame.attrs.get("note", "")
    if "contrast" in frame:
        note = f"The mean changes in each level's probability. {note}".strip()
        return TextTable("Average marginal effects", header, rows, note, n_labels)
    return TextTable("Predicted probabilities", header, rows, note, n_labels)
