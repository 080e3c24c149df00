"""A lowered model: all that a printer is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ordsvm._columns.roles.role import Column
from ordsvm._export.expressions import Expression, Stack, Variable, joined, spelt_out
from ordsvm._io.text import fold

POSTGRES_NAME_BYTES = 63


class Part(NamedTuple):
    """The points that one column earns in a sum. `mean` is their mean over the training rows."""

    name: str  # of the variable that holds them
    column: str
    addends: list[Expression]
    mean: float

    @property
    def points(self) -> Any:
        return joined("+", self.addends)


class Sum(NamedTuple):
    """A constant plus its parts. If it `is_explained`, the reasons read each part's variable."""

    name: str
    constant: float
    parts: list[Part]
    is_explained: bool


class Step(NamedTuple):
    """It gives these names to the values of an array."""

    names: Sequence[str]
    array: Expression

    def assignments(self) -> list[tuple[str, Any]]:
        """Each name and its value, for a language without arrays."""
        return list(zip(self.names, spelt_out(self.array), strict=True))


class Steps(list[Step]):
    def define(self, names: Sequence[str], array: Any) -> Any:
        """Add a step, and return the expression that reads its result."""
        self.append(Step(names, array))
        return variables(names)


def variables(names: Sequence[str]) -> Any:
    """The one variable, or an array of several."""
    return Variable(names[0]) if len(names) == 1 else Stack(tuple(map(Variable, names)))


class Label(NamedTuple):
    """What a column is called as a reason."""

    code: str
    wording: str


class Ranking(NamedTuple):
    """A row's reasons are the columns whose harm is above `least_harm`, the largest first.

    Of equal harms, the earlier column's comes first. Where the test `falls_back` passes, the
    columns are ranked by their `shortfalls` instead. The test is None if no row can need that.
    """

    worse: str  # the end of the points that does harm: "low" or "high"
    labels: dict[str, Label]  # of every column
    least_harm: float
    harms: dict[str, Any]  # of the columns that earn points
    shortfalls: dict[str, Any]
    falls_back: Any


class Outputs(NamedTuple):
    """The names of the columns that an export adds to a table."""

    prediction: str
    score: str
    points: str | None
    ends: list[str]  # of a range
    probabilities: list[str]
    reasons: list[str]
    wordings: list[str]  # of the reasons, if the model has any
    shifts: list[str]  # of each boundary, if the thresholds move
    thresholds: list[str]  # as `Model.row_thresholds` gives them, if there are shifts
    log_spread: str | None
    spread: str | None

    @property
    def names(self) -> list[str]:
        names = [self.prediction, self.score, *self.probabilities, self.points, *self.ends]
        names += [*self.reasons, *self.wordings]
        names += [*self.shifts, *self.thresholds, self.log_spread, self.spread]
        return [name for name in names if name is not None]


class Namer:
    """It chooses names that none of the table's columns has."""

    def __init__(self, column_names: Sequence[str]) -> None:
        self._taken = {fold(name) for name in column_names}

    def unused(self, names: list[str]) -> list[str]:
        """These names, all with a prefix if the table has any of them."""
        while any(fold(name) in self._taken for name in names):
            names = [f"ordsvm_{name}" for name in names]
        return names

    def numbered(self, stem: str, count: int) -> list[str]:
        return self.unused([f"{stem}_{number}" for number in range(1, count + 1)])

    def for_columns(self, stem: str, columns: Sequence[str]) -> list[str]:
        """A name for a figure of each column. One that PostgreSQL would cut is numbered as well."""
        names = self.unused([f"{stem}_{column}" for column in columns])
        return [
            name if len(name.encode()) <= POSTGRES_NAME_BYTES else f"ordsvm{number}_{name}"
            for number, name in enumerate(names, 1)
        ]


@dataclass(frozen=True)
class Program:
    """A printer adds up the `sums`, takes the `steps` in order, and then ranks any reasons.

    The first sum is the score, and the others are the shifts and the log of the spread. A program
    that `has_whole_points` is a scorecard: its first sum is the points, as its table has them, and
    its first step derives the score.
    """

    target: str
    levels: list[Any]
    columns: Sequence[Column]
    sums: list[Sum]
    steps: list[Step]
    ranking: Ranking | None
    outputs: Outputs
    has_whole_points: bool
    namer: Namer

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def notes(self) -> list[str]:
        """Sentences for the header of a program that people read."""
        notes = []
        if self.outputs.shifts:
            notes.append(
                "Columns also earn points for the shift of each threshold. These are then sorted."
            )
        if self.outputs.spread:
            notes.append(
                "Columns also earn points for the log of the spread, which divides each margin."
            )
        if self.ranking:
            side = "below" if self.ranking.worse == "low" else "above"
            notes.append(
                f"A reason is a column whose points lie {side} their training mean, the farthest "
                "first."
            )
            notes.append(
                "A row that has none, yet misses the best level, is set against the best points "
                "instead."
            )
        return notes
