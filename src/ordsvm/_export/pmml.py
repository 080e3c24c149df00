"""Print a program as a Scorecard in PMML 4.4.

Each column's part of the score is a characteristic, and each later step is an output field.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, Self
from xml.etree.ElementTree import Element, indent, tostring

from ordsvm import __version__
from ordsvm._columns.roles.role import Column
from ordsvm._errors import InputError
from ordsvm._export.expressions import (
    LARGEST_EXPONENT,
    ByCategory,
    ByCell,
    ByNumber,
    Case,
    Expression,
    Operation,
    Piecewise,
    Variable,
    first_of,
    is_date,
    joined,
    unprintable,
)
from ordsvm._export.program import Part, Program, Ranking
from ordsvm._export.spellings import in_java, is_numeral, listed_spellings
from ordsvm._io.text import MISSING_NUMBER_WORDS, quoted

_NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DATA_TYPES = {bool: "boolean", int: "integer", float: "double", str: "string"}
_FUNCTIONS = {
    "=": "equal",
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "where": "if",
}
_MOST_NESTED = 32  # XML parsers limit the depth of a file, often to 256
# Its groups are the hour and minute, then the sign, hours and minutes of the zone's offset.
_ZONED_TIME = r"^.{10}[Tt ](\d\d):(\d\d)[\d:.,]* ?([+\-])(\d\d):?(\d\d)? *$"
_MINUTES_A_DAY = 1440.0


def to_pmml(program: Program) -> bytes:
    (total,), ranking = program.sums, program.ranking
    codes = [ranking.labels[part.column].code for part in total.parts] if ranking else []
    if len(set(codes)) < len(codes):
        raise InputError(
            "PMML would add up the columns that share a reason's code. Give each its own."
        )
    fields = _Fields(program)
    aliases = program.namer.unused([f"{part.column} (read)" for part in total.parts])
    data_fields = _data_fields(total.parts)
    characteristics = list(map(fields.characteristic, total.parts, aliases))
    fields.add_outputs()

    sections = [
        _element("MiningSchema", *(_element("MiningField", name=name) for name in data_fields)),
        _element("Output", *fields.outputs),
    ]
    if fields.derived:
        sections.append(_element("LocalTransformations", *fields.derived))
    card = _element(
        "Scorecard",
        *sections,
        _element("Characteristics", *characteristics),
        modelName=program.target,
        functionName="regression",
        initialScore=total.constant,
        useReasonCodes=ranking is not None,
    )
    if ranking:
        card.set("reasonCodeAlgorithm", "pointsBelow" if ranking.worse == "low" else "pointsAbove")
        card.set("baselineMethod", "mean")
    root = _element(
        "PMML",
        _element("Header", _element("Application", name="ordsvm", version=__version__)),
        _element("DataDictionary", *data_fields.values(), numberOfFields=len(data_fields)),
        card,
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


class _Condition(NamedTuple):
    """One test in both of PMML's forms: an attribute takes a predicate, a field an expression."""

    predicate: Element
    expression: Expression

    @classmethod
    def is_missing(cls, name: str) -> Self:
        predicate = _element("SimplePredicate", field=name, operator="isMissing")
        return cls(predicate, _call("isMissing", Variable(name)))

    @classmethod
    def compared(cls, name: str, operator: str, value: float) -> Self:
        predicate = _element("SimplePredicate", field=name, operator=operator, value=value)
        return cls(predicate, _if_present(name, _call(operator, Variable(name), value), False))

    @classmethod
    def is_among(cls, name: str, texts: Sequence[str]) -> Self:
        for text in texts:
            # An array has no way to spell a backslash just before its closing quote.
            if text.endswith("\\"):
                raise InputError(
                    f"PMML cannot hold the category {quoted(text)}, which ends in a backslash."
                )
        items = " ".join('"{}"'.format(text.replace('"', '\\"')) for text in texts)
        array = _element("Array", text=items, n=len(texts), type="string")
        predicate = _element("SimpleSetPredicate", array, field=name, booleanOperator="isIn")
        return cls(predicate, _if_present(name, _call("isIn", Variable(name), *texts), False))

    @classmethod
    def joined(cls, operator: str, conditions: Sequence[Self]) -> Self:
        """`operator` is "and" or "or". With no conditions, "and" always passes and "or" never."""
        if not conditions:
            passes = operator == "and"
            return cls(_element(str(passes)), _call("not", not passes))
        if len(conditions) == 1:
            return conditions[0]
        predicates, expressions = zip(*conditions, strict=True)
        predicate = _element("CompoundPredicate", *predicates, booleanOperator=operator)
        return cls(predicate, _call(operator, *expressions))


