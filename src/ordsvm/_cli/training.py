"""The commands that start from a training table: fit, compare and expand."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ordsvm._cli import next_steps, options, printing
from ordsvm._cli.files import check_output, check_report, encoder_files, input_files
from ordsvm._cli.help import EVERYDAY, with_headings
from ordsvm._cli.options import training_arguments, with_reading_options
from ordsvm._errors import InputError
from ordsvm._registry import FAMILIES

Loss = StrEnum("Loss", ["squared_hinge", "hinge", "logit"])
Device = StrEnum("Device", ["cpu", "cuda"])
ExpansionFormat = StrEnum("ExpansionFormat", ["libsvm", "vw"])

_METRICS = ", ".join(options.Metric)


@with_headings(
    {
        EVERYDAY: ["--target", "--order", "--output", "--method", "--drop", "--report", "--json"],
        "Columns and rows": [
            "--role",
            "--weight",
            "--weight-kind",
            "--group",
            "--time",
            "--increasing",
            "--decreasing",
            "--encoder",
        ],
        "Scorecards (--method scorecard)": ["--worse", "--max-columns", "--min-share", "--bins"],
        "Models for a paper, with estimates and tests": [
            "--formula",
            "--link",
            "--nominal",
            "--scale",
            "--quadrature",
        ],
        "The search and the fit": [
            "--metric",
            "--max-time",
            "--seed",
            "--parallel",
            "--C",
            "--gamma",
            "--loss",
            "--boundaries",
        ],
        "Other machines and learners": ["--device", "--scheduler", "--from-weights"],
    }
)
@with_reading_options
def fit(
    context: typer.Context,
    table: options.TablePath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    target: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="The column of levels to predict, unless --formula names it."
        ),
    ] = None,
    order: options.Order = None,
    formula: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="The model's terms as an R formula: 'y ~ a * b + ns(age, df=3)'."
        ),
    ] = None,
    nominal: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLS", help="Columns with a separate effect on each threshold, as a,b."
        ),
    ] = None,
    scale: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLS", help="Columns that change the spread of the latent score, as a,b."
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The kind of model. auto tries several, and keeps the best by cross-validation. "
            f"The methods are {', '.join(FAMILIES)}.",
        ),
    ] = "auto",
    C: Annotated[
        float | None,
        typer.Option(
            "--C",
            "-C",
            metavar="NUMBER",
            help="The cost of training errors. A larger C fits the rows more closely, and inf "
            "fits with no penalty. Default: chosen from the data.",
        ),
    ] = None,
    gamma: Annotated[
        float | None,
        typer.Option(
            metavar="NUMBER",
            help="How fast a kernel falls with distance. A smaller gamma gives a smoother model. "
            "Default: chosen from the data.",
        ),
    ] = None,
    loss: Annotated[
        Loss | None,
        typer.Option(
            help="The loss that training minimises. Default: squared_hinge, or hinge for a kernel."
        ),
    ] = None,
    boundaries: options.BoundaryChoice = options.Boundaries.all,
    increasing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLS", help="Columns whose higher values may only raise the score, as a,b."
        ),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLS", help="Columns whose higher values may only lower the score, as a,b."
        ),
    ] = None,
    bins: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The bins for a scorecard, as ordsvm show --save writes them."
        ),
    ] = None,
    max_columns: Annotated[
        int | None, typer.Option(metavar="N", help="Keep at most N columns in a scorecard.")
    ] = None,
    min_share: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="The smallest share of the rows that a scorecard's bin may hold. Default: from "
            "0.01 to 0.05, by the table's size.",
        ),
    ] = None,
    worse: options.Worse = None,
    parallel: Annotated[
        bool | None,
        typer.Option(
            "--parallel/--no-parallel",
            help="Keep the thresholds the same for every row, or let them depend on the row. "
            "Default: the same for every row, unless --method auto finds better.",
            show_default=False,
        ),
    ] = None,
    metric: Annotated[
        options.Metric | None,
        typer.Option(
            metavar="NAME",
            help=f"Predict the levels that do best by this metric: one of {_METRICS}. Default: "
            "rank_mae.",
        ),
    ] = None,
    max_time: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Shorten the search, to finish in about this time."),
    ] = None,
    seed: options.Seed = 0,
    group: options.Group = None,
    time: options.Time = None,
    drop: options.Drop = None,
    role: options.Role = None,
    weight: options.Weight = None,
    weight_kind: options.WeightKind = None,
    link: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The link function of --method logit: logit, probit, cloglog or loglog.",
        ),
    ] = "logit",
    quadrature: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="The points of adaptive quadrature, for a formula with one random intercept. One "
            "point is Laplace's approximation.",
        ),
    ] = 1,
    device: Annotated[
        Device,
        typer.Option(help="Where the kernel methods compute: cpu, or cuda for an NVIDIA GPU."),
    ] = Device.cpu,
    encoder: options.Encoder = None,
    from_weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Do not train, but take the weights that LIBLINEAR or Vowpal Wabbit learned "
            "from the output of ordsvm expand.",
        ),
    ] = None,
    scheduler: options.Scheduler = None,
    report: options.ReportPath = None,
    as_json: options.AsJson = False,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Train a model on a table and save it.

    \b
    Use auto for accuracy, additive for SQL, scorecard for a committee,
    and a formula for a paper:
      ordsvm fit wine.csv --target quality -o wine.ordsvm
      ordsvm fit wine.csv --target quality --method additive -o wine.ordsvm
      ordsvm fit loans.csv --target status --order bad,good \\
          --method scorecard -o loans.ordsvm
      ordsvm fit survey.csv --formula "answer ~ age + sex" -o survey.ordsvm
    """
    arguments = training_arguments(locals())
    del arguments["table"], arguments["from_weights"], arguments["scheduler"]
    if scheduler is not None and (from_weights or report):
        raise InputError("--scheduler cannot be combined with --from-weights or --report.")
    files = input_files(table, scheduler)
    other_inputs = from_weights, bins, *encoder_files(encoder)
    check_output(output, *files, *other_inputs)
    check_report(report, table, output, *other_inputs)

    from ordsvm._reports.summary import screen_blocks
    from ordsvm._train import model_from_weights, train_on_cluster, train_on_file

    if scheduler is not None:
        model = train_on_cluster(scheduler, files, **arguments)
    elif from_weights is not None:
        model = model_from_weights(table, from_weights, **arguments)
    else:
        model = train_on_file(table, **arguments)
    model.save(output)

    fitted, training_rows = model._fitted, model._training_rows
    assert training_rows is not None  # a model that was just trained has them
    if report is not None:
        from ordsvm._reports.findings import write_report
        from ordsvm._reports.overview import Run

        run = Run(warnings=printing.warnings_so_far(context))
        write_report(fitted, training_rows, report, None, {}, run)
    guesses = training_rows.overview.guesses
    if as_json:
        printing.print_json(printing.model_as_json(model) | {"read_as": guesses})
    else:
        blocks = screen_blocks(fitted, {}, training_rows.overview, str(table))
        printing.print_blocks(*blocks, next_steps.after_fit(output, table, reading, scheduler))


