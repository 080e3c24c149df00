"""`configure(approve=)` sets the cut-off that approves a share of the rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ordsvm
from ordsvm import InputError

OLDER = Path(__file__).parent / "format-3"


def applicants(seed, n_rows, cuts=(1.5,)):
    """Higher levels are worse."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["debt", "age", "term"])
    rows["region"] = random.choice(list("abcd"), n_rows)
    risk = rows.debt - 0.6 * rows.age + 0.4 * rows.term + 0.5 * rows.region.map("abcd".index) - 1
    return rows.assign(y=np.digitize(risk + random.logistic(size=n_rows), cuts))


TABLE, NEW = applicants(0, 2000), applicants(1, 8000)
FOUR_LEVELS = (-1.5, 0, 1.5)


@pytest.fixture(scope="module")
def model():
    return ordsvm.train(TABLE, "y", method="logit", C=1)


@pytest.mark.parametrize(
    "options",
    [{"method": "scorecard"}, {"method": "laplacian", "C": 30, "gamma": 1}, {"formula": "y ~ ."}],
    ids=str,
)
def test_new_rows_are_approved_at_the_rate_asked_for(options, tmp_path):
    ordsvm.train(TABLE, "y", **options).configure(approve=0.7, worse="high").save(tmp_path / "m")
    assert np.mean(ordsvm.load(tmp_path / "m").predict(NEW) == 0) == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(("worse", "better_level"), [("high", 0), ("low", 1)])
def test_calibration_rows_count_by_their_weights(worse, better_level):
    def weighted(rows):
        return rows.assign(w=np.where(rows.debt > 0, 3.5, 1))

    model = ordsvm.train(weighted(TABLE), "y", method="logit", C=1, weight="w")
    rows = weighted(NEW)
    predicted = model.configure(approve=0.25, worse=worse, calibration=rows).predict(rows)
    assert np.average(predicted == better_level, weights=rows.w) == pytest.approx(0.25, abs=1e-3)


def test_tied_points_get_the_nearest_share():
    card = ordsvm.train(TABLE, "y", method="scorecard")
    card = card.configure(pdo=4, worse="high", approve=0.7, calibration=NEW)
    points = card.points(NEW)
    possible = np.array([np.mean(points >= total) for total in np.unique(points)])
    assert np.mean(card.predict(NEW) == 0) == possible[np.abs(possible - 0.7).argmin()]
    assert_array_equal(card.predict(NEW) == 0, points >= card.scorecard().points.iloc[-1])


def test_a_model_of_few_scores_is_not_cut_within_one():
    """The folds' models score each region a little differently, but the final one cannot."""
    model = ordsvm.train(TABLE, "y", formula="y ~ region")
    with pytest.warns(UserWarning, match="no cut-off approves 62%") as caught:
        approving = model.configure(approve=0.62, worse="high")
    share = np.mean(approving.predict(TABLE) == 0)
    assert float(str(caught[0].message)[-4:-2]) == pytest.approx(100 * share, abs=1)


@pytest.mark.parametrize(
    "options", [{"link": "probit"}, {"nominal": ["term"]}, {"scale": ["age"]}], ids=str
)
def test_several_levels_are_approved_at_the_boundary(options):
    table, new = applicants(0, 1500, FOUR_LEVELS), applicants(1, 3000, FOUR_LEVELS)
    formula = "y ~ debt + age + region"
    model = ordsvm.train(table, "y", formula=formula, **options).configure(worse="high")
    for share in 0.05, 0.95:
        model = model.configure(approve=share, calibration=new)
        assert np.mean(model.predict(new) <= 1) == pytest.approx(share, abs=1e-3)
        assert (np.diff(model.thresholds) >= 0).all()
    # The stored share follows the better levels, when those change.
    assert np.mean(model.configure(boundary=2).predict(new) <= 2) == pytest.approx(0.95, abs=1e-3)
    assert np.mean(model.configure(worse="low").predict(new) > 1) == pytest.approx(0.95, abs=1e-3)
    assert "mean_cost" not in model.evaluate(new[:100])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        *(({"approve": share}, "between 0 and 1") for share in (0, 1, -0.1, np.nan, True, "0.7")),
        ({"approve": 70}, "0.7 for 70%"),
        ({"approve": 0.7, "cost": "balanced"}, "only one of them"),
        ({"approve": 0.7, "cutoffs": 0}, "only one of them"),
        ({"approve": 0.7, "worse": None}, "which end of the scale is worse"),
        ({"approve": 0.7, "calibration": NEW[:10]}, "at least 30 rows, and the table has 10"),
    ],
)
def test_bad_requests_are_refused(model, arguments, words):
    with pytest.raises(InputError, match=words):
        model.configure(**{"worse": "high"} | arguments)


def test_points_settle_the_worse_end_only_if_it_is_the_rarer():
    card = ordsvm.train(TABLE, "y", method="scorecard")
    with pytest.raises(InputError, match=r"but then [6-9]\d% of the rows are bad"):
        card.configure(approve=0.7)
    assert not card.evaluate(NEW, details=True).get("cutoffs")
    assert card.configure(worse="high").evaluate(NEW, details=True)["cutoffs"]
    card = ordsvm.train(TABLE, "y", [1, 0], method="scorecard").configure(approve=0.7)
    assert np.mean(card.predict(NEW) == 0) == pytest.approx(0.7, abs=0.03)


def test_an_older_file_is_told_to_give_rows():
    with pytest.raises(InputError, match="calibration"):
        ordsvm.load(OLDER / "scorecard.ordsvm").configure(approve=0.7)
