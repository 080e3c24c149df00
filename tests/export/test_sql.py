"""What is special to SQL: cells of any type, names, limits, and a query that people can read."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from export import linear_cases as cases
from export.databases import opened
from export.linear_cases import category, expected, frame_of, model_of, number
from export.matrix import ALL_MOVING, GRIDS, MOVING_ROWS, PLAIN, configured
from export.runners import (
    Reasons,
    explained_reasons,
    exported_reasons,
    run_sql,
    to_sql,
)
from numpy.testing import assert_allclose

from ordsvm import InputError, Model, train
from ordsvm._columns.training_table import read_dataset
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Curve
from ordsvm._training.families.family import Candidate
from ordsvm._training.families.linear import LinearSvm
from ordsvm._training.families.logit import LogitFamily
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore:.*(does not know|never in training)")


def check(database, fitted: FittedModel, frame, *, stored=None, dialect=None, prefix=""):
    """`stored` is the database's version of the frame, where that differs."""
    database.load(frame if stored is None else stored)
    rows = database.select(to_sql(fitted, "input", dialect))
    levels, scores, probabilities = expected(fitted, frame)
    names = [f"{prefix}p_{level}" for level in fitted.scale.levels.tolist()]
    assert list(rows) == [f"{prefix}prediction", *names, f"{prefix}score", *frame, "position"]
    assert_allclose(rows[f"{prefix}score"], scores, rtol=1e-12, atol=1e-8)
    assert_allclose(rows[names], probabilities, atol=1e-8)
    assert rows[f"{prefix}prediction"].tolist() == levels


@pytest.mark.parametrize("dialect", [None, "sqlite", "duckdb", "postgres"])
def test_twenty_curves_are_short_enough_to_review(dialect):
    query = to_sql(cases.curves(20)[0], "input", dialect)
    assert query.count("WHEN") < 200
    assert max(line.count("WHEN") for line in query.splitlines()) == 1
    assert re.findall(r'AS "points_(\w+)"', query) == [f"x{n}" for n in range(20)]


@pytest.mark.parametrize("locale", ["tr", "lt"])
def test_categories_match_alike_in_any_locale(locale):
    words = ["India", "IŞIK", "ışık", "İzmir", "J\u0301Ì", "ᏣᎳᎩ", "ΟΔΟΣ"]
    fitted = model_of(category("plain", ["India", "Fiji", "N I"]), category("other", words))
    plain = ["India", "INDIA", "FIJI", "n  I", "İndia", "ındia", "I\u0307ndia"]
    frame = frame_of(plain=plain, other=[*words, *map(str.upper, words), *plain])
    with opened("postgres", "--locale-provider=icu", f"--icu-locale={locale}") as database:
        assert database.execute("SELECT lower('I\u0301')").fetchone()[0] != "i\u0301"
        for dialect in None, "postgres":
            check(database, fitted, frame, dialect=dialect)


def test_a_collation_that_ignores_accents_is_overruled():
    fitted, frame = model_of(category("c", ["India", "Peru"])), frame_of(c=["INDIA", "Perú"])
    with opened("postgres") as database:
        database.load(frame)
        database.execute(
            "CREATE COLLATION loose (provider=icu, locale='tr-u-ks-level1', deterministic=false);"
            "ALTER TABLE input ALTER c TYPE TEXT COLLATE loose"
        )
        rows = database.select(to_sql(fitted, "input", "postgres"))
    assert_allclose(rows["score"], expected(fitted, frame)[1])


def test_backslashes_stay_data_where_they_are_escapes(database):
    if database.dialect == "postgres":
        database.execute("SET standard_conforming_strings = off")
    check(database, *cases.odd_texts())
    if database.dialect == "postgres":
        database.execute("RESET standard_conforming_strings")


def test_numbers_stored_as_text(database, dialect):
    cells = ["1.5", " -2 ", "3E-2", ".5", "?", "", "NaN", "none", "-", None]
    check(database, model_of(number("x")), frame_of(x=cells), dialect=dialect)


def test_nan_is_missing(database, dialect):
    fitted = model_of(number("x"))
    database.load(frame_of(x=[1.0]))
    database.execute("UPDATE input SET x = 'NaN'")
    score = database.select(to_sql(fitted, "input", dialect))["score"][0]
    assert score == pytest.approx(fitted.terms[0].missing)


@pytest.mark.parametrize("case", [cases.curves(1)[0], model_of(number("x0"))], ids=["flat", "line"])
def test_only_a_number_or_a_missing_value_gets_an_answer(database, dialect, case):
    cells = ["".join(marks) for n in range(1, 6) for marks in product("1.+-E", repeat=n)]
    cells = [cell for cell in cells if cell not in {"-", "."} and "111" not in cell]
    is_number = [bool(re.fullmatch(r"[-+]?(1+\.?1*|\.1+)(E[-+]?1+)?", cell)) for cell in cells]
    words = ["twelve", "1,234", "2024-01-01", "inf", "-Infinity", "e5", "0x10", "1_0", "1 2", "1d"]
    database.load(frame_of(x0=cells + words))
    answers = database.select(to_sql(case, "input", dialect)).drop(columns=["x0", "position"])
    for name in answers:
        assert answers[name].notna().tolist() == is_number + [False] * len(words)