@with_headings(
    {
        EVERYDAY: ["--target", "--order", "--drop", "--report", "--json"],
        "Columns and rows": ["--role", "--weight", "--group", "--time"],
        "The comparison": ["--metric", "--max-rows", "--seed"],
    }
)
@with_reading_options
def compare(
    context: typer.Context,
    table: options.TablePath,
    target: options.Target,
    order: options.Order = None,
    metric: Annotated[
        options.Metric | None,
        typer.Option(
            metavar="NAME",
            help=f"Tune and rank the methods by this metric: one of {_METRICS}. Default: rank_mae, "
            "or the AUC if there are two levels.",
        ),
    ] = None,
    max_rows: Annotated[
        int, typer.Option(metavar="N", help="Use a sample of N rows if the table has more.")
    ] = 2000,
    seed: options.Seed = 0,
    group: options.Group = None,
    time: options.Time = None,
    drop: options.Drop = None,
    role: options.Role = None,
    weight: options.Weight = None,
    report: options.ReportPath = None,
    as_json: options.AsJson = False,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Test all methods and baselines on the same folds."""
    arguments = training_arguments(locals())
    check_report(report, table)

    from ordsvm._reports.comparison import comparison_blocks
    from ordsvm._train import compare_methods

    comparison, dataset, run = compare_methods(**arguments, verbose=sys.stderr.isatty())
    if report is not None:
        from ordsvm._reports.pages import write_compare_report

        run = run._replace(warnings=printing.warnings_so_far(context))
        write_compare_report(report, comparison, dataset, run)
    if as_json:
        printing.print_json(asdict(comparison))
    else:
        printing.print_blocks(*comparison_blocks(comparison))


@with_headings(
    {
        EVERYDAY: ["--target", "--order", "--to", "--output"],
        "The binary problem": ["--drop", "--role", "--weight", "--boundaries"],
    }
)
@with_reading_options
def expand(
    table: options.TablePath,
    target: options.Target,
    to: Annotated[
        ExpansionFormat,
        typer.Option(help="The format to write: libsvm for LIBLINEAR, or vw for Vowpal Wabbit."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file of rows to write.")
    ],
    order: options.Order = None,
    boundaries: options.BoundaryChoice = options.Boundaries.all,
    drop: options.Drop = None,
    role: options.Role = None,
    weight: options.Weight = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Write a table as a binary problem for another learner.

    To make a model of the weights that it learns, run ordsvm fit --from-weights with the same
    table and options. That takes only the weights of a plain binary linear model.

    The file's columns count from 1. The features come first, then a column for each boundary
    between levels, and last a constant column whose number is a checksum. By that, fit refuses
    weights that were learned from a different file, except once in 16,384 times.
    """
    arguments = training_arguments(locals())
    del arguments["to"]
    check_output(output, table)

    from ordsvm._train import write_expansion

    write_expansion(**arguments, output=output, is_vw=to is ExpansionFormat.vw)
