"""What `Model` calls to evaluate, to measure drift, and to write pages and figures.

Each function imports what it alone needs, so that evaluating does not wait for Matplotlib.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ordsvm._columns.values import Parsed
from ordsvm._errors import InputError, check_choice
from ordsvm._io.read import TableSource
from ordsvm._io.reading import Reading
from ordsvm._model.configuring import with_cost
from ordsvm._model.fitted_model import FittedModel
from ordsvm._records import Floats
from ordsvm._reports.document import Block, TextTable, as_html, as_text
from ordsvm._reports.new_rows import Uses, weighted_rows
from ordsvm._reports.overview import Overview, Run, TrainingRows, name_of
from ordsvm._reports.performance import Performance, held_out_performance

if TYPE_CHECKING:
    from ordsvm._columns.dataset import Dataset
    from ordsvm._reports.evaluation import Evaluation
    from ordsvm._reports.figures import Figures
    from ordsvm._reports.plots import Plot

_FIGURES_OF_PERFORMANCE = "scores", "calibration", "confusion", "counts", "roc", "cap"
_FIGURES = (
    *_FIGURES_OF_PERFORMANCE,
    "segments",
    "importance",
    "effect",
    "drift",
    "periods",
    "random_effects",
)


class Findings(dict[str, Any]):
    """A result that is a dict to a program, and tables in a notebook."""

    blocks: Sequence[Block] = ()

    def _repr_html_(self) -> str:
        return as_html(self.blocks)


class Details(Findings):
    """What `ordsvm evaluate --json` gives."""

    performance: Performance
    _tables: dict[str, TextTable]

    def _write_page(self, path: Path, run: Run, model_name: str = "") -> None:
        from ordsvm._reports.pages import write_validation_report

        write_validation_report(path, self.performance, self, self._tables, run, model_name)


class Drift(Findings):
    """What `ordsvm drift --json` gives. It prints as that command's tables."""

    fitted: FittedModel
    source: str

    def __str__(self) -> str:
        return as_text(self.blocks)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the page of `ordsvm drift --report`."""
        self._write_page(Path(path).expanduser(), Run(self.source))

    def _write_page(self, path: Path, run: Run) -> None:
        from ordsvm._reports.pages import write_drift_report

        write_drift_report(path, self.fitted, self, run)


def evaluate(
    fitted: FittedModel, table: TableSource, uses: Uses, reading: Reading, details: bool
) -> Findings:
    """The metrics or, if `details`, segments or an incumbent are asked for, the `Details`."""
    from ordsvm._reports.evaluation import Evaluation
    from ordsvm._reports.evaluation_tables import metrics_table

    evaluation = Evaluation(fitted, table, uses, reading)
    if details or uses.by is not None or uses.incumbent is not None:
        return _details_of(evaluation)
    metrics = Findings(evaluation.metrics())
    metrics.blocks = [metrics_table(fitted, metrics, evaluation.are_ranges_requested)]
    return metrics


def _details_of(evaluation: "Evaluation") -> Details:
    from ordsvm._reports.drift_tables import stability_table
    from ordsvm._reports.evaluation_tables import evaluation_tables

    details = Details(evaluation.details())
    # A fresh copy leaves out the probabilities and losses, which a result need not keep in memory.
    details.performance = replace(evaluation.performance)
    details._tables = evaluation_tables(
        evaluation.performance, details, evaluation.are_ranges_requested
    )
    printed = details._tables | {"drift": stability_table(details["drift"])}
    details.blocks = list(printed.values())
    return details


def drift(
    fitted: FittedModel,
    table: TableSource,
    by: str | None,
    weight: str | None,
    limit: float,
    reading: Any,
) -> Drift:
    from ordsvm._reports.drift import measure_drift
    from ordsvm._reports.drift_tables import drift_tables, drift_verdict

    result = Drift(measure_drift(fitted, table, by, weight, limit, reading))
    result.fitted, result.source = fitted, name_of(table)
    result.blocks = [drift_verdict(result), *drift_tables(fitted, result).values()]
    return result


def write_report(
    fitted: FittedModel,
    training_rows: TrainingRows | None,
    path: Path,
    table: TableSource,
    options: dict[str, Any],
    run: Run | None = None,
    changes: Sequence[Block] = (),
) -> None:
    """Write the page of `fit` or, with a table and the `options` of `evaluate`, its page."""
    from ordsvm._reports.pages import write_fit_report

    if table is not None:
        details = _details_of(_evaluation(fitted, table, **options))
        details._write_page(path, run or Run(name_of(table)))
        return
    figures = _figures_of_training(fitted, training_rows, options)
    if training_rows is None:
        overview = Overview.of_model(fitted, "", fitted.training.rows or 0)
    else:
        overview = training_rows.overview
    write_fit_report(path, figures, overview, run or Run(), changes)


def plot_of(
    fitted: FittedModel,
    training_rows: TrainingRows | None,
    kind: str,
    table: TableSource,
    column: Any,
    options: dict[str, Any],
) -> "Plot":
    """One of the pages' figures, as `Model.plot` describes them."""
    from ordsvm._reports import plots
    from ordsvm._reports.drift import measure_drift
    from ordsvm._reports.figures import Figures

    check_choice(kind, "kind", _FIGURES)
    if column is not None and kind not in ("effect", "random_effects"):
        raise InputError('Only the figures "effect" and "random_effects" take a column.')
    if kind in ("importance", "effect", "drift") and not fitted.names:
        raise InputError(f'The model reads no column, so it has no figure "{kind}".')
    if kind in ("segments", "periods") and (table is None or not options.get("by")):
        raise InputError(f'The figure "{kind}" needs a table, and by= to name one of its columns.')
    if kind == "drift" and table is None:
        raise InputError('The figure "drift" needs a table of new rows.')

    if kind == "random_effects":
        if table is not None or options:
            raise InputError(
                'The figure "random_effects" comes from the model, and takes no table.'
            )
        return Figures(fitted).random_effects(column)
    if kind == "segments":
        return plots.segments(fitted, _evaluation(fitted, table, **options).details()["by"])
    if kind in ("drift", "periods"):
        drift = measure_drift(fitted, table, **options)
        if kind == "drift":
            return plots.drift_by_column(fitted, drift)
        return plots.drift_by_period(drift)

    return _plot_of_rows(fitted, training_rows, kind, table, column, options)


