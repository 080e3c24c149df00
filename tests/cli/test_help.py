"""Help pages fit a narrow terminal, and list each option once, under a heading."""

import re

import pytest
import typer.main
from typer.testing import CliRunner

from ordsvm._cli.app import app

COMMANDS = typer.main.get_command(app).commands


def help_of(*words):
    return CliRunner().invoke(app, [*words, "--help"], prog_name="ordsvm", env={"COLUMNS": "80"})


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_listed_once_under_a_heading(name):
    result = help_of(name)
    assert result.exit_code == 0
    assert max(map(len, result.output.splitlines())) <= 80
    flags = [max(each.opts, key=len) for each in COMMANDS[name].params if each.opts[0][0] == "-"]
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", result.output, re.MULTILINE)
    assert sorted(listed) == sorted([*flags, "--help"])
    if flags:
        headings = re.findall(r"^(\w.*):\n  -", result.output, re.MULTILINE)
        assert headings[0] == "Everyday options"
        assert result.output.partition("Other options:")[2].count("--") == 1


def test_the_first_page_says_where_to_begin_and_lists_every_command():
    page = help_of().output
    assert "\n    ordsvm demo\n" in page
    assert max(map(len, page.splitlines())) <= 80
    assert sorted(re.findall(r"^  ([a-z]+)  +[A-Z]", page, re.MULTILINE)) == sorted(COMMANDS)
