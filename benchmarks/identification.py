"""How well `identify` recovers hidden parameters from an emulated robot, which runs in PyBullet.

The method was tuned on seeds from 100 up, and this uses seeds from 0 up. The SO-101 is included if
ONTICK_SO101 names the directory of so101_new_calib.urdf. To keep the files, or to fit kept recordings again:
python -m benchmarks.identification DIRECTORY [ROBOT ...]
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

import ontick
from benchmarks.common import print_line
from ontick.analysis.identification.task_model import TaskModel
from ontick.core.config.yaml_loader import load_yaml, merge_mappings, nest_value
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT
from tests.support.synthetic_recordings import simulate_ticks, write_recording

SEED_COUNT = 5
RECORDING_S = 60
SIMULATED_RECORDING_S = 30
ERROR_RANGE = (0.2, 0.6)
BIAS_RANGE = (0.02, 0.05)
DELAY_RANGE_S = (0.005, 0.025)
BODY_STEP_S = 0.001
STABILIZER_ENTRIES = {
    "randomise": {"mass": [0.5, 1.6], "motors": [0.4, 1.6]},
    "training": {"delay_s": [0, 0.05], "bias": {"pitch": [-0.05, 0.05]}, "train_s": 4000},
}
"""The nominal policy of the balancer falls with some hidden sets, so excitation uses a more robust one."""
SO101_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex")
SO101_SERVO = {
    "drive": "position",
    "stiffness": 17.8,
    "damping": 0.6,
    "max_torque": 3.35,
    "rotor_inertia": 0.028,
    "friction": 0.052,
}
"""The constants of joints_properties.xml, beside the model."""
DRIVE_KEYS = (
    "stall_torque",
    "no_load_speed",
    "deadband",
    "stiffness",
    "damping",
    "max_torque",
    "rotor_inertia",
)


class Robot(NamedTuple):
    """How a robot is emulated. The Dynamixel emulator quantizes its readings itself."""

    start: dict
    biased_signals: tuple
    noise_std: dict
    quanta: dict
    needs_stabilizer: bool = False


ROBOTS = {
    "furuta": Robot(
        start={"arm": 0, "pole": 3.14},
        biased_signals=("pole",),
        noise_std={"*_velocity": 0.05},
        quanta={"arm": 0.00306796, "pole": 0.00306796},
    ),
    "balancer": Robot(
        start={"base_pitch": 0.0},
        biased_signals=("pitch", "gyro_y", "gyro_z"),
        noise_std={"pitch": 0.002, "gyro_*": 0.01, "left_velocity": 0.05, "right_velocity": 0.05},
        quanta={"pitch": 0.001, "gyro_*": 0.001, "left_velocity": 0.05, "right_velocity": 0.05},
        needs_stabilizer=True,
    ),
    "so101": Robot(
        start=dict.fromkeys(SO101_JOINTS, 0),
        biased_signals=SO101_JOINTS,
        noise_std=dict.fromkeys(SO101_JOINTS, 0.0003) | {f"{name}_velocity": 0.01 for name in SO101_JOINTS},
        quanta={},
    ),
}


def create_nominal_task(robot_name):
    """Return the entries of the robot's task file, with an absolute path to its model."""
    if robot_name != "so101":
        directory = REPOSITORY_ROOT / "examples" / robot_name
        data = load_yaml(directory / "task.yaml")
        return data | {"model": str(directory / data["model"])}
    tip = [f"gripper_frame_link_{axis}" for axis in "xyz"]
    return {
        "model": str(Path(os.environ["ONTICK_SO101"], "so101_new_calib.urdf").resolve()),
        "base_rate_hz": 30,
        "episode_s": 4,
        "physics_step_s": 0.01,
        "joints": {name: dict(SO101_SERVO) for name in SO101_JOINTS},
        "links": ["gripper_frame_link"],
        "commands": {
            "x": {"unit": "m", "low": 0.18, "high": 0.32, "default": 0.25, "hold_s": 2},
            "y": {"unit": "m", "low": -0.15, "high": 0.15, "hold_s": 2},
            "z": {"unit": "m", "low": 0.05, "high": 0.25, "default": 0.15, "hold_s": 2},
        },
        "start": {name: [-0.5, 0.5] for name in SO101_JOINTS},
        "reward": [{"of": tip, "target": ["x", "y", "z"], "shape": "absolute", "weight": -10}],
    }


