"""Test our methods, the baselines and a constant on the same folds.

Each contender is encoded, tuned and fitted on a fold's training rows alone.
"""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from ordsvm import baselines
from ordsvm._columns.dataset import Dataset, checked_encoder
from ordsvm._columns.encoder import Encoder
from ordsvm._errors import InputError
from ordsvm._model import measures
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._registry import FAMILIES
from ordsvm._reports.bootstrap import Bootstrap, Estimate, Ratings, with_intervals
from ordsvm._reports.comparison import Comparison, Entry
from ordsvm._reports.performance import Performance
from ordsvm._reports.progress import Progress
from ordsvm._reports.two_levels import LEADING
from ordsvm._solvers.problem import Matrix
from ordsvm._training.families.settings import Settings
from ordsvm._training.search.final_fit import fit_model
from ordsvm._training.search.folds import sample, splits
from ordsvm._training.search.repeats import ready_for_folds
from ordsvm._warning import warn

# A contender takes training rows and test rows, and gives each test row a score and a rank.
Contender = Callable[[Dataset, Dataset, Settings], Ratings]
# A baseline takes a value of C, and gives an unfitted estimator.
Baseline = Callable[[float], Any]

_N_FOLDS = 5
_N_TUNING_FOLDS = 4
_FEWEST_ROWS = 20
_MOST_LEVELS_FOR_ONE_VS_ONE = 12
_GRID_OF_C = (1.0, 0.1, 10.0, 0.01, 100.0, 0.001)  # on a tie the earlier one wins
_BASELINES: dict[str, Baseline] = {
    "RoundedRegression": lambda C: baselines.RoundedRegression(Ridge(alpha=1 / C)),
    "FrankHall": lambda C: baselines.FrankHall(_logistic_regression(C)),
    "RankingSVM": baselines.RankingSVM,
    "OneVsRest": lambda C: baselines.OneVsRest(LinearSVC(C=C, random_state=0)),
    "OneVsOne": lambda C: baselines.OneVsOne(LinearSVC(C=C, random_state=0)),
}


def run_comparison(
    dataset: Dataset, settings: Settings, max_rows: int, progress: Progress | None = None
) -> Comparison:
    """Draw a sample, split it into folds, test every contender on them, and rank the results."""
    if not (isinstance(max_rows, Integral) and max_rows >= _FEWEST_ROWS):
        raise InputError(
            f"max_rows must be a whole number, {_FEWEST_ROWS} or more, not {max_rows!r}."
        )
    dataset = ready_for_folds(dataset)
    rows = sample(dataset, max_rows, settings.seed)
    checked_encoder(rows)  # warns of useless columns once, for all the contenders
    folds = splits(rows, _N_FOLDS, settings.seed)
    if not folds:
        raise InputError("The table has too few rows, groups or distinct times to hold any out.")
    n_rows, n_table_rows = len(rows.ranks), len(dataset.ranks)
    if n_rows < n_table_rows:
        warn(
            f"Compared on a sample of {n_rows:,} of the {n_table_rows:,} rows. The kernel methods "
            "often gain most from more rows. To use more, raise --max-rows (Python: max_rows=).",
        )

    ratings, seconds = _test_contenders(rows, folds, settings, progress)
    test_rows = rows.take(np.concatenate([test for _, test in folds]))
    entries = ranked_entries(test_rows, ratings, seconds, settings)
    metric, order = _metric_of(test_rows, settings), rows.scale.levels.tolist()
    return Comparison(rows.target, metric, n_rows, n_table_rows, len(folds), entries, order)


def _metric_of(rows: Dataset, settings: Settings) -> str:
    """Two levels go by the AUC, since a rare level is seldom predicted and all MAEs then tie."""
    if settings.metric is None and len(rows.scale) == 2 and np.ptp(rows.ranks):
        return "auc"
    return settings.measure


