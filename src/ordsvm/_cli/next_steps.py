"""The commands with which `fit` and `show` end. Each works as printed, and replaces no file."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from ordsvm._cli.options import ReadingOptions
from ordsvm._reports.document import Block, Commands

if TYPE_CHECKING:
    from ordsvm._model.fitted_model import FittedModel


def after_fit(model: Path, table: Path, reading: ReadingOptions, scheduler: str | None) -> Block:
    """The table is named again only if it can be read again, which a pipe cannot."""
    show_all = ["ordsvm", "show", _argument(model), "--format", "text"]
    if scheduler is None and not table.expanduser().is_file():
        return Commands(f"Saved {model}. To see all of it:", [show_all])
    predict = ["ordsvm", "predict", _argument(model), _argument(table), *_reading_words(reading)]
    if scheduler is not None:
        predict += ["--scheduler", scheduler]
    predict += ["-o", _unused_name("predictions")]
    introduction = f"Saved {model}. Next, see all of it, or predict these rows or new ones:"
    return Commands(introduction, [show_all, predict])


def after_show(model: Path, fitted: "FittedModel") -> Block:
    from ordsvm._reports.scorecard import has_scorecard

    show = ["ordsvm", "show", _argument(model)]
    commands = [[*show, "--format", "text"]]
    introduction = "Next, see all of the model"
    if fitted.training.inference:
        introduction += ", or print its table for a paper"
        commands.append([*show, "--format", "latex"])
    elif has_scorecard(fitted):
        introduction += ", or save its points for a spreadsheet"
        commands.append([*show, "--save", _unused_name("points")])
    else:
        introduction += ", or how to use it on a table"
        commands.append(["ordsvm", "predict", "--help"])
    return Commands(f"{introduction}:", commands)


def _reading_words(reading: ReadingOptions) -> list[str]:
    """The options that read the table as training did. The model has the missing values' codes."""
    words = []
    for name, value in reading.items():
        if name != "missing" and value is not None and value is not False:
            words.append("--" + name.replace("_", "-"))
            if value is not True:
                words.append("tab" if value == "\t" else str(value))
    return words


def _argument(path: Path) -> str:
    """A name that starts with a dash would be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _unused_name(stem: str) -> str:
    names = (f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv" for number in count(1))
    return next(name for name in names if not Path(name).exists())
