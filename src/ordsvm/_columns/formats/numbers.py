"""Columns of numbers: whether one is, how it is written, and its values."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from ordsvm._columns.formats.amounts import (
    GRAMMARS,
    Amounts,
    amounts_of,
    is_currency,
    plain_numbers,
    plain_numbers_with_gaps,
)
from ordsvm._columns.formats.cells import (
    Cells,
    Mask,
    Parser,
    best_styles,
    chosen_style,
    joined_bytes,
    matches,
    settled_style,
)
from ordsvm._columns.formats.format import Format, is_denominator
from ordsvm._columns.values import Numbers
from ordsvm._errors import InputError
from ordsvm._io.table import Finding, Table
from ordsvm._io.text import NON_ANSWERS, quoted, tidy
from ordsvm._records import Floats, Indices
from ordsvm._warning import warn

_LARGEST = 1e150  # its square is still finite
_PLAIN_TYPES = {int, float, np.int64, np.float64}
_TRUTHS = {"false": 0.0, "true": 1.0}
_FEW_NUMBERS = 12  # "36 months" and "60 months" are categories; a hundred such values are not
_MOST_WORDS = 8
_LEAST_ROWS = 3  # a word in fewer is taken for a slip
# Codes that hold digits, such as 500xx, V57, 7701QZ000, 12345-6789 and a3f9.
_CODE = (
    r"\d+[xX*#]{2,}|[xX*#]{2,}[- ]?\d+|[A-Z0-9./_-]*[A-Z][A-Z0-9./_ -]*\d[A-Z0-9]*|\d+ ?[A-Z]{1,2}"
    r"|\d{3,}(?:-\d{2,})+|[a-z0-9]*[a-z]\d[a-z0-9]*"
)
_ISO_DATE = r"(19|20)\d\d-[01]\d-[0-3]\d($|[T ])"
_ADVICE = "Write a plain number, or leave the cell empty."
_DECIMAL_ADVICE = 'Name the decimal mark with --decimal (Python: reading={"decimal": ","}).'


def _holds(cells: Cells) -> bool:
    """Whether most cells are meant as numbers. Parsing then names those that fail to be."""
    if (plain := cells.derived(plain_numbers)) is not None:
        return cells.series.dtype.kind in "iuf" or not _are_padded_codes(cells, plain)
    if (plain := cells.derived(plain_numbers_with_gaps)) is not None:
        return not _are_padded_codes(cells, plain)

    amounts, counts = cells.derived(amounts_of), cells.counts
    values = amounts.likeliest_values
    is_fraction = amounts.has_unit(is_denominator) & ~amounts.are_ratings(cells, values)
    is_number = ~np.isnan(values) & ~is_fraction
    is_bare = is_number & amounts.is_bare
    if (is_bare | ~cells.is_filled).all():
        return not _are_padded_codes(cells, values[cells.codes])

    if is_number.sum() <= _FEW_NUMBERS:
        if _has_labels(cells, is_bare) or _is_text_among_codes(cells, is_number):
            return False
        is_number, is_word = is_bare, np.zeros_like(is_bare)
    else:
        usual_units = dict(amounts.rows_by_unit(cells, values).most_common(3))
        # The "xx" of a masked postcode such as 500xx is no unit.
        is_number &= is_bare | amounts.has_unit(
            lambda unit: unit in usual_units and "xx" not in unit
        )
        is_word = _word_codes(cells, _recurring_words(cells, is_number)) >= 0

    # The numbers must be the majority, or far outnumber the cells that are no recurring words.
    n_numbers, is_other = counts[is_number].sum(), cells.is_filled & ~is_number
    n_slips = counts[is_other & ~is_word].sum()
    is_numeric = n_numbers >= min(counts[is_other].sum(), 20 * n_slips)
    return bool(is_numeric and not _are_codes(cells, cells.is_filled & ~is_bare))


def _has_labels(cells: Cells, is_bare: Mask) -> bool:
    """Whether a label recurs, or marks each end of a scale. A few numbers are then labels too."""
    is_answer = _word_codes(cells, tuple(NON_ANSWERS)) < 0
    is_label = cells.is_filled & ~is_bare & is_answer
    if _is_common(cells, cells.counts[is_label].max(initial=0)):
        return True
    return bool(cells.match(r"^\W?\d\d?\W+\pL{3}").sum() > 1)  # as in "1 - Never"


def _is_text_among_codes(cells: Cells, is_number: Mask) -> bool:
    """Whether a few numbers, such as -1 for no answer, stand among too many texts for slips."""
    is_text = cells.is_filled & cells.match(r"^\D+$|\pL\pL \pL+ \pL\pL")  # no digit, or 3 words
    if is_number.sum() == 1:
        return bool(is_text.sum() > 2)
    return bool(
        is_text.sum() > _FEW_NUMBERS and cells.counts[is_text].sum() > len(cells.codes) / 20
    )


def _are_padded_codes(cells: Cells, values: Floats) -> bool:
    """Whether the cells are codes such as 00731.

    Amounts are padded too in files of fixed width, but they seldom all recur.
    """
    if (np.modf(values[:100])[0] > 0).any() or not pc.any(pc.starts_with(cells.text, "0")).as_py():
        return False
    if cells.match(r"^0$").any() and np.isin(np.arange(_FEW_NUMBERS), values).all():
        return False  # a count that runs 0, 01, 02 and on: a code would have its zero padded too
    n_padded, counts = cells.match(r"^0\d").sum(), cells.counts[cells.is_filled]
    widths = np.asarray(pc.utf8_length(cells.spellings))[cells.is_filled]
    least_padded = 2 if np.ptp(widths) else 1  # Among several widths, one could be a slip.
    is_padded = n_padded >= least_padded and cells.match(r"^\d+$")[cells.is_filled].all()
    return bool(is_padded and (counts == 1).sum() < 0.1 * counts.sum())


def _are_codes(cells: Cells, is_odd: Mask) -> bool:
    """Whether the cells that are no plain numbers show codes, and not slips or units."""
    odd = cells.series[is_odd[cells.codes]].astype("string[pyarrow]").str.strip()
    codes = odd[odd.str.fullmatch(_CODE) & ~odd.str.match(_ISO_DATE)]
    if codes.nunique() < 3 or len(codes) < max(0.8 * len(odd), 0.01 * len(cells.codes)):
        return False
    units = codes.str.replace(r"^[\d.]+ ?| [\d.]+$", "", regex=True)
    if units.nunique() <= 3 and units.str.fullmatch("[A-WYZ]+").all():  # 12K, 5 GB or USD 12
        return False
    if len(codes) < len(cells.codes) / 2:
        warn(
            f"Column {quoted(cells.name)} holds codes such as {quoted(codes.iloc[0])}, so its "
            "numbers are read as codes too. If that is wrong, give it a role with --role "
            "COLUMN=number (Python: roles=)."
        )
    return True


def _infer(cells: Cells) -> Format:
    """Find the decimal mark, the unit, and the words that stand among the numbers."""
    stated_mark = cells.table.reading.decimal
    if cells.derived(plain_numbers) is not None:
        shows_point = _has_points(cells) and not _could_all_be_thousands(cells)
        return Format(style=stated_mark or ("." if shows_point else None))
    if cells.derived(plain_numbers_with_gaps) is not None:
        if _first_rows_show_a_decimal_point(cells):
            return Format(style=stated_mark or ".")
        if not _has_points(cells):
            return Format(style=stated_mark)
    amounts = cells.derived(amounts_of)
    best = best_styles(amounts.readings)
    values = amounts.readings[best[0]]
    units = amounts.rows_by_unit(cells, values)
    return Format(
        style=stated_mark or (best[0] if len(best) == 1 else None),
        unit=max(units, key=units.__getitem__, default="") or _commonest_currency(units),
        words=_recurring_words(cells, ~np.isnan(values)),
    )


def _recurring_words(cells: Cells, is_number: Mask) -> tuple[str, ...]:
    """The few words that recur among the numbers, such as "never"."""
    is_word = cells.is_filled & ~is_number & cells.match(r"\pL\pL|^\D*\pL\D*$")
    is_word &= ~cells.match(r"^[+-]?inf(inity)?$")
    if not is_number.any() or is_word.sum() > 10 * _MOST_WORDS:
        return ()
    counts = Counter[str]()
    for index in np.flatnonzero(is_word):
        counts[tidy(cells.spellings[index].as_py())] += cells.counts[index]
    common = {
        word for word, count in counts.items() if _is_common(cells, count) or word in NON_ANSWERS
    }
    rare = {word for word, count in counts.items() if count >= _LEAST_ROWS} - common
    if len(common | rare) <= _MOST_WORDS:
        return tuple(sorted(common | {word for word in rare if not _has_shifted(cells, word)}))
    return tuple(sorted(common)) if len(common) <= _MOST_WORDS else ()


def _is_common(cells: Cells, n_rows: int) -> bool:
    """Whether so many rows are more than a few slips, or rows whose cells have shifted."""
    return bool(n_rows >= np.clip(len(cells.codes) / 100, _LEAST_ROWS, 30))


def _has_shifted(cells: Cells, word: str) -> bool:
    """Whether a word belongs to the next column on either side, which is amiss in its rows too."""
    table, names = cells.table, cells.table.names
    has_word = (_word_codes(cells, (word,)) == 0)[cells.codes]
    index = names.index(table.find(cells.name))
    for name in names[max(index - 1, 0) : index + 2]:
        if name == names[index]:
            continue
        with suppress(InputError):  # A column that cannot be read may be one that is left out.
            neighbour = Cells(table, name)
            n_elsewhere = np.bincount(
                neighbour.codes[~has_word], minlength=len(neighbour.spellings)
            )
            is_usual = neighbour.is_filled & (n_elsewhere > 0)
            is_its_value = is_usual[_word_codes(neighbour, (word,)) == 0].any()
            if is_its_value and is_usual[neighbour.codes[has_word]].mean() < 0.5:
                return True
    return False


def _parse(cells: Cells, known: Format) -> Numbers:
    """Each row's number. A cell that is no number, known word or missing value is refused."""
    plain_cells = cells.table.plain_cells(cells.name)
    if plain_cells and all(
        cell is None or (type(cell) in _PLAIN_TYPES and not abs(cell) > _LARGEST)
        for cell in plain_cells
    ):
        values = np.array(plain_cells, float)
        _check_unit(cells, known, values, None)
        return Numbers(values)
    numbers, is_unread = _scan(cells, known)
    if is_unread.any() and np.isnan(numbers.values).all():
        # A column of 0 and 1 is often saved as False and True.
        truths = np.array([_TRUTHS.get(cell, np.nan) for cell in cells.spellings.to_pylist()])
        numbers = Numbers(truths[cells.codes], words=numbers.words)
        is_unread &= np.isnan(numbers.values)
    holds = f"numbers in {known.unit}" if known.unit else "numbers"
    if is_unread.any():
        advice = _advice(cells, numbers, is_unread)
        cells.refuse(holds, is_unread, "is not a number of the same kind", advice)
    cells.refuse(holds, np.abs(numbers.values) > _LARGEST, "is infinite or too large", _ADVICE)
    return numbers


