"""The ONNX form of each torch operation that the learners and their gradients use.

A rule takes the graph, the operation's actual result and its arguments, and returns the result's name.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper
from torch import Tensor

from .graph_builder import GraphBuilder

type Rule = Callable[..., str | list[str]]


class TracedGraph(GraphBuilder):
    """A graph whose values can be given as torch tensors. A tensor that has no name is a constant."""

    def __init__(self, inputs: dict[str, Tensor]) -> None:
        super().__init__()
        self._names_by_id = {id(tensor): name for name, tensor in inputs.items()}
        self._retained_tensors: list[Tensor] = []  # so that no id is reused

    def depends_on_input(self, value: object) -> bool:
        """Return whether `value` is an input, or the result of a recorded operation."""
        return id(value) in self._names_by_id

    def bind_names(self, result: Tensor | Sequence[Tensor], names: str | list[str]) -> None:
        """Record that an operation's tensors are the graph's values `names`."""
        tensors = [result] if isinstance(result, Tensor) else result
        names = [names] if isinstance(names, str) else names
        self._retained_tensors += tensors
        self._names_by_id.update(zip(map(id, tensors), names, strict=True))

    def resolve_name(self, value: Any) -> str:
        """Return the name of a tensor too."""
        if self.depends_on_input(value):
            return self._names_by_id[id(value)]
        if isinstance(value, Tensor):
            return self.add_constant(value.detach().numpy())
        return super().resolve_name(value)

    def cast_like(self, value: Tensor | float | None, reference: Tensor) -> str:
        """Return `value` in the type of `reference`. None is an omitted optional input."""
        dtype = get_numpy_dtype(reference)
        if value is None:
            return ""
        if not isinstance(value, Tensor):
            return self.add_constant(np.array(value, dtype))
        if value.dtype != reference.dtype:
            return self.add_node("Cast", value, to=helper.np_dtype_to_tensor_dtype(dtype))
        return self.resolve_name(value)


def get_numpy_dtype(tensor: Tensor) -> np.dtype[Any]:
    """Return the NumPy type of a tensor's elements."""
    return tensor.detach().numpy().dtype


def _create_arithmetic_rule(op_type: str) -> Rule:
    def lower_arithmetic(graph: TracedGraph, result: Tensor, *operands: Any) -> str:
        # torch promotes the operands to the result's type, and ONNX does not.
        return graph.add_node(op_type, *(graph.cast_like(operand, result) for operand in operands))

    return lower_arithmetic


def _create_comparison_rule(op_type: str) -> Rule:
    def lower_comparison(graph: TracedGraph, result: Tensor, left: Tensor, right: Tensor | float) -> str:
        return graph.add_node(op_type, left, graph.cast_like(right, left))

    return lower_comparison


def _create_reduction_rule(op_type: str) -> Rule:
    def lower_reduction(
        graph: TracedGraph, result: Tensor, tensor: Tensor, axes: Sequence[int] = (), keepdim: bool = False
    ) -> str:
        axes = [axis % tensor.dim() for axis in axes or range(tensor.dim())]
        if tensor.numel() == result.numel():
            return _lower_reshape(graph, result, tensor)
        if op_type != "ReduceSum":
            return graph.add_node(op_type, tensor, axes=axes, keepdims=int(keepdim))
        if keepdim and tensor.dim() == 2 and axes == [0]:  # a bias's gradient, for which MatMul is faster
            return graph.add_node("MatMul", np.ones((1, len(tensor))), tensor)
        return graph.add_node(op_type, graph.cast_like(tensor, result), axes, keepdims=int(keepdim))

    return lower_reduction


def _lower_reshape(graph: TracedGraph, result: Tensor, tensor: Tensor, *_: Any) -> str:
    if result.shape == tensor.shape:
        return graph.resolve_name(tensor)
    shape = np.array(result.shape, np.int64)
    if result.dim() and tensor.dim() and result.shape[0] == tensor.shape[0]:
        shape[0] = 0  # copies the input's size, which keeps the batch axis dynamic
    return graph.add_node("Reshape", tensor, shape)


def _lower_expand(graph: TracedGraph, result: Tensor, tensor: Tensor, *_: Any) -> str:
    if result.shape == tensor.shape:
        return graph.resolve_name(tensor)
    return graph.add_node("Expand", tensor, list(result.shape))


def _lower_copy(graph: TracedGraph, result: Tensor, tensor: Tensor, **_: Any) -> str:
    return graph.cast_like(tensor, result)


def _lower_split(
    graph: TracedGraph, result: Sequence[Tensor], tensor: Tensor, sizes: Sequence[int], axis: int = 0
) -> list[str]:
    if len(sizes) == 1:
        return [graph.resolve_name(tensor)]
    return graph.add_multi_output_node("Split", len(sizes), tensor, sizes, axis=axis)


