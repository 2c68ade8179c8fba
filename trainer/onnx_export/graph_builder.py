"""Builds ONNX graphs, for traced functions and for the wrappers of adopted models."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.arrays import Array
from ...core.config.types import Pair
from ...core.pipeline.injection import to_range

OPSET = 17
IR_VERSION = 8
"""onnxruntime has read this opset and IR version since 1.13, so a robot with an older runtime can too."""


class GraphBuilder:
    """Methods take and return the names of values. An input that is not a name becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add_node(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output."""
        return self.add_multi_output_node(op_type, 1, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, op_type: str, output_count: int, *inputs: Any, **attributes: Any
    ) -> list[str]:
        """Add a node, and return the names of its outputs."""
        input_names = [self.resolve_name(value) for value in inputs]
        output_names = [f"v{len(self.nodes)}_{index}" for index in range(output_count)]
        self.nodes.append(helper.make_node(op_type, input_names, output_names, **attributes))
        return output_names

    def add_constant(self, array: Array) -> str:
        """Add an initializer with the type and shape of `array`."""
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def add_alias(self, value: Any, name: str) -> None:
        """Make `value` available as `name`, such as a graph's output."""
        self.nodes.append(helper.make_node("Identity", [self.resolve_name(value)], [name]))

    def resolve_name(self, value: Any) -> str:
        """Return a name as it is. Numbers become a constant: int64 if they are integers, and else float32."""
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        return self.add_constant(array.astype(np.int64 if array.dtype.kind == "i" else np.float32))

    def select_columns(self, value: str, indices: Iterable[int]) -> str:
        """Return the given columns of a matrix. A contiguous range is sliced, which is faster."""
        columns = [int(index) for index in indices]
        if columns and columns == list(range(columns[0], columns[0] + len(columns))):
            return self.add_node("Slice", value, [columns[0]], [columns[-1] + 1], [1])
        return self.add_node("Gather", value, np.array(columns, np.int64), axis=1)

    def concatenate_columns(self, values: Iterable[str]) -> str:
        """Return matrices side by side."""
        return self.add_node("Concat", *values, axis=1)

    def clip_values(self, value: str, limit: float | Pair[float] | None) -> str:
        """Clip to [low, high], or to plus and minus a single `limit`."""
        if limit is None:
            return value
        low, high = to_range(limit) if isinstance(limit, tuple) else (-limit, limit)
        return self.add_node("Clip", value, float(low), float(high))


def walk_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield `nodes`, and the nodes of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from walk_nodes(attribute.g.node)


def prune_nodes(nodes: Sequence[onnx.NodeProto], output_names: Collection[str]) -> list[onnx.NodeProto]:
    """Return those of the topologically sorted `nodes` that `output_names` depend on."""
    required_names = set(output_names)
    required_nodes = []
    for node in reversed(nodes):
        if not required_names.isdisjoint(node.output):
            required_nodes.append(node)
            required_names.update(name for inner_node in walk_nodes([node]) for name in inner_node.input)
    return required_nodes[::-1]
