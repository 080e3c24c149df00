"""Load labelled rows onto Dask workers, where they stay for the length of a fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ordsvm._columns.levels import LevelScale
from ordsvm._dask.arrays.blocks import (
    ClusterBlocks,
    Partition,
    computed,
    later,
    persisted,
    stacked,
    thinned,
)
from ordsvm._errors import InputError
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.linear.blocks import (
    SAMPLE_STRIDE,
    Blocks,
    Distributed,
)
from ordsvm._solvers.linear.storage import Landmarks, centre_of
from ordsvm._solvers.problem import Matrix, Problem

_SAMPLED_ROWS = 2048

Load = Callable[..., tuple[Any, Any, Any]]  # It gives one partition's X, labels and weights.


@dataclass(frozen=True)
class Partitions(Distributed):
    """Rows on the workers, which a solver takes in place of X.

    Its `Problem` has one row for each distinct label, which carries all of that label's cost.
    `labels` gives, for each partition, the problem's row for each of its codes, and `totals` is the
    weight of each such row. `sampled_rows` are a few rows in memory, with `sampled_weights`.
    """

    tasks: list[Any]
    thinned: list[Any]  # These are made as the rows are loaded, which saves a pass.
    sizes: list[int]
    labels: list[Indices]
    totals: Floats
    sampled_rows: Matrix
    sampled_weights: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.sizes), self.sampled_rows.shape[1]

    def as_blocks(self, problem: Problem, workers: Workers, landmarks: Landmarks | None) -> Blocks:
        if landmarks is None:
            centre = centre_of(self.sampled_rows, np.ones(self.sampled_rows.shape[0]))
            return ClusterBlocks(self, problem, centre, workers)
        centre, basis = np.zeros(landmarks.width), landmarks.basis()
        return ClusterBlocks(self, problem, centre, workers, landmarks, basis)

    def gather(self, function: Callable[[Partition], Any]) -> list[Any]:
        """Return the function's result for each partition. The results should be small."""
        return computed([later(function, task) for task in self.tasks])

    def transformed(self, function: Callable[[Matrix], Matrix]) -> Self:
        """Apply `function` to each partition's X, where it lies."""
        tasks, thinned_tasks = (
            persisted([later(partial(_transformed, function), task) for task in originals])
            for originals in (self.tasks, self.thinned)
        )
        return replace(
            self, tasks=tasks, thinned=thinned_tasks, sampled_rows=function(self.sampled_rows)
        )

    def sample(self) -> Self:
        """Return one row in every `SAMPLE_STRIDE`, with weights that make up for the others."""
        sizes = [math.ceil(size / SAMPLE_STRIDE) for size in self.sizes]
        thinner = [later(thinned, task) for task in self.thinned]
        return replace(self, tasks=self.thinned, thinned=thinner, sizes=sizes)

    def __getitem__(self, row_numbers: Indices) -> Matrix:
        """Fetch some rows, whose numbers must be in rising order."""
        starts = np.cumsum([0, *self.sizes])
        by_partition = np.split(row_numbers, np.searchsorted(row_numbers, starts[1:-1]))
        wanted = zip(self.tasks, by_partition, starts[:-1], strict=True)
        return stacked(
            computed([later(partial(_rows, rows - start), task) for task, rows, start in wanted])
        )


def persist_partitions(load: Load, inputs: Sequence[Sequence[Any]]) -> tuple[Partitions, Any]:
    """Call `load` on the workers with each of `inputs`. Return the rows, and each label once."""
    import dask

    n_sampled = 1 + _SAMPLED_ROWS // len(inputs)
    loaded = [
        dask.delayed(_loaded, nout=3, pure=False)(load, n_sampled, *arguments)
        for arguments in inputs
    ]
    held = dask.persist(*(part for triple in loaded for part in triple))
    summaries = zip(held[::3], held[1::3], dask.compute(*held[2::3]), strict=True)
    filled = [(task, thin_task, *summary) for task, thin_task, summary in summaries if summary]
    if not filled:
        raise InputError("X has no rows.")
    tasks, thin_tasks, sizes, labels, totals, samples, sample_weights = map(
        list, zip(*filled, strict=True)
    )

    every_label = np.concatenate(labels)
    scale = LevelScale.of(every_label)
    label_rows = scale.ranks(every_label)
    by_partition = np.split(label_rows, np.cumsum([len(part) for part in labels])[:-1])
    summed = np.bincount(label_rows, np.concatenate(totals), len(scale)).astype(np.float64)
    sample = stacked(samples), np.concatenate(sample_weights)
    return Partitions(tasks, thin_tasks, sizes, by_partition, summed, *sample), scale.levels


def _loaded(load: Load, n_sampled: int, *inputs: Any) -> tuple[Any, Any, Any]:
    """Return a partition, its thinned copy and a small summary, or Nones if it has no rows."""
    X, labels, weights = load(*inputs)
    if not (n := X.shape[0]):
        return None, None, None
    scale = LevelScale.of(labels)
    codes = scale.ranks(labels)
    totals = np.bincount(codes, weights if weights.ndim else None, len(scale))
    stride = 1 + n // n_sampled
    sample = X[::stride].copy(), np.broadcast_to(weights, n)[::stride].copy()
    summary = n, scale.levels, totals, *sample
    partition = Partition(X, codes.astype(np.int32), weights)
    return partition, thinned(partition), summary


def _transformed(function: Callable[[Matrix], Matrix], partition: Partition) -> Partition:
    return replace(partition, X=function(partition.X))


def _rows(row_numbers: Indices, partition: Partition) -> Matrix:
    return partition.X[row_numbers]
