"""Collect the nodes and constants of an ONNX graph, under names that no column can clash with."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ordsvm._errors import InputError

# Protobuf stops at 2 GiB. The rest is room for the inputs' declarations and the metadata.
MOST_BYTES = 2_000_000_000


def integers(*values: int) -> Any:
    """A list of axes or bounds, as operators take them."""
    return np.array(values, np.int64)


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    def then(self, operator: str, *operands: Any, **attributes: Any) -> "Tensor":
        """A node whose first operand is this tensor."""
        return self.graph.add(operator, self, *operands, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.then("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.then("Mul", other)

    def as_column(self) -> "Tensor":
        """Shape (n,) as (n, 1)."""
        return self.then("Unsqueeze", integers(1))

    def flattened(self) -> "Tensor":
        """Shape (n, 1) as (n,)."""
        return self.then("Squeeze", integers(1))

    def sum(self, axis: int) -> "Tensor":
        return self.then("ReduceSum", integers(axis), keepdims=0)

    def count_true(self) -> "Tensor":
        """The number of tests that pass in each row."""
        return self.then("Cast", to=TensorProto.INT32).sum(1)

    def is_present(self) -> "Tensor":
        return self.then("Equal", self)  # older releases of onnxruntime have IsNaN only for float32

    def is_within(self, low: float, high: float) -> "Tensor":
        return self.then("GreaterOrEqual", low).then("And", self.then("LessOrEqual", high))

    def sorted_rows(self, width: int) -> "Tensor":
        # A spare row is added meanwhile, since onnxruntime 1.20 crashes on sorting none.
        padded = self.then("Pad", integers(0, 0, 1, 0))
        values = padded.then("TopK", integers(width), largest=0, n_outputs=2)
        return values.then("Slice", integers(0), integers(-1))


class Graph:
    """A node or a constant that is added twice is stored once, so shared work is done once."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._reserved_names = frozenset(reserved_names)
        self._serial_numbers = count()
        self._by_content: dict[Hashable, Tensor] = {}
        self._n_bytes = 0

    def new_tensor(self, stem: str) -> Tensor:
        names = (f"{stem}_{number}" for number in self._serial_numbers)
        return Tensor(self, next(name for name in names if name not in self._reserved_names))

    def add(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> Tensor:
        """Append a node, and return its first output. An operand is a tensor or a constant."""
        inputs = [self._tensor(operand).name for operand in operands]
        node = helper.make_node(operator, inputs, [], **attributes)
        content = sha256(node.SerializeToString()).digest()
        if content not in self._by_content:
            outputs = [self.new_tensor(operator) for _ in range(n_outputs)]
            node.output.extend(output.name for output in outputs)
            self._append(node)
            self._by_content[content] = outputs[0]
        return self._by_content[content]

    def add_output(self, name: str, tensor: Tensor) -> None:
        self._append(helper.make_node("Identity", [tensor.name], [name]))

    @contextmanager
    def subgraph(self) -> Iterator[list[NodeProto]]:
        """Divert nodes to the list that this yields. Constants stay in the outer graph."""
        outer_nodes, outer_contents = self.nodes, self._by_content
        self.nodes, self._by_content = [], dict(outer_contents)
        yield self.nodes
        self.nodes, self._by_content = outer_nodes, outer_contents

    def _append(self, node: NodeProto) -> None:
        # Older versions of ONNX Runtime name the nodes that they fuse after these, and would refuse
        # two with the same name.
        node.name = node.output[0]
        self._make_room(node.ByteSize())
        self.nodes.append(node)

    def _tensor(self, operand: Tensor | ArrayLike) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        array = np.asarray(operand)
        data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        content = array.dtype.str, array.shape, sha256(data).digest()
        if content not in self._by_content:
            self._make_room(array.nbytes + 64)  # with its name and shape
            self._by_content[content] = tensor = self.new_tensor("constant")
            self.constants.append(numpy_helper.from_array(array, tensor.name))
        return self._by_content[content]

    def _make_room(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        if self._n_bytes > MOST_BYTES:
            raise InputError(
                "The model is too large for ONNX, whose files hold at most 2 GB. A kernel model "
                "keeps many of its training rows: train on fewer, or use the linear method."
            )
