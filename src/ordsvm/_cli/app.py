"""The list of commands, and how their errors and warnings are shown.

Each command imports the library only when it is run, so that --help is quick.
"""

import errno
import io
import sys
import warnings
from contextlib import suppress
from typing import Annotated, Any

import typer

from ordsvm import __version__
from ordsvm._cli import demo, models, monitoring, predicting, refitting, training
from ordsvm._cli.help import CommandWithHeadings, GroupWithHeadings
from ordsvm._errors import NEXT_FAULT, InputError
from ordsvm._reports.terminal import wrapped_lines
from ordsvm._reports.wording import printable

_BAD_INPUT = 2
_INTERRUPTED = 130  # the status that Typer gives a KeyboardInterrupt
_OUT_OF_MEMORY = (
    "There is not enough memory. Use fewer rows or columns, or raise any limit on this process."
)

# Click does not rewrap a paragraph that starts with \b.
_INTRODUCTION = """Predict ordered levels, such as ratings and grades, with ordinal SVMs.

\b
To begin, run the demo, or train on a table of your own:
  ordsvm demo
  ordsvm fit table.csv --target grade --order low,mid,high -o grade.ordsvm
  ordsvm predict grade.ordsvm new.csv
"""
_COMMANDS: dict[str, list[Any]] = {
    "Train a model": [demo.demo, training.fit, models.show, training.compare],
    "Use it": [predicting.predict, predicting.explain, models.configure, models.export],
    "Check it and keep it current": [monitoring.evaluate, monitoring.drift, refitting.refit],
    "Train with another program": [training.expand],
}

app = typer.Typer(
    cls=GroupWithHeadings,
    help=_INTRODUCTION,
    epilog="For a command's options, run ordsvm COMMAND --help.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _heading, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(cls=CommandWithHeadings, rich_help_panel=_heading)(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"ordsvm {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def run() -> None:
    """Run a command. Bad input ends in one plain message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Each line is written at once, so that a closed pipe or a full disk is noticed here and
        # not as Python exits.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Warnings are held until the end, so that a command that fails prints only its error.
    with warnings.catch_warnings(record=True) as held_warnings:
        try:
            app(prog_name="ordsvm", obj=held_warnings, windows_expand_args=False)
        except SystemExit as ending:
            if ending.code == _INTERRUPTED:
                held_warnings.clear()
            raise
        except Exception as error:
            held_warnings.clear()
            if (message := _message_for(error)) is None:
                raise
            _print_notice("Error", message)
            _abandon_unwritable_output()
            sys.exit(_BAD_INPUT)
        finally:
            for warning in held_warnings:
                _print_notice("Warning", str(warning.message))


def _message_for(error: Exception) -> str | None:
    """What to tell the user, or None for a bug, which should show its traceback."""
    if _is_lack_of_memory(error):
        return _OUT_OF_MEMORY
    if isinstance(error, OSError) and error.strerror:
        prefix = f"Cannot read {error.filename}: " if error.filename else ""
        return f"{prefix}{error.strerror}."
    return str(error) if isinstance(error, InputError | OSError) else None


def _is_lack_of_memory(error: BaseException) -> bool:
    """Earlier errors count too, since a reader takes any error of its library for a bad file."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return error.__context__ is not None and _is_lack_of_memory(error.__context__)


def _abandon_unwritable_output() -> None:
    """Python would otherwise try the write again as it exits, and print a second error."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _print_notice(kind: str, message: str) -> None:
    faults = map(printable, message.split(NEXT_FAULT))
    notice = f"{kind}: {NEXT_FAULT.join(faults)}"
    # A log keeps each notice on one line. An error may end in a command, which must stay whole.
    if kind == "Warning" and sys.stderr is not None and sys.stderr.isatty():
        notice = "\n".join(part for line in notice.split("\n") for part in wrapped_lines(line))
    print(notice, file=sys.stderr)
