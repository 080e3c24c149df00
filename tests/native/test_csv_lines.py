"""The native writer of CSV, against Arrow's spelling and Python's reading."""

import csv
import io

import numpy as np
import pyarrow as pa

from ordsvm._reports.csv_output import csv_lines
from ordsvm._reports.explanation import Coded


def test_figures_are_spelled_as_arrow_spells_them_and_read_back_exactly():
    random = np.random.default_rng(0)
    powers = np.concatenate([10.0 ** np.arange(-323, 309), 2.0 ** np.arange(-1074, 1024)])
    values = np.concatenate(
        [
            [0, np.nan, np.inf, np.finfo(float).max, 1.2345678901234567e-6],
            *(powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf)),
            np.frombuffer(random.bytes(8 * 5000)),
            10 ** random.uniform(-12, 12, 20_000),
            # These end in a 5, so two decimals may be equally near.
            random.integers(2**36, size=20_000) / 2.0 ** random.integers(5, 30, 20_000),
            random.integers(10**6, size=2000) * 10.0 ** random.integers(-12, 12, 2000),
        ]
    )
    fields = [values, np.repeat(-values[: len(values) // 2 + 1], 2)[: len(values)], -values]
    lines = bytes(csv_lines(fields)).decode().splitlines()
    spelled = [
        pa.array(field, from_pandas=True).cast(pa.string()).fill_null("") for field in fields
    ]
    assert lines == list(map(",".join, zip(*(x.to_pylist() for x in spelled), strict=True)))
    np.testing.assert_array_equal([float(x.rpartition(",")[2] or "nan") for x in lines], -values)


def test_texts_between_figures_read_back_and_hold_no_formula():
    texts = ["", "é", "a,b", 'say "no"', "a;b", "a\tb", "a\r\nb", "-1.5", "+", " x", '"' * 40]
    formulas = ["=1", " +A1", "\u00a0@x", "＝1", "-1+1", '=A("x")']
    codes = np.random.default_rng(0).integers(len(texts + formulas), size=200)
    field = Coded(pa.array(["left out", *texts, *formulas])[1:], codes)
    written = bytes(csv_lines([field, codes / 2, field])).decode()
    expected = [*texts, *(f"'{formula}" for formula in formulas)]
    assert list(csv.reader(io.StringIO(written, newline=""))) == [
        [expected[code], f"{code / 2:g}", expected[code]] for code in codes
    ]
    assert '"a;b"' in written
    assert '"a\tb"' in written


def test_lines_whose_texts_are_all_empty():
    empty = Coded(pa.array([""]), np.zeros(2, int))
    assert csv_lines([empty, np.array([1.0, 0.5])]) == b",1\n,0.5\n"


def test_no_lines():
    assert csv_lines([Coded(pa.array(["a"]), np.zeros(0, int)), np.zeros(0)]) == b""