def create_robot_config(robot_name, port):
    """Return the entries of the robot's config. Its timeouts suit a shared machine."""
    timeouts = {"timeout_s": 0.5, "max_missed": 0.9}
    if robot_name == "so101":
        joints = {
            name: {"id": index + 1, "low": -1.6, "high": 1.6} for index, name in enumerate(SO101_JOINTS)
        }
        return {
            "name": robot_name,
            "stop": "hold",
            "dynamixel": {"port": str(port), "joints": joints},
        } | timeouts
    data = load_yaml(REPOSITORY_ROOT / "examples" / robot_name / "robot.yaml")
    del data["rate_hz"]
    return merge_mappings(data, {"serial": {"port": str(port)}} | timeouts)


def draw_hidden_values(robot_name, nominal_path, seed):
    """Return the true values by their keys in a task file. `delay_s` is the emulator's own delay."""
    rng = np.random.default_rng([seed, list(ROBOTS).index(robot_name)])
    model = TaskModel.load(str(nominal_path))
    robot = model.source
    links = [name for name in robot.links if model.has_free_base or name != robot.root_link]
    nominal = {
        f"masses.{name}": robot.links[name].mass_kg for name in links if robot.links[name].mass_kg > 1e-6
    }
    for name, joint in model.joints.items():
        nominal |= {f"joints.{name}.{key}": getattr(joint, key) for key in DRIVE_KEYS}
        nominal[f"joints.{name}.friction"] = joint.friction or robot.dofs[name].friction
        nominal[f"joints.{name}.viscous_friction"] = robot.dofs[name].damping

    def draw_error(magnitudes):
        return float(rng.choice([-1, 1]) * rng.uniform(*magnitudes))

    values = {key: value * (1 + draw_error(ERROR_RANGE)) for key, value in nominal.items() if value}
    values |= {f"sensor_bias.{name}": draw_error(BIAS_RANGE) for name in ROBOTS[robot_name].biased_signals}
    # PyBullet turns every rotor with its link.
    values |= {
        f"joints.{name}.rotor_coupling": 1 for name, joint in model.joints.items() if joint.rotor_inertia
    }
    return values | {"delay_s": float(rng.uniform(*DELAY_RANGE_S))}


def create_true_task(nominal_data, values):
    """Return the task file's entries with `values`. It keeps the nominal ranges under `randomise`."""
    data = nominal_data
    for key, value in values.items():
        data = merge_mappings(data, nest_value("training.delay_s" if key == "delay_s" else key, value))
    return data


def create_real_task(nominal_data, values):
    """Return the entries of the robot that is emulated: the true task in PyBullet, without randomization."""
    data = create_true_task(nominal_data, values)
    return data | {"engine": "pybullet", "randomise": {}, "physics_step_s": BODY_STEP_S}


def write_yaml(path, data):
    path.write_text(yaml.safe_dump(data, sort_keys=False, default_flow_style=None))
    return path


def create_emulator_command(robot_name, real_path, config_path, delay_s):
    """Return the command line of the emulator, with the robot's noise and quantization."""
    robot = ROBOTS[robot_name]
    command = [sys.executable, "-m", "examples.emulators", real_path, config_path, "--delay-s", str(delay_s)]
    for flag, entries in {
        "--start": robot.start,
        "--noise": robot.noise_std,
        "--quantum": robot.quanta,
    }.items():
        command += [flag, *(f"{name}={value}" for name, value in entries.items())]
    return command


