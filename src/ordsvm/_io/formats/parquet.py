"""Read Parquet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ordsvm._io.files import File, refusing
from ordsvm._io.reading import Reading
from ordsvm._io.records import frame_of_arrow
from ordsvm._io.table import Schema, Table, numbered

_SAVED_INDEX = "__index_level_"
_BUFFER_BYTES = 2**16
_FAULTS = pa.ArrowException, OSError, OverflowError, ValueError


def read(file: File, schema: Schema, reading: Reading) -> Iterator[Table]:
    # By default Arrow loads a row group whole, and one may span the file.
    with (
        refusing(file, *_FAULTS),
        _opened(file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as source,
    ):
        n_rows, n_before = schema.batch_rows(source.metadata.num_columns), 0
        batches: Iterator[pa.Table]
        if n_rows and source.metadata.num_rows:
            batches = map(pa.table, source.iter_batches(n_rows, use_threads=False))
        else:
            batches = iter([source.read()])
        for batch in batches:
            yield numbered(_as_frame(batch, source, schema, n_before), reading, n_before=n_before)
            n_before += len(batch)


def read_row_groups(
    file: File, groups: range, reading: Reading, n_before: int, schema: Schema
) -> Table:
    """Read one partition of a file, which has `n_before` rows above it."""
    with refusing(file, *_FAULTS), _opened(file) as source:
        rows = source.read_row_groups(groups, use_threads=False)
        frame = _as_frame(rows, source, schema, n_before)
    return numbered(frame, reading, {"format": "parquet"}, n_before)


def _opened(file: File, **options: Any) -> parquet.ParquetFile:
    # In nanoseconds, the default, Spark's and Hive's dates after 2262 wrap round.
    return parquet.ParquetFile(file.path, coerce_int96_timestamp_unit="us", **options)


def _as_frame(
    rows: pa.Table, source: parquet.ParquetFile, schema: Schema, n_before: int
) -> pd.DataFrame:
    index_columns = [name for name in rows.column_names if name.startswith(_SAVED_INDEX)]
    rows = _with_range_index(rows.drop_columns(index_columns), source, n_before)
    if schema.levels:
        rows = _with_objects_as_text(rows, schema)
    frame = frame_of_arrow(rows, schema, ignore_metadata=True, integer_object_nulls=True)
    # Only a dictionary page holds the order. Without one, Arrow lists the values as they appear.
    ordered = {name for name, dtype in frame.dtypes.items() if getattr(dtype, "ordered", False)}
    if not (ordered and len(frame)):
        return frame
    for index in range(len(source.schema)):
        stored = source.metadata.row_group(0).column(index)
        if stored.path_in_schema in ordered and not stored.has_dictionary_page:
            frame[stored.path_in_schema] = frame[stored.path_in_schema].cat.as_unordered()
    return frame


def _with_objects_as_text(rows: pa.Table, schema: Schema) -> pa.Table:
    """Spell out a trained model's columns of dates, and of whole numbers with nulls.

    In a frame those would be Python objects, which are parsed by way of the same text, but slowly.
    """
    for index, (name, column) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
        has_null_integers = pa.types.is_integer(column.type) and column.null_count
        if name in schema.roles and (pa.types.is_date32(column.type) or has_null_integers):
            rows = rows.set_column(index, name, column.cast(pa.large_string()))
    return rows


def _with_range_index(rows: pa.Table, source: parquet.ParquetFile, n_before: int) -> pa.Table:
    """pandas stores an evenly spaced index as its ends alone. With a name, it is a column too."""
    for index in (source.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index.get("kind") == "range" and index.get("name"):
            name, values = str(index["name"]), range(index["start"], index["stop"], index["step"])
            # A program that filters the rows may copy the metadata, which is then stale.
            if len(values) == source.metadata.num_rows and name not in rows.column_names:
                positions = np.arange(n_before, n_before + len(rows))
                rows = rows.append_column(name, pa.array(values.start + values.step * positions))
    return rows