def _test_contenders(
    rows: Dataset,
    folds: Sequence[tuple[Indices, Indices]],
    settings: Settings,
    progress: Progress | None,
) -> tuple[dict[str, Ratings], dict[str, float]]:
    """By contender, its predictions for all the folds' test rows, and its seconds for one fold."""
    contenders = contenders_for(rows)
    ratings, seconds = {}, {}
    for n_contenders_done, (name, contender) in enumerate(contenders.items()):
        fold_ratings, fold_seconds = [], []
        for n_folds_done, (train, test) in enumerate(folds):
            if progress:
                progress((n_contenders_done + n_folds_done / len(folds)) / len(contenders), name)
            started = time.perf_counter()
            fold_ratings.append(contender(rows.take(train), rows.take(test), settings))
            fold_seconds.append(time.perf_counter() - started)
        ratings[name] = _pooled(fold_ratings, [rows.weights[test] for _, test in folds])
        # The median leaves out the time for imports, which falls on a method's first fold.
        seconds[name] = float(np.median(fold_seconds))
    return ratings, seconds


def _pooled(fold_ratings: Sequence[Ratings], fold_weights: Sequence[Floats]) -> Ratings:
    """Each fold's scores have a scale of their own, so they become quantiles within the fold."""
    quantiles = []
    for ratings, weights in zip(fold_ratings, fold_weights, strict=True):
        codes = np.unique(ratings.scores, return_inverse=True)[1]
        masses = np.bincount(codes, weights)
        quantiles.append(((masses.cumsum() - masses / 2) / masses.sum())[codes])
    predicted = [np.asarray(ratings.predicted) for ratings in fold_ratings]
    return Ratings(np.concatenate(quantiles), np.concatenate(predicted))


def ranked_entries(
    test_rows: Dataset, ratings: dict[str, Ratings], seconds: dict[str, float], settings: Settings
) -> tuple[Entry, ...]:
    """Each contender's results, the best first.

    The intervals are paired: every contender is measured on the same resampled rows or groups.
    """
    n_levels, metric = len(test_rows.scale), _metric_of(test_rows, settings)
    bootstrap = Bootstrap(
        test_rows.ranks, test_rows.weights, n_levels, test_rows.groups, are_counts=False
    )
    figures: dict[str, dict[str, float]] = {}
    losses: dict[str, Estimate] = {}
    for name, rated in ratings.items():
        figures[name] = measures.summarize(_confusion(test_rows, rated.predicted))
        if n_levels == 2:
            estimates = bootstrap.estimates(rated)
            leading = {key: estimates[key] for key in LEADING if key in estimates}
            figures[name] = with_intervals(leading) | figures[name]
        if metric == "auc":
            losses[name] = Estimate(1 - leading["auc"].value, -leading["auc"].changes)
        else:
            losses[name] = bootstrap.of_levels(rated.predicted, [partial(_loss, metric=metric)])[0]
    ranking = sorted(losses, key=lambda name: losses[name].value)
    entries = []
    for name in ranking:
        behind = losses[name].less(losses[ranking[0]])
        low, high = behind.interval() or (behind.value, behind.value)
        entries.append(Entry(name, figures[name], behind.value, low, high, seconds[name]))
    return tuple(entries)


def contenders_for(dataset: Dataset) -> dict[str, Contender]:
    """The contenders by name. On a tie the earlier one ranks higher, so the constant is first."""
    contenders: dict[str, Contender] = {"constant": _predict_constant}
    for method in FAMILIES:
        if not FAMILIES[method].objection(dataset):
            contenders[method] = partial(_predict_with_method, method)
    for name, baseline in _BASELINES.items():
        contenders[name] = partial(_predict_with_baseline, baseline)
    if (n_levels := len(dataset.scale)) > _MOST_LEVELS_FOR_ONE_VS_ONE:
        del contenders["OneVsOne"]
        warn(f"Left out OneVsOne, which is too slow for {n_levels} levels.")
    return contenders


def _predict_constant(train: Dataset, test: Dataset, settings: Settings) -> Ratings:
    """The one level that is best by the metric. Among equals, it is that of the lowest MAE."""

    def losses(rank: int) -> tuple[float, float]:
        confusion = _confusion(train, np.full(len(train.ranks), rank))
        return round(_loss(confusion, settings.measure), 9), measures.rank_mae(confusion)

    best_rank = min(range(len(train.scale)), key=losses)
    return Ratings(np.zeros(len(test.ranks)), np.full(len(test.ranks), best_rank))


