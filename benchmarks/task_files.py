"""What the derived defaults reach on robots in MuJoCo, and how training scales with cores.

The defaults were tuned on seeds from 100 up, and these use seeds from 0 up. To measure a reaching task of
your own: python -m benchmarks.task_files TASK_FILE LINK
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np

import ontick
from benchmarks.common import print_line
from ontick.sim_bridge.tasks import registry
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT

SEED_COUNT = 3
EPISODE_COUNT = 100
SETTLED_FRACTION = 0.25
"""An arm is measured over this last part of the time for which each command is held."""


def record_episodes(policy, task, **settings):
    """Return the scores, and every signal at every tick."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trajectory.csv")
        scores = ontick.eval(policy, task=task, episodes=EPISODE_COUNT, trajectory=path, **settings)
        with path.open() as file:
            names = next(csv.reader(file))
            return scores, dict(zip(names, np.loadtxt(file, delimiter=",").T, strict=True))


def describe_tracking(policy, **settings):
    scores, signals = record_episodes(policy, "quadruped", delay_s=[0, 0.02], **settings)
    errors = np.hypot(
        signals["base_forward_speed"] - signals["vx"], signals["base_left_speed"] - signals["vy"]
    )
    yaw_errors = np.abs(signals["base_yaw_rate"] - signals["wz"])
    tracking = f"error {errors.mean():.3f} m/s and {yaw_errors.mean():.3f} rad/s"
    return f"{tracking}, {scores.failures} of {EPISODE_COUNT} fall"


def measure_quadruped():
    """Velocity tracking in MuJoCo and, for seed 0, in PyBullet. That policy is copied to examples/."""
    for seed in range(SEED_COUNT):
        with tempfile.TemporaryDirectory() as directory:
            result = ontick.train("quadruped", out=directory, seed=seed)
            print_line(f"seed {seed}: {describe_tracking(result.policy)}; {result.learn_s:.0f} s")
            if seed == 0:
                shutil.copy(result.policy, REPOSITORY_ROOT / "examples/quadruped.onnx")
                print_line(f"  in PyBullet: {describe_tracking(result.policy, engine='pybullet')}")


def measure_reaching(task_name="arm-reach", link="lbr_iiwa_link_7"):
    """The distance from the commanded point, and the joints' RMS speed, once the arm has settled."""
    task = registry.load_task(task_name)
    hold_s = task.commands[0].hold_s
    for seed in range(SEED_COUNT):
        with tempfile.TemporaryDirectory() as directory:
            result = ontick.train(task=task_name, out=directory, seed=seed)
            _, signals = record_episodes(result.policy, task_name)
        is_settled = (signals["time_s"] - 1e-6) % hold_s > (1 - SETTLED_FRACTION) * hold_s
        offsets_m = np.array([signals[f"{link}_{axis}"] - signals[axis] for axis in "xyz"])[:, is_settled]
        velocities = np.array([signals[f"{action.name}_velocity"] for action in task.actions])[:, is_settled]
        print_line(
            f"seed {seed}: error {1e3 * np.linalg.norm(offsets_m, axis=0).mean():.1f} mm, "
            f"{np.sqrt(np.mean(velocities**2)):.3f} rad/s; {result.learn_s:.0f} s"
        )


def measure_workers():
    """Steps per second of short runs on one core and on two, in two interleaved rounds."""
    cpus = sorted(os.sched_getaffinity(0))
    for task, train_s in (("ant", 600), ("quadruped", 3000)) * 2:
        rates = []
        for core_count in (1, 2):
            with tempfile.TemporaryDirectory() as directory:
                command = [
                    "taskset",
                    "-c",
                    ",".join(map(str, cpus[:core_count])),
                    *ONTICK_COMMAND,
                    "train",
                    task,
                ]
                command += [
                    f"train_s={train_s}",
                    "evaluations=1",
                    "eval_episodes=1",
                    "--out",
                    directory,
                    "--json",
                ]
                result = msgspec.json.decode(subprocess.check_output(command, stderr=subprocess.DEVNULL))
            rates.append(result["env_steps"] / result["learn_s"])
        print_line(f"{task}: {rates[0]:.0f} and {rates[1]:.0f} steps/s, ratio {rates[1] / rates[0]:.2f}")


BENCHMARKS = {"quadruped": measure_quadruped, "arm-reach": measure_reaching, "workers": measure_workers}

if __name__ == "__main__":
    measure_reaching(*sys.argv[1:])
