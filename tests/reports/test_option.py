import sys

import pytest

from ordsvm._cli import main

FIT = "fit t.csv --target y --method linear -C 1 -o m"


@pytest.fixture
def run(tmp_path, monkeypatch):
    rows = "".join(f"{n + n % 7},{n % 5},0,{n // 20}\n" for n in range(40))
    (tmp_path / "t.csv").write_text(f"x,unwanted,flat,y\n{rows}")
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["ordsvm", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    return run


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("command", [FIT, "compare t.csv --target y"])
def test_the_report_holds_the_warnings_of_the_run(run, tmp_path, capsys, monkeypatch, command):
    monkeypatch.setattr("ordsvm._training.compare._GRID_OF_C", (1.0,))  # Tuning warns of nothing.
    assert run(f"{command} --drop unwanted --json --report r.html") == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    warnings = capsys.readouterr().err.splitlines()
    assert any("flat" in warning for warning in warnings)
    for warning in warnings:
        assert warning.removeprefix("Warning: ") in page
    assert "unwanted</bdi></td><td>dropped on request" in page


@pytest.mark.parametrize("report", ["absent/r.html", "t.csv", "./m", "."])
def test_a_bad_report_path_is_refused_before_the_fit(run, tmp_path, report):
    assert run(f"{FIT} --report {report}") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
    assert (tmp_path / "t.csv").read_text().startswith("x,")
