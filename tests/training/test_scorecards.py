"""A scorecard's bins, its table and the editing of it, and what a model can be told to hold."""

import io
import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from applicants import OPTIONS, SCHOOLING, applicants, lines_by_hand, totals_by_hand
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import ordsvm
from ordsvm import InputError, train
from ordsvm._training.families.scorecard.bins import _roundest

pytestmark = pytest.mark.filterwarnings("ignore:The predicted level is")
TABLE, NEW = applicants(), applicants(400, 1)
COMMAND = (
    "--target y --missing enquiries=-9,-7 --role 'schooling=ordered:" + ",".join(SCHOOLING) + "'"
)


@pytest.fixture(scope="module")
def model():
    return train(TABLE, "y", worse="high", **OPTIONS)


def points_along(card, column):
    return card.points[(card.column == column) & card.kind.isin(["interval", "group"])].to_numpy()


@pytest.mark.parametrize(
    "scaling", [{}, {"worse": "low"}, {"pdo": 7, "base_points": 99.5, "base_odds": 1}]
)
def test_a_total_is_the_sum_of_whole_lines_and_gives_the_odds_and_the_level(model, scaling):
    rescaled = model.configure(**scaling)
    card, points = rescaled.scorecard(), rescaled.points(NEW)
    assert not (card.points % 1).any()
    assert_array_equal(points, totals_by_hand(card, NEW))
    given = {"pdo": 20, "base_points": 600, "base_odds": 50, "worse": "high"} | scaling
    good, bad = rescaled.predict_proba(NEW).to_numpy().T[:: 1 if given["worse"] == "high" else -1]
    assert_allclose(
        good / bad, given["base_odds"] * 2 ** ((points - given["base_points"]) / given["pdo"]), 1e-8
    )
    cutoff = card.points[card.kind == "cutoff"].item()
    assert_array_equal(
        rescaled.predict(NEW), points < cutoff if given["worse"] == "high" else points > cutoff
    )
    assert_frame_equal(
        rescaled.configure(pdo=20, base_points=600, base_odds=50, worse="high").scorecard(),
        model.scorecard(),
    )
    assert rescaled.predict_proba(TABLE)[1].mean() == pytest.approx(TABLE.y.mean(), abs=0.01)


@pytest.mark.parametrize("n_levels", [2, 5])
def test_the_table_counts_the_training_rows(n_levels):
    table = applicants(1500, 2, n_levels).assign(w=np.tile([0.5, 1, 2.5], 500))
    card = train(table, "y", weight="w", **OPTIONS).scorecard(boundary=0, worse="high")
    for name, labels in lines_by_hand(card, table).items():
        counts = pd.crosstab(labels, table.y, table.w, aggfunc="sum").fillna(0)
        lines, rows = card.loc[counts.index], counts.sum(axis=1)
        assert_allclose(lines[["rows", "share"]], np.column_stack([rows, rows / rows.sum()]))
        assert_allclose(lines.filter(like="share_"), counts.div(rows, axis=0))
        good, bad = counts[0], rows - counts[0]
        if (good * bad).all():
            good, bad = good / good.sum(), bad / bad.sum()
            assert_allclose(lines.woe, np.log(good / bad), err_msg=name)
            assert_allclose(lines.iv, (good - bad) @ np.log(good / bad))


def test_bins_are_round_large_enough_and_follow_the_data(model):
    card = model.scorecard()
    assert card.query("kind in ['interval', 'group']").share.min() >= 0.01
    assert not (card.query("column == 'income'").low.dropna().astype(float) % 500).any()
    assert {x.day for x in card.query("column == 'opened'").low.dropna()} == {1}
    assert (np.diff(points_along(card, "income")) >= 0).all()
    assert (np.diff(points_along(card, "opened")) <= 0).all()
    ages = points_along(card, "age")
    assert ages.max() - 20 > max(ages[0], ages[-1])
    codes = card.query("kind == 'special'").set_index("value").points
    assert codes[-9] - codes[-7] == pytest.approx(3 * 20 / np.log(2), abs=15)
    assert card.query("column == 'income' and kind == 'missing'").points.item() < -15
    many = applicants(20_000, 3)
    additive = train(TABLE, "y", **OPTIONS | {"method": "additive"})
    assert model.evaluate(many)["somers_d"] > additive.evaluate(many)["somers_d"]
    assert model.training["held_out"]["somers_d"] == pytest.approx(
        model.evaluate(many)["somers_d"], abs=0.04
    )


