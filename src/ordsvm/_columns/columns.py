"""Give a training table's columns their roles, and parse later tables as that one was parsed."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs

from ordsvm._columns.formats.amounts import plain_numbers
from ordsvm._columns.formats.cells import Cells
from ordsvm._columns.formats.dates import DATES
from ordsvm._columns.formats.format import ColumnType, Format
from ordsvm._columns.formats.numbers import read_numbers
from ordsvm._columns.formats.text import with_case_folded
from ordsvm._columns.formats.typed import PARSERS, TypedCells, scan_ahead, with_shared_styles
from ordsvm._columns.outliers import sentinels_among, warn_of_sentinels, without_sentinels
from ordsvm._columns.roles import ROLES
from ordsvm._columns.roles.role import Column, Role
from ordsvm._columns.screening import DISTINCT_SHARE, names_an_identifier
from ordsvm._columns.values import Dates, Numbers, Parsed, Values, iso_date, with_row_count
from ordsvm._errors import NEXT_FAULT, InputError
from ordsvm._io.reading import StatedRoles
from ordsvm._io.skipping import BadCellsError, fault_of
from ordsvm._io.table import Finding, Table, without_codes
from ordsvm._io.text import counted, fold, listed, quoted
from ordsvm._records import Indices
from ordsvm._warning import warn

_ROLE_ADVICE = "If the values are categories, say so with --role COLUMN=category (Python: roles=)."
_MOST_DESCRIBED_FAULTS = 10


def stated_roles(roles: StatedRoles) -> dict[str, Role]:
    """Each column's role, from the names and orders that a user gave."""
    return {column: _stated_role(column, role) for column, role in roles.items()}


def _stated_role(column: str, role: Any) -> Role:
    if isinstance(role, str) and role in ROLES:
        return ROLES[role]
    if np.asarray(role, dtype=object).ndim == 1:
        return ROLES["ordered"].with_order(column, list(role))
    raise InputError(
        f"The role of {column!r} is {role!r}, but must be one of {listed([*ROLES], 99)}, or a "
        "list of the column's values, lowest first."
    )


def parse_training(
    table: Table,
    names: Sequence[str],
    levels: Sequence[Any] = (),
    ranks: Indices | None = None,
    faults: Mapping[str, InputError] | None = None,
    named: Collection[str] = (),
    keeps_case: bool = False,
) -> tuple[list[Column], dict[str, Values]]:
    """Type the columns, then give them their stated or guessed roles. Identifiers are left out.

    `levels` and `ranks` are the target's. `faults` were found earlier, and are raised with any new
    ones. A column that a formula has `named` is never taken for an identifier. With `keeps_case`,
    as in a stated model, spellings that differ in their capitals stay apart.
    """
    reader = _TrainingReader(table, levels, ranks, named, keeps_case)
    faults = dict(faults or {})

    cells = {name: Cells(table, name) for name in names}
    scan_ahead([cells[name] for name in names if not reader.stated_role(name)])
    typed_columns = []
    for name in names:
        try:
            if typed := reader.typed_cells(cells.pop(name)):
                typed_columns.append(typed)
        except InputError as fault:
            faults[name] = fault

    columns, parsed = [], {}
    for typed in with_shared_styles(typed_columns):
        try:
            if result := reader.column_and_values(typed):
                column, parsed[typed.name] = result
                columns.append(column)
        except BadCellsError as fault:
            advice = "" if reader.stated_role(typed.name) else f" {_ROLE_ADVICE}"
            faults[typed.name] = BadCellsError(fault.fault + advice, fault.rows)
        except InputError as fault:
            faults[typed.name] = fault
    _raise_all(faults)

    if identifiers := [name for name in names if name not in parsed]:
        warn(
            f"Left out the columns that only identify rows: {listed(identifiers)}. To keep one, "
            "give it a role with --role COLUMN=category or COLUMN=number (Python: roles=).",
        )
    return columns, parsed


