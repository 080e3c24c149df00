"""The options that several commands share, and how their text becomes Python's values."""

import csv
import inspect
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ordsvm._errors import InputError
from ordsvm._io.formats import REGISTRY
from ordsvm._registry import ROLES
from ordsvm._reports.wording import MEASURES

Boundaries = StrEnum("Boundaries", ["all", "adjacent"])
End = StrEnum("End", ["low", "high"])
Metric = StrEnum("Metric", list(MEASURES))  # type: ignore[misc]
ReadingOptions = dict[str, Any]  # the `reading` argument of the API

# Files

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file that ordsvm fit wrote.")
]
TablePath = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A CSV, Excel, Parquet or other table file, or - for standard input."
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write to this file instead of standard output."
    ),
]
ReportPath = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a report as an HTML page.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for scripts.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Work on the Dask cluster at this address, or give 'local' to start one. TABLE may "
        "then be a folder or a quoted pattern.",
    ),
]
Encoder = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The sentence model that encodes text columns: a name on Hugging Face, or a folder.",
    ),
]

# The training table

Target = Annotated[str, typer.Option(metavar="COL", help="The column of levels to predict.")]
Order = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,C", help="The levels, lowest first. Levels that are numbers need no order."
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COLS", help="Columns to leave out, as a,b.")
]
Role = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL=ROLE",
        help=f"Read a column as one of {', '.join(ROLES)}. To give an ordered column's values, "
        "write COL=ordered:A,B,C.",
    ),
]
Weight = Annotated[
    str | None, typer.Option(metavar="COL", help="A column of counts or sampling weights.")
]
WeightKind = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="'counts' if a weight of 2 stands for two rows, or 'sampling' if only the weights' "
        "ratios matter. Default: guessed from the table.",
    ),
]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COL",
        help="Keep rows with the same value of this column, such as a customer's, in one fold of "
        "the cross-validation.",
    ),
]
Time = Annotated[
    str | None,
    typer.Option(
        metavar="COL",
        help="A column of dates or numbers. Cross-validation then trains on earlier rows and "
        "tests on later ones.",
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The random seed for splitting into folds.")]
BoundaryChoice = Annotated[
    Boundaries,
    typer.Option(
        help="Which thresholds a row must keep its margin from: all of them, or only the two "
        "beside its level."
    ),
]

# Points and decisions

BasePoints = Annotated[
    float | None,
    typer.Option(
        metavar="POINTS",
        help="Scale the score to points, with this total at the base odds. It is usually 600.",
    ),
]
BaseOdds = Annotated[
    float | None,
    typer.Option(
        metavar="ODDS",
        help="The odds of a better level against a worse one at the base points. They are "
        "usually 50, which means 50 to 1.",
    ),
]
Pdo = Annotated[
    float | None,
    typer.Option(metavar="POINTS", help="The points that double the odds. They are usually 20."),
]
Boundary = Annotated[
    str | None,
    typer.Option(
        metavar="LEVEL",
        help="Take the odds at the boundary just above this level. Default: the middle boundary.",
    ),
]
Worse = Annotated[
    End | None,
    typer.Option(
        help="Which end of the levels is worse. It gets fewer points, and a row's reasons are "
        "the columns that push the row toward it."
    ),
]
Cost = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="Predict the level of least expected cost. Give absolute, squared, zero_one, "
        "balanced, or a file with a matrix of costs.",
    ),
]
Coverage = Annotated[
    float | None,
    typer.Option(
        metavar="CHANCE",
        help="Give each row a range of levels that holds its true level with this chance, such "
        "as 0.9.",
    ),
]
ByLevel = Annotated[
    bool,
    typer.Option("--by-level", help="Make --coverage hold among the rows of each true level too."),
]


def _parameter(
    name: str, kind: Any, metavar: str | None, meaning: str, default: Any = None
) -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=meaning)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def _guessed(name: str, metavar: str, meaning: str, kind: Any = str) -> inspect.Parameter:
    return _parameter(name, kind | None, metavar, f"{meaning} Default: guessed.")


