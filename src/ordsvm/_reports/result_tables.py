"""The results of `evaluate`, `drift` and `compare` as paragraphs and tables, for every format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ordsvm._io.text import counted, listed
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import Block, TextTable, strong
from ordsvm._reports.drift import LARGE_PSI, MODERATE_PSI, SCORE
from ordsvm._reports.performance import Performance, are_high_levels_worse, worse_and_better_levels
from ordsvm._reports.two_levels import (
    LEADING,
    UNDEFINED,
    about_decision,
    measures_of,
    positive_level,
    two_level_measures,
)
from ordsvm._reports.wording import (
    MEASURES,
    RANKING_MEASURES,
    WEIGHT_KINDS,
    Measure,
    interval,
    level_names,
    number,
    p_value,
    shortened,
)

Result = Mapping[str, Any]  # A result or a part of one, as `--json` gives it.

_TITLES = {name: measure.title for name, measure in MEASURES.items()} | {
    "somers_d": "Somers' D",
    "log_loss": "Log loss",
    "ranked_probability_score": "Ranked probability score",
    "mean_cost": "Mean cost",
    "range_coverage": "Ranges that hold the true level",
    "range_width": "Levels in a range",
}
_SHORT_TITLES = {
    "rank_mae": "MAE",
    "macro_mae": "Macro MAE",
    "accuracy": "Exact",
    "within_one_accuracy": "Within 1",
    "quadratic_weighted_kappa": "Kappa",
    "kendall_tau": "Tau",
    "auc": "AUC",
}
_INTERVAL_ENDS = "_low_95", "_high_95"
_MOST_NAMED = 3  # A cell lists this many columns or categories.
_MOST_PRINTED_COLUMNS = 10  # A page has room for the drift of every column.


def evaluation_tables(
    performance: Performance, details: Result, are_ranges_requested: bool
) -> dict[str, TextTable]:
    """The whole tables of `ordsvm evaluate` by name, in the order in which they are shown."""
    fitted = performance.fitted
    levels = level_names(fitted)
    titles = _shown_measures(fitted, details["metrics"], are_ranges_requested)
    tables = {"measures": _measures_table(performance, details, titles)}
    if details["incumbent"]:
        tables["incumbent"] = _incumbent_table(fitted, details["incumbent"])
    tables["calibration"] = _calibration_table(details["calibration"])
    tables["confusion"] = _confusion_table(details["confusion"], levels)
    if len(levels) > 2:  # With two, it would repeat the precision.
        tables["mix"] = _mix_table(details["mix"], levels)
    if details["by"] and len(levels) > 2:
        tables["segments"] = _segments_table(details["by"])
    elif details["by"]:
        tables["segments"] = _two_level_segments_table(fitted, details["by"])
    if details["cutoffs"]:
        tables["cutoffs"] = cutoffs_table(fitted, details["cutoffs"])
    tables["drift"] = stability_table(details["drift"], is_for_page=True)
    return tables


def metrics_table(
    fitted: FittedModel, metrics: Mapping[str, float], are_ranges_requested: bool
) -> TextTable:
    """The short result of `evaluate`."""
    return _table_of_metrics(metrics, _shown_measures(fitted, metrics, are_ranges_requested))


def _table_of_metrics(metrics: Mapping[str, float], titles: Mapping[str, str]) -> TextTable:
    rows = [
        [title, _value_of(metrics, name), _interval_of(metrics, name)]
        for name, title in titles.items()
    ]
    return TextTable("", ["Measure", "Model", "95% interval"], rows)


def _shown_measures(
    fitted: FittedModel, metrics: Mapping[str, float], are_ranges_requested: bool = False
) -> dict[str, str]:
    """The titles of the measures to print, by name. With two levels some may be undefined."""
    if len(levels := level_names(fitted)) > 2:
        names = [name for name in metrics if not name.endswith(_INTERVAL_ENDS)]
        return {name: _title(name, levels) for name in names}
    titles = {name: measure.title for name, measure in measures_of(fitted).items()}
    others = ["log_loss", "ranked_probability_score", "mean_cost"]
    if are_ranges_requested:
        others += ["range_coverage", "range_width"]
    other_titles = _TITLES | {"ranked_probability_score": "Brier score"}
    return titles | {name: other_titles[name] for name in others if name in metrics}


def _title(name: str, levels: Sequence[Any]) -> str:
    if name.startswith("ks_"):
        boundary = int(name.removeprefix("ks_"))
        return f"KS at {levels[boundary - 1]}|{levels[boundary]}"
    return _TITLES[name]


def _value_of(metrics: Mapping[str, float], name: str) -> str:
    return number(metrics[name]) if name in metrics else UNDEFINED


def _interval_of(metrics: Mapping[str, float], name: str) -> str:
    return interval([metrics[name + end] for end in _INTERVAL_ENDS if name + end in metrics])


def _count(weight: float) -> str:
    return f"{weight:,.1f}" if weight % 1 else f"{weight:,.0f}"


def _measures_table(
    performance: Performance, details: Result, titles: Mapping[str, str]
) -> TextTable:
    metrics = details["metrics"]
    units = f"{details['groups']:,} groups" if details["groups"] else "the rows"
    notes = [f"Intervals come from a bootstrap of {units}."]
    if details["weights"] in WEIGHT_KINDS:
        notes.append(WEIGHT_KINDS[details["weights"]])
    if "range_coverage" in titles:
        notes.append(f"The ranges are for a coverage of {100 * details['coverage']:g}%.")
    if performance.n_levels == 2:
        note = " ".join([*notes, about_decision(performance, metrics)])
        return _table_of_metrics(metrics, titles)._replace(title="Measures", note=note)

    header = ["Measure", "Model", "Always the median", "Model's 95% interval"]
    baseline = performance.baseline_metrics
    rows = [
        [title, number(metrics[name]), number(baseline.get(name)), _interval_of(metrics, name)]
        for name, title in titles.items()
    ]
    return TextTable("Measures", header, rows, " ".join(notes))


def _incumbent_table(fitted: FittedModel, incumbent: Result) -> TextTable:
    differences = incumbent["difference"]
    titles = _shown_measures(fitted, differences)
    if incumbent["kind"] == "scores" and len(fitted.scale) == 2:  # A score alone decides nothing.
        titles = {name: titles[name] for name in RANKING_MEASURES}
    header = ["Measure", "Model", "Incumbent", "Difference", "Paired 95% interval"]
    rows = [
        [
            title,
            _value_of(incumbent["model"], name),
            _value_of(incumbent["metrics"], name),
            number(differences.get(name)),
            _interval_of(differences, name),
        ]
        for name, title in titles.items()
    ]
    reading = f"read as {incumbent['kind']}"
    if incumbent["reversed"]:
        reading += ", of which a lower one means a higher level"
    note = (
        f"On the {incumbent['rows']:,} rows that have {incumbent['column']}, {reading}. The model "
        "is judged on grades as coarse as the incumbent's. An interval that holds zero may be luck."
    )
    return TextTable("Beside the incumbent", header, rows, note)


def _calibration_table(lines: Sequence[Result]) -> TextTable:
    rows = [
        [
            str(line["level"]),
            f"{line['expected']:,.1f}",
            _count(line["observed"]),
            p_value(line["p_value"]),
        ]
        for line in lines
    ]
    note = "A small p says that the level's probabilities are too high or too low for these rows."
    return TextTable(
        "Expected against observed", ["Level", "Expected", "Observed", "p"], rows, note
    )


def _confusion_table(confusion: Sequence[Sequence[float]], levels: Sequence[str]) -> TextTable:
    rows = [[level, *map(_count, counts)] for level, counts in zip(levels, confusion, strict=True)]
    note = "The rows at each true and predicted level."
    return TextTable("Confusion matrix", ["True \\ predicted", *levels], rows, note)


def _mix_table(mixes: Sequence[Sequence[float] | None], levels: Sequence[str]) -> TextTable:
    rows = [
        [level, *(f"{share:.1%}" for share in shares)]
        for level, shares in zip(levels, mixes, strict=True)
        if shares
    ]
    note = "Each line gives the true levels' shares among the rows of one predicted level."
    return TextTable("What each predicted level holds", ["Predicted \\ true", *levels], rows, note)


def _segments_table(segments: Result) -> TextTable:
    header = ["Segment", "Rows", "MAE", "95%", "Somers' D", "95%", "Log loss", "RPS", "Score's PSI"]
    rows = []
    for label, segment in segments.items():
        metrics = segment["metrics"]
        rows.append(
            [
                label,
                f"{segment['rows']:,}",
                number(metrics.get("rank_mae")),
                _interval_of(metrics, "rank_mae"),
                number(metrics.get("somers_d")),
                _interval_of(metrics, "somers_d"),
                number(metrics["log_loss"]),
                number(metrics["ranked_probability_score"]),
                number(segment["score_psi"]),
            ]
        )
    return TextTable("By segment", header, rows, "--json has every measure.")


def _two_level_segments_table(fitted: FittedModel, segments: Result) -> TextTable:
    header = ["Segment", "Rows", "AUC", "95%", "Gini", "KS", "Precision", "Recall", "PSI"]
    rows = []
    for label, segment in segments.items():
        metrics = segment["metrics"]
        auc, *others = (number(metrics.get(name)) or "-" for name in LEADING)
        size, psi = f"{segment['rows']:,}", number(segment["score_psi"])
        rows.append([label, size, auc, _interval_of(metrics, "auc"), *others, psi])
    note = f"Precision and recall are for {positive_level(fitted)}, and the PSI is the score's. "
    if any("-" in row[1:] for row in rows):
        note += "A dash marks a measure that is undefined on a segment's rows. "
    return TextTable("By segment", header, rows, f"{note}--json has every measure.")


def cutoffs_table(fitted: FittedModel, lines: Sequence[Result]) -> TextTable:
    """`lines` come from `Performance.cutoffs`."""
    has_points = fitted.policy.scaling is not None
    if not are_high_levels_worse(fitted):
        rule = "Approve points above" if has_points else "Approve a score above"
    else:
        rule = "Approve points from" if has_points else "Approve a score up to"
    rate_titles = {
        "approval_rate": "Approved",
        "bad_rate": "Bad if approved",
        "bad_rate_of_declined": "Bad if declined",
        "bad_declined": "Bad caught",
    }
    rows = []
    for line in lines:
        cutoff = f"{line['cutoff']:z.6g}"
        if line["is_the_models"]:
            cutoff += " (the model)"
        rows.append([cutoff, *(number(line[key], ".1%") for key in rate_titles)])
    bad_levels, _ = worse_and_better_levels(fitted)
    note = f"A bad row is one of level {bad_levels}. It is caught if it is declined."
    return TextTable("Cut-offs", [rule, *rate_titles.values()], rows, note)


def stability_table(stability: Result | None, is_for_page: bool = False) -> TextTable:
    title = "Drift from training"
    if stability is None:
        note = (
            "This model file has no summaries of its training rows. Train again to measure drift."
        )
        return TextTable(title, [], [], note)
    by_psi = sorted(stability["columns"].items(), key=lambda item: -item[1]["psi"])
    grid = _column_drift_table(title, [(SCORE, {"psi": stability["score_psi"]}), *by_psi])
    return grid if is_for_page else _with_leading_columns(grid)


def drift_verdict(drift: Result) -> str:
    rows, limit = counted(drift["rows"], "row"), f"a PSI of {drift['limit']:g}"
    if not drift["drifted"]:
        sentences = [f"No drift in {rows}: neither the score nor a column is clearly past {limit}."]
    else:
        sentences = [f"Drift in {rows}."]
        if drift["alerts"]:
            sentences.append(f"Past {limit}: {listed(drift['alerts'])}.")
        if periods := [label for label, period in (drift["by"] or {}).items() if period["alerts"]]:
            sentences.append(f"It is past the limit in {listed(periods)}.")
    return " ".join([*sentences, *drift["notes"]])


def drift_tables(
    fitted: FittedModel, drift: Result, is_for_page: bool = False
) -> dict[str, TextTable]:
    """The tables of `ordsvm drift` by name, in the order in which they are printed."""
    score = {"psi": drift["score_psi"], "score_change": drift["score_change"]}
    by_column = list(drift["columns"].items())
    if not is_for_page and len(by_column) > _MOST_PRINTED_COLUMNS:
        by_column = _most_drifted_first(drift)
    columns = _column_drift_table("What moved the score", [(SCORE, score), *by_column])
    if fitted.policy.scaling:
        points = fitted.points_scale.factor * drift["score_change"]
        columns = columns._replace(note=f"{columns.note} That is {points:+z.1f} points in all.")
    if not is_for_page:
        columns = _with_leading_columns(columns)
    tables = {"columns": columns, "levels": _level_drift_table(drift)}
    if drift["by"]:
        tables["periods"] = _period_drift_table(drift["by"])
    return tables


def _most_drifted_first(drift: Result) -> list[tuple[str, Result]]:
    """The columns that raised an alert, in all rows or in a period, then the others, by PSI."""
    alerts = {name for rows in (drift, *(drift["by"] or {}).values()) for name in rows["alerts"]}
    return sorted(
        drift["columns"].items(), key=lambda item: (item[0] not in alerts, -item[1]["psi"])
    )


def _with_leading_columns(grid: TextTable) -> TextTable:
    """A table of drift cut to fit a screen: the score's line, and those of the first columns."""
    shown = grid.rows[: 1 + _MOST_PRINTED_COLUMNS]
    if not (n_hidden := len(grid.rows) - len(shown)):
        return grid
    note = f"Not shown: {counted(n_hidden, 'more column')}. --json and --report have them all."
    return grid._replace(rows=shown, note=f"{note} {grid.note}")


