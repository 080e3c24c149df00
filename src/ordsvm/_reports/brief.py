"""How a table was read, and which columns matter, in a few lines however wide the table is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ordsvm._columns.transforms import MultiHot
from ordsvm._io.text import quoted
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.document import Block, TextTable, table
from ordsvm._reports.overview import Overview
from ordsvm._reports.wording import level_names, shortened

_LINE_OF_NAMES = 60  # the characters that fit beside a label
_MOST_LINES_OF_COLUMNS = 8
_MOST_COLUMNS_OF_TAGS = 3
_MOST_LISTED_LEVELS = 12
_MOST_LINES_LEFT_OUT_OF_A_CARD = 30
_N_IMPORTANT = 5
_COUNT_IN_DESCRIPTION = re.compile(r" \(([\d,]+) [a-z ]+\)")  # such as " (12 values)"


def reading_table(fitted: FittedModel, overview: Overview | None = None) -> TextTable:
    """What could have been misread without an error. Only a new model has its `overview`."""
    rows = [*_column_rows(fitted), *_tag_rows(fitted)]
    for direction in dict.fromkeys(fitted.directions.values()):
        names = [name for name, stated in fitted.directions.items() if stated == direction]
        rows.append((direction.capitalize(), _some_of(names, 2)))
    training = fitted.training
    if training.weight:
        kinds = {"counts": ", as counts", "sampling": ", as sampling weights"}
        meaning = kinds.get(training.weight_kind or "", "")
        if overview and "weights" in overview.guesses:
            meaning = f", guessed to be {overview.guesses['weights']} (--weight-kind)"
        rows.append(("Weights", training.weight + meaning))
    if overview:
        rows += _left_out_rows(fitted, overview)
        guesses = [
            guess if aspect in ("format", "encoding") else f"{aspect}: {guess}"
            for aspect, guess in overview.guesses.items()
            if aspect != "weights" or not training.weight
        ]
        if guesses:
            rows.append(("File", "; ".join(guesses)))
        rows.append(("If wrong", "give --order, --role COLUMN=ROLE or --drop, or see --help"))
    return table(["Levels", _levels(fitted)], rows, n_text_columns=2)


def _levels(fitted: FittedModel) -> str:
    names = level_names(fitted)
    if len(names) <= _MOST_LISTED_LEVELS:
        return " < ".join(names)
    return f"{' < '.join([*names[:6], '...', *names[-3:]])} ({len(names)} levels)"


def _column_rows(fitted: FittedModel) -> Iterator[tuple[str, str]]:
    """A row for each way in which columns were read, such as "number, with missing values"."""
    by_role: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for column in fitted.columns:
        name, description = shortened(column.name, 40), column.description
        if count := _COUNT_IN_DESCRIPTION.search(description):
            name += f" ({count[1]})" if column.role.name == "category" else count[0]
            description = description.replace(count[0], "")
        by_role[column.role.name][description].append(name)

    n_descriptions = sum(map(len, by_role.values()))
    n_lines = 2 if 2 * n_descriptions <= _MOST_LINES_OF_COLUMNS else 1
    for role, by_description in by_role.items():
        label = f"As {role}"
        descriptions = sorted(by_description, key=lambda text: text != role)
        for description in descriptions[:_MOST_LINES_OF_COLUMNS]:
            detail = description.removeprefix(role).lstrip(",: ")
            names = by_description[description]
            if len(names) == 1 and detail:
                yield label, f"{names[0]}{' ' if detail.startswith('(') else ', '}{detail}"
            else:
                if detail.startswith("(") and detail.endswith(")"):
                    detail = detail[1:-1]
                prefix = f"{detail}: " if detail else ""
                yield label, prefix + _some_of(names, n_lines, len(prefix))
        if others := descriptions[_MOST_LINES_OF_COLUMNS:]:
            names = [name for description in others for name in by_description[description]]
            yield label, _some_of(names, 1)


def _tag_rows(fitted: FittedModel) -> Iterator[tuple[str, str]]:
    """The first tags show whether the lists were split at the right mark."""
    tags_by_column = {
        transform.column: transform.tags
        for transform in fitted.transforms
        if isinstance(transform, MultiHot)
    }
    for column, tags in list(tags_by_column.items())[:_MOST_COLUMNS_OF_TAGS]:
        prefix = f"{shortened(column, 40)}: "
        yield "Tags", prefix + _some_of([quoted(tag) for tag in tags], 2, len(prefix))


def _left_out_rows(fitted: FittedModel, overview: Overview) -> Iterator[tuple[str, str]]:
    by_reason = defaultdict(list)
    for name, reason in overview.left_out.items():
        if name != fitted.training.weight:
            by_reason[reason].append(name)
    n_lines = _MOST_LINES_LEFT_OUT_OF_A_CARD if fitted.is_scorecard else 1
    for reason, names in by_reason.items():
        yield "Left out", f"{reason}: {_some_of(names, n_lines, len(reason) + 2)}"


def _some_of(names: Sequence[str], n_lines: int, n_used: int = 0) -> str:
    """As many names as fit in these lines after `n_used` characters, and a count of the rest."""
    room = n_lines * _LINE_OF_NAMES - n_used
    if len(whole := ", ".join(names)) <= room or len(names) == 1:
        return whole
    room -= len(" and 1,000 more")
    n_shown = 1
    while len(", ".join(names[: n_shown + 1])) <= room:
        n_shown += 1
    return f"{', '.join(names[:n_shown])} and {len(names) - n_shown:,} more"


def importance_table(fitted: FittedModel) -> Block:
    """The leading columns' shares of all that `explain` attributes to the training rows."""
    if len(fitted.names) < 2:
        return ""
    if not (fitted.profile and fitted.profile.importance is not None):
        return (
            "This file does not say which columns matter most. The command explain --importance "
            "ranks them on a table."
        )
    shares = fitted.profile.importance
    leading = [
        name for name in sorted(shares, key=shares.__getitem__, reverse=True) if shares[name]
    ]
    rows = [(name, _percent(shares[name])) for name in leading[:_N_IMPORTANT]]
    return table(["Matters most", "Share of importance"], rows)


def _percent(share: float) -> str:
    """The shares come from a sample of rows, so only a small one needs a decimal."""
    return format(share, ".0%" if share >= 0.02 else ".1%")
