"""Split delimited text into rows, each with the line on which it starts.

Arrow's CSV reader does all the splitting. But it accepts any quoting without complaint, and it
reads a quote after a space as text. So patterns first check the quoting and remove such padding.

Arrow splits only at one ASCII character. Any other separator is replaced by one, its `mark`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ordsvm._io.ahead import read_ahead
from ordsvm._io.decoding import DAMAGE
from ordsvm._io.files import MAX_LINE_BYTES
from ordsvm._io.header import Header, HeadRow, filled_width, warn_of_empty_rows
from ordsvm._io.non_data import NOTE, REMARK, RowFilter, TextRows, are_filled
from ordsvm._io.skipping import Skipped
from ordsvm._io.table import check_width
from ordsvm._io.text import counted

BLOCK_CHARACTERS = 3 * 2**19
_NULL_PLACEHOLDER = "\uffff"  # older versions of Arrow miss a separator after a null byte
_QUOTED = '"(?:[^"]|"")*"'


class _Block(NamedTuple):
    """A run of whole rows, soundly quoted and unpadded, or else one line whose quoting is bad."""

    text: str | None  # None for such a line
    span: range  # its lines
    groups: list[TextRows]  # as `_split` gives them


def head_records(text: str, separator: str) -> list[HeadRow]:
    """Split a file's first lines. Any width and quoting pass, since titles keep to no rule."""
    rows: list[HeadRow] = []
    # A quote left open takes in the blank line added here, and so shows that it runs on.
    mark = _mark_for(separator)
    text = _unpadded(_trimmed(text.replace(separator, mark), mark), mark) + "\n"
    span = range(1, 1 + text.count("\n"))
    for lines, table in _split(text, separator, 1, span):
        cells = pa.chunked_array(column.combine_chunks() for column in table.columns).to_numpy()
        rows += zip(lines.tolist(), cells.reshape(table.shape[::-1]).T.tolist(), strict=True)
    return sorted(row for row in rows if row[0] != span[-1])


def read_rows(
    text: TextIO,
    header: Header,
    n_before: int,
    row_filter: RowFilter,
    skipped: Skipped,
    is_whole: bool,
) -> Iterator[pd.DataFrame]:
    """The rows of data, in at least one frame, indexed by line. If `is_whole`, there is just one.

    `text` must stand just below the header, with `n_before` lines already read.
    """
    width = len(header.names)
    empty_lines = [np.arange(0)]

    def batches(blocks: Iterator[_Block]) -> Iterator[TextRows]:
        for block, span, groups in blocks:
            if block is None:
                skipped.damaged(span, bad_quotes(span.start))
                continue
            are_filled_by_group = [_are_rows_filled(group.cells) for group in groups]
            filled_groups = list(map(TextRows.where, groups, are_filled_by_group))
            rows = _as_wide_as_header(filled_groups, header, row_filter, skipped)

            empty = groups[0].lines[~are_filled_by_group[0]]
            if len(empty) and width > 1:  # Arrow gives a blank line as a row of empty cells too
                has_text = np.array([bool(line) for line in block.split("\n")])
                empty = empty[has_text[empty - span.start]]
            empty_lines.append(empty)

            has_rows_of_several_lines = sum(len(group.lines) for group in groups) < len(span)
            if has_rows_of_several_lines:
                rows = _without_stray_quotes(rows, header.view, row_filter, skipped)
            yield _undamaged(rows, skipped) if DAMAGE in block else rows

    last_line = 0
    with closing(read_ahead(_blocks(text, header, n_before))) as blocks:
        data = (rows for rows in row_filter.data(batches(blocks)) if len(rows.lines))
        for lines, cells in _joined(data) if is_whole else data:
            last_line = lines[-1]
            yield _frame(lines, cells)
    if not last_line:  # there is no data, so an empty frame gives the columns
        yield _frame(*_split("", header.view, width, range(0))[0])
    inner_empty_lines = [line for line in np.concatenate(empty_lines) if line < last_line]
    warn_of_empty_rows(inner_empty_lines, "on line")


