"""`train` as a scikit-learn classifier."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ordsvm._api import Model
from ordsvm._columns.formula import Statement
from ordsvm._dask.arrays.inputs import computed_together, rows_in_memory
from ordsvm._errors import InputError
from ordsvm._estimators.base import OrdinalClassifier
from ordsvm._estimators.validation import (
    check_array,
    check_consistent_length,
    check_random_state,
    validate_data,
)
from ordsvm._io.read import as_pandas
from ordsvm._io.skipping import BadCellsError
from ordsvm._io.text import fold
from ordsvm._model.decision import cost_matrix
from ordsvm._records import Floats
from ordsvm._train import train


class AutoOrdinal(OrdinalClassifier):
    """`train` as a classifier, which takes a frame of raw columns.

    Parameters
    ----------
    method, C, gamma, loss, boundaries, increasing, decreasing, metric, max_time, link, encoder
        As in `train`.
    parallel, formula, nominal, scale
        As in `train`. A formula may leave out its left side, as in "~ region * age".
    bins, max_columns, min_share, worse, device, quadrature
        As in `train`.
    order, drop, roles, reading, group, time, weight_kind, verbose
        As in `train`. `group` and `time` name columns of X. An array's columns are "x0", "x1"
        and so on. "skip_bad_rows" holds for `fit` alone, since every row needs a prediction.
    cost : str or array of shape (K, K), default="zero_one"
        As in `Model.predict`. The default gives the likeliest level, as scikit-learn expects.
        "absolute" gives the median, which has the lower MAE. A `metric` takes the default's place.
    random_state : int, default=0
        The `seed` of `train`.

    Attributes
    ----------
    model_ : Model
        To save, explain and export. It predicts the same levels.
    thresholds_ : ndarray of shape (n_levels - 1,)
        Cutting `latent_score` at these gives the median level, unless the thresholds move.
    order_, classes_ : ndarray of shape (n_levels,)
        The levels, lowest first and sorted.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": range(20, 80, 3), "town": ["Oslo", "Rome"] * 10})
    >>> auto = AutoOrdinal(method="linear").fit(X, X["age"] // 20)
    >>> auto.predict(X.iloc[[0, -1]]).tolist(), auto.model_.columns
    ([1, 3], ['age', 'town'])
    """

    _scores_have_one_unit = False  # each fit may choose another method

    def __init__(
        self,
        method: str = "auto",
        *,
        order: ArrayLike | None = None,
        cost: Any = "zero_one",
        C: float | None = None,
        gamma: float | None = None,
        loss: str | None = None,
        boundaries: str = "all",
        increasing: Sequence[str] = (),
        decreasing: Sequence[str] = (),
        metric: str | None = None,
        max_time: float | None = None,
        group: str | None = None,
        time: str | None = None,
        drop: Sequence[str] = (),
        roles: Mapping[str, Any] | None = None,
        reading: Mapping[str, Any] | None = None,
        link: str = "logit",
        weight_kind: str | None = None,
        encoder: str | None = None,
        parallel: bool | None = None,
        formula: str | None = None,
        nominal: Sequence[str] = (),
        scale: Sequence[str] = (),
        bins: Any = None,
        max_columns: int | None = None,
        min_share: float | None = None,
        worse: str | None = None,
        device: str = "cpu",
        quadrature: int = 1,
        random_state: int | None = 0,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.order = order
        self.cost = cost
        self.C = C
        self.gamma = gamma
        self.loss = loss
        self.boundaries = boundaries
        self.increasing = increasing
        self.decreasing = decreasing
        self.metric = metric
        self.max_time = max_time
        self.group = group
        self.time = time
        self.drop = drop
        self.roles = roles
        self.reading = reading
        self.link = link
        self.weight_kind = weight_kind
        self.encoder = encoder
        self.parallel = parallel
        self.formula = formula
        self.nominal = nominal
        self.scale = scale
        self.bins = bins
        self.max_columns = max_columns
        self.min_share = min_share
        self.worse = worse
        self.device = device
        self.quadrature = quadrature
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        """Search and fit. Rows with one value of `groups`, of shape (n,), share a fold."""
        X, y, sample_weight, groups = computed_together(X, y, sample_weight, groups)
        table = self._table(X, reset=True)
        ranks, weights = self._learn_levels(table, y, sample_weight)
        n_levels = len(self.order_)
        cost_matrix(self.cost, n_levels, np.ones(n_levels))  # refuses a bad cost before the search

        # `train` takes one table, so the levels, the weights and the groups become its columns.
        options = self._training_options()
        target = _add_column(table, self._target_name(y), self.order_[ranks])
        if sample_weight is not None:
            name = _name_of(sample_weight, "sample_weight")
            options["weight"] = _add_column(table, name, weights)
        if groups is not None:
            if self.group is not None:
                raise InputError("Give the groups once: as the column `group`, or as `groups`.")
            check_consistent_length(table, groups)
            options["group"] = _add_column(table, _name_of(groups, "groups"), np.asarray(groups))
        model = train(table, target, self.order_.tolist(), **options)

        self.thresholds_ = model._fitted.thresholds.copy()
        # A metric takes the place of the default cost. With two levels, that cost gives the
        # median, which the model predicts already.
        needs_no_cost = self._has_default_cost and (self.metric is not None or n_levels == 2)
        self.model_ = model if needs_no_cost else model.configure(cost=self.cost)
        return self

    def latent_score(self, X: Any) -> Floats:
        """The score of each row, shape (n,). Higher scores mean higher levels."""
        return np.asarray(self._call_model(Model.latent_score, X))

    def predict_proba(self, X: Any) -> Floats:
        """Shape (n, K), with columns as in `classes_`."""
        return self._in_class_order(self._call_model(Model.predict_proba, X).to_numpy())

    def predict(self, X: Any) -> NDArray[Any]:
        """The level of least expected `cost`, or the best by `metric`, for each row; shape (n,)."""
        levels = self._call_model(Model.predict, X)
        return np.asarray(self.order_[pd.Index(self.model_.order).get_indexer(levels)])

    def _training_options(self) -> dict[str, Any]:
        """This estimator's parameters, as the keyword arguments of `train`."""
        options: dict[str, Any] = self.get_params(deep=False)
        del options["cost"], options["order"]
        seed = options.pop("random_state")
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        return options | {"seed": seed}

    def _target_name(self, y: Any) -> str:
        """The left side of the formula, or else the name of y."""
        response = None if self.formula is None else Statement(self.formula).response
        return response.column if response else _name_of(y, "target")

    @property
    def _has_default_cost(self) -> bool:
        return isinstance(self.cost, str) and self.cost == "zero_one"

    def _call_model(self, method: Callable[..., Any], X: Any) -> Any:
        """Call a method of `model_`, which must answer for every row of X."""
        table = self._table(rows_in_memory(X))
        # The model remembers the codes of missing values, and no row may be skipped.
        only_for_training = "missing", "skip_bad_rows"
        reading = {
            name: value
            for name, value in (self.reading or {}).items()
            if name not in only_for_training
        }
        try:
            return method(self.model_, table, reading=reading)
        except BadCellsError as error:
            advice = "A classifier answers for every row, so correct such cells or empty them."
            raise InputError(f"{error.fault} {advice}") from None

    def _table(self, X: Any, reset: bool = False) -> pd.DataFrame:
        """X as a new frame, whose columns have the names that they had in `fit`."""
        if not reset:
            check_is_fitted(self, "model_")
        is_frame = hasattr(X, "columns") and hasattr(X, "shape") and X.shape[1]
        if not is_frame:
            X = check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=self)
        validate_data(self, X, skip_check_array=True, reset=reset)
        table = as_pandas(X) if is_frame else pd.DataFrame(X).infer_objects()
        if reset:
            default_names = [f"x{index}" for index in range(table.shape[1])]
            self._names = list(map(str, table.columns)) if is_frame else default_names
        return table.set_axis(self._names, axis="columns").copy(deep=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags


def _add_column(table: pd.DataFrame, name: str, values: Any) -> str:
    """Add a column and return its name, which gains underscores until no other column has it."""
    while fold(name) in map(fold, table.columns):
        name += "_"
    table[name] = values
    return name


def _name_of(column: Any, default: str) -> str:
    """The name of a series, or `default` for an array or a list."""
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default
