"""Who rated what: ids, tags, vectors, and the ratings method from its solver to its exports."""

import json
import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._solvers.linear.grouped import Grouped, GroupedRows, GroupedSolver
from ordsvm._solvers.problem import Budget, Problem

pytestmark = pytest.mark.filterwarnings("ignore:.*(is read as an id|an id is new or missing)")
GENRES = np.array(["Drama", "Sci-Fi", "Children's", "Film Noir", "Éros"])


def ratings(n, seed, n_users=150):
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    tags, years = fixed.random((120, 5)) < 0.4, fixed.integers(1950, 2020, 120)
    users, items = random.integers(n_users, size=n), random.integers(120, size=n)
    days, is_old = random.integers(3, size=n), fixed.random(400) < 0.5
    score = fixed.normal(size=400)[users] + fixed.normal(size=120)[items]
    score += (fixed.normal(size=(400, 5))[users] * tags[items]).sum(axis=1)
    score += (
        fixed.normal(size=(400, 3))[users, days] + is_old[users] * fixed.normal(size=120)[items]
    )
    score += fixed.normal(size=400)[users] * (years[items] - 1985) / 30
    return pd.DataFrame({
        "userId": users, "item_id": [f"Item-{x}" for x in items], "year": years[items],
        "genres": ["|".join(random.permutation(GENRES[x])) for x in tags[items]],
        "age": np.where(is_old[users], "old", "young"),
        "timestamp": 10**9 // 86_400 * 86_400 + 86_400 * days + random.integers(86_400, size=n),
        "stars": 1 + np.digitize(score + random.normal(size=n) / 2, [-2.5, -0.8, 0.8, 2.5]),
    })  # fmt: skip


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="'userId' is read as an id"):
        return ordsvm.train(ratings(6000, 1), "stars")


@pytest.fixture
def new():
    table = ratings(300, 2, n_users=170).drop(columns="stars")
    table.loc[:3, "genres"] = ["['DRAMA', 'film  noir']", " sci-fi , Unknown", None, "Drama Queen"]
    table.loc[4:5, "item_id"] = [None, " ITEM-7"]
    return table.assign(timestamp=table.timestamp.mask(table.index == 6), year=table.year * 1.0)


def test_auto_finds_the_roles_and_the_tastes(model):
    test = ratings(5000, 2)
    roles = {column.name: column.role.name for column in model._fitted.columns}
    assert [roles[x] for x in ("userId", "item_id", "genres")] == ["id", "id", "tags"]
    assert model.training["method"] == "ratings"
    error = model.evaluate(test)["rank_mae"]
    rival = ordsvm.train(ratings(6000, 1), "stars", method="linear")
    assert error < 0.75 * rival.evaluate(test)["rank_mae"]
    assert model.training["held_out"]["rank_mae"] == pytest.approx(error, abs=0.05)
    assert model.training["duality_gap"] <= 1e-4


@pytest.mark.parametrize("n_levels", [4, 6])
def test_the_solver_reaches_the_optimum_of_the_written_out_problem(n_levels):
    random = np.random.default_rng(0)
    X, table = random.normal(size=(400, 2)), random.normal(size=(9, 3))
    codes, places = random.integers([[-1], [0]], [[20], [9]], (2, 400), dtype=np.int32)
    indicators = codes[:, None] == np.arange(20)
    whole = np.hstack([X, (indicators[:, :, None] * table[places][:, None]).reshape(400, -1)])
    ranks = np.digitize(whole @ random.normal(size=62), [-1, 0, 1]).astype(np.int32) + n_levels // 6
    weights, strength = random.uniform(0.5, 2, 400), np.repeat([0.5, 3.0], [2, 60])
    peer = ordsvm.LinearOrdinalSVC(tol=1e-10).fit(whole / strength**0.5, ranks, weights)
    for form in np.asarray, sparse.csr_array:
        rows = GroupedRows(form(X), [Grouped(codes, 20, table, places)])
        solution = GroupedSolver(rows, Problem(ranks, weights, n_levels, True)).solve(
            strength, Budget(1e-7)
        )
        assert solution.bound <= peer.objective_ == pytest.approx(solution.objective, rel=2e-7)
        assert len(solution.thresholds) == n_levels - 1


@pytest.mark.filterwarnings("ignore:.*is missing in 1 row")
class TestDeployed:
    def test_one_warning_counts_the_rows_with_new_ids(self, model, new):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.predict(new)
        (message,) = (str(x.message) for x in caught if " id " in str(x.message))
        assert f"In {((new.userId >= 150) | new.item_id.isna()).sum()} rows" in message

    def test_it_is_saved_and_explained(self, model, new, tmp_path):
        model.save(tmp_path / "m")
        loaded, scores = ordsvm.load(tmp_path / "m"), model.latent_score(new)
        assert_array_equal(loaded.latent_score(new), scores)
        lines = loaded.explain(new).groupby("row")
        assert_allclose(lines.contribution.sum() + lines.baseline.first(), scores, atol=1e-9)

    def test_onnx(self, model, new, tmp_path):
        model.export(tmp_path / "m.onnx")
        feed = {x: new[x].to_numpy(float) for x in ("year", "timestamp")}
        feed |= {
            x: new[x].astype(object).where(new[x].notna(), "").map(str).to_numpy(object)
            for x in new
            if x not in feed
        }
        exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["score"], feed)[0]
        assert_allclose(exported, model.latent_score(new), atol=1e-9)

    @pytest.mark.parametrize("dialect", [None, "sqlite", "duckdb"])
    def test_sql(self, model, new, tmp_path, dialect):
        model.export(tmp_path / "m.sql", dialect=dialect)
        query, rows = (tmp_path / "m.sql").read_text(), new.assign(place=new.index)
        exported = []
        if dialect != "duckdb":
            with closing(sqlite3.connect(":memory:")) as database:
                rows.assign(userId=rows.userId * 1.0).to_sql("input", database)
                exported.append(pd.read_sql(query, database))
        if dialect != "sqlite":
            with duckdb.connect() as database:
                exported.append(database.register("input", rows).sql(query).df())
        for frame in exported:
            assert_allclose(frame.sort_values("place").score, model.latent_score(new), atol=1e-9)


