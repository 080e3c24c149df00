"""Print a program as a SAS DATA step."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from ordsvm._errors import InputError
from ordsvm._export.expressions import (
    LARGEST_EXPONENT,
    ByCategory,
    ByCell,
    ByNumber,
    Case,
    Expression,
    Interpolation,
    NthSmallest,
    Number,
    Operation,
    Piecewise,
    Position,
    Variable,
    is_date,
    joined,
    unprintable,
)
from ordsvm._export.infix import InfixPrinter, corners, number, plain
from ordsvm._export.program import Program, Ranking, Sum
from ordsvm._export.spellings import Matching, is_numeral
from ordsvm._io.formats.statistical_times import SAS_DATETIMES
from ordsvm._io.text import listed, quoted

_PLAIN_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,31}"
_NAME_BYTES = 32
_RESERVED = {"_N_", "_ERROR_", "_ALL_", "_NUMERIC_", "_CHARACTER_", "_CHAR_", "_NULL_", "_IORC_"}
_CHARACTERS_PER_CONSTANT = 14  # even at four bytes each and in hexadecimal, they fit a line
_LINE_BYTES = 100  # only a lone constant passes this, and it stays under the Program Editor's 136
_LONGEST_TEXT = 32_767
_LONGEST_NUMERAL = 11  # CATS may write a number in 12 characters
_DAYS_FROM_1960_TO_1970 = 3653
_DATETIME_FORMATS = f"/^({SAS_DATETIMES}) *$/o"  # with o, SAS compiles the pattern only once
_WORD = re.compile(r"(?:'[^']*'|[^ '])+")
# These variables hold the text and the number of the cell that is being looked up.
_KEY, _NUMBER = "_ordsvm_key", "_ordsvm_x"
_HEADER = """\
/* An ordinal model, written by ordsvm. This file is in UTF-8.
   Each column earns points, and their sum is the score, from which the level and probabilities
   follow. A number or date has a line for a missing value, and one for each straight piece.
   Dates are days since 1970. A category is tidied, then looked up. One not listed earns nothing.\
"""
_CARD_HEADER = """\
/* A scorecard, written by ordsvm. This file is in UTF-8.
   Each line of its table is one branch. The total is the base plus the points of each column.
   Dates are days since 1970. A category is tidied, then looked up.\
"""


def to_sas(program: Program, table: str) -> str:
    _check_table(table)
    printer = _SasPrinter(program)
    for total in program.sums:
        printer.add_sum(total)
    # SAS takes a missing value for the lowest number, which would give the row the lowest level.
    totals = ", ".join(printer.variable(total.name) for total in program.sums)
    with printer.block(f"if nmiss({totals}) = 0 then do;"):
        for step in program.steps:
            for name, value in step.assignments():
                printer.assign(printer.variable(name), value)
        if program.ranking:
            _name_reasons(program, program.ranking, printer)

    outputs = {name: name for name in program.outputs.names}
    probabilities = program.outputs.probabilities
    outputs.update(zip(probabilities, _shortened(probabilities), strict=True))
    statements = [*_declarations(program, outputs, printer, table), *printer.statements]

    header = _CARD_HEADER if program.has_whole_points else _HEADER
    lines = ["\n   ".join([header, *program.notes]) + " */"]
    names = [*program.column_names, *outputs.values()]
    if not all(re.fullmatch(_PLAIN_NAME, name) for name in names):
        lines.append("options validvarname=any;")
    lines += ["data scored;", *map(_wrapped, statements), "run;"]
    return "\n".join(lines) + "\n"


