"""Past one machine's habits: fits on Dask, and kernel models on landmarks."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets, report
from benchmarks.race import in_fresh_process, timed

ROWS_PER_FILE, N_COLUMNS = 250_000, 20
_CUTS = np.array([-0.94, -0.28, 0.28, 0.94])  # five about equal levels
WORKER_MEMORY = 1_400_000_000
N_LANDMARKS, PEER_ROWS = 300, 700_000  # the peer's copies need about 29 kB a row


def _write_files(folder: str, n_rows: int) -> list[str]:
    direction = np.random.default_rng(0).standard_normal(N_COLUMNS)
    paths = [str(Path(folder) / f"{at:03}.parquet") for at in range(n_rows // ROWS_PER_FILE)]
    for at, path in enumerate(paths):
        random = np.random.default_rng(at + 1)
        X = random.standard_normal((N_COLUMNS, ROWS_PER_FILE)).T
        score = X @ direction / np.linalg.norm(direction) + 0.5 * random.standard_normal(len(X))
        table = pd.DataFrame(X).add_prefix("x").assign(y=np.digitize(score, _CUTS))
        table.to_parquet(path, compression=None, use_dictionary=False)
    return paths


@contextmanager
def local_cluster(n_workers: int, memory: int) -> Iterator[str]:
    """Yield the scheduler's address. `memory` is each worker's limit in bytes, or 0 for none."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=n_workers,
            memory_limit=memory,
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
            **options,
        ) as cluster,
        Client(cluster),
    ):
        yield cluster.scheduler_address


def _fit_files(paths: list[str]) -> dict[str, Any]:
    """The time includes reading the files."""
    import dask.dataframe as dd

    from ordsvm import LinearOrdinalSVC

    started, table = time.perf_counter(), dd.read_parquet(paths)
    model = LinearOrdinalSVC().fit(table.drop(columns="y"), table["y"])
    return _record(model, len(paths) * ROWS_PER_FILE, time.perf_counter() - started)


def _record(model: Any, n_rows: int, seconds: float) -> dict[str, Any]:
    gap = getattr(model, "duality_gap_", None)  # the logit has none
    return {"rows": n_rows, "seconds": seconds, "steps": model.n_iter_, "gap": gap}


def _rows_past_memory() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        paths = _write_files(folder, 20_000_000)
        with local_cluster(2, WORKER_MEMORY):
            _fit_files(paths[:4])  # warms up
            return {"fits": [_fit_files(some) | {"workers": 2} for some in (paths[:8], paths)]}


def _second_worker(
    estimator: str, n_rows: int = 8_000_000, chunk: int = 1_000_000
) -> dict[str, Any]:
    """The rows are in the workers' memory already: one worker's Parquet reader uses both cores."""
    import dask
    import dask.array as da
    from distributed import wait

    import ordsvm

    fits = []
    for n_workers in 1, 2:
        with local_cluster(n_workers, memory=0):
            random = da.random.default_rng(0)
            X = random.standard_normal((n_rows, N_COLUMNS), chunks=(chunk, -1))
            noise = random.standard_normal(n_rows, chunks=chunk)
            X, y = dask.persist(X, da.digitize(X.sum(axis=1) / N_COLUMNS**0.5 + noise / 2, _CUTS))
            wait([X, y])
            model = getattr(ordsvm, estimator)().fit(X, y)
            seconds = statistics.median(timed(partial(model.fit, X, y))[0] for _ in range(3))
            fits.append(_record(model, n_rows, seconds) | {"workers": n_workers})
    return {"fits": fits}


def _tested(
    name: str, model: Any, train: datasets.Dataset, test: datasets.Dataset
) -> dict[str, Any]:
    seconds = timed(partial(model.fit, *train))[0]
    mae = float(np.abs(model.predict(test[0]) - test[1]).mean())
    return {"name": name, "rows": len(train[1]), "seconds": seconds, "mae": mae}


