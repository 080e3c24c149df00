"""What must hold of every model. A new property is one function, and one line at the end."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from agreement import exports
from agreement.cells import LEARNERS, features
from agreement.population import USUAL_AND_HARMFUL
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import ordsvm

COVERAGE = 0.8
N_REASONS = 2


def ranks(model, levels):
    return pd.Index(model.order).get_indexer(np.asarray(levels))


def true_mae(cell, rows):
    """The weighted mean of the errors in levels, and their standard deviation."""
    errors = np.abs(ranks(cell.model, cell.model.predict(rows)) - ranks(cell.model, rows.level))
    mean = np.average(errors, weights=cell.weights_of(rows))
    return mean, np.sqrt(np.average((errors - mean) ** 2, weights=cell.weights_of(rows)))


def true_two_level_measures(cell, rows):
    """scikit-learn's, for the lowest level, which every decision calls the worse."""
    model, worst = cell.model, cell.model.order[0]
    if len(model.order) > 2:
        return {}
    is_bad, is_declined = rows.level == worst, np.asarray(model.predict(rows)) == worst
    weights = {"sample_weight": cell.weights_of(rows)}
    return {
        "auc": roc_auc_score(is_bad, model.predict_proba(rows)[worst], **weights),
        "precision": precision_score(is_bad, is_declined, zero_division=np.nan, **weights),
        "recall": recall_score(is_bad, is_declined, **weights),
    }


def chance_gap(cell, deviation):
    """How far a mean over the held-out rows may lie from that over the new rows, by chance."""
    weights = cell.weights_of(cell.new_rows)
    design_effect = np.mean(weights**2) / np.mean(weights) ** 2
    n_held_out = cell.model.training["held_out"]["rows"]
    return 4 * deviation * np.sqrt(design_effect * (1 / n_held_out + 1 / len(weights)))


def assert_same_answers(model, other, rows, tolerance):
    assert_allclose(other.predict_proba(rows), model.predict_proba(rows), rtol=0, atol=tolerance)
    assert np.mean(other.predict(rows) != model.predict(rows)) <= tolerance
    ranges, other_ranges = (x.predict_range(rows, COVERAGE).to_numpy() for x in (model, other))
    assert np.mean(other_ranges != ranges) <= tolerance


def the_model_has_learned(cell):
    """Answers that are all alike would agree with each other, and prove nothing."""
    rows = cell.new_rows
    scores = cell.model.latent_score(rows)
    assert np.corrcoef(scores, ranks(cell.model, rows.level))[0, 1] > 0.15


def like_rows_do_not_drift(cell):
    """Nor does a segment, though one trade's rows differ from all, as they did in training."""
    drift = cell.model.drift(cell.new_rows, by="trade")
    assert drift["alerts"] == []
    assert not drift["drifted"]


def unlike_rows_drift(cell):
    rows = cell.new_rows
    assert cell.model.drift(rows.assign(income=rows.income - 1.5))["drifted"]
    has_code = np.arange(len(rows)) % 8 == 0
    assert cell.model.drift(rows.assign(income=rows.income.mask(has_code, 99_999_999)))["drifted"]


def the_baseline_is_a_typical_row(cell):
    """So the contributions of the rows that the model knows average out."""
    rows = LEARNERS[cell.learner_name].baseline_rows(cell)
    lines = cell.model.explain(rows)
    if "margin" in lines:
        return  # Each row is explained at its own boundary, so they share no baseline.
    totals = lines.groupby("row").contribution.sum()
    assert abs(np.average(totals, weights=cell.weights_of(rows))) < 0.2 * totals.std()


def converting_changes_nothing(cell):
    if cell.estimator is None:
        return
    rows = cell.new_rows
    assert_array_equal(cell.model.predict(rows), cell.estimator.predict(features(rows)))
    if hasattr(cell.estimator, "predict_proba"):
        probabilities = cell.model.predict_proba(rows)[list(cell.estimator.classes_)]
        assert_allclose(probabilities, cell.estimator.predict_proba(features(rows)), atol=1e-9)


def the_unit_of_weights_changes_nothing(cell):
    if cell.situation.options.get("weight_kind") != "sampling":
        return
    # Whole numbers in the thousands become fractions far below 1.
    other = replace(cell, rows=cell.rows.assign(weight=cell.rows.weight / 30_000)).fitted().model
    assert_same_answers(cell.model, other, cell.new_rows, tolerance=2e-3)
    for name, value in cell.model.training.get("held_out", {}).items():
        assert_allclose(other.training["held_out"][name], value, atol=5e-3, err_msg=name)


