"""Every command on a usual input and on one ten times as large, which nothing was tuned for."""

import json
import subprocess
import sys

import numpy as np

import ontick
from benchmarks.common import open_harness, print_line
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT
from tests.support.waiting import wait_until

SHORT_TRAINING = {"train_s": 60, "warmup_s": 10, "evaluations": 1, "eval_episodes": 4}
# A child's peak memory begins at its parent's, so the parent must be a small one.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, timeout=300)
print(time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
FUNCTION_SCRIPT = """
import json, sys, time, ontick
name, arguments, settings = json.loads(sys.argv[1])
function = getattr(ontick, name)
import ontick.analysis.report
if name in ("train", "export", "study"):
    import ontick.trainer.train
start_s = time.perf_counter()
function(*arguments, **settings)
print(time.perf_counter() - start_s)
"""


def _step_drift(state, action, dt_s, _):
    state = state.copy()
    state[: len(action)] += (action - state[: len(action)]) * dt_s
    return state, -np.abs(state[: len(action)]).mean(axis=0), np.zeros(len(dt_s), bool)


def __getattr__(name):
    """`benchmarks.scaling:drift_28_8` is a task with that many observations and actions."""
    kind, *sizes = name.split("_")
    if kind != "drift":
        raise AttributeError(name)
    observation_dim, action_dim = map(int, sizes)
    return ontick.Task(
        observations=tuple(ontick.Channel(f"x{index}", "m") for index in range(observation_dim)),
        actions=tuple(ontick.Channel(f"u{index}", "N", -1, 1) for index in range(action_dim)),
        base_rate_hz=50,
        episode_s=4,
        physics=ontick.Equations(start=lambda rng: rng.uniform(-1, 1, observation_dim), step=_step_drift),
    )


def train_synthetic_policy(directory, observation_dim, action_dim, hidden):
    """Briefly train a NAF policy with these dimensions and `hidden` layer sizes, and return its path."""
    task = f"benchmarks.scaling:drift_{observation_dim}_{action_dim}"
    return ontick.train(
        "pendulum", task=task, out=directory / "synthetic", hidden=hidden, learner="naf", **SHORT_TRAINING
    ).policy


def _measure_process(*command):
    """Return the command's duration in seconds, its peak memory in MB, and its output split at whitespace."""
    launcher_command = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *map(str, command)]
    *output, duration_s, peak_kb = subprocess.run(
        launcher_command, cwd=REPOSITORY_ROOT, capture_output=True, check=True
    ).stdout.split()
    return float(duration_s), int(peak_kb) * 1024 / 1e6, output


def _measure_command(name, *arguments, **settings):
    """Return `name`, its seconds as a command and as a function without imports, and its peak MB."""
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    duration_s, peak_mb, _ = _measure_process(*ONTICK_COMMAND, name, *arguments, *flags)
    second_settings = {
        key: f"{value}.again" if key in ("out", "record") else value for key, value in settings.items()
    }
    encoded_call = json.dumps([name, arguments, second_settings], default=str)
    _, _, output = _measure_process(sys.executable, "-c", FUNCTION_SCRIPT, encoded_call)
    return name, duration_s, float(output[-1]), peak_mb


def _measure_policy_commands(directory, task, **overrides):
    policy = directory / "run/policy.onnx"
    yield _measure_command(
        "train", "pendulum", out=directory / "run", task=task, **SHORT_TRAINING, **overrides
    )
    yield _measure_command("export", directory / "run", out=directory / "again.onnx")
    yield _measure_command("inspect", policy)
    yield _measure_command("eval", policy, task=task)
    yield _measure_command("run", policy, task=task, clock="lockstep", episodes=5)


def _scale_channels(harness, scale):
    task = f"benchmarks.scaling:drift_{28 * scale}_{8 * scale}"
    yield from _measure_policy_commands(harness.directory, task)
    yield _measure_command("margin", harness.directory / "run/policy.onnx", task=task, episodes=8)


def _scale_network(harness, scale):
    yield from _measure_policy_commands(harness.directory, "pendulum", hidden=[round(256 * scale**0.5)] * 2)


def _scale_delay(harness, scale):
    conditions = {"rate_hz": 200, "delay_s": 0.2 * scale}
    policy = harness.directory / "run/policy.onnx"
    yield _measure_command("train", "pendulum", out=harness.directory / "run", **SHORT_TRAINING, **conditions)
    yield _measure_command("eval", policy, **conditions)
    yield _measure_command("run", policy, clock="lockstep", **conditions)


