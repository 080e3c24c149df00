"""Share the work on a long table's columns, or on blocks of its rows, among the cores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

LONG_TABLE_ROWS = 65_536  # on fewer, threads would mostly wait for the interpreter


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], n_rows: int
) -> list[Result]:
    """The function's result for each item. It runs on threads if the table's rows are many."""
    if n_rows < LONG_TABLE_ROWS:
        return list(map(function, items))

    from ordsvm._native.threads import Workers  # slow to import, and few rows do without

    with Workers() as workers:
        return list(workers.map(function, items))