def _joined(batches: Iterator[TextRows]) -> Iterator[TextRows]:
    """All the batches as one. Joining them as frames would cost time for each column of each."""
    if all_batches := list(batches):
        lines, tables = zip(*all_batches, strict=True)
        yield TextRows(np.concatenate(lines), pa.concat_tables(tables))


def bad_quotes(line: int) -> str:
    return (
        f"A quoted value on line {line} is not closed, or has text after its closing quote. "
        'Inside quotes, write " as "".'
    )


def _blocks(text: TextIO, header: Header, n_before: int) -> Iterator[_Block]:
    """The rest of the text, split. This changes nothing else, so it may run on another thread."""
    mark, line = _mark_for(header.view), n_before + 1
    # Each block costs time for every column, so it must hold many rows however wide they are.
    size = BLOCK_CHARACTERS * (1 + len(header.names) // 2000)
    rest = ""  # the text from the first row of the last block that was not soundly quoted
    while True:
        # More text can mend that row only if it ends inside a quoted value.
        needs_more = not rest or (_has_open_quote(rest, mark) and len(rest) < MAX_LINE_BYTES)
        more = text.read(max(size, len(rest))) if needs_more else ""
        if more:
            block = rest + _trimmed((more + text.readline()).replace(header.view, mark), mark)
        elif rest:
            yield _Block(None, range(line, line + 1), [])
            block, line = rest.partition("\n")[2], line + 1
        else:
            return
        # Most files have no padding, so it is allowed only from the first row that needs it.
        rest = after_unpadded_rows = _after_sound_rows(block, mark, padding="")
        if rest:
            rest = _after_sound_rows(rest, mark, padding=" *")
        block = block.removesuffix(rest)
        is_padded = mark == " " or rest != after_unpadded_rows
        span = range(line, line + block.count("\n"))
        block = _unpadded(block, mark) if is_padded else block
        yield _Block(block, span, _split(block, header.view, len(header.names), span))
        line = span.stop


def _has_open_quote(text: str, separator: str) -> bool:
    """Whether the first row is sound, but for a quoted value that is still open at the end."""
    return not _after_sound_rows(text + '"\n', separator, padding=" *")


def _after_sound_rows(text: str, separator: str, padding: str) -> str:
    """The text from the first row whose quoting is not sound. `padding` may precede a cell."""
    if '"' not in text and (padding or not _has_padding(text, separator)):
        return ""
    mark = _escaped(separator)
    cell = rf'{padding}(?:{_QUOTED}|[^" {mark}\n][^{mark}\n]*)?'
    return _replaced(text, rf"^(?:{cell}(?:{mark}{cell})*\n)*", "")


def _has_padding(text: str, separator: str) -> bool:
    """Whether a cell starts with a space, in rows that have no quotes."""
    if " " not in text:
        return False
    letters = np.frombuffer(text.encode(), np.uint8)
    before_spaces = letters[np.flatnonzero(letters[1:] == ord(" "))].tobytes()
    return text[0] == " " or separator.encode() in before_spaces or b"\n" in before_spaces


def _trimmed(text: str, separator: str) -> str:
    """The text with a final line feed. If spaces separate, those at a line's ends are removed."""
    if separator == " ":
        return "".join(line.strip(" ") + "\n" for line in text.removesuffix("\n").split("\n"))
    return text if text.endswith("\n") else text + "\n"


def _unpadded(text: str, separator: str) -> str:
    """The text without the spaces before each cell."""
    ends = rf"{_escaped(separator)}\n"
    # A pattern that steps over quoted values is slow, so it is kept for those that need it.
    if _replaced(text, rf'^(?: *(?:"(?:[^"{ends}]|"")*"|[^" {ends}][^{ends}]*)?[{ends}])*', ""):
        return _replaced(text, rf" *((?:{_QUOTED})?[^{ends}]*[{ends}])", r"\1")
    for end in separator, "\n":
        while f"{end} " in text:
            text = text.replace(f"{end} ", end)
    return text.lstrip(" ")


def _mark_for(separator: str) -> str:
    """Arrow splits only at one ASCII character, which stands in for any other separator."""
    return separator if len(separator) == 1 and separator.isascii() else "\x01"


def _escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"


def _replaced(text: str, pattern: str, replacement: str) -> str:
    texts = pa.array([text], pa.large_string())
    return str(pc.replace_substring_regex(texts, pattern, replacement)[0])


def _split(text: str, separator: str, width: int, span: range) -> list[TextRows]:
    """The rows in groups: first those that have `width` cells, then those of each other width."""
    mark = _mark_for(separator)
    cells, others = _parsed(text.replace("\0", _NULL_PLACEHOLDER), mark, width)
    n_rows = len(cells) + sum(map(len, others.values()))
    irregular = [position for rows in others.values() for position in rows]
    positions_by_group = [np.delete(np.arange(n_rows), irregular)]
    tables = [cells]
    for other_width, rows in others.items():
        positions_by_group.append(np.array(list(rows)))
        tables.append(_parsed("\n".join(rows.values()), mark, other_width)[0])
    if "\0" in text:
        tables = [_restored(table, _NULL_PLACEHOLDER, "\0") for table in tables]
    if mark != separator and '"' in text:
        tables = [_restored(table, mark, separator) for table in tables]
    heights = np.ones(n_rows, dtype=np.intp)
    if n_rows != len(span):  # some quoted values hold line breaks
        for positions, table in zip(positions_by_group, tables, strict=True):
            heights[positions] += sum(
                pc.count_substring(column, "\n").to_numpy() for column in table.columns
            )
    lines = span.start + heights.cumsum() - heights
    return [
        TextRows(lines[positions], table)
        for positions, table in zip(positions_by_group, tables, strict=True)
    ]


def _parsed(text: str, separator: str, width: int) -> tuple[pa.Table, dict[int, dict[int, str]]]:
    """The rows that have `width` cells, and the text of the others, by their width and position."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 2] = row.text  # the spare row is number 1
        return "skip"

    check_width(width)
    # Arrow refuses an empty text and drops a byte order mark, so it gets a first row to spare.
    content = pa.array(["\n" + text], pa.large_string()).buffers()[-1]
    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=names, block_size=content.size + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    return table.slice(1), others


def _restored(cells: pa.Table, placeholder: str, text: str) -> pa.Table:
    columns = [pc.replace_substring(column, placeholder, text) for column in cells.columns]
    return pa.table(columns, schema=cells.schema)


def _are_rows_filled(cells: pa.Table) -> NDArray[np.bool_]:
    is_filled = np.zeros(len(cells), dtype=bool)
    for column in cells.itercolumns():
        is_filled |= are_filled(column)
        if is_filled.all():
            break
    return is_filled


def _undamaged(rows: TextRows, skipped: Skipped) -> TextRows:
    is_damaged = np.any(
        [pc.match_substring(column, DAMAGE) for column in rows.cells.columns], axis=0
    )
    if len(lines := rows.lines[is_damaged]):
        skipped.damaged(lines, f"Line {lines[0]} has a damaged byte.")
    return rows.where(~is_damaged)


def _as_wide_as_header(
    groups: list[TextRows], header: Header, row_filter: RowFilter, skipped: Skipped
) -> TextRows:
    """Join the groups of rows, in order. A row may differ in width only by empty cells at its end.

    Any other row of the wrong width is a note, or is damaged.
    """
    regular, *irregular = groups
    n_named = filled_width(header.names)
    kept = [regular]
    widths_of_damaged: dict[int, int] = {}  # by line
    for rows in irregular:
        width = rows.cells.num_columns
        is_dropped = _are_rows_filled(rows.cells.select(range(n_named, width))) | (width < n_named)
        first_cells = rows.cells[0].filter(is_dropped).to_pylist()
        notes = []
        for row, first_cell in zip(np.flatnonzero(is_dropped), first_cells, strict=True):
            line = int(rows.lines[row])
            if width < n_named and REMARK.match(first_cell.strip()):
                notes.append(line)
            elif width == 1 and "\n" not in first_cell and re.search(r"[^\W\d]", first_cell):
                # A line of words may be a note too. The filter judges that by where it stands.
                is_dropped[row] = False
                row_filter.short_lines[line] = _wrong_width(line, 1, header)
            else:
                widths_of_damaged[line] = width
        skipped.add(NOTE, notes)
        lines, cells = rows.where(~is_dropped)
        if len(lines):
            blanks = [pa.repeat("", len(lines))] * (len(header.names) - min(width, n_named))
            padded = pa.table(cells.columns[:n_named] + blanks, schema=regular.cells.schema)
            kept.append(TextRows(lines, padded))
    if widths_of_damaged:
        line, width = min(widths_of_damaged.items())
        skipped.damaged(widths_of_damaged, _wrong_width(line, width, header))
    if len(kept) == 1:
        return regular
    lines = np.concatenate([rows.lines for rows in kept])
    order = lines.argsort()
    return TextRows(lines[order], pa.concat_tables(rows.cells for rows in kept).take(order))


def _wrong_width(line: int, width: int, header: Header) -> str:
    n_named = filled_width(header.names)
    norm = f"the header has {counted(n_named, 'name')}" if header.line else f"others have {n_named}"
    return (
        f"Line {line} has {counted(width, 'value')}, but {norm}. Remove the line if it is a note, "
        "and put quotes around any value that holds the separator."
    )


def _without_stray_quotes(
    rows: TextRows, separator: str, row_filter: RowFilter, skipped: Skipped
) -> TextRows:
    """Find the cells that have swallowed whole rows, and treat those rows as damaged.

    That happens between two quotes that are only text, as in the values "Heroes and 12".
    """
    width = rows.cells.num_columns
    if width < 2:
        return rows
    is_kept = np.ones(len(rows.lines), bool)
    tall_rows = np.flatnonzero(np.diff(rows.lines, append=2**62) > 1)  # these may span lines
    value_test = cache(partial(row_filter.value_test, rows=rows))
    for index, column in enumerate(rows.cells.take(tall_rows).columns):
        for suspect in np.flatnonzero(_are_shaped_like_rows(column, separator, width)):
            text, row = column[suspect].as_py(), tall_rows[suspect]
            # The first line is padded, so that its pieces fall in their columns.
            inner_lines = (separator * index + text).split("\n")
            are_values = [
                value_test(other)(piece)
                for inner_line in inner_lines[:5]
                for other, piece in enumerate(inner_line.split(separator)[:width])
                if other != index and piece.strip()
            ]
            fewest_values = 2 if f"{separator} " in text else 1
            if sum(are_values) >= max(len(are_values) / 3, fewest_values):
                is_kept[row] = False
                lines = range(rows.lines[row], rows.lines[row] + len(inner_lines))
                skipped.damaged(
                    lines,
                    f"A quote on line {lines[0]} is closed only on line {lines[-1]}, but the lines "
                    'look like rows. Put the two values in quotes, and write their " as "".',
                )
    return rows.where(is_kept)


def _are_shaped_like_rows(column: pa.ChunkedArray, separator: str, width: int) -> Any:
    """Which cells hold about a row's worth of separators for each line break, and are not prose."""

    def count(text: str) -> Any:
        return pc.count_substring(column, text).to_numpy()

    n_breaks, n_separators = count("\n") - count("\n\n"), count(separator)
    is_prose = (n_separators < 3) & (count(f"{separator} ") > 0)
    is_even = (n_breaks > 0) & (abs(n_separators / (width - 1) - n_breaks) <= n_breaks / 5)
    return is_even & ~is_prose


def _frame(lines: NDArray[np.intp], cells: pa.Table) -> pd.DataFrame:
    arrays = dict(enumerate(map(pd.arrays.ArrowStringArray, cells.columns)))
    return pd.DataFrame(arrays, index=lines)
