"""Rows that come as dicts, and columns whose cells have fields.

A nested field becomes a column of its own, with a name such as "user.age".
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ordsvm._errors import InputError
from ordsvm._io.reading import Reading
from ordsvm._io.table import Schema, Table, check_width
from ordsvm._io.text import fold

_FEW_ROWS = 30
_MOST_CELLS = 2**25
_SEQUENCES = list, tuple, range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray
_DTYPES = {"integer": "Int64", "boolean": "boolean", "string": "string[pyarrow]"}
_DTYPES |= dict.fromkeys(["floating", "mixed-integer-float"], "float64")


def frame_of(
    rows: Sequence[Mapping[Any, Any]], schema: Schema, names: Sequence[str] = ()
) -> pd.DataFrame:
    """A frame with these `names` and the rows' keys. A key that a row lacks is missing there."""
    flat_rows = [dict(_flattened(row, "")) for row in rows]
    keys = dict.fromkeys([*names, *(key for row in flat_rows for key in row)])
    _check_size(len(rows), len(keys))
    for key in _merge_spellings(flat_rows, keys, set(schema.names)):
        del keys[key]
    columns = {key: _typed([row.get(key) for row in flat_rows]) for key in keys}
    return pd.DataFrame(columns, range(len(rows)))


def _merge_spellings(
    rows: list[dict[str, Any]], keys: Iterable[str], needed: set[str]
) -> list[str]:
    """Keys that are spelt alike name one column, unless the model or some row tells them apart.

    Their values are copied to one spelling in `rows`. The other spellings are returned.
    """
    spellings = defaultdict(list)
    for key in sorted(keys, key=lambda key: key not in needed):
        spellings[fold(key)].append(key)
    merged = []
    for kept, *others in spellings.values():
        for other in others:
            if other in needed:
                continue
            if kept in needed or not any(kept in row and other in row for row in rows):
                merged.append(other)
                for row in rows:
                    if other in row:
                        row.setdefault(kept, row[other])
    return merged


def _check_size(n_rows: int, n_names: int) -> None:
    check_width(n_names)
    if n_names > 1000 and n_rows * n_names > _MOST_CELLS:
        raise InputError(
            f"The rows have {n_names:,} different keys, which make more than {_MOST_CELLS:,} "
            "cells. Keys must name columns, so put words or tags in a list."
        )


def table_of(source: Any, schema: Schema, reading: Reading) -> Table:
    """The table of a list of rows, of one row, or of a dict of columns."""
    if isinstance(source, Mapping):
        if _holds_columns(source, schema):
            try:
                frame = pd.DataFrame({str(name): _column(cells) for name, cells in source.items()})
            except ValueError as fault:
                raise InputError(
                    f"The dict's columns differ in length or index: {fault}."
                ) from None
            return Table(frame, reading=reading)
        source = [source]
    if other_types := [type(row).__name__ for row in source if not isinstance(row, Mapping)]:
        raise InputError(f"A list must hold a dict for each row, not {other_types[0]}.")
    is_few_for_a_model = (
        0 < len(source) <= _FEW_ROWS and schema.levels and not reading.skip_bad_rows
    )
    if is_few_for_a_model and all(name in source[0] for name in schema.names):
        return _FewRows(source, schema, reading)
    return Table(frame_of(source, schema, () if source else schema.names), reading=reading)


class _FewRows(Table):
    """A table that builds its frame only if asked, since that takes longer than scoring a row."""

    _rows: Sequence[Mapping[Any, Any]]
    _schema: Schema

    def __init__(self, rows: Sequence[Mapping[Any, Any]], schema: Schema, reading: Reading) -> None:
        # A table is frozen, so its attributes are set through its dictionary.
        vars(self).update(_rows=rows, _schema=schema, reading=reading)
        vars(self).update(guesses={}, value_labels={}, labelled={}, faults={})

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return frame_of(self._rows, self._schema)

    def plain_cells(self, name: str) -> list[Any] | None:
        cells = [None if _is_null(row[name]) else row[name] for row in self._rows if name in row]
        is_plain = len(cells) == len(self._rows) and not self.reading.missing_codes(name)
        return cells if is_plain else None

    def where(self, is_kept: Any) -> Table:
        return Table(self.frame[is_kept], reading=self.reading)

    def require(self, names: Any) -> None:
        if not all(name in self._rows[0] for name in names):
            super().require(names)


