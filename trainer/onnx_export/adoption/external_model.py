"""An ONNX model from another library: its ports, a trial run, and the call into it from a wrapper graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, compose, helper, version_converter

from ....core.arrays import Array
from ....core.errors import BadInput, make_unknown_name_error
from ....core.files import PathLike, read_limited
from ....core.policy.contract import METADATA_KEY
from ....core.policy.onnx_policy import MAX_POLICY_MIB
from ....core.policy.onnx_runtime import open_session
from ..graph_builder import IR_VERSION, OPSET, GraphBuilder, prune_nodes, walk_nodes
from .ports import describe_input, validate_numeric_tensor

_PREFIX = "model/"
_TRIAL_ROW_COUNT = 16
_RANDOM_OPS = ("RandomNormal", "RandomUniform", "Multinomial", "Bernoulli")
_RANDOM_MODEL = (
    "the model is random ({}); export it deterministically, with the mean or the most likely action"
)


def load_onnx_model(path: PathLike) -> onnx.ModelProto:
    """Read a model, with any external weights beside it."""
    try:
        model = onnx.load_model_from_string(read_limited(path, MAX_POLICY_MIB))
        onnx.load_external_data_for_model(model, str(Path(path).parent))
    except BadInput:
        raise
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise BadInput(f"not a whole ONNX model ({error})") from None
    if not model.graph.output:
        raise BadInput("not a whole ONNX model")
    if any(entry.key == METADATA_KEY for entry in model.metadata_props):
        raise BadInput("it has a contract already")
    return model


class ExternalModel:
    """A model with observation inputs, one action output, and pairs of recurrent state."""

    def __init__(self, model: onnx.ModelProto, output_name: str | None, state: Mapping[str, str]) -> None:
        graph = model.graph
        weight_names = {initializer.name for initializer in graph.initializer}
        inputs = {
            value.name: describe_input(value) for value in graph.input if value.name not in weight_names
        }
        outputs = {value.name: value for value in graph.output}
        _validate_port_names("input", state, inputs)
        _validate_port_names("output", [*state.values(), *filter(None, [output_name])], outputs)
        self.observation_ports = [port for name, port in inputs.items() if name not in state]
        self._state_ports = [inputs[name] for name in state]
        self.state_sizes = [port.min_size for port in self._state_ports]
        output_name = output_name or next((name for name in outputs if name not in state.values()), None)
        if output_name is None or not self.observation_ports:
            raise BadInput("it needs an observation input and an action output, besides those under state")
        self._output_names = [output_name, *state.values()]
        for name in self._output_names:
            validate_numeric_tensor(outputs[name], "output")
        self._model = _extract_outputs(model, self._output_names)
        if random_op := next(_list_random_ops(self._model), None):
            raise BadInput(_RANDOM_MODEL.format(f"it has a {random_op} node"))
        self.has_float_output = (
            helper.tensor_dtype_to_np_dtype(outputs[output_name].type.tensor_type.elem_type).kind == "f"
        )
        self._row_shapes: list[list[int]] = []
        self._supports_batches = False

    def bind_input_sizes(self, sizes: Sequence[int]) -> int:
        """Set one robot's number of values for each observation input. Return the action output's size."""
        ports = [*self.observation_ports, *self._state_ports]
        for port, size in zip(ports, [*sizes, *self.state_sizes], strict=True):
            shape = port.resolve_shape(size)
            if shape is None:
                raise BadInput(
                    f"the spec's inputs add up to {size} numbers, but the model takes {port.min_size}: "
                    f"{port.format_shape()}"
                )
            self._row_shapes.append(shape)
        rng = np.random.default_rng(0)
        trial_inputs = {
            port.name: rng.uniform(-0.5, 0.5, (_TRIAL_ROW_COUNT, *shape)).astype(port.dtype)
            for port, shape in zip(ports, self._row_shapes, strict=True)
        }
        outputs = self._run_rows(trial_inputs)
        for port, name, values in zip(self._state_ports, self._output_names[1:], outputs[1:], strict=True):
            if values[0].size != port.min_size:
                raise BadInput(
                    f"state: {port.format_shape()} cannot take the {values[0].size} values of {name!r}"
                )
        self._supports_batches = self._check_batched_run(trial_inputs, outputs)
        return int(outputs[0][0].size)

    def add_call(self, builder: GraphBuilder, arguments: Sequence[str]) -> list[str]:
        """From [batch, size] observations and states, return the [batch, size] action and next states."""
        graph = compose.add_prefix_graph(self._model.graph, _PREFIX)
        ports = [*self.observation_ports, *self._state_ports]
        input_names = [_PREFIX + port.name for port in ports]
        output_names = [_PREFIX + name for name in self._output_names]
        tensors = []
        for argument, port, shape in zip(arguments, ports, self._row_shapes, strict=True):
            batch_shape = [-1, *shape[1:]] if self._supports_batches else [-1, *shape]
            typed_argument = builder.add_node("Cast", argument, to=port.element_type)
            tensors.append(builder.add_node("Reshape", typed_argument, batch_shape))
        if self._supports_batches:
            for tensor, name in zip(tensors, input_names, strict=True):
                builder.add_alias(tensor, name)
            builder.nodes += graph.node
            builder.initializers += graph.initializer
            results = output_names
        else:  # the model runs once for each row
            values = {value.name: value for value in (*graph.input, *graph.output)}
            body_inputs = [values[name] for name in input_names]
            body_outputs = [values[name] for name in output_names]
            body = helper.make_graph(graph.node, "model", body_inputs, body_outputs, graph.initializer)
            results = [f"{name}/rows" for name in output_names]
            builder.nodes.append(
                helper.make_node("Scan", tensors, results, body=body, num_scan_inputs=len(tensors))
            )
        return [
            builder.add_node("Cast", builder.add_node("Flatten", result), to=TensorProto.FLOAT)
            for result in results
        ]

    def create_model(
        self, builder: GraphBuilder, input_widths: Mapping[str, int], outputs: Mapping[str, str]
    ) -> onnx.ModelProto:
        """Return the builder's graph as a model. `outputs` maps its output names to the builder's values."""
        for name, value in outputs.items():
            builder.add_alias(value, name)
        graph = helper.make_graph(
            builder.nodes,
            "ontick",
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
                for name, width in input_widths.items()
            ],
            [
                helper.make_tensor_value_info(
                    name, TensorProto.INT64 if name == "choice" else TensorProto.FLOAT, None
                )
                for name in outputs
            ],
            builder.initializers,
        )
        return helper.make_model(
            graph,
            opset_imports=self._model.opset_import,
            ir_version=max(self._model.ir_version, IR_VERSION),
            functions=self._model.functions,
            producer_name="ontick",
        )

    def _run_rows(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Run each row by itself, twice. Return each output with the rows on its first axis."""
        try:
            session = open_session(self._model.SerializeToString())
            rows = [
                {name: values[index, ...] for name, values in inputs.items()}
                for index in range(_TRIAL_ROW_COUNT)
            ]
            results = [session.run(self._output_names, row) for row in rows + rows]
            outputs = [np.array(values) for values in zip(*results, strict=True)]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise BadInput(f"it does not run in onnxruntime: {' '.join(str(error).split())}") from None
        if any(
            values[:_TRIAL_ROW_COUNT].tobytes() != values[_TRIAL_ROW_COUNT:].tobytes() for values in outputs
        ):
            raise BadInput(_RANDOM_MODEL.format("one input gives different outputs"))
        return [values[:_TRIAL_ROW_COUNT] for values in outputs]

    def _check_batched_run(self, inputs: Mapping[str, Array], row_outputs: Sequence[Array]) -> bool:
        """Return whether one call on all rows gives exactly the results of separate calls."""
        if not all(len(shape) > 1 and shape[0] == 1 for shape in self._row_shapes):
            return False
        try:
            session = open_session(self._model.SerializeToString())
            outputs = session.run(self._output_names, {name: values[:, 0] for name, values in inputs.items()})
        except Exception:  # a fixed batch size inside the graph
            return False
        return all(
            batched.shape[:1] == (_TRIAL_ROW_COUNT,) and np.array_equal(batched.ravel(), rows.ravel())
            for batched, rows in zip(outputs, row_outputs, strict=True)
        )


