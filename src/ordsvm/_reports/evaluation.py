"""A model on a new table whose levels are known: intervals, calibration, segments and a rival."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betainc, ndtr, stdtr

from ordsvm._columns.columns import period_of
from ordsvm._columns.formats.numbers import read_numbers, scan_numbers
from ordsvm._columns.formats.text import read_categories
from ordsvm._columns.levels import declared_order
from ordsvm._columns.target import Labelled, read_labelled
from ordsvm._columns.weights import weighting_of
from ordsvm._errors import InputError
from ordsvm._io.read import TableSource
from ordsvm._io.reading import Reading
from ordsvm._io.skipping import without_bad_cells
from ordsvm._io.table import Table
from ordsvm._io.text import category_of, listed, quoted
from ordsvm._model import measures
from ordsvm._model.fitted_model import FittedModel
from ordsvm._records import Floats, Indices
from ordsvm._reports.bootstrap import Bootstrap, Ratings, with_intervals
from ordsvm._reports.drift import Sample, score_drift, stability
from ordsvm._reports.new_rows import Uses, read_with_uses, segments_of, training_groups
from ordsvm._reports.performance import Performance, positive_rank

_USUAL_COVERAGE = 0.9
_TINY_VARIANCE = 1e-300  # It keeps a test defined for a level that has no probability.


class Evaluation:
    """Reads the table, and gives the model's `performance` on it with bootstrap intervals."""

    def __init__(
        self, fitted: FittedModel, source: TableSource, uses: Uses, reading: Reading
    ) -> None:
        self.are_ranges_requested = are_ranges_requested = uses.coverage is not None
        if not are_ranges_requested and (fitted.held_out or fitted.older_ranges):
            uses = replace(uses, coverage=_USUAL_COVERAGE)
        self.fitted = fitted = fitted.with_ranges(
            uses.coverage, uses.by_level, are_ranges_requested
        )

        rows, uses = _read_rows(fitted, source, uses, reading)
        self._uses, self._table = uses, rows.table
        if uses.group is None:
            self._groups = _unless_single(training_groups(fitted, rows.table))
        else:
            self._groups = read_categories(rows.table, str(uses.group)).codes
        self.parsed = fitted.parse(rows.table)
        self._weighting = weighting_of(
            None if uses.weight is None else rows.weights,
            uses.weight_kind,
            rows.ranks,
            (values.keys for values in self.parsed.values()),
        )
        predictions = fitted.predictions(self.parsed)
        self.performance = Performance(fitted, predictions, rows.ranks, rows.weights)

    def metrics(self, rows: Any = slice(None)) -> dict[str, float]:
        """Each measure by name, and the ends of its interval."""
        return with_intervals(self._bootstrap(rows).estimates(self._ratings(rows)))

    def details(self) -> dict[str, Any]:
        """All that `ordsvm evaluate --json` gives."""
        fitted, uses, performance = self.fitted, self._uses, self.performance
        confusion = performance.confusion
        if uses.weight is None:
            confusion = confusion.astype(np.intp)
        segments = None if uses.by is None else segments_of(self._table, str(uses.by))
        return {
            "metrics": self.metrics(),
            "order": fitted.scale.levels.tolist(),
            "confusion": confusion.tolist(),
            "rows": performance.n_rows,
            "period": period_of(self.parsed, segments.dates if segments else None),
            "weights": self._weighting.kind,
            "groups": None if self._groups is None else len(np.unique(self._groups)),
            "calibration": self._calibration(),
            "mix": [
                (counts / total).tolist() if total else None
                for counts, total in zip(confusion.T, confusion.sum(axis=0), strict=True)
            ],
            "coverage": uses.coverage,
            "cutoffs": performance.cutoffs(),
            "drift": stability(fitted, self.parsed, performance.scores, self.sample),
            "by": self._by_segment(segments.rows) if segments else None,
            "incumbent": None if uses.incumbent is None else self._against(str(uses.incumbent)),
        }

    @cached_property
    def sample(self) -> Sample:
        groups = training_groups(self.fitted, self._table) if self._groups is None else self._groups
        weights = self._weighting.in_cases(self.performance.weights)
        return Sample(weights, groups, self._weighting.kind == "counts")

    @cached_property
    def _unrounded_scores(self) -> Floats:
        return self.fitted.unrounded_scores(self.parsed, self.performance.scores)

    def _ratings(self, rows: Any) -> Ratings:
        performance = self.performance
        losses = {name: values[rows] for name, values in performance.losses.items()}
        ranking, predicted = performance.ranking[rows], performance.predicted[rows]
        return Ratings(ranking, predicted, losses, positive_rank(self.fitted))

    def _bootstrap(self, rows: Any) -> Bootstrap:
        groups = None if self._groups is None else self._groups[rows]
        if self._uses.group is None:
            groups = _unless_single(groups)
        ranks, weights = self.performance.ranks[rows], self.performance.weights[rows]
        are_counts = self._weighting.kind != "sampling"
        return Bootstrap(ranks, weights, self.performance.n_levels, groups, are_counts)

    def _calibration(self) -> list[dict[str, Any]]:
        """Each level's expected and observed weight, with a test of their difference."""
        performance, lines = self.performance, []
        weights, is_covered = performance.weights, performance.losses.get("range_coverage")
        for rank, level in enumerate(self.fitted.scale.levels.tolist()):
            chances, is_at_level = performance.probabilities[:, rank], performance.ranks == rank
            observed = float(weights @ is_at_level)
            coverage = None
            if is_covered is not None and observed:
                coverage = float(weights @ (is_at_level * is_covered)) / observed
            lines.append(
                {
                    "level": level,
                    "expected": float(weights @ chances),
                    "observed": observed,
                    "p_value": self._calibration_p_value(chances, is_at_level),
                    "range_coverage": coverage,
                }
            )
        return lines

    def _calibration_p_value(self, chances: Floats, is_at_level: Any) -> float:
        weights = self.performance.weights
        expected, observed = float(weights @ chances), float(weights @ is_at_level)
        gap, row_variances = abs(observed - expected), chances * (1 - chances)
        if self._groups is not None:
            residuals = weights * (is_at_level - chances)
            group_sums = np.bincount(self._groups, residuals)[np.unique(self._groups)]
            # A rare level's residuals understate its variance, so the model's own is a floor.
            variance = max(len(group_sums) * group_sums.var(), weights @ row_variances)
            df = max(len(group_sums) - 1, 1)
            return float(2 * stdtr(df, -gap / (variance + _TINY_VARIANCE) ** 0.5))
        if self._weighting.kind == "sampling":
            variance = weights**2 @ row_variances
            return float(2 * ndtr(-gap / (variance + _TINY_VARIANCE) ** 0.5))
        return _binomial_test(observed, expected, float(weights @ chances**2))

    def _by_segment(self, segments: dict[str, Indices]) -> dict[str, dict[str, Any]]:
        results = {}
        for label, rows in segments.items():
            psi = None
            if (profile := self.fitted.profile) is not None:
                scores, sample = self._unrounded_scores[rows], self.sample.take(rows)
                psi = score_drift(self.fitted, profile, scores, sample).psi
            results[label] = {"rows": len(rows), "metrics": self.metrics(rows), "score_psi": psi}
        return results

    def _against(self, column: str) -> dict[str, Any]:
        """Compare the model with the incumbent in this column, on the rows that have a value."""
        levels, order = self.fitted.scale.levels.tolist(), self._uses.incumbent_order
        values, are_levels = _read_incumbent(self._table, column, levels, order)
        rows = np.flatnonzero(~np.isnan(values))
        if not len(rows):
            raise InputError(f"The incumbent's column {quoted(column)} is missing in every row.")
        values, ranks = values[rows], self.performance.ranks[rows]

        # Ties lower Somers' D and KS, so the model is judged on grades as coarse as its rival's.
        model = self._ratings(rows)
        if are_levels:
            is_reversed, predicted = False, values.astype(np.intp)
            costs = self.fitted.rule.stated_costs
            losses = {} if costs is None else {"mean_cost": costs[ranks, predicted]}
            incumbent = Ratings(values, predicted, losses, model.positive_rank)
            model = model._replace(scores=self.performance.predicted[rows].astype(np.float64))
        else:
            is_reversed = measures.somers_d(ranks, values, self.performance.weights[rows]) < 0
            incumbent = Ratings(-values if is_reversed else values)
            model = model._replace(scores=_graded(model.scores, like=incumbent.scores))

        bootstrap = self._bootstrap(rows)
        theirs, ours = bootstrap.estimates(incumbent), bootstrap.estimates(model)
        differences = {name: ours[name].less(theirs[name]) for name in ours if name in theirs}
        # Precision may be defined for only one of the two.
        compared = {*differences, "precision"} if are_levels else set(differences)
        ours = {name: estimate for name, estimate in ours.items() if name in compared}
        return {
            "column": column,
            "kind": "levels" if are_levels else "scores",
            "reversed": is_reversed,
            "rows": len(rows),
            "model": with_intervals(ours),
            "metrics": with_intervals(theirs),
            "difference": with_intervals(differences, is_bounded=False),
        }


