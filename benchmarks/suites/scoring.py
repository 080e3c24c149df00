"""Using a saved model: `ordsvm predict` on files, one row in Python, and explanations."""

import statistics
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from sklearn.datasets import dump_svmlight_file

import ordsvm
from benchmarks import datasets, report
from benchmarks.commands import run_ordsvm, run_python
from benchmarks.race import median_seconds, timed

N_TRAINING_ROWS = 7_000
N_EXPLAINED_ROWS = 1_000
SETTINGS = {
    "linear": {"method": "linear", "C": 1},
    "kernel": {"method": "laplacian", "C": 1, "gamma": 0.1},
}
N_LONG_ROWS = 2_000_000
N_ACCOUNTS_TO_TRAIN = 4_000
GRADES = list("ABCDE")
_LONG_FILE_HEADINGS = [
    f"{N_LONG_ROWS:,} synthetic rows of 12 mixed columns",
    "`predict`",
    "DuckDB running the model's SQL",
    "Speed over DuckDB's",
    "`explain --top 3`",
    "Time over `predict`'s",
    "Peak memory of the two",
]
_DUCKDB = """
import pathlib, sys, duckdb
query_file, table, predictions, output = sys.argv[1:]
query = pathlib.Path(query_file).read_text().strip().removesuffix(";")
with open(predictions) as lines:
    columns = lines.readline()
duckdb.sql(f"CREATE VIEW input AS SELECT * FROM '{table}'")
duckdb.sql(f"COPY (SELECT {columns} FROM ({query})) TO '{output}'")
"""


@cache
def _diamonds() -> pd.DataFrame:
    return pd.read_csv(datasets.data_file("diamonds/diamonds.csv")).sample(frac=1, random_state=0)


@cache
def _diamond_model(kind: str) -> ordsvm.Model:
    order = datasets.DIAMOND_ORDERS["clarity"]
    return ordsvm.train(_diamonds()[:N_TRAINING_ROWS], "clarity", order, **SETTINGS[kind])


def _predict(folder: str) -> int:
    """The command's peak memory in bytes."""
    model, table, output = (Path(folder, name) for name in ("model", "table", "output"))
    return run_ordsvm("predict", model, table, "-o", output)


def _write_table(folder: str, n_rows: int, file_format: str = "CSV") -> None:
    rows = _diamonds().sample(n_rows, replace=True, random_state=0)
    if file_format == "Parquet":
        rows.to_parquet(Path(folder, "table"), index=False)
    else:
        csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), Path(folder, "table"))


def measure_file(kind: str, file_format: str, n_rows: int) -> dict[str, Any]:
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        _diamond_model(kind).save(Path(folder, "model"))
        for size in (100, n_rows, 10 * n_rows):  # the first is a warm-up
            _write_table(folder, size, file_format)
            seconds, peak = timed(partial(_predict, folder))
            runs.append({"n_rows": size, "seconds": seconds, "peak_bytes": peak})
    return {"kind": kind, "format": file_format, "runs": runs[1:]}


