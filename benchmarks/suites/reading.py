"""Reading a training table at two sizes, and a whole `ordsvm fit` beside a script with pandas."""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks import datasets, report
from benchmarks.commands import run_ordsvm, run_python
from benchmarks.memory import peak_extra_bytes
from benchmarks.race import in_fresh_process, timed
from benchmarks.suites.scoring import GRADES, N_LONG_ROWS, synthetic_accounts

_FIT = "fit-long-csv"
_SCRIPT = """
import sys, pandas as pd
from ordsvm import LinearOrdinalSVC
table = pd.read_csv(sys.argv[1], engine="pyarrow", parse_dates=["opened"])
grades = table.pop("grade").astype("category").cat.codes
table["opened"] = table.opened.astype("int64")
numbers = table.select_dtypes("number")
table[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
LinearOrdinalSVC().fit(pd.get_dummies(table).to_numpy(float), grades)
"""


def _diamonds(n_rows: int) -> pd.DataFrame:
    table = pd.read_csv(datasets.data_file("diamonds/diamonds.csv"))
    return table.sample(n_rows, replace=True, random_state=0)


def _write_plain(path: Path, n_rows: int) -> None:
    _diamonds(n_rows).to_csv(path, index=False)


def _write_european(path: Path, n_rows: int) -> None:
    """With decimal commas, a unit, a currency, times of sale and a Windows code page."""
    table, random = _diamonds(n_rows), np.random.default_rng(0)
    sold = pd.to_datetime(random.integers(1.5e9, 1.7e9, n_rows), unit="s")
    table["carat"] = table.carat.astype(str).str.replace(".", ",") + " ct"
    table = table.assign(price=table.price.astype(str) + " €", sold=sold.strftime("%d.%m.%Y %H:%M"))
    table.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252")


def _write_parquet(path: Path, n_rows: int) -> None:
    _diamonds(n_rows).to_parquet(path, index=False)


def _write_wide(path: Path, n_columns: int) -> None:
    numbers = np.random.default_rng(0).normal(size=(500, n_columns)).round(4)
    table = pd.DataFrame(numbers).add_prefix("x").assign(clarity=_diamonds(500).clarity.to_numpy())
    table.to_csv(path, index=False)


def _read(warm_up: Path, path: Path) -> dict[str, float]:
    from ordsvm._columns.training_table import read_dataset

    read = partial(read_dataset, target="clarity", order=datasets.DIAMOND_ORDERS["clarity"])
    with warnings.catch_warnings(action="ignore"):
        read(warm_up)
        extra_bytes = peak_extra_bytes(partial(read, path))
        seconds = min(timed(partial(read, path))[0] for _ in range(2))
    return {"seconds": seconds, "extra_bytes": extra_bytes}


def measure(write: Any, size: int, unit: str = "rows") -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        small, path, runs = Path(folder, "small"), Path(folder, "table"), []
        write(small, 100)
        for count in size, 10 * size:
            write(path, count)
            runs.append({"size": count, **in_fresh_process(_read, small, path)})
    return {"unit": unit, "runs": runs}


def measure_fit() -> dict[str, Any]:
    """Both are whole processes. Ours also searches for C and tests on held-out rows."""
    rows = pa.Table.from_pandas(synthetic_accounts(N_LONG_ROWS), preserve_index=False)
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model")
        options = ["--target", "grade", "--order", ",".join(GRADES), "--method", "linear"]
        fit = partial(run_ordsvm, "fit", table, *options, "-o", model)
        script = partial(run_python, _SCRIPT, table)
        for part in rows[:1000], rows:  # the first is a warm-up
            csv.write_csv(part, table, csv.WriteOptions(quoting_style="none"))
            runs = [(timed(fit), timed(script)[0]) for _ in range(2)]
    seconds, peak_bytes = min(ours for ours, _ in runs)
    return {
        "n_rows": N_LONG_ROWS,
        "seconds": seconds,
        "script_seconds": min(theirs for _, theirs in runs),
        "peak_bytes": peak_bytes,
    }


def render(results: report.Results) -> str:
    tables = [_reading_table({case: result for case, result in results.items() if case != _FIT})]
    if fit := results.get(_FIT):
        headings = ["Synthetic rows of 12 mixed columns", "`fit --method linear`"]
        headings += ["pandas and one `LinearOrdinalSVC`", "Time over the script's", "Peak memory"]
        row = [
            f"{fit['n_rows']:,}",
            report.seconds(fit["seconds"]),
            report.seconds(fit["script_seconds"]),
            report.ratio(fit["seconds"] / fit["script_seconds"]),
            f"{fit['peak_bytes'] / 1e6:,.0f} MB",
        ]
        tables.append(report.table(headings, [row]))
    return "\n\n".join(tables)


def _reading_table(results: report.Results) -> str:
    rows = []
    for case, result in results.items():
        usual, large = result["runs"]
        rows.append(
            [
                f"`{case}`",
                f"{usual['size']:,} → {large['size']:,} {result['unit']}",
                f"{report.seconds(usual['seconds'])} → {report.seconds(large['seconds'])}",
                report.ratio(large["seconds"] / usual["seconds"]),
                f"{usual['extra_bytes'] / 1e6:,.0f} → {large['extra_bytes'] / 1e6:,.0f} MB",
                report.ratio(large["extra_bytes"] / usual["extra_bytes"]),
            ]
        )
    return report.table(["Case", "Size", "Time", "Growth", "Extra memory", "Growth"], rows)


CASES = {
    "read-csv": partial(measure, _write_plain, 100_000),
    "read-european-csv": partial(measure, _write_european, 100_000),
    "read-parquet": partial(measure, _write_parquet, 100_000),
    "read-wide-csv": partial(measure, _write_wide, 300, "columns"),
    _FIT: measure_fit,
}
PACKAGES = ("pandas", "pyarrow")
