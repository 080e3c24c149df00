"""Print a program as an ONNX graph.

Within a sum, a value has the shape (rows,) and an array (rows, width). In the steps that follow,
every value has two axes, so that it broadcasts against an array.
"""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from functools import singledispatchmethod
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ordsvm import __version__
from ordsvm._columns.formats.lists import TAG_QUOTES, tag_separators
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import OneHot
from ordsvm._columns.values import Numbers, Vectors
from ordsvm._errors import InputError
from ordsvm._export import expressions as nodes
from ordsvm._export.onnx_graph import Graph, Tensor, integers
from ordsvm._export.program import Program, Step, Sum
from ordsvm._export.spellings import listed_spellings, substitutions_for

# The versions are pinned, as the onnx package's defaults run ahead of what onnxruntime accepts.
_OPSET, _IR_VERSION = 17, 8
_OPSET_WITH_PATTERNS, _IR_VERSION_WITH_PATTERNS = 20, 9
_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 3
_DOUBLE = TensorProto.DOUBLE
# Any other function is the operator of its own name, such as Floor.
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "^": "Pow",
    "=": "Equal",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "bounded_exp": "Exp",
}


def to_onnx(program: Program) -> bytes:
    levels = _typed_levels(program.levels)
    output_types = _output_types(program, levels)
    input_names = _input_names(program.column_names, output_types)
    printer = _OnnxPrinter(input_names)
    for total in program.sums:
        printer.add_sum(total)
    for step in program.steps:
        printer.add_step(step)
    _add_outputs(program, levels, printer)

    declare = helper.make_tensor_value_info
    inputs = []
    for column in program.columns:
        kind = _DOUBLE if issubclass(column.role.gives, Numbers | Vectors) else TensorProto.STRING
        width = printer.vector_widths.get(column.name)
        inputs.append(declare(input_names[column.name], kind, ["rows", *filter(None, [width])]))
    outputs = [declare(name, kind, shape) for name, (kind, shape) in output_types.items()]
    graph = printer.graph
    has_patterns = any(node.op_type == "RegexFullMatch" for node in graph.nodes)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "ordsvm", inputs, outputs, graph.constants),
        opset_imports=[
            helper.make_opsetid("", _OPSET_WITH_PATTERNS if has_patterns else _OPSET),
            helper.make_opsetid(_ML_DOMAIN, _ML_OPSET),
        ],
        ir_version=_IR_VERSION_WITH_PATTERNS if has_patterns else _IR_VERSION,
        producer_name="ordsvm",
        producer_version=__version__,
    )
    described_inputs = {
        input_names[column.name]: {"column": column.name, "role": column.role.name}
        for column in program.columns
    }
    metadata = {"target": program.target, "levels": levels.tolist(), "inputs": described_inputs}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(model.SerializeToString())


def _typed_levels(levels: list[Any]) -> Any:
    typed = np.array(levels)
    return typed if typed.dtype.kind in "biuf" else np.array(list(map(str, levels)), dtype=object)


def _output_types(program: Program, levels: Any) -> dict[str, tuple[int, list[Any]]]:
    """The element type and the shape of each output, in the order that the file has them."""
    level = helper.np_dtype_to_tensor_dtype(levels.dtype), ["rows"]
    types: dict[str, tuple[int, list[Any]]] = {
        "prediction": level,
        "score": (_DOUBLE, ["rows"]),
        "probabilities": (_DOUBLE, ["rows", len(levels)]),
    }
    if program.outputs.points:
        types["points"] = _DOUBLE, ["rows"]
    if program.outputs.ends:
        types |= {"low": level, "high": level}
    return types


def _input_names(columns: Sequence[str], outputs: Iterable[str]) -> dict[str, str]:
    """Inputs and outputs share one namespace, so a column named as an output gains underscores."""
    names = {column: column for column in columns}
    for output in names.keys() & outputs:
        name = f"{output}_"
        while name in names:
            name += "_"
        names[output] = name
    return names


