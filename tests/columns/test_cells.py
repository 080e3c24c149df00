"""Ordinary cells are read, and no guess changes, merges or reverses what the user wrote."""

import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ordsvm
from ordsvm._columns.columns import parse_new, parse_training
from ordsvm._columns.formats.cells import matches
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.table import Table

MARCH_5 = 19787  # of 2024, in days since 1970
NAN = np.nan


def typed(cells):
    """The column as training finds it, and its values."""
    with warnings.catch_warnings(action="ignore"):
        columns, values = parse_training(Table(pd.DataFrame({"x": cells})), ["x"])
    return columns[0], values["x"]


def later(training, cells, separator=None):
    column, _ = typed(training)
    return parse_new(Table(pd.DataFrame({"x": cells}), separator), [column])["x"].values


def trained(table, **options):
    with warnings.catch_warnings(action="ignore"):
        return ordsvm.train(table, "y", **{"method": "additive", "C": 10} | options)


def order_of(labels):
    return read_dataset(pd.DataFrame({"x": 1.0, "y": labels[::-1] * 2}), "y").scale.levels.tolist()


@pytest.mark.parametrize(
    "spell",
    ["{} kg", "{}kg", "{} mg/dL", "{} °C", "{} kg/m²", "{} sq ft", "USD {}", "R$ {}", "{} zł"],
)
def test_numbers_that_share_a_unit_are_numbers(spell):
    x = np.arange(20) * 1.5
    assert_array_equal(typed([*map(spell.format, x)])[1].values, x)
    assert_array_equal(later([*map(spell.format, x)], [spell.format(7).upper()]), [7])
    assert_array_equal(later([*map(spell.format, x)], [7.5]), [7.5])


@pytest.mark.parametrize(
    ("odd", "values"),
    [
        (["<0.5", "> 90", "≥ 95", "20+"], [0.5, 90, 95, 20]),
        (["#DIV/0!", "#WERT!", "#NV", "Err:502", "#¡VALOR!"], [NAN] * 5),
    ],
)
def test_bounds_and_failed_formulas_among_numbers(odd, values):
    assert_array_equal(typed([*map(str, range(20)), *odd])[1].values[20:], values)


@pytest.mark.parametrize("odd", ["3 lb", "1O7", "12", "thirty", "5-9"])
def test_a_second_unit_or_a_slip_is_named(odd):
    with pytest.raises(ordsvm.InputError, match=f"'{odd}' on the row with index 30"):
        typed([*(f"{n} kg" for n in range(30)), odd])


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (["36 months", "60 months"], "category"),
        (["<25", ">=25"], "category"),
        (["0", "1", "2", "3+"], "ordered"),
        (["1", "2", "3", "studio"], "category"),
        (["1", "2", "3", "Don't know"], "number"),
        ([f"Room {n}" for n in range(15)], "category"),
        (["00731", "94501", "10001"], "category"),
        (["008", "0389", "250"], "category"),
        (["3", "2,5", "1,2,4", "1,3,5"], "tags"),
        (["3", "2;5", "1;4"], "tags"),
        (["3", "2,5", "1,25"], "number"),
        (["1,234,567", "12,345", "7"], "number"),
    ],
)
def test_the_type_of_cells_that_hold_digits(cells, role):
    assert typed(cells * 5)[0].role.name == role


def test_padded_amounts_that_seldom_recur_are_numbers():
    assert typed([f"{n**2:05}" for n in range(40)] + ["00000"] * 40)[0].role.name == "number"


@pytest.mark.parametrize("method", ["additive", "linear", "laplacian"])
def test_a_word_among_numbers_has_points_of_its_own(method, tmp_path):
    days = np.arange(90.0)
    cells = [*map(str, days), *["never", "Never "] * 60, *[None] * 30]
    table = pd.DataFrame({"x": cells, "y": [*(1 + (days > 45)), *[3] * 120, *[0] * 30]})
    trained(table, method=method).save(tmp_path / "m")
    model = ordsvm.load(tmp_path / "m")
    assert model.predict({"x": ["5", "80", "NEVER", None]}).tolist() == [1, 2, 3, 0]
    with pytest.raises(ordsvm.InputError, match="'always'"):
        model.predict({"x": "always"})


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        *((x, 0) for x in ["2024年3月5日", "2024년 3월 5일", "2024年3月5日(火)", "2024. 03. 05."]),
        *((x, 0) for x in ["5. März 2024", "5 mars 2024", "5 de marzo de 2024", "05-Mrz-24"]),
        *(
            (x, 0)
            for x in ["5 марта 2024 г.", "2024. március 5.", "5 marca 2024 r.", "5 Mart 2024"]
        ),
        *((x, 0) for x in ["Dienstag, 5. März 2024", "terça-feira, 5 de março de 2024"]),
        ("2024/03/05 9:30:00 AM EST", 14.5),
        ("2024/03/05 9:30:00 a. m. GMT+2", 7.5),
        ("Tue Mar 05 2024 09:30:00 GMT+0100 (Central European Time)", 8.5),
        ("Tue Mar 5 09:30:00 PST 2024", 17.5),
        ("2024/3/5 下午3:00", 15),
        ("5. März 2024 um 14.30 Uhr", 14.5),
    ],
)
def test_dates_as_other_locales_save_them(cell, hours):
    column, values = typed([cell] * 3)
    assert column.role.name == "date"
    assert_allclose(values.values, MARCH_5 + hours / 24, rtol=0, atol=1e-9)


