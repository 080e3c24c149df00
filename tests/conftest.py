import os
import shlex
import shutil
import sys
import warnings
from functools import cache
from pathlib import Path

import pytest
import typer.main

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session", autouse=True)
def one_command_line_parser():
    """Typer builds the parser of every command for each call, which can outlast the command."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("ORDSVM_DATA") or ROOT.parent / "shared/data").resolve()
    if not folder.is_dir():
        reason = f"No reference data in {folder}. Point ORDSVM_DATA at the folder."
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def java():
    """A Java machine for JPMML, which scores PMML files. It is slow to start, so tests share it."""
    if not shutil.which("java"):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Java is not on PATH.")
    from jpmml_evaluator.py4j import Py4JBackend

    with pytest.MonkeyPatch.context() as patch:
        # The machine does too little work to repay its optimising compiler.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        backend = Py4JBackend()
    yield backend
    process = Py4JBackend.gateway.java_process
    Py4JBackend.destroyGateway()
    # Py4J's own threads read the machine's output and close it, so only its input is ours.
    process.stdin.close()
    process.wait()


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in this process and a fresh folder, and gives what it printed."""
    from ordsvm._cli import main

    def run(line, status=0, may_warn=False):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["ordsvm", *shlex.split(line)])
        shown = warnings.catch_warnings(
            action="default" if may_warn else None, category=UserWarning
        )
        with shown, pytest.raises(SystemExit) as ending:
            main()
        printed = capfd.readouterr()
        assert ending.value.code == status, printed.err
        return printed

    monkeypatch.chdir(tmp_path)
    return run
