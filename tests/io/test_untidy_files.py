"""Files as people really save them give the table that a clean one does, or name their fault."""

import bz2
import gzip
import io
import json
import lzma
import shlex
import tarfile
import warnings
import zipfile
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import normalize

import ordsvm
from ordsvm._columns.training_table import read_dataset
from ordsvm._io import read
from ordsvm._io.reading import Reading

CASES = Path(__file__).parent / "cases"
ROWS = [[str(100 + n), ["north", "south"][n % 2], f"{n * 1.5}", str(1 + n % 3)] for n in range(30)]
NAMES = ["loan", "region", "amount", "grade"]
LINES = [",".join(cells) for cells in [NAMES, *ROWS]]
CLEAN = ("\n".join(LINES) + "\n").encode()
SKIPPING = {"skip_bad_rows": True}


@pytest.fixture
def command(command):
    return partial(command, may_warn=True)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table"):
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def cells_of(path, names=("grade",), **options):
    frame = read.read_table(path, list(names), Reading(**options)).frame
    return [[*frame.columns], *frame.to_numpy().tolist()]


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("data/t.csv")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda x: pa.compress(x, "zstd", asbytes=True),
    "tar": tarred,
    "zip": lambda x: zipped({"README.txt": "Hello", "t.csv": x, "__MACOSX/._t.csv": "\0"}),
}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_a_packed_file_reads_as_the_plain_one_and_a_cut_one_is_refused(saved, pack):
    assert cells_of(saved(pack(CLEAN))) == [NAMES, *ROWS]
    with pytest.raises(ordsvm.InputError, match="damaged or incomplete"):
        cells_of(saved(pack(CLEAN)[:-30]))


def test_an_archive_of_two_tables_names_them(saved):
    with pytest.raises(ordsvm.InputError, match=r"holds 'a\.csv', 'b\.csv'"):
        cells_of(saved(zipped({"a.csv": CLEAN, "b.csv": CLEAN})))


@pytest.mark.parametrize(
    ("separator", "is_guessed"), [("::", True), ("|~|", True), ("<>", False), ("¦", False)]
)
def test_longer_separators(saved, separator, is_guessed):
    rows = [NAMES, [ROWS[0][0], f'"a{separator}b, c"', *ROWS[0][2:]], *ROWS[1:]]
    path = saved([separator.join(cells) for cells in rows])
    found = cells_of(path, separator=None if is_guessed else separator)
    assert found[1][1] == f"a{separator}b, c"
    assert found[2:] == ROWS[1:]


@pytest.mark.parametrize(("separator", "quote"), [(" ", '"'), (" ", ""), ("\t", ""), (",", '"')])
def test_the_row_names_of_write_table(saved, separator, quote):
    lines = [[f"{quote}{x}{quote}" for x in NAMES]]
    lines += [[f"{quote}{n}{quote}", *cells] for n, cells in enumerate(ROWS, 1)]
    found = cells_of(saved([separator.join(cells) for cells in lines]))
    assert [cells[1:] for cells in found] == [NAMES, *ROWS]


def test_a_decimal_comma_in_every_row_is_not_taken_for_row_names(saved):
    with pytest.raises(ordsvm.InputError, match="Line 2 has 5 values"):
        cells_of(saved([LINES[0], *(line.replace(".", ",") for line in LINES[1:])]))


QUESTIONS = "Loan number,Where do you live?,How much did you borrow?,Rate us"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(4))


@pytest.mark.parametrize(
    ("place", "extra", "said"),
    [
        (1, [QUESTIONS], "1 row of labels: line 2"),
        (1, [QUESTIONS, IMPORT_IDS], "2 rows of labels: line 2, line 3"),
        (1, [",Response,Open-Ended Response,Response"], "1 row of labels"),
        (1, ["---,---,---,---"], "1 row of labels"),
        (1, [",,(EUR),"], "1 row of labels"),
        (31, ["(30 rows)"], "1 line of notes"),
        (9, [LINES[0].upper()], "1 repeated header: line 10"),
        (9, ["", "Loans that do not meet the credit policy"], "1 line of notes: line 11"),
        (31, ["Declined loans,,,"], "1 line of notes"),
        (31, ["Total amount funded: 1,234,567", "Source: our books"], "2 lines of notes"),
        (9, ["Subtotal,,42.0,"], "1 row of totals: line 10"),
        (31, ["Total,,652.5,60"], "1 row of totals"),
        (31, [",Total,652.5,60"], "1 row of totals"),
    ],
)
def test_what_plainly_is_no_data_is_skipped_and_named(saved, place, extra, said):
    with pytest.warns(UserWarning, match=f"^Skipped {said}"):
        found = cells_of(saved([*LINES[:place], *extra, *LINES[place:]]))
    assert found == [NAMES, *ROWS]


