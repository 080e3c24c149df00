"""Numbers by which two saved models can tell whether they were fitted to the same rows."""

from typing import Any

import numpy as np
import pandas as pd

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.values import Categories, Values


def fingerprints_of(dataset: Dataset) -> dict[str, float]:
    """For the target and each column, the weighted sum of a hash of each row's level and value.

    A sum does not depend on the order of the rows, or on whether a count stands for several.
    """
    of_levels = 1 + _fractions(np.arange(1.0, len(dataset.scale) + 1))
    row_factors = dataset.weights * of_levels[dataset.ranks]
    fingerprints = {dataset.target: float(row_factors.sum())}
    for column in dataset.columns:
        fingerprints[column.name] = float(row_factors @ _of_values(dataset.values[column.name]))
    return fingerprints


def _of_values(values: Values) -> Any:
    """A category that is a number counts as that number, since `wave` and `C(wave)` are alike."""
    if not isinstance(values, Categories):
        return _fractions(values.keys + 0.0)
    numbers = np.asarray(pd.to_numeric(values.names, errors="coerce"), float)
    return np.where(np.isnan(numbers), _fractions(values.names), _fractions(numbers))[values.codes]


def _fractions(keys: Any) -> Any:
    """A well-mixed number between 0 and 1 for each key."""
    return pd.util.hash_array(keys) / 2.0**64