def _diamonds() -> dict[str, Any]:
    from ordsvm import OrdinalSVC

    X, ranks = datasets.diamonds("cut")
    cut, fits = len(X) * 7 // 10, []
    for name, count in ("exact", None), ("1,000 landmarks", 1000):
        model = OrdinalSVC(gamma="auto", n_landmarks=count).fit(X[:3000], ranks[:3000])
        fits.append(_tested(name, model, (X[:cut], ranks[:cut]), (X[cut:], ranks[cut:])))
    return {"models": fits}


class _ExpandedNystroem:
    """scikit-learn's features, and its primal solver on one row for each row and boundary."""

    def fit(self, X: np.ndarray, ranks: np.ndarray) -> None:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.svm import LinearSVC

        self._map, b = Nystroem(gamma=0.25, n_components=N_LANDMARKS, random_state=0), ranks.max()
        rows = np.empty((b, len(X), N_LANDMARKS + b))
        rows[..., :-b], rows[..., -b:] = self._map.fit_transform(X), -np.eye(b)[:, None]
        above = (ranks > np.arange(b)[:, None]).ravel()
        svm = LinearSVC(dual=False, fit_intercept=False, tol=1e-2)
        self._coef, self._thresholds = np.split(
            svm.fit(rows.reshape(len(above), -1), above).coef_[0], [-b]
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        return ((self._map.transform(X) @ self._coef)[:, None] > self._thresholds).sum(axis=1)


def _synthetic(n_rows: int, has_peer: bool) -> dict[str, Any]:
    from ordsvm import OrdinalSVC

    random = np.random.default_rng(0)
    X = random.standard_normal((1_100_000, 4))
    score = (
        np.sin(2 * X[:, 0])
        + X[:, 1] * X[:, 2]
        + np.abs(X[:, 3])
        + 0.5 * random.standard_normal(len(X))
    )
    ranks = np.searchsorted(np.quantile(score, [0.2, 0.4, 0.6, 0.8]), score)
    ours = OrdinalSVC(gamma=0.25, n_landmarks=N_LANDMARKS).fit(X[:9000], ranks[:9000])
    runs = [("ordsvm", ours)] + [("Nystroem + LinearSVC", _ExpandedNystroem())] * has_peer
    train = X[:n_rows], ranks[:n_rows]
    test = X[1_000_000:], ranks[1_000_000:]
    return {"models": [_tested(name, model, train, test) for name, model in runs]}


def render(results: report.Results) -> str:
    def rows(key: str, cells: Callable[[Any, Any], list[str]]) -> Iterator[list[str]]:
        for case, result in results.items():
            for run in result.get(key, []):
                lead = [f"`{case}`", f"{run['rows']:,}", report.seconds(run["seconds"])]
                yield lead + cells(run, result[key][0])

    def of_fit(run: Any, first: Any) -> list[str]:
        pace, first_pace = (one["seconds"] / one["rows"] for one in (run, first))
        return [
            str(run["workers"]),
            f"{1e6 * pace:.2f} µs",
            f"{pace / first_pace:.2f}",
            str(run["steps"]),
            "" if run["gap"] is None else f"{run['gap']:.0e}",
        ]

    lead = ["Case", "Rows", "Time"]
    return "\n\n".join(
        [
            report.table(
                [*lead, "Workers", "Per row", "÷ the case's first", "Steps", "Gap"],
                rows("fits", of_fit),
            ),
            report.table(
                [*lead, "Model", "Test MAE"],
                rows("models", lambda run, _: [run["name"], f"{run['mae']:.4f}"]),
            ),
        ]
    )


CASES = {
    "cluster-rows": _rows_past_memory,
    "cluster-workers": partial(_second_worker, "LinearOrdinalSVC"),
    "cluster-workers-large": partial(_second_worker, "LinearOrdinalSVC", 48_000_000, 3_000_000),
    "cluster-workers-logit": partial(_second_worker, "OrdinalLogit"),
    "landmarks-diamonds": partial(in_fresh_process, _diamonds),
    "landmarks-synthetic": partial(in_fresh_process, partial(_synthetic, 1_000_000, False)),
    "landmarks-peer": partial(in_fresh_process, partial(_synthetic, PEER_ROWS, True)),
}
PACKAGES = ("dask",)
