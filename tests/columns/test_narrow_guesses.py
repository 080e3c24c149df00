"""A guess touches only what it must: headers, words among numbers, ratings and tags."""

import warnings

import numpy as np
import pandas as pd
import pytest

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.read import read_table
from ordsvm._io.reading import Reading


def dataset_of(columns, **reading):
    frame = pd.DataFrame(columns)
    if "y" not in frame:
        frame["y"] = np.arange(len(frame)) % 2
    with warnings.catch_warnings(action="ignore"):
        return read_dataset(frame, "y", reading=Reading(**reading))


def role_of(cells):
    return dataset_of({"x": cells}).columns[0].role.name


def loans(n_rows=120):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "town": random.choice(["Ashby", "Holt"], n_rows),
            "age": random.integers(18, 70, n_rows),
            "outcome": np.resize(["repaid"] * 4 + ["default"], n_rows),
        }
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("value", ["default", "repaid", "Holt", "written off", "7"])
def test_a_cells_value_makes_no_row_the_header(tmp_path, suffix, value):
    table, path = loans(), tmp_path / f"loans.{suffix}"
    table.loc[40, "outcome"], table.loc[50, "age"] = "written off", 7
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    with pytest.raises(ordsvm.InputError, match=r"only a value.*'town', 'age', 'outcome'"):
        read_table(path, [value])


def test_the_first_row_of_a_file_with_no_header_stays_data(tmp_path):
    loans().to_csv(tmp_path / "t", index=False, header=False)
    with pytest.raises(ordsvm.InputError, match="column1 to column3"):
        read_table(tmp_path / "t", ["repaid"])


@pytest.mark.parametrize("title", ["", "Loans,,\n", "Where,Who,Result\n", "Rows,120,checked\n"])
@pytest.mark.parametrize("names", ["town,age,default", "town,2024,outcome", "0,1,2"])
def test_a_header_may_hold_numbers_or_one_of_its_values(tmp_path, title, names):
    (tmp_path / "t").write_text(f"{title}{names}\n{loans().to_csv(index=False, header=False)}")
    assert len(read_table(tmp_path / "t", [names.split(",")[-1]])) == 120


@pytest.mark.parametrize(
    ("usual", "rare"),
    [
        ([1, 2, 3, 4, 5], [2.5, 0, 10]),
        (["disagree", "neutral", "agree"], ["strongly agree"]),
        (["10-19", "20-29", "30-39"], ["under 10", "40+"]),
        ([0, 1, 2], ["3+"]),
        (["1/5", "2/5", "3/5"], ["4.5/5"]),
    ],
)
def test_only_the_stray_label_is_blamed(usual, rare):
    labels = [*map(str, [*usual * 400, *rare]), "unrated"]
    table = {"x": np.arange(len(labels)) % 7, "y": labels}
    with pytest.raises(ordsvm.InputError, match="'unrated'"):
        dataset_of(table)
    dataset = dataset_of(table, skip_bad_rows=True)
    assert (len(dataset.ranks), len(dataset.scale)) == (len(labels) - 1, len(usual) + len(rare))


@pytest.mark.parametrize("numbers", [range(9, 13), range(100)])
def test_a_rare_word_that_recurs_is_a_value(numbers):
    cells = np.resize([*map(str, numbers)], 7000).astype(object)
    cells[::2000] = "other"
    dataset = dataset_of({"x": cells, "gender": np.resize(["other", "male", "female"], 7000)})
    assert dataset.columns[0].words == ("other",)
    assert dataset.values["x"].values[1] == numbers[1]


def test_words_from_the_next_column_are_no_values():
    table = loans(2000).astype(str)
    table.loc[:3, ["town", "age"]] = ["41", "Holt"]
    with pytest.raises(ordsvm.InputError, match=r"'Holt' .* is not a number"):
        dataset_of(table)


@pytest.mark.parametrize(("codes", "every"), [(["-1"], 4), (["0"], 12), (["-1", "-9", "99"], 5)])
def test_text_among_codes_is_text(codes, every):
    random, cells = np.random.default_rng(0), np.resize(codes, 400).astype(object)
    words = ["kind", "rude", "slow", "fast", "staff", "room", "was", "very"]
    cells[::every] = [" ".join(random.choice(words, 6)) for _ in cells[::every]]
    assert role_of(cells) == "text"


def test_the_advice_for_dates_among_codes_mends_them():
    cells = ["-1"] * 90 + [f"2024-03-{day:02}" for day in range(1, 21)]
    with pytest.raises(ordsvm.InputError, match="--missing COLUMN=-1"):
        role_of(cells)
    assert dataset_of({"x": cells}, missing={"x": ["-1"]}).columns[0].role.name == "date"


