"""A document of paragraphs, tables and figures, and its rendering as text, HTML, Markdown or LaTeX.

A document is a sequence of blocks that hold plain text. Only this module writes markup, and it
escapes all text as it does so. A column named "<b>" or "50%" therefore stays text in each format.
"""

import base64
import html
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from ordsvm._reports.terminal import command_lines, table_lines, wrapped_lines
from ordsvm._reports.wording import legible, printable

_MOST_UNSCROLLED_ROWS = 20
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&$]|^[#+=-](?![\d.])|:(?=//)|(?<=^\d)[.)](?= )")
_MINUS_SIGN = re.compile(r"(?<![^ (])-(?=\d)")
_LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"≤": r"$\le$", "−": "$-$", "×": r"$\times$", "Σ": r"$\Sigma$", "χ": r"$\chi$"}
    | {"²": "$^2$", "π": r"$\pi$"}
)
# The content policy stops a page from fetching or running anything.
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{stylesheet}</style>
</head>
<body>
{body}
</body>
</html>
"""
_CONTENT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


# A plain string is a paragraph or a cell. Its subclasses add emphasis, which only HTML shows.
# Wherever a `style` is taken, it names classes of style.css.


class Commands(str):
    """A sentence, and the shell commands that it introduces. Each command is a list of words."""

    introduction: str
    commands: Sequence[Sequence[str]]

    def __new__(cls, introduction: str, commands: Sequence[Sequence[str]]) -> Self:
        self = super().__new__(cls, " ".join([introduction, *map(shlex.join, commands)]))
        self.introduction, self.commands = introduction, commands
        return self


class Styled(str):
    """A paragraph, a part of one or a cell, with the HTML element and style that it takes.

    A cell can also be shaded, or hold a bar, to show a share between 0 and 1.
    """

    element: str
    style: str
    tooltip: str
    shade: float | None
    bar: float | None

    def __new__(
        cls,
        text: str = "",
        element: str = "",
        *,
        style: str = "",
        tooltip: str = "",
        shade: float | None = None,
        bar: float | None = None,
    ) -> Self:
        self = super().__new__(cls, text)
        self.element, self.style, self.tooltip = element, style, tooltip
        self.shade, self.bar = shade, bar
        return self


class Paragraph(str):
    """A paragraph made of spans, each of which keeps its own emphasis and direction of writing."""

    spans: tuple[str, ...]
    element: str
    style: str

    def __new__(cls, *spans: str, element: str = "p", style: str = "") -> Self:
        self = super().__new__(cls, "".join(spans))
        self.spans, self.element, self.style = spans, element, style
        return self


class TextTable(NamedTuple):
    """A table of formatted cells. The text columns come first, and the others hold numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    n_text_columns: int = 1