def record_robot(robot_name, real_path, delay_s, policy, recording_path, duration_s=RECORDING_S):
    """Serve `policy` to the emulated robot for `duration_s` of motion. After a fault, restart the robot."""

    def start_process(stack, command, **options):
        process = stack.enter_context(subprocess.Popen(command, cwd=REPOSITORY_ROOT, stderr=log, **options))
        stack.callback(process.terminate)
        return process

    with (
        tempfile.TemporaryDirectory() as directory,
        Path(directory, "log").open("w") as log,
        ExitStack() as stack,
    ):
        endpoint = f"ipc://{directory}/controller"
        config = create_robot_config(robot_name, Path(directory, "port")) | {"endpoint": endpoint}
        config_path = write_yaml(Path(directory, "robot.yaml"), config)
        serve_command = [*ONTICK_COMMAND, "serve", policy, "--endpoint", endpoint, "--record", recording_path]
        start_process(stack, serve_command, stdout=log)
        while duration_s > 0:
            with ExitStack() as robot_stack:
                command = create_emulator_command(robot_name, real_path, config_path, delay_s)
                emulator = start_process(
                    robot_stack, command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
                )
                assert emulator.stdout.readline() == b"ready\n", Path(log.name).read_text()
                client = start_process(robot_stack, [*ONTICK_COMMAND, "robot", config_path], stdout=log)
                duration_s -= drive_robot(client, endpoint, duration_s)


def simulate_recording(robot_name, real_path, delay_s, policy, recording_path):
    """Record the emulator's body in simulated time, without the driver and the timing of a shared machine."""
    robot = ROBOTS[robot_name]
    rate_hz = float(load_yaml(real_path)["base_rate_hz"])
    options = {"noise_std": robot.noise_std, "quanta": robot.quanta, "delay_s": delay_s}
    hidden = {"physics_step_s": BODY_STEP_S}
    setup, ticks = simulate_ticks(
        real_path, policy, SIMULATED_RECORDING_S, rate_hz, robot.start, hidden, **options
    )
    write_recording(recording_path, setup, ticks)


def drive_robot(client, endpoint, duration_s, timeout_s=60):
    """Arm the robot once it has connected, and return how long it ran before a fault or `duration_s`."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        assert time.monotonic() < deadline_s, "the robot could not be armed"
        if client.poll() is not None:  # it timed its port during a stall, and refused the rate
            return 0
        time.sleep(0.3)
        with suppress(ontick.OntickError):
            ontick.arm(endpoint=endpoint)
            break
    start_s = time.monotonic()
    while time.monotonic() - start_s < duration_s:
        time.sleep(0.5)
        if any(robot.state in ("faulted", "disarmed") for robot in ontick.status(endpoint=endpoint).robots):
            break
    return time.monotonic() - start_s


def measure_latency_s(recording_path):
    """Return the median time from the start of a read to its action, which adds to the emulator's delay."""
    ticks = [record.content for record in Recording(recording_path) if isinstance(record.content, Tick)]
    return float(np.median([tick.latency_s for tick in ticks if tick.sent_action and tick.applied_action]))


def prepare_robot(robot_name, directory):
    """Write the nominal task and the excitation policy, with a stabilizer if needed. Return the paths."""
    directory.mkdir(parents=True, exist_ok=True)
    nominal_path = write_yaml(directory / "nominal.yaml", create_nominal_task(robot_name))
    stabilizer = directory / "stabilizer/policy.onnx" if ROBOTS[robot_name].needs_stabilizer else None
    if stabilizer and not stabilizer.exists():
        robust_task = merge_mappings(create_nominal_task(robot_name), STABILIZER_ENTRIES)
        ontick.train(write_yaml(directory / "stabilizer.yaml", robust_task), out=stabilizer.parent, workers=1)
    if not (policy := directory / "excite.onnx").exists():
        ontick.excite(task=nominal_path, out=policy, policy=stabilizer)
    return nominal_path, policy


