"""Each feature through each interface and on each shape, beside the work that it cannot avoid.

This is the map that shows where time is lost. The other suites race the fits against rivals.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import SplineTransformer

import ordsvm
from benchmarks import datasets, report
from benchmarks.commands import run_ordsvm, run_python
from benchmarks.race import timed
from benchmarks.suites.scale import local_cluster

TARGET = "level"
N_LANDMARKS = 300
N_EXPLAINED_ROWS = 2_000
REPEAT_SECONDS = 0.3  # A job is repeated until it has taken this long, and its best time counts.
WARM_UP_SECONDS = 5  # A first run that took less may owe much of its time to imports.


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[[], Any]
    beside: str
    reference: Callable[[], Any]


def _synthetic(n_rows: int, n_columns: int, dtype: type = np.float64) -> datasets.Dataset:
    X, ranks = datasets.synthetic(n_rows, n_columns)
    return X.astype(dtype), ranks


def _frame(dataset: datasets.Dataset) -> pd.DataFrame:
    X, ranks = dataset
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.Series(ranks, name=TARGET)], axis=1)


def _mixed_table(n_rows: int) -> pd.DataFrame:
    """Eight numbers, of which one is often missing, and four categories."""
    table = _frame(_synthetic(n_rows, 12)).round(3)
    for name, n_categories in {"x8": 3, "x9": 6, "x10": 12, "x11": 40}.items():
        table[name] = "kind " + pd.qcut(table[name], n_categories, labels=False).astype(str)
    table.loc[::10, "x0"] = np.nan
    return table


def _sentences() -> pd.DataFrame:
    sentences, ranks = datasets.sst5_sentences()
    return pd.DataFrame({"text": sentences, TARGET: ranks})


ARRAYS = {
    "small": partial(_synthetic, 500, 12),
    "long": partial(_synthetic, 300_000, 12),
    "long float32": partial(_synthetic, 300_000, 12, np.float32),
    "wide": partial(_synthetic, 300, 1_000),
    "embeddings": datasets.sst5_embeddings,
    "text": datasets.sst5,
}
TABLES = {
    "small": partial(_mixed_table, 500),
    "long": partial(_mixed_table, 300_000),
    "wide": lambda: _frame(ARRAYS["wide"]()),
    "embeddings": lambda: _frame(datasets.sst5_embeddings()),
    "text": _sentences,
}


def estimator_jobs(shape: str, folder: Path) -> Iterator[Job]:
    X, ranks = ARRAYS[shape]()
    linear, logit = ordsvm.LinearOrdinalSVC(), ordsvm.OrdinalLogit()
    binary, is_high = LogisticRegression(), ranks > 2
    fit_linear, fit_binary = partial(linear.fit, X, ranks), partial(binary.fit, X, is_high)
    one_boundary = "`LogisticRegression` on one boundary"
    yield Job("`LinearOrdinalSVC.fit`", fit_linear, one_boundary, fit_binary)
    yield Job("`OrdinalLogit.fit`", partial(logit.fit, X, ranks), one_boundary, fit_binary)
    yield Job(
        "`LinearOrdinalSVC.predict`",
        partial(linear.predict, X),
        one_boundary,
        partial(binary.predict, X),
    )
    yield Job(
        "`OrdinalLogit.predict_proba`",
        partial(logit.predict_proba, X),
        one_boundary,
        partial(binary.predict_proba, X),
    )
    yield Job(
        "`CalibratedOrdinal.fit`",
        partial(ordsvm.CalibratedOrdinal(clone(linear)).fit, X, ranks),
        "six fits",
        lambda: [fit_linear() for _ in range(6)],
    )

    gamma = 1 / (X.shape[1] * X.var()) if isinstance(X, np.ndarray) else 1.0
    kernel = ordsvm.OrdinalSVC(gamma=gamma, n_landmarks=N_LANDMARKS)
    features = Nystroem(gamma=gamma, n_components=N_LANDMARKS, random_state=0)
    yield Job(
        "`OrdinalSVC.fit`, landmarks",
        partial(kernel.fit, X, ranks),
        "`Nystroem`'s features",
        partial(features.fit_transform, X),
    )
    some_rows, some_ranks, exact = X[:5_000], ranks[:5_000], ordsvm.OrdinalSVC(gamma=gamma)
    kernel_matrix = partial(rbf_kernel, some_rows, gamma=gamma)
    for name, work in {
        "`OrdinalSVC.fit`": partial(exact.fit, some_rows, some_ranks),
        "`OrdinalSVC.predict`": partial(exact.predict, some_rows),
    }.items():
        yield Job(f"{name}, up to 5,000 rows", work, "`rbf_kernel`", kernel_matrix)

    if not sparse.issparse(X):
        additive, splines = ordsvm.AdditiveOrdinalSVC(), SplineTransformer().fit_transform
        for name, work in {
            "`AdditiveOrdinalSVC.fit`": partial(additive.fit, X, ranks),
            "`AdditiveOrdinalSVC.predict`": partial(additive.predict, X),
        }.items():
            yield Job(name, work, "`SplineTransformer`'s features", partial(splines, X))


def model_jobs(shape: str, folder: Path) -> Iterator[Job]:
    table = TABLES[shape]()
    train = partial(ordsvm.train, table, TARGET)
    train_linear, script = partial(train, method="linear"), partial(_plain_fit, table)
    yield Job("`train`, linear", train_linear, "features and one linear fit", script)
    for method in ("additive", "scorecard") if shape != "text" else ():
        yield Job(f"`train`, {method}", partial(train, method=method), "linear", train_linear)

    models = []
    yield Job("`train`", lambda: models.append(train()), "linear", train_linear)
    model, path, some_rows = models[0], folder / "model", table[:N_EXPLAINED_ROWS]
    predict = partial(model.predict, table)
    yield Job("`predict`", predict, "features alone", partial(_plain_features, table))
    for name in ("predict_proba", "predict_range", "evaluate", "drift"):
        yield Job(f"`{name}`", partial(getattr(model, name), table), "`predict`", predict)
    for name, work in {
        "`explain`, top three": partial(model.explain, some_rows, top=3),
        "`importance`": partial(model.importance, some_rows),
    }.items():
        yield Job(name, work, "`predict`", partial(model.predict, some_rows))
    for name, work in {
        "`report`": partial(model.report, folder / "page.html"),
        "`save` and `load`": lambda: (model.save(path), ordsvm.load(path)),
        "`export` to ONNX": partial(model.export, folder / "model.onnx"),
    }.items():
        if (shape, name) != ("text", "`export` to ONNX"):  # Exports cannot split text into words.
            yield Job(name, work, "`train`", train)


def _plain_features(table: pd.DataFrame) -> Any:
    """What a user would write with pandas and scikit-learn."""
    if "text" in table:
        return datasets.word_weights(table["text"])
    features = pd.get_dummies(table.drop(columns=TARGET)).to_numpy(float)
    return np.nan_to_num((features - np.nanmean(features, 0)) / np.nanstd(features, 0))


def _plain_fit(table: pd.DataFrame) -> None:
    ordsvm.LinearOrdinalSVC().fit(_plain_features(table), table[TARGET])


def command_jobs(shape: str, folder: Path) -> Iterator[Job]:
    path, model, output = folder / "table.csv", folder / "model", folder / "output"
    TABLES[shape]().to_csv(path, index=False)
    reading = "import sys, pandas; table = pandas.read_csv(sys.argv[1], engine='pyarrow')"
    yield Job(
        "`fit --method linear`",
        partial(run_ordsvm, "fit", path, "--target", TARGET, "--method", "linear", "-o", model),
        "a script that only reads the file",
        read_file := partial(run_python, reading, path),
    )
    for name, arguments in {
        "`predict`": ("predict", model, path, "-o", output),
        "`explain --top 3`": ("explain", model, path, "--top", "3", "-o", output),
        "`evaluate`": ("evaluate", model, path),
        "`drift`": ("drift", model, path),
        "`show`": ("show", model),
        "`export` to SQL": ("export", model, "--to", "sql", "-o", output),
    }.items():
        if (shape, name) != ("text", "`export` to SQL"):
            work = partial(run_ordsvm, *arguments)
            yield Job(name, work, "a script that only reads the file", read_file)


def dask_jobs(shape: str, folder: Path) -> Iterator[Job]:
    import dask
    import dask.array as da

    X, ranks = ARRAYS[shape]()
    estimators = {
        "LinearOrdinalSVC": ordsvm.LinearOrdinalSVC(),
        "OrdinalLogit": ordsvm.OrdinalLogit(),
        "AdditiveOrdinalSVC": ordsvm.AdditiveOrdinalSVC(),
    }
    with local_cluster(n_workers=2, memory=0) as address:
        chunk = -(-len(X) // 2)
        parts, labels = dask.persist(da.from_array(X, (chunk, -1)), da.from_array(ranks, chunk))
        for name, estimator in estimators.items():
            fit = estimator.fit
            yield Job(
                f"`{name}.fit`", partial(fit, parts, labels), "in memory", partial(fit, X, ranks)
            )
        linear = estimators["LinearOrdinalSVC"]
        yield Job(
            "`LinearOrdinalSVC.predict`",
            lambda: linear.predict(parts).compute(),
            "in memory",
            partial(linear.predict, X),
        )

        table, files, model = TABLES[shape](), folder / "table", folder / "model"
        files.mkdir()
        for start in 0, chunk:
            table[start : start + chunk].to_parquet(files / f"{start}.parquet", index=False)
        table.to_parquet(one_file := folder / "table.parquet", index=False)
        fitting = "--target", TARGET, "--method", "linear", "-o", model
        for name, (command, options) in {
            "`ordsvm fit --method linear`": (["fit"], fitting),
            "`ordsvm predict`": (["predict", model], ("-o", folder / "output")),
        }.items():
            on_cluster = partial(run_ordsvm, *command, files, *options, "--scheduler", address)
            in_memory = partial(run_ordsvm, *command, one_file, *options)
            yield Job(name, on_cluster, "in memory", in_memory)


def measure(jobs: Callable[[str, Path], Iterator[Job]], shape: str) -> dict[str, Any]:
    times: dict[Callable[[], Any], float] = {}  # Several jobs share a reference.

    def best_seconds(work: Callable[[], Any]) -> float:
        if work not in times:
            runs = [timed(work)[0]]
            while sum(runs) < REPEAT_SECONDS or (len(runs) == 1 and runs[0] < WARM_UP_SECONDS):
                runs.append(timed(work)[0])
            times[work] = min(runs)
        return times[work]

    lines = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for job in jobs(shape, Path(folder)):
            ours, theirs = best_seconds(job.work), best_seconds(job.reference)
            print(f"  {job.name}: {ours:.4f} s, {ours / theirs:.2f} times", file=sys.stderr)
            lines.append({"job": job.name, "beside": job.beside, "seconds": [ours, theirs]})
    return {"shape": shape, "jobs": lines}


INTERFACES = {
    "estimator": (estimator_jobs, list(ARRAYS)),
    "model": (model_jobs, list(TABLES)),
    "command": (command_jobs, list(TABLES)),
    "dask": (dask_jobs, ["small", "long", "embeddings"]),
}


def _case(interface: str, shape: str) -> str:
    return f"{interface}-{shape.replace(' ', '-')}"


def render(results: report.Results) -> str:
    return "\n\n".join(_table(interface, results) for interface in INTERFACES)


def _table(interface: str, results: report.Results) -> str:
    shapes = INTERFACES[interface][1]
    ratios: dict[tuple[str, str], dict[str, float]] = {}
    for shape in shapes:
        for line in results[_case(interface, shape)]["jobs"]:
            ours, theirs = line["seconds"]
            ratios.setdefault((line["job"], line["beside"]), {})[shape] = ours / theirs

    def cells(by_shape: dict[str, float]) -> Iterator[str]:
        worst = max(by_shape.values())
        for ratio in (*map(by_shape.get, shapes), geometric_mean(by_shape.values())):
            text = "" if ratio is None else f"{float(f'{ratio:.2g}'):g}"
            yield f"**{text}**" if ratio == worst else text

    header = [interface.capitalize(), "Time ÷ that of", *shapes, "Geometric mean"]
    return report.table(header, ([*job, *cells(by_shape)] for job, by_shape in ratios.items()))


CASES = {
    _case(interface, shape): partial(measure, jobs, shape)
    for interface, (jobs, shapes) in INTERFACES.items()
    for shape in shapes
}
PACKAGES = ("dask", "pandas", "pyarrow")
