"""Read a training table into a `Dataset`: its levels, weights, groups and typed columns."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ordsvm._columns.blocks import is_undefined
from ordsvm._columns.coding import stated_blocks
from ordsvm._columns.columns import (
    parse_as_before,
    parse_training,
    period_of,
    read_times,
    stated_roles,
)
from ordsvm._columns.dataset import Dataset, check_width
from ordsvm._columns.formats.text import read_categories
from ordsvm._columns.formula import Statement
from ordsvm._columns.grouping import groupings_of
from ordsvm._columns.new_values import refuse_undefined
from ordsvm._columns.roles.role import Column
from ordsvm._columns.screening import warn_of_leaks
from ordsvm._columns.target import Labelled, no_answer_codes, read_labelled
from ordsvm._columns.values import Numbers, Parsed, Values, with_row_count
from ordsvm._columns.weights import weighting_of
from ordsvm._errors import InputError
from ordsvm._io.read import TableSource, read_table
from ordsvm._io.reading import Reading
from ordsvm._io.skipping import without_bad_cells
from ordsvm._io.table import Schema, Table
from ordsvm._io.text import counted, fold, listed, quoted
from ordsvm._records import Indices
from ordsvm._warning import warn


class KnownColumns(NamedTuple):
    """What an earlier model knows of a table's columns. It takes the place of every guess."""

    features: Sequence[Column]
    identifiers: Sequence[str]
    orders: Mapping[str, list[str]]  # as in `Dataset`, so that each reference category stays


def wanted_for_training(
    target: str, order: Any, reading: Reading, others: Sequence[str] = ()
) -> Schema:
    """Tell a file's reader what is known of the columns before any is parsed."""
    kinds = {name: role.gives.kind for name, role in stated_roles(reading.roles).items()}
    if order is not None:
        kinds[target] = "category" if any(isinstance(level, str) for level in order) else "number"
    return Schema([target], kinds, kept=[*others, *reading.roles, *reading.columns_with_codes])


def read_dataset(
    source: TableSource,
    target: str,
    order: Any = None,
    drop: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    reading: Reading | None = None,
    weight_kind: str | None = None,
    statement: Statement | None = None,
    known: KnownColumns | None = None,
) -> Dataset:
    """Take every column as a feature, bar those with other uses or that a formula leaves out.

    If the columns are `known`, only those are taken.
    """
    reading = reading or Reading()
    table, uses = _read_training_table(
        source, _Uses.of(target, drop, weight, group, time), order, reading, statement, known
    )
    order = _stated_order(table, uses.target, order)
    table = table.with_missing({uses.target: no_answer_codes(table, uses.target, order)})
    parse_features: Any
    if known:
        names = list(known.identifiers)
        parse_features = partial(_parse_known, known=known)
    else:
        names = _feature_names(table, uses, statement)
        named, keeps_case = _formula_columns(table, statement), statement is not None
        parse_features = partial(parse_training, names=names, named=named, keeps_case=keeps_case)
    rows, columns, values = _parse(table, uses, order, parse_features)

    all_rows, all_values = rows, values
    if statement and statement.has_errors:
        rows, values = _complete_rows(rows, values, statement, uses.group)
    warn_of_leaks(values, rows.ranks, uses.target)

    groups = _group_codes(rows.table, uses.group)
    times = None if uses.time is None else read_times(rows.table, uses.time)
    written_weights = None if uses.weight is None else rows.weights
    keys = (column.keys for column in values.values())
    weighting = weighting_of(written_weights, weight_kind, rows.ranks, keys)
    left_out = [name for name in names if name not in values]
    by_use = {"weight": uses.weight, "group": uses.group}
    dataset = Dataset(
        uses.target,
        rows.scale,
        rows.ranks,
        weighting.in_cases(rows.weights),
        columns,
        values,
        groups=groups,
        clusters=groups,
        weighting=weighting,
        is_stated=statement is not None,
        n_incomplete=len(all_rows.ranks) - len(rows.ranks),
        period=period_of(values, times),
        times=None if times is None else times.values,
        guesses=dict(table.guesses) | weighting.guesses,
        headerless=table.headerless,
        target_missing=table.reading.missing_codes(uses.target),
        identifiers={name: rows.table.column(name).factorize()[0] for name in left_out},
        file_options=_file_options(table, reading),
        orders=dict(known.orders) if known else _categorical_orders(rows.table, values),
        uses={use: table.find(name) for use, name in by_use.items() if name},
    )

    if statement and dataset.n_incomplete:
        whole = _with_incomplete_rows(dataset, all_rows, all_values, statement, uses.group)
        dataset = replace(dataset, with_incomplete=whole)
    if statement and statement.has_terms:
        return _with_statement(dataset, rows.table, statement)
    return dataset


