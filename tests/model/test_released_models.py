"""Replay the saved models of every released format. Never regenerate them: they are the promise.

They were trained on made-up data. Beside each model lies what its release predicted, explained,
showed and exported, in files of the same stem. A new release only adds a folder of such files.
"""

import io
import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from export import sas_reader
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ordsvm import load
from ordsvm._columns.roles import ROLES
from ordsvm._columns.transforms import AnyTransform
from ordsvm._model.decision import DecisionRule
from ordsvm._model.held_out import HeldOut
from ordsvm._model.model_file import _Description
from ordsvm._model.policy import Policy, Recalibration
from ordsvm._model.terms import TERMS

HERE = Path(__file__).parent
EVERY_ROLE = HERE / "format-1/every-role"
TRAINING_TABLE = f"{EVERY_ROLE}/training.csv --target level --order low,mid,high"

# The new rows of that folder are meant to hold missing values and an unknown category.
with_odd_rows = pytest.mark.filterwarnings(
    "ignore:.*has a category that the model does not know", "ignore:.*though never in training"
)


class Released(NamedTuple):
    path: Path
    version: int

    @property
    def rows(self):
        """The table that the release scored."""
        if self.path.stem == "headerless":
            return self.path.with_name("new-headerless.csv")
        has_more = self.version == 2 and self.path.stem != "every-term"
        return self.path.with_name("more.csv" if has_more else "new.csv")

    def beside(self, suffix):
        return self.path.with_suffix(suffix)


MODELS = [
    Released(path, int(folder.name.removeprefix("format-")))
    for folder in sorted(HERE.glob("format-*"))
    for path in sorted(folder.rglob("*.ordsvm"))
]


def each_model(suffix=".ordsvm"):
    """Run a test on each released model that has a file of this suffix."""
    cases = [
        pytest.param(
            released,
            id=released.path.relative_to(HERE).with_suffix("").as_posix(),
            marks=[with_odd_rows] if released.path.parent == EVERY_ROLE else [],
        )
        for released in MODELS
        if released.beside(suffix).exists()
    ]
    return pytest.mark.parametrize("released", cases)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def description(path):
    return json.loads(members(path)["model.json"])


def assert_same(ours, released, atol=1e-9):
    assert_frame_equal(ours, released, check_dtype=False, rtol=0, atol=atol)


@each_model(".predicted.csv")
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_released_model_gives_what_it_did(command, released, is_saved_again):
    path, rows = released.path, released.rows
    if is_saved_again:
        path = Path("again")
        load(released.path).save(path)
        assert load(path).latent_score(rows).tolist() == (
            load(released.path).latent_score(rows).tolist()
        )
    model, predicted = load(path), pd.read_csv(released.beside(".predicted.csv"))

    def output_of(verb, options):
        return pd.read_csv(io.StringIO(command(f"{verb} {path} {rows} {options}").out))

    assert model.predict(rows).tolist() == predicted.prediction.tolist()
    assert_allclose(model.latent_score(rows), predicted.score, rtol=0, atol=1e-9)
    assert_allclose(model.predict_proba(rows), predicted.filter(like="p_"), rtol=0, atol=1e-9)
    written = output_of("predict", "--coverage 0.8 --by-level" if "low" in predicted else "")
    if released.version == 2:  # most of its results were saved from Python, in another order
        predicted = predicted[written.columns]
    assert_same(written, predicted)

    lines = model.explain(rows)
    by_row = lines.groupby("row")
    total = by_row.margin.first() if "margin" in lines else predicted.score
    if model.columns:  # the null model has no lines
        assert_allclose(by_row.contribution.sum() + by_row.baseline.first(), total, atol=1e-6)
    if released.beside(".explained.csv").exists():
        explained = pd.read_csv(released.beside(".explained.csv"))
        if "margin" in lines and released.version < 4:
            # Those releases explained the score, and left out the shifts.
            explained = explained.drop(columns=["baseline", "column", "value", "contribution"])
        if released.version == 1:
            assert_same(output_of("explain", ""), explained)
        elif released.version == 2:
            assert lines.column.tolist() == explained.column.tolist()
            assert_allclose(lines.contribution, explained.contribution, rtol=0, atol=1e-6)
        else:
            ours = output_of("explain", "--top 2")[explained.columns]
            assert_frame_equal(ours, explained, rtol=0, atol=1e-6)
    if released.version >= 3 and model.columns:
        assert model.drift(rows)["levels_psi"] > 0


