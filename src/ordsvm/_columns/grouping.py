"""The grouping factors of a formula's random intercepts, and the checks that each can be fitted."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import structs

from ordsvm._columns.blocks import MOST_FACTORS, Block
from ordsvm._columns.coding import TrainingRows, in_order
from ordsvm._columns.roles import ROLES
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import Missing, OneHot
from ordsvm._columns.values import Categories, Numbers, Parsed
from ordsvm._errors import InputError
from ordsvm._io.text import quoted
from ordsvm._records import Floats, Indices


class Grouping(NamedTuple):
    """A factor such as "school:class", with a transform for each of its columns that varies.

    That is a `Missing` if the column is read as numbers, as in `year + (1 | year)`. Each distinct
    number is then a group.
    """

    name: str
    transforms: tuple[OneHot | Missing, ...]

    def codes(self, parsed: Parsed) -> Indices:
        """Each row's group, numbered from 0 in order of first appearance."""
        codes: Any = 0
        for transform in self.transforms:
            keys, distinct = pd.factorize(parsed[transform.column].keys)
            codes = pd.factorize(codes * len(distinct) + keys)[0]
        return np.asarray(codes)


def groupings_of(
    factors: Sequence[Sequence[str]], rows: TrainingRows, blocks: Sequence[Block]
) -> list[Grouping]:
    """`factors` has the columns of each one, and `blocks` are those of the fixed terms."""
    of_fixed_terms = {
        transform.column: transform
        for block in blocks
        for transform in block.transforms
        if isinstance(transform, OneHot)
    }
    groupings = []
    for columns in factors:
        name = ":".join(columns)
        if len(columns) > MOST_FACTORS:
            raise InputError(f"A grouping factor may have at most {MOST_FACTORS} columns.")
        varying = [column for column in columns if np.ptp(rows.values[column].keys)]
        if not varying:
            raise InputError(
                f"The grouping factor {quoted(name)} has only one group, so it has no variance "
                "to estimate. Leave out its random intercept."
            )
        transforms = (of_fixed_terms.get(column) or _keys(column, rows) for column in varying)
        groupings.append(Grouping(name, tuple(transforms)))
    _check_groups(groupings, rows.values, rows.weights)
    return groupings


def _keys(name: str, rows: TrainingRows) -> OneHot | Missing:
    values = rows.values[name]
    if isinstance(values, Numbers):
        return Missing(name)
    if not isinstance(values, Categories):
        raise InputError(
            f"Column {quoted(name)} is read as {values.kind}, so it cannot group a random "
            "intercept. Give it a role with --role COLUMN=category (Python: roles=)."
        )
    role = ROLES["id"]
    [keys] = role.transforms(Column(name, role), role.summarise(values, rows.weights, "z"), "z")
    assert isinstance(keys, OneHot)
    categories = in_order({*keys.categories}, rows.orders.get(name, ()))
    return structs.replace(keys, categories=categories)


def _check_groups(groupings: Sequence[Grouping], parsed: Parsed, weights: Floats) -> None:
    codes = {grouping.name: grouping.codes(parsed) for grouping in groupings}
    for name, groups in codes.items():
        if groups.max() + 1 == len(groups) and weights.max() <= 1:
            raise InputError(
                f"The grouping factor {quoted(name)} has a group for each of the {len(groups):,} "
                "rows, so its variance cannot be told from the rows' own noise. Leave out its "
                "random intercept."
            )
    for first, second in combinations(codes, 2):
        if np.array_equal(codes[first], codes[second]):
            raise InputError(
                f"The grouping factors {quoted(first)} and {quoted(second)} put the rows in the "
                "same groups, so their variances cannot be told apart. Keep only one of them."
            )
