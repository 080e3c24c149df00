"""A training table, read and parsed once for every fit that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from ordsvm._columns import sentences
from ordsvm._columns.blocks import Block
from ordsvm._columns.cores import map_on_cores
from ordsvm._columns.encoder import Encoder, summarise
from ordsvm._columns.formats.text import with_case_folded
from ordsvm._columns.grouping import Grouping
from ordsvm._columns.levels import LevelScale
from ordsvm._columns.roles.role import Column
from ordsvm._columns.values import Documents, Values
from ordsvm._columns.weights import Weighting
from ordsvm._errors import InputError
from ordsvm._io.table import Headerless
from ordsvm._io.text import listed, quoted
from ordsvm._records import Floats
from ordsvm._warning import warn

MAX_FEATURES = 1_000_000
_WHY_UNUSED = "empty, constant, or text that never repeats"


@dataclass(frozen=True, eq=False)
class Dataset:
    """The training rows. Every array and every parsed column has one entry for each row."""

    target: str
    scale: LevelScale
    ranks: NDArray[np.intp]
    weights: Floats  # in cases of evidence, whatever unit the table has them in
    columns: Sequence[Column]
    values: dict[str, Values]  # by column name
    groups: NDArray[Any] | None = None  # codes of rows that must share a fold
    times: Floats | None = None
    guesses: dict[str, str] = field(default_factory=dict)  # how the file was read, for people
    headerless: Headerless | None = None
    clusters: NDArray[Any] | None = None  # the groups, if the user stated them
    weighting: Weighting = field(default_factory=Weighting)
    period: tuple[str, str] | None = None
    target_missing: tuple[str, ...] = ()  # the codes that mean no level
    # Codes from the columns that were left out as identifiers, by name; -1 is missing.
    identifiers: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    file_options: dict[str, str] = field(default_factory=dict)  # a stated encoding or sheet
    orders: dict[str, list[str]] = field(default_factory=dict)  # of categorical columns
    uses: dict[str, str] = field(default_factory=dict)  # the column of the "weight" and "group"
    blocks: Sequence[Block] = ()  # the features of a stated model
    groupings: Sequence[Grouping] = ()  # the factors of its random intercepts
    is_stated: bool = False  # by a formula, nominal or scale, or as a fit with no penalty
    n_incomplete: int = 0  # rows that a model with standard errors left out for a missing value
    # The table with those rows still in it, which new rows will resemble. `take` leaves it whole.
    with_incomplete: "Dataset | None" = None

    @property
    def weight_kind(self) -> str | None:
        return self.weighting.kind

    @property
    def is_null_model(self) -> bool:
        """Whether the stated model is `y ~ 1`, which has only thresholds."""
        return bool(self.values) and not self.columns

    def take(self, rows: NDArray[np.intp]) -> "Dataset":
        taken = map_on_cores(itemgetter(rows), [*self.values.values()], len(rows))
        return replace(
            self,
            ranks=self.ranks[rows],
            weights=self.weights[rows],
            values=dict(zip(self.values, taken, strict=True)),
            groups=None if self.groups is None else self.groups[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            times=None if self.times is None else self.times[rows],
            identifiers={name: codes[rows] for name, codes in self.identifiers.items()},
        )

    def encoder(self, scaling: str = "z") -> Encoder:
        """Learn each column's transforms from these rows."""
        values = dict(self.values)
        # Each fold judges for itself whether case matters, so its held-out rows have no say.
        for column in self.columns:
            if column.cased and column.role.cased is None and not self.is_stated:
                categories: Any = values[column.name]
                values[column.name] = with_case_folded(categories, self.ranks)
        summaries = summarise(self.columns, values, self.weights, scaling)
        return Encoder.of(self.columns, summaries, scaling)


def with_sentence_vectors(
    dataset: Dataset, encoder: str | sentences.SentenceModel, progress: Any = None
) -> Dataset:
    """Give each text column the vectors of a sentence model, which is loaded if it is named."""
    texts = [values for values in dataset.values.values() if isinstance(values, Documents)]
    if not texts:
        raise InputError(
            "An encoder is named, but no column is read as text. Name one with --role COLUMN=text "
            "(Python: roles=)."
        )
    model = sentences.load(encoder) if isinstance(encoder, str) else encoder
    for documents in texts:
        model.vectors(documents, progress)  # The documents keep them for every later fit.
    columns = [
        structs.replace(column, role=column.role.with_encoder(model)) for column in dataset.columns
    ]
    return replace(dataset, columns=columns)


def checked_encoder(dataset: Dataset) -> Encoder:
    """The dataset's encoder, once it is known to make neither too many features nor none."""
    encoder = dataset.encoder()
    check_width(encoder, dataset)
    warn_of_unused(encoder, dataset)
    return encoder


def check_width(
    encoder: Encoder, dataset: Dataset, most: int | None = None, taker: str = "a model"
) -> None:
    """Refuse too many features, or none."""
    if encoder.width > (most := most or MAX_FEATURES):
        widest = max(encoder.widths, key=encoder.widths.__getitem__)
        raise InputError(
            f"The columns make {encoder.width:,} features, but {taker} takes at most "
            f"{most:,}. Leave some out with --drop: the widest is {quoted(widest)}."
        )
    if not (encoder.width or dataset.is_null_model):
        unused = f"These are {_WHY_UNUSED}: {listed([*dataset.values])}."
        why = unused if dataset.values else "Only the target is left."
        raise InputError(f"There is no column to learn from. {why}")


def warn_of_unused(encoder: Encoder, dataset: Dataset) -> None:
    if unused := [column.name for column in dataset.columns if column.name not in encoder.widths]:
        warn(f"Left out the columns that are {_WHY_UNUSED}: {listed(unused)}.")