def _read_rows(
    fitted: FittedModel, source: TableSource, uses: Uses, reading: Reading
) -> tuple[Labelled, Uses]:
    table, uses = read_with_uses(fitted, source, uses, reading, [fitted.target])
    table = table.with_missing({fitted.target: fitted.training.target_missing or ()})

    def labelled(table: Table) -> Labelled:
        return read_labelled(table, fitted.target, fitted.scale.levels, uses.weight)

    return labelled(without_bad_cells(table, fitted.parse, labelled)), uses


def _unless_single(groups: Indices | None) -> Indices | None:
    """The rows of a single group are resampled one by one, to give an interval for that group."""
    return groups if groups is not None and np.ptp(groups) else None


def _graded(scores: Floats, like: Floats) -> Floats:
    """The scores cut into grades with as many rows as each distinct value of `like` has."""
    sizes = np.unique(like, return_counts=True)[1]
    tops = np.sort(scores)[sizes.cumsum() - 1]
    return np.searchsorted(tops, scores).astype(np.float64)


def _binomial_test(observed: float, expected: float, sum_of_squares: float) -> float:
    """A two-sided mid-p value, from the binomial with the count's mean and variance.

    `expected` and `sum_of_squares` are the sums of the rows' probabilities and of their squares.
    """
    if sum_of_squares < 1e-200:
        return float(observed == 0)
    chance, n_trials = min(sum_of_squares / expected, 1.0), expected**2 / sum_of_squares

    def chance_of_at_least(count: float) -> float:
        if count <= 0:
            return 1.0
        if count >= n_trials + 1:
            return 0.0
        return float(betainc(count, n_trials - count + 1, chance))

    upper_tail = (chance_of_at_least(observed) + chance_of_at_least(observed + 1)) / 2
    return 2 * min(upper_tail, 1 - upper_tail)


