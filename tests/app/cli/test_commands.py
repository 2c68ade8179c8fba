import json
import os
import shutil
import subprocess

import imageio.v3 as imageio
import numpy as np
import onnx
import pytest

import ontick
from ontick.cli import COMMANDS
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from ontick.sim_bridge.environment.rollout import Rollout
from ontick.sim_bridge.tasks import registry
from tests.support.harness import ONTICK_COMMAND, run_cli, run_cli_json
from tests.support.policies import write_linear_policy

MAX_ATTEMPTS = 3
ALL_INJECTIONS = {
    "delay_s": [0, 0.1],
    "noise_std": {"angle_sin": [0, 0.1]},
    "delay_jitter_s": 0.12,
    "observation_delay_s": 0.05,
    "packet_loss": 0.4,
    "bias": [-0.1, 0.1],
    "quantum": 0.01,
    "dynamics_noise": 0.01,
    "limits": {"torque": {"low": -1, "slew_per_s": 9}},
    "rate_hz": 33,
}


@pytest.fixture
def balancing_policy(tmp_path):
    """A linear policy that keeps the PyBullet pendulum up."""
    task = registry.load_task("inverted-pendulum")
    gains = [[0.3], [0.5], [0], [5], [0.9]]
    return write_linear_policy(
        tmp_path / "balancer.onnx",
        gains,
        task.observations,
        task.actions,
        task.base_rate_hz,
        task="inverted-pendulum",
    )


def test_lockstep_and_eval_give_the_same_trajectory_with_noise_and_a_delay_of_two_and_a_half_periods(
    delayed_run, tmp_path, monkeypatch
):
    policy = delayed_run / "policy.onnx"
    recording = tmp_path / "log.mcap"
    flags = ["--delay-s", 0.125, "--noise-std", 0.02, "--seed", 4, "--episodes", 3]
    lockstep_report = run_cli_json("run", policy, "--clock", "lockstep", "--record", recording, *flags)
    assert lockstep_report["returns"] == run_cli_json("eval", policy, *flags)["returns"]

    in_process = []
    step = Rollout.step

    def record_step(rollout, actions):
        in_process.append(np.hstack([rollout.observations, actions]))
        return step(rollout, actions)

    monkeypatch.setattr(Rollout, "step", record_step)
    ontick.eval(policy, delay_s=0.125, noise_std=0.02, seed=4, episodes=3)
    ticks = [
        record.content
        for record in Recording(recording)
        if isinstance(record.content, Tick) and record.content.sent_action
    ]
    recorded = [[*tick.observation.values(), *tick.policy_action.values()] for tick in ticks]
    np.testing.assert_array_equal(recorded, np.swapaxes(in_process, 0, 1).reshape(600, 4))


def test_lockstep_and_eval_agree_under_every_injection_and_on_the_stop_count(delayed_run):
    policy = delayed_run / "policy.onnx"
    run = ontick.run(policy, clock="lockstep", episodes=8, **ALL_INJECTIONS)
    scores = ontick.eval(policy, episodes=8, **ALL_INJECTIONS)
    assert run.returns == scores.returns
    assert 0 < run.stops == scores.failures < 8


def test_eval_holds_a_policy_to_the_robots_own_bounds_as_the_guard_does(tmp_path):
    task = registry.load_task("pendulum")
    oversized_actions = (ontick.Channel("torque", "N m", -9, 9),)
    policy = write_linear_policy(
        tmp_path / "p.onnx", [[0], [-20], [-4]], task.observations, oversized_actions, 20, task="pendulum"
    )
    assert ontick.run(policy, clock="lockstep").returns == ontick.eval(policy, episodes=1).returns


def test_json_is_one_object_and_nothing_else_even_with_pybullet(balancing_policy):
    report = run_cli_json("run", balancing_policy, "--clock", "lockstep", "--delay-s", "0.005")
    assert report["returns"] == [pytest.approx(1000)]
    assert report["stops"] == 0
    timing_keys = {
        "ticks",
        "missed_ticks",
        "rate_hz",
        "period_error_p99_s",
        "latency_p50_s",
        "latency_p99_s",
        "delay_s",
    }
    assert report.keys() >= timing_keys | {"mean_return", "realtime_factor"}


@pytest.mark.realtime
@pytest.mark.parametrize("clock", ["controller", "robot"])
def test_real_time_run_follows_the_wall_clock(balancing_policy, clock):
    task = "tests.support.short_episode_task:TASK"
    # A machine that stalls for 0.1 s trips the watchdog, so a run with a stop is repeated.
    for _ in range(MAX_ATTEMPTS):
        report = ontick.run(balancing_policy, task=task, clock=clock, rate_hz=200, delay_s=0.01, episodes=3)
        assert report.failures == report.stops
        if not report.stops:
            break
    assert report.stops == 0
    assert report.returns == pytest.approx([60, 60, 60])
    assert report.realtime_factor <= 1
    assert report.delay_s > 0.01


