"""Ranges of levels hold the true one as often as they promise."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from applicants import OPTIONS, applicants
from numpy.testing import assert_array_equal

import ordsvm
from ordsvm._model.decision import Ranges, ends_of

pytestmark = pytest.mark.filterwarnings("ignore:The predicted level is")
LINEAR = OPTIONS | {"method": "linear", "C": 1}
TABLE, NEW = applicants(3000, 0, 6), applicants(20_000, 1, 6)


def covered(model, table, *options, **more):
    ends = model.predict_range(table, *options, **more)
    return (ends.low <= table.y) & (table.y <= ends.high)


@pytest.fixture(scope="module")
def model():
    return ordsvm.train(TABLE, "y", **LINEAR)


@pytest.mark.parametrize("coverage", [0.6, 0.8, 0.9, 0.973])
def test_coverage_overall_and_by_level(model, coverage):
    error = 3 * np.sqrt(coverage * (1 - coverage) / len(TABLE))
    assert covered(model, NEW, coverage).mean() == pytest.approx(coverage, abs=error)
    each = covered(model, NEW, coverage, by_level=True).groupby(NEW.y).mean()
    assert each.min() > coverage - 3 * error
    ends, wider = model.predict_range(NEW, coverage), model.predict_range(NEW, 0.99)
    in_order = np.column_stack([wider.low, ends.low, model.predict(NEW), ends.high, wider.high])
    assert (np.diff(in_order) >= 0).all()
    found = model.evaluate(NEW, coverage=coverage)
    assert found["range_coverage"] == pytest.approx(covered(model, NEW, coverage).mean())
    assert found["range_width"] == pytest.approx((ends.high - ends.low + 1).mean())


@pytest.mark.parametrize("n_rows", [5, 9, 24])
def test_the_guarantee_is_exact_for_few_rows_and_wrong_probabilities(n_rows):
    """Of n + 1 exchangeable rows, each left out in turn, at least the promised share is covered."""
    random = np.random.default_rng(n_rows)
    for _ in range(20):
        ranks, probabilities = (
            random.integers(7, size=n_rows + 1),
            random.dirichlet([0.5] * 7, n_rows + 1),
        )
        hits, predicted = [], probabilities.argmin(axis=1)
        for row in range(n_rows + 1):
            others = np.arange(n_rows + 1) != row
            ranges = Ranges.of(
                ranks[others], probabilities[others], predicted[others], np.ones(n_rows)
            )
            low, high = ends_of(
                probabilities[[row]], predicted[[row]], ranges.floors_at(0.8, False)
            )
            hits.append(low[0] <= ranks[row] <= high[0])
        assert np.mean(hits) >= 0.8


def test_weights_say_whom_the_promise_is_to():
    def weighted(table):
        return table.assign(w=np.where(table.y == 2, 7.5, 0.5))

    model, new = ordsvm.train(weighted(TABLE), "y", weight="w", **LINEAR), weighted(NEW)
    assert np.average(covered(model, new, 0.8), weights=new.w) == pytest.approx(0.8, abs=0.03)
    assert covered(model, new, 0.8).mean() < 0.7


def test_a_group_counts_as_one_new_row():
    ranks, probabilities = np.tile([0, 1], 250), np.tile([[0.9, 0.1, 0], [0.1, 0.9, 0]], (250, 1))
    for n_groups, is_all in (5, True), (50, False):
        ranges = Ranges.of(ranks, probabilities, ranks, np.ones(500), np.arange(500) % n_groups)
        assert (not ranges.floors_at(0.9, False).any()) == is_all


def test_an_older_model_says_how_to_get_ranges_and_that_works(command):
    saved = Path(__file__).parents[1] / "model/format-1/every-role"
    old, table = saved / "linear.ordsvm", saved / "training.csv"
    assert "--calibration TABLE" in command(f"predict {old} {table} --coverage 0.9", 2).err
    command(f"configure {old} --calibration {table} -o m", may_warn=True)
    printed = command(f"predict m {table} --coverage 0.9", may_warn=True).out
    rows = pd.read_csv(io.StringIO(printed))
    assert [*rows][:4] == ["prediction", "low", "high", "score"]
    assert_array_equal(rows[["low", "high"]], ordsvm.load("m").predict_range(table))
    assert 0.9 <= ordsvm.load("m").evaluate(table)["range_coverage"] < 0.95


@pytest.mark.parametrize("coverage", [90, 0, 1, "0.9", None, np.nan])
def test_a_bad_coverage_is_refused(model, coverage):
    with pytest.raises(ordsvm.InputError, match="between 0 and 1"):
        model.predict_range(NEW[:1], coverage)


@pytest.mark.parametrize(("n_categories", "n_rows"), [(2, 3000), (6, 3000), (2, 12_000)])
def test_a_model_of_few_distinct_predictions_keeps_its_coverage(n_categories, n_rows):
    for seed in range(4):
        random = np.random.default_rng(seed)
        codes = random.integers(n_categories, size=n_rows)
        levels = np.digitize(codes / n_categories + random.logistic(size=n_rows), [0.3, 2])
        table = pd.DataFrame({"kind": np.take(list("abcdef"), codes), "y": levels})
        model = ordsvm.train(table, formula="y ~ kind")
        for coverage in 0.6, 0.8, 0.9:
            ends = model.predict_range(table, coverage)
            assert table.y.between(ends.low, ends.high).mean() > coverage - 0.02


@pytest.mark.parametrize("options", [{"formula": "y ~ kind + shop"}, {"method": "scorecard"}])
def test_two_categories_keep_their_coverage_under_weights(options):
    def table_of(n_rows, seed):
        random = np.random.default_rng(seed)
        kinds, shops = random.integers(3, size=n_rows), random.integers(2, size=n_rows)
        levels = np.digitize(kinds - shops + random.logistic(size=n_rows), [-0.5, 1.5])
        weights = random.uniform(0.5, 1.5, n_rows) * (1 + kinds + (levels == 2))
        columns = {"kind": np.take(list("abc"), kinds), "shop": np.take(list("pq"), shops)}
        return pd.DataFrame(columns | {"y": levels, "w": weights})

    new = table_of(20_000, 99)
    for seed in range(3):
        table = table_of(4000, seed)
        model = ordsvm.train(table, "y", weight="w", weight_kind="sampling", **options)
        for coverage in 0.6, 0.8, 0.9:
            ends = model.predict_range(new, coverage)
            assert np.average(new.y.between(ends.low, ends.high), weights=new.w) > coverage - 0.02