_READING_PARAMETERS = [
    _guessed("format", "FORMAT", f"The table's file format: one of {', '.join(REGISTRY)}."),
    _guessed("encoding", "NAME", "The file's text encoding, such as utf-8 or cp1250."),
    _guessed("separator", "TEXT", "The text between cells, or the word tab or space."),
    _guessed("header", "LINE", "The line that holds the column names, or 0 if none does.", int),
    _guessed("sheet", "NAME", "The sheet to read from a workbook."),
    _guessed("decimal", "MARK", "The decimal mark, '.' or ','."),
    _guessed("date_order", "ORDER", "How to read a date such as 01/02/03: dmy, mdy or ymd."),
    _parameter(
        "missing",
        list[str] | None,
        "[COL=]A,B",
        "Codes that stand for a missing value, in one column or in all.",
    ),
    _parameter("skip_bad_rows", bool, None, "Leave out damaged rows, and say how many.", False),
]
READING_OPTIONS = ["--" + parameter.name.replace("_", "-") for parameter in _READING_PARAMETERS]
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a table, which it receives as one dict, `reading`."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        reading = {option.name: arguments.pop(option.name) for option in _READING_PARAMETERS}
        reading["separator"] = _SEPARATORS.get(reading["separator"], reading["separator"])
        reading["missing"] = _missing_codes_from(reading["missing"])
        command(**arguments, reading=reading)

    # Typer learns a command's options from its signature and its annotations.
    declared = dict(inspect.signature(command).parameters)
    del declared["reading"]
    parameters = [*declared.values(), *_READING_PARAMETERS]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def training_arguments(command_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `train` that stand for a command's options of the same names."""
    parsers: dict[str, Callable[[Any], Any]] = {
        "order": _levels_from,
        "drop": split_lists,
        "increasing": split_lists,
        "decreasing": split_lists,
        "nominal": _terms_from,
        "scale": _terms_from,
    }
    for_the_command = {"context", "output", "report", "as_json"}
    arguments: dict[str, Any] = {}
    for name, value in command_arguments.items():
        if name in for_the_command:
            continue
        if name == "role":
            arguments["roles"] = roles_from(value)
        elif name in parsers and value is not None:
            arguments[name] = parsers[name](value)
        else:
            arguments[name] = value.value if isinstance(value, StrEnum) else value
    return arguments


def split_lists(lists: list[str] | None) -> list[str]:
    """The items of comma-separated lists. An item that holds a comma goes in double quotes."""
    items = []
    for text in lists or []:
        line = text.replace("\n", " ").replace("\r", " ")
        items += next(csv.reader([line], skipinitialspace=True))
    return [item.strip() for item in items if item.strip()]


def roles_from(lists: list[str] | None) -> dict[str, str | list[str]]:
    """The roles that --role gives, by column.

    The values after `ordered:` run to the end of their option, or to the next COL=ROLE in it.
    """
    roles: dict[str, str | list[str]] = {}
    for text in lists or []:
        open_order: list[str] | None = None  # the list that further values belong to
        # A quote opens an item only after a comma, so a quoted first value needs one before it.
        with_comma = re.sub(r'(?i)(=\s*ordered:)\s*"', r'\1,"', text)
        for item in split_lists([with_comma]):
            name, _, role = (part.strip() for part in item.rpartition("="))
            if start_of_order := re.fullmatch(r"(?i)(.+?)\s*=\s*ordered:\s*(.*)", item):
                column, first_value = start_of_order.groups()
                open_order = [first_value] if first_value else []
                roles[column] = open_order
            elif open_order is not None and not (name and role.lower() in ROLES):
                open_order.append(item)
            elif name:
                roles[name] = role.lower()
                open_order = None
            else:
                raise InputError(
                    "--role takes COL=ROLE, as in zip=category or size=ordered:S,M,L, "
                    f"not {item!r}."
                )
    return roles


def _levels_from(order: str) -> list[Any]:
    """The levels that --order gives. Plain numbers become numbers, as they would without it."""
    texts = split_lists([order])
    if len(texts) < 2:
        raise InputError("--order needs two or more levels with commas between, as in low,high.")
    for number_type in (int, float):
        with suppress(ValueError):
            numbers = [number_type(text) for text in texts]
            if all(map(_is_plain_number, texts, numbers)):
                return numbers
    return texts


def _is_plain_number(text: str, number: float) -> bool:
    """Whether the text is how the number is printed. "007" and "inf" are words."""
    return text in (str(number), f"{number:g}") and math.isfinite(number)


def _terms_from(lists: list[str]) -> list[str]:
    """The items of --nominal or --scale. A formula or a function's call is not cut at commas."""
    terms = []
    for text in lists:
        if re.search(r"^\s*~|\w\([^)]*,", text):
            terms.append(text)
        else:
            terms += split_lists([text])
    return terms


def _missing_codes_from(lists: list[str] | None) -> dict[str | None, list[str]] | None:
    """The codes that --missing gives, by column. Those for every column are under None."""
    codes: dict[str | None, list[str]] = {}
    for text in lists or []:
        column, _, column_codes = text.rpartition("=")
        codes.setdefault(column.strip() or None, []).extend(split_lists([column_codes]))
    return codes or None
