"""Print an expression in SQL. A long lookup becomes a table, which the rows join."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import OneHot
from ordsvm._export.expressions import (
    LARGEST_EXPONENT,
    ByCategory,
    ByCell,
    ByIdAndDay,
    ByNumber,
    Case,
    Expression,
    Indicators,
    InnerProduct,
    Interpolation,
    NthSmallest,
    Number,
    Piecewise,
    Position,
    Stack,
    Tags,
    Variable,
    is_date,
    joined,
    unprintable,
)
from ordsvm._export.infix import InfixPrinter, corners, number, plain
from ordsvm._export.program import Program
from ordsvm._export.spellings import Matching
from ordsvm._export.sql_cells import (
    CALLS_INLINE,
    as_double,
    as_text,
    case_of,
    categories_by_key,
    identifier,
    key_stages,
    literal,
    read_date,
    read_number,
    read_tags,
    staged,
    sum_of,
)
from ordsvm._io.text import MISSING_NUMBER_WORDS, fold
from ordsvm._records import Floats

INPUT, PREVIOUS = "t", "s"  # what the query calls the user's table, and each step the one before

_MOST_INLINE_SPELLINGS = 50  # DuckDB repeats the operand of a CASE for each WHEN
_MOST_SQLITE_JOINS = 63
# PostgreSQL's JIT compiler takes minutes over one long expression, and seconds over the same in a
# subquery for each column. The others are quicker without the subqueries.
_WITHOUT_JIT = ("sqlite", "duckdb")
# PostgreSQL stops the whole query at a result that is too small for a double.
_STOPS_AT_UNDERFLOW = (None, "postgres")
_NEGLIGIBLE = "1e-80"  # adding this and taking it away makes a tiny factor 0


@dataclass
class _ValuesTable:
    """A table of constants, whose `rows` hold the literals of its keys.

    `entries` give each row its index into the `columns`, as several keys can mean one category.
    """

    name: str
    key_names: list[str]
    rows: list[str]
    entries: Sequence[int]
    columns: list[Floats] = field(default_factory=list)

    def add_column(self, values: Floats) -> str:
        """It returns the SQL that reads the new column."""
        self.columns.append(values)
        return as_double(f"{self.name}.v{len(self.columns)}")

    def definition(self) -> str:
        names = [*self.key_names, *(f"v{n}" for n in range(1, len(self.columns) + 1))]
        values = [", ".join(map(number, row)) for row in np.transpose(self.columns).tolist()]
        pairs = zip(self.rows, self.entries, strict=True)
        lines = ",\n".join(f"  ({keys}, {values[entry]})" for keys, entry in pairs)
        return f"{self.name} ({', '.join(names)}) AS MATERIALIZED (VALUES\n{lines})"


@dataclass
class _DistinctCells:
    """A table with a row for each distinct cell of a column, so that each is read only once."""

    name: str
    cell: str
    columns: dict[Hashable, str] = field(default_factory=dict)  # the SQL of each, by what it is

    def read(self, key: Hashable) -> str:
        return f"{self.name}.v{list(self.columns).index(key) + 1}"

    def definition(self, source: str) -> str:
        columns = "".join(f",\n    {sql} AS v{n}" for n, sql in enumerate(self.columns.values(), 1))
        return (
            f"{self.name} AS MATERIALIZED (SELECT cells.cell{columns}\n"
            f"  FROM (SELECT DISTINCT {self.cell} AS cell FROM {source}) AS cells)"
        )


class SqlPrinter(InfixPrinter):
    """A cell that cannot be read gives NULL or an error, and never a guess.

    Printing collects the tables that the expressions need, and the names of `variables_read`.
    """

    def __init__(self, program: Program, dialect: str | None) -> None:
        super().__init__(program.has_whole_points)
        self.dialect = dialect
        self.variables_read: set[str] = set()
        self.inlined: dict[str, str] = {}  # the SQL to write in place of some variables
        self._number = ""  # the SQL of the number that is being looked up
        self._distinct_cells: dict[str, _DistinctCells] = {}
        self._tables: dict[Hashable, _ValuesTable] = {}
        self._table_joins: list[str] = []
        self._joins_grids = dialect in ("duckdb", "postgres") or _fits_sqlite_joins(program)

    def definitions(self, source: str) -> list[str]:
        """The common table expressions for all that has been printed. `source` is the input."""
        distinct = [cells.definition(source) for cells in self._distinct_cells.values()]
        return [*distinct, *(table.definition() for table in self._tables.values())]

    def joins(self) -> Iterator[str]:
        for cells in self._distinct_cells.values():
            yield f"LEFT JOIN {cells.name} ON {cells.name}.cell = {cells.cell}"
        yield from self._table_joins

    # Arithmetic

    def constant(self, value: Any) -> str:
        return literal(value, self.dialect)

    def operand(self, value: Any, operator: str, is_first: bool) -> str:
        text = super().operand(value, operator, is_first)
        is_factor = operator == "*" and isinstance(value, ByNumber)
        if is_factor and self.dialect in _STOPS_AT_UNDERFLOW:
            return f"({text} + {_NEGLIGIBLE} - {_NEGLIGIBLE})"
        return text

    def call(self, function: str, operands: Sequence[Any]) -> str:
        if function == "where":
            test, if_true, if_false = map(self.text, operands)
            return f"CASE WHEN {test} THEN {if_true}\n    ELSE {if_false} END"
        if function == "bounded_exp":
            # SQLite has no least(), and that of the others would skip a NULL.
            value, limit = self.bracketed(operands[0]), LARGEST_EXPONENT
            return (
                f"exp(\n    {value} * CAST(abs({value}) < {limit} AS INTEGER)"
                f"\n    + {limit} * sign({value}) * CAST(abs({value}) >= {limit} AS INTEGER))"
            )
        name = {"^": "power", "log": "ln"}.get(function, function)
        call = f"{name}({', '.join(map(self.text, operands))})"
        is_tiny = self._underflows(function, operands)
        if is_tiny and self.dialect in _STOPS_AT_UNDERFLOW:
            return f"CASE WHEN {is_tiny} THEN 0 ELSE {call} END"
        return call

    def _underflows(self, function: str, operands: Sequence[Any]) -> str | None:
        """The test that a function's result is tiny, if it can be."""
        if function == "exp":
            return f"{self.text(operands[0])} < {number(-LARGEST_EXPONENT)}"
        if function == "^" and abs(exponent := operands[1]) >= 1:
            bound = number(math.exp(-LARGEST_EXPONENT / exponent))
            return f"abs({self.text(operands[0])}) {'<' if exponent > 0 else '>'} {bound}"
        return None

    def node(self, expression: Expression) -> str:
        match expression:
            case Variable(name):
                self.variables_read.add(name)
                return self.inlined.get(name, f"{PREVIOUS}.{identifier(name)}")
            case Case():
                return self._case(expression)
            case NthSmallest():
                return self._nth_smallest(expression)
            case Number():
                return self._number
            case Piecewise():
                branches, otherwise = self._branches(expression)
                return case_of(branches, otherwise) if branches else f"({otherwise})"
            case ByNumber() | ByCategory():
                return self._lookup(expression, _cell(expression.column))
            case Interpolation():
                return self._interpolation(expression)
            case InnerProduct():
                return self._inner_product(expression)
            case ByIdAndDay():
                return self._by_id_and_day(expression)
            case ByCell():
                return self._by_cell(expression)
        raise unprintable(expression, "SQL")

    def _case(self, case: Case) -> str:
        """It has no ELSE, so that a row without a score gets no result."""
        tests = [*map(self.text, case.tests), f"NOT {self.bracketed(case.tests[-1])}"]
        branches = zip(tests, map(self.text, case.results), strict=True)
        whens = "".join(f"    WHEN {test} THEN {result}\n" for test, result in branches)
        return f"CASE\n{whens}  END"

    def _nth_smallest(self, nth: NthSmallest) -> str:
        """It is NULL if any value is."""
        values = [self.text(value) for value in nth.values]
        if self.dialect == "duckdb":  # which sorts a list far faster than a subquery
            chosen = f"list_sort([{', '.join(values)}])[{nth.rank + 1}]"
        else:
            chosen = (
                f"(WITH moved (cut) AS (VALUES {', '.join(f'({value})' for value in values)})\n"
                f"      SELECT moved.cut FROM moved ORDER BY moved.cut LIMIT 1 OFFSET {nth.rank})"
            )
        is_known = f"{self.bracketed(joined('+', nth.values))} IS NOT NULL"
        return f"CASE WHEN {is_known}\n      THEN {chosen} END"

    # Lookups of one column

    def _lookup(self, lookup: ByNumber | ByCategory, cell: str) -> str:
        if isinstance(lookup, ByCategory):
            return self._from_table(lookup)[0] if lookup.is_table else self._category(lookup, cell)
        trimmed = f"lower(trim({as_text(cell, self.dialect)}))"
        if self.dialect in _WITHOUT_JIT:
            return self._by_number(lookup, cell, trimmed)
        case = self._by_number(lookup, cell, "cell")
        return f"(SELECT {case} FROM (SELECT {trimmed} AS cell) AS c)"

    def _by_number(
        self, lookup: ByNumber, cell: str, trimmed: str, allows_subquery: bool = True
    ) -> str:
        """`trimmed` is the cell as trimmed text in lower case."""
        if is_date(lookup.column):
            is_no_number, self._number = read_date(cell, lookup.column.name, self.dialect)
        else:
            is_no_number, self._number = read_number(cell, trimmed, self.dialect)
        of_word = self._value_of_word(lookup, cell, trimmed, allows_subquery)
        special = [(f"{is_no_number}\n       ", of_word)]
        special += self.special_numbers(lookup, self._number)
        branches, otherwise = self._branches(lookup.value)
        return case_of([*special, *branches], otherwise)

    def _value_of_word(
        self, lookup: ByNumber, cell: str, trimmed: str, allows_subquery: bool
    ) -> str:
        """The value of a cell that holds no number. It is NULL for a word that is not known."""
        column = lookup.column
        values = {fold(word): lookup.words.get(word, lookup.missing) for word in column.words}
        values |= dict.fromkeys(filter(None, column.missing_codes), lookup.missing)
        words = ", ".join(map(literal, sorted({*MISSING_NUMBER_WORDS, *values})))
        one_or_null = f"nullif(CAST({trimmed}\n          IN ({words}) AS INTEGER), 0)"
        missing = f"{self.points(lookup.missing)} * {one_or_null}"

        needs_folding = any(" " in word or not word.isascii() for word in values)
        if not (allows_subquery and (column.words or needs_folding)):
            return missing
        matching = Matching.of(list(values))
        branches = [
            (literal(key), self.points(values[word])) for key, word in matching.meanings.items()
        ]
        stages = key_stages(matching, as_text(cell, self.dialect), self.dialect)
        return f"coalesce({staged(stages, case_of(branches, 'NULL', 'k'))},\n        {missing})"

    def _branches(self, value: Any) -> tuple[list[tuple[str, str]], str]:
        """The test and result of each piece but the last, and the last result."""
        branches, last = [], value
        if isinstance(value, Piecewise):
            *results, last = value.polynomials(value.argument)
            tests = self.piece_tests(value, self.text(value.argument))
            for test, end, result in zip(tests, value.ends.tolist(), results, strict=True):
                branches.append((test + _date_comment(value, end), self.value_in_points(result)))
        if isinstance(last, Expression):
            return branches, self.text(last)
        return branches, as_double(self.points(last))  # PostgreSQL gives the whole CASE this type

    def _category(self, lookup: ByCategory, cell: str) -> str:
        dialect, values, text = self.dialect, lookup.by_category, as_text(cell, self.dialect)
        matching = Matching.of_keys(lookup.column, lookup.keys)
        categories = categories_by_key(lookup.column.name, matching, dialect)
        otherwise = as_double(plain(lookup.otherwise))  # PostgreSQL gives the whole CASE this type
        if lookup.groups:
            literals = self._literals_by_category(lookup.keys, categories)
            branches = [
                (f"k IN ({keys})", plain(values[group[0]]))
                for group in lookup.groups
                if (keys := ", ".join(key for category in group for key in literals[category]))
            ]
            return staged(key_stages(matching, text, dialect), case_of(branches, otherwise))

        branches = [(self.constant(key), number(values[name])) for key, name in categories.items()]
        if not branches:
            return otherwise
        is_short = len(branches) <= _MOST_INLINE_SPELLINGS and not matching.cased
        if dialect in _WITHOUT_JIT and is_short:
            key, *later_stages = key_stages(matching, text, dialect, calls_per_stage=CALLS_INLINE)
            if not later_stages:
                return case_of(branches, otherwise, key)
        return staged(key_stages(matching, text, dialect), case_of(branches, otherwise, "k"))

    def _literals_by_category(
        self, keys: OneHot, categories: dict[str, str]
    ) -> dict[str, list[str]]:
        literals: dict[str, list[str]] = {category: [] for category in keys.categories}
        for key, category in categories.items():
            literals[category].append(self.constant(key))
        return literals

    # Tables

    def _cells_of(self, column: Column, is_text: bool) -> _DistinctCells:
        cell = as_text(_cell(column), self.dialect) if is_text else _cell(column)
        new = _DistinctCells(f"ordsvm_cells{len(self._distinct_cells) + 1}", cell)
        return self._distinct_cells.setdefault(cell, new)

    def _new_table(
        self, identity: Hashable, keys: dict[str, str], rows: Iterable[tuple[str, int]]
    ) -> _ValuesTable:
        """`keys` has the SQL that each key column must equal. `rows` are as in `_ValuesTable`."""
        name, listed = f"ordsvm_table{len(self._tables) + 1}", list(rows)
        literals, entries = [text for text, _ in listed], [entry for _, entry in listed]
        self._tables[identity] = _ValuesTable(name, list(keys), literals, entries)
        if self._joins_grids or "node" not in keys:
            tests = " AND ".join(f"{name}.{column} = {key}" for column, key in keys.items())
            self._table_joins.append(f"LEFT JOIN {name} ON {tests}")
        return self._tables[identity]

    def _id_keys(self, column: Column, keys: OneHot) -> tuple[str, list[list[str]]]:
        """The SQL of a row's key, and the literals of each category's keys."""
        matching, cells = Matching.of_keys(column, keys), self._cells_of(column, is_text=True)
        key = staged(key_stages(matching, "cells.cell", self.dialect), "k")
        cells.columns[key] = key
        categories = categories_by_key(column.name, matching, self.dialect)
        return cells.read(key), list(self._literals_by_category(keys, categories).values())

    def _from_table(self, lookup: ByCategory) -> list[str]:
        """Each of the lookup's values. One join serves an id's score and all its shifts."""
        is_array = lookup.values.ndim > 1
        identity = lookup if is_array else (lookup.column.name, lookup.keys.categories)
        table = self._tables.get(identity)
        if table is None:
            key, literals = self._id_keys(lookup.column, lookup.keys)
            rows = ((text, index) for index, texts in enumerate(literals) for text in texts)
            table = self._new_table(identity, {"id": key}, rows)
        columns = lookup.values.reshape(lookup.keys.width, -1).T
        return [f"coalesce({table.add_column(values)}, 0)" for values in columns]

    def _by_id_and_day(self, lookup: ByIdAndDay) -> str:
        key, literals = self._id_keys(lookup.column, lookup.keys)
        time = self._join_key(lookup.time)
        pairs = enumerate(zip(lookup.ids.tolist(), lookup.days.tolist(), strict=True))
        rows = (
            (f"{text}, {int(day)}", entry)
            for entry, (index, day) in pairs
            for text in literals[index]
        )
        day_number = f"floor({time} / {number(lookup.period)})"
        table = self._new_table(lookup, {"id": key, "day_number": day_number}, rows)
        return f"coalesce({table.add_column(lookup.values)}, 0)"

    def _by_cell(self, lookup: ByCell) -> str:
        cell = " + ".join(map(self._join_key, lookup.coordinates))
        rows = ((f"{code:.0f}", entry) for entry, code in enumerate(lookup.cells.tolist()))
        table = self._new_table(lookup, {"cell": f"CAST({cell} AS BIGINT)"}, rows)
        return f"coalesce({table.add_column(lookup.values)}, 0)"

    def _join_key(self, lookup: ByNumber | ByCategory) -> str:
        """The lookup's value with no subquery, on which DuckDB could not join."""
        if isinstance(lookup, ByCategory):
            return self._from_table(lookup)[0]
        cell = _cell(lookup.column)
        trimmed = f"lower(trim({as_text(cell, self.dialect)}))"
        return self._by_number(lookup, cell, trimmed, allows_subquery=False)

    def _interpolation(self, grid: Interpolation) -> str:
        """Grids with the same axes share a table, with a column for each corner of a cell."""
        positions = [self._position(position) for position in grid.positions]
        node = f" * {grid.positions[-1].size} + ".join(f"floor({sql})" for sql in positions)
        table, n_nodes = self._tables.get(grid.positions), len(grid.values)
        if table is None:
            rows = ((str(index), index) for index in range(n_nodes))
            table = self._new_table(grid.positions, {"node": node}, rows)
        values, fractions = grid.padded_values, [f"({sql} - floor({sql}))" for sql in positions]
        total = "\n      + ".join(
            table.add_column(values[offset : offset + n_nodes]) + weight
            for offset, weight in corners(grid.positions, fractions)
        )
        if self._joins_grids:
            return f"({total})"
        return f"(SELECT {total} FROM {table.name} WHERE node = {node})"

    def _position(self, position: Position) -> str:
        column = position.lookup.column
        cells = self._cells_of(column, is_text=position.is_on_node)
        if position not in cells.columns:
            cells.columns[position] = self._lookup(position.lookup, "cells.cell")
        if position.is_on_node:
            return cells.read(position)
        # A NULL matches no row of a join.
        last = position.size - 1
        return f"(CASE WHEN {_cell(column)} IS NULL THEN {last} ELSE {cells.read(position)} END)"

    # Arrays, of which SQL takes only inner products

    def _inner_product(self, product: InnerProduct) -> str:
        weights, right = self._values_of(product.left), product.right
        if isinstance(right, Indicators):
            from_one = ByCategory(right.column, right.keys, np.arange(1.0, right.width + 1))
            whens = "".join(f" WHEN {n} THEN {weight}" for n, weight in enumerate(weights, 1))
            return f"CASE {self.text(from_one)}{whens} ELSE 0 END"
        if isinstance(right, Tags):
            column = right.column
            stages, tests = read_tags(_cell(column), right.tags, column.style, self.dialect)
            pairs = zip(tests, weights, strict=True)
            total = sum_of([f"CASE WHEN {test} THEN {weight} ELSE 0 END" for test, weight in pairs])
            return staged(stages, as_double(total))
        pairs = zip(weights, self._values_of(right), strict=True)
        return f"({sum_of([f'{weight} * {value}' for weight, value in pairs])})"

    def _values_of(self, array: Expression | Floats) -> list[str]:
        if isinstance(array, np.ndarray):
            return [number(value) for value in array]
        if isinstance(array, ByCategory):
            return self._from_table(array)
        if isinstance(array, Stack):
            return [self.text(item) for item in array.items]
        raise unprintable(array, "SQL")


def _cell(column: Column) -> str:
    return f"{INPUT}.{identifier(column.name)}"


def _date_comment(piecewise: Piecewise, end: float) -> str:
    """A comment that spells the end of a piece as a date, if it is one."""
    argument = piecewise.argument
    if isinstance(argument, Number) and is_date(argument.column) and not end % 1 and abs(end) < 1e7:
        return f" /* {np.datetime64(int(end), 'D')} */"
    return ""


def _fits_sqlite_joins(program: Program) -> bool:
    """Whether SQLite can join every grid. If not, it indexes a subquery as it would a join."""
    addends = (addend for total in program.sums for part in total.parts for addend in part.addends)
    grids = {addend.positions for addend in addends if isinstance(addend, Interpolation)}
    columns = {position.lookup.column.name for positions in grids for position in positions}
    n_id_tables = 2 * sum(column.role.recurs for column in program.columns)
    return len(grids) + len(columns) + n_id_tables <= _MOST_SQLITE_JOINS
