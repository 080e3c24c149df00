"""One column's cells, the interface of their parsers, and the choice between two readings."""

import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ordsvm._columns.formats.format import Format
from ordsvm._errors import InputError
from ordsvm._io.buffers import text_buffers
from ordsvm._io.skipping import BadCellsError
from ordsvm._io.table import Table
from ordsvm._io.text import MISSING_NUMBER_WORDS, quoted
from ordsvm._records import Floats

Mask = NDArray[np.bool_]
Derived = TypeVar("Derived")

# For each style, the value of each of a column's spellings, or NaN where that style cannot read it.
Readings = Mapping[str, Floats]

_TEXT = pd.StringDtype("pyarrow")
_MISSING = pa.array(sorted(MISSING_NUMBER_WORDS))
# A failed formula, in whatever language Excel or LibreOffice saved it.
_FORMULA_ERROR = r"^#[^ ]+[!?]$|^#(nv|n/[bd]|н/д)$|^err:5\d\d$"
_MOST_BYTES_TO_LIST_LETTERS = 100_000  # More text takes longer to list than a class to compile.


class Cells:
    """A column as it came. Parsers work on its distinct `spellings`, which are usually few.

    `codes` says which spelling each row holds, so `mask[codes]` turns a mask of spellings into a
    mask of rows.
    """

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        self._derived: dict[Any, Any] = {}
        self._samples: dict[int, Cells] = {}

    @cached_property
    def series(self) -> pd.Series:
        return self.table.column(self.name)

    @property
    def is_text(self) -> bool:
        """Whether the column's type allows only text, and so no lists."""
        return isinstance(self.series.dtype, pd.StringDtype)

    @cached_property
    def text(self) -> pa.Array:
        return as_text(self.series)

    @cached_property
    def spellings(self) -> pa.Array:
        """The distinct cells, trimmed and in lower case."""
        distinct = self.derived(coded_text).dictionary
        return pc.utf8_lower(pc.utf8_trim_whitespace(normalised(distinct)))

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        return np.asarray(self.derived(coded_text).indices)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """The number of rows that hold each spelling."""
        return np.bincount(self.codes, minlength=len(self.spellings))

    @cached_property
    def is_filled(self) -> Mask:
        """For each spelling, whether it is something other than a mark for a missing value."""
        is_missing = np.asarray(pc.is_in(self.spellings, _MISSING), dtype=bool)
        return np.asarray(~(is_missing | self.match(_FORMULA_ERROR)))

    def sample(self, most: int) -> "Cells":
        """At most so many rows from all over the column, for a quick look."""
        if len(self.series) <= most:
            return self
        if most not in self._samples:
            sample, step = Cells(self.table, self.name), 1 + len(self.series) // most
            if self.is_text:  # pandas would join all the column's chunks for each sample.
                texts = self.text.take(np.arange(0, len(self.text), step))
                sample.series = pd.Series(texts, dtype=_TEXT)
            else:
                sample.series = self.series.iloc[::step]
            self._samples[most] = sample
        return self._samples[most]

    def match(self, pattern: str) -> Mask:
        """For each spelling, whether the regular expression is found in it."""
        return matches(self.spellings, pattern)

    def derived(self, derive: Callable[["Cells"], Derived]) -> Derived:
        """Call `derive` only once for this column, so that inferring and parsing share work."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        result: Derived = self._derived[derive]
        return result

    def first(self, is_chosen: Mask) -> str:
        """Describe the first cell that has one of these spellings, for a message."""
        row = int(is_chosen[self.codes].argmax())
        cell, place = quoted(self.series.iloc[row]), self.table.place(row)
        return f"{cell} in column {quoted(self.name)} on {place}"

    def refuse(self, holds: str, is_faulty: Mask, fault: str, advice: str = "") -> None:
        """Raise an error that names the first faulty row, if there is one."""
        if is_faulty.any():
            row, n_others = int(is_faulty.argmax()), int(is_faulty.sum()) - 1
            others = f" The same goes for {n_others:,} more." if n_others else ""
            raise BadCellsError(
                f"Column {quoted(self.name)} holds {holds}, but {quoted(self.series.iloc[row])} "
                f"on {self.table.place(row)} {fault}.{others} {advice}".strip(),
                self.table.frame.index[is_faulty],
            )


@dataclass(frozen=True, eq=False)
class Parser:
    """How the cells of one type of column are recognised and turned into values.

    `holds` says whether a column is of this type, and `infer` finds its format. They see only the
    training table. `parse` serves training and every later batch alike. There a cell's value rests
    on that cell and the format alone, and other rows can only get it refused.
    """

    parse: Callable[[Cells, Format], Any]
    holds: Callable[[Cells], bool] = lambda _: False
    infer: Callable[[Cells], Format] = lambda _: Format()

    def values_of(self, table: Table, name: str) -> Any:
        """Infer and parse in one step, for a column whose format no model stores."""
        cells = Cells(table, name)
        return self.parse(cells, self.infer(cells))


def coded_text(cells: Cells) -> pa.DictionaryArray:
    """The distinct cells as they are written, and each row's index among them. A null is ""."""
    return cells.text.fill_null("").dictionary_encode()


def as_text(column: pd.Series) -> pa.Array:
    is_arrow_text = isinstance(column.array, pd.arrays.ArrowStringArray)
    cells = pa.array(column.array if is_arrow_text else column.astype(_TEXT))
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def normalised(texts: pa.Array) -> pa.Array:
    """The texts in NFKC. Before version 26, Arrow's function leaves a letter and accent apart."""
    is_other = pc.invert(pc.string_is_ascii(texts))
    others = [unicodedata.normalize("NFKC", text) for text in texts.filter(is_other).to_pylist()]
    return pc.replace_with_mask(texts, is_other, pa.array(others, texts.type)) if others else texts


