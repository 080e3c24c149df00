"""Read a training table as the settings say. It imports no solver, so bad input is refused fast."""

import pyarrow as pa

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.training_table import KnownColumns, read_dataset
from ordsvm._io.read import TableSource
from ordsvm._reports.overview import Run, name_of
from ordsvm._training.families.settings import Settings


def read_for_training(
    table: TableSource, settings: Settings, known: KnownColumns | None = None
) -> Dataset:
    dataset = read_dataset(
        table,
        settings.target_column,
        order=settings.order,
        drop=settings.drop,
        weight=settings.weight,
        weight_kind=settings.weight_kind,
        group=settings.group,
        time=settings.time,
        reading=settings.reading,
        statement=settings.statement,
        known=known,
    )
    # Arrow would keep the memory of the file's cells, on top of which the features are built.
    pa.default_memory_pool().release_unused()
    return dataset


def run_of(table: TableSource, dataset: Dataset, settings: Settings) -> Run:
    """What a report says of the table's name, and of the columns that the user set aside."""
    set_aside = dict.fromkeys(settings.drop, "dropped on request")
    other_uses = [
        (settings.weight, "gives the rows' weights"),
        (settings.group, "groups the folds"),
        (settings.time, "orders the folds"),
    ]
    for name, use in other_uses:
        if name is not None and name not in dataset.values:  # a group may be a feature as well
            set_aside[str(name)] = use
    return Run(name_of(table), set_aside=set_aside)
