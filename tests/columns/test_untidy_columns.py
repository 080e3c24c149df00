"""Columns as people really fill them."""

import json
import re
import warnings
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordsvm
from ordsvm._columns.formats.format import WITHOUT_MARKS
from ordsvm._columns.formats.text import words_of
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.reading import Reading

CASES = Path(__file__).parents[1] / "io/cases"
FIXED = {"method": "linear", "C": 1}


@pytest.fixture
def command(command):
    return partial(command, may_warn=True)


def read_column(cells, role=None):
    """Its role, its values and the warnings."""
    cells = pd.Series(cells)
    frame = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    with warnings.catch_warnings(record=True, action="always") as caught:
        dataset = read_dataset(frame, "y", reading=Reading(roles={"x": role} if role else {}))
    said = " ".join(str(warning.message) for warning in caught)
    if not dataset.encoder().width:
        return None, None, said
    return dataset.columns[0].role.name, dataset.values["x"], said


def trained(table, target="level", **options):
    with warnings.catch_warnings(action="ignore"):
        return ordsvm.train(table, target, **FIXED | options)


@pytest.mark.parametrize(
    ("cells", "varies"),
    [
        ([0.3, 0.1 + 0.2], False),
        ([1.0, 0.999999999999999], False),
        ([0.0, 0.1 + 0.2 - 0.3], False),
        ([0.3, float(np.float32(0.3))], False),
        ([1.6e-19, 3.2e-19], True),
        ([1.7e9, 1.7e9 + 1], True),
        ([52.5200013, 52.5200024], True),
    ],
)
def test_a_column_is_constant_if_only_rounding_moves_it(cells, varies):
    assert read_column(cells * 5)[0] == ("number" if varies else None)


def test_a_near_constant_column_cannot_blow_up_new_scores():
    model = trained(CASES / "near-constant.csv")
    assert model.columns == ["size"]
    assert np.abs(model.latent_score(CASES / "near-constant-new.csv")).max() < 50


DAYS = [f"2020-{month:02}-05" for month in range(1, 13)]


@pytest.mark.parametrize(
    ("usual", "sentinels"),
    [
        (DAYS, ["9999-12-31"]),
        (DAYS, ["1900-01-01", "2099-12-31"]),
        (DAYS, ["0001-01-01"]),
        (range(20, 70), [-999, 999]),
        (range(1, 6), [97, 98, 99]),
        (range(-900, 0, 7), [365_243] * 3),
    ],
)
def test_sentinels_are_missing_unless_a_role_is_stated(usual, sentinels):
    role, values, said = read_column([*usual, *sentinels])
    assert np.isnan(values.values).tolist() == [False] * len(usual) + [True] * len(sentinels)
    assert all(str(x) in said for x in sentinels)
    assert not np.isnan(read_column([*usual, *sentinels], role)[1].values).any()


@pytest.mark.parametrize(
    "cells", [[*range(60), 99], [0] * 30 + [1, 2, 500, 500, 500], [*range(60), 1e5]]
)
def test_large_values_that_could_be_true_stay(cells):
    assert not np.isnan(read_column(cells)[1].values).any()


def test_an_open_end_does_not_wipe_out_the_dates(tmp_path):
    trained(CASES / "open-ended-date.csv", C=100).save(tmp_path / "m")
    assert ordsvm.load(tmp_path / "m").evaluate(CASES / "open-ended-date.csv")["rank_mae"] < 0.05


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("3 days 09:51:29", 294_689),
        ("1 day, 0:00:01.5", 86_401.5),
        ("-1 days +23:00:00", -3600),
        ("-0:00:30", -30),
        ("130:15:00", 468_900),
        ("1:05", 3900),
        ("3:45.2", 225.2),
        ("1.02:00:00", 93_600),
        ("2:30 PM", 52_200),
        ("2h 30m", 9000),
        ("90 min", 5400),
        ("1 hour and 5 minutes", 3900),
        ("P1DT1H30M", 91_800),
        (timedelta(days=2), 172_800),
    ],
)
def test_durations_are_seconds(cell, seconds):
    role, values, _ = read_column([cell, None])
    assert (role, values.values[0]) == ("duration", pytest.approx(seconds))


@pytest.mark.parametrize(
    "cells",
    [["2D", "3D"], ["PT1", "PT2"], ["36 months", "60 months"], ["P3M", "P6M"], ["5 m", "6 m"]],
)
def test_codes_are_no_durations(cells):
    assert read_column(cells * 3)[0] == "category"


def test_durations_agree_across_formats(tmp_path):
    model, frame = trained(CASES / "durations.csv"), pd.read_csv(CASES / "durations.csv")
    frame["wait"] = pd.to_timedelta(frame.wait)
    frame.to_parquet(tmp_path / "t.parquet")
    from openpyxl import Workbook

    book = Workbook()
    for row in [[*frame], *frame.astype(object).to_numpy().tolist()]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    expected = model.latent_score(CASES / "durations.csv")
    in_seconds = frame.assign(wait=frame.wait.dt.total_seconds())
    for table in frame, in_seconds, tmp_path / "t.parquet", tmp_path / "t.xlsx":
        assert model.latent_score(table) == pytest.approx(expected)
    with pytest.raises(ordsvm.InputError, match="hours and minutes, or minutes and seconds"):
        model.predict({"size": 1, "wait": "12:30"})