def _is_null(cell: Any) -> bool:
    """Whether the cell is what a row taken from a frame has in place of None."""
    return cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell))


def _holds_columns(source: Mapping[Any, Any], schema: Schema) -> bool:
    """Whether a dict holds columns, and not one row.

    One row's values are all lists too, if the model reads only tags and vectors.
    """
    if not source or not all(isinstance(cells, _SEQUENCES) for cells in source.values()):
        return False
    takes_only_lists = schema.levels and set(schema.roles.values()) <= {"tags", "vector"}
    items = (item for cells in source.values() for item in cells)
    return not takes_only_lists or any(isinstance(item, _SEQUENCES) for item in items)


def _column(cells: Any) -> Any:
    """A column of a dict. Only a Series keeps an index, by which pandas joins it to the others."""
    if isinstance(cells, list | tuple) or getattr(cells, "ndim", 1) > 1:
        return _typed(list(cells)).array
    return cells if isinstance(cells, pd.Series) else pd.Series(cells).array


def _flattened(row: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _typed(values: list[Any]) -> pd.Series:
    cells = pd.Series(values, dtype=object)
    with suppress(OverflowError, TypeError):  # whole numbers past 64 bits stay as they are
        if dtype := _DTYPES.get(pd.api.types.infer_dtype(cells)):
            return cells.astype(dtype)
    return cells


def frame_of_arrow(rows: pa.Table, schema: Schema, **options: Any) -> pd.DataFrame:
    """A frame with the fields of structs and the keys of maps as columns.

    `options` are passed to `to_pandas`.
    """
    if not any(map(pa.types.is_struct, rows.schema.types)):
        flat = rows
    else:
        names, columns = zip(*_leaves(rows, schema), strict=True)
        flat = pa.table(list(columns), list(names))
    frame: pd.DataFrame = flat.to_pandas(maps_as_pydicts="lossy", **options)
    has_maps = any(map(pa.types.is_map, flat.schema.types))
    return with_keys_as_columns(frame, schema) if has_maps else frame


def _leaves(rows: pa.Table, schema: Schema) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """The columns, with each struct replaced by its fields unless it is named as a whole."""
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        is_struct = pa.types.is_struct(column.type)
        if not is_struct or _is_named(name, schema):
            yield name, column
        if is_struct and (not _is_named(name, schema) or _fields_needed(name, schema)):
            yield from _leaves(pa.table({name: column}).flatten(), schema)


def with_keys_as_columns(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Replace each column of dicts by a column for each key. One that is named also stays whole."""
    if schema.levels and {*schema.names} <= {*frame.columns.tolist()}:
        return frame  # a model has all that it reads, and scoring one row must stay quick
    holds_objects = (frame.dtypes == np.dtype(object)).to_numpy()
    for name in frame.columns[holds_objects & ~frame.columns.duplicated(keep=False)]:
        filled = frame[name].dropna()
        if not all(isinstance(cell, dict) for cell in filled):
            continue
        needed = [field for field in _fields_needed(name, schema) if field not in frame.columns]
        if needed or (len(filled) and not _is_named(name, schema)):
            rows = [{name: cell} if isinstance(cell, dict) else {} for cell in frame[name]]
            # A key that a batch lacks is missing there, as the model's columns must all be present.
            fields = frame_of(rows, schema, needed if schema.levels else ())
            others = frame if _is_named(name, schema) else frame.drop(columns=name)
            frame = pd.concat([others, fields.set_axis(frame.index)], axis="columns")
    return frame


def _is_named(name: str, schema: Schema) -> bool:
    """Whether the column is asked for as a whole, as when it is dropped or copied."""
    return fold(name) in map(fold, [*schema.names, *schema.kept])


def _fields_needed(name: str, schema: Schema) -> list[str]:
    return [field for field in schema.names if fold(field).startswith(f"{fold(name)}.")]
