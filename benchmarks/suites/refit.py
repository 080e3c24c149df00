"""`Model.refit` beside the `train` that it repeats, on as many new rows, in processor time."""

import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import report

_FORMULA = "y ~ x0 + x1 + x2 + x3 + region"
_SECONDS_FOR_REPEATS = 1.0


def _table(n_rows: int, seed: int, has_ids: bool) -> pd.DataFrame:
    """Ten numbers and a category, with a curve and an interaction. Half of them tell nothing."""
    random = np.random.default_rng(seed)
    X, regions = random.normal(size=(n_rows, 10)), random.integers(6, size=n_rows)
    latent = X[:, 0] + np.sin(2 * X[:, 1]) + 0.7 * X[:, 2] * X[:, 3] - 0.5 * X[:, 4] + regions / 4
    table = pd.DataFrame(X.round(3)).add_prefix("x").assign(region=[f"r{x}" for x in regions])
    if has_ids:
        for name, n_ids in ("user_id", n_rows // 40), ("item_id", n_rows // 100):
            ids = random.integers(n_ids, size=n_rows)
            table[name] = [f"{name[0]}{x}" for x in ids]
            latent += np.sin(ids)
    return table.assign(y=np.digitize(latent + random.logistic(size=n_rows) / 2, [-1, 0, 1, 2]))


def _least_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """Quick work is repeated, up to five times."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < _SECONDS_FOR_REPEATS:
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def _measure(method: str, n_rows: int) -> dict[str, Any]:
    import ordsvm

    old_rows, new_rows = (_table(n_rows, seed, method == "ratings") for seed in (0, 1))
    options: dict[str, Any] = {"formula": _FORMULA} if method == "formula" else {"method": method}
    with warnings.catch_warnings(action="ignore"):
        ordsvm.train(old_rows[:200], "y", method="linear").refit(new_rows[:200])  # the imports
        train_seconds, model = _least_time(partial(ordsvm.train, old_rows, "y", **options))
        refit_seconds, refitted = _least_time(partial(model.refit, new_rows))
    return {
        "method": method,
        "rows": n_rows,
        "train": train_seconds,
        "refit": refit_seconds,
        "rank_mae": [each.training["held_out"]["rank_mae"] for each in (model, refitted)],
    }


def render(results: report.Results) -> str:
    shares = {name: result["refit"] / result["train"] for name, result in results.items()}
    rows = [
        [
            f"`{result['method']}`",
            f"{result['rows']:,}",
            report.seconds(result["train"]),
            report.seconds(result["refit"]),
            f"{shares[name]:.2f}",
            " and ".join(f"{mae:.3f}" for mae in result["rank_mae"]),
        ]
        for name, result in results.items()
    ]
    table = report.table(["Method", "Rows", "`train`", "`refit`", "Share", "Held-out MAEs"], rows)
    searched = [shares[name] for name in results if results[name]["method"] != "formula"]
    if not searched:
        return table
    mean = statistics.geometric_mean(searched)
    return (
        f"{table}\n\nWhere `train` searches, a refit takes {mean:.2f} of its time in the geometric "
        f"mean, and {max(searched):.2f} at worst. A formula has no search to leave out."
    )


_SIZES = {
    "auto": (1000, 5000),
    "linear": (2000, 50_000),
    "logit": (2000, 50_000),
    "additive": (2000, 50_000),
    "scorecard": (2000, 50_000),
    "pairs": (2000, 30_000),
    "ratings": (20_000,),
    "learned": (2000,),
    "rbf": (1000,),
    "laplacian": (1000,),
    "formula": (5000,),
}
CASES = {
    f"refit-{method}-{n_rows}": partial(_measure, method, n_rows)
    for method, sizes in _SIZES.items()
    for n_rows in sizes
}
PACKAGES = ()
