"""The Feetech driver, against its emulator with wire timing.

The SO-101's model is not in this repository. To measure reaching with a task file for it, and optionally a
policy that is already trained: python -m benchmarks.feetech TASK_FILE [POLICY]
"""

import sys
import time
from pathlib import Path

import numpy as np

import ontick
from benchmarks.common import open_harness, print_line
from tests.robot_bridge.emulation import EmulatorProcess
from tests.robot_bridge.feetech_trials import FAILURES, run_failure_trial
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, wait_for_robot_status

TRIAL_COUNT = 20
TIP_SIGNALS = [f"gripper_frame_link_{axis}" for axis in "xyz"]
SAMPLE_COUNT = 10


def measure_failures():
    """Each failure at a random phase of a full-speed swing of the example arm."""
    rng = np.random.default_rng(0)
    for failure in FAILURES:
        results = []
        for _ in range(TRIAL_COUNT):
            with open_harness() as harness:
                results.append(run_failure_trial(harness, failure, rng.uniform(0, 0.5)))
        delays_s, goal_distances, travels, violations = zip(*results, strict=True)
        print_line(
            f"{failure}: {violations.count([])} of {TRIAL_COUNT} safe.",
            f"At most: last write after {max(delays_s):.3f} s,",
            f"goal {max(goal_distances):.3f} rad and rest {max(travels):.3f} rad from the last reading",
            *filter(None, violations),
        )


def measure_reaching(task_file, policy=None):
    """The tip's distance from random points, over the last quarter of the time for which each is held."""
    rng = np.random.default_rng(0)
    with open_harness() as harness:
        policy = policy or ontick.train(task=task_file, out=harness.directory / "run", seed=0).policy
        commands = ontick.inspect(policy).commands
        config = REPOSITORY_ROOT / "examples/so101/robot.yaml"
        robot_arguments = config, f"feetech.port={harness.directory / 'port'}", "timeout_s=0.5"
        emulator = EmulatorProcess(harness, Path(task_file).resolve(), *robot_arguments)
        harness.serve(policy)
        harness.start(*ONTICK_COMMAND, "robot", *robot_arguments)
        wait_for_robot_status("so101")
        ontick.arm()
        time.sleep(2)
        errors_mm = []
        for _ in range(TRIAL_COUNT):
            target = {command.name: rng.uniform(command.low, command.high) for command in commands}
            errors_mm.append(1e3 * _measure_tip_error(emulator, target, commands[0].hold_s))
        status = wait_for_robot_status("so101")
    print_line(
        f"{TRIAL_COUNT} points: mean error {np.mean(errors_mm):.1f} mm, largest {max(errors_mm):.1f} mm"
    )
    print_line(
        f"{status.missed_ticks} of {status.ticks} ticks missed; median read {status.read_p50_s * 1e3:.1f} ms"
    )


def _measure_tip_error(emulator, target, hold_s):
    ontick.command(target, duration_s=0.75 * hold_s)
    errors = []
    for _ in range(SAMPLE_COUNT):
        ontick.command(target, duration_s=0.25 * hold_s / SAMPLE_COUNT)
        state = emulator.call_console("get_state", *TIP_SIGNALS)
        errors.append(np.linalg.norm([state[signal] - target[signal[-1]] for signal in TIP_SIGNALS]))
    return np.mean(errors)


BENCHMARKS = {"feetech-failures": measure_failures}

if __name__ == "__main__":
    measure_reaching(*sys.argv[1:])
