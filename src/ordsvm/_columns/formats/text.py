"""Columns of words: free text, which is split into terms, and categories, which are folded."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from ordsvm._columns.formats.cells import Cells, Parser, coded_text
from ordsvm._columns.formats.format import WITH_EMOJI, WITHOUT_MARKS, Format
from ordsvm._columns.values import Categories, Documents, Sentences
from ordsvm._io.table import Table
from ordsvm._io.text import MISSING_WORDS, category_of, fold, tidy
from ordsvm._records import Indices

_HAN_AND_KANA = "\u3040-\u30ff\u4e00-\u9fff"
_THAI_LAO_BURMESE_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
# In scripts without spaces each letter, with its marks, stands for a word.
_UNSPACED = f"{_HAN_AND_KANA}\u3400-\u4dbf\U00020000-\U0003134f{_THAI_LAO_BURMESE_KHMER}"
_EMOJI = "\u2600-\u27bf\u2b50\U0001f300-\U0001f3fa\U0001f400-\U0001faff"  # less the skin tones
_WORDS_IN_PROSE = 2.5  # on average; names of people and places have fewer
_CASE_SIGNIFICANCE = 0.001  # for all the words of a column together


@cache
def _word_pattern(style: str | None) -> re.Pattern[str]:
    """It splits "doesn't" into "does" and "n't", so that every negation shares a term."""
    if style == WITHOUT_MARKS:
        spaced, unspaced = rf"[^\W{_HAN_AND_KANA}]+", f"[{_HAN_AND_KANA}]"
    else:
        characters = map(chr, range(0x300, 0x11F00))
        combining = (char for char in characters if unicodedata.category(char)[0] == "M")
        marks = "\u200c\u200d" + "".join(combining)
        letter = rf"[^\W{_UNSPACED}]"
        spaced, unspaced = f"{letter}(?:{letter}|[{marks}])*", f"[{_UNSPACED}][{marks}]*"
    emoji = _EMOJI if style == WITH_EMOJI else ""
    return re.compile(rf"{spaced}(?=n't\b)|n't\b|{spaced}|{unspaced}|[!?{emoji}]")


def words_of(text: str, style: str | None = WITH_EMOJI) -> list[str]:
    """The folded words of a text. A missing value has none."""
    folded = fold(text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    pattern = _word_pattern(WITHOUT_MARKS if folded.isascii() else style)
    return [] if folded in MISSING_WORDS else pattern.findall(folded)


def _count_words(text: str) -> int:
    """Only spaces separate words here, since a code such as AB-12-X is not three words."""
    return len(
        re.findall(rf"[{_THAI_LAO_BURMESE_KHMER}]{{1,4}}|[{_UNSPACED}]|[^\s{_UNSPACED}]+", text)
    )


def _holds_text(cells: Cells) -> bool:
    """Whether the cells hold several words and seldom repeat. Long labels repeat often."""
    texts = cells.spellings.filter(cells.is_filled)
    if len(texts) <= 20:
        return False
    # Most rows may hold a code or a stock phrase for no answer, such as -1 or "no comment".
    is_stock = (cells.counts > len(cells.codes) / 2) | cells.match(r"^-?\d+$")
    if len(texts) <= min(2000, cells.counts[cells.is_filled & ~is_stock].sum() / 5):
        return False
    sample = texts[:: 1 + len(texts) // 1000].to_pylist()
    return bool(np.mean([*map(_count_words, sample)]) >= _WORDS_IN_PROSE)


def _parse_text(cells: Cells, known: Format) -> Documents:
    """Split each row's text into its terms, which are words and pairs of neighbouring words."""
    texts = cells.table.plain_cells(cells.name) or []
    if texts and all(type(text) is str for text in texts):
        codes = np.arange(len(texts))
    else:
        codes, distinct = cells.series.astype("string[pyarrow]").fillna("").factorize()
        texts = distinct.tolist()
    words_by_text = (words_of(text, known.style) for text in texts)
    documents = documents_of([*words, *map(" ".join, pairwise(words))] for words in words_by_text)
    return replace(documents[codes], sentences=Sentences(codes, texts))


TEXTS = Parser(_parse_text, _holds_text, lambda _: Format(style=WITH_EMOJI))


def documents_of(rows: Iterable[Iterable[str]]) -> Documents:
    """Count the terms of each row, and number the terms in alphabetical order."""
    early_codes: dict[str, int] = {}  # each term's code until all are known and can be sorted
    codes: list[int] = []
    counts: list[int] = []
    starts = [0]
    for tally in map(Counter, rows):
        for term in sorted(tally):
            codes.append(early_codes.setdefault(term, len(early_codes)))
            counts.append(tally[term])
        starts.append(len(codes))
    vocabulary = {term: code for code, term in enumerate(sorted(early_codes))}
    final_codes = np.array([vocabulary[term] for term in early_codes], dtype=np.intp)
    return Documents(
        vocabulary,
        np.array(list(vocabulary), dtype=object),
        np.array(starts, dtype=np.intp),
        final_codes[codes],
        np.array(counts, dtype=np.intp),
    )


