"""The files that a command reads and writes, and the checks that it never overwrites an input."""

import glob
import io
import os
import stat
import sys
from collections.abc import Generator
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ordsvm._errors import InputError
from ordsvm._io.writing import Piece, check_writable, expanded, replacing

if TYPE_CHECKING:
    from ordsvm._api import Model

_ENCODER_SUFFIXES = ".json", ".onnx", ".onnx_data", ".data", ".safetensors", ".bin"
# What a file or a standard stream raises if it is absent, is closed or was never opened.
_UNAVAILABLE = OSError, ValueError, AttributeError


def input_files(table: Path, scheduler: str | None) -> list[Path]:
    """The files that TABLE stands for, sorted by name. Only a cluster reads more than one."""
    path = table.expanduser()
    is_pattern = not path.exists() and any(mark in str(path) for mark in "*?[")
    if not is_pattern and not path.is_dir():
        is_pipe = str(path) == "-" or (path.exists() and not path.is_file())
        if is_pipe and scheduler is not None:
            raise InputError("With --scheduler the workers read files, not a pipe.")
        return [path]
    if scheduler is None:
        raise InputError(
            f"{table} is a {'pattern' if is_pattern else 'folder'}, not a file. To read many "
            "files, add --scheduler local or --scheduler ADDRESS."
        )
    matches = glob.glob(str(path), recursive=True) if is_pattern else [str(path)]  # noqa: PTH207
    files = sorted({file for match in matches for file in _data_files(Path(match))})
    if not files:
        raise InputError(f"There are no files in {table}.")
    if not is_pattern:
        _refuse_columns_in_folder_names(table, files)
    return files


def _data_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark and others leave markers such as _SUCCESS and .crc files beside the data.
    children = (child for child in path.iterdir() if not child.name.startswith((".", "_")))
    return [file for child in children for file in _data_files(child)]


def _refuse_columns_in_folder_names(folder: Path, files: list[Path]) -> None:
    """A folder such as year=2024 stands for a column that its files lack, which would be lost."""
    for file in files:
        if any("=" in name for name in file.relative_to(folder.expanduser()).parts[:-1]):
            raise InputError(
                f"The folder names in {file} hold a column, which ordsvm does not read. To do "
                f"without it, give a pattern such as '{folder}/**/*{file.suffix}'."
            )


def encoder_files(name: str | None) -> list[Path]:
    """The graph, weights and settings of a sentence model, if `name` is a folder."""
    files = expanded(Path(name)).rglob("*") if name else ()
    return [file for file in files if file.suffix in _ENCODER_SUFFIXES]


def cost_file(cost: str | None) -> Path | None:
    """The file that --cost may name."""
    return Path(cost) if cost else None


def load_model(
    path: Path, encoder: str | None, output: Path | None, *inputs: Path | None
) -> "Model":
    """Load a model, and check that `output` is not that, its encoder or one of the `inputs`."""
    from ordsvm._api import load

    check_output(output, path, *inputs, *encoder_files(encoder))
    model = load(path, encoder=encoder)
    for name in model._sentence_encoders:
        check_output(output, *encoder_files(name))
    return model


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input.

    Standard output counts too, since a shell may have opened an input for it.
    """
    paths = [path for path in inputs if path is not None]
    reads_standard_input = Path("-") in paths
    input_ids = _file_ids(*paths, *map(expanded, paths))
    if reads_standard_input:
        input_ids |= _file_ids(sys.stdin)
    if input_ids & _file_ids(sys.stdout):
        raise InputError("Standard output goes to a file that is also an input. Choose another.")
    if output is None:
        return
    is_piped_in = reads_standard_input and _is_piped_in(expanded(output))
    if is_piped_in or input_ids & _file_ids(expanded(output)):
        raise InputError(f"The output {output} is also an input. Choose another name.")
    check_writable(output)


def check_report(report: Path | None, *others: Path | None) -> None:
    """`check_output` for a report. Names are compared too, since the model is not yet written."""
    if report and any(
        path and expanded(report).resolve() == expanded(path).resolve() for path in others
    ):
        raise InputError(f"The report {report} has the name of an input or of the model.")
    check_output(report, *others)


def _file_ids(*files: Path | IO[Any]) -> set[tuple[int, int]]:
    """The device and inode of each regular file, which are the same under all of its names."""
    ids = set()
    for file in files:
        with suppress(*_UNAVAILABLE):
            status = os.stat(file if isinstance(file, Path) else file.fileno())  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                ids.add((status.st_dev, status.st_ino))
    return ids


def _is_piped_in(path: Path) -> bool:
    """Whether standard input starts with this file's lines. A pipe does not name its source."""
    with suppress(*_UNAVAILABLE):
        stream = sys.stdin.buffer
        if path.is_file() and isinstance(stream, io.BufferedReader) and not stream.isatty():
            start = stream.peek()
            with path.open("rb") as file:
                return b"\n" in start and file.read(len(start)) == start
    return False


def write_chunks(chunks: Generator[Piece, None, None], output: Path | None) -> None:
    """Write to the file `output`, or to standard output if that is None."""
    with closing(chunks):
        # The first chunk is made before the output is opened, so that a table that cannot be read
        # is not reported as an output that cannot be written.
        first_chunk = next(chunks, b"")
        opened = replacing(output, is_long=True) if output else nullcontext(sys.stdout.buffer)
        with opened as file:
            file.write(first_chunk)
            file.writelines(chunks)
            file.flush()
