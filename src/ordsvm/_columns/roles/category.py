"""The roles whose features are indicators: categories, ordered categories, ids and tags."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ordsvm._columns.formats.format import ColumnType, ParsedColumn
from ordsvm._columns.known_scales import answer_scale, bands_in_order
from ordsvm._columns.roles.role import Column, Refusal, Role
from ordsvm._columns.screening import is_unique_code, names_a_key, names_a_party
from ordsvm._columns.summaries import Tally
from ordsvm._columns.transforms import MultiHot, OneHot, Transform
from ordsvm._columns.values import Categories, TagSets, number_in
from ordsvm._errors import InputError
from ordsvm._io.text import NON_ANSWERS, category_of, counted, listed, quoted, tidy
from ordsvm._records import Floats
from ordsvm._warning import warn

_MOST_CATEGORIES = 2000
_FEW_CATEGORIES = 20
_LEAST_ROWS_PER_ID = 2  # on average
_MOST_DESCRIBED = 7
_TRUTH_VALUES = ("false", "true"), ("no", "yes")


class Category(Role):
    """An indicator for each category or, if they are many, for those that repeat."""

    name, column_type = "category", ColumnType.CATEGORY

    def identifies_rows(self, column: ParsedColumn) -> bool:
        return not column.is_categorical and is_unique_code(column.values)

    def summarise(self, values: Categories, weights: Floats, scaling: str) -> Tally:
        tally = Tally.of(values.names, values.codes, weights, weights.sum())
        return replace(tally, spellings=values.spellings)

    def transforms(self, column: Column, summary: Tally, scaling: str) -> list[Transform]:
        categories = _keys_worth_a_feature(summary)
        if len(summary.keys) < 2 or not categories:
            return []
        omits_rare = len(categories) < len(summary.keys)
        return [OneHot(column.name, categories, omits_rare, _spellings_of(categories, summary))]

    def describe(self, column: Column, transforms: Sequence[OneHot]) -> str:
        rare = ", rarer ones left out" if transforms[0].omits_rare else ""
        cased = f", {listed(column.cased, 3)} as written" if column.cased else ""
        return f"{self.name} ({counted(transforms[0].width, 'value')}{rare}{cased})"


class Id(Category):
    """A key that recurs, such as a user, a product or a lecturer.

    Every key has an indicator, however rare it is. A missing key, like a new one, has none.
    """

    name, priority, recurs = "id", 10, True

    def considers(self, name: str, guessed_type: ColumnType) -> bool:
        if guessed_type in (ColumnType.TAGS, ColumnType.VECTOR, ColumnType.DURATION):
            return False
        return guessed_type is ColumnType.CATEGORY or names_a_key(name) or names_a_party(name)

    def suits(self, column: ParsedColumn, levels: Sequence[Any]) -> bool:
        has_id_name = names_a_key(column.name) or names_a_party(column.name)
        keys = column.values.names[column.values.names != ""]
        if len(keys) <= (_FEW_CATEGORIES if has_id_name else _MOST_CATEGORIES):
            return False
        if not names_a_key(column.name) and len(column.values) < _LEAST_ROWS_PER_ID * len(keys):
            return False
        sample = [key.removeprefix("-") for key in keys[:: 1 + len(keys) // 1000]]
        if not has_id_name:
            is_code = [re.fullmatch(r"[\w-]+", key) is not None for key in sample]
            return bool(np.mean(is_code) > 0.9)
        if not all(key.isdecimal() for key in sample):
            # Fractions are measurements: a column named "ID" may hold inner diameters.
            is_number = [re.sub("[.,]", "", key).isdecimal() for key in sample]
            return bool(np.mean(is_number) <= 0.9)
        warn(
            f"Column {quoted(column.name)} is read as an id, not as a quantity. If that is "
            "wrong, give it a role with --role COLUMN=number (Python: roles=).",
        )
        return True

    def identifies_rows(self, column: ParsedColumn) -> bool:
        return False

    def transforms(self, column: Column, summary: Tally, scaling: str) -> list[Transform]:
        keys = tuple(key for key in summary.keys.tolist() if key)
        if len(keys) < 2:
            return []
        spellings = _spellings_of(keys, summary)
        return [OneHot(column.name, keys, omits_rare=False, spellings=spellings, is_id=True)]


class Ordered(Category):
    """An indicator for each category of a scale, lowest first, and then for any others.

    In training each column has an instance of its own, which holds its `order`, so that every fold
    and partition gets the whole scale. With no order, the categories that are numbers go by value.
    """

    name, priority = "ordered", 20

    def __init__(self, order: tuple[str, ...] = (), is_stated: bool = False) -> None:
        self.order, self.is_stated = order, is_stated

    @property
    def cased(self) -> tuple[str, ...] | None:
        if not self.is_stated:
            return None
        n_spellings = Counter(map(category_of, self.order))
        alike = (tidy(label) for label in self.order if n_spellings[category_of(label)] > 1)
        return tuple(label for label in alike if label != label.casefold())

    @property
    def _categories(self) -> list[str]:
        cased = self.cased or ()
        return [category_of(label, cased) for label in self.order]

    def suits(self, column: ParsedColumn, levels: Sequence[Any]) -> bool:
        return _evident_order(column, levels) is not None

    def identifies_rows(self, column: ParsedColumn) -> bool:
        return False

    def with_order(self, name: str, order: Sequence[Any]) -> "Ordered":
        role = Ordered(tuple(map(str, order)), is_stated=True)
        counts, subject = Counter(role._categories), f"The order of column {quoted(name)}"
        if "" in counts or any(label is None for label in order):
            raise InputError(f"{subject} lists a missing value, which has no place in an order.")
        if repeated := [category for category, count in counts.items() if count > 1]:
            raise InputError(f"{subject} lists {listed(repeated)} more than once.")
        if not 2 <= len(counts) <= _MOST_CATEGORIES:
            raise InputError(
                f"{subject} needs from 2 to {_MOST_CATEGORIES:,} values, lowest first."
            )
        return role

    def for_column(self, column: ParsedColumn, levels: Sequence[Any]) -> "Ordered":
        if self.is_stated:
            return self
        if order := _evident_order(column, levels):
            return Ordered(order)
        # The user has said that the column is ordered, so weaker evidence of the order will do.
        present = [name for name in column.values.names.tolist() if name not in NON_ANSWERS]
        if len(present) > _MOST_CATEGORIES:
            raise InputError(
                f"Column {quoted(column.name)} has {len(present):,} distinct values, but an "
                f"ordered column takes at most {_MOST_CATEGORIES:,}. Give it another role."
            )
        if labels := _usable_declared_order(column):
            return Ordered(labels)
        if len(_numbers_in_order(present)) == len(present):
            return self
        if bands := bands_in_order(present):
            return Ordered(bands)
        for truth_values in _TRUTH_VALUES:
            if set(present) <= set(truth_values):
                return Ordered(truth_values)
        raise InputError(
            f"The order of column {quoted(column.name)} is not known: it holds {listed(present)}. "
            "List its values, lowest first, with --role COLUMN=ordered:a,b,c "
            "(Python: roles={COLUMN: [a, b, c]})."
        )

    def as_registered(self) -> "Ordered":
        return ORDERED

    def knowledge(self) -> dict[str, Any]:
        return {"order": list(self.order), "is_stated": self.is_stated}

    def with_knowledge(self, knowledge: dict[str, Any]) -> "Ordered":
        order = msgspec.convert(knowledge.get("order", ()), tuple[str, ...])
        return Ordered(order, bool(knowledge.get("is_stated")))

    def refusal(self, values: Categories) -> Refusal | None:
        if not self.is_stated:
            return None
        allowed = {*NON_ANSWERS, *self._categories}
        return Refusal(
            holds="ordered categories",
            is_faulty=np.array([name not in allowed for name in values.names])[values.codes],
            fault=f"is not in the order given, {listed(self.order)}",
            advice="Add it to the order, or leave the cell empty.",
        )

    def transforms(self, column: Column, summary: Tally, scaling: str) -> list[Transform]:
        present = summary.keys.tolist()
        if len(present) < 2:
            return []
        scale = dict.fromkeys(self._categories if self.order else _numbers_in_order(present))
        spellings = {*summary.spellings, *(set(self.order) - scale.keys())}
        categories = tuple(scale | dict.fromkeys(present))
        return [OneHot(column.name, categories, False, tuple(sorted(spellings)), len(scale))]

    def describe(self, column: Column, transforms: Sequence[OneHot]) -> str:
        scale = transforms[0].labels[: transforms[0].n_ordered]
        if len(scale) > _MOST_DESCRIBED:
            return f"{self.name} ({len(scale):,} values, {scale[0]} < … < {scale[-1]})"
        return f"{self.name} ({' < '.join(scale)})"


class Tags(Role):
    """A row has any number of tags. Each tag has an indicator, unless it is rare among many."""

    name, column_type = "tags", ColumnType.TAGS

    def summarise(self, values: TagSets, weights: Floats, scaling: str) -> Tally:
        by_row = values.sets[values.codes]
        return Tally.of(by_row.terms, by_row.codes, weights[by_row.rows], weights.sum())

    def transforms(self, column: Column, summary: Tally, scaling: str) -> list[Transform]:
        tags = _keys_worth_a_feature(summary)
        rows_differ = (summary.masses < summary.weight * (1 - 1e-12)).any()
        return [MultiHot(column.name, tags)] if tags and rows_differ else []

    def describe(self, column: Column, transforms: Sequence[MultiHot]) -> str:
        return f"tags ({counted(transforms[0].width, 'tag')})"


CATEGORY, ID, ORDERED, TAGS = Category(), Id(), Ordered(), Tags()


def _keys_worth_a_feature(tally: Tally) -> tuple[str, ...]:
    """All of a few keys, or the commonest of many."""
    if len(tally.keys) <= _FEW_CATEGORIES:
        return tuple(tally.keys)
    return tuple(tally.keys[tally.repeated(_MOST_CATEGORIES)])


def _spellings_of(categories: Sequence[str], tally: Tally) -> tuple[str, ...]:
    """The other ways in which the training rows wrote these categories."""
    kept = set(categories)
    return tuple(sorted(text for text, category in tally.spellings.items() if category in kept))


def _evident_order(column: ParsedColumn, levels: Sequence[Any]) -> tuple[str, ...] | None:
    """The order that the column's type, its words or the target's scale leave in no doubt."""
    declared = _usable_declared_order(column)
    if declared and not column.has_value_labels:  # It is an ordered categorical.
        return declared
    categories = map(category_of, declared) if declared else column.values.names.tolist()
    answers = set(categories) - NON_ANSWERS
    # Other questions may share the target's scale, if its levels are words.
    words = {
        category_of(level): level for level in levels if isinstance(level, str) and len(level) > 2
    }
    levels_are_words = len(words) == len(levels) > 2 and "" not in words
    if levels_are_words and len(answers) > 1 and answers <= words.keys():
        return tuple(words.values())
    if scale := answer_scale(answers):
        return scale
    # Regions have codes just as grades do, so the order of codes counts only if the file says so.
    if declared and column.is_declared_ordinal:
        return declared
    return bands_in_order(answers, needs_range=True) if len(answers) > 2 else None


def _usable_declared_order(column: ParsedColumn) -> tuple[str, ...] | None:
    """The order that the table declares, without the answers that have no place on a scale."""
    unplaced = NON_ANSWERS if column.has_value_labels else {""}
    order = tuple(label for label in column.declared_order if category_of(label) not in unplaced)
    return order if 2 <= len(order) <= _MOST_CATEGORIES else None


def _numbers_in_order(categories: Sequence[str]) -> list[str]:
    """Those of the categories that are numbers, lowest first."""
    return sorted((name for name in categories if not math.isnan(number_in(name))), key=float)
