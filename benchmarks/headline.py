"""The figures that the README leads with, as tables and as a plot."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks import report
from benchmarks.suites import accuracy, kernel, linear, logit, mixed, wide_kernels
from benchmarks.tables import TABLES

_BLUE, _ORANGE = "#1f63a8", "#c4600a"
_DEFAULT_FIT = {
    "RPS ÷ CatBoost's": "Error of the probabilities ÷ CatBoost's",
    "MAE ÷ CatBoost's": "Error of the predicted level ÷ CatBoost's",
    "Processor time ÷ CatBoost's": "Processor time ÷ CatBoost's",
    "Processor time ÷ LightGBM's": "Processor time ÷ LightGBM's",
}


class Contest(NamedTuple):
    problem: str
    rival: str
    leads: dict[str, float]
    packages: str = ""  # the lead over packaged peers, where the strongest rival is none


def contests() -> list[Contest]:
    def raced(problem: str, suite: Any, start: str, package: str) -> Contest:
        results = report.load(suite.CASES)
        alone, _ = report.mean_and_worst(report.suite_leads(results, start, with_lbfgs=False))
        return Contest(problem, "L-BFGS", report.suite_leads(results, start), f"{alone} {package}")

    kernels = {case: kernel.leads(x) for case, x in report.load(kernel.CASES).items()}
    return [
        raced("Linear, hinge", linear, "hinge", "ReHLine"),
        raced("Linear, squared hinge", linear, "squared", "LIBLINEAR"),
        raced("Ordinal logit", logit, "", "POM"),
        Contest("RBF", "RED-SVM", kernels["kernel-rbf"]),
        Contest("Laplacian", "RED-SVM", kernels["kernel-laplacian"]),
        Contest("RBF, two levels", "scikit-learn-intelex", kernels["kernel-binary"]),
    ]


def default_fit() -> dict[str, dict[str, float]]:
    columns = accuracy.columns_of(report.load(accuracy.CASES))
    return {title: dict(zip(TABLES, columns[x], strict=True)) for x, title in _DEFAULT_FIT.items()}


def solver_table() -> str:
    rows = ([x.problem, x.rival, *report.mean_and_worst(x.leads), x.packages] for x in contests())
    return report.table(
        ["Solver", "Strongest rival", "Faster by", "Worst case", "Beside packages"], rows
    )


def other_jobs_table() -> str:
    """Leads on inputs that are unlike the suite's tables."""
    wide = report.load(wide_kernels.CASES)["wide-kernels"]
    raced = [result for result in report.load(mixed.CASES).values() if "clmm" in result]
    over_clmm = {
        f"{result['rows']:,} rows": result["clmm"]["seconds"] / result["train"]["seconds"]
        for result in raced
    }
    jobs = [
        (
            "Kernel fit, 128 to 2,000 columns",
            "scikit-learn-intelex",
            wide_kernels.leads(wide, "fit"),
        ),
        ("The same, predicting", "scikit-learn-intelex", wide_kernels.leads(wide, "predict")),
        ("Random intercepts, two models", "`clmm` in R", over_clmm),
    ]
    rows = ([job, rival, *report.mean_and_worst(leads)] for job, rival, leads in jobs)
    return report.table(["Job", "Rival", "Faster by", "Worst case"], rows)


def default_fit_table() -> str:
    rows = ([title, *report.mean_and_worst_cost(x)] for title, x in default_fit().items())
    return report.table(["`fit` with no options", "Geometric mean", "Worst case"], rows)


def draw(path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 3.3), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[1.15, 1])
    speed, (error, time) = left.subplots(), right.subplots(2, height_ratios=[1, 1])
    _strips(speed, {f"{x.problem}\nvs {x.rival}": x.leads for x in contests()}, "{:.2g}×")
    speed.set(xscale="log", xlabel="Times faster than the rival; a dot is one problem")
    speed.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], [f"{tick}×" for tick in ticks])
    ratios = [(title.replace(" ÷", "\n÷"), x) for title, x in default_fit().items()]
    _strips(error, dict(ratios[:2]), "{:.3f}")
    _strips(time, dict(ratios[2:]), "{:.2f}")
    time.set(xlabel="Below 1 favours ordsvm; a dot is one table", xlim=(0, None))
    left.suptitle("Solvers, to the same precision", fontweight="bold")
    right.suptitle("The default fit, beside boosting", fontweight="bold")
    figure.savefig(path, dpi=110)


def _strips(axes: Any, rows: dict[str, dict[str, float]], label: str) -> None:
    for place, ratios in enumerate(rows.values()):
        values = [*ratios.values()]
        heights = place + np.random.default_rng(0).uniform(-0.16, 0.16, len(values))
        axes.scatter(values, heights, s=16, color=_BLUE, alpha=0.55, linewidths=0)
        axes.vlines(mean := geometric_mean(values), place - 0.3, place + 0.3, color=_ORANGE, lw=2.5)
        beside = axes.get_yaxis_transform()
        axes.text(
            1.01,
            place,
            label.format(mean),
            transform=beside,
            va="center",
            color=_ORANGE,
            fontweight="bold",
        )
    axes.axvline(1, color="grey", lw=1, ls="--")
    axes.set_yticks(range(len(rows)), [*rows], fontsize=8.5)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
