"""The commands that write a CSV with lines for each row of a table: predict and explain.

They read and write in batches, so a table may be larger than memory.
"""

from typing import Annotated

import typer

from ordsvm._cli import options
from ordsvm._cli.files import cost_file, input_files, load_model, write_chunks
from ordsvm._cli.help import EVERYDAY, with_headings
from ordsvm._cli.options import split_lists, with_reading_options
from ordsvm._errors import InputError
from ordsvm._io.reading import Reading


@with_headings(
    {
        EVERYDAY: ["--output", "--keep"],
        "Decisions and ranges": ["--cost", "--coverage", "--by-level"],
        "Other machines": ["--scheduler", "--encoder"],
    }
)
@with_reading_options
def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.Output = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Input columns to copy to the output, as a,b."),
    ] = None,
    cost: options.Cost = None,
    coverage: options.Coverage = None,
    by_level: options.ByLevel = False,
    scheduler: options.Scheduler = None,
    encoder: options.Encoder = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Write a CSV of each row's level, score and probabilities."""
    from ordsvm._model.configuring import with_cost
    from ordsvm._reports.csv_output import prediction_csv

    how_to_read, kept_columns = Reading.of(reading), split_lists(keep)
    files = input_files(table, scheduler)
    fitted = load_model(model, encoder, output, *files, cost_file(cost))._fitted
    fitted = with_cost(fitted, cost).with_ranges(coverage, by_level)
    if scheduler is None:
        chunks = prediction_csv(fitted, table, kept_columns, how_to_read)
    else:
        from ordsvm._dask.tables.predicting import prediction_csv_on

        chunks = prediction_csv_on(scheduler, fitted, files, kept_columns, how_to_read, encoder)
    write_chunks(chunks, output)


@with_headings(
    {
        EVERYDAY: ["--output", "--top", "--importance"],
        "Reasons for a decision": ["--reasons", "--worse"],
        "Text columns": ["--encoder"],
    }
)
@with_reading_options
def explain(
    model: options.ModelPath,
    table: options.TablePath,
    output: options.Output = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Show each row's N largest contributions, and the sum of the others."
        ),
    ] = None,
    worse: Annotated[
        options.End | None,
        typer.Option(help="List only the columns that push a row toward this end of the levels."),
    ] = None,
    reasons: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="List up to N columns that push a row toward the worse end of the levels, as "
            "--worse or the model names it.",
        ),
    ] = None,
    importance: Annotated[
        bool, typer.Option("--importance", help="Give each column's overall importance instead.")
    ] = False,
    encoder: options.Encoder = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Write a CSV of what each column adds to each row's score."""
    from ordsvm._reports.csv_output import explanation_csv, importance_csv
    from ordsvm._reports.explanation import lines_asked, showing_progress
    from ordsvm._reports.progress import progress_bar

    if importance and (top, worse, reasons) != (None, None, None):
        raise InputError(
            "--importance ranks all the columns, so it takes no --top, --worse or --reasons."
        )
    how_to_read = Reading.of(reading)
    fitted = load_model(model, encoder, output, table)._fitted
    if importance:
        chunks = importance_csv(fitted, table, how_to_read)
    else:
        n_lines, worse_end = lines_asked(fitted, top, worse and worse.value, reasons)
        chunks = explanation_csv(fitted, table, n_lines, worse_end, how_to_read)
    with showing_progress(lambda: progress_bar(True)):
        write_chunks(chunks, output)
