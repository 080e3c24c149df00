import base64
import re
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from ordsvm._columns.training_table import read_dataset
from ordsvm._model.measures import MEASURES
from ordsvm._reports.comparison import Comparison, Entry
from ordsvm._reports.findings import write_report
from ordsvm._reports.overview import Run, TrainingRows
from ordsvm._reports.pages import write_compare_report
from ordsvm._training.families.settings import Settings
from ordsvm._training.training_run import run_training

SCRIPT, IMAGE = "<script>alert(1)</script>", '"><img src=/stray>'
LEVELS = ["$x$", r"$\nonsense$", "非常に良い", "</text>&", "esc\x1bape", "never seen"]
TARGET, LONG = "</title><marquee>", "очень" * 60
RUN = Run(f"{SCRIPT}.csv", [f"Beware of {IMAGE}"], {"<u>id</u>": "dropped on request"})


def trained(frame, target, order=None):
    with warnings.catch_warnings(action="ignore"):
        return run_training(read_dataset(frame, target, order), Settings("linear", C=1.0))


def write_page(path, outcome):
    rows = TrainingRows.of(outcome.fitted, outcome.dataset, RUN)
    write_report(outcome.fitted, rows, path, None, {}, RUN)


@pytest.fixture(scope="module")
def hostile():
    random = np.random.default_rng(0)
    x, kinds = random.normal(size=(2, 200)), random.integers(2, size=200)
    ranks = np.digitize(x.sum(axis=0) + kinds, [-1, 0, 1, 2])
    columns = {SCRIPT: x[0], LONG: x[1], IMAGE: np.array(["$a$", "<b>"])[kinds], "<s>flat": 1}
    return trained(pd.DataFrame(columns | {TARGET: np.array(LEVELS)[ranks]}), TARGET, LEVELS)


def drawn_texts(path):
    images = re.findall(r'base64,([^"]+)', path.read_text("utf-8"))
    return {text for svg in images for text in ElementTree.XML(base64.b64decode(svg)).itertext()}


def test_names_stay_text_and_nothing_is_fetched(hostile, browse, tmp_path):
    entries = tuple(
        Entry(name, dict.fromkeys(MEASURES, 0.5), behind, behind - 0.1, behind + 0.1, 1.0)
        for name, behind in [("rbf", 0.0), ("logit", 0.05), ("constant", 0.4)]
    )
    comparison = Comparison(TARGET, "rank_mae", 200, 200, 5, entries)
    write_page(tmp_path / "fit.html", hostile)
    write_compare_report(tmp_path / "compare.html", comparison, hostile.dataset, RUN)

    (fit, compare), strays = browse(tmp_path / "fit.html", tmp_path / "compare.html")
    assert strays == []
    for page, n_images in (fit, 5), (compare, 1):
        assert page["fetched"] == []
        assert not {"script", "marquee", "u", "s", "b"} & set(page["tags"])
        assert len(page["widths"]) == n_images
        assert min(page["widths"]) > 0
        assert page["overflow"] == 0
        for text in [SCRIPT, IMAGE, TARGET, LONG, *LEVELS[:4], *RUN.warnings, "<s>flat", "<u>id"]:
            assert text in page["text"]
    assert "no rows to learn from: 'never seen'" in fit["text"]
    assert "to tell apart: logit." in compare["text"]
    assert {*LEVELS[:4], r"esc\x1bape", "$a$", "<b>"} <= drawn_texts(tmp_path / "fit.html")


def test_an_untested_model_claims_no_accuracy(hostile, tmp_path):
    untested = replace(hostile, fitted=replace(hostile.fitted, held_out=None))
    write_page(tmp_path / "r.html", untested)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "untested" in page
    assert "exactly right" not in page.lower()


@pytest.mark.parametrize(("n_levels", "n_columns"), [(2, 200), (256, 2)])
def test_pages_stay_small_at_the_extremes(n_levels, n_columns, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(520, n_columns))).add_prefix("x")
    frame["y"] = pd.qcut(frame["x1"], n_levels, labels=False)
    write_page(tmp_path / "r.html", trained(frame, "y"))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.search('id="importance".*?<bdi>(.*?)<', page, re.DOTALL)[1] == "x1"
    assert ("heat map" in page) == (n_levels == 256)
    assert page.count("The change in score with") == min(n_columns, 100)
    assert len(page) < 1_500_000


def test_every_column_is_drawn_and_a_stated_direction_marked(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 9))).add_prefix("x")
    outcome = trained(frame.assign(y=frame.x4 < 0), "y")
    training = structs.replace(outcome.fitted.training, decreasing=["x4"])
    outcome = replace(outcome, fitted=replace(outcome.fitted, training=training))
    write_page(tmp_path / "r.html", outcome)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert sorted(re.findall('alt="The change in score with (.*?)"', page)) == [*frame]
    marked = re.findall(r'\b(\w+)</bdi></figcaption>\s*<p class="direction">.*?(\w+)</p>', page)
    assert marked == [("x4", "decreasing")]


def test_dates_are_drawn_whatever_their_span(tmp_path):
    steps = np.arange(60)
    frame = pd.DataFrame({"y": steps % 2, "ends": ["2020-01-01", "9999-12-31"] * 15 + [None] * 30})
    for unit in "D", "h", "s":
        frame[unit] = pd.Timestamp("2021-01-01") + pd.to_timedelta(steps, unit)
    write_page(tmp_path / "r.html", trained(frame, "y"))
    assert (tmp_path / "r.html").read_text("utf-8").count("The change in score with") == 4
