"""A refit keeps a model's recipe, and learns everything else from the new rows."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import ordsvm
from ordsvm._cli.app import app

LEVELS = ["poor", "fair", "good"]
SIZES = ["S", "M", "L"]
BIN_FIELDS = ["column", "kind", "low", "high", "value"]


def applicants(n_rows=500, seed=0, debt_slope=-1.0, shift=0.0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": random.normal(size=n_rows).round(2),
            "debt": random.normal(size=n_rows).round(2),
            "home": random.choice(["own", "rent", "other"], n_rows),
            "size": random.choice(SIZES, n_rows),
            "zip": random.choice([10, 20, 30], n_rows),
        }
    )
    merit = 1.5 * rows.income + debt_slope * rows.debt + shift + random.logistic(size=n_rows)
    merit += rows.home.map({"own": 1.2, "rent": -1.2, "other": 0})
    merit += 0.7 * rows["size"].map(SIZES.index) - 0.7 + 1.0 * (rows.zip == 20)
    return rows.assign(grade=np.take(LEVELS, np.digitize(merit, [-1, 1.5])))


def trained(rows=None, **options):
    roles = {"size": SIZES, "zip": "category"}
    rows = applicants() if rows is None else rows
    return ordsvm.train(rows, "grade", LEVELS, **{"roles": roles} | options)


def reloaded(model, folder):
    model.save(folder / "model.ordsvm")
    return ordsvm.load(folder / "model.ordsvm")


@pytest.fixture(scope="module")
def card():
    return trained(method="scorecard", increasing=["income"])


@pytest.fixture(scope="module")
def linear():
    return trained(method="linear")


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"method": "linear", "loss": "hinge", "boundaries": "adjacent", "C": 0.5}, 1e-9),
        ({"method": "logit", "link": "probit", "seed": 3}, 1e-9),
        ({"method": "additive", "decreasing": ["debt"], "parallel": False}, 1e-9),
        ({"method": "scorecard", "max_columns": 3}, 1e-9),
        ({"formula": "grade ~ . - debt + home:income", "scale": ["home"]}, 1e-9),
        ({"formula": "grade ~ income + (1 | home)", "quadrature": 5}, 1e-9),
        ({"method": "pairs"}, 0.05),
        ({"method": "learned"}, 0.05),
        ({"method": "rbf"}, 0.05),
    ],
    ids=lambda value: str(next(iter(value.values()))) if isinstance(value, dict) else "",
)
def test_the_same_rows_give_the_model_back_twice_over(options, tolerance, tmp_path):
    rows = applicants(420)
    model = refitted = trained(rows, **options)
    for _ in range(2):
        refitted = reloaded(refitted, tmp_path).refit(rows[[*model.columns, "grade"]])
    assert refitted.columns == model.columns
    assert_allclose(refitted.predict_proba(rows), model.predict_proba(rows), atol=tolerance)
    for key in "method", "C", "gamma", "loss", "boundaries", "link", "quadrature", "parallel":
        assert refitted.training.get(key) == model.training.get(key), key
    assert refitted.training["candidates_tried"] == 1


def test_plenty_of_rows_are_all_tested_and_give_much_the_same_model():
    rows = applicants(1500)
    model = trained(rows, method="additive")
    refitted = model.refit(rows)
    assert_allclose(refitted.predict_proba(rows), model.predict_proba(rows), atol=0.02)
    before, after = model.training["held_out"], refitted.training["held_out"]
    assert after["rows"] == 1500
    assert after["somers_d"] == pytest.approx(before["somers_d"], abs=0.01)


def test_a_stated_model_is_the_one_that_train_gives_on_the_new_rows():
    formula, later = "grade ~ ns(income, df=2) + debt + home", applicants(seed=1, debt_slope=1)
    refitted = trained(formula=formula).refit(later)
    assert_frame_equal(refitted.coef_table(), trained(later, formula=formula).coef_table())


def test_the_reference_category_stays_when_the_new_table_has_no_types():
    rows = applicants()
    typed = rows.assign(home=pd.Categorical(rows.home, ["rent", "own", "other"]))
    model = trained(typed, formula="grade ~ home")
    assert_frame_equal(model.refit(rows).coef_table(), model.coef_table())


def test_columns_keep_their_names_roles_and_missing_codes():
    rows = applicants()
    model = trained(rows, method="linear", C=1, drop=["debt"], reading={"missing": {"income": 77}})
    later = applicants(seed=1)
    later.loc[:40, "income"] = 77
    with_gaps = later.replace(77, np.nan)
    expected = trained(with_gaps, method="linear", C=1, drop=["debt"])
    untidy = later.assign(answer=later.grade).rename(columns=str.upper).iloc[:, ::-1]
    refitted = model.refit(untidy)
    assert (refitted.target, refitted.columns) == ("grade", model.columns)
    assert_allclose(refitted.predict_proba(later), expected.predict_proba(with_gaps), atol=1e-9)


def test_a_refit_takes_further_missing_codes(linear):
    later = applicants(seed=1)
    later.loc[:40, "debt"] = -1.2345
    refitted = linear.refit(later, reading={"missing": {"debt": [-1.2345]}})
    expected = linear.refit(later.replace(-1.2345, np.nan))
    assert_allclose(
        refitted.latent_score(later), expected.latent_score(later.replace(-1.2345, np.nan))
    )


def test_weights_and_time_are_read_again():
    def dated(seed):
        rows = applicants(seed=seed)
        return rows.assign(month=np.arange(len(rows)) // 50, cases=1 + 3 * (rows.grade == "poor"))

    options = {"method": "logit", "C": 1, "weight": "cases", "weight_kind": "counts"}
    model, later = trained(dated(0), time="month", **options), dated(1)
    expected = trained(later, time="month", **options)
    assert model.refit(later).training["held_out"] == pytest.approx(expected.training["held_out"])
    with pytest.raises(ordsvm.InputError, match="no column named 'cases', 'month'"):
        model.refit(applicants())


def test_the_held_out_record_is_of_the_new_rows():
    """This kernel knows its own rows by heart, and the new levels are noise."""
    model, later = trained(method="laplacian", C=30, gamma=1), applicants(300, seed=1)
    later["grade"] = np.random.default_rng(0).permutation(later.grade)
    held_out = model.refit(later).training["held_out"]
    assert held_out["rows"] == 300
    assert abs(held_out["somers_d"]) < 0.15


def test_a_small_table_is_not_flattered_by_the_kernel_that_it_taught():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 15))).add_prefix("noise")
    rows = applicants(150).join(noise)
    model = trained(rows, method="learned")
    assert model.refit(rows).training["held_out"] == pytest.approx(model.training["held_out"])


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_a_small_card_is_not_flattered_by_the_rows_that_chose_its_bins():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 20))).add_prefix("noise")
    rows = applicants(300).join(noise)
    card = trained(rows, method="scorecard").configure(pdo=30, worse="high", approve=0.6)
    refitted = card.refit(rows[::-1])
    assert refitted.training["held_out"] == pytest.approx(card.training["held_out"])
    assert_allclose(refitted.thresholds, card.thresholds)

    # The levels tell nothing here, though groups that were chosen by them seem to.
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.choice([*"abcdefghijklmnopqrst"], 300) for name in "uvw"})
    rows["grade"] = random.choice(LEVELS, 300)
    bins = {}
    for name in "uvw":
        by_mean = rows.grade.map(LEVELS.index).groupby(rows[name]).mean().sort_values().index
        bins[name] = [[*by_mean[:10]], [*by_mean[10:]]]
    card = trained(rows, method="scorecard", roles={}, bins=bins)
    assert card.refit(rows[10:]).training["held_out"]["somers_d"] < 0.1


def test_a_card_keeps_its_bins_and_directions_and_learns_new_points(card):
    later = applicants(2000, seed=1, debt_slope=1)
    later = later[(later.home != "own") & (later.income > 0)]
    with pytest.warns(UserWarning, match="bins of 'income', 'home' have no rows"):
        refitted = card.refit(later)
    before, after = card.scorecard(), refitted.scorecard()
    assert_frame_equal(after[BIN_FIELDS], before[BIN_FIELDS])

    def steps(table, column):
        return np.diff(table.points[(table.column == column) & (table.kind == "interval")])

    assert (steps(after, "income") >= 0).all()
    assert steps(before, "debt").sum() < 0 < steps(after, "debt").sum()


def test_a_card_says_when_a_category_is_new_or_a_column_is_constant(card):
    later = applicants(seed=1)
    with pytest.warns(UserWarning, match="does not list some categories that 'home'"):
        card.refit(later.assign(home=later.home.mask(later.index < 30, "boat")))
    with pytest.warns(UserWarning, match="bins of 'debt' have no rows"):
        assert card.refit(later.assign(debt=0.0)).columns == card.columns


def test_points_cutoffs_and_reasons_stay(card):
    scaling = {"base_points": 500, "base_odds": 1, "pdo": 40, "boundary": "poor", "worse": "low"}
    old = card.configure(**scaling, cutoffs=[520, 610], reasons={"debt": ("D1", "High debt")})
    later = applicants(1500, seed=1, shift=-1)
    refitted = old.refit(later)
    points = refitted.points(later)
    assert (refitted.predict(later) == np.take(LEVELS, np.digitize(points, [520, 610], True))).all()
    odds = 1 / refitted.predict_proba(later)["poor"] - 1
    assert_allclose(odds, 2 ** ((points - 500) / 40), rtol=1e-6)
    assert "D1" in set(refitted.explain(later[:50], reasons=3).reason_code)


def test_cutoffs_without_points_keep_their_odds(linear):
    def chance_at_first_cutoff(model):
        line = applicants(1).loc[[0] * 4001].assign(income=np.linspace(-2.5, 2.5, 4001))
        chances = model.predict_proba(line)["poor"].to_numpy()
        return np.interp(model.thresholds[0], model.latent_score(line), chances)

    old = linear.configure(cutoffs=linear.thresholds + 0.2)
    refitted = old.refit(applicants(seed=1, shift=-1))
    assert chance_at_first_cutoff(refitted) == pytest.approx(chance_at_first_cutoff(old), abs=1e-4)


def test_a_cost_and_a_metric_still_decide(linear):
    later, cost = applicants(seed=1, shift=-1), [[0, 5, 10], [1, 0, 5], [2, 1, 0]]
    expected = linear.refit(later).predict(later, cost=cost)
    assert (linear.configure(cost=cost).refit(later).predict(later) == expected).all()
    options = {"method": "logit", "C": 1, "metric": "macro_mae"}
    expected = trained(later, **options).predict(later)
    assert (trained(**options).refit(later).predict(later) == expected).all()


def test_the_share_to_approve_is_set_again_and_a_recalibration_is_dropped(card):
    later = applicants(1500, seed=1, shift=-1.5)
    old = card.configure(worse="low", boundary="poor", approve=0.6)
    refitted = old.refit(later)
    assert np.mean(refitted.predict(later) != "poor") == pytest.approx(0.6, abs=0.03)
    recalibrated = card.configure(calibration=applicants(seed=2, shift=1), recalibrate=True)
    assert_allclose(recalibrated.refit(later).points(later), card.refit(later).points(later))


def test_one_level_for_all_is_judged_by_the_rule_that_is_kept():
    random = np.random.default_rng(0)
    debt = random.random(3000)
    rows = pd.DataFrame({"debt": debt, "bad": random.random(3000) < 0.2 * debt**2})
    with pytest.warns(UserWarning, match="is their median"):
        card = ordsvm.train(rows, "bad", method="scorecard", worse="high")
    with pytest.warns(UserWarning, match="is their median"):
        card.refit(rows)
    assert card.configure(approve=0.7).refit(rows).predict(rows).any()
    with pytest.warns(UserWarning, match="stored cut-offs give"):
        card.configure(cutoffs=0).refit(rows)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda rows: rows[rows.grade != "fair"], "no rows of the level 'fair'"),
        (lambda rows: rows.drop(columns="debt"), "no column named 'debt'"),
        (lambda rows: rows.drop(columns="grade"), "no column named 'grade'"),
        (lambda rows: rows.replace("fair", "so-so"), "'so-so'.* not one of the levels"),
        (lambda rows: rows.replace("M", "XL"), "not in the order given"),
        (lambda rows: rows[:12], "at least 30 rows"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: rows.assign(debt=1.0), "keeps every column.*'debt'"),
        (lambda rows: rows.assign(debt=rows.home), "'debt'"),
    ],
)
def test_bad_rows_are_refused(linear, spoil, words):
    with pytest.raises(ordsvm.InputError, match=words):
        linear.refit(spoil(applicants(seed=1)))


def test_a_model_without_a_recipe_says_what_to_do(tmp_path):
    rows = applicants()
    for path in sorted((Path(__file__).parents[1] / "model").glob("format-[123]/*.ordsvm"))[::4]:
        with pytest.raises(ordsvm.InputError, match=r"no recipe to refit.*ordsvm fit"):
            reloaded(ordsvm.load(path), tmp_path).refit(rows)
    svm = ordsvm.LinearOrdinalSVC(order=LEVELS).fit(rows[["income"]], rows.grade)
    with pytest.raises(ordsvm.InputError, match="from_estimator"):
        ordsvm.Model.from_estimator(svm, rows, "grade").refit(rows)


def test_a_damaged_recipe_is_refused(card, tmp_path):
    card.save(tmp_path / "whole.ordsvm")
    with (
        zipfile.ZipFile(tmp_path / "whole.ordsvm") as whole,
        zipfile.ZipFile(tmp_path / "damaged.ordsvm", "w") as damaged,
    ):
        description = json.loads(whole.read("model.json"))
        description["training"]["recipe"]["members"][0]["variances"].pop()
        for name in whole.namelist():
            is_description = name == "model.json"
            damaged.writestr(name, json.dumps(description) if is_description else whole.read(name))
    with pytest.raises(ordsvm.InputError, match=r"recipe .* is damaged"):
        ordsvm.load(tmp_path / "damaged.ordsvm").refit(applicants())


def test_the_command_says_what_changed_and_keeps_the_old_file(card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    card.save("old.ordsvm")
    saved, later = Path("old.ordsvm").read_bytes(), applicants(800, seed=1, debt_slope=1)
    later.to_csv("later.csv", index=False, sep=";", decimal=",")

    def run(*arguments):
        return CliRunner().invoke(app, ["refit", "old.ordsvm", "later.csv", *arguments], obj=[])

    lines = run("-o", "new.ordsvm", "--report", "new.html").stdout.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 80
    assert "What the refit changed" in Path("new.html").read_text("utf-8")

    changes = json.loads(run("-o", "new.ordsvm", "--json").stdout)["changes"]
    new = ordsvm.load("new.ordsvm")
    assert changes["rows"] == {"before": 500, "after": 800}
    assert changes["held_out"]["after"] == new.training["held_out"]
    assert changes["points"][0]["name"].startswith("debt: ")
    assert_allclose(
        changes["levels"]["changed"], np.mean(new.predict(later) != card.predict(later))
    )
    assert_allclose(changes["old_model_on_new_rows"]["rank_mae"], card.evaluate(later)["rank_mae"])

    assert "also an input" in str(run("-o", "old.ordsvm").exception)
    assert Path("old.ordsvm").read_bytes() == saved