class _Attribute(NamedTuple):
    """A line of the scorecard. The first whose condition passes gives the column's points."""

    condition: _Condition
    points: float | Expression

    def element(self) -> Element:
        if isinstance(self.points, Expression):
            score = _element("ComplexPartialScore", _printed(self.points))
            return _element("Attribute", self.condition.predicate, score)
        return _element("Attribute", self.condition.predicate, partialScore=float(self.points))


def _first_points(attributes: Sequence[_Attribute]) -> Any:
    """The expression for the points that these lines of a scorecard give."""
    tests = [attribute.condition.expression for attribute in attributes[:-1]]
    return first_of(tests, [attribute.points for attribute in attributes])


@dataclass(frozen=True, eq=False)
class _Mapped(Expression):
    """The number that a table lists for a field's value, or else 0."""

    field: Variable
    table: dict[str, float]
    missing: float = 0.0

    def element(self) -> Element:
        rows = (
            _element("row", _element("key", text=key), _element("value", text=value))
            for key, value in self.table.items()
        )
        return _element(
            "MapValues",
            _element("FieldColumnPair", field=self.field.name, column="key"),
            _element("InlineTable", *rows),
            outputColumn="value",
            dataType="double",
            defaultValue=0,
            mapMissingTo=self.missing,
        )