def test_a_padded_count_is_a_number_and_padded_codes_are_not():
    padded = [f"{n:02}" for n in range(1, 20)]
    assert role_of(["0", *padded] * 9) == "number"
    assert role_of(["00", *padded] * 9) == role_of(["0", "00731", "00945"] * 9) == "category"


@pytest.mark.parametrize("form", ["{}/5", "{} / 5", "{}/10", "{} out of 5 stars", "{}/100"])
def test_a_rating_is_its_number(form):
    numbers = np.setdiff1d(range(31, 46), 40) / 10
    cells = [*map(form.format, numbers)] * 12
    dataset = dataset_of({"x": [*cells, cells[0]], "y": [*cells, "don't know"]})
    assert dataset.scale.levels.tolist() == numbers.tolist()
    assert dataset.values["x"].values.tolist() == numbers.tolist() * 12


@pytest.mark.parametrize(
    "cells",
    [
        [f"{high}/80" for high in range(110, 140)],
        [f"{top}/{bottom}" for bottom in (16, 32, 64) for top in range(1, 16, 2)],
    ],
)
def test_other_fractions_are_no_ratings(cells):
    assert role_of(cells * 5) == "category"


def ticked(options, join):
    random = np.random.default_rng(0)
    chosen = (random.choice(options, random.integers(1, 4), replace=False) for _ in range(200))
    return [join(items.tolist()) for items in chosen]


def tags_of(cells, **reading):
    return dataset_of({"x": cells}, **reading).values["x"].sets.terms.tolist()


@pytest.mark.parametrize("join", [";".join, "; ".join, "|".join, list, str])
def test_a_list_has_one_separator(join):
    options = ["bicycle", "bus, tram or metro", "car/van", "on foot", "yes, a train"]
    assert tags_of(ticked(options, join)) == options


@pytest.mark.parametrize("separator", ["/", " / ", "+", " & ", " ", ", "])
def test_stated_tags_are_split_at_the_mark_between_them(separator):
    options = ["chills", "cough", "fever", "itch", "rash"]
    assert tags_of([*ticked(options, separator.join), "N/A"], roles={"x": "tags"}) == options


def test_marks_that_part_nothing_stay_in_a_tags_name():
    names = ["ac/dc", "c++", "pink floyd", "queen"]
    assert tags_of(names * 9, roles={"x": "tags"}) == names
    assert tags_of(ticked(names, ", ".join)) == names


def test_cells_may_differ_in_their_separators():
    options = ["bus", "car", "ferry", "train"]
    assert tags_of(ticked(options, ";".join) + ticked(options, ", ".join)) == options


def test_a_few_whole_answers_are_categories_and_ticked_boxes_are_tags():
    jobs = [f"{x}, {y}" for x in ("Employed", "Freelance", "Student") for y in ("full", "part")]
    assert role_of([*jobs, "Retired", "Student"] * 20) == "category"
    in_order = ticked(["bus", "car", "train"], lambda items: ", ".join(sorted(items)))
    assert role_of(in_order) == "tags"


def test_a_saved_model_keeps_its_separator(tmp_path):
    cells = ticked(["bus, tram", "car", "train", "ferry"], ";".join)
    table = pd.DataFrame({"x": cells, "y": [int("bus" in cell) for cell in cells]})
    with warnings.catch_warnings(action="ignore"):
        ordsvm.train(table, "y", method="linear", C=1).save(tmp_path / "m")
    model = ordsvm.load(tmp_path / "m")
    for cell, level in ("bus, tram", 1), (["car", "bus, tram"], 1), ("car;train", 0):
        assert model.predict([{"x": cell}]).tolist() == [level]


def test_a_code_for_no_answer_is_no_level_unless_it_is_listed(command):
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    table = pd.DataFrame({"x": x, "y": 1 + np.digitize(x + random.normal(size=200), [-1, 0, 1])})
    table.loc[::10, "y"], table.loc[5, "y"] = 99, 98
    table.to_csv("t.csv", index=False)
    fit = "fit t.csv --target y --method linear --C 1 -o m"
    assert "Dropped 21 rows" in command(fit, may_warn=True).err
    assert ordsvm.load("m").order == [1, 2, 3, 4]
    assert "Dropped 21 rows" in command("evaluate m t.csv", may_warn=True).err
    command(f"{fit} --order 1,2,3,4,98,99", may_warn=True)
    assert ordsvm.load("m").order == [1, 2, 3, 4, 98, 99]


def test_a_far_level_among_amounts_stays():
    assert len(dataset_of({"x": range(80), "y": [5, 9, 19, 99] * 20}).scale) == 4
