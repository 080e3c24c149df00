"""Probabilities and cost-aware decisions for any model of one score and thresholds."""

import warnings
from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from ordsvm._columns.outliers import outliers_among
from ordsvm._columns.weights import WeightSums
from ordsvm._dask.arrays.inputs import computed_together, rows_in_memory
from ordsvm._errors import InputError, as_input_error
from ordsvm._estimators.base import OrdinalClassifier
from ordsvm._model.decision import cost_matrix
from ordsvm._model.links import LOGIT
from ordsvm._records import Floats, Indices
from ordsvm._solvers.calibration import Outcomes, calibrate, centre_and_spread
from ordsvm._solvers.problem import Ranks

_FAR_MARGIN = 30.0  # It is in the units of an SVM's margin, or in log odds.


class CalibratedOrdinal(MetaEstimatorMixin, OrdinalClassifier):  # type: ignore[misc]
    """P(level ≤ k) = σ(slope × (θ_k − score)), fitted to an ordinal model's out-of-fold scores.

    Parameters
    ----------
    estimator : ordinal model, or a pipeline that ends in one
        It must have `latent_score` and `thresholds_`. Its `order` gives the levels' order.
        Inside a `FrozenEstimator` it is not fitted again, and all rows calibrate it.
    cv : int, splitter or iterable of splits, default=5
        A number deals each level's rows into that many folds in turn.
    cost : {"zero_one", "absolute", "squared"} or array of shape (K, K), default="zero_one"
        `predict` gives the level of least expected cost: the likeliest, the median, or the nearest
        to the mean rank. A matrix has true levels down and predicted across, lowest first.

    Attributes
    ----------
    estimator_ : estimator
        Fitted to all rows.
    slope_ : float
        Always above zero.
    thresholds_ : ndarray of shape (n_levels - 1,)
        θ. Cutting `latent_score` at these gives the median level.
    order_, classes_ : ndarray of shape (n_levels,)
        The levels, lowest first and sorted.

    Notes
    -----
    Each fold's scores are shifted so that its most central threshold agrees with the final
    copy's. `AutoOrdinal` may choose another method in each fold, so its scores are matched by
    their mean and standard deviation instead. If no fold can test a level, the final copy scores
    that level's rows. A level with no rows keeps its column of probabilities.

    X may be whatever the estimator takes, such as NaN or raw columns. `sample_weight` goes to both
    the estimator and the calibration. The calibration takes whole weights as repeated rows, and
    the unit of other weights does not matter to it.

    Examples
    --------
    >>> from ordsvm import LinearOrdinalSVC, datasets
    >>> X, y = datasets.make_ratings(n_levels=3, random_state=0)
    >>> CalibratedOrdinal(LinearOrdinalSVC()).fit(X, y).predict_proba(X).shape
    (1000, 3)
    """

    # The calibration itself uses weights. Groups are only passed on.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": False}

    def __init__(self, estimator: Any, cv: Any = 5, cost: str | ArrayLike = "zero_one") -> None:
        self.estimator = estimator
        self.cv = cv
        self.cost = cost

    @property
    def order(self) -> ArrayLike | None:  # type: ignore[override]
        """The `order` of the estimator."""
        name = "order_" if isinstance(self.estimator, FrozenEstimator) else "order"
        return getattr(_last_step(self.estimator), name, None)

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the columns seen in `fit`, if they had any."""
        return np.asarray(self.estimator_.feature_names_in_)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit a copy to each fold and to all rows. `groups`, of shape (n,), is for a splitter.

        `params` go to the estimator's `fit` or, with metadata routing, to whatever requests them.
        """
        X, y, sample_weight, groups = computed_together(X, y, sample_weight, groups)
        final_step = _last_step(self.estimator)
        if not (hasattr(final_step, "latent_score") and hasattr(final_step, "order")):
            raise InputError(
                "CalibratedOrdinal needs a model with latent_score and thresholds_, such as "
                f"OrdinalSVC, or a pipeline that ends in one, not {type(final_step).__name__}."
            )
        ranks, weights = self._learn_levels(X, y, sample_weight, owner=final_step)
        cost_matrix(self.cost, len(self.order_))
        (X,) = indexable(X)
        if isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(final_step)
            self.estimator_ = self.estimator
            rows, scores = np.arange(len(ranks)), _scores(self.estimator, X)
        else:
            # A column's name lets the model of an AutoOrdinal find the weights in later tables.
            passes_weights_as_given = sample_weight is None or hasattr(sample_weight, "name")
            for_fit, for_split = self._routed(
                sample_weight if passes_weights_as_given else weights, groups, params
            )
            folds = self._folds(X, ranks, weights, for_split)
            self.estimator_ = self._fitted_copy(X, ranks, for_fit)
            rows, scores = self._out_of_fold(X, ranks, weights, folds, for_fit)
        is_counted = weights[rows] > 0
        rows = rows[is_counted]
        self._fit_link(scores[is_counted], ranks[rows], weights[rows])
        return self

    def _fit_link(self, scores: Floats, ranks: Ranks, weights: Floats) -> None:
        """Set `slope_` and `thresholds_`, by Platt scaling of held-out scores."""
        scores = _with_strays_clipped(scores, _last_step(self.estimator_).thresholds_)
        centre, spread = centre_and_spread(scores, weights)
        sums = WeightSums.of(weights, ranks)
        are_sampling = getattr(_last_step(self.estimator), "weight_kind", None) == "sampling"
        n_cases = sums.effective_rows if are_sampling else sums.estimator_cases
        outcomes = Outcomes.of(ranks, weights * (n_cases / weights.sum()), len(self.order_))
        (slope,), cuts = calibrate((scores[:, None] - centre) / spread, outcomes)
        self.slope_ = float(slope / spread)
        self.thresholds_ = centre + cuts * spread / slope

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn sends metadata: to the estimator's `fit`, and to the splitter."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if isinstance(estimator := self.estimator, FrozenEstimator):
            return router
        estimator = deepcopy(get_routing_for_object(estimator))
        request = getattr(estimator, "fit", None)
        if request is not None and request.requests.get("sample_weight", False) is None:
            # An estimator that makes no request shares the calibration's weights.
            alias = self._get_metadata_request().fit.requests["sample_weight"]
            request.add_request(param="sample_weight", alias=alias)
        return router.add(
            estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )

    def _routed(
        self, weights: ArrayLike | None, groups: Any, params: dict[str, Any]
    ) -> tuple[Any, Any]:
        """Return the arguments for the estimator's `fit`, and those for the splitter."""
        if groups is not None and (self.cv is None or isinstance(self.cv, Integral)):
            raise InputError("groups needs a splitter that uses it, such as cv=GroupKFold().")
        if get_config()["enable_metadata_routing"]:
            # The router would refuse even a None that nothing requests.
            metadata = {"sample_weight": weights, "groups": groups}
            given = {name: value for name, value in metadata.items() if value is not None}
            routed = process_routing(self, "fit", **given, **params)
            return routed.estimator.fit, routed.splitter.split
        weighted = {} if weights is None else {_weight_argument(self.estimator): weights}
        return params | weighted, {"groups": groups}

    def _out_of_fold(
        self,
        X: Any,
        ranks: Ranks,
        weights: Floats,
        folds: list[tuple[Indices, Indices]],
        params: Any,
    ) -> tuple[Indices, Floats]:
        """Return the rows that were tested, and their scores on the scale of `estimator_`."""
        # Folds' scores differ by a constant, and the middle threshold is the steadiest origin.
        shares_above = Outcomes.of(ranks, weights, len(self.order_)).above
        anchor = int(np.abs(shares_above - 0.5).argmin())
        tested, scores = [], []
        for train, test in folds:
            known = ranks[train][weights[train] > 0]
            if not (len(test) and len(known) and known.min() <= anchor < known.max()):
                continue  # This fold's fit could not place the anchor.
            with warnings.catch_warnings():
                # The fit to all rows has given this warning, if it is due.
                warnings.filterwarnings("ignore", "The model is a constant")
                fold_params = {
                    name: _of_rows(value, train, len(ranks)) for name, value in params.items()
                }
                model = self._fitted_copy(self._part(X, train, train), ranks[train], fold_params)
            factor, shift = self._alignment(model, X, train, anchor)
            scores.append(factor * _scores(model, self._part(X, test, train)) + shift)
            tested.append(test)

        # A level that no fold could test, such as one with a single row, still needs probability.
        rows = np.concatenate([np.empty(0, np.intp), *tested])
        untested = np.flatnonzero((weights > 0) & ~np.isin(ranks, ranks[rows][weights[rows] > 0]))
        if len(untested):
            scores.append(_scores(self.estimator_, self._part(X, untested, np.arange(len(ranks)))))
            rows = np.concatenate([rows, untested])
        return rows, np.concatenate(scores)

    def _alignment(self, model: Any, X: Any, train: Indices, anchor: int) -> tuple[float, float]:
        """Return the factor and the shift that put a fold's scores on the scale of `estimator_`."""
        final, of_fold = _last_step(self.estimator_), _last_step(model)
        if getattr(of_fold, "_scores_have_one_unit", True):
            return 1.0, final.thresholds_[anchor] - of_fold.thresholds_[anchor]
        final_scores, fold_scores = (
            _scores(estimator, _safe_indexing(X, train)) for estimator in (self.estimator_, model)
        )
        factor = final_scores.std() / fold_scores.std() if np.ptp(fold_scores) else 0.0
        return factor, final_scores.mean() - factor * fold_scores.mean()

    def latent_score(self, X: Any) -> Floats:
        """The estimator's score of each row, shape (n,). Higher scores mean higher levels."""
        check_is_fitted(self, "thresholds_")
        return _scores(self.estimator_, rows_in_memory(X))

    def predict_proba(self, X: Any) -> Floats:
        """Shape (n, K), with columns as in `classes_`."""
        return self._in_class_order(self._by_level(X))

    def predict_cumulative_proba(self, X: Any) -> Floats:
        """P(level ≤ `order_[k]`), shape (n, K). Its columns are in level order, so they rise."""
        cumulative = np.minimum(np.cumsum(self._by_level(X), axis=1), 1.0)
        cumulative[:, -1] = 1.0
        return np.asarray(cumulative)

    def predict(self, X: Any) -> NDArray[Any]:
        """The level of least expected `cost` for each row, shape (n,)."""
        by_level = self._by_level(X)
        if isinstance(self.cost, str) and self.cost == "zero_one":
            # Exactly the argmax of `predict_proba`, ties included, as scikit-learn expects.
            return np.asarray(self.classes_[self._in_class_order(by_level).argmax(axis=1)])
        expected = by_level @ cost_matrix(self.cost, len(self.order_))
        return np.asarray(self.order_[expected.argmin(axis=1)])

    def _by_level(self, X: Any) -> Floats:
        scores = self.latent_score(X)
        return LOGIT.probabilities(self.slope_ * scores, self.slope_ * self.thresholds_)

    def _folds(
        self, X: Any, ranks: Ranks, weights: Floats, params: Any
    ) -> list[tuple[Indices, Indices]]:
        all_rows = np.arange(len(ranks))
        if not (self.cv is None or isinstance(self.cv, Integral)):
            with as_input_error():
                splits = list(check_cv(self.cv).split(X, ranks, **params))
            return [(all_rows[train], all_rows[test]) for train, test in splits]
        n_folds = 5 if self.cv is None else int(self.cv)
        if n_folds < 2:
            raise InputError(f"cv must be 2 or more, or a splitter, not {self.cv!r}.")
        # StratifiedKFold would refuse levels that all have fewer rows than there are folds.
        fold_of_row = np.lexsort([ranks, weights == 0]).argsort() % n_folds
        return [
            (all_rows[fold_of_row != fold], all_rows[fold_of_row == fold])
            for fold in range(n_folds)
        ]

    def _part(self, X: Any, rows: Indices, train: Indices) -> Any:
        """Take some rows. A precomputed kernel also keeps only the columns of the training rows."""
        part = _safe_indexing(X, rows)
        is_kernel = get_tags(self.estimator).input_tags.pairwise
        return np.asarray(part)[:, train] if is_kernel else part

    def _fitted_copy(self, X: Any, ranks: Ranks, params: Any) -> Any:
        """Fit a copy of the estimator. It is told every level, since a fold may lack some."""
        model = clone(self.estimator)
        _last_step(model).set_params(order=self.order_)
        return model.fit(X, self.order_[ranks], **params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # X goes to the estimator as it is, so this takes whatever that takes.
        tags.input_tags = deepcopy(get_tags(self.estimator).input_tags)
        return tags


def _of_rows(value: Any, rows: Indices, n_rows: int) -> Any:
    """Take some rows of an argument of `fit`, if it has an item for each row."""
    is_by_row = not isinstance(value, str | dict) and np.shape(value)[:1] == (n_rows,)
    return _safe_indexing(value, rows) if is_by_row else value


def _with_strays_clipped(scores: Floats, thresholds: Floats) -> Floats:
    """Clip far scores, since one would set the centre, the spread and the slope for all rows.

    A rare and telling category can also stand apart, but a fit leaves it near the thresholds.
    """
    if (is_stray := outliers_among(scores)) is None:
        return scores
    is_stray &= np.abs(scores[:, None] - thresholds).min(axis=1) > _FAR_MARGIN
    return np.asarray(scores.clip(scores[~is_stray].min(), scores[~is_stray].max()))


def _last_step(estimator: Any) -> Any:
    if isinstance(estimator, FrozenEstimator):
        return _last_step(estimator.estimator)
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _weight_argument(estimator: Any) -> str:
    """Return the name under which weights reach the last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    return "sample_weight"


def _scores(model: Any, X: Any) -> Floats:
    if isinstance(model, FrozenEstimator):
        return _scores(model.estimator, X)
    if not isinstance(model, Pipeline):
        return np.asarray(model.latent_score(X))
    for _, step in model.steps[:-1]:
        if step is not None and step != "passthrough":
            X = step.transform(X)
    return _scores(model[-1], X)
