"""The view of a model with two levels, and the figures of a model that has points."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from msgspec import structs
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve

import ordsvm
from ordsvm._model.training_record import OlderMeasures
from ordsvm._reports.document import as_text
from ordsvm._reports.performance import held_out_measures
from ordsvm._reports.two_levels import held_out_table
from ordsvm._training import compare

ORDER = ["good", "bad"]


def loans(n_rows, seed, bad_past=1.0):
    random = np.random.default_rng(seed)
    debt, region = random.normal(size=n_rows).round(1), random.choice(["north", "south"], n_rows)
    noise = random.logistic(size=n_rows) * np.where(region == "north", 1.5, 0.7)
    status = np.where(1.5 * debt + (region == "north") + noise > bad_past, "bad", "good")
    return pd.DataFrame({"debt": debt, "region": region, "status": status})


@pytest.fixture(scope="module")
def card():
    return ordsvm.train(loans(1500, 0), "status", ORDER, method="scorecard", worse="high")


def new_axes():
    return Figure().add_subplot()


def true_measures(model, rows, level, weights=None):
    is_level, is_predicted = rows.status == level, np.asarray(model.predict(rows)) == level
    chances = model.predict_proba(rows)[level]
    false_rates, true_rates, _ = roc_curve(is_level, chances, sample_weight=weights)
    return {
        "auc": roc_auc_score(is_level, chances, sample_weight=weights),
        "ks_1": np.abs(true_rates - false_rates).max(),
        "precision": precision_score(is_level, is_predicted, sample_weight=weights),
        "recall": recall_score(is_level, is_predicted, sample_weight=weights),
    }


@pytest.mark.parametrize(
    ("options", "level"),
    [
        ({"method": "scorecard"}, "bad"),
        ({"method": "scorecard", "worse": "low"}, "good"),
        ({"formula": "status ~ debt", "scale": ["region"]}, "bad"),
        ({"formula": "status ~ debt", "nominal": ["region"]}, "bad"),
    ],
)
def test_measures_are_scikit_learns_under_weights_ties_and_a_cost(options, level):
    model = ordsvm.train(loans(600, 0), "status", ORDER, **options).configure(cost=[[0, 1], [3, 0]])
    rows = loans(500, 1).assign(w=np.random.default_rng(2).uniform(0.2, 3, 500))
    metrics = model.evaluate(rows, weight="w")
    for name, truth in true_measures(model, rows, level, rows.w).items():
        assert metrics[name] == pytest.approx(truth)
        assert metrics[f"{name}_low_95"] < truth < metrics[f"{name}_high_95"]
    held_out = model.configure(calibration=rows).training["held_out"]
    for name, truth in true_measures(model, rows, level).items():
        assert held_out[name] == pytest.approx(truth)
    assert f"Precision for {level}" in as_text(metrics.blocks)


def test_the_aucs_intervals_are_delongs(card):
    rows = loans(2000, 3)
    scores, is_bad = card.latent_score(rows), (rows.status == "bad").to_numpy()
    wins = (1 + np.sign(np.subtract.outer(scores[is_bad], scores[~is_bad]))) / 2
    variance = sum(means.var(ddof=1) / len(means) for means in (wins.mean(0), wins.mean(1)))
    width = 2 * 1.96 * variance**0.5
    metrics = card.evaluate(rows)
    assert metrics["auc_high_95"] - metrics["auc_low_95"] == pytest.approx(width, rel=0.15)
    low, high = card.configure(calibration=rows).training["held_out_intervals"]["auc"]
    assert high - low == pytest.approx(width, rel=0.3)  # thirty blocks give a rough error

    copies = rows.assign(customer=range(2000)).loc[rows.index.repeat(4)]
    grouped = card.evaluate(copies, group="customer")
    assert grouped["auc_high_95"] - grouped["auc_low_95"] == pytest.approx(width, rel=0.15)


def test_an_undefined_measure_is_left_out_and_said_to_be_so(card, tmp_path):
    lenient, rows = card.configure(cutoffs=0), loans(300, 4)
    assert "precision" not in lenient.training["held_out"]
    details = lenient.evaluate(rows.assign(old=rows.status), by="status", incumbent="old")
    json.dumps([details, lenient.training], allow_nan=False)
    assert re.search("Precision for bad +undefined +1.000", as_text(details.blocks))
    assert "No row is predicted bad" in as_text(details.blocks)
    assert not {"auc", "precision", "recall"} & set(details["by"]["good"]["metrics"])

    # No resample can show how far from zero the recall may truly be.
    wilson = stats.binomtest(0, sum(rows.status == "bad")).proportion_ci(method="wilson")
    assert details["metrics"]["recall_high_95"] == pytest.approx(wilson.high)

    good_rows = rows[rows.status == "good"]
    assert re.search("AUC +undefined", as_text(card.evaluate(good_rows).blocks))
    card.report(tmp_path / "page.html", good_rows)
    assert "nothing to rank" in (tmp_path / "page.html").read_text("utf-8")


def test_tables_leave_out_what_two_levels_do_not_have(card):
    rows = loans(300, 4)
    details = card.evaluate(rows, by="region")
    assert {"rank_mae", "within_one_accuracy", "range_width"} <= set(details["metrics"])
    assert not re.search("MAE|Within one|Ranges|kappa", as_text(details.blocks))
    assert "Ranges that hold" in as_text(card.evaluate(rows, coverage=0.8).blocks)


def test_a_file_without_held_out_rows_shows_what_it_has(card):
    stored = OlderMeasures(held_out={"rows": 9, "accuracy": 0.7, "somers_d": 0.5})
    training = structs.replace(card._fitted.training, older_measures=stored)
    older = replace(card._fitted, held_out=None, training=training)
    rows = held_out_table(older, held_out_measures(older)).rows
    assert rows == [["AUC", "0.750"], ["Gini coefficient", "0.500"], ["Accuracy", "0.700"]]


def test_methods_are_compared_by_auc_though_a_level_is_rare(monkeypatch):
    monkeypatch.setattr(compare, "FAMILIES", ())
    monkeypatch.setattr(compare, "_GRID_OF_C", (1.0,))
    rows = loans(400, 5, bad_past=4.5)
    frame = ordsvm.compare(rows, "status", ORDER, metric=None)
    assert (frame.attrs["metric"], frame.index[-1]) == ("auc", "constant")
    assert frame.auc["constant"] == 0.5
    assert np.isnan(frame.precision["constant"])
    best_possible = roc_auc_score(rows.status == "bad", 1.5 * rows.debt + (rows.region == "north"))
    assert_allclose(frame.auc[:-1], best_possible, atol=0.07)
    assert_allclose(frame.behind, frame.auc.max() - frame.auc)


@pytest.mark.parametrize("order", [ORDER, ORDER[::-1]])
def test_a_card_with_no_stated_worse_end_measures_the_bad_level_in_either_order(order):
    model, rows = ordsvm.train(loans(600, 0), "status", order, method="scorecard"), loans(500, 1)
    metrics = model.evaluate(rows)
    for name, truth in true_measures(model, rows, "bad").items():
        assert metrics[name] == pytest.approx(truth)
    assert "Recall for bad" in str(model.summary())


@pytest.mark.parametrize("n_levels", [2, 3])
def test_a_saved_scorecard_draws_its_bins(n_levels, tmp_path):
    rows, order = loans(1500, 0), ["best", *ORDER][-n_levels:]
    if n_levels == 3:
        rows.loc[(rows.status == "good") & (rows.index % 2 == 0), "status"] = "best"
    bins = {"debt": [-0.5, 0.5]}
    model = ordsvm.train(rows, "status", order, method="scorecard", worse="high", bins=bins)
    model.configure(boundary="good").save(tmp_path / "card.ordsvm")
    model = ordsvm.load(tmp_path / "card.ordsvm")

    axes = model.plot("effect", column="debt", ax=new_axes())
    by_bin = (rows.status == "bad").groupby(np.digitize(rows.debt, [-0.5, 0.5]))
    shown = [text.get_text() for text in axes.texts if text.get_text().endswith("%")]
    assert shown == [f"{share:.1%}" for share in (*(by_bin.size() / 1500), *by_bin.mean())]
    points = model.scorecard().query("column == 'debt' and kind == 'interval'").points
    assert_allclose([bar.get_width() for bar in axes.containers[-1]], points)
    model.report(tmp_path / "page.html")
    assert 'alt="The bins of debt"' in (tmp_path / "page.html").read_text("utf-8")


def test_a_model_with_a_scaling_is_drawn_in_points():
    rows = loans(600, 0)
    model = ordsvm.train(rows, "status", ORDER, formula="status ~ .")
    model = model.configure(worse="high", pdo=40, cutoffs=400)
    axes = model.plot("scores", rows, ax=new_axes())
    low, high = axes.get_xlim()
    assert axes.get_xlabel() == "Points"
    assert (
        low < np.quantile(model.points(rows), 0.01) < np.quantile(model.points(rows), 0.99) < high
    )
    assert axes.collections[0].get_segments()[0][0, 0] == pytest.approx(400)

    debts, changes = model.plot("effect", column="debt", ax=new_axes()).lines[-1].get_data()
    points = model.points(pd.DataFrame({"debt": debts, "region": "north"}))
    assert_allclose(np.diff(changes), np.diff(points))

    riskier = rows.assign(debt=rows.debt + 0.5)
    change = model.plot("drift", riskier, ax=new_axes()).patches[0].get_width()
    assert change == pytest.approx(np.mean(model.points(riskier) - model.points(rows)), rel=0.02)