def _validate_port_names(role: str, names: Iterable[str], valid_names: Iterable[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise make_unknown_name_error(f"model {role}", name, valid_names)


def _extract_outputs(model: onnx.ModelProto, output_names: Sequence[str]) -> onnx.ModelProto:
    """Return a copy at `OPSET` or newer, with only the nodes that the outputs need, and no fixed shapes."""
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), None)
    extracted = onnx.ModelProto()
    try:
        extracted.CopyFrom(
            version_converter.convert_version(model, OPSET) if opset and opset < OPSET else model
        )
    except (RuntimeError, version_converter.ConvertError) as error:
        raise BadInput(f"its opset, {opset}, cannot be converted to {OPSET}: {error}") from None
    if opset is None:
        extracted.opset_import.add(domain="", version=OPSET)
    graph = extracted.graph
    required_nodes = prune_nodes(list(graph.node), output_names)
    del graph.node[:]
    graph.node.extend(required_nodes)
    for index in reversed(range(len(graph.output))):
        if graph.output[index].name not in output_names:
            del graph.output[index]
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.ClearField("shape")
    return extracted


def _list_random_ops(model: onnx.ModelProto) -> Iterator[str]:
    return (node.op_type for node in walk_nodes(model.graph.node) if node.op_type.startswith(_RANDOM_OPS))
