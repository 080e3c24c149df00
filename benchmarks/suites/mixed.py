"""Random intercepts through `train`, beside R's `clmm` and interlace-lme, in processor time."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import memory, report
from benchmarks.datasets import data_file
from benchmarks.race import in_fresh_process

_CLMM = """
given <- commandArgs(TRUE); suppressMessages(library(ordinal))
data <- read.csv(given[1], stringsAsFactors = TRUE); data$y <- ordered(data$y)
times <- system.time(summary(fit <- clmm(as.formula(given[2]), data = data)))
cat(times[["user.self"]] + times[["sys.self"]], sprintf("%.6f", fit$logLik))
"""
_RIVALS = "clmm", "interlace-lme"
_ROWS, _ROWS_PER_GROUP = 20_000, 20
_RATINGS, _USERS = 10_000, 380


class _Task(NamedTuple):
    """The table has the levels as `y`, and its groups have text for names."""

    table: pd.DataFrame
    slopes: list[str]
    factors: list[str]

    @property
    def fixed_formula(self) -> str:
        return f"y ~ {' + '.join(self.slopes)}"

    @property
    def formula(self) -> str:
        return self.fixed_formula + "".join(f" + (1 | {factor})" for factor in self.factors)


def _grouped(n_rows: int) -> _Task:
    random, n_groups = np.random.default_rng(0), n_rows // _ROWS_PER_GROUP
    X, groups = random.normal(size=(n_rows, 3)), random.integers(n_groups, size=n_rows)
    latent = X @ [0.8, -0.5, 0.2] + random.normal(size=n_groups)[groups]
    levels = np.digitize(latent + random.logistic(size=n_rows), [-2, -0.7, 0.7, 2])
    table = pd.DataFrame(X).add_prefix("x").assign(group=[f"g{x}" for x in groups], y=levels)
    return _Task(table, ["x0", "x1", "x2"], ["group"])


def _ratings(n_rows: int | None = None) -> _Task:
    """All of MovieLens 100k, or a sample of some users' ratings."""
    rows = pd.read_csv(data_file("ratings/movielens-100k.csv.gz"))
    if n_rows:
        rows = rows[rows["user_id"] <= _USERS].sample(n_rows, random_state=0, ignore_index=True)
    users, films = "u" + rows["user_id"].astype(str), "f" + rows["item_id"].astype(str)
    table = pd.DataFrame({"user": users, "film": films, "y": rows["rating"]})
    decades = (rows["age"] - 30) / 10  # interlace-lme cannot fit a model without a slope.
    return _Task(table.assign(age=decades), ["age"], ["user", "film"])


def _processor_time(work: Callable[[], Any]) -> tuple[float, Any]:
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        result = work()
        return time.process_time() - start, result


def _ours(task: _Task) -> dict[str, float]:
    """The least of three runs, each of which includes the tests and the held-out fit."""
    import ordsvm

    job = partial(_processor_time, partial(ordsvm.train, task.table, formula=task.formula))
    seconds, model = min((job() for _ in range(3)), key=lambda run: run[0])
    log_likelihood = model.training["inference"]["log_likelihood"]
    return {"seconds": seconds, "log_likelihood": log_likelihood, "bytes": memory.peak_bytes()}


def _clmm(task: _Task) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        task.table.to_csv(path := Path(folder) / "table.csv", index=False)
        command = ["Rscript", "-e", _CLMM, path, task.formula]
        printed = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, log_likelihood = map(float, printed.stdout.split())
    return {"seconds": seconds, "log_likelihood": log_likelihood}


def _interlace(task: _Task) -> dict[str, float]:
    from interlace import clmm

    seconds, fit = _processor_time(partial(clmm, task.fixed_formula, task.table, task.factors))
    return {"seconds": seconds, "log_likelihood": float(fit.llf)}


def _measure(make_task: Callable[[], _Task], has_rivals: bool) -> dict[str, Any]:
    task = make_task()
    result = {
        "rows": len(task.table),
        "groups": task.table[task.factors].nunique().tolist(),
        "train": in_fresh_process(_ours, task),
    }
    if has_rivals:
        result |= {"clmm": _clmm(task), "interlace-lme": in_fresh_process(_interlace, task)}
        ours = result["train"]["log_likelihood"]
        np.testing.assert_allclose(ours, result["clmm"]["log_likelihood"], 0, 1e-2)
    return result


def _row(result: dict[str, Any]) -> list[str]:
    ours = result["train"]
    cells = [
        f"{result['rows']:,}",
        " × ".join(f"{count:,}" for count in result["groups"]),
        report.seconds(ours["seconds"]),
        f"{ours['bytes'] / 1e6:,.0f} MB",
    ]
    for rival in _RIVALS:
        if theirs := result.get(rival):
            lead = theirs["seconds"] / ours["seconds"]
            cells += [report.seconds(theirs["seconds"]), report.ratio(lead)]
        else:
            cells += ["", ""]
    return cells


def render(results: report.Results) -> str:
    header = ["Rows", "Groups", "`train`", "Peak memory", "`clmm`", "Faster by"]
    table = report.table([*header, "interlace-lme", "Faster by"], map(_row, results.values()))
    gaps = [
        f"{rival}'s by at most {max(differences):.1g}"
        for rival in _RIVALS
        if (
            differences := [
                abs(result["train"]["log_likelihood"] - result[rival]["log_likelihood"])
                for result in results.values()
                if rival in result
            ]
        )
    ]
    if not gaps:
        return table
    return f"{table}\n\nThe log-likelihood differs from {', and from '.join(gaps)}."


CASES = {
    "mixed-one-factor": partial(_measure, partial(_grouped, _ROWS), has_rivals=True),
    "mixed-tenfold": partial(_measure, partial(_grouped, 10 * _ROWS), has_rivals=False),
    "mixed-crossed": partial(_measure, partial(_ratings, _RATINGS), has_rivals=True),
    "mixed-movielens": partial(_measure, _ratings, has_rivals=False),
}
PACKAGES = ("interlace-lme",)
