"""Five-level film ratings: the reduction, the native solver and the baselines on SST-5.

The data is the Stanford Sentiment Treebank (Socher et al. 2013), as the files sst_train.txt,
sst_dev.txt and sst_test.txt of the GitHub repository prrao87/fine-grained-sentiment.
Prints Markdown tables and writes one picture.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.svm import LinearSVC

from ordsvm import LinearOrdinalSVC, OrdinalLogit, ThresholdReduction
from ordsvm.baselines import FrankHall, OneVsOne, OneVsRest, RankingSVM, RoundedRegression

PARTS = ["train", "dev", "test"]
CODINGS = [np.array([1, 2, 3, 4, 5]), np.array([0, 4, 23, 100, 1000])]
REFERENCE = "Native: squared hinge, all"
COLOURS = {"Native": "tab:blue", "Reduction": "tab:orange", "Baseline": "tab:gray"}
C_LADDER = [float(f"{digit}e{power}") for power in range(-7, 5) for digit in (1, 3)]


class Part(NamedTuple):
    X: Any
    ranks: np.ndarray


class Method(NamedTuple):
    build: Callable[[float], Any]
    first_C: float = 1.0  # where the search starts; a near guess saves fits


class Trial(NamedTuple):
    C: float
    model: Any
    dev_mae: float
    seconds: float
    warnings: set[str]


class MedianLogit(OrdinalLogit):
    """Predicts the median level, which suits MAE as the likeliest level suits accuracy."""

    def predict(self, X: Any) -> np.ndarray:
        return self.order_[np.searchsorted(self.thresholds_, self.latent_score(X))]


def read_parts(folder: Path, n_rows: int | None) -> list[Part]:
    """Sublinear TF-IDF of words and word pairs, with the vocabulary of the training sentences."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    parts = []
    for name in PARTS:
        lines = (folder / f"sst_{name}.txt").read_text(encoding="utf-8").splitlines()
        if n_rows is not None and n_rows < len(lines):
            # The files are roughly sorted by rating, so their first rows would not do.
            lines = np.random.default_rng(0).permutation(lines)[:n_rows].tolist()
        labels, sentences = zip(*(line.split("\t", 1) for line in lines), strict=True)
        encode = vectorizer.fit_transform if name == "train" else vectorizer.transform
        ranks = np.array([int(label.removeprefix("__label__")) - 1 for label in labels])
        parts.append(Part(encode(sentences).sorted_indices(), ranks))
    return parts