class _SasPrinter(InfixPrinter):
    """A lookup takes statements, which printing adds to `statements` ahead of their use.

    An input variable keeps its type and length whatever the step assigns to it. So each output is
    worked out in a variable of ours, and takes its own name only as the row is written.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program.has_whole_points)
        self.statements: list[str] = []
        self.variables: dict[str, str] = {}  # ours, by the program's name for each
        self.temporaries: list[str] = []
        self.longest_key = 0  # in bytes
        self._indent = ""
        self._held: dict[Expression, str] = {}  # the variable of each lookup that has been made
        self._nodes_and_fractions: dict[Position, tuple[str, str]] = {}
        self._n_arrays = 0

    def write(self, *statements: str) -> None:
        self.statements += [self._indent + text if text else "" for text in statements]

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.write(opening)
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        self.write("end;")

    def variable(self, name: str) -> str:
        """Its number keeps apart names that differ only in what is cut or replaced."""
        readable = re.sub("[^A-Za-z0-9]", "_", name)
        new = f"_v{len(self.variables) + 1}_{readable}"[:_NAME_BYTES]
        return self.variables.setdefault(name, new)

    def held(self, value: Any) -> str:
        """A new temporary variable, to which the value has been assigned."""
        self.temporaries.append(target := f"_ordsvm_value{len(self.temporaries) + 1}")
        self.assign(target, value)
        return target

    def add_sum(self, total: Sum) -> None:
        target = self.variable(total.name)
        self.write(f"{target} = {self.points(total.constant)};")
        for part in total.parts:
            self.write("")
            self.assign(self.variable(part.name), part.points)
            self.write(f"{target} = {target} + {self.variable(part.name)};")
        self.write("")

    def assign(self, target: str, value: Any) -> None:
        match value:
            case ByNumber():
                self._by_number(target, value)
            case ByCategory():
                self._by_category(target, value)
            case ByCell():
                self._by_cell(target, value)
            case Piecewise():
                self._piecewise(target, value)
            case Case(tests, results):
                self._choose(target, [*map(self.text, tests)], [*map(self.text, results)])
            case _:
                self.write(f"{target} = {self.text(value)};")

    def constant(self, value: Any) -> str:
        return _constant(value)

    def call(self, function: str, operands: Sequence[Any]) -> str:
        if function == "^":
            return f"({self.bracketed(operands[0])} ** ({number(operands[1])}))"
        arguments = ", ".join(map(self.text, operands))
        if function == "bounded_exp":
            return f"exp(min(max({arguments}, -{LARGEST_EXPONENT}), {LARGEST_EXPONENT}))"
        return f"{'ifn' if function == 'where' else function}({arguments})"

    def node(self, expression: Expression) -> str:
        match expression:
            case _Code(text):
                return text
            case Variable(name):
                return self.variable(name)
            case Number():
                return _NUMBER
            case Case(tests, results):  # within a formula its results are numbers, as IFN needs
                chosen = results[-1]
                for test, result in zip(tests[::-1], results[-2::-1], strict=True):
                    chosen = Operation("where", (test, result, chosen))
                return self.text(chosen)
            case NthSmallest(values, rank):
                return f"smallest({rank + 1}, {', '.join(map(self.text, values))})"
            case Piecewise():
                return self.held(expression)
            case ByNumber() | ByCategory() | ByCell():
                if expression not in self._held:
                    self._held[expression] = self.held(expression)
                return self._held[expression]
            case Interpolation():
                return self._interpolation(expression)
        raise unprintable(expression, "SAS")

    def _choose(self, target: str, tests: list[str], results: list[str]) -> None:
        """Assign the result of the first test that passes. The last result has no test."""
        conditions = [*(f"if {test} then " for test in tests), ""]
        for index, (condition, result) in enumerate(zip(conditions, results, strict=True)):
            self.write(f"{'else ' if index else ''}{condition}{target} = {result};")

    def _piecewise(self, target: str, piecewise: Piecewise) -> None:
        is_plain = isinstance(piecewise.argument, Number)
        argument = _NUMBER if is_plain else self.held(piecewise.argument)
        results = [self.value_in_points(value) for value in piecewise.polynomials(_Code(argument))]
        self._choose(target, self.piece_tests(piecewise, argument), results)

    def _by_number(self, target: str, lookup: ByNumber) -> None:
        cell = _name_literal(lookup.column.name)
        self.write(f"{_NUMBER} = {cell};")
        # A missing value is less than every number, so it must be caught before any comparison.
        self.write(f"if missing({_NUMBER}) then {target} = {self.points(lookup.missing)};")
        with self.block("else do;"):
            if is_date(lookup.column):
                is_in_seconds = f"prxmatch({_constant(_DATETIME_FORMATS)}, vformatn({cell}))"
                self.write(f"if {is_in_seconds} then {_NUMBER} = {_NUMBER} / 86400;")
                self.write(f"{_NUMBER} = {_NUMBER} - {_DAYS_FROM_1960_TO_1970};")
            self.assign(target, lookup.value)
            for test, points in self.special_numbers(lookup, _NUMBER):
                self.write(f"if {test} then {target} = {points};")

    def _by_category(self, target: str, lookup: ByCategory) -> None:
        # A SAS data set holds the codes, whereas a database may have been given the labels.
        matching = Matching.of_keys(lookup.column, lookup.keys, prefers_codes=True)
        name, cell = lookup.column.name, _name_literal(lookup.column.name)
        self.write(f"{target} = {plain(lookup.otherwise)};")
        if not matching.meanings:
            return
        self.longest_key = max(self.longest_key, *(len(key.encode()) for key in matching.meanings))
        if self.longest_key >= _LONGEST_TEXT:
            raise InputError(f"A category in column {quoted(name)} is too long for SAS.")

        self.write(*_tidying(cell, matching.substitutions), *_folding(matching))
        self._select(target, lookup, matching, is_cased=False)
        if matching.cased:
            self.write(*_tidying(cell, matching.tidyings))
            self._select(target, lookup, matching, is_cased=True)
        if numbers := _numbers_unlike_their_text(matching):
            values = lookup.by_category
            with self.block(f"if vtype({cell}) = 'N' then do;"):
                self.write(f"{_NUMBER} = {cell};")
                for value, category in numbers.items():
                    points = number(values[category])
                    self.write(f"if {_NUMBER} = {number(value)} then {target} = {points};")

    def _select(self, target: str, lookup: ByCategory, matching: Matching, is_cased: bool) -> None:
        """Match the key against the categories whose capitals matter, or against the others."""
        values, whens = lookup.by_category, []
        for group in lookup.groups or [[category] for category in matching.keys]:
            categories = (name for name in group if (name in matching.cased) == is_cased)
            keys = [key for name in categories for key in matching.keys.get(name, [])]
            if keys:
                points = self.points(values[group[0]])
                whens.append(f"when ({', '.join(map(_constant, keys))}) {target} = {points};")
        if whens:
            with self.block(f"select ({_KEY});"):
                self.write(*whens, "otherwise;")

    def _by_cell(self, target: str, lookup: ByCell) -> None:
        cell = self.held(joined("+", lookup.coordinates))
        self.write(f"{target} = 0;")
        with self.block(f"select ({cell});"):
            for code, value in zip(lookup.cells.tolist(), lookup.values.tolist(), strict=True):
                self.write(f"when ({code:.0f}) {target} = {number(value)};")
            self.write("otherwise;")

    def _interpolation(self, grid: Interpolation) -> str:
        nodes, fractions = zip(*map(self._node_and_fraction, grid.positions), strict=True)
        self._n_arrays += 1
        array, values = f"_ordsvm_grid{self._n_arrays}", grid.padded_values.tolist()
        self.write(f"array {array}{{{len(values)}}} _temporary_ ({' '.join(map(number, values))});")
        cell = self.held(_Code(f" * {grid.positions[-1].size} + ".join(nodes)))
        addends = (
            f"{array}{{{cell} + {offset + 1}}}{weight}"  # SAS counts from 1
            for offset, weight in corners(grid.positions, fractions)
        )
        return f"({' + '.join(addends)})"

    def _node_and_fraction(self, position: Position) -> tuple[str, str]:
        """The variables that hold the node before a row, and how far the row is toward the next."""
        if position not in self._nodes_and_fractions:
            node = exact = self.held(position.lookup)
            fraction = "0"
            if not position.is_on_node:
                node = self.held(_Code(f"floor({exact})"))
                fraction = self.held(_Code(f"{exact} - {node}"))
            self._nodes_and_fractions[position] = node, fraction
        return self._nodes_and_fractions[position]


class _Code(Expression):
    """A value that is already written in SAS."""

    __match_args__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text: str = text


def _tidying(cell: str, substitutions: dict[str, str]) -> Iterator[str]:
    """The statements that put the cell's text in the key, without stray spaces."""
    yield f"if missing({cell}) then {_KEY} = ' ';"
    yield f"else {_KEY} = strip(cats({cell}));"
    for old, new in substitutions.items():
        yield f"{_KEY} = tranwrd({_KEY}, {_hexadecimal(old)}, {_constant(new)});"
    yield f"{_KEY} = compbl(strip({_KEY}));"


