"""`OrdinalSVC` on wide dense rows, beside scikit-learn-intelex: two levels, default tolerances."""

import sys
import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets, report
from benchmarks.problems import PEER_CACHE_MB
from benchmarks.race import WARM_UP_ROWS, in_fresh_process, timed

N_NEW_ROWS = 3000
N_FACTORS = 24
N_REPEATS = 2
# The rows, columns, kernel, precision and C of each synthetic case.
SHAPES = [
    (10_000, 128, "rbf", "float32", 1),
    (10_000, 128, "rbf", "float32", 30),
    (10_000, 384, "rbf", "float32", 1),
    (10_000, 384, "rbf", "float64", 1),
    (25_000, 384, "rbf", "float32", 1),
    (12_000, 784, "rbf", "float32", 1),
    (12_000, 784, "poly", "float32", 1),
    (4_000, 2_000, "rbf", "float32", 1),
]


def synthetic(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy mixtures of a few factors, three of which decide the level."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(n_rows, N_FACTORS))
    X = factors @ random.normal(size=(N_FACTORS, n_columns)) / N_FACTORS**0.5
    X += random.normal(size=X.shape)
    scores = factors[:, 0] + (factors[:, 1] * factors[:, 2] + random.normal(size=n_rows)) / 2
    return X, (scores > 0).astype(int)


def _race(X: np.ndarray, y: np.ndarray, new: np.ndarray, kernel: str, C: float) -> dict[str, Any]:
    """Each side's least times. The sides take turns, so that both meet the same machine.

    intelex always gets float32 rows, with which it is fastest, and is not charged for the cast.
    """
    from sklearnex.svm import SVC

    from ordsvm import OrdinalSVC

    makers = {"ordsvm": OrdinalSVC, "intelex": partial(SVC, cache_size=PEER_CACHE_MB)}
    seconds = {name: {"fit": np.inf, "predict": np.inf} for name in makers}
    inputs = {"ordsvm": (X, new), "intelex": (X.astype(np.float32), new.astype(np.float32))}
    predictions = {}
    for name, make in makers.items():
        head = inputs[name][0][:WARM_UP_ROWS]
        make(kernel=kernel).fit(head, y[:WARM_UP_ROWS]).predict(head)
    for name, make in [*makers.items()] * N_REPEATS:
        rows, new_rows = inputs[name]
        time.sleep(0.12)  # lets the other side's idle threads stop spinning
        fitting, model = timed(partial(make(kernel=kernel, C=C).fit, rows, y))
        if name == "intelex" and not hasattr(model, "_onedal_estimator"):
            raise RuntimeError("scikit-learn-intelex fell back to scikit-learn.")
        predicting, predictions[name] = timed(partial(model.predict, new_rows))
        seconds[name]["fit"] = min(seconds[name]["fit"], fitting)
        seconds[name]["predict"] = min(seconds[name]["predict"], predicting)
    agreement = float(np.mean(predictions["ordsvm"] == predictions["intelex"]))
    return seconds | {"agreement": agreement}


def measure() -> dict[str, Any]:
    races = {}

    def add(
        title: str, X: np.ndarray, y: np.ndarray, new: np.ndarray, kernel: str, C: float = 1
    ) -> None:
        name = f"{title}{len(X):,} × {X.shape[1]:,}, {kernel}, {X.dtype}, C = {C}"
        races[name] = _race(X, y, new, kernel, C)
        print(f"  {name}: {races[name]}", file=sys.stderr)

    X, ranks = datasets.sst5_embeddings()
    for kernel in "rbf", "poly":
        add("SST-5 by MiniLM, ", X, (ranks > 2).astype(int), X[:N_NEW_ROWS], kernel)
    for n_rows, n_columns, kernel, precision, C in SHAPES:
        X, y = synthetic(n_rows + N_NEW_ROWS, n_columns)
        X = X.astype(precision)
        add("", X[:n_rows], y[:n_rows], X[n_rows:], kernel, C)
    return {"races": races}


def leads(result: dict[str, Any], job: str) -> dict[str, float]:
    """Our speed over intelex's in each race, for the job "fit" or "predict"."""
    races = result["races"]
    return {name: race["intelex"][job] / race["ordsvm"][job] for name, race in races.items()}


def render(results: report.Results) -> str:
    result = results["wide-kernels"]
    fits, predictions = leads(result, "fit"), leads(result, "predict")
    rows = [
        [
            name,
            report.seconds(race["ordsvm"]["fit"]),
            report.ratio(fits[name]),
            report.seconds(race["ordsvm"]["predict"]),
            report.ratio(predictions[name]),
            f"{race['agreement']:.2%}",
        ]
        for name, race in result["races"].items()
    ]
    summaries = report.mean_and_worst(fits), report.mean_and_worst(predictions)
    for title, fit, prediction in zip(("Geometric mean", "Worst"), *summaries, strict=True):
        rows.append([title, "", fit, "", prediction, ""])
    header = ["Rows", "Fit", "Lead", f"Predict {N_NEW_ROWS:,}", "Lead", "Same predictions"]
    return report.table(header, rows)


CASES = {"wide-kernels": partial(in_fresh_process, measure)}
PACKAGES = ("scikit-learn-intelex",)