class _Fields:
    """It collects the `outputs`, and the `derived` fields that they and the attributes read."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.outputs: list[Element] = []
        self.derived: list[Element] = []
        self._field_numbers = count(1)

    def characteristic(self, part: Part, alias: str) -> Element:
        """`alias` is a name for the column's cell once it has been read."""
        attributes = self._attributes(part.points, alias)
        ranking, for_reasons = self._program.ranking, {}
        if ranking:
            # JPMML takes points that equal the baseline for a reason, so it lies a hair past them.
            hair = ranking.least_harm if ranking.worse == "high" else -ranking.least_harm
            code = ranking.labels[part.column].code
            for_reasons = {"reasonCode": code, "baselineScore": part.mean + hair}
        if ranking and ranking.falls_back is not None:
            # No field can read a characteristic's points, so they are worked out once more.
            self._derive(part.name, _first_points(attributes))
        elements = (attribute.element() for attribute in attributes)
        return _element("Characteristic", *elements, name=part.column, **for_reasons)

    def _attributes(self, points: Any, alias: str) -> list[_Attribute]:
        match points:
            case ByCategory():
                return self._category_attributes(points, alias)
            case ByNumber(value=Piecewise() as piecewise):
                return self._number_attributes(points, piecewise, alias)
            case ByCell() | Operation("+"):
                return [_Attribute(_Condition.joined("and", []), self._field_of(points, alias))]
        raise unprintable(points, "PMML")

    def _field_of(self, points: Any, stem: str) -> Variable:
        """A derived field for points that are more than one lookup of one column."""
        [name] = self._program.namer.unused([f"{stem} {next(self._field_numbers)}"])
        match points:
            case Operation("+", addends):
                value = joined("+", [self._field_of(addend, stem) for addend in addends])
            case ByCell():
                cell = self._field_of(joined("+", points.coordinates), stem)
                whole = self._derive(f"{name} cell", cell, "integer")
                cells = [f"{code:.0f}" for code in points.cells.tolist()]
                value = _Mapped(whole, dict(zip(cells, points.values.tolist(), strict=True)))
            case ByCategory(otherwise=0.0):  # Nested ifs would be huge for thousands of groups.
                key, values = f"{name} key", points.by_category
                spellings = self._derive_key(points, key).items()
                table = {text: values[label] for label, texts in spellings for text in texts}
                value = _Mapped(Variable(key), table, missing=values.get("", 0.0))
            case _:
                value = _first_points(self._attributes(points, f"{name} key"))
        return self._derive(name, value)

    def _number_attributes(
        self, lookup: ByNumber, piecewise: Piecewise, alias: str
    ) -> list[_Attribute]:
        name = lookup.column.name
        if is_date(lookup.column):
            self._derive_days(name, alias)
            name = alias
        attributes = [_Attribute(_Condition.is_missing(name), lookup.missing)]
        for code, points in lookup.special_numbers.items():
            value = float(math.floor(code) if is_date(lookup.column) else code)
            attributes.append(_Attribute(_Condition.compared(name, "equal", value), points))

        ends, values = piecewise.ends.tolist(), piecewise.polynomials(Variable(name))
        for start, end, points in zip([None, *ends], [*ends, None], values, strict=True):
            tests = []
            if start is not None:
                has_started = [_Condition.compared(name, "greaterOrEqual", start)]
                if single := piecewise.single_below(start):
                    has_started.append(_Condition.compared(name, "equal", single))
                tests.append(_Condition.joined("or", has_started))
            if end is not None:
                tests.append(_Condition.compared(name, "lessThan", end))
                if single := piecewise.single_below(end):
                    tests.append(_Condition.compared(name, "notEqual", single))
            attributes.append(_Attribute(_Condition.joined("and", tests), points))
        return attributes

    def _derive_days(self, column: str, alias: str) -> None:
        """The day in UTC, from 1970. Cuts are whole days, so the time counts only with a zone."""
        text, date = Variable(column), f"{alias} as a date"
        self._derive(date, _if_present(column, _call("substring", text, 1, 10)), "date")
        has_zone = _call("matches", text, _ZONED_TIME)
        groups = {"hour": "$1", "minute": "$2", "zone hours": "$4", "zone minutes": "0$5"}
        for name, group in groups.items():
            digits = _call("if", has_zone, _call("replace", text, _ZONED_TIME, group), "0")
            self._derive(f"{alias} {name}", _if_present(column, digits))
        hour, minute, zone_hours, zone_minutes = (Variable(f"{alias} {name}") for name in groups)
        is_west = _call("equal", _call("replace", text, _ZONED_TIME, "$3"), "-")
        offset = (zone_hours * 60.0 + zone_minutes) * _call("if", is_west, -1.0, 1.0)
        carried_days = _call("floor", (hour * 60.0 + minute - offset) / _MINUTES_A_DAY)
        days = _call("dateDaysSinceYear", Variable(date), 1970) + carried_days
        self._derive(alias, _if_present(date, days))

    def _derive_key(self, lookup: ByCategory, alias: str) -> dict[str, list[str]]:
        """Derive the field `alias` from a cell, and return the keys that mean each category.

        A cell is trimmed and, unless its capitals matter, put in lower case.
        """
        name, categories = lookup.column.name, lookup.keys.categories
        is_cased = any(category != category.casefold() for category in categories)
        key = _call("trimBlanks", Variable(name))
        key = key if is_cased else _call("lowercase", key)
        self._derive(alias, _if_present(name, key), "string")

        listed = listed_spellings(lookup.column, lookup.keys)
        indices = {text.strip(): index for text, index in listed.items()}
        # A double is made text in Java's way. Of 1.1 and 1.10, it means the first.
        for numeral in sorted(filter(is_numeral, indices), key=len):
            if as_double := in_java(numeral):
                indices.setdefault(as_double, indices[numeral])
        spellings: dict[str, set[str]] = {category: set() for category in categories}
        for text, index in indices.items():
            spellings[categories[index]].add(text if is_cased else text.lower())
        return {category: sorted(texts) for category, texts in spellings.items()}

    def _category_attributes(self, lookup: ByCategory, alias: str) -> list[_Attribute]:
        spellings, values, attributes = self._derive_key(lookup, alias), lookup.by_category, []
        for group in lookup.groups or [[category] for category in spellings]:
            tests = [_Condition.is_missing(alias)] if "" in group else []
            if texts := sorted(text for category in group for text in spellings[category]):
                tests.append(_Condition.is_among(alias, texts))
            attributes.append(_Attribute(_Condition.joined("or", tests), values[group[0]]))
        return [*attributes, _Attribute(_Condition.joined("and", []), lookup.otherwise)]

    def add_outputs(self) -> None:
        program, outputs = self._program, self._program.outputs
        self._output(program.sums[0].name, "double", feature="predictedValue")
        level_type = _DATA_TYPES[type(program.levels[0])]
        for step in program.steps:
            for name, value in step.assignments():
                is_level = name in (outputs.prediction, *outputs.ends)
                self._output(name, level_type if is_level else "double", value)
        if program.ranking:
            self._add_reasons(program.ranking)

    def _add_reasons(self, ranking: Ranking) -> None:
        """A Scorecard ranks from one baseline, the mean, so the other ranking is spelt out."""
        outputs = self._program.outputs
        if ranking.falls_back is None:
            for rank, name in enumerate(outputs.reasons, 1):
                self._output(name, "string", feature="reasonCode", rank=rank)
        else:
            by_mean = self._program.namer.unused([f"{n} (from the mean)" for n in outputs.reasons])
            fields = zip(outputs.reasons, by_mean, self._ranked_shortfalls(ranking), strict=True)
            for rank, (name, usual, fallback) in enumerate(fields, 1):
                self._output(usual, "string", feature="reasonCode", rank=rank, isFinalResult=False)
                chosen = _call("if", ranking.falls_back, fallback, Variable(usual))
                self._output(name, "string", chosen)

        labels = [label for label in ranking.labels.values() if label.wording]
        for name, reason in zip(outputs.wordings, outputs.reasons, strict=False):
            tests = [_call("equal", Variable(reason), label.code) for label in labels]
            wording = _nested_ifs(tests, [label.wording for label in labels])
            self._output(name, "string", _if_present(reason, wording))

    def _ranked_shortfalls(self, ranking: Ranking) -> Iterator[Expression]:
        """For each reason, the code of the largest shortfall that no earlier reason has taken."""
        codes = [ranking.labels[column].code for column in ranking.shortfalls]
        remaining = list(ranking.shortfalls.values())
        for reason in self._program.outputs.reasons:
            stems = [f"{reason} (shortfall {n})" for n in range(1, len(codes) + 1)]
            *names, largest_name, chosen_name = self._program.namer.unused(
                [*stems, f"{reason} (largest shortfall)", f"{reason} (from the best)"]
            )
            shortfalls = list(map(self._derive, names, remaining))
            largest = self._derive(largest_name, _call("max", 0.0, *shortfalls))
            code = _nested_ifs([shortfall >= largest for shortfall in shortfalls], codes)
            if_harmful = _call("if", largest > ranking.least_harm, code)
            chosen = self._derive(chosen_name, if_harmful, "string")
            yield chosen
            remaining = [
                _if_present(chosen_name, _call("if", _call("equal", chosen, code), 0.0, value), 0.0)
                for code, value in zip(codes, shortfalls, strict=True)
            ]

    def _derive(self, name: str, value: Any, data_type: str = "double") -> Variable:
        optype = "categorical" if data_type == "string" else "continuous"
        self.derived.append(
            _element("DerivedField", _printed(value), name=name, optype=optype, dataType=data_type)
        )
        return Variable(name)

    def _output(self, name: str, data_type: str, value: Any = None, **attributes: Any) -> None:
        children = [] if value is None else [_printed(value)]
        attributes.setdefault("feature", "transformedValue")
        attributes["optype"] = "continuous" if data_type == "double" else "categorical"
        self.outputs.append(
            _element("OutputField", *children, name=name, **attributes, dataType=data_type)
        )