def _advice(cells: Cells, numbers: Numbers, is_unread: Mask) -> str:
    """Say what would mend a column in which some cells are no numbers."""
    distinct = np.unique(numbers.values[~np.isnan(numbers.values)])
    if 0 < len(distinct) <= 3 and len(np.unique(cells.codes[is_unread])) > len(distinct):
        codes = ",".join(f"{code:.15g}" for code in distinct)
        return f"{_ADVICE} If it is the numbers that mean no value, give --missing COLUMN={codes}."
    if cells.match(r"^\d+[-/.]\d+[-/.]\d")[cells.codes[is_unread]].all():
        return "If these are dates, save them alike in both tables, not as serial numbers."
    return f"{_ADVICE} If it means no value, give --missing."


def _scan(cells: Cells, known: Format) -> tuple[Numbers, Mask]:
    """The numbers, and which rows hold neither a number, a known word nor a missing value."""
    table, plain = cells.table, cells.derived(plain_numbers)
    if plain is None and not known.words and _decimal_mark_is_beyond_doubt(cells, known):
        plain = cells.derived(plain_numbers_with_gaps)
    if plain is not None:
        has_points = _has_points(cells)
        if not has_points or _points_are_decimal(cells, known):
            if has_points and table.history:
                table.history.styles[cells.name] = {"."}
            _check_unit(cells, known, plain, None)
            return Numbers(plain), np.zeros(len(plain), bool)

    amounts = cells.derived(amounts_of)
    mark, mark_matters = _decimal_mark(cells, amounts, known)
    by_spelling, unit = _in_one_unit(cells, amounts, amounts.readings[mark], known)
    values, words = by_spelling[cells.codes], _word_codes(cells, known.words)
    _check_unit(cells, known, values, unit)
    numbers = Numbers(
        values,
        style=mark if mark_matters else None,
        words=words[cells.codes] if known.words else None,
    )
    is_unread = np.isnan(by_spelling) & cells.is_filled & (words < 0)
    return numbers, is_unread[cells.codes]