class _TrainingReader:
    """Takes the columns of a training table through the steps of `parse_training`."""

    def __init__(
        self,
        table: Table,
        levels: Sequence[Any],
        ranks: Indices | None,
        named: Collection[str],
        keeps_case: bool,
    ) -> None:
        self._table, self._levels, self._ranks = table, levels, ranks
        self._named, self._keeps_case = named, keeps_case
        self._stated_roles = _stated_roles_in(table)
        self._directed = set(map(fold, table.reading.directed))

    def stated_role(self, name: str) -> Role | None:
        return self._stated_roles.get(self._table.find(name))

    def typed_cells(self, cells: Cells) -> TypedCells | None:
        """The column with its type and format, or None if its name shows an identifier."""
        name = cells.name
        if role := self.stated_role(name):
            return TypedCells.infer(cells, role.column_type)
        if self._is_stated_feature(name):
            is_plain = cells.derived(plain_numbers) is not None
            return TypedCells.infer(cells, ColumnType.NUMBER if is_plain else None)
        if names_an_identifier(name) and _has_a_code_for_each_row(cells):
            return None
        return TypedCells.infer(cells)

    def column_and_values(self, typed: TypedCells) -> tuple[Column, Values] | None:
        """The column with its role and its values, or None if its values show an identifier."""
        name, role = typed.name, self.stated_role(typed.name)
        # No guess may touch the values of a column that has a stated role or direction.
        may_guess = role is None and fold(name) not in self._directed
        typed = self._with_settled_case(typed, role)
        if role is None:
            role, typed = self._guessed_role(typed)
        if may_guess and name not in self._named and role.identifies_rows(typed.parsed):
            return None
        role, values = role.for_column(typed.parsed, self._levels), typed.parsed.values
        _check_against_role(typed.cells, role, values)

        known = structs.replace(
            typed.format,
            style=typed.format.style or values.style,
            missing_codes=self._table.reading.missing_codes(name),
        )
        if isinstance(values, Numbers):
            sentinels = _values_of_codes(known.missing_codes, role, known)
            values = _with_stated_codes(values, typed.cells, role, known)
            if may_guess and (guessed := sentinels_among(without_sentinels(values, sentinels))):
                warn_of_sentinels(name, values, guessed, role.name)
                sentinels += guessed
            values = without_sentinels(values, sentinels)
            known = structs.replace(known, stand_ins=sentinels)
        value_labels = self._table.value_labels.get(name, ())
        return Column(name, role, value_labels=value_labels, **structs.asdict(known)), values

    def _is_stated_feature(self, name: str) -> bool:
        """Whether a formula or a direction names the column, which is then no id."""
        return name in self._named or fold(name) in self._directed

    def _guessed_role(self, typed: TypedCells) -> tuple[Role, TypedCells]:
        """The first role that suits the column, and the cells in the type that it takes."""
        for role in sorted(ROLES.values(), key=lambda role: -role.priority):
            if role.recurs and self._is_stated_feature(typed.name):
                continue
            if not role.considers(typed.name, typed.type):
                continue
            offered = typed.as_type(role.column_type)
            if role.suits(offered.parsed, self._levels):
                return role, typed if offered is typed else self._with_settled_case(offered, role)
        raise AssertionError("Every type of column has a role that always suits it.")

    def _with_settled_case(self, typed: TypedCells, role: Role | None) -> TypedCells:
        """Keep apart only the spellings that the user's order lists, or that differ in level."""
        cased = role.cased if role else None
        if cased is None and self._keeps_case:
            return typed
        if cased is None and typed.format.cased and self._ranks is not None:
            kept = set(with_case_folded(typed.parsed.values, self._ranks).names)
            cased = tuple(spelling for spelling in typed.format.cased if spelling in kept)
        return typed.with_format(cased=cased or ()) if cased or typed.format.cased else typed


def _stated_roles_in(table: Table) -> dict[str, Role]:
    """The stated roles, by the table's own spelling of each column's name."""
    return {table.find(name): role for name, role in stated_roles(table.reading.roles).items()}


def _has_a_code_for_each_row(cells: Cells) -> bool:
    """Whether nearly all cells differ, and are no fractions, as inner diameters ("ID") would be."""
    column = cells.series
    if column.dtype.kind in "iu" and column.nunique() < DISTINCT_SHARE * column.count():
        return False  # This spares spelling out millions of numbers.
    has_fractions = cells.match(r"^-?\d*[.,]\d*[1-9]0*$").any()
    n_distinct, n_filled = cells.is_filled.sum(), cells.counts[cells.is_filled].sum()
    return bool(n_filled > 2 and not has_fractions and n_distinct >= DISTINCT_SHARE * n_filled)


def _check_against_role(cells: Cells, role: Role, values: Values) -> None:
    if refusal := role.refusal(values):
        advice = refusal.advice + cells.table.encoding_advice
        cells.refuse(refusal.holds, refusal.is_faulty, refusal.fault, advice)


def _values_of_codes(codes: Sequence[str], role: Role, known: Format) -> tuple[float, ...]:
    """The missing codes that are numbers or dates, so that every spelling of them is missing."""
    values, without_unit = [], Format(style=known.style, century=known.century)
    for code in codes:
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            cells = Cells(Table(pd.DataFrame({"code": [code]})), "code")
            values.append(float(PARSERS[role.column_type].parse(cells, without_unit).values[0]))
    return tuple(value for value in values if not np.isnan(value))


