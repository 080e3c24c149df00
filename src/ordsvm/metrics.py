"""Order-aware metrics, and scorers for model selection.

Every metric works on ranks, so the spacing of the labels never matters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from ordsvm._columns.levels import LevelScale, declared_order
from ordsvm._dask.arrays.inputs import computed_together, steadied
from ordsvm._errors import InputError, as_input_error
from ordsvm._model import measures
from ordsvm._warning import warn

__all__ = [
    "accuracy",
    "confusion_matrix",
    "get_scorer",
    "kendall_tau",
    "ks_statistic",
    "log_loss",
    "macro_mae",
    "quadratic_weighted_kappa",
    "rank_mae",
    "ranked_probability_score",
    "somers_d",
    "within_one_accuracy",
]


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[Any]:
    """Counts or summed weights, shape (K, K): true levels down, predicted across, lowest first.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    order : list, default=None
        The levels, lowest first, those without rows included. By default those of an ordered
        categorical, else the labels present in numeric order.
    sample_weight : array-like of shape (n,), default=None
        A row of weight 2 counts as that row twice.

    Examples
    --------
    >>> confusion_matrix(["low", "high"], ["high", "high"], order=["low", "high"]).tolist()
    [[0, 1], [0, 1]]
    """
    return _confusion_table(y_true, y_pred, order, sample_weight)


class _Metric(Protocol):
    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        order: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float: ...


def _on_labels(measure: Callable[[Any], float], example: float) -> _Metric:
    """Turn a measure of a confusion matrix into a public function of labels, of the same name."""

    def metric(
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        order: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        needs_order = measure is not measures.accuracy
        return measure(_confusion_table(y_true, y_pred, order, sample_weight, needs_order))

    metric.__name__ = metric.__qualname__ = measure.__name__
    metric.__doc__ = f"""{measure.__doc__}

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    order, sample_weight
        As in `confusion_matrix`.

    Examples
    --------
    >>> round({measure.__name__}([1, 1, 2, 3, 4], [1, 3, 2, 4, 4]), 2)
    {example}
    """
    return metric


rank_mae = _on_labels(measures.rank_mae, example=0.6)
macro_mae = _on_labels(measures.macro_mae, example=0.5)
accuracy = _on_labels(measures.accuracy, example=0.6)
within_one_accuracy = _on_labels(measures.within_one_accuracy, example=0.8)
quadratic_weighted_kappa = _on_labels(measures.quadratic_weighted_kappa, example=0.68)
kendall_tau = _on_labels(measures.kendall_tau, example=0.67)


def ranked_probability_score(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The squared error of P(level ≤ k), averaged over boundaries and rows. From 0, best, to 1.

    Parameters
    ----------
    y_true : array-like of shape (n,)
    y_proba : array or frame of shape (n, K)
        An array's columns are the levels *sorted*, as `predict_proba` gives them. A frame's are
        matched by name, as they are or after "p_"; as they are, they can also give the order.
    order, sample_weight
        As in `confusion_matrix`.

    Examples
    --------
    >>> ranked_probability_score([1, 2], [[1.0, 0.0], [0.5, 0.5]])
    0.125
    """
    return _mean_loss(
        measures.ranked_probability_scores,
        *_checked_probabilities(y_true, y_proba, order, sample_weight),
    )


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of −log P(true level). The arguments are as in `ranked_probability_score`.

    Examples
    --------
    >>> round(log_loss([1, 2], [[1.0, 0.0], [0.5, 0.5]]), 3)
    0.347
    """
    return _mean_loss(
        measures.log_losses, *_checked_probabilities(y_true, y_proba, order, sample_weight)
    )


def somers_d(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Among pairs of rows whose levels differ, the share that the score orders rightly less the
    share that it orders wrongly. With two levels it is the Gini coefficient, 2 AUC − 1.

    Examples
    --------
    >>> somers_d([1, 1, 2, 2], [0.1, 0.6, 0.4, 0.9])
    0.5
    """
    return float(np.nan_to_num(_discrimination(y_true, y_score, order, sample_weight)[0]))