def _decimal_mark_is_beyond_doubt(cells: Cells, known: Format) -> bool:
    """Whether there are no points, or training or the first rows show that they are decimal."""
    if not _has_points(cells):
        return True
    if "," in (known.style, settled_style(cells)):
        return False
    if known.style == "." and cells.table.separator != ";":
        return True
    return _first_rows_show_a_decimal_point(cells)


def _first_rows_show_a_decimal_point(cells: Cells) -> bool:
    """Whether an early cell, such as 12.5, can be read with a decimal point and in no other way."""
    first_texts = cells.text[:1000].drop_null()
    return bool((matches(first_texts, GRAMMARS["."]) & ~matches(first_texts, GRAMMARS[","])).any())


def _points_are_decimal(cells: Cells, known: Format) -> bool:
    expected = cells.table.reading.decimal or known.style or settled_style(cells)
    return expected == "." if expected else not _could_all_be_thousands(cells)


def _in_one_unit(
    cells: Cells, amounts: Amounts, values: Floats, known: Format
) -> tuple[Floats, str | None]:
    """Each spelling's value, or NaN if it is in another unit than the batch's, and that unit."""
    n_rows = amounts.rows_by_unit(cells, values)
    unit = known.unit or ("%" if n_rows["%"] > n_rows[""] else _commonest_currency(n_rows))
    if unit not in n_rows:
        unit = None
    # Beside 12% or 12K, a bare 12 could mean two things; beside $12 it could not.
    may_be_bare = (values == 0) | (unit is None or is_currency(unit))
    fits = amounts.has_unit(lambda written: written == unit) | (
        ~amounts.has_unit(bool) & may_be_bare
    )
    return np.where(fits, _hundredths(values) if unit == "%" else values, np.nan), unit


