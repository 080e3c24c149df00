"""The role `ordered`: where an order comes from, and that it reaches folds and files."""

import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import ordsvm
from ordsvm._cli.options import roles_from
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.reading import Reading

SIZES = ["S", "M", "L", "XL"]
AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def table_of(cells):
    return pd.DataFrame({"c": cells, "y": np.arange(len(cells)) % 2})


def scale_and_rest(source, role=None):
    dataset = read_dataset(source, "y", reading=Reading.of(None, role and {"c": role}))
    (keys,) = dataset.encoder().by_column["c"]
    assert (dataset.columns[0].role.name == "ordered") == (keys.n_ordered > 0)
    return keys.labels[: keys.n_ordered], keys.labels[keys.n_ordered :]


@pytest.mark.parametrize("form", ["pandas", "arrow", "polars", "parquet"])
def test_an_ordered_type_gives_the_whole_scale_seen_or_not(form, tmp_path):
    cells = ["XL", "S", None, "M"]
    table = table_of(pd.Categorical(cells, SIZES, ordered=True))
    table.to_parquet(tmp_path / "t.parquet")
    source = {
        "pandas": table,
        "arrow": pa.table(table),
        "polars": pl.DataFrame({"c": pl.Series(cells, dtype=pl.Enum(SIZES)), "y": [0, 1, 0, 1]}),
        "parquet": tmp_path / "t.parquet",
    }[form]
    assert scale_and_rest(source) == (SIZES, [""])


@pytest.mark.parametrize(
    ("cells", "scale", "rest"),
    [
        (AGREEMENT[::-1], AGREEMENT, []),
        ([None] * 9 + ["HIGH", "low"], ["low", "medium", "HIGH"], [""]),
        (
            ["always", "never", "refused"],
            ["never", "rarely", "sometimes", "often", "always"],
            ["refused"],
        ),
        (pd.Categorical(["high", "mid", "low"]), ["low", "mid", "high"], []),
        (["low", "high", "tide"], [], ["high", "low", "tide"]),
        (["low", "always"], [], ["always", "low"]),
        (pd.Categorical(["s", "m"], ["s", "m"]), [], ["m", "s"]),
    ],
)
def test_text_is_ordered_only_if_all_of_it_is_on_one_known_scale(cells, scale, rest):
    assert scale_and_rest(table_of(cells)) == (scale, rest)


@pytest.mark.parametrize(
    ("labels", "measure", "is_plain"),
    [
        (["North", "South", "East"], "nominal", False),
        (["Zone 1", "Zone 2", "Zone 3"], "nominal", False),
        (["School", "College", "Doctorate"], "ordinal", True),
        (["Under 25", "25-44", "45 or over"], "nominal", True),
        (["Low", "Medium", "High"], "nominal", True),
    ],
)
def test_value_labels_are_ordered_where_the_order_is_plain(labels, measure, is_plain, tmp_path):
    path, by_code = tmp_path / "t.sav", dict(enumerate([*labels, "Refused"], 1))
    options = {"variable_value_labels": {"c": by_code}, "variable_measure": {"c": measure}}
    pyreadstat.write_sav(table_of([3.0, 1, 2, 4]), str(path), **options)
    assert scale_and_rest(path)[0] == (labels if is_plain else [])
    assert scale_and_rest(path, "ordered") == (labels, ["Refused"])


def test_the_list_of_an_arff_attribute_is_no_order(tmp_path):
    header = "@relation r\n@attribute c {sunny,overcast,rainy}\n@attribute y real\n@data\n"
    (tmp_path / "t.arff").write_text(header + "sunny,0\nrainy,1\n")
    assert scale_and_rest(tmp_path / "t.arff")[0] == []


@pytest.mark.parametrize(
    ("cells", "role", "scale"),
    [
        (["m", "XL"], SIZES, SIZES),
        ([3.0, np.nan, 1.0], (3, 2, 1), ["3", "2", "1"]),
        ([10, 9, -1], "ordered", ["-1", "9", "10"]),
        ([True, False], "ordered", ["False", "True"]),
        (["low", "high"], ["high", "low"], ["high", "low"]),
        (["low", "high"], "category", []),
    ],
)
def test_a_stated_role_or_order_beats_the_guess(cells, role, scale):
    assert scale_and_rest(table_of(cells), role)[0] == scale


@pytest.mark.parametrize(
    ("role", "message"),
    [
        ("ordered", "order of column 'c' is not known.*COLUMN=ordered:a,b,c"),
        (["S", "M"], "'XL' on the row with index 2 is not in the order given"),
        (["S", "M", "XL", " S"], "lists 'S' more than once"),
        (["S", None, "M", "XL"], "lists a missing value"),
        (["S"], "needs from 2"),
        ({"S", "M", "XL"}, "or a list of the column's values"),
    ],
)
def test_an_order_that_cannot_hold_is_refused(role, message):
    with pytest.raises(ordsvm.InputError, match=message):
        scale_and_rest(table_of(["S", "M", "XL"]), role)


def test_a_fold_keeps_the_scale_of_the_whole_table():
    dataset = read_dataset(table_of(["low", "high", "very high", "moderate"]), "y")
    (keys,) = dataset.take(np.arange(2)).encoder().transforms
    assert keys.categories == ("very low", "low", "moderate", "high", "very high")


def test_an_order_on_the_command_line_ends_at_the_next_role():
    typed = ['a=number,b=Ordered:"1,000",<=5,X, c=text', "d=ordered"]
    expected = {"a": "number", "b": ["1,000", "<=5", "X"], "c": "text", "d": "ordered"}
    assert roles_from(typed) == expected


@pytest.fixture
def shirts():
    random = np.random.default_rng(0)
    places = random.choice([0, 1, 3], 120)
    levels = np.digitize(places + random.normal(size=120), [1])
    return pd.DataFrame({"c": np.array(SIZES)[places], "y": levels})


@pytest.mark.parametrize("method", ["linear", "logit", "rbf --gamma 1"])
def test_fit_saves_the_order_and_refuses_a_value_outside_it(method, shirts, command):
    shirts.to_csv("t.csv", index=False)
    line = f"fit t.csv --target y --method {method} -C 1 -o m --role c=ordered:"
    assert "As ordered  c (S < M < L < XL)" in command(line + "S,M,L,XL").out
    assert_array_equal(ordsvm.load("m").predict(pd.DataFrame({"c": ["s", "xl"]})), [0, 1])
    assert "'XL' on line" in command(line + "S,M,L", status=2).err


def test_a_new_value_only_warns_in_predicting(shirts):
    model = ordsvm.train(shirts, "y", method="linear", C=1, roles={"c": SIZES})
    with pytest.warns(UserWarning, match="does not know: 'xxl'"):
        model.predict(pd.DataFrame({"c": ["XXL"]}))


@pytest.mark.parametrize("n_ordered", [-1, 5])
def test_a_model_file_with_an_impossible_order_is_refused(n_ordered, shirts, tmp_path):
    ordsvm.train(shirts, "y", method="linear", C=1, roles={"c": SIZES}).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    assert description["terms"][0]["keys"]["n_ordered"] == 4
    description["terms"][0]["keys"]["n_ordered"] = n_ordered
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        for name, content in (members | {"model.json": json.dumps(description)}).items():
            archive.writestr(name, content)
    with pytest.raises(ordsvm.InputError, match="order of column 'c'"):
        ordsvm.load(tmp_path / "m")