def _data_fields(parts: Sequence[Part]) -> dict[str, Element]:
    """The field of each column that the parts read, by its name."""
    fields = {}
    for addend in (addend for part in parts for addend in part.addends):
        for lookup in addend.coordinates if isinstance(addend, ByCell) else [addend]:
            if not isinstance(lookup, ByNumber | ByCategory):
                raise unprintable(lookup, "PMML")
            fields[lookup.column.name] = _data_field(lookup)
    return fields


def _data_field(lookup: ByNumber | ByCategory) -> Element:
    column, is_number = lookup.column, isinstance(lookup, ByNumber)
    missing_words = _missing_words(column) if is_number else []
    values = (_element("Value", value=word, property="missing") for word in missing_words)
    is_double = is_number and not is_date(column)
    optype, data_type = ("continuous", "double") if is_double else ("categorical", "string")
    return _element("DataField", *values, name=column.name, optype=optype, dataType=data_type)


def _missing_words(column: Column) -> list[str]:
    """The texts that mean a missing value in a column of numbers or dates."""
    codes = (code for code in column.missing_codes if not re.search(r"\d", code))
    words = {*MISSING_NUMBER_WORDS, *codes}
    forms = {form for word in words for form in (word, word.upper(), word.title())}
    return sorted(forms | {"NaN", "NaT"})


