"""Training with a score for each boundary, and with a learned kernel."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.reading import Reading
from ordsvm._model.terms import Product
from ordsvm._model.terms.term import TermSums
from ordsvm._registry import FAMILIES
from ordsvm._solvers.calibration import Outcomes, calibrate
from ordsvm._solvers.learned import solve
from ordsvm._training.families import learned
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings

METHODS = ["linear", "logit", "additive", "learned", "laplacian", "auto"]


def answers(n, seed, is_parallel=False):
    """In the north people keep to the middle. Gives the table and each P(level > k)."""
    random = np.random.default_rng(seed)
    age, is_north = random.normal(size=n), random.random(n) < 0.5
    widths = np.where(is_north & (not is_parallel), 2.5, 0.6)
    above = expit(age[:, None] - widths[:, None] * [-1, 0, 1])
    level = (random.random((n, 1)) < above).sum(axis=1)
    return pd.DataFrame(
        {"age": age, "region": np.where(is_north, "north", "south"), "level": level}
    ), above


@cache
def moving(method):
    return ordsvm.train(answers(900, 0)[0], "level", method=method, parallel=False)


def error_in_probability(model):
    table, above = answers(2000, 1)
    return np.abs(1 - model.predict_proba(table).to_numpy().cumsum(axis=1)[:, :-1] - above).mean()


@pytest.mark.parametrize("method", METHODS)
def test_moving_thresholds_find_the_true_probabilities(method):
    fixed = ordsvm.train(answers(900, 0)[0], "level", method=method, parallel=True)
    assert not np.ptp(fixed.row_thresholds(answers(50, 1)[0]), axis=0).any()
    assert moving(method).training["parallel"] is False
    share = 0.8 if method == "laplacian" else 0.65  # a hinge's score says less of probabilities
    assert error_in_probability(moving(method)) < share * error_in_probability(fixed)


@pytest.mark.parametrize("method", METHODS)
def test_shifts_average_zero_and_a_saved_model_is_the_same(method, tmp_path):
    model, (table, _) = moving(method), answers(900, 0)
    thresholds = np.asarray(model.row_thresholds(table))
    unit = np.ptp(model.thresholds)
    assert_allclose(thresholds.mean(axis=0), model.thresholds, atol=0.02 * unit)
    assert_allclose(thresholds.mean(axis=1), model.thresholds.mean(), atol=1e-9 * unit)
    assert_array_equal(
        model.predict(table), (thresholds < model.latent_score(table)[:, None]).sum(1)
    )
    model.save(tmp_path / "model")
    assert ordsvm.load(tmp_path / "model").predict_proba(table).equals(model.predict_proba(table))


@pytest.mark.parametrize("method", METHODS)
def test_the_printed_score_is_that_of_new_rows(method):
    error = moving(method).evaluate(answers(3000, 2)[0])["ranked_probability_score"]
    low, high = moving(method).training["held_out_intervals"]["ranked_probability_score"]
    assert low < error < high


@pytest.mark.parametrize(
    ("options", "moves"),
    [({}, True), ({"method": "logit"}, False), ({"C": 1}, False), ({"increasing": "age"}, False)],
)
def test_by_default_only_a_free_search_moves_them(options, moves):
    assert ("parallel" in ordsvm.train(answers(900, 0)[0], "level", **options).training) == moves


def test_parallel_slopes_keep_the_simpler_model():
    record = ordsvm.train(answers(1500, 0, is_parallel=True)[0], "level").training
    assert "parallel" not in record
    assert record["method"] in ("linear", "logit")


def test_a_direction_holds_at_every_boundary():
    table = answers(900, 0)[0]
    model = ordsvm.train(table, "level", method="additive", increasing="age", parallel=False)
    assert model.training["parallel"] is False
    for region in "north", "south":
        grid = pd.DataFrame({"age": np.linspace(-9, 9, 400), "region": region})
        assert (np.diff(model.predict_proba(grid).cumsum(axis=1), axis=0) <= 1e-12).all()


def test_levels_without_rows_get_no_probability():
    table = answers(900, 0)[0]
    model = ordsvm.train(table, "level", [-1, 0, 1, 1.5, 2, 3, 4], method="learned", parallel=False)
    assert model.training["parallel"] is False
    probabilities = model.predict_proba(table)
    assert probabilities[[-1, 4]].to_numpy().max() < 1e-6
    assert probabilities[1.5].mean() < 1e-3  # it has some only where thresholds cross


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "learned", "C": 1}, "takes no C"),
        ({"method": "ratings", "parallel": False}, "cannot move"),
        ({"link": "probit", "parallel": False}, "needs a calibration"),
        ({"parallel": "no"}, "True, False or None"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ordsvm.InputError, match=message):
        ordsvm.train(answers(50, 0)[0], "level", **options)


def test_slopes_at_each_boundary_are_those_of_the_truth():
    random = np.random.default_rng(0)
    scores, slopes, cuts = random.normal(size=(20_000, 2)), [[1.5, 0], [1.2, 0.4]], [-2, 2]
    ranks = (random.random((20_000, 1)) < expit(scores @ np.transpose(slopes) - cuts)).sum(axis=1)
    calibration = calibrate(np.array([scores, scores]), Outcomes.of(ranks, np.ones(len(ranks)), 3))
    assert_allclose(calibration.slopes, slopes, atol=0.06)
    assert_allclose(calibration.cuts, cuts, atol=0.06)


def product_among_noise(n, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 25))
    level = np.digitize(X[:, 0] * X[:, 1] + 0.2 * random.normal(size=n), [-0.3, 0.3])
    return pd.DataFrame(X).add_prefix("x").assign(level=level)


@pytest.mark.parametrize("method", ["auto", "rbf"])
def test_a_kernel_finds_two_columns_that_matter_only_together(method):
    model, new = (
        ordsvm.train(product_among_noise(800, 0), "level", method=method),
        product_among_noise(500, 1),
    )
    assert model.evaluate(new)["rank_mae"] < 0.3  # the noise alone gives 0.19, and a guess 0.6
    assert {*model.importance(new).index[:2]} == {"x0", "x1"}


@pytest.mark.parametrize("most_exact_rows", [0, 16_000])
def test_the_terms_of_a_learned_kernel_give_the_solvers_scores(most_exact_rows, monkeypatch):
    monkeypatch.setattr(solve, "_MOST_EXACT_ROWS", most_exact_rows)
    monkeypatch.setattr(solve, "_TOLERABLE", 0)
    table, random = answers(300, 0)[0], np.random.default_rng(1)
    table["age"] = table["age"].round(1).mask(random.random(300) < 0.1)
    table["day"] = pd.Timestamp("2020") + pd.to_timedelta(random.integers(900, size=300), "D")
    dataset = read_dataset(table, "level")
    family = FAMILIES["learned"](Rows(dataset), Settings())
    candidate, every_row = learned.LearnedCandidate("learned", by_boundary=True), np.arange(300)
    monkeypatch.setattr(learned, "_FOLD_TOL", 1e-8)
    (solvers,) = family.cross_validate(candidate, [(every_row, every_row)])
    fit = family.fit(candidate)
    assert (fit.record.landmarks is None) == bool(most_exact_rows)
    scores, (centres, spread) = TermSums([fit.terms, *fit.boundaries])(dataset.values), fit.moments
    assert_allclose(scores - centres[:, None], spread * solvers, atol=5e-3)
    for term in fit.terms[2:]:
        assert_allclose(term.baseline, term.scores(dataset.values).mean(), atol=1e-9)


def test_a_long_table_is_fitted_on_landmarks_and_says_so(monkeypatch):
    monkeypatch.setattr(solve, "_MOST_EXACT_ROWS", 400)
    model = ordsvm.train(answers(900, 0)[0], "level", method="learned", parallel=False)
    assert f"on {model.training['landmarks']} landmarks" in str(model.summary())
    assert model.training["duality_gap"] < 1e-5
    assert error_in_probability(model) < 1.3 * error_in_probability(moving("learned"))


def test_a_named_learned_kernel_does_not_drop_text_in_silence():
    table = answers(200, 0)[0]
    table["note"] = [
        f"the soup was {x} and the room {i % 7} was cold" for i, x in enumerate(table.level)
    ]
    with pytest.raises(ordsvm.InputError, match="'note'"):
        ordsvm.train(table, "level", method="learned", roles={"note": "text"})


def test_a_product_of_vectors_can_be_scaled_for_a_sum():
    random = np.random.default_rng(0)
    user, item = random.integers(30, size=(2, 1500))
    tastes, traits = random.normal(size=(2, 30))
    levels = np.digitize(2 * tastes[user] * traits[item] + random.normal(size=1500), [-1, 1])
    table = pd.DataFrame({"user": user, "item": item, "level": levels})
    dataset = read_dataset(table, "level", reading=Reading.of(None, {"user": "id", "item": "id"}))
    family = FAMILIES["ratings"](Rows(dataset), Settings())
    terms = family.fit(family.starts(Settings(), 1.0)[0]).terms
    assert any(isinstance(term, Product) for term in terms)
    for term in terms:
        scaled = term.scaled(-0.3)
        assert_allclose(scaled.scores(dataset.values), -0.3 * term.scores(dataset.values))
        assert_allclose(scaled.baseline, -0.3 * term.baseline, atol=1e-12)