def joined_bytes(cells: pa.Array) -> bytes:
    """All the cells end to end. One search of them is much quicker than one for each."""
    return text_buffers(cells.drop_null() if cells.null_count else cells)[0].tobytes()


def _quick_pattern(pattern: str, cells: pa.Array) -> str:
    """An equivalent pattern for these cells.

    Unicode's classes of letters and of combining marks are slow to compile, so each is replaced
    by a list of those that the cells have.
    """
    if r"\pL" not in pattern:
        return pattern
    not_ascii = cells.filter(pc.invert(pc.string_is_ascii(cells)))
    if not_ascii.nbytes > _MOST_BYTES_TO_LIST_LETTERS:
        return pattern
    characters = sorted({*"".join(not_ascii.to_pylist()), *string.ascii_letters})
    letters = "".join(filter(str.isalpha, characters))
    marks = "".join(char for char in characters if unicodedata.category(char).startswith("M"))
    pattern = pattern.replace(r"\pL\pM", r"\pL" + marks)
    # Inside square brackets the letters join the others there, and elsewhere they need their own.
    pattern = re.sub(r"\\pL(?=[^\[\]]*\])", letters, pattern)
    return pattern.replace(r"\pL", f"[{letters}]")


def matches(cells: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, _quick_pattern(pattern, cells)), dtype=bool)


def rewritten(cells: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(cells, _quick_pattern(pattern, cells), replacement)


def groups_of(spellings: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Each named group of the pattern, with "" where it or the whole did not match."""
    groups = pc.extract_regex(spellings, _quick_pattern(pattern, spellings))
    return {group.name: pc.struct_field(groups, group.name).fill_null("") for group in groups.type}


def cell_texts(column: pd.Series) -> pa.Array:
    """The cells as they are shown back to the user."""
    numpy_kind = column.dtype.kind if isinstance(column.dtype, np.dtype) else None
    if numpy_kind in ("i", "u"):
        return pa.array(column.to_numpy()).cast(pa.string())
    if column.dtype == np.float64:
        # Arrow is much quicker than Python, and the two spell alike what needs no exponent.
        sizes = np.abs(values := column.to_numpy())
        texts = pa.array(values, from_pandas=True).cast(pa.string()).fill_null("")
        if not (is_extreme := ((sizes > 0) & (sizes < 1e-4)) | (sizes >= 1e10)).any():
            return texts
        return pc.replace_with_mask(texts, is_extreme, _spelled_by_pandas(column[is_extreme]))
    if numpy_kind in ("m", "M"):
        # pandas would write a cell in a form that depends on the others in its batch.
        codes, times = column.factorize()
        spellings = [str(time).removesuffix(" 00:00:00") for time in times]
        return pa.array([*spellings, ""]).take(np.where(codes < 0, len(times), codes))
    return _spelled_by_pandas(column)


def _spelled_by_pandas(column: pd.Series) -> pa.Array:
    text = column.astype("string[pyarrow]")
    if column.dtype.kind == "f":
        text = text.str.removesuffix(".0")  # sheets and SAS hold identifiers as floats
    return as_text(text).cast(pa.string()).fill_null("")


def best_styles(readings: Readings) -> list[str]:
    """The styles under which the most spellings can be read."""
    n_unread = {style: int(np.isnan(values).sum()) for style, values in readings.items()}
    return [style for style, count in n_unread.items() if count == min(n_unread.values())]


def chosen_style(
    cells: Cells,
    readings: Readings,
    best: list[str],
    usual: str | None,
    spell: Callable[[float], str],
    advice: str,
) -> str:
    """Choose how a batch reads cells such as 1.234 or 01/02/2024, or refuse it if that is in doubt.

    `usual` is the style that a cell would follow if it came alone. The batch may take another of
    the `best` styles, but only if that changes no cell's value. `spell` writes a value in messages.
    """
    usual = usual or settled_style(cells)
    style = usual if usual in best else best[0]
    chosen, rival = readings[style], readings[usual or best[-1]]
    if (differs := np.abs(chosen - rival) > 0).any():
        index = differs.argmax()
        doubt = f"{cells.first(differs)} could be {spell(chosen[index])} or {spell(rival[index])}."
        if usual:
            witness = cells.first(np.isnan(rival) & ~np.isnan(chosen))
            doubt += f" Alone it is the second, but {witness} speaks for the first."
        raise InputError(f"{doubt} {advice}")
    _check_against_earlier_batches(cells, readings, chosen, advice)
    return style


def _check_against_earlier_batches(
    cells: Cells, readings: Readings, chosen: Floats, advice: str
) -> None:
    """One style must fit all the values that a file has given. Note the styles that still do."""
    if not (history := cells.table.history):
        return
    earlier = history.styles.get(cells.name, set(readings))
    fitting = {
        style for style in earlier if np.array_equal(readings[style], chosen, equal_nan=True)
    }
    if not fitting:
        is_new = ~np.isnan(chosen) & (chosen != readings[min(earlier)])
        fault = "does not fit the way in which the rows above were read"
        raise InputError(f"{cells.first(is_new)} {fault}. {advice}")
    history.styles[cells.name] = fitting


def settled_style(cells: Cells) -> str | None:
    """The style to which earlier batches of the file have bound this column, if they have."""
    styles = cells.table.history.styles.get(cells.name, ()) if cells.table.history else ()
    return next(iter(styles)) if len(styles) == 1 else None