def _printed(value: Any) -> Element:
    match value:
        case Variable(name):
            return _element("FieldRef", field=name)
        case Operation("bounded_exp", (exponent,)):
            return _printed(_call("exp", _call("min", exponent, float(LARGEST_EXPONENT))))
        case Operation("+", operands) if len(operands) > 2:
            return _printed(_call("sum", *operands))
        case Operation(function, operands):
            name = _FUNCTIONS.get(function, function)
            return _element("Apply", *map(_printed, operands), function=name)
        case Case(tests, results):
            return _printed(_nested_ifs(tests, results))
        case _Mapped():
            return value.element()
        case Expression():
            raise unprintable(value, "PMML")
    return _element("Constant", text=value, dataType=_DATA_TYPES.get(type(value), "double"))


def _call(function: str, *operands: Any) -> Operation:
    """A call of one of PMML's own functions."""
    return Operation(function, operands)


def _if_present(name: str, value: Any, *otherwise: Any) -> Operation:
    """Most functions refuse a missing value."""
    return _call("if", _call("isNotMissing", Variable(name)), value, *otherwise)


def _nested_ifs(tests: Sequence[Expression], results: Sequence[Any]) -> Any:
    """The result of the first test that passes, or else the one more result, if there is one."""
    if len(tests) > _MOST_NESTED:
        half = len(tests) // 2
        early = _nested_ifs(tests[: half - 1], results[:half])
        late = _nested_ifs(tests[half:], results[half:])
        return _call("if", joined("or", tests[:half]), early, late)
    otherwise = list(results[len(tests) :])
    for test, result in reversed(list(zip(tests, results, strict=False))):
        otherwise = [_call("if", test, result, *otherwise)]
    return otherwise[0]


def _element(tag: str, *children: Element, text: Any = None, **attributes: Any) -> Element:
    element = Element(tag, {name: _spelt(value) for name, value in attributes.items()})
    element.text = None if text is None else _spelt(text)
    element.extend(children)
    return element


def _spelt(value: Any) -> str:
    if isinstance(value, float):
        return repr(float(value) + 0.0).removesuffix(".0")
    if _NOT_IN_XML.search(text := str(value)):
        raise InputError(f"PMML cannot hold the control character in {quoted(text)}.")
    return text.lower() if isinstance(value, bool) else text
