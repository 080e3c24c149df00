"""An unpenalised model's estimates and tests, against any reference categories, as tables."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordsvm._errors import InputError
from ordsvm._io.text import category_of, counted, fold, listed, quoted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.training_record import Coefficient, Feature, Inference, Test, wald_columns
from ordsvm._records import Floats
from ordsvm._reports.document import Block, TextTable
from ordsvm._reports.policy import check_not_recalibrated
from ordsvm._reports.random_effects import factors_table
from ordsvm._reports.wording import WEIGHT_KINDS, number, p_value

NO_INFERENCE = (
    "This model has no standard errors or p-values: a penalty shrinks its estimates, so the usual "
    'ones would be wrong. For estimates with errors, train with C=float("inf"), or run:'
)
_STATUS_NOTES = {
    "collinear": "collinear with earlier columns",
    "separated": "separation: not finite",
}
_NOT_ESTIMABLE = ("collinear", "separated", "empty")
_SIGNIFICANCE_LEVEL = 0.05
_LARGEST_EXPONENT = 700  # A larger one overflows.

_References = Mapping[str, Feature]  # Each variable's reference category, as its feature.
# A coefficient is identified by its part of the model, its boundary and its features' names.
_Key = tuple[str, str, frozenset[str]]


def inference_of(fitted: FittedModel) -> Inference:
    check_not_recalibrated(fitted)
    if fitted.training.inference is None:
        raise InputError(f"{NO_INFERENCE} {command_for_inference(fitted)}")
    return fitted.training.inference


def command_for_inference(fitted: FittedModel, table: str = "TABLE") -> str:
    """The command that fits the same columns with no penalty."""
    training = fitted.training
    terms = training.formula or " + ".join(
        _in_formula(column.name, is_category=column.role.name in ("category", "id"))
        for column in fitted.columns
    )
    options = [
        ("formula", f"{_in_formula(fitted.target)} ~ {terms.rpartition('~')[2].strip()}"),
        ("order", _order_option(fitted.scale.levels.tolist())),
        ("link", None if fitted.link == "logit" else fitted.link),
        *(("nominal", term) for term in training.nominal or ()),
        *(("scale", term) for term in training.scale or ()),
        ("weight", training.weight),
        ("group", training.group),
    ]
    words = [word for name, value in options if value for word in (f"--{name}", value)]
    return shlex.join(["ordsvm", "fit", table, *words, "--C", "inf", "-o", "estimates.ordsvm"])


def _in_formula(name: str, is_category: bool = False) -> str:
    name = name if name.isidentifier() else f"`{name}`"
    return f"C({name})" if is_category else name


def _order_option(levels: list[Any]) -> str | None:
    """Rising numbers need no stated order."""
    if not isinstance(levels[0], str) and levels == sorted(levels):
        return None
    texts = (str(level).replace('"', '""') for level in levels)
    return ",".join(f'"{text}"' if "," in text else text for text in texts)


def coef_table(fitted: FittedModel, reference: Mapping[str, Any]) -> pd.DataFrame:
    """The frame of `Model.coef_table`."""
    inference = inference_of(fitted)
    coefficients = inference.coefficients
    references = _references(coefficients, reference)
    has_offset = any(block.part == "offset" for block in fitted.blocks)
    estimates, jacobian = _against_references(coefficients, references, has_offset)
    covariance = jacobian @ inference.covariance @ jacobian.T

    statuses = np.array([coefficient.status for coefficient in coefficients])
    has_no_error = np.isin(statuses, _NOT_ESTIMABLE)
    estimates[np.isin(statuses, ("collinear", "empty"))] = np.nan
    variances = covariance.diagonal()
    errors = np.sqrt(np.where(has_no_error | (variances <= 0), np.nan, variances))
    covariance[has_no_error] = covariance[:, has_no_error] = np.nan

    names = [coefficient.name for coefficient in coefficients]
    frame = pd.DataFrame(wald_columns(estimates, errors, inference.df), names)
    if fitted.link == "logit" and not fitted.spread:
        is_slope = [term.column is not None and not term.part for term in coefficients]
        for name, source in ("ratio", "estimate"), ("low_95", "low_95"), ("high_95", "high_95"):
            log_odds = frame[source].where(is_slope).clip(upper=_LARGEST_EXPONENT)
            frame[f"odds_{name}"] = np.exp(log_odds)
    frame["note"] = notes = [_note(coefficient, references) for coefficient in coefficients]
    shown = [index for index, note in enumerate(notes) if note is not None]
    frame = frame.iloc[shown]
    frame.attrs = {"covariance": covariance[np.ix_(shown, shown)].tolist(), "df": inference.df}
    return frame


def _category_features(coefficient: Coefficient) -> list[Feature]:
    return [feature for feature in coefficient.features if feature.category is not None]


def _note(coefficient: Coefficient, references: _References) -> str | None:
    """None for a line that is not shown: a reference, or a category that has no rows."""
    features = _category_features(coefficient)
    if any(references[feature.variable].name == feature.name for feature in features):
        return None
    if coefficient.status == "empty":
        return "empty cell" if len(coefficient.features) > 1 else None
    if coefficient.status in _STATUS_NOTES:
        return _STATUS_NOTES[coefficient.status]
    against = (references[feature.variable].category or "(missing)" for feature in features)
    return f"against {' and '.join(against)}" if features else ""


def features_without_rows(coefficients: Sequence[Coefficient]) -> set[str]:
    """The names of the main effects of the categories that no training row had."""
    return {
        coefficient.features[0].name
        for coefficient in coefficients
        if coefficient.status == "empty" and len(coefficient.features) == 1
    }


def _references(coefficients: Sequence[Coefficient], stated: Mapping[str, Any]) -> _References:
    """Those that are `stated`, and otherwise the fit's: the category that has no estimate."""
    features: dict[str, Feature] = {}
    estimated = set()
    for coefficient in coefficients:
        for feature in _category_features(coefficient):
            features[feature.name] = feature
            if coefficient.status != "reference":
                estimated.add(feature.name)
    references = {
        feature.variable: feature for feature in features.values() if feature.name not in estimated
    }

    absent = features_without_rows(coefficients)
    for column, category in stated.items():
        choices = {
            category_of(feature.category or ""): feature
            for feature in features.values()
            if fold(feature.variable) == fold(str(column)) and feature.name not in absent
        }
        if not choices:
            raise InputError(
                f"A reference is given for {quoted(column)}, which is not a column of categories."
            )
        if (chosen := choices.get(category_of(str(category)))) is None:
            categories = listed([feature.category for feature in choices.values()], 30)
            raise InputError(
                f"The reference of {quoted(column)} must be one of {categories}, not "
                f"{quoted(category)}."
            )
        references[chosen.variable] = chosen
    return references