def test_contributions_are_shapley_values(model):
    """A term of two columns, with each drawn on its own from the training rows."""
    known = read_dataset(ratings(6000, 1), "stars").values
    pairs = [term for term in model._fitted.terms if len(term.transforms) == 2]
    assert {type(term).__name__ for term in pairs} == {"Product", "Daily"}
    for term in pairs:
        (a, b), first = (x.column for x in term.transforms), np.zeros(6000, int)
        with_a, with_b = (term.scores(known | {x: known[x][first]}).mean() for x in (a, b))
        exact = (with_a - term.baseline + term.scores(known)[0] - with_b) / 2
        assert term.contributions(known)[a][0] == pytest.approx(exact, abs=1e-9)


def test_the_command_scores_new_ids_apart_and_writes_a_report(command, tmp_path):
    early, late = ratings(2000, 1), ratings(1000, 2, n_users=300)
    pd.concat([early.assign(t=1), late.assign(t=2)]).to_csv("r.csv", index=False)
    printed = command("fit r.csv --target stars --time t -o m --report r.html --json").out
    by_ids = json.loads(printed)["held_out_by_ids"]
    assert by_ids["new"]["rows"] == (~late.userId.isin(early.userId)).sum()
    assert by_ids["known"]["rank_mae"] < by_ids["new"]["rank_mae"]
    assert "with a new or missing id" in (tmp_path / "r.html").read_text()
    assert "a product of vectors" in command("show m --format text").out


def test_groups_hold_out_whole_raters_and_no_ids_is_an_error():
    table = ratings(1500, 1)
    assert "userId" not in ordsvm.train(table, "stars", method="ratings", group="userId").columns
    with pytest.raises(ordsvm.InputError, match="COLUMN=id"):
        ordsvm.train(table[["year", "stars"]], "stars", method="ratings")


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("customer_id", np.arange(600) % 50, "id"),
        ("user", [f"u{x % 50}" for x in range(600)], "id"),
        ("handle", [f"u{x % 2500}" for x in range(7500)], "id"),
        ("age", np.arange(600) % 50, "number"),
        ("pipe_id", np.arange(600) % 50 / 8, "number"),
        ("labels", ["a; b", "b", "c; a", "b;c", "a"] * 20, "tags"),
        ("labels", [["a", "b"], [], ["b"], None] * 20, "tags"),
        (
            "place",
            ["Paris, France", "Paris, Texas", "Lyon, France", "Austin, Texas"] * 20,
            "category",
        ),
        ("answer", ["Yes, often", "Yes, sometimes", "No"] * 20, "category"),
        ("point", [[0.5, x] for x in range(60)], "vector"),
        ("point", [f"[0.5 {x}]" for x in range(60)], "vector"),
    ],
)
def test_roles_are_guessed(name, cells, role):
    levels = np.random.default_rng(0).integers(3, size=len(cells))
    (column,) = read_dataset(pd.DataFrame({name: cells, "y": levels}), "y").columns
    assert column.role.name == role


@pytest.mark.parametrize("method", ["linear", "laplacian"])
def test_vectors_and_lists_come_from_parquet_and_go_to_onnx(method, tmp_path):
    random = np.random.default_rng(0)
    X, tags = random.normal(size=(300, 4)), random.random((300, 5)) < 0.4
    table = pd.DataFrame({"v": list(X), "tags": [list(GENRES[x]) for x in tags]})
    table.assign(y=np.digitize(X[:, 2] + tags[:, 0], [0, 1])).to_parquet(tmp_path / "t.parquet")
    model = ordsvm.train(tmp_path / "t.parquet", "y", method=method)
    assert model.evaluate(tmp_path / "t.parquet")["rank_mae"] < 0.1
    model.export(tmp_path / "m.onnx")
    feed = {"v": X, "tags": np.array(["|".join(x[::-1]) for x in table.tags], object)}
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["score"], feed)[0]
    assert_allclose(exported, model.latent_score(table), atol=1e-9)
    with pytest.raises(ordsvm.InputError, match="have 3 numbers, but had 4"):
        model.predict(table.assign(v=list(X[:, :3])))
    with pytest.raises(ordsvm.InputError, match="index 1 is not a list of 4"):
        model.predict(table[:2].assign(v=[X[0], X[1, :3]]))