def _lower_transpose(
    graph: TracedGraph, result: Tensor, tensor: Tensor, first_axis: int = 0, second_axis: int = 1
) -> str:
    permutation = list(range(tensor.dim()))
    permutation[first_axis], permutation[second_axis] = permutation[second_axis], permutation[first_axis]
    return graph.add_node("Transpose", tensor, perm=permutation)


def _lower_where(
    graph: TracedGraph, result: Tensor, condition: Tensor, if_true: Tensor, if_false: Tensor
) -> str:
    # Every gradient mask has this form, and onnxruntime's Where is slow.
    if not graph.depends_on_input(if_false) and not if_false.any():
        return graph.add_node("Mul", if_true, graph.cast_like(condition, result))
    return graph.add_node("Where", condition, if_true, if_false)


def _lower_relu_gradient(
    graph: TracedGraph, result: Tensor, gradient: Tensor, output: Tensor, _: float
) -> str:
    # A ramp this steep is a step function, and onnxruntime vectorizes it, unlike Sign.
    step = graph.add_node("HardSigmoid", output, alpha=1e38, beta=0.0)
    return graph.add_node("Mul", gradient, step)


def _lower_tanh_gradient(graph: TracedGraph, result: Tensor, gradient: Tensor, output: Tensor) -> str:
    derivative = graph.add_node("Sub", 1.0, graph.add_node("Mul", output, output))
    return graph.add_node("Mul", gradient, derivative)


def _lower_embedding_gradient(
    graph: TracedGraph, result: Tensor, gradient: Tensor, indices: Tensor, *_: Any
) -> str:
    zeros = graph.add_node("Expand", 0.0, list(result.shape))
    index_tuples = graph.add_node("Unsqueeze", indices, [-1])
    return graph.add_node("ScatterND", zeros, index_tuples, gradient, reduction="add")


_ARITHMETIC = {
    "abs": "Abs",
    "add": "Add",
    "bmm": "MatMul",
    "clamp": "Clip",
    "cos": "Cos",
    "div": "Div",
    "exp": "Exp",
    "floor": "Floor",
    "logical_and": "And",
    "maximum": "Max",
    "minimum": "Min",
    "mm": "Gemm",
    "mul": "Mul",
    "neg": "Neg",
    "pow": "Pow",
    "relu": "Relu",
    "remainder": "Mod",
    "round": "Round",
    "sgn": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tanh": "Tanh",
}
_COMPARISONS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}
_REDUCTIONS = {"amax": "ReduceMax", "mean": "ReduceMean", "sum": "ReduceSum"}

RULES: dict[str, Rule] = {
    **{name: _create_arithmetic_rule(op_type) for name, op_type in _ARITHMETIC.items()},
    **{name: _create_comparison_rule(op_type) for name, op_type in _COMPARISONS.items()},
    **{name: _create_reduction_rule(op_type) for name, op_type in _REDUCTIONS.items()},
    **dict.fromkeys(["_to_copy", "alias", "clone", "detach"], _lower_copy),
    **dict.fromkeys(["_unsafe_view", "squeeze", "unsqueeze", "view"], _lower_reshape),
    **dict.fromkeys(["t", "transpose"], _lower_transpose),
    "_softmax": lambda graph, result, tensor, axis, _: graph.add_node("Softmax", tensor, axis=axis),
    "addmm": lambda graph, result, bias, left, right: graph.add_node("Gemm", left, right, bias),
    "argmax": lambda graph, result, tensor, axis, keepdim=False: graph.add_node(
        "ArgMax", tensor, axis=axis, keepdims=int(keepdim)
    ),
    "cat": lambda graph, result, tensors, axis=0: graph.add_node("Concat", *tensors, axis=axis),
    "embedding": lambda graph, result, table, indices: graph.add_node("Gather", table, indices),
    "embedding_dense_backward": _lower_embedding_gradient,
    "expand": _lower_expand,
    "rsqrt": lambda graph, result, tensor: graph.add_node("Reciprocal", graph.add_node("Sqrt", tensor)),
    "rsub": lambda graph, result, tensor, minuend: graph.add_node(
        "Sub", graph.cast_like(minuend, result), tensor
    ),
    "select": lambda graph, result, tensor, axis, index: graph.add_node("Gather", tensor, index, axis=axis),
    "slice": lambda graph, result, tensor, axis, start, end: graph.add_node(
        "Slice", tensor, [start], [end], [axis]
    ),
    "split_with_sizes": _lower_split,
    "tanh_backward": _lower_tanh_gradient,
    "threshold_backward": _lower_relu_gradient,
    "where": _lower_where,
}
