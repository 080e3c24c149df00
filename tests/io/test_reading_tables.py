import numpy as np
import pandas as pd
import pytest

from ordsvm._columns.columns import parse_training
from ordsvm._columns.target import read_labelled
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.read import read_table
from ordsvm._io.reading import Reading

CLEAN = "size,city,y\n1.5,Zürich,1\n1234.25,Rome,2\n,Rome,3\n"


@pytest.fixture
def read(tmp_path):
    def read(content, expected=("y",)):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expected)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-16", "cp1252", "utf-8-sig")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n  \n")),
        CLEAN.upper(),
        CLEAN + ",,\n\n",
        CLEAN.replace("\n,", "\nn/a,"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        "Survey, 2024\n\n" + CLEAN,
        "Target,y,\n,,\n" + CLEAN,
        "Survey\nsize;city;y\n1,5;Zürich;1\n1.234,25;Rome;2\n;Rome;3\n",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(read, content):
    _, parsed = parse_training(read(content), ["size", "city"])
    np.testing.assert_array_equal(parsed["size"].values, [1.5, 1234.25, np.nan])
    assert list(parsed["city"].names[parsed["city"].codes]) == ["zürich", "rome", "rome"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,z\n1,2\n", "no column named 'y'"),
        ("x,y,y\n1,2,3\n", "More than one column"),
        ("x,y\n1,2\n3\n4,5\n", "Line 3 has 1 value"),
        ("x,y\n1,2\n3,5,1\n4,5\n", "Line 3 has 3 values"),
        ('x,y\n1,"2\n3,4\n', "line 2 is not closed"),
        ("x,y\n1,1\nabout 2,2\n3,3\n", "'about 2' on line 3 is not a number"),
        ("x,y\n1,1\ninf,2\n", "line 3 is infinite"),
        ("x,y\n1 lb,1\n" + "".join(f"{n} kg,1\n" for n in range(20)), "'1 lb' on line 2"),
        ("x;y\n1.234;1\n12;2\n", "could be 1.234 or 1234"),
    ],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        parse_training(read(content), ["x"])


@pytest.mark.parametrize(("other", "value"), [("0,5", 1234), ("0.5", 1.234)])
def test_other_columns_settle_the_decimal_mark(read, other, value):
    _, parsed = parse_training(read(f"x;z;y\n1.234;{other};1\n"), ["x", "z"])
    assert parsed["x"].values.tolist() == [value]


def test_none_is_a_level_and_na_is_one_only_if_declared(read):
    table = read("x,y\n1,None\n2,mild \n3,Severe\n4,NA\n")
    with pytest.warns(UserWarning, match="Dropped 1 row .* line 5"):
        rows = read_labelled(table, "y", ["None", "Mild", "Severe"], None)
    assert rows.ranks.tolist() == [0, 1, 2]
    rows = read_labelled(table, "y", ["NA", "None", "Mild", "Severe"], None)
    assert rows.ranks.tolist() == [1, 2, 3, 0]


def test_many_categories_stay_sparse_and_bounded():
    frame = pd.DataFrame({"shop": [f"shop{n // 2}" for n in range(10_000)]})
    dataset = read_dataset(
        frame.assign(y=frame.index % 2), "y", reading=Reading(roles={"shop": "category"})
    )
    matrix = dataset.encoder().matrix(dataset.values)
    assert (matrix.shape, matrix.nnz) == ((10_000, 2000), 4000)
