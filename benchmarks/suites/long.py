"""The default model on long and wide tables, beside LightGBM with all the help that ours gets."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import boosting, report
from benchmarks.datasets import data_file
from benchmarks.tables import TARGET


def _real(name: str, target: str) -> pd.DataFrame:
    table = pd.read_csv(data_file(f"tables/{name}.csv.gz"))
    return table.assign(**{TARGET: table[target] - 1}).drop(columns=target)


def _synthetic(n_rows: int = 1_250_000) -> pd.DataFrame:
    """Friedman's (1991) score, a skewed column, a step, shops with slopes, and columns of noise.

    One part needs three columns at once, which no pair can express.
    """
    random = np.random.default_rng(0)
    u, z = random.random((6, n_rows)), random.normal(size=(8, n_rows))
    shop, effects = random.zipf(1.3, n_rows) % 200, random.normal(size=(2, 200))
    friedman = 2 * np.sin(np.pi * u[0] * u[1]) + 4 * (u[2] - 0.5) ** 2 + 2 * u[3] + u[4]
    steps = (z[1] > 0.5) * (z[2] < 0) + 0.5 * (z[3] > 0) * (z[4] > 0) * (u[3] > 0.5)
    shops = 0.5 * effects[0, shop] + 0.3 * effects[1, shop] * z[5]
    scores = friedman + np.tanh(z[0]) + steps + shops + random.normal(0, 0.7, n_rows)
    table = pd.DataFrame(np.vstack([u, np.exp(2 * z[:1]), z[1:]]).T).add_prefix("x")
    names = np.array([f"shop {number}" for number in range(200)], object)
    return table.assign(shop=names[shop], **{TARGET: pd.qcut(scores, 5, labels=False)})


def _wide(n_rows: int = 8750, n_columns: int = 300) -> pd.DataFrame:
    """Correlated numbers, of which eleven matter: two of them only through their product."""
    random = np.random.default_rng(0)
    shared = random.normal(size=(n_rows, 20)) @ random.normal(size=(20, n_columns)) / 20**0.5
    X = (shared + random.normal(size=(n_rows, n_columns))) / 2**0.5
    z = X[:, random.choice(n_columns, 11, replace=False)].T
    lines = z[0] - 0.8 * z[1] + 0.6 * z[2] + 0.5 * z[3] - 0.4 * z[4]
    curves = np.sin(2 * z[5]) + 0.5 * z[6] ** 2 + (z[7] > 0.5) + np.abs(z[8])
    scores = lines + curves + z[9] * z[10] + random.normal(0, 1, n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(**{TARGET: pd.qcut(scores, 5, labels=False)})


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "bribes": partial(_real, "bribes", "bribe"),
    "births": partial(_real, "births", "births"),
    "synthetic": _synthetic,
    "wide": _wide,
}


def split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows are shuffled already. The last fifth are tested."""
    table = TABLES[name]()
    return table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]


def ours(train: pd.DataFrame, test: pd.DataFrame, **options: Any) -> np.ndarray:
    import ordsvm

    with warnings.catch_warnings(action="ignore"):  # of the identifier that is left out
        return np.asarray(ordsvm.train(train, TARGET, **options).predict_proba(test))


def rival(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """A date is given as its day, its weekday and its day of the year."""

    def with_date_parts(table: pd.DataFrame) -> pd.DataFrame:
        if "date" not in table:
            return table
        dates = pd.to_datetime(table["date"])
        days = (dates - pd.Timestamp(0)).dt.days
        return table.assign(date=days, weekday=dates.dt.weekday, season=dates.dt.dayofyear)

    return boosting.fair_lightgbm(with_date_parts(train), with_date_parts(test))


def tested(method: Callable[..., np.ndarray], train: pd.DataFrame, test: pd.DataFrame) -> Any:
    started, used = time.perf_counter(), time.process_time()
    probabilities = method(train, test.drop(columns=TARGET))
    seconds, processor_seconds = time.perf_counter() - started, time.process_time() - used
    error = boosting.ranked_probability_score(probabilities, test[TARGET])
    return {"rps": error, "seconds": seconds, "processor_seconds": processor_seconds}


def race(name: str) -> dict[str, Any]:
    train, test = split(name)
    figures = {"ordsvm": tested(ours, train, test), "LightGBM": tested(rival, train, test)}
    return {"rows": len(train), **figures}


def render(results: report.Results) -> str:
    def row(name: str) -> list[str]:
        x = results[f"long-{name}"]
        ratios = (x["ordsvm"][figure] / x["LightGBM"][figure] for figure in ("rps", "seconds"))
        return [name, f"{x['rows']:,}", *map("{:.3f}".format, ratios)]

    header = ["Table", "Training rows", "RPS ÷ LightGBM's", "Time ÷ LightGBM's"]
    return report.table(header, [row(name) for name in TABLES if f"long-{name}" in results])


CASES = {f"long-{name}": partial(race, name) for name in TABLES}
PACKAGES = ("lightgbm",)
