"""Runs the commands of docs/tutorial.md as they stand, and judges each robot by its recording."""

import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import ontick
from ontick.core.config.yaml_loader import load_yaml
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from tests.support.harness import REPOSITORY_ROOT

pytestmark = [pytest.mark.realtime, pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")]
BLOCKS = re.findall(r"```sh\n(.*?)```", (REPOSITORY_ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
ROBOT_NAMES = ("furuta", "balancer", "arm")
TRAINING_BLOCKS = dict(zip(ROBOT_NAMES, BLOCKS[0:6:2], strict=True))
RUNNING_BLOCKS = dict(zip(ROBOT_NAMES, BLOCKS[1:6:2], strict=True))
IDENTIFICATION_BLOCK, LIVE_BLOCK = BLOCKS[6:]


def run_shell_block(block, directory):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-ec", block.replace("/tmp/", f"{directory}/")]
    with subprocess.Popen(command, cwd=directory, env=environment, start_new_session=True) as process:
        try:
            assert process.wait(200) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tutorial")
    for name in ("examples", "firmware"):
        shutil.copytree(REPOSITORY_ROOT / name, directory / name)
    # Each config gets its own port, and a timeout that suits a shared machine.
    for config in directory.glob("examples/*/robot.yaml"):
        config.write_text(config.read_text().replace("/tmp/", f"{directory}/") + "timeout_s: 0.5\n")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_shell_block, TRAINING_BLOCKS.values(), [directory] * 3))
    return directory


def run_robot(checkout, name):
    """Return the times since the robot first moved, its observations while it moved, and its events."""
    run_shell_block(RUNNING_BLOCKS[name], checkout)
    messages = [record.content for record in Recording(checkout / f"runs/{name}.mcap")]
    driven_ticks = [message for message in messages if isinstance(message, Tick) and message.sent_action]
    first_tick = driven_ticks[0]
    times_s = np.array([tick.robot_time_s - first_tick.robot_time_s for tick in driven_ticks])
    observations = {
        key: np.array([tick.observation[key] for tick in driven_ticks]) for key in first_tick.observation
    }
    events = {message.event: message.detail for message in messages if not isinstance(message, Tick)}
    return times_s, observations, events


def test_rotary_pendulum_swings_up_and_balances_at_200_hz(checkout):
    times_s, observations, events = run_robot(checkout, "furuta")
    assert observations["pole_cos"][0] < -0.99
    assert observations["pole_cos"][times_s > times_s[-1] - 2].min() > 0.97
    assert np.median(np.diff(times_s)) == pytest.approx(0.005, rel=0.02)
    assert "faulted" not in events
    assert "furuta" in (checkout / "runs/furuta-report/report.html").read_text()


def test_balancer_follows_a_speed_survives_a_push_and_stops_when_it_falls(checkout):
    times_s, observations, events = run_robot(checkout, "balancer")
    speed = 0.05 * (observations["left_velocity"] + observations["right_velocity"]) / 2
    assert speed[(times_s > 4.5) & (times_s < 6.8)].mean() == pytest.approx(0.3, abs=0.1)
    # The push must show. Its effect depends on the policy, so compare with the time before.
    pitch_rates = observations["gyro_y"]
    assert np.ptp(pitch_rates[(times_s > 2.9) & (times_s < 3.6)]) > max(
        0.02, 3 * np.ptp(pitch_rates[(times_s > 2.2) & (times_s < 2.8)])
    )
    assert 6.9 < times_s[-1] < 8
    assert events["faulted"] == "observation out of range"


def test_servo_arm_reaches_its_target(checkout):
    times_s, observations, events = run_robot(checkout, "arm")
    is_settled = (times_s > 2.5) & (times_s < 3)
    angles = np.array(
        [observations["shoulder"][is_settled], (observations["shoulder"] + observations["elbow"])[is_settled]]
    )
    x, z = 0.15 * np.sin(angles).sum(axis=0), 0.05 + 0.15 * np.cos(angles).sum(axis=0)
    assert observations["shoulder"][0] == pytest.approx(-0.5, abs=0.01)
    assert np.hypot(x - 0.18, z - 0.2).max() < 0.015
    assert "faulted" not in events


def test_changed_pendulum_is_identified_and_its_policy_is_tuned_and_learns_on_it(checkout):
    run_shell_block(IDENTIFICATION_BLOCK, checkout)
    fitted_task = checkout / "runs/fit/task.yaml"
    low_s, high_s = map(float, load_yaml(fitted_task)["training"]["delay_s"])
    assert 0.008 < (low_s + high_s) / 2 < 0.025
    assert ontick.eval(checkout / "runs/tuned/policy.onnx", task=fitted_task).mean_return > 80

    run_shell_block(LIVE_BLOCK, checkout)
    recordings = sorted((checkout / "runs/live/recordings").iterdir())
    messages = [record.content for path in recordings for record in Recording(path)]
    ticks = [message for message in messages if isinstance(message, Tick) and message.sent_action]
    is_explored = [tick.sent_action != tick.policy_action for tick in ticks]
    assert sum(is_explored) > 200
    assert not any(is_explored[-100:])
    assert max(tick.observation["pole_cos"] for tick in ticks) > 0.97
    assert ontick.inspect(checkout / "runs/live/policy.onnx").learner == "naf-spline"
