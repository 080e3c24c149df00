"""The spellings that stand for a category, in languages that cannot tidy text as the model does.

SQL and SAS lack Unicode's normal forms and case folding, so a `Matching` says how to come close
with replacements. ONNX cannot change a string at all, so `listed_spellings` lists the likely ones.
A category that is a number has the further spellings that databases and spreadsheets give it.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal
from functools import cache, cached_property
from itertools import product
from string import ascii_lowercase, ascii_uppercase
from typing import Self

import numpy as np

from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import OneHot, spellings_of_day
from ordsvm._io.text import MISSING_WORDS, category_of, tidy

_SPACES = "\t\n\r\xa0"
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
# Databases turn such pairs into booleans on loading.
_BOOLEAN_SPELLINGS = (
    {"1": "true", "0": "false"},
    {"t": "true", "f": "false"},
    {"yes": "true", "no": "false"},
)
_STORED_BOOLEANS = {"true": "1", "false": "0"}  # in SQLite and SAS
_SAS_EPOCH = date(1960, 1, 1)

_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+|,[0-9][0-9]?|,[0-9]{4,})?(e[+-][0-9]{1,3})?")
_TRAILING_ZEROS = re.compile(r"-?[0-9]*\.[0-9]*0")
# From these sizes on, PostgreSQL writes a REAL and a DOUBLE PRECISION with an exponent.
_LARGE_REAL, _LARGE_DOUBLE = 1e6, 1e15
_SAFE_DIGITS = 12  # SQLite may write a number that has more with 17


@dataclass(frozen=True)
class Matching:
    """`meanings` gives the category of each key, "" being the missing value.

    A cell's key is its tidied text, if that is one of the `cased` categories. Otherwise the cell
    takes the `substitutions`, has A to Z lowered, and loses stray spaces and trailing zeros.
    """

    meanings: dict[str, str]
    substitutions: dict[str, str]
    cased: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        categories: Sequence[str],
        codes: Mapping[str, str] | None = None,
        written: Iterable[str] = (),
    ) -> Self:
        """`codes` are other cells that mean a category. What was `written` in training matches."""
        known, cased = set(categories), _cased_among(categories)
        meanings = dict.fromkeys(sorted(MISSING_WORDS), "") | _booleans(known - {""})
        for category in filter(None, categories):
            meanings |= dict.fromkeys([category, unicodedata.normalize("NFD", category)], category)
        meanings.update(codes or {})
        meanings = {key: category for key, category in meanings.items() if category in known}

        substitutions = substitutions_for([key.casefold() for key in meanings])
        translation = _ASCII_LOWER | str.maketrans(substitutions)
        for text in written:
            category = category_of(text, cased)
            if category in known and category not in cased and "\0" not in text:
                key = re.sub(" +", " ", text.translate(translation)).strip(" ")
                meanings.setdefault(without_trailing_zeros(key), category)
        decomposed = (unicodedata.normalize("NFD", category) for category in cased)
        return cls(meanings, substitutions, tuple(sorted({*cased, *decomposed})))

    @classmethod
    def of_keys(cls, column: Column, keys: OneHot, prefers_codes: bool = False) -> Self:
        """If it `prefers_codes`, a cell that is one label's code and another label is the code."""
        return cls.of(keys.categories, _codes_of(column, keys, prefers_codes), keys.spellings)

    @cached_property
    def keys(self) -> dict[str, list[str]]:
        """The keys of each category."""
        by_category: dict[str, list[str]] = {}
        for key, category in self.meanings.items():
            by_category.setdefault(category, []).append(key)
        return by_category

    @property
    def tidyings(self) -> dict[str, str]:
        """The substitutions that keep letter case, for comparing a cell with the cased ones."""
        forms = {old: unicodedata.normalize("NFKC", old) for old in self.substitutions}
        known = "\0".join(self.cased)
        changes = {old: new for old, new in forms.items() if old != new and new in known}
        return changes | dict.fromkeys(_SPACES, " ")

    @property
    def has_numbers(self) -> bool:
        return any(map(is_numeral, self.meanings))

    @property
    def kept_zeros(self) -> list[str]:
        """The numbers whose trailing zeros tell categories apart, as 1.1 where 1.10 is another."""
        short = ((without_trailing_zeros(key), name) for key, name in self.meanings.items())
        return sorted({key for key, name in short if self.meanings.get(key) != name})


