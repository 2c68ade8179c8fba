"""python -m benchmarks.sim_to_sim DIRECTORY

Runs two public walking policies in ontick and in plain MuJoCo loops, and compares their speeds, the delays at
which they fall, and the time that 48 episodes take. `docs/sim-to-sim.md` lists the files of DIRECTORY.
"""

import os
import statistics
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import mujoco
import numpy as np
import onnxruntime
import yaml

import ontick

PERIOD_S = 0.02
TICK_COUNT = 500
SETTLING_S = 2
FALL_GRAVITY_Z = -0.5
NOISE_STD = 1e-3
"""Both sides add this to their observations, so that episodes differ."""
EPISODE_COUNT = 16
TIMED_EPISODE_COUNT = 48
TIMING_ROUNDS = 5


def open_session(path):
    """Return a function from one observation to the action of the ONNX model `path`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    input_name = session.get_inputs()[0].name
    return lambda observation: session.run(None, {input_name: observation.astype(np.float32)[None]})[0][0]


class PlainGo1:
    """MuJoCo Playground's deployment loop, on the model's own position actuators and sensors."""

    def __init__(self, directory):
        self.model = mujoco.MjModel.from_xml_path(str(directory / "scene_mjx_feetonly_flat_terrain.xml"))
        self._policy = open_session(directory / "go1_policy.onnx")
        self.default_pose = self.model.key("home").qpos[7:].copy()

    def reset(self, data):
        mujoco.mj_resetDataKeyframe(self.model, data, self.model.key("home").id)
        self._velocity = data.sensor("local_linvel").data
        self._output = np.zeros(12)

    def compute_targets(self, data, gravity, command, draw_noise):
        observation = np.concatenate(
            [self._velocity, data.qvel[3:6], gravity, data.qpos[7:] - self.default_pose, data.qvel[6:]]
        )
        self._output = self._policy(
            np.concatenate([observation + draw_noise(len(observation)), self._output, command])
        )
        return self.default_pose + 0.5 * self._output

    def apply_targets(self, data, targets, step_count):
        data.ctrl = targets
        mujoco.mj_step(self.model, data, step_count)


class PlainG1:
    """unitree_rl_lab's deployment loop, with a PD law on the model's torque motors."""

    def __init__(self, directory):
        self.model = mujoco.MjModel.from_xml_path(str(directory / "scene_29dof.xml"))
        self._policy = open_session(directory / "policy.onnx")
        config = yaml.safe_load((directory / "deploy.yaml").read_text())
        self._motor_indices = config["joint_ids_map"]
        self._stiffness = np.array(config["stiffness"])
        self._damping = np.array(config["damping"])
        self.default_pose = np.zeros(29)
        self.default_pose[self._motor_indices] = config["default_joint_pos"]

    def reset(self, data):
        data.qpos[7:] = self.default_pose
        self._output = np.zeros(29)
        self._frames = deque(maxlen=5)

    def compute_targets(self, data, gravity, command, draw_noise):
        positions = (data.qpos[7:] - self.default_pose)[self._motor_indices] + draw_noise(29)
        velocities = data.qvel[6:][self._motor_indices] + draw_noise(29)
        frame = [
            0.2 * (data.qvel[3:6] + draw_noise(3)),
            gravity + draw_noise(3),
            command,
            positions,
            0.05 * velocities,
            self._output,
        ]
        self._frames.extend([frame] * (1 if self._frames else 5))
        self._output = self._policy(
            np.concatenate([np.ravel(term) for term in zip(*self._frames, strict=True)])
        )
        targets = self.default_pose.copy()
        targets[self._motor_indices] += 0.25 * self._output
        return targets

    def apply_targets(self, data, targets, step_count):
        for _ in range(step_count):
            data.ctrl = self._stiffness * (targets - data.qpos[7:]) - self._damping * data.qvel[6:]
            mujoco.mj_step(self.model, data)


def run_plain_episode(robot, speed, delay_s=0.0, rng=None):
    """Return the mean forward speed once settled, or None if the robot fell."""
    data = mujoco.MjData(robot.model)
    robot.reset(data)
    mujoco.mj_forward(robot.model, data)
    steps_per_tick = round(PERIOD_S / robot.model.opt.timestep)
    delay_ticks, delay_steps = divmod(round(delay_s / robot.model.opt.timestep), steps_per_tick)
    pending_targets = deque([robot.default_pose] * (delay_ticks + 1))
    rotation = data.xmat[1].reshape(3, 3)
    command = np.array([speed, 0, 0])
    speeds = []

    def draw_noise(size):
        return rng.normal(0, NOISE_STD, size) if rng else 0

    for _ in range(TICK_COUNT):
        if -rotation[2, 2] > FALL_GRAVITY_Z:
            return None
        speeds.append(rotation[:, 0] @ data.qvel[:3])
        pending_targets.append(robot.compute_targets(data, -rotation[2], command, draw_noise))
        previous_targets = pending_targets.popleft()
        if delay_steps:
            robot.apply_targets(data, previous_targets, delay_steps)
        robot.apply_targets(data, pending_targets[0], steps_per_tick - delay_steps)
    return np.mean(speeds[round(SETTLING_S / PERIOD_S) :])


def measure_speed(policy, task, speed, directory):
    """Return the mean forward speed in ontick once settled, in m/s, under the command `speed`."""
    path = directory / f"{policy.stem}-{speed}.csv"
    ontick.eval(policy, task=task, episodes=1, command={"vx": speed, "vy": 0, "wz": 0}, trajectory=path)
    table = np.genfromtxt(path, delimiter=",", names=True)
    return table["base_velocity_x"][table["time_s"] >= SETTLING_S].mean()


def compare_robot(name, plain_robot, policy, task, delay_speed, delays_s, directory):
    """Print both sides' speeds, and their fall counts at `delay_speed` under each of `delays_s`."""
    for speed in (0.5, 1.0):
        actual = measure_speed(policy, task, speed, directory)
        expected = run_plain_episode(plain_robot, speed)
        print(f"{name} at {speed} m/s: ontick {actual:.3f}, plain {expected:.3f} m/s")
    command = {"vx": delay_speed, "vy": 0, "wz": 0}
    rng = np.random.default_rng(0)
    for delay_s in delays_s:
        scores = ontick.eval(
            policy, task=task, episodes=EPISODE_COUNT, command=command, delay_s=delay_s, noise_std=NOISE_STD
        )
        plain_speeds = [
            run_plain_episode(plain_robot, delay_speed, delay_s, rng) for _ in range(EPISODE_COUNT)
        ]
        print(
            f"{name} at {delay_speed} m/s, {1e3 * delay_s:g} ms: falls of {EPISODE_COUNT}: "
            f"ontick {scores.failures}, plain {plain_speeds.count(None)}",
            flush=True,
        )


