"""Why each row got its level: the columns' contributions to it, and their means over rows.

What is split among the columns is the model's margin, which is the score less any shift of the
threshold that decides the row.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec import structs

from ordsvm._columns.formats.cells import cell_texts
from ordsvm._columns.levels import ranks_from_scores
from ordsvm._columns.transforms import Tfidf
from ordsvm._columns.values import Documents, Parsed, count_rows
from ordsvm._errors import InputError, check_choice
from ordsvm._io.table import Table
from ordsvm._model.decision import MEDIAN
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.policy import ENDS, Reason
from ordsvm._model.terms import KernelSum, Term, Weights
from ordsvm._model.threshold_model import Predictions
from ordsvm._records import Floats, Indices
from ordsvm._reports.scorecard import points_of_contributions

OTHERS = "(other columns)"
_MOST_WORDS = 5  # These are listed for one row's text.

# A kernel's contributions are slow, so its means come from samples of rows. Its work is counted in
# factors, of which there is one for each row, support row and column.
_FEWEST_ROWS = 32
_FEWEST_ROWS_FOR_A_MEAN = 200
_MOST_ROWS_FOR_SHARES = 1000
_MOST_ROWS_TO_RANK = 20_000
_ROWS_FOR_A_BASELINE = 1000  # Their mean score is good to a thirtieth of a standard deviation.
_FACTORS_FOR_CENTRES = 6_000_000  # These take about a hundredth of a second.
_VALUES_PER_STEP = 2**27  # The progress bar moves after this many factors.
_FEWEST_ROWS_PER_STEP = 1024  # This leaves work for every thread.

_PROGRESS_BAR: ContextVar[Any] = ContextVar("progress_bar", default=None)


def lines_asked(
    fitted: FittedModel, top: int | None, worse: str | None, reasons: int | None
) -> tuple[int | None, str | None]:
    """The arguments `top` and `worse` of `explanation`, for which `reasons` is a shorthand."""
    if reasons is None:
        return top, worse
    if top is not None:
        raise InputError("reasons is the most lines that a row gets, so it takes no top.")
    return reasons, fitted.policy.worse_end(worse)


class Coded(NamedTuple):
    """A field whose lines share values. Line i has `values[codes[i]]`."""

    values: Any  # a NumPy array, a pandas index, or an Arrow array of texts
    codes: Indices


Field = Coded | Floats


def explanation(
    fitted: FittedModel, table: Table, labels: pd.Index, top: int | None, worse: str | None = None
) -> pd.DataFrame:
    """The lines of an `Explanation`, as a frame."""
    fields = Explanation(fitted, table, labels, top, worse).fields(slice(None))
    return pd.DataFrame({name: _expanded(field) for name, field in fields.items()}, copy=False)


def _expanded(field: Field) -> Any:
    if not isinstance(field, Coded):
        return field
    values, codes = field
    # The dtype is inferred before the values are repeated, which is much quicker.
    series = values.to_pandas() if isinstance(values, pa.Array) else pd.Series(values)
    return series.array.take(codes)


class Explanation:
    """A line for each row and column. With `worse`, only the reasons have lines.

    `labels` name the table's rows. The contributions are computed at once, and the lines on demand.
    """

    def __init__(
        self,
        fitted: FittedModel,
        table: Table,
        labels: pd.Index,
        top: int | None,
        worse: str | None = None,
    ) -> None:
        if worse is not None:
            check_choice(worse, "worse", tuple(ENDS))
        if top is not None and not (isinstance(top, Integral) and top > 0):
            raise InputError(f"top must be a whole number above zero, not {top!r}.")
        self._fitted, self._labels = fitted, labels.to_flat_index()
        self._top, self._only_reasons = top, worse is not None

        parsed, margin = fitted.parse(table), fitted.margin
        worse_end = worse or fitted.policy.worse
        decided = margin.decide(parsed, worse_end)
        sources = np.zeros(len(table), np.intp) if margin.is_score else decided.sources
        contributions = _contributions(fitted, parsed, sources)
        self._decided, self._contributions = decided, contributions
        self._baselines = margin.baselines(decided)
        self._strengths = margin.reasons(decided, contributions, worse_end) if worse_end else None
        self._cells = _ShownCells(table, fitted.names)
        self._words = _weightiest_words(fitted, parsed, sources)

    def fields(self, span: slice) -> dict[str, Field]:
        """The lines of some consecutive rows, by field. This may run on any thread."""
        fitted, decided = self._fitted, self._decided
        predictions, ranks = decided.predictions[span], decided.ranks[span]
        contributions, baselines = self._contributions[span], self._baselines[span]
        strengths = None if self._strengths is None else self._strengths[span]

        # Each line has a row, a column and a contribution.
        if self._only_reasons and strengths is not None:
            rows, columns = _strongest_reasons(strengths, self._top)
            line_contributions = contributions[rows, columns]
        else:
            rows, columns, line_contributions = _largest_contributions(contributions, self._top)

        scores, levels = predictions.scores, fitted.scale.levels
        to_lower, to_upper = _distances_to_limits(fitted, predictions, ranks)
        fields: dict[str, Field] = {
            "row": Coded(self._labels[span], rows),
            "prediction": Coded(levels, ranks[rows]),
            "score": scores[rows],
            "to_lower": to_lower[rows],
            "to_upper": to_upper[rows],
            "baseline": baselines[rows],
            "column": Coded(pa.array([*fitted.names, OTHERS]), columns),
            "value": self._cells.at(rows + (span.start or 0), columns),
            "contribution": line_contributions,
            "words": Coded(self._words.values, self._words.codes[span][rows, columns]),
        }
        if fitted.shifts:
            typical = ranks_from_scores(scores, fitted.thresholds)
            differs = (typical != MEDIAN.ranks(predictions)).astype(np.intp)
            fields["typical_prediction"] = Coded(levels, typical[rows])
            fields["thresholds_decided"] = Coded(np.array([False, True]), differs[rows])
        if not fitted.margin.is_score:
            fields["boundary"] = Coded(levels, decided.boundaries[span][rows])
            fields["margin"] = (baselines + contributions.sum(axis=1))[rows]
        if fitted.policy.scaling:
            fields["points"] = Coded(fitted.points(scores), rows)
        if (points := points_of_contributions(fitted, columns, line_contributions)) is not None:
            fields["column_points"] = points
        if strengths is not None:
            # The padding is for the line of the other columns, which is never a reason.
            is_reason = np.pad(strengths > 0, [(0, 0), (0, 1)])[rows, columns]
            reason_columns = np.where(is_reason, columns, len(fitted.names))
            fields |= _reason_fields(fitted, reason_columns, self._only_reasons)
        return fields


def _largest_contributions(
    contributions: Floats, top: int | None
) -> tuple[Indices, Indices, Floats]:
    """Each line's row, column and contribution. Past `top`, a row's columns share one line."""
    n_rows, n_columns = contributions.shape
    columns = np.argsort(-np.abs(contributions), axis=1, kind="stable")
    ordered = np.take_along_axis(contributions, columns, axis=1)
    if top is not None and top < n_columns:
        columns = np.column_stack([columns[:, :top], np.full(n_rows, n_columns)])
        ordered = np.column_stack([ordered[:, :top], ordered[:, top:].sum(axis=1)])
    return np.repeat(np.arange(n_rows), columns.shape[1]), columns.ravel(), ordered.ravel()


def _strongest_reasons(strengths: Floats, top: int | None) -> tuple[Indices, Indices]:
    """Each reason's row and column, a row's strongest first. Ties keep the columns' order."""
    ranked = np.argsort(-strengths, axis=1, kind="stable")[:, :top]
    rows, positions = np.nonzero(np.take_along_axis(strengths, ranked, axis=1))
    return rows, ranked[rows, positions]