def listed_spellings(column: Column, keys: OneHot) -> dict[str, int]:
    """The exact strings that stand for a category, sorted, each with its index among the keys.

    The model's own folding decides which category each candidate belongs to.
    """
    codes = _codes_of(column, keys)
    candidates = set(keys.spellings)
    for word in MISSING_WORDS:  # in every mix of capitals
        candidates.update(map("".join, product(*({letter, letter.upper()} for letter in word))))
    for text in {*keys.categories, *codes, *keys.spellings, *map(tidy, keys.spellings)}:
        cases = {text, text.lower(), text.upper(), text.title(), text.capitalize(), f"{text}.0"}
        candidates |= cases
        candidates |= {unicodedata.normalize("NFC", case) for case in cases}
        candidates |= {unicodedata.normalize("NFD", case) for case in cases}
    # Reading a delimited file drops the space after a separator, so training never sees it.
    candidates |= {f" {spelling}" for spelling in candidates}

    indices = {category: index for index, category in enumerate(keys.categories)}
    indices |= {code: indices[label] for code, label in codes.items() if label in indices}
    cased = _cased_among(keys.categories)
    categories = {spelling: category_of(spelling, cased) for spelling in sorted(candidates)}
    return {spelling: indices[name] for spelling, name in categories.items() if name in indices}


def _cased_among(categories: Iterable[str]) -> frozenset[str]:
    """The categories that only a cell with the same capitals matches."""
    return frozenset(text for text in categories if text != text.casefold())


def _booleans(categories: set[str]) -> dict[str, str]:
    """The spellings of true and false that mean one of these categories."""
    pair = next((pair for pair in _BOOLEAN_SPELLINGS if categories <= pair.keys()), None)
    if pair is None and not any(map(is_numeral, categories)):
        pair = _STORED_BOOLEANS
    return {stored: category for category, stored in (pair or {}).items()}


def _codes_of(column: Column, keys: OneHot, prefers_codes: bool = False) -> dict[str, str]:
    """The other cells that mean a category, all folded. "" is the missing value."""
    respelt_missing = _other_numerals(column.missing_codes)
    codes = {text: "" for text in respelt_missing if text not in keys.categories}
    codes |= _other_numerals(keys.categories, keys.is_id)
    codes |= _other_days(keys.categories, as_numbers=prefers_codes)
    codes |= _labelled_codes(column, _cased_among(keys.categories), prefers_codes)
    return codes | dict.fromkeys(column.missing_codes, "")


def _other_days(categories: Sequence[str], as_numbers: bool) -> dict[str, str]:
    """The other spellings of each category that is a day. SAS also holds days `as_numbers`."""
    known = set(categories)
    meanings: dict[str, str] = {}
    for category in categories:
        spellings = spellings_of_day(category)
        if spellings and as_numbers:
            with suppress(ValueError):  # A code may look like a date and be none.
                n_days = (date.fromisoformat(spellings[0]) - _SAS_EPOCH).days
                spellings += [str(n_days), str(n_days * 86_400)]
        meanings |= {text: category for text in spellings if text not in known}
    return meanings


def _labelled_codes(column: Column, cased: frozenset[str], prefers_codes: bool) -> dict[str, str]:
    """The category of each code that the training file stored under a value label.

    Where one code reads as another's label, a cell could mean either, and no code is given
    unless the language `prefers_codes`. Codes that differ only in letter case are left out.
    """
    meanings: dict[str, set[str]] = {}
    for code, label in column.value_labels:
        meanings.setdefault(category_of(code), set()).add(category_of(label, cased))
    codes = {code: min(labels) for code, labels in meanings.items() if code and len(labels) == 1}
    labels = set[str]().union(*meanings.values())
    is_ambiguous = any(code != label and code in labels for code, label in codes.items())
    return {} if is_ambiguous and not prefers_codes else codes


def substitutions_for(spellings: Sequence[str]) -> dict[str, str]:
    """The characters beyond A to Z that fold to a part of these spellings, and what they become."""
    known = "\0".join(spellings)
    characters = set(known)
    return dict.fromkeys(_SPACES, " ") | {
        character: folded
        for character, folded in _foldings().items()
        if characters.issuperset(folded)
        and folded in known
        and not _is_ornament(character, folded, characters)
    }


