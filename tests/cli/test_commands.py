import csv
import io
import json
import shutil
import subprocess
import sysconfig

import numpy as np
import pandas as pd
import pytest

from ordsvm import __version__, load, train

ORDSVM = shutil.which("ordsvm", path=sysconfig.get_path("scripts"))
LEVELS = ["None", "[bold]Mild", "=1+1"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    rows = "".join(f"{n + 7 * (n % 3)},{'ab'[n % 2]},{LEVELS[n // 20]}\n" for n in range(60))
    (tmp_path / "t.csv").write_text(f"x,c,y\n{rows}")
    train(tmp_path / "t.csv", "y", LEVELS, method="linear", C=1).save(tmp_path / "m")


@pytest.fixture
def run(tmp_path):
    """Runs the installed program in a process of its own. `command` is far quicker."""

    def run(line, status=0, stdin=None):
        result = subprocess.run(
            [ORDSVM, *line.split()],
            input=stdin,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result

    return run


def test_a_default_fit_says_nothing_more_as_python_exits(run):
    printed = run(f"fit t.csv --target y --order {','.join(LEVELS)} -o new").stderr
    assert {line.partition(":")[0] for line in printed.splitlines()} <= {"Progress", "Warning"}


def test_printed_thresholds_reproduce_the_predictions(run):
    fitted = run(f"fit t.csv --target y --order {','.join(LEVELS)} --method linear --C 1 -o new")
    assert fitted.stderr.splitlines() == []
    lines = [line.split() for line in run("show new --format text").stdout.splitlines()]
    thresholds = [float(line[1]) for line in lines if line and line[0] in LEVELS[:2]]
    rows = list(csv.DictReader(io.StringIO(run("predict new t.csv").stdout)))
    ranks = np.searchsorted(thresholds, [float(row["score"]) for row in rows])
    assert (len(rows), set(ranks)) == (60, {0, 1, 2})
    assert [row["prediction"] for row in rows] == [[*LEVELS[:2], "'=1+1"][k] for k in ranks]


@pytest.mark.parametrize("method", ["rbf", "laplacian"])
def test_kernel_methods_fit_and_predict(command, tmp_path, method):
    line = (
        f"fit t.csv --target y --order {','.join(LEVELS)} --method {method} --gamma 2 --C 1 -o new"
    )
    assert command(line).out.lower().startswith(f"{method} ordinal svm")
    rows = csv.DictReader(io.StringIO(command("predict new t.csv").out))
    table = tmp_path / "t.csv"
    expected = train(table, "y", LEVELS, method=method, gamma=2, C=1).latent_score(table)
    assert [float(row["score"]) for row in rows] == pytest.approx(expected)


def test_evaluate_prints_json(run):
    result = json.loads(run("evaluate m t.csv --json").stdout)
    assert result["order"] == LEVELS
    assert np.sum(result["confusion"], axis=1).tolist() == [20, 20, 20]
    assert result["metrics"]["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit t.csv --target y -o m", "--order"),
        ("fit t.csv --target y -o nowhere/m", "Cannot write"),
        ("fit t.csv --target y --method linear --gamma 2 -o m", "not for linear"),
        ("fit t.csv --target y --method linear --device cuda -o m", "linear has no kernel"),
        ("fit t.csv --target y --increasing x --device cuda -o m", "options rule them out"),
        ("fit t.csv --target y --scheduler local --device cuda -o m", "all rows in memory"),
        ("predict m t.csv -o t.csv", "also an input"),
        ("predict m t.csv --keep id -o out", "no column named 'id'"),
        ("fit t.csv --target y --role x -o m", "COL=ROLE"),
        ("predict t.csv m", "not an ordsvm model"),
    ],
)
def test_bad_input_gets_one_message_and_harms_no_file(command, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = command(line, status=2)
    (error,) = printed.err.splitlines()
    assert message in error
    assert printed.out == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("line", ["fit t.csv --target y -o m", "predict t.csv m"])
def test_a_refusal_says_nothing_more_as_python_exits(run, command, line):
    result = run(line, status=2)
    assert (result.stdout, result.stderr) == command(line, status=2)


def test_predicting_imports_no_solver(run, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = set(run("predict m t.csv").stderr.split())
    assert "pandas" in imported
    assert not imported & {
        "ordsvm._solvers",
        "sklearn",
        "pyreadstat",
        "python_calamine",
        "matplotlib",
    }


def test_the_demo_beats_the_constant(run):
    line = next(line for line in run("demo").stdout.splitlines() if line.startswith("MAE"))
    model, constant = map(float, line.split()[1:3])
    assert model < 0.85 * constant


def test_version(run):
    assert run("--version").stdout == f"ordsvm {__version__}\n"


def test_logit_is_a_method(command):
    line = f"fit t.csv --target y --order {','.join(LEVELS)} --method logit --C 1 -o new"
    assert command(line).out.startswith("Ordinal logistic regression for y")


def test_predict_keeps_columns_and_writes_no_formula(run, tmp_path):
    given = '@id:x:c:score\n=cmd():1:a:-2,5\n"a ""b""":30:b:\n007:59:a: +x\n'
    written = run("predict m - --separator : --keep @id,score", stdin=given).stdout
    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["'@id", "input_score", "prediction", "score", *(f"p_{x}" for x in LEVELS)]
    assert [row[:2] for row in rows] == [["'=cmd()", "-2,5"], ['a "b"', ""], ["007", "'+x"]]
    new = pd.DataFrame({"x": [1, 30, 59], "c": ["a", "b", "a"]}, index=[7, 3, 5])
    expected = load(tmp_path / "m").predict_proba(new)
    assert (list(expected.index), list(expected.columns)) == ([7, 3, 5], LEVELS)
    assert [list(map(float, row[4:])) for row in rows] == expected.to_numpy().tolist()


def test_fit_shows_its_guesses_and_a_file_needs_no_header(run, tmp_path):
    given = "".join(f"{n // 20};{n},5;{n % 2}\n" for n in range(60))
    line = "fit - --target column1 --role column3=category --method linear --C 1 --json -o new"
    result = json.loads(run(line, stdin=given).stdout)
    assert result["read_as"]["separator"] == "semicolon"
    assert result["columns"] == {"column2": "number", "column3": "category"}
    model = load(tmp_path / "new")
    assert model.training["held_out"] == result["held_out"]
    (tmp_path / "bare").write_text("55,5;1\n3,5;0\n")
    assert model.predict(tmp_path / "bare").tolist() == [2, 0]