def _distances_to_limits(
    fitted: FittedModel, predictions: Predictions, ranks: Indices
) -> tuple[Floats, Floats]:
    """From each score to the two limits of its level. They are NaN if a cost decides."""
    scores = predictions.scores
    edges = np.full((len(ranks), len(fitted.scale) + 1), np.nan)
    if (limits := fitted.rule.score_limits(predictions.thresholds)) is not None:
        edges[:, 1:-1] = limits
    rows = np.arange(len(ranks))
    return scores - edges[rows, ranks], edges[rows, ranks + 1] - scores


class _ShownCells:
    """A table's cells as text. Floats are slow to spell, so only those that get a line are."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        floats, texts, starts = [np.empty(0)], [pa.array([""], pa.large_string())], []
        is_float = []
        for column in map(table.column, names):
            is_float.append(column.dtype == np.float64)
            if is_float[-1]:
                starts.append((len(floats) - 1) * len(table))
                floats.append(column.to_numpy())
            else:
                starts.append(1 + (len(texts) - 1) * len(table))
                texts.append(cell_texts(column).cast(pa.large_string()))
        # The columns stand end to end. The first text is the empty one of the other columns' line.
        self._floats, self._texts = np.concatenate(floats), pa.concat_arrays(texts)
        self._starts, self._is_float = np.array([*starts, 0]), np.array([*is_float, False])

    def at(self, rows: Indices, columns: Indices) -> Coded:
        """The cell of each line. A column past the last gives an empty text."""
        places = np.where(columns == len(self._starts) - 1, 0, self._starts[columns] + rows)
        if not len(self._floats):
            return Coded(self._texts, places)
        is_float = self._is_float[columns]
        floats = cell_texts(pd.Series(self._floats[places[is_float]])).cast(pa.large_string())
        texts = self._texts.take(places[~is_float])
        codes = np.empty_like(places)
        codes[is_float], codes[~is_float] = np.split(np.arange(len(places)), [len(floats)])
        return Coded(pa.concat_arrays([floats, texts]), codes)


def _weightiest_words(fitted: FittedModel, parsed: Parsed, sources: Indices) -> Coded:
    """The codes have the shape (rows, columns + 1).

    Only a term of weights gives a word a weight of its own.
    """
    words_by_cell: dict[tuple[int, int], list[str]] = defaultdict(list)
    for source in np.flatnonzero(np.bincount(sources)).tolist():
        for term in fitted.margin.terms[source]:
            if not (isinstance(term, Weights) and isinstance(tfidf := term.transform, Tfidf)):
                continue
            rows, column = np.flatnonzero(sources == source), fitted.names.index(tfidf.column)
            documents = parsed[tfidf.column][rows]
            assert isinstance(documents, Documents)
            for document, word, weight in _top_words(tfidf, term.coef, documents):
                words_by_cell[rows[document], column].append(f"{word} ({weight:+.3f})")
    codes: Any = np.zeros((len(sources), len(fitted.names) + 1), np.int32)
    for code, cell in enumerate(words_by_cell, 1):
        codes[cell] = code
    return Coded(pa.array(["", *map(", ".join, words_by_cell.values())]), codes)


def _top_words(
    tfidf: Tfidf, coef: Floats, documents: Documents
) -> Iterator[tuple[int, str, float]]:
    """A document's index, a word and its contribution, with each document's largest first."""
    indices, features, values = tfidf.entries(documents)
    contributions = coef[features] * values
    order = np.lexsort([-np.abs(contributions), indices])
    position_in_document = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    kept = order[position_in_document < _MOST_WORDS]
    words = (tfidf.terms[feature] for feature in features[kept])
    return zip(indices[kept], words, contributions[kept], strict=True)


def _reason_fields(fitted: FittedModel, columns: Indices, only_reasons: bool) -> dict[str, Field]:
    """`columns` has each line's column, or one past the last if the line is no reason."""
    reasons = [*map(fitted.policy.reason, fitted.names), Reason("")]
    fields: dict[str, Field] = {}
    if fitted.policy.reasons or not only_reasons:
        fields["reason_code"] = Coded(pa.array([reason.code for reason in reasons]), columns)
    if any(reason.wording for reason in reasons):
        fields["reason_wording"] = Coded(pa.array([reason.wording for reason in reasons]), columns)
    return fields


