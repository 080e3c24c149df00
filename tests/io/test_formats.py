import gzip
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from ordsvm import InputError
from ordsvm._columns.formats.numbers import read_numbers
from ordsvm._columns.training_table import read_dataset
from ordsvm._io.formats import REGISTRY, FileFormat, delimited_rows
from ordsvm._io.read import read_batches, read_table
from ordsvm._io.reading import Reading
from ordsvm._io.table import Headerless, Schema, numbered

FRAME = pd.DataFrame(
    {"x": [1.234, np.nan, 3.5], "city": ["Zürich", "Rome", "Rome"], "y": [2, 1, 3]}
)
ARFF = """% note
@relation r
@attribute x real
@attribute city string
@attribute y {2,1,3}
@data
1.234,Zürich,2
?,Rome,1
3.5,'Rome',3
"""


def workbook(path, second=None):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["y"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        if second is not None:
            second.to_excel(book, sheet_name="More", index=False)


WRITERS = {
    "csv, gzipped": lambda path: path.write_bytes(
        gzip.compress(FRAME.to_csv(index=False).encode())
    ),
    "parquet": lambda path: FRAME.set_axis([5, 9, 2]).to_parquet(path),
    "excel": workbook,
    "spss": lambda path: pyreadstat.write_sav(FRAME, path),
    "stata": lambda path: pyreadstat.write_dta(FRAME, path),
    "xport": lambda path: pyreadstat.write_xport(FRAME, path),
    "arff": lambda path: path.write_bytes(ARFF.encode()),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_dataset(path, kind):
    WRITERS[kind](path)
    dataset = read_dataset(path, "y")
    assert dataset.guesses["format"] == kind
    assert list(dataset.values) == ["x", "city"]
    np.testing.assert_array_equal(dataset.values["x"].values, FRAME["x"])
    city = dataset.values["city"]
    assert list(city.names[city.codes]) == ["zürich", "rome", "rome"]
    assert dataset.ranks.tolist() == [1, 0, 2]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_short_is_refused(path, kind):
    WRITERS[kind](path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match=r"cannot be read as|damaged"):
        read_dataset(path, "y")


def test_codes_give_the_order_and_missing_codes_are_missing(path):
    pyreadstat.write_sav(
        pd.DataFrame({"age": [30, 99, 50, 60], "scale": [1, 2, 5, 1], "y": [3, 1, 2, 9]}),
        path,
        variable_value_labels={
            "age": {99: "refused"},
            "scale": {1: "never", 5: "always"},
            "y": {1: "poor", 2: "fair", 3: "good", 9: "no answer"},
        },
        missing_ranges={"age": [99], "y": [9]},
    )
    with pytest.warns(UserWarning, match="Dropped 1 row .* row 4"):
        dataset = read_dataset(path, "y")
    assert dataset.scale.levels.tolist() == ["poor", "fair", "good"]
    assert dataset.ranks.tolist() == [2, 0, 1]
    np.testing.assert_array_equal(dataset.values["age"].values, [30, np.nan, 50])
    assert dataset.values["scale"].values.tolist() == [1, 2, 5]
    as_trained = read_table(path, Schema(["y"], {"y": "number"}))
    np.testing.assert_array_equal(read_numbers(as_trained, "y").values, [3, 1, 2, np.nan])


@pytest.mark.parametrize("name", ["sample.sas7bdat", "sample.xpt", "sample.sav", "sample.dta"])
def test_files_from_the_statistical_packages(data_dir, name):
    ours, truth = (read_table(data_dir / "formats" / x, ["mynum"]) for x in (name, "sample.csv"))
    np.testing.assert_allclose(
        read_numbers(ours, "mynum").values, truth.column("mynum").astype(float)
    )


def test_a_choice_of_sheets_is_the_users(path):
    workbook(path, FRAME[:2])
    with pytest.raises(InputError, match="'Data', 'More' could each"):
        read_table(path, ["y"])
    assert len(read_table(path, ["y"], Reading(sheet="more"))) == 2


def test_libsvm_features_are_zero_unless_given(path):
    path.write_text("+1 1:0.5 3:2 # note\n\n-1 qid:4 2:+1e1\n")
    frame = read_table(path, ["label", "feature7"]).frame
    assert list(frame.columns) == ["label", "feature1", "feature2", "feature3", "feature7"]
    assert frame.to_numpy().tolist() == [[1, 0.5, 0, 2, 0], [-1, 0, 10, 0, 0]]
    path.write_text("+1 1:0.5\n-1 2:x\n")
    with pytest.raises(InputError, match="Line 2"):
        read_table(path, ["label"])


def test_an_absent_extra_is_named(path, monkeypatch):
    workbook(path)
    monkeypatch.delitem(sys.modules, "ordsvm._io.formats.excel", raising=False)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"pip install 'ordsvm\[excel\]'"):
        read_table(path, ["y"])


def test_options_override_guesses(path):
    path.write_bytes("x~y\nold~0\nx~y\nŁódź~1\n".encode("cp1250"))
    table = read_table(path, ["y"], Reading(encoding="cp1250", separator="~", header=3))
    assert table.frame.to_numpy().tolist() == [["Łódź", "1"]]
    with pytest.raises(InputError, match="sheet option does not apply to csv"):
        read_table(path, ["y"], Reading(sheet="a"))


@pytest.mark.parametrize("size", [1, 9, 20])
def test_blocks_of_any_size_give_the_same_rows_and_lines(path, monkeypatch, size):
    monkeypatch.setattr(delimited_rows, "BLOCK_CHARACTERS", size)
    path.write_text('x,y\n1,a\n2,"b\n\nc"\n3, "d,e"\n4,"f"""\n5,g\n,\n')
    batches = list(read_batches(path, Schema(["y"], batch_cells=1), Reading()))
    assert len(batches) > 1
    cells = pd.concat([batch.column("y") for batch in batches]).to_dict()
    assert cells == {2: "a", 3: "b\n\nc", 6: "d,e", 7: 'f"', 8: "g"}


def headerless(path, content, names, width, separator=","):
    path.write_text(content)
    wanted = Schema(names, {}, "column1", ["lo", "hi"], Headerless(width, separator))
    return read_table(path, wanted).column("column2").tolist()


@pytest.mark.parametrize("content", ["lo\ta, b\nhi\tc, d\n", "a, b\nc, d\n", "\ta, b\n?\tc, d\n"])
def test_a_file_without_header_may_lack_its_target(path, content):
    assert headerless(path, content, ["column2"], 2, "\t") == ["a, b", "c, d"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("7,1,2\n", "holds '7', which is not a level"),
        ("lo,1,2,3\n", "4 columns. The model needs 3"),
        ("lo,1\n", "lacks either the target"),
    ],
)
def test_a_file_without_header_is_not_guessed_at(path, content, message):
    with pytest.raises(InputError, match=message):
        headerless(path, content, ["column2"], 3)


