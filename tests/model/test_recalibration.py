"""`configure(recalibrate=True)` fits the probabilities to new rows, and keeps the ranking."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from truth import logistic_regression

import ordsvm
from ordsvm import InputError

FOLDER = Path(__file__).parent


def applicants(seed, n_rows, cuts, strength=1.0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["debt", "age", "term"])
    rows["branch"] = random.choice(list("abcdefgh"), n_rows)
    risk = rows.debt - 0.6 * rows.age + 0.4 * rows.term + 0.2 * rows.branch.map("abcdefgh".index)
    return rows.assign(y=np.digitize(strength * risk + random.logistic(size=n_rows), cuts))


# A year on, bad loans are commoner and the columns say less.
TABLE, LATER = applicants(0, 2000, [3]), applicants(1, 4000, [1.5], strength=0.7)


@pytest.fixture(scope="module")
def card():
    return ordsvm.train(TABLE, "y", method="scorecard").configure(worse="high")


def recalibrated(model, rows=LATER, **arguments):
    return model.configure(calibration=rows, recalibrate=True, **arguments)


def assert_shares_match(model, rows, tolerance=1e-6):
    observed = [np.mean(rows[model.target] == level) for level in model.order]
    assert_allclose(model.predict_proba(rows).mean(), observed, atol=tolerance)


def test_two_levels_get_platt_scaling(card):
    points = card.points(LATER)[:, None]
    truth = logistic_regression(alpha=0).fit(points, LATER.y)
    assert_allclose(recalibrated(card).predict_proba(LATER), truth.predict_proba(points), atol=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ .", "link": "probit"},
        {"formula": "y ~ .", "link": "cloglog", "scale": ["age"]},
        {"formula": "y ~ . - age", "link": "loglog", "nominal": ["age"]},
        {"formula": "y ~ debt + (1 | branch)"},
    ],
    ids=str,
)
def test_every_kind_of_model_matches_the_new_shares(options, tmp_path):
    model = ordsvm.train(applicants(0, 800, [-1, 0.5, 2, 3]), "y", **options)
    later = applicants(1, 1500, [-2, 0, 0.1, 1], strength=0.7)
    recalibrated(model, later).save(tmp_path / "m")
    new = ordsvm.load(tmp_path / "m")
    assert_shares_match(new, later)
    assert_array_equal(new.latent_score(later), model.latent_score(later))
    assert new.training["held_out"]["rows"] == len(later)
    assert "inference" not in new.training
    for ask in (
        new.coef_table,
        new.random_effects,
        lambda: new.marginal_effects(later),
        lambda: new.predict_proba(later, intervals=True),
    ):
        with pytest.raises(InputError, match="were recalibrated"):
            ask()


def test_a_card_keeps_its_points_and_cut_off(card):
    approved = card.configure(cutoffs=540)
    new = recalibrated(approved).configure(worse="high", boundary=0)
    assert new.scorecard().equals(approved.scorecard())
    assert_array_equal(new.points(LATER), card.points(LATER))
    assert_array_equal(new.predict(LATER), approved.predict(LATER))
    assert_shares_match(new, LATER)


def test_a_card_can_go_back_to_its_stated_odds(card):
    new = recalibrated(card, pdo=20)
    good, bad = new.predict_proba(LATER).to_numpy().T
    assert_allclose(good / bad, 50 * 2 ** ((new.points(LATER) - 600) / 20))
    assert_shares_match(new, LATER, tolerance=3e-3)


def test_the_command_says_what_it_did(card, command):
    card.save("card.ordsvm")
    LATER.to_csv("later.csv", index=False)
    line = "configure card.ordsvm --calibration later.csv --recalibrate --approve 0.7 -o new.ordsvm"
    printed = " ".join(command(line).out.split())
    new = ordsvm.load("new.ordsvm")
    is_approved = new.predict(LATER) == 0
    assert f"gives level 0 to {is_approved.mean():.1%} of 4,000" in printed
    assert f"of {LATER.y[is_approved].mean():.1%} among those approved" in printed
    good, bad = new.predict_proba(LATER[:1]).iloc[0]
    assert "Every row keeps its points" in printed
    odds, pdo = re.search(r"are ([\d.]+) to 1. Every ([\d.]+) points", printed).groups()
    doublings = (new.points(LATER[:1])[0] - 600) / float(pdo)
    assert good / bad == pytest.approx(float(odds) * 2**doublings, rel=5e-3)
    assert "scaled afresh" in " ".join(command(f"{line} --pdo 20").out.split())


def test_the_median_and_a_cost_follow_the_new_probabilities(card):
    for cost, limit in ("absolute", 0.5), ([[0, 1], [4, 0]], 0.2):
        new = recalibrated(card.configure(cost=cost))
        assert_array_equal(new.predict(LATER), new.predict_proba(LATER)[1] > limit)


def test_a_limit_on_the_probability_moves_so_as_to_approve_the_same_rows():
    model = ordsvm.train(TABLE, "y", formula="y ~ .", scale=["age"])
    approving = model.configure(approve=0.7, worse="high")
    assert recalibrated(approving).predict(LATER).sum() == approving.predict(LATER).sum()


def test_rows_without_an_error_give_no_certainty(card):
    rows = LATER[:40].assign(y=1 * (card.points(LATER[:40]) < 560))
    new = recalibrated(card, rows)
    assert_shares_match(new, rows)
    assert new.predict_proba(rows).max(axis=1).min() < 0.99


def test_a_level_that_moving_thresholds_cannot_narrow_enough_is_named():
    model = ordsvm.train(applicants(0, 400, [-1, 1, 3]), "y", formula="y ~ debt", nominal=["age"])
    with pytest.warns(UserWarning, match="the model still expects"):
        recalibrated(model, applicants(1, 2000, [0, 0.02, 0.04]))


def test_a_model_of_no_columns_takes_the_new_shares():
    assert_shares_match(recalibrated(ordsvm.train(TABLE, "y", formula="y ~ 1")), LATER)


@pytest.mark.filterwarnings("ignore::UserWarning")  # These rows try unusual cells.
@pytest.mark.parametrize("name", ["format-1/rbf", "format-2/every-term", "format-3/scorecard"])
def test_older_files_can_be_recalibrated(name):
    model = ordsvm.load(FOLDER / f"{name}.ordsvm")
    rows = pd.read_csv((FOLDER / name).with_name("new.csv"), dtype=str, keep_default_na=False)
    rows = pd.concat([rows] * 5, ignore_index=True)
    scores = model.latent_score(rows)
    noisy = scores + scores.std() * np.random.default_rng(0).normal(size=len(rows))
    rows[model.target] = np.take(model.order, pd.qcut(noisy, len(model.order), labels=False))
    assert_shares_match(recalibrated(model, rows), rows)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"calibration": None}, "needs rows with known levels"),
        ({"recalibrate": "yes"}, "True or False"),
        ({"calibration": LATER[:12]}, "at least 30 rows"),
        ({"calibration": LATER[LATER.y == 0]}, "has none of '1'"),
        ({"calibration": LATER.drop(columns="debt")}, "debt"),
        ({"calibration": LATER.drop(columns="y")}, "'y'"),
        ({"calibration": LATER.assign(y=1 - LATER.y)}, "the wrong way round"),
    ],
)
def test_bad_requests_are_refused(card, arguments, words):
    with pytest.raises(InputError, match=words):
        card.configure(**{"calibration": LATER, "recalibrate": True} | arguments)
