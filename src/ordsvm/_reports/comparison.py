"""The results of `compare`, and their tables for every format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordsvm._reports.document import Block, TextTable, strong
from ordsvm._reports.two_levels import (
    UNDEFINED,
    two_level_measures,
)
from ordsvm._reports.wording import (
    MEASURES,
    RANKING_MEASURES,
    Measure,
    interval_of,
    number,
)

_SHORT_TITLES = {
    "rank_mae": "MAE",
    "macro_mae": "Macro MAE",
    "accuracy": "Exact",
    "within_one_accuracy": "Within 1",
    "quadratic_weighted_kappa": "Kappa",
    "kendall_tau": "Tau",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Entry:
    """One method's results on the test rows of all folds.

    `behind` is how much worse than the best it is in the comparison's metric, and `behind_low` to
    `behind_high` is a paired 95% interval for that. `seconds` is for one fold, tuning included.
    """

    method: str
    measures: dict[str, float]
    behind: float
    behind_low: float
    behind_high: float
    seconds: float


@dataclass(frozen=True)
class Comparison:
    """Every method's results, the best first. If a sample was compared, `rows` is its size."""

    target: str
    metric: str
    rows: int
    table_rows: int
    folds: int
    entries: tuple[Entry, ...]
    order: Sequence[Any] = ()  # the levels, lowest first

    @property
    def measure(self) -> Measure:
        """The one by which the methods are ranked."""
        return (MEASURES | RANKING_MEASURES)[self.metric]

    @property
    def close_to_best(self) -> list[str]:
        """The other methods whose interval reaches zero."""
        return [entry.method for entry in self.entries[1:] if entry.behind_low <= 0]

    def frame(self) -> pd.DataFrame:
        """A row for each method. The other facts are in the frame's `attrs`."""
        records = [entry.measures | vars(entry) for entry in self.entries]
        frame = pd.DataFrame(records).drop(columns="measures").set_index("method")
        frame.attrs = {name: value for name, value in vars(self).items() if name != "entries"}
        return frame


def comparison_blocks(comparison: Comparison) -> list[Block]:
    """What `ordsvm compare` prints."""
    rows = f"{comparison.rows:,} rows"
    if comparison.rows < comparison.table_rows:
        rows = f"a sample of {comparison.rows:,} of the {comparison.table_rows:,} rows"
    close_to_best = ", ".join(comparison.close_to_best) or "none"
    return [
        f"Predicting {comparison.target}: {comparison.folds} folds of {rows}",
        *comparison_tables(comparison),
        f"Not clearly behind {comparison.entries[0].method}: {close_to_best}.",
        "Seconds are for one fold, tuning included.",
    ]


def compared_measures(comparison: Comparison) -> dict[str, Measure]:
    """The measures that a reader is shown, by name."""
    if len(comparison.order) != 2:
        return MEASURES
    return two_level_measures(str(comparison.order[1])) | {comparison.metric: comparison.measure}


def comparison_tables(comparison: Comparison, is_for_page: bool = False) -> list[TextTable]:
    """A page has room for the measures' full titles, and shows shares in percent.

    With two levels, one table tells how well the methods rank and another how they decide.
    """
    measures, entries = compared_measures(comparison), comparison.entries
    titles = {name: measure.title for name, measure in measures.items()}
    if not is_for_page:
        titles |= _SHORT_TITLES

    def cell(name: str, value: float | None) -> str:
        if value is None:
            return UNDEFINED
        return measures[name].show(value) if is_for_page else number(value)

    def column(name: str) -> list[str]:
        return [titles[name], *(cell(name, entry.measures.get(name)) for entry in entries)]

    def intervals(name: str) -> list[str]:
        return ["95% interval", *(interval_of(entry.measures, name) for entry in entries)]

    def grid(*columns: list[str]) -> TextTable:
        methods = ["Method", *(entry.method for entry in entries)]
        header, *rows = zip(methods, *columns, strict=True)
        return TextTable("", header, rows)

    behind = [f"{titles[comparison.metric]} behind (95%)", strong("best")]
    for entry in entries[1:]:
        gap, low, high = (
            cell(comparison.metric, value)
            for value in (entry.behind, entry.behind_low, entry.behind_high)
        )
        behind.append(f"{gap} ({low} to {high})")
    seconds = ["Seconds", *(f"{entry.seconds:.2f}" for entry in entries)]
    if len(comparison.order) != 2:
        return [grid(*map(column, measures), behind, seconds)]

    if not is_for_page:
        titles |= {"somers_d": "Gini", "precision": "Precision", "recall": "Recall"}
    of_ranking = grid(
        column("auc"), intervals("auc"), column("somers_d"), intervals("somers_d"), column("ks_1")
    )
    of_levels = (column(name) for name in measures if name not in RANKING_MEASURES)
    note = f"Precision and recall are for {comparison.order[1]}."
    if any("precision" not in entry.measures for entry in entries):
        note += " Precision is undefined for a method that never predicts that level."
    return [of_ranking, grid(*of_levels, behind, seconds)._replace(note=note)]