def _against_references(
    coefficients: Sequence[Coefficient], references: _References, has_offset: bool
) -> tuple[Floats, Floats]:
    """The estimates for these references, and their derivatives in the fitted estimates."""
    # The new estimates are a linear map of the fitted ones, in which references are zero. The map's
    # last row gives a constant in the log of the spread.
    is_estimated = [coefficient.status != "reference" for coefficient in coefficients]
    linear_map = np.eye(len(coefficients) + 1, len(coefficients)) * is_estimated
    fitted_references = _references(coefficients, {})
    for variable, reference in references.items():
        if reference.name != fitted_references[variable].name:
            linear_map = _with_new_reference(linear_map, coefficients, reference, has_offset)

    # The model has no such constant, so all estimates but the spread's are rescaled to remove it.
    *estimates, log_spread = linear_map @ [coefficient.estimate for coefficient in coefficients]
    is_rescaled = np.array([coefficient.part != "scale" for coefficient in coefficients])
    factors = np.exp(-log_spread * is_rescaled)
    jacobian = linear_map[:-1] - np.outer(is_rescaled * estimates, linear_map[-1])
    return factors * estimates, factors[:, None] * jacobian


def _with_new_reference(
    linear_map: Floats, coefficients: Sequence[Coefficient], reference: Feature, has_offset: bool
) -> Floats:
    """Take the reference's estimate from its term, and add it to the term without its variable."""
    variable, rows_of = reference.variable, _rows_by_key(coefficients)
    changed = linear_map.copy()
    for row, coefficient in enumerate(coefficients):
        other_features = [
            feature
            for feature in coefficient.features
            if feature.variable != variable or feature.category is None
        ]
        if len(other_features) == len(coefficient.features):
            continue
        lower_term = _key(coefficient, other_features)
        if (
            (other_features and coefficient.status in _NOT_ESTIMABLE)
            or lower_term not in rows_of
            or (has_offset and coefficient.part == "scale")
        ):
            raise InputError(
                f"The reference of {quoted(variable)} cannot be changed in this model. Fit "
                f"again with C({variable}, ref={reference.category!r}) in the formula."
            )
        reference_row, _ = rows_of[_key(coefficient, [*other_features, reference])][0]
        changed[row] -= linear_map[reference_row]
        if row == reference_row:
            for lower_row, sign in rows_of[lower_term]:
                changed[lower_row] += sign * linear_map[reference_row]
    return changed


