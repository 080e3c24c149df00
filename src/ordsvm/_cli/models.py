"""The commands that work on a saved model: show, configure and export."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ordsvm._cli import next_steps, options, printing
from ordsvm._cli.files import check_output, cost_file, load_model
from ordsvm._cli.help import EVERYDAY, with_headings
from ordsvm._cli.options import split_lists, with_reading_options
from ordsvm._errors import InputError
from ordsvm._export.formats import FORMATS
from ordsvm._reports.document import Summary

if TYPE_CHECKING:
    from ordsvm._api import Model

Markup = StrEnum("Markup", ["text", "markdown", "latex"])
ExportFormat = StrEnum("ExportFormat", list(FORMATS))  # type: ignore[misc]
Dialect = StrEnum("Dialect", ["sqlite", "duckdb", "postgres"])


@with_headings(
    {
        EVERYDAY: ["--format", "--save", "--json"],
        "Points": ["--base-points", "--base-odds", "--pdo", "--boundary", "--worse"],
        "Models with estimates and tests": ["--reference", "--effects", "--profiles"],
    }
)
def show(
    model: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL",
            help="A model file, or several to show their estimates side by side.",
        ),
    ],
    base_points: options.BasePoints = None,
    base_odds: options.BaseOdds = None,
    pdo: options.Pdo = None,
    boundary: options.Boundary = None,
    worse: Annotated[
        options.End | None,
        typer.Option(help="Which end of the levels is worse, and gets fewer points. Default: low."),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL=CATEGORY",
            help="The category with which the column's other categories are compared.",
        ),
    ] = None,
    effects: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Show the average marginal effects over this table's rows."
        ),
    ] = None,
    profiles: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Show the probabilities of this table's rows, with intervals."
        ),
    ] = None,
    markup: Annotated[
        Markup | None,
        typer.Option(
            "--format",
            help="Print all of the model, and not just a screen. For a model with estimates, "
            "markdown and latex give the table for a paper.",
        ),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the scorecard to a .csv or .xlsx file, and print nothing."
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what a model is, how good it is and what matters most."""
    from ordsvm._api import Model, load
    from ordsvm._model.configuring import with_scaling

    saved, *others = [load(path) for path in model]
    references = _references_from(reference or [])
    worse_end = worse and worse.value
    fitted = with_scaling(saved._fitted, base_points, base_odds, pdo, boundary, worse_end)
    shown, is_scaled = Model(fitted), fitted is not saved._fitted
    if others and (is_scaled or effects or profiles or save or as_json):
        raise InputError("With several models, show takes only --reference and --format.")
    if save or is_scaled:
        scorecard = shown.scorecard()  # this refuses a model that has none
    if save:
        from ordsvm._reports.csv_output import write_card

        check_output(save, *model)
        write_card(scorecard, save)
        return

    frames = _probability_frames(shown, effects, profiles)
    if as_json:
        printing.print_json(
            printing.model_as_json(shown)
            | printing.details_as_json(shown, references)
            | {name: printing.frame_as_json(frame) for name, frame in frames.items()}
        )
        return
    if frames:
        from ordsvm._reports.marginal import probability_table

        summary = Summary([probability_table(frame) for frame in frames.values()])
    else:
        summary = shown.summary(*others, names=[path.stem for path in model], reference=references)
    if markup is not None:
        print(getattr(summary, f"to_{markup.value}")())
    elif frames or others:
        print(summary)
    else:
        printing.print_blocks(*summary._brief, next_steps.after_show(model[0], fitted))


def _references_from(items: Sequence[str]) -> dict[str, str]:
    """The reference categories that --reference gives, by column."""
    for item in items:
        if "=" not in item:
            raise InputError(f"--reference takes COL=CATEGORY, as in region=North, not {item!r}.")
    return dict(item.split("=", 1) for item in items)


def _probability_frames(
    model: "Model", effects: Path | None, profiles: Path | None
) -> dict[str, Any]:
    """The frames that --effects and --profiles ask for, under their names in the JSON."""
    frames = {}
    if effects:
        frames["marginal_effects"] = model.marginal_effects(effects)
    if profiles:
        probabilities = model.predict_proba(profiles, intervals=True)
        # Python counts rows from 0, and the commands count them from 1.
        frames["profiles"] = probabilities.assign(row=probabilities["row"] + 1)
    return frames