def _with_stated_codes(numbers: Numbers, cells: Cells, role: Role, known: Format) -> Numbers:
    """Note which code each missing row held, since a scorecard gives each code its own bin.

    The table has already emptied those cells, so they are looked up as they were written.
    """
    table = cells.table
    codes = table.reading.missing_codes(cells.name)
    if not (codes and len(rows := np.flatnonzero(numbers.is_missing))):
        return numbers
    written, coded = table.frame[table.find(cells.name)].iloc[rows], numbers.values.copy()
    for code in codes:
        for value in _values_of_codes([code], role, known):
            is_code = without_codes(written, [code]).isna().to_numpy() & written.notna().to_numpy()
            coded[rows[is_code]] = value
    return replace(numbers, coded=coded)


def parse_new(
    table: Table, columns: Collection[Column], faults: Mapping[str, InputError] | None = None
) -> dict[str, Values]:
    """Parse a table's columns in their training formats, and say where they differ.

    `faults` were found earlier, and are raised with any new ones.
    """
    parsed, faults = {}, dict(faults or {})
    for column in columns:
        try:
            parsed[column.name] = _parse_column(table, column)
        except InputError as fault:
            faults[column.name] = fault
    _raise_all(faults)
    return with_row_count(parsed, len(table))


def parse_as_before(
    table: Table, columns: Sequence[Column], faults: Mapping[str, InputError] | None = None
) -> tuple[list[Column], dict[str, Values]]:
    """As `parse_training`, but with the roles and formats of an earlier model, and no guesses."""
    columns = [_for_training_on(table, column) for column in columns]
    return columns, parse_new(table, columns, faults) if columns else {}


def _for_training_on(table: Table, column: Column) -> Column:
    """The column with any further missing codes that the user has given for this table."""
    added_codes = table.reading.missing_codes(column.name)
    sentinels = column.stand_ins
    if issubclass(column.role.gives, Numbers):
        sentinels += _values_of_codes(added_codes, column.role, column)
    return structs.replace(
        column,
        missing_codes=tuple(dict.fromkeys(column.missing_codes + added_codes)),
        stand_ins=tuple(dict.fromkeys(sentinels)),
        value_labels=table.value_labels.get(column.name, column.value_labels),
        is_never_missing=False,  # The new rows will show whether it is.
    )


def _parse_column(table: Table, column: Column) -> Values:
    if column.missing_codes:
        table = table.with_missing({column.name: column.missing_codes})
    cells = Cells(table, column.name)
    values: Values = PARSERS[column.role.column_type].parse(cells, column)
    _check_against_role(cells, column.role, values)
    if isinstance(values, Numbers):
        if column.stand_ins:
            values = _with_stated_codes(values, cells, column.role, column)
            values = without_sentinels(values, column.stand_ins)
        if column.is_never_missing and (n_missing := np.count_nonzero(values.is_missing)):
            _warn_of_missing(table, column.name, int(n_missing))
    return values


def _warn_of_missing(table: Table, name: str, n_rows: int) -> None:
    def message(finding: Finding) -> str:
        return (
            f"Column {quoted(name)} is missing in {counted(finding.n_rows, 'row')}, though never "
            "in training, whose fit used only rows with a value. Its training mean stands in."
        )

    table.warn((name, "missing"), Finding(message, n_rows))


def _raise_all(faults: dict[str, InputError]) -> None:
    """Raise one error that names the fault of every column, if any column has one."""
    if not faults:
        return
    if len(faults) == 1:
        raise next(iter(faults.values()))
    cell_faults = [fault for fault in faults.values() if isinstance(fault, BadCellsError)]
    texts = [fault_of(error) for error in faults.values()]
    heading = f"{len(faults):,} columns are at fault: {listed([*faults], 1000)}."
    message = NEXT_FAULT.join([heading, *texts[:_MOST_DESCRIBED_FAULTS]])
    if cell_faults:
        raise BadCellsError(message, {row for fault in cell_faults for row in fault.rows})
    raise InputError(message)


def read_times(table: Table, name: str) -> Numbers:
    """Read the column of dates or numbers that puts the rows in order of time."""
    role = _stated_roles_in(table).get(table.find(name))
    is_dated = role.gives is Dates if role else DATES.holds(Cells(table, name))
    times: Numbers = DATES.values_of(table, name) if is_dated else read_numbers(table, name)
    if np.isnan(times.values).any():
        place = table.place(int(np.isnan(times.values).argmax()))
        raise InputError(f"The time column {quoted(name)} is missing in {place}.")
    return times


def period_of(parsed: Parsed, times: Numbers | None = None) -> tuple[str, str] | None:
    """The first and last of the times or, without them, of the first column of dates."""
    dates = (values for values in parsed.values() if isinstance(values, Dates))
    times = times or next((days for days in dates if not np.isnan(days.values).all()), None)
    if times is None:
        return None
    first, last = np.nanmin(times.values), np.nanmax(times.values)
    if isinstance(times, Dates):
        return iso_date(first), iso_date(last)
    return f"{first:.12g}", f"{last:.12g}"
