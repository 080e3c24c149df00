"""Write a file so that a failure leaves any earlier one whole."""

import errno
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

Piece = bytes | memoryview  # of a file

_SECONDS_BETWEEN_SYNCS = 0.25


def expanded(path: Path) -> Path:
    """The path with ~ as the home folder.

    `Path.expanduser` would raise for a name such as ~draft.csv.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_writable(path: Path) -> None:
    """Raise now the error that `replacing` would raise after the work is done."""
    if not _is_stream(path := expanded(path)):
        with _draft_beside(path):
            pass


@contextmanager
def replacing(path: Path, is_long: bool = False) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` only if the block ends well."""
    if _is_stream(path := expanded(path)):
        with path.open("wb") as stream:
            yield stream
        return
    with _draft_beside(path) as draft:
        with draft.open("wb") as file:
            with _syncing(file) if is_long else nullcontext():
                yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.resolve())


@contextmanager
def _syncing(file: BinaryIO) -> Iterator[None]:
    """Have the disk store a long file while it is written, so that little is left for the end."""
    is_done = threading.Event()

    def sync_now_and_then() -> None:
        while not is_done.wait(_SECONDS_BETWEEN_SYNCS):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as pool:
        syncs = pool.submit(sync_now_and_then)
        try:
            yield
        finally:
            is_done.set()
        syncs.result()  # A failed write is reported to only one sync.


def _is_stream(path: Path) -> bool:
    """A device or a pipe must be written to, never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    """An empty file in the folder of `path`, which is removed afterwards unless it was renamed."""
    draft = path.resolve().with_name(f".ordsvm-{secrets.token_hex(8)}.tmp")
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        draft.touch(exist_ok=False)
        if path.exists():
            if not os.access(path, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            shutil.copymode(path, draft)
        yield draft
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):  # the draft may have been renamed, or never made
            draft.unlink()
