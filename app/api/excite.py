"""`excite`: a policy that moves a robot for `identify`."""

import os

import msgspec

from ontick.core.errors import BadInput, error_context, require_extra
from ontick.core.files import PathLike, validate_new_path, write_new_file
from ontick.core.pipeline.injection import Injection
from ontick.core.policy.onnx_policy import Policy
from ontick.sim_bridge.tasks import registry

DEFAULT_AMPLITUDE = 0.5
_SAFETY_FACTOR = 1.5
"""The simulation must be safe at this multiple of the amplitude, since the model is not yet identified."""
_MAX_ATTEMPT_COUNT = 7


class ExcitationPolicy(msgspec.Struct, frozen=True):
    """The file that `excite` wrote, its amplitude, and the time after which its signals repeat."""

    policy: str
    amplitude: float
    period_s: float


def excite(
    *, task: PathLike, out: PathLike, policy: PathLike | None = None, amplitude: float = DEFAULT_AMPLITUDE
) -> ExcitationPolicy:
    """Write a policy file that plays chirps and steps on every action, for a recording to identify from.

    - `task`: the robot's task file.
    - `out`: the new policy file.
    - `policy`: a policy that keeps the robot upright. The signals are added to its actions.
    - `amplitude`: the largest fraction of each action's safe range to use. It is reduced until a simulation
      stays within the task's ranges and the joints' limits.

    Raises `BadInput` if `out` exists, or if no amplitude is safe.
    """
    if not 0 < amplitude <= 1:
        raise BadInput(f"amplitude must be above 0 and at most 1, got {amplitude:g}")
    validate_new_path(out)
    with require_extra("sim"):
        from ontick.analysis.identification.excitation import PERIOD_S, design_excitation, find_violation
        from ontick.analysis.identification.task_model import TaskModel
        from ontick.sim_bridge.environment.rollout import match_task
    with require_extra("adopt"):
        from ontick.trainer.onnx_export.excitation import write_excitation_policy
    model = TaskModel.load(os.fspath(task))
    stabilizer = None if policy is None else Policy.load(policy)
    rate_hz = stabilizer.contract.rate_hz if stabilizer else model.task.base_rate_hz
    if stabilizer:
        with error_context(policy):
            match_task(model.task, stabilizer.contract, rate_hz, Injection())
    with write_new_file(out) as path:

        def write_policy(trial_amplitude: float) -> None:
            excitation = design_excitation(model, trial_amplitude, rate_hz, is_added=bool(stabilizer))
            task_label = registry.get_task_label(os.fspath(task))
            write_excitation_policy(excitation, model.task, task_label, stabilizer, path)

        for attempt in range(_MAX_ATTEMPT_COUNT):
            trial_amplitude = amplitude / _SAFETY_FACTOR**attempt
            write_policy(_SAFETY_FACTOR * trial_amplitude)
            if not (violation := find_violation(model, Policy.load(path))):
                write_policy(trial_amplitude)
                return ExcitationPolicy(os.fspath(out), trial_amplitude, PERIOD_S)
        remedy = "a more robust policy" if stabilizer else "--policy, with a policy that stabilizes it"
        raise BadInput(
            f"in simulation, {violation} even at amplitude={trial_amplitude:.2g}; the robot needs {remedy}"
        )