def _folding(matching: Matching) -> Iterator[str]:
    """The statements that lower the key's capitals, and drop a number's trailing zeros."""
    # LOWCASE is not meant for UTF-8.
    yield f"{_KEY} = translate({_KEY}, '{ascii_lowercase}', '{ascii_uppercase}');"
    if matching.has_numbers:
        shortened = rf"prxchange('s/^(-?\d+(?:\.\d*[1-9](?=0)|(?=\.0)))\.?0+ *$/$1/', 1, {_KEY})"
        kept = ", ".join(map(_constant, matching.kept_zeros))
        condition = f"if not whichc({shortened}, {kept}) then " if kept else ""
        yield f"{condition}{_KEY} = {shortened};"


def _numbers_unlike_their_text(matching: Matching) -> dict[float, str]:
    """The category of each number that SAS may round as text, or write with an exponent."""
    categories: dict[float, str] = {}
    # Of 1.1 and 1.10, a number means the first.
    for key in sorted(filter(is_numeral, matching.meanings), key=len):
        is_short_and_whole = key.lstrip("-").isdecimal() and len(key) <= _LONGEST_NUMERAL
        if "," not in key and not is_short_and_whole and math.isfinite(float(key)):
            categories.setdefault(float(key), matching.meanings[key])
    return categories


