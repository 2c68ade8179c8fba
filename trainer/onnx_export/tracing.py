"""Runs a torch function once, backward passes included, and records its operations as an ONNX graph.

On small networks eager torch is mostly overhead, and its own exporter takes longer than training does. The
graph holds exactly the operations that ran, with no optimizer to round small constants away.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from .graph_builder import IR_VERSION, OPSET, prune_nodes
from .lowering import RULES, TracedGraph, get_numpy_dtype

EXAMPLE_BATCH_SIZE = 3
"""For the inputs of a trace. An axis of size 1 would be taken for one that can be squeezed."""


def trace_to_onnx(
    function: Callable[..., Mapping[str, Tensor]],
    inputs: dict[str, Tensor],
    *,
    batched_names: Collection[str] = (),
) -> onnx.ModelProto:
    """Return `function(**inputs)` as a model. The ports in `batched_names` take any batch size."""
    graph = TracedGraph(inputs)
    with _OperationRecorder(graph):
        outputs = function(**inputs)
    for name, tensor in outputs.items():
        graph.add_alias(tensor, name)
    nodes = prune_nodes(graph.nodes, outputs)
    used_names = {name for node in nodes for name in node.input}
    initializers = [initializer for initializer in graph.initializers if initializer.name in used_names]
    input_ports = [_describe_port(name, tensor, batched_names) for name, tensor in inputs.items()]
    output_ports = [_describe_port(name, tensor, batched_names) for name, tensor in outputs.items()]
    return helper.make_model(
        helper.make_graph(nodes, "ontick", input_ports, output_ports, initializers),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="ontick",
    )


def _describe_port(name: str, tensor: Tensor, batched_names: Collection[str]) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(get_numpy_dtype(tensor))
    shape: list[int | str] = list(tensor.shape)
    if name in batched_names:
        shape[0] = "batch"
    return helper.make_tensor_value_info(name, element_type, shape)


class _OperationRecorder(TorchDispatchMode):
    def __init__(self, graph: TracedGraph) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._graph = graph

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled here, and importing dynamo takes over a second

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__.removesuffix("_")
        operands = [item for arg in args for item in (arg if isinstance(arg, list | tuple) else [arg])]
        # A result that depends on no input, or only on its shape, becomes a constant when it is used.
        uses_only_shape = name.endswith(("_like", "new_zeros"))
        if any(map(self._graph.depends_on_input, operands)) and not uses_only_shape:
            if name not in RULES:
                raise LookupError(f"{func} has no ONNX form yet; add one to the rules in lowering.py")
            self._graph.bind_names(result, RULES[name](self._graph, result, *args, **kwargs))
        return result
