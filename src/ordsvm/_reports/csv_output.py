"""Predictions, explanations and scorecards as files in which a spreadsheet finds no formula to run.

Predictions and explanations are streamed, so a file of any length takes bounded memory. The header
comes only once the first batch has scored, so a table that is wrong from the start gets no output.
"""

import io
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ordsvm import _native
from ordsvm._columns.formats.cells import cell_texts, matches
from ordsvm._errors import InputError, needing_extra
from ordsvm._io.buffers import first_bytes, text_buffers
from ordsvm._io.read import read_stream
from ordsvm._io.reading import Reading
from ordsvm._io.table import Table
from ordsvm._io.text import fold, quoted
from ordsvm._io.writing import Piece, replacing
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.threshold_model import Predictions
from ordsvm._reports.explanation import Coded, Explanation, Field, importance

Pieces = Generator[Piece, None, None]  # The successive pieces of a file.
Job = Callable[[], Piece]  # It gives the lines of some consecutive rows, and may run on any thread.

_CELLS_PER_JOB = 100_000  # So few stay in the processor's cache.
_CELLS_PER_LINE = 8  # An explanation's line has more, but most repeat those of the line above.
_MOST_WAITING_JOBS = 6
_FORMULA = r"^[\s\pZ\pC]*[=+\-@＝＋－＠]"
_SIGNS_OR_NUMBER = r"^ *([+-]+|[+-]?[\d.,]+([eE][+-]?\d+)?%?) *$"
_CAN_START_FORMULA = np.array([not 32 < byte < 127 or chr(byte) in "=+-@" for byte in range(256)])


def prediction_csv(
    fitted: FittedModel, path: Path, keep: Sequence[str], reading: Reading
) -> Pieces:
    def jobs(batches: Iterator[Table]) -> Iterator[Job]:
        for index, batch in enumerate(batches):
            predictions = fitted.predictions(fitted.parse(batch))
            kept = list(dict.fromkeys(map(batch.find, keep)))
            if index == 0:
                yield partial(header_line, fitted, kept)
            yield from _prediction_jobs(fitted, predictions, [batch.column(name) for name in kept])

    with _batches(fitted, path, reading, keep) as batches:
        yield from _on_threads(jobs(batches))


def explanation_csv(
    fitted: FittedModel, path: Path, top: int | None, worse: str | None, reading: Reading
) -> Pieces:
    def lines(explanation: Explanation, rows: slice) -> Piece:
        return csv_lines(list(explanation.fields(rows).values()))

    def jobs(batches: Iterator[Table]) -> Iterator[Job]:
        first_row = 1
        for index, batch in enumerate(batches):
            labels = pd.RangeIndex(first_row, first_row + len(batch))
            explanation = Explanation(fitted, batch, labels, top, worse)
            if index == 0:
                yield partial(_line_of, list(explanation.fields(slice(0))))
            lines_per_row = min(len(fitted.names), top + 1) if top else len(fitted.names)
            for rows in _spans(len(batch), _CELLS_PER_LINE * lines_per_row):
                yield partial(lines, explanation, rows)
            first_row += len(batch)
            del explanation  # Its memory can then serve the next batch.

    with _batches(fitted, path, reading) as batches:
        yield from _on_threads(jobs(batches))


def importance_csv(fitted: FittedModel, path: Path, reading: Reading) -> Pieces:
    with _batches(fitted, path, reading) as batches:
        by_column = importance(fitted, map(fitted.parse, batches))
    yield _line_of(["column", "importance"])
    yield csv_lines([_texts(by_column.index.tolist()), by_column.to_numpy()])


def _on_threads(jobs: Iterator[Job]) -> Pieces:
    """The jobs' lines, in order. Threads format them while this one reads and scores more rows."""
    waiting: deque[Future[Piece]] = deque()
    with ThreadPoolExecutor(max(1, pa.cpu_count() - 1)) as pool:
        try:
            for job in jobs:
                waiting.append(pool.submit(job))
                while waiting and (len(waiting) > _MOST_WAITING_JOBS or waiting[0].done()):
                    yield waiting.popleft().result()
        except InputError:
            yield from map(Future.result, waiting)  # The batches above the fault are sound.
            raise
        yield from map(Future.result, waiting)


def _spans(n_rows: int, cells_per_row: int) -> Iterator[slice]:
    """The rows of each job."""
    step = 1 + _CELLS_PER_JOB // max(cells_per_row, 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


@contextmanager
def _batches(
    fitted: FittedModel, path: Path, reading: Reading, keep: Sequence[str] = ()
) -> Iterator[Iterator[Table]]:
    schema = replace(fitted.schema(), kept=keep)
    with closing(read_stream(path, schema, reading)) as batches:
        yield map(fitted.sound_rows, batches)


def header_line(fitted: FittedModel, kept: Sequence[str]) -> bytes:
    """A kept column that has the name of an output gets a prefix."""
    outputs = {fold(name) for name in fitted.outputs}
    inputs = [f"input_{name}" if fold(name) in outputs else name for name in kept]
    return _line_of([*inputs, *fitted.outputs])


