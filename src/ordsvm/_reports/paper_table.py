"""The table for a paper: several models' estimates side by side, and the tests between them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ordsvm._errors import InputError
from ordsvm._io.text import fold
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.training_record import Coefficient
from ordsvm._reports.coefficients import coef_table, inference_of, null_model_name
from ordsvm._reports.document import TextTable
from ordsvm._reports.nesting import LikelihoodRatio, likelihood_ratio
from ordsvm._reports.random_effects import approximation_name, intraclass_correlations
from ordsvm._reports.wording import number, p_value

_STAR_LEVELS = (0.05, 0.01, 0.001)

_Lines = dict[str, list[str]]  # By its title, each line's cell for each model.


def side_by_side(
    models: Sequence[FittedModel], names: Sequence[str], reference: Mapping[str, Any]
) -> TextTable:
    """The table for a paper: a column for each model, with stars and standard errors."""
    if len(names) != len(models):
        raise InputError(f"There are {len(models)} models, but {len(names)} names.")
    cells_by_model = [
        {
            line.Index: _starred(line)
            for line in coef_table(fitted, _references_for(fitted, models, reference)).itertuples()
        }
        for fitted in models
    ]
    fits = [inference_of(fitted) for fitted in models]
    positions = {
        coefficient.name: _position_in_paper(coefficient)
        for fit in fits
        for coefficient in fit.coefficients
    }
    terms = dict.fromkeys(term for cells in cells_by_model for term in cells)
    rows = [
        [term, *(cells.get(term, "") for cells in cells_by_model)]
        for term in sorted(terms, key=positions.__getitem__)
    ]
    test_lines, about_tests = _tests_between(models, [*map(str, names)])
    facts = {
        **_random_lines(models),
        "Link": [fitted.link for fitted in models],
        "Approximation": [approximation_name(fitted) for fitted in models],
        "Errors": [fit.errors for fit in fits],
        "n": [f"{fit.n:,.10g}" for fit in fits],
        "Incomplete rows": [f"{fit.n_incomplete:,}" if fit.n_incomplete else "" for fit in fits],
        "Log-likelihood": [number(fit.log_likelihood, ".2f") for fit in fits],
        "AIC": [number(fit.aic, ".2f") for fit in fits],
        "BIC": [number(fit.bic, ".2f") for fit in fits],
        "McFadden's R²": [number(fit.pseudo_r2) for fit in fits],
        **test_lines,
    }
    rows += [[title, *cells] for title, cells in facts.items() if any(cells)]
    stars = ", ".join(f"{'*' * count} p < {level}" for count, level in enumerate(_STAR_LEVELS, 1))
    sentences = [f"Standard errors in parentheses. {stars}."]
    if null_model := null_model_name(models):
        sentences.append(f"R² is against {null_model}.")
    return TextTable("", ["Term", *map(str, names)], rows, " ".join(sentences + about_tests))


def _random_lines(models: Sequence[FittedModel]) -> _Lines:
    """Each factor's standard deviation, intraclass correlation and number of groups."""
    lines: _Lines = {}
    for index, fitted in enumerate(models):
        fit, correlations = inference_of(fitted), intraclass_correlations(fitted)
        for factor in fit.grouping_factors:
            error = "" if factor.std_error is None else f" ({factor.std_error:.3f})"
            cells = {
                "SD": f"{fit.random[factor.name]:.3f}{error}",
                "ICC": number(correlations[factor.name]),
                "Groups": f"{factor.n_groups:,}",
            }
            for title, cell in cells.items():
                lines.setdefault(f"{title}: {factor.name}", [""] * len(models))[index] = cell
    return lines


def _tests_between(models: Sequence[FittedModel], names: Sequence[str]) -> tuple[_Lines, list[str]]:
    """Test each model against the nearest earlier one that allows it. Sentences explain."""
    titles = "Tested against", "Likelihood ratio χ²", "df", "p"
    lines: _Lines = {title: [""] * len(models) for title in titles}
    untested: dict[str, list[str]] = {}  # The pairs of models, by the reason.
    has_variances = False
    for index in range(1, len(models)):
        reasons = []
        for earlier in reversed(range(index)):
            test = likelihood_ratio(models[earlier], models[index])
            if isinstance(test, LikelihoodRatio):
                cells = names[earlier], f"{test.statistic:.2f}", str(test.df), p_value(test.p_value)
                for title, cell in zip(titles, cells, strict=True):
                    lines[title][index] = cell
                has_variances |= test.n_variances > 0
                break
            reasons.append(test)
        else:
            untested.setdefault(reasons[0], []).append(f"{names[index]} against {names[index - 1]}")

    sentences = [f"No test of {' or '.join(pairs)}: {why}." for why, pairs in untested.items()]
    if has_variances:
        sentences.insert(0, "Where a test adds a variance, p comes from a chi-bar-square mixture.")
    return lines, sentences


def _references_for(
    fitted: FittedModel, models: Sequence[FittedModel], reference: Mapping[str, Any]
) -> dict[str, Any]:
    """Those of this model's columns. One that no model has is kept too, so that it is refused."""
    in_model = {fold(name) for name in fitted.names}
    in_any_model = {fold(name) for model in models for name in model.names}
    return {
        column: category
        for column, category in reference.items()
        if fold(column) in in_model or fold(column) not in in_any_model
    }


def _position_in_paper(coefficient: Coefficient) -> int:
    kind = coefficient.part or ("threshold" if coefficient.column is None else "slope")
    return ("slope", "threshold", "nominal", "scale").index(kind)


def _starred(line: Any) -> str:
    if math.isnan(line.std_error):
        return "not estimable"
    # The error shows at least two digits, and the estimate has as many decimals.
    decimals = max(3, 1 - math.floor(math.log10(line.std_error)))
    spec = f"z.{decimals}f" if decimals <= 6 and abs(line.estimate) < 1e7 else ".2e"
    stars = "*" * sum(line.p_value < level for level in _STAR_LEVELS)
    return f"{line.estimate:{spec}}{stars} ({line.std_error:{spec}})"
