"""ontick beside its peers: the same work, interleaved, in one run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import ontick
from benchmarks.common import open_harness, print_line, read_cpu_time_s, run_bare_loop
from benchmarks.scaling import train_synthetic_policy
from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry
from ontick.trainer.loop import Trainer
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, find_free_port, run_cli_json

PEERS_DIRECTORY = Path(__file__).parent / "peers"
PEER_PYTHON = REPOSITORY_ROOT / "build/peers/bin/python"
SINGLE_CORE_PREFIX = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
ROUND_COUNT = 5
TOP_RATE_CASES = [
    *(("ipc", rate_hz) for rate_hz in (50, 1000, 2000, 3000)),
    *(("unix", rate_hz) for rate_hz in (1000, 4000, 8000)),
]


class LoopResult(NamedTuple):
    """Both sides' reports, and the fraction of a core that the controller used."""

    robot_report: dict
    controller_report: dict
    cpu_fraction: float


def run_peer_script(script, *arguments, **options):
    """Run `script` in the peers' environment, and return its last line of output, decoded as JSON."""
    command = [*options.pop("prefix", ()), PEER_PYTHON, PEERS_DIRECTORY / script, *arguments]
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def print_comparison(title, samples, unit="s"):
    """Print each median and range, and ontick's ratio to the best peer whose name is not in parentheses."""
    scale = {"s": 1, "us": 1e6}[unit]
    medians = {name: statistics.median(values) for name, values in samples.items()}
    best_peer_median = min(value for name, value in medians.items() if not name.startswith(("ontick", "(")))
    print_line(title)
    for name, values in samples.items():
        low, median, high = (f"{scale * value:.4g}" for value in (min(values), medians[name], max(values)))
        ratio = (
            f"  {medians[name] / best_peer_median:.2f} of the best peer's"
            if name.startswith("ontick")
            else ""
        )
        print_line(f"  {name:32}{median:>7} {unit} ({low} to {high}){ratio}")


def run_closed_loop(harness, policy, rate_hz, duration_s, *flags, **connection_options):
    """Serve `policy` to an idle robot for `duration_s`."""
    controller = harness.serve(policy, "--rate-hz", rate_hz, *flags)
    settings = {"policy": str(policy), "rate_hz": rate_hz, "duration_s": duration_s, **connection_options}
    robot = harness.start(
        sys.executable, "-m", "benchmarks.idle_robot", json.dumps(settings), cwd=REPOSITORY_ROOT
    )
    robot.stdout.readline()
    initial_cpu_s = read_cpu_time_s(controller.pid)
    start_s = time.monotonic()
    robot_report = json.loads(robot.stdout.readline())
    cpu_fraction = (read_cpu_time_s(controller.pid) - initial_cpu_s) / (time.monotonic() - start_s)
    robot.wait()
    controller.terminate()
    return LoopResult(robot_report, json.loads(controller.stdout.read()), cpu_fraction)


def compare_latency():
    """From an observation sent to its action received, at 1 kHz, with a network of 28-200-200-8."""
    latencies_s = defaultdict(list)
    with open_harness() as harness:
        policy = train_synthetic_policy(harness.directory, 28, 8, [200, 200])
        key_directory = harness.directory / "keys"
        ontick.keys(key_directory, robots=["robot"])
        key_options = {
            "key": f"{key_directory}/robots/robot.key_secret",
            "controller_key": f"{key_directory}/controller.key",
        }
        for _ in range(ROUND_COUNT):
            endpoint = f"tcp://127.0.0.1:{find_free_port()}"
            unix_endpoint = f"unix://{harness.directory}/unix"
            for name, flags, connection_options in [
                ("ontick", (), {}),
                ("ontick, unix://", ("--endpoint", unix_endpoint), {"endpoint": unix_endpoint}),
                ("ontick, TCP", ("--endpoint", endpoint), {"endpoint": endpoint}),
                (
                    "ontick, TCP and CURVE",
                    ("--endpoint", endpoint, "--keys", key_directory),
                    {"endpoint": endpoint, **key_options},
                ),
            ]:
                result = run_closed_loop(harness, policy, 1000, 3, *flags, **connection_options)
                latencies_s[name].append(result.robot_report["latency_s"])
            for style, name in {
                "zmq": "REQ/REP, onnxruntime",
                "websocket": "WebSocket",
                "sb3": "REQ/REP, SB3",
            }.items():
                port = find_free_port()
                server = harness.start(
                    PEER_PYTHON, PEERS_DIRECTORY / "serve.py", style, "server", port, policy
                )
                server.stdout.readline()
                latencies_s[name].append(run_peer_script("serve.py", style, "client", port, policy))
                server.kill()
    for index, title in enumerate(("p50", "p99")):
        print_comparison(
            title,
            {name: [percentiles[index] for percentiles in values] for name, values in latencies_s.items()},
            "us",
        )