def _add_outputs(program: Program, levels: Any, printer: "_OnnxPrinter") -> None:
    graph, names = printer.graph, program.outputs
    graph.add_output("score", printer.flattened(names.score))
    probabilities = printer.variables[tuple(names.probabilities)]
    graph.add_output("probabilities", probabilities.then("Max", 0.0))
    if names.points:
        graph.add_output("points", printer.flattened(names.points))
    decided = zip(("prediction", "low", "high"), [names.prediction, *names.ends], strict=False)
    for output, name in decided:
        graph.add_output(output, graph.add("Gather", levels, printer.flattened(name)))


class _OnnxPrinter:
    """`tensor` adds to the graph what an expression needs. It has a method for each kind."""

    def __init__(self, input_names: dict[str, str]) -> None:
        self.graph = Graph(input_names.values())
        self.variables: dict[tuple[str, ...], Tensor] = {}  # by the names of the array's values
        self.vector_widths: dict[str, int] = {}  # of the columns of vectors
        self._inputs = {column: Tensor(self.graph, name) for column, name in input_names.items()}
        self._totals: dict[str, Tensor] = {}
        self._printed: dict[Hashable, Any] = {}

    def add_sum(self, total: Sum) -> None:
        addends = [self.tensor(addend) for part in total.parts for addend in part.addends]
        if not self._inputs:
            raise InputError(
                "This model reads no column, and an ONNX graph takes its number of rows from its "
                "inputs. Export it to SQL, SAS or PMML."
            )
        if not addends:
            n_rows = next(iter(self._inputs.values())).then("Shape", end=1)
            addends = [self.graph.add("Expand", 0.0, n_rows)]
        tensor = self.graph.add("Sum", *addends) if len(addends) > 1 else addends[0]
        self._totals[total.name] = tensor = tensor + total.constant if total.constant else tensor
        self.variables[total.name,] = tensor.as_column()

    def add_step(self, step: Step) -> None:
        self.variables[tuple(step.names)] = self.tensor(step.array)

    def flattened(self, name: str) -> Tensor:
        """A variable in the shape (rows,)."""
        return self._totals.get(name) or self.variables[name,].flattened()

    def tensor(self, value: Any) -> Any:
        """A constant stays as it is."""
        if not isinstance(value, nodes.Expression):
            return value
        if value not in self._printed:
            self._printed[value] = self._print(value)
        return self._printed[value]

    @singledispatchmethod
    def _print(self, expression: nodes.Expression) -> Any:
        raise nodes.unprintable(expression, "ONNX")

    # Arithmetic

    @_print.register
    def _variable(self, variable: nodes.Variable) -> Tensor:
        return self.variables[variable.name,]

    @_print.register
    def _operation(self, operation: nodes.Operation) -> Tensor:
        function, operands = operation.function, [*map(self.tensor, operation.operands)]
        if function == "cos":  # older releases of onnxruntime have Cos only for float32
            return self.graph.add("Sin", operands[0] + np.pi / 2)
        operator = _OPERATORS.get(function, function.capitalize())
        if function == "where":
            return self.graph.add(operator, *operands)
        result = self.graph.add(operator, *operands[:2])
        for operand in operands[2:]:
            result = result.then(operator, operand)
        return result

    # Lookups of one column

    @_print.register
    def _number(self, number: nodes.Number) -> Tensor:
        """The input, with NaN for each sentinel of a missing value."""
        column, tensor = number.column, self._inputs[number.column.name]
        for low, high in nodes.spans_of_codes(column, column.stand_ins):
            tensor = tensor.is_within(low, high).then("Where", np.nan, tensor)
        return tensor

    @_print.register
    def _piecewise(self, piecewise: nodes.Piecewise) -> Any:
        if not len(piecewise.ends):
            return self.tensor(piecewise.polynomials(piecewise.argument)[0])
        argument = self.tensor(piecewise.argument)
        is_past_end = argument.as_column().then("GreaterOrEqual", piecewise.ends)
        singles = [piecewise.single_below(end) or np.nan for end in piecewise.ends.tolist()]
        if not np.isnan(singles).all():
            is_past_end = is_past_end.then("Or", argument.as_column().then("Equal", singles))
        piece = is_past_end.count_true()

        by_power = [self.graph.add("Gather", values, piece) for values in piecewise.coefficients.T]
        value = by_power.pop()
        for coefficient in reversed(by_power):  # Horner's rule
            distance = argument - self.graph.add("Gather", piecewise.origins, piece)
            value = value * distance + coefficient
        return value

    @_print.register
    def _by_number(self, lookup: nodes.ByNumber) -> Tensor:
        is_present = self._number(nodes.Number(lookup.column)).is_present()
        value: Tensor = is_present.then("Where", self.tensor(lookup.value), lookup.missing)
        cell = self._inputs[lookup.column.name]
        for code, points in lookup.codes.items():
            for low, high in nodes.spans_of_codes(lookup.column, [code]):
                value = cell.is_within(low, high).then("Where", points, value)
        return value

    @_print.register
    def _by_category(self, lookup: nodes.ByCategory) -> Tensor:
        unknown = np.full((1, *lookup.values.shape[1:]), lookup.otherwise)
        table = np.concatenate([lookup.values, unknown])
        return self.graph.add("Gather", table, self._category_index(lookup.column, lookup.keys))

    def _category_index(self, column: Column, keys: OneHot) -> Tensor:
        """The index of each row's category, or one past the last if it is unknown."""
        identity = column.name, keys.categories, keys.spellings, keys.is_id
        if identity not in self._printed:
            indices = listed_spellings(column, keys)
            self._printed[identity] = self._inputs[column.name].then(
                "LabelEncoder",
                domain=_ML_DOMAIN,
                keys_strings=list(indices),
                values_int64s=list(indices.values()),
                default_int64=keys.width,
            )
        index: Tensor = self._printed[identity]
        return index

    # Larger lookups

    @_print.register
    def _interpolation(self, grid: nodes.Interpolation) -> Tensor:
        values = grid.padded_values

        def along(positions: Sequence[nodes.Position], start: Any) -> Tensor:
            """Interpolate on these axes. `start` numbers the node on the axes before them."""
            if not positions:
                return self.graph.add("Gather", values, start)
            (position, *later), lookup = positions, positions[0].lookup
            if isinstance(lookup, nodes.ByCategory):
                node, fraction = self._category_index(lookup.column, lookup.keys), None
            else:
                floor = self.tensor(lookup).then("Floor")
                node = floor.then("Cast", to=TensorProto.INT64)
                fraction = self.tensor(lookup) - floor
            if start is not None:
                node = start * np.int64(position.size) + node
            low = along(later, node)
            if fraction is None:
                return low
            return low + (along(later, node + np.int64(1)) - low).then("Mul", fraction)

        return along(grid.positions, None)

    @_print.register
    def _by_id_and_day(self, lookup: nodes.ByIdAndDay) -> Tensor:
        """An id and a day are looked up as one whole number."""
        n_ids = lookup.keys.width + 1
        days = self.tensor(lookup.time).then("Div", lookup.period).then("Floor")
        days = days.then("Max", lookup.days.min() - 1).then("Min", lookup.days.max() + 1)
        ids = self._category_index(lookup.column, lookup.keys)
        pairs = days.then("Cast", to=TensorProto.INT64) * np.int64(n_ids) + ids
        listed = lookup.days.astype(np.int64) * n_ids + lookup.ids
        return self._by_whole_number(pairs, listed, lookup.values)

    @_print.register
    def _by_cell(self, lookup: nodes.ByCell) -> Tensor:
        cells = self.graph.add("Sum", *map(self.tensor, lookup.coordinates))
        cells = cells.then("Cast", to=TensorProto.INT64)
        return self._by_whole_number(cells, lookup.cells.astype(np.int64), lookup.values)

    def _by_whole_number(self, numbers: Tensor, listed: Any, values: Any) -> Tensor:
        """The value of each row's number if that is `listed`, and otherwise 0."""
        indices = numbers.then(
            "LabelEncoder",
            domain=_ML_DOMAIN,
            keys_int64s=listed.tolist(),
            values_int64s=list(range(len(listed))),
            default_int64=len(listed),
        )
        return self.graph.add("Gather", np.append(values, 0.0), indices)

    @_print.register
    def _indicators(self, array: nodes.Indicators) -> Any:
        return self.tensor(nodes.ByCategory(array.column, array.keys, np.eye(array.width)))

    @_print.register
    def _tags(self, array: nodes.Tags) -> Tensor:
        cells, style = self._inputs[array.column.name], array.column.style
        tests = (cells.then("RegexFullMatch", pattern=_pattern(tag, style)) for tag in array.tags)
        has_tags = self.graph.add("Concat", *map(Tensor.as_column, tests), axis=1)
        return has_tags.then("Cast", to=_DOUBLE)

    @_print.register
    def _scaled_vector(self, array: nodes.ScaledVector) -> Tensor:
        self.vector_widths[array.column.name] = array.width
        vectors = self._inputs[array.column.name]
        scaled = (vectors - array.center).then("Div", array.scale)
        return vectors.is_present().then("Where", scaled, 0.0)

    @_print.register
    def _inner_product(self, product: nodes.InnerProduct) -> Tensor:
        return self.graph.add("Mul", self.tensor(product.right), self.tensor(product.left)).sum(1)

    @_print.register
    def _kernel_expansion(self, kernel: nodes.KernelExpansion) -> Tensor:
        """It loops over the rows, so that no tensor has an axis of rows and one of support rows."""
        graph, features = self.graph, self.tensor(kernel.features)
        indices = [self._category_index(term.column, term.keys) for term in kernel.categories]
        categories = None
        if indices:
            categories = graph.add("Concat", *map(Tensor.as_column, indices), axis=1)
        row, proceeds = graph.new_tensor("row"), graph.new_tensor("proceeds")

        with graph.subgraph() as loop_nodes:
            blocks = []  # each has the shape (features or columns, support rows)
            if features is not None:
                weighted = features.then("Gather", row).as_column() * kernel.weights[:, None]
                gaps = graph.add("Sub", kernel.support, weighted)
                blocks.append(gaps.then("Abs") if kernel.power == 1 else gaps * gaps)
            if categories is not None:
                of_row = categories.then("Gather", row).as_column()
                blocks.append(_category_distances(kernel.categories, of_row))
            distances = graph.add("Sum", *(block.sum(0) for block in blocks))
            values = kernel.of_distance(distances, lambda exponent: exponent.then("Exp"))
            sums = (values * kernel.coefficients).sum(1)
            still_proceeds = proceeds.then("Identity")

        declare = helper.make_tensor_value_info
        body = helper.make_graph(
            loop_nodes,
            "score_of_one_row",
            [
                declare(row.name, TensorProto.INT64, []),
                declare(proceeds.name, TensorProto.BOOL, []),
            ],
            [
                declare(still_proceeds.name, TensorProto.BOOL, []),
                declare(sums.name, _DOUBLE, [kernel.width]),
            ],
        )
        n_rows = (features or indices[0]).then("Shape", end=1).then("Squeeze")
        return graph.add("Loop", n_rows, True, body=body)

    # Array operations

    @_print.register
    def _stack(self, stack: nodes.Stack) -> Tensor:
        names = tuple(item.name for item in stack.items if isinstance(item, nodes.Variable))
        if names in self.variables:
            return self.variables[names]
        return self.graph.add("Concat", *self._columns_of(stack), axis=1)

    def _columns_of(self, array: nodes.Expression) -> list[Tensor]:
        if isinstance(array, nodes.Stack):
            return [column for item in array.items for column in self._columns_of(item)]
        tensor = self.tensor(array)
        return [tensor.as_column() if isinstance(array, nodes.ByNumber) else tensor]

    @_print.register
    def _levels(self, levels: nodes.Levels) -> Any:
        """This opset cannot compare strings, so a level is its rank until it is an output."""
        return np.arange(levels.width, dtype=np.int64)

    @_print.register
    def _slice(self, part: nodes.Slice) -> Any:
        start, stop, axis = integers(part.start), integers(part.stop), integers(1)
        return self.tensor(part.array).then("Slice", start, stop, axis)

    @_print.register
    def _sorted(self, ordered: nodes.Sorted) -> Any:
        return self.tensor(ordered.array).sorted_rows(ordered.width)

    @_print.register
    def _running_totals(self, totals: nodes.RunningTotals) -> Any:
        return self.tensor(totals.array).then("CumSum", np.int64(1), reverse=int(totals.from_last))

    @_print.register
    def _matrix_product(self, product: nodes.MatrixProduct) -> Any:
        return self.tensor(product.array).then("MatMul", product.matrix)

    @_print.register
    def _level_of_first_true(self, choice: nodes.LevelOfFirstTrue) -> Any:
        flags = self.tensor(choice.tests).then("Cast", to=TensorProto.INT32)
        if choice.tests.width < choice.levels.width:  # the last level's test always passes
            flags = flags.then("Pad", integers(0, 0, 0, 1), np.int32(1))
        return flags.then("ArgMax", axis=1, select_last_index=int(choice.from_last))

    @_print.register
    def _level_of_least(self, choice: nodes.LevelOfLeast) -> Any:
        return self.tensor(choice.costs).then("ArgMin", axis=1)