def test_words_keep_their_marks_and_old_models_their_words():
    errors = [
        trained(CASES / f"{x}.csv").training["held_out"]["rank_mae"]
        for x in ("hindi", "hindi-in-latin")
    ]
    assert errors[0] == pytest.approx(errors[1], abs=0.01)
    assert words_of("தமிழ் كَتَبَ दिल") == ["தமிழ்", "كَتَبَ", "दिल"]
    assert words_of("दिल", WITHOUT_MARKS) == ["द", "ल"]


def test_a_script_without_spaces_is_text():
    random = np.random.default_rng(0)
    filler, marks = ["อาหาร", "ร้าน", "วันนี้", "บริการ", "ราคา"], ["แย่มาก", "อร่อยดี"]
    notes = ["".join([*random.choice(filler, 4), marks[n % 2]]) for n in range(100)]
    model = trained(pd.DataFrame({"note": notes, "level": np.arange(100) % 2}))
    assert model.predict({"note": ["กาแฟอร่อยดี", "กาแฟแย่มาก"]}).tolist() == [1, 0]


def test_codes_are_not_taken_for_bad_numbers():
    assert read_column(pd.read_csv(CASES / "masked-codes.csv").area)[0] == "category"
    assert "only identify rows" in read_column(pd.read_csv(CASES / "mixed-codes.csv").ref)[2]
    role, _, said = read_column(["250.8", *map(str, range(401, 420)), "V57", "V45", "E909"] * 9)
    assert (role, "holds codes such as 'V57'" in said) == ("category", True)


@pytest.mark.parametrize(
    "slips", [["1O0"], ["12K", "13K", "14K"], ["USD 1", "USD 2", "USD 3"], ["1kg", "2kg", "3kg"]]
)
def test_slips_and_units_are_still_refused(slips):
    with pytest.raises(ordsvm.InputError, match="is not a number"):
        read_column([*map(str, range(30)), *slips])


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (["04/24", "11/22"], None),
        (["Apr-24", "Nov-99"], None),
        (["2024Q2", "Q3 2023"], None),
        (["20240401000000", "20240402120000"], "date"),
        ([1_711_929_600, 1_711_929_601], "date"),
        ([1_711_929_600e3, np.nan], "date"),
        (["1711929600000000000", "1711929601000000000"], "date"),
    ],
)
def test_more_dates(cells, role):
    found, values, _ = read_column(cells * 2, role)
    assert (found, values.values[0]) == ("date", np.datetime64("2024-04-01").astype(float))


@pytest.mark.parametrize("cells", [["7/10", "9/10", "10/10"], ["3/16", "5/32"], ["1-10", "11-20"]])
def test_fractions_and_bands_are_no_dates(cells):
    assert read_column(cells * 3)[0] == "category"


def test_leading_zeros_match_where_nothing_else_could_be_meant():
    table = pd.DataFrame({"zip": ["00731", "945", "012", "0012"] * 9, "level": [1, 2, 3, 4] * 9})
    model = trained(table, roles={"zip": "category"}, C=100)
    assert model.predict({"zip": [731, "00945", "0012"]}).tolist() == [1, 2, 4]
    with pytest.warns(UserWarning, match="does not know: '12'"):
        model.predict({"zip": 12})


def coded_table():
    random = np.random.default_rng(0)
    x = random.integers(1, 20, 120)
    table = pd.DataFrame(
        {"x": x, "kind": random.choice(["a", "b", "XX"], 120), "level": 1 + x // 7}
    )
    table.loc[::9, "x"], table.loc[::11, "level"] = 0, 99
    return table


def test_named_codes_are_missing_in_training_and_ever_after(command):
    table = coded_table()
    table.to_csv("t.csv", index=False)
    fit = "fit t.csv --target level --method linear --C 1 -o m"
    assert "--missing COLUMN=CODE" in command(fit).err
    command(f"{fit} --missing 99,xx --missing X=0")
    model, blanked = ordsvm.load("m"), table.mask(table.isin([0, 99, "XX"]))
    assert model.order == [1, 2, 3]
    expected = trained(blanked).latent_score(blanked)
    for new in "t.csv", table, table.astype({"x": float}).astype(str), table[:9].to_dict("records"):
        assert model.latent_score(new) == pytest.approx(expected[: len(model.predict(new))])
    assert "Dropped 11 rows" in command("evaluate m t.csv").err
    assert "no column named 'z'" in command(f"{fit} --missing z=0", status=2).err


def test_questions_share_the_targets_scale_and_numbered_answers_their_own():
    scale = ["nie", "selten", "oft", "immer"]
    numbered = ["1 - Schlecht", "2", "3 - Gut"]
    table = pd.DataFrame({"a": scale[::-1] * 6, "b": numbered * 8, "y": scale * 6})
    columns = read_dataset(table, "y", scale).columns
    assert [x.role.order for x in columns] == [tuple(scale), tuple(x.lower() for x in numbered)]
    assert trained(table, "b").order == numbered


def test_an_outcome_called_refused_is_a_level():
    table = pd.DataFrame({"x": range(20), "level": ["accepted"] * 10 + ["refused"] * 10})
    assert trained(table).order == ["accepted", "refused"]


@pytest.mark.parametrize(
    "cells", [["01/02/2024", "03/04/2024"], ["1,234", "5,678"], [*"123456", "x"]]
)
def test_the_python_advice_of_a_message_works(cells):
    table = pd.DataFrame({"x": cells * 2, "y": [*range(len(cells))] * 2})
    with pytest.raises(ordsvm.InputError) as refusal:
        ordsvm.train(table, "y", **FIXED)
    advised = re.search(r"reading=(\{.*?\})", str(refusal.value))[1].replace("True", "true")
    assert trained(table, "y", reading=json.loads(advised)).columns == ["x"]