@pytest.mark.parametrize(
    ("name", "target", "shape"),
    [
        ("credit/crx.data", "column16", (690, 16)),
        ("sst5/sst_train.txt", "column1", (8544, 2)),
        ("holdouts/toy/train_toy.0", "column3", (225, 3)),
        ("housing/california-housing.csv", "column9", (20640, 9)),
        ("formats/eucalyptus.arff", "Utility", (736, 20)),
        ("libsvm/heart_scale", "label", (270, 14)),
    ],
)
def test_public_files(data_dir, name, target, shape):
    assert read_table(data_dir / name, [target]).frame.shape == shape


def test_fasttext_labels_are_in_numeric_order(path):
    path.write_text("".join(f"__label__{n}\t{n}\n" for n in (10, 2, 1)))
    assert read_dataset(path, "column1").ranks.tolist() == [2, 1, 0]


def test_a_row_of_totals_does_not_become_a_level(path):
    path.write_text("kind,x,y\na,1,1\nb,2,2\nAverage,1.5,1.5\n")
    with pytest.warns(UserWarning, match="Skipped 1 row of totals: line 4"):
        assert read_dataset(path, "y").scale.levels.tolist() == [1, 2]


def test_a_new_format_is_a_module_and_an_entry(path, monkeypatch):
    def read(file, wanted, reading):
        yield numbered(pd.DataFrame({"y": file.path.read_text().split()[1:]}), reading)

    monkeypatch.setitem(sys.modules, "ordsvm._io.formats.toy", SimpleNamespace(read=read))
    monkeypatch.setitem(REGISTRY, "toy", FileFormat("toy", rb"TOY "))
    path.write_text("TOY a b")
    for reading in Reading(), Reading(format="toy"):
        table = read_table(path, ["y"], reading)
        assert (table.guesses["format"], table.column("y").tolist()) == ("toy", ["a", "b"])
    with pytest.raises(InputError, match="sheet option does not apply to toy"):
        read_table(path, ["y"], Reading(sheet="a"))


def test_a_date_that_python_cannot_hold_is_refused(path):
    table = pa.table({"y": pa.array([2**30], pa.date32())})
    parquet.write_table(table, path)
    for source in table, path:
        with pytest.raises(InputError, match="cannot be read"):
            read_table(source, ["y"])


def test_names_in_another_encoding_are_refused(path):
    pyreadstat.write_sav(pd.DataFrame({"clarity": ["é"]}), path)
    with pytest.raises(InputError, match="--encoding"):
        read_table(path, ["clarity"], Reading(encoding="utf-32"))


def test_what_is_no_table_is_a_type_error():
    with pytest.raises(TypeError, match="but got int"):
        read_table(7, ["y"])


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("x", b"\xff\xd8", "'x' holds binary data"), ("y", [1, 2], "'y' holds lists")],
)
def test_cells_that_are_no_values_are_refused(column, cell, message, tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "y": [1, 2]} | {column: [cell, None]})
    frame.to_parquet(tmp_path / "t")
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "t", "y")


def test_bytes_that_are_text_read_as_text(tmp_path):
    pd.DataFrame({"x": ["é".encode(), b"b", None], "y": [1, 2, 1]}).to_parquet(tmp_path / "t")
    assert read_dataset(tmp_path / "t", "y").values["x"].names.tolist() == ["", "b", "é"]