def _name_reasons(program: Program, ranking: Ranking, printer: _SasPrinter) -> None:
    """Each reason takes the column of the largest harm that is left, and sets that harm to 0."""
    values = list(ranking.harms.values())
    if ranking.falls_back is not None:
        falls_back = _Code(printer.held(ranking.falls_back))
        pairs = zip(ranking.shortfalls.values(), values, strict=True)
        values = [Operation("where", (falls_back, shortfall, harm)) for shortfall, harm in pairs]
    harms, outputs = [printer.held(value) for value in values], program.outputs

    for rank, name in enumerate(outputs.reasons):
        printer.write("", f"{_NUMBER} = max(0, {', '.join(harms)});")
        for harm, column in zip(harms, ranking.harms, strict=True):
            code, wording = map(_constant, ranking.labels[column])
            naming = f"{printer.variable(name)} = {code};"
            if outputs.wordings:
                naming += f" {printer.variable(outputs.wordings[rank])} = {wording};"
            is_largest = f"{_NUMBER} > {number(ranking.least_harm)} and {harm} >= {_NUMBER}"
            printer.write(f"if {is_largest} then do; {naming} {harm} = 0; {_NUMBER} = 0; end;")


def _declarations(
    program: Program, outputs: dict[str, str], printer: _SasPrinter, table: str
) -> Iterator[str]:
    """`outputs` has the name in SAS of each of the program's outputs."""
    renamed = {printer.variable(name): _name_literal(in_sas) for name, in_sas in outputs.items()}
    ours = [_KEY, _NUMBER, *printer.variables.values(), *printer.temporaries]
    _check_names([*ours, *program.column_names, *outputs.values()])

    yield f"set {table};"
    # Otherwise an absent column would pass for one that is missing in every row.
    yield f"if 0 then set {table}(keep= {' '.join(map(_name_literal, program.column_names))});"
    # The key has room for the longest category in its widest form, and for stray spaces.
    yield f"length {_KEY} $ {min(256 + 3 * printer.longest_key, _LONGEST_TEXT)} {_NUMBER} 8;"
    yield f"drop {' '.join(name for name in ours if name not in renamed)};"

    labels = program.ranking.labels.values() if program.ranking else ()
    for names, values in (
        ([program.outputs.prediction, *program.outputs.ends], program.levels),
        (program.outputs.reasons, [label.code for label in labels]),
        (program.outputs.wordings, [label.wording for label in labels]),
    ):
        if names and isinstance(values[0], str):
            longest = max(1, *(len(str(value).encode()) for value in values))
            yield f"length {' '.join(map(printer.variable, names))} $ {longest};"
    # DROP warns of a variable that does not exist, and CALL MISSING makes one of either type.
    yield f"call missing({', '.join(renamed.values())});"
    yield f"drop {' '.join(renamed.values())};"
    yield f"rename {' '.join(f'{old}={new}' for old, new in renamed.items())};"