def test_an_infinity_gets_no_answer(database, dialect):
    database.load(frame_of(x0=[np.inf, -np.inf, 1.0]))
    rows = database.select(to_sql(cases.curves(1)[0], "input", dialect))
    assert rows["score"].isna().tolist() == [True, True, False]


def test_an_impossible_date_gets_no_answer_from_a_flat_curve():
    flat = Curve("day", np.array([0.0, 9.0]), np.array([0.0, 1.0]))
    fitted = replace(cases.dates()[0], terms=(flat,))
    with opened("sqlite") as database:
        database.load(frame_of(day=["2024-13-45", "soon", "2460000", "2024-01-01", None]))
        rows = database.select(to_sql(fitted, "input", "sqlite"))
    assert rows["score"].isna().tolist() == [True, True, True, False, False]


def test_words_loaded_as_booleans(database):
    fitted = model_of(category("paid", ["t", "f"]))
    stored = frame_of(paid=["t", "f"] if database.dialect == "sqlite" else [True, False])
    check(database, fitted, frame_of(paid=["t", "f"]), stored=stored)


def test_a_score_on_a_threshold_takes_the_lower_level(database):
    fitted = replace(model_of(number("x")), terms=(Curve("x", np.zeros(1), np.zeros(1), 1.0),))
    check(database, fitted, frame_of(x=[-0.5, 0.5, 0.5000001]))


def test_a_column_named_like_ours(database):
    check(database, model_of(number("Score")), frame_of(Score=[-9.0, 30.0]), prefix="ordsvm_")


def test_an_unused_column_named_score_is_never_taken_for_ours(database):
    fitted, frame = model_of(number("x")), frame_of(x=[-90.0, 90.0], score=[0.0])
    database.load(frame)
    if database.dialect == "postgres":
        with pytest.raises(Exception, match="ambiguous"):
            database.select(to_sql(fitted, "input", None))
    else:
        rows = database.select(to_sql(fitted, "input", None))
        assert rows["prediction"].tolist() == expected(fitted, frame)[0]


def test_an_absent_column_is_an_error(database):
    database.load(frame_of(x=[1.0]))
    with pytest.raises(Exception, match="colour"):
        database.select(to_sql(model_of(category("colour", "ab")), "input", None))


def test_more_columns_than_sqlite_can_nest():
    names = [f"x{n}" for n in range(1100)]
    # Cleaning of every depth, inline and in stages, at the deepest place in the sum.
    texts = {f"c{n}": ["x y", "x" + "бгжзиклмнпруфхцчшщ"[:n]] for n in range(19)}
    fitted = model_of(*map(number, names), *(category(*item) for item in texts.items()))
    with opened("sqlite") as database:
        check(database, fitted, frame_of(**{name: [1.0, 2.0] for name in names}, **texts))