def test_a_sheet_is_sifted_as_a_text_file_is(tmp_path):
    rows = [QUESTIONS.split(","), *([int(a), b, float(c), int(d)] for a, b, c, d in ROWS)]
    pd.DataFrame([*rows, ["Total", None, 652.5, 60]], columns=NAMES).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    with pytest.warns(UserWarning, match="Skipped 1 row of") as caught:
        assert cells_of(tmp_path / "t.xlsx")[1:] == rows[1:]
    assert len(caught) == 2


def test_cases_that_look_a_little_like_notes_are_kept(saved):
    rows = [["Total", "9", "1"], ["Partial", "4", "2"], ["Partial", "5", "2"], ["Total", "9", "3"]]
    rows += [["Ann Lee", "", ""], ["Partial", "2", "1"], ["Partial", "1", "1"]]
    assert cells_of(saved(["loss,cost,grade", *map(",".join, rows)]))[1:] == rows


@pytest.mark.parametrize(
    "rows",
    [
        [["a very good film", ""], ["not for me at all", ""], ["so so", ""]],
        [["bad", "1"], ["dull", "2"], ["Average film", "3"], ["Total waste of time", "6"]],
        [["-", "-"], ["+", "-"], ["-", "+"]],
    ],
)
def test_reviews_and_signs_are_kept(saved, rows):
    assert cells_of(saved(["review,grade", *map(",".join, rows)]))[1:] == rows


def test_repeated_names_are_numbered_and_a_grid_takes_its_labels(saved):
    lines = ["Why?,Rate these,,Why?", "Open-Ended Response,The pool,The gym,Open-Ended Response"]
    path = saved([*lines, *["a,1,2,b", "c,2,3,d", "e,3,1,f"]])
    with pytest.warns(UserWarning, match="1 row of labels"):
        assert cells_of(path, ["Why? (2)"])[0] == ["Why? (1)", "Rate these", "The gym", "Why? (2)"]
    with pytest.raises(ordsvm.InputError, match=r"call the first 'Why\? \(1\)'"):
        cells_of(path, ["Why?"])


DAMAGED = {
    "long": b"7,north,1,5,2",
    "short": b"7,north",
    "shifted": b"7,1.5,north,2",
    "level": b"7,north,1.5,south",
    "quote": b'7,"north"east,1.5,2',
    "open quote": b'7,"north,1.5,2',
    "byte": b"7,n\x90rth,1.5,2",
}


