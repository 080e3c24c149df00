"""The commands that check a model against new rows: evaluate and drift."""

from typing import Annotated, Any

import typer

from ordsvm._cli import options, printing
from ordsvm._cli.files import cost_file, load_model
from ordsvm._cli.help import EVERYDAY, with_headings
from ordsvm._cli.options import split_lists, with_reading_options

_DRIFTED = 3  # the exit status; 1 is a closed pipe, and 2 is bad input

By = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Also measure each segment or period in this column."),
]


@with_headings(
    {
        EVERYDAY: ["--by", "--report", "--json"],
        "Columns and rows": ["--weight", "--weight-kind", "--group", "--encoder"],
        "Comparing with another model": ["--incumbent", "--incumbent-order"],
        "Decisions and ranges": ["--cost", "--coverage", "--by-level"],
    }
)
@with_reading_options
def evaluate(
    context: typer.Context,
    model: options.ModelPath,
    table: options.TablePath,
    weight: options.Weight = None,
    weight_kind: options.WeightKind = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="For the intervals, resample rows with the same value of this column together.",
        ),
    ] = None,
    cost: options.Cost = None,
    by: By = None,
    incumbent: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="A column of another model's grades or scores, to compare with."
        ),
    ] = None,
    incumbent_order: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C",
            help="The incumbent's grades in order, if they are not this model's levels.",
        ),
    ] = None,
    coverage: options.Coverage = None,
    by_level: options.ByLevel = False,
    report: options.ReportPath = None,
    as_json: options.AsJson = False,
    encoder: options.Encoder = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Measure a model on a table that has the true levels."""
    loaded = load_model(model, encoder, report, table, cost_file(cost))
    result: Any = loaded.evaluate(
        table,
        weight=weight,
        weight_kind=weight_kind,
        group=group,
        cost=cost,
        by=by,
        incumbent=incumbent,
        incumbent_order=split_lists([incumbent_order]) if incumbent_order else None,
        coverage=coverage,
        by_level=by_level,
        details=True,
        reading=reading,
    )
    if report is not None:
        from ordsvm._reports.overview import Run, name_of

        result._write_page(
            report, Run(name_of(table), printing.warnings_so_far(context)), model.name
        )
    if as_json:
        printing.print_json(result)
        return
    rows = "rows" if result["weights"] is None else "weighted rows"
    total = sum(map(sum, result["confusion"]))
    title = f"Predictions of {loaded.target} on {total:,.10g} {rows}"
    printing.print_blocks(title, *result.blocks)


@with_headings(
    {
        EVERYDAY: ["--by", "--limit", "--report", "--json"],
        "Columns and rows": ["--weight", "--encoder"],
    }
)
@with_reading_options
def drift(
    context: typer.Context,
    model: options.ModelPath,
    table: options.TablePath,
    by: By = None,
    weight: options.Weight = None,
    limit: Annotated[
        float,
        typer.Option(
            metavar="PSI",
            help="The score or a column has drifted if its population stability index is above "
            "this.",
        ),
    ] = 0.25,
    report: options.ReportPath = None,
    as_json: options.AsJson = False,
    encoder: options.Encoder = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Measure how new rows differ from the training rows.

    The table needs no target. The exit status is 3 if the score or a column has drifted.
    """
    loaded = load_model(model, encoder, report, table)
    result = loaded.drift(table, by=by, weight=weight, limit=limit, reading=reading)
    if report is not None:
        from ordsvm._reports.overview import Run

        result._write_page(report, Run(result.source, printing.warnings_so_far(context)))
    if as_json:
        printing.print_json(result)
    else:
        printing.print_blocks(*result.blocks)
    if result["drifted"]:
        raise typer.Exit(_DRIFTED)
