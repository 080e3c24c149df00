"""Help pages that list options and commands under headings, with the everyday ones first.

Typer has headings only in its Rich layout, which is slow to import and spends a narrow terminal's
width on boxes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from typer.core import TyperCommand, TyperGroup

from ordsvm._cli.options import READING_OPTIONS

Function = TypeVar("Function", bound=Callable[..., None])
Headings = Mapping[str, Sequence[str]]

EVERYDAY = "Everyday options"
_READING = "Reading the file"
_OTHER = "Other options"
_NAME_WIDTH = 22  # A longer name gets a line to itself, which leaves room for the descriptions.


def with_headings(headings: Headings) -> Callable[[Function], Function]:
    """Name the options, such as "--target", that a command's help lists under each heading.

    The options for reading a table have a heading already. Any others are listed last.
    """

    def decorate(command: Function) -> Function:
        command.headings = headings  # type: ignore[attr-defined]
        return command

    return decorate


class CommandWithHeadings(TyperCommand):
    """A command whose function may have been decorated by `with_headings`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = {}, {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    arguments[parameter.name] = record
                else:
                    options[max(parameter.opts, key=len)] = record
        _write_section(formatter, "Arguments", list(arguments.values()))
        for heading, names in getattr(self.callback, "headings", {}).items():
            _write_section(formatter, heading, [options.pop(name) for name in names])
        reading = [options.pop(name) for name in READING_OPTIONS if name in options]
        _write_section(formatter, _READING, reading)
        _write_section(formatter, _OTHER, list(options.values()))


class GroupWithHeadings(TyperGroup):
    """The program's own page. A command's heading is its `rich_help_panel`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        by_heading: dict[str, list[tuple[str, str]]] = {}
        commands: Mapping[str, Any] = self.commands
        width = max(map(len, commands))
        for name, command in commands.items():
            record = name.ljust(width), command.help.partition("\n")[0]
            by_heading.setdefault(command.rich_help_panel, []).append(record)
        for heading, records in by_heading.items():
            _write_section(formatter, heading, records)
        options = (parameter.get_help_record(ctx) for parameter in self.get_params(ctx))
        _write_section(formatter, "Options", list(filter(None, options)))


def _write_section(formatter: Any, heading: str, records: Sequence[tuple[str, str]]) -> None:
    if records:
        with formatter.section(heading):
            formatter.write_dl(records, col_max=_NAME_WIDTH)