@pytest.mark.parametrize("row", DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_row_is_named_and_the_advice_works(saved, command, row):
    clean = CLEAN.replace(b"south", "süd".encode())
    lines = clean.splitlines()
    saved(b"\n".join([*lines[:7], row, *lines[7:20], row, *lines[20:]]), "bad.csv")
    saved(clean, "good.csv")
    fit = "--target grade --method linear --C 1 --drop loan"
    refusal = command(f"fit bad.csv {fit} -o m", status=2).err
    assert "line 8" in refusal.lower()
    assert "--skip-bad-rows" in refusal
    said = command(f"fit bad.csv {fit} -o m --skip-bad-rows").err
    assert "Skipped 2 " in said
    assert "line 8, line 22." in said
    command(f"fit good.csv {fit} -o clean")
    assert ordsvm.load("m").thresholds == pytest.approx(ordsvm.load("clean").thresholds)
    assert "Skipped 2 " in command("evaluate m bad.csv --skip-bad-rows").err
    n_lines = command("predict m bad.csv --skip-bad-rows").out.count("\n")
    assert n_lines == (33 if row == DAMAGED["level"] else 31)


@pytest.mark.parametrize("byte", [b"\x90\xac", b"\xe9"])
def test_a_damaged_byte_does_not_garble_the_file(saved, byte):
    content = (CASES / "damaged-byte.csv").read_bytes().replace(b"\x90\xac", byte)
    with pytest.raises(ordsvm.InputError, match="line 4 has a damaged byte"):
        cells_of(saved(content), ["level"])


def test_one_message_names_every_column_at_fault(saved, command):
    rows = [f"{n},{n / 2},2024-01-{n + 1:02},{n % 3}" for n in range(20)]
    saved(["a,b,when,y", *rows, "one,2 kg,soon,maybe"], "t.csv")
    lines = command("fit t.csv --target y -o m", status=2).err.splitlines()
    assert lines[0] == "Error: 4 columns are at fault: 'y', 'a', 'b', 'when'."
    assert all("line 22" in line for line in lines[1:])


@pytest.mark.parametrize(
    ("name", "target", "options", "columns"),
    [
        ("label-rows.csv", "Q2", "", ["Q1"]),
        ("row-names.txt", "level", "", ["size", "age"]),
        ("reviews.jsonl", "stars", "", ["size", "note"]),
        ("table.csv.zip", "level", "", ["size"]),
        ("double-colon.dat", "column3", "", ["column1", "column2", "column4"]),
        ("queries.svm", "label", "--group qid", ["feature1", "feature2"]),
        ("queries.svm", "label", "", ["feature1", "feature2"]),
    ],
)
def test_the_known_cases(command, name, target, options, columns):
    path = shlex.quote(str(CASES / name))
    command(f"fit {path} --target {target} --method linear --C 1 -o m {options}")
    assert ordsvm.load("m").columns[: len(columns)] == columns
    assert command(f"predict m {path}").out.count("\n") == 1 + ordsvm.load("m").training["rows"]


def test_json_rows_may_nest_and_lack_keys_for_whole_batches(saved, command, monkeypatch):
    rows = [{"y": n % 3, "user": {"age": n % 3 + n / 9e3}, "id": 2**60 + n} for n in range(2500)]
    for row in rows[1200:]:
        row["tags"] = [["a"], ["a", "b"]][row["y"] % 2]
    saved([*map(json.dumps, rows)], "t.jsonl")
    saved(json.dumps(rows, indent=1), "t.json")
    command("fit t.jsonl --target y --method linear --C 1 -o m")
    assert ordsvm.load("m").columns == ["user.age", "tags"]
    whole = command("predict m t.json --keep id").out
    monkeypatch.setattr(read, "BATCH_CELLS", 100)
    assert command("predict m t.jsonl --keep id").out == whole
    assert whole.splitlines()[2].startswith(f"{2**60 + 1},1,")


def test_a_broken_json_line_is_named_or_skipped(saved):
    path = saved(['{"y": 1, "t": "cut \\ud83d"}', "", '{"y": 2, "t": ', '{"y": 3}'])
    with pytest.raises(ordsvm.InputError, match="Line 3 is not"):
        cells_of(path, ["y"])
    with pytest.warns(UserWarning, match="1 damaged row: line 3"):
        assert cells_of(path, ["y"], **SKIPPING)[1:] == [[1, "cut ?"], [3, pd.NA]]


def test_a_wide_libsvm_file_gives_the_estimators_model(command):
    from scipy import sparse

    X = normalize(
        sparse.random(
            300, 200_000, density=1e-4, format="csr", random_state=np.random.default_rng(0)
        )
    )
    y = np.arange(300) % 3
    dump_svmlight_file(X, y, "t.svm", zero_based=False)
    command("fit t.svm --target label --method linear --C 2 -o m --report r.html")
    model, estimator = ordsvm.load("m"), ordsvm.LinearOrdinalSVC(C=2).fit(X, y)
    assert model.columns == ["features"]
    assert model.latent_score("t.svm") == pytest.approx(estimator.latent_score(X), abs=1e-2)
    assert command("explain m t.svm").out.count("\n") == 301
    assert "index:value" in command("export m -o m.onnx", status=2).err
    first = f"feature{X.indices[0] + 1}"
    dataset = read_dataset("t.svm", "label", drop=[first])
    assert dataset.encoder().width == len(set(X.indices)) - 1


def test_arff_as_weka_specifies_it(saved):
    lines = [
        "@relation\tr",
        "@attribute\tsize\tnumeric\t% in metres",
        "@attribute seen date \"dd/MM/yy 'at' HH:mm\"",
        "@attribute note string",
        "@attribute y {lo,mid,hi} % the target",
        "@data",
        "1,'01/02/03 at 04:05','50% off, {2}',lo,{5}",
        "2\t'03/02/03 at 00:00'\t'a\tb'\tmid % checked",
        "{0 3, 1 ?, 2 c, 3 hi}, {0.5}",
    ]
    found = cells_of(saved(lines), ["y"])
    assert found[1] == [1, datetime(2003, 2, 1, 4, 5), "50% off, {2}", "lo", 5]
    assert found[2] == [2, datetime(2003, 2, 3), "a\tb", "mid", 1]
    with warnings.catch_warnings(action="ignore"):
        dataset = read_dataset(saved(lines), "y")
    assert dataset.weights / dataset.weights[1] == pytest.approx([5, 1, 0.5])  # in any unit
    assert [*dataset.values] == ["size", "seen", "note"]


def test_expand_does_not_lose_the_weights_of_an_arff_file(saved, command):
    rows = [f"{n},{n % 2},{{{1 + n % 3}}}" for n in range(9)]
    saved(["@relation r", "@attribute x real", "@attribute y real", "@data", *rows], "t")
    assert "no row weights" in command("expand t --target y --to libsvm -o rows", status=2).err
    command("expand t --target y --to vw -o rows")


def test_parquet_dates_past_2262(tmp_path):
    table = pa.table({"ends": pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))})
    parquet.write_table(
        table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert cells_of(tmp_path / "t", ["ends"])[1][0].year == 9999


@pytest.mark.parametrize(
    ("write", "display", "stored", "role", "value"),
    [
        (pyreadstat.write_xport, "DTDATE9.", 86_400.0 * 3654, "date", 1),
        (pyreadstat.write_xport, "MONYY7.", 3654.0, "date", 1),
        (pyreadstat.write_xport, "TIME8.", 108_000.5, "duration", 108_000.5),
        (pyreadstat.write_sav, "DTIME11", 108_000.0, "duration", 108_000),
        (pyreadstat.write_sav, "EDATE10", 86_400.0 * 141_429, "date", 1),
        (pyreadstat.write_dta, "%tdCCYY-NN-DD", 3654.0, "date", 1),
    ],
)
def test_the_times_of_statistical_files(tmp_path, write, display, stored, role, value):
    frame = pd.DataFrame({"t": [stored, np.nan, stored], "y": [1.0, 2, 3]})
    write(frame, str(tmp_path / "t"), variable_format={"t": display})
    dataset = read_dataset(tmp_path / "t", "y")
    assert dataset.columns[0].role.name == role
    assert dataset.values["t"].values == pytest.approx([value, np.nan, value], nan_ok=True)


def test_a_survey_export_takes_one_command(saved, command):
    scale = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree", "Don't know"]
    answers = np.random.default_rng(0).integers(6, size=(90, 3))
    rows = [",".join([f"R_{n}x", *(scale[x] for x in row)]) for n, row in enumerate(answers)]
    head = [
        "ResponseId,Q1,Q2,Q3",
        "Response ID,I like it a lot,It is fair to me,I will stay with you",
        IMPORT_IDS,
    ]
    saved([*head, *rows[:50], *head, *rows[50:]], "t.csv")
    printed = command("fit t.csv --target Q3 --method logit -o m")
    assert ordsvm.load("m").order == scale[:5]
    assert "As ordered" in printed.out
    assert command("show m --format text").out.count("ordered (") == 2
    assert f"Dropped {(answers[:, 2] == 5).sum()} rows" in printed.err
    assert "3 repeated headers" in printed.err
    assert "Don't know" in command("evaluate m t.csv").err


def test_arguments_arrive_as_typed_on_windows(command, monkeypatch):
    from ordsvm._cli import app

    calls, real = [], app.app
    monkeypatch.setattr(app, "app", lambda **options: (calls.append(options), real(**options)))
    command("--version")
    assert calls[0]["windows_expand_args"] is False
