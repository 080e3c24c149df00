"""A scorecard, added up by its documented rules, gives the model's scores, odds and levels."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from numpy.testing import assert_allclose, assert_array_equal

import ordsvm
from ordsvm._model.terms import Curve

LEVELS = ["A", "B", "C", "D"]
MARKUP = "[red]debt\x1b[2J"
SAVED = sorted(Path(__file__).parent.glob("format-*/**/*.ordsvm"))
EPOCH, DAY = pd.Timestamp("1970-01-01"), pd.Timedelta(days=1)


@pytest.fixture(scope="module")
def table():
    random, n = np.random.default_rng(0), 300
    (debt, age, noise), home = random.normal(size=(3, n)), random.choice(["Own", "Rent", None], n)
    words = random.choice(["late", "paid", "calm", "rude", "new", "old"], (n, 4))
    score = debt + age + (home == "Rent") + (words == "late").any(axis=1) + noise / 2
    columns = {
        MARKUP: np.where(noise > 1, np.nan, debt),
        "age": 40 + 10 * age,
        "home": home,
        "use": random.choice(["Low", "High"], n),
        "opened": EPOCH + DAY * np.where(noise < -1.5, np.nan, random.integers(18e3, 19e3, n)),
        "note": [" ".join(row) for row in words],
    }
    return pd.DataFrame(columns | {"y": pd.qcut(score, 4, labels=LEVELS)})


@pytest.fixture(scope="module")
def model(table):
    """It has a bent curve and a straight line, whichever scaling the search chose."""
    fitted = ordsvm.train(table, "y", method="linear", C=1)._fitted
    bent = Curve(MARKUP, np.array([-1, 0, 1.5]), np.array([-0.8, 0.1, 0.9]), missing=0.4)
    line = Curve("age", np.array([40.0]), np.array([0.2]), slope=0.05)
    training = structs.replace(fitted.training, increasing=["age"])
    return ordsvm.Model(replace(fitted, terms=(bent, line, *fitted.terms[2:]), training=training))


def tfidf(model, text):
    words = model._fitted.terms[-1].transform
    tokens = text.split()
    counts = pd.Series([*tokens, *map(" ".join, pairwise(tokens))])
    sizes = (1 + np.log(counts.value_counts())) * pd.Series(words.idf, words.terms)
    return sizes.fillna(0) / np.sqrt((sizes**2).sum())


def points_of(model, lines, cell):
    def days(x):
        return (x - EPOCH) / DAY if isinstance(x, pd.Timestamp) else x

    by_kind = {kind: [*zip(x.value, x.points, strict=True)] for kind, x in lines.groupby("kind")}
    if "word" in by_kind:
        return (tfidf(model, cell) * pd.Series(dict(by_kind["word"]))).sum()
    if pd.isna(cell):
        return by_kind["missing"][0][1]
    if "category" in by_kind:
        return dict(by_kind["category"]).get(cell, by_kind["unknown"][0][1])
    x, (knots, heights) = days(cell), zip(*by_kind["knot"], strict=True)
    return (
        np.interp(x, [*map(days, knots)], heights)
        + sum(points * (x - days(start)) for start, points in by_kind.get("slope", []))
        + sum(points * np.cos(2 * np.pi * x / p) for p, points in by_kind.get("cosine", []))
        + sum(points * np.sin(2 * np.pi * x / p) for p, points in by_kind.get("sine", []))
    )


def totals(model, card, rows):
    return card.points[card.kind == "base"].item() + sum(
        np.array([points_of(model, lines, cell) for cell in rows[name]])
        for name, lines in card.groupby("column")
    )


def test_points_add_up_to_the_score(model, table):
    rows, card = table[:40].copy(), model.scorecard()
    rows.loc[0, ["home", "use", "age", MARKUP]] = "Boat", None, 500, 99
    assert card.kind.nunique() == 10
    with pytest.warns(UserWarning, match="does not know"):
        assert_allclose(totals(model, card, rows), model.latent_score(rows), atol=1e-10)
    assert_array_equal(card.points[card.kind == "cutoff"], model.thresholds)
    assert card.value[card.column == "use"].tolist()[:3] == ["Low", "medium", "High"]


def test_an_additive_scorecard_adds_up_and_keeps_a_direction_along_a_scale(table):
    model = ordsvm.train(table, "y", method="additive", C=1, decreasing=["use"])
    card, rows = model.scorecard(), table[:40]
    assert_allclose(totals(model, card, rows), model.latent_score(rows), atol=1e-9)
    low, medium, high = card.query("column == 'use' and kind == 'category'").points
    assert low >= medium >= high


@pytest.mark.parametrize(("worse", "boundary", "n_below"), [("low", None, 2), ("high", "a", 1)])
def test_scaled_points_give_the_odds_and_the_levels(worse, boundary, n_below, model, table):
    card = model.scorecard(base_points=500, base_odds=4, pdo=30, boundary=boundary, worse=worse)
    rows, sign = table[:40], 1 if worse == "low" else -1
    points, probabilities = totals(model, card, rows), model.predict_proba(rows).to_numpy()
    odds = probabilities[:, n_below:].sum(axis=1) / probabilities[:, :n_below].sum(axis=1)
    assert_allclose(odds**sign, 4 * 2 ** ((points - 500) / 30), rtol=1e-8)
    cutoffs = card.points[card.kind == "cutoff"].to_numpy()
    ranks = (sign * points[:, None] > sign * cutoffs).sum(axis=1)
    assert_array_equal(np.array(LEVELS)[ranks], model.predict(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pdo": 0}, "pdo must be a positive"),
        ({"pdo": 1.7e308}, "too large"),
        ({"base_odds": -1}, "base_odds must be a positive"),
        ({"base_points": np.nan}, "base_points must be a finite"),
        ({"boundary": "D"}, "one of 'A', 'B', 'C', not 'D'"),
        ({"worse": "D"}, "'low', 'high'"),
    ],
)
def test_bad_scaling_is_refused(options, message, model):
    with pytest.raises(ordsvm.InputError, match=message):
        model.scorecard(**options)


def test_show_prints_the_points_and_users_text_as_text(model, command):
    model.save("m")
    printed = " ".join(command("show m --format text").out.split())
    assert r"[red]debt\x1b[2J knot -1 -0.8000 knot 0 +0.1000" in printed
    assert "age (raises the level) knot 40 +0.2000 slope per unit +0.05" in printed
    assert "lighter words" in printed
    scaled = " ".join(command("show m --pdo 30 --worse high --boundary A").out.split())
    assert "At 600 points the odds of level A are 50 to 1. Every 30" in scaled
    assert f"Points down to A {600 - 30 * np.log2(50):.2f}" in scaled
    assert (
        f"all under {model.scorecard(pdo=30, worse='high', boundary='A').points.iloc[-1]:.2f}"
        in scaled
    )


def test_show_gives_the_whole_scorecard_as_json(model, command):
    model.save("m")
    result, card = json.loads(command("show m --json --pdo 30").out), model.scorecard(pdo=30)
    assert [line["points"] for line in result["scorecard"]] == card.points.tolist()
    assert result["points_scaling"]["boundary"] == "B"
    assert result["increasing"] == ["age"]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_show_prints_any_saved_model_and_a_kernel_has_no_scorecard(path, command):
    printed, result = (
        command(f"show '{path}' --format text").out,
        json.loads(command(f"show '{path}' --json").out),
    )
    has_none = "kernel" in result["terms"] or path.stem in (
        "encoded",
        "ratings",
        "roles",
        "pairs",
        "stated",
        "cost",
        "random-intercepts",
    )
    assert all(name in printed for name in ordsvm.load(path).columns)
    assert max(map(len, command(f"show '{path}'").out.splitlines())) <= 80
    assert (result["scorecard"] is None) == has_none
    assert ("has no scorecard" in printed) == (has_none and not result["coef_table"])
    if "kernel" in result["terms"] and not result["thresholds_move"]:
        assert "--method additive" in command(f"show '{path}' --pdo 20", status=2).err
        with pytest.raises(ordsvm.InputError, match='method="additive"'):
            ordsvm.load(path).scorecard()