def prediction_lines(
    fitted: FittedModel, predictions: Predictions, kept: Sequence[pd.Series]
) -> Iterator[bytes]:
    """The lines below the header, formatted on this thread."""
    return (bytes(job()) for job in _prediction_jobs(fitted, predictions, kept))


def _prediction_jobs(
    fitted: FittedModel, predictions: Predictions, kept: Sequence[pd.Series]
) -> list[Job]:
    level_texts = pa.array([str(level) for level in fitted.scale.levels.tolist()])
    kept_texts = [cell_texts(column) for column in kept]

    def lines(rows: slice) -> Piece:
        part = predictions[rows]
        inputs = [Coded(texts[rows], np.arange(len(part))) for texts in kept_texts]
        levels = [Coded(level_texts, ranks) for ranks in (part.ranks(), *part.range_ends())]
        points = [fitted.points(part.scores)] if fitted.policy.scaling else []
        return csv_lines([*inputs, *levels, part.scores, *points, *part.probabilities().T])

    cells_per_row = len(kept) + len(fitted.outputs)
    return [partial(lines, rows) for rows in _spans(len(predictions), cells_per_row)]


def csv_lines(fields: Sequence[Field]) -> memoryview:
    """The lines of these fields. NaN is an empty cell, and a text with a separator is quoted."""
    texts, codes, figures, is_figure = [pa.array([""], pa.large_string())], [], [], []
    n_texts = 1
    for field in map(_as_texts_or_figures, fields):
        is_figure.append(not isinstance(field, Coded))
        if isinstance(field, Coded):
            texts.append(field.values.cast(pa.large_string()))
            codes.append(field.codes + n_texts)
            n_texts += len(field.values)
        else:
            figures.append(field)
    n_lines = len((codes or figures)[0])
    return _native.csv_lines(
        *text_buffers(_without_formulas(pa.concat_arrays(texts))),
        np.array(codes, np.intp).reshape(len(codes), n_lines),
        np.array(figures, np.float64).reshape(len(figures), n_lines),
        np.array(is_figure),
    ).data


def _as_texts_or_figures(field: Field) -> Field:
    """The field as an array of floats, or coded with no more texts than it has lines."""
    if not isinstance(field, Coded):
        return field
    values, codes = field
    if not isinstance(values, pa.Array):
        if values.dtype.kind == "f":
            return np.asarray(values[codes])
        values = cell_texts(pd.Series(values))
    if len(values) > len(codes):
        return Coded(values.take(codes), np.arange(len(codes)))
    return Coded(values, codes)


def _without_formulas(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before what looks like a formula."""
    # Patterns are slow, and the first byte clears most texts.
    is_formula = _CAN_START_FORMULA[first_bytes(texts, if_empty="0")]
    suspects = texts.filter(is_formula)
    is_harmful = ~matches(suspects, _SIGNS_OR_NUMBER)
    if is_harmful.any():
        is_harmful &= matches(suspects, _FORMULA)
    if not is_harmful.any():
        return texts
    is_formula[is_formula] = is_harmful
    marked = pc.binary_replace_slice(suspects.filter(is_harmful), 0, 0, "'")
    return pc.replace_with_mask(texts, pa.array(is_formula), marked)


def _texts(texts: Sequence[str]) -> Coded:
    return Coded(pa.array(texts, pa.string()), np.arange(len(texts)))


def _line_of(texts: Sequence[str]) -> bytes:
    return bytes(csv_lines([_texts([text]) for text in texts]))


def write_card(card: pd.DataFrame, path: Path) -> None:
    """Write a scorecard's table for a user to edit, as CSV or as a workbook."""
    if (suffix := path.suffix.lower()) not in (".csv", ".xlsx"):
        raise InputError(f"A scorecard is saved as .csv or .xlsx, not as {quoted(path.name)}.")
    rows = [list(card.columns)]
    rows += (
        [_card_cell(value) for value in row] for row in card.itertuples(index=False, name=None)
    )
    content = _card_as_csv(rows) if suffix == ".csv" else _card_as_workbook(rows)
    with replacing(path) as file:
        file.write(content)


def _card_cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if pd.isna(value) else value


def _card_as_csv(rows: list[list[Any]]) -> bytes:
    def as_text(value: Any) -> str:
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

    columns = [_texts(list(map(as_text, cells))) for cells in zip(*rows, strict=True)]
    return "\N{BYTE ORDER MARK}".encode() + csv_lines(columns)  # By this mark Excel knows UTF-8.


def _card_as_workbook(rows: list[list[Any]]) -> bytes:
    with needing_extra("excel", "Writing a workbook"):
        from xlsxwriter import Workbook
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("scorecard")
        for row, values in enumerate(rows):
            for column, value in enumerate(values):
                if not isinstance(value, str):
                    sheet.write(row, column, value)
                elif value:
                    sheet.write_string(row, column, value)  # `write` would take "=1" for a formula.
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    return content.getvalue()