@pytest.mark.parametrize(
    ("fitted", "options", "message"),
    [
        (cases.dates()[0], ("input", None), "dates in column 'day'.*--dialect"),
        (model_of(number("a\0b")), ("input", None), r"NUL character in 'a\\x00b'"),
        (model_of(number("é" * 32 + "a"), number("é" * 32 + "b")), ("input", None), "63 bytes"),
        (model_of(number("x")), ("input", "oracle"), "not 'oracle'"),
        (model_of(number("x")), ("a..b", None), "SCHEMA.TABLE"),
    ],
)
def test_refusals(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        to_sql(fitted, *options)


def test_the_query_can_define_a_view(database):
    fitted, frame = cases.odd_texts()
    database.load(frame)
    database.execute(f"CREATE VIEW graded AS {to_sql(fitted, 'input', None)}")
    rows = database.select("SELECT * FROM graded")
    database.execute("DROP VIEW graded")
    assert rows["prediction"].tolist() == expected(fitted, frame)[0]


def test_a_cell_that_cannot_be_read_gives_no_score(database, dialect):
    fitted = replace(PLAIN, terms=GRIDS[:1], columns=PLAIN.columns[:2])
    rows = pd.DataFrame({"x": ["1.5", "much", "n/a", None], "z": 0.0})
    assert run_sql(database, fitted, rows, dialect).score.isna().tolist() == [0, 1, 0, 0]


def test_an_unreadable_cell_that_only_moves_thresholds_gives_no_level(database, dialect):
    found = run_sql(database, ALL_MOVING, MOVING_ROWS[:2].assign(edge=["1.5", "much"]), dialect)
    assert found[["prediction", "p_0"]].isna().to_numpy().tolist() == [[False] * 2, [True] * 2]


def test_columns_named_as_the_added_ones_are_kept(database):
    spread = tuple(type(x)("spread", x.knots, x.values) for x in ALL_MOVING.spread[:1])
    columns = (
        *ALL_MOVING.columns[:-1],
        type(ALL_MOVING.columns[-1])("spread", ALL_MOVING.columns[-1].role),
    )
    fitted, rows = (
        replace(ALL_MOVING, spread=spread, columns=columns),
        MOVING_ROWS.assign(spread=MOVING_ROWS.vague),
    )
    found = run_sql(database, fitted, rows, database.dialect)
    assert_allclose(found[fitted.outputs[2:]], expected(fitted, rows)[2], atol=1e-9)
    assert_allclose(found.spread, rows.spread)


def test_a_row_without_a_score_has_no_reasons(database, dialect):
    frame = frame_of(a=["twelve"], b=[-99.0, 99.0])
    rows = run_sql(database, model_of(number("a"), number("b")), frame, dialect, Reasons(1, "low"))
    assert rows["reason_1"].isna().all()


def test_columns_named_like_ours_or_too_long_for_a_prefix(database, dialect):
    names = ["Reason_1", "x", "points_x", "name", "cell", "c", "a" * 60 + "1", "a" * 60 + "2"]
    fitted, frame = model_of(*map(number, names)), frame_of(**{x: [-99.0, 99.0] for x in names})
    rows = run_sql(database, fitted, frame, dialect, Reasons(1, "low"))
    reasons = exported_reasons(rows[["ordsvm_reason_1"]].set_axis(["reason_1"], axis=1))
    assert reasons == explained_reasons(Model(fitted), frame, 1, "low")
    assert_allclose(rows["score"], expected(fitted, frame)[1], atol=1e-9)
    assert rows[names].equals(frame)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres"])
def test_a_query_with_reasons_grows_no_faster_than_its_columns(dialect):
    reasons = Reasons(4, "high")
    short, long = (to_sql(cases.curves(n)[0], "input", dialect, reasons) for n in (10, 100))
    assert len(long) < 10 * len(short)


@pytest.mark.parametrize(
    ("n_columns", "dialect", "advice"),
    [
        (800, None, "sqlite or duckdb"),
        (800, "postgres", "sqlite or duckdb"),
        (1000, "sqlite", "duckdb"),
    ],
)
def test_reasons_past_a_limit_on_columns_are_refused(n_columns, dialect, advice):
    fitted = model_of(*(number(f"x{n}") for n in range(n_columns)))
    with pytest.raises(InputError, match=f"--dialect {advice} .*leave out --reasons"):
        to_sql(fitted, "input", dialect, Reasons(1, "low"))
    assert to_sql(fitted, "input", dialect)


@pytest.mark.parametrize("kind", ["sql", "sas"])
def test_each_line_of_the_table_is_one_branch(kind, tmp_path):
    model, _ = configured("card")
    model.export(path := tmp_path / f"m.{kind}", dialect="duckdb" if kind == "sql" else None)
    text, card = " ".join(path.read_text("utf-8").split()), model.scorecard()
    for line in card.query("column in ['age', 'income'] and high == high").itertuples():
        assert re.search(rf"< {line.high:g} (THEN|then \w+ =) {line.points:g}\b", text)
    n_groups = len(card.query("column in ['trade', 'schooling'] and kind != 'unknown'"))
    assert len(re.findall(r"WHEN k IN \(|when \(", text)) == n_groups
    assert re.search(r"""points["'n]* >= 530 """, text)
    assert "reason_4" in text


def twenty_numbers():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 20))
    scores = np.sin(2 * X).sum(axis=1) + X.sum(axis=1) + random.normal(size=len(X))
    return pd.DataFrame(np.exp(X)).add_prefix("x").assign(y=pd.qcut(scores, 7, labels=False))


def test_twenty_wavy_curves_make_a_short_query():
    fitted = train(twenty_numbers(), "y", method="additive", C=1)._fitted
    assert 100 < to_sql(fitted, "input", None).count("WHEN") < 200


@pytest.mark.parametrize("family", [LinearSvm, LogitFamily])
def test_a_line_in_the_ranks_has_few_knots_and_still_follows_them(family):
    table = twenty_numbers()
    rows = Rows(read_dataset(table, "y"))
    curves = family(rows, Settings()).fit(Candidate(family.name, "rank")).terms
    assert [len(curve.knots) for curve in curves] == [8] * 20
    for curve in curves:
        points = curve.scores(rows.dataset.values)
        assert np.corrcoef(points, table[curve.column].rank())[0, 1] > 0.999
    assert min(len(x.knots) for x in rows.encoder("rank").transforms) > 60  # for the kernels
