"""`list` and `inspect`."""

import msgspec

from ontick.core.files import PathLike
from ontick.core.policy.contract import Contract
from ontick.core.policy.onnx_policy import Policy
from ontick.sim_bridge.tasks.registry import BUILTIN_TASKS
from ontick.trainer.learning.registry import LEARNERS
from ontick.trainer.presets import list_presets


class Catalog(msgspec.Struct, frozen=True):
    """The presets' names, and a one-line summary of each built-in task and learner by its name."""

    presets: list[str]
    tasks: dict[str, str]
    learners: dict[str, str]


def list_catalog() -> Catalog:
    """Return the presets' names, and a one-line summary of each built-in task and learner."""
    return Catalog(
        presets=list(list_presets()),
        tasks={name: entry.summary for name, entry in BUILTIN_TASKS.items()},
        learners={name: learner_spec.summary for name, learner_spec in LEARNERS.items()},
    )


def inspect(policy: PathLike) -> Contract:
    """Validate a policy file, and return its contract.

    - `policy`: the policy file. Opening it runs no code.

    Raises `BadInput` if the file is missing, damaged or not an ontick policy.
    """
    return Policy.load(policy).contract
