"""The bytes behind an Arrow array of texts. A look at those is much quicker than a pattern."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
    """The texts' bytes end to end, and where each text starts and the last one ends."""
    _, offsets, content = texts.buffers()
    if not (len(texts) and content):
        return np.empty(0, np.uint8), np.zeros(len(texts) + 1, np.intp)
    offset_type = np.int64 if pa.types.is_large_string(texts.type) else np.int32
    starts = np.frombuffer(offsets, offset_type, texts.offset + len(texts) + 1)[texts.offset :]
    letters = np.frombuffer(content, np.uint8)[starts[0] : starts[-1]]
    return letters, np.subtract(starts, starts[0], dtype=np.intp)


def first_bytes(texts: pa.Array, if_empty: str) -> NDArray[np.uint8]:
    """The first byte of each text. The ASCII character `if_empty` stands for that of ""."""
    letters, starts = text_buffers(texts)
    firsts = letters.take(starts[:-1], mode="clip") if len(letters) else np.uint8(0)
    return np.where(starts[1:] > starts[:-1], firsts, np.uint8(ord(if_empty)))


def may_hold_letters(texts: pa.ChunkedArray) -> bool:
    """False if the texts have only the digits and signs that come before "A" in ASCII."""
    return any(text_buffers(chunk)[0].max(initial=0) >= ord("A") for chunk in texts.chunks)
