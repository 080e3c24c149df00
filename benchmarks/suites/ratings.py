"""Ratings beside myFM's ordered probit, their growth with the rows, and a sentence encoder."""

import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import datasets, memory, report
from benchmarks.datasets import ENCODER
from benchmarks.race import in_fresh_process, timed

# Each table's user and item, and the side columns that are categories.
TABLES = {
    "movielens-100k": ("user_id", "item_id", ["gender", "occupation"]),
    "movielens-small": ("userId", "movieId", []),
}


def split(name: str, by: str) -> list[pd.DataFrame]:
    table = pd.read_csv(datasets.data_file(f"ratings/{name}.csv.gz"))
    table = table.sort_values("timestamp", kind="stable") if by == "time" else table
    return [table[: len(table) * 7 // 10], table[len(table) * 7 // 10 :]]


def myfm(name: str, known: pd.DataFrame, new: pd.DataFrame) -> dict[str, float]:
    """Rank 10 and 200 sweeps, with a prior for each block of the features that ours start from."""
    from myfm import MyFMOrderedProbit
    from sklearn.preprocessing import OneHotEncoder

    (user, item, categories), n = TABLES[name], len(known)
    both = pd.concat([known, new])
    both["day"] = both[user] * 10**6 + both.timestamp // 86_400
    blocks = [
        OneHotEncoder(handle_unknown="ignore").fit(both[[x]][:n]).transform(both[[x]])
        for x in (user, item, "day", *categories)
    ]
    numbers = both.drop(columns=[user, item, "day", "rating", "genres", *categories])
    for x in user, item:
        numbers[x] = np.log1p(both[x].map(known[x].value_counts()))
    numbers = ((numbers - numbers[:n].mean()) / numbers[:n].std()).fillna(0)
    blocks += [
        sparse.csr_matrix(x.to_numpy(float)) for x in (both.genres.str.get_dummies(), numbers)
    ]
    X, model = sparse.hstack(blocks, "csr"), MyFMOrderedProbit(rank=10, random_seed=0)
    shapes = [block.shape[1] for block in blocks]
    seconds, _ = timed(partial(model.fit, X[:n], known.rating - 1, n_iter=200, group_shapes=shapes))
    medians = 1 + (model.predict_proba(X[n:]).cumsum(axis=1) < 0.5).sum(axis=1)
    return {"mae": float(np.abs(medians - new.rating).mean()), "seconds": seconds}


def ours(known: pd.DataFrame, new: pd.DataFrame) -> dict[str, Any]:
    import ordsvm
    from ordsvm._columns.training_table import read_dataset
    from ordsvm._registry import FAMILIES
    from ordsvm._training.families.rows import Rows
    from ordsvm._training.families.settings import Settings

    def one_fit() -> None:
        family, settings = FAMILIES["ratings"], Settings()
        family(Rows(read_dataset(known, "rating")), settings).fit(family.starts(settings, 1.0)[0])

    with warnings.catch_warnings(action="ignore"):
        seconds, model = timed(partial(ordsvm.train, known, "rating"))
        mae, method = model.evaluate(new)["rank_mae"], model.training["method"]
        return {"mae": mae, "method": method, "seconds": seconds, "one_fit": timed(one_fit)[0]}


def beside_myfm() -> dict[str, Any]:
    ours(*(rows[:15_000] for rows in split("movielens-100k", "random")))  # a warm-up
    results = {}
    for name, by in ((name, by) for name in TABLES for by in ("random", "time")):
        rows = split(name, by)
        results[f"{name}, {by}"] = {"ordsvm": ours(*rows), "myFM": myfm(name, *rows)}
        print(f"  {results[f'{name}, {by}']}", file=sys.stderr)
    return {"tables": results}


def synthetic(n_rows: int, n_users: int, n_items: int) -> pd.DataFrame:
    """Users mostly rate the items of their own cluster, and like each cluster in their own way."""
    random = np.random.default_rng(0)
    users, items = random.integers(n_users, size=n_rows), random.integers(n_items, size=n_rows)
    items += (random.random(n_rows) < 0.6) * (users % 10 - items % 10)
    scores = random.normal(size=n_users)[users] + random.normal(size=n_items)[items]
    scores += random.normal(size=(n_users, 10))[users, items % 10] + random.normal(size=n_rows)
    return pd.DataFrame(
        {"user_id": users, "item_id": items, "rating": 1 + np.digitize(scores, [-2, -0.7, 0.7, 2])}
    )


def _at_scale(n_rows: int) -> dict[str, Any]:
    import ordsvm

    with warnings.catch_warnings(action="ignore"):
        ordsvm.train(synthetic(20_000, 200, 200), "rating", method="ratings")
        table = synthetic(n_rows, n_rows // 100, n_rows // 500)
        seconds, model = timed(partial(ordsvm.train, table, "rating"))
        items = pd.DataFrame({"user_id": 0, "item_id": np.arange(10_000)})
        scoring = min(timed(partial(model.latent_score, items))[0] for _ in range(5))
    return {
        "rows": n_rows,
        "seconds": seconds,
        "peak_bytes": memory.peak_bytes(),
        "scoring": scoring,
    }


def _encoded_sst5() -> dict[str, Any]:
    import ordsvm

    known, new = (datasets.data_file(f"sst5/sst_{part}.txt") for part in ("train", "test"))
    with warnings.catch_warnings(action="ignore"):
        seconds, model = timed(partial(ordsvm.train, known, "column1", encoder=ENCODER))
    return {"mae": model.evaluate(new)["rank_mae"], "seconds": seconds}


def render(results: report.Results) -> str:
    rows = [
        [
            name,
            *(f"{figure:.3f}" for figure in (x["mae"], peer["mae"], x["mae"] / peer["mae"])),
            report.seconds(peer["seconds"]),
            *(report.ratio(peer["seconds"] / x[job]) for job in ("one_fit", "seconds")),
        ]
        for name, (x, peer) in (
            (k, v.values()) for k, v in results["ratings-myfm"]["tables"].items()
        )
    ]
    header = ["Table and split", "MAE", "myFM", "÷ myFM", "myFM's fit", "One fit", "Whole `train`"]
    (small, large), text = results["ratings-scale"]["runs"], results["ratings-encoder"]
    growth = large["seconds"] / large["rows"] / (small["seconds"] / small["rows"])
    return (
        f"{report.table(header, rows)}\n\n`train` on {large['rows']:,} synthetic ratings takes "
        f"{report.seconds(large['seconds'])} and {large['peak_bytes'] / 1e9:.1f} GB, which is "
        f"{growth:.2f} times the time per row of {small['rows']:,}. That model scores one user "
        f"against 10,000 items in {1000 * large['scoring']:.0f} ms. With the encoder `{ENCODER}`, "
        f"SST-5 has a test MAE of **{text['mae']:.3f}**, after {report.seconds(text['seconds'])}."
    )


CASES = {
    "ratings-myfm": partial(in_fresh_process, beside_myfm),
    "ratings-scale": lambda: {
        "runs": [in_fresh_process(partial(_at_scale, 10**x)) for x in (6, 7)]
    },
    "ratings-encoder": partial(in_fresh_process, _encoded_sst5),
}
PACKAGES = ("myfm",)