@cache
def _foldings() -> dict[str, str]:
    characters = map(
        chr, [*range(0x80, 0x1D400), *range(0x1E900, 0x1EE00), *range(0x1F000, 0x20000)]
    )
    # The ranges left out hold the alphabets of mathematics.
    folded = ((c, unicodedata.normalize("NFKC", c).casefold()) for c in characters)
    return {character: form for character, form in folded if form != character}


def _is_ornament(character: str, folded: str, known: set[str]) -> bool:
    """Whether it is a decorated letter, such as ⓐ. These are too many to replace in every cell."""
    if len(folded) > 1 or not folded.isascii() or character in "ªº⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉":
        return False
    if character in "Ⓜⓜℹ":  # which are emoji before a variation selector
        return "\N{VARIATION SELECTOR-16}" not in known
    is_full_width = unicodedata.east_asian_width(character) == "F"
    return not (is_full_width and "W" in map(unicodedata.east_asian_width, known))


def is_numeral(text: str) -> bool:
    return bool(_NUMERAL.fullmatch(text))


def without_trailing_zeros(text: str) -> str:
    is_padded = _TRAILING_ZEROS.fullmatch(text)
    return (text.rstrip("0").rstrip(".") or "0") if is_padded else text


def _other_numerals(categories: Sequence[str], are_ids: bool = False) -> dict[str, str]:
    """The category of each other spelling of its number. Two of the same number get none."""
    decimals = {text: _as_decimal(text) for text in categories if is_numeral(text)}
    counts = Counter(decimals.values())
    # A spreadsheet drops leading zeros, from the new table or from the one in training.
    width = 0 if are_ids else max((len(text) for text in decimals if text.isdecimal()), default=0)
    meanings: dict[str, str] = {}
    for category, digits in decimals.items():
        if counts[digits] == 1:
            forms = {digits, *_with_exponent(digits, are_ids)}
            if digits.isdecimal():
                forms.add(digits.zfill(width if width > 2 else 1))
            elif digits.startswith(("0.", "-0.")):  # as DuckDB writes a DECIMAL(3, 3)
                forms.add(digits.replace("0.", ".", 1))
            meanings |= dict.fromkeys(sorted(forms - {category}), category)
    known = set(categories)
    return {form: category for form, category in meanings.items() if form not in known}


def in_sqlite(value: float) -> list[str]:
    """How SQLite may write a number, unless it is short enough to be written as in Python.

    Older versions write 15 digits. Version 3.53 writes 17, and may round the last either way. It
    finds a short number again by its run of zeros or nines, which can end at the 16th digit.
    """
    short = f"{value:.{_SAFE_DIGITS}g}"
    is_short = float(short) == value and Decimal(f"{value:.16g}") == Decimal(short)
    if is_short or not math.isfinite(value):
        return []
    spellings = [f"{value:.15g}"]
    if float(f"{value:.16g}") == value:
        spellings.append(f"{value:.16g}")
    for rounding in ROUND_DOWN, ROUND_UP:
        long = Context(17, rounding).normalize(Decimal(value))
        spelling = f"{long:f}" if -4 <= long.adjusted() < 17 else f"{long:e}"
        spellings.append(re.sub(r"e([+-])(\d)$", r"e\g<1>0\2", spelling))
    return [re.sub(r"^(-?\d+)(e|$)", r"\1.0\2", spelling) for spelling in spellings]


def in_java(numeral: str) -> str | None:
    """The same number as Java writes a double, if that has an exponent and loses no digit."""
    digits = _as_decimal(numeral)
    value = float(digits)
    if not value or 1e-3 <= abs(value) < 1e7 or Decimal(repr(value)) != Decimal(digits):
        return None
    return np.format_float_scientific(value, trim="0", exp_digits=1).upper().replace("+", "")


def _as_decimal(numeral: str) -> str:
    """The number with a point, and with no exponent or trailing zeros."""
    return without_trailing_zeros(f"{Decimal(numeral.replace(',', '.')):f}")


def _with_exponent(digits: str, is_id: bool) -> list[str]:
    """The spellings with an exponent, where a float holds the number and is written with one."""
    value = float(digits)
    is_real = not is_id and abs(value) < _LARGE_DOUBLE and float(np.float32(value)) == value
    is_large = abs(value) >= (_LARGE_REAL if is_real else _LARGE_DOUBLE)
    if not (is_large or 0 < abs(value) < 1e-4):
        return []
    forms = [np.format_float_scientific(value, trim=trim) for trim in ("-", "0")]
    return forms if Decimal(forms[0]) == Decimal(digits) else []
