import gzip
import io
import sys
import warnings
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from ordsvm import load, train
from ordsvm._cli import main
from ordsvm._io.formats import delimited_rows
from ordsvm._io.read import read_table

N = 4500


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    n = np.arange(60)
    days = [f"{1 + k % 28}/{1 + k % 12}/2020" for k in n]
    frame = pd.DataFrame({"x": (n + 7 * (n % 3) + 0.5).astype(str), "day": days, "y": n // 20})
    train(frame.assign(c=["a", "average"] * 30), "y", method="linear", C=1).save(path)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def predict(model, path, monkeypatch, capsysbinary):
    def predict(*options, whole=False, model=model, name="predict"):
        monkeypatch.setattr(delimited_rows, "BLOCK_CHARACTERS", 2**22 if whole else 20_000)
        monkeypatch.setattr("ordsvm._io.read.BATCH_CELLS", 2**22 if whole else 1)
        monkeypatch.setattr(sys, "argv", ["ordsvm", name, str(model), str(path), *options])
        with pytest.raises(SystemExit) as ending:
            main()
        output, said = capsysbinary.readouterr()
        return ending.value.code, output.splitlines(), said.decode().splitlines()

    return predict


pytestmark = pytest.mark.filterwarnings("always::UserWarning")


def write(path, *runs):
    path.write_text("x|day|c|note\n" + "".join(f"{row}\n" * count for row, count in runs))


def write_arff(frame, path):
    kinds = {name: "real" if frame[name].dtype.kind in "if" else "string" for name in frame}
    head = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    rows = frame.to_csv(index=False, header=False, na_rep="?")
    path.write_text(f"@relation r\n{head}@data\n{rows}")


WRITERS = {
    "gzip": lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv().encode())),
    "parquet": pd.DataFrame.to_parquet,
    "spss": pyreadstat.write_sav,
    "stata": pyreadstat.write_dta,
    "xport": pyreadstat.write_xport,
    "arff": write_arff,
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("n_rows", [4000, N])
def test_batches_change_neither_rows_nor_warnings(predict, path, kind, n_rows):
    n = np.arange(n_rows)
    x, c = np.where(n % 500, n / 8, np.nan), [f"new{k}" if k % 500 == 1 else "a" for k in n]
    WRITERS[kind](pd.DataFrame({"id": n, "x": x, "day": "2020-03-04", "c": c}), path)
    status, rows, said = predict("--keep", "id")
    assert (status, rows, said) == predict("--keep", "id", whole=True)
    assert [int(row.split(b",")[0]) for row in rows[1:]] == n.tolist()
    assert len(said) == 3
    assert all(f" {n_rows // 500} rows" in line for line in said[:2])
    assert "far outside" in said[2]


def test_batches_change_no_explanation(predict, path):
    write(path, *((f"{n / 8}|1/1/2020|a|", 1) for n in range(N)))
    status, lines, said = predict("--top", "1", name="explain")
    assert (status, lines, said) == predict("--top", "1", name="explain", whole=True)
    assert [int(line.split(b",")[0]) for line in lines[1::2]] == list(range(1, N + 1))
    batched, whole = (
        [float(line.split(b",")[1]) for line in predict("--importance", **options)[1][1:]]
        for options in ({"name": "explain"}, {"name": "explain", "whole": True})
    )
    assert batched == pytest.approx(whole)
    assert len(batched) == 3


def test_a_long_explanation_has_the_lines_of_the_frame(predict, model, path, monkeypatch):
    monkeypatch.setattr("ordsvm._reports.csv_output._CELLS_PER_JOB", 1000)
    x = np.resize([0.1, 25.0, np.nan, -3.25, 1e-5, 2e-4, 1e10, 1e16, -0.0], N)
    frame = pd.DataFrame({"x": x, "day": "2020-03-04", "c": np.resize(["a", "b,c"], N)})
    frame.to_parquet(path)
    lines = predict("--top", "2", name="explain")[1]
    written = pd.read_csv(io.BytesIO(b"\n".join(lines)), dtype=str, keep_default_na=False)
    with warnings.catch_warnings(action="ignore"):
        expected = load(model).explain(frame.set_axis(range(1, N + 1)), top=2)
    for name in "row", "prediction", "column", "value":
        assert written[name].tolist() == list(map(str, expected[name]))
    assert list(map(float, written.contribution)) == expected.contribution.tolist()
    of_x = expected[expected.column == "x"]
    spelled = ["" if np.isnan(cell) else repr(cell).removesuffix(".0") for cell in x.tolist()]
    assert of_x.value.tolist() == [spelled[row - 1] for row in of_x.row]
    assert of_x.value.nunique() > 5


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "?", "-", " "])
def test_gaps_among_plain_numbers_change_no_other_row(predict, path, gap):
    numbers = [(f"{n / 8 - 5}|1/1/2020|a|", 1) for n in range(300)]
    write(path, *numbers, ("nan|1/1/2020|a|", 1), *numbers)
    expected = predict()
    write(path, *numbers, (f"{gap}|1/1/2020|a|", 1), *numbers)
    assert predict() == expected
    write(path, *numbers, (f"{gap}|1/1/2020|a|", 1), ("soon|1/1/2020|a|", 1))
    status, _, said = predict()
    assert status
    assert "'soon' on line 303" in said[0]


