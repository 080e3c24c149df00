"""The command that fits a saved model again, to new rows."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ordsvm._cli import next_steps, options, printing
from ordsvm._cli.files import check_report, load_model
from ordsvm._cli.help import EVERYDAY, with_headings
from ordsvm._cli.options import with_reading_options


@with_headings({EVERYDAY: ["--output", "--report", "--json"], "Columns and rows": ["--encoder"]})
@with_reading_options
def refit(
    context: typer.Context,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="MODEL", help="The new model file. It cannot be the old one."
        ),
    ],
    report: options.ReportPath = None,
    as_json: options.AsJson = False,
    encoder: options.Encoder = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Fit a model again to new rows, and say what changed.

    Nothing is searched for. The method, columns, bins, directions, formula and configuration stay
    as they are.
    """
    check_report(report, model, table, output)
    old = load_model(model, encoder, output, table)
    new = old.refit(table, reading=reading, verbose=sys.stderr.isatty())

    from ordsvm._reports.changes import change_blocks, changes_of

    fitted, training_rows = new._fitted, new._training_rows
    assert training_rows is not None  # a model that was just trained has them
    changes = changes_of(old._fitted, fitted, training_rows.sample)
    blocks = list(change_blocks(fitted, changes))
    new.save(output)
    if report is not None:
        from ordsvm._reports.findings import write_report
        from ordsvm._reports.overview import Run

        run = Run(warnings=printing.warnings_so_far(context))
        write_report(fitted, training_rows, report, None, {}, run, blocks)
    if as_json:
        guesses = training_rows.overview.guesses
        printing.print_json(printing.model_as_json(new) | {"read_as": guesses, "changes": changes})
    else:
        printing.print_blocks(*blocks, next_steps.after_fit(output, table, reading, None))