class _Uses(NamedTuple):
    """The columns that the user has named for some use other than as a feature."""

    target: str
    drop: list[str]
    weight: str | None
    group: str | None
    time: str | None

    @classmethod
    def of(cls, target: Any, drop: Any, weight: Any, group: Any, time: Any) -> Self:
        """A frame's columns may be named by numbers, so each name is turned into text."""
        drop = [drop] if isinstance(drop, str) else list(map(str, drop))
        weight, group, time = (
            None if name is None else str(name) for name in (weight, group, time)
        )
        return cls(str(target), drop, weight, group, time)

    @property
    def besides_target(self) -> list[str]:
        return [
            name for name in [*self.drop, self.weight, self.group, self.time] if name is not None
        ]

    def set_aside_in(self, table: Table) -> set[str]:
        """The table's spellings of the names besides the target, and its own column of weights."""
        names = [*self.besides_target, table.weight]
        return {table.find(name) for name in names if name is not None}


def _read_training_table(
    source: TableSource,
    uses: _Uses,
    order: Any,
    reading: Reading,
    statement: Statement | None,
    known: KnownColumns | None,
) -> tuple[Table, _Uses]:
    """Read the cells, and check that each named column exists and has only one use.

    The uses come back with the table's spelling of the target, and with a format's own weights.
    """
    variables = statement.variables if statement else []
    named = [*uses.besides_target, *(variable.column for variable in variables)]
    if statement:
        named += statement.grouping_columns
    table = read_table(source, wanted_for_training(uses.target, order, reading, named), reading)
    if statement and not known:  # A refit needs no column that the formula only takes away.
        statement.check(table)
    in_formula = _formula_columns(table, statement)
    required = [*uses.besides_target, *reading.roles, *reading.columns_with_codes]
    table.require({fold(name): name for name in required}.values())

    uses = uses._replace(target=table.find(uses.target), weight=uses.weight or table.weight)
    if uses.target in uses.set_aside_in(table) | in_formula:
        raise InputError(
            f"The target {quoted(uses.target)} cannot also be dropped or have another use."
        )
    if uses.group is not None and uses.time is not None:
        raise InputError("Folds can follow groups or time, not both.")

    # The user's roles outrank the formula's, and those outrank the file format's.
    factors = {variable.column: "category" for variable in variables if variable.kind == "C"}
    # A grouping column that is also in a fixed term is read as that term would have it.
    in_fixed_terms = {table.find(variable.column) for variable in variables}
    ids = dict.fromkeys(in_formula - in_fixed_terms, "id")
    roles = {**table.reading.roles, **ids, **factors, **reading.roles}
    roles = {table.find(name): role for name, role in roles.items()}
    table = replace(table, reading=replace(reading, roles=roles))
    _check_roles_of_uses(table, uses)
    return table, uses


def _formula_columns(table: Table, statement: Statement | None) -> set[str]:
    if statement is None:
        return set()
    names = [*(variable.column for variable in statement.variables), *statement.grouping_columns]
    return set(map(table.find, names))


def _stated_order(table: Table, target: str, order: Any) -> Any:
    """The target's order, which the user may also have given as its role."""
    role = table.reading.roles.get(target, "")
    return order if order is not None or isinstance(role, str) else role