def _predict_with_method(method: str, train: Dataset, test: Dataset, settings: Settings) -> Ratings:
    fitted = fit_model(train, replace(settings, method=method))
    performance = Performance(fitted, fitted.predictions(test.values), test.ranks, test.weights)
    return Ratings(performance.ranking, performance.predicted)


def _predict_with_baseline(
    baseline: Baseline, train: Dataset, test: Dataset, settings: Settings
) -> Ratings:
    """Choose the scaling and then C by cross-validation, as our own search does, and fit."""
    tuning_splits = [
        (train.take(inner_train), train.take(inner_test))
        for inner_train, inner_test in splits(train, _N_TUNING_FOLDS, settings.seed)
    ]
    folds_by_scaling = {
        scaling: [_EncodedFold(*split, scaling) for split in tuning_splits]
        for scaling in ("z", "rank")
    }

    @cache
    def tuning_loss(scaling: str, C: float) -> float:
        folds = folds_by_scaling[scaling]
        tests = [(fold.test, fold.predict(baseline(C))) for fold in folds]
        if _metric_of(train, settings) == "auc":
            return -sum(
                measures.somers_d(rows.ranks, rated.scores, rows.weights) for rows, rated in tests
            )
        confusions = [_confusion(rows, rated.predicted) for rows, rated in tests]
        return _loss(np.sum(confusions, axis=0), settings.measure) if confusions else 0

    # On matrices this small, BLAS threads only wait for each other. `Workers` holds them to one.
    with warnings.catch_warnings(), Workers():
        # The largest and smallest values of C are bound to give these warnings.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The model is a constant|The number of unique classes")
        best_scaling = min(folds_by_scaling, key=lambda scaling: tuning_loss(scaling, 1.0))
        best_C = min(_GRID_OF_C, key=lambda C: tuning_loss(best_scaling, C))
        return _EncodedFold(train, test, best_scaling).predict(baseline(best_C))


class _EncodedFold:
    """A fold's training and test rows as matrices, which serve for every value of C."""

    def __init__(self, train: Dataset, test: Dataset, scaling: str) -> None:
        self.train, self.test = train, test
        encoder = train.encoder(scaling)
        self._X_train, self._X_test = _matrix(encoder, train), _matrix(encoder, test)

    def predict(self, estimator: Any) -> Ratings:
        """Fit the estimator to the training rows, and rate the test rows."""
        estimator.set_params(order=np.arange(len(self.train.scale)))
        # The weights get a mean of 1, so that the grid of C suits weights of any size.
        weights = self.train.weights
        sample_weight = weights / weights.mean() if np.ptp(weights) else None
        estimator.fit(self._X_train, self.train.ranks, sample_weight)
        predicted = np.asarray(estimator.predict(self._X_test))
        if len(self.train.scale) > 2:  # Then only the levels are compared.
            return Ratings(predicted.astype(np.float64), predicted)
        return Ratings(_two_level_scores(estimator, self._X_test), predicted)


def _two_level_scores(baseline: Any, X: Matrix) -> Floats:
    """A fitted baseline's scores, which rise with the chance of the higher level."""
    if isinstance(baseline, baselines.FrankHall):
        return np.asarray(baseline.estimators_[0].decision_function(X))
    if isinstance(baseline, baselines.OneVsRest | baselines.OneVsOne):
        return np.asarray(baseline.estimator_.estimators_[0].decision_function(X))
    return np.asarray(baseline.latent_score(X))


def _logistic_regression(C: float) -> Any:
    model = LogisticRegression(max_iter=1000)
    if hasattr(model, "alpha"):  # scikit-learn 1.10 replaced C with alpha
        return model.set_params(alpha=1 / C)
    return model.set_params(C=C)


def _matrix(encoder: Encoder, rows: Dataset) -> Matrix:
    X = encoder.matrix(rows.values)
    # Rebuilding a sparse matrix narrows its indices to the 32 bits that LIBLINEAR takes.
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape) if sparse.issparse(X) else X


def _confusion(rows: Dataset, predicted: Any) -> measures.Confusion:
    return measures.confusion(rows.ranks, predicted, len(rows.scale), rows.weights)


def _loss(confusion: Floats, metric: str) -> Any:
    """A metric, turned if need be so that less is better and zero is perfect."""
    value = measures.MEASURES[metric](confusion)
    return value if metric in measures.LOWER_IS_BETTER else 1 - value
