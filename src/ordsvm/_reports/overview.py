"""What a page says of its table: where it came from, and how it was read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ordsvm._columns.roles.role import Column
from ordsvm._io.text import counted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import (
    Block,
    Group,
    Paragraph,
    Styled,
    note,
    scrolling,
    section,
    subheading,
    table,
)
from ordsvm._reports.wording import level_names, shortened

if TYPE_CHECKING:
    from ordsvm._columns.dataset import Dataset

_MOST_KEPT_ROWS = 20_000


class Run(NamedTuple):
    """What only the command or the call knows."""

    source: str = ""
    warnings: Sequence[str] | None = None  # It is None if they were not kept.
    set_aside: Mapping[str, str] = {}  # The columns that the user kept from the model, and why.


def name_of(table: object) -> str:
    """A file's name without its folder, which those who get the page need not know."""
    name = Path(table).name if isinstance(table, str | os.PathLike) else ""
    return "standard input" if name == "-" else name


@dataclass(frozen=True, eq=False)
class Overview:
    source: str
    target: str
    levels: list[str]
    n_rows: int
    period: tuple[str, str] | None
    columns: dict[str, str]  # How each column that is used was read.
    level_sizes: list[int] = field(default_factory=list)  # It is empty if they are not known.
    is_weighted: bool = False
    guesses: Mapping[str, str] = field(default_factory=dict)  # These are about the file.
    left_out: dict[str, str] = field(default_factory=dict)  # Why each other column is not used.

    @classmethod
    def of_model(cls, fitted: FittedModel, source: str, n_rows: int, period: Any = None) -> Self:
        columns = {column.name: column.description for column in fitted.columns}
        return cls(source, fitted.target, level_names(fitted), n_rows, period, columns)

    @classmethod
    def of(
        cls, dataset: "Dataset", used: Sequence[Column], run: Run, is_scorecard: bool = False
    ) -> Self:
        levels = [str(level) for level in dataset.scale.levels.tolist()]
        columns = {column.name: column.description for column in used}
        why_unused = "earns no points" if is_scorecard else "empty, constant, or an identifier"
        useless = {
            column.name: why_unused for column in dataset.columns if column.name not in columns
        }
        return cls(
            source=run.source,
            target=dataset.target,
            levels=levels,
            n_rows=len(dataset.ranks),
            period=dataset.period,
            level_sizes=np.bincount(dataset.ranks, minlength=len(levels)).tolist(),
            is_weighted=bool((dataset.weights != 1).any()),
            guesses=dataset.guesses,
            columns=columns,
            left_out={**run.set_aside, **useless},
        )


class TrainingRows(NamedTuple):
    """What a model that was just trained keeps of its rows, for its page. It is never saved."""

    overview: Overview
    sample: "Dataset"

    @classmethod
    def of(cls, fitted: FittedModel, dataset: "Dataset", run: Run) -> Self:
        overview = Overview.of(dataset, fitted.columns, run, fitted.is_scorecard)
        if overview.n_rows > _MOST_KEPT_ROWS:
            kept = np.random.default_rng(0).choice(overview.n_rows, _MOST_KEPT_ROWS, replace=False)
            dataset = dataset.take(kept)
        return cls(overview, dataset)


def header_of(overview: Overview, kind: str) -> Block:
    """The top of a page. `kind` is the line above its title."""
    facts = [overview.source] if overview.source else []
    if overview.n_rows:
        facts.append(counted(overview.n_rows, "row"))
    if overview.period:
        facts.append(" to ".join(overview.period))
    facts.append(f"{counted(len(overview.columns), 'column')} used")
    spans = [span for fact in facts for span in (fact, " · ")]
    lowest, highest = shortened(overview.levels[0], 40), shortened(overview.levels[-1], 40)
    spans += [f"{len(overview.levels)} levels, from ", lowest, " up to ", highest]
    title = Paragraph("Predicting ", overview.target, element="h1")
    return Group([Paragraph(kind, style="kind"), title, note(*spans)], "header")


def reading_section(overview: Overview) -> Block:
    guesses = [
        Paragraph(Styled(aspect.capitalize(), style="note"), " ", guess, element="div")
        for aspect, guess in overview.guesses.items()
    ]
    used = table(["Column", "Read as"], overview.columns.items(), n_text_columns=2)
    columns: list[Block] = [subheading("Columns used"), scrolling(used, "columns")]
    if overview.left_out:
        left_out = table(["Column", "Why"], overview.left_out.items(), n_text_columns=2)
        columns += [subheading("Columns left out"), scrolling(left_out, "left-out")]
    levels: list[Block] = [
        subheading("Levels, lowest first"),
        scrolling(_levels_table(overview), "levels"),
    ]
    return section(
        "reading",
        "How the table was read",
        note("Check that this matches what you know of the data."),
        Group(guesses, style="guesses"),
        Group([Group(columns), Group(levels)], style="pair"),
    )


def _levels_table(overview: Overview) -> Block:
    if not overview.level_sizes:
        return table(["Level"], ([level] for level in overview.levels))
    largest = max(overview.level_sizes)
    rows = (
        [level, f"{size:,}", Styled(bar=size / largest)]
        for level, size in zip(overview.levels, overview.level_sizes, strict=True)
    )
    return table(["Level", "Rows", ""], rows)
