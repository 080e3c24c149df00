"""Give a column its type, infer its format, and parse its cells into values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
from msgspec import structs
from pandas.api.types import is_bool_dtype

from ordsvm._columns.cores import LONG_TABLE_ROWS, map_on_cores
from ordsvm._columns.formats.amounts import plain_numbers, plain_numbers_with_gaps
from ordsvm._columns.formats.cells import Cells, coded_text
from ordsvm._columns.formats.dates import DATES, iso_days
from ordsvm._columns.formats.durations import DURATIONS
from ordsvm._columns.formats.format import ColumnType, Format, ParsedColumn
from ordsvm._columns.formats.lists import SPARSE_ROWS, TAG_SETS, VECTORS
from ordsvm._columns.formats.numbers import NUMBERS
from ordsvm._columns.formats.text import CATEGORIES, TEXTS
from ordsvm._columns.levels import declared_order
from ordsvm._errors import InputError

# A column has the first of these types that its cells hold.
PARSERS = {
    ColumnType.SPARSE: SPARSE_ROWS,
    ColumnType.DURATION: DURATIONS,
    ColumnType.VECTOR: VECTORS,
    ColumnType.TAGS: TAG_SETS,
    ColumnType.DATE: DATES,
    ColumnType.NUMBER: NUMBERS,
    ColumnType.TEXT: TEXTS,
    ColumnType.CATEGORY: CATEGORIES,
}


@dataclass(frozen=True, eq=False)
class TypedCells:
    """A training column's cells, with the type and the format in which to parse them."""

    cells: Cells
    type: ColumnType
    format: Format

    @classmethod
    def infer(cls, cells: Cells, column_type: ColumnType | None = None) -> Self:
        """Infer the format of the cells, and also their type if none is given."""
        column_type = column_type or _guessed_type(cells)
        return cls(cells, column_type, PARSERS[column_type].infer(cells))

    @property
    def name(self) -> str:
        return self.cells.name

    @cached_property
    def parsed(self) -> ParsedColumn:
        """Cells are parsed only on demand, so a type that no role takes raises no fault."""
        cells, table = self.cells, self.cells.table
        values = PARSERS[self.type].parse(cells, self.format)
        order = declared_order(cells.series) if self.type is ColumnType.CATEGORY else None
        is_ordinal = table.labelled.get(table.find(self.name))
        return ParsedColumn(
            self.name,
            values,
            is_categorical=_is_categorical(cells),
            declared_order=tuple(map(str, order or ())),
            has_value_labels=is_ordinal is not None,
            is_declared_ordinal=bool(is_ordinal),
        )

    def with_format(self, **changes: Any) -> "TypedCells":
        return TypedCells(self.cells, self.type, structs.replace(self.format, **changes))

    def as_type(self, column_type: ColumnType) -> "TypedCells":
        """The same cells as another type, as when the codes of an id look like numbers."""
        return self if column_type is self.type else TypedCells.infer(self.cells, column_type)


def scan_ahead(columns: Sequence[Cells]) -> None:
    """Make the passes over whole columns of text on all cores. The cells keep what they give.

    Inferring then has little left to do, and stays on one thread so that it warns in order.
    """

    def scan(cells: Cells) -> None:
        with suppress(InputError):  # Inferring meets the same fault, and reports it.
            if cells.is_text:
                for derive in plain_numbers, plain_numbers_with_gaps, iso_days, coded_text:
                    if cells.derived(derive) is not None:
                        break

    if columns and (n_rows := len(columns[0].table)) >= LONG_TABLE_ROWS:
        map_on_cores(scan, columns, n_rows)


def with_shared_styles(columns: Sequence[TypedCells]) -> list[TypedCells]:
    """A column that shows no decimal mark or date order takes the one that the others agree on."""
    shown: dict[ColumnType, set[str]] = {ColumnType.NUMBER: set(), ColumnType.DATE: set()}
    for column in columns:
        if column.format.style and column.type in shown:
            shown[column.type].add(column.format.style)
    agreed = {
        column_type: styles.pop() for column_type, styles in shown.items() if len(styles) == 1
    }
    return [
        column.with_format(style=agreed[column.type])
        if column.type in agreed and not column.format.style
        else column
        for column in columns
    ]


def _guessed_type(cells: Cells) -> ColumnType:
    if _is_categorical(cells):
        return ColumnType.CATEGORY
    return next(column_type for column_type, parser in PARSERS.items() if parser.holds(cells))


def _is_categorical(cells: Cells) -> bool:
    dtype = cells.series.dtype
    return isinstance(dtype, pd.CategoricalDtype) or is_bool_dtype(dtype)
