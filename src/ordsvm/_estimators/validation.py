"""Check the estimators' input: rows by scikit-learn's validators, and labels and weights.

The validators are wrapped to raise `InputError` where they would raise a plain ValueError.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import validation
from sklearn.utils.validation import column_or_1d

from ordsvm._columns.levels import LevelScale, declared_order
from ordsvm._errors import InputError, as_input_error
from ordsvm._warning import warn

assert_all_finite = as_input_error()(validation.assert_all_finite)
check_array = as_input_error()(validation.check_array)
check_consistent_length = as_input_error()(validation.check_consistent_length)
check_random_state = as_input_error()(validation.check_random_state)
check_scalar = as_input_error()(validation.check_scalar)
validate_data = as_input_error()(validation.validate_data)

FLOAT_ROWS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def without_duplicates(X: Any) -> Any:
    """Sort a CSR matrix's columns and sum any repeated entries, as the solvers need."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def read_target(
    y: Any, order: ArrayLike | None, owner: str
) -> tuple[LevelScale, NDArray[np.int32]]:
    """Return the level scale of `y`, and each label's rank."""
    if y is None:
        raise InputError(f"{owner} requires y to be passed, but the target y is None.")
    if order is None and (counted := LevelScale.of_small_integers(y)):
        return counted
    if len(getattr(y, "shape", ())) == 2 and hasattr(y, "columns") and y.shape[1] == 1:
        # Taking the column keeps a categorical's order, which an array would lose.
        y = y[getattr(y, "column_names", y.columns)[0]]
    order = declared_order(y) if order is None else order
    with as_input_error():
        if np.asarray(y).ndim != 1:
            y = column_or_1d(y)
            # scikit-learn's checks and its users' filters know this warning by its first words.
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warn(message, DataConversionWarning)
    scale = LevelScale.of(y, order)
    levels = scale.levels
    if order is None and scale.looks_continuous:
        raise InputError(
            "Unknown label type: the target looks continuous. Cut it into bins first, or "
            "pass order= if its values really are levels."
        )
    if scale.is_guessed:
        warn(
            f"The labels have no order, so {owner} takes them alphabetically: {levels.tolist()}. "
            "Pass order=[lowest, ..., highest], or an ordered categorical.",
        )
    try:
        return scale, scale.ranks(y).astype(np.int32)
    except InputError as error:
        labels = np.asarray(y)
        if labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < len(scale):
            raise InputError(
                f"{error} They look recoded, as cross_val_predict and scikit-learn's ensembles do "
                "in sorted order. With those, pass integer ranks 0, 1, 2, ... and no order=."
            ) from None
        raise


def row_weights(
    scale: LevelScale, ranks: NDArray[np.int32], sample_weight: ArrayLike | None, class_weight: Any
) -> NDArray[np.float64]:
    """Return sample weight times class weight. At least two levels must be left with some."""
    weights = np.ones(len(ranks))
    if sample_weight is not None:
        given = checked_weights(sample_weight, "sample_weight")
        if given.shape not in ((), ranks.shape):
            raise InputError(
                f"sample_weight has shape {given.shape}, but there are {len(ranks)} rows."
            )
        weights *= given
    elif class_weight is None and len(set(ranks[:: 1 + len(ranks) // 16].tolist())) > 1:
        return weights  # A few rows already show two levels, which spares a pass.
    if class_weight is not None:
        totals = np.bincount(ranks, weights, len(scale))
        weights *= _level_weights(scale, totals, class_weight)[ranks]
    counted = ranks if weights.all() else ranks[weights > 0]
    if not len(counted):
        raise InputError("The weights are all zero. Check sample_weight and class_weight.")
    if counted.min() == counted.max():
        raise InputError(
            f"Only one class, {scale.levels.tolist()[counted[0]]!r}, has rows"
            f"{'' if counted is ranks else ' of positive weight'}. A fit needs two levels or more."
        )
    return weights


def _level_weights(
    scale: LevelScale, level_totals: NDArray[Any], class_weight: Any
) -> NDArray[np.float64]:
    if isinstance(class_weight, str) and class_weight == "balanced":
        share = level_totals.sum() / max(1, np.count_nonzero(level_totals))
        return np.asarray(share / np.where(level_totals > 0, level_totals, 1.0))
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced', a dict or None, not {class_weight!r}.")
    levels = scale.levels.tolist()
    unknown = [level for level in class_weight if level not in levels]
    # A fold may lack a level; but a stray key beside an unnamed level is likely a misspelling.
    if unknown and any(level not in class_weight for level in levels):
        raise InputError(f"class_weight names {unknown}, which is not among the levels {levels}.")
    return checked_weights([class_weight.get(level, 1.0) for level in levels], "class_weight")


def checked_weights(weights: ArrayLike, name: str) -> NDArray[np.float64]:
    try:
        values = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The weights in {name} must be numbers.") from None
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"The weights in {name} must be finite and not negative.")
    return values