def _plot_of_rows(
    fitted: FittedModel,
    training_rows: TrainingRows | None,
    kind: str,
    table: TableSource,
    column: Any,
    options: dict[str, Any],
) -> "Plot":
    """A figure of performance or of effects, on the table's rows or else on training's."""
    from ordsvm._reports.figures import Figures

    if table is None:
        figures = _figures_of_training(fitted, training_rows, options)
        if kind == "effect" and fitted.is_scorecard:
            return figures.bins(column)
    elif kind in _FIGURES_OF_PERFORMANCE:
        evaluation = _evaluation(fitted, table, **options)
        rows = _as_dataset(fitted, evaluation.parsed, evaluation.performance.weights)
        figures = Figures(evaluation.fitted, rows, evaluation.performance)
    else:
        figures = Figures(fitted, _rows_to_draw(fitted, table, **options))
    plot: Plot = figures.effect(column) if kind == "effect" else getattr(figures, kind)()
    return plot


def _evaluation(
    fitted: FittedModel, table: TableSource, cost: Any = None, reading: Any = None, **uses: Any
) -> "Evaluation":
    from ordsvm._reports.evaluation import Evaluation

    return Evaluation(with_cost(fitted, cost), table, Uses(**uses), Reading.of(reading))


def _figures_of_training(
    fitted: FittedModel, training_rows: TrainingRows | None, options: dict[str, Any]
) -> "Figures":
    from ordsvm._reports.figures import Figures

    if options:
        raise InputError(f"{next(iter(options))} is about a table, and none is given.")
    sample = training_rows.sample if training_rows else None
    return Figures(fitted, sample, held_out_performance(fitted))


def _rows_to_draw(
    fitted: FittedModel, table: TableSource, weight: str | None = None, reading: Any = None
) -> "Dataset":
    rows, weights, _ = weighted_rows(fitted, table, weight, reading)
    if not len(rows):
        raise InputError("There are no rows to draw.")
    return _as_dataset(fitted, fitted.parse(rows), weights)


def _as_dataset(fitted: FittedModel, parsed: Parsed, weights: Floats) -> "Dataset":
    """Figures of effects do not read the rows' levels, so all are given the lowest."""
    from ordsvm._columns.dataset import Dataset

    ranks = np.zeros(len(weights), np.intp)
    return Dataset(fitted.target, fitted.scale, ranks, weights, fitted.columns, dict(parsed))
