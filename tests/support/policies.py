"""Policy files whose actions are known."""

import numpy as np
from onnx import TensorProto, helper

from ontick.core.policy.channels import get_bounds
from ontick.core.policy.contract import Contract
from ontick.trainer.onnx_export.graph_builder import IR_VERSION, OPSET, GraphBuilder
from ontick.trainer.onnx_export.policy_file import write_policy_file
from tests.support.fake_robots import COUNT_CHANNELS, ECHO_CHANNELS

_ACTIVATIONS = {"Identity": np.asarray, "Sqrt": np.sqrt}


def write_linear_policy(
    path,
    gains=((1,),),
    observations=COUNT_CHANNELS,
    actions=ECHO_CHANNELS,
    rate_hz=50,
    activation="Identity",
    **contract_fields,
):
    """Write the policy clip(activation(inputs @ gains)), and return `path`. By default it echoes a count."""
    contract = Contract(
        observations=observations, actions=actions, rate_hz=rate_hz, learner="linear", **contract_fields
    )
    gains = np.array(gains, np.float32)
    low, high = get_bounds(actions)
    builder = GraphBuilder()
    product = builder.add_node("MatMul", builder.concatenate_columns(contract.input_widths), gains)
    lower_bounded = builder.add_node("Max", builder.add_node(activation, product), low)
    builder.add_alias(builder.add_node("Min", lower_bounded, high), "action")
    graph = helper.make_graph(
        builder.nodes,
        "linear",
        _describe_ports(contract.input_widths),
        _describe_ports(contract.output_widths),
        builder.initializers,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    inputs = np.random.default_rng(0).uniform(0, 0.01, (8, contract.width)).astype(np.float32)

    def compute_reference_actions(perturb):
        return np.clip(_ACTIVATIONS[activation](perturb(inputs) @ gains), low, high)

    write_policy_file(model, contract, inputs, compute_reference_actions, path)
    return path


def _describe_ports(widths):
    return [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
        for name, width in widths.items()
    ]
