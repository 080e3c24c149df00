"""`fit` and `show` print about a screen, hide no guess, and end with commands that work."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

import ordsvm
from ordsvm._reports.document import Commands, as_text, table


def rows_with(n_noise, n_rows=400):
    random = np.random.default_rng(0)
    names = ["strong", "weak", *(f"noise_{index}" for index in range(n_noise))]
    rows = pd.DataFrame(random.normal(size=(n_rows, len(names))).round(3), columns=names)
    latent = 3 * rows.strong + rows.weak + random.normal(0, 0.5, n_rows)
    return rows.assign(y=np.array(["bad", "fair", "good"])[np.digitize(latent, [-1, 1])])


def words_of(text):
    return " ".join(text.split())


def commands_in(screen):
    lines = screen.replace("\\\n", "").splitlines()
    return [line.removeprefix("  ordsvm ") for line in lines if line.startswith("  ordsvm ")]


@pytest.mark.parametrize(("method", "n_noise"), [("additive", 3), ("logit", 150), ("rbf", 3)])
def test_a_screen_is_short_and_its_commands_work(method, n_noise, command):
    rows_with(n_noise).to_csv("Ann's table.csv", sep="|", index=False)
    Path("predictions.csv").write_text("kept")
    fit = f"""fit "Ann's table.csv" --target y --order bad,fair,good --method {method} --C 1"""
    screens = [
        command(f"{fit} --separator bar -o 'my $model'").out,
        command("show 'my $model'").out,
    ]
    for screen in screens:
        assert len(screen.splitlines()) <= 40
        assert max(map(len, screen.splitlines())) <= 80
        assert "bad < fair < good" in screen
        assert re.search(r"Matters most.*\nstrong .*\nweak ", screen)
        assert len(commands_in(screen)) >= 2
        for line in commands_in(screen):
            command(line, may_warn=True)
    assert Path("predictions.csv").read_text() == "kept"
    assert len(pd.read_csv("predictions-2.csv")) == 400
    assert f"noise_{n_noise - 1} " in command("show 'my $model' --format text").out


def test_the_stored_shares_are_those_of_the_true_contributions(tmp_path):
    ordsvm.train(rows_with(0), "y", ["bad", "fair", "good"], method="logit", C=100).save(
        tmp_path / "m"
    )
    shares = re.findall(r"^\w+ +(\d+)%$", str(ordsvm.load(tmp_path / "m").summary()), re.MULTILINE)
    assert [*map(int, shares)] == pytest.approx([75, 25], abs=3)


def test_a_wide_table_hides_no_unusual_reading(command):
    rows = rows_with(80).assign(
        rate=[f"{index % 50}%" for index in range(400)], w=np.linspace(0.5, 2, 400), note="same"
    )
    rows.to_csv("t.csv", index=False)
    fit = "fit t.csv --target y --order bad,fair,good --method linear --C 1 --weight w --drop weak"
    screen = words_of(command(f"{fit} -o m", may_warn=True).out)
    assert "rate, percentage" in screen
    assert "w, guessed to be sampling weights" in screen
    assert "dropped on request: weak" in screen
    assert "an identifier: note" in screen


def test_a_scorecard_is_whole_and_names_what_it_left_out(command):
    rows_with(25).to_csv("t.csv", index=False)
    fit = "fit t.csv --target y --order bad,fair,good --method scorecard --max-columns 1 -o m"
    screen = command(fit).out
    assert {"weak", *(f"noise_{index}" for index in range(25))} <= {*re.findall(r"\w+", screen)}
    points = ordsvm.load("m").scorecard().query("column == 'strong'").points
    for printed in screen, command("show m").out:
        assert [*map(int, re.findall(r" ([-+]\d+) +\d+ +[\d.]+%", printed))] == points.tolist()


@pytest.mark.parametrize("n_numbers", [2, 6, 20])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_wide_table_fits_the_terminal_and_loses_nothing(n_numbers, is_grouped):
    header = ["Column", "Bin", *(f"h{index}" for index in range(n_numbers))]
    rows = [
        [
            "" if is_grouped and row % 2 else f"name{row} of some length",
            " | ".join(f"地域{row}x{index}" for index in range(12)),
            *(f"{row}.{index:04}" for index in range(n_numbers)),
        ]
        for row in range(4)
    ]
    text = as_text([table(header, rows, n_text_columns=2)])
    assert max(map(cell_len, text.splitlines())) <= 80
    assert {word for row in [header, *rows] for word in " ".join(row).split()} == {*text.split()}


def test_the_shell_reads_a_wrapped_command_as_its_words():
    words = ["--formula", "y ~ " + " + ".join(f"`it's {index}`" for index in range(30)), "a/" * 90]
    text = as_text([Commands("", [["printf", "%s\\n", *words]])])
    assert max(map(len, text.splitlines())) <= 80
    printed = subprocess.run(["sh", "-c", text], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == words


def test_the_screen_shows_where_lists_of_tags_were_split():
    rows = rows_with(0)
    rows["travel"] = np.resize(["Bus, tram;Car", "Car;On foot", "On foot", "Bus, tram"], len(rows))
    model = ordsvm.train(
        rows, "y", ["bad", "fair", "good"], method="logit", roles={"travel": "tags"}
    )
    assert "Tags travel: 'bus, tram', 'car', 'on foot'" in words_of(str(model.summary()))
