"""The pairs method finds the interactions that a table has, and no others."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._model.terms.term import sum_of
from ordsvm._solvers.problem import Stop
from ordsvm._training.families.pairs import Pairs, PairsCandidate
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings

START = PairsCandidate("pairs")


def numbers(n_rows, n_columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, n_columns))).add_prefix(
        "x"
    )


def family_for(table, scores, cuts=(-1, 0, 1), **options):
    noisy = scores + np.random.default_rng(1).logistic(size=len(table))
    dataset = read_dataset(table.assign(y=np.searchsorted(cuts, noisy)), "y", **options)
    return Pairs(Rows(dataset), Settings())


def pairs_in(fit):
    return {frozenset(x.columns) for x in fit.terms if len(x.columns) > 1}


def error_of(family, fit, truth):
    return np.std(sum_of(fit.terms, family.rows.dataset.values) - truth)


def test_each_kind_of_pair_is_found_and_no_other():
    table, random = numbers(12_000, 5), np.random.default_rng(2)
    shop, size = random.integers(12, size=len(table)), random.integers(3, size=len(table))
    table = table.assign(shop=[f"s{x}" for x in shop], size=np.take(["S", "M", "L"], size))
    truth = table.x0 * table.x1 + np.sin(shop) * table.x2 + np.cos(shop * size) + np.tanh(table.x3)
    family = family_for(table, truth)
    fit = family.fit(START)
    assert pairs_in(fit) == {*map(frozenset, [("x0", "x1"), ("shop", "x2"), ("shop", "size")])}
    assert error_of(family, fit, truth) < 0.3  # where the pairs have a deviation of 1.4
    assert_allclose(fit.scores, sum_of(fit.terms, family.rows.dataset.values), atol=1e-4)
    assert fit.solution.stop is Stop.CONVERGED

    again = Pairs(family.rows, Settings()).fit(Pairs.settled(START, [family]))
    assert pairs_in(again) == pairs_in(fit)
    assert np.std(again.scores - fit.scores) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_an_additive_table_gets_no_pairs(seed):
    table = numbers(3000, 8, seed)
    truth = table.x0 + np.abs(table.x1) + (table.x2 > 0)
    assert not pairs_in(family_for(table, truth).fit(START))


def test_two_columns_that_matter_only_together_are_found_among_many():
    table = numbers(1000, 100)
    fit = family_for(table, table.x0 + 1.5 * table.x80 * table.x90).fit(START)
    assert pairs_in(fit) == {frozenset(["x80", "x90"])}
    assert len({name for x in fit.terms for name in x.columns}) == 100


def test_a_date_has_weekdays_seasons_and_single_days():
    days = np.random.default_rng(0).integers(800, size=30_000)
    truth = 1.5 * (days % 7 == 3) + np.sin(days * 2 * np.pi / 365.25) - 3 * (days % 97 == 5)
    table = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    family = family_for(table, truth)
    assert error_of(family, family.fit(START), truth) < 0.3  # the odd days alone would give 0.32


def test_whole_weights_count_as_rows():
    table = numbers(1500, 3).assign(w=np.random.default_rng(3).integers(1, 4, 1500)).round(0)
    weighted = family_for(table, table.x0 * table.x1, weight="w", weight_kind="counts")
    dataset = weighted.rows.dataset
    copies = dataset.take(np.repeat(np.arange(1500), dataset.weights.astype(int)))
    repeated = Pairs(Rows(replace(copies, weights=np.ones(len(copies.ranks)))), Settings())
    ours, theirs = (sum_of(x.fit(START).terms, dataset.values) for x in (weighted, repeated))
    assert_allclose(ours, theirs, atol=0.01)


def test_the_luck_of_groups_is_not_learned():
    """Each of 150 people has 40 rows, and columns that tell only who it is."""
    person = np.repeat(np.arange(150), 40)
    table = numbers(150, 4).iloc[person].reset_index(drop=True).assign(person=person)
    luck = np.random.default_rng(5).normal(0, 1.5, 150)[person]
    assert family_for(table, luck, drop="person").fit(START).scores.std() > 1
    assert family_for(table, luck, group="person").fit(START).scores.std() < 0.4


def test_a_fit_that_is_out_of_time_has_each_columns_effect():
    table = numbers(2000, 3)
    family = family_for(table, table.x0 * table.x1 + table.x2)
    family.deadline = time.perf_counter()
    fit = family.fit(START, is_rough=True)
    assert fit.solution.stop is Stop.MAX_TIME
    assert not pairs_in(fit)
    assert np.corrcoef(fit.scores, table.x2)[0, 1] > 0.9


def test_text_ids_and_words_keep_their_effects(tmp_path):
    random, table = np.random.default_rng(4), numbers(1500, 2)
    user, is_glad, is_refused = random.integers(30, size=1500), *(random.random((2, 1500)) < 0.4)
    fillers = random.choice(["the", "meal", "was", "very", "our", "stay", "room"], (1500, 6))
    effects = {"user": np.sin(user), "note": 2.0 * is_glad, "age": -1.5 * is_refused}
    table = table.assign(
        user=[f"u{x}" for x in user],
        note=[
            " ".join([*x, "lovely" if y else "dire"]) for x, y in zip(fillers, is_glad, strict=True)
        ],
        age=np.where(is_refused, "refused", random.integers(20, 70, 1500).astype(str)),
    )
    scores = table.x0 * table.x1 + sum(effects.values()) + random.logistic(size=1500) / 2
    table["y"] = pd.qcut(scores, 4, labels=False)
    roles = {"user": "id", "note": "text"}
    ordsvm.train(table, "y", method="pairs", roles=roles).save(tmp_path / "model")
    model = ordsvm.load(tmp_path / "model")
    lines = model.explain(table).pivot(index="row", columns="column", values="contribution")
    for name, effect in effects.items():
        assert np.corrcoef(lines[name], effect)[0, 1] > 0.9
    assert np.ptp(lines.sum(axis=1) - model.latent_score(table)) < 1e-9


def test_each_boundary_gets_its_own_score():
    """In one land the middle level is rare, which no shared score can say."""
    table = numbers(8000, 1).assign(land=np.tile(["a", "b"], 4000))
    width = np.where(table.land == "a", 0.2, 1.5)
    noisy = table.x0 + np.random.default_rng(1).logistic(size=8000)
    dataset = read_dataset(table.assign(y=(noisy > -width) * 1 + (noisy > width)), "y")
    fit = Pairs(Rows(dataset), Settings()).fit(replace(START, by_boundary=True))
    for terms, truth in zip(fit.boundaries, (table.x0 + width, table.x0 - width), strict=True):
        assert all(x.is_like(y) for x, y in zip(terms, fit.terms, strict=True))
        assert np.std(sum_of(terms, dataset.values) - truth) < 0.15