def _key(coefficient: Coefficient, features: Sequence[Feature]) -> _Key:
    return coefficient.part, coefficient.boundary, frozenset(feature.name for feature in features)


def _rows_by_key(coefficients: Sequence[Coefficient]) -> dict[_Key, list[tuple[int, int]]]:
    """The rows of the linear map that stand for each coefficient, with the sign that they take."""
    rows_of = {
        _key(coefficient, coefficient.features): [(row, 1)]
        for row, coefficient in enumerate(coefficients)
        if coefficient.features
    }
    # Thresholds and nominal effects stand in, with the opposite sign, for what the score lacks.
    for row, coefficient in enumerate(coefficients):
        if coefficient.column is None or coefficient.part == "nominal":
            names = frozenset(feature.name for feature in coefficient.features)
            boundary = coefficient.boundary or coefficient.name
            rows_of.setdefault(("nominal", boundary, names), [(row, 1)])
            rows_of.setdefault(("", "", names), []).append((row, -1))
    rows_of["scale", "", frozenset()] = [(len(coefficients), 1)]
    return rows_of


def inference_blocks(fitted: FittedModel, reference: Mapping[str, Any]) -> list[Block]:
    """The estimates, the tests, and what to do about slopes that are not parallel."""
    inference = inference_of(fitted)
    tables = [
        _estimates_table(fitted, reference),
        factors_table(fitted),
        _tests_table(
            "Tests of each term",
            inference.column_tests,
            "A small p says that the term matters. One that an interaction contains is not tested.",
        ),
        _tests_table(
            "Tests of parallel slopes",
            inference.parallel_tests,
            "A small p says that the term's effect differs from one boundary to the next.",
        ),
    ]
    return [*(table for table in tables if table.rows), *_advice_on_slopes(fitted, inference)]


def _estimates_table(fitted: FittedModel, reference: Mapping[str, Any]) -> TextTable:
    frame, inference = coef_table(fitted, reference), inference_of(fitted)
    statistic = "t" if inference.df else "z"
    columns = {  # Each has a title, and a format for its numbers.
        "estimate": ("Estimate", "z.4g"),
        "std_error": ("Error", "z.4g"),
        "z": (statistic, "z.2f"),
        "p_value": ("p", ""),
        "low_95": ("95% from", "z.4g"),
        "high_95": ("to", "z.4g"),
    }
    if "odds_ratio" in frame and frame["odds_ratio"].notna().any():
        columns["odds_ratio"] = "Odds ratio", ".4g"
    rows = []
    for line in frame.itertuples():
        cells = (
            p_value(line.p_value) if name == "p_value" else number(getattr(line, name), spec)
            for name, (_, spec) in columns.items()
        )
        rows.append([line.Index, line.note, *cells])
    header = ["Term", "Note", *(title for title, _ in columns.values())]
    return TextTable("Estimates", header, rows, _about_the_fit(fitted, inference), n_text_columns=2)


