"""Repeated rows neither flatter the score nor keep the model from learning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._training.search.repeats import Recurring, with_copies_grouped

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(is read as an id|an id is new or missing|does not know|gives away the target)"
)


def products(n_products=150, n_rows=1500):
    keys = np.random.default_rng(0).integers(n_products, size=n_rows)
    levels = np.random.default_rng(1).integers(5, size=n_products)
    names = {"product": [f"p{x}" for x in keys], "maker": [f"m{x // 2}" for x in keys]}
    return pd.DataFrame(names | {"y": levels[keys]})


def visits(n_patients, n_visits, seed=0, jitter=0.02):
    """The levels are noise, so no model does better on new patients than an MAE of 1.2."""
    random, patient = np.random.default_rng(seed), np.arange(n_patients).repeat(n_visits)
    X = random.normal(size=(n_patients, 5))[patient] + random.normal(0, jitter, (len(patient), 5))
    levels = random.permutation(n_patients) % 5
    return pd.DataFrame(X).add_prefix("x").assign(y=levels[patient]), patient


@pytest.mark.parametrize("n_products", [150, 600])
def test_a_model_of_recurring_products_knows_them_and_is_scored_on_new_ones(n_products):
    table = products(n_products)
    with pytest.warns(UserWarning, match="both cases"):
        model = ordsvm.train(table, "y", method="additive")
    record = model.training
    assert model.evaluate(table)["rank_mae"] < 0.3
    assert record["held_out"] == record["held_out_by_repeats"]["new"]
    assert record["held_out"]["rows"] == len(table)
    assert record["held_out_by_repeats"]["repeated"]["rank_mae"] < 0.5
    assert record["held_out"]["rank_mae"] > 1.15  # nothing tells a new product's level


def test_visits_do_not_flatter_the_score():
    table, patient = visits(60, 6)
    with pytest.warns(UserWarning, match="with the same 'patient_id'"):
        model = ordsvm.train(table.assign(patient_id=patient + 1000), "y")
    assert model.training["held_out"]["rank_mae"] > 1.1
    assert model.training["held_out_by_repeats"]["repeated"]["rank_mae"] < 0.5


@pytest.mark.parametrize("spell", [int, "P{}".format], ids=["number", "text"])
@pytest.mark.parametrize("name", ["subject", "patient_id"])
@pytest.mark.parametrize(("n_patients", "n_visits"), [(30, 10), (200, 2)])
def test_a_subject_stays_in_one_fold_however_it_is_named(name, spell, n_patients, n_visits):
    table, patient = visits(n_patients, n_visits)
    table = table.assign(**{name: [*map(spell, patient)]}, visit=table.index % n_visits)
    with pytest.warns(UserWarning, match=f"with the same '{name}'"):
        groups = with_copies_grouped(read_dataset(table, "y")).groups
    assert (pd.factorize(groups)[0] == patient).all()


@pytest.mark.parametrize("extra", [None, "reading", "ward"])
@pytest.mark.parametrize(("n_patients", "n_visits"), [(40, 15), (80, 5), (300, 2)])
def test_near_copies_with_no_identifier_stay_in_one_fold(extra, n_patients, n_visits):
    table, patient = visits(n_patients, n_visits, jitter=0.002)
    if extra == "reading":
        table["reading"] = table.index % n_visits
    if extra == "ward":
        table["ward"] = [f"w{x % 3}" for x in patient]
    with pytest.warns(UserWarning, match="exactly or nearly"):
        groups = with_copies_grouped(read_dataset(table, "y")).groups
    assert (pd.Series(groups).groupby(patient).nunique() == 1).all()
    assert len(set(groups)) > 0.9 * n_patients


@pytest.mark.parametrize("n_columns", [1, 2, 3, 30])
@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_are_near_by_chance_are_no_copies(n_columns, noise):
    random = np.random.default_rng(0)
    X = random.lognormal(size=(1500, n_columns))
    table = pd.DataFrame(X).assign(
        y=np.digitize(X[:, 0] + noise * random.normal(size=1500), [1, 2])
    )
    assert with_copies_grouped(read_dataset(table, "y")).groups is None


def test_ratings_towns_and_quantities_are_no_subjects():
    random = np.random.default_rng(0)
    user, item = random.integers(100, size=(2, 3000))
    traits, noise = random.normal(size=(100, 4))[user], random.normal(size=3000)
    joined = pd.DataFrame(traits).assign(y=np.digitize(traits[:, 0] + noise / 2, [-1, 0, 1]))
    quantities = pd.DataFrame(user[:, None] + random.normal(size=(3000, 3)))
    for table in (
        joined.assign(user_id=user, item_id=item, moment=1000 * user + noise),
        joined.assign(town=[f"t{x}" for x in user], income=noise),
        quantities.assign(age=user, y=user // 25),
    ):
        assert with_copies_grouped(read_dataset(table, "y")).groups is None


@pytest.mark.parametrize("colour", ["red", "white"])
def test_the_wines_have_plain_copies(data_dir, colour):
    dataset = read_dataset(data_dir / f"wine/winequality-{colour}.csv", "quality")
    with pytest.warns(UserWarning, match="Copies are kept in one fold"):
        assert not isinstance(with_copies_grouped(dataset), Recurring)


def test_both_scores_are_printed(command):
    products(60, 400).to_csv("t.csv", index=False)
    fitted = command("fit t.csv --target y --method linear -o m --report r.html", may_warn=True)
    figures = ordsvm.load("m").training["held_out_by_repeats"]
    for text in fitted.out, command("show m").out, Path("r.html").read_text():
        assert f"{figures['new']['rank_mae']:.3f} on rows that are new" in " ".join(text.split())
        assert f"{figures['repeated']['rank_mae']:.3f} on rows that repeat" in " ".join(
            text.split()
        )


@pytest.mark.parametrize("jitter", [None, 0, 1e-3])
def test_copies_of_a_tenth_of_a_long_table_are_found(jitter):
    """A random sample of so many rows would seldom hold both of a pair."""
    random = np.random.default_rng(0)
    X, levels = random.normal(size=(100_000, 5)), random.integers(5, size=100_000)
    if jitter is not None:
        X[-10_000:] = X[:10_000] + jitter * random.normal(size=(10_000, 5))
        levels[-10_000:] = levels[:10_000]
    dataset = read_dataset(pd.DataFrame(X).assign(y=levels), "y")
    if jitter is None:
        assert with_copies_grouped(dataset).groups is None
        return
    with pytest.warns(UserWarning, match="Copies are kept in one fold"):
        groups = with_copies_grouped(dataset).groups
    assert np.mean(groups[-10_000:] == groups[:10_000]) > 0.99
