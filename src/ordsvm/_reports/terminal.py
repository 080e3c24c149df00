"""Paragraphs, tables and commands laid out for a terminal of 80 columns.

Nothing is cut off. The width is fixed, so that a log has the same lines as the screen.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import zip_longest

from ordsvm._reports.wording import printable

WIDTH = 80
_GAP = "  "
# If a table's numbers leave its columns of text less room than this, they are split into panels.
_ROOM_FOR_FIRST_TEXT, _ROOM_FOR_OTHER_TEXT = 20, 10
_TEXT_WIDTH_IN_PANELS = 44
_LONGEST_WHOLE_WORD = 30
# A word, with the spaces before it. "--method linear", "C = 1" and "region (4)" count as one word.
_WORD = re.compile(
    r" *(?:(?:--(?:method|nominal|format|worse|C)|\(?\w{1,5} =) (?=\S{1,20}(?: |$)))?"
    r"[^ ]+(?: \(\d+\),?(?= |$))?"
)

_Rows = list[list[str]]


def width_of(text: str) -> int:
    """A wide character takes two cells of the terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrapped_lines(text: str, width: int = WIDTH) -> list[str]:
    """Break at spaces, and within a word only if it is longer than a line."""
    if width_of(text) <= width:
        return [text]
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and width_of(lines[-1] + word) <= width:
            lines[-1] += word
        else:
            lines += _pieces(word.lstrip(" "), width)
    return lines[1:] or [""]


def _pieces(word: str, width: int) -> list[str]:
    pieces = [""]
    for character in word:
        if pieces[-1] and width_of(pieces[-1] + character) > width:
            pieces.append("")
        pieces[-1] += character
    return pieces


def command_lines(words: Sequence[str]) -> list[str]:
    """An indented shell command. A backslash continues it on the next line."""
    room = WIDTH - len(" \\")
    lines, indent = [" "], "   "
    for index, word in enumerate(words):
        first, *others = _quoted_pieces(word, room - len(indent) - 1)
        kept_together = first
        if word.startswith("-") and index + 1 < len(words):
            kept_together += " " + shlex.quote(words[index + 1])
        if width_of(f"{lines[-1]} {kept_together}") > room and lines[-1].strip():
            lines[-1] += " \\"
            lines.append(indent)
        lines[-1] += f" {first}"
        for piece in others:
            lines[-1] += "\\"
            lines.append(piece)
    return [printable(line) for line in lines]


def _quoted_pieces(word: str, width: int) -> list[str]:
    """The shell joins quoted pieces that only a backslash and a line break separate."""

    def fits(text: str) -> bool:
        return width_of(shlex.quote(text)) <= width

    pieces = [""]
    for phrase in re.findall(r"\S*\s*", word):
        for part in [phrase] if fits(phrase) else phrase:
            if not fits(pieces[-1] + part):
                pieces.append("")
            pieces[-1] += part
    return [shlex.quote(piece) for piece in pieces]


def table_lines(rows: _Rows, n_text_columns: int) -> list[str]:
    """The first row is the header. Text is aligned to the left, and numbers to the right.

    A table that is too wide has its text wrapped. If that is not enough, its last columns follow
    in further panels, each of which repeats the first column.
    """
    widths = _column_widths(rows)
    if _total(widths) <= WIDTH:
        return [line for row in rows for line in _row_lines(row, widths, n_text_columns)]
    # A first column that names runs of rows takes no room if its names go above their runs.
    headings = [""] * len(rows)
    if n_text_columns > 1 and not all(row[0] for row in rows[1:]):
        headings = [row[0] for row in rows]
        rows = [["", *row[1:]] for row in rows]
        widths[0] = 0

    widths = _narrowed(rows, widths, n_text_columns)

    n_repeated = 2 if any(headings) else 1
    panels = [list(range(n_text_columns))]
    for column in range(n_text_columns, len(widths)):
        if _total([widths[index] for index in (*panels[-1], column)]) > WIDTH:
            panels.append(list(range(n_repeated)))
        panels[-1].append(column)

    lines = []
    for panel in panels:
        panel_widths = [widths[index] for index in panel]
        n_texts = sum(index < n_text_columns for index in panel)
        lines.append("")
        for heading, row in zip(headings, rows, strict=True):
            is_blank = not any(row[index] for index in panel[n_texts:])
            if is_blank and panel is not panels[0] and not heading:
                continue
            if heading:
                lines += wrapped_lines(heading)
            lines += _row_lines([row[index] for index in panel], panel_widths, n_texts)
    return lines[1:]


def _narrowed(rows: _Rows, widths: list[int], n_text_columns: int) -> list[int]:
    """The widths to wrap the columns to. A word is broken only if it is very long."""
    least = []
    for index, (header, *cells) in enumerate(zip(*rows, strict=True)):
        if index < n_text_columns:
            longest = max(map(width_of, " ".join([header, *cells]).split()), default=0)
            least.append(min(longest, _LONGEST_WHOLE_WORD))
        else:  # Only the header of a column of numbers may wrap.
            least.append(max(map(width_of, [*header.split(), *cells])))

    texts, least_texts = widths[:n_text_columns], least[:n_text_columns]
    readable = _ROOM_FOR_FIRST_TEXT + _ROOM_FOR_OTHER_TEXT * (sum(map(bool, texts)) - 1)
    needed = max(_total(least_texts), min(_total(texts), readable))
    for numbers in widths[n_text_columns:], least[n_text_columns:]:
        room = WIDTH - sum(width + len(_GAP) for width in numbers)
        if room >= needed:
            break
    else:
        numbers = widths[n_text_columns:]
        room = min(max(_TEXT_WIDTH_IN_PANELS, needed), WIDTH)
    while _total(texts) > room:
        can_wrap = [index for index, width in enumerate(texts) if width > least_texts[index]]
        texts[max(can_wrap or range(len(texts)), key=texts.__getitem__)] -= 1
    return texts + numbers


def _column_widths(rows: _Rows) -> list[int]:
    return [max(map(width_of, column)) for column in zip(*rows, strict=True)]


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _row_lines(row: Sequence[str], widths: Sequence[int], n_text_columns: int) -> list[str]:
    lines = []
    for cells in zip_longest(*map(wrapped_lines, row, widths), fillvalue=""):
        padded = []
        for index, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            gap = " " * (width - width_of(cell))
            padded.append(cell + gap if index < n_text_columns else gap + cell)
        lines.append(_GAP.join(padded).rstrip())
    return lines