def test_a_month_that_two_languages_share_follows_training():
    polish, croatian = ["5 listopad 2024", "5 maj 2024"], ["5 listopad 2024", "5 svibanj 2024"]
    november, october = (later(x, ["5 listopad 2024"])[0] for x in (polish, croatian))
    assert (november - MARCH_5, october - MARCH_5) == (245, 214)


@pytest.mark.parametrize(
    ("first", "last"), [(1931, 2005), (1955, 2024), (1925, 1960), (2001, 2045)]
)
def test_two_digit_years_keep_their_order(first, last):
    days = pd.to_datetime([f"{year}-03-25" for year in range(first, last + 1)])
    expected, short = typed(days)[1].values, days.strftime("%d/%m/%y")
    assert_array_equal(typed(short)[1].values, expected)
    assert_array_equal(later(short, short[:1]), expected[:1])
    assert_array_equal(later(days, short), expected)


def test_years_that_fill_a_century_are_refused():
    with pytest.raises(ordsvm.InputError, match="Write them with four"):
        typed([f"25/03/{year:02}" for year in range(100)])


def test_a_spreadsheets_serial_numbers_are_dates_or_are_named():
    assert_array_equal(later(["2024-01-01"], ["45356", "45356.5"]), [MARCH_5, MARCH_5 + 0.5])
    with pytest.raises(ordsvm.InputError, match="serial number"):
        later(["2024-01-01"], [MARCH_5])
    with pytest.raises(ordsvm.InputError, match="serial numbers"):
        later([45356, 45357], ["2024-03-05"])


@pytest.mark.parametrize(
    ("training", "cell", "value", "other", "option"),
    [
        (["1.5"], "9,500", 9500, "0,5", "--decimal"),
        (["1,5"], "9.500", 9500, "0.5", "--decimal"),
        (["15"], "9.500", 9.5, "0,5", "--decimal"),
        (["25/03/2024"], "05/03/2024", MARCH_5, "03/25/2024", "--date-order"),
        (["2h 30m"], "12:30", 45_000, "1:02:10", "all three"),
    ],
)
def test_other_rows_can_refuse_a_cell_but_never_change_it(training, cell, value, other, option):
    assert later(training, [cell]).tolist() == [value]
    with pytest.raises(ordsvm.InputError, match=f"'{cell}'.*{option}"):
        later(training, [cell, other])


def test_a_time_with_seconds_is_not_set_beside_a_guess_of_hours():
    assert later(["12:30", "9:15"], ["09:30:00"]).tolist() == [34_200]
    with pytest.raises(ordsvm.InputError, match="'1:02:10'"):
        later(["12:30", "9:15"], ["1:02:10"])


@pytest.mark.parametrize("cells", [["aa", "Aa", "AA"], ["", "EU", "NA"], ["co", "Co", "CO"]])
def test_case_counts_where_training_shows_that_it_does(cells, tmp_path):
    trained(pd.DataFrame({"x": cells * 30, "y": [0, 1, 2] * 30})).save(tmp_path / "m")
    model = ordsvm.load(tmp_path / "m")
    assert [model.predict({"x": f"{cell} "})[0] for cell in cells] == [0, 1, 2]


@pytest.mark.parametrize("slips", [("north", "North", "NORTH"), ("", "NA", "N/A")])
def test_slips_of_case_are_one_value(slips):
    random = np.random.default_rng(0)
    cells = random.choice([*slips, "south"], 400)
    model = trained(
        pd.DataFrame({"x": cells, "y": (cells == "south") + random.integers(3, size=400)})
    )
    assert np.ptp(model.latent_score({"x": list(slips)})) == 0


def test_each_fold_decides_on_case_from_its_own_rows():
    table = pd.DataFrame({"x": ["a", "A", "b"] * 40, "y": [0, 0, 1, 1, 1, 0] * 5 + [0, 1, 1] * 30})
    dataset = read_dataset(table, "y")
    (whole,), (fold,) = (x.encoder().transforms for x in (dataset, dataset.take(np.arange(30))))
    assert (whole.categories, fold.categories) == (("A", "a", "b"), ("a", "b"))
    assert fold.codes(dataset.values["x"][:3]).tolist() == [0, 0, 1]


def test_a_stated_order_may_differ_in_case_alone():
    table = pd.DataFrame({"x": ["AA", "aa", "Aa"], "y": [2, 0, 1]})
    model = trained(table, roles={"x": ["aa", "Aa", "AA"]}, increasing="x")
    assert (np.diff(model.latent_score({"x": ["aa", "Aa", "AA"]})) > 0).all()


