"""Whatever is public must keep working, so interface.txt lists it and no change slips in."""

import inspect
from pathlib import Path

import typer.main
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

import ordsvm
from ordsvm._cli.app import app

WRAPPED = {
    ordsvm.CalibratedOrdinal: ordsvm.LinearOrdinalSVC,
    ordsvm.ThresholdReduction: LogisticRegression,
}


def signature(function):
    found = inspect.signature(function)
    bare = [x.replace(annotation=x.empty) for x in found.parameters.values() if x.name != "self"]
    return inspect.Signature(bare)


def members(kind):
    for name in dir(kind):
        is_ours = not (name[0] == "_" or name.endswith("_request") or hasattr(BaseEstimator, name))
        if is_ours and name != "score":  # scikit-learn's
            member = getattr(kind, name)
            yield f"  .{name}{signature(member) if callable(member) else ''}"


def fitted_attributes(kind):
    model = kind(WRAPPED[kind]()) if kind in WRAPPED else kind()
    X, y = ordsvm.datasets.make_two_clouds(40, separation=1, random_state=0)
    return sorted(name for name in vars(model.fit(X, y)) if name[0] != "_" and name[-1] == "_")


def names(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from names(value)
            continue
        is_made_by_us = value in (ordsvm.Model, ordsvm.InputError)
        yield f"{module.__name__}.{name}{'' if is_made_by_us else signature(value)}"
        if inspect.isclass(value) and value is not ordsvm.InputError:
            yield from members(value)
        if hasattr(value, "fit"):
            yield "  fitted: " + " ".join(fitted_attributes(value))


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["ordsvm", name, *(flag for x in command.params for flag in x.opts)])


def test_the_interface_is_the_listed_one():
    listed = Path(__file__).with_name("interface.txt").read_text().splitlines()
    assert sorted([*names(ordsvm), *commands()]) == sorted(listed)