def _hundredths(percents: Floats) -> Floats:
    """Divide and round, since 13.7 / 100 falls just short of 0.137 and of a cut there."""
    with np.errstate(all="ignore"):
        shares = percents / 100
        rounded = np.round(shares, 13)
        return np.where(np.abs(rounded - shares) < 1e-15 * np.abs(rounded), rounded, shares)


def _decimal_mark(cells: Cells, amounts: Amounts, known: Format) -> tuple[str, bool]:
    """The mark for this batch, and whether any cell could have been read with the other."""
    table, readings = cells.table, amounts.readings
    differs = np.abs(readings["."] - readings[","]) > 0
    if table.reading.decimal:
        return table.reading.decimal, True
    # Commas between the cells imply a decimal point. Semicolons allow either mark.
    has_comma = cells.match(",")[differs].any()
    implied = "." if table.separator == "," or not (has_comma or table.separator == ";") else None
    best, usual = best_styles(readings), known.style or implied
    mark = chosen_style(cells, readings, best, usual, "{:.15g}".format, _DECIMAL_ADVICE)
    if differs.any() and len(best) > 1 and (table.separator, mark) in {(",", ","), (";", ".")}:
        message = (
            f"{cells.first(differs)} is read as {readings[mark][differs.argmax()]:.15g}, as in "
            f"training. {_DECIMAL_ADVICE}"
        )
        table.warn((cells.name, "decimal"), Finding(lambda _: message))
    return mark, bool(differs.any())