def _category_distances(columns: Sequence[nodes.CategoryDistance], of_row: Tensor) -> Tensor:
    """Shape (columns, support rows). `of_row` has the index of one row's category in each."""
    costs = np.concatenate([column.costs for column in columns])
    lengths = [len(column.costs) for column in columns]
    starts = np.cumsum([0, *lengths[:-1]], dtype=np.int64)[:, None]
    of_support = np.array([column.support for column in columns], np.int64)
    both_costs = of_row.graph.add("Gather", costs, of_row + starts) + costs[of_support + starts]
    differs = of_row.then("Equal", of_support).then("Not").then("Cast", to=_DOUBLE)
    return differs.then("Mul", both_costs)


def _pattern(tag: str, style: str | None) -> str:
    """The regular expression, for RE2, of a cell that has the tag."""

    def escaped(text: str) -> str:
        return "".join(mark if mark.isalnum() else rf"\x{{{ord(mark):x}}}" for mark in text)

    def any_of(patterns: Iterable[str]) -> str:
        return f"(?:{'|'.join(patterns)})"

    separator = any_of(r"\s" if text == " " else escaped(text) for text in tag_separators(style))
    padding = rf"[\s{escaped(TAG_QUOTES)}]*"
    forms = list(dict.fromkeys(unicodedata.normalize(form, tag) for form in ("NFC", "NFD")))
    # What folding turned into a part of the tag, such as ß into ss, may stand in its place.
    unfolded = {" ": [r"\s+"]}
    for character, folded in substitutions_for(forms).items():
        unfolded.setdefault(folded, [escaped(folded)]).append(escaped(character))
    parts = re.compile("|".join([*map(re.escape, sorted(unfolded, key=len, reverse=True)), "."]))
    spelling = any_of(
        "".join(any_of(unfolded.get(part, [escaped(part)])) for part in parts.findall(form))
        for form in forms
    )
    return f"(?is)(?:.*{separator})?{padding}{spelling}{padding}(?:{separator}.*)?"
