"""The measures that a reader is shown for a model of two levels, and their tables.

With two levels the MAE only repeats the error rate, and every answer is within one level. What
matters is how well the score ranks the rows, and what the decision catches.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import Styled, TextTable, strong
from ordsvm._reports.performance import Performance, held_out_performance, positive_rank
from ordsvm._reports.wording import (
    MEASURES,
    RANKING_MEASURES,
    Measure,
    interval,
    level_names,
    shortened,
)

UNDEFINED = "undefined"
LEADING = (*RANKING_MEASURES, "precision", "recall")
_NAME_WIDTH = 20  # A level's name is cut to this in a title, so that tables fit 80 columns.


def two_level_measures(positive_level: str) -> dict[str, Measure]:
    """The leading measures by name. Precision and recall are those of `positive_level`."""
    level = shortened(positive_level, _NAME_WIDTH)
    return RANKING_MEASURES | {
        "precision": Measure(
            f"Precision for {level}", f"Of the rows predicted {level}, the share that are.", ".1%"
        ),
        "recall": Measure(
            f"Recall for {level}", f"Of the rows that are {level}, the share predicted so.", ".1%"
        ),
    }


def positive_level(fitted: FittedModel) -> str:
    return level_names(fitted)[positive_rank(fitted)]


def measures_of(fitted: FittedModel) -> dict[str, Measure]:
    """The leading measures, the accuracy, and any metric that the model's decision serves."""
    measures = two_level_measures(positive_level(fitted))
    for name in "accuracy", fitted.rule.metric:
        if name:
            measures[name] = MEASURES[name]
    return measures


def about_decision(performance: Performance, metrics: Mapping[str, float]) -> str:
    """What the accuracy must be set against, and why any measure is undefined."""
    fitted = performance.fitted
    level = shortened(positive_level(fitted), _NAME_WIDTH)
    commoner = shortened(level_names(fitted)[performance.median_rank], _NAME_WIDTH)
    accuracy = performance.baseline_metrics["accuracy"]
    sentences = [f"Always answering {commoner} has an accuracy of {accuracy:.3f}."]
    if "auc" not in metrics:
        sentences.append(f"Every row is {commoner}, so there is nothing to rank.")
    if "precision" not in metrics:
        sentences.append(f"No row is predicted {level}, so precision is undefined.")
    return " ".join(sentences)


def held_out_table(
    fitted: FittedModel, measured: Mapping[str, Any], is_for_page: bool = False
) -> TextTable:
    """`measured` comes from `held_out_measures`. A page explains each measure too.

    The table has no rows if none were held out.
    """
    metrics: Mapping[str, float] = measured.get("held_out", {})
    intervals: Mapping[str, Sequence[float]] = measured.get("held_out_intervals", {})
    measures, title, note = measures_of(fitted), "On held-out rows", ""
    if performance := held_out_performance(fitted):
        title = f"On {performance.n_rows:,} held-out rows"
        note = about_decision(performance, metrics)
    else:  # An older file has only some of the measures. The others are unknown, not undefined.
        measures = {name: measure for name, measure in measures.items() if name in metrics}

    header = [title, "Model"]
    if intervals:
        header.append("95% interval")
    if is_for_page:
        header.append(Styled("Meaning", style="aside"))
    rows = []
    for name, measure in measures.items():
        spec = measure.number_format if is_for_page else "z.3f"
        row = [measure.title, strong(format(metrics[name], spec)) if name in metrics else UNDEFINED]
        if intervals:
            row.append(interval(intervals.get(name, ()), spec))
        if is_for_page:
            row.append(Styled(measure.meaning, style="note aside"))
        rows.append(row)
    return TextTable("", header, rows, note)