def methods(n_rows: int) -> dict[str, Method]:
    def svm(C: float, loss: str = "squared_hinge") -> LinearSVC:
        return LinearSVC(C=C, loss=loss, random_state=0)

    def hinge(C: float) -> LinearSVC:
        return svm(C, "hinge")

    def logistic(C: float) -> LogisticRegression:
        model = LogisticRegression(solver="liblinear")  # scikit-learn 1.10 replaced C with alpha
        return model.set_params(**{"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C})

    def sgd(C: float) -> SGDClassifier:
        # Its penalty is set against the mean loss, and each row has four copies.
        return SGDClassifier(alpha=1 / (C * 4 * n_rows), random_state=0)

    def native(loss: str, boundaries: str) -> Method:
        return Method(lambda C: LinearOrdinalSVC(C, loss, boundaries))

    def reduction(
        binary: Callable[[float], Any], boundaries: str, first_C: float, **options: Any
    ) -> Method:
        # TF-IDF columns already share a scale; one row below shows what standardising does.
        settings = {"standardize": False, **options}
        return Method(lambda C: ThresholdReduction(binary(C), boundaries, **settings), first_C)

    return {
        REFERENCE: native("squared_hinge", "all"),
        "Native: squared hinge, adjacent": native("squared_hinge", "adjacent"),
        "Native: hinge, all": native("hinge", "all"),
        "Native: hinge, adjacent": native("hinge", "adjacent"),
        "Native: logit, likeliest level": Method(lambda C: OrdinalLogit(alpha=1 / C), 10.0),
        "Native: logit, median level": Method(lambda C: MedianLogit(alpha=1 / C), 10.0),
        "Reduction: squared hinge, all": reduction(svm, "all", 0.3),
        "Reduction: squared hinge, adjacent": reduction(svm, "adjacent", 1.0),
        "Reduction: hinge, all": reduction(hinge, "all", 0.3),
        "Reduction: hinge, adjacent": reduction(hinge, "adjacent", 10.0),
        "Reduction: hinge, adjacent, ordering rows": reduction(
            hinge, "adjacent", 10.0, ordering_weight=100.0
        ),
        "Reduction: logistic, all": reduction(logistic, "all", 10.0),
        "Reduction: SGD hinge, all": reduction(sgd, "all", 0.3),
        "Reduction: squared hinge, all, standardised": reduction(
            svm, "all", 1e-5, standardize=True
        ),
        "Baseline: rounded ridge regression": Method(lambda C: RoundedRegression(Ridge(1 / C))),
        "Baseline: ranking SVM": Method(lambda C: RankingSVM(C=C)),
        "Baseline: one per level": Method(lambda C: OneVsRest(svm(C))),
        "Baseline: one per pair of levels": Method(lambda C: OneVsOne(svm(C))),
        "Baseline: one per boundary": Method(lambda C: FrankHall(logistic(C)), 100.0),
    }


def best_on_ladder(dev_mae: Callable[[float], float], first_C: float) -> float:
    """Step along the ladder of C until nothing within two rungs is better: one can be a tie."""
    scores: dict[int, float] = {}
    rung = C_LADDER.index(first_C)
    while True:
        for near in range(rung - 2, rung + 3):
            if 0 <= near < len(C_LADDER) and near not in scores:
                scores[near] = dev_mae(C_LADDER[near])
        best = min(scores, key=scores.__getitem__)
        if best == rung:
            return C_LADDER[rung]
        rung = best


def try_once(method: Method, C: float, train: Part, dev: Part) -> Trial:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        model = method.build(C).fit(*train)
        seconds = time.perf_counter() - start
    dev_mae = np.abs(model.predict(dev.X) - dev.ranks).mean()
    return Trial(C, model, dev_mae, seconds, {warning.category.__name__ for warning in caught})


def tune(method: Method, train: Part, dev: Part) -> Trial:
    trial = cache(lambda C: try_once(method, C, train, dev))
    return trial(best_on_ladder(lambda C: trial(C).dev_mae, method.first_C))


def regress_on_values(coding: np.ndarray, train: Part, dev: Part, test: Part) -> np.ndarray:
    """Test ranks from ridge regression on the coded values, taken to the nearest code."""

    def predict(C: float, part: Part) -> np.ndarray:
        values = Ridge(1 / C).fit(train.X, coding[train.ranks]).predict(part.X)
        return np.abs(values[:, None] - coding).argmin(axis=1)

    return predict(best_on_ladder(lambda C: np.abs(predict(C, dev) - dev.ranks).mean(), 1.0), test)


def recoding_rows(C: float, train: Part, dev: Part, test: Part) -> list[list[object]]:
    def ordinal(coding: np.ndarray) -> np.ndarray:
        model = LinearOrdinalSVC(C).fit(train.X, coding[train.ranks])
        return np.searchsorted(coding, model.predict(test.X))

    predictions = {
        "Ridge regression on the values": [regress_on_values(c, train, dev, test) for c in CODINGS],
        "`LinearOrdinalSVC`": [ordinal(coding) for coding in CODINGS],
    }
    return [
        [
            name,
            *(f"{np.abs(ranks - test.ranks).mean():.3f}" for ranks in pair),
            np.count_nonzero(pair[0] != pair[1]),
        ]
        for name, pair in predictions.items()
    ]


def paired_difference(misses: dict[str, np.ndarray], name: str) -> tuple[float, float]:
    """A method's MAE less the reference's, and half its 95% interval over the test sentences."""
    differences = misses[name] - misses[REFERENCE]
    return differences.mean(), 1.96 * differences.std(ddof=1) / np.sqrt(len(differences))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"## {title}\n")
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def print_comparison(trials: dict[str, Trial], misses: dict[str, np.ndarray]) -> None:
    rows = []
    for name, miss in misses.items():
        difference = "{:+.3f} ± {:.3f}".format(*paired_difference(misses, name))
        scores = [
            f"{miss.mean():.3f}",
            difference * (name != REFERENCE),
            f"{np.mean(miss == 0):.1%}",
        ]
        if trial := trials.get(name):
            warned = ", ".join(sorted(trial.warnings))
            rows.append([name, f"{trial.C:g}", *scores, f"{trial.seconds:.3f}", warned])
        else:
            rows.append([name, "", *scores, "", ""])
    header = ["Method", "C", "MAE", "Against the first", "Accuracy", "Fit, s", "Warned"]
    print_table("Methods", header, rows)


def draw_comparison(trials: dict[str, Trial], misses: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(11, 5), layout="constrained")
    mae, accuracy, seconds = figure.subplots(1, 3, sharey=True, width_ratios=[3, 2, 2])
    for row, (name, trial) in enumerate(trials.items()):
        style = {"marker": "o", "color": COLOURS[name.split(":")[0]]}
        mae.errorbar(misses[name].mean(), row, xerr=paired_difference(misses, name)[1], **style)
        accuracy.plot(100 * np.mean(misses[name] == 0), row, **style)
        seconds.plot(trial.seconds, row, **style)
    mae.axvline(misses[REFERENCE].mean(), color="black", lw=0.8)
    mae.set_yticks(range(len(trials)), trials)
    mae.invert_yaxis()
    mae.set_xlabel("Test MAE, with 95% interval against the first")
    accuracy.set_xlabel("Test accuracy, %")
    seconds.set(xlabel="One fit, s", xscale="log")
    for panel in mae, accuracy, seconds:
        panel.grid(color="0.92")
    figure.savefig(path, dpi=80)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the three files")
    parser.add_argument("--rows", type=int, help="use only this many sentences of each file")
    parser.add_argument("--images", type=Path, default=Path(), help="the folder for the picture")
    options = parser.parse_args(arguments)
    for name in PARTS:
        if not (options.data / f"sst_{name}.txt").is_file():
            parser.error(f"{options.data} has no sst_{name}.txt. See --help for where to get it.")
    if options.rows is not None and options.rows < 100:
        parser.error("--rows must be at least 100.")
    options.images.mkdir(parents=True, exist_ok=True)

    train, dev, test = read_parts(options.data, options.rows)
    trials = {name: tune(method, train, dev) for name, method in methods(len(train.ranks)).items()}
    misses = {name: np.abs(t.model.predict(test.X) - test.ranks) for name, t in trials.items()}
    misses["Always the median level"] = np.abs(np.median(train.ranks) - test.ranks)
    print_comparison(trials, misses)
    draw_comparison(trials, misses, options.images / "films-methods.png")

    codings = [f"MAE, coded {', '.join(map(str, coding))}" for coding in CODINGS]
    rows = recoding_rows(trials[REFERENCE].C, train, dev, test)
    print_table("Recoded levels", ["Model", *codings, "Predictions changed"], rows)


if __name__ == "__main__":
    main()