def compare_times(go1_directory, policy):
    """Each side loads its model and its policy, and then runs the episodes."""
    times_s = {"ontick": [], "plain": []}
    for _ in range(TIMING_ROUNDS):
        start_s = time.perf_counter()
        command = {"vx": 0.5, "vy": 0, "wz": 0}
        ontick.eval(policy, task=go1_directory / "task.yaml", episodes=TIMED_EPISODE_COUNT, command=command)
        times_s["ontick"].append(time.perf_counter() - start_s)
        start_s = time.perf_counter()
        robot = PlainGo1(go1_directory)
        for _ in range(TIMED_EPISODE_COUNT):
            run_plain_episode(robot, 0.5)
        times_s["plain"].append(time.perf_counter() - start_s)
    ontick_s, plain_s = map(statistics.median, times_s.values())
    print(
        f"{TIMED_EPISODE_COUNT} Go1 episodes: ontick {ontick_s:.2f} s, plain {plain_s:.2f} s, "
        f"ratio {ontick_s / plain_s:.3f}"
    )


def main(robots_directory):
    """Adopt both policies, and run every comparison."""
    go1_directory = robots_directory / "go1"
    g1_directory = robots_directory / "g1"
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        go1_policy = directory / "go1.onnx"
        g1_policy = directory / "g1.onnx"
        g1_task = directory / "g1.yaml"
        ontick.adopt(go1_directory / "go1_policy.onnx", go1_directory / "spec.yaml", out=go1_policy)
        ontick.adopt(
            g1_directory / "policy.onnx",
            g1_directory / "deploy.yaml",
            robot_model=g1_directory / "scene_29dof.xml",
            task_out=g1_task,
            out=g1_policy,
        )
        compare_times(go1_directory, go1_policy)
        go1_task = go1_directory / "task.yaml"
        compare_robot(
            "Go1", PlainGo1(go1_directory), go1_policy, go1_task, 1.0, (0.02, 0.028, 0.036, 0.044), directory
        )
        compare_robot(
            "G1", PlainG1(g1_directory), g1_policy, g1_task, 0.5, (0.07, 0.08, 0.09, 0.1), directory
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__))
