"""Random intercepts, from the formula to the saved model. The right values are those of `clmm`."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordsvm

R = pd.read_csv(Path(__file__).with_name("random_intercepts.csv")).groupby(["case", "what"]).value
pytestmark = pytest.mark.filterwarnings("ignore:In .* an id is new or missing")


@cache
def soup(data_dir):
    return pd.read_csv(data_dir / "survey/soup.csv")


def pupils(n=600, seed=0, spread=1.0):
    random = np.random.default_rng(seed)
    school, room, x = random.integers(25, size=n), random.integers(4, size=n), random.normal(size=n)
    effects = random.normal(0, spread, 25)[school] + random.normal(0, spread, (25, 4))[school, room]
    y = np.digitize(x + effects + random.logistic(size=n), [-1, 1])
    return pd.DataFrame({"x": x, "school": school, "room": np.take([*"ABCD"], room), "y": y})


@pytest.mark.parametrize(
    ("terms", "quadrature", "log_likelihood", "slope", "error", "deviations"),
    [
        ("(1 | RESP)", 1, -2673.7085, 1.2055, 0.0918, {"RESP": 0.5582}),
        ("(1 | RESP)", 10, -2673.1351, 1.2062, 0.0918, {"RESP": 0.5692}),
        ("(1|RESP) + (1|PRODID)", 1, -2667.5791, 1.2709, 0.2981, {"RESP": 0.5712, "PRODID": 0.258}),
        ("(1 | RESP/PROD)", 1, -2664.9843, 1.2671, 0.1155, {"RESP": 0.3802, "RESP:PROD": 0.6344}),
    ],
)
def test_soup(terms, quadrature, log_likelihood, slope, error, deviations, data_dir):
    formula = f"SURENESS ~ PROD + {terms}"
    model = ordsvm.train(soup(data_dir), formula=formula, quadrature=quadrature)
    inference, line = model.training["inference"], model.coef_table().loc["PROD=Test"]
    assert inference["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-3)
    assert_allclose([line.estimate, line.std_error], [slope, error], atol=1e-3)
    assert inference["random"] == pytest.approx(deviations, abs=1e-3)
    assert inference["n_parameters"] == 6 + len(deviations)


CASES = {
    "spline": ("PROD + ns(x, df=2) + offset(x^2 / 4) + (1 | RESP)", {"link": "probit"}),
    "counts": ("PROD * x + (1|RESP)", {"link": "loglog", "weight": "n", "weight_kind": "counts"}),
    "numeric": ("PROD + DAY + (1 | RESP) + (1 | RESP:DAY)", {}),
    "alone": ("(1 | RESP)", {"link": "cloglog", "quadrature": 7}),
}


@pytest.mark.filterwarnings("ignore:The variance of .* is estimated at zero")  # as it is in R
@pytest.mark.parametrize("case", CASES)
def test_other_models_of_clmm(case, data_dir):
    """`random_intercepts.R` wrote the values. `clmm` has the two log-log links the other way."""
    rows = soup(data_dir).query("RESP <= 60")
    number = np.arange(1, len(rows) + 1)
    rows = rows.assign(x=np.sin(number) + rows.RESP / 30, n=1 + number % 3)
    terms, options = CASES[case]
    model = ordsvm.train(rows, formula=f"SURENESS ~ {terms}", **options)
    inference, table = model.training["inference"], model.coef_table().dropna(subset="std_error")
    ours = {
        "log_likelihood": inference["log_likelihood"],
        "estimate": table.estimate,
        "std_error": table.std_error,
        "deviation": sorted(inference["random"].values()),
    }
    if case == "spline":
        effects = model.random_effects()[:12]
        ours["drop1"] = [test["statistic"] for test in inference["column_tests"]]
        ours["mode"], ours["mode_error"] = effects.estimate, effects.std_error
    for what, values in ours.items():
        assert_allclose(values, R.get_group((case, what)), atol=1e-3, err_msg=what)


def test_the_command(data_dir, command):
    table = data_dir / "survey/soup.csv"
    command(f"fit '{table}' --formula 'SURENESS ~ PROD + (1 | RESP)' --quadrature 10 -o model")
    training = ordsvm.load("model").training
    assert training["inference"]["random"] == pytest.approx({"RESP": 0.5692}, abs=1e-3)
    assert training["quadrature"] == 10


def test_a_known_group_scores_its_mode_and_any_other_zero():
    rows = pupils().query("school != 3 or room != 'B'")
    model = ordsvm.train(rows, formula="y ~ x + (1 | school/room)")
    modes = model.random_effects().set_index("value").estimate
    new = pd.DataFrame({"x": 0.5, "school": [99, None, 3, 3, 3, 3], "room": [*"AAABZ", None]})
    scores = np.asarray(model.latent_score(new))
    expected = [0, 0, modes["3"] + modes["3:A"], *[modes["3"]] * 3]
    assert_allclose(scores - scores[0], expected, atol=1e-12)
    # A new group is at zero, and not at the mean of the modes.
    estimates = model.coef_table().estimate
    lowest = 1 / (1 + np.exp(0.5 * estimates["x"] - estimates["0|1"]))
    assert model.predict_proba(new).iloc[0, 0] == pytest.approx(lowest, abs=1e-10)


def test_a_cell_is_explained_as_if_its_columns_were_drawn_apart():
    rows = pupils(300)
    model = ordsvm.train(rows, formula="y ~ (1 | school:room)")
    row = rows.iloc[0]
    both = model.latent_score(rows[:1])[0]
    school = np.mean(model.latent_score(rows.assign(school=row.school)))
    room = np.mean(model.latent_score(rows.assign(room=row.room)))
    parts = model.explain(rows[:1]).set_index("column")
    assert parts.contribution["school"] - parts.contribution["room"] == pytest.approx(school - room)
    assert parts.contribution.sum() + parts.baseline.iloc[0] == pytest.approx(both)


@pytest.mark.parametrize(
    "spelt",
    [
        lambda school: school / 4,
        lambda school: "id-" + school.astype(str),
        lambda school: pd.Timestamp("2024-01-01") + pd.to_timedelta(school, "D"),
        lambda school: school.astype("category"),
    ],
)
def test_any_kind_of_column_groups(spelt):
    rows = pupils()
    usual = ordsvm.train(rows, formula="y ~ x + (1 | school)")
    respelt = rows.assign(school=spelt(rows.school)).drop(columns="room")
    model = ordsvm.train(respelt, formula="y ~ . + (1 | school)")
    assert_allclose(model.predict_proba(respelt), usual.predict_proba(rows), atol=1e-6)


def test_a_day_is_the_same_group_in_a_frame_and_in_a_file(tmp_path):
    rows, path = pupils(200), tmp_path / "rows.csv"
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.school, "D")
    rows.to_csv(path, index=False)
    for table in rows, path:
        model = ordsvm.train(table, formula="y ~ x + (1 | day)")
        assert_allclose(model.latent_score(path), model.latent_score(rows))
        assert model.random_effects().value[0] == "2024-01-01"


def test_rows_without_a_group_are_incomplete():
    rows, formula = pupils(), "y ~ x + (1 | school)"
    with pytest.warns(UserWarning, match="Left out 50 of 600 rows .* 'school'"):
        model = ordsvm.train(rows.assign(school=rows.school[50:]), formula=formula)
    expected = ordsvm.train(rows[50:], formula=formula).coef_table()
    assert_allclose(model.coef_table().std_error, expected.std_error, atol=1e-6)


def test_group_holds_out_new_groups_and_changes_no_error():
    rows, formula = pupils(spread=2), "y ~ x + (1 | school)"
    known = ordsvm.train(rows, formula=formula)
    new = ordsvm.train(rows, formula=formula, group="school")
    assert known.training["held_out_groups"] == {"school": "known"}
    assert new.training["held_out_groups"] == {"school": "new"}
    assert new.training["held_out"]["rank_mae"] > known.training["held_out"]["rank_mae"] + 0.05
    assert_allclose(new.coef_table().std_error, known.coef_table().std_error, atol=1e-6)
    with pytest.warns(UserWarning, match="only splits the held-out rows"):
        ordsvm.train(rows, formula=formula, group="room")


def test_a_variance_of_zero_leaves_the_plain_model():
    rows = pd.concat([pupils(100).assign(copy=k) for k in range(4)])
    with pytest.warns(UserWarning, match="variance of 'copy' is estimated at zero"):
        model = ordsvm.train(rows, formula="y ~ x + (1 | copy)")
    assert model.training["inference"]["random"] == {"copy": 0}
    with pytest.warns(UserWarning, match="repeat an earlier row"):
        plain = ordsvm.train(rows, formula="y ~ x")
    assert_allclose(model.coef_table().std_error, plain.coef_table().std_error, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*gives away", "ignore:The fit did not converge")
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.assign(x=(rows.y == 2) * (rows.x > 0) * 1.0), "Separation: 'x'"),
        (lambda rows: rows.assign(y=rows.school % 3), "Separation: "),
    ],
)
def test_separation_is_named(change, words):
    with pytest.warns(UserWarning, match=words):
        ordsvm.train(change(pupils(200)), formula="y ~ x + (1 | school)")


@pytest.mark.filterwarnings("ignore:Separation")
def test_a_fit_that_stops_short_is_named(monkeypatch):
    monkeypatch.setattr("ordsvm._solvers.mixed.likelihood._STEPS_BY_ROUND", (1,))
    with pytest.warns(UserWarning, match="did not converge"):
        model = ordsvm.train(pupils(200), formula="y ~ x + (1 | school)")
    assert not model.training["converged"]


@pytest.mark.parametrize(
    ("terms", "options", "words"),
    [
        ("(x | school)", {}, "random slopes are not supported"),
        ("(1 + x | school)", {}, "random slopes are not supported"),
        ("(0 + 1 | school)", {}, "random slopes are not supported"),
        ("(1 || school)", {}, r"\|\| is for random slopes"),
        ("x + 1 | school", {}, "brackets of its own"),
        ("x * (1 | school)", {}, "cannot be part of an interaction"),
        ("(1 | log(x))", {}, "must be columns"),
        ("(1 | .)", {}, "must be columns"),
        ("(1 | (1 | school))", {}, "must be columns"),
        ("(1 | scool)", {}, "Did you mean 'school'"),
        ("(1 | y)", {}, "target 'y' cannot also"),
        ("(1 | one)", {}, "only one group"),
        ("(1 | pupil)", {}, "a group for each of the 200 rows"),
        ("(1 | school/one)", {}, "in the same groups"),
        ("room + (1 | room)", {}, "fixed terms already give each group of 'room'"),
        ("(1 | school)", {"nominal": "x"}, "combined with nominal"),
        ("(1 | school)", {"scale": "x"}, "combined with scale"),
        ("x", {"scale": "~ (1 | school)"}, "belongs in the formula"),
        ("(1 | school)", {"C": 1}, "combined with a penalty"),
        ("(1 | school)", {"method": "linear"}, "combined with the method linear"),
        ("x + (1 | school)", {"increasing": "x"}, "increasing or decreasing"),
        ("(1 | school)", {"weight": "w"}, "sampling weights"),
        ("(1 | school/room)", {"quadrature": 5}, "exactly one grouping factor"),
        ("x", {"quadrature": 5}, "exactly one grouping factor"),
        ("(1 | school)", {"quadrature": 0}, "whole number from 1"),
    ],
)
def test_refusals(terms, options, words):
    rows = pupils(200).assign(one=1, pupil=range(200), w=np.linspace(0.5, 2, 200))
    with pytest.raises(ordsvm.InputError, match=words):
        ordsvm.train(rows, formula=f"y ~ {terms}", **options)


def test_too_many_crossed_groups_are_refused():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers([8000, 8000, 3], size=(30_000, 3)), columns=[*"aby"])
    with pytest.raises(ordsvm.InputError, match="5,000"):
        ordsvm.train(rows, formula="y ~ (1 | a) + (1 | b)")