def _about_the_fit(fitted: FittedModel, inference: Inference) -> str:
    threshold = "threshold + Σ its own estimate × value" if fitted.shifts else "threshold"
    margin = f"{threshold} − Σ estimate × value"
    if inference.random:
        margin += " − the groups' intercepts"
    if fitted.spread:
        margin = f"({margin}) / exp(Σ scale estimate × value)"
    about_errors = {
        "model": "come from the likelihood",
        "robust": "are robust",
        "clustered": f"are clustered in {inference.n_clusters} groups, so t has {inference.df} df",
    }
    sentences = [
        f"P(level ≤ k) = F({margin}), with the {fitted.link} link, in the columns' own units.",
        f"n = {inference.n:,.10g}.",
        f"Errors {about_errors[inference.errors]}.",
    ]
    if inference.random:
        sentences.insert(1, "An estimate compares rows of the same group.")
    if about_weights := WEIGHT_KINDS.get(inference.weights or ""):
        sentences.append(about_weights)
    if inference.log_likelihood is not None:
        sentences.append(
            f"Log-likelihood {inference.log_likelihood:.3f}, AIC {inference.aic:.2f}, BIC "
            f"{inference.bic:.2f}."
        )
    if null_model := null_model_name([fitted]):
        sentences.append(f"McFadden's R² is {inference.pseudo_r2:.4f}, against {null_model}.")
    if inference.n_incomplete:
        sentences.append(f"Left out {counted(inference.n_incomplete, 'row')} with a missing value.")
    return " ".join(sentences)


def null_model_name(models: Sequence[FittedModel]) -> str:
    """What the models' R² is measured against, or nothing if none has an R²."""
    fits = [inference_of(fitted) for fitted in models]
    if all(fit.pseudo_r2 is None for fit in fits):
        return ""
    has_offset = any(block.part == "offset" for fitted in models for block in fitted.blocks)
    name = "the thresholds and offsets alone" if has_offset else "the thresholds alone"
    return f"{name}, with no random intercepts" if any(fit.random for fit in fits) else name


def _tests_table(title: str, tests: Sequence[Test], note: str) -> TextTable:
    rows = [
        [
            test.column or "(all columns)",
            test.kind,
            number(test.statistic, ".2f"),
            f"{test.df}, {test.df_denominator}" if test.df_denominator else str(test.df),
            p_value(test.p_value) or _why_untested(test),
        ]
        for test in tests
    ]
    statistic = "χ²" if all(test.df_denominator is None for test in tests) else "F"
    return TextTable(title, ["Term", "Test", statistic, "df", "p"], rows, note, n_text_columns=2)


def _why_untested(test: Test) -> str:
    if test.df == 0:
        return "other terms determine it"
    return "too few groups" if test.df_denominator == 0 else "not testable"


def _advice_on_slopes(fitted: FittedModel, inference: Inference) -> list[str]:
    terms = _non_parallel_terms(inference.parallel_tests)
    if not terms:
        return []
    nominal = list(fitted.training.nominal or ())
    for term in terms:
        is_interaction = ":" in term and term not in fitted.names
        nominal.append(f"~ {term}" if is_interaction else term)
    options = " ".join(f"--nominal {shlex.quote(item)}" for item in nominal)
    return [
        f"The slopes of {listed(terms)} are not parallel.",
        f"To free them, fit with {options} (Python: nominal={nominal!r}).",
    ]


def _non_parallel_terms(tests: Sequence[Test]) -> list[str]:
    """The first test is of all terms together. If it passes, no term is named."""
    if len(tests) < 2:
        return []

    def fails(test: Test) -> bool:
        return test.p_value is not None and test.p_value < _SIGNIFICANCE_LEVEL

    of_all, *of_terms = tests
    if of_all.p_value is not None and not fails(of_all):
        return []
    failed = [test for test in of_terms if fails(test)]
    if not failed and fails(of_all):  # It can fail where no single term does.
        failed = [min(of_terms, key=lambda test: test.p_value or 1)]
    return [str(test.column) for test in failed]
