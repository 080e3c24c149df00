"""Read the next part of a file on another thread, while the caller works on this one."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import pyarrow as pa

Part = TypeVar("Part")

_PARTS_OF_A_SHORT_FILE = 2


def read_ahead(parts: Iterator[Part]) -> Generator[Part, None, None]:
    """The same parts and errors, in the same order. Close this before the file that it reads."""
    yield from islice(parts, _PARTS_OF_A_SHORT_FILE if pa.cpu_count() > 1 else None)
    if (part := next(parts, None)) is None:
        return
    with ThreadPoolExecutor(1) as reader:
        while part is not None:
            upcoming = reader.submit(next, parts, None)
            yield part
            part = upcoming.result()
