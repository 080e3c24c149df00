"""What a refit has changed: the figures that `ordsvm refit --json` gives, and their tables."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ordsvm._io.text import counted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import Block, TextTable, table
from ordsvm._reports.effects import importance_shares
from ordsvm._reports.performance import Performance, held_out_measures
from ordsvm._reports.scorecard import Line, bin_label, scorecard_lines
from ordsvm._reports.two_levels import measures_of
from ordsvm._reports.wording import MEASURES, level_names, number, shortened

if TYPE_CHECKING:
    from ordsvm._columns.dataset import Dataset

_MOST_PRINTED_CHANGES = 6
_NAME_WIDTH = 44  # so that a table fits 80 columns
# For each kind of change, the heading of its names and the format of its numbers.
_KINDS = {
    "points": ("Largest changes in points", "z.0f"),
    "estimates": ("Largest changes in estimates", "z.4g"),
    "importance": ("Largest changes in importance", "z.1%"),
}
_SHOWN_MEASURES = "rank_mae", "accuracy", "quadratic_weighted_kappa"
_ROWS_TO_HIDE_OPTIMISM = 5000  # On more, choosing a card's columns hardly flatters its measures.
_ABOUT_OLD_ROWS = (
    "The old rows chose the card's columns and bins. If this table has many of those rows, the "
    "measures on it are optimistic."
)


def changes_of(old: FittedModel, new: FittedModel, rows: "Dataset") -> dict[str, Any]:
    """`rows` are those that the new model learned from or, if they are many, a sample of them."""
    of_old = Performance(old, old.predictions(rows.values), rows.ranks, rows.weights)
    steps = new.predictions(rows.values).ranks() - of_old.predicted
    kind, lines = _changes_in_terms(old, new, rows)
    return {
        "rows": {"before": old.training.rows, "after": new.training.rows},
        "held_out": {"before": _held_out(old), "after": _held_out(new)},
        "old_model_on_new_rows": of_old.metrics,
        "levels": {
            "changed": float(np.average(steps != 0, weights=rows.weights)),
            "raised": float(np.average(steps > 0, weights=rows.weights)),
            "lowered": float(np.average(steps < 0, weights=rows.weights)),
        },
        kind: lines,
        "cutoffs": _cutoffs(old, new),
        "recalibration_dropped": old.policy.recalibration is not None,
    }


def _held_out(fitted: FittedModel) -> dict[str, float] | None:
    return held_out_measures(fitted, with_intervals=False).get("held_out")


def _changes_in_terms(
    old: FittedModel, new: FittedModel, rows: "Dataset"
) -> tuple[str, list[dict[str, Any]]]:
    """The kind of figure that describes such a model, and its changes, the largest first."""
    if new.is_scorecard:
        kind, lines = "points", _changes_in_points(old, new)
    elif old.training.inference and new.training.inference:
        return "estimates", _changes_in_estimates(old, new)
    else:
        before, after = importance_shares(old, rows), importance_shares(new, rows)
        kind, lines = "importance", [_line(name, before[name], after[name]) for name in new.names]
    return kind, sorted(lines, key=lambda line: -abs(line["after"] - line["before"]))


def _line(name: str, before: float, after: float) -> dict[str, Any]:
    return {"name": name, "before": float(before), "after": float(after)}


def _changes_in_points(old: FittedModel, new: FittedModel) -> list[dict[str, Any]]:
    """The two cards have the same lines."""
    return [
        _line(
            "(base)" if after.column is None else f"{after.column}: {bin_label(after)}",
            before.points,
            after.points,
        )
        for before, after in zip(_card_lines(old), _card_lines(new), strict=True)
    ]


def _card_lines(fitted: FittedModel) -> list[Line]:
    return [line for line in scorecard_lines(fitted) if line.kind != "cutoff"]


def _changes_in_estimates(old: FittedModel, new: FittedModel) -> list[dict[str, Any]]:
    """Estimates have their columns' units, so a change is judged by its size in standard errors."""
    before, after = _estimates(old), _estimates(new)
    lines = []
    for name in filter(before.__contains__, after):
        (was, old_variance), (now, new_variance) = before[name], after[name]
        variance = old_variance + new_variance
        in_errors = (now - was) / variance**0.5 if variance > 0 else None
        lines.append(_line(name, was, now) | {"standard_errors": in_errors})
    return sorted(lines, key=lambda line: -abs(line["standard_errors"] or 0))