def test_video_is_made_without_a_window(balancing_policy, tmp_path):
    for name in ("video.gif", "video.mp4"):
        ontick.run(
            balancing_policy,
            task="tests.support.short_episode_task:TASK",
            clock="lockstep",
            video=tmp_path / name,
        )
        frames = imageio.imread(tmp_path / name)
        assert len(frames) > 15
        assert (frames[0] != frames[-1]).any()


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="a window needs xvfb-run")
def test_render_opens_a_window_or_reports_why_not(balancing_policy):
    command = [*ONTICK_COMMAND, "run", str(balancing_policy), "--render", "--clock", "lockstep"]
    command += ["--delay-s", "0.3"]  # the pole soon falls, so there is little to draw
    assert subprocess.run(["xvfb-run", "-a", *command], capture_output=True).returncode == 0
    headless_process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"DISPLAY": ""}
    )
    assert headless_process.returncode == 1
    assert "use --video" in headless_process.stderr


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("train pendulum rate=5 --out new", "unknown key 'rate' (did you mean 'rate_hz'?)"),
        ("train pendulum seed=1 seed=2 --out new", "duplicate key 'seed'"),
        ("train pendulum seed=1 --seed 2 --out new", "seed is given twice"),
        ("train inverted-pendulum noise_std.pole=1 --out new", "unknown channel 'pole'"),
        ("train pendulum rate_hz=0 --out new", "rate_hz: expected float >= 0.1"),
        (
            "train hopper learner=dal levels=17 --out new",
            "levels=17 for 3 actions make over 4096 combinations",
        ),
        ("train pendelum --out new", "did you mean 'pendulum'"),
        ("train absent.yaml --out new", "absent.yaml: No such file"),
        ("train pendulum --out truncated.onnx", "truncated.onnx: Not a directory"),
        ("train pendulum", "--out"),
        ("trian", "did you mean 'train'"),
        ("eval absent.onnx", "absent.onnx: No such file"),
        ("eval truncated.onnx", "truncated.onnx: not an ONNX model"),
        ("serve external.onnx", "add one with 'ontick adopt'"),
        ("inspect .", "Is a directory"),
        ("eval balancer.onnx --delay 1", "did you mean '--delay-s'"),
        ("eval balancer.onnx --episodes many", "episodes: expected a whole number"),
        ("run balancer.onnx --task cartpole --record new", "the task reports no 'pole_cos'"),
        ("run balancer.onnx --noise-std {pole:1}", "put a space after the colon"),
        ("run balancer.onnx noise_std.pole=1 --record new", "unknown channel"),
        ("run balancer.onnx --video new.avi", ".gif or .mp4"),
        ("export . --out new", "not a run directory"),
        ("replay truncated.onnx", "not an MCAP file"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_writes_nothing(
    balancing_policy, tmp_path, command_line, message
):
    (tmp_path / "truncated.onnx").write_bytes(balancing_policy.read_bytes()[:300])
    external_model = onnx.load(balancing_policy)
    del external_model.metadata_props[:]
    onnx.save(external_model, tmp_path / "external.onnx")
    initial_paths = set(tmp_path.iterdir())
    process = run_cli(*command_line.split(), cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    (line,) = process.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert set(tmp_path.iterdir()) == initial_paths


def test_simulator_with_other_channels_is_rejected_by_the_controller(harness, balancing_policy):
    harness.serve(balancing_policy)
    process = run_cli("sim", "cartpole", "--name", "cart")
    assert process.returncode == 2
    assert process.stderr.startswith("error: robot 'cart' reports no 'pole_cos'")


@pytest.mark.parametrize("command", COMMANDS)
def test_command_has_help_and_is_a_documented_function(command):
    assert f"usage: ontick {command}" in run_cli(command, "--help").stdout
    assert getattr(ontick, command).__doc__
    assert getattr(ontick, command).__annotations__


def test_list_and_inspect_print_text_and_json(balancing_policy):
    assert "naf-peaks" in run_cli("list").stdout
    assert "ant" in run_cli_json("list")["presets"]
    assert "pole_velocity" in run_cli("inspect", balancing_policy).stdout
    assert json.loads(run_cli("inspect", balancing_policy, "--json").stdout)["format_version"] == 1