class Image(NamedTuple):
    """A figure, as a data address. Formats that have no pictures give its description."""

    address: str
    description: str

    @classmethod
    def of_svg(cls, svg: bytes, description: str) -> Self:
        return cls(f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", description)


class Group(NamedTuple):
    """Blocks that a page lays out together. `name` lets a link or a style refer to them."""

    blocks: Sequence["Block"]
    element: str = "div"
    style: str = ""
    name: str = ""


Block = str | TextTable | Image | Group


def table(
    header: Sequence[object], rows: Iterable[Sequence[object]], n_text_columns: int = 1
) -> TextTable:
    """A table with no title, from cells of any type."""

    def cells(values: Sequence[object]) -> list[str]:
        return [value if isinstance(value, Styled) else str(value) for value in values]

    return TextTable("", cells(header), [cells(row) for row in rows], "", n_text_columns)


def strong(text: str) -> Styled:
    return Styled(text, "strong")


def note(*spans: str) -> Paragraph:
    """A paragraph in small print."""
    return Paragraph(*spans, style="note")


def subheading(text: str) -> Paragraph:
    return Paragraph(text, element="h3")


def bullets(items: Iterable[str], style: str = "") -> Group:
    spans = (item.spans if isinstance(item, Paragraph) else [item] for item in items)
    return Group([Paragraph(*item, element="li") for item in spans], "ul", style)


def section(name: str, title: str, *blocks: Block) -> Group:
    return Group([Paragraph(title, element="h2"), *blocks], "section", name=name)


def scrolling(block: Block, name: str = "") -> Group:
    """On a screen a long table scrolls within its place. A folded one would not print."""
    is_long = isinstance(block, TextTable) and len(block.rows) > _MOST_UNSCROLLED_ROWS
    return Group([block], style="long" if is_long else "", name=name)


def _paragraphs_and_tables(blocks: Iterable[Block]) -> Iterator[str | TextTable]:
    """The document as the formats without layout or pictures see it."""
    for block in blocks:
        if isinstance(block, Group):
            yield from _paragraphs_and_tables(block.blocks)
        elif isinstance(block, Image):
            yield block.description
        else:
            yield block


def _with_blank_lines(pieces: Iterable[str]) -> str:
    return "\n\n".join(piece for piece in pieces if piece)


def as_text(blocks: Iterable[Block]) -> str:
    """Text that fits a terminal of 80 columns."""
    pieces = []
    for block in _paragraphs_and_tables(blocks):
        if isinstance(block, str):
            pieces.append(_wrapped(block))
        elif block.title:
            heading = "\n".join(_wrapped(text) for text in (block.title, block.note) if text)
            pieces += [heading, _text_grid(block)]
        else:
            pieces += [_text_grid(block), _wrapped(block.note)]
    return _with_blank_lines(pieces)


def _wrapped(paragraph: str) -> str:
    if isinstance(paragraph, Commands):
        lines = [line for words in paragraph.commands for line in command_lines(words)]
        return "\n".join([_wrapped(paragraph.introduction), *lines])
    return "\n".join(wrapped_lines(printable(paragraph)))


def _text_grid(grid: TextTable) -> str:
    if not grid.rows:
        return ""
    rows = [[printable(cell) for cell in row] for row in [grid.header, *grid.rows]]
    return "\n".join(table_lines(rows, grid.n_text_columns))


def _as_markup(
    blocks: Iterable[Block],
    escaped: Callable[[str], str],
    bold: Callable[[str], str],
    grid: Callable[[TextTable], str],
) -> str:
    pieces = []
    for block in _paragraphs_and_tables(blocks):
        if isinstance(block, str):
            pieces.append(escaped(block))
            continue
        if block.title:
            pieces.append(bold(escaped(block.title)))
        pieces += [grid(block), escaped(block.note)]
    return _with_blank_lines(pieces)


def as_markdown(blocks: Iterable[Block]) -> str:
    return _as_markup(blocks, _in_markdown, lambda text: f"**{text}**", _markdown_grid)


def _in_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def _markdown_grid(grid: TextTable) -> str:
    if not grid.rows:
        return ""
    alignments = [
        ":---" if index < grid.n_text_columns else "---:" for index in range(len(grid.header))
    ]
    header, *rows = ([_in_markdown(cell) for cell in row] for row in [grid.header, *grid.rows])
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *rows])


def as_latex(blocks: Iterable[Block]) -> str:
    return _as_markup(blocks, _in_latex, lambda text: rf"\textbf{{{text}}}", _latex_grid)


def _in_latex(text: str) -> str:
    return _MINUS_SIGN.sub("$-$", printable(text).translate(_LATEX_ESCAPES))


def _latex_grid(grid: TextTable) -> str:
    if not grid.rows:
        return ""
    alignments = "l" * grid.n_text_columns + "r" * (len(grid.header) - grid.n_text_columns)
    header, *rows = (" & ".join(map(_in_latex, row)) + r" \\" for row in [grid.header, *grid.rows])
    opening, rule, closing = rf"\begin{{tabular}}{{{alignments}}}", r"\hline", r"\end{tabular}"
    return "\n".join([opening, rule, header, rule, *rows, rule, closing])


def as_html(blocks: Iterable[Block]) -> str:
    """A fragment for a notebook."""
    # These classes keep a notebook from typesetting "$5 to $10" as a formula.
    wrapper = Group(list(blocks), style="tex2jax_ignore mathjax_ignore")
    return _HtmlWriter(has_stylesheet=False).block(wrapper)


def as_page(title: str, blocks: Iterable[Block]) -> str:
    """A whole page of HTML, which needs no other file."""
    writer = _HtmlWriter(has_stylesheet=True)
    return _PAGE.format(
        policy=_CONTENT_POLICY,
        title=html.escape(legible(title)),
        stylesheet=Path(__file__).with_name("style.css").read_text("utf-8"),
        body="\n".join(map(writer.block, blocks)),
    )