def importance(fitted: FittedModel, batches: Iterable[Parsed]) -> "pd.Series[float]":
    """Each column's mean absolute contribution over these rows, largest first."""
    totals, n_rows = np.zeros(len(fitted.names)), 0
    for parsed in batches:
        if fitted.margin.is_score:  # Then the rows' levels are not needed.
            sources = np.zeros(count_rows(parsed), np.intp)
        else:
            sources = fitted.margin.decide(parsed, fitted.policy.worse).sources
        totals += np.abs(_contributions(fitted, parsed, sources)).sum(axis=0)
        n_rows += len(sources)
    if not n_rows:
        raise InputError("There are no rows to explain.")
    by_column = pd.Series(totals / n_rows, pd.Index(fitted.names, name="column"), name="importance")
    return by_column.sort_values(ascending=False, kind="stable")


def training_importance(fitted: FittedModel, parsed: Parsed, weights: Floats) -> dict[str, float]:
    """Each column's share of the importance, on a sample that adds little to training's time."""
    if not fitted.names:
        return {}
    n_affordable = min(map(_affordable_rows, fitted.all_terms), default=np.inf) / 60  # about 4 ms
    n_rows = int(np.clip(n_affordable, _FEWEST_ROWS, _MOST_ROWS_FOR_SHARES))
    rows = np.arange(len(weights))
    if len(rows) > n_rows or np.ptp(weights):
        rows = np.random.default_rng(0).choice(rows, n_rows, p=weights / weights.sum())
    by_column = importance(fitted, [_take(parsed, rows)])
    return dict((by_column / (by_column.sum() or 1.0)).round(4).items())