def ks_statistic(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """The Kolmogorov–Smirnov distance between the scores below and above each boundary, shape
    (K − 1,). It is NaN where one side has no rows.

    Examples
    --------
    >>> ks_statistic([1, 1, 2, 3], [0.1, 0.6, 0.4, 0.9]).tolist()
    [0.5, 1.0]
    """
    return _discrimination(y_true, y_score, order, sample_weight)[1:]


def _discrimination(
    y_true: Any, y_score: Any, order: Any, sample_weight: Any
) -> NDArray[np.float64]:
    """Return Somers' D, and after it the Kolmogorov–Smirnov distance at each boundary."""
    y_true, y_score, sample_weight = computed_together(y_true, y_score, sample_weight)
    order = declared_order(y_true) if order is None else order
    if order is None:
        scale = _inferred_scale(y_true, y_true, needs_order=True)
    else:
        scale = LevelScale.of(y_true, order)
    with as_input_error():
        ranks = scale.ranks(y_true)
        scores = np.asarray_chkfinite(y_score, np.float64)
    if scores.shape != ranks.shape or not len(ranks):
        raise InputError(
            f"There are {len(ranks):,} true labels, but the scores have shape {scores.shape}."
        )
    weights = measures.checked_weights(
        np.ones(len(ranks)) if sample_weight is None else sample_weight, len(ranks)
    )
    return np.asarray(measures.discrimination(ranks, scores, weights, len(scale)))


def _checked_probabilities(
    y_true: Any, y_proba: Any, order: Any, sample_weight: Any
) -> tuple[Any, Any, Any]:
    """Return the ranks, the probabilities in level order, and the weights."""
    y_true, y_proba, sample_weight = computed_together(y_true, y_proba, sample_weight)
    names = _level_names(y_true, y_proba)
    if order is None:
        order = declared_order(y_true)
    if order is None:
        present = y_true if names is None else names
        scale = LevelScale.of(present)
        if names is not None and scale.is_guessed and names != sorted(names):
            scale = LevelScale.of(None, names)
        else:
            scale = _inferred_scale(present, present, needs_order=True)
    else:
        scale = LevelScale.of(y_true, order)
    by_level = _in_level_order(y_proba, scale)
    return scale.ranks(y_true), by_level, sample_weight


_ROW_LOSSES = {
    "neg_ranked_probability_score": measures.ranked_probability_scores,
    "neg_log_loss": measures.log_losses,
}
_SCORE_METRICS = "somers_d", "ks_statistic"
_SCORER_MEASURES = {
    f"neg_{name}" if name in measures.LOWER_IS_BETTER else name: name for name in measures.MEASURES
}


def get_scorer(name: str) -> "_Scorer":
    """A scorer for scikit-learn's `scoring=` that takes the order from the fitted estimator.

    `name` is a metric's name. Higher is always better, so the errors are negated and named
    "neg_rank_mae", "neg_macro_mae", "neg_log_loss" and "neg_ranked_probability_score".
    "ks_statistic" is the mean over the boundaries.

    Examples
    --------
    >>> from ordsvm import LinearOrdinalSVC
    >>> model = LinearOrdinalSVC().fit([[0], [3], [6]], [1, 2, 3])
    >>> get_scorer("neg_rank_mae")(model, [[0], [6]], [1, 2])
    -0.5
    """
    names = [*_SCORER_MEASURES, *_ROW_LOSSES, *_SCORE_METRICS]
    if name not in names:
        raise InputError(f"There is no scorer {name!r}. Choose from {names}.")
    return _Scorer(name)


@dataclass(frozen=True)
class _Scorer:
    name: str

    def __call__(
        self, estimator: Any, X: Any, y_true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        X, y_true, sample_weight = steadied(X, y_true, sample_weight)
        order = _scoring_order(_final_estimator(estimator), y_true)
        if self.name in _SCORE_METRICS:
            scores = _scores_of(estimator, X, y_true, order)
            statistics = _discrimination(y_true, scores, order, sample_weight)
            values = statistics[:1] if self.name == "somers_d" else statistics[1:]
            return float(np.nanmean(values)) if np.isfinite(values).any() else 0.0
        if self.name in _ROW_LOSSES:
            scale = LevelScale.of(y_true, order)
            probabilities = estimator.predict_proba(X)
            # A level that the fold never saw has no column, and gets no probability.
            by_level = np.zeros((len(probabilities), len(scale)))
            by_level[:, scale.ranks(estimator.classes_)] = probabilities
            return -_mean_loss(_ROW_LOSSES[self.name], scale.ranks(y_true), by_level, sample_weight)
        measure = _SCORER_MEASURES[self.name]
        y_pred = estimator.predict(X)
        table = _confusion_table(
            y_true, y_pred, order, sample_weight, needs_order=measure != "accuracy"
        )
        value: float = measures.MEASURES[measure](table)
        return -value if measure in measures.LOWER_IS_BETTER else value

    def __repr__(self) -> str:
        return f"get_scorer({self.name!r})"

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's metadata routing for the weights."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # A weighted search with several scorers calls this on each, unguarded.
        return True


def _scores_of(estimator: Any, X: Any, y_true: Any, order: Any) -> Any:
    """Return the latent score, through any pipeline or search, or else a predicted rank."""
    if hasattr(estimator, "latent_score"):
        return estimator.latent_score(X)
    if isinstance(estimator, Pipeline):
        transformed = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return _scores_of(estimator[-1], transformed, y_true, order)
    if hasattr(estimator, "best_estimator_"):
        return _scores_of(estimator.best_estimator_, X, y_true, order)
    scale = LevelScale.of(y_true, order)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X) @ scale.ranks(estimator.classes_)
    return scale.ranks(estimator.predict(X))


def _final_estimator(estimator: Any) -> Any:
    """Return the model inside any nest of pipelines, searches and feature eliminators."""
    if hasattr(estimator, "order_"):
        return estimator
    if isinstance(estimator, Pipeline):
        return _final_estimator(estimator[-1])
    for name in ("best_estimator_", "estimator_"):
        if hasattr(estimator, name):
            return _final_estimator(getattr(estimator, name))
    return estimator


def _scoring_order(model: Any, y_true: ArrayLike) -> Any:
    """Return the model's order. Without one, the labels of training and of now decide."""
    declared = declared_order(y_true)
    if not hasattr(model, "order_"):
        if declared is None and hasattr(model, "classes_"):
            return _inferred_scale(y_true, model.classes_, needs_order=True).levels
        return declared
    fitted = model.order_.tolist()
    was_inferred = (
        getattr(model, "order", None) is None and LevelScale.of(fitted).levels.tolist() == fitted
    )
    if not was_inferred or set(LevelScale.of(y_true).levels.tolist()) <= set(fitted):
        return model.order_
    # A rare level can be in the test fold alone.
    return declared or _inferred_scale(y_true, fitted, needs_order=True).levels


def _confusion_table(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    order: ArrayLike | None,
    sample_weight: ArrayLike | None,
    needs_order: bool = True,
) -> NDArray[Any]:
    y_true, y_pred, sample_weight = computed_together(y_true, y_pred, sample_weight)
    if order is None:
        order = declared_order(y_true) or declared_order(y_pred)
    if order is None:
        scale = _inferred_scale(y_true, y_pred, needs_order)
    else:
        scale = LevelScale.of(y_true, order)
    return measures.confusion(scale.ranks(y_true), scale.ranks(y_pred), len(scale), sample_weight)


def _level_names(y_true: ArrayLike, y_proba: Any) -> list[Any] | None:
    """Return a frame's column names, if every true label is among them."""
    names = list(getattr(y_proba, "column_names", getattr(y_proba, "columns", [])))
    return names if set(LevelScale.of(y_true).levels.tolist()) <= set(names) else None


def _in_level_order(y_proba: Any, scale: LevelScale) -> NDArray[np.float64]:
    with as_input_error():
        values = np.asarray(y_proba, dtype=np.float64)
        levels = scale.levels.tolist()
    if values.ndim != 2 or values.shape[1] != len(levels):
        raise InputError(
            f"y_proba has shape {values.shape}, but needs a column for each of the levels "
            f"{levels}. If a level has no rows, list them all in order=."
        )
    names = list(map(str, getattr(y_proba, "column_names", getattr(y_proba, "columns", []))))
    if not names:
        return values[:, np.argsort(np.argsort(scale.levels))]
    for prefix in "", "p_":
        wanted = [f"{prefix}{level}" for level in levels]
        if set(wanted) == set(names):
            return values[:, [names.index(name) for name in wanted]]
    raise InputError(f"The columns of y_proba, {names}, are not named for the levels {levels}.")


def _mean_loss(
    row_losses: Callable[[Any, Any], Any],
    ranks: NDArray[np.intp],
    by_level: NDArray[np.float64],
    sample_weight: ArrayLike | None,
) -> float:
    if not ((by_level >= 0).all() and np.allclose(by_level.sum(axis=1), 1, rtol=0, atol=0.01)):
        raise InputError("Each row of y_proba must hold probabilities that sum to 1.")
    if len(ranks) != len(by_level):
        raise InputError(f"There are {len(ranks):,} true labels but {len(by_level):,} predictions.")
    if not len(ranks):
        raise InputError("There are no rows to evaluate.")
    if by_level.shape[1] < 2:
        raise InputError("The score needs two levels or more.")
    errors = row_losses(ranks, by_level)
    if sample_weight is not None:
        sample_weight = measures.checked_weights(sample_weight, len(ranks))
    return float(np.average(errors, weights=sample_weight))


def _inferred_scale(first: Any, second: Any, needs_order: bool) -> LevelScale:
    """Infer the scale from the labels in both columns."""
    # They are joined as objects, or NumPy would turn numbers that meet text into text.
    present = [LevelScale.of(labels).levels.astype(object) for labels in (first, second)]
    scale = LevelScale.of(np.concatenate(present))
    if scale.is_guessed and needs_order:
        warn(
            f"The labels have no order, so they were taken alphabetically: {scale.levels.tolist()}."
            " Pass order=[lowest, ..., highest], or use an ordered categorical.",
            UserWarning,
        )
    return scale