def test_the_roundest_cut_is_taken():
    lows, highs = np.array(
        [[23, 38], [0.131, 0.139], [-4, 3], [0, 1], [0.29, 0.3], [4800, 5400], [-73, -71.5]]
    ).T
    assert _roundest(lows, highs).tolist() == [30, 0.135, 0, 1, 0.3, 5000, -72]


def test_stated_directions_shares_and_counts_of_columns_hold():
    with pytest.warns(UserWarning, match="against the direction stated for 'age'"):
        card = train(
            TABLE, "y", increasing=["age"], decreasing=["schooling"], min_share=0.2, **OPTIONS
        ).scorecard()
    assert (np.diff(points_along(card, "age")) >= 0).all()
    assert (np.diff(points_along(card, "schooling")) < 0).all()
    assert card.query("kind in ['interval', 'group']").share.min() >= 0.2
    with pytest.warns(UserWarning, match="against the direction"):
        card = train(
            TABLE, "y", bins={"age": [30, 45, 60]}, decreasing=["age"], **OPTIONS
        ).scorecard()
    assert (np.diff(points_along(card, "age")) <= 0).all()
    copied = TABLE.assign(again=TABLE.enquiries.replace({-9: -3, -7: 6}))
    columns = {*train(copied, "y", max_columns=3, **OPTIONS).columns}
    assert len(columns) == 3
    assert len(columns & {"enquiries", "again"}) == 1
    assert "noise" not in columns


def test_with_many_rows_stated_bins_give_the_logistic_regression():
    table = applicants(40_000)[["age", "schooling", "y"]]
    bins = {"Age": [30, 45.5], "schooling": [SCHOOLING[:2], ["College"], "degree"]}
    ours = train(table, "y", bins=bins).configure(pdo=2000)
    groups = table.schooling.replace(SCHOOLING[0], SCHOOLING[1])
    X = pd.get_dummies(
        pd.DataFrame({"a": np.digitize(table.age, [30, 45.5]).astype(str), "b": groups})
    )
    weights = np.full(len(X), 1e6)  # as C = 1e6, which newer versions spell otherwise
    theirs = LogisticRegression(tol=1e-8).fit(X, table.y, weights).predict_proba(X)
    assert_allclose(ours.predict_proba(table), theirs, atol=2e-3)


@pytest.mark.parametrize(
    "way", ["frame", "pandas.csv", "pandas.xlsx", "european.csv", "own.csv", "own.xlsx"]
)
def test_an_unedited_table_gives_the_same_card(model, way, command):
    card = bins = model.scorecard()
    if way.startswith("own"):
        model.save("m")
        command(f"show m --save {way}")
    elif way == "european.csv":
        card.map(
            lambda x: str(x).replace(".", ",") if isinstance(x, float) and x == x else x
        ).to_csv(way, sep=";", index=False)
    elif way == "pandas.csv":
        card.to_csv(way)
    elif way == "pandas.xlsx":
        card.to_excel(
            way, engine="xlsxwriter", engine_kwargs={"options": {"strings_to_formulas": False}}
        )
    again = train(TABLE, "y", bins=bins if way == "frame" else way, **OPTIONS)
    assert_frame_equal(again.scorecard(worse="high"), card)


def test_a_saved_table_holds_no_formula(command):
    table = pd.DataFrame({"=a": ["=1+1", "@x"] * 100, "y": [0, 1] * 80 + [1, 0] * 20})
    (model := train(table, "y", method="scorecard")).save("m")
    command("show m --save c.xlsx")
    assert "f" not in {x.data_type for row in openpyxl.load_workbook("c.xlsx").active for x in row}
    command("show m --save c.csv")
    assert (
        pd.read_csv("c.csv")
        .query("kind == 'group'")[["column", "value"]]
        .stack()
        .str[0]
        .eq("'")
        .all()
    )
    assert_frame_equal(train(table, "y", bins="c.csv").scorecard(), model.scorecard())