def prepare_case(robot_name, robot_directory, seed, record=record_robot):
    """Write one hidden set's task files and recording, unless it has one. Return the true values."""
    nominal_path, policy = prepare_robot(robot_name, robot_directory)
    directory = robot_directory / str(seed)
    directory.mkdir(exist_ok=True)
    nominal_data = create_nominal_task(robot_name)
    values = draw_hidden_values(robot_name, nominal_path, seed)
    write_yaml(directory / "nominal.yaml", nominal_data)
    real_path = write_yaml(directory / "real.yaml", create_real_task(nominal_data, values))
    if not (recording_path := directory / "recording.mcap").exists():
        record(robot_name, real_path, values["delay_s"], policy, recording_path)
    values["delay_s"] += measure_latency_s(recording_path)
    write_yaml(real_path, create_real_task(nominal_data, values))
    write_yaml(directory / "true.yaml", create_true_task(nominal_data, values))
    return values


def fit_case(directory):
    """Identify the robot of a case into its directory `fit`. Return the result, the wall and the CPU time."""
    shutil.rmtree(directory / "fit", ignore_errors=True)
    start_s = time.monotonic()
    start_cpu_s = time.process_time()
    result = ontick.identify(
        directory / "recording.mcap", task=directory / "nominal.yaml", out=directory / "fit"
    )
    return result, time.monotonic() - start_s, time.process_time() - start_cpu_s


def compare_estimates(result, true_values):
    """Return each estimate with its true value. A mass or a torque is scaled to the fitted reference."""
    pairs = {}
    for name, estimate in result.parameters.items():
        reference = estimate.relative_to
        scale = result.parameters[reference].value / true_values[reference] if reference else 1
        if name != reference:
            pairs[name] = estimate, scale * true_values.get(name, 0.0)
    return pairs


def describe_case(result, true_values):
    pairs = compare_estimates(result, true_values)
    covered_count = sum(
        estimate.interval[0] <= true <= estimate.interval[1] for estimate, true in pairs.values()
    )
    delay, true_delay_s = pairs.pop("delay_s")
    errors = {
        name: abs(estimate.value / true - 1) if true else math.inf
        for name, (estimate, true) in pairs.items()
        if estimate.status != "undetermined"
    }
    worst_name = max(errors, key=errors.get)
    return (
        f"error {result.nominal_error:.3f} to {result.fitted_error:.3f} "
        f"({result.nominal_error / result.fitted_error:.1f}x); "
        f"{len(errors)} of {len(pairs)} determined, worst {errors[worst_name]:.1%} ({worst_name}); "
        f"delay {1e3 * true_delay_s:.1f} ms, off by {1e3 * (delay.value - true_delay_s):+.1f} ms; "
        f"{covered_count} of {len(pairs) + 1} intervals hold"
    )


def measure_robots(directory, robot_names, record=record_robot):
    for robot_name in robot_names:
        for seed in range(SEED_COUNT):
            true_values = prepare_case(robot_name, directory / robot_name, seed, record)
            result, wall_s, cpu_s = fit_case(directory / robot_name / str(seed))
            print_line(
                f"{robot_name} {seed}: {describe_case(result, true_values)};",
                f"{wall_s:.0f} s, {cpu_s:.0f} s of CPU",
            )


def list_available_robots():
    return [name for name in ROBOTS if name != "so101" or "ONTICK_SO101" in os.environ]


def measure_identification():
    """The held-out error, the parameters' errors and a fit's time, for five hidden sets of each robot."""
    with tempfile.TemporaryDirectory() as directory:
        measure_robots(Path(directory), list_available_robots())


def measure_simulated_identification():
    """The same for the balancer, which is the most sensitive to timing, recorded in simulated time."""
    with tempfile.TemporaryDirectory() as directory:
        measure_robots(Path(directory), ["balancer"], simulate_recording)


BENCHMARKS = {
    "identification": measure_identification,
    "identification-simulated": measure_simulated_identification,
}

if __name__ == "__main__":
    measure_robots(Path(sys.argv[1]).resolve(), sys.argv[2:] or list_available_robots())
