"""A category, a tag, a word or a code means the same however a table stores or spells it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from export.databases import opened
from export.linear_cases import expected, frame_of, model_of, number
from export.runners import Reasons, run_onnx, run_sas, run_sql, to_sql
from msgspec import structs
from numpy.testing import assert_allclose

from ordsvm import InputError, load, train
from ordsvm._columns.transforms import MultiHot, OneHot
from ordsvm._io.text import category_of

ODD_IDS = [
    "Ärger", "ΟΔΟΣ", "Straße", "İzmir", "Съешь ещё этих мягких булок", "𐐀𐐁", "a b", "7",
    "👩‍👩‍👧 Family", "Ⓜ️ Metro", "🈚", "‼️", "🇩🇪", "1️⃣", "ℹ️", "🅰️",
]  # fmt: skip


def keyed(texts, role="category"):
    """The model, and the points of each of these spellings."""
    categories = tuple(map(category_of, texts))
    fitted = model_of((role, OneHot("x", categories, False, tuple(texts), is_id=role == "id")))
    return fitted, fitted.terms[0].values


def typed_scores(database, fitted, sql_type, values, dialect):
    database.execute("DROP TABLE IF EXISTS input")
    database.execute(f"CREATE TABLE input (x {sql_type}, position INTEGER)")
    rows = ", ".join(f"({value}, {place})" for place, value in enumerate(values))
    database.execute(f"INSERT INTO input VALUES {rows}")
    return database.select(to_sql(fitted, "input", dialect))["score"]


@pytest.mark.parametrize("role", ["category", "id"])
@pytest.mark.parametrize(
    ("sql_type", "texts"),
    [
        ("DOUBLE PRECISION", ["1e-05", "-2.5e-07", "2.50", "1e+16", "1000000000000000", "1e+100"]),
        ("DOUBLE PRECISION", ["0.3333333333333333", "0.30000000000000004", "0.00002", "007"]),
        ("REAL", ["1e-05", "0.1", "-999.9", "12"]),
        ("DECIMAL(12, 6)", ["2.5", "1e-05", "-0.50", "0", "10", "100.01"]),
        ("DECIMAL(3, 3)", ["0.25", "0", "-0.5"]),
    ],
)
def test_numbers_as_categories(database, dialect, role, sql_type, texts):
    fitted, points = keyed(texts, role)
    found = typed_scores(database, fitted, sql_type, [*texts, "0.75"], dialect)
    assert_allclose(found, [*points, 0])


def test_large_codes_in_single_precision(database):
    fitted, points = keyed(texts := ["1234567", "10000000"])
    assert_allclose(typed_scores(database, fitted, "REAL", texts, None), points)


def test_numbers_as_categories_in_sas_and_onnx():
    fitted, points = keyed(texts := ["1e-05", "2.50", "0.3333333333333333", "123456789012345", "7"])
    for run in run_sas, run_onnx:
        assert_allclose(run(fitted, frame_of(x=[*map(float, texts), 0.75]))["score"], [*points, 0])


def test_zeros_that_tell_categories_apart_are_kept(database, dialect):
    fitted, points = keyed(texts := ["1.1", "1.10", "1-2.0", ".50", "2.5", "20"])
    frame, scores = (
        frame_of(x=[*texts, "1.100", "2.500", "20.0", "2"]),
        [*points, 0, *points[4:], 0],
    )
    assert_allclose(run_sql(database, fitted, frame, dialect)["score"], scores)
    assert_allclose(run_sas(fitted, frame)["score"], scores)


def test_fractions_that_sqlite_confuses_need_another_dialect():
    fitted, points = keyed(texts := ["0.3", "0.30000000000000004"])
    with pytest.raises(InputError, match="--dialect duckdb"):
        to_sql(fitted, "input", None)
    with opened("duckdb") as database:
        assert_allclose(typed_scores(database, fitted, "DOUBLE", texts, "duckdb"), points)


def test_long_fractions_as_sqlite_3_53_writes_them():
    """The cells are text that it wrote. The last digit of a third is not the nearest."""
    fitted, points = keyed([*map(repr, [1 / 3, 2 / 3, 24.8220920683733, 2.5e17 / 3, 0.0009791])])
    cells = [
        "0.33333333333333332",
        "0.66666666666666663",
        "24.822092068373301",
        "83333333333333328.0",
        "0.00097909999999999989",
    ]
    with opened("sqlite") as database:
        assert_allclose(run_sql(database, fitted, frame_of(x=cells), None)["score"], points)


@pytest.mark.parametrize("role", ["category", "id"])
@pytest.mark.parametrize("others", [0, 60])
def test_a_collation_in_duckdb_merges_no_categories(role, others):
    fitted, points = keyed(["Pena", "Peña", "Soto", *(f"n{n}" for n in range(others))], role)
    cells = ["'Pena'", "'Peña'", "'Sotó'", "'PEÑA'"]
    with opened("duckdb") as database:
        found = typed_scores(database, fitted, "TEXT COLLATE NOACCENT.NOCASE", cells, "duckdb")
    assert_allclose(found, [points[0], points[1], 0, points[1]])


def test_booleans_among_other_categories(database, dialect):
    fitted, points = keyed(["True", "False", "", "unsure"])
    found = typed_scores(database, fitted, "BOOLEAN", ["TRUE", "FALSE", "NULL"], dialect)
    assert_allclose(found, points[:3])
    assert_allclose(run_sas(fitted, frame_of(x=[1.0, 0.0, None]))["score"], points[:3])


@pytest.mark.parametrize("role", ["category", "id"])
def test_any_alphabet_and_emoji_in_any_case(database, dialect, role):
    fitted, points = keyed([*ODD_IDS, "Ⓐ\u2003list"], role)
    cells = [form(x) for form in (str, str.upper, str.lower) for x in ODD_IDS]
    frame = frame_of(x=[*cells, "Ⓐ\u2003LIST", " a \t b\r\n", "7.0"])
    scores = expected(fitted, frame)[1]
    assert_allclose(scores[: len(ODD_IDS)], points[:-1])
    assert_allclose(run_sql(database, fitted, frame, dialect)["score"], scores)
    assert_allclose(run_sas(fitted, frame)["score"], scores)
    assert_allclose(run_onnx(fitted, frame[:-3])["score"], scores[:-3])


def test_tags_in_any_alphabet_and_emoji(database):
    fitted = model_of(("tags", MultiHot("x", tuple(sorted(map(category_of, ODD_IDS))))))
    frame = frame_of(x=[f"{x}| {x.upper()}, 7" for x in ODD_IDS] + ["A\u0308RGER"])
    scores = expected(fitted, frame)[1]
    assert_allclose(run_sql(database, fitted, frame, None)["score"], scores)
    assert_allclose(run_onnx(fitted, frame)["score"], scores)


def test_the_query_survives_a_change_of_line_endings(database, dialect):
    fitted = model_of(("category", OneHot("x", ("a b", "c"), False)))
    database.load(frame := frame_of(x=["a\rb", "a\nb", "c\r\n", "cr", "a\\rb"]))
    query = to_sql(fitted, "input", dialect)
    for ending in "\n", "\r\n":
        rows = database.select(query.replace("\r", "\n").replace("\n", ending))
        assert_allclose(rows["score"], expected(fitted, frame)[1])


@pytest.mark.parametrize("code", [-999.9, 9999.99, 99999999.0])
def test_a_missing_code_in_single_precision(database, dialect, code):
    fitted = model_of(number("x"))
    fitted = replace(fitted, columns=(structs.replace(fitted.columns[0], stand_ins=(code,)),))
    scores = expected(fitted, frame_of(x=[np.nan, -999.5]))[1]
    assert_allclose(typed_scores(database, fitted, "REAL", [code, -999.5], dialect), scores)
    single = pd.DataFrame({"x": [code, -999.5]}, dtype="float32")
    for run in run_sas, run_onnx:
        assert_allclose(run(fitted, single)["score"], scores)


WORDS = ["never", "нет, не было"]


def table_with_words():
    random = np.random.default_rng(0)
    days, kinds = random.uniform(0, 900, 200).round(1), np.arange(200) % 8
    cells = np.select([kinds == n for n in range(4)], [*WORDS, "", "Отказ"], days.astype(str))
    y = np.select([kinds == 0, kinds == 1, kinds < 4], [2, 0, 1], days // 300).astype(int)
    y[::5] = 1  # or the column would give the target away
    return pd.DataFrame({"days": cells, "y": y})


@pytest.fixture(scope="module", params=["linear", "additive"])
def worded(request):
    reading = {"missing": {"days": "Отказ"}}
    return train(table_with_words(), "y", method=request.param, C=1, reading=reading)


@pytest.mark.parametrize("reasons", [None, Reasons(1, "low")])
def test_words_in_sql(worded, database, dialect, reasons):
    frame = frame_of(
        days=["12.5", "never", " NEVER ", "Нет, не было", "ОТКАЗ", "", None, "800", "soon"]
    )
    scores = run_sql(database, worded._fitted, frame, dialect, reasons)["score"].astype(float)
    assert_allclose(scores, [*expected(worded._fitted, frame[:-1])[1], np.nan])
    assert len({*scores[[1, 3, 5]]}) == 3


def test_the_scorecard_gives_each_word_its_whole_points(worded):
    card = worded.scorecard()
    lines = card[card.kind == "category"]
    assert lines["value"].tolist() == WORDS
    assert_allclose(lines["points"], worded.latent_score(pd.DataFrame({"days": WORDS})))


@pytest.mark.parametrize("to", ["sas", "onnx"])
def test_the_other_formats_refuse_words_with_a_remedy(command, to):
    table_with_words().to_csv("t.csv", index=False)
    command(fit := "fit t.csv --target y -C 1 -o m --method additive", may_warn=True)
    assert "never" in command("show m --format text").out
    message = " ".join(command(f"export m -o m.{to}", status=2).err.split())
    assert "among its numbers. Export it to SQL, or" in message
    command("export m -o m.sql")
    options = re.search(r"train with (.*) \(Python", message)[1]
    command(f"{fit} {options}", may_warn=True)
    command(f"export m -o m.{to}")


@pytest.mark.parametrize("dialect", [None, "sqlite"])
@pytest.mark.parametrize("reasons", [None, Reasons(1, "low")])
@pytest.mark.parametrize("role", ["category", "id"])
def test_the_deepest_cleaning_fits_the_parser_of_sqlite(dialect, reasons, role):
    texts = ("Äa 1234567890", "äa", "съешь ещё этих мягких булок")
    fitted = model_of((role, OneHot("x", texts, False, is_id=role == "id")))
    with opened("sqlite") as database:
        rows = run_sql(database, fitted, frame_of(x=[*texts]), dialect, reasons)
    assert_allclose(rows["score"], fitted.terms[0].values)


@pytest.mark.parametrize(
    ("style", "first", "both"),
    [
        (";", "bus, tram", ["Bus, tram; Car", "car;bus, tram", "car|bus, tram"]),
        ("|", "bus, tram", ["Car|Bus, tram", "['bus, tram', 'car']", '["car","bus, tram"]']),
        (",", "bus; tram", ["Bus; tram, Car"]),
        ("/", "bus, tram", ["bus, tram/car", "Car / Bus, tram"]),
        ("+", "bus", ["bus+car", "car + bus"]),
        (" ", "bus", ["bus car", " car \t bus"]),
    ],
)
def test_only_the_columns_separator_parts_its_tags(database, style, first, both):
    fitted = model_of(("tags", MultiHot("x", (first, "car", "tram"))))
    fitted = replace(fitted, columns=[structs.replace(x, style=style) for x in fitted.columns])
    frame = frame_of(x=[first, "car", "", *both])
    of_first, of_car, _ = fitted.terms[0].coef
    scores = [of_first, of_car, 0, *[of_first + of_car] * len(both)]
    assert_allclose(expected(fitted, frame)[1], scores)
    assert_allclose(run_sql(database, fitted, frame, None)["score"], scores)
    assert_allclose(run_onnx(fitted, frame)["score"], scores)


def trained_on_labels(folder, labels, write=pyreadstat.write_sav, suffix="sav", **options):
    """The saved model's parts, the codes, their labels, and their scores, which all differ."""
    codes = pd.DataFrame({"x": [*labels] * 30})
    y = np.arange(len(codes)) % len(labels)
    y[: len(y) // 3].sort()  # or the column would give the target away
    path = folder / f"t.{suffix}"
    write(codes.assign(y=y), path, variable_value_labels={"x": labels}, **options)
    train(path, "y", method="linear", C=1).save(folder / "m")
    model = load(folder / "m")
    scores = model.latent_score(path)
    assert len(set(scores)) == len(labels)
    return model._fitted, codes, codes.assign(x=codes.x.map(labels)), scores


@pytest.fixture(
    scope="module",
    params=[
        ({1.0: "Male", 2.0: "Female", -1.5: "Other"}, {}),
        ({"M": "Male", "F": "Female"}, {}),
        ({1.0: "No", 0.0: "Yes"}, {}),
        ({1: "Male", 2: "Female"}, {"write": pyreadstat.write_dta, "suffix": "dta"}),
    ],
)
def labelled(request, tmp_path_factory):
    labels, options = request.param
    return trained_on_labels(tmp_path_factory.mktemp("labelled"), labels, **options)


@pytest.mark.parametrize("run", [run_sas, run_onnx])
def test_codes_and_labels_both_match(labelled, run):
    fitted, codes, labels, scores = labelled
    for frame in codes, labels:
        assert_allclose(run(fitted, frame)["score"], scores)


def test_codes_and_labels_both_match_in_sql(database, labelled):
    fitted, codes, labels, scores = labelled
    for frame in codes, labels:
        assert_allclose(run_sql(database, fitted, frame, None)["score"], scores)


def test_where_labels_look_like_other_codes_only_sas_takes_the_codes(database, tmp_path):
    fitted, codes, labels, scores = trained_on_labels(
        tmp_path, {1.0: "0", 2.0: "1", 3.0: "2 or more"}
    )
    assert_allclose(run_sas(fitted, codes)["score"], scores)
    assert_allclose(run_onnx(fitted, labels)["score"], scores)
    assert_allclose(run_sql(database, fitted, labels, None)["score"], scores)


def test_a_missing_code_is_missing(tmp_path):
    labels = {1.0: "Male", 2.0: "Female", 9.0: "Refused"}
    fitted, codes, _, scores = trained_on_labels(tmp_path, labels, missing_ranges={"x": [9]})
    assert scores[2] != 0
    assert_allclose(run_sas(fitted, codes)["score"], scores)
