"""The search that `train` runs by default, and the score that it reports."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, ndtr
from threadpoolctl import threadpool_limits

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._model.threshold_model import Predictions
from ordsvm._registry import FAMILIES
from ordsvm._reports.summary import sql_note
from ordsvm._solvers.learned import evidence, solve
from ordsvm._training import training_run
from ordsvm._training.families import kernel
from ordsvm._training.families.family import Candidate
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.search import selection
from ordsvm._training.search.folds import sample, splits
from ordsvm._training.search.selection import choose


def table(score, n=1500, d=4, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (n, d))
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(d)])
    return frame.assign(y=np.digitize(score(X) + noise * random.normal(size=n), [-0.7, 0, 0.7]))


def straight(X):
    return (X[:, 0] - X[:, 1]) / 2


def wavy(X):
    return np.sin(2 * X[:, 0]) * X[:, 1]


def error(model, frame):
    return np.abs(model.predict(frame) - frame.y).mean()


def test_a_straight_trend_gets_a_linear_model():
    assert ordsvm.train(table(straight), "y").training["method"] in ("linear", "logit")


def test_a_curve_gets_a_kernel_that_heeds_the_columns_that_matter(tmp_path):
    model, new = ordsvm.train(table(wavy, d=8), "y"), table(wavy, 4000, d=8, seed=1)
    importance = model.importance(new[:300])
    assert importance[["x0", "x1"]].min() > 10 * importance.drop(["x0", "x1"]).max()
    best_possible = np.abs(np.digitize(wavy(new.to_numpy()), [-0.7, 0, 0.7]) - new.y).mean()
    assert error(model, new) < 1.15 * best_possible
    model.save(tmp_path / "model")
    assert_array_equal(ordsvm.load(tmp_path / "model").latent_score(new), model.latent_score(new))


def bends_and_a_product(X):
    """Many weak bends, which suit an additive model, and one interaction."""
    return (np.abs(X[:, 2:]) - 1).sum(axis=1) / np.sqrt(X.shape[1]) + X[:, 0] * X[:, 1] / 3


@pytest.fixture(scope="module")
def summed():
    return ordsvm.train(table(bends_and_a_product, d=20, noise=0.3), "y")


def test_bends_beside_an_interaction_get_a_sum_about_as_good_as_its_better_member(summed):
    known, new = (
        table(bends_and_a_product, n, 20, 0.3, seed) for n, seed in [(1500, 0), (9000, 1)]
    )
    assert summed.training["added"]["method"] == "additive"
    additive, alone = (
        error(ordsvm.train(known, "y", method=x), new)
        for x in ("additive", summed.training["method"])
    )
    assert error(summed, new) < min(0.8 * additive, 1.03 * alone)


def test_a_sum_is_saved_explained_and_exported(summed, tmp_path):
    import onnxruntime

    new = table(bends_and_a_product, 50, 20, seed=1).drop(columns="y")
    scores, lines = summed.latent_score(new), summed.explain(new)
    explained = lines.get("margin", lines.score).groupby(lines.row).first()
    rows = lines.groupby("row")
    assert_allclose(rows.contribution.sum() + rows.baseline.first(), explained, atol=1e-9)
    summed.save(tmp_path / "model")
    loaded = ordsvm.load(tmp_path / "model")
    assert_array_equal(loaded.latent_score(new), scores)
    assert loaded.training == summed.training
    summed.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_allclose(session.run(["score"], {x: new[x].to_numpy() for x in new})[0], scores)


def test_the_record_says_what_was_tried_and_what_sql_would_cost(summed):
    tried = {" + ".join(x["methods"]): x for x in summed.training["tried"]}
    (chosen,) = (x for x in summed.training["tried"] if x["chosen"])
    assert chosen["rank_mae"] < tried["additive"]["rank_mae"] < tried["linear"]["rank_mae"]
    assert "--method additive" in sql_note(summed._fitted.training.tried)


def test_a_kernel_that_gains_nothing_is_found_out_early(monkeypatch):
    steps, batches = [], evidence._batches
    monkeypatch.setattr(evidence, "_batches", lambda *x: steps.append(1) or batches(*x))
    record = ordsvm.train(table(straight, 3000, noise=1.5), "y").training
    assert record["method"] in ("linear", "logit")
    assert len(steps) < evidence._STEPS


@pytest.mark.parametrize("method", ["linear", "logit", "laplacian"])
def test_probabilities_are_calibrated_and_their_median_is_the_prediction(method):
    fitted = ordsvm.train(table(straight, 3000, noise=0.7), "y", method=method)._fitted
    new = read_dataset(table(straight, 20_000, noise=0.7, seed=1), "y")
    scores = fitted.scores(new.values)
    up_to = Predictions(fitted, scores).probabilities().cumsum(axis=1)
    assert_array_equal((up_to < 0.5).sum(axis=1), np.searchsorted(fitted.thresholds, scores))
    # The law that drew the rows gives each one's true probability, free of sampling noise.
    truth = ndtr(-straight(np.c_[new.values["x0"].values, new.values["x1"].values]) / 0.7)

    def is_calibrated(promised):
        bands = np.digitize(promised, [0.2, 0.4, 0.6, 0.8])
        return abs(np.bincount(bands, truth - promised) / np.bincount(bands)).max() < 0.025

    assert is_calibrated(up_to[:, 1])
    for factor in 0.85, 1.2:
        assert not is_calibrated(expit(factor * logit(up_to[:, 1])))


def test_folds_keep_groups_whole_and_never_learn_from_the_future():
    frame = table(straight, 300).assign(key=np.random.default_rng(0).integers(40, size=300))
    by_group, by_time = read_dataset(frame, "y", group="key"), read_dataset(frame, "y", time="key")
    assert "key" not in by_group.values | by_time.values
    assert len(splits(by_group, 4, 0)) == len(splits(by_time, 4, 0)) == 4
    for learn, test in splits(by_group, 4, 0):
        assert not set(frame.key[learn]) & set(frame.key[test])
    for learn, test in splits(by_time, 4, 0):
        assert frame.key[learn].max() < frame.key[test].min()


def test_preprocessing_is_learned_inside_each_fold():
    frame = table(straight, 100)
    dataset = read_dataset(frame, "y")
    rows = splits(dataset, 4, 0)[0][0]
    fit = FAMILIES["linear"](Rows(dataset.take(rows)), Settings()).fit(Candidate("linear"))
    column = fit.encoder.transforms[0]
    assert column.center == pytest.approx(frame.x0[rows].mean())
    assert column.center != pytest.approx(frame.x0.mean())


def test_a_seed_repeats_the_search_and_another_changes_its_folds():
    frame = table(wavy, 1300)
    first, again, other = (ordsvm.train(frame, "y", method="rbf", seed=s) for s in (1, 1, 2))
    assert first.training == again.training
    assert first.training["held_out"] != other.training["held_out"]


def test_fixed_values_stay_fixed():
    dataset = read_dataset(table(wavy, 300), "y")
    entry = choose(Rows(dataset), Settings(C=3.0)).entry
    assert {member.C for member in entry} == {3.0}
    (term,) = training_run.run_training(dataset, Settings(gamma=0.3)).fitted.terms
    assert (term.gamma, set(term.feature_weights)) == (0.3, {1.0})


@pytest.mark.parametrize("method", ["auto", "laplacian"])
def test_the_scale_of_the_weights_does_not_mislead_the_search(method):
    datasets = (read_dataset(table(wavy, 300).assign(w=w), "y", weight="w") for w in (1, 4.0**-8))
    plain, scaled = (training_run.run_training(x, Settings(method)).fitted for x in datasets)
    assert scaled.training.hyperparameters == pytest.approx(plain.training.hyperparameters)
    assert_allclose(scaled.thresholds, plain.thresholds, atol=1e-3)


def test_a_spent_time_budget_still_gives_a_model_and_says_so():
    with pytest.warns(UserWarning, match="time budget"):
        model = ordsvm.train(table(straight), "y", max_time=1e-6)
    assert error(model, table(straight, seed=1)) < 0.4


def test_a_large_table_is_searched_on_every_level_and_gets_landmarks(monkeypatch):
    frame = table(wavy, 3000)
    frame.loc[1234, "y"] = 9
    assert sample(read_dataset(frame, "y"), 100, 0).ranks.max() == 4
    monkeypatch.setattr(selection, "SEARCHED_ROWS", 400)
    monkeypatch.setattr(kernel, "MOST_EXACT_ROWS", 1000)
    monkeypatch.setattr(kernel, "LANDMARKS", 120)
    with pytest.warns(UserWarning, match="3,000 rows.*on 120 landmarks"):
        model = ordsvm.train(frame, "y", loss="hinge")
    assert len(model._fitted.terms[0].coef) == 120
    assert error(model, table(wavy, seed=1)) < 0.45  # a straight line gives about 1


@pytest.mark.parametrize("levels", [[0, 1], [0, 0, 1], [0, 1, 2], [0] * 20 + [1] * 20 + [3]])
def test_tiny_tables_and_rare_levels_give_finite_models(levels):
    frame = pd.DataFrame(
        {"x": np.array(levels) * 1.5 + np.linspace(0, 0.1, len(levels)), "y": levels}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fitted = ordsvm.train(frame, "y", order=[-1, 0, 1, 2, 3, 4])._fitted
    probabilities = Predictions(fitted, np.array([-1e9, 0, 1e9])).probabilities()
    assert np.isfinite(fitted.thresholds).all()
    assert_allclose(probabilities.sum(axis=1), 1)


def test_a_table_of_counts_trains_as_its_cases_do(data_dir):
    counts, order = pd.read_csv(data_dir / "survey/housing.csv"), ["Low", "Medium", "High"]
    cases = counts.loc[counts.index.repeat(counts.Freq)].drop(columns="Freq")
    weighted = ordsvm.train(counts, "Sat", order, weight="Freq", method="logit")
    listed = ordsvm.train(cases, "Sat", order, method="logit")
    assert weighted.training == listed.training | {"weight": "Freq", "weight_kind": "counts"}
    # Too many cases to list: whole cells are held out, which teaches nothing false.
    census = counts.assign(Freq=1000 * counts.Freq)
    held_out = ordsvm.train(census, "Sat", order, weight="Freq", method="logit").training[
        "held_out"
    ]
    assert held_out["kendall_tau"] > 0.15


def test_a_stand_in_that_loses_gives_way_to_a_simpler_model(monkeypatch):
    monkeypatch.setattr(selection, "SEARCHED_ROWS", 1500)
    monkeypatch.setattr(kernel, "MOST_EXACT_ROWS", 1000)
    monkeypatch.setattr(kernel, "LANDMARKS", 1)
    model = ordsvm.train(table(bends_and_a_product, 6000, 8, 0.4), "y", loss="hinge")
    assert model.training["method"] == "additive"
    assert any(not x["exports_to_sql"] and x["rank_mae"] for x in model.training["tried"])
    true_error = error(model, table(bends_and_a_product, 9000, 8, 0.4, seed=1))
    low, high = model.training["held_out_intervals"]["rank_mae"]
    assert low < true_error < high


@pytest.mark.parametrize("share_of_first", [0.1, 0.5, 0.9])
def test_two_periods_are_enough_for_a_search(share_of_first):
    frame = table(wavy, 1500).assign(year=2020 + (np.arange(1500) >= 1500 * share_of_first))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The held-out scores are those of a fit to 150 rows")
        record = ordsvm.train(frame, "y", time="year").training
    assert record["method"] == "learned"
    assert record["held_out"]["rows"] == (frame.year == 2021).sum()


@pytest.fixture(scope="module")
def model_without_keys():
    return ordsvm.train(table(wavy, 600), "y")


@pytest.mark.parametrize("use", ["time", "group"])
@pytest.mark.parametrize(("n_before", "n_after"), [(0, 0), (3, 0), (0, 3), (10, 20)])
def test_a_few_stray_rows_of_another_period_or_group_decide_nothing(
    model_without_keys, use, n_before, n_after
):
    frame, new = table(wavy, 600), table(wavy, 3000, seed=1)
    keys = [2019] * n_before + [2023] * (600 - n_before - n_after) + [2024] * n_after
    with pytest.warns(UserWarning, match="held out at random"):
        model = ordsvm.train(frame.assign(key=keys), "y", **{use: "key"})
    assert_array_equal(model.predict(new), model_without_keys.predict(new))


def test_a_short_last_period_is_tested_with_the_one_before():
    frame = table(straight, 600).assign(year=[2022] * 300 + [2023] * 297 + [2024] * 3)
    ((learn, test),) = splits(read_dataset(frame, "y", time="year"), 6, 0, latest_share=0.5)
    assert (len(learn), len(test)) == (300, 300)


def test_a_search_that_cannot_run_says_so():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = ordsvm.train({"x": [0.5, 2.0], "y": [0, 1]}, "y")
    assert any("nothing was searched for or tested" in str(x.message) for x in caught)
    assert "held_out" not in model.training


def test_a_wide_table_keeps_only_the_columns_that_matter_in_its_kernel():
    def product(X):
        return X[:, 0] + X[:, 1] + X[:, 0] * X[:, 1]

    model = ordsvm.train(table(product, 1500, d=80), "y", method="learned")
    assert {"x0", "x1"} <= set(model.columns)
    assert len(model.columns) < 20
    assert error(model, table(product, 2000, d=80, seed=1)) < 0.25


def test_a_small_wide_table_of_noise_is_not_flattered():
    shortfalls = []
    for seed in range(4):
        frame = table(lambda X: 0 * X[:, 0], 120, d=60, noise=1, seed=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            record = ordsvm.train(frame, "y", method="learned").training
        above = (frame.y.to_numpy()[:, None] > np.arange(3)).mean(axis=0)
        of_a_constant = np.mean(above * (1 - above))
        shortfalls.append(1 - record["held_out"]["ranked_probability_score"] / of_a_constant)
    assert np.mean(shortfalls) < 0.01


@pytest.mark.parametrize("n_rows", [300, 1500])
def test_the_same_seed_gives_the_same_default_model_on_any_number_of_threads(n_rows):
    frame = table(wavy, n_rows)
    first = ordsvm.train(frame, "y")
    with threadpool_limits(1):
        again = ordsvm.train(frame, "y")
    assert first.training["method"] == "learned"
    assert_array_equal(first.predict_proba(frame), again.predict_proba(frame))


def test_a_long_table_sums_pairs_with_a_kernel_on_all_its_rows(monkeypatch):
    def steps_and_a_product(X):
        return (np.floor(3 * X[:, 3:]) % 2).sum(axis=1) / 2 + X[:, 0] * X[:, 1] * X[:, 2] / 2 - 0.5

    monkeypatch.setattr(solve, "_MOST_EXACT_ROWS", 0)
    monkeypatch.setattr(solve, "_FIRST_LANDMARKS", 128)
    monkeypatch.setattr(solve, "_MOST_LANDMARKS", 128)
    record = ordsvm.train(table(steps_and_a_product, 20_000, d=5), "y").training
    assert [*record["members"]] == ["learned", "pairs"]
    assert record["landmarks"] <= 128


def test_a_hinge_kernel_that_adds_nothing_is_not_tuned():
    tried = ordsvm.train(table(straight, 900, noise=1), "y", loss="hinge").training["tried"]
    (kernel_line,) = (x for x in tried if not x["exports_to_sql"])
    assert (kernel_line["methods"], kernel_line["candidates"]) == (["laplacian"], 1)


def test_with_more_columns_than_rows_a_strong_penalty_is_tried_and_no_additive_model():
    random, tried = np.random.default_rng(0), set()
    factors = random.normal(size=(120, 20))
    X = 2 * random.normal(size=(120, 200)) + 0.4 * factors @ random.normal(size=(20, 200))
    levels = np.digitize(factors[:, :4].sum(axis=1) + random.normal(size=120), [-1.5, 0, 1.5])
    rows = Rows(read_dataset(pd.DataFrame(X).add_prefix("x").assign(y=levels), "y"))
    choice = choose(rows, Settings(), lambda candidate, _: tried.add(candidate.method))
    assert "additive" not in tried
    assert choice.entry[-1].method == "linear"
    assert choice.entry[-1].C < 0.002
