"""Drift is measured without levels, laid to the right columns, and raises no false alarm."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from applicants import OPTIONS, applicants

import ordsvm
from ordsvm._reports.document import as_text

TABLE, NEW = applicants(1500, 0, 4), applicants(3000, 1).drop(columns="y")


@pytest.fixture(scope="module", params=["scorecard", "linear", "rbf"])
def model(request):
    fixed = {"linear": {"C": 1}, "rbf": {"C": 1, "gamma": 0.05}}.get(request.param, {})
    return ordsvm.train(TABLE, "y", **OPTIONS | {"method": request.param} | fixed)


def test_like_rows_raise_no_alert_however_few(model):
    found = model.drift(NEW)
    assert max(found["score_psi"], found["levels_psi"]) < 0.05
    sizes = (1, 5, 20, 60, 3000)
    assert not any(
        model.drift(NEW[start:][:size])["drifted"] for size in sizes for start in (0, 99)
    )


def test_columns_are_ranked_by_their_effect_and_not_by_their_psi(model):
    moved = NEW.assign(noise=NEW.noise + 1, schooling=NEW.schooling.replace("degree", "school"))
    found = model.drift(moved)
    assert next(iter(found["columns"])) == "schooling"
    assert "schooling" in found["alerts"]
    change = model.latent_score(moved).mean() - model.latent_score(TABLE).mean()
    assert found["score_change"] == pytest.approx(change)
    assert sum(x["score_change"] for x in found["columns"].values()) == pytest.approx(
        change, rel=0.2
    )
    assert found["levels"] == pytest.approx(np.bincount(model.predict(moved)) / len(moved))
    assert found["training_levels"] == pytest.approx(
        np.bincount(model.predict(TABLE)) / len(TABLE), abs=0.02
    )


def test_new_categories_and_missing_values_count(model):
    broken = NEW.assign(
        trade=NEW.trade.mask(NEW.index % 10 == 0, "Pilot"), age=NEW.age.mask(NEW.index % 5 == 0)
    )
    found = model.drift(broken)
    assert {"trade", "age"} <= {*found["alerts"]}
    assert found["columns"]["trade"]["new_categories"] == ["pilot"]
    assert found["columns"]["trade"]["new_share"] == pytest.approx(0.1)
    assert found["columns"]["age"]["missing"] == pytest.approx(0.2)
    assert not model.drift(broken.assign(w=1.0 * (NEW.index % 5 > 0)), weight="w")["drifted"]


def test_a_rescaled_scorecard_does_not_drift_from_its_own_rows():
    card = ordsvm.train(TABLE[["schooling", "y"]], "y", method="scorecard")
    found = card.configure(pdo=3, base_points=10.3, worse="high").drift(TABLE)
    assert found["score_psi"] < 1e-9


def test_the_command_gives_periods_a_page_json_and_a_status(model, command):
    model.save("m")
    rows = NEW.assign(month=np.repeat(pd.date_range("2024-01-01", periods=6, freq="MS"), 500))
    rows.to_csv("calm.csv", index=False)
    rows.assign(income=rows.income.mask(rows.index >= 2500, rows.income * 3)).to_csv(
        "t.csv", index=False
    )
    assert command("drift m calm.csv --by month").out.startswith("No drift in 3,000 rows")
    found = json.loads(command("drift m t.csv --by month --json --report r.html", status=3).out)
    assert [name for name, x in found["by"].items() if x["alerts"]] == ["2024-06-01"]
    assert next(iter(found["by"]["2024-06-01"]["columns"])) == "income"
    assert found == json.loads(json.dumps(model.drift("t.csv", by="month")))
    assert "2024-06-01" in Path("r.html").read_text("utf-8")
    command("drift m t.csv --by month --limit 50")
    assert "no column named 'week'" in command("drift m t.csv --by week", status=2).err


def test_the_psi_is_the_textbook_one():
    table = pd.DataFrame({"x": [*"aaabbc"] * 50, "y": [0, 0, 1, 1, 0, 1, 0, 1, 0, 1, 1, 0] * 25})
    found = ordsvm.train(table, "y", C=float("inf")).drift({"x": [*"abcc"] * 50})
    new, old = np.array([[1, 1, 2], [3, 2, 1]]) / [[4], [6]]
    assert found["columns"]["x"]["psi"] == pytest.approx((new - old) @ np.log(new / old))


def test_older_files_drift_or_say_why_not():
    saved = Path(__file__).parents[1] / "model"
    assert (
        ordsvm.load(saved / "format-2/roles.ordsvm").drift(saved / "format-2/more.csv")[
            "levels_psi"
        ]
        is None
    )
    with pytest.raises(ordsvm.InputError, match="Train again"):
        ordsvm.load(saved / "format-1/linear.ordsvm").drift(saved / "format-1/new.csv")


def curved(seed, n_rows):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 4))).add_prefix("x")
    latent = table.x0 + np.sin(2 * table.x1) * table.x2 + random.normal(size=n_rows)
    return table.assign(y=np.digitize(latent, [-0.8, 0.8]))


def test_a_model_that_knows_its_rows_by_heart_drifts_only_when_rows_change():
    table, new = curved(0, 400), curved(1, 1000)
    model = ordsvm.train(table, "y", method="laplacian", C=30, gamma=0.3)
    for rows in new, table, pd.concat([new[:400], table]):
        assert not model.drift(rows)["drifted"]
    assert "(the score)" in model.drift(new.assign(x0=new.x0 + 1.5))["alerts"]


def test_new_groups_and_rare_categories_are_no_drift():
    def clinics(seed, n_clinics):
        random, table = np.random.default_rng(seed), curved(seed, 40 * n_clinics)
        clinic = table.index % n_clinics
        return table.assign(
            clinic=clinic + 1000 * seed,
            beds=random.normal(size=n_clinics)[clinic],
            x3=table.x3 + 2 * random.normal(size=n_clinics)[clinic],
            drug=random.choice([f"d{number}" for number in range(150)], len(table)),
        )

    model = ordsvm.train(clinics(0, 10), "y", group="clinic", method="logit", C=1)
    for seed, n_clinics in enumerate([1, 3, 10, 80], 1):
        new = clinics(seed, n_clinics)
        assert not model.drift(new)["drifted"]
        assert not model.drift(new.drop(columns="clinic"))["drifted"]
    assert "x0" in model.drift(new.assign(x0=new.x0 + 1))["alerts"]


@pytest.mark.parametrize("n_in_training", [0, 2])
def test_a_flood_of_a_far_value_is_drift(n_in_training):
    table, new = curved(0, 1000), curved(1, 1000)
    table.loc[table.index < n_in_training, "x3"] = 12345.0
    model = ordsvm.train(table, "y", method="additive", C=1)
    assert "x3" in model.drift(new.assign(x3=new.x3.mask(new.index < 125, 12345.0)))["alerts"]


def test_single_precision_is_no_drift():
    table = curved(0, 600).assign(rate=np.tile([0.1, 0.2, 0.3], 200))
    found = ordsvm.train(table, "y", method="logit", C=1).drift(table.astype({"rate": "float32"}))
    assert found["columns"]["rate"]["psi"] < 1e-9
    assert found["columns"]["rate"]["outside_range"] == 0


@pytest.mark.parametrize(
    ("name", "labels", "is_period"),
    [
        ("channel", ["branch", "broker"], False),
        ("band", [1, 2], False),
        ("sold", ["2024-Q1", "2024-Q2"], True),
        ("saleMonth", [1, 2], True),
    ],
)
def test_only_periods_raise_alerts(name, labels, is_period):
    table = curved(0, 1000)
    model = ordsvm.train(table, "y", method="logit", C=1)
    found = model.drift(table.assign(**{name: np.take(labels, table.x0 > 0)}), by=name)
    assert found["drifted"] == is_period != bool(found["notes"])


@pytest.mark.filterwarnings("ignore:Left out .* rows for a missing value")
def test_rows_that_a_formula_left_out_are_no_drift():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"pay": random.lognormal(size=3000), "debt": random.normal(size=3000)})
    table["y"] = np.digitize(np.log(table.pay) + random.logistic(size=3000), [-1, 1])
    # Those with low pay all leave a gap, and have a trade that no complete row has.
    table["trade"] = np.where(table.pay < 0.4, "none", random.choice(["baker", "clerk"], 3000))
    table.loc[table.pay < 0.7, "debt"] = np.nan
    table.loc[0, ["pay", "debt"]] = 0, np.nan
    model = ordsvm.train(table[:1500], formula="y ~ log(pay) + debt + trade")
    later = table[1500:]
    assert not model.drift(later)["drifted"]
    assert model.drift(later.assign(debt=np.nan))["alerts"] == ["debt"]
    assert model.drift(later.assign(trade="none"))["alerts"] == ["trade"]


def test_a_wide_table_prints_its_most_drifted_columns_and_reports_them_all(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(600, 40))).add_prefix("col")
    rows["y"] = np.digitize(rows.loc[:, :"col19"].sum(axis=1), [-2, 2])
    model = ordsvm.train(rows, "y", method="linear", C=1)
    moved = rows.assign(col38=rows.col38 + 0.3, col39=rows.col39 + 1)
    for result in model.drift(moved), model.evaluate(moved, details=True):
        printed = as_text(result.blocks)
        names = [line.split()[0] for line in printed.splitlines() if re.match(r"col\d+ ", line)]
        assert (names[:2], len(names)) == (["col39", "col38"], 10)
        assert "Not shown: 30 more columns." in printed
        assert len(result.get("drift", result)["columns"]) == 40
    model.drift(moved).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(f">{name}<" in page for name in model.columns)
