"""Writes a graph and its contract as a policy file."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import onnx

from ...core.arrays import Array
from ...core.errors import OntickError
from ...core.files import PathLike
from ...core.policy.channels import get_bounds
from ...core.policy.contract import METADATA_KEY, Contract, Sample
from ...core.policy.onnx_policy import ACTION_TOLERANCE, Policy

MAX_SAMPLE_COUNT = 16
_PERTURBATION_TRIALS = 8
_RELATIVE_PERTURBATION = 2e-6
"""Some tens of times float32's rounding error."""

type PerturbFn = Callable[[Array], Array]


def write_policy_file(
    model: onnx.ModelProto,
    contract: Contract,
    inputs: Array,
    compute_reference_actions: Callable[[PerturbFn], Array],
    path: PathLike,
) -> Contract:
    """Add samples from `inputs` to the contract, verify the graph on them, and write the file.

    `compute_reference_actions(perturb)` returns the actions for `inputs`, with `perturb` applied to its
    operands. A sample near a tie could differ on another processor, so one that a perturbation flips is
    left out.
    """
    rng = np.random.default_rng(0)

    def perturb_values(values: Array) -> Array:
        perturbed: Array = values * (
            1 + _RELATIVE_PERTURBATION * rng.standard_normal(values.shape, np.float32)
        )
        return perturbed

    low, high = get_bounds(contract.actions)
    actions = compute_reference_actions(lambda values: values)
    is_stable = np.ones(len(inputs), bool)
    for _ in range(_PERTURBATION_TRIALS):
        errors = np.abs(compute_reference_actions(perturb_values) - actions)
        is_stable &= (errors <= ACTION_TOLERANCE * (high - low)).all(axis=1)
    stable_indices = np.flatnonzero(is_stable)
    if not len(stable_indices):
        raise OntickError(
            f"the policy's actions are not finite, or depend on rounding, on all {len(inputs)} samples"
        )
    stride = -(-len(stable_indices) // MAX_SAMPLE_COUNT)
    samples = tuple(
        Sample(tuple(inputs[index].tolist()), tuple(actions[index].tolist()))
        for index in stable_indices[::stride]
    )
    contract = msgspec.structs.replace(contract, samples=samples)
    model.metadata_props.add(key=METADATA_KEY, value=msgspec.json.encode(contract).decode())
    data = model.SerializeToString()
    Policy(data)  # the same check as at every load
    Path(path).write_bytes(data)
    return contract