def synthetic_accounts(n_rows: int) -> pd.DataFrame:
    """A synthetic table of 7 numbers, 4 categories and a date, with gaps in three, and a grade."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 90, n_rows),
            "income": random.lognormal(10, 1, n_rows).round(2),
            "debt": random.gamma(2, 0.15, n_rows).round(4),
            "balance": random.normal(2000, 3000, n_rows).round(2),
            "accounts": random.poisson(3, n_rows),
            "usage": random.random(n_rows).round(3),
            "tenure": random.exponential(5, n_rows).round(1),
            "region": random.choice(["north", "south", "east", "west", "centre"], n_rows),
            "product": random.choice([f"plan {number}" for number in range(30)], n_rows),
            "channel": random.choice(["web", "branch", "phone"], n_rows),
            "owner": random.choice(["yes", "no"], n_rows),
            "opened": (np.datetime64("2015-01-01") + random.integers(3000, size=n_rows)).astype(
                str
            ),
        }
    )
    scores = 0.6 * np.log(table.income) - 3 * table.debt + np.sin(table.age / 12)
    scores += 0.3 * table.usage * table.accounts + table.balance / 9000
    scores += 0.7 * (table.region == "north") + 0.4 * (table.owner == "yes")
    scores += 0.03 * table["product"].str[5:].astype(int) + random.logistic(0, 0.5, n_rows)
    for name in "income", "usage", "region":
        table[name] = table[name].mask(random.random(n_rows) < 0.05)
    return table.assign(grade=pd.qcut(scores, len(GRADES), labels=GRADES).astype(str))


def measure_long_file(method: str, file_format: str = "CSV") -> dict[str, Any]:
    """`predict` beside DuckDB running the model's SQL, and `explain --top 3` beside `predict`."""
    accounts = synthetic_accounts(N_LONG_ROWS)
    rows = pa.Table.from_pandas(accounts.drop(columns=["opened", "grade"]), preserve_index=False)
    rows = rows.append_column("opened", pa.array(accounts.opened).cast(pa.date32()))
    fitted = ordsvm.train(accounts[:N_ACCOUNTS_TO_TRAIN], "grade", GRADES, method=method)
    with tempfile.TemporaryDirectory() as folder:
        model, query = Path(folder, "model"), Path(folder, "model.sql")
        table = Path(folder, f"table.{file_format.lower()}")
        fitted.save(model)
        fitted.export(query, dialect="duckdb")
        outputs = {job: Path(folder, f"{job}.csv") for job in ("predict", "explain", "duckdb")}
        jobs = {
            "predict": partial(run_ordsvm, "predict", model, table, "-o"),
            "duckdb": partial(run_python, _DUCKDB, query, table, outputs["predict"]),
            "explain": partial(run_ordsvm, "explain", model, table, "--top", "3", "-o"),
        }
        for part in rows[:100], rows:  # the first is a warm-up
            if file_format == "Parquet":
                parquet.write_table(part, table)
            else:
                csv.write_csv(part, table, csv.WriteOptions(quoting_style="none"))
            runs = {name: timed(partial(job, outputs[name])) for name, job in jobs.items()}
        ours, theirs = (csv.read_csv(outputs[job]) for job in ("predict", "duckdb"))
    # DuckDB's joins change the order of the rows.
    np.testing.assert_allclose(np.sort(ours["score"]), np.sort(theirs["score"]), atol=1e-9)
    return {
        "method": method,
        "format": file_format,
        "seconds_by_job": {name: seconds for name, (seconds, _) in runs.items()},
        "peak_bytes_by_job": {name: runs[name][1] for name in ("predict", "explain")},
    }


def measure_start() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        _diamond_model("linear").save(Path(folder, "model"))
        _write_table(folder, 100)
        jobs = partial(_predict, folder), partial(run_python, "import sklearn.svm")
        _, *rounds = ([timed(job)[0] for job in jobs] for _ in range(4))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {"seconds": ours, "import_seconds": theirs}


def measure_one_row() -> dict[str, Any]:
    frame = _diamonds()[-1:]
    rows = {"frame": frame, "dict": frame.to_dict("records")[0]}

    def times(kind: str) -> dict[str, float]:
        predict = _diamond_model(kind).predict
        return {form: median_seconds(partial(predict, row), 1001) for form, row in rows.items()}

    return {"row_seconds": {kind: times(kind) for kind in SETTINGS}}


def measure_sparse_file() -> dict[str, Any]:
    """`ordsvm fit`, which also cross-validates, beside a script that only loads and fits."""
    script = (
        "import sys, ordsvm; from sklearn.datasets import load_svmlight_file; "
        "ordsvm.LinearOrdinalSVC().fit(*load_svmlight_file(sys.argv[1]))"
    )
    with tempfile.TemporaryDirectory() as folder:
        dump_svmlight_file(*datasets.sst5(), table := str(Path(folder, "sst5")))
        options = "--target", "label", "--method", "linear", "--C", "1", "-o", Path(folder, "m")
        jobs = partial(run_ordsvm, "fit", table, *options), partial(run_python, script, table)
        _, *rounds = ([timed(job) for job in jobs] for _ in range(4))
    ours, theirs = (statistics.median(x for x, _ in runs) for runs in zip(*rounds, strict=True))
    return {"seconds": ours, "script_seconds": theirs, "peak_bytes": rounds[-1][0][1]}


def measure_explaining_diamonds() -> dict[str, Any]:
    return _explaining("diamonds", _diamond_model("kernel"), _diamonds()[-N_EXPLAINED_ROWS:])


