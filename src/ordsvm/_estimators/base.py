"""What every model of one score and ordered thresholds shares."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from ordsvm._columns.levels import ranks_from_scores
from ordsvm._dask.arrays.inputs import (
    by_partition,
    computed_together,
    is_collection,
    order_of,
    steadied,
)
from ordsvm._dask.arrays.partitions import Partitions
from ordsvm._estimators.solving import training_partitions, training_rows
from ordsvm._estimators.validation import check_consistent_length, read_target, row_weights
from ordsvm._warning import warn


class OrdinalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose labels lie on a level scale."""

    order: ArrayLike | None

    def _learn_levels(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        class_weight: Any = None,
        declared: Any = None,
        owner: Any = None,
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Set `order_` and `classes_`; return each row's rank and weight.

        Messages name `owner`, if that and not this estimator takes the argument `order`.
        """
        scale, ranks = read_target(
            y,
            declared if self.order is None else self.order,
            type(self if owner is None else owner).__name__,
        )
        if getattr(X, "shape", ())[:1] != ranks.shape:
            check_consistent_length(X, ranks)
        weights = row_weights(scale, ranks, sample_weight, class_weight)
        self.order_ = scale.levels
        self.classes_ = np.sort(scale.levels)
        return ranks, weights

    def _read(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any
    ) -> tuple[Any, NDArray[np.int32], NDArray[np.float64]]:
        """Return a solver's rows, ranks and weights. On Dask the last two have an item a label."""
        if not is_collection(X):
            X, y, sample_weight = computed_together(X, y, sample_weight)
            rows = training_rows(self, X)
            return rows, *self._learn_levels(rows, y, sample_weight, class_weight)
        rows, labels = training_partitions(self, X, y, sample_weight)
        return rows, *self._learn_levels(labels, labels, rows.totals, class_weight, order_of(y))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of `predict`. `ordsvm.metrics` has measures that use the levels' order."""
        X, y, sample_weight = steadied(X, y, sample_weight)
        return float(accuracy_score(y, np.asarray(self.predict(X)), sample_weight=sample_weight))

    def _in_class_order(self, by_level: NDArray[np.float64]) -> NDArray[np.float64]:
        """Move columns from level order to that of `classes_`, which scikit-learn assumes."""
        return by_level[:, np.argsort(self.order_)]

    def _warn_of_constant(self, rank: int, remedies: str) -> None:
        warn(
            "The model is a constant: it gives every training row the level "
            f"{self.order_.tolist()[rank]!r}. Try {remedies}.",
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.poor_score = True  # scikit-learn's checks use unordered classes.
        return tags


class ThresholdClassifier(OrdinalClassifier):
    """An ordinal classifier that cuts `latent_score` at `thresholds_`."""

    thresholds_: NDArray[np.float64]

    @property
    def _cuts(self) -> NDArray[np.float64]:
        """Where `predict` cuts the score."""
        return self.thresholds_

    def _ranks_at(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        return ranks_from_scores(scores, self._cuts)

    def latent_score(self, X: ArrayLike) -> NDArray[np.float64]:
        """The score f(x) of each row, shape (n,). Higher scores mean higher levels."""
        raise NotImplementedError

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's level, shape (n,): `order_[j]`, where j thresholds lie below its score."""
        scores = self.latent_score(X)
        return self.order_[ranks_from_scores(scores, self._cuts)]

    @by_partition
    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Shape (n, K), with columns as in `classes_`; its argmax is the prediction.

        The value for the level of rank j is the sum of the first j margins f(x) − θ_k. With two
        levels the shape is (n,), and positive values mean `classes_[1]`.
        """
        scores = self.latent_score(X)
        sums = np.zeros((len(scores), len(self.order_)))
        np.cumsum(scores[:, None] - self._cuts, axis=1, out=sums[:, 1:])
        # A score on a threshold ties two levels; break the tie as `predict` does.
        winners = ranks_from_scores(scores, self._cuts)
        sums[np.arange(len(scores)), winners] = np.nextafter(sums.max(axis=1), np.inf)
        sums = self._in_class_order(sums)
        return sums[:, 1] - sums[:, 0] if sums.shape[1] == 2 else sums

    def _scoring(self) -> Callable[[Any], NDArray[np.float64]]:
        """Return the score as a function of rows that are already checked."""
        raise NotImplementedError

    def _warn_if_flat(self, rows: Any, remedies: str) -> None:
        """Warn if the model gives all these training rows one level."""
        # A few rows nearly always show two levels, which spares scoring them all.
        score, is_remote = self._scoring(), isinstance(rows, Partitions)
        scores = score(rows.sampled_rows if is_remote else rows[:: 1 + rows.shape[0] // 100])
        listed = scores.tolist()
        lowest, highest = self._ranks_at(np.array([min(listed), max(listed)])).tolist()
        if lowest != highest:
            return
        if is_remote:
            scores = np.array(rows.gather(lambda part: np.quantile(score(part.X), [0, 1])))
        else:
            scores = score(rows)
        self._warn_if_constant(scores, remedies)

    def _warn_if_constant(self, training_scores: NDArray[np.float64], remedies: str) -> None:
        extremes = np.array([training_scores.min(), training_scores.max()])
        lowest, highest = self._ranks_at(extremes)
        if lowest == highest:
            self._warn_of_constant(lowest, remedies)
