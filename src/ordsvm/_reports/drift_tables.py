"""The results of `drift` as a verdict and tables, for every format."""

from collections.abc import Sequence

from ordsvm._io.text import counted, listed
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import TextTable
from ordsvm._reports.drift import LARGE_PSI, MODERATE_PSI, SCORE
from ordsvm._reports.wording import (
    Result,
    interval,
    number,
    shortened,
)

_MOST_NAMED = 3  # A cell lists this many columns or categories.
_MOST_PRINTED_COLUMNS = 10  # A page has room for the drift of every column.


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