def _column_drift_table(title: str, columns: Sequence[tuple[str, Result]]) -> TextTable:
    """It shows the changes in score if the results have them."""
    has_changes = any("score_change" in column for _, column in columns)
    header = ["Column", "Shift", "New categories"]
    note = (
        "PSI is the population stability index over training's deciles. By custom, over 0.1 is "
        "moderate and over 0.25 large."
    )
    if has_changes:
        header.append("Score change")
        note += " A column's change is what it adds to the mean score."
    header += ["PSI", "Outside the range", "New", "Missing"]

    rows = []
    for name, column in columns:
        new_categories = column.get("new_categories", [])[:_MOST_NAMED]
        row = [name, _size_of_shift(column["psi"]), ", ".join(map(shortened, new_categories))]
        if has_changes:
            row.append(number(column.get("score_change"), "+z.3f"))
        missing_shares = column.get("training_missing", 0.0), column.get("missing", 0.0)
        row += [
            number(column["psi"]),
            number(column.get("outside_range") or None, ".1%"),
            number(column.get("new_share") or None, ".1%"),
            interval(missing_shares, ".1%") if any(missing_shares) else "",
        ]
        rows.append(row)
    return TextTable(title, header, rows, note, n_text_columns=3)


def _size_of_shift(psi: float) -> str:
    if psi > LARGE_PSI:
        return "large"
    return "moderate" if psi > MODERATE_PSI else ""


