"""A table of named columns, whatever it was read from, and the schema by which it was read.

A long file comes as several tables, its batches. They share a `History`, so that they are parsed
alike and each warning is given once.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ordsvm._errors import InputError
from ordsvm._io.reading import Reading
from ordsvm._io.text import fold, listed, quoted
from ordsvm._warning import warn

MAX_COLUMNS = 100_000

# Folding the same names for each call would weigh on scoring one row.
_fold_name = lru_cache(4096)(fold)

ROWS_OF_EVIDENCE = 1000  # a first batch has so many rows, from which formats can be inferred
MOST_EXAMPLES = 5


@dataclass(frozen=True)
class Headerless:
    """The shape of a training file that had no header."""

    width: int
    separator: str  # "" for a sheet


@dataclass(frozen=True)
class Schema:
    """What the caller expects of a table. A reader uses it to find the header and the data."""

    names: Sequence[str]  # the columns that must be there
    # By column. A role settles whether a column with value labels gives its codes or its labels.
    roles: Mapping[str, str] = field(default_factory=dict)
    target: str = ""
    levels: Sequence[object] = ()  # these are known only if the table is read for a trained model
    headerless: Headerless | None = None
    kept: Sequence[str] = ()  # columns that are named for other uses, or only copied
    batch_cells: int | None = None  # None if the caller holds the whole table anyway
    file_options: Mapping[str, str] = field(default_factory=dict)  # those that training was given
    known_words: Collection[str] = ()  # folded values that the training rows held

    def batch_rows(self, width: int) -> int | None:
        """The number of rows in a batch of this width, or None if the table is read whole."""
        if self.batch_cells is None:
            return None
        return max(ROWS_OF_EVIDENCE, self.batch_cells // max(width, 1))

    def role_of(self, name: str) -> str | None:
        if self.levels and fold(name) == fold(self.target):
            return "category" if any(isinstance(level, str) for level in self.levels) else "number"
        return next((role for key, role in self.roles.items() if fold(key) == fold(name)), None)


@dataclass(frozen=True)
class Finding:
    """Grounds for a warning, which add up over the batches of a file.

    `words` makes the message from the total. There is no warning if any batch `is_excused`, or if
    the rows are no more than `n_tolerated`.
    """

    words: Callable[["Finding"], str]
    n_rows: int = 1
    examples: Sequence[str] = ()
    is_excused: bool = False
    n_tolerated: float = 0.0

    def __add__(self, later: "Finding") -> "Finding":
        examples = list(dict.fromkeys([*self.examples, *later.examples]))
        return Finding(
            self.words,
            self.n_rows + later.n_rows,
            examples[: MOST_EXAMPLES + 1],  # the spare one shows that there are more
            self.is_excused or later.is_excused,
            self.n_tolerated + later.n_tolerated,
        )

    def warn(self) -> None:
        if self.n_rows > self.n_tolerated and not self.is_excused:
            warn(self.words(self))


@dataclass(frozen=True, eq=False)
class History:
    """What the batches of one file have shown so far, so that together they read as one table.

    `head` is the file's first rows. By column name, `styles` has the ways of writing numbers or
    dates that fit all values so far, and `signs` has the units that were seen.
    """

    head: pd.DataFrame
    styles: dict[str, set[str]] = field(default_factory=dict)
    signs: dict[str, set[str]] = field(default_factory=dict)  # "" stands for a bare number
    findings: dict[Hashable, Finding] = field(default_factory=dict)

    def copy(self) -> "History":
        """A copy for a trial parse, which must leave no trace in the original."""
        return History(self.head, deepcopy(self.styles), deepcopy(self.signs))

    def add(self, topic: Hashable, finding: Finding) -> None:
        earlier = self.findings.get(topic)
        self.findings[topic] = earlier + finding if earlier else finding


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of a table, before any is parsed.

    A table from a text file has a `separator`, and its index holds the rows' line numbers.
    """

    frame: pd.DataFrame
    separator: str | None = None
    reading: Reading = field(default_factory=Reading)
    guesses: Mapping[str, str] = field(default_factory=dict)  # how the file was read, for people
    row_word: str = "the row with index"  # what the index counts
    headerless: Headerless | None = None
    history: History | None = None  # if this is one batch of a file
    # By column, each stored code with the label that has taken its place.
    value_labels: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    # The columns whose categories are ordered only by the file's list of labels, which may mean
    # nothing. Each is mapped to whether the file also declares it ordinal.
    labelled: Mapping[str, bool] = field(default_factory=dict)
    weight: str | None = None  # the column that the format itself makes the rows' weights
    # By column, why it cannot be read. That matters only once the column is used.
    faults: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_width(self.frame.shape[1])

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns.tolist())

    def find(self, name: str) -> str:
        """The table's own spelling of a column name. An exact match beats a folded one."""
        alike = self._spellings.get(_fold_name(name), [])
        matches = [spelling for spelling in alike if spelling == name] or alike
        if not matches:
            raise self._absent([name])
        if len(matches) > 1:
            numbered = f"{matches[0]} (1)"
            is_numbered = "header" in self.guesses and len({*matches}) == 1
            other_way = f", or call the first {quoted(numbered)}" if is_numbered else ""
            raise InputError(
                f"More than one column is named {quoted(name)}. Rename or remove one{other_way}."
            )
        return matches[0]

    def has(self, name: str) -> bool:
        return _fold_name(name) in self._spellings

    def require(self, names: Iterable[str]) -> None:
        """Refuse a table that lacks some columns, naming them all. No column may serve for two."""
        names = list(names)
        if absent := [name for name in names if not self.has(name)]:
            raise self._absent(absent)
        spellings = {self.find(name) for name in names}
        if len(spellings) < len(names):
            raise self._absent([name for name in names if name not in spellings])

    def column(self, name: str) -> pd.Series:
        """The cells of a column, with nulls in place of the user's codes for a missing value."""
        if fault := self.faults.get(spelling := self.find(name)):
            raise InputError(fault)
        cells = self.frame[spelling]
        if cells.dtype == object and pd.api.types.infer_dtype(cells) == "bytes":
            try:
                cells.map(bytes.decode, na_action="ignore")
            except UnicodeError:
                raise InputError(
                    f"Column {quoted(name)} holds binary data, not text. Leave it out."
                ) from None
        codes = self.reading.missing_codes(name)
        return without_codes(cells, codes) if codes else cells

    def plain_cells(self, name: str) -> list[Any] | None:
        """A column as Python values, if the table has them. That is quicker for a few rows."""
        return None

    def where(self, is_kept: Any) -> "Table":
        return replace(self, frame=self.frame[is_kept])

    def with_spellings(self, names: Iterable[str]) -> "Table":
        """The table in which these columns are spelt exactly so."""
        renamed = {self.find(name): name for name in names if self.find(name) != name}
        if not renamed:
            return self

        def rekeyed(by_column: Mapping[str, Any]) -> dict[str, Any]:
            return {renamed.get(name, name): value for name, value in by_column.items()}

        return replace(
            self,
            frame=self.frame.rename(columns=renamed),
            value_labels=rekeyed(self.value_labels),
            labelled=rekeyed(self.labelled),
            faults=rekeyed(self.faults),
        )

    def with_missing(self, codes: Mapping[str, Sequence[str]]) -> "Table":
        """The table in which these codes, by column, are also read as missing."""
        table = copy(self)
        vars(table)["reading"] = self.reading.with_missing(codes)
        return table

    def place(self, position: int) -> str:
        """Where a user finds the row at this position."""
        label = self.frame.index[position]
        return f"line {label}" if self.separator else f"{self.row_word} {label}"

    @property
    def encoding_advice(self) -> str:
        """A sentence to add to a message about a word that a wrong encoding could have garbled."""
        if self.guesses.get("encoding", "utf").lower().startswith(("utf", "ascii")):
            return ""
        advice = 'name the right one with --encoding (Python: reading={"encoding": "cp1250"})'
        return f" If the file's encoding is not {self.guesses['encoding']}, {advice}."

    def warn(self, topic: Hashable, finding: Finding) -> None:
        """Give a warning. A batch saves its finding, to be summed with others on the same topic."""
        if self.history:
            self.history.add(topic, finding)
        else:
            finding.warn()

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.names:
            spellings[_fold_name(name)].append(name)
        return dict(spellings)

    def _absent(self, names: list[str]) -> InputError:
        return InputError(
            f"The table has no column named {listed(names)}. "
            f"Its header has {listed(self.names, limit=30)}.{self.encoding_advice}"
        )


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. In Python, "
            "the estimators, such as LinearOrdinalSVC, take a matrix of any width."
        )