def _check_unit(cells: Cells, known: Format, values: Floats, unit: str | None) -> None:
    """Warn if percent signs have come or gone since training, and refuse a file of mixed units."""
    table, name = cells.table, cells.name
    if unit == known.unit and not table.history:
        return
    if not unit and not (np.abs(values) > 0).any():
        return  # Zeros and missing values suit every unit.
    if (unit == "%") != (known.unit == "%"):
        if unit:
            change = "had no percent signs in training, but has them now"
        else:
            change = "had percent signs in training, but has none now"
        message = f"Column {quoted(name)} {change}. 12% counts as 0.12, not as 12."
        table.warn((name, "percent"), Finding(lambda _: message))
    signs = table.history.signs.setdefault(name, set()) if table.history else set()
    signs.add(unit or "")
    if len(signs - {""}) > 1 or {"", "%"} <= signs:
        kinds = [f"values in {sign}" if sign else "plain numbers" for sign in sorted(signs)]
        raise InputError(
            f"Column {quoted(name)} mixes {' with '.join(kinds)}, by "
            f"{table.place(len(table) - 1)}. Write them all in one way."
        )


def _word_codes(cells: Cells, words: tuple[str, ...]) -> Indices:
    """Each spelling's index among the words, or -1."""
    if not words:
        return np.full(len(cells.spellings), -1)
    spellings = pc.replace_substring_regex(cells.spellings, r"\s+", " ")
    return np.asarray(pc.index_in(spellings, pa.array(words)).fill_null(-1), np.intp)


def _commonest_currency(units: Counter[str]) -> str | None:
    return next((unit for unit, _ in units.most_common() if is_currency(unit)), None)


def _has_points(cells: Cells) -> bool:
    return cells.series.dtype.kind not in "iuf" and b"." in joined_bytes(cells.text)


def _could_all_be_thousands(cells: Cells) -> bool:
    """Whether each point is placed like a thousands mark, as in 1.234."""
    first_then_all = cells.text[:100], cells.text  # The first rows usually settle it.
    return all(matches(texts.drop_null(), GRAMMARS[","]).all() for texts in first_then_all)


NUMBERS = Parser(_parse, _holds, _infer)


def read_numbers(table: Table, name: str) -> Numbers:
    """Read a column of weights, times or costs, among which no word has a meaning."""
    cells = Cells(table, name)
    return _parse(cells, structs.replace(_infer(cells), words=()))


def scan_numbers(table: Table, name: str) -> tuple[Numbers, Mask]:
    """A column's bare numbers or ratings, and which rows hold something else. Those give NaN."""
    cells = Cells(table, name)
    if cells.derived(plain_numbers) is None:
        amounts = cells.derived(amounts_of)
        values = amounts.likeliest_values
        values = np.where(amounts.is_bare | amounts.are_ratings(cells, values), values, np.nan)
        if (is_other := np.isnan(values) & cells.is_filled).any():
            return Numbers(values[cells.codes]), is_other[cells.codes]
    return _scan(cells, _infer(cells))