def _feature_names(table: Table, uses: _Uses, statement: Statement | None) -> list[str]:
    """The columns to parse as features, in the table's order."""
    features = _formula_columns(table, statement)
    if statement is None or statement.takes_every_column:
        set_aside = uses.set_aside_in(table) | {uses.target}
        if uses.group is not None and table.find(uses.group) in table.reading.roles:
            set_aside.remove(table.find(uses.group))  # A role makes the group a feature too.
        features |= set(_named_columns(table)) - set_aside
    return [name for name in table.names if name in features]


def _parse(
    table: Table, uses: _Uses, order: Any, parse_features: Any
) -> tuple[Labelled, list[Column], dict[str, Values]]:
    """Parse the target and the weights, and then the features of the rows that count."""
    parse_target = partial(read_labelled, target=uses.target, order=order, weight=uses.weight)
    table = without_bad_cells(table, parse_features, parse_target)
    try:
        rows = parse_target(table)
    except InputError as fault:
        if len(table):
            # The features are parsed only so that one message can name their faults too.
            with warnings.catch_warnings(action="ignore"):
                parse_features(table, faults={uses.target: fault})
        raise
    if rows.ranks.min() == rows.ranks.max():
        raise InputError(
            f"The target {quoted(uses.target)} is {quoted(rows.scale.levels[rows.ranks[0]])} in "
            "every row. Training needs rows of at least two levels."
        )
    columns, values = parse_features(
        rows.table, levels=rows.scale.levels.tolist(), ranks=rows.ranks
    )
    return rows, columns, values


def _parse_known(
    table: Table, known: KnownColumns, faults: Any = None, **_of_target: Any
) -> tuple[list[Column], dict[str, Values]]:
    """It is called as `parse_training` is, but has no guess for the target to inform."""
    return parse_as_before(table, known.features, faults)


def _group_codes(table: Table, group: str | None) -> Indices | None:
    return None if group is None else read_categories(table, group).codes


def _categorical_orders(table: Table, names: Iterable[str]) -> dict[str, list[str]]:
    """The categories of each categorical column, in the order that its type lists them."""
    dtypes = {name: table.frame[name].dtype for name in names}
    return {
        name: list(map(str, dtype.categories))
        for name, dtype in dtypes.items()
        if dtype == "category"
    }


def _complete_rows(
    rows: Labelled, values: dict[str, Values], statement: Statement, group: str | None
) -> tuple[Labelled, dict[str, Values]]:
    """The rows that have a group, and a value in every column that the model uses.

    A term for "missing" would keep more rows. But a confounder is not adjusted for where it is
    missing, so the other estimates would be biased, and their tests wrong.
    """
    table, parts = rows.table, statement.parts([*values]).values()
    used = {table.find(variable.column) for terms in parts for term in terms for variable in term}
    columns = {name: column for name, column in values.items() if name in used}
    groups: dict[str, Values] = (
        {} if group is None else {table.find(group): read_categories(table, group)}
    )
    groups |= {name: values[name] for name in map(table.find, statement.grouping_columns)}
    is_complete = _is_complete(table, columns, groups, rows.ranks)
    if is_complete.all():
        return rows, values
    kept = np.flatnonzero(is_complete)
    rows = replace(
        rows, table=table.where(is_complete), ranks=rows.ranks[kept], weights=rows.weights[kept]
    )
    return rows, {name: column[kept] for name, column in values.items()}


def _with_incomplete_rows(
    complete: Dataset,
    rows: Labelled,
    values: dict[str, Values],
    statement: Statement,
    group: str | None,
) -> Dataset:
    """The complete rows and the incomplete, but for any that the formula cannot score."""
    can_be_scored = np.ones(len(rows.ranks), bool)
    for variable in statement.variables:
        if isinstance(numbers := values[rows.table.find(variable.column)], Numbers):
            can_be_scored &= ~is_undefined(variable.steps, numbers)
    groups = _group_codes(rows.table, group)
    whole = Dataset(
        complete.target,
        complete.scale,
        rows.ranks,
        complete.weighting.in_cases(rows.weights),
        complete.columns,
        values,
        groups=groups,
        clusters=groups,
        weighting=complete.weighting,
    )
    return whole.take(np.flatnonzero(can_be_scored))