def numbered(
    frame: pd.DataFrame,
    reading: Reading,
    guesses: Mapping[str, str] | None = None,
    n_before: int = 0,
) -> Table:
    """The table of a file that has no lines. Its rows are numbered, after `n_before` others."""
    rows = range(n_before + 1, n_before + len(frame) + 1)
    return Table(frame.set_axis(rows), None, reading, guesses or {}, "row")


def without_codes(cells: pd.Series, codes: Sequence[str]) -> pd.Series:
    """The cells, with nulls in place of these folded codes for a missing value."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        coded = [category for category in cells.cat.categories if fold(str(category)) in codes]
        return cells.cat.remove_categories(coded)
    if cells.dtype.kind in "iuf":
        numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna()
        with np.errstate(over="ignore"):
            if str(cells.dtype).lower() in ("float32", "float[pyarrow]"):
                numbers = numbers.astype("f4")  # −999.9 is another number in single precision
            is_coded = cells.isin(numbers.tolist())
        if cells.dtype.kind != "f" and is_coded.any():
            cells = cells.convert_dtypes()  # as floats, whole numbers would lose their last digits
    else:
        indices, distinct = cells.astype("string[pyarrow]").factorize()
        spellings = (fold(text).removesuffix(" 00:00:00") for text in distinct.tolist())
        # A null has the index −1, and so takes the last entry.
        is_coded = np.array([*(spelling in codes for spelling in spellings), False])[indices]
    return cells.mask(is_coded) if is_coded.any() else cells
