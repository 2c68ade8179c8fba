"""Hand-written ONNX models: external ones to adopt, and policies that are large or slow."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

import ontick
from ontick.core.arrays import ALL_ROWS
from ontick.core.policy.onnx_policy import Actor, Policy
from tests.support.policies import write_linear_policy


def write_onnx(path, graph_text, metadata=None, **weights):
    """Write a graph in ONNX's text syntax. `weights` become float32 initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> policy {graph_text}')
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values, np.float32), name))
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def write_linear_onnx(path, weights, metadata=None):
    """Write `actions = obs @ weights`, exported for a batch of one."""
    input_dim, output_dim = np.shape(weights)
    graph_text = (
        f"(float[1,{input_dim}] obs) => (float[1,{output_dim}] actions) {{ actions = MatMul(obs, w) }}"
    )
    return write_onnx(path, graph_text, metadata, w=weights)


def adopt_with_spec(model_path, spec_text):
    """Adopt a model, and return the policy file's path."""
    directory = model_path.parent
    (directory / "spec.yaml").write_text(spec_text)
    ontick.adopt(model_path, directory / "spec.yaml", out=directory / "policy.onnx")
    return directory / "policy.onnx"


def compute_actions(policy_path, inputs):
    """Return the actions for a batch of inputs, at the first tick."""
    return Actor(Policy.load(policy_path), len(inputs))(ALL_ROWS, np.array(inputs, np.float32))


def add_unused_computation(path, nodes, weights):
    """Add `nodes`, from "observation" to "extra", to a policy without changing its action."""
    model = onnx.load(path)
    graph = model.graph
    graph.node[-1].output[0] = "clipped"
    graph.node.extend(nodes)
    graph.node.append(helper.make_node("ReduceMax", ["extra"], ["extra_max"], axes=[1]))
    graph.node.append(helper.make_node("Add", ["clipped", "extra_max"], ["action"]))
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)
    return path


def write_100_mb_policy(path):
    """A table lookup, so that the file is large but the inference is fast."""
    nodes = [
        helper.make_node("Cast", ["observation"], ["index"], to=onnx.TensorProto.INT64),
        helper.make_node("Gather", ["table", "index"], ["extra"]),
    ]
    return add_unused_computation(
        write_linear_policy(path), nodes, {"table": np.zeros(25_000_000, np.float32)}
    )
