"""Leave out the rows below a header that plainly are not data.

Those are rows of labels or units, repeated headers, notes and totals. A note is a row with a lone
cell, which is one that fills at most one of its columns.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ordsvm._io.buffers import may_hold_letters
from ordsvm._io.header import Header, HeadRow
from ordsvm._io.reading import Reading
from ordsvm._io.skipping import Skipped
from ordsvm._io.table import Schema
from ordsvm._io.text import MISSING_NUMBER_WORDS, fold, listed

NOTE = "line of notes"
# Comments, the rules and counts that database shells print, and the usual footers.
REMARK = re.compile(
    r"(?i)(```\w*|[-=+|_* ]{3,}|\(\d+ rows?( affected)?\))$|#\D|total[^,]*:"
    r"|(source|note)s?:|(generated|exported|copyright)\b.* "
)
_MOST_NOTES = 100  # a longer run of lone cells is data
_CELLS_KEPT = 2**18  # from earlier batches, against which totals and notes are checked
_BOM = "\ufeff"
# A number, date or time: digits with a few letters at most, as in 1e-3, 12 kg or 5 Mar 2024.
_VALUE = re.compile(r"\W{0,3}\d[\d\W]*+([a-z]{1,3}[\d\W]*+){0,2}")
_SURVEY_LABELS = {"response", "open-ended response", "response id", "responseid"}
# A unit of measurement, a short text in brackets, a rule, or the pattern of a date.
_UNIT = re.compile(
    r"\W*([kmcμn]?[gmlswv]|[kmh]?(pa|hz|wh)|h|hours|min|sec|days|years|yrs|lbs?|in|ft|usd|eur|gbp"
    r"|deg ?[cf]?|ppm|mmhg|count|mm?ol|°[cf]?|[%€$£])\d?(/\w+)?\W*"
    r"|[(\[]\S{1,3}[)\]]|[-:=]+|[-/:ymdhs]{5,}"
)

_MEAN = "average|mean|avg|mittelwert|moyenne|promedio"
_SUM = "tota(ls?|le|al)|sum(me?|a)?|somme|gesamt[a-z]*|razem|итого|всего|合[計计]"
_TOTAL_WORD = f"(grand |sub-? ?|zwischen)?({_SUM}|{_MEAN})"
_TOTAL_LABEL = (
    rf"^[\s*(=-]*(all|overall|(\S+ ){{0,3}}{_TOTAL_WORD}|{_TOTAL_WORD}:?( \S+){{1,4}})[\s*):.=-]*$"
)
_LABEL_COLUMNS = 3  # a label is looked for in so many columns from the left
_COLUMNS_CHECKED = 50
_MANY_TERMS = 5  # a sum of so many does not come out right by chance


class TextRows(NamedTuple):
    """Rows that have the same number of cells, as text, with the line on which each starts."""

    lines: NDArray[np.intp]
    cells: pa.Table

    def where(self, is_kept: NDArray[np.bool_]) -> "TextRows":
        return self if is_kept.all() else TextRows(self.lines[is_kept], self.cells.filter(is_kept))

    def tail(self, start: int) -> "TextRows":
        return TextRows(self.lines[start:], self.cells.slice(start))

    def after(self, earlier: "TextRows | None") -> "TextRows":
        if earlier is None or not len(earlier.lines):
            return self
        return TextRows(
            np.r_[earlier.lines, self.lines], pa.concat_tables([earlier.cells, self.cells])
        )


class RowFilter:
    """Takes the batches of a file or sheet in turn, and gives the rows that are data."""

    def __init__(
        self,
        header: Header,
        head: list[HeadRow],
        schema: Schema,
        reading: Reading,
        skipped: Skipped,
    ) -> None:
        self._header, self._schema, self._skipped = header, schema, skipped
        below = [
            (line, cells)
            for line, cells in head
            if line > header.line
            and len(cells) == len(header.names)
            and any(cells)
            and cells != header.names
        ]
        self.labels = below[: self._n_labels(below[:50], reading)] if header.line else []
        full_rows = [cells for _, cells in below[len(self.labels) :] if sum(map(bool, cells)) > 1]
        self._holds_numbers = cache(
            lambda column: _are_numbers([fold(cells[column]) for cells in full_rows])
        )
        # The reader adds each line of one cell, with its fault in case it proves not to be a note.
        self.short_lines: dict[int, str] = {}
        self._totals = _Totals(schema.known_words, skipped)
        self._n_rows = 0  # of data so far
        self._latest: TextRows | None = None  # the last of those rows

    def data(self, batches: Iterable[TextRows]) -> Iterator[TextRows]:
        """Lone cells at the end of a batch wait for the next, which tells if they end the file."""
        held = None
        for batch in batches:
            rows = batch.after(held)
            is_lone = self._are_lone(rows.cells)
            end = np.flatnonzero(~is_lone).max(initial=-1) + 1
            if len(is_lone) - end > _MOST_NOTES:
                end = len(is_lone)
            held = rows.tail(end)
            if end:
                ready = TextRows(rows.lines[:end], rows.cells.slice(0, end))
                yield self._sifted(ready, is_lone[:end], is_end=False)
        if held and len(held.lines):
            yield self._sifted(held, np.ones(len(held.lines), bool), is_end=self._n_rows > 0)

    def value_test(self, column: int, rows: TextRows) -> Callable[[str], bool]:
        """A test of whether a text could be a value of a column.

        It passes if it occurs there, in these rows or above, or is a number among numbers.
        """
        distinct = pc.unique(rows.after(self._latest).cells[column])
        values = {value.strip().lower() for value in distinct.to_pylist()}
        has_numbers = self._holds_numbers(column)

        def is_value(text: str) -> bool:
            is_number = has_numbers and _VALUE.fullmatch(fold(text))
            return text.strip().lower() in values or bool(is_number)

        return is_value

    def _n_labels(self, rows: list[HeadRow], reading: Reading) -> int:
        """How many rows under the header, up to three, hold a survey's labels or units."""
        folded = [[fold(cell) for cell in cells[:1000]] for _, cells in rows]
        if not folded:
            return 0
        for count, cells in enumerate(folded[:3], 1):
            # The last of Qualtrics' rows of labels holds a JSON object in each cell.
            if any(re.match(r"""\{["']importid""", cell) for cell in cells):
                return count
        for count in range(min(3, len(folded)), 0, -1):
            words_by_row = [_words_unlike_values(cells, folded[count:]) for cells in folded[:count]]
            if all(map(self._are_labels, folded, words_by_row)):
                return count

        # The first row has no known labels. If it has several odd words, it is in doubt.
        odd_words = words_by_row[0]
        codes = {code for name in self._header.names for code in reading.missing_codes(name)}
        unknown = {word for word in odd_words.values() if word not in self._schema.known_words}
        if len(unknown - codes) > 1:
            line, cells = rows[0]
            shown = listed([cells[column] for column in odd_words], 3)
            fault = f"Line {line} could be labels or data: it has {shown}, unlike the rows below."
            self._skipped.damaged([line], f"{fault} If they mean no value, give --missing.")
            return 1
        return 0

    def _are_labels(self, cells: list[str], words: dict[int, str]) -> bool:
        """Whether a row's odd `words`, by column, are a survey's questions or mostly units."""
        names = (fold(self._header.names[column]).replace("_", " ") for column in words)
        is_survey = len(words) > 1 and any(
            word in _SURVEY_LABELS or word.endswith("?") or (name and f" {name} " in f" {word} ")
            for name, word in zip(names, words.values(), strict=True)
        )
        n_units = sum(bool(_UNIT.fullmatch(word)) for word in words.values())
        return is_survey or 2 * n_units > sum(cell not in MISSING_NUMBER_WORDS for cell in cells)

    def _sifted(self, rows: TextRows, is_lone: Any, is_end: bool) -> TextRows:
        """The rows of data in one batch. `is_end` says that the file ends with these rows."""
        is_label = np.isin(rows.lines, [line for line, _ in self.labels])
        is_header = self._are_headers(rows.cells) & ~is_label
        full_rows = rows.where(~(is_label | is_header | is_lone))

        self._totals.breaks += rows.lines[is_header].tolist()
        with_earlier = full_rows.after(self._latest)
        n_earlier = len(with_earlier.lines) - len(full_rows.lines)
        totals = self._totals.among(*with_earlier, n_earlier, is_cut=self._n_rows > n_earlier)
        notes = self._notes(rows, full_rows, is_lone & ~is_label, np.r_[is_header, is_end])

        skipped_lines = {
            "row of labels": rows.lines[is_label],
            "repeated header": rows.lines[is_header],
            "row of totals": np.array(totals, int),
            NOTE: np.array(notes, int),
        }
        for kind, lines in skipped_lines.items():
            self._skipped.add(kind, lines)
        short = [line for line in rows.lines[is_lone].tolist() if line in self.short_lines]
        if faulty := sorted(set(short) - set(notes)):
            self._skipped.damaged(faulty, self.short_lines[faulty[0]])

        data = rows.where(~np.isin(rows.lines, np.concatenate([short, *skipped_lines.values()])))
        self._remember(data)
        return data

    def _remember(self, data: TextRows) -> None:
        self._n_rows += len(data.lines)
        with_earlier = data.after(self._latest)
        n_kept = max(1000, _CELLS_KEPT // data.cells.num_columns)
        self._latest = with_earlier.tail(max(0, len(with_earlier.lines) - n_kept))

    def _are_lone(self, cells: pa.Table) -> NDArray[np.bool_]:
        """Which rows have at most one filled cell. In a table of one column, none counts so."""
        if sum(map(bool, self._header.names)) < 2:
            return np.zeros(len(cells), bool)
        n_filled = np.zeros(len(cells), int)
        for column in cells.itercolumns():
            if (n_filled > 1).all():
                break
            n_filled += are_filled(column)
        return np.asarray(n_filled < 2)

    def _are_headers(self, cells: pa.Table) -> NDArray[np.bool_]:
        """Which rows repeat the header or its labels, as in files that were joined end to end."""
        is_header = np.zeros(len(cells), bool)
        if not self._header.line or cells.num_columns < 2:
            return is_header
        originals = [self._header.names, *(labels for _, labels in self.labels)]
        headers = [list(map(fold, row)) for row in originals]
        for index, column in enumerate(cells.columns[:_LABEL_COLUMNS]):
            if all(re.search("[a-z]", row[index]) for row in headers) and not may_hold_letters(
                column
            ):
                return is_header
        # The first two columns rule out nearly all rows, without folding them one by one.
        rows = np.arange(len(cells))
        for index in 0, 1:
            column = cells[0] if index == 0 else cells[1].take(rows)
            texts = pc.utf8_lower(pc.utf8_trim(column, f"{_BOM} \t"))
            rows = rows[pc.is_in(texts, pa.array([names[index] for names in headers], texts.type))]
        is_header[rows] = [list(map(fold, _row(cells, row))) in headers for row in rows]
        return is_header

    def _notes(self, rows: TextRows, full_rows: TextRows, is_lone: Any, is_break: Any) -> list[int]:
        """The lines of the lone cells that are notes.

        A note stands before the data, after it, or above a repeated header, and is not a value of
        its column. `is_break` marks the repeated headers, with a last entry for the file's end.
        """
        lone, others = np.flatnonzero(is_lone), np.flatnonzero(np.r_[~is_lone, True])
        run_ends = others[others.searchsorted(lone)]  # the row that follows each lone cell's run
        is_first = (run_ends == others[0]) & (run_ends < len(is_lone)) & (not self._n_rows)
        is_short = np.isin(rows.lines[lone], list(self.short_lines))
        is_near_edge = (is_break[run_ends] | is_first) & (run_ends - lone <= _MOST_NOTES)
        notes = []
        runs_with_data = set()  # by their ends. The cells are visited from the last to the first.
        for index in np.flatnonzero(is_near_edge | is_short)[::-1]:
            row, run_end = lone[index], run_ends[index]
            cells = _row(rows.cells, row)
            column, text = max(enumerate(cells), key=lambda entry: len(entry[1].strip()))
            is_title = is_first[index] and (is_short[index] or not self._header.line)
            is_footer = is_break[run_end] and run_end not in runs_with_data
            is_prose = " " in text.strip() and self._holds_numbers(column)
            is_note = is_title or is_footer or (is_prose and (is_short[index] or is_first[index]))
            if is_note and not self._could_be_data(column, text, full_rows):
                notes.append(int(rows.lines[row]))
            else:
                runs_with_data.add(run_end)
        return notes

    def _could_be_data(self, column: int, text: str, full_rows: TextRows) -> bool:
        """Whether a row that has only this cell could be a case with its other values missing."""
        schema, word = self._schema, fold(text)
        # For a model of one column of words, such a row lacks nothing.
        is_only_column = list(map(fold, schema.names)) == [fold(self._header.names[column])]
        is_whole_row = is_only_column and schema.levels and not self._holds_numbers(column)
        if is_whole_row and not REMARK.match(word):
            return True
        is_known = word in MISSING_NUMBER_WORDS or word in schema.known_words
        return is_known or self.value_test(column, full_rows)(text)


def are_filled(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Which cells hold more than spaces."""
    has_length = pc.binary_length(column).to_numpy() > 0
    return np.asarray(has_length & ~pc.utf8_is_space(column).to_numpy())


def _words_unlike_values(cells: list[str], rows_below: list[list[str]]) -> dict[int, str]:
    """By column, the words of a row that stand above numbers or categories.

    There are none if any cell is like the values below it, for then the row is data.
    """
    if re.fullmatch(r"[-:=]+", "".join(cells)):  # this is a rule, or a row of absent units
        for row in rows_below:
            if any(cell and cell == below for cell, below in zip(cells, row, strict=True)):
                return {}
        return {column: cell for column, cell in enumerate(cells) if cell}
    words = {}
    for column, (cell, *below) in enumerate(zip(cells, *rows_below, strict=True)):
        values = [value for value in below if value not in MISSING_NUMBER_WORDS]
        if cell in MISSING_NUMBER_WORDS or len(values) < 2:
            continue
        has_numbers = _are_numbers(values)
        if cell in values or (has_numbers and _VALUE.fullmatch(cell)):
            return {}
        has_more_words = cell.count(" ") > max(value.count(" ") for value in values) + 1
        has_categories = len(set(values)) <= len(values) / 4
        if has_numbers or cell in _SURVEY_LABELS or (has_categories and has_more_words):
            words[column] = cell
    return words


def _are_numbers(texts: Sequence[str]) -> bool:
    """Whether nearly all the texts that are not missing are numbers, dates or times."""
    values = [text for text in texts if text not in MISSING_NUMBER_WORDS]
    return sum(map(bool, map(_VALUE.fullmatch, values))) >= max(0.9 * len(values), 1)


def _row(cells: pa.Table, row: Any) -> list[str]:
    return [column[row].as_py().lstrip(_BOM) for column in cells.columns]


class _Totals:
    """Finds the rows of totals in the batches of one file, taken in turn."""

    def __init__(self, known_words: Collection[str], skipped: Skipped) -> None:
        self.breaks = [0]  # the lines after which a sum may start
        self._known_words = known_words
        self._labels_of_data: set[str] = set()  # labels that were seen on rows that did not add up
        self._skipped = skipped

    def among(self, lines: Any, cells: pa.Table, n_earlier: int, is_cut: bool) -> list[int]:
        """The lines that hold totals.

        The first `n_earlier` rows are data from earlier batches. If `is_cut`, they are only the
        end of that data.
        """
        numbers_in = cache(lambda column: _numbers_by_decimal_mark(cells[column]))
        is_data = np.ones(len(lines), bool)
        totals = []  # the line and label of each, and the number of terms that confirm it
        for row, (label_column, label) in sorted(_labels_of_totals(cells, n_earlier).items()):
            is_last = row == len(lines) - 1
            if self._is_value(label) and not is_last:
                continue
            later_columns = range(cells.num_columns)[label_column + 1 : _COLUMNS_CHECKED]
            texts = {column: cells[column][row].as_py() for column in later_columns}
            columns = [column for column, text in texts.items() if re.match(r"\D{0,4}\d", text)]
            above = np.flatnonzero(is_data[:row])
            if not (columns and len(above)):
                self._labels_of_data.add(label)
                continue

            numbers = np.stack([numbers_in(column) for column in columns], axis=-1)
            starts = lines[above].searchsorted([0, *self.breaks[-100:]])
            is_mean = bool(re.search(_MEAN, label))
            n_terms = _n_terms(numbers[:, above], numbers[:, row], starts, is_mean)

            # A plain label ends with its word for a total, unlike "total hip".
            is_plain = bool(re.search(rf"({_TOTAL_WORD}|all)\W*$", label))
            has_only_numbers = len(columns) == sum(
                bool(text.strip(" -")) for text in texts.values()
            )
            adds_up = n_terms >= (2 if is_plain and has_only_numbers else 4)
            largest_above = np.nan_to_num(abs(numbers[0, above])).max(axis=0)
            is_large = (abs(numbers[0, row]) > 5 * largest_above).any()
            is_likely = is_plain and is_large and len(above) >= 10 and not self._is_value(label)
            # A total over a long file cannot be added up again, so its size has to be enough.
            if adds_up or (is_likely and is_cut):
                is_data[row] = False
                totals.append((lines[row], label, n_terms))
                self.breaks.append(lines[row])
            elif is_likely and is_last:
                fault = f"Line {lines[row]} says {label!r}, but does not add up. Mend or remove it."
                self._skipped.damaged([lines[row]], fault)
                totals.append((lines[row], label, _MANY_TERMS))
            else:
                self._labels_of_data.add(label)
        return [
            line
            for line, label, n_terms in totals
            if n_terms >= _MANY_TERMS or not self._is_value(label)
        ]

    def _is_value(self, label: str) -> bool:
        """Whether a label is known as a value. A loss or a brand can be called Total too."""
        return label in self._labels_of_data or label in self._known_words


def _labels_of_totals(cells: pa.Table, first_row: int) -> dict[int, tuple[int, str]]:
    """The column and text of the leftmost label of totals, for each row that has one."""
    labels = {}
    columns = cells.slice(first_row).columns[:_LABEL_COLUMNS]
    for index, column in reversed(list(enumerate(columns))):
        if not may_hold_letters(column):
            continue
        # One search of the joined cells is much quicker, and most columns fail it.
        as_one_list = pa.LargeListArray.from_arrays([0, len(column)], column.combine_chunks())
        joined = pc.binary_join(as_one_list, pa.scalar("", column.type))
        if not pc.match_substring_regex(joined, f"(?i){_SUM}|{_MEAN}|all")[0].as_py():
            continue
        rows = np.flatnonzero(pc.match_substring_regex(column, _TOTAL_LABEL, ignore_case=True))
        for row, label in zip(rows.tolist(), column.take(rows).to_pylist(), strict=True):
            labels[first_row + row] = index, label.lower().strip()
    return labels


def _n_terms(above: Any, row: Any, starts: Any, is_mean: bool) -> int:
    """The largest number of values that a row is the sum of, counting from any of the `starts`.

    The axes of `above` are the decimal mark, the row and the column. `row` lacks the middle one.
    A row of means counts as 2 terms if it fits, since means often fit by chance.
    """

    def sums_from_starts(addends: Any) -> Any:
        return np.cumsum(addends[:, ::-1], axis=1)[:, ::-1][:, starts[starts < above.shape[1]]]

    row, values = row[:, None], np.nan_to_num(above)
    sums = sums_from_starts(values)
    n_filled = sums_from_starts(~np.isnan(above))
    n_nonzero = sums_from_starts(values != 0)

    # A total may have been rounded to one or two decimals, or to a few digits.
    is_fraction = row % 1 > 0
    rounding = np.select(
        [~is_fraction, row.round(1) == row, row.round(2) == row], [0, 0.051, 0.0051]
    )
    slack = np.maximum(1e-3 * abs(row), rounding)
    is_sum = abs(sums - row) <= slack
    is_average = abs(sums - row * n_filled) <= slack * n_filled
    all_fit = (is_sum | is_average | (row == n_filled) | np.isnan(row)).all(-1, keepdims=True)
    if is_mean:
        return 2 if (all_fit & is_average & is_fraction & (n_nonzero > 1)).any() else 0
    # A long sum with no negative term is proof by itself, even if another column holds a ratio.
    is_proof = (n_nonzero >= _MANY_TERMS) & (values >= 0).all(1, keepdims=True)
    return int((n_nonzero * (is_sum & (all_fit | is_proof))).sum(-1).max())


def _numbers_by_decimal_mark(column: pa.ChunkedArray) -> Any:
    """A column's numbers in two rows: as read with a decimal point, and with a decimal comma."""
    readings = []
    for ignored in r"[^\d.-]", r"[^\d,-]":
        bare = pc.replace_substring(pc.replace_substring_regex(column, ignored, ""), ",", ".")
        is_number = pc.match_substring_regex(bare, r"^-?\d{1,30}\.?\d*$")
        readings.append(pc.if_else(is_number, bare, "nan").cast(pa.float64()).to_numpy())
    return np.array(readings)