def _estimates(fitted: FittedModel) -> dict[str, tuple[float, float]]:
    """Each estimate and its variance by name, and the deviations of any random intercepts."""
    from ordsvm._reports.coefficients import coef_table

    inference = fitted.training.inference
    assert inference is not None
    frame = coef_table(fitted, {}).dropna(subset=["estimate", "std_error"])
    estimates = {
        str(name): (float(estimate), float(error**2))
        for name, estimate, error in zip(frame.index, frame.estimate, frame.std_error, strict=True)
    }
    for factor in inference.grouping_factors:
        variance = (factor.std_error or 0.0) ** 2
        estimates[f"SD of (1 | {factor.name})"] = inference.random[factor.name], variance
    return estimates


def _cutoffs(old: FittedModel, new: FittedModel) -> dict[str, list[float]] | None:
    """In points if the model has them. Plain thresholds of two fits cannot be compared."""
    before, after = old.point_limits, new.point_limits
    is_stated = new.policy.scaling or new.rule.cutoffs is not None
    if before is None or after is None or not is_stated:
        return None
    return {"before": before.tolist(), "after": after.tolist()}


def change_blocks(new: FittedModel, changes: Mapping[str, Any]) -> Iterator[Block]:
    """`changes` come from `changes_of`."""
    rows, title = changes["rows"], new.training.title or "Model"
    yield (
        f"{title} for {new.target}, refitted on {counted(rows['after'], 'row')}. The old model "
        f"learned from {rows['before']:,}."
    )
    yield _measures_table(new, changes)
    levels, n_compared = changes["levels"], changes["old_model_on_new_rows"]["rows"]
    sampled = f" (by a sample of {n_compared:,})" if n_compared < rows["after"] else ""
    yield (
        f"The predicted level changes for {levels['changed']:.1%} of the new rows{sampled}: "
        f"{levels['raised']:.1%} rise and {levels['lowered']:.1%} fall."
    )
    yield from (_largest_changes(kind, changes[kind]) for kind in _KINDS if kind in changes)
    if changes["cutoffs"]:
        yield _cutoffs_table(new, changes["cutoffs"])
    if changes["recalibration_dropped"]:
        yield "The old recalibration is dropped, since the probabilities now fit the new rows."


def _measures_table(new: FittedModel, changes: Mapping[str, Any]) -> TextTable:
    if len(new.scale) == 2:
        measures = measures_of(new)
    else:
        measures = {name: MEASURES[name] for name in (*_SHOWN_MEASURES, new.rule.metric) if name}
    titles = {name: measure.title for name, measure in measures.items()}
    titles["ranked_probability_score"] = "RPS (lower is better)"
    columns = [
        changes["held_out"]["before"] or {},
        changes["old_model_on_new_rows"],
        changes["held_out"]["after"] or {},
    ]
    lines = [
        [shortened(title, 30), *(number(metrics.get(name)) for metrics in columns)]
        for name, title in titles.items()
    ]
    grid = table(["", "Old, held out", "Old, new rows", "New, held out"], lines)
    is_measured_anew = changes["held_out"]["before"] != changes["held_out"]["after"]
    if new.is_scorecard and is_measured_anew and changes["rows"]["after"] < _ROWS_TO_HIDE_OPTIMISM:
        return grid._replace(note=_ABOUT_OLD_ROWS)
    return grid


def _largest_changes(kind: str, lines: list[dict[str, Any]]) -> TextTable:
    heading, number_format = _KINDS[kind]
    header, rows = [heading, "Before", "After"], []
    if kind == "estimates":
        header.append("Change / SE")
    for line in lines[:_MOST_PRINTED_CHANGES]:
        before, after = (format(line[when], number_format) for when in ("before", "after"))
        if before == after:
            continue
        rows.append([shortened(line["name"], _NAME_WIDTH), before, after])
        if kind == "estimates":
            rows[-1].append(number(line["standard_errors"], "+z.1f"))
    return table(header, rows)._replace(note="" if rows or not lines else f"No change in {kind}.")


def _cutoffs_table(new: FittedModel, cutoffs: Mapping[str, list[float]]) -> TextTable:
    names, has_points = [shortened(name) for name in level_names(new)], new.policy.scaling
    number_format = f"z.{new.points_scale.decimals}f" if has_points else "z.4f"
    rows = [
        [f"{lower} | {upper}", format(before, number_format), format(after, number_format)]
        for lower, upper, before, after in zip(
            names[:-1], names[1:], cutoffs["before"], cutoffs["after"], strict=True
        )
    ]
    heading = "Cut-offs in points" if has_points else "Cut-offs in scores"
    return table([heading, "Before", "After"], rows)._replace(note=_about_cutoffs(new))


def _about_cutoffs(new: FittedModel) -> str:
    rule = new.rule
    if rule.approve:
        return f"The cut-off was set again, to approve {rule.approve:.0%} of the held-out rows."
    if rule.kind == "median" or rule.costs is not None or new.policy.scaling:
        return ""
    return "The new score has a scale of its own, so each cut-off has kept its odds."
