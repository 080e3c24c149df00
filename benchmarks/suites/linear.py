"""`LinearOrdinalSVC` beside L-BFGS on unexpanded rows, and beside packages on expanded ones."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import datasets, report, tables
from benchmarks.problems import LinearProblem
from benchmarks.race import LBFGS, Contender, race

OURS = Contender("ordsvm", "ordsvm_linear", tolerance=2e-4, max_rungs=4)
LOSSES = ("squared_hinge", "hinge")

_liblinear = partial(Contender, "LIBLINEAR", "liblinear")
_rehline = partial(Contender, "ReHLine", "rehline")


def measure_table(name: str) -> dict[str, Any]:
    X, ranks = tables.z_scored(name, 10_000)
    races = {}
    for loss, C in product(LOSSES, (0.01, 1, 100)):
        # With the hinge or a large C, a package can run for minutes.
        package = (
            _liblinear(1e-2, {"mark": 1.0}) if loss != "hinge" else _rehline(2e-3, {"mark": 0.5})
        )
        peers = [*LBFGS[: 1 + (X.size > 500_000)], package]
        races[f"{loss}, C = {C}"] = race(
            LinearProblem(X, ranks, loss, C), OURS, peers, patience=0.5
        )
    return {"table": name, "shape": X.shape, "races": races}


def measure(load: Callable[[], datasets.Dataset], loss: str, *peers: Contender) -> dict[str, Any]:
    problem = LinearProblem(*load(), loss)
    return {"shape": problem.X.shape, **race(problem, OURS, list(peers), patience=5.0)}


def zipf_text(n_rows: int = 300_000, n_words: int = 100_000) -> datasets.Dataset:
    """TF-IDF of 60 words a row, drawn by Zipf's law; a linear score plus noise, cut in two."""
    random, length = np.random.default_rng(0), 60
    cumulative = np.cumsum(1 / np.arange(1, n_words + 1))
    columns = random.permutation(n_words).astype(np.int32)
    words = columns[np.searchsorted(cumulative / cumulative[-1], random.random(n_rows * length))]
    starts = np.arange(0, len(words) + 1, length, dtype=np.int32)
    counts = sparse.csr_array((np.ones(len(words)), words, starts), shape=(n_rows, n_words))
    counts.sum_duplicates()
    X = sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts)).sorted_indices()
    score = X @ random.standard_normal(n_words)
    noisy = score / score.std() + 0.5 * random.standard_normal(n_rows)
    return X, (noisy > np.median(noisy)).astype(np.intp)


def render(results: report.Results) -> str:
    """The large cases. The suite's are in the headline."""
    return report.race_table({case: x for case, x in results.items() if "races" not in x})


_PACKAGE = {
    "hinge": _rehline(2e-3, {"mark": 0.5}),
    "squared_hinge": _liblinear(6e-3, {"mark": 1.0}),
}
CASES = {
    **{
        f"linear-{name.replace(' ', '-').lower()}": partial(measure_table, name)
        for name in tables.TABLES
    },
    **{
        f"{loss.split('_')[0]}-{label}": partial(
            measure, partial(datasets.synthetic, n_rows), loss, *LBFGS, *packages
        )
        for loss in LOSSES
        for label, n_rows, packages in [("200k", 200_000, [_PACKAGE[loss]]), ("1m", 10**6, [])]
    },
    "hinge-text": partial(measure, zipf_text, "hinge", _liblinear(0.04, {"mark": 1.0})),
    "squared-text": partial(measure, zipf_text, "squared_hinge", _liblinear(0.05, {"mark": 1.0})),
    "hinge-sst5": partial(
        measure,
        datasets.sst5,
        "hinge",
        _rehline(1e-3, {"mark": 0.3}),
        _liblinear(0.06, {"mark": 0.3}),
        Contender("LinearSVC", "linearsvc", 0.05, {"mark": 0.3}),
        LBFGS[0],
    ),
}
PACKAGES = ("liblinear-multicore", "rehline")
