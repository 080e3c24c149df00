"""`evaluate`: its measures against SciPy and scikit-learn, its intervals by simulation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ordsvm
from ordsvm import metrics


def drawn(n, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"income": random.normal(50, 10, n).round(), "region": random.choice(["N", "S"], n)}
    )
    latent = 0.12 * table.income + (table.region == "S") + random.logistic(size=n)
    return table.assign(y=np.digitize(latent, [6, 10.5]))


@pytest.fixture(scope="module")
def model():
    return ordsvm.train(drawn(30_000, 0), "y", C=np.inf)


def test_measures_are_those_of_scipy_and_scikit_learn_and_counts_are_rows(model):
    table = drawn(300, 1).assign(w=np.arange(300) % 3 + 1)
    rows = table.loc[table.index.repeat(table.w)]
    found, scores, probabilities = (
        model.evaluate(table, weight="w", weight_kind="counts"),
        model.latent_score(rows),
        model.predict_proba(rows),
    )
    ks = [stats.ks_2samp(scores[rows.y <= k], scores[rows.y > k]).statistic for k in (0, 1)]
    assert found["somers_d"] == pytest.approx(stats.somersd(rows.y, scores).statistic)
    assert_allclose(
        [[found["ks_1"], found["ks_2"]], metrics.ks_statistic(rows.y, scores)], [ks, ks]
    )
    assert found["log_loss"] == pytest.approx(log_loss(rows.y, probabilities))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(rows.y, probabilities))
    assert metrics.somers_d(rows.y > 0, scores) == pytest.approx(
        2 * roc_auc_score(rows.y > 0, scores) - 1
    )
    assert found == pytest.approx(model.evaluate(rows), abs=0.003)  # its scores have other bins


def test_scorers_look_through_a_pipeline():
    X, y = ordsvm.datasets.make_ratings(200, 3, random_state=0)
    pipeline = make_pipeline(StandardScaler(), ordsvm.OrdinalLogit()).fit(X, y)
    scores = pipeline[1].latent_score(pipeline[0].transform(X))
    expected = (
        stats.somersd(y, scores).statistic,
        metrics.ks_statistic(y, scores).mean(),
        -log_loss(y, pipeline.predict_proba(X)),
    )
    assert_allclose(
        [
            metrics.get_scorer(x)(pipeline, X, y)
            for x in ("somers_d", "ks_statistic", "neg_log_loss")
        ],
        expected,
    )


@pytest.fixture(scope="module")
def truth(model):
    return model.evaluate(drawn(200_000, 1))


@pytest.mark.parametrize("uses", [{}, {"group": "g"}, {"weight": "w"}])
def test_intervals_cover_and_the_calibration_test_has_its_size(model, truth, uses):
    covered, p_values = [], []
    for seed in range(2, 42):
        table = drawn(500, seed).assign(
            g=range(500), w=np.random.default_rng(-seed % 999).exponential(size=500)
        )
        found = model.evaluate(
            pd.concat([table] * (4 if "group" in uses else 1)), details=True, **uses
        )
        each = found["metrics"]
        covered += [
            each[f"{x}_low_95"] < truth[x] < each[f"{x}_high_95"]
            for x in ("somers_d", "log_loss", "rank_mae")
        ]
        p_values += [level["p_value"] for level in found["calibration"]]
    assert 0.88 < np.mean(covered) < 1
    assert 0.1 < np.mean(np.array(p_values) < 0.2) < 0.3


def test_drift_is_measured_and_a_change_of_units_warned_of(model):
    old, new = drawn(30_000, 0), drawn(2000, 1)
    new = new.assign(income=new.income + 15, region=new.region.mask(new.index < 200, "East"))
    with pytest.warns(UserWarning, match="does not know"):
        found = model.evaluate(new, details=True)
    edges = np.quantile(old.income[::2], np.arange(1, 10) / 10, method="inverted_cdf")
    before, after = (np.bincount(np.searchsorted(edges, x.income)) / len(x) for x in (old, new))
    income, region = found["drift"]["columns"].values()
    assert income["psi"] == pytest.approx(
        stats.entropy(before, after) + stats.entropy(after, before)
    )
    assert income["outside_range"] == pytest.approx((new.income > old.income.max()).mean())
    assert (region["new_share"], region["new_categories"]) == (pytest.approx(0.1), ["east"])
    assert (
        found["drift"]["score_psi"]
        > 0.25
        > 0.001
        > model.evaluate(old, details=True)["drift"]["score_psi"]
    )
    with pytest.warns(UserWarning, match="'income' is far outside"):
        model.predict(old.assign(income=old.income * 1000))


def test_costs_decide(model, tmp_path):
    table, matrix = drawn(3000, 1), np.array([[0, 1, 5], [2, 0, 1], [30, 20, 0]])
    expected = (model.predict_proba(table).to_numpy() @ matrix).argmin(axis=1)
    frame = pd.DataFrame(matrix, ["0", "1", "2"], ["0", "1", "2"])
    frame.iloc[::-1].to_csv(tmp_path / "labelled.csv", sep=";")
    frame.to_csv(tmp_path / "bare.csv", header=False, index=False)
    for cost in matrix, frame.iloc[:, ::-1], tmp_path / "labelled.csv", str(tmp_path / "bare.csv"):
        assert_array_equal(model.predict(table, cost=cost), expected)
    assert model.evaluate(table, cost=matrix)["mean_cost"] == pytest.approx(
        matrix[table.y, expected].mean()
    )
    assert 2 in model.predict(table, cost="balanced")
    assert model.evaluate(table, cost="balanced")["macro_mae"] < model.evaluate(table)["macro_mae"]
    with pytest.raises(ordsvm.InputError, match="3 × 3"):
        model.predict(table, cost="cheap")


def test_segments_and_the_incumbent(model, command):
    table = drawn(2000, 1)
    table = table.assign(
        day=pd.date_range("2024-01-01", periods=2000, freq="h"),
        same=model.predict(table),
        old=700 - table.income,
    )
    by_region = model.evaluate(table, by="region")["by"]
    assert by_region["S"]["metrics"] == model.evaluate(table[table.region == "S"])
    same, old = (model.evaluate(table, incumbent=x)["incumbent"] for x in ("same", "old"))
    assert same["difference"]["rank_mae_low_95"] == same["difference"]["rank_mae_high_95"] == 0
    assert old["reversed"]
    assert old["metrics"]["somers_d"] == pytest.approx(metrics.somers_d(table.y, table.income))
    assert old["difference"]["somers_d_low_95"] > 0
    table.to_csv("later.csv", index=False)
    model.save("m")
    found = json.loads(
        command(
            "evaluate m later.csv --by day --incumbent old --cost balanced --report r.html --json"
        ).out
    )
    assert [*found["by"]] == ["2024-01", "2024-02", "2024-03"]
    assert "2024-01-01 to 2024-03-24" in Path("r.html").read_text()
    assert "\n2," in command("predict m later.csv --cost balanced").out
    assert "--incumbent-order" in command("evaluate m later.csv --incumbent region", 2).err
    assert (
        "Beside the incumbent"
        in command("evaluate m later.csv --incumbent region --incumbent-order N,S").out
    )