def leaves(value, path=()):
    """Each number or text inside nested dicts and lists, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


@each_model(".shown.json")
def test_a_released_model_shows_the_figures_that_it_did(command, released):
    """Most are worked out from the held-out record when they are asked for."""
    record = json.loads(released.beside(".shown.json").read_text("utf-8"))
    ours = leaves(json.loads(command(f"show {released.path} --json").out))
    for path, value in leaves(record).items():
        expected = pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value
        assert ours[path] == expected, path
    for options in "", "--format text":
        printed = " ".join(command(f"show {released.path} {options}").out.split())
        assert f"for {record['target']}, fitted on {record['rows']} rows" in printed


@each_model(".shown.json")
def test_a_released_recipe_refits(released):
    model, rows = load(released.path), pd.read_csv(released.path.with_name("later.csv"))
    refitted = model.refit(rows)
    assert refitted.training["rows"] == len(rows) != model.training["rows"]
    assert refitted.training["method"] == model.training["method"]
    assert refitted.columns == model.columns
    if model.columns:  # the later rows follow the same law as training's
        assert np.corrcoef(refitted.latent_score(rows), model.latent_score(rows))[0, 1] > 0.8
    else:
        shares = rows.y.value_counts(normalize=True).sort_index()
        assert_allclose(refitted.predict_proba(rows).iloc[0], shares, atol=1e-6)


def test_released_random_effects_are_the_intercepts_that_score():
    model = load(HERE / "format-4/random-intercepts.ordsvm")
    rows = pd.read_csv(HERE / "format-4/new.csv")
    effects = model.random_effects().set_index("value").estimate
    intercepts = effects[rows.region].to_numpy() + effects[rows.region + ":" + rows.office]
    with pytest.warns(UserWarning, match="new"):
        without_intercepts = model.latent_score(rows.assign(region="abroad"))
    assert_allclose(model.latent_score(rows) - without_intercepts, intercepts, atol=1e-9)


@each_model()
def test_a_released_model_opens_whole(released, tmp_path):
    again = tmp_path / "again"
    load(released.path).save(again)
    old, new = description(released.path), description(again)
    assert new["format_version"] == 4
    if released.version == 1:
        assert load(again).training == old["training"]
        assert_holds_format_1(new, old)
        return
    assert members(again) | {"model.json": None} == members(released.path) | {"model.json": None}
    if released.version == 4:
        assert new | {"written_by": None} == old | {"written_by": None}
        return
    old.get("policy", {}).pop("decision", None)  # the rule's own fields now say that
    assert in_older_layout(new) == in_older_layout(old)


def assert_holds_format_1(new, old):
    for key in "target", "levels", "slope", "headerless":
        assert new.get(key) == old.get(key)
    for was, column in zip(old["columns"], new["columns"], strict=True):
        assert (column["name"], column["role"]) == (was["name"], was["role"])
        style = was.get("decimal") or was.get("date_order")
        assert column.get("style") == ("without marks" if was["role"] == "text" else style)
        assert column.get("unit") == was.get("sign")


def in_older_layout(described):
    """A description of format 2 or later, with each field where formats 2 and 3 had it."""
    described = described | {"written_by": None, "format_version": None}
    described["training"] |= described["training"].pop("older_measures", {})
    if "older_ranges" in described:
        described["ranges"] = described.pop("older_ranges")
    rule, policy = described.pop("rule", {}), described.setdefault("policy", {})
    if "costs" in rule:
        policy["costs"] = rule["costs"]
    if "cutoffs" in rule:
        described["link_cuts"], described["thresholds"] = described["thresholds"], rule["cutoffs"]
    for term in described["terms"]:
        for name, value in term.items():
            if isinstance(value, dict) and "as_in" in value:  # format 3 writes a shared field once
                term[name] = described["terms"][value["as_in"]][name]
    return described


def kinds_in(record):
    """The tags of all the records inside this one."""
    if isinstance(record, dict):
        return {record.get("kind")}.union(*map(kinds_in, record.values()))
    return set().union(*map(kinds_in, record)) if isinstance(record, list) else set()


def test_the_files_hold_every_kind_of_term_transform_role_and_field():
    of_format_2 = [description(model.path) for model in MODELS if model.version == 2]
    transforms = {kind.__struct_config__.tag for kind in get_args(AnyTransform)} - {"words"}
    terms_of_format_2 = {*TERMS} - {"grid", "formula", "binned", "cells"}
    kinds = kinds_in([described["terms"] for described in of_format_2]) - {None}
    assert kinds == terms_of_format_2 | transforms
    columns = [column for described in of_format_2 for column in described["columns"]]
    assert {column["role"] for column in columns} == {*ROLES}

    since_format_2 = [description(model.path) for model in MODELS if model.version >= 2]
    terms = [term for described in since_format_2 for term in described["terms"]]
    assert {term["kind"] for term in terms} == {*TERMS}
    # Format 1 has the first, and the second is written when a file of format 3 is saved again.
    elsewhere = {"headerless", "older_ranges"}
    assert set().union(*since_format_2) >= {*_Description.__struct_fields__} - elsewhere


def test_the_files_of_format_4_hold_every_field_that_came_with_it():
    described = [description(model.path) for model in MODELS if model.version == 4]

    def fields_of(key, records):
        return set().union(*(record.get(key, ()) for record in records))

    for key, kind in ("held_out", HeldOut), ("rule", DecisionRule), ("policy", Policy):
        assert fields_of(key, described) == {*kind.__struct_fields__}
    policies = [model.get("policy", {}) for model in described]
    assert fields_of("recalibration", policies) == {*Recalibration.__struct_fields__}
    assert fields_of("training", described) >= {"recipe", "landmarks", "random_effects"}
    assert "importance" in fields_of("profile", described)


def test_arrays_stand_inline_and_as_members():
    path = HERE / "format-2/every-term.ordsvm"
    dense, sparse = (term for term in description(path)["terms"] if term["kind"] == "kernel")
    assert dense["support"]["values"] in members(path)
    assert sparse["support"]["starts"]


def run_onnx(path, rows):
    session = onnxruntime.InferenceSession(path)
    rows = rows.assign(seen=(rows.seen - pd.Timestamp(0)) / pd.Timedelta(days=1))
    feed = {
        each.name: rows[each.name].fillna("").to_numpy(object)
        if each.type == "tensor(string)"
        else rows[each.name].to_numpy(float)
        for each in session.get_inputs()
    }
    prediction, score, probabilities = session.run(["prediction", "score", "probabilities"], feed)
    described = [(x.name, x.type, x.shape) for x in [*session.get_inputs(), *session.get_outputs()]]
    return pd.DataFrame(probabilities).assign(
        prediction=prediction,
        score=score,
        interface=str(described),
        **dict(sorted(session.get_modelmeta().custom_metadata_map.items())),
    )


def run_sql(path, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.astype({"seen": "string"}).to_sql("input", database)
        return pd.read_sql(path.read_text("utf-8"), database)


def run_sas(path, rows):
    rows = rows.assign(seen=(rows.seen - pd.Timestamp("1960")) / pd.Timedelta(days=1))
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    return pd.DataFrame(sas_reader.run(path.read_text("utf-8"), records))


RUNNERS = {"onnx": run_onnx, "sql": run_sql, "sas": run_sas}


@with_odd_rows
@pytest.mark.parametrize(
    ("kind", "to"),
    [(path.stem, to) for to in RUNNERS for path in sorted(EVERY_ROLE.glob(f"*.{to}"))],
)
def test_exports_compute_what_they_did(tmp_path, kind, to):
    rows, path = pd.read_csv(EVERY_ROLE / "new.csv", parse_dates=["seen"]), tmp_path / f"m.{to}"
    load(EVERY_ROLE / f"{kind}.ordsvm").export(path, dialect="sqlite" if to == "sql" else None)
    assert_same(RUNNERS[to](path, rows), RUNNERS[to](EVERY_ROLE / f"{kind}.{to}", rows))


@with_odd_rows
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("linear", "--method linear -C 1"),
        ("logit", "--method logit -C 1"),
        ("rbf", "--method rbf -C 1 --gamma 0.1"),
        ("laplacian", "--method laplacian -C 1 --gamma 0.1"),
        ("reduction", f"--from-weights {EVERY_ROLE}/weights.txt"),
    ],
)
def test_stated_settings_give_the_model_and_keys_that_they_did(command, kind, options):
    ours = json.loads(command(f"fit {TRAINING_TABLE} --drop note {options} -o m --json").out)
    released = json.loads((EVERY_ROLE / f"{kind}.json").read_text())
    assert released.keys() <= ours.keys()
    assert released.get("held_out", {}).keys() <= ours.get("held_out", {}).keys()
    for key in released.keys() & {"method", "C", "gamma", "loss", "rows", "columns", "learner"}:
        assert ours[key] == released[key]
    assert ours.get("objective", 0) == pytest.approx(released.get("objective", 0), rel=2e-5)
    scores = pd.read_csv(EVERY_ROLE / f"{kind}.predicted.csv").score
    assert_allclose(load("m").latent_score(EVERY_ROLE / "new.csv"), scores, atol=0.02, rtol=0.01)
    assert load(EVERY_ROLE / f"{kind}.ordsvm").training.items() <= released.items()


def test_expanded_rows_keep_their_columns(command):
    def entries(path):
        lines = Path(path).read_text().splitlines()[:6]
        return np.array(" ".join(lines).replace(":", " ").split(), dtype=float)

    command(f"expand {TRAINING_TABLE} --to libsvm -o rows")
    assert_allclose(entries("rows"), entries(EVERY_ROLE / "expanded-head.txt"), rtol=1e-7)