def test_a_number_is_one_category_however_it_is_spelt():
    table = pd.DataFrame({"x": [0.1, 2.5, 1e-5] * 9, "y": [0, 1, 2] * 9})
    model = trained(table, roles={"x": "category"})
    for cells in np.float32([0.1, 2.5, 1e-5]), ["0.10", "2,5", "0.00001"]:
        assert model.predict({"x": cells}).tolist() == [0, 1, 2]


@pytest.mark.parametrize("reading", [{"missing": ["-999.9"]}, {}])
def test_a_code_with_decimals_is_missing_in_single_precision_too(reading):
    x = np.where(np.arange(120) % 10, np.arange(120.0), -999.9)
    table = pd.DataFrame({"x": x, "y": np.where(x < 0, 2, x > 60)})
    model = trained(table, reading=reading)
    assert_allclose(model.latent_score(table.astype("float32")), model.latent_score(table))


def test_emoji_are_words():
    notes = [f"room {n} was seen {'😡😍'[n % 2]}" for n in range(60)]
    model = trained(pd.DataFrame({"x": notes, "y": np.arange(60) % 2}))
    assert model.predict({"x": ["well😡", "👍🏽😍"]}).tolist() == [0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        ["Disagree", "Agree"],
        ["Low", "High"],
        ["5-9", "10-19"],
        ["<=50K", ">50K"],
        ["Under 5", "5-9", "10-19", "20+"],
        ["None", "1", "2", "3 or more"],
        ["Less than $9,999", "$10,000 to $24,999", "$25k-$99k", "$100,000 and above"],
        ["500–999", "1.000–1.999", "2.000+"],
        ["(-inf, -2.5]", "(-2.5, 0.125]", "(0.125, 10]", "(10, inf]"],
        ["(0,100]", "(100,200]", "(200,1000]"],
        ["1 star", "2 stars", "10 stars"],
        ["__label__-1", "__label__2", "__label__10"],
        ["CCC", "B+", "BB-", "BBB", "A-", "AA+", "AAA"],
        ["Caa1", "B3", "Ba2", "Baa1", "A3", "Aaa"],
    ],
)
def test_levels_whose_order_everybody_knows(labels):
    assert order_of(labels) == labels


@pytest.mark.parametrize(
    "labels", [["A", "B", "C"], ["1 year", "6 weeks", "20 days"], ["0-10", "5-15", "20-30"]]
)
def test_levels_whose_order_is_in_doubt_need_it_stated(labels):
    with pytest.raises(ordsvm.InputError, match="--order"):
        order_of(labels)


def test_a_role_on_a_column_with_another_use_is_used_or_refused():
    table = pd.DataFrame({"x": range(60), "g": [*"abcdef"] * 10, "y": np.repeat([*"MLS"], 20)})
    model = trained(table, group="g", roles={"g": "category", "y": [*"SML"]})
    assert (model.columns, model.order) == (["x", "g"], [*"SML"])
    with pytest.raises(ordsvm.InputError, match="'x' is the weights"):
        trained(table, weight="x", roles={"x": "text"})


def test_a_message_about_a_word_names_a_guessed_encoding():
    table = Table(pd.DataFrame({"x": [1]}), guesses={"encoding": "cp1252"})
    with pytest.raises(ordsvm.InputError, match="--encoding"):
        table.find("miejscowość")


def test_a_small_batch_is_decoded_as_training_was(tmp_path):
    towns = ["Łódź", "Świecie", "Żary", "Częstochowa", "Wrocław", "Kęty"]
    table = pd.DataFrame({"x": towns * 9, "y": [0, 0, 0, 1, 1, 1] * 9})
    table.to_csv(tmp_path / "t.csv", index=False, encoding="cp1250")
    table[5:6].to_csv(tmp_path / "one.csv", index=False, encoding="cp1250")
    assert trained(tmp_path / "t.csv").predict(tmp_path / "one.csv").tolist() == [1]


def test_a_failed_formula_stays_a_category_in_a_model_of_format_2(tmp_path):
    trained(pd.DataFrame({"x": ["a", "failed", ""] * 9, "y": [0, 1, 2] * 9})).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        text = new.read("model.json").decode().replace('"failed"', '"#div/0!"')
        old.writestr("model.json", json.dumps(json.loads(text) | {"format_version": 2}))
    assert ordsvm.load(tmp_path / "old").predict({"x": ["#DIV/0!", ""]}).tolist() == [1, 2]


@pytest.mark.parametrize("pattern", [r"^\pL+$", r"^\pL[\pL\pM]+$", r"^[\pL-]+$", r"\d\pL\pL"])
def test_a_list_of_letters_matches_what_their_class_does(pattern):
    words = [
        "may",
        "März",
        "terça-feira",
        "मार्च",
        "3月5日",
        "5км",
        "5°c",
        "a\u0301b",
        "€",
        "",
        "٣a",
    ]
    for cells in pa.array(words), *(pa.array([word]) for word in words):
        assert matches(cells, pattern).tolist() == pc.match_substring_regex(cells, pattern).tolist()