def compare_period_error():
    """The p99 error of the period at 1 kHz, and the rate. ontick serves meanwhile; the others idle."""
    errors_s = defaultdict(list)
    rates_hz = defaultdict(list)
    with open_harness() as harness:
        policy = train_synthetic_policy(harness.directory, 28, 8, [200, 200])
        for _ in range(ROUND_COUNT):
            report = run_closed_loop(harness, policy, 1000, 4).controller_report
            bare_missed_fraction, bare_error_s = run_bare_loop(4)
            for name, (error_s, rate_hz) in {
                "ontick": (
                    report["period_error_p99_s"],
                    1000 / (1 + report["missed_ticks"] / report["ticks"]),
                ),
                "loop-rate-limiters": run_peer_script("pace.py", 4),
                "(a bare loop)": (bare_error_s, 1000 * (1 - bare_missed_fraction)),
            }.items():
                errors_s[name].append(error_s)
                rates_hz[name].append(rate_hz)
    print_comparison("period error", errors_s, "us")
    print_line("rate:", *(f"{name} {statistics.median(values):.2f} Hz;" for name, values in rates_hz.items()))


def measure_max_rate():
    """The fraction of ticks that bring the robot no action, and the controller's CPU, as the rate rises."""
    with open_harness() as harness:
        policy = train_synthetic_policy(harness.directory, 28, 8, [200, 200])
        for scheme, rate_hz in TOP_RATE_CASES:
            endpoint = f"{scheme}://{harness.directory}/controller"
            samples = []
            for _ in range(3):
                result = run_closed_loop(
                    harness, policy, rate_hz, 3, "--endpoint", endpoint, endpoint=endpoint
                )
                bare_fraction, _ = run_bare_loop(1.5, rate_hz)
                samples.append((result.robot_report["missed_fraction"], bare_fraction, result.cpu_fraction))
            missed_fraction, bare_fraction, cpu_fraction = np.median(samples, axis=0)
            print_line(
                f"{scheme:4} {rate_hz:5} Hz: {missed_fraction:.2%} missed (bare loop: {bare_fraction:.2%}),",
                f"{cpu_fraction:.1%} of a core",
            )


def _measure_learning_time_s(task, seed):
    """As for the peers, the clock stops for evaluations, which are about as frequent."""
    threshold = {"pendulum": -200, "cartpole": 475}[task]
    evaluation_durations_s = []
    advance_evaluation = Trainer._advance_evaluation

    def run_timed_evaluation(trainer):
        start_s = time.perf_counter()
        advance_evaluation(trainer)
        evaluation_durations_s.append(time.perf_counter() - start_s)

    with (
        mock.patch.object(Trainer, "_advance_evaluation", run_timed_evaluation),
        tempfile.TemporaryDirectory() as directory,
    ):
        result = ontick.train(
            task, out=directory, seed=seed, target_return=threshold, evaluations=25, eval_episodes=32
        )
    return result.learn_s - sum(evaluation_durations_s) if result.mean_return >= threshold else float("inf")


def _compare_learning_times(task, libraries):
    durations_s = defaultdict(list)
    for seed in range(ROUND_COUNT):
        durations_s["ontick"].append(_measure_learning_time_s(task, seed))
        for library in libraries:
            name = f"({library})" if library.endswith("default") else library
            durations_s[name].append(
                run_peer_script("learn.py", library, task, seed, prefix=SINGLE_CORE_PREFIX)[0]
            )
    print_comparison("learning time", durations_s)


