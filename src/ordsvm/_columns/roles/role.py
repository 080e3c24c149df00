"""What a role must do, and what a model remembers of a column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from ordsvm._columns.formats.format import ColumnType, Format, ParsedColumn
from ordsvm._columns.transforms import Missing, Transform
from ordsvm._columns.values import Numbers, Values
from ordsvm._records import Floats, require


class Refusal(NamedTuple):
    """Rows that a role cannot take, and the parts of the message that names the first of them."""

    holds: str  # what the column should hold
    is_faulty: NDArray[np.bool_]
    fault: str
    advice: str


class Role(ABC):
    """A role takes a parsed column, summarises it, and makes transforms from the summary.

    A column is offered to the roles in falling order of `priority`. Summaries can be added with
    `+`, so that partitions can be summarised apart. A role whose summary would grow with the rows
    sets `is_sampled`, and a cluster then makes that summary from a sample.
    """

    name: ClassVar[str]
    column_type: ClassVar[ColumnType]
    priority: ClassVar[int] = 0
    is_sampled: ClassVar[bool] = False
    recurs: ClassVar[bool] = False  # whether it is a key, of which new rows bring new values

    @property
    def gives(self) -> type[Values]:
        """The class of the values that the column is parsed into."""
        return self.column_type.gives

    @property
    def cased(self) -> tuple[str, ...] | None:
        """The categories that their capitals set apart, if the user has listed the values."""
        return None

    def considers(self, name: str, guessed_type: ColumnType) -> bool:
        """Whether to parse such a column as this role's type, and then ask if the role `suits`."""
        return guessed_type is self.column_type

    def suits(self, column: ParsedColumn, levels: Sequence[Any]) -> bool:
        """Whether the column plainly has this role. `levels` are the target's, lowest first."""
        return True

    def identifies_rows(self, column: ParsedColumn) -> bool:
        """Whether a column that suits this role only labels the rows, and is to be left out."""
        return False

    def with_order(self, name: str, order: Sequence[Any]) -> "Role":
        """The role of a column whose values a user has listed, lowest first."""
        raise NotImplementedError

    def with_encoder(self, model: Any) -> "Role":
        """The role with a sentence model's vectors beside its features, if they apply."""
        return self

    def for_column(self, column: ParsedColumn, levels: Sequence[Any]) -> "Role":
        """The role with whatever all folds and partitions must know of this training column."""
        return self

    def as_registered(self) -> "Role":
        """The role as the registry has it, without what it was told of one training column."""
        return self

    def knowledge(self) -> dict[str, Any]:
        """What `as_registered` forgets, in JSON's types, so that a refit can read alike."""
        return {}

    def with_knowledge(self, knowledge: dict[str, Any]) -> "Role":
        """The role that gave this `knowledge`."""
        return self

    def refusal(self, values: Any) -> Refusal | None:
        """The values that go against what the user stated. Most roles take any value."""
        return None

    @abstractmethod
    def summarise(self, values: Any, weights: Floats, scaling: str) -> Any:
        """Gather all that `transforms` needs to know of these rows."""

    @abstractmethod
    def transforms(self, column: "Column", summary: Any, scaling: str) -> list[Transform]:
        """The list is empty if the column cannot tell rows apart. `scaling` is "z" or "rank"."""

    def describe(self, column: "Column", transforms: Sequence[Any]) -> str:
        """Say how the column was read, for people."""
        return self.name


class Column(Format, frozen=True, omit_defaults=True):
    """A column's format and role.

    `value_labels` pairs each code that the training file stored with its label, for the exports.
    """

    name: str
    role: Role
    is_never_missing: bool = False
    description: str = ""
    value_labels: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        is_known = self.style is None or self.style in self.role.column_type.styles
        require(is_known, f"the decimal mark or date order of column {self.name!r} is unknown")
        is_possible = not self.stand_ins or issubclass(self.role.gives, Numbers)
        require(is_possible, f"column {self.name!r} has sentinel values, but no numbers")

    def encoded_by(self, transforms: Sequence[Transform]) -> Self:
        """The column as a model remembers it, once training has given it these transforms."""
        has_indicator = any(isinstance(transform, Missing) for transform in transforms)
        is_never_missing = issubclass(self.role.gives, Numbers) and not has_indicator
        # The transforms now hold what the role knew, so a model reads alike once it is saved.
        column = structs.replace(
            self, role=self.role.as_registered(), is_never_missing=is_never_missing
        )
        return structs.replace(column, description=self.role.describe(column, transforms))