@pytest.mark.parametrize("null", [np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("name", ["x", "day", "c"])
def test_a_dict_row_takes_any_null_for_none(model, name, null):
    fitted, row = load(model), {"x": 3.5, "day": pd.Timestamp("2020-03-04 10:30"), "c": "a"}
    with warnings.catch_warnings(action="ignore"):
        expected = fitted.latent_score(pd.DataFrame([row | {name: None}]))
        assert fitted.latent_score(row | {name: null}) == expected


def test_libsvm_batches_share_their_columns(predict, path, tmp_path):
    path.write_text("".join(f"{n % 3} 1:{n % 3 + n % 5}\n" for n in range(N)))
    train(path, "label", method="linear", C=1).save(tmp_path / "m")
    path.write_text(path.read_text() + "1 1:2 9:7\n")
    _, rows, _ = predict("--keep", "feature9", model=tmp_path / "m")
    assert [row[:2] for row in rows[1:]] == [b"0,"] * N + [b"7,"]


def test_parquet_dates_and_whole_numbers_with_nulls_score_as_in_a_csv(predict, path):
    x, days = [3, None, -40], [date(2020, 3, 4), date(2019, 12, 31), None]
    parquet.write_table(pa.table({"x": x, "day": days, "c": ["a"] * 3}), path)
    scored, explained = predict("--keep", "x,day"), predict(name="explain")
    write(path, ("3|2020-03-04|a|", 1), ("|2019-12-31|a|", 1), ("-40||a|", 1))
    assert len(scored[1]) == 4
    assert (scored, explained) == (predict("--keep", "x,day"), predict(name="explain"))


def test_a_kept_date_is_written_alike_in_every_batch(predict, path):
    days = pd.to_datetime(["2020-01-02 00:00"] * N + ["2020-01-02 10:30"])
    pd.DataFrame({"x": 1.0, "day": days, "c": "a"}).to_parquet(path)
    assert predict("--keep", "day") == predict("--keep", "day", whole=True)


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("1|1/1/2020|a|", "1,5|1/13/2020|a|"),
        ("1|1/1/2020|a|0,5", "1,234|1/1/2020|a|"),
        ("1|1/1/2020|a|", "1,234|1/1/2020|a|0,5"),
        ("5%|1/1/2020|a|", "0|1/1/2020|a|"),
    ],
)
def test_rows_that_can_be_read_together_are_read_alike_in_batches(predict, path, early, late):
    write(path, (early, 1500), (late, N))
    status, rows, said = predict()
    assert (status, len(rows)) == (0, 1501 + N)
    assert (status, rows, said) == predict(whole=True)


@pytest.mark.parametrize(
    ("early", "late", "message"),
    [
        ("1,234|1/1/2020|a|", "1,5|1/1/2020|a|", "--decimal"),
        ("1.234|1/1/2020|a|", "1,5|1/1/2020|a|", "--decimal"),
        ("1.5|1/1/2020|a|", "1,5|1/1/2020|a|", "not a number"),
        ("1|1/2/2020|a|", "1|1/13/2020|a|", "--date-order"),
        ("1|1/1/2020|a|", "x|1/1/2020|a|", f"line {N + 2} is not a number"),
    ],
)
def test_a_late_fault_leaves_the_output_whole(predict, path, tmp_path, early, late, message):
    write(path, (early, N), (late, 1))
    output = tmp_path / "out"
    output.write_text("earlier")
    status, _, (error,) = predict("-o", str(output))
    assert (status, output.read_text()) == (2, "earlier")
    assert message in error
    assert f"line {N + 2}" in error
    assert set(tmp_path.iterdir()) == {path, output}


@pytest.mark.parametrize(("early", "late"), [("5%", "5"), ("5", "5%"), ("$5", "€5")])
def test_signs_may_not_change_between_batches(predict, path, early, late):
    x = [early] * 1000 + [late] * 1000
    pd.DataFrame({"x": x, "day": "2020-01-01", "c": "a"}).to_parquet(path)
    status, _, (error,) = predict()
    assert status == 2
    assert "mixes" in error


def test_rows_are_written_before_the_file_is_read_to_its_end(predict, path):
    write(path, ("1|1/1/2020|a|", N), ("too|few", 1))
    status, rows, _ = predict()
    assert status == 2
    assert len(rows) > N / 2


@pytest.mark.parametrize("last", ["a|Total:", "average|", "a|sum"])
def test_a_last_row_that_adds_nothing_up_is_scored(predict, path, last):
    write(path, ("1|1/1/2020|a|", N), (f"9|1/1/2020|{last}", 1))
    _, rows, said = predict()
    assert len(rows) == N + 2
    assert not any("total" in line for line in said)


def test_error_cells_are_named(path):
    book = openpyxl.Workbook()
    book.active.append(["#REF!"])
    sheet = book.create_sheet("Data")
    for row in ["#NAME?"], ["x", "y"], ["#N/A", 1], ["#DIV/0!", 2], ["#VALUE!", 3], [4, 3]:
        sheet.append(row)
    book.save(path)
    with pytest.warns(
        UserWarning, match="2 error cells as missing, first '#DIV/0!' in row 4, column 1"
    ):
        assert read_table(path, ["y"]).column("x").isna().sum() == 3


@pytest.mark.parametrize(
    ("early", "late", "option"),
    [
        ("1,5|1/1/2020|a|", "1,234|1/1/2020|a|", "--decimal=,"),
        ("1|1/13/2020|a|", "1|1/2/2020|a|", "--date-order=mdy"),
    ],
)
def test_early_rows_never_overrule_training_for_later_ones(predict, path, early, late, option):
    write(path, (early, 1500), (late, N))
    for whole in False, True:
        status, _, said = predict(whole=whole)
        assert (status, option.partition("=")[0] in " ".join(said)) == (2, True)
    assert len(predict(option)[1]) == 1501 + N