class _HtmlWriter(NamedTuple):
    """A notebook has styles of its own and not ours, so there each cell states its alignment."""

    has_stylesheet: bool

    def block(self, block: Block) -> str:
        if isinstance(block, Group):
            content = "\n".join(filter(None, map(self.block, block.blocks)))
            # The keyboard can scroll a long table only if it can take the focus.
            tab_index = "0" if block.style == "long" else ""
            attributes = {"id": block.name, "class": block.style, "tabindex": tab_index}
            return _element(block.element, content, attributes)
        if isinstance(block, Image):
            return _opening_tag("img", {"src": block.address, "alt": block.description})
        if isinstance(block, TextTable):
            return self._table(block)
        return self._paragraph(block) if block else ""

    def _paragraph(self, text: str) -> str:
        if isinstance(text, Paragraph):
            return _element(text.element, "".join(map(_span, text.spans)), {"class": text.style})
        if isinstance(text, Styled):
            attributes = {"class": text.style, "title": text.tooltip}
            return _element(text.element or "p", _in_html(text, is_name=True), attributes)
        if isinstance(text, Commands):
            lines = "\n".join(_in_html(shlex.join(words)) for words in text.commands)
            return self.block(text.introduction) + _element("pre", lines)
        return _element("p", _in_html(text))

    def _table(self, grid: TextTable) -> str:
        title = Paragraph(grid.title, element="h2" if self.has_stylesheet else "h4")
        heading = self.block(title) + self.block(note(grid.note))
        if not grid.rows:
            return heading
        header = self._row("th", grid.header, grid.n_text_columns)
        body = "\n".join(self._row("td", row, grid.n_text_columns) for row in grid.rows)
        content = f"<table><thead>{header}</thead><tbody>\n{body}</tbody></table>"
        return heading + _element("div", content, {"class": "scrolls"})

    def _row(self, element: str, cells: Sequence[str], n_text_columns: int) -> str:
        written = (
            self._cell(element, cell, index >= n_text_columns, element == "td" and index == 0)
            for index, cell in enumerate(cells)
        )
        return _element("tr", "".join(written))

    def _cell(self, element: str, text: str, is_number: bool, is_name: bool) -> str:
        content = _in_html(text, is_name)
        if not self.has_stylesheet:
            alignment = "right" if is_number else "left"
            return _element(element, content, {"style": f"text-align: {alignment}"})
        attributes = {"class": "number" if is_number else ""}
        if isinstance(text, Styled):
            attributes = {"class": text.style or attributes["class"], "title": text.tooltip}
            if text.element:
                content = _element(text.element, content)
            if text.shade is not None:
                attributes["style"] = f"background: rgb(37 99 168 / {text.shade:.0%})"
            if text.bar is not None:
                attributes["class"] = "bars"
                content = _element("span", "", {"class": "bar", "style": f"width: {text.bar:.1%}"})
        return _element(element, content, attributes)


def _span(text: str) -> str:
    if isinstance(text, Styled):
        return _element(text.element or "span", _in_html(text), {"class": text.style})
    return _in_html(text)


def _in_html(text: str, is_name: bool = False) -> str:
    """Names and all text beyond ASCII are isolated, since they may run from right to left."""
    escaped = html.escape(legible(text), quote=False)
    return f"<bdi>{escaped}</bdi>" if is_name or not text.isascii() else escaped


def _element(name: str, content: str, attributes: dict[str, str] | None = None) -> str:
    """`content` is HTML already."""
    return f"{_opening_tag(name, attributes or {})}{content}</{name}>"


def _opening_tag(name: str, attributes: dict[str, str]) -> str:
    stated = (
        f' {attribute}="{html.escape(legible(value))}"'
        for attribute, value in attributes.items()
        if value
    )
    return f"<{name}{''.join(stated)}>"


class Summary:
    """Prints as text, and shows as HTML in a notebook.

    A model's summary prints and shows about a screen, and the methods give all of it. For a model
    with estimates, Markdown and LaTeX give just the table for a paper.
    """

    def __init__(
        self,
        brief: Sequence[Block],
        for_paper: Sequence[Block] = (),
        whole: Callable[[], Sequence[Block]] | None = None,
    ) -> None:
        self._brief, self._for_paper, self._whole = brief, for_paper, whole

    @cached_property
    def _blocks(self) -> Sequence[Block]:
        """All of a wide model is slow to list, so that waits until it is asked for."""
        return self._whole() if self._whole else self._brief

    def to_text(self) -> str:
        return as_text(self._blocks)

    def to_html(self) -> str:
        return as_html(self._blocks)

    def to_markdown(self) -> str:
        return as_markdown(self._for_paper or self._blocks)

    def to_latex(self) -> str:
        return as_latex(self._for_paper or self._blocks)

    def __repr__(self) -> str:
        return as_text(self._brief)

    def _repr_html_(self) -> str:
        return as_html(self._brief)