def _with_statement(dataset: Dataset, table: Table, statement: Statement) -> Dataset:
    """The dataset with the stated terms coded, and with only the columns that they use."""
    for variable in statement.variables:
        name = table.find(variable.column)
        if isinstance(values := dataset.values[name], Numbers):
            refuse_undefined(table, name, variable.label, variable.steps, values)
    blocks = stated_blocks(statement, dataset, table.find)
    used = {transform.column for block in blocks for transform in block.transforms}
    factors = [list(map(table.find, columns)) for columns in statement.grouping_factors]
    groupings = groupings_of(factors, dataset, blocks)
    used |= {transform.column for grouping in groupings for transform in grouping.transforms}
    used_values = {name: values for name, values in dataset.values.items() if name in used}
    if not used and statement.takes_every_column:
        check_width(dataset.encoder(), dataset)  # `y ~ .` is not meant as the null model.
    return replace(
        dataset,
        blocks=blocks,
        groupings=groupings,
        columns=[column for column in dataset.columns if column.name in used],
        values=with_row_count(used_values, len(dataset.ranks)),
    )


def _check_roles_of_uses(table: Table, uses: _Uses) -> None:
    """Refuse a role that would have no effect, because its column has another use."""
    allowed_roles = [
        (uses.target, "the target", ("ordered", "number", "category")),
        (uses.weight, "the weights", ("number",)),
        (uses.time, "the time", ("number", "date")),
    ]
    for name, use, allowed in allowed_roles:
        role = None if name is None else table.reading.roles.get(table.find(name))
        if role is not None and (role if isinstance(role, str) else "ordered") not in allowed:
            raise InputError(f"Column {quoted(name)} is {use}, so its role cannot be {role!r}.")


def _named_columns(table: Table) -> list[str]:
    """A column with no name is most often a saved row index, and could not be matched later."""
    for index, name in enumerate(table.names):
        if not name and table.frame.iloc[:, index].astype(str).str.strip().ne("").any():
            warn(f"Left out column {index + 1}, which has no name.")
    return [name for name in table.names if name]


def _file_options(table: Table, reading: Reading) -> dict[str, str]:
    """The encoding and sheet with which to read later files of the same format.

    A guessed code page is kept too, since a small batch's few words could suggest another.
    """
    guessed = table.guesses["encoding"].partition(",")[0] if table.encoding_advice else None
    given = {"encoding": reading.encoding or guessed, "sheet": reading.sheet}
    options = {name: value for name, value in given.items() if value}
    if options:
        options["format"] = table.guesses["format"].partition(",")[0]
    return options


def _is_complete(
    table: Table, columns: Parsed, groups: Parsed, ranks: Indices
) -> NDArray[np.bool_]:
    """Whether each row has a value in all of the model's `columns` and `groups`. Warns if not."""
    gaps = {}
    for name, values in columns.items():
        if (is_missing := values.is_missing).any() and not _is_tick_box(values, is_missing):
            gaps[name] = is_missing
    gaps |= {name: values.is_missing for name, values in groups.items() if values.is_missing.any()}
    if not gaps:
        return np.ones(len(table), bool)
    is_complete = ~np.any([*gaps.values()], axis=0)
    names = listed(sorted(gaps, key=lambda name: -gaps[name].sum()))
    if len(np.unique(ranks[is_complete])) < 2:
        raise InputError(
            "A model with standard errors needs complete rows of at least two levels, but values "
            f"are missing in {names}. Leave out the emptiest columns, or give a finite C."
        )
    warn(
        f"Left out {np.count_nonzero(~is_complete):,} of {counted(len(table), 'row')} for a "
        f"missing value in {names}, first on {table.place(int(is_complete.argmin()))}. A model "
        "with standard errors is fitted to complete rows."
    )
    return np.asarray(is_complete)


def _is_tick_box(values: Values, is_missing: NDArray[np.bool_]) -> bool:
    """A column with one value at most can only say whether it is filled in, so blank is a value."""
    return len(np.unique(values.keys[~is_missing])) < 2
