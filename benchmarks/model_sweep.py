"""python -m benchmarks.model_sweep DIRECTORY ...

Drafts a task for each `scene*.xml` and each `*.urdf` under the directories, and runs it for a second under
random controls. An MJCF scene must also keep every body where a plain MuJoCo loop has it.
"""

import logging
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import mujoco
import numpy as np
import yaml

import ontick
from ontick.core.policy.channels import get_bounds
from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry

DURATION_S = 1.0
TOLERANCE_M = 1e-6
CONTROL_FRACTION = 0.2
"""Controls stay within this fraction of the way from the start's control to either bound."""


def run_task(task_path):
    """Return the task, the action of each tick, and the links' positions after each tick."""
    task = registry.load_task(str(task_path))
    low, high = get_bounds(task.actions)
    rng = np.random.default_rng(0)
    with closing(VectorEnv(task, task.base_rate_hz, 1)) as environment:
        environment.reset(0, 0)
        start_action = environment.actions[0].clip(low, high)
        targets = rng.uniform(low, high, (round(DURATION_S * task.base_rate_hz), len(low)))
        actions = start_action + CONTROL_FRACTION * (targets - start_action)
        positions = []
        for action in actions:
            environment.step(action[None], np.zeros(1, int))
            positions.append(environment.physics.get_pose(0).reshape(-1, 7)[:, :3])
    return task, actions, np.array(positions)


def find_control_indices(model, action_names):
    """An action is named by its actuator's joint, or by the actuator."""
    indices = {}
    for actuator_id in range(model.nactuator):
        actuator = model.actuator(actuator_id)
        indices.setdefault(actuator.name or f"actuator_{actuator_id}", model.actuator_ctrladr[actuator_id])
    for actuator_id in np.flatnonzero(model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)):
        joint_id = model.actuator_trnid[actuator_id, 0]
        if np.count_nonzero(model.actuator_trnid[:, 0][model.actuator_trntype == 0] == joint_id) == 1:
            indices[model.joint(joint_id).name or f"joint_{joint_id}"] = model.actuator_ctrladr[actuator_id]
    return [indices[name] for name in action_names]


def run_plain_mujoco(model_path, keyframe, task, actions):
    """Return the bodies' positions after each tick, from the file as MuJoCo alone compiles it."""
    model = mujoco.MjModel.from_xml_path(str(model_path))
    if not model.nu:
        return None
    data = mujoco.MjData(model)
    if keyframe:
        names = [model.key(key_id).name or f"key_{key_id}" for key_id in range(model.nkey)]
        mujoco.mj_resetDataKeyframe(model, data, names.index(keyframe))
    control_indices = find_control_indices(model, [action.name for action in task.actions])
    positions = []
    for action in actions:
        data.ctrl[control_indices] = action
        mujoco.mj_step(model, data, round(1 / task.base_rate_hz / model.opt.timestep))
        mujoco.mj_kinematics(model, data)
        positions.append(data.xpos[1:].copy())
    return np.array(positions)


def check_model(model_path):
    """Return an outcome and its detail."""
    with tempfile.TemporaryDirectory() as directory:
        task_path = Path(directory, "task.yaml")
        try:
            ontick.init(model_path, out=task_path)
        except ontick.BadInput as error:
            return "refused", str(error).removeprefix(f"{model_path}: ")
        except ontick.OntickError as error:
            return "unstable", str(error)
        keyframe = yaml.safe_load(task_path.read_text()).get("keyframe")
        try:
            task, actions, positions = run_task(task_path)
        except ontick.OntickError as error:
            return "unstable", str(error)
    if model_path.suffix == ".urdf":
        return "runs", f"{len(task.actions)} actions"
    try:
        expected_positions = run_plain_mujoco(model_path, keyframe, task, actions)
    except ValueError as error:
        return "runs", f"MuJoCo alone cannot load it: {' '.join(str(error).split())}"
    if expected_positions is None:
        return "runs", "it has no actuators to compare with"
    error_m = np.abs(positions - expected_positions).max()
    return "follows" if error_m <= TOLERANCE_M else "differs", f"within {error_m:.1e} m"


def main(directories):
    """Check each model under `directories`, and print its outcome and each directory's totals."""
    logging.getLogger("ontick").addHandler(logging.NullHandler())
    for directory in (Path(name).resolve() for name in directories):
        counts = Counter()
        for model_path in sorted([*directory.rglob("scene*.xml"), *directory.rglob("*.urdf")]):
            start_s = time.perf_counter()
            outcome, detail = check_model(model_path)
            counts[model_path.suffix, outcome] += 1
            elapsed_s = time.perf_counter() - start_s
            print(f"{outcome:9}{elapsed_s:5.1f} s  {model_path.relative_to(directory)}: {detail}", flush=True)
        totals = ", ".join(
            f"{count} {suffix} {outcome}" for (suffix, outcome), count in sorted(counts.items())
        )
        print(f"== {directory.name}: {totals}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