def _level_drift_table(drift: Result) -> TextTable:
    old_shares = drift["training_levels"] or [None] * len(drift["order"])
    rows = [
        [str(level), number(old, ".1%"), number(new, ".1%")]
        for level, old, new in zip(drift["order"], old_shares, drift["levels"], strict=True)
    ]
    psi = drift["levels_psi"]
    note = "Train again to compare them." if psi is None else f"Their PSI is {psi:.3f}."
    return TextTable("Predicted levels", ["Level", "In training", "Now"], rows, note)


def _period_drift_table(periods: Result) -> TextTable:
    header = [
        "Period or segment",
        "Past the limit",
        "Largest effect",
        "Rows",
        "Score change",
        "Score's PSI",
        "Levels' PSI",
    ]
    rows = []
    for label, period in periods.items():
        alerts = [shortened(name) for name in period["alerts"][:_MOST_NAMED]]
        if len(period["alerts"]) > _MOST_NAMED:
            alerts.append("...")
        leading_column = next(iter(period["columns"]), "")
        rows.append(
            [
                label,
                ", ".join(alerts),
                shortened(leading_column),
                f"{period['rows']:,}",
                number(period["score_change"], "+z.3f"),
                number(period["score_psi"]),
                number(period["levels_psi"]),
            ]
        )
    return TextTable("By period or segment", header, rows, n_text_columns=3)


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
        return ["95% interval", *(_interval_of(entry.measures, name) for entry in entries)]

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