def _read_incumbent(
    table: Table, name: str, levels: list[Any], order: Sequence[Any] | None
) -> tuple[Floats, bool]:
    """Each row's rank or score, and whether they are ranks on the model's own scale."""
    cells = table.column(name)
    model_scale = [category_of(str(level)) for level in levels]

    def holds_numbers() -> bool:
        return not scan_numbers(table, name)[1].any()

    # Many distinct numbers are plainly scores, and would be slow to read as categories.
    if order is None and cells.iloc[:5000].nunique() > len(levels) + 100 and holds_numbers():
        return read_numbers(table, name).values, False

    categories = read_categories(table, name)
    grades = [grade for grade in categories.names.tolist() if grade]
    if order is None and set(grades) <= set(model_scale):
        scale = model_scale
    elif order := order or declared_order(cells):
        scale = [category_of(str(grade)) for grade in order]
    elif holds_numbers():
        return read_numbers(table, name).values, False
    else:
        scale = model_scale
    if unknown := [grade for grade in grades if grade not in scale]:
        raise InputError(
            f"The incumbent's column {quoted(name)} holds {listed(unknown)}, which are neither "
            "numbers nor levels. List its grades in order with --incumbent-order (Python: "
            "incumbent_order=)."
        )
    ranks = [scale.index(grade) if grade else np.nan for grade in categories.names]
    return np.array(ranks, np.float64)[categories.codes], scale == model_scale