def _scale_recording(harness, scale):
    policy = ontick.train("pendulum", out=harness.directory / "run").policy
    recording = harness.directory / "run.mcap"
    yield _measure_command("run", policy, clock="lockstep", rate_hz=250, episodes=scale, record=recording)
    yield _measure_command("replay", recording)
    yield _measure_command("report", recording, out=harness.directory / "report")


def _scale_study(harness, scale):
    grid = {"task": "pendulum", "rate_hz": [20, 40], "seed": list(range(5 * scale))}
    (harness.directory / "study.yaml").write_text(
        json.dumps({"grid": grid, "settings": SHORT_TRAINING, "episodes": 4})
    )
    yield _measure_command("study", harness.directory / "study.yaml", out=harness.directory / "study")
    yield _measure_command("report", harness.directory / "study", out=harness.directory / "report")


def _scale_robots(harness, scale):
    controller = harness.serve(None, "--rate-hz", 20)
    harness.start("cat", stdin=controller.stderr, stdout=subprocess.DEVNULL)
    harness.start(sys.executable, "-m", "benchmarks.many_robots", 25 * scale, 60, cwd=REPOSITORY_ROOT)
    wait_until(lambda: len(ontick.status().robots) == 25 * scale)
    yield _measure_command("status")
    yield _measure_command("swap", harness.echo_policy)


def _scale_real_data(harness, scale):
    """A recording of the Furuta pendulum's excitation, from 30 s."""
    task = REPOSITORY_ROOT / "examples/furuta/task.yaml"
    policy = harness.directory / "excite.onnx"
    recording = harness.directory / "excite.mcap"
    yield _measure_command("excite", task=task, out=policy)
    ontick.run(policy, task=str(task), clock="lockstep", episodes=6 * scale, record=recording)
    yield _measure_command("identify", recording, task=task, out=harness.directory / "fit")
    settings = SHORT_TRAINING | {"recordings": recording, "workers": 1}
    yield _measure_command("train", task, out=harness.directory / "run", **settings)
    init = harness.directory / "run"
    yield _measure_command("train", task, out=harness.directory / "tuned", init=init, **settings)


def measure_scaling():
    """Seconds as a command and as a function, and the command's peak memory: usual, and ten times that."""
    scenarios = {
        "channels": _scale_channels,
        "network": _scale_network,
        "delay": _scale_delay,
        "recording": _scale_recording,
        "real data": _scale_real_data,
        "cells": _scale_study,
        "robots": _scale_robots,
    }
    for scenario_name, run_scenario in scenarios.items():
        results = []
        for scale in (1, 10):
            with open_harness() as harness:
                results.append(list(run_scenario(harness, scale)))
        for (name, *usual_values), (_, *large_values) in zip(*results, strict=True):
            cells = (
                f"{usual_value:7.{digits}f} {large_value:7.{digits}f}"
                for usual_value, large_value, digits in zip(
                    usual_values, large_values, (2, 2, 0), strict=True
                )
            )
            print_line(f"{scenario_name:10}{name:8}", *cells, sep=" |")


def measure_replay_buffer_memory():
    """What a replay buffer of a million Humanoid-sized steps adds to a run's peak memory."""
    overrides = (
        "task=benchmarks.scaling:drift_44_17",
        "updates_per_s=0.01",
        "envs=256",
        "evaluations=1",
        "memory_s=20000",
    )
    peaks_mb = []
    with open_harness() as harness:
        for directory, train_s in (("small", 200), ("full", 20_000), ("full", 20_500)):
            flags = "--out", harness.directory / directory, "--resume"
            command = [*ONTICK_COMMAND, "train", "pendulum", *overrides, f"train_s={train_s}", *flags]
            _, peak_mb, _ = _measure_process(*command)
            peaks_mb.append(peak_mb)
    small_mb, full_mb, resumed_mb = peaks_mb
    print_line(
        f"{full_mb - small_mb:.0f} MB, or {resumed_mb - small_mb:.0f} MB resumed, beyond {small_mb:.0f} MB"
    )


BENCHMARKS = {
    "wide": measure_scaling,
    "memory": measure_replay_buffer_memory,
}