def _contributions(fitted: FittedModel, parsed: Parsed, sources: Indices) -> Floats:
    """Shape (rows, columns). `sources` are as in `Decided`, or 0 if the margin is the score."""
    margin, n_rows = fitted.margin, len(sources)
    contributions = np.empty((n_rows, len(fitted.names)), order="F")
    for step_rows in _steps(n_rows, sum(map(_factors_per_row, margin.terms[0]))):
        for source in np.flatnonzero(np.bincount(sources[step_rows])).tolist():
            rows = step_rows[sources[step_rows] == source]
            if len(rows) == n_rows:
                contributions = margin.contributions(parsed, source)
            else:
                contributions[rows] = margin.contributions(_take(parsed, rows), source)
    return contributions


@contextmanager
def showing_progress(progress_bar: Callable[[], Any]) -> Iterator[None]:
    """Within the block, a batch of rows that is slow to explain has a bar while that lasts."""
    token = _PROGRESS_BAR.set(progress_bar)
    try:
        yield
    finally:
        _PROGRESS_BAR.reset(token)


def _steps(n_rows: int, factors_per_row: int) -> Iterator[Indices]:
    """All rows at once or, if that is slow and progress is wanted, a part of them at a time."""
    progress_bar = _PROGRESS_BAR.get()
    if progress_bar is None or n_rows * factors_per_row <= _VALUES_PER_STEP:
        yield np.arange(n_rows)
        return
    step = max(_FEWEST_ROWS_PER_STEP, _VALUES_PER_STEP // factors_per_row)
    with progress_bar() as progress:
        for start in range(0, n_rows, step):
            if progress:
                done = start / n_rows
                tenths = int(10 * done)
                progress(done, f"explaining a batch of {n_rows:,} rows, {tenths / 10:.0%} done")
            yield np.arange(start, min(start + step, n_rows))


def _take(parsed: Parsed, rows: Any) -> Parsed:
    return {name: values[rows] for name, values in parsed.items()}


def _factors_per_row(term: Term) -> int:
    return len(term.coef) * len(term.columns) if isinstance(term, KernelSum) else 0


def _affordable_rows(term: Term) -> float:
    """The number of rows whose contributions take about a quarter of a second."""
    return 2e8 / (1 + _factors_per_row(term) * (1 + len(term.columns) / 10))


def sample_of_rows(n_rows: int, most: int) -> Any:
    """An index of all the rows, or of a seeded sample if there are more than `most`."""
    if n_rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def mean_contributions(
    terms: Iterable[Term], parsed: Parsed, weights: Floats, most_rows: int
) -> dict[str, float]:
    """Each column's mean contribution to these terms. A kernel's come from fewer rows."""
    means: dict[str, float] = defaultdict(float)
    sample_of_size = cache(partial(sample_of_rows, len(weights)))
    for term in terms:
        n_rows = int(np.clip(_affordable_rows(term), _FEWEST_ROWS_FOR_A_MEAN, most_rows))
        rows = sample_of_size(n_rows)
        sample, row_weights = {name: parsed[name][rows] for name in term.columns}, weights[rows]
        for name, contributions in term.contributions(sample).items():
            means[name] += float(row_weights @ contributions / (row_weights.sum() or 1))
    return dict(means)


def margin_changes(
    fitted: FittedModel, parsed: Parsed, weights: Floats, score_changes: Mapping[str, float]
) -> dict[str, float]:
    """How far each column has moved these rows' mean margin from training's, in either direction.

    A column can raise the margin at one boundary and lower it at another. So the sizes of its
    changes are averaged, and each boundary counts for the share of the rows that it decides.
    `score_changes` are the columns' parts in the change of the mean score.
    """
    margin = fitted.margin
    if margin.is_score:
        return {name: abs(change) for name, change in score_changes.items()}
    n_affordable = min(map(_affordable_rows, margin.terms[0]), default=np.inf) / len(margin.terms)
    rows = sample_of_rows(
        len(weights), int(np.clip(n_affordable, _FEWEST_ROWS, _MOST_ROWS_TO_RANK))
    )
    parsed, shares = _take(parsed, rows), weights[rows] / (weights[rows].sum() or 1)
    decided_shares = np.bincount(margin.decide(parsed, fitted.policy.worse).sources, shares)
    changes = np.zeros(len(fitted.names))
    for source in np.flatnonzero(decided_shares).tolist():
        means = shares @ margin.contributions(parsed, source)
        changes += decided_shares[source] * np.abs(means)
    return dict(zip(fitted.names, changes.tolist(), strict=True))


def with_centred_kernels(fitted: FittedModel, parsed: Parsed, weights: Floats) -> FittedModel:
    """The same model, whose kernels measure contributions from the mean of these training rows."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_ROWS_FOR_A_BASELINE]
    parsed, weights = _take(parsed, rows), weights[rows]
    centred_by_id: dict[int, Term] = {}
    for group in fitted.sums.groups:
        kernels: Any = group.terms
        if not isinstance(kernels[0], KernelSum):
            continue
        n_affordable = _FACTORS_FOR_CENTRES // (_factors_per_row(kernels[0]) * (2 + len(kernels)))
        n_explained = max(_FEWEST_ROWS, n_affordable)
        all_centres = kernels[0].centres_of_each(kernels, parsed, weights, n_explained)
        for kernel, centres in zip(kernels, all_centres, strict=True):
            centred_by_id[id(kernel)] = structs.replace(kernel, centres=centres)

    def centred(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(centred_by_id.get(id(term), term) for term in terms)

    return replace(fitted, terms=centred(fitted.terms), shifts=tuple(map(centred, fitted.shifts)))