def small_card(**changes):
    rows = [
        ["age", "interval", None, 30, None],
        ["age", "interval", 30, 60, None],
        ["age", "interval", 60, None, None],
        ["age", "special", None, None, 44],
        ["schooling", "group", None, None, "none at all | School"],
        ["schooling", "group", None, None, "college|degree"],
    ]
    card = pd.DataFrame(rows, range(2, 8), ["column", "kind", "low", "high", "value"], object)
    for field, (line, value) in changes.items():
        card.loc[line, field] = value
    return card


def test_an_edited_table_sets_the_bins_and_the_columns(command):
    TABLE.to_csv("t.csv", index=False)
    small_card().to_csv("bins.csv", index=False)
    assert "30 to under 60" in command(f"fit t.csv {COMMAND} --bins bins.csv -o m").out
    model = ordsvm.load("m")
    card = model.scorecard()
    assert model.columns == ["age", "schooling"]
    assert card.query("kind == 'special'").rows.item() == (TABLE.age == 44).sum()
    assert_array_equal(model.points(NEW), totals_by_hand(card, NEW))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"high": (2, 35)}, "'age', line 2 and line 3 overlap"),
        ({"low": (4, 61)}, "'age', line 3 and line 4 leave a gap"),
        ({"low": (2, 18)}, "gap beyond line 2"),
        ({"high": (3, 20)}, "low on line 3 is not below"),
        ({"high": (3, "sixty")}, "'sixty' on line 3"),
        ({"column": (3, "agee")}, "'agee' on line 3 is not a column.*Did you mean 'age'"),
        ({"kind": (3, "group")}, "kind on line 3"),
        (
            {"value": (7, "school | college | degree")},
            "line 6 and line 7 overlap: both hold 'school'",
        ),
        ({"value": (7, "college")}, "leave a gap: none holds 'degree'"),
        ({"value": (5, None)}, "line 5"),
    ],
)
def test_faults_in_a_table_are_named_by_line(changes, message, tmp_path):
    small_card(**changes).to_csv(tmp_path / "bins.csv", index=False)
    with pytest.raises(InputError, match=message):
        train(TABLE[:300], "y", bins=tmp_path / "bins.csv", **OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": {"age": [40, 30]}}, "must be numbers that rise"),
        ({"bins": {"age": 3}}, "needs a list"),
        ({"bins": 3}, "bins must be"),
        ({"max_columns": 0}, "max_columns must be"),
        ({"min_share": 5}, "min_share must be"),
        ({"method": "linear", "max_columns": 2}, "is for the methods scorecard"),
        ({"C": 1}, "takes no C"),
        ({"parallel": False}, "cannot move"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        train(TABLE[:300], "y", **OPTIONS | options)


@pytest.mark.filterwarnings("ignore:.*gives away the target")
def test_a_cell_on_a_cut_is_above_it_however_it_is_written():
    rates = np.arange(100, 300) / 10
    table = pd.DataFrame({"rate": [f"{x}%" for x in rates], "y": rates >= 13.7})
    model = train(table, "y", bins={"rate": [0.137]})
    assert model.scorecard().query("kind == 'interval'").rows.tolist() == [37, 163]
    model = train(table.assign(rate=rates), "y", bins={"rate": [13.7]})
    assert_array_equal(
        model.points({"rate": rates.astype(np.float32)}), model.points({"rate": rates})
    )


@pytest.mark.filterwarnings("ignore:The model is a constant")
def test_columns_that_say_nothing_still_give_a_card():
    table = pd.DataFrame({"x": [0.0] * 199 + [1], "y": [0, 1] * 100})
    assert np.ptp(train(table, "y", method="scorecard").points(table)) == 0


def test_text_is_left_out_by_name():
    table = TABLE[:400].assign(note=[f"this is note {n % 50} of many {n}" for n in range(400)])
    with pytest.warns(UserWarning, match="cannot cut into bins: 'note'"):
        assert "note" not in train(table, "y", method="scorecard").columns
    with pytest.raises(InputError, match="'note' are none"):
        train(table[["note", "y"]], "y", method="scorecard")


def test_reference_data_is_ranked_better_than_by_optbinning(data_dir):
    table = pd.read_csv(data_dir / "tables/defaults.csv.gz")
    known, new = table[:7000], table[7000:]
    with pytest.warns(UserWarning):  # noqa: PT030  (of rare defaults and categories)
        scores = train(known, "Class", ["good", "bad"], method="scorecard").latent_score(new)
    assert 2 * roc_auc_score(new.Class == "bad", scores) - 1 > 0.445 + 0.015


REASONS = {"income": ("R1", "Income is low"), "age": "R2"}


def test_every_command_uses_what_was_stored(model, command):
    model.save("m")
    NEW.to_csv("t.csv", index=False)
    pd.DataFrame(
        {"Column": ["INCOME", "age"], "code": ["R1", "R2"], "wording": ["Income is low", ""]}
    ).to_csv("r.csv", index=False)
    command("configure m --pdo 30 --cutoffs 550 --reasons r.csv -o c")
    configured = ordsvm.load("c")
    assert_frame_equal(
        configured.scorecard(), model.configure(pdo=30, cutoffs=550, reasons=REASONS).scorecard()
    )
    assert_array_equal(configured.predict_proba(NEW), model.configure(pdo=30).predict_proba(NEW))
    rows = pd.read_csv(io.StringIO(command("predict c t.csv").out))
    assert_array_equal(rows.points, totals_by_hand(configured.scorecard(), NEW))
    assert (rows.points == 550).any()
    assert_array_equal(rows.prediction, rows.points < 550)

    lines = configured.explain(NEW)
    base = configured.scorecard().points[0]
    assert_array_equal(base + lines.groupby("row").column_points.sum(), rows.points)
    reasons = pd.read_csv(io.StringIO(command("explain c t.csv --reasons 2").out))
    assert (reasons.contribution > 0).all()
    assert {*reasons.query("column == 'income'").reason_wording} == {"Income is low"}
    assert {*reasons.reason_code} >= {"R1", "R2", "trade"}

    evaluation = json.loads(command("evaluate c t.csv --json --report r.html").out)
    assert evaluation["metrics"]["accuracy"] == (rows.prediction == NEW.y).mean()
    assert [x["cutoff"] for x in evaluation["cutoffs"] if x["is_the_models"]] == [550]
    for line in evaluation["cutoffs"]:
        is_approved = rows.points >= line["cutoff"]
        assert line["approval_rate"] == pytest.approx(is_approved.mean())
        assert line["bad_rate"] == pytest.approx(NEW.y[is_approved].mean())
    page = Path("r.html").read_text("utf-8")
    assert all(f'id="{name}"' in page for name in ("curves", "cutoffs", "points"))
    assert "is also an input" in command("configure m --pdo 30 -o m", status=2).err


COST = np.array([[0, 1, 2, 3], [4, 0, 1, 2], [8, 4, 0, 1], [12, 8, 4, 0]])
NEVER_TOP = np.add(COST, [0, 0, 0, 99])


@cache
def model_of_four_levels(**options):
    return train(applicants(600, 4, 4), "y", **OPTIONS | options)


@pytest.mark.parametrize("cost", [COST, NEVER_TOP, "balanced", "zero_one"], ids=range(4))
@pytest.mark.parametrize(
    "options",
    [{}, {"method": "logit", "link": "cloglog", "C": 1}, {"method": "logit", "nominal": "age"}],
    ids=str,
)
def test_a_stored_cost_decides_as_a_given_one(cost, options, tmp_path):
    table = applicants(600, 4, 4)
    plain = model_of_four_levels(**options)
    plain.configure(cost=cost).save(tmp_path / "m")
    loaded = ordsvm.load(tmp_path / "m")
    assert_array_equal(loaded.predict(table), plain.predict(table, cost=cost))
    assert (loaded.predict(table) != plain.predict(table)).any()
    assert_allclose(loaded.predict_proba(table), plain.predict_proba(table), atol=1e-12)
    assert loaded.evaluate(table) == pytest.approx(plain.evaluate(table, cost=cost))
    assert_array_equal(loaded.configure(cost="absolute").predict(table), plain.predict(table))


def test_what_cannot_be_stored_is_refused(model):
    moving = model_of_four_levels(method="logit", nominal="age")
    for own, options, message in [
        (moving, {"pdo": 20}, "stands for no fixed odds"),
        (moving, {"cutoffs": [1, 2, 3]}, "takes no cut-offs"),
        (moving, {"reasons": REASONS}, "which end of the scale is worse"),
        (model, {"cutoffs": [1, 2]}, "must be 1 finite number"),
        (model, {"cutoffs": 1, "cost": "squared"}, "only one of them"),
        (model, {"reasons": {"salary": "R1"}}, "'salary', which is not a column"),
        (model, {"worse": "up"}, "worse must be"),
    ]:
        with pytest.raises(InputError, match=message):
            own.configure(**options)
    with pytest.raises(InputError, match="has no points"):
        moving.configure(worse="high").points(NEW)


def test_a_card_that_is_calibrated_again_keeps_its_odds():
    estimator = ordsvm.CalibratedOrdinal(ordsvm.AutoOrdinal("scorecard"), cv=2)
    estimator.fit(TABLE[["age", "income"]], TABLE.y)
    converted = ordsvm.Model.from_estimator(estimator, TABLE, "y")
    bad, good = converted.predict_proba(NEW).to_numpy().T
    assert_allclose(good / bad, 50 * 2 ** ((converted.points(NEW) - 600) / 20), 1e-8)
    assert_allclose(good, estimator.predict_proba(NEW[["age", "income"]])[:, 1], atol=0.02)


def test_a_pickle_holds_no_training_rows():
    """Each row has an income and a noise of its own, which no round bin edge can equal."""
    marks = np.random.default_rng(0).uniform(0.001, 0.009, (len(TABLE), 2))
    table = TABLE.assign(income=TABLE.income + marks[:, 0], noise=TABLE.noise + marks[:, 1])
    model = train(table, "y", worse="high", **OPTIONS)
    values = np.concatenate([table.income.dropna(), table.noise])

    def held_in(content):
        """The values whose bytes are there, in an array or as pickle writes a lone float."""
        runs = {content[start : start + 8] for start in range(len(content))}
        return {x for x in values if x.tobytes() in runs or x.tobytes()[::-1] in runs}

    assert held_in(pickle.dumps(table)) == held_in(pickle.dumps(values.tolist())) == set(values)
    # To measure drift, a model keeps the ends and the nine deciles of each column on its card.
    held = held_in(pickle.dumps(model))
    tenths = 10 * table.income.rank(pct=True)[table.income.isin(held)]
    assert len(held) == len(tenths) <= 11
    assert_allclose(tenths, tenths.round(), atol=0.01)
    assert_array_equal(pickle.loads(pickle.dumps(model)).points(NEW), model.points(NEW))


@pytest.mark.parametrize("seed", [12, 39])
def test_a_column_without_points_is_on_the_card_only_if_its_bins_were_stated(seed):
    random = np.random.default_rng(seed)
    alike = random.normal(size=(200, 1)) + 0.6 * random.normal(size=(200, 8))
    rows = pd.DataFrame(alike.round(2)).add_prefix("x")
    rows["y"] = (rows.x0 + rows.x1 - 0.5 * rows.x2 + random.logistic(size=200) > 0) * 1
    if seed == 39:  # Then a column has several bins, and no points in any.
        rows.loc[:4, "x3":"x7"] = np.nan
    model = train(rows, "y", method="scorecard")
    has_points = model.scorecard().groupby("column").points.any()
    assert has_points.all()
    assert_array_equal(model.points(rows[has_points.index]), model.points(rows))
    assert "x5" in train(rows, "y", method="scorecard", bins={"x5": []}).columns
