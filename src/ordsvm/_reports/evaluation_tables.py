"""The results of `evaluate` as tables, for every format."""

from collections.abc import Mapping, Sequence
from typing import Any

from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import TextTable
from ordsvm._reports.drift_tables import stability_table
from ordsvm._reports.performance import Performance, are_high_levels_worse, worse_and_better_levels
from ordsvm._reports.two_levels import (
    LEADING,
    UNDEFINED,
    about_decision,
    measures_of,
    positive_level,
)
from ordsvm._reports.wording import (
    INTERVAL_ENDS,
    MEASURES,
    RANKING_MEASURES,
    WEIGHT_KINDS,
    Result,
    interval_of,
    level_names,
    number,
    p_value,
)

_TITLES = {name: measure.title for name, measure in MEASURES.items()} | {
    "somers_d": "Somers' D",
    "log_loss": "Log loss",
    "ranked_probability_score": "Ranked probability score",
    "mean_cost": "Mean cost",
    "range_coverage": "Ranges that hold the true level",
    "range_width": "Levels in a range",
}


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
        [title, _value_of(metrics, name), interval_of(metrics, name)]
        for name, title in titles.items()
    ]
    return TextTable("", ["Measure", "Model", "95% interval"], rows)


def _shown_measures(
    fitted: FittedModel, metrics: Mapping[str, float], are_ranges_requested: bool = False
) -> dict[str, str]:
    """The titles of the measures to print, by name. With two levels some may be undefined."""
    if len(levels := level_names(fitted)) > 2:
        names = [name for name in metrics if not name.endswith(INTERVAL_ENDS)]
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
        [title, number(metrics[name]), number(baseline.get(name)), interval_of(metrics, name)]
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
            interval_of(differences, name),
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
                interval_of(metrics, "rank_mae"),
                number(metrics.get("somers_d")),
                interval_of(metrics, "somers_d"),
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
        rows.append([label, size, auc, interval_of(metrics, "auc"), *others, psi])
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