def new_rows_are_approved_at_the_stated_rate(cell):
    model, rows = cell.model.configure(approve=0.4, worse="low"), cell.new_rows
    is_approved = model.predict(rows) != model.order[0]
    share = np.average(is_approved, weights=cell.weights_of(rows))
    assert_allclose(share, 0.4, atol=chance_gap(cell, np.sqrt(0.4 * 0.6)))


def recalibrating_matches_the_new_shares(cell):
    """The new rows lack most of the best level, as if times had got worse."""
    rows = cell.new_rows[:600]
    rows = rows[(rows.level != cell.model.order[-1]) | (rows.index % 3 == 0)]
    model, weights = cell.model.configure(calibration=rows, recalibrate=True), cell.weights_of(rows)
    observed = np.bincount(ranks(model, rows.level), weights) / weights.sum()
    assert_allclose(np.average(model.predict_proba(rows), 0, weights), observed, atol=1e-6)
    assert_array_equal(model.latent_score(rows), cell.model.latent_score(rows))


def evaluate_measures_the_stored_decision(cell):
    rows = cell.new_rows[:200]
    metrics = cell.model.evaluate(rows)
    assert_allclose(metrics["rank_mae"], true_mae(cell, rows)[0])
    for name, truth in true_two_level_measures(cell, rows).items():
        assert_allclose(metrics.get(name, np.nan), truth, err_msg=name)


def saving_changes_nothing(cell):
    cell.model.save("model.ordsvm")
    loaded, rows = ordsvm.load("model.ordsvm"), cell.new_rows[:100]
    assert_same_answers(cell.model, loaded, rows, tolerance=0)
    assert loaded.training == cell.model.training
    assert loaded.explain(rows[:20]).equals(cell.model.explain(rows[:20]))


def refitting_to_the_same_rows_changes_little(cell):
    """The new model has the same columns and decision, and honest held-out measures of its own."""
    model, rows = cell.model, cell.new_rows
    refitted = model.refit(cell.rows)
    assert refitted.columns == model.columns
    assert refitted.training["method"] == model.training["method"]
    printed_measures_are_the_stored_decisions(replace(cell, model=refitted))
    if model._fitted.policy.recalibration:  # A refit drops that, and keeps the share to approve.
        is_approved = ranks(model, refitted.predict(rows)) > model._fitted.boundary
        share = np.average(is_approved, weights=cell.weights_of(rows))
        assert_allclose(share, model._fitted.rule.approve, atol=chance_gap(cell, 0.5))
        return
    if cell.is_calibrated_on_sample:  # A refit calibrates on all rows, which must not be worse.
        old, new = (x.evaluate(rows)["ranked_probability_score"] for x in (model, refitted))
        assert new < 1.02 * old
        assert np.corrcoef(model.latent_score(rows), refitted.latent_score(rows))[0, 1] > 0.9
        return
    gaps = np.abs(refitted.predict_proba(rows) - model.predict_proba(rows)).to_numpy()
    assert gaps.mean() < (1e-9 if "inference" in model.training else 0.03)
    assert np.mean(refitted.predict(rows) != model.predict(rows)) < 0.12


def the_range_holds_the_prediction(cell):
    model, rows = cell.model, cell.new_rows
    predicted, true = ranks(model, model.predict(rows)), ranks(model, rows.level)
    ends = model.predict_range(rows, COVERAGE)
    low, high = ranks(model, ends.low), ranks(model, ends.high)
    assert ((low <= predicted) & (predicted <= high)).all()
    coverage = np.average((low <= true) & (true <= high), weights=cell.weights_of(rows))
    assert coverage > COVERAGE - chance_gap(cell, np.sqrt(COVERAGE * (1 - COVERAGE)))


def printed_measures_are_the_stored_decisions(cell):
    name, title = ("rank_mae", "MAE") if len(cell.model.order) > 2 else ("accuracy", "Accuracy")
    printed = re.search(rf"^{title} +([\d.]+)", str(cell.model.summary()), re.MULTILINE)
    held_out = cell.model.training["held_out"]
    assert_allclose(float(printed[1]), held_out[name], atol=1e-3)
    for name, truth in true_two_level_measures(cell, cell.new_rows).items():
        low, high = cell.model.training["held_out_intervals"][name]
        assert_allclose(held_out[name], truth, atol=1.25 * (high - low), err_msg=name)
    truth, deviation = true_mae(cell, cell.new_rows)
    assert_allclose(held_out["rank_mae"], truth, atol=chance_gap(cell, deviation))


