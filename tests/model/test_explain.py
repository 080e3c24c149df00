"""Explanations against their definitions, by brute force."""

import csv
import functools
import gc
import io
import itertools
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ordsvm
from ordsvm._columns.training_table import read_dataset

METHODS = {
    "linear": {},
    "logit": {},
    "rbf": {"gamma": 0.3},
    "laplacian": {"gamma": 0.3},
}


def shop_table(n, n_shops=3):
    random = np.random.default_rng(0)
    x, z, idle, noise = random.normal(size=(4, n))
    shop = random.integers(n_shops, size=n)
    y = np.digitize(x * (1 + z) + shop % 2 + noise / 2, [-0.3, 1])
    columns = {"x": x, "z": np.where(noise > 1.3, np.nan, z), "idle": idle, "y": y}
    return pd.DataFrame(columns | {"shop": [f"=shop {number}" for number in shop]})


def trained(table, method):
    return ordsvm.train(table, "y", method=method, C=5, **METHODS[method])


@pytest.mark.parametrize("n_shops", [3, 80], ids=["dense", "sparse"])
@pytest.mark.parametrize("method", METHODS)
def test_baseline_and_contributions_give_the_score_largest_first(method, n_shops):
    table = shop_table(400, n_shops).set_axis(np.arange(400)[::-1] * 2)
    model = trained(table, method)
    for top, n_lines in (None, 4), (2, 3):
        lines = model.explain(table, top=top)
        firsts, sizes = lines[::n_lines], lines.contribution.to_numpy().reshape(-1, n_lines)
        assert_array_equal(firsts.row, table.index)
        assert_array_equal(firsts.prediction, model.predict(table))
        assert_allclose(firsts.baseline + sizes.sum(axis=1), model.latent_score(table), atol=1e-10)
        assert (np.diff(np.abs(sizes[:, :top]), axis=1) <= 0).all()
    edges, ranks = np.r_[np.nan, model.thresholds, np.nan], firsts.prediction.to_numpy()
    assert_allclose(firsts.score - firsts.to_lower, edges[ranks])
    assert_allclose(firsts.score + firsts.to_upper, edges[ranks + 1])


@pytest.mark.parametrize("method", METHODS)
def test_contributions_are_shapley_values(method):
    table = shop_table(16).drop(columns="idle")
    model, names = trained(table, method), ["x", "z", "shop"]
    background = table
    if METHODS[method]:  # a kernel model knows only its support rows
        encoder, support = model._fitted.terms[0].encoder, model._fitted.terms[0].support.matrix
        X = encoder.matrix(read_dataset(table, "y").values)
        background = table[np.isclose(X[:, None], support).all(axis=2).any(axis=1)]
    every_mix = pd.DataFrame(
        itertools.product(*(background[name] for name in names)), columns=names
    )

    def shapley_values(row):
        @functools.cache
        def value(present):
            return model.latent_score(every_mix.assign(**{n: row[n] for n in present})).mean()

        def gain(name, order):
            before = frozenset(order[: order.index(name)])
            return value(before | {name}) - value(before)

        orders = [*itertools.permutations(names)]
        return [np.mean([gain(name, order) for order in orders]) for name in names]

    # A kernel's are then measured from their means over the training rows, as all others are.
    expected = np.array([shapley_values(row) for row in table.to_dict("records")])
    lines = model.explain(table)
    sizes = lines.pivot(index="row", columns="column", values="contribution")[names]
    assert_allclose(sizes, expected - expected.mean(axis=0), atol=1e-10)
    assert_allclose(lines.baseline, model.latent_score(table).mean(), atol=1e-10)


def test_many_columns_still_sum_to_the_score():
    X = np.random.default_rng(0).normal(size=(60, 140))
    table = pd.DataFrame(X).add_prefix("x").assign(y=X[:, :9].sum(axis=1) > 0)
    model = ordsvm.train(table, "y", method="laplacian", C=1, gamma=0.05)
    lines = model.explain(table[:3], top=1)
    assert_allclose(lines.groupby("row").contribution.sum() + lines.baseline[0], lines.score[::2])


@pytest.mark.parametrize("method", ["linear", "rbf"])
def test_importance_puts_an_idle_column_last(method):
    table = shop_table(600)
    model = trained(table, method)
    importance, lines = model.importance(table), model.explain(table)
    assert (importance.index[0], importance.index[-1]) == ("x", "idle")
    assert importance["x"] == pytest.approx(lines.contribution[lines.column == "x"].abs().mean())


def test_text_names_its_weightiest_words():
    random = np.random.default_rng(0)
    verdicts = random.integers(3, size=300)
    fillers = [" ".join(random.choice([f"w{n}" for n in range(40)], 6)) for _ in verdicts]
    words = np.array(["dreadful", "passable", "superb"])[verdicts]
    table = pd.DataFrame({"review": [f"{a} {b}" for a, b in zip(fillers, words, strict=True)]})
    table["y"] = np.where(random.random(300) < 0.8, verdicts, 1)
    model = trained(table, "linear")
    lines = model.explain(pd.DataFrame({"review": ["w1 superb w2", "dreadful w3 w4"]}))
    assert [text[: text.index("(") + 2] for text in lines.words] == ["superb (+", "dreadful (-"]


def test_the_command_writes_safe_csv_and_refuses_a_bad_top(tmp_path, command):
    table = shop_table(100)
    table.to_csv(tmp_path / "t.csv", index=False)
    trained(table, "linear").save(tmp_path / "m")

    line = [sys.executable, "-m", "ordsvm", "explain", "m", "t.csv"]
    lines = list(csv.DictReader(io.StringIO(subprocess.check_output(line, text=True))))
    assert (len(lines), lines[0]["row"], lines[-1]["row"]) == (400, "1", "100")
    assert {line["value"][:6] for line in lines if line["column"] == "shop"} == {"'=shop"}
    total = float(lines[0]["baseline"]) + sum(float(line["contribution"]) for line in lines[:4])
    assert total == pytest.approx(float(lines[0]["score"]), abs=1e-12)
    assert command("explain m t.csv --importance").out.startswith("column,importance\nx,")
    command("explain m t.csv --top 0", status=2)


@pytest.mark.parametrize("method", ["rbf", "scorecard"])
def test_a_dropped_model_is_freed_without_the_garbage_collector(method):
    x = np.random.default_rng(0).normal(size=80)
    table = pd.DataFrame({"x": x, "y": np.digitize(x + np.cos(40 * x), [-0.5, 0.5])})
    model = ordsvm.train(table, "y", method=method).configure(worse="low")
    gc.disable()
    try:
        model.explain(table)
        model.drift(table)
        fitted = weakref.ref(model._fitted)
        del model
        assert fitted() is None
    finally:
        gc.enable()
