"""The default model on 20,000 to 60,000 rows, beside LightGBM with all the help that ours gets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import load_svmlight_file

from benchmarks import boosting, report, tables
from benchmarks.datasets import data_file
from benchmarks.suites import long


def _a9a() -> pd.DataFrame:
    X, labels = load_svmlight_file(data_file("libsvm/a9a"))
    return pd.DataFrame(X.toarray()).add_prefix("x").assign(**{tables.TARGET: 1 * (labels > 0)})


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "diamond cut": tables.TABLES["diamond cut"],
    "diamond clarity": tables.TABLES["diamond clarity"],
    "a9a": _a9a,
    "part of bribes": lambda: long.TABLES["bribes"]()[:60_000],
}


def race() -> dict[str, Any]:
    """LightGBM has one thread, which costs it the least processor time."""
    results = {}
    for name, load in TABLES.items():
        table = load().sample(frac=1, random_state=0)
        train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
        results[name] = {
            "rows": len(train),
            "ordsvm": long.tested(long.ours, train, test),
            "LightGBM": long.tested(partial(boosting.fair_lightgbm, n_threads=1), train, test),
        }
    return results


def render(results: report.Results) -> str:
    runs = [results["medium-tables"][name] for name in TABLES]
    figures = "rps", "processor_seconds"
    ratios = np.array([[x["ordsvm"][y] / x["LightGBM"][y] for y in figures] for x in runs])
    rows = [
        [name, f"{run['rows']:,}", *map("{:.3f}".format, of_table)]
        for name, run, of_table in zip(TABLES, runs, ratios, strict=True)
    ]
    rows.append(["**Geometric mean**", "", *map("{:.3f}".format, gmean(ratios))])
    header = ["Table", "Training rows", "RPS ÷ LightGBM's", "Processor time ÷ LightGBM's"]
    return report.table(header, rows)


CASES = {"medium-tables": race}
PACKAGES = ("lightgbm",)
