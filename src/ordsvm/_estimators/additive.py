"""The additive ordinal SVM on arrays."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ordsvm._columns.bases import CurveBasis, Ramps, n_pieces_for
from ordsvm._columns.curve_features import (
    ROWS_FOR_KNOTS,
    coefficient_signs,
    feature_sizes,
    with_fewer_knots,
)
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Missing, Transform
from ordsvm._columns.values import Numbers
from ordsvm._columns.weights import WeightSums
from ordsvm._dask.arrays.blocks import Partition
from ordsvm._dask.arrays.inputs import by_partition, computed_together, is_collection, order_of
from ordsvm._dask.arrays.partitions import Partitions
from ordsvm._errors import InputError, check_choice, check_positive
from ordsvm._estimators import solving
from ordsvm._estimators.base import ThresholdClassifier
from ordsvm._estimators.solving import training_partitions
from ordsvm._estimators.validation import validate_data
from ordsvm._model.terms.one_column import linear_terms
from ordsvm._records import Floats
from ordsvm._solvers.linear.solve import solve_linear
from ordsvm._solvers.problem import Budget, Problem, Solution, penalty_of

if TYPE_CHECKING:
    from ordsvm._estimators.conversion import Inputs
    from ordsvm._model.threshold_model import ThresholdModel

_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_ROUGH_TOL = 1e-6  # of the fit that shows which knots to keep


class AdditiveOrdinalSVC(ThresholdClassifier):
    """An ordinal SVM whose score is a sum of piecewise-linear curves, one for each column.

    A curve is flat beyond the training range, and has a value of its own for NaN. Its knots start
    at quantiles, and those that add nothing are merged away. The problem is that of
    `LinearOrdinalSVC` on the curves' trends and ramps, so the columns need no scaling.

    Parameters
    ----------
    C : float, default=0.1
        The cost of a margin violation. A smaller one gives smoother curves.
    loss, boundaries, order, class_weight, tol, max_iter, max_time, verbose
        As in `LinearOrdinalSVC`.
    monotonic_cst : array-like of int of shape (n_features,) or dict, default=None
        1 if a column may only raise the score, -1 if it may only lower it, else 0. A dict gives
        these by column name. They hold for every value, as constraints in the solver.

    Attributes
    ----------
    knots_, knot_scores_ : list of n_features ndarrays
        Each column's knots, and its part of the score at each.
    missing_scores_ : ndarray of shape (n_features,)
        Each column's part of the score for NaN. If training had none, it is the curve's mean.
    thresholds_, order_, classes_, objective_, duality_gap_, n_iter_, converged_
        As in `LinearOrdinalSVC`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [1, 2, 3, 3, 2, 1]
    >>> AdditiveOrdinalSVC(C=100).fit(X, y).predict([[0], [2.5], [9]])
    array([1, 3, 1])
    """

    _method, _title = "additive", "Additive ordinal SVM"  # as a `Model` made from it is named

    def __init__(
        self,
        C: float = 0.1,
        loss: str = "squared_hinge",
        boundaries: str = "all",
        *,
        monotonic_cst: ArrayLike | Mapping[str, int] | None = None,
        order: ArrayLike | None = None,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-5,
        max_iter: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.loss = loss
        self.boundaries = boundaries
        self.monotonic_cst = monotonic_cst
        self.order = order
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to dense X of shape (n, n_features), as in `LinearOrdinalSVC.fit`.

        On Dask the knots come from a sample, and X may hold no NaN.
        """
        check_positive(self.C, "C")
        check_choice(self.loss, "loss", ("squared_hinge", "hinge"))
        check_choice(self.boundaries, "boundaries", ("all", "adjacent"))
        budget = solving.budget_of(self)
        rows: Any
        if is_collection(X):
            rows, labels = training_partitions(self, X, y, sample_weight)
            ranks, weights = self._learn_levels(
                labels, labels, rows.totals, self.class_weight, order_of(y)
            )
            knot_rows, knot_weights = rows.sampled_rows, rows.sampled_weights
            if not knot_weights.any():
                knot_weights = np.ones(len(knot_rows))
            n_cases = reduce(add, rows.gather(_weight_sums)).estimator_cases
        else:
            X, y, sample_weight = computed_together(X, y, sample_weight)
            rows = validate_data(self, X, **_NUMBERS)
            ranks, weights = self._learn_levels(rows, y, sample_weight, self.class_weight)
            knot_rows, knot_weights = rows, weights
            n_cases = WeightSums.of(weights).estimator_cases

        is_squared, is_adjacent = self.loss == "squared_hinge", self.boundaries == "adjacent"
        directions, encoder = self._directions(), _curve_encoder(knot_rows, knot_weights, n_cases)
        with solving.explained_overflow(np.empty((0, 0))):
            problem = Problem(ranks, weights * self.C, len(self.order_), is_squared, is_adjacent)
            rough_budget = Budget(_ROUGH_TOL, budget.max_iter, budget.max_time)
            rough_rows, rough_problem, share = _sample_for_knots(rows, problem)
            rough = _solve(rough_rows, encoder, directions, rough_problem, rough_budget)
            encoder = with_fewer_knots(encoder, rough.coef, n_cases * share)
            solution = _solve(rows, encoder, directions, problem, budget)
        self._keep_curves(encoder, solution.coef * feature_sizes(encoder))
        solving.record(self, solution, budget)
        self._warn_if_flat(rows, "class_weight='balanced' or a larger C")
        return self

    @by_partition
    def latent_score(self, X: ArrayLike) -> NDArray[np.float64]:
        """The sum of the curves for each row, shape (n,). Higher scores mean higher levels."""
        check_is_fitted(self, "knots_")
        return self._scoring()(validate_data(self, X, **_NUMBERS, reset=False))

    def _scoring(self) -> Callable[[Any], NDArray[np.float64]]:
        return partial(_scores, self.knots_, self.knot_scores_, self.missing_scores_)

    def _threshold_model(self, inputs: "Inputs") -> "ThresholdModel":
        return inputs.additive_model(
            self.knots_, self.knot_scores_, self.missing_scores_, self.thresholds_
        )

    def _keep_curves(self, encoder: Encoder, coef: Floats) -> None:
        means = np.zeros(encoder.width)
        for transform, span in encoder.spans:
            if isinstance(transform, CurveBasis):
                means[span] = transform.ramps.shares @ transform.ramps.table
        curves: Any = linear_terms(encoder, coef, means)
        self.knots_ = [curve.knots for curve in curves]
        self.knot_scores_ = [curve.values for curve in curves]
        self.missing_scores_ = np.array([curve.missing for curve in curves])

    def _directions(self) -> dict[str, int]:
        """`monotonic_cst`, by the names that `_curve_encoder` gives the columns."""
        given, n_columns = self.monotonic_cst, self.n_features_in_
        if isinstance(given, Mapping):
            names = list(getattr(self, "feature_names_in_", []))
            if unknown := [name for name in given if name not in names]:
                raise InputError(f"monotonic_cst names {unknown}, but X has no such column.")
            given = [given.get(name, 0) for name in names] or None
        signs = np.zeros(n_columns) if given is None else np.asarray(given, dtype=object)
        if signs.shape != (n_columns,) or not all(sign in (-1, 0, 1) for sign in signs):
            raise InputError(f"monotonic_cst must hold -1, 0 or 1 for each of {n_columns} columns.")
        return {str(index): int(sign) for index, sign in enumerate(signs)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, True
        return tags


def _weight_sums(partition: Partition) -> WeightSums:
    return WeightSums.of(np.broadcast_to(partition.weights, len(partition.codes)))


def _curve_encoder(X: Floats, weights: Floats, n_cases: float) -> Encoder:
    """A curve for each column, then an indicator for each that has NaN. Names are indices."""
    n_pieces = n_pieces_for(n_cases, X.shape[1])
    curves: list[Transform] = []
    indicators: list[Transform] = []
    for index, column in enumerate(X.T):
        is_missing = np.isnan(column[weights > 0])
        values = np.zeros(len(column)) if is_missing.all() else column
        curves.append(CurveBasis(str(index), Ramps.of(values, weights, n_pieces)))
        if is_missing.any():
            indicators.append(Missing(str(index)))
    return Encoder((*curves, *indicators))


def _sample_for_knots(rows: Any, problem: Problem) -> tuple[Any, Problem, float]:
    """Return the rows and the problem of the rough fit, and their share of all the rows.

    A long table gives a random sample, with costs that make up for the other rows.
    """
    if isinstance(rows, Partitions):
        sample = rows
        while sample.shape[0] > 4 * ROWS_FOR_KNOTS:
            sample = sample.sample()
        return sample, problem, sample.shape[0] / rows.shape[0]
    counted = np.flatnonzero(problem.costs)
    if len(counted) <= ROWS_FOR_KNOTS:
        return rows, problem, 1.0
    ranks = problem.ranks[counted]
    drawn = np.random.default_rng(0).choice(counted, ROWS_FOR_KNOTS, replace=False)
    chosen = np.union1d(drawn, counted[[ranks.argmin(), ranks.argmax()]])
    share = len(chosen) / len(counted)
    sampled = replace(problem, ranks=problem.ranks[chosen], costs=problem.costs[chosen] / share)
    return rows[chosen], sampled, share


def _solve(
    rows: Any, encoder: Encoder, directions: dict[str, int], problem: Problem, budget: Budget
) -> Solution:
    """The solution's coefficients are for the features times their `feature_sizes`."""
    encode = partial(_features, encoder)
    X = rows.transformed(encode) if isinstance(rows, Partitions) else encode(rows)
    penalty = penalty_of(1.0, coefficient_signs(encoder, directions))
    return solve_linear(X, replace(problem, penalty=penalty), budget)


def _features(encoder: Encoder, X: Floats) -> Any:
    parsed = {str(index): Numbers(column.astype(np.float64)) for index, column in enumerate(X.T)}
    features = encoder.matrix(parsed)
    features *= feature_sizes(encoder)
    return features


def _scores(
    knots: list[Floats], knot_scores: list[Floats], missing_scores: Floats, X: Floats
) -> Floats:
    scores = np.zeros(len(X))
    for index, column in enumerate(X.T):
        heights = np.interp(column, knots[index], knot_scores[index])
        scores += np.where(np.isnan(column), missing_scores[index], heights)
    return scores