def compare_pendulum_learning():
    """Learning time on one core until Pendulum's mean over 32 episodes reaches -200."""
    _compare_learning_times("pendulum", ["rltools", "rltools-default", "sbx", "stable_baselines3"])


def compare_cartpole_learning():
    """Learning time on one core until CartPole's mean over 32 episodes reaches 475."""
    _compare_learning_times("cartpole", ["sbx", "stable_baselines3"])


def compare_first_command():
    """Pendulum as a first command on one core, with no cache. ontick runs its whole preset, and exports."""
    durations_s = defaultdict(list)
    for seed in range(3):
        for name in ("ontick", "rltools", "sbx", "stable_baselines3"):
            with tempfile.TemporaryDirectory() as directory:
                environment = os.environ | {"TMPDIR": directory}
                evaluation_s = 0
                start_s = time.perf_counter()
                if name == "ontick":
                    command = (
                        *SINGLE_CORE_PREFIX,
                        *ONTICK_COMMAND,
                        "train",
                        "pendulum",
                        f"seed={seed}",
                        "--out",
                        f"{directory}/run",
                    )
                    subprocess.run(command, env=environment, capture_output=True, check=True)
                else:
                    evaluation_s = run_peer_script(
                        "learn.py", name, "pendulum", seed, prefix=SINGLE_CORE_PREFIX, env=environment
                    )[1]
                durations_s[name].append(time.perf_counter() - start_s - evaluation_s)
    print_comparison("whole command, minus a peer's evaluations", durations_s)


def _measure_step_time_s(name, batch_size, step_count):
    task = registry.load_task(name)
    rng = np.random.default_rng(0)
    total_s = 0.0
    environment = VectorEnv(task, task.base_rate_hz, batch_size)
    delays_ns = np.zeros(batch_size, np.int64)
    for actions in rng.uniform(-1, 1, (step_count // batch_size, batch_size, len(task.actions))):
        for env_index in np.flatnonzero(environment.done):
            environment.reset(env_index, int(rng.integers(2**32)))
        start_s = time.perf_counter()
        environment.step(actions, delays_ns)
        environment.get_observations()
        total_s += time.perf_counter() - start_s
    environment.close()
    return total_s / (step_count // batch_size * batch_size)


def compare_step_time():
    """One step under random actions: in a batch of 16, as training takes them, and alone."""
    for name in ("Walker2D", "Ant", "Humanoid"):
        durations_s = defaultdict(list)
        for _ in range(3):
            durations_s["ontick"].append(_measure_step_time_s(name, 16, 1600))
            durations_s["ontick, alone"].append(_measure_step_time_s(name, 1, 1600))
            durations_s["pybullet-envs-gymnasium"].append(
                run_peer_script("step.py", f"{name}BulletEnv-v0", 1600)
            )
        print_comparison(name, durations_s, "us")


def measure_study_speedup():
    """A study of 16 runs, as a whole command, on one core and on two."""
    durations_s = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        study_path = Path(directory, "study.yaml")
        study_path.write_text(f"grid: {{task: cartpole, seed: {list(range(16))}}}")
        for round_index, workers in enumerate((1, 2, 2, 1)):
            start_s = time.perf_counter()
            run_cli_json("study", study_path, "--out", f"{directory}/{round_index}", "--workers", workers)
            durations_s[workers].append(time.perf_counter() - start_s)
    one_core_s, two_cores_s = (statistics.mean(durations_s[workers]) for workers in (1, 2))
    print_line(
        f"{one_core_s:.1f} s on one and {two_cores_s:.1f} s on two:",
        f"{one_core_s / two_cores_s:.2f} times the throughput",
    )


BENCHMARKS = {
    "latency": compare_latency,
    "period": compare_period_error,
    "top-rate": measure_max_rate,
    "pendulum": compare_pendulum_learning,
    "first-command": compare_first_command,
    "cartpole": compare_cartpole_learning,
    "steps": compare_step_time,
    "two-cores": measure_study_speedup,
}
