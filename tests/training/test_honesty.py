"""The printed score estimates the saved model on new rows, and its probabilities count true."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import somersd

import ordsvm
from benchmarks.tables import TARGET, split
from ordsvm._columns.training_table import read_dataset
from ordsvm._model import measures
from ordsvm._solvers.calibration import Outcomes, calibrate
from ordsvm._training.search import selection
from ordsvm._training.search.repeats import with_copies_grouped

N_SEEDS = 12


def noise(n, random):
    return pd.DataFrame(random.normal(size=(n, 4))).assign(y=random.integers(5, size=n))


def signal(n, random, cuts=(-0.8, 0, 0.8)):
    X = random.normal(size=(n, 4))
    score = X[:, 0] + X[:, 1] * X[:, 2] / 2 + random.normal(size=n) / 2
    return pd.DataFrame(X).assign(y=np.digitize(score, cuts))


def rare_level(n, random):
    return signal(n, random, (-0.5, 0.5, 2.6))


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return ordsvm.train(*arguments, **options)


def test_over_many_seeds_the_score_is_unbiased_and_its_interval_has_the_right_width():
    misses = []  # in half-widths of the interval
    for draw, n_copies in (noise, 1), (noise, 2), (signal, 3), (rare_level, 1):
        differences = []
        for seed in range(N_SEEDS):
            random = np.random.default_rng(seed)
            model = quietly(pd.concat([draw(150, random)] * n_copies), "y", range(5), seed=seed)
            new = draw(4000, random)
            truth = np.mean(np.abs(model.predict(new) - new.y))
            low, high = model.training["held_out_intervals"]["rank_mae"]
            differences.append(model.training["held_out"]["rank_mae"] - truth)
            misses.append(differences[-1] / ((high - low) / 2))
        assert abs(np.mean(differences)) < 0.04, (draw, n_copies)
        assert np.count_nonzero(np.abs(misses[-N_SEEDS:]) > 1) <= 1, (draw, n_copies)
    assert np.mean(np.abs(misses) <= 1) >= 0.95
    # The misses' spread shows a wrong width far sooner than their count does. It should be 1.
    assert 0.75 < 1.96 * np.sqrt(np.mean(np.square(misses))) < 1.15


def copies_in(frame):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        groups = with_copies_grouped(read_dataset(frame, "y")).groups
    assert (groups is not None) == any("repeat an earlier row" in str(x.message) for x in caught)
    return groups is not None


@pytest.mark.parametrize(("n_columns", "n_values"), [(1, 10**6), (4, 5), (12, 2), (60, 3)])
def test_copies_are_told_from_rows_that_agree_by_chance(n_columns, n_values):
    random = np.random.default_rng(0)

    def answers(n):
        frame = pd.DataFrame(random.integers(n_values, size=(n, n_columns)) * 1.5)
        return frame.assign(y=random.integers(3, size=n))

    few = answers(200)
    assert copies_in(pd.concat([few, few]))
    assert copies_in(pd.concat([few, few[:60]]))
    assert not copies_in(few)
    assert not copies_in(answers(5000))


def test_repeated_texts_are_copies():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{x}" for x in random.integers(99, size=6)) for _ in range(100)]
    frame = pd.DataFrame({"review": texts, "y": random.integers(3, size=100)})
    assert copies_in(pd.concat([frame, frame]))
    assert not copies_in(frame)


def test_a_real_survey_has_no_copies_and_red_wine_has(data_dir):
    survey = pd.read_csv(data_dir / "tables/survey.csv.gz")
    assert not copies_in(survey.assign(y=survey.pop("poverty").factorize()[0]))
    wine = pd.read_csv(data_dir / "wine/winequality-red.csv", sep=";")
    assert copies_in(wine.rename(columns={"quality": "y"}))


def test_a_large_table_is_scored_on_about_as_many_rows_as_it_has(monkeypatch):
    """Each key needs many rows, so a fit to the searched sample does far worse."""
    monkeypatch.setattr(selection, "SEARCHED_ROWS", 1000)
    random = np.random.default_rng(0)
    keys = random.integers(1000, size=32_000)
    score = random.normal(size=1000)[keys] + random.normal(size=len(keys)) / 2
    frame = pd.DataFrame({"key": keys, "y": np.digitize(score, [-1, 0, 1])})
    model = ordsvm.train(frame[:16_000], "y", method="linear", roles={"key": "category"})
    low, high = model.training["held_out_intervals"]["rank_mae"]
    assert low < model.evaluate(frame[16_000:])["rank_mae"] < high < low + 0.06


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_outcome_is_ranked_as_well_as_by_a_logit_and_the_verdict_is_true(data_dir, seed):
    known, new = split("defaults", 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = ordsvm.train(known, TARGET, seed=seed)
        rival = ordsvm.train(known, TARGET, method="logit", C=0.01)
        ours, theirs = (
            measures.somers_d(new[TARGET].to_numpy(), x.latent_score(new), np.ones(len(new)))
            for x in (model, rival)
        )
    assert ours > theirs - 0.03
    assert abs(model.training["held_out"]["somers_d"] - ours) < 0.1
    assert not any("constant:" in str(x.message) for x in caught)


def test_each_grade_of_loans_is_expected_as_often_as_it_is_seen(data_dir):
    known, new = split("loans", 0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        expected = ordsvm.train(known, TARGET, method="additive").predict_proba(new).sum()
    assert (abs(expected - np.bincount(new[TARGET])) < 2.5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("is_sharpened", [False, True])
@pytest.mark.parametrize("n_levels", [2, 6, 40])
def test_calibration_matches_the_counts_even_where_the_link_is_wrong(n_levels, is_sharpened):
    random = np.random.default_rng(0)
    scores = random.normal(size=(5000, 2))
    latent = 2 * scores[:, 0] + random.standard_t(2, 5000) * np.exp(scores[:, 0] / 2)
    ranks = np.digitize(latent, np.quantile(latent, np.linspace(0.5, 0.995, n_levels - 1)))
    counts = np.bincount(ranks)
    outcomes = Outcomes(ranks, np.ones(5000), 1 - counts.cumsum()[:-1] / 5000)
    slopes, cuts = calibrate(scores, outcomes, is_sharpened)
    above = expit((scores @ slopes)[:, None] - cuts).sum(axis=0)
    allowed = 1.5 if is_sharpened else 0.1
    assert (abs(-np.diff([5000, *above, 0]) - counts) < allowed * np.sqrt(counts)).all()
    assert slopes[0] > 10 * slopes[1] > 0


def test_somers_d_is_scipys_and_weights_count_as_rows():
    random = np.random.default_rng(0)
    ranks, weights = random.integers(4, size=60), random.integers(1, 4, size=60)
    scores = ranks + random.integers(5, size=60)
    theirs = somersd(np.repeat(ranks, weights), np.repeat(scores, weights)).statistic
    assert_allclose(measures.somers_d(ranks, scores, weights), theirs)