def measure_explaining_synthetic() -> dict[str, Any]:
    X, ranks = datasets.synthetic(N_TRAINING_ROWS + N_EXPLAINED_ROWS)
    table = pd.DataFrame(X).add_prefix("x").assign(level=ranks)
    model = ordsvm.train(table[:N_TRAINING_ROWS], "level", **SETTINGS["kernel"])
    return _explaining("50 synthetic columns", model, table[N_TRAINING_ROWS:])


def _explaining(name: str, model: ordsvm.Model, rows: pd.DataFrame) -> dict[str, Any]:
    model.explain(rows[:2])  # a warm-up
    return {
        "table": name,
        "explain_seconds": timed(partial(model.explain, rows))[0],
        "predict_seconds": median_seconds(partial(model.predict, rows), 9),
    }


def render(results: report.Results) -> str:
    files = [
        [
            f"{result['kind']}, {result['format']}",
            f"{run['n_rows']:,}",
            report.seconds(run["seconds"]),
            f"{round(run['n_rows'] / run['seconds'], -3):,.0f}",
            f"{run['peak_bytes'] / 2**20:.0f} MiB",
        ]
        for result in results.values()
        for run in result.get("runs", [])
    ]
    jobs = [row for result in results.values() for row in _job_rows(result)]
    tables = [
        report.table(["Model and file", "Rows", "Time", "Rows a second", "Peak memory"], files),
        report.table(["Job", "Time", "Beside", "Its time", "Multiple"], jobs),
    ]
    if long_files := [_long_file_row(x) for x in results.values() if "seconds_by_job" in x]:
        tables.append(report.table(_LONG_FILE_HEADINGS, long_files))
    return "\n\n".join(tables)


def _long_file_row(result: dict[str, Any]) -> list[str]:
    seconds, peaks = result["seconds_by_job"], result["peak_bytes_by_job"]
    return [
        f"`{result['method']}`, {result['format']}",
        report.seconds(seconds["predict"]),
        report.seconds(seconds["duckdb"]),
        report.ratio(seconds["duckdb"] / seconds["predict"]),
        report.seconds(seconds["explain"]),
        report.ratio(seconds["explain"] / seconds["predict"]),
        f"{peaks['predict'] / 2**20:.0f} and {peaks['explain'] / 2**20:.0f} MiB",
    ]


def _job_rows(result: dict[str, Any]) -> list[list[str]]:
    def beside(job: str, ours: float, other: str, theirs: float) -> list[list[str]]:
        times = report.seconds(ours), other, report.seconds(theirs)
        return [[job, *times, report.ratio(ours / theirs)]]

    if "import_seconds" in result:
        job = "`ordsvm predict`, linear, a small file"
        return beside(job, result["seconds"], "`import sklearn.svm`", result["import_seconds"])
    if "explain_seconds" in result:
        job = f"`Model.explain`, kernel, {result['table']}"
        return beside(job, result["explain_seconds"], "`Model.predict`", result["predict_seconds"])
    if "script_seconds" in result:
        job = f"`ordsvm fit`, SST-5 as a LIBSVM file, in {result['peak_bytes'] / 1e6:.0f} MB"
        return beside(job, result["seconds"], "loading and one fit", result["script_seconds"])
    return [
        beside(f"`Model.predict`, {kind}, one row as a dict", x["dict"], "a frame", x["frame"])[0]
        for kind, x in result.get("row_seconds", {}).items()
    ]


CASES = {
    "score-linear-csv": partial(measure_file, "linear", "CSV", 100_000),
    "score-linear-parquet": partial(measure_file, "linear", "Parquet", 100_000),
    "score-kernel-csv": partial(measure_file, "kernel", "CSV", 100_000),
    "long-file-linear": partial(measure_long_file, "linear"),
    "long-file-scorecard": partial(measure_long_file, "scorecard"),
    "long-file-additive": partial(measure_long_file, "additive"),
    "long-file-parquet": partial(measure_long_file, "linear", "Parquet"),
    "score-small-file": measure_start,
    "score-one-row": measure_one_row,
    "fit-sparse-file": measure_sparse_file,
    "explain-diamonds": measure_explaining_diamonds,
    "explain-synthetic": measure_explaining_synthetic,
}
PACKAGES = ("duckdb", "pandas", "pyarrow")