def contributions_add_up(cell):
    """Their total is the score, less the shift of the threshold that the row has to pass next."""
    model, rows = cell.model, cell.new_rows[:50]
    lines = model.explain(rows)
    by_row = lines.groupby("row")
    totals = by_row.baseline.first() + by_row.contribution.sum()
    if "margin" in lines:
        assert_allclose(totals, by_row.margin.first(), atol=1e-8)
    if "scale" not in cell.situation.options:  # A spread adds a part of its own.
        boundaries = np.minimum(ranks(model, model.predict(rows)), len(model.thresholds) - 1)
        shifts = (model.row_thresholds(rows) - model.thresholds)[np.arange(len(rows)), boundaries]
        assert_allclose(totals, model.latent_score(rows) - shifts, atol=1e-8)


def the_deciding_column_is_a_reason(cell):
    """A column decided a row if its usual value would clearly have spared it the worst level."""
    model, worst = cell.model, cell.model.order[0]
    rows = cell.new_rows[:200]
    declined = rows[model.predict(rows) == worst]
    reasons = model.explain(declined, reasons=len(model.columns))
    assert set(reasons.row) == set(declined.index), "a declined row has no reason"
    risks = model.predict_proba(declined)[worst]
    for column, (usual, is_harmful) in USUAL_AND_HARMFUL.items():
        changed = declined.assign(**{column: 0.0 if rows[column].dtype == float else usual})
        is_spared = model.predict(changed) != worst
        # A model that memorises its rows may also dislike a value that is in truth a good one.
        is_spared &= is_harmful(declined[column]).to_numpy()
        decided = declined.index[is_spared & (model.predict_proba(changed)[worst] < risks - 0.15)]
        unexplained = decided.difference(reasons.row[reasons.column == column])
        # Where columns interact, a Shapley value can differ in sign from one column's change.
        n_allowed = 1 + len(decided) // 4
        assert len(unexplained) <= n_allowed, f"{column}: {len(unexplained)} of {len(decided)}"


def exporting_changes_nothing(cell, suffix, run, reasons=None):
    model, rows, path = cell.model, cell.new_rows[:40], Path(f"model.{suffix}")
    model.export(path, coverage=COVERAGE, reasons=reasons)
    exported = run(path, rows)
    assert_array_equal(exported.prediction, model.predict(rows))
    assert_allclose(exported.score, model.latent_score(rows), atol=1e-8)
    assert_allclose(exported.filter(regex="^p_"), model.predict_proba(rows), atol=1e-8)
    assert_array_equal(exported[["low", "high"]], model.predict_range(rows, COVERAGE))
    if reasons:
        expected = model.explain(rows, reasons=reasons).groupby("row").column.agg(list)
        cells = exported.filter(regex=r"^reason_\d+$").fillna("").to_numpy()
        given = [[name for name in line if name.strip()] for line in cells]
        assert given == [expected.get(label, []) for label in rows.index]


def exporting_keeps_the_reasons(cell, suffix, run):
    try:
        exporting_changes_nothing(cell, suffix, run, N_REASONS)
    except ordsvm.InputError:
        # If only the reasons are refused, the other answers must still be right.
        exporting_changes_nothing(cell, suffix, run)
        raise


# These are checked once for each model.
OF_THE_FIT = {
    "learning": the_model_has_learned,
    "no drift": like_rows_do_not_drift,
    "drift": unlike_rows_drift,
    "baseline": the_baseline_is_a_typical_row,
    "converting": converting_changes_nothing,
    "unit of weights": the_unit_of_weights_changes_nothing,
    "approval rate": new_rows_are_approved_at_the_stated_rate,
    "recalibrating": recalibrating_matches_the_new_shares,
}
# These are checked under every decision.
OF_EVERY_DECISION = {
    "range": the_range_holds_the_prediction,
    "measures": printed_measures_are_the_stored_decisions,
    "reasons": the_deciding_column_is_a_reason,
}
# These are slower, so each model is checked under one decision, and the decisions take turns.
OF_ONE_DECISION = {
    "evaluate": evaluate_measures_the_stored_decision,
    "contributions": contributions_add_up,
    "saving": saving_changes_nothing,
    "refit": refitting_to_the_same_rows_changes_little,
    "onnx": partial(exporting_changes_nothing, suffix="onnx", run=exports.run_onnx),
    "sql": partial(exporting_keeps_the_reasons, suffix="sql", run=exports.run_sql),
    "sas": partial(exporting_keeps_the_reasons, suffix="sas", run=exports.run_sas),
}