def _check_table(table: str) -> None:
    if not re.fullmatch(rf"([A-Za-z_][A-Za-z0-9_]{{0,7}}\.)?{_PLAIN_NAME}", table):
        raise InputError(
            f"{quoted(table)} is not the name of a SAS data set. Give NAME or LIBRARY.NAME, in "
            "letters, digits and underscores."
        )
    if table.lower() in {"scored", "work.scored"}:
        raise InputError("The SAS program writes the data set 'scored', so it cannot also read it.")


def _check_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (key := name.rstrip(" ").upper()) in seen:
            raise InputError(
                f"SAS cannot tell the variables {listed([seen[key], name])} apart. Rename the "
                "column or level, and train again."
            )
        seen[key] = name


def _name_literal(name: str) -> str:
    """A user's name is always quoted, so that a column called `not` or `eq` is no operator."""
    if len(name.encode()) > _NAME_BYTES:
        fault = f"is longer than {_NAME_BYTES} bytes"
    elif name.upper() in _RESERVED:
        fault = "is reserved"
    elif not name.strip() or re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", name):
        fault = "is blank or holds a control character"
    else:
        return f"{_enclosed(name)}n"
    raise InputError(
        f"SAS cannot have a column {quoted(name)}, as the name {fault}. Rename the column or "
        "level, and train again."
    )


def _shortened(names: list[str]) -> Iterator[str]:
    """Names that SAS can hold and tell apart. One that has to change ends in its number, from 1."""
    counts = Counter(name.rstrip(" ").upper() for name in names)
    for place, name in enumerate(names, 1):
        if len(name.encode()) > _NAME_BYTES or counts[name.rstrip(" ").upper()] > 1:
            suffix = f"_{place}"
            yield name.encode()[: _NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
        else:
            yield name


def _constant(value: Any) -> str:
    if not isinstance(value, str):
        return repr(int(value) if isinstance(value, bool) else value)
    pieces = []
    for is_printable, characters in groupby(value or " ", str.isprintable):
        run, spell = "".join(characters), _enclosed if is_printable else _hexadecimal
        size = _CHARACTERS_PER_CONSTANT * (2 if is_printable else 1)
        pieces += [spell(run[start : start + size]) for start in range(0, len(run), size)]
    return " || ".join(pieces)


def _hexadecimal(text: str) -> str:
    return f"'{text.encode().hex().upper()}'x"


def _enclosed(text: str) -> str:
    """Single quotes hide & and % from the macro processor."""
    return "'" + text.replace("'", "''") + "'"


def _wrapped(statement: str) -> str:
    """Indent a statement, and break it at spaces outside quotes."""
    if not statement:
        return ""
    margin = " " * (2 + len(statement) - len(statement.lstrip()))
    first, *words = _WORD.findall(statement)
    lines = [margin + first]
    for word in words:
        if len(f"{lines[-1]} {word}".encode()) <= _LINE_BYTES:
            lines[-1] += f" {word}"
        else:
            lines.append(f"{margin}    {word}")
    return "\n".join(lines)
