"""Writes an excitation as a policy file, alone or added to the actions of a stabilizing policy."""

from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace
from onnx import TensorProto, compose, helper

from ...analysis.identification.excitation import PERIOD_S, Excitation
from ...core.arrays import Array
from ...core.policy.channels import get_bounds, get_indices, get_names
from ...core.policy.contract import Contract, Phase
from ...core.policy.onnx_policy import Policy
from ...core.policy.onnx_runtime import open_session
from ...sim_bridge.environment.task import Task
from .graph_builder import IR_VERSION, OPSET, GraphBuilder
from .policy_file import MAX_SAMPLE_COUNT, PerturbFn, write_policy_file

_CLOCK = Phase("excitation", PERIOD_S)
_LEARNER = "excitation"
_STABILIZER_PREFIX = "stabilizer/"


def write_excitation_policy(
    excitation: Excitation, task: Task, task_label: str, stabilizer: Policy | None, path: Path
) -> Contract:
    """Write the policy to `path`. With a `stabilizer`, it has that one's inputs and one more clock."""
    builder = GraphBuilder()
    if stabilizer:
        contract = replace(
            stabilizer.contract, clocks=(*stabilizer.contract.clocks, _CLOCK), learner=_LEARNER, samples=()
        )
        model = compose.add_prefix(onnx.load(stabilizer.source), _STABILIZER_PREFIX)
        base_action = _add_stabilizer(builder, model.graph, stabilizer.contract)
        sample_inputs = np.array([sample.inputs for sample in stabilizer.contract.samples])
    else:
        contract = Contract(
            observations=task.observations,
            actions=task.actions,
            commands=task.commands,
            clocks=(_CLOCK,),
            rate_hz=task.base_rate_hz,
            task=task_label,
            learner=_LEARNER,
        )
        model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=[helper.make_opsetid("", OPSET)])
        observation = builder.select_columns("observation", range(len(task.observations)))
        base_action = builder.add_node("MatMul", observation, excitation.feedback_gains)
        sample_inputs = np.zeros((MAX_SAMPLE_COUNT, contract.width - 1))
    clock_column = contract.input_widths["observation"] - 1
    table = excitation.table[:, get_indices(task.actions, get_names(contract.actions))]
    action = builder.add_node("Add", base_action, _add_table_lookup(builder, table, clock_column))
    low, high = get_bounds(contract.actions)
    builder.add_alias(builder.add_node("Min", builder.add_node("Max", action, low), high), "action")
    _set_graph(model, builder, contract)
    phases = np.linspace(0, 1, len(sample_inputs), endpoint=False)
    return _write_model(model, contract, np.insert(sample_inputs, clock_column, phases, axis=1), path)


def _add_stabilizer(builder: GraphBuilder, graph: onnx.GraphProto, contract: Contract) -> str:
    """Add `graph`, whose names are prefixed, and return the name of its action."""
    for name, width in contract.input_widths.items():
        builder.add_alias(builder.select_columns(name, range(width)), _STABILIZER_PREFIX + name)
    builder.nodes += graph.node
    builder.initializers += graph.initializer
    if contract.state_size:
        builder.add_alias(f"{_STABILIZER_PREFIX}next_state", "next_state")
    return f"{_STABILIZER_PREFIX}action"


def _add_table_lookup(builder: GraphBuilder, table: Array, clock_column: int) -> str:
    """Return the row of `table` that is nearest to the clock's phase."""
    phase = builder.add_node("Gather", "observation", clock_column, axis=1)
    position = builder.add_node("Round", builder.add_node("Mul", phase, float(len(table))))
    index = builder.add_node("Mod", builder.add_node("Cast", position, to=TensorProto.INT64), len(table))
    return builder.add_node("Gather", table, index, axis=0)


def _set_graph(model: onnx.ModelProto, builder: GraphBuilder, contract: Contract) -> None:
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
            for name, width in widths.items()
        ]
        for widths in (contract.input_widths, contract.output_widths)
    )
    model.graph.CopyFrom(helper.make_graph(builder.nodes, "ontick", inputs, outputs, builder.initializers))
    model.producer_name = "ontick"
    del model.metadata_props[:]


def _write_model(model: onnx.ModelProto, contract: Contract, inputs: Array, path: Path) -> Contract:
    session = open_session(model.SerializeToString())
    inputs = inputs.astype(np.float32)
    port_ends = np.cumsum(list(contract.input_widths.values()))[:-1]

    def compute_actions(perturb: PerturbFn) -> Array:
        ports = dict(zip(contract.input_widths, np.split(perturb(inputs), port_ends, axis=1), strict=True))
        actions: Array = session.run(["action"], ports)[0]
        return actions

    return write_policy_file(model, contract, inputs, compute_actions, path)