@with_headings(
    {
        EVERYDAY: ["--output", "--worse"],
        "Decisions": ["--approve", "--cutoffs", "--cost", "--reasons"],
        "Points": ["--base-points", "--base-odds", "--pdo", "--boundary"],
        "New rows with known levels": ["--calibration", "--recalibrate", "--encoder"],
    }
)
@with_reading_options
def configure(
    model: options.ModelPath,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="MODEL", help="The file to write the copy to."),
    ],
    base_points: options.BasePoints = None,
    base_odds: options.BaseOdds = None,
    pdo: options.Pdo = None,
    boundary: options.Boundary = None,
    worse: options.Worse = None,
    cost: options.Cost = None,
    cutoffs: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="A cut-off for each boundary between levels, in points if the model has them and "
            "otherwise as scores. A row exactly on a cut-off gets the lower level.",
        ),
    ] = None,
    approve: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Set the cut-off that approves this share of the held-out rows, such as 0.7.",
        ),
    ] = None,
    reasons: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A table of reason codes, with the headings column, code and wording.",
        ),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE",
            help="Rows that have the target and that training did not see. They replace the "
            "model's held-out rows.",
        ),
    ] = None,
    recalibrate: Annotated[
        bool,
        typer.Option(
            "--recalibrate",
            help="Also fit the probabilities to the rows of --calibration. Scores, points and "
            "cut-offs stay.",
        ),
    ] = False,
    encoder: options.Encoder = None,
    *,
    reading: options.ReadingOptions,
) -> None:
    """Save a copy of a model with points, cut-offs, reasons or new probabilities."""
    from ordsvm._reports.policy import what_recalibrating_did
    from ordsvm._reports.summary import policy_blocks

    changes: dict[str, Any] = {
        "base_points": base_points,
        "base_odds": base_odds,
        "pdo": pdo,
        "boundary": boundary,
        "worse": worse and worse.value,
        "cost": cost,
        "cutoffs": None if cutoffs is None else split_lists([cutoffs]),
        "approve": approve,
        "reasons": reasons,
        "calibration": calibration,
    }
    if not recalibrate and all(value is None for value in changes.values()):
        raise InputError("Nothing is given to store. See ordsvm configure --help for the options.")
    original = load_model(model, encoder, output, reasons, calibration, cost_file(cost))
    copy = original.configure(**changes, recalibrate=recalibrate, reading=reading)
    copy.save(output)
    blocks = list(policy_blocks(copy._fitted))
    if recalibrate:
        blocks.append(what_recalibrating_did(original._fitted, copy._fitted))
    printing.print_blocks(*blocks, f"Saved {output}")


@with_headings(
    {
        EVERYDAY: ["--output", "--to"],
        "SQL and SAS": ["--dialect", "--table"],
        "Reasons and ranges": ["--reasons", "--worse", "--coverage", "--by-level"],
    }
)
def export(
    model: options.ModelPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")
    ],
    to: Annotated[
        ExportFormat | None,
        typer.Option(help="The format to write. Default: the one that FILE's suffix names."),
    ] = None,
    dialect: Annotated[
        Dialect | None,
        typer.Option(help="The dialect of SQL. Only a model with dates needs one."),
    ] = None,
    table: Annotated[
        str, typer.Option(metavar="NAME", help="The table that the SQL or SAS code reads.")
    ] = "input",
    reasons: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Also name up to N columns that push each row toward the worse end of the "
            "levels. ONNX cannot do this.",
        ),
    ] = None,
    worse: Annotated[
        options.End | None, typer.Option(help="Which end of the levels is worse, for --reasons.")
    ] = None,
    coverage: options.Coverage = None,
    by_level: options.ByLevel = False,
) -> None:
    """Write a model as ONNX, SQL, SAS or PMML.

    The result includes the model's preprocessing, and runs without Python.
    """
    from ordsvm._api import load

    check_output(output, model)
    load(model).export(
        output,
        to,
        dialect=dialect,
        table=table,
        reasons=reasons,
        worse=worse,
        coverage=coverage,
        by_level=by_level,
    )