def _distinct(cells: Cells) -> tuple[Indices, list[str]]:
    """Each row's code and each code's text. The last text is a null's."""
    if cells.is_text:
        coded = cells.derived(coded_text)
        return np.asarray(coded.indices), [*coded.dictionary.to_pylist(), ""]
    column = cells.series
    hashable = column.astype("string[pyarrow]") if column.dtype == object else column
    # The array's own method builds no index, which is most of the cost for one row.
    codes, distinct = hashable.array.factorize()
    # In single precision 0.1 is still 0.1, which Python's own float would not show.
    values = distinct.to_numpy() if column.dtype.kind == "f" else distinct.tolist()
    return codes, [*map(str, values), ""]


def _infer_categories(cells: Cells) -> Format:
    """Spellings that folding would merge stay apart, until the target shows whether they differ."""
    if cells.series.dtype.kind in "iuf":
        return Format()
    codes, texts = cells.derived(_distinct)
    has_nulls = (codes < 0).any()
    spellings = set(map(tidy, texts if has_nulls else texts[:-1]))
    # A spreadsheet's errors, such as #N/A, are missing values in any letter case.
    with_capitals = {
        text: category_of(text) for text in spellings if text != text.casefold() and text[0] != "#"
    }
    if not with_capitals:
        return Format()
    n_spellings = Counter(
        [*with_capitals.values(), *map(category_of, spellings - with_capitals.keys())]
    )
    cased = (text for text, category in with_capitals.items() if n_spellings[category] > 1)
    return Format(cased=tuple(sorted(cased)))


def _parse_categories(cells: Cells, known: Format) -> Categories:
    """Fold each distinct cell into its category, whatever its spacing and usually its case."""
    plain_cells, cased = cells.table.plain_cells(cells.name), frozenset(known.cased)
    if plain_cells and all(cell is None or type(cell) in (str, int, bool) for cell in plain_cells):
        keys = ["" if cell is None else category_of(str(cell), cased) for cell in plain_cells]
        present = sorted({"", *keys})
        return Categories(np.array([*map(present.index, keys)]), np.array(present, object), {})
    codes, texts = cells.derived(_distinct)
    if cells.series.dtype.kind in "iu":  # ids can be many, and digits need no folding
        names, indices = np.unique(np.array(texts), return_inverse=True)
        return Categories(indices[codes], names.astype(object), {})
    keys = [category_of(text, cased) for text in texts]
    names, indices = np.unique(np.array(keys, dtype=object), return_inverse=True)
    spellings = {text: key for text, key in zip(texts, keys, strict=True) if text != key}
    return Categories(indices[codes], names, spellings)


CATEGORIES = Parser(_parse_categories, lambda _: True, _infer_categories)


def read_categories(table: Table, name: str) -> Categories:
    """Read a column such as that of the groups, in which letter case never matters."""
    return _parse_categories(Cells(table, name), Format())


def with_case_folded(values: Categories, ranks: Indices) -> Categories:
    """Merge the spellings of each word, unless their rows' mean ranks differ beyond chance.

    "north" beside "North" is a slip, but Aa beside AA is a genotype.
    """
    from scipy.special import chdtrc  # It is slow to import, and few columns have such spellings.

    folded = np.array([*map(category_of, values.names)], object)
    rows = pd.DataFrame({"word": folded[values.codes], "spelling": values.codes, "rank": ranks})
    rows["explained"] = rows.groupby("spelling")["rank"].transform("mean")
    words = rows.groupby("word").agg(
        n_rows=("rank", "size"),
        n_spellings=("spelling", "nunique"),
        total=("rank", "var"),
        between=("explained", "var"),
    )
    words = words[(words.n_spellings > 1) & (words.total > 0)]
    # This is the test of Kruskal and Wallis on the levels' ranks, with Bonferroni's correction.
    p_values = chdtrc(words.n_spellings - 1, (words.n_rows - 1) * words.between / words.total)
    case_matters = pd.Series(folded).isin(words.index[p_values * len(words) < _CASE_SIGNIFICANCE])

    keys = np.where(case_matters, values.names, folded)
    renamed = {old: new for old, new in zip(values.names, keys, strict=True) if old != new}
    spellings = {text: renamed.get(key, key) for text, key in values.spellings.items()} | renamed
    names, indices = np.unique(keys, return_inverse=True)
    return Categories(indices[values.codes], names, spellings)
